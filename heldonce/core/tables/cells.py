"""From a source's columns to a table: without its layout, and in both views."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from heldonce.core.tables.columns import (
    NEVER_VALUES,
    Cells,
    as_cells,
    as_text,
    count,
    filled,
    is_text,
    matches,
    trimmed,
)
from heldonce.core.tables.given import Given, Sides, given_column
from heldonce.core.tables.header import column_names, folded
from heldonce.core.tables.kinds import Rules, as_series, typed
from heldonce.core.tables.numerals import Marks, marks_seen
from heldonce.core.tables.stray_times import without_stray_times
from heldonce.core.tables.table import Table, stacked
from heldonce.core.text import TEXT
from heldonce.errors import DataError, NoRowsError
from heldonce.protocols.schema import AND

# With a column's name after it, a column that names the files which lack that one.
ABSENT = "(absent) "
# In a frame's `attrs`: where its columns stood in a sheet, whose empty columns were left out.
POSITIONS = "heldonce.positions"

_SAMPLE = 2000
_TOTALS = r"(?i:(grand |sub)?totals?|sum|summe|gesamt|average|mean):?"


@dataclass(frozen=True)
class Reading:
    """What the user said about the columns, as far as it bears on reading them."""

    needed: tuple[str, ...] = ()  # named by the user; the caller reports those that are absent
    keys: tuple[str, ...] = ()  # ids and groups: no two may merge
    labels: tuple[str, ...] = ()  # no two may differ by case or spacing alone
    time: str | None = None
    time_format: str | None = None
    ignored: tuple[str, ...] = ()  # never the cause of an error
    texts: tuple[str, ...] = ()  # known to be text, whatever these rows look like
    only: tuple[str, ...] | None = None  # all others are ignored
    categorical: tuple[str, ...] = ()  # categories, however much they look like numbers
    amounts: tuple[str, ...] = ()  # must be numbers, even where a typed source has them as text
    day_orders: tuple[tuple[str, str], ...] = ()  # by column, as an earlier table settled them
    verbatim: tuple[str, ...] = ()  # an earlier table's rules will read their text
    lenient: bool = False  # a stray time becomes a blank, and a file that lacks a column is marked
    in_order: bool = False  # later rows correct earlier ones, so part_9 must come before part_10

    @property
    def named(self) -> tuple[str, ...]:
        time = (self.time,) if self.time else ()
        own = (*self.needed, *self.keys, *self.parts, *self.labels, *time, *self.ignored)
        return (*own, *(self.only or ()))

    @property
    def parts(self) -> tuple[str, ...]:
        """The columns that make up an id of several."""
        return tuple(name for key in self.keys for name in parts_of(key))

    def ignores(self, name: str) -> bool:
        return name in self.ignored or (self.only is not None and name not in self.only)


def parts_of(key: str | None) -> list[str]:
    return key.split(AND) if key and AND in key else []


def _as_one(parts: list[pd.Series]) -> pd.Series:
    """Join the parts of an id, so that no two different ids spell alike. One blank makes it
    blank."""
    texts = [
        each.dt.strftime("%FT%T.%f").str.removesuffix("T00:00:00.000000")
        if each.dtype.kind == "M"
        else as_text(each).str.replace("|", "||")
        for each in parts
    ]
    return texts[0].astype(TEXT).str.cat([each.astype(TEXT) for each in texts[1:]], sep=" | ")


@dataclass(eq=False)
class Part:
    """One file's or frame's columns, by their final names. A typed source also has its `own`."""

    cells: dict[str, Cells]
    headers: dict[str, Hashable]
    own: dict[str, pd.Series] | None = None
    # The rows that are no layout, where some are.
    kept: Any = None


def tidy(
    frame: pd.DataFrame,
    reading: Reading,
    *,
    missing: Sequence[str] = (),
    decimal: str | None = None,
) -> Table:
    """Read a DataFrame, which is a typed source."""
    part = named_columns(frame, reading, decimal, typed=True)
    index = frame.index if part.kept is None else frame.index[part.kept]
    return replace(as_table(part, reading, missing, Marks(decimal)), index=index)


def named_columns(
    frame: pd.DataFrame, reading: Reading, decimal: str | None, *, typed: bool
) -> Part:
    """Name the columns, and drop the rows and columns that are only layout."""
    positions = frame.attrs.pop(POSITIONS, None)
    frame = _with_named_index(frame, reading)
    names = column_names(frame.columns, reading.named)
    cells = [as_cells(frame.iloc[:, at], decimal) for at in range(len(names))]
    if (kept := _data_rows(names, cells)) is not None:
        cells = [column.filter(pa.array(kept)) for column in cells]
        frame = frame[kept] if typed else frame
    places: dict[str, int] = {}
    for at, (name, column) in enumerate(zip(names, cells, strict=True)):
        if not name:
            position = positions[at] if positions else at
            name = f"column_{position + 1}"
            if name not in reading.named and _is_layout(column, position):
                continue
            if name not in reading.named and not reading.ignores(name):
                raise DataError(
                    f"Column {position + 1} has values but no name. Name it in the header, or "
                    f"leave it out with `columns.exclude: [{name}]`. If the header is further "
                    "down, set `data.skip_rows`."
                )
        if name not in places:
            places[name] = at
        elif not reading.ignores(name):
            raise DataError(
                f"More than one column is called `{name}`. Rename one, or leave them out with "
                "`columns.exclude`. If the header is further down, set `data.skip_rows`."
            )
    part = Part(
        {name: cells[at] for name, at in places.items()},
        {name: frame.columns[at] if names[at] else name for name, at in places.items()},
    )
    _refuse_totals(part.cells)
    part.kept = kept
    if typed:
        part.own = {name: frame.iloc[:, at].reset_index(drop=True) for name, at in places.items()}
    return part


def as_table(part: Part, reading: Reading, missing: Sequence[str], marks: Marks) -> Table:
    """Type the columns. Empties `part` on the way, so that text is freed as numbers are made."""
    if not any(map(len, part.cells.values())):
        raise NoRowsError("The table has no rows. Check that the export or query selected any.")
    missing = tuple(word.strip() for word in missing)
    samples = (
        trimmed(cells[:_SAMPLE], missing)
        for name, cells in part.cells.items()
        if is_text(cells) and name not in (*reading.keys, *reading.categorical)
    )
    marks = marks.with_hint(Marks(seen=marks_seen(samples)))
    canonical, given, doubts = {}, {}, {}
    for name in list(part.cells):
        raw, own = part.cells.pop(name), part.own.pop(name, None) if part.own else None
        is_key = name in reading.keys or (name in reading.parts and name != reading.time)
        roles = is_key, name in reading.labels, name == reading.time
        rules = Rules(
            name,
            *roles,
            reading.time_format,
            missing,
            marks,
            name in reading.texts,
            dict(reading.day_orders).get(name),
        )
        if reading.lenient and rules.time and is_text(raw):
            raw, own = without_stray_times(raw, own, rules)
        try:
            canonical[name] = typed(raw, rules)
        except DataError:
            is_meant = reading.ignores(name) or (name in reading.categorical and not any(roles))
            if not is_meant and (any(roles) or name in reading.amounts or not _is_text(own)):
                raise
            canonical[name] = as_series(trimmed(raw, missing) if is_text(raw) else raw)
            if not is_meant:
                doubts[name] = (
                    f"`{name}` is text in the source, so it is taken as categories, though much "
                    "of it looks like numbers or dates. Convert it, or list it under "
                    "`columns.categorical`."
                )
        given[name] = given_column(
            Sides(raw, canonical[name], own),
            replace(rules, label=rules.label and not rules.key and not reading.ignores(name)),
            part.headers[name],
            categorical=name in reading.categorical,
            verbatim=name in reading.verbatim,
        )
        del raw, own
        # Otherwise Arrow keeps what it has freed, which NumPy cannot use.
        pa.default_memory_pool().release_unused()
    for key in reading.keys:
        if (parts := parts_of(key)) and key not in canonical and canonical.keys() >= {*parts}:
            canonical[key] = _as_one([canonical[name] for name in parts]).rename(key)
            given[key] = Given(
                canonical[key], Table.of_cells(canonical[key].to_frame()).columns[key]
            )
    cells = as_given = pd.DataFrame(canonical, copy=False)
    if any(given[name].values is not canonical[name] for name in canonical):
        as_given = pd.DataFrame({name: each.values for name, each in given.items()}, copy=False)
    columns = {name: each.column for name, each in given.items()}
    doubts |= {name: each.doubt for name, each in given.items() if each.doubt}
    return Table(cells, as_given, columns, doubts)


def _is_text(own: pd.Series | None) -> bool:
    """A typed source's text is no fault, even where some of it looks like numbers."""
    if own is None:
        return False
    return isinstance(own.dtype, pd.CategoricalDtype) or pd.api.types.infer_dtype(own) == "string"


