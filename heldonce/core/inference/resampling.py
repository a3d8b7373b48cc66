"""The envelope interval: the union of jackknife-t and expanded BCa over independent units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from heldonce.core.arrays import Floats, generator
from heldonce.core.inference.persistence import Persistence
from heldonce.core.sample import Sample
from heldonce.core.units import TIME_BLOCKS, Units
from heldonce.core.weights import Weights, weigh

MOST_UNDEFINED = 0.01
# Resamples drawn at a time: their counts stay in the processor's cache.
BATCH = 32


def rounding_scale(sample: Sample, value: float) -> float:
    """Return the size beside which a statistic's variation may be mere rounding.

    Metrics of classes come from terms near 1. Amounts have no such unit, however small they are.
    """
    return max(abs(value), 1e-3 if sample.problem.classes else 0.0)


@dataclass(frozen=True, eq=False)
class Replicates:
    """A statistic on all units, on each bootstrap resample, and without each unit in turn."""

    estimate: float
    bootstrap: Floats
    jackknife: Floats
    effective: float
    # A difference carries the rounding error of the scores that it came from.
    magnitude: float = 0.0
    # Whether the units are steps of time, in their order.
    ordered: bool = False
    # How many neighbouring steps are known to share their errors, as overlapping horizons do.
    overlap: float = 1.0

    def gain_over(self, other: "Replicates", direction: int) -> "Replicates":
        return Replicates(
            direction * (self.estimate - other.estimate),
            direction * (self.bootstrap - other.bootstrap),
            direction * (self.jackknife - other.jackknife),
            self.effective,
            max(self.magnitude, other.magnitude),
            self.ordered,
            self.overlap,
        )

    @property
    def usable(self) -> bool:
        """Dropping many undefined resamples would bias the rest."""
        undefined = np.isnan(self.bootstrap).sum() > MOST_UNDEFINED * len(self.bootstrap)
        return not (undefined or np.isnan(self.jackknife).any() or len(self.jackknife) < 2)

    @property
    def pulls(self) -> Floats:
        """How far each unit moves the estimate."""
        return np.asarray(self.jackknife.mean() - self.jackknife)

    @cached_property
    def _persistence(self) -> Persistence:
        return Persistence.of(
            self.pulls / self.plain_error * (len(self.jackknife) - 1), self.overlap
        )

    def widening(self, tail: float = 0.025) -> float:
        """Return the factor by which persistence lengthens the interval of independent units."""
        if not self.ordered or not self.usable or not self.plain_error:
            return 1.0
        plain = float(stdtrit(len(self.jackknife) - 1, 1 - tail))
        return max(self._persistence.reach(tail) / plain, 1.0)

    @cached_property
    def standard_error(self) -> float:
        return self.plain_error * self.widening()

    @cached_property
    def plain_error(self) -> float:
        """That of independent units. It is 0 where the statistic varies by rounding alone."""
        units = len(self.jackknife)
        error = float(np.sqrt((units - 1) * np.var(self.jackknife)))
        return 0.0 if error < 1e-11 * max(abs(self.estimate), self.magnitude) else error

    @property
    def degrees_of_freedom(self) -> float:
        return max(self.effective - 1, 1)

    def envelope(self, tail: float, skew: float = 0.0) -> tuple[float, float]:
        """BCa copes with a skewed metric but undercovers differences; t does the opposite.

        `skew` is one that the units may have without showing it. It lengthens the interval on
        its side, by the first term of the Edgeworth expansion.
        """
        if self.plain_error == 0:
            return self.estimate, self.estimate
        units = len(self.jackknife)
        t = float(stdtrit(self.degrees_of_freedom, 1 - tail))
        draws = self.bootstrap[~np.isnan(self.bootstrap)]
        tied = np.abs(draws - self.estimate) <= 1e-9 * self.plain_error
        lower = np.mean((draws < self.estimate) & ~tied) + np.mean(tied) / 2
        median_bias = ndtri(np.clip(lower, 0.001, 0.999))
        influence = self.pulls / self.plain_error
        acceleration = np.sum(influence**3) / (6 * np.sum(influence**2) ** 1.5)
        z = median_bias + np.array([-t, t]) * np.sqrt(units / (units - 1))
        low, high = np.quantile(
            draws, ndtr(median_bias + z / np.maximum(1 - acceleration * z, 0.001))
        )
        reach, factor = t * self.plain_error, self.widening(tail)
        below, above = max(self.estimate - low, reach), max(high - self.estimate, reach)
        seen = min(self.effective, TIME_BLOCKS) if self.ordered else self.effective
        further = skew * (2 * ndtri(tail) ** 2 + 1) / (6 * np.sqrt(seen)) * self.plain_error
        below, above = below - min(further, 0), above + max(further, 0)
        return float(self.estimate - factor * below), float(self.estimate + factor * above)


@dataclass(frozen=True, eq=False)
class Resampling:
    """One set of resamples. Every model gets the same, which pairs their differences."""

    weights: Weights
    resamples: int
    effective: float
    ordered: bool
    overlap: float

    def split(self, values: Floats, sample: Sample) -> Replicates:
        first_deletion, estimate = 1 + self.resamples, float(values[0])
        return Replicates(
            estimate,
            values[1:first_deletion],
            values[first_deletion:],
            self.effective,
            rounding_scale(sample, estimate),
            self.ordered,
            self.overlap,
        )


def resample(sample: Sample, units: Units, resamples: int, seed: int) -> Resampling:
    units = units.pooled(seed)
    count = units.count
    rng = generator(seed, "bootstrap", units.kind)
    # A unit is drawn once on average; 256 times has a chance below 1e-500.
    matrix = np.ones((count, 1 + resamples + count), np.uint8)
    for done in range(0, resamples, BATCH):
        batch = min(BATCH, resamples - done)
        draws = rng.integers(count, size=(count, batch)) * batch + np.arange(batch)
        times_drawn = np.bincount(draws.ravel(), minlength=count * batch)
        matrix[:, 1 + done : 1 + done + batch] = times_drawn.reshape(count, batch)
    np.fill_diagonal(matrix[:, 1 + resamples :], 0)
    weights = weigh(sample, units.index, matrix, units.partner)
    return Resampling(
        weights, resamples, units.effective(weights.rows), units.ordered, units.overlap
    )
