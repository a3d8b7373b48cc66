"""One window: its contract and feed, its drift and, once its labels are mature, its scores."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.formats import put_table
from heldonce.adapters.storage.stored_tables import put_rows
from heldonce.core.dataset import has_outcome, sample_of, truth_of
from heldonce.core.hashing import frame_hashes
from heldonce.core.inference.decision import decide
from heldonce.core.inference.floors import shortfall, sizes
from heldonce.core.inference.judged import JUDGE, MODEL
from heldonce.core.inference.randomness import unlike_rest
from heldonce.core.metrics.forecasts import SCALED
from heldonce.core.monitoring.drift import Drift, drift
from heldonce.core.monitoring.window_summary import Summary, without_single_time
from heldonce.core.monitoring.windows import Window as Cut
from heldonce.core.prediction import Prediction, joined
from heldonce.core.records import as_json
from heldonce.core.tables.columns import as_text
from heldonce.core.tables.table import Table, stacked
from heldonce.core.text import TEXT
from heldonce.errors import DataError, ProtocolError, counted, listed
from heldonce.report.wording.monitoring import ONE_TIME, UNSCALED
from heldonce.results.monitoring import Estimate, Window
from heldonce.results.record import now
from heldonce.study.monitor import feed_checks
from heldonce.study.monitor.fresh_rows import monitor_of
from heldonce.study.monitor.reference import Reference, group_keys, judged_scores, summary_of
from heldonce.study.monitor.staleness import Stale
from heldonce.study.monitor.windows import Batch
from heldonce.study.study import Study

SCORED = "scored"
PREDICTION = "(prediction)"
BY_PREDECESSOR = "the previous model served its rows"
RAREST_VERSION = 0.05


@dataclass(frozen=True, eq=False)
class Assessed:
    """A window, with what the alarm rule and `evaluate --fresh` need of it later."""

    window: Window
    summaries: Mapping[str, Summary] = field(default_factory=dict)
    scored_rows: str | None = None


def assess_window(reference: Reference, stale: Stale) -> None:
    study, batch, before = reference.study, stale.batch, stale.before
    entry = Window(
        start=batch.window.start,
        end=batch.window.end,
        rows=len(batch),
        labelled=batch.labelled,
        revision=before.window["revision"] + (before.content != batch.content) if before else 1,
        status=stale.ripeness,
        reason={
            "too_small": "the window is not full yet",
            "provisional": "`label_delay` has not passed",
            "overdue": f"only {batch.labelled:,} of {len(batch):,} rows are labelled",
        }.get(stale.ripeness),
        timestamp=batch.timestamp,
        versions=_versions(study, batch.table),
    )
    found = _assessed(reference, stale, entry)
    summaries = {name: each.to_json() for name, each in found.summaries.items()}
    first = next(iter(summaries), None)
    summary = summaries.pop(first) if first else None
    kept = {
        "settings": reference.settings,
        "delay": study.data.label_delay,
        "ends": _after(batch.window),
        "profiles": feed_checks.profiles_of(study, batch.table),
        # Whose the record's own `summary` is, and those of the other watched model.
        "model": first,
        "summaries": summaries,
    }
    record = ledger.WindowRecord(
        look=reference.look,
        watch=reference.watch,
        step=batch.window.step,
        created_at=now(),
        begins=batch.window.begins,
        rows=put_rows(study.store, "window", batch.table.take(np.argsort(batch.table.cells.index))),
        content=batch.content,
        state=stale.state,
        window=as_json(found.window) | {"kept": as_json(kept)},
        summary=summary,
        scored_rows=found.scored_rows,
    )
    with ledger.writing(study.store) as book:
        book.add(record)


def _after(window: Cut) -> float | None:
    """Return the first time that is past a window. One of counted rows ends on its last row."""
    inclusive = window.ends is not None and isinstance(window.start, int)
    return float(np.nextafter(window.ends or 0, np.inf)) if inclusive else window.ends


def _versions(study: Study, table: Table) -> list[str]:
    """Name the model's versions in a window, the commonest first."""
    if not (column := monitor_of(study.protocol).version):
        return []
    shares = as_text(table.given[column]).value_counts(normalize=True)
    return [str(each) for each in shares.index[shares >= RAREST_VERSION]]


