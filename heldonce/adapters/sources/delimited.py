"""CSV and TSV. The first rows tell the separator and the header; Arrow parses the file."""

import codecs
import csv
import gzip
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from heldonce.adapters.sources.sizes import require_shape
from heldonce.core.tables.cells import Reading
from heldonce.core.tables.columns import Cells, as_frame, is_text
from heldonce.core.tables.header import SEARCHED_ROWS, column_names, find_header, hits
from heldonce.core.tables.numerals import Marks
from heldonce.core.text import TEXT
from heldonce.errors import DataError, SettingError, counted, listed
from heldonce.protocols import limits
from heldonce.protocols.schema import Source

_SEPARATORS = "\t;,|"  # on a tie, commas are more likely to be inside the cells
_BLOCK = 4 << 20


@dataclass(frozen=True)
class Layout:
    separator: str
    header: list[str]
    lines_before_data: int
    width: int
    sample: list[list[str]]
    spaced_quotes: bool
    merit: tuple[int, bool, float, int]  # how well the separator explains the first rows


def open_text(path: Path, encoding: str | None) -> TextIO:
    codec = encoding if encoding and codecs.lookup(encoding).name != "utf-8" else "utf-8-sig"
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding=codec, newline="")
    return path.open(encoding=codec, newline="")


def as_utf8(path: Path, encoding: str | None) -> Any:
    """Open a text file for Arrow's parsers."""
    stream = pa.input_stream(path.open("rb"), "gzip" if path.suffix.lower() == ".gz" else None)
    return pa.transcoding_input_stream(stream, encoding or "utf-8", "utf-8")


def read_delimited(path: Path, source: Source, reading: Reading) -> tuple[pd.DataFrame, Marks]:
    """The file's cells, nearly all as text, and what its layout says of the decimal mark."""
    layout = _layout(path, source, reading)
    floats = _long_floats(layout, reading) if source.decimal != "," else set()
    # Semicolons part cells where the comma is taken, so there 1.234 may be over a thousand.
    marks = Marks(seen=frozenset("." if floats else ""), commas_likely=layout.separator == ";")
    if layout.spaced_quotes:  # typed by hand as `1, "a, b"`, which Arrow cannot parse
        rows = _checked_rows(path, source, layout)
        return pd.DataFrame(rows, columns=layout.header, dtype=TEXT), marks
    table = None
    if floats:
        with suppress(pa.ArrowInvalid):
            table = _parsed(path, source, layout, floats)
    try:
        table = _parsed(path, source, layout, set()) if table is None else table
    except pa.ArrowInvalid as error:
        if "Empty CSV" in str(error):
            return pd.DataFrame(columns=layout.header), marks
        _refuse_malformed(path, source, layout)
        raise
    # Arrow lets a quote that is never closed swallow the rows after it.
    if any(map(_has_line_break, filter(is_text, table.columns))):
        _refuse_malformed(path, source, layout)
    return as_frame(layout.header, table.columns), marks


def _long_floats(layout: Layout, reading: Reading) -> set[int]:
    """Columns such as 0.73105858, which as text would take three times their memory."""
    roles = {*reading.keys, *reading.labels, *reading.categorical, *reading.verbatim, reading.time}
    names = column_names(layout.header, reading.named)
    return {
        at
        for at, cells in enumerate(zip(*layout.sample, strict=True))
        if names[at] not in roles
        and all(re.fullmatch(r"[-\d.e]*|NA", cell) for cell in cells)
        and any(re.fullmatch(r"-?\d+\.\d{4,}", cell) for cell in cells)
    }


def _parsed(path: Path, source: Source, layout: Layout, floats: set[int]) -> Any:
    try:
        return _in_blocks(path, source, layout, floats, _BLOCK)
    except pa.ArrowInvalid as error:
        if "straddl" not in str(error):
            raise
    # A line must fit in a block.
    return _in_blocks(path, source, layout, floats, 2 * limits.LINE_BYTES)


def _in_blocks(path: Path, source: Source, layout: Layout, floats: set[int], block: int) -> Any:
    def on_ragged(row: Any) -> str:
        return "error" if row.text.replace(layout.separator, "").strip() else "skip"

    types = {str(at): pa.float64() if at in floats else pa.string() for at in range(layout.width)}
    options = arrow_csv.ReadOptions(
        column_names=list(types),
        skip_rows=layout.lines_before_data,
        use_threads=False,
        block_size=block,
    )
    with as_utf8(path, source.encoding) as text:
        return arrow_csv.read_csv(
            text,
            options,
            arrow_csv.ParseOptions(
                delimiter=layout.separator, newlines_in_values=True, invalid_row_handler=on_ragged
            ),
            arrow_csv.ConvertOptions(column_types=types, null_values=["", "NA"]),
        )


