"""Scoring predictions: the one route for the holdout, slices, extra sets, `compare` and windows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from heldonce.core.inference.breakdown import Gain
from heldonce.core.inference.comparison import Comparison, Score, comparisons, scores, with_caveat
from heldonce.core.inference.intervals import Resampled
from heldonce.core.inference.slices import Slice, sliced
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
        resampled = Resampled(
            sample, predictions, resamples=rule.resamples, confidence=rule.confidence, seed=seed
        )
        return cls(name, resampled, metrics, challengers, rule)

    def scores(self) -> list[Score]:
        return scores(self.resampled, self.metrics, self.name, self.within)

    def comparisons(self, autocorrelation: float | None = None) -> list[Comparison]:
        """Judge each challenger's gain over the baseline against the margin."""
        rule, metric = self.rule, self.metrics[0]
        return comparisons(
            self.resampled, metric, self.challengers, rule.baseline, rule.margin, autocorrelation
        )

    def gains(self) -> list[Gain]:
        """Describe each challenger's gain, without a verdict."""
        resampled, metric, found = self.resampled, self.metrics[0], []
        for pair in ((each, self.rule.baseline) for each in self.challengers):
            gain = with_caveat(resampled.gain(metric, *pair), resampled, metric, models=2)
            found.append(Gain.of(gain, pair, metric, self.name, len(resampled.sample), self.within))
        return found

    def by_slice(self, slices: Sequence[Slice]) -> tuple[list[Score], list[Gain]]:
        """Return the scores and gains in each slice. A user's metric may be undefined in one."""
        metrics, found, gains = [tolerant(each) for each in self.metrics], [], []
        for label, rows in slices:
            part = sliced(self.resampled, rows)
            scoring = Scoring(self.name, part, metrics, self.challengers, self.rule, label)
            found += scoring.scores()
            gains += scoring.gains()
        return found, gains
