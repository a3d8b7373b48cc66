"""Survival: the risk of an event by a horizon, where some rows were not followed that long.

It is a classification in which each row weighs what censoring has left of it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from heldonce.core.arrays import Floats
from heldonce.core.censoring import (
    USUAL_FLAGS,
    WAY_IF_UNEVEN,
    are_plain_flags,
    censoring_weights,
    lost_together,
)
from heldonce.core.checks.finding import Finding
from heldonce.core.inference.floors import Size
from heldonce.core.kind import Declared, Drawn, Starter, Training
from heldonce.core.metrics import Metric
from heldonce.core.metrics.metric import metrics_of
from heldonce.core.metrics.survival import OF_TIMES
from heldonce.core.problem import Problem, classification, label_key
from heldonce.core.ready_made import distinct_values, numbers
from heldonce.core.sample import Sample
from heldonce.core.tables.table import Table
from heldonce.core.units import Units
from heldonce.errors import DataError, Key, SettingError, counted, listed, nearest
from heldonce.kinds.classification import Classification
from heldonce.protocols.schema import Spec

if TYPE_CHECKING:  # `compare` starts sooner without what only fitting and drawing need
    from heldonce.core.model import Model
    from heldonce.core.outputs import Classes
    from heldonce.core.views.describe import Subject
    from heldonce.core.views.records import Tables

FEWEST_FOLLOWED = 20
# Beyond this, a few rows would stand for all who were lost.
HEAVIEST_WEIGHT = 50


class Survival(Classification):
    name = "survival"
    starter = Starter(
        "# `brier` is the error of the risk at the horizon. `harrell_c` only judges the order.\n"
        "metric: brier\nalso: [harrell_c, observed_expected]",
        Classification.starter.linear,
        Classification.starter.boosted,
    )

    def metrics(self) -> Mapping[str, Metric]:
        return {**super().metrics(), **metrics_of(self.name), **OF_TIMES}

    def label_columns(self, outcomes: Sequence[str]) -> Sequence[str]:
        return outcomes[1:]

    def problem(self, spec: Spec, table: Table) -> Problem:
        return _problem(table.cells[spec.columns.event], spec)

    def truth(self, problem: Problem, outcomes: Sequence[pd.Series]) -> Sample:
        times, flags = outcomes
        if times.dtype.kind not in "fi":
            raise DataError(
                f"The target `{times.name}` does not hold numbers. Give the time from the start "
                "to the event, or to the end of follow-up, in the unit of `at`."
            )
        index, distinct = pd.factorize(flags)
        no, yes = (
            np.array([*(label_key(each) in said for each in distinct), False])[index]
            for said in problem.flags
        )
        durations = times.to_numpy(float)
        y = np.where(
            (no | yes) & np.isfinite(durations) & (durations >= 0),
            yes & (durations <= problem.horizon),
            -1,
        )
        return Sample(problem, y.astype(np.int16), durations=durations, events=yes)

    def compared(
        self, outcomes: Sequence[pd.Series], models: Mapping[str, pd.DataFrame], declared: Declared
    ) -> Sample:
        target, event = outcomes
        times = pd.Series(numbers(f"The target `{target.name}`", target.to_frame())[:, 0])
        distinct_values(event, "event")
        sample = self.truth(_problem(event, declared), [times, event])
        if fault := self._fault(sample, str(target.name)):
            raise DataError(fault)
        weights = np.asarray(sample.truth_weights)
        for name, columns in models.items():
            if lost_together(columns.iloc[:, -1], weights, None):
                raise DataError(
                    f"Who is lost before {declared.at:g} can be told from the predictions of "
                    f"`{name}`, so a worse model could score better. {WAY_IF_UNEVEN}"
                )
        return sample

    def weights(self, sample: Sample) -> Floats | None:
        if sample.durations is None or sample.events is None or sample.problem.horizon is None:
            return None
        own, known, found = sample.declared_weights(), sample.y >= 0, np.zeros(len(sample))
        own = np.ones(len(sample)) if own is None else np.nan_to_num(own).clip(0)
        rows = sample.durations[known], sample.events[known], own[known]
        found[known] = censoring_weights(*rows, sample.problem.horizon)
        return found

    def _fault(self, sample: Sample, target: str) -> str | None:
        """Say why no risk by the horizon can be estimated from these rows."""
        times, at, weights = sample.durations, sample.problem.horizon, sample.truth_weights
        assert times is not None and at is not None and weights is not None
        if negative := int((times < 0).sum()):
            return f"`{target}` is negative in {counted(negative, 'row')}. Correct them."
        if not (sample.y == 1).any():
            return f"No row has the event by {at:g}. Check that `at` is in the unit of `{target}`."
        followed = _followed(sample)
        if followed < FEWEST_FOLLOWED or weights.max() > HEAVIEST_WEIGHT:
            return (
                f"Only {followed:,} of {len(sample):,} rows were followed to {at:g}, so the risk "
                f"there is mostly unknown. Choose an earlier `at`, in the unit of `{target}`: a "
                f"quarter of the rows reach about {float(f'{np.nanquantile(times, 0.75):.2g}'):g}."
            )
        return None

    def labels(self, spec: Spec, sample: Sample) -> Finding:
        if fault := self._fault(sample, spec.target):
            return Finding("labels", "failed", len(sample), fault)
        events, followed = int((sample.y == 1).sum()), _followed(sample)
        lost = int((sample.y == 0).sum()) - followed
        said = (
            f"By {spec.at:g}, {events:,} rows had the event, {followed:,} are known not to have "
            f"had it, and {lost:,} were censored."
        )
        return Finding("labels", "passed", 0, said)

    def floors(self, sample: Sample, metric: Metric, units: Sequence[Units]) -> list[Size]:
        found = super().floors(sample, metric, units)
        if sample.durations is None:
            return found
        what = f"rows that were followed to {sample.problem.horizon:g}"
        return [Size(what, _followed(sample), FEWEST_FOLLOWED, 50, WAY_IF_UNEVEN), *found]

    def class_name(self, problem: Problem, code: int) -> str:
        return f"{'the' if code else 'no'} event by {problem.horizon:g}"

    def positive(self, problem: Problem) -> Any:
        return self.class_name(problem, 1)

    def drifting(self, sample: Sample) -> Any:
        return np.minimum(np.asarray(sample.durations), sample.problem.horizon or np.inf)

    def require_estimator(self, estimator: Any, key: Key) -> None:
        from heldonce.core.risk import is_survival_model

        if not is_survival_model(estimator):
            super().require_estimator(estimator, key)

    def training(self, estimator: Any, sample: Sample, classes: Classes | None) -> Training:
        from heldonce.core.fitting.row_weights import takes_weights
        from heldonce.core.risk import is_survival_model

        if is_survival_model(estimator):
            y = np.empty(len(sample), [("event", bool), ("time", float)])
            y["event"], y["time"] = sample.events, sample.durations
            return Training(y, sample.weights)
        weights = sample.fit_weights()
        assert weights is not None
        if not len(rows := np.flatnonzero(weights > 0)):
            raise ValueError("no row of a training fold was followed to `at`")
        labels = super().training(estimator, sample, classes).y
        if takes_weights(estimator):
            return Training(labels[rows], weights[rows], rows)
        # A systematic sample in proportion to the weights.
        times_drawn = np.diff(np.floor(np.r_[0, np.cumsum(weights)] / weights.mean() + 0.5))
        rows = np.repeat(np.arange(len(sample)), times_drawn.astype(int))
        return Training(labels[rows], None, rows)

    def predictor(self, estimator: Any, problem: Problem) -> Any:
        from heldonce.core.risk import RiskAt, is_survival_model

        assert problem.horizon is not None
        return RiskAt(estimator, problem.horizon) if is_survival_model(estimator) else estimator

    def naive(self, sample: Sample, metric: Metric) -> Model:
        """The weighted share of events is the Kaplan-Meier risk, and so is its last value where
        follow-up ends sooner."""
        if not np.any(sample.truth_weights):
            last = float(np.max(np.asarray(sample.durations)))
            shorter = replace(sample, problem=replace(sample.problem, horizon=last))
            sample = replace(sample, weights=shorter.fit_weights(), durations=None)
        return super().naive(sample, metric)

    def views(self, subject: Subject) -> tuple[Tables, Drawn]:
        from heldonce.core.views.risk_groups import risk_groups

        (tables, drawn), found = super().views(subject), []
        for name in subject.models:
            groups, drawn[name]["risk_curves"] = risk_groups(subject, name)
            found += groups
        return replace(tables, risk_groups=found), drawn


def _followed(sample: Sample) -> int:
    return int(((sample.y == 0) & (np.asarray(sample.durations) >= sample.problem.horizon)).sum())


def _problem(event: pd.Series, declared: Spec | Declared) -> Problem:
    """`positive` names the value that marks the event, where that is not plain."""
    values = sorted(event.dropna().unique(), key=str)
    keys = sorted({label_key(each) for each in values})
    flags: tuple[tuple[str, ...], tuple[str, ...]] = USUAL_FLAGS
    if len(keys) > 2:
        raise DataError(
            f"The event `{event.name}` has {len(keys):,} values ({listed(values)}). It must say "
            "only whether the event was seen. Competing events are not supported."
        )
    if declared.positive is not None:
        if (yes := label_key(declared.positive)) not in keys:
            raise SettingError(
                "positive",
                f"no row of `{event.name}` is `{declared.positive}`. "
                f"{nearest(declared.positive, values)}",
            )
        flags = tuple(each for each in keys if each != yes), (yes,)
    elif not are_plain_flags(event):
        raise SettingError(
            "positive",
            f"is required: say which value of `{event.name}` ({listed(values)}) means that the "
            "event was seen.",
        )
    problem = classification([0, 1], costs=declared.costs)
    return replace(problem, kind="survival", horizon=declared.at, flags=flags)


KIND = Survival()
