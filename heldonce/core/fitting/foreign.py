"""A model that was fitted elsewhere: the inputs that it wants, and what its output means."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from heldonce.core.outputs import Classes, by_class, finite
from heldonce.core.prediction import Form, Prediction, two_columns
from heldonce.core.problem import Problem, label_key
from heldonce.core.ready_made import class_order, within_unit_range
from heldonce.core.tables.column import Column
from heldonce.core.text import TEXT
from heldonce.errors import DataError, Key, SettingError, listed


@dataclass(frozen=True, eq=False)
class Foreign:
    """What a model and its MLflow folder say about it. It has an `estimator` or else `predict`."""

    estimator: Any = None
    predict: Callable[[Any], Any] | None = None
    # What `predict` gives, and for which classes, where the model says so.
    form: Form | None = None
    classes: Sequence[Any] | None = None
    names: Sequence[Any] | None = None
    # By position among the inputs: the signature's dtypes, and the categories that it knows.
    dtypes: Mapping[int, Any] = field(default_factory=dict)
    known: Mapping[int, Sequence[Any]] = field(default_factory=dict)
    # The positions that a booster wants as `category`; None for any other model.
    categorical: Sequence[int] | None = None
    # The dtype of the one array that it takes in place of a frame.
    tensor: Any = None


def inputs_for(model: Foreign, frame: pd.DataFrame, columns: Sequence[Column], key: Key) -> Any:
    """Give the columns the names and types that the model was fitted on."""
    found, categorical = {}, model.categorical
    own = [at for at, column in enumerate(columns) if frame[column.name].dtype == "category"]
    if categorical is not None and own and len(own) == len(categorical) and own != categorical:
        categorical = None  # LightGBM does not say which categories were ordered; the source does
    for at, column in enumerate(columns):
        values = frame[column.name].reset_index(drop=True)
        if categorical is not None and at in categorical:
            values = values.astype("category")
            if at in model.known:
                values = values.cat.set_categories(model.known[at])
        elif categorical is not None and values.dtype.kind == "O":
            values = pd.to_numeric(values.astype(object))
        elif at in model.dtypes and at not in model.known:
            values = _as_signed(values, model.dtypes[at], model.estimator is None, key)
        found[at] = values
    labels = model.names or [column.label for column in columns]
    inputs = pd.DataFrame(found, copy=False).set_axis(list(labels), axis=1)
    return inputs if model.tensor is None else inputs.to_numpy(model.tensor)


def _as_signed(values: pd.Series, dtype: Any, enforced: bool, key: Key) -> pd.Series:
    """Cast a column to its type in the signature. Only MLflow's own wrapper has `enforced` it."""
    is_category = isinstance(values.dtype, pd.CategoricalDtype)
    if is_category and not enforced:
        return values
    values = values.astype(object).infer_objects() if is_category else values
    if dtype.kind == "O":
        if values.dtype.kind == "O":
            return values
        return Column(str(values.name), TEXT, str(TEXT), holds_text=True).read(values)
    if dtype.kind == "M" and values.dtype.kind == "M" and not enforced:
        return values
    cast = Column(str(values.name), dtype, str(dtype)).read(values)
    if enforced and cast.dtype != dtype:
        raise SettingError(
            key,
            f"the model's signature takes `{values.name}` as {dtype}, which cannot hold its "
            "blanks or fractions. Correct the column, or log the model with another signature.",
        )
    return cast


def classes_of(
    own: Sequence[Any], problem: Problem, declared: Sequence[str] | None, key: Key
) -> Classes:
    """Say which of the target's classes a model's own stand for, or refuse if that is unknown."""
    if (problem.codes(list(own)) >= 0).all() and not declared:
        return Classes(tuple(own))
    keys = [label_key(each) for each in own]
    count = len(declared or problem.classes)
    if not set(keys) <= set(map(str, range(count))):
        raise SettingError(
            key,
            f"the model's classes ({listed(own)}) are not the target's "
            f"({listed(problem.classes)})"
            + (", nor 0, 1, 2 and so on. Remove `classes`." if declared else ". Correct either."),
        )
    return Classes(_numbered(problem, declared, key), numbered=True)


