"""Metrics of decisions. Of two classes they describe the positive one; of more, the macro mean."""

from functools import partial
from math import inf

import numpy as np

from heldonce.core.arrays import Floats, Integers
from heldonce.core.metrics.metric import HIGHER, LOWER, NEITHER, metric
from heldonce.core.problem import Problem
from heldonce.core.sample import Sample
from heldonce.core.weights import Weights

of_decisions = partial(metric, "classification", "decisions")
SHARE = (0, 1)


def _right(problem: Problem) -> Floats:
    return np.eye(len(problem.classes), len(problem.decisions))


def _wrong(problem: Problem) -> Floats:
    return 1 - _right(problem)


def _costs(problem: Problem) -> Floats:
    return problem.cost_matrix


def _among(
    problem: Problem, truth: int | None = None, decision: int | None = None
) -> Floats | None:
    """Being right, counted only on the rows with this truth or this decision."""
    if not problem.binary:
        return None
    truths, decisions = np.indices(_right(problem).shape)
    counted = decisions == decision if truth is None else truths == truth
    return np.where(counted, _right(problem), np.nan)


def _tallies(s: Sample, decided: Integers, w: Weights) -> tuple[Floats, Floats, Floats]:
    """By class: the rows rightly given it, those that have it, and those given it."""
    classes = len(s.problem.classes)
    if s.problem.binary:
        # One pass over the weights gives the whole confusion matrix.
        table = w.tally(decided * 2 + s.y, 2 * len(s.problem.decisions)).reshape(
            -1, 2, w.replicates
        )
        return table[[0, 1], [0, 1]], table.sum(axis=0), table[:2].sum(axis=1)
    given = w.tally(decided, len(s.problem.decisions))[:classes]
    return w.tally(s.y, classes, s.y == decided), w.tally(s.y, classes), given


def _per_class(s: Sample, part: Floats, whole: Floats, present: Floats) -> Floats:
    if s.problem.binary:
        return np.asarray(part[1] / whole[1])
    # As in scikit-learn: a class that occurs on either side counts, as 0 where its ratio is 0/0.
    ratios = np.where((whole == 0) | (present == 0), 0, part / whole)
    return np.asarray(ratios.sum(axis=0) / (present > 0).sum(axis=0))


@of_decisions(HIGHER, range=SHARE, outcomes=_right)
def accuracy(s: Sample, decided: Integers, w: Weights) -> Floats:
    return w.mean(s.y == decided)


@of_decisions(LOWER, range=SHARE, outcomes=_wrong)
def error_rate(s: Sample, decided: Integers, w: Weights) -> Floats:
    return w.mean(s.y != decided)


@of_decisions(HIGHER, range=SHARE, undefined="only one class is present")
def balanced_accuracy(s: Sample, decided: Integers, w: Weights) -> Floats:
    right, actual, _ = _tallies(s, decided, w)
    present = (actual > 0).sum(axis=0)
    return np.where(present > 1, np.nansum(right / actual, axis=0) / present, np.nan)


@of_decisions(
    HIGHER, range=SHARE, outcomes=partial(_among, decision=1), undefined="no row is flagged"
)
def precision(s: Sample, decided: Integers, w: Weights) -> Floats:
    right, actual, given = _tallies(s, decided, w)
    return _per_class(s, right, given, actual + given)


@of_decisions(
    HIGHER, range=SHARE, outcomes=partial(_among, truth=1), undefined="no row is positive"
)
def recall(s: Sample, decided: Integers, w: Weights) -> Floats:
    right, actual, given = _tallies(s, decided, w)
    return _per_class(s, right, actual, actual + given)


def _not_flagged(problem: Problem) -> Floats | None:
    values = _among(problem, truth=0)
    if values is not None:
        values[0, 2:] = 1
    return values


@of_decisions(HIGHER, range=SHARE, outcomes=_not_flagged, undefined="no row is negative")
def specificity(s: Sample, decided: Integers, w: Weights) -> Floats:
    right, actual, given = _tallies(s, decided, w)
    others = actual.sum(axis=0) - actual
    return _per_class(s, others - (given - right), others, actual + given)


