"""Candidates with nothing to fit: columns of predictions, and models fitted elsewhere."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from heldonce.core.model import DecisionRule, Model, raw_prediction
from heldonce.core.prediction import Prediction
from heldonce.core.problem import Problem
from heldonce.core.ready_made import prediction_from
from heldonce.core.recipes import blamed
from heldonce.errors import SettingError, listed
from heldonce.protocols.schema import Candidate


@dataclass(frozen=True, eq=False)
class Fixed:
    name: str
    candidate: Candidate
    problem: Problem
    model: Any = None
    features: tuple[str, ...] = ()

    def prediction(self, frame: pd.DataFrame) -> Prediction:
        """`frame`'s index holds the row numbers that messages quote."""
        candidate, problem = self.candidate, self.problem
        if candidate.predictions:
            bounds = frame[list(candidate.interval)] if candidate.interval else None
            columns = frame[list(candidate.predictions)]
            return prediction_from(
                self.name, columns, problem, threshold=candidate.threshold, bounds=bounds
            )
        if missing := [name for name in self.features if name not in frame]:
            raise SettingError(
                ("candidates", self.name),
                f"the model reads {listed(missing)}, which the data lacks, the protocol excludes, "
                "or is the target.",
            )
        inputs = frame[list(self.features)]
        with blamed(self.name, "predicting"):
            if not hasattr(self.model, "get_params") and not hasattr(self.model, "fit"):
                output = pd.DataFrame(self.model.predict(inputs)).set_axis(frame.index)
                return prediction_from(self.name, output, problem, threshold=candidate.threshold)
            raw = raw_prediction(self.model, inputs, problem)
            prediction = DecisionRule(problem, candidate.threshold).apply(raw)
            if isinstance(self.model, Model) and problem.classes and candidate.threshold is None:
                # One of ours carries the decision rule that it was deployed with.
                own = problem.codes(self.model.predict(inputs))
                if np.all(own >= 0):
                    return Prediction(own, prediction.probabilities, prediction.scores)
            return prediction
