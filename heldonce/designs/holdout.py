"""Rows that are set aside: from one table, or as the new rows of a table that has grown."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from heldonce.core.arrays import Integers
from heldonce.core.dataset import Dataset
from heldonce.core.inference.evidence import Evidence
from heldonce.core.inference.intervals import Resampled
from heldonce.core.inference.pooling import over_sites
from heldonce.core.sample import Sample
from heldonce.core.splitting.folds import Fold, Folding, outer_folds
from heldonce.core.splitting.fresh import FRESH, fresh_sides
from heldonce.core.splitting.history import Earlier, known_sides, rule_of
from heldonce.core.splitting.splits import DEVELOPMENT, GAP, HOLDOUT, assign_sides
from heldonce.designs.design import Design, Past, Wording
from heldonce.errors import SettingError
from heldonce.protocols.schema import Spec

if TYPE_CHECKING:
    from heldonce.core.fitting.out_of_fold import OutOfFold


class Holdout(Design):
    name = "holdout"
    claims_before_fitting = False
    wording = Wording(
        sides="{development} development rows, {rows} held out{gap}",
        split="{sides} rows",
        developed="development",
        title="Holdout",
        where="the {rows} holdout rows",
        tested="Both models were tested on the same {rows}, which were set aside beforehand.",
        drawn="From the holdout's {rows}.",
        after_check="`heldonce develop` freezes this split and ranks the candidates.",
    )

    def rule(self, spec: Spec) -> dict[str, Any]:
        return rule_of(spec)

    def binding(self, history: Sequence[Earlier]) -> list[Earlier]:
        return [each for each in history if each.rule != FRESH]

    def sides(self, spec: Spec, data: Dataset, past: Past) -> Integers:
        known = known_sides(list(past.frozen), len(data), by_group=spec.tests_new_groups)
        return assign_sides(spec, data, *known)

    def require_sides(self, spec: Spec, sides: Integers, advice: str) -> None:
        counts = np.bincount(sides, minlength=3)
        if not counts[DEVELOPMENT] or (spec.has_holdout and not counts[HOLDOUT]):
            raise SettingError(
                "split.holdout",
                f"this split leaves {counts[DEVELOPMENT]:,} development rows, {counts[HOLDOUT]:,} "
                f"holdout rows and {counts[GAP]:,} in the gap. "
                + (advice or "Change it, or bring more data."),
            )

    def folds(self, spec: Spec, sample: Sample, folding: Folding) -> list[Fold]:
        return outer_folds(spec, sample, folding)

    def evidence(
        self, rows: Resampled, folded: Callable[[], OutOfFold], challengers: int
    ) -> tuple[Evidence, Evidence]:
        return rows, over_sites(rows)


class Fresh(Holdout):
    """`evaluate --fresh`: known rows are development data, and the rest the holdout."""

    name = "fresh"

    def rule(self, spec: Spec) -> dict[str, Any]:
        return FRESH

    def binding(self, history: Sequence[Earlier]) -> list[Earlier]:
        return []

    def sides(self, spec: Spec, data: Dataset, past: Past) -> Integers:
        return fresh_sides(spec, data, *past.seen(), past.cut)

    def require_sides(self, spec: Spec, sides: Integers, advice: str) -> None:
        """Too few new rows are a reason to wait, and no fault."""
