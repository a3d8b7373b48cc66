"""The result of `status`: what a store holds."""

from collections.abc import Sequence
from dataclasses import dataclass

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
class StoredStudy:
    """`state` is `incident`, `blind`, `acknowledged`, `ok` or `unwatched`."""

    id: str
    name: str
    serving: Serving
    state: str
    watched_at: str | None
    incidents: Sequence[IncidentFacts]


@dataclass(frozen=True, kw_only=True)
class Status(Record):
    store: str
    studies: Sequence[StoredStudy]
    splits: Sequence[StoredSplit]
    looks: Sequence[StoredLook]
    windows: Sequence[StoredWindow]
