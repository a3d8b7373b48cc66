"""Columns of predictions that were made elsewhere, read in the one way that they can be meant."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from heldonce.core.arrays import Floats, Integers
from heldonce.core.inference.slices import told_apart
from heldonce.core.metrics import Metric
from heldonce.core.prediction import Prediction, two_columns
from heldonce.core.problem import Problem, label_key
from heldonce.errors import DataError, SettingError, counted, listed

# Single precision can put a probability this far outside [0, 1].
OVERSHOOT = 1e-6


def prediction_from(
    name: str,
    columns: pd.DataFrame,
    problem: Problem,
    *,
    threshold: float | None = None,
    bounds: pd.DataFrame | None = None,
) -> Prediction:
    """The values say what the columns are, so read a whole table and then `take` its parts.

    The index holds the row numbers that messages quote.
    """
    what = f"`{name}`"
    if threshold is not None and (not problem.binary or holds_labels(columns, problem)):
        raise SettingError(
            "threshold",
            f"has no effect on {what}: it cuts a score for one of two classes. Remove it.",
        )
    if not problem.classes:
        if columns.shape[1] != 1:
            raise DataError(f"{what} has {columns.shape[1]} columns. Give one, of its values.")
        return Prediction(values=numbers(what, columns)[:, 0], bounds=_bounds(what, bounds))
    if bounds is not None:
        raise SettingError("interval", f"is for regression, and {what} classifies. Remove it.")
    if holds_labels(columns, problem):
        return _from_labels(what, columns.iloc[:, 0], problem)
    if columns.shape[1] == 1:
        found = _from_positive(numbers(what, columns)[:, 0])
    else:
        found = _from_classes(what, columns, problem)
    return _decided(what, found, problem, threshold)


def holds_labels(columns: pd.DataFrame, problem: Problem) -> bool:
    if not problem.classes or columns.shape[1] != 1:
        return False
    column = columns.iloc[:, 0]
    if not problem.binary:
        return True
    # The first rows settle most columns, and spare a pass over millions of distinct scores.
    for part in (column.iloc[:100].dropna(), column.dropna()):
        distinct = pd.Series(part.unique())
        if len(distinct) > 2 * len(problem.decisions) or (problem.codes(distinct) < 0).any():
            return bool(len(distinct) and _as_numbers(distinct).isna().mean() >= 0.5)
    return True


def numbers(what: str, columns: pd.DataFrame) -> Floats:
    """Finite numbers, a column each."""
    found = np.empty(columns.shape, order="F")
    for position in range(columns.shape[1]):
        found[:, position] = _as_numbers(columns.iloc[:, position]).to_numpy(float, na_value=np.nan)
    if not np.isfinite(found).all():
        text = np.isnan(found) & columns.notna().to_numpy()
        if text.any():
            raise DataError(
                f"{what} is not a number in {which_rows(columns, text.any(axis=1))}: "
                f"{listed(pd.unique(columns.to_numpy()[text]))}. Correct those values."
            )
        rows = which_rows(columns, ~np.isfinite(found).all(axis=1))
        raise DataError(f"{what} is missing or infinite in {rows}. Fill or remove those rows.")
    return found


def require_graded(name: str, prediction: Prediction, metric: Metric) -> None:
    """Refuse labels under a log loss, where their few errors are so dear that any model wins."""
    said = prediction.probabilities
    if "log_loss" in metric.name and said is not None and np.isin(said, (0, 1)).mean() > 0.9:
        raise DataError(
            f"The baseline `{name}` holds little but 0 and 1, so almost any model would beat it in "
            f"{metric.name}. Give its probabilities, or decide by a metric such as `accuracy`."
        )


def which_rows(table: pd.DataFrame | pd.Series, chosen: Any) -> str:
    rows = table.index[np.asarray(chosen)]
    return f"{counted(len(rows), 'row')} (row{'s' * (len(rows) > 1)} {listed(rows[:6])})"


def _as_numbers(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "biuf":
        return column
    return pd.to_numeric(column.astype(object), errors="coerce")


def _bounds(what: str, bounds: pd.DataFrame | None) -> Floats | None:
    if bounds is None:
        return None
    found = numbers(f"The interval of {what}", bounds)
    if (crossed := found[:, 0] > found[:, 1]).any():
        raise DataError(
            f"The interval of {what} has its low end above its high end in "
            f"{which_rows(bounds, crossed)}. Name the low column first, or correct those rows."
        )
    return found


def _from_labels(what: str, column: pd.Series, problem: Problem) -> Prediction:
    if (blank := column.isna()).any():
        rows = which_rows(column, blank)
        raise DataError(f"{what} is missing in {rows}. Fill or remove those rows.")
    decisions = problem.codes(column)
    if (unknown := decisions < 0).any():
        raise DataError(
            f"{what} predicts a label that the target lacks in {which_rows(column, unknown)}: "
            f"{listed(column[unknown].unique()[:6])}. Use the labels {listed(problem.decisions)}, "
            "or give a column of probabilities for each class."
        )
    keys = [label_key(label) for label in problem.classes]
    if keys == ["1", "0"] and column.dtype.kind == "f":
        raise DataError(
            f"{what} holds only 0.0 and 1.0, and the positive class is 0: as labels and as "
            "probabilities they say opposite things. Write labels as whole numbers, or give a "
            "column of probabilities for each class."
        )
    if keys == ["0", "1"] and decisions.max(initial=0) < 2:
        # Both readings agree, and a fully grown tree does give such probabilities.
        return Prediction(decisions, two_columns(decisions))
    return Prediction(decisions)


def within_unit_range(values: Floats) -> bool:
    return bool(values.min(initial=0) >= -OVERSHOOT and values.max(initial=1) <= 1 + OVERSHOOT)


def _from_positive(values: Floats) -> Prediction:
    if within_unit_range(values):
        return Prediction(probabilities=two_columns(np.clip(values, 0, 1, out=values)))
    return Prediction(scores=two_columns(values, total=0))


def _from_classes(what: str, columns: pd.DataFrame, problem: Problem) -> Prediction:
    values = numbers(what, columns.iloc[:, class_order(what, list(columns.columns), problem)])
    if not within_unit_range(values):
        # Of two logits, only the difference says which class is likelier.
        return Prediction(
            scores=two_columns(values[:, 1] - values[:, 0], total=0) if problem.binary else values
        )
    totals = values.sum(axis=1)
    rounding = min(0.005 * values.shape[1], 0.05) + 1e-9
    if (off := np.abs(totals - 1) > rounding).any():
        raise DataError(
            f"The probabilities of {what} do not add up to 1 in {which_rows(columns, off)}; the "
            f"first adds up to {totals[off][0]:g}. Give each class's probability, a column each."
        )
    return Prediction(probabilities=np.clip(values, 0, 1, out=values))


def class_order(what: str, names: list[Any], problem: Problem) -> list[int]:
    """Each class's column. Names may share a prefix or suffix, as `old_cat` and `old_dog` do."""
    texts, wanted = [str(name) for name in names], [label_key(c) for c in problem.classes]
    prefix, suffix = _shared(texts), _shared([text[::-1] for text in texts])
    for start in range(prefix + 1):
        for end in range(suffix + 1):
            keys = [label_key(text[start : len(text) - end]) for text in texts]
            if sorted(keys) == sorted(wanted):
                return [keys.index(key) for key in wanted]
    raise DataError(
        f"The columns of {what} ({listed(texts)}) are not named after the target's "
        f"{len(wanted)} classes ({listed(problem.classes)}). Give one column a class, named as "
        "the class is; a shared prefix or suffix is allowed."
    )


