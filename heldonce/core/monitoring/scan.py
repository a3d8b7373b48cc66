"""The scan rule: has the metric been worse than the reference since some window?

Each look compares every run of windows that ends at the newest, and is no longer than the horizon,
with the frozen reference. One threshold covers all runs in any stretch of looks of that length.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import inf, sqrt

import numpy as np
from scipy.special import ndtr, stdtrit

from heldonce.core.arrays import Floats, generator
from heldonce.core.monitoring.between_windows import Healthy
from heldonce.core.monitoring.window_summary import Summary
from heldonce.core.units import MOST_UNITS

FALSE_ALARMS = 0.05
MOST_BORROWED = 4
# Successive jumps share a window, so each is worth less than a degree of freedom.
ONE_JUMP = 2 / 3
FEWEST_DATES = 3
# A window may be this much more uneven than the healthy ones, as a ratio of variances.
MORE_UNEVEN = 2
# One date alarms alone at this many standard errors, once so many dates have shown their spread.
# The effects of dates are often skewed, so the bar rises with them, up to the second number.
COLLAPSE, UNEVEN_COLLAPSE, DATES_SEEN = 6, 30, 9
# The work grows with the square of the horizon, so long horizons get fewer draws.
MOST_DRAWS, FEWEST_DRAWS, MOST_WORK = 40_000, 4000, 1e9


@dataclass(frozen=True)
class Step:
    """An alarm if `statistic > threshold`. `onset` is the first window of the worst run, and
    `error` the standard error of the newest window alone."""

    statistic: float
    threshold: float
    onset: int
    error: float


@lru_cache(maxsize=64)
def threshold_for(horizon: int, ratio: float) -> float:
    """`ratio` is the planned rows of a window over the rows of the reference."""
    draws = int(np.clip(MOST_WORK / horizon**2, FEWEST_DRAWS, MOST_DRAWS))
    rng = generator(0, "scan threshold")
    largest = []
    for _ in range(draws // 1000):
        # The looks are those of a monitor that has already run for a whole horizon.
        sums = np.cumsum(rng.standard_normal((2 * horizon, 1000), np.float32), axis=0)
        reference = np.sqrt(ratio) * rng.standard_normal(1000)
        by_length = [
            ((sums[horizon:] - sums[horizon - length : -length]).max(axis=0) / length - reference)
            / np.sqrt(1 / length + ratio)
            for length in range(1, horizon + 1)
        ]
        largest.append(np.max(by_length, axis=0))
    return float(np.quantile(largest, 1 - FALSE_ALARMS))


def scan(
    reference: Summary,
    windows: Sequence[Summary],
    *,
    direction: int,
    tolerance: float,
    horizon: int,
    ratio: float,
) -> list[Step]:
    """One step a window, from the windows up to it. A reference of 0 rows is an exact value."""
    if not windows:
        return []
    windows = list(_as_even_as_usual(reference, windows))
    rows = np.array([each.rows for each in windows], float)
    # From here on, entry [t, k] is about the run of windows k to t.
    worsening = np.array([direction * (reference.value - each.value) for each in windows])
    excess = over_runs(rows * worsening) / rows_in_runs(rows) - tolerance
    variance = _independent(reference, windows, "standard_error")
    degrees = np.repeat(_degrees(reference, windows)[:, None], len(rows), axis=1)
    if (first := _first_recurrence(reference, windows)) < len(windows):
        clustered, groups = _recurring(reference, windows)
        variance[first:] = clustered[first:]
        # The same few groups estimate the error at every look, so its noise never averages out.
        degrees[first:] = np.minimum(degrees, groups - 1)[first:]
    threshold = student_threshold(threshold_for(horizon, ratio), degrees)
    errors = np.sqrt(np.diag(variance))
    looks = np.zeros(len(rows), bool)
    if reference.time_error:
        # Where a window is one date, only the windows together show how much dates differ.
        undivided = np.cumsum([not each.time_error for each in windows])
        looks = undivided > np.arange(1, len(rows) + 1) / 2
        between = _between(worsening, rows, reference.rows)
        errors = np.where(
            looks, np.maximum(errors, np.sqrt(np.r_[0, np.diag(between)[:-1]])), errors
        )
        alone = np.flatnonzero(looks & (np.diag(degrees) >= DATES_SEEN))
        variance[looks] = np.maximum(variance, between)[looks]
        excess[looks] = without_worst(worsening, rows)[looks] - tolerance
        excess[alone, alone], variance[alone, alone] = (
            worsening[alone] - tolerance,
            errors[alone] ** 2,
        )
        by_rows = reference.row_error * np.sqrt(1 + reference.rows / rows[alone])
        uneven = errors[alone] / np.maximum(by_rows, np.finfo(float).tiny)
        threshold[alone, alone] = COLLAPSE * np.clip(uneven, 1, UNEVEN_COLLAPSE / COLLAPSE)
    statistic = excess / np.sqrt(np.maximum(variance, np.finfo(float).tiny))
    runs = np.tri(len(rows), dtype=bool) & ~np.tri(len(rows), k=-horizon, dtype=bool)
    if reference.time_error:
        # A run must also stand out from how the windows before it have differed.
        healthy, usual = Healthy(reference, windows, direction), threshold_for(horizon, ratio)
        # A look that was recorded without blocks stands as it was judged.
        recorded = np.array([bool(each.time_error and not each.blocks) for each in windows])
        suspect = runs & (statistic > threshold) & ~(looks | recorded)[:, None]
        well = np.ones(len(rows), bool)
        for start in range(len(rows)):
            if (at := np.flatnonzero(suspect[:, start])).size:
                run = rows[start:], worsening[start:] - tolerance
                found = healthy.statistics(well[:start], *run)[at - start] / usual
                statistic[at, start] = np.minimum(
                    statistic[at, start], found * threshold[at, start]
                )
            # The look at this window is now complete. What it blames is not learnt from.
            shares = np.where(runs[start], statistic[start] / threshold[start], -inf)
            if shares.max() > 1:
                well[shares.argmax() : start + 1] = False
    onsets = np.where(runs, statistic / threshold, -inf).argmax(axis=1)
    return [
        Step(float(statistic[at, onset]), float(threshold[at, onset]), int(onset), errors[at])
        for at, onset in enumerate(onsets)
    ]


def _as_even_as_usual(reference: Summary, windows: Sequence[Summary]) -> Iterator[Summary]:
    """Limit each window's error to what the unevenness of the earlier ones explains.

    A break in some days or groups widens a window's own error, and would so excuse itself.
    """

    def unevenness(each: Summary) -> float:
        return (each.standard_error / each.row_error) ** 2 if each.row_error else 1.0

    def unit_size(each: Summary) -> float:
        return each.rows / each.units if each.units else 1.0

    seen = [unevenness(reference)]
    for window in windows:
        larger_units = unit_size(window) / unit_size(reference) if reference.units else 1
        most = MORE_UNEVEN * max(1, seen[0] * max(1, larger_units), sum(seen) / len(seen))
        seen.append(min(unevenness(window), most))
        yield window.with_error_scaled(sqrt(seen[-1] / unevenness(window)))


def over_runs(values: Floats) -> Floats:
    """Summed from the newest window back, so that one huge window cannot swamp later runs."""
    count = values.shape[-1]
    if values.ndim > 1:
        # For many short series, one product is much faster.
        return np.asarray((values @ _over_runs_matrix(count)).reshape(-1, count, count))
    return np.cumsum((np.tri(count) * values)[:, ::-1], axis=1)[:, ::-1]


@lru_cache(maxsize=4)
def _over_runs_matrix(count: int) -> Floats:
    return np.array([over_runs(each).ravel() for each in np.eye(count)])


def rows_in_runs(rows: Floats) -> Floats:
    return np.maximum(over_runs(rows), 1)


def guarded_variance(
    rows: Floats, errors: Floats, reference_rows: int, reference_error: float
) -> Floats:
    """A lucky sample has a low error too, so each side's variance a row is at least the other's."""
    total = rows_in_runs(rows)
    per_row = over_runs((rows * errors) ** 2) / total
    frozen = reference_rows * reference_error**2
    run = np.maximum(per_row, frozen)
    # Without a cap, one wild value in an early window would blind every later look.
    so_far = np.minimum(per_row[..., :1], MOST_BORROWED * run)
    if not reference_rows:
        return np.asarray(np.maximum(run, so_far) / total)
    return np.asarray(run / total + np.maximum(frozen, so_far) / reference_rows)


def _independent(reference: Summary, windows: Sequence[Summary], error: str) -> Floats:
    rows, errors = np.array([(each.rows, getattr(each, error)) for each in windows], float).T
    return guarded_variance(rows, errors, reference.rows, getattr(reference, error))


def without_worst(worsening: Floats, rows: Floats) -> Floats:
    """Return each run's mean without its worst window, for windows of one date.

    The effects of dates are often skewed, so that one or two bad ones prove nothing.
    """
    count = len(rows)
    within = np.where(np.tri(count, dtype=bool), worsening[..., None, :], -inf)[..., ::-1]
    worst = np.maximum.accumulate(within, axis=-1)
    places = np.maximum.accumulate(np.where(within == worst, np.arange(count), 0), axis=-1)
    left_out = count - 1 - places[..., ::-1]
    total = over_runs(rows * worsening) - rows[left_out] * np.nan_to_num(worst[..., ::-1], neginf=0)
    mean = total / np.maximum(over_runs(rows) - rows[left_out], 1)
    return np.where(np.tri(count, k=1 - FEWEST_DATES, dtype=bool), mean, -inf)


def _between(worsening: Floats, rows: Floats, reference_rows: int) -> Floats:
    """The variance from the jumps between successive windows. A run's first jump is the change
    itself, and is left out once a second window bears it out."""
    jumps = np.diff(worsening, prepend=0) ** 2 / 2
    confirmed = np.tri(len(rows), k=-1)
    counted = np.arange(1, len(rows) + 1)[:, None] - confirmed
    one_window = np.maximum(np.cumsum(jumps)[:, None] - confirmed * jumps, 0) / counted
    share = over_runs(rows**2) / rows_in_runs(rows) ** 2
    return np.asarray(one_window * share * (1 + over_runs(rows) / reference_rows))


def _first_recurrence(reference: Summary, windows: Sequence[Summary]) -> int:
    seen = set(reference.groups.keys if reference.groups else ())
    for position, window in enumerate(windows):
        if window.groups:
            if not seen.isdisjoint(window.groups.keys):
                return position
            seen.update(window.groups.keys)
    return len(windows)


def _recurring(reference: Summary, windows: Sequence[Summary]) -> tuple[Floats, Floats]:
    """The variance of each run's difference from the reference, and the groups it rests on."""
    everything = [reference, *windows]
    influence, shares = np.zeros((2, len(everything), MOST_UNITS))
    ungrouped = np.zeros(len(everything))
    for position, each in enumerate(everything):
        if each.groups and len(each.groups.pools) > 1:
            influence[position] = np.bincount(each.groups.pools, each.groups.influence, MOST_UNITS)
        else:
            ungrouped[position] = each.standard_error**2 - each.time_error**2
        if each.groups:
            shares[position] = np.bincount(each.groups.pools, each.groups.shares, MOST_UNITS)
    rows = np.array([each.rows for each in windows], float)
    total = rows_in_runs(rows)
    covariance = influence @ influence.T + np.diag(ungrouped)
    clustered = (
        _over_pairs(covariance[1:, 1:], rows) / total**2
        - 2 * over_runs(rows * covariance[0, 1:]) / total
        + covariance[0, 0]
    )
    # Groups have other sizes in a window than in the reference, so the guards compare rows.
    by_rows = _independent(reference, windows, "row_error")
    row_errors = np.array([each.row_error for each in windows])
    unguarded = over_runs((rows * row_errors) ** 2) / total**2 + reference.row_error**2
    variance = by_rows + np.maximum(clustered - unguarded, 0)
    variance += _independent(reference, windows, "time_error")

    overlap = shares @ shares.T
    concentration = np.maximum(_over_pairs(overlap[1:, 1:], rows) / total**2, overlap[0, 0])
    return variance, 1 / np.maximum(concentration, 1 / MOST_UNITS)