def _numbered(problem: Problem, declared: Sequence[str] | None, key: Key) -> tuple[Any, ...]:
    """Return the labels that a model means by 0, 1, 2 and so on."""
    ordered = np.sort(problem.labels).tolist()
    if declared:
        codes = problem.codes(list(declared))
        if (codes < 0).any() or len(set(codes)) < len(codes):
            raise SettingError(
                (*key, "classes"),
                f"must name classes of the target ({listed(ordered)}), once each.",
            )
        return tuple(problem.labels[codes].tolist())
    # Numbering in sorted order and numbering the positive class 1 are both usual.
    if ordered == problem.labels.tolist() and (
        problem.binary or ordered == list(range(len(ordered)))
    ):
        return tuple(ordered)
    raise SettingError(
        key,
        "the model does not say which class each of its outputs is for. Add `classes`, with the "
        f"target's labels in the model's order, such as `classes: [{listed(ordered, 10)}]`. A "
        "single probability is that of the last.",
    )


@dataclass(frozen=True)
class Meaning:
    """What a bare `predict` gives. It is settled once, since a few rows can look like another."""

    form: Form
    classes: Classes | None = None


def meaning_of(
    model: Foreign, output: pd.DataFrame, problem: Problem, declared: Sequence[str] | None, key: Key
) -> Meaning:
    if not problem.classes:
        if model.form not in (None, "values") or output.shape[1] != 1:
            raise SettingError(key, "is no regressor with one output, which this task needs.")
        return Meaning("values")
    if model.form == "values":
        raise SettingError(key, "is a regressor, and this task needs a classifier.")
    form, distinct = model.form, pd.unique(output.iloc[:, 0])
    if form is None and output.shape[1] == 1:
        numbers = output.dtypes.iloc[0].kind in "iuf"
        whole = numbers and not (distinct % 1).any()
        if not numbers or (whole and (not problem.binary or len(distinct) <= 2)):
            form = "decisions"
    if form == "decisions":
        return Meaning(form, classes_of(list(distinct), problem, declared, key))
    if any(dtype.kind not in "iuf" for dtype in output.dtypes):
        raise SettingError(
            key,
            f"the model gives the columns {listed(output.columns)}, which are not all numbers. "
            "Have it give only its labels, or only a probability for each class.",
        )
    form = form or ("probabilities" if within_unit_range(output.to_numpy(float)) else "scores")
    if output.shape[1] == 1 and not problem.binary:
        raise SettingError(
            key, f"the model gives one number, and the target has {len(problem.classes)} classes."
        )
    return Meaning(form, _column_classes(model, output, problem, declared, key))


def _column_classes(
    model: Foreign, output: pd.DataFrame, problem: Problem, declared: Sequence[str] | None, key: Key
) -> Classes:
    if model.classes is not None:
        return classes_of(model.classes, problem, declared, key)
    names = list(output.columns)
    if not declared and not isinstance(output.columns, pd.RangeIndex):
        if len(names) == 1 and (code := problem.codes(names)[0]) in (0, 1):
            return Classes((problem.classes[1 - code], problem.classes[code]))
        if len(names) > 1:
            try:
                order = class_order(f"`{key[-1]}`", names, problem)
            except DataError as error:
                raise SettingError(key, f"{error} Or list them in order as `classes`.") from None
            return Classes(tuple(problem.labels[np.argsort(order)].tolist()))
    return Classes(_numbered(problem, declared, key), numbered=True)


def prediction_of(output: pd.DataFrame, meaning: Meaning, problem: Problem) -> Prediction:
    """Read a bare `predict`'s output. It holds decisions only if it gave them."""
    if meaning.classes is None:
        return Prediction(values=finite(output, len(output))[:, 0])
    if meaning.form == "decisions":
        decisions = meaning.classes.decisions(output.iloc[:, 0], problem)
        if (decisions < 0).any():
            raise ValueError("it did not give one of the target's classes for each row")
        return Prediction(decisions)
    values, labels = finite(output, len(output)), meaning.classes.labels
    if meaning.form == "probabilities":
        values = two_columns(values[:, 0]) if values.shape[1] == 1 else values
        if not within_unit_range(values) or np.abs(values.sum(axis=1) - 1).max() > 1e-3:
            raise ValueError("its probabilities are outside 0 to 1, or do not sum to 1")
        return Prediction(probabilities=by_class(values.clip(0, 1), labels, problem, 0))
    if problem.binary:
        # Of two logits, only the difference says which class is likelier.
        values = two_columns(values[:, -1] - values[:, :-1].sum(axis=1), 0)
    found = Prediction(scores=by_class(values, labels, problem, values.min() - 1))
    if problem.binary or problem.costs is not None:
        return found
    return replace(found, decisions=found.get("scores").argmax(axis=1).astype(np.int16))
