"""The result of `status`: what a store holds."""

from collections.abc import Sequence
from dataclasses import dataclass

from heldonce.results.maintenance import Step
from heldonce.results.record import Record
from heldonce.results.service import IncidentFacts, Serving


@dataclass(frozen=True)
class StoredSplit:
    id: str
    name: str
    created_at: str
    by: str | None
    development_rows: int
    holdout_rows: int
    gap_rows: int
    resplit: str | None
    attempts: int


@dataclass(frozen=True)
class StoredLook:
    """A look that is claimed and not yet finished has nothing past its `status`."""

    id: str
    name: str
    created_at: str
    split: str
    protocol: str
    status: str = "claimed"
    reason: str | None = None
    verdict: str | None = None
    conclusion: str | None = None
    result: str | None = None
    report: str | None = None


@dataclass(frozen=True)
class StoredWindow:
    look: str
    start: str | int
    end: str | int
    rows: int
    labelled: int
    revision: int
    status: str
    report: str


@dataclass(frozen=True)
class Happening:
    """`kind` is `look`, `service`, `incident` or `retraining`."""

    at: str
    kind: str
    text: str


# The worst comes first.
STATES = ("incident", "blind", "acknowledged", "unwatched", "ok")


@dataclass(frozen=True)
class StoredStudy:
    """`state` is `incident`, `blind`, `acknowledged`, `ok` or `unwatched`."""

    id: str
    name: str
    serving: Serving
    state: str
    watched_at: str | None
    incidents: Sequence[IncidentFacts]
    # Whether its monitor has stopped running, which makes it blind.
    stopped: bool = False
    # The latest step of `maintain`, unless that had nothing to do.
    step: Step | None = None
    report: str | None = None
    timeline: Sequence[Happening] = ()

    @property
    def in_trouble(self) -> bool:
        return self.state in ("incident", "blind")


@dataclass(frozen=True, kw_only=True)
class Status(Record):
    store: str
    studies: Sequence[StoredStudy]
    # The most performance alarms to expect of these studies in a year, if all stay healthy.
    false_alarms_a_year: float
    splits: Sequence[StoredSplit]
    looks: Sequence[StoredLook]
    windows: Sequence[StoredWindow]