def _over_pairs(products: Floats, rows: Floats) -> Floats:
    """The sum of `rows[i] * rows[j] * products[i, j]` over all pairs of windows in each run."""
    below = np.tril(products * np.outer(rows, rows))
    below += np.tril(below, -1)
    return np.cumsum(np.cumsum(below[:, ::-1], axis=1)[:, ::-1], axis=0)


def _degrees(reference: Summary, windows: Sequence[Summary]) -> Floats:
    """The degrees of freedom of the errors seen up to each look."""
    if reference.units is None:
        return np.full(len(windows), inf)
    gained = [
        ONE_JUMP if reference.time_error and not each.time_error else (each.units or 1) - 1
        for each in windows
    ]
    degrees = reference.units - 1 + np.cumsum(gained)
    if reference.time_error and reference.groups:
        # Only part of the variance rests on the few blocks of time (Satterthwaite).
        shrunk = degrees * (reference.standard_error / reference.time_error) ** 4
        groups = [1 / np.sum(np.square(w.groups.shares)) - 1 if w.groups else 0 for w in windows]
        own = 1 / np.sum(np.square(reference.groups.shares)) - 1
        degrees = np.maximum(degrees, np.minimum(shrunk, own + np.cumsum(groups)))
    return np.asarray(degrees)


def student_threshold(threshold: float, degrees: Floats) -> Floats:
    """The threshold with the same tail when the error is estimated from few units."""
    # The quantile is slow to compute, and a tenth of a degree makes no difference.
    distinct, index = np.unique(np.round(np.maximum(degrees, 1), 1), return_inverse=True)
    raised = np.where(distinct < inf, stdtrit(distinct, ndtr(threshold)), threshold)
    return np.asarray(raised[index].reshape(degrees.shape))
