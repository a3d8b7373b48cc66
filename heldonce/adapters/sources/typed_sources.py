"""Parquet and SQL columns in the dtypes that pandas would read them in, but never rounded."""

from collections.abc import Sequence
from pathlib import Path
from uuid import UUID

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from heldonce.core.tables.numerals import EXACT
from heldonce.core.text import TEXT


def read_parquet(path: Path) -> pd.DataFrame:
    with path.open("rb") as file:
        # Spark writes times as INT96, and 9999-12-31 overflows the default of nanoseconds.
        table = pq.ParquetFile(file, coerce_int96_timestamp_unit="us").read()
    frame = table.to_pandas()
    for name, cells in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_integer(cells.type) and cells.null_count and name in frame:
            least, most = (end.as_py() or 0 for end in pc.min_max(cells).values())
            if max(-least, most) >= EXACT and frame[name].dtype.kind == "f":
                frame[name] = pd.array(cells.to_pylist())
    return frame


def inferred(column: pd.Series) -> pd.Series:
    """Type a column of Python objects, as a database driver returns them."""
    kind = pd.api.types.infer_dtype(column)
    if kind == "decimal" and _has_long_integers(column.dropna()):
        # Warehouses keep ids as NUMERIC(38, 0), and as floats they would merge.
        whole = pd.Series([None if pd.isna(each) else int(each) for each in column], dtype=object)
        if whole.dropna().abs().max() < 2**63:
            return inferred(whole)
        return whole.map(str, na_action="ignore").astype(TEXT)
    if kind == "integer" and column.hasnans and column.dropna().abs().max() >= EXACT:
        return pd.Series(pd.array(column.tolist()))
    if kind in ("decimal", "floating", "mixed-integer-float") or (
        kind == "integer" and column.hasnans
    ):
        return column.astype(float)
    if kind == "mixed" and all(isinstance(each, UUID) for each in column.dropna()):
        return column.map(str, na_action="ignore").astype(TEXT)
    return column.infer_objects()


def _has_long_integers(numbers: pd.Series) -> bool:
    whole = all(each.is_finite() and each == each.to_integral_value() for each in numbers)
    return whole and bool(numbers.abs().max() >= EXACT)


def _are_whole_floats(piece: pd.Series) -> bool:
    given = piece.dropna()
    return piece.dtype == float and bool(((given.abs() < EXACT) & (given % 1 == 0)).all())


def end_to_end(pieces: Sequence[pd.Series]) -> pd.Series:
    """Join one column's pieces. Categories stay categories, and a blank piece changes no type."""
    if all(isinstance(each.dtype, pd.CategoricalDtype) for each in pieces):
        known = pd.concat([each.cat.categories.to_series() for each in pieces]).unique()
        pieces = [each.cat.set_categories(known) for each in pieces]
    if any(each.dtype.kind == "i" and (each.abs() >= EXACT).any() for each in pieces):
        # Beside a piece of floats that are whole, the long integers would be rounded.
        pieces = [e.astype("Int64") if _are_whole_floats(e) else e for e in pieces]
    whole = pd.concat(pieces, ignore_index=True)
    mixed = whole.dtype == object and any(each.dtype != object for each in pieces)
    return inferred(whole) if mixed else whole
