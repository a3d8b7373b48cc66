"""The best constant prediction, which any useful model must beat."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor

from heldonce.core.arrays import Floats
from heldonce.core.metrics import Metric
from heldonce.core.metrics.own import tolerant
from heldonce.core.model import DecisionRule, Model
from heldonce.core.prediction import Prediction
from heldonce.core.sample import Sample

Option = TypeVar("Option")


def class_shares(sample: Sample, weights: Floats | None) -> Floats | None:
    if not sample.problem.classes:
        return None
    totals = np.bincount(sample.y, weights, len(sample.problem.classes))
    return np.asarray(totals / totals.sum())


def fit_naive(sample: Sample, metric: Metric) -> Model:
    problem, rows, weights = sample.problem, len(sample), sample.row_weights()
    no_inputs = np.empty((rows, 0))

    def best(options: Sequence[Option], predict: Callable[[Option], Prediction]) -> Option:
        # A user's function need not be defined for a constant.
        values = [metric.direction * tolerant(metric).value(sample, predict(o)) for o in options]
        return options[int(np.argmax(np.nan_to_num(values, nan=-np.inf)))]

    if not problem.classes:
        options = _constants(sample.y, np.ones(rows) if weights is None else weights, metric)
        value = options[0]
        if metric.needs == "values":
            value = best(options, lambda each: Prediction(values=np.full(rows, each)))
        regressor = DummyRegressor(strategy="constant", constant=value).fit(no_inputs, sample.y)
        return Model((), None, regressor, DecisionRule(problem))
    shares, decision = class_shares(sample, weights), None
    if metric.needs == "decisions":
        decisions = range(len(problem.decisions))
        decision = best(decisions, lambda each: Prediction(np.full(rows, each, np.int16)))
    classifier = DummyClassifier().fit(no_inputs, problem.labels[sample.y], weights)
    return Model((), None, classifier, DecisionRule(problem, shares=shares, constant=decision))


def _constants(y: Floats, weights: Floats, metric: Metric) -> list[float]:
    """The minimisers of squared, absolute, pinball and relative error."""
    levels = [0.5, metric.params.get("quantile", 0.5)]
    found = [
        np.average(y, weights=weights),
        *np.quantile(y, levels, weights=weights, method="inverted_cdf"),
    ]
    if y.all():
        found.append(np.quantile(y, 0.5, weights=weights / np.abs(y), method="inverted_cdf"))
    return [float(each) for each in found]
