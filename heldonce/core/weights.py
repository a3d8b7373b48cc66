"""Many weightings of the same rows at once.

A metric is a function of labels, predictions and weights. The estimate, each bootstrap resample
and each jackknife deletion are columns of one matrix of unit weights, so that a metric computes
all of them in one pass over the rows.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from heldonce.core.arrays import Floats, Integers
from heldonce.core.sample import Sample


@dataclass(frozen=True, eq=False)
class Weights:
    """In replicate `r`, row `i` weighs `rows[i] * matrix[unit[i], r]`."""

    unit: Integers
    matrix: Floats
    rows: Floats | None = None
    # The same matrix in bytes, where it holds counts: an eighth of the size, so it stays in cache.
    counts: Integers | None = None

    @property
    def replicates(self) -> int:
        return int(self.matrix.shape[1])

    def total(self, values: Floats | None = None) -> Floats:
        sums = np.bincount(self.unit, self._times_rows(values), len(self.matrix))
        return np.asarray(sums @ self.matrix)

    def mean(self, values: Floats) -> Floats:
        return np.asarray(self.total(values) / self._whole)

    @cached_property
    def _whole(self) -> Floats:
        return self.total()

    def tally(self, cells: Integers, size: int, values: Floats | None = None) -> Floats:
        """The total in each of `size` cells, by replicate."""
        index = cells.astype(np.int64) * len(self.matrix) + self.unit
        sums = np.bincount(index, self._times_rows(values), size * len(self.matrix))
        return np.asarray(sums.reshape(size, -1) @ self.matrix)

    def take(self, rows: Integers) -> "Weights":
        own = None if self.rows is None else self.rows[rows]
        return Weights(self.unit[rows], self.matrix, own, self.counts)

    def of_replicate(self, replicate: int) -> Floats:
        weights: Floats = self.matrix[self.unit, replicate]
        return weights if self.rows is None else weights * self.rows

    def _times_rows(self, values: Floats | None) -> Floats | None:
        if values is None or self.rows is None:
            return self.rows if values is None else values
        return np.asarray(values * self.rows)


def weigh(sample: Sample, unit: Integers | None = None, matrix: Floats | None = None) -> Weights:
    """The sample's own weights times `matrix`; without one, the single plain weighting."""
    if unit is None or matrix is None:
        unit, matrix = np.zeros(len(sample), np.int16), np.ones((1, 1), np.uint8)
    counts = matrix if matrix.dtype == np.uint8 else None
    weights = Weights(unit, np.asarray(matrix, float), sample.row_weights(), counts)
    priors = sample.problem.priors
    if priors is None:
        return weights
    # Each replicate has its own class shares, so each gets its own correction.
    with np.errstate(divide="ignore", invalid="ignore"):
        scale = priors[:, None] / weights.tally(sample.y, len(priors))
        cells, index = np.unique(
            unit.astype(np.int64) * len(priors) + sample.y, return_inverse=True
        )
        corrected = matrix[cells // len(priors)] * scale[cells % len(priors)]
    corrected[:, ~np.isfinite(scale).all(axis=0)] = np.nan
    return Weights(index, corrected, weights.rows)
