"""Intervals for metrics of decisions, which allow for the costly error that has not occurred yet.

Rows are counted by kind. Each count gets a Gamma weight, and one further pseudo-row is placed
where it moves the statistic most. For a proportion this is Clopper-Pearson.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, prod

import numpy as np
from scipy.special import betaincinv

from heldonce.core.arrays import Floats, Integers, generator
from heldonce.core.metrics import Metric
from heldonce.core.problem import Problem
from heldonce.core.sample import Sample
from heldonce.core.weights import weigh

# Past these sizes the draws cost too much, and the envelope stands alone.
MOST_CELLS = 2000
MOST_CLASSES = 100
# A far tail needs more draws for its quantile to settle.
DRAWS_IN_TAIL, MOST_DRAWS = 50, 20_000


@dataclass(frozen=True, eq=False)
class _Counts:
    """The weight of each kind of row, that of one row of the kind, and that of the pseudo-row."""

    mass: Floats
    scale: Floats
    pseudo: float
    pseudo_rows: float = 1.0

    def draw(self, draws: int, seed: int) -> tuple[Floats, Floats]:
        rng, scale = generator(seed, "pseudo-rows"), self.scale[:, None]
        kinds = rng.gamma(self.mass[:, None] / scale, scale, (len(scale), draws))
        return kinds, rng.gamma(self.pseudo_rows, self.pseudo, draws)


def pseudo_row_interval(
    metric: Metric,
    sample: Sample,
    decisions: Sequence[Integers],
    tail: float,
    *,
    draws: int,
    seed: int,
    worth: float | None = None,
) -> tuple[float, float] | None:
    """For one model's decisions, or the gain of the first of two. `worth` is the number of
    independent rows that the sample should count as."""
    problem = sample.problem
    cells, mass, square = _cells(sample, decisions)
    pseudo = _extreme_cells(metric, problem, len(decisions))
    one_row = square.sum() / mass.sum() if worth is None else mass.sum() / worth
    if worth is not None:
        square = mass * one_row
    draws = max(draws, min(ceil(DRAWS_IN_TAIL / tail - 1e-6), MOST_DRAWS))
    table = metric.outcome_values(problem)
    if table is not None and problem.priors is None and is_mean(metric, problem, len(decisions)):
        values, possible = (_values(table, each, metric.direction) for each in (cells, pseudo))
        counted = ~np.isnan(values)
        values, kind = np.unique(values[counted], return_inverse=True)
        mass, square = (np.bincount(kind, each[counted]) for each in (mass, square))
        if len(values) > MOST_CELLS:
            return None
        counts = _Counts(mass, square / mass, one_row, metric.pseudo_rows)
        return _of_mean(values, possible, counts, tail, draws, seed)
    if len(cells) > MOST_CELLS or len(problem.classes) > MOST_CLASSES:
        return None
    counts = _Counts(mass, square / mass, one_row)
    return _of_cells(metric, problem, cells, pseudo, counts, tail, draws, seed)


def is_mean(metric: Metric, problem: Problem, models: int) -> bool:
    """Whether a score, or a gain, averages a few values. A gain in precision does not: the two
    models flag different rows."""
    table = metric.outcome_values(problem)
    if table is None:
        return False
    return models == 1 or bool((np.isnan(table) == np.isnan(table[:, :1])).all())


def is_exact(sample: Sample, metric: Metric, models: int) -> bool:
    """Tell whether pseudo-rows alone give the interval, which then holds for any number of rows."""
    declared = sample.groups, sample.times, sample.row_weights()
    if any(each is not None for each in declared) or not is_mean(metric, sample.problem, models):
        return False
    distinct = sample.copies is None or len(np.unique(sample.copies)) == len(sample)
    return distinct and metric.pseudo_rows == 1


def _values(table: Floats, cells: Integers, direction: int) -> Floats:
    values = table[cells[:, :1], cells[:, 1:]]
    return np.asarray(values[:, 0] if values.shape[1] == 1 else direction * (values @ [1, -1]))


def _of_mean(
    values: Floats, possible: Floats, counts: _Counts, tail: float, draws: int, seed: int
) -> tuple[float, float]:
    def end(extreme: float, level: float) -> float:
        other = values != extreme
        if not other.any():
            return extreme
        if other.sum() == 1 and np.allclose(counts.scale, counts.pseudo, atol=0):
            # Two values and equal rows: the Beta quantile is exact.
            rows = counts.mass / counts.pseudo
            share = betaincinv(rows[~other].sum() + counts.pseudo_rows, rows[other].sum(), 1 - tail)
            return float(values[other][0] + share * (extreme - values[other][0]))
        kinds, extra = counts.draw(draws, seed)
        means = (values @ kinds + extreme * extra) / (kinds.sum(axis=0) + extra)
        return float(np.quantile(means, level))

    return end(float(np.nanmin(possible)), tail), end(float(np.nanmax(possible)), 1 - tail)


def _of_cells(
    metric: Metric,
    problem: Problem,
    cells: Integers,
    pseudo: Integers,
    counts: _Counts,
    tail: float,
    draws: int,
    seed: int,
) -> tuple[float, float] | None:
    truth, *decided = np.vstack([cells, pseudo]).T
    small = Sample(problem, truth)

    def statistic(cell_weights: Floats, pseudo_weights: Floats) -> Floats:
        weights = weigh(small, np.arange(len(small)), np.vstack([cell_weights, pseudo_weights]))
        values = [metric.replicates(small, each, weights) for each in decided]
        return values[0] if len(values) == 1 else metric.direction * (values[0] - values[1])

    observed = np.repeat(counts.mass[:, None], len(pseudo), axis=1)
    moved = statistic(observed, np.eye(len(pseudo)) * counts.pseudo)
    if np.isnan(moved).all():
        return None
    kinds, extra = counts.draw(draws, seed)
    low, high = (
        float(np.quantile(statistic(kinds, np.outer(np.arange(len(pseudo)) == cell, extra)), level))
        for cell, level in ((np.nanargmin(moved), tail), (np.nanargmax(moved), 1 - tail))
    )
    return None if np.isnan([low, high]).any() else (low, high)


def _cells(sample: Sample, decisions: Sequence[Integers]) -> tuple[Integers, Floats, Floats]:
    """The kinds of row that occur, with the sum of their weights and of their squared weights."""
    shape = (len(sample.problem.classes), *[len(sample.problem.decisions)] * len(decisions))
    index = np.ravel_multi_index((sample.y, *decisions), shape)
    if prod(shape) <= 1e6:
        kinds = np.arange(prod(shape))
    else:
        kinds, index = np.unique(index, return_inverse=True)
    weights = sample.row_weights()
    mass = np.bincount(index, weights, len(kinds)).astype(float)
    square = mass if weights is None else np.bincount(index, np.square(weights), len(kinds))
    occur = mass > 0
    return np.column_stack(np.unravel_index(kinds[occur], shape)), mass[occur], square[occur]


def _extreme_cells(metric: Metric, problem: Problem, models: int) -> Integers:
    """For each truth, its best and its worst decision; for two models, one of each."""
    values = metric.outcome_values(problem)
    if values is None or np.isnan(values).any():
        right = np.eye(len(problem.classes))
        values = problem.cost_matrix if metric.uses_costs else np.roll(right, 1, axis=1) - right
    truth, least, most = np.arange(len(values)), values.argmin(axis=1), values.argmax(axis=1)
    both = np.vstack([np.c_[truth, least, most], np.c_[truth, most, least]])
    return both[:, : 1 + models]
