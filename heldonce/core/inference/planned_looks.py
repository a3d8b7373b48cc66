"""Planned looks: adding up the evidence of several, at one error rate overall.

Each look weighs the same, whatever its size, and that is fixed in advance. So the size of a later
look may depend on the earlier results (Lehmacher and Wassmer's inverse normal method).
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri

from heldonce.core.inference.intervals import Interval

FIRST_SHARE = 0.8

# For each condition, one look's own interval at the level of every planned look.
LookIntervals = Mapping[str, Sequence[Interval]]


@cache
def critical_values(planned: int, tail: float) -> tuple[float, ...]:
    """The first look spends four fifths of `tail`, and the others share the rest."""
    from scipy.optimize import brentq

    if planned == 1:
        return (float(-ndtri(tail)),)
    found, spent = [float(-ndtri(FIRST_SHARE * tail))], (1 - FIRST_SHARE) * tail / (planned - 1)
    sums, mass = np.zeros(1), np.ones(1)
    for look in range(1, planned):
        # The sum of the looks' z values, on the paths that have not passed yet.
        edges = np.linspace(-8 * np.sqrt(look), found[-1] * np.sqrt(look), 601)
        sums, mass = (
            (edges[1:] + edges[:-1]) / 2,
            np.diff(ndtr(edges[:, None] - sums), axis=0) @ mass,
        )
        limit = brentq(lambda c, s, m: m @ ndtr(s - c) - spent, 0, 30, args=(sums, mass))
        found.append(float(limit / np.sqrt(look + 1)))
    return tuple(found)


@dataclass(eq=False)
class Series:
    """`earlier` has the evidence of each look so far. This look's is gathered in `own`."""

    planned: int
    earlier: Sequence[LookIntervals] = ()
    own: dict[str, list[Interval]] = field(default_factory=dict)

    def combined(
        self, key: str, interval_at: Callable[[float], Interval], tail: float, *, usable: bool
    ) -> Interval:
        """Return a condition's interval over all looks so far.

        A look that is not `usable`, for want of data, adds nothing, and still counts as a look.
        """
        if self.planned == 1:
            return interval_at(tail)
        limits, look = critical_values(self.planned, tail), len(self.earlier)
        own = [interval_at(float(ndtr(-each))) for each in limits]
        self.own[key] = own if usable else []
        looks = [each[key][look] for each in (*self.earlier, self.own) if each.get(key)]
        ends = np.array([(e.estimate, e.low, e.high) for e in looks], float).reshape(-1, 3)
        estimates, lows, highs = ends[ends[:, 2] > ends[:, 1]].T
        if not look or not len(estimates):
            return own[look]
        # Each side's reach stands for so many standard errors, which keeps the interval's caution.
        below, above = (
            np.maximum(e, 1e-6 * (highs - lows)) for e in (estimates - lows, highs - estimates)
        )
        low, high = (
            float((np.sum(estimates / reach) + sign * np.sqrt(look + 1)) / np.sum(1 / reach))
            for sign, reach in ((-1, below), (1, above))
        )
        estimate = np.average(estimates, weights=1 / (below + above))
        return Interval(float(np.clip(estimate, low, high)), low, high)
