"""Metrics of forecasts: errors on the scale of each series' own past, and those of quantiles."""

import numpy as np
import pandas as pd

from heldonce.core.arrays import Floats
from heldonce.core.metrics.metric import LOWER, metric
from heldonce.core.metrics.values import LOSS, pinball
from heldonce.core.sample import Sample
from heldonce.core.weights import Weights

SCALED = ("mase", "rmsse")
_NO_SCALE = "no series had changed over a season before its origin, so errors have no scale"


def _mean_where_scaled(values: Floats, w: Weights) -> Floats:
    scaled = ~np.isnan(values)
    return np.asarray(w.total(np.where(scaled, values, 0)) / w.total(scaled * 1.0))


@metric("forecast", "values", LOWER, range=LOSS, undefined=_NO_SCALE)
def mase(s: Sample, predicted: Floats, w: Weights) -> Floats:
    """The absolute error, over that of repeating the last season before the origin."""
    assert s.scales is not None
    return _mean_where_scaled(np.abs(predicted - s.y) / s.scales[:, 0], w)


@metric("forecast", "values", LOWER, range=LOSS, undefined=_NO_SCALE)
def rmsse(s: Sample, predicted: Floats, w: Weights) -> Floats:
    """The root of the scaled squared error of each series and origin, averaged over those."""
    assert s.scales is not None and s.series is not None
    paths = (
        s.series
        if s.steps is None
        else pd.factorize(s.origins * (s.series.max() + 1) + s.series)[0]
    )
    squares = np.bincount(paths, (predicted - s.y) ** 2 / s.scales[:, 1]) / np.bincount(paths)
    return _mean_where_scaled(np.sqrt(squares)[paths], w)


@metric("forecast", "quantiles", LOWER, range=LOSS)
def mean_pinball(s: Sample, quantiles: Floats, w: Weights) -> Floats:
    """The pinball loss, averaged over all the quantiles that are given."""
    pairs = zip(quantiles.T, s.problem.levels, strict=True)
    return np.asarray(np.mean([pinball(s, each, w, level) for each, level in pairs], axis=0))


def pinball_of_quantile(s: Sample, quantiles: Floats, w: Weights, quantile: float) -> Floats:
    return pinball(s, quantiles[:, s.problem.levels.index(round(quantile, 9))], w, quantile)
