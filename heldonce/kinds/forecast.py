"""Forecasts: each row is a series' value at some time, predicted from an earlier origin."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import pandas as pd

from heldonce.core.kind import Drawn, Scored
from heldonce.core.metrics.forecasts import pinball_of_quantile
from heldonce.core.metrics.metric import Metric, metrics_of
from heldonce.core.metrics.values import pinball
from heldonce.core.problem import Problem
from heldonce.core.sample import Sample
from heldonce.core.series_rows import layout_of
from heldonce.core.tables.table import Table
from heldonce.errors import DataError
from heldonce.kinds.regression import Regression
from heldonce.protocols.schema import Spec

if TYPE_CHECKING:  # `compare` starts sooner without what only fitting and drawing need
    from heldonce.core.model import Model
    from heldonce.core.views.describe import Subject
    from heldonce.core.views.records import Tables


class Forecast(Regression):
    name = "forecast"

    def metrics(self) -> Mapping[str, Metric]:
        return metrics_of("regression") | metrics_of(self.name)

    def problem(self, spec: Spec, table: Table) -> Problem:
        return Problem(kind=self.name, layout=layout_of(spec, table.cells))

    def truth(self, problem: Problem, outcomes: Sequence[pd.Series]) -> Sample:
        if outcomes[0].dtype.kind not in "fib":
            raise DataError(f"The target `{outcomes[0].name}` does not hold numbers. Correct it.")
        return super().truth(problem, outcomes)

    def as_scored(self, scored: Scored, severity: Mapping[str, float] | None) -> Scored:
        """Where forecasts come with quantiles, `pinball` scores the one that it names."""
        sample, predictions, metrics = scored
        levels = sample.problem.levels
        own = [
            replace(each, formula=pinball_of_quantile, needs="quantiles")
            if each.formula is pinball and round(each.params["quantile"], 9) in levels
            else each
            for each in metrics
        ]
        return sample, predictions, own

    def naive(self, sample: Sample, metric: Metric) -> Model:
        from heldonce.core.fitting.naive import last_season

        return last_season(sample.problem)

    def views(self, subject: Subject) -> tuple[Tables, Drawn]:
        from heldonce.core.views.tracks import tracks

        tables, drawn = super().views(subject)
        first = next(iter(drawn))
        return tables, drawn | {first: drawn[first] | {"tracks": tracks(subject)}}


KIND = Forecast()
