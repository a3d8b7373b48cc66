"""Great Expectations: the column contract, and the user's own expectations."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from heldonce.adapters.quiet import framework, hushed
from heldonce.core.checks.finding import EXAMPLES, Finding, Status, skipped
from heldonce.core.records import as_json
from heldonce.core.tables.table import Table
from heldonce.errors import Key, SettingError, counted, listed, nearest
from heldonce.protocols.schema import Spec

GX = "great_expectations"
_COUNTS = ("element_count", "missing_count", "unexpected_count", "partial_unexpected_index_list")


@dataclass(frozen=True)
class _Outcome:
    status: Status
    rows: int
    examples: list[int]
    message: str
    record: dict[str, Any]


def validate(
    spec: Spec,
    rows: Table,
    features: Sequence[str],
    suite: Sequence[dict[str, Any]],
    *,
    window: bool = False,
) -> tuple[Finding, Finding, dict[str, Any]]:
    """The `columns` and `expectations` findings, and the validation result behind them.
    A `window` of fresh rows may lack labels, and is not held to the whole table's shape."""
    table = rows.cells
    declared = [(("contract", "expect", n), each) for n, each in enumerate(spec.contract.expect)]
    declared += [(("contract", "suite", n), each) for n, each in enumerate(suite)]
    given, target = _as_given(rows, [each for _, each in declared], spec.target)
    unlabelled = window and table[spec.target].isna().any()
    if window:
        declared = [
            (key, each)
            for key, each in declared
            if not str(each.get("type")).startswith("expect_table_")
            and all(
                name in given and not (unlabelled and name == target) for name in _columns_of(each)
            )
        ]
    contract = list(_column_contract(spec, table, features, window))
    with hushed("great_expectations"):
        own = [_expectation(settings, given, key) for key, settings in declared]
        batch = _batch(table)
        ours = [_outcome(batch, table, each, spec.target, problem) for each, problem in contract]
        batch = _batch(given) if own else batch
        theirs = [
            _outcome(batch, given, each, target, parameters=settings.get("suite_parameters"))
            for each, (_, settings) in zip(own, declared, strict=True)
        ]
    doubts = [] if window else _grouped({n: rows.doubts[n] for n in features if n in rows.doubts})
    ours_and_doubts = ours + [_Outcome("warned", 0, [], each, {}) for each in doubts]
    records = [outcome.record for outcome in ours + theirs]
    return (
        _finding(
            "columns",
            ours_and_doubts,
            f"{counted(len(table), 'row')} and {counted(len(features), 'feature')}.",
            "",
        ),
        _finding(
            "expectations",
            theirs,
            f"{counted(len(theirs), 'expectation')} met.",
            " Correct the data or the expectation, or waive expectations with a reason.",
        )
        if theirs
        else skipped("expectations", "None is declared."),
        {"success": all(each["success"] for each in records), "results": records},
    )


def _grouped(doubts: dict[str, str]) -> list[str]:
    """Say each doubt once, and name the further columns that it holds for."""
    alike: dict[str, list[str]] = {}
    for name, doubt in doubts.items():
        alike.setdefault(doubt.replace(f"`{name}`", ""), []).append(name)
    return [
        doubts[first] + f" The same holds for {listed(rest, 20)}." * bool(rest)
        for first, *rest in alike.values()
    ]


def _as_given(
    rows: Table, declared: Sequence[dict[str, Any]], target: str
) -> tuple[pd.DataFrame, Any]:
    """Return the table and its target under the source's names, unless an expectation uses ours."""
    named = {name for each in declared for name in _columns_of(each)}
    labels = {name: name if name in named else each.label for name, each in rows.columns.items()}
    return rows.given.rename(columns=labels), labels[target]


def _batch(table: pd.DataFrame) -> Any:
    # A context each time: one that is shared gives wrong verdicts under threads.
    context = framework(GX).get_context(mode="ephemeral")
    context.variables.progress_bars = framework(f"{GX}.data_context.types.base").ProgressBarsConfig(
        globally=False
    )
    asset = context.data_sources.add_pandas("data").add_dataframe_asset("table")
    return asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": table})


def _column_contract(
    spec: Spec, table: pd.DataFrame, features: Sequence[str], window: bool
) -> Iterator[tuple[Any, str]]:
    expect, columns = framework(GX).expectations, spec.columns
    required = [columns.id, columns.group, columns.time, columns.weight]
    required += [] if window else [spec.target, spec.split.column]
    for name in dict.fromkeys(filter(None, required)):
        yield (
            expect.ExpectColumnValuesToNotBeNull(column=name),
            "is blank in {rows}. Fill or remove them.",
        )
    if columns.id:
        yield (
            expect.ExpectColumnValuesToBeUnique(column=columns.id),
            "is not unique in {rows}. Remove the repeats, or declare it as `columns.group`.",
        )
    if columns.weight:
        yield (
            expect.ExpectColumnValuesToBeBetween(column=columns.weight, min_value=0),
            "is negative in {rows}. Correct them.",
        )
        yield (
            expect.ExpectColumnMaxToBeBetween(column=columns.weight, min_value=0, strict_min=True),
            "is never above 0. Correct it.",
        )
    # Each expectation costs milliseconds, which a wide table cannot spend on every column.
    for name in dict.fromkeys(filter(None, [*features, spec.target, columns.weight, columns.time])):
        if table[name].dtype.kind == "f" and np.isinf(table[name]).any():
            largest = sys.float_info.max
            yield (
                expect.ExpectColumnValuesToBeBetween(
                    column=name, min_value=-largest, max_value=largest
                ),
                "is infinite in {rows}. Correct them or leave them blank.",
            )


