"""Metrics of how scores rank the rows. More than two classes: one against the rest, macro mean."""

from functools import partial

import numpy as np

from heldonce.core.arrays import Floats, Mask
from heldonce.core.metrics.metric import HIGHER, metric
from heldonce.core.sample import Sample
from heldonce.core.weights import Weights

of_scores = partial(
    metric, "classification", "scores", HIGHER, range=(0, 1), undefined="a class has no rows"
)


@of_scores()
def roc_auc(s: Sample, scores: Floats, w: Weights) -> Floats:
    return _macro(s, scores, w, precision=False)


@of_scores()
def average_precision(s: Sample, scores: Floats, w: Weights) -> Floats:
    return _macro(s, scores, w, precision=True)


def _macro(s: Sample, scores: Floats, w: Weights, *, precision: bool) -> Floats:
    labels = [1] if s.problem.binary else range(scores.shape[1])
    areas = [_area(s.y == label, scores[:, label], w, precision) for label in labels]
    return np.asarray(np.mean(areas, axis=0))


def _area(positive: Mask, score: Floats, w: Weights, precision: bool) -> Floats:
    # Importing numba takes a third of a second, which other metrics need not pay.
    from heldonce.core.metrics.sweep import sweep

    order = np.argsort(score)[::-1]
    ranked = np.sort(score)[::-1]  # faster than gathering, once the rows outgrow the cache
    ends_tie = np.append(ranked[1:] != ranked[:-1], True)
    return np.asarray(
        sweep(
            positive[order],
            ends_tie,
            w.unit[order].astype(np.int32),
            np.empty(0) if w.rows is None else w.rows[order].astype(float),
            np.ascontiguousarray(w.matrix if w.counts is None else w.counts),
            precision,
        )
    )
