"""The user's own function as a metric, by scikit-learn's conventions."""

import inspect
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from heldonce.core.arrays import Floats
from heldonce.core.metrics.metric import HIGHER, LOWER, Metric
from heldonce.core.prediction import Form
from heldonce.core.sample import Sample
from heldonce.core.weights import Weights
from heldonce.errors import Key, SettingError
from heldonce.protocols.tasks import takes

# Names that ask for something finer than decisions, without saying what.
_UNCLEAR = re.compile(r"pred_decision|decision_(f|v)|logit|margin|conf|risk|raw|dist|likel|odds")


def own_metric(function: Callable[..., float], higher: bool, task: str, key: Key) -> Metric:
    """The name of the function's second parameter says which predictions it gets."""
    try:
        names = list(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        names = []
    if len(names) < 2:
        raise SettingError(key, "must be a function of `(y_true, y_pred, sample_weight=None)`.")
    needs: Form = "values"
    if takes(task, "threshold"):
        second = names[1].lower()
        probabilities = "prob" in second or second == "p"
        if not probabilities and "score" not in second and _UNCLEAR.search(second):
            raise SettingError(
                key,
                f"the function's second parameter, `{names[1]}`, does not say which predictions it "
                "takes. Wrap it in a function that calls it `y_pred` for decisions, `y_proba` for "
                "probabilities, or `y_score` for probabilities where a model has them and its "
                "`decision_function` where it does not.",
            )
        needs = "probabilities" if probabilities else "scores" if "score" in second else "decisions"
    return Metric(
        getattr(function, "__name__", "own_metric"),
        _OwnFormula(function, needs, "sample_weight" in names, key),
        task,
        needs,
        HIGHER if higher else LOWER,
        undefined="the function gave no finite number",
        own=True,
    )


def tolerant(metric: Metric) -> Metric:
    """Undefined where the user's function raises: on a slice with one class, or after the claim,
    when mending the function would cost the holdout."""
    if not isinstance(metric.formula, _OwnFormula) or not metric.formula.raises:
        return metric
    return replace(
        metric,
        formula=replace(metric.formula, raises=False),
        undefined="the function raised an error, takes no weights, or gave no finite number",
    )


@dataclass(frozen=True)
class _OwnFormula:
    function: Callable[..., float]
    needs: Form
    takes_weights: bool
    key: Key
    raises: bool = True

    def __call__(self, s: Sample, predicted: Floats, w: Weights) -> Floats:
        if not self.takes_weights and (w.rows is not None or s.problem.priors is not None):
            if not self.raises:
                return np.full(w.replicates, np.nan)
            raise SettingError(
                self.key,
                "the rows are weighted, so the function needs a `sample_weight` parameter.",
            )
        # Class codes are 16 bits wide, which the function's arithmetic could overflow unnoticed.
        truth = s.y.astype(np.int64) if s.problem.classes else s.y
        predicted = predicted.astype(np.int64) if self.needs == "decisions" else predicted
        if len(s.problem.classes) > 2:
            labels = np.array(s.problem.decisions, object if s.problem.extra_decisions else None)
            truth = labels[s.y]
            predicted = labels[predicted] if self.needs == "decisions" else predicted
        elif predicted.ndim == 2:
            predicted = predicted[:, 1]
        values = np.full(w.replicates, np.nan)
        for replicate in range(w.replicates):
            weights = w.of_replicate(replicate)
            if not weights.sum() > 0:
                continue
            try:
                with warnings.catch_warnings(
                    action=None if self.raises and not replicate else "ignore"
                ):
                    values[replicate] = self._call(truth, predicted, weights)
            except Exception as error:
                # A resample may lack a class, which leaves the value undefined there.
                if replicate == 0 and self.raises:
                    raise SettingError(
                        self.key, f"the function raised {type(error).__name__}: {error}"
                    ) from None
        return values

    def _call(self, truth: Any, predicted: Floats, weights: Floats) -> float:
        # Whole weights become repeated rows, which is right even if the function ignores weights.
        whole = np.array_equal(weights, np.round(weights)) and weights.sum() <= 10 * len(weights)
        if whole or not self.takes_weights:
            rows = np.repeat(np.arange(len(weights)), weights.astype(int))
            extra = {"sample_weight": np.ones(len(rows))} if self.takes_weights else {}
            return float(self.function(truth[rows], predicted[rows], **extra))
        kept = weights > 0
        return float(self.function(truth[kept], predicted[kept], sample_weight=weights[kept]))
