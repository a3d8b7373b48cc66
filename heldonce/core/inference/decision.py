"""The decision rule: from evidence to a verdict, for `evaluate` and `compare` alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from heldonce.core.arrays import Integers
from heldonce.core.inference.budget import Timing, budget_condition
from heldonce.core.inference.comparison import Comparison, comparisons
from heldonce.core.inference.conditions import Condition, gain_condition, verdict_over
from heldonce.core.inference.evidence import Evidence
from heldonce.core.inference.guardrails import Guard, guardrail_condition
from heldonce.core.inference.intervals import Resampled
from heldonce.core.inference.planned_looks import LookIntervals, Series
from heldonce.core.inference.refits import Refits, compare_methods
from heldonce.core.inference.verdicts import Verdict
from heldonce.core.metrics import Metric

TIES = "another order of the tied documents would change the verdict"


@dataclass(frozen=True, eq=False)
class Refitted:
    """The predictions of each refit. `pairs` name its challenger and its baseline."""

    resampled: Resampled
    pairs: Sequence[tuple[str, str]]
    resample_training: bool


@dataclass(frozen=True, eq=False)
class Question:
    """Does each challenger beat the baseline by the margin, and meet the other conditions?"""

    metric: Metric
    challengers: Sequence[str]
    baseline: str
    margin: float = 0.0
    guards: Sequence[Guard] = ()
    # The places of the evidence's rows in the table that the guards are tied to.
    rows: Integers | None = None
    # That of the loss difference, if it was estimated beforehand.
    autocorrelation: float | None = None
    # The measured prediction times, and the most that their ratio may be.
    budget: tuple[Timing, float] | None = None
    # Conditions that were settled apart, and must hold too.
    further: Sequence[Condition] = ()
    # The same rankings with their ties in the orders that help the challengers most and least.
    reordered: Sequence[Evidence] = ()
    planned: int = 1
    earlier: Sequence[LookIntervals] = ()
    refitted: Refitted | None = None


@dataclass(frozen=True)
class Answer:
    """`evidence` is what a later planned look needs of this one and of those before it."""

    comparisons: Sequence[Comparison]
    conditions: Sequence[Condition]
    verdict: Verdict
    refits: Refits | None
    evidence: Sequence[LookIntervals]


def decide(evidence: Evidence, question: Question) -> Answer:
    """A condition whose verdict another order of ties would change is left open."""
    answer = _decided(evidence, question)
    others = [_decided(each, question).conditions for each in question.reordered]
    conditions, gains = list(answer.conditions), list(answer.comparisons)
    for at, own in enumerate(conditions):
        settled = own.verdict in (Verdict.PASS, Verdict.FAIL)
        if settled and any(each[at].verdict != own.verdict for each in others):
            conditions[at] = replace(
                own, verdict=Verdict.INCONCLUSIVE, reason=TIES, action="redesign"
            )
            if at < len(gains):
                gains[at] = replace(gains[at], verdict=Verdict.INCONCLUSIVE, reason=TIES)
    return replace(
        answer, comparisons=gains, conditions=conditions, verdict=verdict_over(conditions)
    )


def _decided(evidence: Evidence, question: Question) -> Answer:
    q, refits, looks = question, None, Series(question.planned, question.earlier)
    gains = comparisons(
        evidence, q.metric, q.challengers, q.baseline, q.margin, q.autocorrelation, looks
    )
    if each := q.refitted:
        gains[0], refits = compare_methods(
            gains[0], each.resampled, q.metric, each.pairs, resample_training=each.resample_training
        )
    # Any challenger that passes may be chosen, so their guardrails must hold together too.
    guarded, rows = evidence.shared_by(len(gains)), slice(None) if q.rows is None else q.rows
    found = [(gain.challenger, gain_condition(gain, evidence)) for gain in gains]
    found += [
        (name, guardrail_condition(guard, guarded, rows, (name, q.baseline), looks))
        for name in q.challengers
        for guard in q.guards
    ]
    conditions = [
        replace(own, challenger=name, reason=f"{name}: {own.reason}") if gains[1:] else own
        for name, own in found
    ]
    conditions += [budget_condition(*q.budget)] if q.budget else []
    conditions += q.further
    kept = [*q.earlier, looks.own] if looks.own else []
    return Answer(gains, conditions, verdict_over(conditions), refits, kept)
