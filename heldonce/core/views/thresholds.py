"""What a score flags at each threshold: the ROC, precision-recall and cost curves."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from heldonce.core.arrays import Floats, Integers
from heldonce.core.prediction import Prediction
from heldonce.core.problem import Problem
from heldonce.core.views.binning import points

MOST_POINTS = 200


@dataclass(frozen=True, eq=False)
class Sweep:
    """The weight flagged when each distinct score, from the highest down, is the lowest flagged."""

    scores: Floats
    caught: Floats
    false_alarms: Floats

    @classmethod
    def of(cls, y: Integers, weights: Floats, prediction: Prediction) -> "Sweep | None":
        """None unless there are both classes, and scores that differ."""
        if not prediction.offers("scores"):
            return None
        # Decisions are made from probabilities, so thresholds are on their scale where possible.
        score = prediction.get("scores" if prediction.probabilities is None else "probabilities")
        kept = np.flatnonzero(weights > 0)
        order = kept[np.argsort(-score[kept, 1])]
        ranked, positive = score[order, 1], y[order] == 1
        last = np.flatnonzero(np.append(ranked[1:] != ranked[:-1], True))
        caught, false = (np.cumsum(weights[order] * side)[last] for side in (positive, ~positive))
        return (
            cls(ranked[last], caught, false) if len(last) > 1 and caught[-1] * false[-1] else None
        )

    def above(self, thresholds: Floats) -> tuple[Floats, Floats]:
        reached = np.searchsorted(-self.scores, -thresholds)
        return np.append(0, self.caught)[reached], np.append(0, self.false_alarms)[reached]


def own_threshold(problem: Problem, prediction: Prediction) -> float | None:
    """The threshold that the costs imply, if the model's decisions are the ones that it gives."""
    threshold, probabilities = problem.threshold, prediction.probabilities
    if threshold is None or probabilities is None or prediction.decisions is None:
        return None
    return (
        threshold if np.array_equal(problem.decide(probabilities), prediction.decisions) else None
    )


def threshold_curves(problem: Problem, prediction: Prediction, sweep: Sweep) -> dict[str, Any]:
    positives, negatives = sweep.caught[-1], sweep.false_alarms[-1]
    recall = sweep.caught / positives
    precision = sweep.caught / (sweep.caught + sweep.false_alarms)
    return {
        "probabilities": prediction.probabilities is not None,
        "positive_share": float(positives / (positives + negatives)),
        "roc": [[0.0, 0.0], *_thinned(sweep.false_alarms / negatives, recall)],
        "precision_recall": _thinned(recall, precision),
        "cost": _cost(problem, sweep, unit_range=prediction.probabilities is not None),
        "net_benefit": () if prediction.probabilities is None else _decision_curve(sweep),
    }


def _decision_curve(sweep: Sweep) -> list[list[float]]:
    """Net benefit: the cases caught a row, less the false alarms at the odds of the threshold."""
    thresholds = np.union1d(np.linspace(0, 0.99, 100), np.geomspace(1e-4, 0.1, 30))
    caught, false = sweep.above(thresholds)
    whole = sweep.caught[-1] + sweep.false_alarms[-1]
    return points(thresholds, (caught - false * thresholds / (1 - thresholds)) / whole)


def _thinned(x: Floats, y: Floats) -> list[list[float]]:
    """Points at even distances along the curve, so that its steep parts keep their shape."""
    if len(x) <= MOST_POINTS:
        return points(x, y)
    along = np.append(0, np.cumsum(np.abs(np.diff(x)) + np.abs(np.diff(y))))
    kept = np.unique(np.searchsorted(along, np.linspace(0, along[-1], MOST_POINTS)))
    return points(x[kept], y[kept])


def _cost(problem: Problem, sweep: Sweep, *, unit_range: bool) -> list[list[float]]:
    low, high = (0, 1) if unit_range else (sweep.scores[-1], sweep.scores[0])
    # An even grid alone would step over the scores of a rare class.
    crowded = sweep.scores[np.linspace(0, len(sweep.scores) - 1, MOST_POINTS // 2).astype(int)]
    thresholds = np.union1d(np.linspace(low, high, MOST_POINTS // 2 + 1), crowded)
    caught, false = sweep.above(thresholds)
    positives, negatives, costs = sweep.caught[-1], sweep.false_alarms[-1], problem.cost_matrix
    total = costs[1, 1] * caught + costs[1, 0] * (positives - caught)
    total += costs[0, 1] * false + costs[0, 0] * (negatives - false)
    return points(thresholds, total / (positives + negatives))
