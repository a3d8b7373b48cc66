"""Views of predictions that describe and do not decide: small tables, and data to draw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from heldonce.core.arrays import Floats
from heldonce.core.inference.slices import Slice
from heldonce.core.prediction import Prediction
from heldonce.core.sample import Sample
from heldonce.core.views.calibration import calibration, warning
from heldonce.core.views.confusion import confusion
from heldonce.core.views.coverage import coverage
from heldonce.core.views.operating import operating_points
from heldonce.core.views.records import Drawing, Drawings, Tables
from heldonce.core.views.residuals import residual_cloud, residuals
from heldonce.core.views.thresholds import Sweep, threshold_curves
from heldonce.core.weights import weigh

MOST_MODELS = 4


@dataclass(frozen=True)
class Views:
    """`tables` and `notes` go into the result, and `drawings` into the report."""

    tables: Tables = field(default_factory=Tables)
    notes: Sequence[str] = ()
    drawings: Drawings = field(default_factory=Drawings)


def describe(
    sample: Sample,
    predictions: Mapping[str, Prediction],
    *,
    slices: Sequence[Slice] = (),
    minutes_per_flag: float | None = None,
    confidence: float = 0.95,
    seed: int = 0,
) -> Views:
    """Describe the first few models by each view that their forms of prediction allow."""
    models = dict(islice(predictions.items(), MOST_MODELS))
    if not models or len(sample.problem.classes) == 1 or (weights := _weights(sample)) is None:
        return Views()
    drawn: dict[str, dict[str, Any]] = {name: {} for name in models}
    if sample.problem.classes:
        tables = _of_classes(sample, weights, models, drawn, minutes_per_flag, confidence, seed)
    else:
        tables = Tables(
            residuals=residuals(sample, weights, models, confidence, seed),
            coverage=coverage(sample, models, slices, confidence, seed),
        )
        for name, prediction in models.items():
            if prediction.values is not None:
                drawn[name] = residual_cloud(sample.y, prediction.values, weights, seed)
    drawings = Drawings(
        len(sample),
        sample.is_weighted,
        sample.problem.costs is not None,
        minutes_per_flag,
        len(predictions) - len(models),
        [Drawing(name, **each) for name, each in drawn.items()],
    )
    return Views(tables, [warning(row) for row in tables.calibration if row.warned], drawings)


def _weights(sample: Sample) -> Floats | None:
    """Scaled to the number of rows, so that a weighted count reads like a plain one."""
    weights = weigh(sample).of_replicate(0) if len(sample) else np.zeros(0)
    total = weights.sum()
    return weights * (len(sample) / total) if total > 0 else None


def _of_classes(
    sample: Sample,
    weights: Floats,
    models: Mapping[str, Prediction],
    drawn: dict[str, dict[str, Any]],
    minutes_per_flag: float | None,
    confidence: float,
    seed: int,
) -> Tables:
    points, matrices = [], []
    for name, prediction in models.items():
        if prediction.decisions is not None:
            matrices.append(confusion(name, sample, weights, prediction.decisions))
        if not sample.problem.binary:
            continue
        sweep = Sweep.of(sample.y, weights, prediction)
        points += operating_points(name, sample, weights, prediction, sweep, minutes_per_flag)
        if sweep:
            drawn[name] |= threshold_curves(sample.problem, prediction, sweep)
    findings, diagrams = calibration(sample, weights, models, confidence, seed)
    for name, diagram in diagrams.items():
        drawn[name]["reliability"] = diagram
    return Tables(operating_points=points, calibration=findings, confusion=matrices)
