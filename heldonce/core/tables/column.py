"""A column's type and spelling, by which later rows are read as the first ones were.

Every stored model holds these records, and runs a copy of this module.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from heldonce.core.tables.columns import (
    Cells,
    among,
    as_cells,
    count,
    examples,
    filled,
    is_text,
    trimmed,
    without,
    without_markers,
)
from heldonce.core.tables.dates import as_dates
from heldonce.core.tables.header import folded
from heldonce.core.tables.kinds import composed, refuse_rounded, without_sentinels
from heldonce.core.tables.numerals import Marks, as_measures
from heldonce.core.text import TEXT
from heldonce.errors import DataError, SettingError, listed


@dataclass(frozen=True)
class Column:
    """How to turn raw cells into the column that a model was fitted on."""

    name: str
    dtype: Any
    # The dtype in which the default preprocessing and the slices take the column.
    plain_dtype: str
    # The name that the source gave it, where that differs from `name`.
    header: Hashable | None = None
    # From a typed source, whose cells are handed on untouched.
    typed: bool = False
    holds_text: bool = False
    none_is_blank: bool = False
    missing: tuple[str, ...] = ()
    # Words such as `?` that mean a blank in a column of text.
    markers: tuple[str, ...] = ()
    # In a column without blanks, the one category, such as `None`, that pandas reads as a blank.
    lost_to_pandas: str | None = None
    # Each spelling in a text source's column of few values. Stored models leave it out.
    written: tuple[str, ...] = ()
    decimal: str = "."
    time_format: str | None = None
    day_order: str | None = None
    # To how many digits a code that arrives as a number is padded. None if that cannot restore it.
    width: int | None = 0

    @property
    def label(self) -> Hashable:
        """The name under which an estimator gets the column."""
        return self.header if self.typed and self.header is not None else self.name

    def plain(self) -> "Column":
        """The same column as numbers, naive UTC times, durations or cleaned text."""
        dtype = pd.api.types.pandas_dtype(self.plain_dtype)
        return replace(self, dtype=dtype, typed=False, holds_text=dtype.kind == "O")

    def read(self, raw: pd.Series) -> pd.Series:
        """Return the cells in this column's dtype. Cells that were read before do not change."""
        if self.typed:
            raw = without_missing(raw, self.missing)
        if raw.dtype == self.dtype and (self.typed or not (self.holds_text or self.missing)):
            if isinstance(self.dtype, pd.CategoricalDtype):
                # Unordered categories are equal in any order, and their codes are not.
                return raw.cat.set_categories(self.dtype.categories)
            return raw
        return self._converted(raw).set_axis(raw.index).rename(raw.name)

    def _converted(self, raw: pd.Series) -> pd.Series:
        if isinstance(self.dtype, pd.CategoricalDtype):
            return self._categories(raw)
        kind = self.dtype.kind
        if self.holds_text or (kind == "O" and self.dtype == object):
            values = self._text(raw) if self.holds_text else raw
            values = values.astype(self.dtype)
            return values.where(values.notna(), None) if self.none_is_blank else values
        if kind in "biuf":
            return _cast_if_exact(self._numbers(raw), self.dtype)
        if kind == "M":
            zone = getattr(self.dtype, "tz", None) or getattr(_arrow_type(self.dtype), "tz", None)
            times = self._times(raw)
            return (times.dt.tz_localize("UTC") if zone else times).astype(self.dtype)
        try:
            return raw.astype(self.dtype)
        except (TypeError, ValueError):
            raise DataError(
                f"Column `{self.name}` holds {raw.dtype}, where the model was fitted on "
                f"{self.dtype}. Convert it."
            ) from None

    def _categories(self, raw: pd.Series) -> pd.Series:
        """New categories follow the known ones, which so keep their codes."""
        known = self.dtype.categories
        if isinstance(raw.dtype, pd.CategoricalDtype):
            raw = raw.astype(object).infer_objects()
        values = replace(self, dtype=known.dtype).read(raw)
        new = pd.Index(values.dropna().unique()).difference(known)
        dtype = pd.CategoricalDtype(known.append(new), self.dtype.ordered)
        return values.astype(dtype if len(new) else self.dtype)

    def _text(self, raw: pd.Series) -> pd.Series:
        if self.typed and pd.api.types.infer_dtype(raw) == "string":
            return raw
        cells = as_cells(raw)
        if cells.type in (pa.int64(), pa.float64()):
            cells = self._codes(without_sentinels(cells, self.missing))
        text = cells.cast(pa.large_string())
        if not self.typed:
            text = composed(trimmed(text, (*self.missing, *self.markers)))
        return pd.Series(pd.array(text, dtype=TEXT))

    def _codes(self, numbers: Cells) -> Cells:
        """Spell codes that a reader such as `pandas.read_csv` has turned into numbers."""
        if self.width is None:
            raise DataError(
                f"Column `{self.name}` holds codes that differ in their spelling, as 0117 and 117 "
                "do, and they arrived as numbers. Read the column as text."
            )
        if numbers.type == pa.float64():
            refuse_rounded(numbers, self.name)
            if not count(pc.not_equal(numbers, pc.floor(numbers))):
                numbers = numbers.cast(pa.int64(), safe=False)
        return pc.utf8_lpad(numbers.cast(pa.large_string()), self.width, "0")

    def _numbers(self, raw: pd.Series) -> pd.Series:
        cells = as_cells(raw, self.decimal)
        if is_text(cells):
            cells = self._parsed(without_markers(trimmed(cells, self.missing)))
        if cells.type == pa.timestamp("us"):
            raise DataError(f"Column `{self.name}` holds dates, where numbers belong. Correct it.")
        cells = without_sentinels(cells, self.missing)
        if cells.null_count and cells.type == pa.int64() and not isinstance(self.dtype, np.dtype):
            return pd.Series(pd.arrays.ArrowExtensionArray(cells))  # floats would round long ids
        if cells.null_count:
            cells = cells.cast(pa.float64(), safe=False)
        return pd.Series(cells.to_numpy(zero_copy_only=False))

    def _parsed(self, text: Cells) -> Cells:
        if not filled(text):
            return pa.nulls(len(text))
        lower = pc.ascii_lower(text)
        if count(among(lower, ["true", "false"])) == filled(text):
            return pc.equal(lower, "true")
        numbers = as_measures(text, self.name, Marks(self.decimal), codes=False)
        if numbers is None:
            raise DataError(
                f"Column `{self.name}` held numbers when the model was fitted, and has "
                f"{examples(text, pc.is_valid(text))} of text. Correct them."
            )
        return numbers

    def _times(self, raw: pd.Series) -> pd.Series:
        cells = as_cells(raw)
        if cells.type != pa.timestamp("us"):
            text = without_markers(trimmed(cells.cast(pa.large_string()), self.missing))
            cells = pa.array(self._dates(pd.Series(pd.array(text, dtype=TEXT), name=self.name)))
        return without_sentinels(cells, self.missing).to_pandas()

    def _dates(self, text: pd.Series) -> pd.Series:
        advice = "write them like 2026-04-01"
        if self.time_format:
            try:
                return as_dates(text, self.time_format, advice)
            except (DataError, SettingError):
                pass  # the time column's format need not fit the other dates
        return as_dates(text, None, advice, self.day_order)


