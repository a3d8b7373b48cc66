"""Views of predictions that describe and do not decide: small tables, and data to draw."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from heldonce.core.arrays import Floats
from heldonce.core.inference.slices import Slice
from heldonce.core.kind import Drawn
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


@dataclass(frozen=True, eq=False)
class Subject:
    """The models to describe on some rows. The `weights` add up to the number of rows."""

    sample: Sample
    weights: Floats
    models: Mapping[str, Prediction]
    slices: Sequence[Slice]
    minutes_per_flag: float | None
    confidence: float
    seed: int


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
    if not models or (weights := _weights(sample)) is None:
        return Views()
    subject = Subject(sample, weights, models, slices, minutes_per_flag, confidence, seed)
    tables, drawn = sample.kind.views(subject)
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


def of_values(s: Subject) -> tuple[Tables, Drawn]:
    tables = Tables(
        residuals=residuals(s.sample, s.weights, s.models, s.confidence, s.seed),
        coverage=coverage(s.sample, s.models, s.slices, s.confidence, s.seed),
    )
    return tables, {
        name: {} if e.values is None else residual_cloud(s.sample.y, e.values, s.weights, s.seed)
        for name, e in s.models.items()
    }


def of_classes(s: Subject, class_name: Callable[[int], str]) -> tuple[Tables, Drawn]:
    sample, weights, points, matrices = s.sample, s.weights, [], []
    drawn: Drawn = {name: {} for name in s.models}
    for name, prediction in s.models.items():
        if prediction.decisions is not None:
            matrices.append(confusion(name, sample, weights, prediction.decisions))
        if not sample.problem.binary:
            continue
        sweep = Sweep.of(sample.y, weights, prediction)
        points += operating_points(name, sample, weights, prediction, sweep, s.minutes_per_flag)
        if sweep:
            drawn[name] |= threshold_curves(sample.problem, prediction, sweep)
    findings, diagrams = calibration(sample, weights, s.models, class_name, s.confidence, s.seed)
    for name, diagram in diagrams.items():
        drawn[name]["reliability"] = diagram
    return Tables(operating_points=points, calibration=findings, confusion=matrices), drawn
