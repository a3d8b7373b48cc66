"""The split that a study would get, given those that were frozen before."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from heldonce.adapters.storage import ledger
from heldonce.core.arrays import Integers, Mask
from heldonce.core.splitting.history import Earlier, differences, known_sides
from heldonce.core.splitting.splits import DEVELOPMENT, GAP, UNKNOWN
from heldonce.designs.design import Past
from heldonce.errors import SettingError, listed
from heldonce.study.history import past_of, refusal, seen_before, sides_when_fresh
from heldonce.study.study import Study

FROZEN = "Known rows keep their frozen side. `--resplit WHY` draws the split anew."


@dataclass(frozen=True, eq=False)
class Proposal:
    """`history` holds the earlier splits of these rows, and `looks` the looks at those. `kept` are
    the splits whose sides still hold; `changed` says why none does."""

    study: Study
    history: list[Earlier]
    looks: list[ledger.Look]
    kept: list[Earlier]
    changed: list[str]
    resplit: str | None

    @property
    def builds_on(self) -> list[str]:
        return [earlier.id for earlier in self.history]

    def sides(self) -> Integers:
        study = self.study
        sides = _sides(study, self.kept)
        study.design.require_sides(study.protocol, sides, FROZEN if self.kept else "")
        return np.where(self.spared(sides), GAP, sides).astype(np.int8)

    def spared(self, sides: Integers) -> Mask:
        """Mark the rows that came after a look, which `develop` must leave for `--fresh`."""
        study = self.study
        if study.flags.looks or study.flags.resplit or not self.looks or not self.kept:
            return np.zeros(len(sides), bool)
        is_new = np.all([each.sides != DEVELOPMENT for each in self.history], axis=0)
        return np.asarray(
            is_new
            & (sides_when_fresh(study) != DEVELOPMENT)
            & ((sides == DEVELOPMENT) | study.design.claims_before_fitting)
        )

    def require_reason(self) -> None:
        if not self.changed or self.resplit:
            return
        if self.study.flags.looks and self.looks:
            fact = "The split has changed (which needs `--resplit WHY`) since its holdout was used"
            raise refusal(self.study, self.looks[-1], fact)
        raise SettingError(
            "split",
            "these rows have a frozen split, and this protocol changes it "
            f"({listed(self.changed)}). Restore the setting, or pass `--resplit WHY`. A look at "
            "rows that were developed on is then marked as reused.",
        )


def propose(study: Study) -> Proposal:
    (history, looks), resplit = past_of(study), study.flags.resplit
    ordinary = study.design.binding(history)
    if changed := _changed(study, ordinary, anew=resplit is not None):
        return Proposal(study, history, looks, [], changed, resplit)
    with ledger.reading(study.store) as book:
        reasons = {split.id: split.resplit for split in book.all(ledger.FrozenSplit)}
    return Proposal(
        study, history, looks, ordinary, [], reasons[ordinary[-1].id] if ordinary else None
    )


def _sides(study: Study, frozen: list[Earlier]) -> Integers:
    return study.design.sides(
        study.protocol, study.data, Past(frozen, partial(seen_before, study), study.cut)
    )


def _changed(study: Study, history: list[Earlier], *, anew: bool) -> list[str]:
    """How this split differs from the frozen one, when drawn `anew` or read from a column."""
    if not history:
        return []
    changed = differences(history[-1].rule, study.design.rule(study.protocol))
    if not changed and (anew or study.protocol.brings_split):
        known = known_sides(history, len(study.data), by_group=False)[0]
        if moved := int(((known != UNKNOWN) & (known != _sides(study, []))).sum()):
            changed = [f"the side of {moved:,} rows"]
    return changed
