"""What gain a holdout could detect, judged from the development rows before it is spent."""

from dataclasses import dataclass
from math import ceil, sqrt

from scipy.special import ndtri, stdtrit

from heldonce.core.inference.intervals import Resampled
from heldonce.core.metrics import Metric
from heldonce.core.sample import Sample
from heldonce.core.units import TIME_STEPS, units_of

POWER = 0.8
# The default intervals are about this much wider than normal ones.
WIDENING = 1.1


@dataclass(frozen=True)
class Power:
    """`units` and `units_needed` count groups or origins where there are any, else rows."""

    unit: str
    units: int
    observed_gain: float | None = None
    detectable_gain: float | None = None
    units_needed: int | None = None
    reason: str | None = None

    @property
    def suffices(self) -> bool:
        gain, least = self.observed_gain, self.detectable_gain
        return gain is not None and least is not None and gain >= least


def power(
    development: Resampled,
    holdout: Sample,
    metric: Metric,
    pair: tuple[str, str],
    gain: float | None,
    margin: float,
) -> Power:
    """`gain` is the one seen in nested CV. Of the holdout, only the number of units is used."""
    held = units_of(holdout, TIME_STEPS)
    unit, size = held[0].noun, held[0].size
    gains = [] if gain is None else development.replicates(metric, *pair)
    varies = all(each.usable for each in gains) and any(each.standard_error for each in gains)
    if gain is None or not varies or held[0].kind != development.units[0].kind:
        reason = "the gain's error cannot be estimated on the development rows"
        return Power(unit, size, gain, reason=reason)
    level, reach_now, reach_at_one = 1 - development.tail, 0.0, 0.0
    for replicates, seen, unseen in zip(gains, development.units, held, strict=True):
        error = WIDENING * replicates.standard_error * sqrt(seen.size / unseen.size)
        freedom = max(unseen.effective(holdout.row_weights()) - 1, 1)
        with_t = stdtrit(freedom, level) + stdtrit(freedom, POWER)
        in_the_limit = ndtri(level) + ndtri(POWER)
        reach_now += (with_t * error) ** 2
        reach_at_one += (in_the_limit * error) ** 2 * size
    detectable = margin + sqrt(reach_now)
    if gain <= margin:
        return Power(
            unit, size, gain, detectable, reason="the gain in nested CV is not above the margin"
        )
    needed = ceil(reach_at_one / (gain - margin) ** 2)
    return Power(
        unit, size, gain, detectable, max(needed, size + 1) if gain < detectable else needed
    )
