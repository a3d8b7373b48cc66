"""JSON: one object a line, or one array of objects."""

import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json as arrow_json

from heldonce.adapters.sources.delimited import as_utf8, open_text
from heldonce.core.tables.columns import as_frame, count
from heldonce.core.tables.numerals import EXACT
from heldonce.errors import DataError

# A table of more than a few cells may have at most so many for each that is filled.
SAMPLED, FEW_CELLS, MOST_SPARSE = 1000, 5_000_000, 20


def read_json_lines(path: Path, encoding: str | None, named: Collection[str]) -> pd.DataFrame:
    """An object of which a field is `named`, as in `doc.label`, becomes a column for each field."""
    frame = _read(path, encoding)
    while parent := next(
        (
            str(own)
            for own in frame
            if any(n.startswith(f"{own}.") and n not in frame for n in named)
            and _has_objects(frame[own])
        ),
        None,
    ):
        cells = [each if isinstance(each, dict) else {} for each in frame.pop(parent).tolist()]
        frame = frame.join(_frame(cells).add_prefix(f"{parent}."))
    return frame


def _has_objects(cells: pd.Series) -> bool:
    return any(isinstance(each, dict) for each in cells.dropna().head(100).tolist())


def _read(path: Path, encoding: str | None) -> pd.DataFrame:
    """Arrow is fast, but refuses a column of mixed types and rounds very long integers."""
    with open_text(path, encoding) as text:
        if text.read(4096).lstrip().startswith("["):
            return _frame(_array(path, encoding))
    if _has_scattered_keys(path, encoding):
        return _frame(list(_records(path, encoding)))
    try:
        with as_utf8(path, encoding) as text:
            table = arrow_json.read_json(text, arrow_json.ReadOptions(use_threads=False))
        floats = [cells for cells in table.columns if cells.type == pa.float64()]
        if not any(count(pc.greater_equal(pc.abs(cells), float(EXACT))) for cells in floats):
            return as_frame(table.column_names, table.columns)
    except pa.ArrowException:
        pass
    return _frame(list(_records(path, encoding)))


def _has_scattered_keys(path: Path, encoding: str | None) -> bool:
    """Tell from some lines whether few share their keys. Arrow makes a column of each, at any
    depth."""
    with open_text(path, encoding) as text:
        lines = (line for at, line in enumerate(text) if at < SAMPLED or not at % 97)
        keys = [re.findall(r'"([^"]{1,200})"\s*:', line[:100_000]) for line in lines]
    distinct = len({key for each in keys for key in each})
    return distinct > 100 and distinct * len(keys) > MOST_SPARSE * sum(map(len, keys))


def _frame(records: list[dict[str, object]]) -> pd.DataFrame:
    columns, filled = len({key for each in records for key in each}), sum(map(len, records))
    if len(records) * columns > max(FEW_CELLS, MOST_SPARSE * filled):
        raise DataError(
            f"Its {len(records):,} rows have {columns:,} different keys, so nearly every cell "
            "would be blank. Give all rows the same keys, and write a name such as an id as a "
            "value."
        )
    return pd.DataFrame(records, dtype=object)


def _array(path: Path, encoding: str | None) -> list[dict[str, object]]:
    with open_text(path, encoding) as text:
        try:
            records = json.load(text)
        except json.JSONDecodeError as error:
            raise DataError(
                f"Line {error.lineno:,} is not valid JSON: {error.msg}. Write one array of "
                "objects, or each row as one object on a line of its own."
            ) from None
    if odd := [at for at, each in enumerate(records, 1) if not isinstance(each, dict)]:
        raise DataError(f"Item {odd[0]:,} of its array is no object. Write each row as one.")
    return list(records)


def _records(path: Path, encoding: str | None) -> Iterator[dict[str, object]]:
    with open_text(path, encoding) as text:
        for number, line in enumerate(text, 1):
            if not line.strip():
                continue
            try:
                record = json.loads(line)
            except json.JSONDecodeError:
                record = None
            if not isinstance(record, dict):
                raise DataError(
                    f"Line {number:,} is not a JSON object: {line.strip()[:60]!r}. "
                    "Write each row as one object on a line of its own."
                )
            yield record
