"""Names and labels that the report and its summary share."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import ceil

from heldonce.core.inference.conditions import Condition
from heldonce.errors import counted
from heldonce.report.figures import roughly
from heldonce.results.evaluation import Evaluation

VERDICTS = {
    "pass": "Pass",
    "fail": "Fail",
    "inconclusive": "Inconclusive",
    "insufficient_data": "Too little data",
}
SETS = {"holdout": "the holdout", "development": "the development rows", "all": "all rows"}
# In one sentence.
MOST_NAMED = 3
_ACTIONS = {"stop": "Stop", "redesign": "Redesign", "more_data": "More data"}


def short(text: object, most: int = 80) -> str:
    whole = str(text)
    return whole if len(whole) <= most else whole[: most - 1] + "…"


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + "." * (not text.endswith((".", "?", "!")))


def sentences(text: str) -> list[str]:
    return [each for each in re.split(r"(?<=[.?])\s+(?=[A-Z])", text, maxsplit=4) if each]


def joined(*phrases: str | None) -> str:
    return "; ".join(filter(None, phrases))


def slice_name(label: Mapping[str, object] | None) -> str:
    pairs = (label or {}).items()
    return ", ".join(f"{short(k, 40)} = {'(blank)' if v is None else short(v)}" for k, v in pairs)


def set_name(name: str) -> str:
    return SETS.get(name) or f"the extra set {short(name)}"


def first_of(shown: Sequence[object], whole: Sequence[object], noun: str) -> str:
    """Says so where a list was cut."""
    if len(shown) == len(whole):
        return ""
    return f" Shown: {len(shown)} of {counted(len(whole), noun)}; the result JSON has all."


def metric_names(result: Evaluation) -> list[str]:
    """The deciding one first."""
    declared = [each.name for each in result.metrics]
    return list(dict.fromkeys(declared + [each.metric for each in result.scores]))


def higher_is_better(result: Evaluation, metric: str) -> bool | None:
    known = {each.name: each.higher_is_better for each in result.metrics}
    return known.get(metric)


def directed(result: Evaluation, metric: str) -> str:
    """The metric's name, with its parameters and its direction where it has them."""
    params = {each.name: each.params for each in result.metrics}.get(metric)
    said = [f"{name} {value}" for name, value in (params or {}).items() if ":" not in metric]
    if (higher := higher_is_better(result, metric)) is not None:
        said.append(f"{'higher' if higher else 'lower'} is better")
    return short(metric) + f" ({'; '.join(said)})" * bool(said)


def conditions(result: Evaluation) -> list[tuple[str, Condition]]:
    """Name each condition. With several challengers there is one for each, named after it."""
    rows, compared = result.conditions, result.comparisons
    if not 1 < len(compared) == len(rows):
        return [(_condition_name(row), row) for row in rows]
    return [
        (
            f"Gain of {short(each.challenger)} in {short(row.metric)}",
            replace(row, reason=each.reason),
        )
        for row, each in zip(rows, compared, strict=True)
    ]


def _condition_name(row: Condition) -> str:
    if row.kind == "budget":
        return "Budget: prediction time"
    where = f" where {slice_name(row.slice)}" if row.slice else ""
    return f"{'Gain in' if row.kind == 'gain' else 'Guardrail:'} {short(row.metric)}{where}"


def amount(units: int, unit: str, growth: float | None, days: float | None) -> str:
    """Say how much data in the user's own unit: for dated rows, the time that it takes."""
    if not days or not growth:
        return counted(roughly(units), unit)
    needed = growth * days
    name, length = ("week", 7) if needed >= 14 else ("day", 1)
    return f"{counted(roughly(ceil(needed / length)), name)} of {unit}s"


def action(row: Condition) -> str:
    step = _ACTIONS.get(row.action or "", "")
    if row.action == "more_data" and (needed := row.units_needed):
        size = counted(roughly(needed), row.unit or "unit")
        return f"{step}: about {size}"
    return step


def condition_phrase(condition: Condition) -> str:
    """Name a condition as part of a sentence."""
    if condition.kind == "gain":
        return f"the gain in {condition.metric}"
    if condition.kind == "budget":
        return "prediction time against the baseline"
    where = f" for {slice_name(condition.slice)}" if condition.slice else ""
    return f"the guardrail on {condition.metric}{where}"