def _arrow_type(dtype: Any) -> Any:
    return getattr(dtype, "pyarrow_dtype", None)


def _cast_if_exact(values: pd.Series, dtype: Any) -> pd.Series:
    """A blank or a fraction stays in a column that held only whole numbers before."""
    try:
        cast = values.astype(dtype)
    except (TypeError, ValueError):
        return values
    if dtype.kind == "f":
        return cast
    before, after = (each.to_numpy(float, na_value=np.nan) for each in (values, cast))
    return cast if np.array_equal(before, after, equal_nan=True) else values


def without_missing(column: pd.Series, missing: tuple[str, ...]) -> pd.Series:
    """Blank the values that `data.missing` lists, and leave all else as it is."""
    if not missing:
        return column
    cells = as_cells(column)
    if is_text(cells):
        kept = without(cells, among(pc.utf8_trim_whitespace(cells), missing))
    else:
        kept = without_sentinels(cells, missing)
    if kept.null_count == cells.null_count:
        return column
    gone = np.asarray(pc.is_null(kept)) & column.notna().to_numpy()
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_categories(column[gone].unique())
    return column.mask(gone)


def read_columns(frame: pd.DataFrame, columns: Sequence[Column]) -> pd.DataFrame:
    """Find each column in a frame of raw rows, whatever their order, and read it."""
    alike = {folded(str(name)): name for name in frame.columns}
    found, absent = {}, []
    for column in columns:
        names = (column.name, column.header, alike.get(folded(column.name)))
        name = next((each for each in names if each is not None and each in frame), None)
        if name is None:
            absent.append(column.name)
        else:
            found[column.name] = column.read(frame[name])
    if absent:
        raise DataError(f"The rows lack {listed(absent)}, which the model reads. Add them.")
    return pd.DataFrame(found, index=frame.index, copy=False)
