"""Refusing a table that is past the limits, before it fills the memory."""

import gzip
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import ZipFile

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from heldonce.adapters.compute.memory import memory_to_fill
from heldonce.errors import DataError
from heldonce.protocols import limits

# No gzip file unpacks to more than this many times its size.
_GZIP_RATIO = 1032
_SURELY_SMALL = 100_000_000
# Reading and cleaning a column of text holds about so many copies of it at once.
_TEXT_COPIES = 5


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


def require_total(paths: Iterable[Path]) -> None:
    """Judge many Parquet files together by what they say of themselves, before any is read."""
    rows = 0
    for path in paths:
        # One that cannot be opened is reported when it is read.
        with suppress(OSError, pa.ArrowException), path.open("rb") as file:
            about = pq.read_metadata(file)
            require_shape(rows := rows + about.num_rows, about.num_columns)


def _text_bytes(file: BinaryIO, about: Any) -> int:
    """Count the bytes of the text that a Parquet file stores once, and repeats in many rows."""
    groups = [about.row_group(number) for number in range(about.num_row_groups)]
    repeated = {
        chunk.path_in_schema
        for group in groups
        for chunk in map(group.column, range(about.num_columns))
        if chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page
    }
    flat = [name for name in about.schema.to_arrow_schema().names if name in repeated]
    if not flat or sum(g.total_byte_size * g.num_rows for g in groups) < _SURELY_SMALL:
        return 0
    total = 0
    for batch in pq.ParquetFile(file, read_dictionary=flat).iter_batches(columns=flat):
        for cells in (each for each in batch.columns if pa.types.is_dictionary(each.type)):
            total += pc.sum(pc.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0
    return total


def require_parquet_size(path: Path) -> None:
    with path.open("rb") as file:
        about = pq.read_metadata(file)
        require_shape(about.num_rows, about.num_columns)
        require_bytes(sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups)))
        require_bytes(text := _text_bytes(file, about))
    if text * _TEXT_COPIES > memory_to_fill():
        raise DataError(
            f"Its text takes {text / 1e9:.1f} GB once it is read, which is more than this machine "
            "has room to work with. Leave out the columns of long text, or use a sample."
        )


def require_zip_size(path: Path, *, workbook: bool = False) -> None:
    with ZipFile(path) as archive:
        require_bytes(sum(each.file_size for each in archive.infolist()), workbook=workbook)


def require_text_size(path: Path, *, long_lines: bool = False) -> None:
    """Judge a text file by one pass that keeps nothing."""
    packed, stored = path.suffix.lower() == ".gz", path.stat().st_size
    require_bytes(stored)
    if stored * (_GZIP_RATIO if packed else 1) < limits.LINE_BYTES:
        return
    size, lines, width, begun = 0, 0, 1, 0
    with gzip.open(path) if packed else path.open("rb") as file:
        for block in iter(partial(file.read, limits.LINE_BYTES), b""):
            end = b"\n" if b"\n" in block else b"\r"
            ends = block.count(end)
            longest = begun + (block.find(end) if ends else len(block))
            begun = len(block) - 1 - block.rfind(end) if ends else longest
            if longest > limits.LINE_BYTES and not long_lines:
                raise DataError(
                    f"A line is over {limits.LINE_BYTES // 10**6} MB long, which is the limit. "
                    "Check that the file is a table, with a line for each row."
                )
            if not size and not long_lines:
                width += max(map(block.count, b",;\t|")) // max(ends, 1)
            size, lines = size + len(block), lines + ends
            require_bytes(size)
            require_shape(lines - 1, width)
