"""The largest gap in a metric between the values of a column.

The largest of many differences is too large by chance. So the intervals of all pairs are made to
hold together, and the gap lies between the largest of their lower ends and of their upper ends.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import ndtr

from heldonce.core.inference.evidence import Evidence
from heldonce.core.inference.intervals import Interval
from heldonce.core.metrics import Metric

Parts = Sequence[tuple[object, Evidence]]


@dataclass(frozen=True)
class Gap:
    """`highest` and `lowest` are values of the column. `left_out` have no interval."""

    model: str
    column: str
    metric: str
    highest: object
    lowest: object
    gap: float
    low: float
    high: float
    left_out: Sequence[object] = ()

    @property
    def estimate(self) -> float:
        return self.gap


@cache
def pair_tail(values: int, tail: float) -> float:
    """Return the tail for each pair that leaves `tail` for all of them: Tukey's range."""
    from scipy.optimize import brentq

    edges = np.linspace(-8, 8, 1601)
    lowest, mass = (edges[1:] + edges[:-1]) / 2, np.diff(ndtr(edges))

    def beyond(reach: float) -> float:
        held = values * mass @ (ndtr(lowest + reach) - ndtr(lowest)) ** (values - 1)
        return float(1 - held - 2 * tail)

    return float(ndtr(-brentq(beyond, 0, 15) / np.sqrt(2)))


def largest_gap(column: str, parts: Parts, metric: Metric, model: str, tail: float) -> Gap | None:
    """None unless two values have an interval. A pair's reaches add in quadrature."""
    level = pair_tail(max(len(parts), 2), tail)
    scored = [(value, part.score(metric, model, level)) for value, part in parts]
    found = [(value, each) for value, each in scored if each.low is not None]
    if len(found) < 2:
        return None
    estimates, lows, highs = np.array([(e.estimate, e.low, e.high) for _, e in found], float).T
    below, above, pairs = estimates - lows, highs - estimates, ~np.eye(len(found), dtype=bool)
    differences = estimates[:, None] - estimates
    low = (differences - np.hypot(below[:, None], above))[pairs].max()
    high = (differences + np.hypot(above[:, None], below))[pairs].max()
    order = np.argsort(estimates, kind="stable")
    ends = float(np.ptp(estimates)), max(float(low), 0.0), float(high)
    left_out = [value for value, each in scored if each.low is None]
    return Gap(model, column, metric.name, found[order[-1]][0], found[order[0]][0], *ends, left_out)


def gap_interval(column: str, parts: Parts, metric: Metric, model: str, tail: float) -> Interval:
    if gap := largest_gap(column, parts, metric, model, tail):
        return Interval(gap.gap, gap.low, gap.high)
    return Interval(reason=f"fewer than two values of `{column}` have a {metric.name}")
