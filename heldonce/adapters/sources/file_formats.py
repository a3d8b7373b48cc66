"""The formats of files that hold a table: their endings, their keys, and how each is read."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from heldonce.adapters.sources.delimited import read_delimited
from heldonce.adapters.sources.inspect_logs import is_inspect_json, read_inspect
from heldonce.adapters.sources.json_lines import read_json_lines
from heldonce.adapters.sources.sizes import (
    require_parquet_size,
    require_text_size,
    require_zip_size,
)
from heldonce.adapters.sources.typed_sources import read_parquet
from heldonce.core.tables.cells import Reading
from heldonce.core.tables.numerals import Marks
from heldonce.errors import DataError
from heldonce.protocols.files import File
from heldonce.protocols.schema import Source


@dataclass(frozen=True)
class FileFormat:
    """`keys` are those of a source that apply beside `path` and `missing`. `require_size` refuses a
    file that is past the limits, before it is read."""

    name: str
    suffixes: tuple[str, ...]
    keys: tuple[str, ...]
    read: Callable[[Path, Source, Reading], tuple[pd.DataFrame, Marks]]
    require_size: Callable[[Path], None]


def _read_json(path: Path, source: Source, reading: Reading) -> tuple[pd.DataFrame, Marks]:
    if is_inspect_json(path):
        return read_inspect(path), Marks()
    return read_json_lines(path, source.encoding, reading.named), Marks()


def _read_workbook(path: Path, source: Source, reading: Reading) -> tuple[pd.DataFrame, Marks]:
    from heldonce.adapters.sources.workbooks import read_workbook  # openpyxl is slow to import

    return read_workbook(path, source, reading), Marks()


PARQUET = FileFormat(
    "Parquet",
    (".parquet", ".pq"),
    (),
    lambda path, *_: (read_parquet(path), Marks()),
    require_parquet_size,
)
FORMATS = (
    FileFormat(
        "CSV",
        (".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".psv", ""),
        ("decimal", "encoding", "separator", "skip_rows"),
        read_delimited,
        require_text_size,
    ),
    FileFormat(
        "JSON Lines",
        (".jsonl", ".ndjson", ".json"),
        ("decimal", "encoding"),
        _read_json,
        partial(require_text_size, long_lines=True),
    ),
    PARQUET,
    FileFormat(
        "xlsx",
        (".xlsx", ".xlsm"),
        ("decimal", "sheet", "skip_rows"),
        _read_workbook,
        partial(require_zip_size, workbook=True),
    ),
    FileFormat(
        "Inspect", (".eval",), (), lambda path, *_: (read_inspect(path), Marks()), require_zip_size
    ),
)


def format_of(file: File) -> FileFormat:
    name = file.name.lower()
    suffix, packed = Path(name.removesuffix(".gz")).suffix, name.endswith(".gz")
    for each in FORMATS:
        if suffix in each.suffixes and (not packed or "encoding" in each.keys):
            return each
    raise DataError(
        f"{file.name} is in no format that can be read. Save it as .csv, .tsv, .parquet, .jsonl "
        "or .xlsx; the text formats may be gzipped."
    )
