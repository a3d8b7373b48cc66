"""How often prediction intervals hold the truth: overall, by their width and by slice."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from heldonce.core.arrays import Integers
from heldonce.core.inference.intervals import Resampled
from heldonce.core.inference.slices import Slice
from heldonce.core.metrics import CATALOG
from heldonce.core.prediction import Prediction
from heldonce.core.sample import Sample, within
from heldonce.core.views.binning import equal_bins
from heldonce.core.views.records import Coverage

WIDTH_BANDS = 4


def coverage(
    sample: Sample,
    models: Mapping[str, Prediction],
    slices: Sequence[Slice],
    confidence: float,
    seed: int,
) -> list[Coverage]:
    found = []
    for name, prediction in models.items():
        if prediction.bounds is None:
            continue
        widths = prediction.bounds[:, 1] - prediction.bounds[:, 0]
        # A constant width differs between rows in its last digits.
        relative = np.round(widths / (widths.max() or 1), 9)
        bands = equal_bins(relative, np.ones(len(sample)), WIDTH_BANDS)
        cuts: list[tuple[Any, Any, Integers]] = [(None, None, np.arange(len(sample)))]
        if len(bands) > 1:
            cuts += [(None, [float(widths[r].min()), float(widths[r].max())], r) for r in bands]
        cuts += [(dict(label), None, rows) for label, rows in slices]
        for label, band, rows in cuts:
            part, predicted = within(sample, rows), prediction.take(rows)
            resampled = Resampled(part, {name: predicted}, confidence=confidence, seed=seed)
            width = CATALOG["interval_width"].value(part, predicted)
            score = vars(resampled.score(CATALOG["interval_coverage"], name))
            found.append(
                Coverage(
                    model=name, slice=label, width=band, rows=len(rows), mean_width=width, **score
                )
            )
    return found
