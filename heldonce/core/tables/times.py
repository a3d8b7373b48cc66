"""The time column, and the instants and durations that a protocol measures against it."""

import math
import re

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from heldonce.core.tables.columns import as_cells, is_text, trimmed, without_markers
from heldonce.core.tables.dates import as_dates
from heldonce.core.tables.numerals import Marks, as_measures
from heldonce.core.text import TEXT
from heldonce.errors import DataError, SettingError

_ADVICE = 'set `columns.time_format`, such as "{}"'
_SECONDS = {"s": 1, "second": 1, "min": 60, "minute": 60, "h": 3600, "hour": 3600}
_SECONDS |= {"d": 86_400, "day": 86_400, "w": 604_800, "week": 604_800}


def parse_times(
    column: pd.Series, time_format: str | None, day_order: str | None = None
) -> pd.Series:
    """The column as numbers if it holds numbers, else as naive UTC datetime64[us]."""
    cells = as_cells(column)
    if is_text(cells) and not time_format:
        numbers = as_measures(trimmed(cells), str(column.name), Marks(), codes=False)
        cells = cells if numbers is None else numbers
    if cells.type == pa.null():
        cells = cells.cast(pa.float64())
    times = cells.to_pandas().set_axis(column.index).rename(column.name)
    if cells.type == pa.timestamp("us"):
        return times
    numeric = cells.type in (pa.int64(), pa.float64())
    if numeric and not time_format and not _are_compact_dates(times.dropna()):
        return times
    text = without_markers(trimmed(cells.cast(pa.large_string()))).to_pandas().astype(TEXT)
    if time_format and time_format.startswith(("%d%m", "%m%d", "%y%m")):
        # As a number, 01022024 has lost its first digit.
        text = text.str.zfill(len(pd.Timestamp("2000").strftime(time_format)))
    return as_dates(
        text.set_axis(column.index).rename(column.name), time_format, _ADVICE, day_order
    )


def _are_compact_dates(numbers: pd.Series) -> bool:
    """Whether all are like 20240131: as numbers, their differences would be no durations."""
    if numbers.empty or not (numbers.between(19_000_101, 21_001_231) & (numbers % 1 == 0)).all():
        return False
    text = numbers.drop_duplicates().astype("int64").astype(TEXT)
    return bool(pd.to_datetime(text, format="%Y%m%d", errors="coerce").notna().all())


def _dated(times: pd.Series) -> bool:
    return bool(times.dtype.kind == "M")


def as_numbers(times: pd.Series) -> NDArray[np.float64]:
    """Microseconds since 1970 for dates, the value for numeric time, and NaN for blanks."""
    if not _dated(times):
        return np.array(times.to_numpy(dtype=np.float64, na_value=np.nan))
    stamps = times.to_numpy(dtype="datetime64[us]")
    return np.where(np.isnat(stamps), np.nan, stamps.view(np.int64))


def _number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def instant(text: str, like: pd.Series, key: str) -> float:
    """A point in time, on the scale of `as_numbers(like)`."""
    if not _dated(like):
        if (number := _number(text)) is None:
            raise SettingError(
                key, f"`{like.name}` holds numbers, and `{text}` is not one. Give a number."
            )
        return number
    try:
        return float(as_numbers(as_dates(pd.Series([text.strip()], dtype=TEXT), None, ""))[0])
    except DataError:
        raise SettingError(
            key,
            f"`{like.name}` holds dates, and `{text}` is not clearly one. "
            "Write it like 2026-04-01 or 2026-04-01T09:30:00Z.",
        ) from None


def duration(text: str, like: pd.Series, key: str) -> float:
    """A length of time, on the scale of `as_numbers(like)`."""
    number = _number(text)
    if not _dated(like):
        if number is None or number < 0:
            raise SettingError(
                key,
                f"`{like.name}` holds numbers, so `{text}` is no length in it. Give a number from "
                "0 up in the column's own unit, or set `columns.time_format` if it holds dates.",
            )
        return number
    found = re.fullmatch(
        rf"(\d+(?:\.\d+)?) *({'|'.join(_SECONDS)})(?:(?<=\w\w\w)s)?", text.strip().lower()
    )
    if found:
        return float(round(float(found[1]) * _SECONDS[found[2]] * 1e6))
    raise SettingError(
        key,
        f"`{like.name}` holds dates, and `{text}` is no length of time. Give a number and one of "
        "the units s, min, h, d or w, such as 30d.",
    )


def shown(number: float, like: pd.Series) -> str:
    """A value of `as_numbers(like)` as a user would write it."""
    if math.isnan(number):
        return "blank"
    if not _dated(like) or math.isinf(number):
        return repr(float(number)).removesuffix(".0")
    return str(pd.Timestamp(np.datetime64(round(number), "us")).isoformat()).removesuffix(
        "T00:00:00"
    )
