"""What to do next, given the conditions of the rule."""

from collections.abc import Sequence

from heldonce.core.inference.conditions import Condition
from heldonce.errors import listed
from heldonce.report.figures import roughly
from heldonce.report.words import MOST_NAMED, condition_phrase


def advice(conditions: Sequence[Condition], *, reused: bool = False) -> str:
    """One failure settles it. Of the undecided conditions, each must be settled."""
    unmet = [each for each in conditions if each.action]
    if not unmet:
        if reused:
            return "Confirm this on new rows: a reused look does not pass the gate."
        return "Go ahead: every declared condition is shown to hold."
    failed = [each for each in unmet if each.verdict == "fail" or each.action == "stop"]
    return " ".join(dict.fromkeys(map(_step, (failed[:1] or unmet)[:MOST_NAMED])))


def advice_on_several(challengers: Sequence[str], conditions: Sequence[Condition]) -> str:
    """Challengers are alternatives: one that fails is no reason to drop another."""
    steps = {
        None: "Go ahead with",
        "more_data": "Get more data on",
        "redesign": "Redesign",
        "stop": "Drop",
    }
    by_step = {
        step: [
            name
            for name, each in zip(challengers, conditions, strict=True)
            if each.action == action
        ]
        for action, step in steps.items()
    }
    return " ".join(f"{step} {listed(names)}." for step, names in by_step.items() if names)


def _step(condition: Condition) -> str:
    name, action, needed = (
        condition_phrase(condition),
        condition.action,
        condition.units_needed,
    )
    if action == "stop":
        return f"Stop, and keep the baseline: {condition.reason}. More data is unlikely to help."
    if condition.kind == "budget":
        return f"Redesign: {name} is {condition.reason}, so make the challenger faster."
    if condition.verdict == "fail":
        return f"Redesign: {name} fails, and more data is unlikely to change that."
    if condition.verdict == "insufficient_data":
        return f"Get more data for {name}: {condition.reason}."
    size = None
    if needed:
        size = f"about {roughly(needed):,} new {condition.unit}s"
        size += " in that slice" if condition.slice else ""
    if action == "more_data":
        if not size:
            return f"Get more data for {name}."
        return f"Get more data: if the estimate is right, {size} would settle {name}."
    proof = f"; {size} would be needed to rule it out" if size else ""
    return f"Redesign: {name} is undecided, and its estimate does not meet the requirement{proof}."
