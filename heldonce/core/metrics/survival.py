"""Metrics that read the times themselves, up to the horizon. The others are those of two
classes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from heldonce.core.arrays import Floats, Integers
from heldonce.core.censoring import cox_slope
from heldonce.core.metrics.calibration import CLIP
from heldonce.core.metrics.metric import CATALOG, HIGHER, metric
from heldonce.core.sample import Sample
from heldonce.core.weights import Weights

of_order = partial(
    metric,
    "survival",
    "scores",
    HIGHER,
    range=(0, 1),
    undefined="no event comes before another row's end",
)


@of_order()
def harrell_c(s: Sample, scores: Floats, w: Weights) -> Floats:
    """Of two rows, the share in which the one whose event came first was given the higher risk."""
    return _concordance(s, scores[:, 1], w, 1.0)


@of_order()
def uno_c(s: Sample, scores: Floats, w: Weights) -> Floats:
    """The same, with each pair weighed so that the amount of censoring does not matter."""
    return _concordance(s, scores[:, 1], w, 1.0 if s.truth_weights is None else s.truth_weights**2)


def _concordance(s: Sample, risk: Floats, w: Weights, of_events: Floats | float) -> Floats:
    from heldonce.core.metrics.concordance import comparable_pairs, ordered_pairs

    if s.durations is None or not len(s):
        return np.full(w.replicates, np.nan)
    own, event = s.declared_weights(), s.y == 1
    second = np.ones(len(s)) if own is None else own.astype(float)
    first = second * event * of_events
    # A row is compared with each event of an earlier stage. A loss comes after an event at its
    # time.
    moments = np.unique(s.durations[event])
    stage = np.where(
        event,
        np.searchsorted(moments, s.durations),
        np.searchsorted(moments, s.durations, side="right"),
    )
    unit = w.unit.astype(np.int32)

    def pairs(sums: Callable[..., Floats], order: Integers) -> Floats:
        return sums(stage[order], unit[order], first[order], second[order], len(w.matrix))

    right = pairs(ordered_pairs, np.lexsort((stage, risk)))
    if len(np.unique(risk)) < len(risk):
        # Pairs of equal risk count in one of the two orders, and so as a half.
        right = (right + pairs(ordered_pairs, np.lexsort((-stage, risk)))) / 2
    every = pairs(comparable_pairs, np.argsort(-stage))
    part, whole = (np.einsum("ur,ur->r", w.matrix, each @ w.matrix) for each in (right, every))
    return np.asarray(part / whole)


def _slope(s: Sample, p: Floats, w: Weights) -> Floats:
    """The first replicate is fitted. The others move from it by their rows' influence."""
    if s.durations is None or s.problem.horizon is None or not len(s):
        return np.full(w.replicates, np.nan)
    declared, x = (
        replace(w, rows=s.declared_weights()),
        np.log(-np.log1p(-np.clip(p[:, 1], CLIP, 1 - CLIP))),
    )
    times = np.minimum(s.durations, s.problem.horizon)
    slope, influence = cox_slope(x, times, s.y == 1, declared.of_replicate(0))
    return np.asarray(slope + declared.total(influence))


def _observed_expected(s: Sample, p: Floats, w: Weights) -> Floats:
    """The Kaplan-Meier risk over the mean predicted risk, which is known for censored rows too."""
    return np.asarray(w.mean(s.y == 1) / replace(w, rows=s.declared_weights()).mean(p[:, 1]))


# In place of those for two classes. The slope is that of the risks' log cumulative hazard in
# Cox's model.
OF_TIMES = {
    name: replace(CATALOG[name], formula=formula, task="survival")
    for name, formula in (("calibration_slope", _slope), ("observed_expected", _observed_expected))
}
