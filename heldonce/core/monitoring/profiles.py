"""The few figures of a window's column that the feed rules need."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from heldonce.core.arrays import Floats
from heldonce.core.tables.columns import as_text

_LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])


@dataclass(frozen=True)
class Profile:
    """`only` is the value that fills the column, if one does. `quantiles` are those at 5, 25, 50,
    75 and 95%, for a column of numbers."""

    filled: int
    only: str | None = None
    quantiles: tuple[float, ...] | None = None


@dataclass(frozen=True)
class Traits:
    """What a column is like in the whole reference."""

    longest_run: int
    commonest_share: float
    distinct: int
    whole_numbers: bool
    # The value of most rows, if there is one, such as the 0 of rain.
    usual: str | None = None


class Values:
    """A column, prepared once so that any part of it is quick to profile."""

    def __init__(self, column: pd.Series, numeric: bool) -> None:
        self.numbers: Floats | None = None
        if numeric:
            column = pd.to_numeric(column, errors="coerce").astype(float)
            column = column.where(np.isfinite(column))
            self.numbers = column.to_numpy()
        self.codes, self.distinct = pd.factorize(column)

    def profile(self, rows: slice) -> Profile:
        codes = self.codes[rows]
        if not len(filled := codes[codes >= 0]):
            return Profile(0)
        only = quantiles = None
        if (filled == filled[0]).all():
            only = self._text(filled[0])
        if self.numbers is not None:
            places = np.round(_LEVELS * (len(filled) - 1)).astype(int)
            quantiles = tuple(np.sort(self.numbers[rows])[places].tolist())
        return Profile(len(filled), only, quantiles)

    def traits(self) -> Traits:
        if not len(codes := self.codes[self.codes >= 0]):
            return Traits(0, 1.0, 0, False)
        runs = np.diff(np.r_[-1, np.flatnonzero(np.diff(codes)), len(codes) - 1])
        whole = self.numbers is not None and not (self.distinct.to_numpy() % 1).any()
        counts = np.bincount(codes)
        share = float(counts.max() / len(codes))
        usual = self._text(int(counts.argmax())) if share > 0.5 else None
        return Traits(int(runs.max()), share, len(self.distinct), whole, usual)

    def _text(self, code: int) -> str:
        return str(as_text(pd.Series(self.distinct[[code]])).iloc[0])