def appended(first: Table, more: Table, reading: Reading) -> Table:
    """Add later rows to a table, in its dtypes."""
    both = stacked([first, more.like(first, ())])
    # Stacking can leave a column of truths and blanks, or of two sets of categories, untyped.
    cells = tidy(both.cells, reading).cells
    given = replace(both, cells=cells).like(first, ()).given
    columns = {name: replace(each, dtype=given[name].dtype) for name, each in first.columns.items()}
    return Table(cells, given, columns, first.doubts)


def _with_named_index(frame: pd.DataFrame, reading: Reading) -> pd.DataFrame:
    """An index is no part of the table, unless the user names it as a column."""
    wanted = set(map(folded, reading.named)) - {folded(str(name)) for name in frame.columns}
    levels = [name for name in frame.index.names if name and folded(str(name)) in wanted]
    return frame.reset_index(levels) if levels else frame


def _data_rows(names: list[str], columns: list[Cells]) -> Any:
    """Mark the rows that are neither empty nor a repeated header. None if that is all of them."""
    rows = len(columns[0]) if columns else 0
    empty, header = np.ones(rows, bool), np.full(rows, len(columns) > 1)
    blanks = (*NEVER_VALUES, "NA") if len(columns) > 1 else ()
    for name, cells in zip(names, columns, strict=True):
        if not empty.any() and not header.any():
            return None
        if is_text(cells):
            text = pc.utf8_lower(trimmed(cells, blanks)).fill_null("")
            empty &= np.asarray(pc.equal(text, ""))
            header &= np.asarray(pc.equal(text, name.lower()))
        else:
            empty &= np.asarray(pc.is_null(cells, nan_is_null=True))
            header &= filled(cells) == 0
    kept = ~(empty | header)
    return None if kept.all() else kept


def _is_layout(cells: Cells, at: int) -> bool:
    """Whether a nameless column is empty, or the row numbers that pandas and R write first."""
    text = trimmed(cells.cast(pa.large_string()))
    return not filled(text) or (at == 0 and count(matches(text, r"\d+")) == len(text))


def _refuse_totals(columns: dict[str, Cells]) -> None:
    """A last row that starts with a lone Total sums up the others."""
    name, cells = next(iter(columns.items()), ("", pa.nulls(0)))
    if len(cells) < 3 or not is_text(cells):
        return
    if count(matches(trimmed(cells[-1:]), _TOTALS)) and count(pc.equal(cells, cells[-1])) == 1:
        raise DataError(
            f"The last row has {cells[-1].as_py()!r} under `{name}`, so it seems to sum up the "
            "other rows. Delete it, or move it up if it is an ordinary row."
        )
