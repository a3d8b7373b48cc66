"""Simulated tables and small protocols."""

import numpy as np
import pandas as pd

from heldonce import Protocol
from heldonce.core.dataset import build_dataset, reading_of
from heldonce.core.tables.cells import tidy

LINEAR = {"estimator": "sklearn.linear_model.LogisticRegression"}
TREE = {"estimator": "sklearn.tree.DecisionTreeClassifier", "params": {"max_depth": 2}}


def patients(rows=400, seed=0, first=0):
    """Five visits a patient, ten visits a day; `x1` and `x2` carry the signal."""
    rng = np.random.default_rng(seed)
    number = np.arange(first, first + rows)
    x1, x2, x3 = rng.normal(size=(3, rows))
    return pd.DataFrame(
        {
            "visit": number,
            "patient": [f"p{each:04}" for each in first + rng.permutation(rows) // 5],
            "day": pd.Timestamp("2025-01-01") + pd.to_timedelta(number // 10, "D"),
            "x1": x1,
            "x2": x2,
            "x3": x3,
            "ward": rng.choice(["north", "south", "east"], rows),
            "y": (x1 + x2 + rng.logistic(size=rows) > 0.3).astype(int),
        }
    )


def keys(**changes):
    base = {
        "version": 1,
        "task": "classification",
        "target": "y",
        "metric": "log_loss",
        "cv": {"outer": 3, "inner": 2, "repeats": 1},
        "candidates": {"linear": LINEAR},
    }
    return {key: value for key, value in (base | changes).items() if value is not None}


def protocol(**changes):
    return Protocol(**keys(**changes))


def table(spec, frame):
    return tidy(frame, reading_of(spec))


def dataset(spec, frame):
    return build_dataset(spec, table(spec, frame))
