"""What monitoring compares with: labelled rows, and each watched model's predictions for them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from heldonce.adapters import ledger
from heldonce.core.arrays import Integers
from heldonce.core.fitting.fixed import Fixed
from heldonce.core.hashing import cell_hashes
from heldonce.core.inference.comparison import Score
from heldonce.core.monitoring.estimate import Estimator
from heldonce.core.monitoring.window_summary import Summary, summarise
from heldonce.core.prediction import Prediction
from heldonce.core.sample import Sample
from heldonce.core.tables.columns import as_text
from heldonce.core.tables.table import Table
from heldonce.errors import SettingError
from heldonce.protocols.digest import digest_of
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
    whose predictions production should have logged, if they are scored in its place."""

    scored: Mapping[str, Fixed]
    stored: Fixed | None = None


@dataclass(frozen=True, eq=False)
class Reference:
    """`watch` names the series: one reference, and windows of one length. `rows` are its places
    in the study's dataset. The last of `watched` is the model in service."""

    study: Study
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
        declared = [monitor.predictions, monitor.version, monitor.expect]
        return digest_of([list(self.watched), declared, self.basis])[:16]


def watched_model(
    study: Study, rows: Integers, sample: Sample, predicted: Prediction, score: Score
) -> Watched:
    """`rows` are the places of the `sample` in the dataset."""
    keys = group_keys(study, study.data.frame.iloc[rows])
    summary = summarise(sample, predicted, study.metric, keys)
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


def group_keys(study: Study, frame: pd.DataFrame) -> Integers | None:
    column = study.protocol.columns.group
    return cell_hashes(as_text(frame[column])) if column else None


def recorded_windows(reference: Reference, **wanted: int) -> dict[int, ledger.WindowRecord]:
    """Return the latest record of each step, in order."""
    with ledger.reading(reference.study.store) as book:
        records = book.latest_windows(watch=reference.watch, **wanted)
    return {each.step: each for each in records}
