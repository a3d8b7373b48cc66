"""Turning scores into probabilities, from predictions that the inner folds held out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logit

from heldonce.core.arrays import Floats
from heldonce.core.logistic import logistic
from heldonce.core.prediction import Prediction, two_columns
from heldonce.core.sample import Sample


@dataclass(frozen=True, eq=False)
class Calibrator:
    """A curve for the positive class; with more classes, one for each against the rest."""

    curves: dict[int, Any]

    def probabilities(self, raw: Prediction) -> Floats:
        scores = _unbounded(raw)
        columns = [_apply(curve, scores[:, [label]]) for label, curve in self.curves.items()]
        if len(columns) == 1:
            return two_columns(columns[0])
        shares = np.column_stack(columns) + 1e-12
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))


def fit_calibrator(method: str, raw: Prediction, sample: Sample) -> Calibrator:
    from sklearn.isotonic import IsotonicRegression

    scores = _unbounded(raw)
    own = sample.fit_weights()
    weights = np.ones(len(sample)) if own is None else own / own.mean()
    curves = {}
    for label in [1] if sample.problem.binary else range(scores.shape[1]):
        score, hit = scores[:, [label]], sample.y == label
        # Platt's targets stop short of 0 and 1, which a finite sample cannot justify.
        target = np.where(hit, (hit.sum() + 1) / (hit.sum() + 2), 1 / ((~hit).sum() + 2))
        if method == "isotonic":
            curves[label] = IsotonicRegression(out_of_bounds="clip").fit(score, target, weights)
        else:
            curves[label] = logistic(1e-6).fit(
                np.vstack([score, score]),
                np.repeat([1, 0], len(score)),
                np.r_[target * weights, (1 - target) * weights],
            )
    return Calibrator(curves)


def _unbounded(raw: Prediction) -> Floats:
    if raw.probabilities is None:
        return raw.get("scores")
    return np.asarray(logit(np.clip(raw.probabilities, 1e-6, 1 - 1e-6)))


def _apply(curve: Any, score: Floats) -> Floats:
    from sklearn.isotonic import IsotonicRegression

    isotonic = isinstance(curve, IsotonicRegression)
    return np.asarray(curve.predict(score) if isotonic else curve.predict_proba(score)[:, 1])
