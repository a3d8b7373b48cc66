"""Columns from any source as Arrow arrays of a few plain types, and helpers for their text."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from heldonce.core.text import TEXT
from heldonce.errors import counted, listed

Cells: TypeAlias = Any  # a pyarrow array, chunked or not

# No category is plausibly called this. "NA" is apart, because it is also a region and a country.
NEVER_VALUES = ("?", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan", "NaT", "<NA>", "\\N")
# What `pandas.read_csv` takes for a blank, as far as it occurs in practice.
PANDAS_BLANKS = {"", "NA", "None", *NEVER_VALUES} - {"?", "NaT", "\\N"}
# Among numbers and dates, in any letter case.
NO_NUMBER = (*(word.lower() for word in NEVER_VALUES), "na", "n.a.", "none", "-", "--", ".")


def as_cells(column: pd.Series, decimal: str | None = None) -> Cells:
    """The column as float64, int64, bool, naive UTC timestamps, text or nothing but nulls."""
    try:
        # Arrow would give mixed objects the type of the first: a timestamp after a date is cut.
        if column.dtype != object or len(set(map(type, column.dropna().to_numpy()))) < 2:
            return _plain(pa.array(column, from_pandas=True))
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        pass
    present = column.notna().to_numpy()
    values = zip(column.to_numpy(dtype=object), present, strict=True)
    texts = [_spelled(value, decimal) if there else None for value, there in values]
    return pa.array(texts, pa.string())


def _plain(cells: Cells) -> Cells:
    kind = cells.type
    if cells.null_count == len(cells):
        return pa.nulls(len(cells))
    if pa.types.is_dictionary(kind):
        return _plain(cells.cast(kind.value_type))
    if pa.types.is_integer(kind):
        return cells.cast(pa.int64())
    if pa.types.is_floating(kind):
        return cells.cast(pa.float64())
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return cells.cast(pa.timestamp("us"), safe=False)
    if pa.types.is_boolean(kind) or is_text(cells):
        return cells
    if pa.types.is_decimal(kind):
        return cells.cast(pa.string())
    raise TypeError(kind)


def _spelled(value: object, decimal: str | None) -> str:
    if isinstance(value, float | np.floating):
        number = float(value)
        if number.is_integer() and abs(number) < 2**53:
            return str(int(number))
        return repr(number).replace(".", decimal or ".")
    return str(value.tolist() if isinstance(value, np.ndarray) else value)


def as_frame(names: Sequence[str], columns: Iterable[Cells]) -> pd.DataFrame:
    """A frame over the arrays, without a copy. Names may repeat."""
    wrapped = map(pd.arrays.ArrowExtensionArray, columns)
    return pd.DataFrame(dict(enumerate(wrapped)), copy=False).set_axis(list(names), axis=1)


def joined(parts: Sequence[Cells], decimal: str | None = None) -> Cells:
    """The parts end to end. Where their types differ, they meet as text, which loses nothing."""
    kinds = {part.type for part in parts} - {pa.null()} or {pa.null()}
    kind = kinds.pop() if len(kinds) == 1 else pa.large_string()
    chunks: list[Cells] = []
    for part in parts:
        same = part.cast(kind)
        if kind != part.type == pa.float64():
            same = pc.replace_substring(same, ".", decimal or ".")
        chunks += getattr(same, "chunks", [same])
    return pa.chunked_array(chunks, kind)


def is_text(cells: Cells) -> bool:
    return cells.type in (pa.string(), pa.large_string())


def among(text: Cells, words: Iterable[str]) -> Cells:
    return pc.is_in(text, pa.array(list(words), text.type))


def without(cells: Cells, unwanted: Cells) -> Cells:
    """The cells with nulls where `unwanted` is true."""
    return pc.if_else(unwanted, None, cells) if count(unwanted) else cells


def trimmed(text: Cells, missing: Iterable[str] = ()) -> Cells:
    text = pc.utf8_trim_whitespace(text)
    return without(text, among(text, ["", *missing]))


def without_markers(text: Cells) -> Cells:
    return without(text, among(pc.ascii_lower(text), NO_NUMBER))


def matches(text: Cells, pattern: str) -> Cells:
    return pc.match_substring_regex(text, f"^(?:{pattern})$")


def count(mask: Cells) -> int:
    return int(pc.sum(mask).as_py() or 0)


def filled(cells: Cells) -> int:
    return int(len(cells) - cells.null_count)


def examples(cells: Cells, mask: Cells) -> str:
    """For a message: how many cells are meant, some of them, and where the first is."""
    values = listed((repr(value) for value in pc.unique(cells.filter(mask))[:4].to_pylist()), 3)
    row = pc.index(mask, True).as_py() + 1
    return f"{counted(count(mask), 'cell')} ({values}; first in data row {row:,})"


def kind_of(column: pd.Series) -> str:
    kind = column.dtype.kind
    return "number" if kind in "fiub" else "date" if kind == "M" else "text"


def as_text(column: pd.Series) -> pd.Series:
    """One file may hold the code 7 where another, with a blank among its codes, has 7.0."""
    text = column.astype(TEXT)
    return text.str.removesuffix(".0") if column.dtype.kind == "f" else text
