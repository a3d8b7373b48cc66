"""How much windows differ while a model is healthy.

A shock that lasts a week is the same in all blocks of that week, so a window's own error does not
show it. The reference and the healthy windows before a run do.
"""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri, stdtr

from heldonce.core.arrays import Floats, Integers, Mask
from heldonce.core.inference.persistence import ar1_mean_variance
from heldonce.core.monitoring.window_summary import Summary

# The healthy rows are cut into steps of one window, or into this many if that gives fewer.
STEPS, FEWEST_STEPS, MOST_STEPS = 8, 4, 400
# The first guess at the steps' correlation counts as much as so many steps.
MOST_CORRELATION, GUESS_WORTH = 0.8, 20
# Short runs keep more of the skew of single windows, so their bar is higher by up to this share.
SKEW = 0.1
# However little was learnt, a loss stands out at so many times the worst healthy step's. So does
# one that is above that step's and twice the usual, on average over so many steps.
COLLAPSE, LASTING_STEPS = 2.5, 4


class Healthy:
    """The reference and the windows as one series, on a scale where more is worse."""

    def __init__(self, reference: Summary, windows: Sequence[Summary], direction: int) -> None:
        parts = [np.array(each.in_time, float) for each in (reference, *windows)]
        self.owner = np.repeat(np.arange(-1, len(windows)), [len(each) for each in parts])
        self.block_rows, values = np.vstack(parts).T
        self.blocks = direction * (reference.value - values)
        # A loss varies in proportion to its level, so its logarithm is the less skewed.
        self.level = reference.to_best if reference.to_worst is None else None

    def statistics(self, well: Mask, rows: Floats, excess: Floats) -> Floats:
        """Return, as a normal deviate, how unusual each run is that begins with these windows.

        `well` marks the earlier windows to learn from. With too little to learn from, all runs are.
        """
        known = np.r_[True, well, np.zeros(self.owner[-1] + 1 - len(well), bool)][self.owner + 1]
        sizes, values = self.block_rows[known], self.blocks[known]
        step = max(min(rows[0], sizes.sum() / STEPS), float(np.median(sizes)))
        place = ((np.cumsum(sizes) - sizes / 2) // step).astype(int)
        place = np.unique(place, return_inverse=True)[1]
        totals = np.bincount(place, sizes)
        means = np.bincount(place, sizes * values) / totals
        series, step = self._scaled(means[-MOST_STEPS:]), totals.mean()
        if (steps := len(series)) < FEWEST_STEPS or not np.ptp(series):
            return np.full(len(rows), np.inf)

        centred = series - series.mean()
        rho = _correlation(centred, _lasting_share(values, place, means))
        variance = centred @ centred / (steps * (1 - ar1_mean_variance(steps, rho)))
        usual = series.mean()
        if self.level:
            # The logarithm of a mean of several steps is above the mean of their logarithms.
            usual += variance * (1 - ar1_mean_variance(rows[0] / step, rho)) / 2
        run = np.cumsum(rows * self._scaled(excess)) / np.cumsum(rows)
        spread = variance * (
            ar1_mean_variance(np.cumsum(rows) / step, rho) + ar1_mean_variance(steps, rho)
        )
        chance = stdtr(steps - 1, (usual - run) / np.sqrt(spread))
        bar = 1 + SKEW / np.arange(1, len(rows) + 1)
        doubled = (np.cumsum(rows) >= LASTING_STEPS * step) & (run > usual + np.log(2))
        collapse = bool(self.level) & (run > series.max() + np.where(doubled, 0, np.log(COLLAPSE)))
        return np.where(collapse, np.inf, -ndtri(np.maximum(chance, 1e-300)) / bar)

    def detectable(self, well: Mask, rows: Floats, threshold: float) -> float:
        """Return the lasting worsening that stands out four times in five within these windows."""
        changes = np.abs(self.blocks).max() * np.geomspace(0.01, 100, 256)
        least = threshold + ndtri(0.8)

        def stands_out(change: float) -> bool:
            return bool(self.statistics(well, rows, np.full(len(rows), change)).max() > least)

        return float(np.r_[changes, np.inf][bisect_left(changes.tolist(), True, key=stands_out)])

    def _scaled(self, worsening: Floats) -> Floats:
        return np.log1p(np.maximum(worsening / self.level, -0.8)) if self.level else worsening


def _lasting_share(values: Floats, place: Integers, means: Floats) -> float:
    """Return the share of the steps' variance that the spread of their blocks does not explain."""
    counts = np.bincount(place)
    if not (several := counts > 1).any():
        return 0.0
    within = np.bincount(place, (values - means[place]) ** 2)[several]
    explained = np.mean(within / (counts * (counts - 1))[several])
    return float(np.clip(1 - explained / means.var(ddof=1), 0, 1))


def _correlation(centred: Floats, lasting: float) -> float:
    """Few steps show little of it. What lasts through a step is likely to last into the next."""
    seen, steps = centred[1:] @ centred[:-1] / (centred @ centred), len(centred)
    unbiased = seen + (1 + 3 * seen) / steps
    found = np.average([unbiased, lasting**2], weights=[steps, GUESS_WORTH])
    return float(np.clip(found, 0, MOST_CORRELATION))
