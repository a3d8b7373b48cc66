"""The checks of a split, in the order in which they are shown."""

from importlib import import_module
from pkgutil import iter_modules

from heldonce.core import checks
from heldonce.core.checks.checked import REGISTERED, Check
from heldonce.errors import SettingError, nearest
from heldonce.protocols.schema import Spec

for module in iter_modules(checks.__path__):
    import_module(f"{checks.__name__}.{module.name}")

SPLIT_CHECKS = sorted(REGISTERED.values(), key=lambda each: each.place)
LEAKS = tuple(each.id for each in SPLIT_CHECKS if each.leak)
WAIVABLE = ("expectations", "provenance", "other_looks", *(each.id for each in SPLIT_CHECKS))


def checks_for(spec: Spec) -> list[Check]:
    return [
        each
        for each in SPLIT_CHECKS
        if each.only in (None, spec.task) and spec.task not in each.never
    ]


def require_known_waivers(spec: Spec) -> None:
    for name in spec.contract.waive:
        if name in ("columns", "labels"):
            raise SettingError(
                ("contract", "waive", name),
                "cannot be waived: no score can be computed on the rows it finds. Correct them.",
            )
        if name not in WAIVABLE:
            raise SettingError(
                ("contract", "waive", name), f"no such check. {nearest(name, WAIVABLE)}"
            )