def _expectation(settings: dict[str, Any], table: pd.DataFrame, key: Key) -> Any:
    settings = {name: each for name, each in settings.items() if name != "suite_parameters"}
    registry = framework(f"{GX}.expectations.registry")
    kind, known = (
        str(settings.pop("type", "")),
        registry.list_registered_expectation_implementations(),
    )
    if kind not in known:
        raise SettingError((*key, "type"), f"unknown expectation `{kind}`. {nearest(kind, known)}")
    if kind != "expect_column_to_exist":
        for name in _columns_of(settings):
            if name not in table:
                raise SettingError(
                    key, f"the data has no column `{name}`. {nearest(name, table.columns)}"
                )
    dtype = table.dtypes.get(settings.get("column"))
    dated = dtype is not None and dtype.kind == "M"
    implementation = registry.get_expectation_impl(kind)
    for name in settings.keys() - implementation.__fields__.keys():
        raise SettingError((*key, name), f"unknown key. {nearest(name, implementation.__fields__)}")
    try:
        for bound in ("min_value", "max_value"):
            if dated and isinstance(settings.get(bound), str | date):
                instant, zone = (
                    pd.to_datetime(settings[bound], format="ISO8601"),
                    getattr(dtype, "tz", None),
                )
                instant = instant.tz_convert(zone) if instant.tz else instant.tz_localize(zone)
                settings[bound] = instant.to_pydatetime()
        return implementation(**settings)
    except Exception as error:
        raise SettingError(key, " ".join(str(error).split())[:300]) from None


def _columns_of(settings: dict[str, Any]) -> list[str]:
    named = [settings.get(key) for key in ("column", "column_A", "column_B")]
    return [
        str(name) for name in (*named, *(settings.get("column_list") or ())) if name is not None
    ]


def _outcome(
    batch: Any,
    table: pd.DataFrame,
    expectation: Any,
    target: str,
    problem: str = "",
    parameters: dict[str, Any] | None = None,
) -> _Outcome:
    """Validated one at a time: a suite drops and reorders expectations without saying so."""
    settings = expectation.configuration.to_json_dict()
    names = _columns_of(settings["kwargs"])
    try:
        outcome = batch.validate(
            expectation, result_format="SUMMARY", expectation_parameters=parameters
        ).to_json_dict()
        result, success = outcome["result"], bool(outcome["success"])
        broken = None if success or result else _exception_in(outcome["exception_info"])
    except Exception as error:
        result, success, broken = {}, False, str(error)
    if target in names:
        # Values and statistics of the target would show the holdout's labels.
        result = {key: result[key] for key in _COUNTS if key in result}
    rows = int(result.get("unexpected_count") or 0)
    subject = f"`{listed(names)}`" if names else "The table"
    status: Status = (
        "passed"
        if success
        else "failed"
        if settings.get("severity", "critical") == "critical"
        else "warned"
    )
    if problem:
        message = f"{subject} {problem.format(rows=counted(rows, 'row'))}"
    elif broken:
        status, message = (
            "failed",
            f"{settings['type']} could not run on {subject}: {broken[:200]}.",
        )
    else:
        seen = result.get("partial_unexpected_list") or [result.get("observed_value")]
        detail = f" ({listed(dict.fromkeys(map(str, seen)), 3)})" if seen != [None] else ""
        where = f" in {counted(rows, 'row')}" if rows else ""
        message = f"{subject} fails {settings['type']}{where}{detail}."
        blank = [name for name in names if name in table and table[name].isna().all()]
        if success and blank and "null" not in settings["type"]:
            status, message = (
                "warned",
                f"{subject} is all blank, so {settings['type']} tested nothing.",
            )
    examples = [
        row for row in result.get("partial_unexpected_index_list") or () if isinstance(row, int)
    ]
    record = {"success": success, "expectation_config": settings, "result": result}
    return _Outcome(status, rows, examples, message, as_json(record))


def _exception_in(info: dict[str, Any]) -> str | None:
    """It is flat, or keyed by metric."""
    entries = [info, *(each for each in info.values() if isinstance(each, dict))]
    return next((str(e["exception_message"]) for e in entries if e.get("exception_message")), None)


def _finding(check: str, outcomes: list[_Outcome], fine: str, advice: str) -> Finding:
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
