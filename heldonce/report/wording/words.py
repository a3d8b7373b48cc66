"""Names and labels that the report and its summary share."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from math import ceil
from typing import Any

from heldonce.core.inference.conditions import Condition
from heldonce.core.metrics.retrieval import BY_QUERY
from heldonce.core.records import as_json
from heldonce.errors import counted
from heldonce.report.wording.figures import roughly
from heldonce.results.evaluation import Evaluation
from heldonce.results.record import Record

VERDICTS = {
    "pass": "Pass",
    "fail": "Fail",
    "inconclusive": "Inconclusive",
    "insufficient_data": "Too little data",
}
SETS = {"holdout": "the holdout", "development": "the development rows", "all": "all rows"}
# In one sentence.
MOST_NAMED = 3
OWN_BACKTICK = "\ue000"
_MESSAGES = {"message", "reason", "notes", "conclusion", "advice", "decision", "detail", "reading"}
_MESSAGES |= {"next", "ended", "text"}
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


def naive_name(result: Evaluation) -> str:
    if result.metrics and result.metrics[0].name in BY_QUERY:
        return "a random order"
    return "repeating the last season" if result.forecast else "a constant guess"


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
    """Name each condition, and with several challengers, whose it is."""
    return [
        (_condition_name(row), replace(row, reason=row.reason.removeprefix(f"{row.challenger}: ")))
        for row in result.conditions
    ]


def _condition_name(row: Condition) -> str:
    if row.kind == "budget":
        return "Budget: prediction time"
    if row.kind == "season":
        return f"Against the last season: {short(row.metric)}"
    whose = f" of {short(row.challenger)}" if row.challenger else ""
    where = f" where {slice_name(row.slice)}" if row.slice else ""
    where += f" across {short(row.across)}" if row.across else ""
    lead = f"Gain{whose} in" if row.kind == "gain" else f"Guardrail{whose}:"
    return f"{lead} {short(row.metric)}{where}"


def amount(units: int, unit: str, growth: float | None, days: float | None) -> str:
    """Say how much data in the user's own unit: for dated rows, the time that it takes."""
    if not days or not growth or unit.endswith(("origin", "series", "query", "label")):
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
    if condition.kind == "season":
        return "the comparison with repeating the last known season"
    where = f" for {slice_name(condition.slice)}" if condition.slice else ""
    where += f" across {condition.across}" if condition.across else ""
    whose = f" of {condition.challenger}" if condition.challenger else ""
    return f"the guardrail on {condition.metric}{whose}{where}"


def backtick_guard(record: Record) -> Callable[[str], str]:
    """Return a function that hides the backticks inside the user's own names.

    Messages quote names in backticks, so a renderer could not otherwise tell the two apart.
    """

    def names(value: Any) -> Iterator[str]:
        if isinstance(value, dict):
            for own, each in value.items():
                yield from names(own)
                yield from names(each) if own not in _MESSAGES else ()
        elif isinstance(value, list):
            yield from (name for each in value for name in names(each))
        elif isinstance(value, str) and "`" in value:
            yield value

    found = sorted(set(names(as_json(record))), key=len, reverse=True)
    if not found:
        return str
    pattern = re.compile("|".join(map(re.escape, found)))
    return lambda text: pattern.sub(lambda name: name[0].replace("`", OWN_BACKTICK), text)
