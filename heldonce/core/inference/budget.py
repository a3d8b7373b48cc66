"""Prediction time against the baseline's."""

from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter

import numpy as np
from scipy.special import bdtr
from threadpoolctl import threadpool_limits

from heldonce.core.inference.conditions import Condition
from heldonce.core.inference.verdicts import Verdict

MOST_ROWS = 10_000
FEWEST_ROUNDS, MOST_ROUNDS, ENOUGH_SECONDS = 9, 51, 2.0
# Machines differ by more than repeated timings on one of them do.
TOO_CLOSE = 1.1


@dataclass(frozen=True)
class Timing:
    rows: int
    rounds: int
    challenger_seconds: float
    baseline_seconds: float
    ratio: float
    low: float
    high: float

    @property
    def estimate(self) -> float:
        return self.ratio


def time_predictions(
    challenger: Callable[[], object], baseline: Callable[[], object], rows: int
) -> Timing:
    """The two take turns, and swap places each round, so that a change in load hits both."""
    calls = challenger, baseline
    rounds: list[list[float]] = []
    with threadpool_limits(1):
        for call in calls:
            call()  # the first call pays for imports and caches
        while len(rounds) < FEWEST_ROUNDS or (
            len(rounds) < MOST_ROUNDS and np.sum(rounds) < ENOUGH_SECONDS
        ):
            seconds = [0.0, 0.0]
            for which in (0, 1) if len(rounds) % 2 else (1, 0):
                start = perf_counter()
                calls[which]()
                seconds[which] = max(perf_counter() - start, 1e-9)
            rounds.append(seconds)
    ours, theirs = np.transpose(rounds)
    ratios = np.sort(ours / theirs)
    # The order statistics that hold the true median with at least 95% confidence.
    outside = int(np.argmax(bdtr(np.arange(len(ratios)), len(ratios), 0.5) >= 0.025)) - 1
    return Timing(
        rows,
        len(ratios),
        float(np.median(ours)),
        float(np.median(theirs)),
        float(np.median(ratios)),
        float(ratios[outside]),
        float(ratios[-1 - outside]),
    )


def budget_condition(timing: Timing, limit: float) -> Condition:
    if max(timing.high, timing.ratio * TOO_CLOSE) < limit:
        verdict, reason = Verdict.PASS, "within the budget"
    elif min(timing.low, timing.ratio / TOO_CLOSE) > limit:
        verdict, reason = Verdict.FAIL, "over the budget"
    else:
        verdict, reason = Verdict.INCONCLUSIVE, "too close to the budget to call"
    return Condition(
        "budget",
        "predict_time_ratio",
        None,
        f"at most {limit:g}",
        timing.ratio,
        timing.low,
        timing.high,
        verdict,
        reason,
        None if verdict == Verdict.PASS else "redesign",
    )
