"""One sheet of an xlsx workbook."""

import re
import warnings
from collections import defaultdict
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl  # type: ignore[import-untyped]
import pandas as pd

from heldonce.adapters.sources.sizes import require_shape
from heldonce.core.tables.cells import POSITIONS, Reading
from heldonce.core.tables.header import SEARCHED_ROWS, find_header, folded, hits
from heldonce.errors import DataError, SettingError, listed, nearest
from heldonce.protocols.schema import Source

_MERGED = rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z\d:]+)["']"""


def read_workbook(path: Path, source: Source, reading: Reading) -> pd.DataFrame:
    with warnings.catch_warnings():
        # They are about styles and extensions, which hold no data.
        warnings.filterwarnings("ignore", module="openpyxl")
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            sheet, at, header = _chosen(book, source, reading)
            columns = _columns(sheet, at)
        names = dict(enumerate(header))
        places = sorted({*columns, *(place for place, name in names.items() if name)})
        _refuse_uncalculated(path, sheet.title, at, names, {*columns}, reading)
    require_shape(max(map(len, columns.values()), default=0), len(places))
    frame = pd.DataFrame({each: pd.Series(columns.pop(each, ()), dtype=object) for each in places})
    frame = frame.set_axis([names.get(place, "") for place in places], axis=1)
    frame.attrs[POSITIONS] = places
    return frame


def _rows(sheet: Any) -> Any:
    sheet.reset_dimensions()  # some writers record a smaller range than they fill
    return sheet.iter_rows(values_only=True)


def _columns(sheet: Any, header: int) -> dict[int, list[object]]:
    """Return the values below the header by column. A cell that is only formatted costs nothing."""
    merged = defaultdict(list)
    for column, top, _, bottom in _merged_ranges(sheet):
        merged[top].append((column - 1, bottom))
    columns: dict[int, list[object]] = defaultdict(list)
    # Only the first cell of a merged range holds its value.
    carried: list[tuple[int, int, object]] = []
    kept = 0
    for number, row in islice(enumerate(_rows(sheet), 1), header + 1, None):
        if not (values := row and {at: cell for at, cell in enumerate(row) if cell is not None}):
            continue
        carried = [(at, last, value) for at, last, value in carried if number <= last]
        carried += [(at, last, values[at]) for at, last in merged.get(number, ()) if at in values]
        values |= {at: value for at, _, value in carried}
        if any(at not in columns for at in values) or not kept % 1000:
            require_shape(kept, len(columns.keys() | values.keys()))
        for at, value in values.items():
            columns[at] += [*[None] * (kept - len(columns[at])), value]
        kept += 1
    return columns


def _merged_ranges(sheet: Any) -> list[tuple[int, int, int, int]]:
    """Read the merged ranges from the sheet's XML, since a streamed sheet does not list them."""
    ranges, end = set(), b""
    with sheet._get_source() as source:
        while block := source.read(2**22):
            ranges |= set(re.findall(_MERGED, end + block))
            end = block[-100:]
    return [openpyxl.utils.range_boundaries(each.decode()) for each in ranges]


def _header(sheet: Any, source: Source, reading: Reading) -> tuple[int, list[str]] | None:
    start = source.skip_rows or 0
    first = islice(_rows(sheet), start, start + SEARCHED_ROWS)
    rows = [["" if cell is None else str(cell) for cell in row] for row in first]
    for row in rows:
        while row and not row[-1]:
            row.pop()
    if source.skip_rows is None:
        at = find_header(rows, reading.needed)
    else:
        at = next((at for at, row in enumerate(rows) if "".join(row).strip()), None)
    return None if at is None else (start + at, rows[at])


def _chosen(book: Any, source: Source, reading: Reading) -> tuple[Any, int, list[str]]:
    """The sheet that was named, or else the only one with the columns, and its header."""
    sheets = book.worksheets
    if source.sheet:
        sheets = [sheet for sheet in sheets if folded(sheet.title) == folded(source.sheet)]
        if not sheets:
            hint = nearest(source.sheet, book.sheetnames)
            raise SettingError("data.sheet", f"There is no sheet `{source.sheet}`. {hint}")
    found = [(sheet, *head) for sheet in sheets if (head := _header(sheet, source, reading))]
    if not found:
        raise DataError("It has no rows. Check `data.sheet` and `data.skip_rows`.")
    most = max(hits(header, reading.needed) for _, _, header in found)
    best = [entry for entry in found if hits(entry[2], reading.needed) == most]
    if len(best) > 1:
        raise DataError(
            f"The table could be on any of the sheets {listed(entry[0].title for entry in best)}. "
            "Choose one with `data.sheet`."
        )
    return best[0]


def _refuse_uncalculated(
    path: Path, title: str, at: int, names: dict[int, str], filled: set[int], reading: Reading
) -> None:
    """A formula that a script wrote has no value until a spreadsheet program saves the file."""
    with closing(openpyxl.load_workbook(path, read_only=True)) as book:
        for row in islice(_rows(book[title]), at + 1, at + SEARCHED_ROWS):
            for place in (n for n, cell in enumerate(row) if cell is not None and n not in filled):
                if not reading.ignores(name := names.get(place) or f"column_{place + 1}"):
                    raise DataError(
                        f"Column `{name}` holds formulas without results. Open the workbook in a "
                        "spreadsheet program and save it again."
                    )
