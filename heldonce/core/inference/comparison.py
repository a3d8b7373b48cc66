"""Scores and paired comparisons of several models on one sample."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import inf

from heldonce.core.inference.evidence import Evidence
from heldonce.core.inference.floors import loss_autocorrelation, shortfall, sizes
from heldonce.core.inference.intervals import Interval, Resampled
from heldonce.core.inference.planned_looks import Series
from heldonce.core.inference.verdicts import Verdict, judge_gain
from heldonce.core.metrics import Metric


@dataclass(frozen=True)
class Score:
    model: str
    metric: str
    set: str
    slice: Mapping[str, object] | None
    rows: int
    estimate: float | None
    low: float | None
    high: float | None
    reason: str | None


@dataclass(frozen=True)
class Comparison:
    challenger: str
    baseline: str
    metric: str
    gain: float | None
    low: float | None
    high: float | None
    margin: float
    verdict: Verdict
    reason: str

    @property
    def estimate(self) -> float | None:
        return self.gain


def scores(
    resampled: Resampled,
    metrics: Sequence[Metric],
    set_name: str,
    within: Mapping[str, object] | None = None,
    evidence: Evidence | None = None,
) -> list[Score]:
    """The intervals are those of the `evidence`, which by default is the resampled rows."""
    rows, found = len(resampled.sample), []
    for metric in metrics:
        for model in resampled.predictions:
            score = with_caveat((evidence or resampled).score(metric, model), resampled, metric)
            found.append(Score(model, metric.name, set_name, within, rows, **vars(score)))
    return found


def with_caveat(found: Interval, resampled: Resampled, metric: Metric, models: int = 1) -> Interval:
    """An interval on too little data is still given, with a reason that says so."""
    if found.low is None or resampled.is_exact(metric, models):
        return found
    if not (lacking := shortfall(sizes(resampled.sample, metric))):
        return found
    notes = found.reason, f"the interval may be too narrow: {lacking}"
    return replace(found, reason="; ".join(filter(None, notes)))


def comparisons(
    evidence: Evidence,
    metric: Metric,
    challengers: Sequence[str],
    baseline: str,
    margin: float,
    autocorrelation: float | None = None,
    series: Series | None = None,
) -> list[Comparison]:
    """The intervals hold for all challengers together. `autocorrelation` is that of the loss
    difference; unless it was estimated beforehand, it is estimated on these rows."""
    tail = evidence.shared_tail(metric, challengers, baseline)
    found = []
    for name in challengers:
        pair = evidence.predictions[name], evidence.predictions[baseline]
        dependence = autocorrelation
        if dependence is None:
            dependence = loss_autocorrelation(evidence.sample, *pair)
        lacking = shortfall(
            sizes(evidence.sample, metric, dependence, exact=evidence.is_exact(metric, 2))
        )
        at = partial(evidence.gain, metric, name, baseline)
        gain = (series or Series(1)).combined("gain", at, tail, usable=not lacking)
        verdict, reason = judge_gain(gain, margin)
        if pair[0].same_as(pair[1]):
            verdict, reason = Verdict.INCONCLUSIVE, "the two models' predictions are identical"
        elif lacking:
            verdict, reason = Verdict.INSUFFICIENT_DATA, lacking
        found.append(
            Comparison(
                name,
                baseline,
                metric.name,
                gain.estimate,
                gain.low,
                gain.high,
                margin,
                verdict,
                reason,
            )
        )
    return found


@dataclass(frozen=True)
class Bootstrap:
    unit: str
    units: int
    resamples: int
    confidence: float

    @classmethod
    def of(cls, resampled: Resampled) -> "Bootstrap":
        kind = "_".join(each.kind for each in resampled.units).replace("group_group", "crossed")
        kind = kind if resampled.sample.partners is None else kind.replace("group", "pair")
        return cls(kind, resampled.units[0].count, resampled.resamples, resampled.confidence)


@dataclass(frozen=True)
class MetricFacts:
    name: str
    higher_is_better: bool | None
    params: Mapping[str, object]

    @classmethod
    def of(cls, metric: Metric) -> "MetricFacts":
        params = {name: each for name, each in metric.params.items() if each != inf}
        return cls(metric.name, metric.direction > 0 if metric.direction else None, params)
