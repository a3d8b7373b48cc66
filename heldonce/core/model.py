"""A fitted model with its preprocessing and decision rule. Stored models refer to this class."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from heldonce.core.arrays import Floats
from heldonce.core.calibration import Calibrator
from heldonce.core.outputs import Classes, ask
from heldonce.core.prediction import Prediction
from heldonce.core.problem import Problem
from heldonce.core.tables.column import Column, read_columns


@dataclass(frozen=True, eq=False)
class DecisionRule:
    """`shares` are the classes' shares in training, which `priors` correct for."""

    problem: Problem
    threshold: float | None = None
    calibrator: Calibrator | None = None
    shares: Floats | None = None
    constant: int | None = None
    # Whether the estimator's own decisions stand, where no threshold is set.
    own: bool = False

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
        if self.own and raw.decisions is not None:
            return Prediction(raw.decisions, p)
        return Prediction(self.problem.decide(p), p)


def inputs_of(frame: pd.DataFrame, columns: tuple[Column, ...]) -> pd.DataFrame:
    """Read the columns from raw rows, under the names that the estimator knows."""
    inputs = read_columns(frame, columns).reset_index(drop=True)
    for column in (each for each in columns if each.lost_to_pandas):
        inputs[column.name] = inputs[column.name].fillna(column.lost_to_pandas)
    return inputs.set_axis([column.label for column in columns], axis=1)


class Model:
    """Cleans raw rows, preprocesses them, asks the estimator and applies the decision rule."""

    # Models of format 1 have neither. They take a table's cells, and their classes are named.
    columns: tuple[Column, ...] | None = None
    classes: Classes | None = None

    def __init__(
        self,
        features: tuple[str, ...],
        preprocessor: Any,
        estimator: Any,
        rule: DecisionRule,
        columns: tuple[Column, ...] | None = (),
        classes: Classes | None = None,
    ) -> None:
        self.features = features
        self.preprocessor = preprocessor
        self.estimator = estimator
        self.rule = rule
        self.columns = columns
        self.classes = classes

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(self._estimator_type, TargetTags(required=True))

    def __repr__(self) -> str:
        return f"Model({self.estimator!r})"

    @property
    def _estimator_type(self) -> str:
        """scikit-learn 1.5 asks this, in place of the tags."""
        return "classifier" if self.rule.problem.classes else "regressor"

    @property
    def classes_(self) -> Floats:
        return np.sort(self.rule.problem.labels)

    @property
    def feature_names_in_(self) -> Floats:
        return np.array(self.features, object)

    def prediction(self, frame: pd.DataFrame) -> Prediction:
        if not isinstance(frame, pd.DataFrame):
            raise TypeError(f"Pass a DataFrame with the columns {list(self.features)}.")
        inputs = (
            frame[list(self.features)] if self.columns is None else inputs_of(frame, self.columns)
        )
        if self.preprocessor is not None:
            inputs = self.preprocessor.transform(inputs)
        problem, shares, classes = self.rule.problem, self.rule.shares, self.classes
        if classes is None and shares is not None:
            classes = Classes(tuple(sorted(problem.labels[shares > 0])))
        return self.rule.apply(ask(self.estimator, inputs, problem, classes, decide=self.rule.own))

    def predict(self, frame: pd.DataFrame) -> Floats:
        prediction, problem = self.prediction(frame), self.rule.problem
        if prediction.values is not None:
            return prediction.values
        if problem.horizon is not None:
            return prediction.get("scores")[:, 1]
        labels = problem.labels
        if problem.extra_decisions:
            labels = np.array([*labels.tolist(), *problem.extra_decisions], object)
        return np.asarray(labels[prediction.get("decisions")])

    @property
    def predict_proba(self) -> Callable[[pd.DataFrame], Floats]:
        """Only a model that gives probabilities has this."""
        if self.rule.calibrator is None and not hasattr(self.estimator, "predict_proba"):
            raise AttributeError("This model has no `predict_proba`.")
        return self._probabilities

    def _probabilities(self, frame: pd.DataFrame) -> Floats:
        """Columns follow `classes_`."""
        return self.prediction(frame).get("probabilities")[
            :, self.rule.problem.codes(self.classes_)
        ]
