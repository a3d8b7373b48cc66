"""Metrics of how scores rank the rows. More than two classes: one against the rest, macro mean."""

from functools import partial

import numpy as np

from heldonce.core.arrays import Floats, Mask
from heldonce.core.metrics.metric import HIGHER, LOWER, metric
from heldonce.core.sample import Sample
from heldonce.core.weights import Weights

_NO_ROWS = "a class has no rows"
of_scores = partial(metric, "classification", "scores", HIGHER, range=(0, 1), undefined=_NO_ROWS)


@of_scores()
def roc_auc(s: Sample, scores: Floats, w: Weights) -> Floats:
    return _macro(s, scores, w, precision=False)


@of_scores()
def average_precision(s: Sample, scores: Floats, w: Weights) -> Floats:
    return _macro(s, scores, w, precision=True)


@metric("classification", "scores", LOWER, range=(0, 1), undefined=_NO_ROWS, binary_only=True)
def eer(s: Sample, scores: Floats, w: Weights) -> Floats:
    """The equal error rate: where the ROC curve has as many misses as false alarms."""
    negatives, positives = w.tally(s.y, 2)
    line = [1 / positives, 1 / negatives, np.ones(w.replicates)]
    return np.where(positives > 0, _crossing(s, scores, w, line)[1] / negatives, np.nan)


@of_scores(params={"fpr": None}, binary_only=True)
def recall_at_fpr(s: Sample, scores: Floats, w: Weights, fpr: float) -> Floats:
    negatives, positives = w.tally(s.y, 2)
    # Where the curve rises straight up at that rate, its top counts.
    line = [0 * positives, np.ones(w.replicates), fpr * negatives * (1 + 1e-12)]
    return np.where(negatives > 0, _crossing(s, scores, w, line)[0] / positives, np.nan)


@of_scores(params={"share": None}, binary_only=True)
def precision_at_top(s: Sample, scores: Floats, w: Weights, share: float) -> Floats:
    """Rows that tie at the cut are shared in proportion."""
    top = share * w.total()
    return np.asarray(_crossing(s, scores, w, [np.ones_like(top), np.ones_like(top), top])[0] / top)


def _macro(s: Sample, scores: Floats, w: Weights, *, precision: bool) -> Floats:
    # Importing numba takes a third of a second, which other metrics need not pay.
    from heldonce.core.metrics.sweep import sweep

    labels = [1] if s.problem.binary else range(scores.shape[1])
    areas = [sweep(*_ranked(s.y == label, scores[:, label], w), precision) for label in labels]
    return np.asarray(np.mean(areas, axis=0))


def _crossing(s: Sample, scores: Floats, w: Weights, line: list[Floats]) -> Floats:
    from heldonce.core.metrics.sweep import crossing

    return crossing(*_ranked(s.y == 1, scores[:, 1], w), np.nan_to_num(np.array(line), posinf=0))


def _ranked(positive: Mask, score: Floats, w: Weights) -> tuple[Floats, ...]:
    """Return the rows in falling order of score, as the compiled passes take them."""
    order = np.argsort(score)[::-1]
    ranked = np.sort(score)[::-1]  # faster than gathering, once the rows outgrow the cache
    return (
        positive[order],
        np.append(ranked[1:] != ranked[:-1], True),
        w.unit[order].astype(np.int32),
        np.empty(0, np.int32) if w.partner is None else w.partner[order].astype(np.int32),
        np.empty(0) if w.rows is None else w.rows[order].astype(float),
        np.ascontiguousarray(w.matrix if w.counts is None else w.counts),
    )
