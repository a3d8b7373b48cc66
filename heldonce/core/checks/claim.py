"""The design must be able to support the kind of claim that the study makes."""

from heldonce.core.checks.checked import Checked, check
from heldonce.core.checks.finding import Finding, skipped
from heldonce.protocols.schema import Spec


@check(place=100)
def claim(e: Checked) -> Finding:
    kinds = list(dict.fromkeys(e.spec.study.kind))
    if not kinds:
        return skipped("claim", "No `study.kind` is declared.")
    needs = _unmet_needs(e.spec)
    if unmet := [f"A `{kind}` claim needs {needs[kind]}." for kind in kinds if kind in needs]:
        advice = "Change the design, or take that kind out of `study.kind`."
        return Finding("claim", "failed", len(unmet), " ".join([*unmet, advice]))
    return Finding("claim", "passed", 0, f"The design fits the claim ({', '.join(kinds)}).")


def _unmet_needs(spec: Spec) -> dict[str, str]:
    def split_by(role: str, check: str) -> bool:
        """The user's own split counts while the contract holds it to the role."""
        own = spec.brings_split and check not in spec.contract.waive
        return role in spec.split_by or (own and getattr(spec.columns, role) is not None)

    needs = {
        "new_groups": (
            split_by("group", "group_overlap") or spec.split_by == "site",
            "whole groups held out (`columns.group`, split by `group` or `group_time`)",
        ),
        "future": (
            split_by("time", "temporal_order"),
            "later rows held out (`columns.time`, split by `time` or `group_time`)",
        ),
        "component": (spec.diagnostics.ablation, "`diagnostics.ablation`"),
        "useful": (
            spec.costs or spec.compare.margin,
            "`costs`, or a `compare.margin` other than 0",
        ),
    }
    return {kind: need for kind, (met, need) in needs.items() if not met}
