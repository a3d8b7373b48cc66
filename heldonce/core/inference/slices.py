"""The parts of a sample that share a value in some column."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pandas as pd

from heldonce.core.arrays import Integers
from heldonce.core.sample import STEP_AHEAD, Sample
from heldonce.core.splitting.origins import axes_of
from heldonce.core.tables.columns import as_cells, is_text
from heldonce.core.tables.kinds import one_spelling, refuse_rounded
from heldonce.core.tables.table import Table
from heldonce.core.text import TEXT
from heldonce.errors import DataError
from heldonce.protocols import limits

MOST_SERIES = 50

Slice = tuple[Mapping[str, object], Integers]


def slice_columns(table: Table, names: Iterable[str]) -> pd.DataFrame:
    """Return the columns to slice by: codes as they are spelled, and times in their own zone."""
    columns = table.plain(names)
    for name, column in columns.items():
        if getattr(table.given[name].dtype, "tz", None):
            columns[name] = table.given[name]
        elif not table.cells_only:
            columns[name] = told_apart(column)
    return columns


def told_apart(column: pd.Series) -> pd.Series:
    """Refuse values that only look different, such as North and north, or only look alike."""
    if column.dtype.kind == "f":
        refuse_rounded(as_cells(column), str(column.name))
    elif pd.api.types.infer_dtype(column) in ("string", "categorical"):
        cells = as_cells(column)
        if is_text(cells) and (spelled := one_spelling(cells, str(column.name))) is not cells:
            return pd.Series(spelled.to_pylist(), column.index, TEXT, column.name)
    return column


def slices_in(columns: Mapping[str, pd.Series]) -> list[Slice]:
    return [
        ({name: value}, rows)
        for name, column in columns.items()
        for value, rows in _values(name, column)
    ]


def _values(name: str, column: pd.Series) -> Iterator[tuple[object, Integers]]:
    """Each value with its rows. Blank rows come last, as the value None."""
    index, distinct = pd.factorize(column, sort=True)
    if len(distinct) > limits.SLICE_VALUES:
        raise DataError(
            f"The slice `{name}` has {len(distinct):,} distinct values, and the limit is "
            f"{limits.SLICE_VALUES}. Put them into fewer bands."
        )
    for code, value in [*enumerate(distinct), (-1, None)]:
        if len(rows := np.flatnonzero(index == code)):
            yield value, rows


def forecast_slices(
    sample: Sample, set_name: str
) -> Iterator[tuple[dict[str, object], Integers, bool]]:
    """Yield a forecast's steps and series, each with whether they are few enough for intervals."""
    if sample.steps is None:
        return
    layout, series, _ = axes_of(sample)
    steps = pd.Series(sample.steps).groupby(sample.steps).indices
    for step, rows in steps.items():
        yield {STEP_AHEAD: int(step)}, rows, len(steps) <= limits.SLICE_VALUES
    if layout.series and set_name != "development":
        members = pd.Series(series).groupby(series).indices
        for number, rows in members.items():
            yield {layout.series: sample.series_names[number]}, rows, len(members) <= MOST_SERIES
