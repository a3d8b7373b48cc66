"""How little data is too little. Below a floor, intervals no longer keep their coverage."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil

import numpy as np
import pandas as pd

from heldonce.core.arrays import Floats
from heldonce.core.metrics import Metric
from heldonce.core.prediction import Prediction
from heldonce.core.sample import Sample
from heldonce.core.units import TIME_BLOCKS, Units, units_of

FEWEST_GROUPS, FEWEST_ORIGINS, FEWEST_QUERIES = 10, 3, 25
FEWEST_ROWS, FEWEST_IF_EXACT = 50, 10
# Marks the shortfall of human labels that were not a random draw.
AT_RANDOM = "labelled at random"


@dataclass(frozen=True)
class Size:
    what: str
    found: float
    floor: int
    comfortable: int
    # What to do about too few, where more rows of the same sort would not help.
    way: str = ""

    @property
    def too_small(self) -> bool:
        return self.found + 1e-9 < self.floor

    @property
    def small(self) -> bool:
        return self.found + 1e-9 < self.comfortable

    def __str__(self) -> str:
        need = f"a verdict needs {self.floor}" if self.too_small else f"{self.comfortable} is safer"
        return f"{int(self.found + 1e-9):,} {self.what}, where {need}"


def sizes(
    sample: Sample, metric: Metric, autocorrelation: float = 0.0, *, exact: bool = False
) -> list[Size]:
    """An `exact` interval needs no floor to be right. It has one since fewer rows decide
    nothing."""
    if exact and not metric.open_ended and sample.problem.priors is None:
        return [Size("rows", len(sample), FEWEST_IF_EXACT, 200)]
    units = units_of(sample)
    found = [size for each in units for size in _of_units(sample, each, autocorrelation)]
    return found + sample.kind.floors(sample, metric, units)


def _of_units(sample: Sample, units: Units, autocorrelation: float) -> Iterator[Size]:
    weights = sample.row_weights()
    if units.kind == "row":
        plain = weights is None and units.count == len(sample)
        yield Size(
            "rows" if plain else "effective rows", units.effective(weights), FEWEST_ROWS, 200
        )
    elif units.kind == "group":
        yield Size("groups", units.count, FEWEST_GROUPS, FEWEST_GROUPS)
        yield Size("effective groups", units.effective(weights), 5, 20)
    elif units.kind == "query":
        yield Size("queries", units.count, FEWEST_QUERIES, 50)
    elif units.kind == "series":
        way = "Hold out more origins."
        yield Size("series at one origin", units.count, FEWEST_GROUPS, 20, way)
    elif units.kind == "origin":
        way, apart = "Hold out more origins.", (units.count - 1) / units.overlap + 1
        what = "origins" + "' worth of horizons that do not overlap" * (units.overlap > 1)
        yield Size(what, apart if units.overlap > 1 else units.size, FEWEST_ORIGINS, 6, way)
    else:
        yield Size("distinct times", len(pd.unique(sample.times)), 2, TIME_BLOCKS)
        yield Size("rows", len(sample), 50, 50)
        worth = len(sample) * (1 - autocorrelation) / (1 + autocorrelation)
        rows = ceil(20 * (1 + autocorrelation) / max(1 - autocorrelation, 1e-6))
        what = f"rows' worth of evidence at autocorrelation {autocorrelation:.2f}"
        yield Size(f"{what} (the floor is {rows:,} rows)", worth, 20, 100)


def shortfall(found: list[Size]) -> str | None:
    return "; ".join(str(size) for size in found if size.too_small) or None


def loss_autocorrelation(
    sample: Sample, first: Prediction, second: Prediction | None = None
) -> float:
    """The lag-1 autocorrelation, in time order, of a simple loss or of two models' difference."""
    if sample.times is None or sample.steps is not None or len(sample) < 3:
        return 0.0
    difference = _loss(sample, first) - (0.0 if second is None else _loss(sample, second))
    difference = difference[np.argsort(sample.times, kind="stable")]
    difference -= difference.mean()
    spread = difference @ difference
    return max(float(difference[1:] @ difference[:-1] / spread), 0.0) if spread else 0.0


def _loss(sample: Sample, prediction: Prediction) -> Floats:
    if prediction.values is not None:
        return np.asarray(np.abs(prediction.values - sample.y))
    if prediction.offers("scores"):
        scores = prediction.get("scores")
        own = np.take_along_axis(scores, sample.y[:, None], axis=1)[:, 0]
        scale = 1 if prediction.scores is None else np.ptp(scores) or 1
        return np.asarray((scores.mean(axis=1) - own) / scale)
    return np.asarray(sample.problem.cost_matrix[sample.y, prediction.get("decisions")], float)
