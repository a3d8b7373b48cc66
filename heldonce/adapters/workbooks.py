"""One sheet of an xlsx workbook."""

import re
import warnings
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl  # type: ignore[import-untyped]
import pandas as pd

from heldonce.core.tables.cells import Reading
from heldonce.core.tables.header import SEARCHED_ROWS, find_header, folded, hits
from heldonce.errors import DataError, SettingError, listed, nearest
from heldonce.protocols.schema import Source


def read_workbook(path: Path, source: Source, reading: Reading) -> pd.DataFrame:
    with warnings.catch_warnings():
        # They are about styles and extensions, which hold no data.
        warnings.filterwarnings("ignore", module="openpyxl")
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            sheet, at, header = _chosen(book, source, reading)
            rows = list(islice(_rows(sheet), at + 1, None))
            merged = _merged_ranges(sheet)
        width = max(map(len, [header, *rows]))
        names = header + [""] * (width - len(header))
        padded = [[*row, *[None] * (width - len(row))] for row in rows]
        for column, top, _, bottom in merged:
            # Only the first cell of a merged range holds its value.
            below = padded[top - at - 2 : bottom - at - 1] if top > at + 1 else []
            for row in below[1:] if column <= width else ():
                row[column - 1] = below[0][column - 1]
        frame = pd.DataFrame(padded, columns=names, dtype=object)
        _refuse_uncalculated(path, sheet.title, at, frame, reading)
    return frame


def _rows(sheet: Any) -> Any:
    sheet.reset_dimensions()  # some writers record a smaller range than they fill
    return sheet.iter_rows(values_only=True)


def _merged_ranges(sheet: Any) -> list[tuple[int, int, int, int]]:
    """Read the merged ranges from the sheet's XML, since a streamed sheet does not list them."""
    with sheet._get_source() as source:
        ranges = re.findall(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z\d:]+)""", source.read())
    return [openpyxl.utils.range_boundaries(each.decode()) for each in ranges]


def _header(sheet: Any, source: Source, reading: Reading) -> tuple[int, list[str]] | None:
    start = source.skip_rows or 0
    first = islice(_rows(sheet), start, start + SEARCHED_ROWS)
    rows = [["" if cell is None else str(cell) for cell in row] for row in first]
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
    path: Path, title: str, at: int, frame: pd.DataFrame, reading: Reading
) -> None:
    """A formula that a script wrote has no value until a spreadsheet program saves the file."""
    empty = [
        place
        for place, name in enumerate(frame.columns)
        if not reading.ignores(name) and frame.iloc[:, place].isna().all()
    ]
    if not empty:
        return
    with closing(openpyxl.load_workbook(path, read_only=True)) as book:
        for row in islice(_rows(book[title]), at + 1, at + SEARCHED_ROWS):
            for place in empty:
                if place < len(row) and row[place] is not None:
                    raise DataError(
                        f"Column `{frame.columns[place]}` holds formulas without results. Open "
                        "the workbook in a spreadsheet program and save it again."
                    )