def _assessed(reference: Reference, stale: Stale, entry: Window) -> Assessed:
    batch, models = stale.batch, reference.models  # if they do not load, no window is at fault
    if not len(batch):
        return Assessed(replace(entry, status="too_small", reason="no rows"))
    entry = replace(entry, feed=feed_checks.missing(batch.table))
    if batch.fault:
        return Assessed(replace(entry, status="failed", reason=batch.fault))
    checks, unmet = feed_checks.contract(reference.study, batch.table)
    read = {c.name for each in models.scored.values() for c in each.columns}
    read |= {name for each in models.scored.values() for name in each.candidate.predictions or ()}
    failed = [each.message for each in entry.feed if each.column in read]
    entry = replace(entry, checks=checks, feed=[*entry.feed, *unmet])
    if failed:
        # Blanks in its place would give a score that production never had.
        return Assessed(replace(entry, status="failed", reason=" ".join(failed)))
    if failed := [check.message for check in checks if check.status == "failed"]:
        entry = replace(entry, status="failed", reason=" ".join(failed))
    try:
        if not len(table := _own_rows(reference, batch)):
            return Assessed(replace(entry, status="too_small", reason=BY_PREDECESSOR))
        predicted = {name: _predict(reference, name, table) for name in reference.watched}
        serving, mature = predicted[reference.in_service], entry.status == "mature"
        entry = replace(
            entry,
            feed=[*entry.feed, *feed_checks.skew(reference, table, serving)],
            drift=_drift(reference, table, serving, mature),
            estimates=_estimates(reference, table, predicted) if entry.status != "failed" else (),
        )
        return _scored(reference, stale, entry, table, predicted) if mature else Assessed(entry)
    except (DataError, ProtocolError) as error:
        reason = entry.reason if entry.status == "failed" else str(error)
        return Assessed(replace(entry, status="failed", reason=reason))


def _own_rows(reference: Reference, batch: Batch) -> Table:
    """Leave out the rows that the previous model served, and a few without a logged prediction."""
    monitor, table = monitor_of(reference.study.protocol), batch.table
    logged = table.cells[list(monitor.predictions or ())].notna().all(axis=1).to_numpy()
    if logged.mean() + 1e-9 < monitor.min_labelled:
        raise DataError(f"only {logged.sum():,} of {len(table):,} rows have a logged prediction")
    table = table if logged.all() else table.take(logged)
    if reference.models.earlier is None:
        return table
    said = _predict(reference, reference.in_service, table)
    return table.take(~feed_checks.by_predecessor(reference, table, said, batch.timestamp))


def _predict(reference: Reference, name: str, table: Table) -> Prediction:
    study = reference.study
    found = reference.models.scored[name].prediction(table.without(study.protocol.outcomes))
    before = reference.watched[name].predicted if name in reference.watched else found
    if before.offers("probabilities") and found.scores is not None:
        columns = table.cells[list(reference.models.scored[name].candidate.predictions or ())]
        if len(stray := columns.stack().loc[lambda each: ~each.between(0, 1)]):
            raise DataError(
                f"`{name}` should be a probability, and here has {listed(stray.unique(), 3)}"
            )
    if name in reference.watched and not found.offers(study.metric.needs):
        raise DataError(
            f"`{name}` has no {study.metric.needs} here, which `{study.metric.name}` needs. Log "
            "them, and name that column under `monitor.predictions`."
        )
    return found


def _estimates(
    reference: Reference, table: Table, predicted: Mapping[str, Prediction]
) -> list[Estimate]:
    if len(table) < 2 or not reference.estimators:
        return []
    study = reference.study
    sample = sample_of(study.protocol, table.cells, study.data.sample.problem)
    found = {n: each.estimate(sample, predicted[n]) for n, each in reference.estimators.items()}
    return [Estimate(name, study.metric.name, *each) for name, each in found.items() if each]


