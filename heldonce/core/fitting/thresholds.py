"""Choosing a threshold on predictions that the inner folds held out."""

import warnings

import numpy as np

from heldonce.core.arrays import Floats
from heldonce.core.metrics import Metric
from heldonce.core.prediction import Prediction
from heldonce.core.sample import Sample
from heldonce.core.weights import weigh
from heldonce.protocols.schema import ThresholdGoal

# A tuned threshold is sought among this many, and then among as many round the best.
CUTS_A_ROUND = 200


def choose_threshold(goal: object, scores: Floats, sample: Sample, metric: Metric) -> float:
    """Rows whose score lies above the threshold are flagged. It falls midway between two scores."""
    distinct, place = np.unique(-scores, return_inverse=True)
    distinct = -distinct
    # Cut `i` flags the rows with the `i` highest scores.
    lowest = np.nextafter(distinct[-1], -np.inf)
    cuts = np.r_[distinct[0], (distinct[:-1] + distinct[1:]) / 2, lowest]
    cuts[1:-1] = np.where(cuts[1:-1] < distinct[:-1], cuts[1:-1], distinct[1:])
    if not isinstance(goal, ThresholdGoal):
        return _best_for(metric, cuts, scores, sample)
    weights = weigh(sample).of_replicate(0)
    flagged = np.cumsum(np.bincount(place, weights))
    caught = np.cumsum(np.bincount(place, weights * (sample.y == 1)))
    if goal.recall is not None:
        return float(cuts[1 + np.argmax(caught >= goal.recall * caught[-1] * (1 - 1e-12))])
    assert goal.precision is not None
    precision = np.divide(caught, flagged, out=np.zeros(len(caught)), where=flagged > 0)
    if not (reached := precision >= goal.precision - 1e-12).any():
        warnings.warn(
            f"no threshold gave a precision of {goal.precision:g}, so the most precise was used",
            stacklevel=1,
        )
        reached = precision == precision.max()
    # Of the cuts that are precise enough, the first of those that catch the most.
    return float(cuts[1 + np.argmax(np.where(reached, caught, -1))])


def _best_for(metric: Metric, cuts: Floats, scores: Floats, sample: Sample) -> float:
    def value(at: int) -> float:
        flags = Prediction((scores > cuts[at]).astype(np.int16))
        return metric.direction * metric.value(sample, flags)

    low, high = 0, len(cuts) - 1
    while True:
        tried = np.unique(np.linspace(low, high, CUTS_A_ROUND).round().astype(int))
        best = int(np.argmax(np.nan_to_num([value(at) for at in tried], nan=-np.inf)))
        if len(tried) > high - low:
            return float(cuts[tried[best]])
        low, high = tried[max(best - 1, 0)], tried[min(best + 1, len(tried) - 1)]
