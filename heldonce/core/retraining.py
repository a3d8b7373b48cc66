"""Which rows retrain a model after a change, which judge it, and how strictly."""

from dataclasses import dataclass
from math import floor, inf, log10

import numpy as np

from heldonce.core.arrays import Floats, Integers
from heldonce.core.splitting.folds import Fold
from heldonce.core.units import time_blocks

# The tries after the first share one more error rate among so many.
LATER_TRIES = 11
# The middle window is this many times as long as the time since the change.
RECENT = 3


@dataclass(frozen=True)
class Retraining:
    """The change probably began at `onset`. Rows before `cut` may train, and the others judge."""

    onset: float
    cut: float

    @classmethod
    def of(cls, times: Floats, onset: float, alarm_ends: float) -> "Retraining":
        """The earlier half of the rows since the onset trains. So do all that raised the alarm:
        they were picked because the model did badly on them, so they would flatter any other."""
        return cls(onset, max(alarm_ends, _middle(times[times >= onset])))

    def starts(self, times: Floats) -> list[float]:
        """Return how far back training may go, the longest first: all, recent and changed rows."""
        since = times.max() - self.onset
        found = (-inf, times.max() - RECENT * since, self.onset)
        return list({int((times >= each).sum()): each for each in found}.values())

    def trial(self, times: Floats, start: float, delay: float) -> Fold:
        """Return a fold that tries a start on the later half of the changed training rows."""
        middle = _middle(times[times >= self.onset])
        train: Integers = np.flatnonzero(
            (times >= start) & (times < middle) & (times + delay <= middle)
        )
        return Fold(0, 0, train, np.flatnonzero(times >= middle))


def _middle(times: Floats) -> float:
    """Return the time at which the later half of the rows begins. Equal times stay together."""
    return float(times[time_blocks(times, 2) == 1].min(initial=inf)) if len(times) else inf


def confidence_at(tries: int, declared: float) -> float:
    """The first try keeps the declared confidence. Any twelve then err at most twice as often."""
    if tries == 1:
        return declared
    share = (1 - declared) / LATER_TRIES
    digits = 1 - floor(log10(share))
    return round(1 - floor(share * 10.0**digits) / 10.0**digits, digits)
