"""Importing a family's module registers its metrics."""

from heldonce.core.metrics import (
    calibration,
    decisions,
    discrimination,
    forecasts,
    probabilities,
    retrieval,
    survival,
    values,
)
from heldonce.core.metrics.lookup import metric_for
from heldonce.core.metrics.metric import CATALOG, Metric

__all__ = [
    "CATALOG",
    "Metric",
    "calibration",
    "decisions",
    "discrimination",
    "forecasts",
    "metric_for",
    "probabilities",
    "retrieval",
    "survival",
    "values",
]
