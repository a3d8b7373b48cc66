"""Metrics of predicted values, prediction intervals, and per-item values without a target."""

from functools import partial
from math import inf

import numpy as np
from scipy.special import xlogy

from heldonce.core.arrays import Floats, Mask
from heldonce.core.metrics.metric import HIGHER, LOWER, NEITHER, metric
from heldonce.core.sample import Sample
from heldonce.core.weights import Weights

of_values = partial(metric, "regression", "values")
LOSS = (0, inf)


@of_values(LOWER, range=LOSS)
def rmse(s: Sample, predicted: Floats, w: Weights) -> Floats:
    return np.sqrt(w.mean((predicted - s.y) ** 2))


@of_values(LOWER, range=LOSS)
def mae(s: Sample, predicted: Floats, w: Weights) -> Floats:
    return w.mean(np.abs(predicted - s.y))


@of_values(LOWER, range=LOSS, undefined="a target is 0, so its relative error is infinite")
def mape(s: Sample, predicted: Floats, w: Weights) -> Floats:
    return w.mean(np.abs((predicted - s.y) / s.y))


@of_values(LOWER, range=LOSS, undefined="every target is 0")
def wape(s: Sample, predicted: Floats, w: Weights) -> Floats:
    """The absolute errors' sum, as a share of the absolute targets'."""
    return np.asarray(w.total(np.abs(predicted - s.y)) / w.total(np.abs(s.y)))


@of_values(LOWER, range=(0, 200))
def smape(s: Sample, predicted: Floats, w: Weights) -> Floats:
    """In percent, as the M4 competition defines it. Predicting 0 for 0 is no error."""
    sizes = np.abs(predicted) + np.abs(s.y)
    return 200 * w.mean(np.abs(predicted - s.y) / np.where(sizes > 0, sizes, 1))


@of_values(HIGHER, range=(-inf, 1), undefined="the target does not vary")
def r2(s: Sample, predicted: Floats, w: Weights) -> Floats:
    centred = s.y - np.median(s.y)
    square = w.mean(centred**2)
    variance = square - w.mean(centred) ** 2
    return np.where(
        variance > 1e-12 * square, 1 - w.mean((predicted - s.y) ** 2) / variance, np.nan
    )


@of_values(NEITHER)
def bias(s: Sample, predicted: Floats, w: Weights) -> Floats:
    return w.mean(predicted - s.y)


@of_values(LOWER, range=LOSS, params={"quantile": 0.5})
def pinball(s: Sample, predicted: Floats, w: Weights, quantile: float) -> Floats:
    short = s.y - predicted
    return w.mean(np.maximum(quantile * short, (quantile - 1) * short))


_POSITIVE = "a prediction is not above 0, or a target is below 0"


@of_values(LOWER, range=LOSS, params={"power": 1.5}, undefined=_POSITIVE)
def tweedie_deviance(s: Sample, predicted: Floats, w: Weights, power: float) -> Floats:
    """For amounts that are often 0 and sometimes huge. The best prediction is the mean."""
    mean, y = np.where(predicted > 0, predicted, np.nan), np.where(s.y >= 0, s.y, np.nan)
    own = y ** (2 - power) / ((1 - power) * (2 - power))
    return 2 * w.mean(
        own - y * mean ** (1 - power) / (1 - power) + mean ** (2 - power) / (2 - power)
    )


@of_values(LOWER, range=LOSS, undefined=_POSITIVE)
def poisson_deviance(s: Sample, predicted: Floats, w: Weights) -> Floats:
    mean = np.where((predicted > 0) & (s.y >= 0), predicted, np.nan)
    return 2 * w.mean(xlogy(s.y, s.y / mean) - s.y + mean)


@of_values(LOWER, range=LOSS, undefined="a prediction or a target is not above 0")
def gamma_deviance(s: Sample, predicted: Floats, w: Weights) -> Floats:
    ratio = np.where(predicted > 0, s.y / predicted, np.nan)
    return 2 * w.mean(ratio - np.log(ratio) - 1)


@metric("regression", "bounds", NEITHER, range=(0, 1))
def interval_coverage(s: Sample, bounds: Floats, w: Weights) -> Floats:
    return w.mean((bounds[:, 0] <= s.y) & (s.y <= bounds[:, 1]))


@metric("regression", "bounds", LOWER, range=LOSS)
def interval_width(s: Sample, bounds: Floats, w: Weights) -> Floats:
    return w.mean(bounds[:, 1] - bounds[:, 0])


@metric("regression", "bounds", LOWER, range=LOSS, params={"level": None})
def interval_score(s: Sample, bounds: Floats, w: Weights, level: float) -> Floats:
    """Winkler's score: the width, and a penalty for each miss that grows with the `level`."""
    missed = np.maximum(bounds[:, 0] - s.y, 0) + np.maximum(s.y - bounds[:, 1], 0)
    return w.mean(bounds[:, 1] - bounds[:, 0] + 2 / (1 - level) * missed)


@metric("items", "values", HIGHER)
def mean_score(s: Sample, values: Floats, w: Weights) -> Floats:
    if s.rated is not None:
        return _corrected_mean(s.y, values, s.rated, w)
    return w.mean(values) if s.per is None else np.asarray(w.total(values) / w.total(s.per))


def _corrected_mean(human: Floats, judge: Floats, rated: Mask, w: Weights) -> Floats:
    """The humans' mean, moved by how the judge's scores of the `rated` rows differ from its scores
    of all. It moves as far as the two agree (PPI++; Angelopoulos, Duchi and Zrnic, 2023)."""
    judge, centre = judge - judge.mean(), human[rated].mean() if rated.any() else 0.0
    some, own = w.take(np.flatnonzero(rated)), human[rated] - centre
    y, f, everywhere = some.mean(own), some.mean(judge[rated]), w.mean(judge)
    variance = (w.mean(judge**2) - everywhere**2) * len(judge) / max(len(judge) - 1, 1)
    slope = np.where(
        variance > 1e-12 * np.mean(judge**2), (some.mean(own * judge[rated]) - y * f) / variance, 0
    )
    steepest = len(judge) / max(int((~rated).sum()), 1)
    return np.asarray(centre + y + np.clip(slope, 0, steepest) * (everywhere - f))


@metric("items", "values", LOWER)
def mean_loss(s: Sample, values: Floats, w: Weights) -> Floats:
    return mean_score(s, values, w)
