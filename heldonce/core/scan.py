"""The scan rule: has the metric been worse than the reference since some window?

Each look compares every run of windows that ends at the newest with the frozen reference. One
threshold covers all runs at all looks of the horizon.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import inf

import numpy as np
from scipy.special import ndtr, stdtrit

from heldonce.core.arrays import Floats, generator
from heldonce.core.units import MOST_UNITS
from heldonce.core.window_summary import Summary, summarise

__all__ = ["Step", "Summary", "detectable_change", "scan", "summarise", "threshold_for"]

FALSE_ALARMS = 0.05
POWER = 0.8
# The work grows with the square of the horizon, so long horizons get fewer draws.
MOST_DRAWS, FEWEST_DRAWS, MOST_WORK = 40_000, 4000, 1e9


@dataclass(frozen=True)
class Step:
    """An alarm if `statistic > threshold`. `onset` is the first window of the worst run."""

    statistic: float
    threshold: float
    onset: int


def threshold_for(horizon: int, ratio: float) -> float:
    """`ratio` is the planned rows of a window over the rows of the reference."""
    return _thresholds(horizon, ratio)[0]


@lru_cache(maxsize=64)
def _thresholds(horizon: int, ratio: float) -> tuple[float, float]:
    """For the whole budget of false alarms, and for half of it."""
    draws = int(np.clip(MOST_WORK / horizon**2, FEWEST_DRAWS, MOST_DRAWS))
    rng = generator(0, "scan threshold")
    largest = []
    for _ in range(draws // 1000):
        sums = np.zeros((horizon + 1, 1000), np.float32)
        np.cumsum(rng.standard_normal((horizon, 1000), np.float32), axis=0, out=sums[1:])
        reference = np.sqrt(ratio) * rng.standard_normal(1000)
        by_length = [
            ((sums[length:] - sums[:-length]).max(axis=0) / length - reference)
            / np.sqrt(1 / length + ratio)
            for length in range(1, horizon + 1)
        ]
        largest.append(np.max(by_length, axis=0))
    whole, half = np.quantile(largest, [1 - FALSE_ALARMS, 1 - FALSE_ALARMS / 2])
    return float(whole), float(half)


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
    rows = np.array([each.rows for each in windows], float)
    # From here on, entry [t, k] is about the run of windows k to t.
    worsening = np.array([direction * (reference.value - each.value) for each in windows])
    excess = _over_runs(rows * worsening) / _rows_in_runs(rows) - tolerance
    variance = _independent(reference, windows, "standard_error")
    threshold = np.full(variance.shape, threshold_for(horizon, ratio))
    if (first := _first_recurrence(reference, windows)) < len(windows):
        clustered, groups = _recurring(reference, windows)
        variance[first:] = clustered[first:]
        # The threshold was simulated for independent windows with known errors. Neither holds.
        level = ndtr(_thresholds(horizon, ratio)[1])
        threshold[first:] = _student(np.maximum(groups[first:] - 1, 1), level)
    statistic = excess / np.sqrt(np.maximum(variance, np.finfo(float).tiny))
    onsets = np.where(np.tri(len(rows), dtype=bool), statistic / threshold, -inf).argmax(axis=1)
    return [
        Step(float(statistic[look, onset]), float(threshold[look, onset]), int(onset))
        for look, onset in enumerate(onsets)
    ]


def _over_runs(values: Floats) -> Floats:
    """Summed from the newest window back, so that one huge window cannot swamp later runs."""
    held = np.tri(values.shape[-1]) * values[..., None, :]
    return np.cumsum(held[..., ::-1], axis=-1)[..., ::-1]


def _rows_in_runs(rows: Floats) -> Floats:
    return np.maximum(_over_runs(rows), 1)


def _guarded(rows: Floats, errors: Floats, reference_rows: int, reference_error: float) -> Floats:
    """A lucky sample has a low error too, so each side's variance a row is at least the other's."""
    total = _rows_in_runs(rows)
    per_row = _over_runs((rows * errors) ** 2) / total
    if not reference_rows:
        return np.asarray(np.maximum(per_row, per_row[..., :1]) / total)
    frozen = reference_rows * reference_error**2
    return np.asarray(
        np.maximum(per_row, frozen) / total + np.maximum(frozen, per_row[..., :1]) / reference_rows
    )


def _independent(reference: Summary, windows: Sequence[Summary], error: str) -> Floats:
    rows, errors = np.array([(each.rows, getattr(each, error)) for each in windows], float).T
    return _guarded(rows, errors, reference.rows, getattr(reference, error))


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
    total = _rows_in_runs(rows)
    covariance = influence @ influence.T + np.diag(ungrouped)
    clustered = (
        _over_pairs(covariance[1:, 1:], rows) / total**2
        - 2 * _over_runs(rows * covariance[0, 1:]) / total
        + covariance[0, 0]
    )
    # Groups have other sizes in a window than in the reference, so the guards compare rows.
    by_rows = _independent(reference, windows, "row_error")
    row_errors = np.array([each.row_error for each in windows])
    unguarded = _over_runs((rows * row_errors) ** 2) / total**2 + reference.row_error**2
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


def _student(degrees: Floats, level: float) -> Floats:
    # The quantile is slow to compute, and a tenth of a degree makes no difference.
    distinct, index = np.unique(np.round(degrees, 1), return_inverse=True)
    return np.asarray(stdtrit(distinct, level)[index].reshape(degrees.shape))


def detectable_change(
    reference: Summary,
    window_rows: int,
    *,
    tolerance: float,
    horizon: int,
    ratio: float,
    windows: int = 4,
) -> float:
    """The lasting worsening, tolerance included, that is found four times in five within
    `windows` windows of new units. Infinite if no worsening is found that often."""
    windows = min(windows, horizon)
    rng = generator(0, "detectable change")
    noise, reference_noise = rng.standard_normal((4000, windows)), rng.standard_normal((4000, 1, 1))
    degrees = max((reference.units or inf) - 1, 1)
    # An error estimated from few units is often too large, and the guards keep the larger one.
    wobble = np.sqrt(rng.chisquare(degrees, noise.shape) / degrees) if degrees < inf else 1.0
    rows = np.full(windows, float(window_rows))
    error = reference.standard_error

    def power(change: float) -> float:
        scale = error * np.sqrt(reference.rows / window_rows)
        values = change + scale * _growth(reference, change) * noise
        errors = scale * _growth(reference, values) * wobble
        excess = _over_runs(rows * values) / _rows_in_runs(rows) - error * reference_noise
        statistic = (excess - tolerance) / np.sqrt(_guarded(rows, errors, reference.rows, error))
        largest = np.tril(statistic).max(axis=(1, 2))
        return float(np.mean(largest > threshold_for(horizon, ratio)))

    if not error:
        return tolerance
    most = 1000 * error + tolerance if reference.to_worst is None else reference.to_worst
    low, high = tolerance, min(tolerance + error, most)
    while power(high) < POWER:
        if high >= most:
            return inf
        low, high = high, min(tolerance + 2 * (high - tolerance), most)
    for _ in range(10):
        middle = (low + high) / 2
        low, high = (middle, high) if power(middle) < POWER else (low, middle)
    return high


def _growth(reference: Summary, change: Floats | float) -> Floats:
    """A worse value is noisier: like a share between two bounds, in proportion above one."""
    if not reference.to_best:
        return np.ones_like(change)
    farther = np.maximum(1 + np.asarray(change) / reference.to_best, 0)
    if not reference.to_worst:
        return np.asarray(farther)
    return np.sqrt(farther * np.maximum(1 - np.asarray(change) / reference.to_worst, 0))
