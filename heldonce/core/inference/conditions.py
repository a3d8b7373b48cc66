"""The conditions of the decision rule, and what each one calls for when it is not met."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil, inf
from typing import Literal

from scipy.special import ndtri

from heldonce.core.inference.comparison import Comparison
from heldonce.core.inference.evidence import Evidence
from heldonce.core.inference.intervals import Interval
from heldonce.core.inference.power import POWER
from heldonce.core.inference.verdicts import Verdict, overall

Action = Literal["stop", "redesign", "more_data"]


@dataclass(frozen=True)
class Condition:
    """`units_needed` is the size at which the estimate, if true, would settle the condition."""

    kind: Literal["gain", "guardrail", "budget", "season"]
    metric: str
    slice: Mapping[str, object] | None
    requirement: str
    estimate: float | None
    low: float | None
    high: float | None
    verdict: Verdict
    reason: str
    action: Action | None = None
    units_needed: int | None = None
    unit: str | None = None
    # That size over the present one.
    growth: float | None = None
    # The column between whose values a gap is bounded; and whose it is, among several challengers.
    across: str | None = None
    challenger: str | None = None
    # How the baseline stands to a bound that the challenger is not shown to meet.
    baseline_estimate: float | None = None
    baseline_verdict: Verdict | None = None


def gain_condition(gain: Comparison, evidence: Evidence) -> Condition:
    condition = Condition(
        "gain",
        gain.metric,
        None,
        f"a gain above {gain.margin:g}",
        gain.gain,
        gain.low,
        gain.high,
        gain.verdict,
        gain.reason,
    )
    models = evidence.predictions
    if gain.verdict == Verdict.FAIL or models[gain.challenger].same_as(models[gain.baseline]):
        return replace(condition, action="stop")
    return advised(condition, evidence, gain.margin, inf)


def advised(condition: Condition, evidence: Evidence, least: float, most: float) -> Condition:
    """More data helps a condition only if its estimate lies between `least` and `most`."""
    if condition.verdict == Verdict.PASS:
        return condition
    if condition.verdict == Verdict.FAIL:
        return replace(condition, action="redesign")
    if condition.verdict == Verdict.INSUFFICIENT_DATA or condition.estimate is None:
        return replace(condition, action="more_data")
    found = Interval(condition.estimate, condition.low, condition.high)
    size, unit = evidence.size
    growth = growth_to_settle(found, least, most, evidence.tail)
    return replace(
        condition,
        action="more_data" if least < condition.estimate < most else "redesign",
        units_needed=None if growth is None else ceil(growth * size),
        unit=unit,
        growth=growth,
    )


def growth_to_settle(found: Interval, least: float, most: float, tail: float) -> float | None:
    """By what factor the sample must grow for the interval to clear the limits four times in five,
    if the estimate is the truth. None where it sits on a limit."""
    assert found.estimate is not None and found.low is not None and found.high is not None
    factors = []
    for limit in (each for each in (least, most) if found.low <= each <= found.high):
        distance = found.estimate - limit
        if abs(distance) <= 1e-9 * (found.high - found.low):
            return None
        reach = found.estimate - found.low if distance > 0 else found.high - found.estimate
        factors.append((reach / distance * (1 + ndtri(POWER) / ndtri(1 - tail))) ** 2)
    return float(max(factors)) if factors else None


def verdict_over(conditions: Sequence[Condition]) -> Verdict:
    """A guardrail that lacks data leaves the decision open; the evaluation itself stands."""
    return overall(
        Verdict.INCONCLUSIVE
        if each.kind != "gain" and each.verdict == Verdict.INSUFFICIENT_DATA
        else each.verdict
        for each in conditions
    )
