"""The result of `monitor`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from heldonce.core.checks.finding import Finding
from heldonce.core.inference.comparison import Comparison, Score
from heldonce.core.monitoring.drift import Drift
from heldonce.core.monitoring.feed import FeedFinding
from heldonce.results.record import Record
from heldonce.results.service import IncidentFacts, ReferenceScore, Serving


@dataclass(frozen=True)
class Estimate:
    """A score without labels. `low` and `high` bound what they should show, 19 times in 20."""

    model: str
    metric: str
    estimate: float
    low: float
    high: float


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
    feed: Sequence[FeedFinding] = ()
    # Of the model in service, and of each that is watched.
    estimated: Estimate | None = None
    estimates: Sequence[Estimate] = ()
    degraded: Sequence[str] = ()
    versions: Sequence[str] = ()
    new_version: bool = False

    @property
    def drifted(self) -> list[Drift]:
        """The flagged columns, the largest effect first."""
        return sorted((d for d in self.drift if d.flagged), key=lambda d: -(d.effect or 0))

    @property
    def untested(self) -> list[Drift]:
        """The columns of which no test could say whether they drifted, the largest effect first."""
        return sorted((d for d in self.drift if not d.tested), key=lambda d: -(d.effect or 0))

    def estimate_of(self, model: str) -> Estimate | None:
        return next((each for each in self.estimates if each.model == model), None)


@dataclass(frozen=True)
class Alarm:
    """An open incident, by the starts of the window that raised it and of its likely onset."""

    window: str | int
    onset: str | int
    model: str = ""
    kind: str = "performance"


@dataclass(frozen=True)
class FeedFault(FeedFinding):
    """One finding, from the window where it began. `until` is None while it lasts."""

    since: str | int
    until: str | int | None
    windows: int


@dataclass(frozen=True)
class LastScored:
    """Where the last scored window ends, and what has passed since. Only dates have `days_ago`."""

    end: str | int
    days_ago: int | None
    windows_since: int
    stale: bool


@dataclass(frozen=True)
class Horizon:
    """`used` counts the scored windows since the latest renewal."""

    windows: int
    used: int


@dataclass(frozen=True)
class Sensitivity:
    """`too_weak` says that most of the model's worth could go unnoticed."""

    detectable_change: float | None
    too_weak: bool = False


@dataclass(frozen=True, kw_only=True)
class Monitoring(Record):
    as_of: str
    challenger: str
    baseline: str | None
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
    # The last one is in service.
    watched: Sequence[str] = ()
    references: Sequence[ReferenceScore] = ()
    alarms: Sequence[Alarm] = ()
    serving: Serving | None = None
    incidents: Sequence[IncidentFacts] = ()
    feed: Sequence[FeedFault] = ()
    last_scored: LastScored | None = None

    @property
    def in_service(self) -> str:
        return self.watched[-1]

    @property
    def standing(self) -> list[IncidentFacts]:
        return [each for each in self.incidents if each.stands]

    def window_at(self, start: str | int) -> Window | None:
        """None for a period at the end in which no rows arrived."""
        return next((each for each in self.windows if each.start == start), None)

    def reference_of(self, model: str) -> ReferenceScore:
        return next(each for each in self.references if each.model == model)

    def score_in(self, window: Window, model: str) -> Score | None:
        own = (each.metric for each in self.references if each.model == model)
        wanted = model, next(own, self.reference.metric)
        return next((each for each in window.scores if (each.model, each.metric) == wanted), None)
