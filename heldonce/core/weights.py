"""Many weightings of the same rows at once.

A metric is a function of labels, predictions and weights. The estimate, each bootstrap resample
and each jackknife deletion are columns of one matrix of unit weights, so that a metric computes
all of them in one pass over the rows.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from heldonce.core.arrays import Floats, Integers, Mask
from heldonce.core.sample import Sample


@dataclass(frozen=True, eq=False)
class Weights:
    """In replicate `r`, row `i` weighs `rows[i] * matrix[unit[i], r]`.

    Where rows join two units, that is also multiplied by `matrix[partner[i], r]`.
    """

    unit: Integers
    matrix: Floats
    rows: Floats | None = None
    # The same matrix in bytes, where it holds counts: an eighth of the size, so it stays in cache.
    counts: Integers | None = None
    partner: Integers | None = None

    @property
    def replicates(self) -> int:
        return int(self.matrix.shape[1])

    def total(self, values: Floats | None = None) -> Floats:
        if self.partner is not None:
            return self._of_pairs(self._times_rows(values), slice(None))
        sums = np.bincount(self.unit, self._times_rows(values), len(self.matrix))
        return np.asarray(sums @ self.matrix)

    def mean(self, values: Floats) -> Floats:
        return np.asarray(self.total(values) / self._whole)

    @cached_property
    def _whole(self) -> Floats:
        return self.total()

    def tally(self, cells: Integers, size: int, values: Floats | None = None) -> Floats:
        """The total in each of `size` cells, by replicate."""
        if self.partner is not None:
            weighed = self._times_rows(values)
            return np.array([self._of_pairs(weighed, cells == each) for each in range(size)])
        index = cells.astype(np.int64) * len(self.matrix) + self.unit
        sums = np.bincount(index, self._times_rows(values), size * len(self.matrix))
        return np.asarray(sums.reshape(size, -1) @ self.matrix)

    def take(self, rows: Integers) -> "Weights":
        own = None if self.rows is None else self.rows[rows]
        partner = None if self.partner is None else self.partner[rows]
        return Weights(self.unit[rows], self.matrix, own, self.counts, partner)

    def _of_pairs(self, values: Floats | None, rows: Mask | slice) -> Floats:
        """Sum by pair of units first, so that replicates cost the same for any number of rows."""
        assert self.partner is not None
        units = len(self.matrix)
        pairs = self.unit[rows].astype(np.int64) * units + self.partner[rows]
        sums = np.bincount(pairs, None if values is None else values[rows], units**2)
        by_unit = sums.reshape(units, units).astype(float) @ self.matrix
        return np.asarray(np.einsum("ur,ur->r", self.matrix, by_unit))

    def of_replicate(self, replicate: int) -> Floats:
        weights: Floats = self.matrix[self.unit, replicate]
        if self.partner is not None:
            weights = weights * self.matrix[self.partner, replicate]
        return weights if self.rows is None else weights * self.rows

    def _times_rows(self, values: Floats | None) -> Floats | None:
        if values is None or self.rows is None:
            return self.rows if values is None else values
        return np.asarray(values * self.rows)


def weigh(
    sample: Sample,
    unit: Integers | None = None,
    matrix: Floats | None = None,
    partner: Integers | None = None,
) -> Weights:
    """The sample's own weights times `matrix`; without one, the single plain weighting."""
    if unit is None or matrix is None:
        unit, matrix = np.zeros(len(sample), np.int16), np.ones((1, 1), np.uint8)
    if partner is not None:
        # A row that joins a unit with itself gets its weight once, beside a unit that weighs 1.
        partner = np.where(partner == unit, len(matrix), partner)
        matrix = np.vstack([matrix, np.ones_like(matrix[:1])])
    counts = matrix if matrix.dtype == np.uint8 else None
    weights = Weights(unit, np.asarray(matrix, float), sample.row_weights(), counts, partner)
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
