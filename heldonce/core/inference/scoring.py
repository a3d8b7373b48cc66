"""Scoring predictions: the one route for the holdout, slices, extra sets, `compare` and windows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, product
from math import isnan
from typing import Any

from heldonce.core.inference.breakdown import Gain
from heldonce.core.inference.comparison import Score, scores, with_caveat
from heldonce.core.inference.decision import Question
from heldonce.core.inference.evidence import Evidence
from heldonce.core.inference.gaps import Gap, largest_gap
from heldonce.core.inference.intervals import Resampled
from heldonce.core.inference.judged import PredictionPowered
from heldonce.core.inference.pooling import BySite, Pooled, over_sites
from heldonce.core.inference.slices import Slice, forecast_slices
from heldonce.core.metrics import Metric
from heldonce.core.metrics.own import tolerant
from heldonce.core.prediction import Prediction
from heldonce.core.sample import Sample
from heldonce.protocols.schema import Rule


@dataclass(frozen=True, eq=False)
class Scoring:
    """Models' predictions for one named set of rows, under the resamples that they share."""

    name: str
    resampled: Resampled
    metrics: Sequence[Metric]
    challengers: Sequence[str]
    rule: Rule
    within: Mapping[str, object] | None = None

    @classmethod
    def of(
        cls,
        name: str,
        sample: Sample,
        predictions: Mapping[str, Prediction],
        metrics: Sequence[Metric],
        challengers: Sequence[str],
        rule: Rule,
        seed: int,
    ) -> "Scoring":
        resampled = (Resampled if sample.rated is None else PredictionPowered)(
            sample,
            predictions,
            resamples=rule.resamples,
            confidence=rule.confidence,
            seed=seed,
        )
        return cls(name, resampled, metrics, challengers, rule)

    def scores(self) -> list[Score]:
        return scores(self.resampled, self.metrics, self.name, self.within)

    @cached_property
    def deciding(self) -> Evidence:
        """The evidence that conditions are judged on."""
        return over_sites(self.resampled)

    def question(self, **more: Any) -> Question:
        return Question(
            self.metrics[0], self.challengers, self.rule.baseline, self.rule.margin, **more
        )

    def pooled(self) -> tuple[list[Pooled], list[Pooled]]:
        """Return the scores and the gains over the sites, if there are enough of those."""
        if not isinstance(sites := self.deciding, BySite):
            return [], []
        found = (
            sites.pooled(tolerant(m), name) for m in self.metrics for name in sites.predictions
        )
        gains = (
            sites.pooled(self.metrics[0], each, self.rule.baseline) for each in self.challengers
        )
        return list(filter(None, found)), list(filter(None, gains))

    def gains(self) -> list[Gain]:
        """Describe each challenger's gain, without a verdict."""
        resampled, metric, found = self.resampled, self.metrics[0], []
        for pair in ((each, self.rule.baseline) for each in self.challengers):
            gain = with_caveat(resampled.gain(metric, *pair), resampled, metric, models=2)
            found.append(Gain.of(gain, pair, metric, self.name, len(resampled.sample), self.within))
        return found

    def by_slice(self, slices: Sequence[Slice]) -> tuple[list[Score], list[Gain], list[Gap]]:
        """Return the scores and gains in each slice, and the gaps between each column's slices.

        A user's metric may be undefined in a slice.
        """
        metrics, found, gains, gaps = [tolerant(each) for each in self.metrics], [], [], []
        models = dict.fromkeys([*self.challengers, self.rule.baseline])
        for column, members in groupby(slices, lambda each: next(iter(each[0]))):
            parts = []
            for label, rows in members:
                part = self.resampled.take(rows)
                scoring = Scoring(self.name, part, metrics, self.challengers, self.rule, label)
                found += scoring.scores()
                gains += scoring.gains()
                part.forget_resamples()
                parts.append((label[column], part))
            for metric, model in product(metrics, models):
                gaps.append(largest_gap(column, parts, metric, model, self.resampled.tail))
        for label, rows, resamples in forecast_slices(self.resampled.sample, self.name):
            part = self.resampled.part(rows)
            scoring = Scoring(self.name, part, metrics, self.challengers, self.rule, label)
            found += scoring.scores() if resamples else scoring.estimates()
            gains += scoring.gains() if resamples else []
        return found, gains, list(filter(None, gaps))

    def estimates(self) -> list[Score]:
        """Score the deciding metric without intervals, for slices that are too many for those."""
        sample, metric = self.resampled.sample, self.metrics[0]
        about = metric.name, self.name, self.within, len(sample)
        values = (
            (name, metric.value(sample, each))
            for name, each in self.resampled.predictions.items()
            if each.offers(metric.needs)
        )
        return [Score(n, *about, None if isnan(e) else e, None, None, None) for n, e in values]
