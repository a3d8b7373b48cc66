"""A table in its two views: as it was given, and as the cells that identify its rows."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from heldonce.core.tables.column import Column, read_columns
from heldonce.core.text import TEXT
from heldonce.errors import DataError


@dataclass(frozen=True, eq=False)
class Table:
    """Both frames have the same rows and column names. Columns that do not differ are shared.

    Models, expectations and slices get `given`. `cells` is the same whichever way the table was
    saved, and serves digests, splits and the recognition of rows.
    """

    cells: pd.DataFrame
    given: pd.DataFrame
    columns: dict[str, Column]
    # For each column whose cells can be meant in two ways, which way was taken.
    doubts: dict[str, str]
    # How many of the last rows came from the holdout's own file.
    held: int = 0
    # Stored by a release that kept only the cells, and gave those to models.
    cells_only: bool = False
    # The index of the user's frame, while the table has just its rows.
    index: pd.Index | None = None

    @classmethod
    def of_cells(cls, cells: pd.DataFrame) -> "Table":
        columns = {
            name: Column(name, dtype, str(dtype), holds_text=dtype.kind == "O")
            for name, dtype in cells.dtypes.items()
        }
        return cls(cells, cells, columns, {}, cells_only=True)

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, rows: Any) -> "Table":
        """Select rows by position or mask. The index keeps their numbers."""
        cells = self.cells.iloc[rows]
        given = cells if self.given is self.cells else self.given.iloc[rows]
        return replace(self, cells=cells, given=given, held=0, index=None)

    def renumbered(self) -> "Table":
        cells = self.cells.reset_index(drop=True)
        given = cells if self.given is self.cells else self.given.reset_index(drop=True)
        return replace(self, cells=cells, given=given)

    def select(self, names: Iterable[str]) -> "Table":
        """Keep these columns, in this order. One that the table lacks is blank."""
        names = list(names)
        cells = self.cells.reindex(columns=names)
        given = cells if self.given is self.cells else self.given.reindex(columns=names)
        columns = Table.of_cells(cells).columns | self.columns
        return replace(self, cells=cells, given=given, columns={n: columns[n] for n in names})

    def without(self, names: Collection[str]) -> "Table":
        return self.select(each for each in self.columns if each not in names)

    def with_cells(self, columns: dict[str, Any]) -> "Table":
        """Replace columns in both views."""
        cells = self.cells.assign(**columns)
        given = cells if self.given is self.cells else self.given.assign(**columns)
        return replace(self, cells=cells, given=given)

    def plain(self, names: Iterable[str]) -> pd.DataFrame:
        """Return these columns as the default preprocessing takes them."""
        return read_columns(self.given, [self.columns[name].plain() for name in names])

    def like(self, first: "Table", needed: Collection[str]) -> "Table":
        """Give these later rows the dtypes of `first`. Only a `needed` column must take them."""
        given, columns = dict(self.given.items()), dict(self.columns)
        for name in first.columns.keys() & given.keys():
            try:
                given[name] = first.columns[name].read(given[name])
                columns[name] = first.columns[name]
            except DataError:
                if name in needed:
                    raise
        return replace(self, given=pd.DataFrame(given, copy=False), columns=columns)

    def differing(self) -> list[str]:
        """Name the columns in which the two views differ."""
        if self.given is self.cells:
            return []
        return [name for name in self.cells if not self.given[name].equals(self.cells[name])]


def stacked(tables: Sequence[Table]) -> Table:
    """Put tables end to end. A column of numbers and text becomes text in the cells."""
    tables = [each for each in tables if len(each)] or tables[:1]
    cells = _joined([each.cells for each in tables])
    cells = cells.astype({name: TEXT for name in cells if cells[name].dtype == object})
    given = cells
    if any(each.given is not each.cells for each in tables):
        given = _joined([each.given for each in tables])
    columns = {name: column for each in tables[::-1] for name, column in each.columns.items()}
    return Table(cells, given, columns, tables[0].doubts)


def _joined(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Truths beside numbers become numbers, as they do beside a blank."""
    floats = {name for each in frames for name, dtype in each.dtypes.items() if dtype.kind == "f"}
    truths = [[name for name in floats if name in f and f[name].dtype == bool] for f in frames]
    alike = [f.astype(dict.fromkeys(names, float)) for f, names in zip(frames, truths, strict=True)]
    return pd.concat(alike, ignore_index=True)


def given_hashes(table: Table, names: Iterable[str]) -> Any:
    """Hash each row's given cells in these columns, so that 0117 and 117 come out apart."""
    total = np.zeros(len(table), np.uint64)
    for name in sorted(names):
        column = table.given[name]
        if column.dtype == object or column.dtype.kind not in "biufMmO":
            column = column.astype(object).map(repr)
        hashes = pd.util.hash_pandas_object(column, index=False).to_numpy()
        total = total * np.uint64(1_000_003) + hashes
    return total
