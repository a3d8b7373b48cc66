"""The default interval for a score or a paired gain, whatever the metric and the units."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from math import hypot, inf, isnan

import numpy as np
from scipy.special import betaincinv, expit, logit, ndtr, ndtri

from heldonce.core.arrays import Floats, Integers
from heldonce.core.inference.pseudo_rows import is_exact, pseudo_row_interval
from heldonce.core.inference.resampling import Replicates, Resampling, resample
from heldonce.core.inference.tails import unseen_tail
from heldonce.core.metrics import Metric
from heldonce.core.metrics.discrimination import roc_auc
from heldonce.core.metrics.probabilities import EPSILON, of_true_class
from heldonce.core.metrics.survival import harrell_c, uno_c
from heldonce.core.metrics.values import interval_coverage
from heldonce.core.prediction import Prediction
from heldonce.core.sample import Sample, within
from heldonce.core.units import TIME_BLOCKS, TIME_STEPS, cells_of, units_of
from heldonce.errors import counted

FEWEST_UNITS_FOR_MAX_T = 50
# A few groups or periods seldom show the rare bad one, so one model's score allows for this much.
UNSEEN_SKEW = 1.5
# Stored with each look. It grows when a change of method moves the ends of intervals.
METHODS = 3
# A weight of so many times the mean can hide a tail by itself.
UNEVEN_WEIGHT = 10
# An interval reaching this many of the steps' own standard deviations rests on about two of them.
LASTING = 1.2
_HEAVY = (
    "a few rows carry most of the {what}, and worse ones may be unseen. Test on more rows, {way}"
)
_PERSISTENT = "the errors persist for about as long as the test lasts. Test on a longer period"


@dataclass(frozen=True)
class Interval:
    """What is undefined is None, and `reason` says why."""

    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Doubtful(Interval):
    """Its `reason` has made it so wide that, where it cannot decide, the data is at fault."""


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
    ) -> None:
        self.sample, self.predictions, self.seed = sample, predictions, seed
        self.resamples, self.tail = resamples, (1 - confidence) / 2
        self.confidence = confidence
        self.units = units_of(sample, TIME_STEPS)
        self._replicates: dict[tuple[Metric, str], list[Replicates]] = {}

    @cached_property
    def _resamplings(self) -> list[Resampling]:
        return [resample(self.sample, units, self.resamples, self.seed) for units in self.units]

    def forget_resamples(self) -> None:
        """Free their memory. The replicates that were computed from them are kept."""
        vars(self).pop("_resamplings", None)

    def like(self, sample: Sample, predictions: Mapping[str, Prediction]) -> "Resampled":
        """Other rows or models under the same settings."""
        return type(self)(
            sample,
            predictions,
            resamples=self.resamples,
            confidence=self.confidence,
            seed=self.seed,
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
        return units.size, units.noun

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
        if not all(gain.usable and gain.plain_error for gain in gains):
            return bonferroni
        scaled = [(gain.bootstrap - gain.estimate) / gain.plain_error for gain in gains]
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
        varies = usable and any(each.plain_error for each in replicates)
        inputs = [metric.input(self.predictions[name]) for name in models]
        ends = [self._pseudo_rows(metric, inputs, tail, varies)] if metric.of_decisions else []
        doubt = None
        if varies and not (any(ends) and self.is_exact(metric, len(models))):
            reaches, doubt = self._reaches(metric, models, replicates, tail)
            ends.append((estimate - reaches[0], estimate + reaches[1]))
            if len(models) == 1 and metric.needs == "scores" and limits == (0, 1):
                ends.append(_on_logit_scale(estimate, min(reaches)))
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
        return Doubtful(estimate, low, high, doubt) if doubt else Interval(estimate, low, high)

    def _reaches(
        self, metric: Metric, models: Sequence[str], replicates: Sequence[Replicates], tail: float
    ) -> tuple[Floats, str | None]:
        """Return how far the envelope reaches below and above, and any doubt about the data."""
        estimate, by_kind, doubt = replicates[0].estimate, [], None
        for units, each in zip(self.units, replicates, strict=True):
            skew = -metric.direction * UNSEEN_SKEW * (len(models) == 1 and units.kind != "row")
            by_kind.append(np.abs(np.subtract(each.envelope(tail, skew), estimate)))
            steps = len(each.jackknife)
            if (
                steps >= TIME_BLOCKS
                and each.ordered
                and 2 * each.widening() > LASTING * np.sqrt(steps)
            ):
                doubt = _PERSISTENT
        # Each kind of unit adds its own error, but the noise of rows is in those of both.
        squares = np.sum(np.square(by_kind), axis=0)
        if [each.kind for each in self.units] in (
            ["group", "time"],
            ["query", "time"],
        ) and self.sample.partners is None:
            squares -= (ndtri(tail) * self._error_of_cells(metric, models)) ** 2
        reaches = np.maximum(np.sqrt(squares.clip(0)), np.max(by_kind, axis=0))
        weights = self.sample.weights
        uneven = weights is not None and bool(
            weights.max() > UNEVEN_WEIGHT * weights.sum() / max(np.count_nonzero(weights), 1)
        )
        # A loss over classes is bounded, or nearly so.
        for side, sign in enumerate((-1, 1) if uneven or not self.sample.problem.classes else ()):
            allowance, too_heavy = unseen_tail(sign * replicates[0].pulls, even_if_alike=uneven)
            reaches[side] += allowance
            if too_heavy and sign == (-1 if len(models) == 2 else -metric.direction):
                way = "or decide by a metric that they sway less"
                way += ", such as `mae` or a deviance" * (metric.name in ("rmse", "r2"))
                doubt = _HEAVY.format(what="error", way=way)
                doubt = _HEAVY.format(what="weight", way="or cap the weights") if uneven else doubt
        return reaches, doubt if len(models) == 2 or not doubt else f"for this score alone, {doubt}"

    def _error_of_cells(self, metric: Metric, models: Sequence[str]) -> float:
        """For the two-way jackknife (MacKinnon, Nielsen and Webb, 2024)."""
        cells = resample(self.sample, cells_of(*self.units), 0, self.seed)
        inputs = (metric.input(self.predictions[name]) for name in models)
        own = [
            cells.split(metric.replicates(self.sample, e, cells.weights), self.sample)
            for e in inputs
        ]
        found = own[0].gain_over(own[1], metric.direction) if own[1:] else own[0]
        return found.plain_error if found.usable else 0.0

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

    def is_exact(self, metric: Metric, models: int = 1) -> bool:
        return is_exact(self.sample, metric, models)

    def _pseudo_rows(
        self, metric: Metric, decisions: Sequence[Floats], tail: float, varies: bool
    ) -> tuple[float, float] | None:
        # If nothing varies between units, nothing shows how alike the rows of a unit are.
        trusted = varies or self._independent_rows
        worth = (
            None
            if trusted
            else min(u.effective(self.sample.row_weights()) for u in units_of(self.sample))
        )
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
        trials = min(units.effective(self.sample.row_weights()) for units in units_of(self.sample))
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


def _on_logit_scale(estimate: float, reach: float) -> tuple[float, float] | None:
    """A lucky share near 1 has too small an error. Its logit does not."""
    if not 0 < estimate < 1:
        return None
    low, high = expit(
        logit(estimate) + np.array([-1, 1]) * min(reach / (estimate * (1 - estimate)), 3)
    )
    return float(low), float(high)
