"""What a claim pins before any holdout label is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from heldonce.adapters.storage.formats import get_json
from heldonce.adapters.storage.ledger import Look
from heldonce.adapters.storage.store import Store
from heldonce.core.records import parsed
from heldonce.results.evaluation import Evaluation


@dataclass(frozen=True)
class ExtraSetEntry:
    name: str
    number: int
    developed_rows: int
    fingerprint: str


@dataclass(frozen=True)
class Claim:
    """`parts` is the result so far, and `chosen` each finalist's position among its settings."""

    parts: Evaluation
    autocorrelation: float
    extra_sets: Sequence[ExtraSetEntry]
    chosen: Mapping[str, int] = field(default_factory=dict)


def full_claim(store: Store, look: Look) -> Claim:
    """A look on folds is claimed before any fit, so its result has the claim with the fits."""
    artifacts = get_json(store, look.result)["artifacts"] if look.result else {}
    return parsed(Claim, get_json(store, artifacts.get("claim", look.claim)))
