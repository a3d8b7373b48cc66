"""The default interval for a score or a paired gain, whatever the metric and the units."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from math import hypot, inf, isnan

import numpy as np
from scipy.special import betaincinv, ndtr

from heldonce.core.arrays import Floats, Integers
from heldonce.core.inference.pseudo_rows import is_mean, pseudo_row_interval
from heldonce.core.inference.resampling import Replicates, Resampling, resample
from heldonce.core.metrics import Metric
from heldonce.core.metrics.discrimination import roc_auc
from heldonce.core.metrics.probabilities import EPSILON, of_true_class
from heldonce.core.metrics.survival import harrell_c, uno_c
from heldonce.core.metrics.values import interval_coverage
from heldonce.core.prediction import Prediction
from heldonce.core.sample import Sample, within
from heldonce.core.units import units_of
from heldonce.errors import counted

FEWEST_UNITS_FOR_MAX_T = 50
# A few groups or periods seldom show the rare bad one, so one model's score allows for this much.
UNSEEN_SKEW = 1.5


@dataclass(frozen=True)
class Interval:
    """What is undefined is None, and `reason` says why."""

    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    reason: str | None = None


class Resampled:
    """Several models' predictions for one sample, under shared resamples."""

    def __init__(
        self,
        sample: Sample,
        predictions: Mapping[str, Prediction],
        *,
        resamples: int = 2000,
        confidence: float = 0.95,
        seed: int = 0,
        skew: float = UNSEEN_SKEW,
    ) -> None:
        self.sample, self.predictions, self.seed, self.skew = sample, predictions, seed, skew
        self.resamples, self.tail = resamples, (1 - confidence) / 2
        self.confidence = confidence
        self.units = units_of(sample)
        self._replicates: dict[tuple[Metric, str], list[Replicates]] = {}

    @cached_property
    def _resamplings(self) -> list[Resampling]:
        return [resample(self.sample, units, self.resamples, self.seed) for units in self.units]

    def forget_resamples(self) -> None:
        """Free their memory. The replicates that were computed from them are kept."""
        vars(self).pop("_resamplings", None)

    def like(self, sample: Sample, predictions: Mapping[str, Prediction]) -> "Resampled":
        """Other rows or models under the same settings."""
        return Resampled(
            sample,
            predictions,
            resamples=self.resamples,
            confidence=self.confidence,
            seed=self.seed,
            skew=self.skew,
        )

    def shared_by(self, claims: int) -> "Resampled":
        shared = copy(self)
        shared.tail /= claims
        return shared

    def take(self, rows: Integers) -> "Resampled":
        return self if len(rows) == len(self.sample) else self.part(rows)

    def part(self, rows: Integers) -> "Resampled":
        """Resample some rows anew, at the declared confidence."""
        models = {name: prediction.take(rows) for name, prediction in self.predictions.items()}
        return self.like(within(self.sample, rows), models)

    @property
    def size(self) -> tuple[int, str]:
        """How many units the evidence rests on, and their name. Blocks of time count as rows."""
        units = self.units[0]
        return units.size, "group" if units.kind == "group" else "row"

    def replicates(
        self, metric: Metric, model: str, baseline: str | None = None
    ) -> list[Replicates]:
        """Of the model's score, or of its gain over `baseline`; one entry a kind of unit."""
        if baseline is not None:
            pairs = zip(
                self.replicates(metric, model), self.replicates(metric, baseline), strict=True
            )
            return [mine.gain_over(theirs, metric.direction) for mine, theirs in pairs]
        if (metric, model) not in self._replicates:
            predicted = metric.input(self.predictions[model])
            self._replicates[metric, model] = [
                each.split(metric.replicates(self.sample, predicted, each.weights), self.sample)
                for each in self._resamplings
            ]
        return self._replicates[metric, model]

    def standard_error(self, metric: Metric, model: str, baseline: str | None = None) -> float:
        return hypot(*(each.standard_error for each in self.replicates(metric, model, baseline)))

    def score(self, metric: Metric, model: str, tail: float | None = None) -> Interval:
        prediction = self.predictions[model]
        if not prediction.offers(metric.needs):
            return Interval(reason=f"`{model}` gives no {metric.needs}")
        limits = metric.limits(self.sample.problem)
        found = self._interval(metric, [model], tail or self.tail, limits)
        if found.low is not None and "log_loss" in metric.name and not metric.own:
            clipped = int(
                (of_true_class(self.sample, prediction.get("probabilities")) < EPSILON).sum()
            )
            if clipped:
                rows = counted(clipped, "row")
                reason = f"{rows} gave the true class probability 0, clipped to {EPSILON:.1e}"
                return Interval(found.estimate, found.low, found.high, reason)
        return found

    def gain(
        self, metric: Metric, model: str, baseline: str, tail: float | None = None
    ) -> Interval:
        for name in (model, baseline):
            if not self.predictions[name].offers(metric.needs):
                return Interval(reason=f"`{name}` gives no {metric.needs}")
            if isnan(self.replicates(metric, name)[0].estimate):
                why = metric.why_undefined(self.sample)
                return Interval(reason=f"`{name}` has no {metric.name}: {why}")
        least, most = metric.limits(self.sample.problem)
        span = most - least
        return self._interval(metric, [model, baseline], tail or self.tail, (-span, span))

    def shared_tail(self, metric: Metric, challengers: Sequence[str], baseline: str) -> float:
        """The tail for each of several gains that keeps the declared confidence for all (max-T)."""
        bonferroni = self.tail / len(challengers)
        if (
            len(challengers) == 1
            or min(each.effective for each in self._resamplings) < FEWEST_UNITS_FOR_MAX_T
            or not all(self.predictions[m].offers(metric.needs) for m in (*challengers, baseline))
        ):
            return bonferroni
        gains = [self.replicates(metric, name, baseline)[0] for name in challengers]
        if not all(gain.usable and gain.standard_error for gain in gains):
            return bonferroni
        scaled = [(gain.bootstrap - gain.estimate) / gain.standard_error for gain in gains]
        largest = np.nanquantile(np.max(scaled, axis=0), 1 - self.tail)
        return float(np.clip(1 - ndtr(largest), bonferroni, self.tail))

    def _interval(
        self, metric: Metric, models: Sequence[str], tail: float, limits: tuple[float, float]
    ) -> Interval:
        replicates = self.replicates(metric, *models)
        estimate = replicates[0].estimate + 0.0
        if isnan(estimate):
            return Interval(reason=metric.why_undefined(self.sample))
        usable = all(each.usable for each in replicates)
        varies = usable and any(each.standard_error for each in replicates)
        inputs = [metric.input(self.predictions[name]) for name in models]
        ends = [self._pseudo_rows(metric, inputs, tail, varies)] if metric.of_decisions else []
        if varies and not (any(ends) and self.pseudo_rows_suffice(metric, len(models))):
            skews = [
                -metric.direction * self.skew * (len(models) == 1 and units.kind != "row")
                for units in self.units
            ]
            envelopes = map(Replicates.envelope, replicates, [tail] * len(skews), skews)
            ends.append(_in_quadrature(estimate, list(envelopes)))
        if usable and not varies and len(models) == 1 and not metric.of_decisions:
            ends.append(self._without_variation(metric, inputs[0], estimate, tail))
        if not (found := [each for each in ends if each]):
            return Interval(estimate, reason=self._why_no_interval(metric, usable))
        low = min(estimate, *(each[0] for each in found))
        high = max(estimate, *(each[1] for each in found))
        if metric.bias:
            signs = [1] if len(models) == 1 else [metric.direction, -metric.direction]
            for sign, predicted in zip(signs, inputs, strict=True):
                bias = sign * self._bias(metric.bias, metric, predicted)
                low, high = low - max(bias, 0), high - min(bias, 0)
        # Rounding can put the estimate a hair outside the metric's range.
        estimate, low, high = (float(end) for end in np.clip([estimate, low, high], *limits))
        return Interval(estimate, low, high)

    def _bias(self, formula: Callable[..., Floats], metric: Metric, predicted: Floats) -> float:
        bound = replace(metric, formula=formula)
        means = [
            np.nanmean(
                each.split(
                    bound.replicates(self.sample, predicted, each.weights), self.sample
                ).bootstrap
            )
            for each in self._resamplings
        ]
        return float(max(means, key=abs))

    @property
    def _independent_rows(self) -> bool:
        return self.units[0].kind == "row" and self.units[0].count == len(self.sample)

    def pseudo_rows_suffice(self, metric: Metric, models: int = 1) -> bool:
        few_values = is_mean(metric, self.sample.problem, models)
        return few_values and self._independent_rows and self.sample.row_weights() is None

    def _pseudo_rows(
        self, metric: Metric, decisions: Sequence[Floats], tail: float, varies: bool
    ) -> tuple[float, float] | None:
        # If nothing varies between units, nothing shows how alike the rows of a unit are.
        trusted = varies or self._independent_rows
        worth = None if trusted else min(u.effective(self.sample.row_weights()) for u in self.units)
        return pseudo_row_interval(
            metric, self.sample, decisions, tail, draws=self.resamples, seed=self.seed, worth=worth
        )

    def _without_variation(
        self, metric: Metric, predicted: Floats, estimate: float, tail: float
    ) -> tuple[float, float] | None:
        auc = metric.formula in (roc_auc, harrell_c, uno_c)
        by_fit = self.sample.fits is not None and abs(estimate - 0.5) < 1e-12
        if auc and (by_fit or (predicted == predicted[0]).all()):
            return estimate, estimate  # a constant ranks nothing, on any rows
        if not (auc or metric.formula is interval_coverage) or min(estimate, 1 - estimate) > 1e-12:
            return None
        # Every trial went the same way. For AUC a trial is a pair of rows from different classes.
        trials = min(units.effective(self.sample.row_weights()) for units in self.units)
        if auc:
            trials = min(trials, self.sample.class_counts().min())
        reach = float(betaincinv(1, trials, 1 - tail))
        return (1 - reach, inf) if estimate > 0.5 else (-inf, reach)

    def _why_no_interval(self, metric: Metric, usable: bool) -> str:
        if min(units.count for units in self.units) < 2:
            return "one unit gives no interval"
        if usable:
            return "the value is the same in every resample, so its error cannot be estimated"
        return f"in too many resamples {metric.undefined}"


def _in_quadrature(estimate: float, ends: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """Groups and time each add their own error."""
    below = hypot(*(estimate - low for low, _ in ends))
    above = hypot(*(high - estimate for _, high in ends))
    return estimate - below, estimate + above
