"""Pickling a model so that it loads where heldonce is not installed.

The model's folder gets a copy of the few modules that predicting needs. The copy has a name of its
own, so that it shadows neither an installed heldonce nor the copy in another model.
"""

import dis
import hashlib
import inspect
import pickle
import pkgutil
import re
import sys
from contextlib import ExitStack
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

import cloudpickle

from heldonce.adapters.storage.pickles import without_class_id
from heldonce.protocols.own_code import is_installed

LOADER = "heldonce.adapters.mlflow.model_loader"
_COPY = re.compile(r"^heldonce_model_[0-9a-f]+")
# An indented import is for type checking only.
_IMPORT = re.compile(r"^from (heldonce[\w.]*) import (\w*)", re.MULTILINE)


@cache
def _sources() -> dict[str, str]:
    """Return the text of the loader, the preprocessing and each of our modules that they need."""
    found, pending = {}, [LOADER, "heldonce.core.preprocessing", "heldonce.core.risk"]
    pending.append("heldonce.core.forecaster")
    while pending:
        spec = find_spec(name := pending.pop())
        assert spec is not None and spec.origin is not None
        found[name] = Path(spec.origin).read_text(encoding="utf-8")
        for module, first in _IMPORT.findall(found[name]):
            is_package = hasattr(sys.modules.get(module), "__path__")
            pending += {f"{module}.{first}" if is_package else module} - found.keys()
    return found


def package_name() -> str:
    text = "".join(source for _, source in sorted(_sources().items()))
    return f"heldonce_model_{hashlib.sha256(text.encode()).hexdigest()[:12]}"


def in_copy(module: str) -> str:
    return package_name() + module.removeprefix("heldonce")


def write_package(folder: Path) -> Path:
    """Write the copy into a folder, and return its path."""
    for module, source in _sources().items():
        path = folder / f"{in_copy(module).replace('.', '/')}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        for package in path.relative_to(folder).parents[:-1]:
            (folder / package / "__init__.py").touch()
        text = re.sub(r"(?m)^( *from )heldonce\b", rf"\1{package_name()}", source)
        path.write_text(text, encoding="utf-8")
    return folder / package_name()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: IO[bytes], shipped: set[str], stack: ExitStack) -> None:
        super().__init__(file)
        self.shipped, self.stack, self.modules = shipped, stack, set[str]()

    def reducer_override(self, value: Any) -> Any:
        if inspect.iscode(value):
            steps = dis.get_instructions(value)
            self.modules |= {step.argval for step in steps if step.opname == "IMPORT_NAME"}
        elif inspect.ismodule(value):
            self._note(value.__name__)
        elif inspect.isclass(value) or inspect.isroutine(value):
            module = getattr(value, "__module__", None) or "builtins"
            if module in _sources() and not inspect.ismethod(value):
                return pkgutil.resolve_name, (f"{in_copy(module)}:{value.__qualname__}",)
            self._note(module)
        return without_class_id(super().reducer_override(value))

    def _note(self, name: str) -> None:
        """A user's module that does not travel as a file is pickled with its code."""
        module = sys.modules.get(name)
        if name in self.modules or module is None:
            return
        self.modules.add(name)
        if name.split(".")[0] in self.shipped or is_installed(name, vars(module).get("__file__")):
            return
        if name not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            self.stack.callback(cloudpickle.unregister_pickle_by_value, module)


def dump(model: Any, path: Path, shipped: set[str]) -> set[str]:
    """Pickle a model, and return the modules that loading it imports.

    `shipped` names the user's modules and packages that travel with it as files.
    """
    with path.open("wb") as file, ExitStack() as stack:
        pickler = _Pickler(file, shipped, stack)
        pickler.dump(model)
    return pickler.modules


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("pkgutil", "resolve_name"):
            return lambda dotted: pkgutil.resolve_name(_COPY.sub("heldonce", dotted))
        return super().find_class(module, name)


def load(path: Path) -> Any:
    """Load a model with the installed heldonce's classes, in place of its copy's."""
    with path.open("rb") as file:
        return _Unpickler(file).load()
