"""JSON: one object a line, or one array of objects."""

import json
from collections.abc import Collection, Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json as arrow_json

from heldonce.adapters.delimited import Utf8, open_text
from heldonce.core.tables.columns import as_frame, count
from heldonce.core.tables.numerals import EXACT
from heldonce.errors import DataError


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
        frame = frame.join(pd.DataFrame(cells, dtype=object).add_prefix(f"{parent}."))
    return frame


def _has_objects(cells: pd.Series) -> bool:
    return any(isinstance(each, dict) for each in cells.dropna().head(100).tolist())


def _read(path: Path, encoding: str | None) -> pd.DataFrame:
    """Arrow is fast, but refuses a column of mixed types and rounds very long integers."""
    with open_text(path, encoding) as text:
        if text.read(4096).lstrip().startswith("["):
            return pd.DataFrame(_array(path, encoding), dtype=object)
    try:
        with open_text(path, encoding) as text:
            table = arrow_json.read_json(Utf8(text), arrow_json.ReadOptions(use_threads=False))
        floats = [cells for cells in table.columns if cells.type == pa.float64()]
        if not any(count(pc.greater_equal(pc.abs(cells), float(EXACT))) for cells in floats):
            return as_frame(table.column_names, table.columns)
    except pa.ArrowException:
        pass
    return pd.DataFrame(_records(path, encoding), dtype=object)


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
