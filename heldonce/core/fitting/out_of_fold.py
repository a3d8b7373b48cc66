"""Scores from the outer folds, with corrected-t intervals (Nadeau and Bengio, 2003)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil

import numpy as np
from scipy.special import ndtri, stdtrit

from heldonce.core.arrays import Floats, Integers
from heldonce.core.fitting.class_shares import share_influence
from heldonce.core.inference.intervals import Interval, Resampled
from heldonce.core.inference.resampling import rounding_scale
from heldonce.core.metrics import Metric
from heldonce.core.prediction import Prediction, joined
from heldonce.core.sample import Sample, within
from heldonce.core.splitting.folds import Fold
from heldonce.protocols.schema import NAIVE

HOLDOUT_ONLY = "some development rows have no prediction, so only the holdout is scored"


@dataclass(frozen=True, eq=False)
class OutOfFold:
    """Each model's predictions for each outer fold's validation rows."""

    sample: Sample
    folds: Sequence[Fold]
    predictions: Mapping[str, Sequence[Prediction]]

    def _folds_of(self, repeat: int) -> list[int]:
        return [position for position, fold in enumerate(self.folds) if fold.repeat == repeat]

    def take(self, rows: Integers) -> "OutOfFold":
        """Keep some rows, given by their places in the sample, in rising order."""
        place = np.full(len(self.sample), -1)
        place[rows] = np.arange(len(rows))
        kept = [place[fold.validation] >= 0 for fold in self.folds]
        used = [at for at, mask in enumerate(kept) if mask.any()]
        folds = [
            # Only the size of a training fold is read, and it keeps its ratio to the validation.
            replace(
                fold,
                train=fold.train[: ceil(len(fold.train) * mask.mean())],
                validation=place[fold.validation[mask]],
            )
            for fold, mask in zip(self.folds, kept, strict=True)
            if mask.any()
        ]
        predictions = {
            name: [each[at].take(kept[at]) for at in used]
            for name, each in self.predictions.items()
        }
        return OutOfFold(within(self.sample, rows), folds, predictions)

    def first_repeat(self) -> Sample:
        """Return the rows that the first repeat predicts, each marked with its fold."""
        sizes = [len(self.folds[each].validation) for each in self._folds_of(0)]
        return replace(self.sample.take(self.rows()), fits=np.repeat(np.arange(len(sizes)), sizes))

    def covers(self, model: str) -> bool:
        """Tell whether a model has predictions here. A column may hold the holdout's alone."""
        return bool(self.predictions[model][0].parts())

    def rows(self, repeat: int = 0) -> Integers:
        return np.concatenate([self.folds[each].validation for each in self._folds_of(repeat)])

    def pooled(self, model: str, metric: Metric, repeat: int = 0) -> Prediction:
        if metric.needs == "scores" and not metric.own:
            return self.comparable(model, repeat)
        return self.of_repeat(model, repeat)

    def of_repeat(self, model: str, repeat: int = 0) -> Prediction:
        return joined([self.predictions[model][each] for each in self._folds_of(repeat)])

    def comparable(self, model: str, repeat: int = 0) -> Prediction:
        """Scores of different fits do not rank together, so each becomes its rank in its fold."""
        from scipy.stats import rankdata

        parts = [self.predictions[model][each] for each in self._folds_of(repeat)]
        if not all(part.offers("scores") for part in parts):
            return joined(parts)
        ranks = [rankdata(part.get("scores"), axis=0) for part in parts]
        scores = np.concatenate([each / (len(each) + 1) for each in ranks])
        return replace(joined(parts), scores=scores)

    def by_fold(self, metric: Metric, model: str) -> Floats:
        pairs = zip(self.folds, self.predictions[model], strict=True)
        return np.array([metric.value(self.sample.take(f.validation), part) for f, part in pairs])

    @cached_property
    def _distinct_folds(self) -> int:
        """With few groups the same fold comes up in several repeats, and is no new evidence."""
        return len({np.sort(fold.validation).tobytes() for fold in self.folds})

    def _why_undefined(self, metric: Metric) -> str:
        return metric.why_undefined(*(self.sample.take(fold.validation) for fold in self.folds))

    def _error(self, values: Floats) -> float:
        ratio = np.mean([len(fold.validation) / len(fold.train) for fold in self.folds])
        count = min(len(values), self._distinct_folds)
        return float(values.std(ddof=1) * np.sqrt(1 / count + ratio))

    def _hidden_error(self, metric: Metric, signs: Mapping[str, int]) -> float:
        """The sampling error of the class shares, less what the folds show of it."""
        sample = self.sample.take(self.rows())
        influence = sum(
            (
                sign * share_influence(sample, self.pooled(model, metric), metric)
                for model, sign in signs.items()
            ),
            np.zeros(len(sample)),
        )
        by_unit = influence if sample.groups is None else np.bincount(sample.groups, influence)
        ends = np.cumsum([len(self.folds[each].validation) for each in self._folds_of(0)])
        by_fold = np.array([each.mean() for each in np.split(influence, ends[:-1])]) * len(sample)
        return float(np.sqrt(max(np.sum(by_unit**2) - self._error(by_fold) ** 2, 0)))

    def _reach(self, values: Floats, hidden: float, confidence: float) -> float:
        level = (1 + confidence) / 2
        shown = stdtrit(max(min(len(values), self._distinct_folds) - 1, 1), level) * self._error(
            values
        )
        return float(np.hypot(shown, ndtri(level) * hidden))

    def mean(self, values: Floats, confidence: float) -> Interval:
        """Return the mean of one value a fold, with its corrected-t interval."""
        if len(values := values[~np.isnan(values)]) < 2:
            return Interval(reason="it is defined in fewer than two folds")
        mean, reach = float(values.mean()), self._reach(values, 0.0, confidence)
        return Interval(mean, mean - reach, mean + reach)

    def contrast(self, metric: Metric, signs: Mapping[str, int], confidence: float) -> Interval:
        """A signed sum of models' scores, paired by fold, and positive where it is better."""
        if not all(map(self.covers, signs)):
            return Interval(reason=HOLDOUT_ONLY)
        values = metric.direction * np.sum(
            [sign * self.by_fold(metric, model) for model, sign in signs.items()], axis=0
        )
        values = values[~np.isnan(values)]
        gain = metric.direction * sum(
            sign * self._estimate(metric, model) for model, sign in signs.items()
        )
        if np.isnan(gain):
            return Interval(reason=self._why_undefined(metric))
        if len(values) < 2:
            return Interval(gain, reason=self._why_undefined(metric))
        reach = self._reach(values, self._hidden_error(metric, signs), confidence)
        return Interval(gain, gain - reach, gain + reach)

    def gain(self, metric: Metric, model: str, baseline: str, confidence: float) -> Interval:
        gain = self.contrast(metric, {model: 1, baseline: -1}, confidence)
        if gain.low is None or gain.high is None:
            return gain
        score = float(np.nanmax(np.abs(self.by_fold(metric, model))))
        if gain.high - gain.low <= 1e-12 * rounding_scale(self.sample, score):
            return Interval(gain.estimate, reason="the same in every fold, so its error is unknown")
        return gain

    def _estimate(self, metric: Metric, model: str) -> float:
        if metric.needs == "scores":
            values = self.by_fold(metric, model)
            return np.nan if np.isnan(values).all() else float(np.nanmean(values))
        # A ratio such as R² misleads on short folds, so each repeat's folds are pooled.
        pooled = [
            metric.value(self.sample.take(self.rows(repeat)), self.pooled(model, metric, repeat))
            for repeat in range(self.folds[-1].repeat + 1)
        ]
        return float(np.mean(pooled))

    def score(self, metric: Metric, model: str, confidence: float) -> Interval:
        if not self.covers(model):
            return Interval(reason=HOLDOUT_ONLY)
        if not all(part.offers(metric.needs) for part in self.predictions[model]):
            return Interval(reason=f"`{model}` gives no {metric.needs}")
        values = self.by_fold(metric, model)
        defined = values[~np.isnan(values)]
        estimate = self._estimate(metric, model)
        if np.isnan(estimate):
            return Interval(reason=self._why_undefined(metric))
        reason = None
        if len(defined) < len(values):
            missing = len(values) - len(defined)
            reason = f"undefined in {missing} of {len(values)} folds: {self._why_undefined(metric)}"
        if len(defined) < 2:
            return Interval(float(estimate), reason=reason)
        reach = self._reach(defined, self._hidden_error(metric, {model: 1}), confidence)
        low, high = estimate - reach, estimate + reach
        if np.ptp(defined) <= 1e-12 * rounding_scale(self.sample, estimate) or model == NAIVE:
            # A score that is the same in every fold has a sampling error all the same.
            rows = self._resampled(metric, model, confidence)
            if rows.low is None or rows.high is None:
                return Interval(float(estimate), reason=reason or rows.reason)
            low, high = min(low, rows.low), max(high, rows.high)
        limits = metric.limits(self.sample.problem)
        return Interval(
            float(estimate), float(max(low, limits[0])), float(min(high, limits[1])), reason
        )

    def _resampled(self, metric: Metric, model: str, confidence: float) -> Interval:
        sample, pooled = self.first_repeat(), {model: self.of_repeat(model)}
        return Resampled(sample, pooled, confidence=confidence).score(metric, model)