def _falsely_flagged(problem: Problem) -> Floats | None:
    return None if (values := _not_flagged(problem)) is None else 1 - values


def _missed(problem: Problem) -> Floats | None:
    return None if (values := _among(problem, truth=1)) is None else 1 - values


def _flagged(problem: Problem) -> Floats:
    return np.asarray(np.indices(_right(problem).shape)[1] == 1, float)


@of_decisions(LOWER, range=SHARE, outcomes=_falsely_flagged, undefined="no row is negative")
def false_positive_rate(s: Sample, decided: Integers, w: Weights) -> Floats:
    return np.asarray(1 - specificity(s, decided, w))


@of_decisions(LOWER, range=SHARE, outcomes=_missed, undefined="no row is positive")
def false_negative_rate(s: Sample, decided: Integers, w: Weights) -> Floats:
    return np.asarray(1 - recall(s, decided, w))


@of_decisions(NEITHER, range=SHARE, outcomes=_flagged, binary_only=True)
def selection_rate(s: Sample, decided: Integers, w: Weights) -> Floats:
    return w.mean(decided == 1)


@of_decisions(HIGHER, range=SHARE, undefined="no row is positive or flagged")
def f1(s: Sample, decided: Integers, w: Weights) -> Floats:
    right, actual, given = _tallies(s, decided, w)
    return _per_class(s, 2 * right, actual + given, actual + given)


@of_decisions(HIGHER, range=(-1, 1), undefined="only one class is present")
def mcc(s: Sample, decided: Integers, w: Weights) -> Floats:
    total = w.total()
    actual = w.tally(s.y, len(s.problem.decisions)) / total
    given = w.tally(decided, len(s.problem.decisions)) / total
    covariance = w.mean(s.y == decided) - (actual * given).sum(axis=0)
    spread = (1 - (actual**2).sum(axis=0)) * (1 - (given**2).sum(axis=0))
    value = np.where((given > 0).sum(axis=0) > 1, covariance / np.sqrt(spread), 0)
    return np.where((actual > 0).sum(axis=0) > 1, value, np.nan)


@of_decisions(LOWER, outcomes=_costs, uses_costs=True)
def expected_cost(s: Sample, decided: Integers, w: Weights) -> Floats:
    return w.mean(s.problem.cost_matrix[s.y, decided])


def _against_best_constant(costs: Floats, s: Sample, decided: Integers, w: Weights) -> Floats:
    regret = costs - costs.min(axis=1, keepdims=True)
    constant = (regret.T @ w.tally(s.y, len(regret))).min(axis=0)
    return np.asarray(w.total(regret[s.y, decided]) / constant)


_FREE = "a constant decision makes no error on these rows"


@of_decisions(LOWER, range=(0, inf), uses_costs=True, undefined=_FREE)
def normalized_expected_cost(s: Sample, decided: Integers, w: Weights) -> Floats:
    return _against_best_constant(s.problem.cost_matrix, s, decided, w)


@of_decisions(LOWER, range=(0, inf), undefined=_FREE)
def normalized_error_rate(s: Sample, decided: Integers, w: Weights) -> Floats:
    return _against_best_constant(_wrong(s.problem), s, decided, w)


def _benefits(problem: Problem, threshold: float) -> Floats:
    values = np.zeros_like(_right(problem))
    values[:, 1] = -threshold / (1 - threshold), 1
    return values


def _flag(probabilities: Floats, threshold: float) -> Integers:
    return (probabilities[:, 1] > threshold).astype(np.int16)


@metric(
    "classification",
    "probabilities",
    HIGHER,
    range=(-inf, 1),
    params={"threshold": None},
    outcomes=_benefits,
    decide=_flag,
    binary_only=True,
)
def net_benefit(s: Sample, decided: Integers, w: Weights, threshold: float) -> Floats:
    return w.mean(_benefits(s.problem, threshold)[s.y, decided])
