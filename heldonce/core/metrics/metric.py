"""What every metric declares about itself."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from math import inf
from typing import Any, TypeVar

import numpy as np

from heldonce.core.arrays import Floats
from heldonce.core.prediction import Form, Prediction
from heldonce.core.problem import Problem
from heldonce.core.sample import Sample
from heldonce.core.weights import Weights, weigh

Formula = TypeVar("Formula", bound=Callable[..., Floats])

HIGHER, LOWER, NEITHER = 1, -1, 0


@dataclass(frozen=True, eq=False)
class Metric:
    """`formula(sample, predicted, weights, **params)` gives a value or NaN a replicate."""

    name: str
    formula: Callable[..., Floats]
    task: str
    needs: Form
    direction: int
    range: tuple[float, float] = (-inf, inf)
    undefined: str = "the rows carry no weight, or a class with a prior has no rows"
    params: Mapping[str, Any] = field(default_factory=dict)
    # For a mean of few possible values: the value by truth and decision, NaN where left out.
    outcomes: Callable[..., Floats | None] | None = None
    # For a metric of probabilities that makes its own decisions from them.
    decide: Callable[..., Floats] | None = None
    # For a biased estimate: a formula whose mean over the resamples bounds the bias, with its sign.
    bias: Callable[..., Floats] | None = None
    uses_costs: bool = False
    binary_only: bool = False
    own: bool = False
    # For per-item values: whether worse ones than its `outcomes` may exist, and the pseudo-row's
    # worth.
    open_ended: bool = False
    pseudo_rows: float = 1.0

    def why_undefined(self, *samples: Sample) -> str:
        for each in samples:
            if each.truth_weights is not None and not each.truth_weights.any():
                return f"no row was followed to {each.problem.horizon:g}"
        return self.undefined

    @property
    def of_decisions(self) -> bool:
        return not self.own and (self.needs == "decisions" or self.decide is not None)

    def input(self, prediction: Prediction) -> Floats:
        predicted = prediction.get(self.needs)
        return self.decide(predicted, **self.params) if self.decide else predicted

    def replicates(self, sample: Sample, predicted: Floats, weights: Weights) -> Floats:
        if self.needs == "scores" and sample.fits is not None:
            return self._within_fits(sample, predicted, weights)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            values = np.asarray(self.formula(sample, predicted, weights, **self.params), float)
        return np.where(np.isfinite(values), values, np.nan)

    def _within_fits(self, sample: Sample, predicted: Floats, weights: Weights) -> Floats:
        """The scores of different fits do not rank together, so average each fit's own value."""
        total, whole = np.zeros((2, weights.replicates))
        assert sample.fits is not None
        for fit in np.unique(sample.fits):
            rows = np.flatnonzero(sample.fits == fit)
            own = weights.take(rows)
            values = self.replicates(replace(sample.take(rows), fits=None), predicted[rows], own)
            share = np.where(np.isnan(values), 0, own.total())
            total, whole = total + share * np.nan_to_num(values), whole + share
        return np.asarray(total / np.where(whole > 0, whole, np.nan))

    def value(self, sample: Sample, prediction: Prediction) -> float:
        return float(self.replicates(sample, self.input(prediction), weigh(sample))[0])

    def outcome_values(self, problem: Problem) -> Floats | None:
        return self.outcomes(problem, **self.params) if self.outcomes else None

    def limits(self, problem: Problem) -> tuple[float, float]:
        """The range, narrowed to what this problem's costs allow."""
        values = self.outcome_values(problem)
        if values is None:
            return self.range
        return float(np.nanmin(values)), float(np.nanmax(values))


CATALOG: dict[str, Metric] = {}


def metrics_of(task: str) -> dict[str, Metric]:
    return {name: each for name, each in CATALOG.items() if each.task == task}


def metric(task: str, needs: Form, direction: int, **facts: Any) -> Callable[[Formula], Formula]:
    """Registers a formula under its function's name. A parameter's default of None: required."""

    def register(formula: Formula) -> Formula:
        CATALOG[formula.__name__] = Metric(
            formula.__name__, formula, task, needs, direction, **facts
        )
        return formula

    return register
