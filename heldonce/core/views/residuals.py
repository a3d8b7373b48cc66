"""The errors of predicted values. An error is predicted minus actual, as in the metric `bias`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from heldonce.core.arrays import Floats, generator
from heldonce.core.inference.intervals import Interval, Resampled
from heldonce.core.metrics import CATALOG, Metric
from heldonce.core.metrics.metric import NEITHER
from heldonce.core.prediction import Prediction
from heldonce.core.sample import Sample
from heldonce.core.views.binning import equal_bins, points, quantiles
from heldonce.core.views.records import Residuals
from heldonce.core.weights import Weights

LEVELS = [0.05, 0.5, 0.95]
MOST_DOTS, MOST_BINS, ROWS_A_BIN = 500, 12, 40


def _excess(s: Sample, predicted: Floats, w: Weights) -> Floats:
    return np.asarray(w.total(predicted - s.y) / w.total(s.y))


TOTAL_BIAS = Metric("total_bias", _excess, "regression", "values", NEITHER)


def residuals(
    sample: Sample, weights: Floats, models: Mapping[str, Prediction], confidence: float, seed: int
) -> list[Residuals]:
    resampled, found = Resampled(sample, models, confidence=confidence, seed=seed), []
    # A total of both signs can be near 0, and a share of it then means nothing.
    has_total = sample.y.min() >= 0 and weights @ sample.y > 0
    for name, prediction in models.items():
        if prediction.values is None:
            continue
        spread = quantiles(prediction.values - sample.y, weights, LEVELS).tolist()
        share = Interval(reason="the target is not a positive amount")
        totals = float(weights @ sample.y), float(weights @ prediction.values)
        share = resampled.score(TOTAL_BIAS, name) if has_total else share
        found.append(
            Residuals(name, *totals, resampled.score(CATALOG["bias"], name), share, *spread)
        )
    return found


def residual_cloud(y: Floats, values: Floats, weights: Floats, seed: int) -> dict[str, Any]:
    """A sample of the errors, and their quantiles on all rows, by predicted value."""
    errors = values - y
    dots = generator(seed, "dots").choice(len(y), min(len(y), MOST_DOTS), replace=False)
    bins = equal_bins(values, weights, min(max(len(y) // ROWS_A_BIN, 1), MOST_BINS))
    centres = [float(np.average(values[rows], weights=weights[rows])) for rows in bins]
    spreads = np.array([quantiles(errors[rows], weights[rows], LEVELS) for rows in bins])
    return {"errors": points(values[dots], errors[dots]), "error_bands": points(centres, spreads)}
