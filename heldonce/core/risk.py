"""A survival model as a classifier of the event by a horizon. Stored models refer to this class."""

from collections.abc import Callable
from typing import Any

import numpy as np

from heldonce.core.arrays import Floats
from heldonce.core.outputs import last_step
from heldonce.core.prediction import two_columns

# A curve has a value for each time of the training rows, so all at once would fill the memory.
BATCH = 500


def is_survival_model(estimator: Any) -> bool:
    last = last_step(estimator)
    of_library = any(each.__module__.startswith("sksurv.") for each in type(last).__mro__)
    return of_library or hasattr(last, "predict_survival_function")


class RiskAt:
    """`estimator` has scikit-survival's interface. One without survival curves gives only
    scores."""

    def __init__(self, estimator: Any, horizon: float) -> None:
        self.estimator, self.horizon, self.classes_ = estimator, horizon, np.array([0, 1])

    @property
    def predict_proba(self) -> Callable[[Any], Floats]:
        """Only a model that gives survival curves has this."""
        if not hasattr(last_step(self.estimator), "predict_survival_function"):
            raise AttributeError("This model has no `predict_proba`.")
        return self._probabilities

    def _probabilities(self, inputs: Any) -> Floats:
        from sklearn.pipeline import Pipeline
        from sklearn.utils import gen_batches

        estimator = self.estimator
        while estimator is not last_step(estimator):
            if isinstance(estimator, Pipeline):
                inputs = estimator[:-1].transform(inputs) if len(estimator) > 1 else inputs
                estimator = estimator[-1]
            else:
                estimator = estimator.best_estimator_
        rows = getattr(inputs, "iloc", inputs)
        batches = (rows[each] for each in gen_batches(inputs.shape[0], BATCH))
        curves = (curve for each in batches for curve in estimator.predict_survival_function(each))
        return two_columns(1 - np.array([self._at_horizon(each) for each in curves]))

    def _at_horizon(self, curve: Any) -> float:
        return 1.0 if self.horizon < curve.x[0] else float(curve(min(self.horizon, curve.x[-1])))

    def decision_function(self, inputs: Any) -> Floats:
        # Some of scikit-survival's models predict a time, which falls as the risk rises.
        sign = 1 if getattr(last_step(self.estimator), "_predict_risk_score", True) else -1
        return np.asarray(sign * self.estimator.predict(inputs))
