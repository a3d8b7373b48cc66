"""What the engine and the report ask of a design."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from math import inf
from typing import TYPE_CHECKING, Any

from heldonce.core.arrays import Integers
from heldonce.core.dataset import Dataset
from heldonce.core.inference.evidence import Evidence
from heldonce.core.inference.intervals import Resampled
from heldonce.core.sample import Sample
from heldonce.core.splitting.folds import Fold, Folding
from heldonce.core.splitting.history import Earlier
from heldonce.protocols.schema import Spec

if TYPE_CHECKING:  # it loads scipy.stats, which a refusal does not need
    from heldonce.core.fitting.out_of_fold import OutOfFold


@dataclass(frozen=True)
class Wording:
    """How a result speaks of its design. `{rows}` stands for the rows that were scored."""

    sides: str
    split: str
    developed: str
    title: str
    where: str
    tested: str
    drawn: str
    after_check: str
    outer_folds: str = "{outer} outer"
    # What the intervals are over, where that is not the resampled units.
    units: str | None = None
    variation: str | None = None
    note: str | None = None


@dataclass(frozen=True, eq=False)
class Past:
    """`frozen` are the earlier splits whose sides still hold. `seen` gives all that share rows with
    the table, and the ids of those that were looked at."""

    frozen: Sequence[Earlier]
    seen: Callable[[], tuple[Sequence[Earlier], Collection[str]]]
    # New rows before this time are kept for training.
    cut: float = -inf


class Design(ABC):
    name: str
    # Whether the fits see the labels that judge them, so that the look must be claimed first.
    claims_before_fitting: bool
    wording: Wording

    @abstractmethod
    def rule(self, spec: Spec) -> dict[str, Any]:
        """Return what is frozen with the split, so that a change of it is noticed."""

    @abstractmethod
    def binding(self, history: Sequence[Earlier]) -> list[Earlier]:
        """Keep the earlier splits that this one must agree with."""

    @abstractmethod
    def sides(self, spec: Spec, data: Dataset, past: Past) -> Integers:
        """Give each row its side."""

    @abstractmethod
    def require_sides(self, spec: Spec, sides: Integers, advice: str) -> None:
        """Refuse sides that leave nothing to fit or to judge on."""

    @abstractmethod
    def folds(self, spec: Spec, sample: Sample, folding: Folding) -> list[Fold]:
        """Cut the development rows into the outer folds."""

    @abstractmethod
    def evidence(
        self, rows: Resampled, folded: Callable[[], OutOfFold], challengers: int
    ) -> tuple[Evidence, Evidence]:
        """Return what the scores get their intervals from, and what the verdict does.

        The challenger was chosen from so many `challengers`, on the `folded` predictions.
        """
