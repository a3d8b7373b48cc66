"""Intervals for metrics of decisions, which allow for the costly error that has not occurred yet.

Rows are counted by truth and decision. Each count gets a Gamma weight, and one further pseudo-row
is placed where it moves the statistic most. For a proportion this is Clopper-Pearson.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import betaincinv

from heldonce.core.arrays import Floats, Integers, generator
from heldonce.core.metrics import Metric
from heldonce.core.sample import Sample
from heldonce.core.weights import weigh

# Past this many kinds of row, errors are so many and varied that one more row changes nothing.
MOST_CELLS = 2000
MOST_CLASSES = 100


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
    cells, mass, square = _cells(sample, decisions)
    pseudo = _extreme_cells(metric, sample, len(decisions))
    many = len(cells) > MOST_CELLS or len(sample.problem.classes) > MOST_CLASSES
    row_weight = square.sum() / mass.sum() if worth is None else mass.sum() / worth
    if (worth is not None or sample.row_weights() is None) and (
        exact := _clopper_pearson(metric, sample, cells, mass / row_weight, pseudo, tail)
    ):
        return exact
    if many:
        return None
    small = Sample(sample.problem, np.r_[cells[:, 0], pseudo[:, 0]])
    decided = np.vstack([cells, pseudo])[:, 1:].T

    def statistic(cell_weights: Floats, pseudo_weights: Floats) -> Floats:
        weights = weigh(small, np.arange(len(small)), np.vstack([cell_weights, pseudo_weights]))
        values = [metric.replicates(small, each, weights) for each in decided]
        return values[0] if len(values) == 1 else metric.direction * (values[0] - values[1])

    moved = statistic(np.repeat(mass[:, None], len(pseudo), 1), np.eye(len(pseudo)) * row_weight)
    if np.isnan(moved).all():
        return None
    rng = generator(seed, "pseudo-rows")
    scale = square / mass if worth is None else np.full(len(mass), row_weight)
    cell_weights = rng.gamma((mass / scale)[:, None], scale[:, None], (len(mass), draws))
    extra = rng.exponential(row_weight, draws)
    ends = []
    for cell, level in ((np.nanargmin(moved), tail), (np.nanargmax(moved), 1 - tail)):
        values = statistic(cell_weights, np.outer(np.arange(len(pseudo)) == cell, extra))
        ends.append(float(np.quantile(values, level)))
    return None if np.isnan(ends).any() else (ends[0], ends[1])


def _cells(sample: Sample, decisions: Sequence[Integers]) -> tuple[Integers, Floats, Floats]:
    """The kinds of row that occur, with the sum of their weights and of their squared weights."""
    shape = (len(sample.problem.classes), *[len(sample.problem.decisions)] * len(decisions))
    index = np.ravel_multi_index((sample.y, *decisions), shape)
    kinds = np.arange(np.prod(shape)) if np.prod(shape) <= 1e6 else None
    if kinds is None:
        kinds, index = np.unique(index, return_inverse=True)
    weights = sample.row_weights()
    mass = np.bincount(index, weights, len(kinds)).astype(float)
    square = mass if weights is None else np.bincount(index, weights**2, len(kinds))
    occur = mass > 0
    return np.column_stack(np.unravel_index(kinds[occur], shape)), mass[occur], square[occur]


def _extreme_cells(metric: Metric, sample: Sample, models: int) -> Integers:
    """For each truth, its best and its worst decision; for two models, one of each."""
    problem = sample.problem
    values = metric.outcome_values(problem)
    if values is None or np.isnan(values).any():
        plain = 1 - np.eye(len(problem.classes))
        values = (
            problem.cost_matrix if metric.uses_costs else np.roll(np.eye(len(plain)), 1, 1) + plain
        )
    truth, least, most = np.arange(len(values)), values.argmin(axis=1), values.argmax(axis=1)
    both = np.vstack([np.c_[truth, least, most], np.c_[truth, most, least]])
    return both[:, : 1 + models]


def _clopper_pearson(
    metric: Metric, sample: Sample, cells: Integers, counts: Floats, pseudo: Integers, tail: float
) -> tuple[float, float] | None:
    """The same interval without simulation, where each end averages just two values."""
    table = metric.outcome_values(sample.problem)
    if table is None or sample.problem.priors is not None:
        return None
    if cells.shape[1] == 3 and not (np.isnan(table) == np.isnan(table[:, :1])).all():
        return None  # the two models' means are over different rows

    def values_of(kinds: Integers) -> Floats:
        values = table[kinds[:, :1], kinds[:, 1:]]
        return values[:, 0] if values.shape[1] == 1 else metric.direction * (values @ [1, -1])

    values, possible = values_of(cells), values_of(pseudo)
    counts, values = counts[~np.isnan(values)], values[~np.isnan(values)]
    ends = []
    for extreme in (np.nanmin(possible), np.nanmax(possible)):
        others = np.unique(values[values != extreme])
        if len(others) > 1:
            return None
        if len(others) == 0:
            ends.append(float(extreme))
            continue
        there = counts[values == extreme].sum()
        share = betaincinv(there + 1, counts.sum() - there, 1 - tail)
        ends.append(float(others[0] + share * (extreme - others[0])))
    return ends[0], ends[1]