def _drift(
    reference: Reference, table: Table, predicted: Prediction, with_labels: bool
) -> list[Drift]:
    study, protocol = reference.study, reference.study.protocol
    before = reference.watched[reference.in_service].predicted
    if before.offers("scores") != predicted.offers("scores"):
        before, predicted = (Prediction(each.decisions) for each in (before, predicted))
    return drift(
        _compared(study, reference.table, before, with_labels),
        _compared(study, table, predicted, with_labels),
        reference_groups=group_keys(study, reference.table.cells),
        window_groups=group_keys(study, table.cells),
        ordered=protocol.columns.time is not None,
        seed=protocol.seed,
    )


def _compared(study: Study, rows: Table, predicted: Prediction, with_labels: bool) -> pd.DataFrame:
    """Return the features, what the model says, and the label."""
    problem, target = study.data.sample.problem, study.protocol.target
    names = pd.array([*map(str, problem.decisions), None], TEXT)
    columns: dict[str, Any] = {}
    if predicted.values is not None:
        columns[PREDICTION] = predicted.values
    elif problem.binary and predicted.offers("scores"):
        columns[PREDICTION] = predicted.get("scores")[:, 1]
    elif predicted.decisions is not None:
        columns[PREDICTION] = names[predicted.decisions]
    elif predicted.offers("scores"):
        columns[PREDICTION] = names[predicted.get("scores").argmax(axis=1)]
    if with_labels:
        truth = truth_of(study.protocol, rows.cells, problem)
        columns[target] = truth.kind.drifting(truth)
    return rows.plain(study.data.features).assign(**columns)


def _scored(
    reference: Reference,
    stale: Stale,
    entry: Window,
    own: Table,
    predicted: Mapping[str, Prediction],
) -> Assessed:
    study, protocol = reference.study, reference.study.protocol
    carried = [rows for each in stale.carried if len(rows := _own_rows(reference, each))]
    table = stacked([*carried, own])
    # A missing label is left out; it is never a negative.
    labelled = has_outcome(protocol, table.cells)
    table = table.take(labelled)
    dated = study.sample_of(table.cells)
    if dated.rated is not None:
        said = {MODEL: _predict(reference, MODEL, table)}
        dated = replace(dated, unlike_rest=unlike_rest(dated, said))
    sample = without_single_time(dated)
    if lacking := shortfall(sizes(sample, study.metric)):
        return Assessed(replace(entry, status="too_small", reason=lacking))
    predictions = {
        name: joined(
            [*(_predict(reference, name, each) for each in carried), predicted[name]]
        ).take(labelled)
        if name in predicted
        else _predict(reference, name, table)
        for name in reference.models.scored
    }
    keys, summaries = group_keys(study, table.cells), {}
    for name in reference.watched:
        if (summary := summary_of(name, dated, predictions[name], study.metric, keys)) is None:
            return Assessed(
                replace(entry, status="too_small", reason=study.metric.why_undefined(dated))
            )
        summaries[name] = summary
    names, unlogged = list(predictions), entry.rows - len(own)
    scoring = study.scoring("window", sample, predictions, (names[0], names[-1]))
    caveats = [ONE_TIME] * (sample is not dated)
    if dated.scales is not None and study.metric.name in SCALED:
        unscaled = int(np.isnan(dated.scales[:, 0]).sum())
        caveats += [f"{counted(unscaled, 'row')} {UNSCALED}"] * bool(unscaled)
    why = "without a prediction" + " of this model" * (reference.models.earlier is not None)
    caveats += [f"{counted(unlogged, 'row')} {why} left out"] * (unlogged > 0)
    entry = replace(
        entry,
        status=SCORED,
        reason="; ".join(caveats) or None,
        scores=judged_scores(scoring) if JUDGE in names else scoring.scores(),
        comparisons=decide(scoring.deciding, scoring.question()).comparisons
        if len(names) > 1 and JUDGE not in names
        else (),
    )
    roles = protocol.columns
    columns = [roles.id] if roles.id else [*study.data.features, *filter(None, [roles.time])]
    hashes = pd.DataFrame({"key": frame_hashes(table.cells[columns])})
    return Assessed(
        entry, summaries, put_table(study.store, "scored_rows", hashes, columns=columns)
    )
