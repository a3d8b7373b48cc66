"""What a verdict rests on: models' predictions for a sample, and a way to their intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

from heldonce.core.arrays import Integers
from heldonce.core.inference.intervals import Interval, Resampled
from heldonce.core.metrics import Metric
from heldonce.core.prediction import Prediction
from heldonce.core.sample import Sample


class Evidence(Protocol):
    """`Resampled` bootstraps the units, `InFolds` spans folds, and `BySite` pools sites."""

    @property
    def sample(self) -> Sample: ...

    @property
    def predictions(self) -> Mapping[str, Prediction]: ...

    @property
    def tail(self) -> float:
        """The chance that an interval leaves on each side."""

    @property
    def size(self) -> tuple[int, str]:
        """How many units it rests on, and their name."""

    def score(self, metric: Metric, model: str, tail: float | None = None) -> Interval: ...

    def gain(
        self, metric: Metric, model: str, baseline: str, tail: float | None = None
    ) -> Interval: ...

    def is_exact(self, metric: Metric, models: int) -> bool:
        """Tell whether the interval of a score, or of two models' gain, holds for few rows."""

    def take(self, rows: Integers) -> "Evidence":
        """Keep some rows."""

    def shared_by(self, claims: int) -> "Evidence":
        """Return the same, with intervals of which so many hold together."""

    def shared_tail(self, metric: Metric, challengers: Sequence[str], baseline: str) -> float:
        """Return the tail for each of several gains that keeps the confidence for all."""

    def forget_resamples(self) -> None:
        """Free the memory that only a further metric would need."""


@dataclass(frozen=True, eq=False)
class BeyondRows:
    """A base for evidence that adds another source of error to that of the resampled `rows`."""

    rows: Resampled

    @property
    def sample(self) -> Sample:
        return self.rows.sample

    @property
    def predictions(self) -> Mapping[str, Prediction]:
        return self.rows.predictions

    @property
    def tail(self) -> float:
        return self.rows.tail

    def is_exact(self, metric: Metric, models: int) -> bool:
        return False

    def shared_by(self, claims: int) -> Self:
        return replace(self, rows=self.rows.shared_by(claims))

    def shared_tail(self, metric: Metric, challengers: Sequence[str], baseline: str) -> float:
        return self.tail / len(challengers)

    def forget_resamples(self) -> None:
        self.rows.forget_resamples()
