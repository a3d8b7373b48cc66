"""The ways in which the owner of a fitted model may have read a column.

A text file does not say whether `?` is a blank, ` red` is `red`, or 10115 is a number. A model
that gets another spelling than it was fitted on usually raises nothing, and just predicts worse.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from heldonce.core.problem import label_key
from heldonce.core.tables.column import Column
from heldonce.core.tables.columns import PANDAS_BLANKS
from heldonce.core.text import TEXT


@dataclass(frozen=True, eq=False)
class Respelling:
    """Maps our values to another reading's. `lost` lists what only that reading tells apart."""

    values: Mapping[Any, Any]
    lost: Sequence[Any] = ()

    def apply(self, column: pd.Series) -> pd.Series:
        if not self.values:
            return column
        index, distinct = pd.factorize(column)
        renamed = [self.values.get(each, each) for each in distinct]
        values = np.array([*renamed, self.values.get(None, np.nan)], object)[index]
        return pd.Series(values, column.index, name=column.name).infer_objects()


AS_READ = Respelling({})


def _kept_apart(value: Any) -> tuple[Any, bool]:
    """Return a key under which True is not 1, as it is not to an encoder."""
    return value, isinstance(value, bool | np.bool_)


def _respelling(ours: pd.Series, theirs: pd.Series) -> Respelling:
    found: dict[Any, list[Any]] = {}
    for mine, other in zip(ours.astype(object), theirs.astype(object), strict=True):
        others = found.setdefault(None if pd.isna(mine) else mine, [])
        other = np.nan if pd.isna(other) else other
        others += [other] * (other not in others)
    lost = [each for others in found.values() if len(others) > 1 for each in others]
    differ = {
        mine: others[-1]
        for mine, others in found.items()
        if lost or _kept_apart(others[-1]) != _kept_apart(np.nan if mine is None else mine)
    }
    return Respelling(differ, lost)


def as_written(column: Column, *, by_pandas: bool) -> Respelling:
    """Return the file's own text, or what `pandas.read_csv` makes of it."""
    if not column.written:
        return AS_READ
    written = pd.Series(column.written, dtype=TEXT)
    # A declared `missing` settles what is blank.
    blanks = PANDAS_BLANKS if by_pandas and not column.missing else {""}
    theirs = written.mask(written.isin(blanks) | written.str.strip().isin(column.missing))
    if by_pandas and theirs.dropna().str.lower().isin(["true", "false"]).all():
        theirs = theirs.str.lower().map({"true": True, "false": False})
    elif by_pandas:
        with suppress(ValueError):
            theirs = pd.to_numeric(theirs)
    return _respelling(column.read(written), theirs)


def _other_kind(values: pd.Series) -> Respelling:
    """Return numbers as text, and text as numbers."""
    distinct = pd.Series(values.dropna().unique()).astype(object).infer_objects()
    if distinct.dtype.kind in "iuf":
        return _respelling(distinct, distinct.map(label_key))
    with suppress(ValueError, TypeError):
        return _respelling(distinct, pd.to_numeric(distinct))
    return AS_READ


def known_reading(values: pd.Series, column: Column, known: Sequence[Any]) -> Respelling | None:
    """Return the reading in which a model knows the most rows; None if it knows none in any."""
    counts, names = values.value_counts(dropna=False), {each for each in known if pd.notna(each)}
    exact = {_kept_apart(each) for each in names}
    counts = counts[counts > 0]
    # A blank is a fair answer to any model, but less so than a category that it knows.
    blank = 1.0 if len(names) < len(known) else 0.5

    def share(reading: Respelling) -> tuple[float, int, float]:
        spelled = reading.apply(pd.Series(counts.index.astype(object)))
        named = counts[[each in names for each in spelled]].sum()
        alike = sum(_kept_apart(each) in exact for each in spelled)
        return named + blank * counts[spelled.isna().to_numpy()].sum(), alike, named

    others = [as_written(column, by_pandas=each) for each in (True, False)]
    best = max([AS_READ, *others, _other_kind(values)], key=lambda each: share(each)[:2])
    if not share(best)[2] and names and values.notna().any():
        return None
    return Respelling(best.values, best.lost if names & set(best.lost) else ())
