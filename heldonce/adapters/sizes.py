"""Refusing a table that is past the limits, before it fills the memory."""

import gzip
from functools import partial
from pathlib import Path
from zipfile import ZipFile

import pyarrow.parquet as pq

from heldonce.errors import DataError
from heldonce.protocols import limits

# No gzip file unpacks to more than this many times its size.
_GZIP_RATIO = 1032


def require_shape(rows: int, columns: int) -> None:
    for found, most, unit in (
        (rows, limits.ROWS, "rows"),
        (columns, limits.COLUMNS, "columns"),
        (rows * columns, limits.CELLS, "cells"),
    ):
        if found > most:
            raise DataError(
                f"The table has over {most:,} {unit}, which is the limit. Use a sample of its "
                "rows, or fewer columns."
            )


def require_bytes(size: int, *, workbook: bool = False) -> None:
    if size > (most := limits.WORKBOOK_BYTES if workbook else limits.FILE_BYTES):
        raise DataError(
            f"Unpacked, it holds over {most / 1e9:g} GB, which is the limit for one such file. "
            "Use a sample, or split it into Parquet files."
        )


def require_size(path: Path, kind: str) -> None:
    """Judge a file by what it says of itself, or else by one pass that keeps nothing."""
    if kind == "Parquet":
        with path.open("rb") as file:
            about = pq.read_metadata(file)
        require_shape(about.num_rows, about.num_columns)
        require_bytes(sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups)))
    elif kind == "xlsx":
        with ZipFile(path) as book:
            require_bytes(sum(each.file_size for each in book.infolist()), workbook=True)
    else:
        _require_text_size(path, long_lines=kind != "CSV")


def _require_text_size(path: Path, *, long_lines: bool) -> None:
    packed, stored = path.suffix.lower() == ".gz", path.stat().st_size
    require_bytes(stored)
    if stored * (_GZIP_RATIO if packed else 1) < limits.LINE_BYTES:
        return
    size, lines, width = 0, 0, 1
    with gzip.open(path) if packed else path.open("rb") as file:
        for block in iter(partial(file.read, limits.LINE_BYTES), b""):
            ends = block.count(b"\n") or block.count(b"\r")
            if not ends and len(block) == limits.LINE_BYTES and not long_lines:
                raise DataError(
                    f"A line is over {limits.LINE_BYTES // 10**6} MB long, which is the limit. "
                    "Check that the file is a table, with a line for each row."
                )
            if not size and not long_lines:
                width += max(map(block.count, b",;\t|")) // max(ends, 1)
            size, lines = size + len(block), lines + ends
            require_bytes(size)
            require_shape(lines - 1, width)
