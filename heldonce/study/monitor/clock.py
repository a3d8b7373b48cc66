"""The present of a run: `--as-of`, or the time at which it was due."""

import re
from datetime import UTC, datetime

import pandas as pd

from heldonce.core.monitoring.windows import from_the_clock
from heldonce.core.tables.times import instant
from heldonce.errors import ProtocolError, SettingError
from heldonce.study.request import Flags

_OFFSET = re.compile(r"\d:\d\d.*(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)$")


class FlagError(ProtocolError):
    """A mistake on the command line, which says nothing of the monitor's health."""


def instant_in(text: str, zone: str, flag: str, like: pd.Series | None = None) -> float:
    """Read a time on the scale of the column `like`. A date without an offset is the zone's."""
    column = pd.Series([], dtype="datetime64[us]", name=flag) if like is None else like
    try:
        found = instant(text, column, flag)
    except SettingError as fault:
        problem = f"`{text}` is no date. Write it like 2026-04-01." if like is None else None
        raise FlagError(f"{flag}: {problem or fault.problem}") from None
    if column.dtype.kind != "M" or _OFFSET.search(text.strip()):
        return found
    return float(from_the_clock(pd.to_datetime([int(found)], unit="us"), zone)[0])


def stamp(microseconds: float) -> str:
    return f"{datetime.fromtimestamp(microseconds / 1e6, UTC):%Y-%m-%dT%H:%M:%SZ}"


def clock_of(flags: Flags, zone: str) -> str:
    """Return the run's date and time. An `as_of` that is a number is none."""
    is_date = flags.as_of and not re.fullmatch(r"[-+]?[\d.]+([eE][-+]?\d+)?", flags.as_of.strip())
    return stamp(instant_in(str(flags.as_of) if is_date else flags.now, zone, "as_of"))
