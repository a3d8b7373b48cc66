"""One window: its contract, its drift and, once its labels are mature, its scores."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from heldonce.adapters import ledger
from heldonce.adapters.expectations import contract_expectations, expectations_finding, validate
from heldonce.adapters.formats import put_table
from heldonce.adapters.stored_tables import put_rows
from heldonce.core.checks.finding import Finding, with_waivers
from heldonce.core.column_contract import column_outcomes, columns_finding
from heldonce.core.dataset import sample_of
from heldonce.core.fitting.fixed import Fixed
from heldonce.core.hashing import frame_hashes
from heldonce.core.inference.floors import shortfall, sizes
from heldonce.core.monitoring.drift import Drift, drift
from heldonce.core.monitoring.window_summary import summarise
from heldonce.core.prediction import Prediction, joined
from heldonce.core.records import as_json
from heldonce.core.tables.table import Table, stacked
from heldonce.errors import DataError, ProtocolError, counted, listed
from heldonce.protocols.digest import digest_of, read_suite
from heldonce.report.monitoring import ONE_TIME
from heldonce.results.monitoring import Window
from heldonce.results.record import now
from heldonce.study.monitor.fresh_rows import monitor_of
from heldonce.study.monitor.reference import (
    Reference,
    group_keys,
    recorded_window,
    recorded_windows,
)
from heldonce.study.monitor.windows import Batch
from heldonce.study.study import Study

SCORED = "scored"
PREDICTION = "(prediction)"


def _ripeness(reference: Reference, batch: Batch) -> str:
    protocol = reference.study.protocol
    if not batch.window.full:
        return "too_small"
    if not batch.due:
        return "provisional"
    labelled = batch.frame[protocol.target].notna().sum()
    return (
        "mature"
        if labelled + 1e-9 >= monitor_of(protocol).min_labelled * len(batch.frame)
        else "overdue"
    )


def _state(reference: Reference, batch: Batch, carried: Sequence[Batch]) -> str:
    ripeness = _ripeness(reference, batch)
    rows = [each.content for each in carried] if ripeness == "mature" else []
    return digest_of([batch.content, rows, ripeness])


def is_current(
    reference: Reference, batch: Batch, carried: Sequence[Batch], record: ledger.WindowRecord | None
) -> bool:
    if record is None:
        return False
    # An earlier `as_of` does not unlearn what a later one found.
    cut_short = not batch.window.full and len(batch.frame) < record.window["rows"]
    if cut_short or (not batch.due and record.content == batch.content):
        return True
    return record.state == _state(reference, batch, carried)


def stale_windows(
    reference: Reference, batches: Sequence[Batch]
) -> Iterator[tuple[Batch, list[Batch], ledger.WindowRecord | None]]:
    """Yield each window that must be assessed, with the small ones before it and its last record.

    Whether a window is carried into the next depends on its record, so assess each as it comes.
    """
    records, carried = recorded_windows(reference), list[Batch]()
    for batch in batches:
        record = records.get(batch.window.step)
        if not is_current(reference, batch, carried, record):
            yield batch, carried, record
            record = recorded_window(reference, batch.window.step)
        if record and record.summary:
            carried = []
        elif record and record.window["status"] == "too_small" and len(batch.frame):
            carried = [*carried, batch]


def assess_window(
    reference: Reference, batch: Batch, carried: list[Batch], before: ledger.WindowRecord | None
) -> None:
    """`carried` are the earlier windows that were too small to be scored alone."""
    study, window, ripeness = reference.study, batch.window, _ripeness(reference, batch)
    labelled = int(batch.frame[study.protocol.target].notna().sum())
    entry = Window(
        start=window.start,
        end=window.end,
        rows=len(batch.frame),
        labelled=labelled,
        revision=before.window["revision"] + (before.content != batch.content) if before else 1,
        status=ripeness,
        reason={
            "too_small": "the window is not full yet",
            "provisional": "`label_delay` has not passed",
            "overdue": f"only {labelled:,} of {len(batch.frame):,} rows are labelled",
        }.get(ripeness),
        timestamp=batch.timestamp,
    )
    # A model that cannot be loaded is no fault of this window.
    models, scored = reference.models, dict[str, Any]()
    try:
        if batch.fault:
            raise DataError(batch.fault)
        if batch.frame.empty:
            entry = replace(entry, status="too_small", reason="no rows")
        else:
            entry = replace(entry, checks=_contract(reference, batch.table))
            if failed := [check.message for check in entry.checks if check.status == "failed"]:
                entry = replace(entry, status="failed", reason=" ".join(failed))
            mature, model = entry.status == "mature", models[reference.challenger]
            predicted = _predict(study, model, batch.table)
            entry = replace(entry, drift=_drift(reference, batch.table, predicted, mature))
            if mature:
                earlier = [_predict(study, model, each.table) for each in carried]
                table = stacked([each.table for each in (*carried, batch)])
                entry, scored = _scored(reference, entry, table, joined([*earlier, predicted]))
    except (DataError, ProtocolError) as error:
        if entry.status != "failed":
            entry = replace(entry, status="failed", reason=str(error))
    record = ledger.WindowRecord(
        look=reference.look.id,
        watch=reference.watch,
        step=window.step,
        created_at=now(),
        begins=window.begins,
        rows=put_rows(study.store, "window", batch.table.take(np.argsort(batch.frame.index))),
        content=batch.content,
        state=_state(reference, batch, carried),
        window=as_json(entry),
        **scored,
    )
    with ledger.writing(study.store) as book:
        book.add(record)


def _contract(reference: Reference, table: Table) -> list[Finding]:
    study, protocol = reference.study, reference.study.protocol
    features, declared = study.data.features, contract_expectations(protocol, read_suite(protocol))
    outcomes = list(column_outcomes(protocol, table.cells, features, window=True))
    findings = [
        columns_finding(outcomes, table, features, window=True),
        expectations_finding(validate(declared, table, protocol.target, window=True)),
    ]
    problem, labels = study.data.sample.problem, table.cells[protocol.target].dropna()
    if problem.classes:
        codes = problem.codes(labels)
        if len(new := labels[(codes < 0) | (codes >= len(problem.classes))]):
            rows = counted(len(new), "row")
            message = f"{rows} with an unknown label ({listed(new.unique())}). Correct them."
            findings.append(
                Finding("labels", "failed", len(new), message, tuple(sorted(new.index)[:5]))
            )
    return with_waivers(findings, protocol.contract.waive)


def _predict(study: Study, model: Fixed, table: Table) -> Prediction:
    return model.prediction(table.without(study.protocol.target))


def _drift(
    reference: Reference, table: Table, predicted: Prediction, with_labels: bool
) -> list[Drift]:
    study, protocol = reference.study, reference.study.protocol
    return drift(
        _watched(study, reference.holdout, reference.predicted, with_labels),
        _watched(study, table, predicted, with_labels),
        reference_groups=group_keys(study, reference.holdout.cells),
        window_groups=group_keys(study, table.cells),
        ordered=protocol.columns.time is not None,
        seed=protocol.seed,
    )


def _watched(study: Study, rows: Table, predicted: Prediction, with_labels: bool) -> pd.DataFrame:
    """The features, what the model says, and the label."""
    problem, target = study.data.sample.problem, study.protocol.target
    names = pd.array([*map(str, problem.decisions), None], "str")
    if predicted.values is not None:
        said = predicted.values
    elif problem.binary and predicted.offers("scores"):
        said = predicted.get("scores")[:, 1]
    elif predicted.decisions is not None:
        said = names[predicted.decisions]
    else:
        said = names[predicted.get("scores").argmax(axis=1)]
    columns = {PREDICTION: said}
    if with_labels:
        columns[target] = (
            names[problem.codes(rows.cells[target])]
            if problem.classes
            else rows.cells[target].to_numpy(float)
        )
    return rows.plain(study.data.features).assign(**columns)


def _scored(
    reference: Reference, entry: Window, table: Table, predicted: Prediction
) -> tuple[Window, dict[str, Any]]:
    """Return the window with its scores, and what the ledger keeps beside it."""
    study, protocol = reference.study, reference.study.protocol
    # A missing label is left out; it is never a negative.
    labelled = table.cells[protocol.target].notna().to_numpy()
    table, predicted = table.take(labelled), predicted.take(labelled)
    frame, baseline = table.cells, reference.look.pair[1]
    sample = dated = sample_of(protocol, frame, study.data.sample.problem)
    times = None if dated.times is None else len(np.unique(dated.times))
    if times == 1:
        # One date gives no interval over time. The alarm rule has its own allowance for that.
        sample = replace(dated, times=None)
    if lacking := shortfall(sizes(sample, study.metric)):
        return replace(entry, status="too_small", reason=lacking), {}
    other = _predict(study, reference.models[baseline], table)
    summary = summarise(dated, predicted, study.metric, group_keys(study, frame))
    if summary is None:
        return replace(entry, status="too_small", reason=study.metric.undefined), {}
    predictions = {reference.challenger: predicted, baseline: other}
    scoring = study.scoring("window", sample, predictions, reference.look.pair)
    entry = replace(entry, status=SCORED, reason=ONE_TIME if times == 1 else None)
    entry = replace(entry, scores=scoring.scores(), comparisons=scoring.comparisons())
    roles = protocol.columns
    columns = [roles.id] if roles.id else [*study.data.features, *filter(None, [roles.time])]
    keys = pd.DataFrame({"key": frame_hashes(frame[columns])})
    scored_rows = put_table(study.store, "scored_rows", keys, columns=columns)
    return entry, {"summary": summary.to_json(), "scored_rows": scored_rows}
