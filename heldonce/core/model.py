"""A fitted model with its preprocessing and decision rule. Stored models refer to this class."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.metaestimators import available_if

from heldonce.core.arrays import Floats, Integers
from heldonce.core.calibration import Calibrator
from heldonce.core.prediction import Form, Prediction, two_columns
from heldonce.core.problem import Problem


def forms_of(estimator: Any, problem: Problem) -> set[Form]:
    if not problem.classes:
        return {"values"}
    if hasattr(estimator, "predict_proba"):
        return {"decisions", "scores", "probabilities"}
    return {"decisions", "scores"} if hasattr(estimator, "decision_function") else {"decisions"}


def raw_prediction(
    estimator: Any, inputs: Any, problem: Problem, trained: Any = None
) -> Prediction:
    """The estimator's own output, with a column for every class, seen in training or not."""
    forms = forms_of(estimator, problem)
    if "values" in forms:
        return Prediction(
            values=_finite(estimator.predict(inputs), len(inputs)).reshape(len(inputs))
        )
    if "probabilities" in forms:
        found = _finite(estimator.predict_proba(inputs), len(inputs))
        if found.ndim != 2 or found.min() < 0 or np.abs(found.sum(axis=1) - 1).max() > 1e-3:
            raise ValueError("predict_proba must give a column a class, and rows that sum to 1")
        return Prediction(probabilities=_aligned(found, estimator, problem, trained, 0))
    decisions = own_decisions(estimator, inputs, problem)
    if "scores" not in forms:
        return Prediction(decisions)
    found = _finite(estimator.decision_function(inputs), len(inputs))
    found = two_columns(found, 0) if found.ndim == 1 else found
    return Prediction(
        decisions, scores=_aligned(found, estimator, problem, trained, found.min() - 1)
    )


def own_decisions(estimator: Any, inputs: Any, problem: Problem) -> Integers:
    decisions = problem.codes(np.ravel(estimator.predict(inputs)))
    if (decisions < 0).any() or len(decisions) != len(inputs):
        raise ValueError("predict did not give one of the target's classes for each row")
    return decisions


def _finite(output: Any, rows: int) -> Floats:
    values = np.asarray(output, float)
    if values.shape[:1] != (rows,):
        raise ValueError(f"it gave predictions of shape {values.shape} for {rows:,} rows")
    if not np.isfinite(values).all():
        raise ValueError(f"{(~np.isfinite(values)).sum():,} predictions are missing or infinite")
    return values


def _aligned(
    found: Floats, estimator: Any, problem: Problem, trained: Any, absent: float
) -> Floats:
    labels = getattr(estimator, "classes_", sorted(problem.classes) if trained is None else trained)
    codes = problem.codes(list(labels))
    if (codes < 0).any() or len(codes) != found.shape[1]:
        raise ValueError(f"its classes {list(labels)} do not match the target's or its own output")
    aligned = np.full((len(found), len(problem.classes)), float(absent))
    aligned[:, codes] = found
    return aligned


@dataclass(frozen=True, eq=False)
class DecisionRule:
    """`shares` are the classes' shares in training, which `priors` correct for."""

    problem: Problem
    threshold: float | None = None
    calibrator: Calibrator | None = None
    shares: Floats | None = None
    constant: int | None = None

    def apply(self, raw: Prediction) -> Prediction:
        if raw.values is not None:
            return raw
        p = self.calibrator.probabilities(raw) if self.calibrator else raw.probabilities
        if p is None:
            if self.threshold is None:
                return raw
            return Prediction(
                (raw.get("scores")[:, 1] > self.threshold).astype(np.int16), scores=raw.scores
            )
        if self.problem.priors is not None and self.shares is not None:
            p = p * self.problem.priors / np.where(self.shares > 0, self.shares, 1)
            p /= p.sum(axis=1, keepdims=True)
        if self.constant is not None:
            return Prediction(np.full(len(p), self.constant, np.int16), p)
        if self.threshold is not None:
            return Prediction((p[:, 1] > self.threshold).astype(np.int16), p)
        return Prediction(self.problem.decide(p), p)


class Model(BaseEstimator):  # type: ignore[misc]
    """Takes a frame with the feature columns. `predict` applies the protocol's decision rule."""

    def __init__(
        self, features: tuple[str, ...], preprocessor: Any, estimator: Any, rule: DecisionRule
    ) -> None:
        self.features = features
        self.preprocessor = preprocessor
        self.estimator = estimator
        self.rule = rule

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier" if self.rule.problem.classes else "regressor"
        return tags

    @property
    def classes_(self) -> Floats:
        return np.array(sorted(self.rule.problem.classes))

    @property
    def feature_names_in_(self) -> Floats:
        return np.array(self.features, object)

    def prediction(self, frame: pd.DataFrame) -> Prediction:
        if not isinstance(frame, pd.DataFrame):
            raise TypeError(f"Pass a DataFrame with the columns {list(self.features)}.")
        inputs = frame[list(self.features)]
        if self.preprocessor is not None:
            inputs = self.preprocessor.transform(inputs)
        problem, shares = self.rule.problem, self.rule.shares
        trained = None if shares is None else sorted(np.array(problem.classes, object)[shares > 0])
        return self.rule.apply(raw_prediction(self.estimator, inputs, problem, trained))

    def predict(self, frame: pd.DataFrame) -> Floats:
        prediction, problem = self.prediction(frame), self.rule.problem
        if prediction.values is not None:
            return prediction.values
        labels = np.array(problem.decisions, object if problem.extra_decisions else None)
        return np.asarray(labels[prediction.get("decisions")])

    def _gives_probabilities(self) -> bool:
        return self.rule.calibrator is not None or hasattr(self.estimator, "predict_proba")

    @available_if(_gives_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, frame: pd.DataFrame) -> Floats:
        """Columns follow `classes_`."""
        return self.prediction(frame).get("probabilities")[
            :, self.rule.problem.codes(self.classes_)
        ]
