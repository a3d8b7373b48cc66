"""The product's own steps on simulated rows, without the contract and with nothing recorded."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from heldonce import Protocol
from heldonce.adapters.storage.store import Store
from heldonce.core.fitting.leaderboard import paired_gain
from heldonce.core.fitting.naive import fit_naive
from heldonce.core.fitting.out_of_fold import OutOfFold
from heldonce.core.fitting.tuning import Fitted, Job, fit
from heldonce.core.inference.comparison import Comparison, comparisons
from heldonce.core.inference.intervals import Interval, Resampled
from heldonce.core.metrics import Metric
from heldonce.core.model import Model
from heldonce.core.records import as_json
from heldonce.core.splitting.folds import Fold
from heldonce.core.splitting.partition import Partition
from heldonce.core.tables.table import Table
from heldonce.protocols.schema import NAIVE
from heldonce.study.develop.fitting import Fitting
from heldonce.study.develop.leaderboard import out_of_fold, outer_jobs
from heldonce.study.look.predictions import on_holdout
from heldonce.study.plan.candidates import prepare_candidates
from heldonce.study.plan.contract import Plan, with_folds
from heldonce.study.plan.proposal import propose
from heldonce.study.request import Request
from heldonce.study.study import study_of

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
        # The store is never written, so each study is the first on its rows.
        request = Request(spec, Store(Path(os.devnull)))
        self.study = study = study_of(request, Table.of_cells(frame[sorted(frame.columns)]))
        self.spec, self.table, self.data = spec, frame, study.data
        self.metrics = {each.name: each for each in study.metrics}
        proposal, candidates = propose(study), prepare_candidates(study, record=False)
        self.sides, self.recipes = proposal.sides(), candidates.recipes
        self.plan = Plan(study, proposal, Partition(self.sides, []), candidates, [], {}, {}, [])
        self.holdout, self.fitting = self.plan.partition.holdout, Fitting.of(self.plan)
        self.bench = self.fitting.bench()

    def metric(self, name: str | None = None) -> Metric:
        return self.metrics[name or str(self.spec.metric.name)]

    @cached_property
    def _folded(self) -> Plan:
        return with_folds(self.plan)

    @property
    def folds(self) -> list[Fold]:
        return self._folded.partition.folds

    @cached_property
    def outer(self) -> list[dict[str, Fitted]]:
        return [fit(self.bench, job) for job in outer_jobs(self._folded)]

    @cached_property
    def predicted(self) -> OutOfFold:
        return out_of_fold(self._folded, self.fitting, self.outer)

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
        names = [*self.spec.candidates, NAIVE]
        models = {name: self.plan.candidates.fixed.get(name) or self.model(name) for name in names}
        predictions = {name: on_holdout(self.plan, name, each) for name, each in models.items()}
        sample, pair = self.data.sample.take(self.holdout), (names[0], self.spec.compare.baseline)
        return self.study.scoring("holdout", sample, predictions, pair).resampled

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
        predictions = {name: self.look.predictions[name]}
        return as_json(self.study.views(self.holdout, self.look.sample, predictions).tables)


def covers(interval: Interval | Comparison, value: float) -> bool:
    low, high = interval.low, interval.high
    return low is not None and high is not None and bool(low <= value <= high)
