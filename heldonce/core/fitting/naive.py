"""What any useful model must beat: the best constant, or for a forecast the last season."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from heldonce.core.arrays import Floats
from heldonce.core.forecaster import Forecaster, LastSeason
from heldonce.core.metrics import Metric
from heldonce.core.metrics.own import tolerant
from heldonce.core.model import DecisionRule, Model
from heldonce.core.prediction import Prediction
from heldonce.core.problem import Problem
from heldonce.core.sample import Sample

Option = TypeVar("Option")


def class_shares(sample: Sample, weights: Floats | None) -> Floats | None:
    if not sample.problem.classes:
        return None
    totals = np.bincount(sample.y, weights, len(sample.problem.classes))
    return np.asarray(totals / totals.sum())


def _best(
    sample: Sample,
    metric: Metric,
    options: Sequence[Option],
    predict: Callable[[Option], Prediction],
) -> Option:
    # A user's function need not be defined for a constant.
    values = [metric.direction * tolerant(metric).value(sample, predict(o)) for o in options]
    return options[int(np.argmax(np.nan_to_num(values, nan=-np.inf)))]


def _best_value(sample: Sample, metric: Metric) -> float:
    rows, weights = len(sample), sample.row_weights()
    options = _constants(sample.y, np.ones(rows) if weights is None else weights, metric)
    if metric.needs != "values":
        return options[0]
    return _best(sample, metric, options, lambda each: Prediction(values=np.full(rows, each)))


def _best_rule(sample: Sample, metric: Metric) -> DecisionRule:
    problem, rows, decision = sample.problem, len(sample), None
    if metric.needs == "decisions":
        decisions = range(len(problem.decisions))
        decision = _best(
            sample, metric, decisions, lambda e: Prediction(np.full(rows, e, np.int16))
        )
    return DecisionRule(
        problem, shares=class_shares(sample, sample.row_weights()), constant=decision
    )


def best_constant(sample: Sample, metric: Metric) -> Prediction:
    """Return what the best constant says of the very rows that it is fitted on."""
    if not sample.problem.classes:
        return Prediction(values=np.full(len(sample), _best_value(sample, metric)))
    rule = _best_rule(sample, metric)
    return rule.apply(Prediction(probabilities=np.tile(np.asarray(rule.shares), (len(sample), 1))))


def constant_regressor(sample: Sample, metric: Metric) -> Model:
    from sklearn.dummy import DummyRegressor

    regressor = DummyRegressor(strategy="constant", constant=_best_value(sample, metric))
    regressor.fit(np.empty((len(sample), 0)), sample.y)
    return Model((), None, regressor, DecisionRule(sample.problem))


def constant_classifier(sample: Sample, metric: Metric) -> Model:
    from sklearn.dummy import DummyClassifier

    labels = sample.problem.labels[sample.y]
    classifier = DummyClassifier().fit(np.empty((len(sample), 0)), labels, sample.row_weights())
    return Model((), None, classifier, _best_rule(sample, metric))


def fit_naive(sample: Sample, metric: Metric) -> Model:
    return sample.kind.naive(sample, metric)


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


def last_season(problem: Problem) -> Model:
    """The seasonal naive forecast. It has nothing to fit, and reads the columns that it is
    given."""
    return Forecaster((), None, LastSeason(), DecisionRule(problem))
