"""Runs that gave no answer, or one that is no label. Leaving them out would flatter their model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from heldonce.core.problem import Problem
from heldonce.core.ready_made import holds_labels
from heldonce.errors import DataError, counted

FAILED = (
    "Leaving failed runs out would flatter the model, so say what one scores, as with `--failed 0`."
)
OTHER = "another label"
# Beyond this share, unknown labels are more likely another spelling of the known ones.
MOST_UNKNOWN = 0.1


def with_failed(table: pd.DataFrame, value: Any) -> pd.DataFrame:
    if not table.isna().any(axis=None):
        return table
    return table.astype(object).where(table.notna(), value).infer_objects()


@contextmanager
def failed_runs() -> Iterator[None]:
    """Replace the usual advice on a blank prediction, which is to remove its row."""
    try:
        yield
    except DataError as error:
        raise DataError(str(error).replace("Fill or remove those rows.", FAILED)) from None


def with_other_labels(
    models: dict[str, pd.DataFrame], problem: Problem
) -> tuple[dict[str, pd.DataFrame], Problem, list[str]]:
    """Give the few predicted labels that the truth lacks one decision, which is always wrong."""
    notes, models = [], dict(models)
    for name, table in models.items():
        if problem.costs is None and holds_labels(table, problem):
            column = table.iloc[:, 0]
            unknown = (problem.codes(column) < 0) & column.notna().to_numpy()
            if 0 < unknown.mean() <= MOST_UNKNOWN:
                models[name] = column.astype(object).mask(unknown, OTHER).to_frame()
                rows = counted(int(unknown.sum()), "row")
                notes.append(
                    f"`{name}` gives a label that the target lacks in {rows}, which count as wrong."
                )
    if notes:
        costs = 1 - np.eye(len(problem.classes), len(problem.classes) + 1)
        problem = replace(problem, extra_decisions=(OTHER,), costs=costs)
    return models, problem, notes
