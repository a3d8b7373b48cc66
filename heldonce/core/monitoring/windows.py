"""Cutting fresh rows into windows."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from heldonce.core.arrays import Floats, Integers

DAY = 86_400e6
# The newest rows of a log may be this late without any outage.
USUAL_LAG = 2 * DAY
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


@dataclass(frozen=True)
class Gap:
    """The longest time without a row that reaches into a window, and that window's length. One that
    `lasts` has no row after it."""

    length: float
    window: float
    lasts: bool = False


def gap_in(window: Window, times: Floats) -> Gap | None:
    """Find a calendar window's longest gap. `times` are those of all fresh rows, in order."""
    assert window.begins is not None and window.ends is not None
    first, last = np.searchsorted(times, [window.begins, window.ends])
    if first == last:
        return None
    length, leading = window.ends - window.begins, times[first] - window.begins
    if first and 10 * leading >= length:
        leading = times[first] - times[first - 1]
    inner = max(np.diff(times[first:last]).max(initial=0), leading if first else 0)
    trailing, lasts = window.ends - times[last - 1], last == len(times)
    if trailing > inner and not (lasts and trailing < USUAL_LAG):
        return Gap(float(trailing), length, bool(lasts))
    return Gap(float(inner), length)


def longest_gap(times: Floats) -> float:
    return float(np.diff(np.sort(times[np.isfinite(times)])).max(initial=0))


@dataclass(frozen=True)
class Calendar:
    """Periods of one `length`, which begin at midnight in a time `zone`."""

    length: str
    zone: str = "UTC"

    def due(self, times: Floats, after: float, as_of: float) -> list[Window]:
        """The periods that have closed, from the first with a row to the last with one."""
        closed = times[times < self._edges(now := self._period(as_of), now)[0]]
        if not len(closed):
            return []
        first, last = self._period(closed.min()), self._period(closed.max())
        return self._windows(first, last, times, self._period(after))

    def silent(self, latest: float, after: float, as_of: float) -> list[Window]:
        """The periods that have closed since the one of the latest row."""
        first, last = self._period(latest) + 1, self._period(as_of) - 1
        return self._windows(first, last, np.empty(0), self._period(after)) if first <= last else []

    def spanning(self, times: Floats) -> list[Window]:
        """The periods of all these rows. The first and the last may not be full."""
        first, last = self._period(times.min()), self._period(times.max())
        windows = self._windows(first, last, times, last)
        fullest = max(len(each.rows) for each in windows)
        ends = {at for at in (0, len(windows) - 1) if len(windows[at].rows) < fullest}
        return [replace(each, full=at not in ends) for at, each in enumerate(windows)]

    def _period(self, time: float) -> pd.Period:
        return pd.Timestamp(int(on_the_clock(time, self.zone)), unit="us").to_period(
            _PERIODS[self.length]
        )

    def _edges(self, first: pd.Period, last: pd.Period) -> list[float]:
        midnights = pd.period_range(first, last + 1).start_time.as_unit("us")
        return list(from_the_clock(midnights, self.zone).tolist())

    def _windows(
        self, first: pd.Period, last: pd.Period, times: Floats, after: pd.Period
    ) -> list[Window]:
        names = pd.period_range(first, last + 1).start_time.strftime("%Y-%m-%d").tolist()
        starts, order = self._edges(first, last), np.argsort(times, kind="stable")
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
            for at in range(len(names) - 1)
        ]


def on_the_clock(time: float, zone: str) -> float:
    """Return what a zone's clocks show at an instant, in microseconds."""
    local = pd.Timestamp(int(time), unit="us", tz="UTC").tz_convert(zone).tz_localize(None)
    return float(local.as_unit("us").asm8.view(np.int64))


def from_the_clock(shown: pd.DatetimeIndex, zone: str) -> Floats:
    """Return the instants at which a zone's clocks first show these times."""
    first = np.ones(len(shown), bool)
    instants = shown.tz_localize(zone, ambiguous=first, nonexistent="shift_forward")
    return np.asarray(instants.as_unit("us").asi8, float)


def reference_windows(times: Floats | None, rows: int, cut: Calendar | int) -> list[Window]:
    """Cut the reference as the fresh rows are cut."""
    if isinstance(cut, Calendar):
        assert times is not None
        return cut.spanning(times)
    order = np.arange(rows) if times is None else np.argsort(times, kind="stable")
    return counted_windows(order, cut, None)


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
