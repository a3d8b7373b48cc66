"""Intervals and a verdict for predictions that were made anywhere."""

from collections.abc import Mapping, Sequence
from typing import Any

from heldonce.api.compare_columns import Columns, columns_from
from heldonce.api.compare_sample import prepared
from heldonce.api.compare_settings import Settings, checked
from heldonce.api.gate import enforce
from heldonce.core.comparison import Comparison, bootstrap_facts, comparisons, scores
from heldonce.core.decision import overall
from heldonce.core.floors import loss_autocorrelation, sizes
from heldonce.core.intervals import Resampled
from heldonce.core.metrics import Metric
from heldonce.core.prediction import Prediction
from heldonce.core.sample import Sample
from heldonce.core.slices import slices_of, within
from heldonce.protocols.schema import Rule
from heldonce.report.sentences import conclusion
from heldonce.results import Result, as_json, envelope

SET = "all"


def compare(
    y: Any,
    models: Mapping[str, Any],
    *,
    metric: str | Mapping[str, Any],
    baseline: str | None = None,
    also: Sequence[str | Mapping[str, Any]] = (),
    positive: object = None,
    groups: Any = None,
    time: Any = None,
    time_format: str | None = None,
    weights: Any = None,
    slices: Mapping[str, Any] | None = None,
    aggregate: str = "rows",
    costs: tuple[float, float] | Mapping[str, Any] | None = None,
    priors: Mapping[Any, float] | None = None,
    threshold: float | None = None,
    interval: Mapping[str, Any] | None = None,
    severity: Mapping[str, float] | None = None,
    margin: float = 0.0,
    confidence: float = 0.95,
    resamples: int = 2000,
    seed: int = 0,
    gate: bool = False,
    track: bool = False,
) -> Result:
    """Score each model's predictions, and judge the others' gain over the baseline.

    `y` holds the true labels or values, and is None for per-item scores, losses or error kinds.
    `models` maps a name to labels, to the positive class's probability or score, to a column a
    class, or to values. The first model is the default baseline. Arrays are matched by position.

    `groups` and `time` say which rows are not independent. A challenger passes when its whole
    interval lies above `margin`; a negative margin tests non-inferiority. `gate=True` raises an
    error unless all pass, and `track=True` logs the result to MLflow.
    """
    columns = columns_from(
        y, models, interval=interval, groups=groups, time=time, weights=weights, slices=slices
    )
    settings = {
        "metric": metric,
        "baseline": baseline,
        "also": also,
        "positive": positive,
        "time_format": time_format,
        "aggregate": aggregate,
        "costs": costs,
        "priors": priors,
        "threshold": threshold,
        "severity": severity,
        "margin": margin,
        "confidence": confidence,
        "resamples": resamples,
        "seed": seed,
        "gate": gate,
        "track": track,
    }
    return compare_columns("compare", columns, *checked(settings, list(columns.models)))


def compare_columns(name: str, columns: Columns, settings: Settings, rule: Rule) -> Result:
    (sample, predictions, metrics), tallies = prepared(columns, settings)
    slices = [
        ({column: value}, rows)
        for column, values in columns.slices.items()
        for value, rows in slices_of(column, values)
    ]

    def resampled(part: Sample, models: Mapping[str, Prediction]) -> Resampled:
        return Resampled(
            part, models, resamples=rule.resamples, confidence=rule.confidence, seed=settings.seed
        )

    whole = resampled(sample, predictions)
    found = scores(whole, metrics, SET)
    for label, rows in slices:
        models = {model: prediction.take(rows) for model, prediction in predictions.items()}
        found += scores(resampled(within(sample, rows), models), metrics, SET, label)
    parts = envelope(
        "compare",
        name,
        positive=sample.problem.classes[1] if sample.problem.binary else None,
        scores=found,
        tallies=tallies or None,
        bootstrap=bootstrap_facts(whole),
        **_judged(whole, metrics[0], rule),
    )
    if settings.track:
        from heldonce.api.tracking import track  # imports MLflow

        parts = track(parts)
    result = Result(parts)
    if settings.gate:
        enforce(result)
    return result


def _judged(whole: Resampled, metric: Metric, rule: Rule) -> dict[str, Any]:
    challengers = [name for name in whole.predictions if name != rule.baseline]
    if not challengers:
        return {}
    found = comparisons(whole, metric, challengers, rule.baseline, rule.margin)
    return {
        "notes": _warnings(whole, metric, challengers, rule.baseline) or None,
        "comparisons": found,
        "conditions": [_condition(each, several=len(found) > 1) for each in found],
        "verdict": overall(each.verdict for each in found),
        "conclusion": conclusion(as_json(found), rule.confidence),
    }


def _condition(comparison: Comparison, *, several: bool) -> dict[str, Any]:
    return {
        "kind": "gain",
        "metric": comparison.metric,
        "slice": None,
        "verdict": comparison.verdict,
        "reason": f"{comparison.challenger}: " * several + comparison.reason,
    }


def _warnings(
    whole: Resampled, metric: Metric, challengers: Sequence[str], baseline: str
) -> list[str]:
    """For data that is above the floors, but not by much."""
    sample, models = whole.sample, whole.predictions
    dependence = max(loss_autocorrelation(sample, models[m], models[baseline]) for m in challengers)
    small = [size for size in sizes(sample, metric, dependence) if size.small]
    if not small or any(size.too_small for size in small):
        return []
    return [f"The data has {'; '.join(map(str, small))}. Treat a close verdict with care."]
