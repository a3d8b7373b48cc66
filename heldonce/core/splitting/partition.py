"""A split as data: each row's side, and the development rows' folds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from heldonce.core.arrays import Integers
from heldonce.core.hashing import digest_of_arrays
from heldonce.core.splitting.folds import Fold
from heldonce.core.splitting.splits import DEVELOPMENT, GAP, HOLDOUT, SIDE_NAMES


@dataclass(frozen=True, eq=False)
class Partition:
    """Folds index the development rows. With `in_folds` the folds are the look, so that every row
    is held out, and is also a development row of the other folds."""

    sides: Integers
    folds: list[Fold]
    in_folds: bool = False
    # The order of the development rows, where it is an earlier run's and not the dataset's.
    order: Integers | None = None

    @cached_property
    def development(self) -> Integers:
        if self.order is not None:
            return self.order
        return self.holdout if self.in_folds else np.flatnonzero(self.sides == DEVELOPMENT)

    @cached_property
    def holdout(self) -> Integers:
        return np.flatnonzero(self.sides == HOLDOUT)

    def counts(self) -> dict[str, int]:
        counts = np.bincount(self.sides, minlength=GAP + 1)
        return {f"{side}_rows": int(count) for side, count in zip(SIDE_NAMES, counts, strict=True)}

    def table(self, rows: Integers) -> pd.DataFrame:
        """`fold_N` is the fold that validates the row in repeat N, or -1."""
        columns = {"row": rows, "side": SIDE_NAMES[self.sides]}
        for fold in self.folds:
            numbers = columns.setdefault(f"fold_{fold.repeat}", np.full(len(rows), -1, np.int16))
            numbers[self.development[fold.validation]] = fold.number
        return pd.DataFrame(columns).sort_values("row", ignore_index=True)


def split_digest(table: pd.DataFrame, hashes_as_read: Integers) -> str:
    """Of which content is on which side and in which fold, whatever the order of the rows."""
    sides = pd.Categorical(table["side"], SIDE_NAMES).codes
    columns = [hashes_as_read, sides, *(table[name].to_numpy() + 1 for name in table.columns[2:])]
    order = np.lexsort(columns[::-1])
    return digest_of_arrays(*(column[order] for column in columns))
