"""The user's expectations, run by Great Expectations. It is loaded only if there are any."""

import re
from collections.abc import Sequence
from datetime import date
from typing import Any

import pandas as pd

from heldonce.adapters.quiet import framework, hushed
from heldonce.core.checks.finding import Finding, Status, skipped
from heldonce.core.column_contract import Outcome, finding_of
from heldonce.core.records import as_json
from heldonce.core.tables.table import Table
from heldonce.errors import Key, SettingError, counted, listed, nearest
from heldonce.protocols.schema import Spec

GX = "great_expectations"
_COUNTS = ("element_count", "missing_count", "unexpected_count", "partial_unexpected_index_list")
# What these observe is a count or a share. Any other may be a cell: a maximum, or the mean of one.
_AGGREGATES = ("expect_table_", "_proportion_", "_value_count_", "_type")


Declared = Sequence[tuple[Key, dict[str, Any]]]


def contract_expectations(spec: Spec, suite: Sequence[dict[str, Any]]) -> Declared:
    """Return each expectation of the contract, with the key that declares it."""
    written = [(("contract", "expect", n), each) for n, each in enumerate(spec.contract.expect)]
    return [*written, *((("contract", "suite", n), each) for n, each in enumerate(suite))]


def validate(
    declared: Declared, rows: Table, outcomes: Sequence[str], *, window: bool = False
) -> list[Outcome]:
    """A `window` of fresh rows may lack columns and labels, and need not have the table's shape."""
    unlabelled = window and rows.cells[outcomes].isna().any(axis=None)
    given, truth = _as_given(rows, [each for _, each in declared], outcomes)
    if window:
        declared = [
            (key, each)
            for key, each in declared
            if not (key[0] == "contract" and str(each.get("type")).startswith("expect_table_"))
            and not (unlabelled and truth & {*columns_of(each)})
            and (key[0] != "contract" or all(name in given for name in columns_of(each)))
        ]
    if not declared:
        return []
    with hushed("great_expectations"):
        own = [_expectation(settings, given, key) for key, settings in declared]
        batch = _batch(given)
        return [
            _outcome(batch, given, each, truth, settings.get("suite_parameters"))
            for each, (_, settings) in zip(own, declared, strict=True)
        ]


def expectations_finding(outcomes: Sequence[Outcome]) -> Finding:
    if not outcomes:
        return skipped("expectations", "None is declared.")
    met = f"{counted(len(outcomes), 'expectation')} met."
    advice = " Correct the data or the expectation, or waive expectations with a reason."
    return finding_of("expectations", outcomes, met, advice)


def _as_given(
    rows: Table, declared: Sequence[dict[str, Any]], outcomes: Sequence[str]
) -> tuple[pd.DataFrame, set[Any]]:
    """Return the table and its outcomes by the source's names, unless an expectation uses ours."""
    named = {name for each in declared for name in columns_of(each)}
    labels = {name: name if name in named else each.label for name, each in rows.columns.items()}
    return rows.given.rename(columns=labels), {labels[name] for name in outcomes}


def _batch(table: pd.DataFrame) -> Any:
    # A context each time: one that is shared gives wrong verdicts under threads.
    context = framework(GX).get_context(mode="ephemeral")
    context.variables.progress_bars = framework(f"{GX}.data_context.types.base").ProgressBarsConfig(
        globally=False
    )
    asset = context.data_sources.add_pandas("data").add_dataframe_asset("table")
    return asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": table})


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
        for name in columns_of(settings):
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


def columns_of(settings: dict[str, Any]) -> list[str]:
    named = [settings.get(key) for key in ("column", "column_A", "column_B")]
    return [
        str(name) for name in (*named, *(settings.get("column_list") or ())) if name is not None
    ]


def _outcome(
    batch: Any,
    table: pd.DataFrame,
    expectation: Any,
    truth: set[str],
    parameters: dict[str, Any] | None,
) -> Outcome:
    """Validated one at a time: a suite drops and reorders expectations without saying so."""
    settings = expectation.configuration.to_json_dict()
    names = columns_of(settings["kwargs"])
    try:
        outcome = batch.validate(
            expectation, result_format="SUMMARY", expectation_parameters=parameters
        ).to_json_dict()
        result, success = outcome["result"], bool(outcome["success"])
        broken = None if success or result else _exception_in(outcome["exception_info"])
    except Exception as error:
        result, success, broken = {}, False, str(error)
    # Even a statistic of the target would show something of the holdout's labels.
    result = without_values(settings["type"] if truth.isdisjoint(names) else "", result)
    examples = [
        row for row in result.get("partial_unexpected_index_list") or () if isinstance(row, int)
    ]
    rows = int(result.get("unexpected_count") or 0)
    subject = f"`{listed(names)}`" if names else "The table"
    status: Status = (
        "passed"
        if success
        else "failed"
        if settings.get("severity", "critical") == "critical"
        else "warned"
    )
    if broken:
        status, message = (
            "failed",
            f"{settings['type']} cannot run on {subject}. {_cause(broken)}",
        )
    else:
        seen = result.get("observed_value")
        detail = "" if seen is None else f": it is {listed([seen])}"
        detail += f", such as row {listed(examples, 3)}" * bool(examples)
        where = f" in {counted(rows, 'row')}" if rows else ""
        message = f"{subject} fails {settings['type']}{where}{detail}."
        blank = [name for name in names if name in table and table[name].isna().all()]
        if success and blank and "null" not in settings["type"]:
            status, message = (
                "warned",
                f"{subject} is all blank, so {settings['type']} tested nothing.",
            )
    record = {"success": success, "expectation_config": settings, "result": result}
    return Outcome(status, rows, examples, message, as_json(record), names)


def without_values(kind: str, result: dict[str, Any]) -> dict[str, Any]:
    """Keep what an expectation of this kind counted, and none of the cells that it met."""
    kept = (*_COUNTS, *["observed_value"] * any(each in kind for each in _AGGREGATES))
    return {key: result[key] for key in kept if key in result}


def _cause(said: str) -> str:
    # Python's words for a wrong comparison name only the two types.
    types = re.search(r"not supported between instances of '\w+' and '\w+'", said)
    return (
        f"Comparing is {types[0]}." if types else "Check its arguments against the column's type."
    )


def _exception_in(info: dict[str, Any]) -> str | None:
    """Return the message of an expectation's error. Its info may be flat, or keyed by metric."""
    entries = [info, *(each for each in info.values() if isinstance(each, dict))]
    return next((str(e["exception_message"]) for e in entries if e.get("exception_message")), None)
