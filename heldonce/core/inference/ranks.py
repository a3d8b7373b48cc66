"""The ranks that the data leave possible, for all models at once.

A model's best rank is 1 plus the number that are clearly better, and its worst is the number of
models less those that are clearly worse (Mogstad, Romano, Shaikh and Wilhelm).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from math import ceil

import numpy as np
from scipy.special import ndtr, stdtrit

from heldonce.core.inference.conditions import growth_to_settle
from heldonce.core.inference.floors import shortfall, sizes
from heldonce.core.inference.intervals import FEWEST_UNITS_FOR_MAX_T, Interval, Resampled
from heldonce.core.metrics import Metric
from heldonce.errors import DataError


@dataclass(frozen=True)
class Rank:
    model: str
    rank: int
    best: int
    worst: int


@dataclass(frozen=True)
class Separation:
    """Whether the top two are told apart, and if not, how many units in all would do it."""

    first: str
    second: str
    separated: bool
    units_needed: int | None
    unit: str
    reason: str | None = None


def ranks_of(
    whole: Resampled, metric: Metric, ties: Sequence[tuple[float, float]] = ()
) -> tuple[list[Rank], Separation]:
    """`ties` has each model's worst and best score, where the order of its ties matters."""
    names = list(whole.predictions)
    kinds = list(zip(*(whole.replicates(metric, name) for name in names), strict=True))
    values = metric.direction * np.array([each.estimate for each in kinds[0]])
    if np.isnan(values).any():
        raise DataError(f"`{metric.name}` is undefined ({metric.undefined}). Choose another.")
    leads, variances = values[:, None] - values, np.zeros((len(names), len(names)))
    for kind in kinds:
        deleted = np.array([each.jackknife for each in kind])
        products = np.cov(deleted, bias=True) * (deleted.shape[1] - 1)
        widening = np.ones_like(variances)
        for a, b in combinations(range(len(names)), 2) if kind[0].ordered else ():
            widening[a, b] = widening[b, a] = kind[a].gain_over(kind[b], 1).widening()
        variances += (np.diag(products)[:, None] + np.diag(products) - 2 * products) * widening**2
    rounding = 1e-11 * max(np.abs(values).max(), kinds[0][0].magnitude)
    errors, tail = (
        np.sqrt(np.maximum(variances, rounding**2)),
        2 * whole.tail / (leads.size - len(names)),
    )
    units = min(kind[0].effective for kind in kinds)
    if units >= FEWEST_UNITS_FOR_MAX_T and len(kinds) == 1 and not kinds[0][0].ordered:
        moved = np.array([each.bootstrap - each.estimate for each in kinds[0]])
        largest = np.max(
            [
                np.max(np.abs(own - moved) / e[:, None], axis=0)
                for own, e in zip(moved, errors, strict=True)
            ],
            axis=0,
        )
        tail = np.clip(
            np.nan_to_num(ndtr(-np.nanquantile(largest, 1 - 2 * whole.tail))), tail, whole.tail
        )
    reaches = stdtrit(max(units - 1, 1), 1 - tail) * errors
    lacking = shortfall(sizes(whole.sample, metric))
    worst, best = np.transpose(ties) if len(ties) else (values, values)
    clear = (worst[:, None] - best > reaches) & (lacking is None)
    order = np.argsort(-values, kind="stable")
    ranks = [
        Rank(
            names[at],
            1 + int((leads[:, at] > rounding).sum()),
            1 + int(clear[:, at].sum()),
            len(names) - int(clear[at].sum()),
        )
        for at in order
    ]
    top, (size, unit), needed = (order[0], order[1]), whole.size, None
    if not clear[top] and rounding < leads[top] <= reaches[top]:
        lead = Interval(leads[top], leads[top] - reaches[top], leads[top] + reaches[top])
        growth = growth_to_settle(lead, 0.0, np.inf, float(tail))
        needed = None if growth is None else ceil(growth * size)
    return ranks, Separation(names[top[0]], names[top[1]], bool(clear[top]), needed, unit, lacking)
