"""Runs that gave no answer, or one that is no label. Leaving them out would flatter their model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from heldonce.core.problem import Problem
from heldonce.core.ready_made import holds_labels
from heldonce.errors import DataError, SettingError, counted

FAILED = (
    "Leaving failed runs out would flatter the model, so say with `--failed` what one scores: 0 "
    "for a wrong answer, or the worst value for a loss."
)
# The value of `failed` which says that the models' numbers of runs differ by design.
NONE_FAILED = "none"
OTHER = "another label"
# Beyond this share, unknown labels are more likely another spelling of the known ones.
MOST_UNKNOWN = 0.1


def with_failed(name: str, table: pd.DataFrame, value: Any, direction: int) -> pd.DataFrame:
    """Give blank scores their value. `direction` is 0 where they name kinds of error."""
    if value == NONE_FAILED:
        return table
    if direction:
        require_no_reward(name, table, value, direction)
    return table.astype(object).where(table.notna(), value).infer_objects()


def require_no_reward(name: str, table: pd.DataFrame, value: Any, direction: int) -> None:
    if isinstance(value, str):
        raise SettingError("failed", f"`{value}` is no score. Give a number.")
    mean = np.nanmean(table.apply(pd.to_numeric, errors="coerce").to_numpy(float))
    if direction * (value - mean) > 0:
        raise SettingError(
            "failed",
            f"{value:g} is better than the mean of `{name}` ({mean:.3g}), so failing would pay. "
            f"Give the {'lowest score' if direction > 0 else 'highest loss'} that a run can get.",
        )


def failed_note(name: str, runs: int, value: Any) -> list[str]:
    return [f"`{name}` has {counted(runs, 'failed run')}, scored as {value}."] * bool(runs)


@contextmanager
def failed_runs(*, scorable: bool = True) -> Iterator[None]:
    """Replace the usual advice on a blank prediction, which is to remove its row.

    A missing probability or amount has no score of its own, and so is not `scorable`.
    """
    other = "Leaving those out would flatter the model. Fill in what production would answer there."
    try:
        yield
    except DataError as error:
        advice = FAILED if scorable else other
        raise DataError(str(error).replace("Fill or remove those rows.", advice)) from None


def with_other_labels(
    models: dict[str, pd.DataFrame], problem: Problem, failed: Any
) -> tuple[dict[str, pd.DataFrame], Problem, list[str]]:
    """Give one decision, which is always wrong, to the few predicted labels that the truth lacks.

    Blank labels get it too, if a failed run scores 0.
    """
    notes, models = [], dict(models)
    for name, table in models.items():
        if problem.costs is not None or not holds_labels(table, problem):
            continue
        column = table.iloc[:, 0]
        blank = column.isna().to_numpy()
        unknown = (problem.codes(column) < 0) & ~blank
        unknown &= unknown.mean() <= MOST_UNKNOWN
        if unknown.any():
            rows = counted(int(unknown.sum()), "row")
            notes.append(
                f"`{name}` gives a label that the target lacks in {rows}, which count as wrong."
            )
        if failed == 0:
            notes += failed_note(name, int(blank.sum()), "wrong")
            unknown |= blank
        if unknown.any():
            models[name] = column.astype(object).mask(unknown, OTHER).to_frame()
    if notes:
        costs = 1 - np.eye(len(problem.classes), len(problem.classes) + 1)
        problem = replace(problem, extra_decisions=(OTHER,), costs=costs)
    return models, problem, notes
