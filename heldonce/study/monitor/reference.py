"""What monitoring compares with: labelled rows, and each watched model's predictions for them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf

import numpy as np
import pandas as pd

from heldonce.adapters.storage import ledger
from heldonce.core.arrays import Integers
from heldonce.core.fitting.fixed import Fixed
from heldonce.core.hashing import cell_hashes
from heldonce.core.inference.comparison import Score, scores
from heldonce.core.inference.judged import JUDGE, MODEL, PredictionPowered
from heldonce.core.inference.scoring import Scoring
from heldonce.core.metrics import CATALOG, Metric
from heldonce.core.monitoring.estimate import Estimator
from heldonce.core.monitoring.logged import Logged
from heldonce.core.monitoring.window_summary import Summary, summarise
from heldonce.core.prediction import Prediction
from heldonce.core.sample import Sample
from heldonce.core.tables.columns import as_text
from heldonce.core.tables.table import Table
from heldonce.core.units import TIME_BLOCKS, TIME_STEPS
from heldonce.errors import SettingError
from heldonce.protocols.digest import digest_of
from heldonce.protocols.protocol import Protocol
from heldonce.study.monitor.fresh_rows import monitor_of
from heldonce.study.study import Study


@dataclass(frozen=True, eq=False)
class Watched:
    """A model as it was on the reference's rows."""

    predicted: Prediction
    summary: Summary
    score: Score


@dataclass(frozen=True, eq=False)
class Models:
    """What predicts a window's rows. `scored` has the challenger first. `stored` is the model
    whose predictions production should have logged, if they are scored in its place, and `earlier`
    the one that served before it."""

    scored: Mapping[str, Fixed]
    stored: Fixed | None = None
    earlier: Fixed | None = None


@dataclass(frozen=True, eq=False)
class Reference:
    """`watch` names the series: one reference, and windows of one length. `rows` are its places
    in the study's dataset. The last of `watched` is the model in service."""

    study: Study
    owner: ledger.StudyRecord
    service: ledger.Service
    watch: str
    rows: Integers
    watched: Mapping[str, Watched]
    # Called only when a window is due.
    load_models: Callable[[], Models]
    # A log has no look and no baseline, and its series stands for the look.
    look: str
    pair: tuple[str, str | None]
    digests: Mapping[str, str]
    # What else decides how a window is assessed.
    basis: object = None
    notes: tuple[str, ...] = ()
    # A log's whole first part. The study has only its labelled rows.
    first_part: Table | None = None

    @property
    def in_service(self) -> str:
        return list(self.watched)[-1]

    @cached_property
    def table(self) -> Table:
        return self.study.table.take(self.study.data.rows[self.rows])

    @cached_property
    def models(self) -> Models:
        return self.load_models()

    @cached_property
    def estimators(self) -> dict[str, Estimator]:
        sample = self.study.data.sample.take(self.rows)
        return {
            name: Estimator(self.study.metric, sample, each.predicted, each.summary)
            for name, each in self.watched.items()
            if each.predicted.offers("probabilities")
        }

    @cached_property
    def settings(self) -> str:
        """A window that was assessed under other settings is assessed again."""
        monitor = monitor_of(self.study.protocol)
        declared: list[object] = [monitor.predictions, monitor.version, monitor.expect]
        declared += [] if monitor.threshold is None else [monitor.threshold]
        return digest_of([list(self.watched), declared, self.basis])[:16]


def watch_id(owner: ledger.StudyRecord, protocol: Protocol, *parts: object) -> str:
    """Name a series. A study of an older ledger keeps the names that it had."""
    zone = monitor_of(protocol).timezone
    return digest_of([*parts, *[zone] * (zone != "UTC"), *[owner.id] * (not owner.former)])[:12]


def summary_of(
    name: str,
    sample: Sample,
    predicted: Prediction,
    metric: Metric,
    keys: Integers | None,
    steps: int = TIME_BLOCKS,
) -> Summary | None:
    """Summarise a watched model. Of a judge, that is its bias on the rows that humans scored."""
    if name != JUDGE or (rated := sample.rated) is None:
        return summarise(sample, predicted, metric, keys, steps)
    keys = None if keys is None else keys[rated]
    return summarise(sample.take(rated), predicted.take(rated), CATALOG["bias"], keys, steps)


def judged_scores(scoring: Scoring) -> list[Score]:
    """Return the judge's bias, and the model's score on the humans' scale."""
    whole = scoring.resampled
    assert isinstance(whole, PredictionPowered)
    bias = scores(whole.against_humans(JUDGE), [CATALOG["bias"]], scoring.name)
    return [*bias, *(each for each in scoring.scores() if each.model == MODEL)]


def watched_model(
    study: Study, rows: Integers, sample: Sample, predicted: Prediction, score: Score
) -> Watched:
    """`rows` are the places of the `sample` in the dataset."""
    keys = group_keys(study, study.data.frame.iloc[rows])
    summary = summary_of(score.model, sample, predicted, study.metric, keys, TIME_STEPS)
    if summary is None:
        raise SettingError(
            "metric",
            f"has no value or no error for `{score.model}` on the {score.set}, so it cannot be "
            "monitored. Choose another, or name the model to watch under `monitor.model`.",
        )
    # After a look on folds, the score is over all repeats, and these rows are the first.
    return Watched(
        predicted,
        summary,
        replace(score, estimate=summary.value) if sample.fits is not None else score,
    )


def require_useful_cut(study: Study, watched: Watched, model: Logged) -> None:
    """Refuse the usual cut of 0.5 where it leaves a metric of decisions no room to get worse."""
    monitor, problem, predicted = monitor_of(study.protocol), model.problem, watched.predicted
    declared = model.candidate.threshold is not None or problem.costs is not None
    if study.metric.needs != "decisions" or declared or not problem.binary:
        return
    if predicted.offers("scores") and np.isin(predicted.get("scores"), (0, 1)).all():
        return  # these are decisions already
    summary, flagged = watched.summary, int(predicted.get("decisions").sum())
    room = inf if summary.to_worst is None else summary.to_worst - 2 * summary.standard_error
    if predicted.offers("scores") and (not flagged or room <= monitor.tolerance):
        raise SettingError(
            "monitor.threshold",
            f"is required. Cut at 0.5, the logged scores flag {flagged:,} of {summary.rows:,} "
            f"reference rows, so their {study.metric.name} of {summary.value:.3g} could not be "
            "seen to get worse. Give the threshold that production uses.",
        )


def group_keys(study: Study, frame: pd.DataFrame) -> Integers | None:
    column = study.protocol.columns.group
    return cell_hashes(as_text(frame[column])) if column else None


def recorded_windows(reference: Reference, **wanted: int) -> dict[int, ledger.WindowRecord]:
    """Return the latest record of each step, in order."""
    with ledger.reading(reference.study.store) as book:
        records = book.latest_windows(watch=reference.watch, **wanted)
    return {each.step: each for each in records}
