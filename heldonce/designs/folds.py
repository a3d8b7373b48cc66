"""The outer folds as the look: every row, or every site, is held out in turn."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from heldonce.core.arrays import Integers
from heldonce.core.dataset import Dataset
from heldonce.core.inference.evidence import Evidence
from heldonce.core.inference.intervals import Resampled
from heldonce.core.inference.pooling import BySite, over_sites
from heldonce.core.splitting.splits import HOLDOUT
from heldonce.designs.design import Past, Wording
from heldonce.protocols.schema import Spec

if TYPE_CHECKING:
    from heldonce.core.fitting.out_of_fold import OutOfFold

from heldonce.designs.holdout import Holdout


class Folds(Holdout):
    name = "folds"
    claims_before_fitting = True
    wording = Wording(
        sides="{rows} rows, each held out in turn",
        split="each of the {rows} rows is held out in turn",
        developed="all",
        title="Out of fold",
        where="all {rows} rows, each held out in turn",
        tested="Each of the {rows} was predicted by models that had not seen it.",
        drawn="From out-of-fold predictions for {rows}, so the curves mix several fits.",
        after_check="`heldonce evaluate` judges the candidates on the folds, once.",
        units="folds",
        variation="The variation between folds, allowing for their overlap. That includes "
        "refitting.",
        note="Every row was held out in turn, so the verdict is about the recipe. The stored model "
        "is that recipe fitted on all rows, and was not itself scored.",
    )

    def sides(self, spec: Spec, data: Dataset, past: Past) -> Integers:
        return np.full(len(data), HOLDOUT, np.int8)

    def require_sides(self, spec: Spec, sides: Integers, advice: str) -> None:
        """Each row is on both sides."""

    def evidence(
        self, rows: Resampled, folded: Callable[[], OutOfFold], challengers: int
    ) -> tuple[Evidence, Evidence]:
        from heldonce.core.fitting.in_folds import InFolds

        # The challenger was chosen on these folds, so the intervals hold for all who could have
        # been.
        if isinstance(sites := over_sites(rows), BySite):
            return rows, sites.shared_by(challengers)
        scored = InFolds(rows, folded())
        return scored, scored.shared_by(challengers)


class Sites(Folds):
    """Each site is a fold. The sites' own intervals are pooled, in place of the folds' spread."""

    name = "sites"
    wording = replace(Folds.wording, outer_folds="an outer fold a site", units=None, variation=None)

    def evidence(
        self, rows: Resampled, folded: Callable[[], OutOfFold], challengers: int
    ) -> tuple[Evidence, Evidence]:
        return rows, over_sites(rows).shared_by(challengers)
