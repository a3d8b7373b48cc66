"""What every table must satisfy: its roles are filled in, and its numbers are finite."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from heldonce.core.checks.finding import EXAMPLES, Finding, Status
from heldonce.core.tables.table import Table
from heldonce.errors import counted, listed
from heldonce.protocols.schema import Spec


@dataclass(frozen=True)
class Outcome:
    """How one rule or expectation fared. `record` is its entry in `validation.json`."""

    status: Status
    rows: int
    examples: list[int]
    message: str
    record: dict[str, Any]
    columns: Sequence[str] = ()


def column_outcomes(
    spec: Spec, table: pd.DataFrame, features: Sequence[str], *, window: bool = False
) -> Iterator[Outcome]:
    """A `window` of fresh rows may lack labels."""
    roles = spec.columns
    required = [roles.id, roles.group, roles.query, roles.series, roles.time, roles.weight]
    outcomes = [] if spec.task in ("items", "retrieval") else spec.outcomes
    required += [] if window else [*outcomes, roles.site, spec.split.column]
    for name in dict.fromkeys(filter(None, required)):
        problem = "is blank in {rows}. Fill or remove them."
        yield _outcome("values_to_not_be_null", table[name].isna(), problem)
    if roles.id:
        ids = table[roles.id]
        problem = "is not unique in {rows}. Remove the repeats, or declare it as `columns.group`."
        yield _outcome("values_to_be_unique", ids.duplicated(keep=False) & ids.notna(), problem)
    if roles.weight:
        weights = table[roles.weight]
        yield _outcome("values_to_be_between", weights < 0, "is negative in {rows}. Correct them.")
        idle = weights.notna() & (weights.max() <= 0)
        yield _outcome("max_to_be_between", idle, "is never above 0. Correct it.")
    for name in dict.fromkeys(filter(None, [*features, spec.target, roles.weight, roles.time])):
        if table[name].dtype.kind == "f" and (infinite := np.isinf(table[name])).any():
            problem = "is infinite in {rows}. Correct them or leave them blank."
            yield _outcome("values_to_be_between", infinite, problem)


def _outcome(rule: str, broken: pd.Series, problem: str) -> Outcome:
    """The record names the rule as Great Expectations would, so that one reader serves both."""
    name, rows = str(broken.name), int(broken.sum())
    examples = broken.index[broken.to_numpy()][:20].tolist()
    record = {
        "success": not rows,
        "expectation_config": {"type": f"expect_column_{rule}", "kwargs": {"column": name}},
        "result": {
            "element_count": len(broken),
            "unexpected_count": rows,
            "partial_unexpected_index_list": examples,
        },
    }
    message = f"`{listed([name])}` {problem.format(rows=counted(rows, 'row'))}"
    return Outcome("failed" if rows else "passed", rows, examples, message, record, [name])


def columns_finding(
    outcomes: Sequence[Outcome], table: Table, features: Sequence[str], *, window: bool = False
) -> Finding:
    doubts = {name: table.doubts[name] for name in features if name in table.doubts and not window}
    warnings = [Outcome("warned", 0, [], each, {}) for each in _grouped(doubts)]
    fine = f"{counted(len(table), 'row')} and {counted(len(features), 'feature')}."
    return finding_of("columns", [*outcomes, *warnings], fine)


def _grouped(doubts: dict[str, str]) -> list[str]:
    """Say each doubt once, and name the further columns that it holds for."""
    alike: dict[str, list[str]] = {}
    for name, doubt in doubts.items():
        alike.setdefault(doubt.replace(f"`{name}`", ""), []).append(name)
    return [
        doubts[first] + f" The same holds for {listed(rest, 20)}." * bool(rest)
        for first, *rest in alike.values()
    ]


def finding_of(check: str, outcomes: Sequence[Outcome], fine: str, advice: str = "") -> Finding:
    unmet = [outcome for outcome in outcomes if outcome.status != "passed"]
    if not unmet:
        return Finding(check, "passed", 0, fine)
    return Finding(
        check,
        "failed" if any(outcome.status == "failed" for outcome in unmet) else "warned",
        sum(outcome.rows or 1 for outcome in unmet),
        " ".join(outcome.message for outcome in unmet) + advice,
        tuple(sorted({row for outcome in unmet for row in outcome.examples})[:EXAMPLES]),
    )
