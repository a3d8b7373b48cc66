"""The result of `monitor`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from heldonce.core.checks.finding import Finding
from heldonce.core.inference.comparison import Comparison, Score
from heldonce.core.monitoring.drift import Drift
from heldonce.results.record import Record


@dataclass(frozen=True, kw_only=True)
class Window:
    """`start` and `end` are dates, or counts of fresh rows. `step` numbers the windows."""

    start: str | int
    end: str | int
    rows: int
    labelled: int
    revision: int
    status: str
    reason: str | None
    checks: Sequence[Finding] = ()
    scores: Sequence[Score] = ()
    comparisons: Sequence[Comparison] = ()
    drift: Sequence[Drift] = ()
    timestamp: float | None
    step: int = 0
    in_horizon: bool = True

    @property
    def drifted(self) -> list[Drift]:
        """The flagged columns, the largest effect first."""
        return sorted((d for d in self.drift if d.flagged), key=lambda d: -(d.effect or 0))


@dataclass(frozen=True)
class ReferenceScore(Score):
    """The holdout's score, against which the windows are held."""

    look: str
    higher_is_better: bool


@dataclass(frozen=True)
class Alarm:
    """The starts of the first degraded window, and of the one where it probably began."""

    window: str | int
    onset: str | int


@dataclass(frozen=True)
class Horizon:
    windows: int
    used: int


@dataclass(frozen=True)
class Sensitivity:
    detectable_change: float | None


@dataclass(frozen=True, kw_only=True)
class Monitoring(Record):
    as_of: str
    challenger: str
    baseline: str
    reference: ReferenceScore
    tolerance: float
    horizon: Horizon
    power: Sensitivity
    left_out: Mapping[str, int]
    silent_windows: int
    new_windows: int
    updated_windows: int
    windows: Sequence[Window]
    alarm: Alarm | None

    @property
    def alarm_window(self) -> Window | None:
        return next((w for w in self.windows if self.alarm and w.start == self.alarm.window), None)

    def score_in(self, window: Window, model: str) -> Score | None:
        wanted = model, self.reference.metric
        return next((each for each in window.scores if (each.model, each.metric) == wanted), None)
