"""Rows as points, for finding near neighbours without comparing all pairs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from heldonce.core.arrays import Floats, Integers
from heldonce.core.hashing import cell_hashes, row_hashes
from heldonce.core.tables.times import as_numbers
from heldonce.core.text import TEXT

# A k-d tree stays fast in this many dimensions.
MOST_DIMENSIONS = 10
_SAMPLE = 5000


def finest_first(frame: pd.DataFrame, columns: Sequence[str]) -> list[str]:
    """The columns of numbers or dates that vary, those with the most distinct values first."""
    some = frame.iloc[:: len(frame) // _SAMPLE + 1]
    levels = {name: some[name].nunique() for name in columns if frame[name].dtype.kind != "O"}
    return sorted((name for name in levels if levels[name] > 1), key=lambda name: -levels[name])


def standardised(column: pd.Series, like: pd.Series) -> Floats:
    """In standard deviations of `like`, which its outliers do not widen. A blank is far off."""
    usual = as_numbers(like.iloc[:: len(like) // _SAMPLE + 1])
    usual = usual[np.isfinite(usual)]
    usual = usual if len(usual) else np.zeros(1)
    spread = np.clip(usual, *np.quantile(usual, [0.02, 0.98])).std() or usual.std() or 1.0
    found: Floats = np.nan_to_num(
        (as_numbers(column) - usual.mean()) / spread, nan=-50, posinf=50, neginf=-50
    )
    return found


def folded_text(frame: pd.DataFrame, columns: Sequence[str]) -> Integers:
    """A hash of each row's text, whatever its case and spacing."""

    def folded(column: pd.Series) -> Integers:
        index, distinct = pd.factorize(column, use_na_sentinel=False)
        plain = (
            pd.Series(distinct, dtype=TEXT).str.lower().str.replace(r"[\s\xa0]+", "", regex=True)
        )
        return np.asarray(cell_hashes(plain)[index])

    texts = (name for name in columns if frame[name].dtype.kind == "O")
    return row_hashes(((name, folded(frame[name])) for name in texts), len(frame))
