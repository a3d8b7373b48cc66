"""heldonce's own split, folds, tuning and intervals, without the store and the servers."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from heldonce import Protocol
from heldonce.core.dataset import build_dataset
from heldonce.core.fitting.fixed import Fixed
from heldonce.core.fitting.leaderboard import paired_gain
from heldonce.core.fitting.naive import fit_naive
from heldonce.core.fitting.out_of_fold import OutOfFold
from heldonce.core.fitting.recipes import recipe_for
from heldonce.core.fitting.tuning import Fitted, Job, Workbench, fit
from heldonce.core.inference.comparison import Comparison, comparisons
from heldonce.core.inference.intervals import Interval, Resampled
from heldonce.core.inference.slices import slices_in
from heldonce.core.metrics import Metric
from heldonce.core.metrics.lookup import metrics_for
from heldonce.core.model import Model
from heldonce.core.splitting.folds import Fold, folding_of, outer_folds
from heldonce.core.splitting.splits import DEVELOPMENT, HOLDOUT, UNKNOWN, assign_sides
from heldonce.core.tables.table import Table
from heldonce.core.views.describe import describe
from heldonce.protocols.schema import NAIVE

NO_HOLDOUT = {"holdout": 0}


def protocol(rng: np.random.Generator, **keys: Any) -> Protocol:
    """A classification of `y` by error rate, unless `keys` say otherwise."""
    usual = {"task": "classification", "target": "y", "metric": "error_rate"}
    return Protocol(**usual | {"seed": int(rng.integers(2**31))} | keys)


def as_is(estimator: Any, **keys: Any) -> dict[str, Any]:
    """A candidate without preprocessing: simulated features are complete and scaled."""
    return {"estimator": estimator, "preprocess": False, **keys}


class Study:
    """Each part is computed when it is first asked for. The frame must be tidy already."""

    def __init__(self, spec: Protocol, frame: pd.DataFrame) -> None:
        self.spec, self.table, self.rows = spec, frame, Table.of_cells(frame)
        self.data = data = build_dataset(spec, self.rows)
        self.metrics = {each.name: each for each in metrics_for(spec.metric, spec.also, spec.task)}
        unknown = np.full(len(data), UNKNOWN)
        self.sides = assign_sides(spec, data, unknown, unknown)
        self.holdout = np.flatnonzero(self.sides == HOLDOUT)
        rows = np.flatnonzero(self.sides == DEVELOPMENT)
        self.bench = Workbench(
            data.frame.iloc[rows].reset_index(drop=True),
            self.rows.columns,
            data.sample.take(rows),
            self.metric(),
            folding_of(spec, data.label_delay),
            spec.cv.inner,
        )
        self.recipes = {
            name: recipe_for(
                name, each, data.features, data.sample.problem, self.metric(), spec.seed
            )
            for name, each in spec.candidates.items()
            if each.estimator is not None
        }

    def metric(self, name: str | None = None) -> Metric:
        return self.metrics[name or str(self.spec.metric.name)]

    @cached_property
    def folds(self) -> list[Fold]:
        return outer_folds(self.spec, self.bench.sample, self.bench.folding)

    @cached_property
    def outer(self) -> list[dict[str, Fitted]]:
        return [fit(self.bench, Job(tuple(self.recipes.values()), fold)) for fold in self.folds]

    @cached_property
    def predicted(self) -> OutOfFold:
        predictions: Any = {
            name: [each[name].prediction for each in self.outer] for name in self.recipes
        }
        return OutOfFold(self.bench.sample, self.folds, predictions)

    def nested(self, name: str, metric: str | None = None) -> Interval:
        """The leaderboard's entry."""
        return self.predicted.score(self.metric(metric), name, self.spec.compare.confidence)

    def nested_gain(self, challenger: str) -> Interval:
        return paired_gain(self.spec, self.predicted, self.metric(), challenger)

    @cached_property
    def final(self) -> dict[str, Fitted]:
        return fit(self.bench, Job(tuple(self.recipes.values())))

    def model(self, name: str) -> Model:
        """Tuned and fitted on all development rows."""
        if name == NAIVE:
            return fit_naive(self.bench.sample, self.metric())
        model = self.final[name].model
        assert model is not None
        return model

    @cached_property
    def look(self) -> Resampled:
        problem, rule = self.data.sample.problem, self.spec.compare
        models = {
            name: self.model(name) if name in self.recipes else Fixed(name, each, problem)
            for name, each in self.spec.candidates.items()
        } | {NAIVE: self.model(NAIVE)}
        inputs = self.rows.take(self.data.rows[self.holdout])
        return Resampled(
            self.data.sample.take(self.holdout),
            {
                name: model.prediction(inputs if isinstance(model, Fixed) else inputs.given)
                for name, model in models.items()
            },
            resamples=rule.resamples,
            confidence=rule.confidence,
            seed=self.spec.seed,
        )

    def score(self, name: str, metric: str | None = None) -> Interval:
        """On the holdout."""
        return self.look.score(self.metric(metric), name)

    def compare(self, challenger: str, metric: str | None = None) -> Comparison:
        rule = self.spec.compare
        [found] = comparisons(
            self.look, self.metric(metric), [challenger], rule.baseline, rule.margin
        )
        return found

    def views(self, name: str) -> dict[str, Any]:
        """What the report says of one model's calibration, residuals and prediction intervals."""
        columns = {each: self.data.frame[each].iloc[self.holdout] for each in self.spec.slices}
        predictions = {name: self.look.predictions[name]}
        return describe(self.look.sample, predictions, slices=slices_in(columns)).parts


def covers(interval: Interval | Comparison, value: float) -> bool:
    low, high = interval.low, interval.high
    return low is not None and high is not None and bool(low <= value <= high)
