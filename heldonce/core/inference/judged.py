"""Intervals on the humans' scale, from a judge's score for every item and humans' for some.

The estimate is prediction-powered. Its interval is the one that the human scores alone would get,
with all its care for small samples, shortened by as much as the judge lowers the standard error.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from heldonce.core.arrays import Floats, Integers
from heldonce.core.inference.intervals import Interval, Resampled
from heldonce.core.inference.resampling import Replicates
from heldonce.core.metrics import CATALOG
from heldonce.core.metrics.metric import NEITHER, Metric
from heldonce.core.prediction import Prediction
from heldonce.core.problem import Problem
from heldonce.core.sample import Sample
from heldonce.core.units import TIME_STEPS, units_of
from heldonce.core.weights import Weights

# The names under which a log's model and its judge are watched.
MODEL, JUDGE = "the model", "the judge"


@dataclass(frozen=True)
class JudgeFacts:
    """What the judge says of a model, and how that stands to the humans on the `labelled` items.

    `saved` is the share of labels that it saves, for the gain or else for the score.
    """

    model: str
    labelled: int
    score: Interval
    gain: Interval | None
    bias: Interval
    agreement: Interval
    saved: float | None


class PredictionPowered(Resampled):
    """The humans' scores come with each prediction, or in a log are the sample's `y`."""

    @cached_property
    def _rated(self) -> Integers:
        return np.flatnonzero(np.asarray(self.sample.rated))

    def _human(self, model: str) -> Floats:
        own = self.predictions[model].human
        return self.sample.y if own is None else own

    def _plain(self, sample: Sample, predictions: Mapping[str, Prediction]) -> Resampled:
        settings = {"resamples": self.resamples, "seed": self.seed}
        return Resampled(
            replace(sample, rated=None), predictions, confidence=self.confidence, **settings
        )

    def _alone(
        self, metric: Metric, scores: Mapping[str, Floats], rows: Integers | slice
    ) -> tuple[Resampled, Metric]:
        """Return the evidence of one source of scores, as if there were no other."""
        sample = replace(self.sample.take(np.arange(len(self.sample))[rows]), rated=None)
        said = {name: Prediction(values=each[rows]) for name, each in scores.items()}
        sample, said, [metric] = sample.kind.as_scored((sample, said, [metric]), None)
        return self._plain(sample, said), metric

    @property
    def size(self) -> tuple[int, str]:
        return len(self._rated), "label"

    def _replicates_of(self, metric: Metric, models: Sequence[str], trust: int) -> list[Replicates]:
        """With a `trust` of 0 the judge is left out."""
        signs = [1] if len(models) == 1 else [metric.direction, -metric.direction]
        human = np.dot(signs, [self._human(name) for name in models])
        judge = np.dot(signs, [self.predictions[name].get("values") for name in models]) * trust
        sample, rated = replace(self.sample, y=human), self.sample.take(self._rated)
        return [
            replace(
                each.split(metric.replicates(sample, judge, each.weights), sample),
                effective=units.effective(rated.row_weights()),
            )
            for each, units in zip(self._resamplings, units_of(rated, TIME_STEPS), strict=True)
        ]

    def replicates(
        self, metric: Metric, model: str, baseline: str | None = None
    ) -> list[Replicates]:
        return self._replicates_of(metric, [model, *filter(None, [baseline])], 1)

    def _error_ratio(self, metric: Metric, models: Sequence[str]) -> float:
        """Return the standard error with the judge, over that without."""
        ours, theirs = (
            np.linalg.norm(
                [each.plain_error for each in self._replicates_of(metric, models, trust)]
            )
            for trust in (1, 0)
        )
        return float(ours / theirs) if theirs > 0 and np.isfinite(ours) else 1.0

    def score(self, metric: Metric, model: str, tail: float | None = None) -> Interval:
        return self._corrected(metric, [model], tail or self.tail)

    def gain(
        self, metric: Metric, model: str, baseline: str, tail: float | None = None
    ) -> Interval:
        return self._corrected(metric, [model, baseline], tail or self.tail)

    def _corrected(self, metric: Metric, models: Sequence[str], tail: float) -> Interval:
        if len(self._rated) < 2:
            return Interval(reason="humans scored fewer than two of these items")
        scores = {name: self._human(name) for name in models}
        humans, counted = self._alone(metric, scores, self._rated)
        alone = (
            humans.gain(counted, models[0], models[1], tail)
            if models[1:]
            else humans.score(counted, models[0], tail)
        )
        estimate = self._replicates_of(metric, models, 1)[0].estimate
        if alone.estimate is None or alone.low is None or alone.high is None:
            return replace(alone, estimate=None if np.isnan(estimate) else estimate)
        reaches = np.array([alone.estimate - alone.low, alone.high - alone.estimate])
        # Allow for an item on which the judge errs by the whole scale. Where it mostly matches the
        # labels exactly, their errors show nothing, so allow for as many as chance could hide.
        span = np.ptp([each[self._rated] for each in scores.values()])
        matched = np.mean(
            [
                e[self._rated] == self.predictions[n].get("values")[self._rated]
                for n, e in scores.items()
            ]
        )
        rows = 1 + matched * (-np.log(tail) - 1)
        unseen = np.minimum(reaches, span * rows / humans.units[0].size)
        ratio = self._error_ratio(metric, models)
        below, above = np.sqrt((ratio * reaches) ** 2 + max(1 - ratio**2, 0) * unseen**2)
        return replace(alone, estimate=estimate, low=estimate - below, high=estimate + above)

    def against_humans(self, model: str) -> Resampled:
        """Return the judge's scores of the rated rows, as predictions of the humans'."""
        sample = replace(self.sample, problem=Problem(), y=self._human(model)).take(self._rated)
        return self._plain(sample, {model: self.predictions[model].take(self._rated)})

    def facts(self, metric: Metric, baseline: str | None) -> list[JudgeFacts]:
        scores = {name: each.get("values") for name, each in self.predictions.items()}
        (judge, counted), found = self._alone(metric, scores, slice(None)), []
        for name in scores:
            pair = [name, baseline] if baseline and baseline != name else [name]
            both = self.against_humans(name)
            found.append(
                JudgeFacts(
                    name,
                    len(self._rated),
                    judge.score(counted, name),
                    judge.gain(counted, name, pair[1]) if pair[1:] else None,
                    both.score(CATALOG["bias"], name),
                    both.score(CORRELATION, name),
                    max(1 - self._error_ratio(metric, pair) ** 2, 0.0),
                )
            )
        return found


def _correlation(s: Sample, judge: Floats, w: Weights) -> Floats:
    x, y = judge - np.median(judge), s.y - np.median(s.y)
    spreads = (w.mean(x**2) - w.mean(x) ** 2) * (w.mean(y**2) - w.mean(y) ** 2)
    return np.asarray(
        (w.mean(x * y) - w.mean(x) * w.mean(y)) / np.sqrt(np.where(spreads > 0, spreads, np.nan))
    )


CORRELATION = Metric(
    "correlation", _correlation, "items", "values", NEITHER, (-1, 1), "the scores do not vary"
)
