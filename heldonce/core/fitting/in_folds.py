"""The outer folds as the look: scores and gains with corrected-t intervals."""

from dataclasses import dataclass, replace

import numpy as np

from heldonce.core.arrays import Integers
from heldonce.core.fitting.out_of_fold import OutOfFold
from heldonce.core.inference.evidence import BeyondRows
from heldonce.core.inference.intervals import Interval
from heldonce.core.metrics import Metric


@dataclass(frozen=True, eq=False)
class InFolds(BeyondRows):
    """Its own rows and predictions are those of the first repeat.

    With `cautious`, an interval also holds the one over rows. A guardrail may be about a rare class
    or a small slice, of which each fold has too little.
    """

    folded: OutOfFold
    cautious: bool = False

    @property
    def size(self) -> tuple[int, str]:
        return self.rows.size

    def take(self, rows: Integers) -> "InFolds":
        return InFolds(self.rows.part(rows), self.folded.take(rows), cautious=True)

    def score(self, metric: Metric, model: str, tail: float | None = None) -> Interval:
        found = self.folded.score(metric, model, 1 - 2 * (tail or self.tail))
        return _holding(found, self.rows.score(metric, model, tail)) if self.cautious else found

    def gain(
        self, metric: Metric, model: str, baseline: str, tail: float | None = None
    ) -> Interval:
        found = self.folded.gain(metric, model, baseline, 1 - 2 * (tail or self.tail))
        by_rows = self.rows.gain(metric, model, baseline, tail) if self.cautious else None
        return _holding(found, by_rows) if by_rows else found


def _holding(found: Interval, other: Interval) -> Interval:
    ends = np.array([found.low, found.high, other.low, other.high], float)
    if np.isnan(ends).any():
        return Interval(found.estimate, reason=found.reason or other.reason)
    return replace(found, low=float(ends.min()), high=float(ends.max()))