def _shared(texts: list[str]) -> int:
    """How many leading characters all texts have in common."""
    differ = [len(set(letters)) > 1 for letters in zip(*texts, strict=False)]
    return [*differ, True].index(True)


def _decided(what: str, found: Prediction, problem: Problem, threshold: float | None) -> Prediction:
    if threshold is not None:
        if found.probabilities is not None and not 0 <= threshold <= 1:
            raise SettingError(
                "threshold", f"is {threshold:g}, and {what} gives probabilities. Keep it in 0 to 1."
            )
        return replace(found, decisions=(found.get("scores")[:, 1] > threshold).astype(np.int16))
    if found.probabilities is not None:
        return replace(found, decisions=problem.decide(found.probabilities))
    if not problem.binary and problem.costs is None:
        return replace(found, decisions=found.get("scores").argmax(axis=1).astype(np.int16))
    return found


def distinct_values(column: pd.Series, role: str) -> tuple[Integers, pd.Index]:
    if role == "group" and column.dtype.kind == "f":
        told_apart(column)  # refuses ids that were rounded
    index, distinct = pd.factorize(column, sort=True)
    blank = index < 0
    if distinct.dtype.kind == "O":
        blank |= np.append(distinct.astype(str).str.strip() == "", True)[index]
    if blank.any():
        raise DataError(
            f"The {role} `{column.name}` is blank in {which_rows(column, blank)}. "
            "Fill or remove those rows."
        )
    return index, distinct
