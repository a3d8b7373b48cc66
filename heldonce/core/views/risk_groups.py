"""Rows grouped by their predicted risk, with what happened to each group."""

from dataclasses import replace

import numpy as np

from heldonce.core.censoring import kaplan_meier
from heldonce.core.inference.intervals import Resampled
from heldonce.core.metrics import CATALOG
from heldonce.core.prediction import Prediction
from heldonce.core.views.binning import equal_bins, points
from heldonce.core.views.describe import Subject
from heldonce.core.views.records import Points, RiskGroup

MOST_GROUPS, ROWS_A_GROUP, STEPS, RESAMPLES = 4, 50, 60, 500
_SHARE = replace(CATALOG["mean_loss"], range=(0, 1), undefined="no row was followed that long")


def risk_groups(s: Subject, model: str) -> tuple[list[RiskGroup], list[Points]]:
    """Return the groups, the lowest risk first, and each one's Kaplan-Meier curve."""
    prediction, sample, at = s.models[model], s.sample, s.sample.problem.horizon
    assert sample.durations is not None and at is not None
    if not prediction.offers("scores"):
        return [], []
    risks, own = prediction.probabilities, sample.declared_weights()
    score = prediction.get("scores")[:, 1] if risks is None else risks[:, 1]
    own = np.ones(len(sample)) if own is None else own
    parts = equal_bins(score, own, int(np.clip(len(sample) // ROWS_A_GROUP, 2, MOST_GROUPS)))
    groups, curves = [], list[Points]()
    for number, rows in enumerate(parts if parts[1:] else (), 1):
        part, times = sample.take(rows), sample.durations[rows]
        happened = {model: Prediction(values=part.y.astype(float))}
        resampled = Resampled(
            part, happened, resamples=RESAMPLES, confidence=s.confidence, seed=s.seed
        )
        observed = resampled.score(_SHARE, model)
        predicted = None if risks is None else float(np.average(score[rows], weights=own[rows]))
        groups.append(RiskGroup(model, number, len(rows), int(part.y.sum()), predicted, observed))
        grid = np.linspace(0, at, STEPS + 1)
        grid = grid[grid <= times.max()]
        curves.append(points(grid, kaplan_meier(times, part.y == 1, own[rows], grid)))
    return groups, curves
