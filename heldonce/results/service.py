"""The model in service and its incidents, as results show them."""

from collections.abc import Sequence
from dataclasses import dataclass

from heldonce.core.inference.comparison import Score
from heldonce.results.record import Record


@dataclass(frozen=True)
class ReferenceScore(Score):
    """The score that windows are held against: the holdout's, that of a log's first part, or a
    level that a person `accepted`."""

    look: str
    higher_is_better: bool
    accepted: bool = False


@dataclass(frozen=True)
class Serving:
    """`version` is the registry's. A version that no look has scored has no `reference`."""

    model: str
    version: str | None
    since: str
    why: str
    reference: ReferenceScore | None


@dataclass(frozen=True)
class IncidentFacts:
    """`opened` is where it was found, and `since` where it probably began. `why` and `until` are
    those of its acknowledgement, and `ended` says how it was resolved."""

    id: str
    kind: str
    rule: str
    model: str
    column: str | None
    opened: str | int
    since: str | int
    state: str
    message: str
    next: str
    why: str | None = None
    until: str | None = None
    ended: str | None = None

    @property
    def stands(self) -> bool:
        return self.state != "resolved"


@dataclass(frozen=True, kw_only=True)
class ServiceState(Record):
    """The result of `ack` and `rollback`."""

    serving: Serving
    incidents: Sequence[IncidentFacts]
