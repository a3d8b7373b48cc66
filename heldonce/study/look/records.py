"""What a claim pins before any holdout label is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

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
