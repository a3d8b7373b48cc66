"""Cutting fresh rows into windows."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from heldonce.core.arrays import Floats, Integers

_PERIODS = {"day": "D", "week": "W-SUN", "month": "M", "quarter": "Q"}


@dataclass(frozen=True, eq=False)
class Window:
    """`start` and `end` are half-open: dates, or counts of fresh rows. `step` numbers the windows
    from the end of the frozen data. Times are microseconds, or as the column's numbers are."""

    step: int
    start: str | int
    end: str | int
    rows: Integers
    begins: float | None
    ends: float | None
    full: bool = True


def _period(time: float, length: str) -> pd.Period:
    return pd.Timestamp(int(time), unit="us").to_period(_PERIODS[length])


def _begins(period: pd.Period) -> float:
    return float(period.start_time.as_unit("us").asm8.view(np.int64))


def _windows(first: pd.Period, last: pd.Period, times: Floats, after: pd.Period) -> list[Window]:
    periods = pd.period_range(first, last + 1)
    edges = periods.start_time.as_unit("us")
    names, starts = edges.strftime("%Y-%m-%d").tolist(), edges.asi8.astype(float).tolist()
    order = np.argsort(times, kind="stable")
    cuts = np.searchsorted(times[order], starts)
    return [
        Window(
            first.ordinal - after.ordinal + at,
            names[at],
            names[at + 1],
            order[cuts[at] : cuts[at + 1]],
            starts[at],
            starts[at + 1],
        )
        for at in range(len(periods) - 1)
    ]


def calendar_windows(times: Floats, length: str, after: float, as_of: float) -> list[Window]:
    """The periods in UTC that have closed, from the first with a row to the last with one."""
    period = partial(_period, length=length)
    due = times[times < _begins(period(as_of))]
    return _windows(period(due.min()), period(due.max()), times, period(after)) if len(due) else []


def silent_windows(latest: float, length: str, after: float, as_of: float) -> list[Window]:
    """The periods that have closed since the one of the latest row."""
    first, last = _period(latest, length) + 1, _period(as_of, length) - 1
    return _windows(first, last, np.empty(0), _period(after, length)) if first <= last else []


def reference_windows(times: Floats | None, rows: int, length: str | int) -> list[Window]:
    """Cut the reference as the fresh rows are cut. Its first and last period may not be full."""
    if not isinstance(length, str):
        order = np.arange(rows) if times is None else np.argsort(times, kind="stable")
        return counted_windows(order, length, None)
    assert times is not None
    first, last = (_period(each, length) for each in (times.min(), times.max()))
    windows = _windows(first, last, times, last)
    fullest = max(len(each.rows) for each in windows)
    ends = {at for at in (0, len(windows) - 1) if len(windows[at].rows) < fullest}
    return [replace(each, full=at not in ends) for at, each in enumerate(windows)]


def counted_windows(order: Integers, size: int, times: Floats | None) -> list[Window]:
    """Runs of `size` rows. The rest is a window that is not full, so that no row is lost."""
    windows = []
    for step, start in enumerate(range(0, len(order), size)):
        rows = order[start : start + size]
        begins, ends = (None, None) if times is None else times[rows[[0, -1]]].tolist()
        windows.append(
            Window(step, start, start + len(rows), rows, begins, ends, len(rows) == size)
        )
    return windows
