"""What a prediction study reports of calibration. Each has an ideal, and no better direction."""

from functools import partial
from math import inf

import numpy as np
from scipy.special import expit, logit

from heldonce.core.arrays import Floats
from heldonce.core.metrics.metric import NEITHER, metric
from heldonce.core.sample import Sample
from heldonce.core.weights import Weights

of_risks = partial(metric, "classification", "probabilities", NEITHER, binary_only=True)

CLIP, BINS, MOST_STEPS = 1e-12, 64, 40


@of_risks(range=(0, inf), undefined="no row is given any risk")
def observed_expected(s: Sample, p: Floats, w: Weights) -> Floats:
    """The events that happened over those that were predicted. The ideal is 1."""
    return np.asarray(w.total(s.y == 1) / w.total(p[:, 1]))


@of_risks(undefined="the risks do not vary, or part the classes completely")
def calibration_slope(s: Sample, p: Floats, w: Weights) -> Floats:
    """The coefficient of the risks' logit. The ideal is 1, and less means too extreme."""
    return _regressed(s, p, w, slope=True)


@of_risks(undefined="only one class is present")
def calibration_intercept(s: Sample, p: Floats, w: Weights) -> Floats:
    """The intercept with the risks' logit as an offset. The ideal is 0, and less means too high."""
    return _regressed(s, p, w, slope=False)


def _regressed(s: Sample, p: Floats, w: Weights, *, slope: bool) -> Floats:
    """The first replicate is fitted on the rows. The others' differences from it are fitted on
    bins of the logit, which costs the same however many rows there are."""
    x, own = logit(np.clip(p[:, 1], CLIP, 1 - CLIP)), w.of_replicate(0)[:, None]
    exact = _logistic(x[:, None], own, own * (s.y == 1)[:, None], slope)
    if w.replicates == 1:
        return exact
    # Even bins keep the tails apart, and quantiles the crowded middle.
    edges = np.r_[np.linspace(x.min(), x.max(), BINS), np.quantile(x, np.linspace(0, 1, BINS))]
    used, bins = np.unique(np.searchsorted(np.sort(edges), x), return_inverse=True)
    centres = np.bincount(bins, x) / np.bincount(bins)
    rows, events = w.tally(bins, len(used)), w.tally(bins, len(used), s.y == 1)
    binned = _logistic(centres[:, None], rows, events, slope)
    return np.asarray(exact + np.r_[0, binned[1:] - binned[0]])


def _logistic(x: Floats, rows: Floats, events: Floats, slope: bool) -> Floats:
    """Fit each column by Newton's method. NaN where it does not converge."""
    share = events.sum(axis=0) / rows.sum(axis=0)
    centred = x - x.mean()
    a, b = logit(share) - (0 if slope else x.mean()), np.zeros(len(share))
    step_a = step_b = np.zeros(len(share))
    for _ in range(MOST_STEPS):
        risk = expit(a + (b * centred if slope else x))
        error, spread = events - rows * risk, rows * risk * (1 - risk)
        pull, weight = error.sum(axis=0), spread.sum(axis=0)
        if slope:
            mean = (spread * centred).sum(axis=0) / weight
            variation = (spread * (centred - mean) ** 2).sum(axis=0)
            step_b = (error * (centred - mean)).sum(axis=0) / variation
            step_b = np.where(variation > 1e-18 * weight, step_b, np.nan)
            step_a = pull / weight - step_b * mean
        else:
            step_a = np.clip(pull / weight, -2, 2)
        a, b = a + step_a, b + step_b
        if not (np.abs(step_a) + np.abs(step_b) > 1e-9).any():
            break
    return np.where(np.abs(step_a) + np.abs(step_b) < 1e-6, b if slope else a, np.nan)
