"""Regression: each row has an amount."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from heldonce.core.arrays import Floats, Integers, Mask
from heldonce.core.checks.finding import Finding
from heldonce.core.inference.floors import Size
from heldonce.core.kind import Declared, Drawn, Scored, Starter, TaskKind, Training
from heldonce.core.metrics import Metric
from heldonce.core.metrics.metric import metrics_of
from heldonce.core.problem import Problem
from heldonce.core.ready_made import numbers
from heldonce.core.sample import Sample
from heldonce.core.tables.table import Table
from heldonce.core.units import Units
from heldonce.errors import DataError, Key
from heldonce.protocols.schema import Spec

if TYPE_CHECKING:  # `compare` starts sooner without what only fitting and drawing need
    from heldonce.core.model import Model
    from heldonce.core.outputs import Classes
    from heldonce.core.views.describe import Subject
    from heldonce.core.views.records import Tables


class Regression(TaskKind):
    name = "regression"
    gives_away = 0.97
    starter = Starter(
        "# `rmse` rewards the mean and `mae` the median.\nmetric: rmse\nalso: [mae, r2]",
        "Ridge\n    search: {alpha: [0.1, 10, 1000]}",
        "HistGradientBoostingRegressor",
    )

    def metrics(self) -> Mapping[str, Metric]:
        return metrics_of(self.name)

    def label_columns(self, outcomes: Sequence[str]) -> Sequence[str]:
        return ()

    def problem(self, spec: Spec, table: Table) -> Problem:
        return Problem()

    def truth(self, problem: Problem, outcomes: Sequence[pd.Series]) -> Sample:
        [target] = outcomes
        if target.dtype.kind not in "fib":
            raise DataError(
                f"The target `{target.name}` does not hold numbers. Use `task: classification`."
            )
        return Sample(problem, target.to_numpy(float))

    def compared(
        self, outcomes: Sequence[pd.Series], models: Mapping[str, pd.DataFrame], declared: Declared
    ) -> Sample:
        [target] = outcomes
        return Sample(Problem(), numbers(f"The target `{target.name}`", target.to_frame())[:, 0])

    def as_scored(self, scored: Scored, severity: Mapping[str, float] | None) -> Scored:
        return scored

    def weights(self, sample: Sample) -> Floats | None:
        return None

    def labelled(self, sample: Sample) -> Mask:
        return np.asarray(np.isfinite(sample.y))

    def labels(self, spec: Spec, sample: Sample) -> Finding:
        values = sample.y[self.labelled(sample)]
        if not len(values) or np.ptp(values) == 0:
            said = f"`{spec.target}` does not vary, so there is nothing to predict. Check `target`."
            return Finding("labels", "failed", len(sample), said)
        return Finding("labels", "passed", 0, f"`{spec.target}` is a number that varies.")

    def strata(self, sample: Sample) -> Integers | None:
        return None

    def floors(self, sample: Sample, metric: Metric, units: Sequence[Units]) -> list[Size]:
        return []

    def positive(self, problem: Problem) -> Any:
        return None

    def drifting(self, sample: Sample) -> Any:
        return sample.y

    def require_estimator(self, estimator: Any, key: Key) -> None:
        from heldonce.core.fitting.recipes import require_type

        require_type(estimator, "regressor", key)

    def classes_for(self, estimator: Any, sample: Sample, *, stops_early: bool) -> Classes | None:
        return None

    def training(self, estimator: Any, sample: Sample, classes: Classes | None) -> Training:
        return Training(sample.y.copy(), sample.weights)

    def predictor(self, estimator: Any, problem: Problem) -> Any:
        return estimator

    def naive(self, sample: Sample, metric: Metric) -> Model:
        from heldonce.core.fitting.naive import constant_regressor

        return constant_regressor(sample, metric)

    def views(self, subject: Subject) -> tuple[Tables, Drawn]:
        from heldonce.core.views.describe import of_values

        return of_values(subject)


KIND = Regression()
