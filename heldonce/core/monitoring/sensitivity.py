"""How large a worsening the scan rule would find, by simulating it."""

from math import inf

import numpy as np

from heldonce.core.arrays import Floats, generator
from heldonce.core.inference.power import POWER
from heldonce.core.monitoring.scan import (
    ONE_JUMP,
    guarded_variance,
    over_runs,
    rows_in_runs,
    student_threshold,
    threshold_for,
    without_worst,
)
from heldonce.core.monitoring.window_summary import Summary


def detectable_change(
    reference: Summary,
    window_rows: int,
    *,
    tolerance: float,
    horizon: int,
    ratio: float,
    windows: int = 4,
    single_dates: bool = False,
) -> float:
    """The lasting worsening, tolerance included, that is found four times in five within
    `windows` windows of new units. Infinite if no worsening is found that often."""
    windows = min(windows, horizon)
    rng = generator(0, "detectable change")
    noise, reference_noise = rng.standard_normal((2000, windows)), rng.standard_normal((2000, 1, 1))
    # A window has as many blocks of time as the reference, but only its share of the groups.
    share = 1 if reference.time_error else window_rows / max(reference.rows, 1)
    degrees = max((reference.units or inf) * share - 1, 1)
    # An error estimated from few units is often too large, and the guards keep the larger one.
    wobble = np.sqrt(rng.chisquare(degrees, noise.shape) / degrees) if degrees < inf else 1.0
    rows = np.full(windows, float(window_rows))
    error = reference.standard_error
    gained = ONE_JUMP if single_dates else degrees
    seen = (reference.units or inf) - 1 + gained * np.arange(1, windows + 1)
    thresholds = student_threshold(threshold_for(horizon, ratio), seen)

    def power(change: float) -> float:
        scale = error * np.sqrt(reference.rows / window_rows)
        values = change + scale * error_growth(reference, change) * noise
        errors = scale * error_growth(reference, values) * wobble
        means = over_runs(rows * values) / rows_in_runs(rows)
        excess = (without_worst(values, rows) if single_dates else means) - error * reference_noise
        statistic = (excess - tolerance) / np.sqrt(
            guarded_variance(rows, errors, reference.rows, error)
        )
        return float(np.mean(np.tril(statistic > thresholds[:, None]).any(axis=(1, 2))))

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


def error_growth(reference: Summary, change: Floats | float) -> Floats:
    """A worse value is noisier: like a share between two bounds, in proportion above one."""
    if not reference.to_best:
        return np.ones_like(change)
    farther = np.maximum(1 + np.asarray(change) / reference.to_best, 0)
    if not reference.to_worst:
        return np.asarray(farther)
    nearer = np.maximum(1 - np.asarray(change) / reference.to_worst, 0)
    return np.asarray(np.sqrt(farther * nearer))
