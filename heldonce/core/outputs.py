"""Asking an estimator for its output, and knowing which class each column is for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from heldonce.core.arrays import Floats, Integers
from heldonce.core.prediction import Form, Prediction, two_columns
from heldonce.core.problem import Problem


@dataclass(frozen=True)
class Classes:
    """The target's labels that an estimator was fitted on, in the order of its columns.

    With `numbered`, the estimator knows them only as 0, 1, 2 and so on.
    """

    labels: tuple[Any, ...]
    numbered: bool = False

    def decisions(self, predicted: Any, problem: Problem) -> Integers:
        """Turn predicted labels into positions among the decisions, or -1."""
        if not self.numbered:
            return problem.codes(predicted)
        numbers = Problem(tuple(range(len(self.labels)))).codes(predicted)
        return np.asarray(np.append(problem.codes(list(self.labels)), np.int16(-1))[numbers])


def last_step(estimator: Any) -> Any:
    """Return the estimator that makes the predictions of a pipeline or a search."""
    from sklearn.pipeline import Pipeline

    if isinstance(estimator, Pipeline):
        return last_step(estimator.steps[-1][1])
    if hasattr(estimator, "refit") and hasattr(estimator, "estimator"):
        return last_step(getattr(estimator, "best_estimator_", estimator.estimator))
    return estimator


def has_threshold(estimator: Any) -> bool:
    """Tell whether an estimator carries a threshold of its own."""
    from sklearn.pipeline import Pipeline

    while isinstance(estimator, Pipeline):
        estimator = estimator.steps[-1][1]
    tuned = type(estimator).__name__ == "TunedThresholdClassifierCV"
    if tuned or any(hasattr(estimator, name) for name in ("threshold", "best_threshold_", "rule")):
        return type(estimator).__name__ != "SelfTrainingClassifier"  # its threshold picks rows
    last = last_step(estimator)
    return last is not estimator and has_threshold(last)


def forms_of(estimator: Any, problem: Problem) -> set[Form]:
    if not problem.classes:
        return {"values"}
    if hasattr(estimator, "predict_proba"):
        return {"decisions", "scores", "probabilities"}
    # With `ovo` there is a column for each pair of classes, and three classes have three pairs.
    by_pair = getattr(last_step(estimator), "decision_function_shape", None) == "ovo"
    scored = hasattr(estimator, "decision_function") and (problem.binary or not by_pair)
    if scored and not hasattr(estimator, "predict"):
        return {"scores"}
    return {"decisions", "scores"} if scored else {"decisions"}


def ask(
    estimator: Any, inputs: Any, problem: Problem, classes: Classes | None, *, decide: bool = True
) -> Prediction:
    """Return the estimator's own output, with a column for every class of the problem.

    Without `decide`, its decisions are left out where it gives probabilities.
    """
    forms, rows = forms_of(estimator, problem), len(inputs)
    if "values" in forms:
        return Prediction(values=finite(estimator.predict(inputs), rows).reshape(rows))
    assert classes is not None
    own = getattr(estimator, "classes_", None)
    labels = classes.labels if own is None or classes.numbered else list(own)
    decisions = None
    if hasattr(estimator, "predict") and (decide or "probabilities" not in forms):
        decisions = classes.decisions(np.ravel(estimator.predict(inputs)), problem)
        if (decisions < 0).any() or len(decisions) != rows:
            raise ValueError("predict did not give one of the target's classes for each row")
    if "probabilities" in forms:
        found = finite(estimator.predict_proba(inputs), rows)
        if found.ndim != 2 or found.min() < 0 or np.abs(found.sum(axis=1) - 1).max() > 1e-3:
            raise ValueError("predict_proba must give a column a class, and rows that sum to 1")
        return Prediction(decisions, by_class(found, labels, problem, 0))
    if "scores" not in forms:
        return Prediction(decisions)
    found = finite(estimator.decision_function(inputs), rows)
    found = two_columns(found, 0) if found.ndim == 1 else found
    return Prediction(decisions, scores=by_class(found, labels, problem, found.min() - 1))


def finite(output: Any, rows: int) -> Floats:
    values = np.asarray(output, float)
    if values.shape[:1] != (rows,):
        raise ValueError(f"it gave predictions of shape {values.shape} for {rows:,} rows")
    if not np.isfinite(values).all():
        raise ValueError(f"{(~np.isfinite(values)).sum():,} predictions are missing or infinite")
    return values


def by_class(found: Floats, labels: Sequence[Any], problem: Problem, absent: float) -> Floats:
    """Put columns into the problem's order. A class that the model never saw gets `absent`."""
    codes = problem.codes(list(labels))
    if (codes < 0).any() or len(codes) != found.shape[1]:
        raise ValueError(f"its classes {list(labels)} do not match the target's or its own output")
    aligned = np.full((len(found), len(problem.classes)), float(absent))
    aligned[:, codes] = found
    return aligned
