"""A classifier's performance on rows without labels, from its probabilities alone.

It holds while the probabilities mean what they meant in the reference. It cannot see a change in
how the features bear on the label, so it informs, and never raises or clears an alarm.
"""

from math import hypot, inf, isnan, sqrt

import numpy as np

from heldonce.core.arrays import Floats, generator
from heldonce.core.metrics import Metric
from heldonce.core.metrics.own import tolerant
from heldonce.core.monitoring.scan import student_threshold
from heldonce.core.monitoring.sensitivity import error_growth
from heldonce.core.monitoring.window_summary import Summary
from heldonce.core.prediction import Prediction, two_columns
from heldonce.core.sample import Sample

MOST_CLASSES_WEIGHED, DRAWS = 20, 30


class Estimator:
    """Calibrates one model's probabilities on the reference."""

    def __init__(
        self, metric: Metric, sample: Sample, predicted: Prediction, summary: Summary
    ) -> None:
        from sklearn.isotonic import IsotonicRegression

        self.metric, self.summary = tolerant(metric), summary
        said, weights = predicted.get("probabilities"), sample.row_weights()
        self.curves = {
            code: IsotonicRegression(out_of_bounds="clip").fit(
                said[:, code], sample.y == code, weights
            )
            for code in ([1] if sample.problem.binary else range(said.shape[1]))
        }

    def estimate(
        self, unlabelled: Sample, predicted: Prediction
    ) -> tuple[float, float, float] | None:
        """Return the estimate and its range. Of `unlabelled`, only weights and groups are read."""
        metric, reference = self.metric, self.summary
        if not (predicted.offers("probabilities") and predicted.offers(metric.needs)):
            return None
        value = self._expected(unlabelled, predicted, self._chances(predicted))
        if isnan(value):
            return None
        growth = float(error_growth(reference, metric.direction * (reference.value - value)))
        # The window's labels will vary by chance, and so did those that calibrated the model.
        share = reference.rows / len(unlabelled)
        own = reference.standard_error * sqrt(share) * max(growth, 0.5)
        degrees = np.array([(reference.units or inf) - 1])
        reach = student_threshold(1.96, degrees)[0] * hypot(own, reference.standard_error)
        low, high = np.clip([value - reach, value + reach], *metric.limits(unlabelled.problem))
        return value, float(low), float(high)

    def _chances(self, predicted: Prediction) -> Floats:
        said = predicted.get("probabilities")
        found = np.column_stack([each.predict(said[:, k]) for k, each in self.curves.items()])
        if len(self.curves) == 1:
            return two_columns(found[:, 0])
        found += 1e-12 * said  # for a row to which no class's curve gives a chance
        return np.asarray(found / found.sum(axis=1, keepdims=True))

    def _expected(self, sample: Sample, predicted: Prediction, chances: Floats) -> float:
        """Count each row once for each class, weighed by the chance that it is of that class."""
        rows, classes = chances.shape
        if self.metric.own or classes > MOST_CLASSES_WEIGHED:
            # A user's function may take no weights, and many classes would fill the memory.
            edges, draws = (
                chances.cumsum(axis=1)[:, :-1],
                generator(0, "labels").random((DRAWS, rows)),
            )
            labels = ((edges < each[:, None]).sum(axis=1).astype(np.int16) for each in draws)
            return float(
                np.mean(
                    [
                        self.metric.value(sample.with_truth(Sample(sample.problem, y)), predicted)
                        for y in labels
                    ]
                )
            )
        own = sample.declared_weights()
        weights = chances if own is None else chances * own[:, None]
        y = np.tile(np.arange(classes, dtype=np.int16), rows)
        each_class = Sample(sample.problem, y, weights.ravel())
        return self.metric.value(each_class, predicted.take(np.repeat(np.arange(rows), classes)))
