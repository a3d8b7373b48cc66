"""Comparing methods rather than fitted models: the mean gain over refits, with both its errors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from heldonce.core.arrays import Floats, Integers, generator
from heldonce.core.inference.comparison import Comparison
from heldonce.core.inference.intervals import Interval, Resampled
from heldonce.core.inference.resampling import Replicates
from heldonce.core.inference.verdicts import Verdict, judge_gain
from heldonce.core.metrics import Metric
from heldonce.core.sample import Sample
from heldonce.core.splitting.clusters import clusters_of
from heldonce.core.splitting.folds import Fold
from heldonce.core.units import units_of

# In place of a repeat's number, so that no refit shares an outer fold's seed.
REFIT = -1


def refit_folds(sample: Sample, count: int, *, resample: bool, seed: int) -> list[Fold]:
    """Training rows without validation rows: all of them, or a resample of whole units."""
    rows = np.arange(len(sample))
    return [
        Fold(REFIT, number, _resampled(sample, seed, number) if resample else rows, rows[:0])
        for number in range(count)
    ]


def _resampled(sample: Sample, seed: int, number: int) -> Integers:
    by_time = sample.groups is None and sample.times is not None
    unit = units_of(sample)[0].index if by_time else clusters_of(sample, by_group=True).index
    count = unit.max() + 1
    draws = generator(seed, "refit", number).integers(count, size=count)
    return np.repeat(np.arange(len(sample)), np.bincount(draws, minlength=count)[unit])


@dataclass(frozen=True)
class Refits:
    """`model_gain` is that of the two stored models. The errors are those of the mean gain."""

    count: int
    resample_training: bool
    gains: list[float | None]
    model_gain: float | None
    refit_error: float | None = None
    test_error: float | None = None


def compare_methods(
    of_models: Comparison,
    refitted: Resampled,
    metric: Metric,
    pairs: Sequence[tuple[str, str]],
    *,
    resample_training: bool,
) -> tuple[Comparison, Refits]:
    """`pairs` name each refit's challenger and baseline in `refitted`."""
    singles = [refitted.gain(metric, *pair) for pair in pairs]
    facts = Refits(len(pairs), resample_training, [s.estimate for s in singles], of_models.gain)
    if lacking := next((each for each in singles if each.low is None), None):
        gain = Interval(reason=f"in a refit, {lacking.reason}")
    else:
        gain, refit_error, test_error = _mean_gain(refitted, metric, pairs, singles)
        facts = replace(facts, refit_error=refit_error, test_error=test_error)
    verdict, reason = judge_gain(gain, of_models.margin)
    models = refitted.predictions
    identical = all(models[ours].same_as(models[theirs]) for ours, theirs in pairs)
    if identical or of_models.verdict == Verdict.INSUFFICIENT_DATA:
        verdict, reason = of_models.verdict, of_models.reason
    return replace(
        of_models, gain=gain.estimate, low=gain.low, high=gain.high, verdict=verdict, reason=reason
    ), facts


def _mean_gain(
    refitted: Resampled,
    metric: Metric,
    pairs: Sequence[tuple[str, str]],
    singles: Sequence[Interval],
) -> tuple[Interval, float, float]:
    """The two variances add. All refits meet the same rows, so more of them shrink only one."""
    gains, lows, highs = np.array([(s.estimate, s.low, s.high) for s in singles], float).T
    by_refit = [refitted.replicates(metric, *pair) for pair in pairs]
    averaged = [_averaged(of_kind) for of_kind in zip(*by_refit, strict=True)]
    test = np.nansum([each.standard_error**2 for each in averaged])
    refit, freedom = gains.var(ddof=1) / len(gains), min(a.degrees_of_freedom for a in averaged)
    level, plain = 1 - refitted.tail, [refitted.standard_error(metric, *p) ** 2 for p in pairs]

    def reach(own_reaches: Floats) -> float:
        # Whatever makes one pair's default interval wider than a t interval is kept, so that
        # refits that do not vary give no narrower an interval than no refits.
        excess = (own_reaches / stdtrit(freedom, level)) ** 2 - np.nan_to_num(plain)
        widened = test + max(excess.mean(), 0)
        if refit + widened == 0:
            return 0.0
        joint = (refit + widened) ** 2 / (refit**2 / (len(gains) - 1) + widened**2 / freedom)
        return float(stdtrit(min(joint, freedom), level) * np.sqrt(refit + widened))

    mean = float(gains.mean())
    found = Interval(mean, mean - reach(gains - lows), mean + reach(highs - gains))
    return found, float(np.sqrt(refit)), float(np.sqrt(test))


def _averaged(gains: Sequence[Replicates]) -> Replicates:
    return replace(
        gains[0],
        estimate=float(np.mean([each.estimate for each in gains])),
        jackknife=np.mean([each.jackknife for each in gains], axis=0),
    )
