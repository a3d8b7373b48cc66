"""The result of `card`: what is on record about the model in service."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from heldonce.results.record import Record
from heldonce.results.service import IncidentFacts, Serving


@dataclass(frozen=True)
class CardLook:
    id: str
    created_at: str
    challenger: str
    baseline: str
    verdict: str


@dataclass(frozen=True)
class Term:
    """One model's time in service."""

    model: str
    version: str | None
    since: str
    why: str
    reason: str | None


@dataclass(frozen=True, kw_only=True)
class Card(Record):
    """`created_at` is the time of the latest record, so that the same records give the same card.

    `stated` has the protocol's `card` section, with None for what is not given.
    """

    serving: Serving
    stated: Mapping[str, str | None]
    looks: Sequence[CardLook]
    history: Sequence[Term]
    incidents: Sequence[IncidentFacts]
    # Only on the card that stays with a model which has left service.
    replaced_by: Term | None = None
