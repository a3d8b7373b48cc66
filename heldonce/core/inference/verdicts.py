"""From an interval to a verdict."""

from collections.abc import Iterable
from enum import StrEnum

from heldonce.core.inference.intervals import Doubtful, Interval


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"
    INSUFFICIENT_DATA = "insufficient_data"


def judge_gain(gain: Interval, margin: float) -> tuple[Verdict, str]:
    """Judge a gain against the margin that was declared before the look, and say why."""
    if gain.low is None or gain.high is None:
        return Verdict.INSUFFICIENT_DATA, f"no interval: {gain.reason}"
    if gain.low > margin:
        if margin < 0 and gain.low <= 0:
            return Verdict.PASS, "not worse by more than the margin"
        return Verdict.PASS, "better by more than the margin" if margin > 0 else "better"
    if gain.high < margin:
        if gain.low > 0:
            return Verdict.FAIL, "better, but below the margin"
        return Verdict.FAIL, "worse" if gain.high < 0 else "no gain as large as the margin"
    if isinstance(gain, Doubtful):
        return Verdict.INSUFFICIENT_DATA, str(gain.reason)
    if gain.low > 0:
        return Verdict.INCONCLUSIVE, "better, but cannot tell whether by the margin"
    if gain.high < 0:
        return Verdict.INCONCLUSIVE, "worse, but cannot tell whether by the margin"
    return Verdict.INCONCLUSIVE, "cannot tell which is better"


def overall(verdicts: Iterable[Verdict]) -> Verdict:
    """Every condition must pass, and one that fails settles it."""
    found = set(verdicts)
    order = (Verdict.FAIL, Verdict.INSUFFICIENT_DATA, Verdict.INCONCLUSIVE, Verdict.PASS)
    return next(verdict for verdict in order if verdict in found)