def _has_line_break(text: Cells) -> bool:
    return any(b"\n" in bytes(chunk.buffers()[2] or b"") for chunk in text.chunks)


def _layout(path: Path, source: Source, reading: Reading) -> Layout:
    skipped = source.skip_rows or 0
    with open_text(path, source.encoding) as text:
        lines = list(islice(text, skipped, skipped + SEARCHED_ROWS))
    if any("\0" in line for line in lines):
        raise DataError("It is not plain text. If it is UTF-16, set `data.encoding: utf-16`.")
    separators = _separators(source.separator)
    if lines and (hint := re.fullmatch(r"sep=([\t -~])\s*", lines[0])):  # Excel's convention
        lines[0], separators = "\n", separators if source.separator else hint[1]
    layouts = [_with_separator(lines, skipped, mark, source, reading) for mark in separators]
    best = max(filter(None, layouts), key=lambda layout: layout.merit, default=None)
    if best is None:
        raise DataError("It has no rows. Check the export, and `data.skip_rows` if it is set.")
    require_shape(0, best.width)
    alone = best.header[0]
    if (
        best.width == 1
        and not hits([alone], reading.needed)
        and hits(re.split(r"[\s,;|:~^]+", alone), reading.needed)
    ):
        raise DataError(
            f"Its header reads as one column (`{listed([alone])}`). Set `data.separator`."
        )
    return best


def _separators(declared: str | None) -> str:
    if declared is None:
        return _SEPARATORS
    separator = {"\\t": "\t", "tab": "\t"}.get(declared, declared)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
        raise SettingError(
            "data.separator", f'{declared!r} cannot part cells. Give one character, such as ";".'
        )
    return separator


def _with_separator(
    lines: list[str], skipped: int, separator: str, source: Source, reading: Reading
) -> Layout | None:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, ends = [], []
    with _long_cells():
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
        strictly = csv.reader(lines, delimiter=separator)
        spaced = rows != [[cell.lstrip(" ") for cell in row] for row in strictly]
    used = [at for at, row in enumerate(rows) if "".join(row).strip()]
    at = find_header(rows, reading.needed) if source.skip_rows is None else min(used, default=None)
    if at is None:
        return None
    header = rows[at]
    named = max(place for place, cell in enumerate(header, 1) if cell.strip())
    lengths = Counter(len(rows[row]) for row in used if row > at)
    usual = max(lengths, key=lambda length: (lengths[length], length == len(header)), default=0)
    # Some exports end only the header, or only the rows, with a separator.
    width = usual if named <= usual <= len(header) + 1 else len(header)
    agreeing = sum(len(rows[row]) in (width, len(header)) for row in used) / len(used)
    merit = (hits(header, reading.needed), named > 1, agreeing, named)
    sample = [row for row in rows[at + 1 :] if len(row) == width]
    return Layout(
        separator, [*header, ""][:width], skipped + ends[at], width, sample, spaced, merit
    )


@contextmanager
def _long_cells() -> Iterator[None]:
    before = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _refuse_malformed(path: Path, source: Source, layout: Layout) -> None:
    """Name the first faulty line, which Arrow cannot. Slow, so only for a suspect file."""
    for _ in _checked_rows(path, source, layout):
        pass


def _checked_rows(path: Path, source: Source, layout: Layout) -> Iterator[list[str]]:
    with open_text(path, source.encoding) as text, _long_cells():
        body = islice(text, layout.lines_before_data, None)
        reader = csv.reader(
            body, delimiter=layout.separator, skipinitialspace=layout.spaced_quotes, strict=True
        )
        line = layout.lines_before_data + 1
        try:
            for row in reader:
                if len(row) == layout.width:
                    yield row
                elif "".join(row).strip():
                    raise DataError(
                        f"Line {line:,} has {counted(len(row), 'cell')} where the table has "
                        f"{layout.width}: {listed([layout.separator.join(row)])!r}. Correct or "
                        f"delete the line; a cell that contains {layout.separator!r} needs quotes. "
                        "If the layout was misjudged, set `data.separator` or `data.skip_rows`."
                    )
                line = layout.lines_before_data + reader.line_num + 1
        except csv.Error:
            raise DataError(
                f"Line {line:,} opens a quote that does not close at the end of a cell. Close it, "
                'and write a quote inside a quoted cell as "".'
            ) from None
