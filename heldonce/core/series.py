"""Time series on a grid of equal steps. Stored forecasters refer to these names."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from heldonce.core.arrays import Floats, Integers
from heldonce.errors import DataError, counted

HOUR = 3_600e6
DAY = 24 * HOUR
MONTH = 30.436875 * DAY
# A table may leave out this many steps for each that it has, and small ones this many in all.
MOST_MISSING, ALWAYS_ALLOWED = 9, 1000
_NOUNS = {"month": MONTH, "week": 7 * DAY, "day": DAY, "hour": HOUR, "minute": 6e7, "second": 1e6}


@dataclass(frozen=True)
class Grid:
    """Steps of one `size` from a `start`, in microseconds if `dated`.

    A time may be off by `slack` steps, since months differ in length and clocks change.
    `open_days` are the days of the week that count, from the start's, if not all do.
    """

    start: float
    size: float
    slack: float
    dated: bool
    open_days: tuple[int, ...] = ()

    @classmethod
    def of(cls, times: Floats, series: Integers, *, dated: bool, season: int = 1) -> "Grid":
        """Take the commonest distance between a series' neighbouring times as the step."""
        order = np.lexsort((times, series))
        distances = np.diff(times[order])[np.diff(series[order]) == 0]
        if not len(distances := distances[distances > 0]):
            raise DataError("No series has two different times, so its step is unknown. Add rows.")
        size, start = float(pd.Series(distances).round(9).mode()[0]), float(times.min())
        if not dated:
            _refuse_year_and_period(times, size)
            span = float(np.ptp(times))
            return cls(start, span / round(span / size) if size % 1 else size, 0.05, dated)
        months, days = round(size / MONTH), round(size / DAY)
        by_weeks = days % 7 == 0 and not np.any(np.round(distances / DAY) % max(days, 1))
        if months and abs(size - months * MONTH) <= 3 * DAY and not by_weeks:
            return cls(start, months * MONTH, 4 * DAY / (months * MONTH), dated)
        if not days or abs(size - days * DAY) > HOUR:
            return cls(start, size, 1e-6, dated)
        grid = cls(start, days * DAY, 1.01 * HOUR / (days * DAY), dated)
        ticks = grid.ticks(times)
        weekdays = np.unique(ticks % 7)
        # A season of whole weeks counts the closed days too.
        closes = days == 1 and len(weekdays) in (5, 6) and ticks.max() >= 21 and season % 7
        return replace(grid, open_days=tuple(weekdays.tolist())) if closes else grid

    @property
    def step(self) -> str:
        """The step in words, such as `1 hour`."""
        if self.open_days:
            return f"1 working day, of {len(self.open_days)} a week"
        for noun, size in _NOUNS.items() if self.dated else ():
            if abs(self.size / size - round(self.size / size)) < 1e-9 < round(self.size / size):
                return counted(round(self.size / size), noun)
        return f"{self.size / 1e6:g} seconds" if self.dated else f"{self.size:g}"

    def ticks(self, times: Floats) -> Integers:
        """Number the step at which, or last before which, each time lies."""
        whole = np.floor((times - self.start) / self.size + self.slack).astype(np.int64)
        if not self.open_days:
            return np.asarray(whole)
        in_week = np.searchsorted(self.open_days, whole % 7, side="right") - 1
        return np.asarray(whole // 7 * len(self.open_days) + in_week)

    def exact_ticks(self, times: Floats, name: str) -> Integers:
        """Number each time's step, or refuse times that lie between two."""
        places = (times - self.start) / self.size
        off = ~(np.abs(places - np.round(places)) <= self.slack)
        if self.open_days:
            off |= ~np.isin(np.round(places) % 7, self.open_days)
        if off.any():
            odd = off if off.mean() < 0.5 else ~off | off.all()
            hours = np.abs(places - np.round(places))[off] * self.size / HOUR
            if self.dated and np.allclose(hours, 1):
                raise DataError(
                    f"`{name}` moves in steps of {self.step}, but summer time shifts some by an "
                    "hour. Write the times as local clocks show them, without their offsets."
                )
            raise DataError(
                f"`{name}` mostly moves in steps of {self.step}, but is blank or between steps in "
                f"{counted(int(odd.sum()), 'row')}, such as at {self.shown(times[odd][0])}. Put "
                "all series on one calendar, by rounding the times or by summing over each step."
            )
        return self.ticks(times)

    def shown(self, time: float) -> str:
        if not self.dated or np.isnan(time):
            return f"{time:.12g}"
        return str(pd.Timestamp(int(time), unit="us")).removesuffix(" 00:00:00")


def _refuse_year_and_period(times: Floats, step: float) -> None:
    """Numbers such as 202412 and 202501 are neighbours, and would be read as 89 steps apart."""
    for unit, base, most in ((1, 100, 53), (1, 10, 4), (0.01, 100, 53)):
        years, periods = np.divmod(np.round(times / unit), base)
        in_range = (
            1900 <= years.min() < years.max() <= 2100
            and 1 <= periods.min() <= periods.max() <= most
        )
        if in_range and abs(step - unit) < 1e-6:
            raise DataError(
                f"The times look like a year and its month, week or quarter, as {times[0]:g} does. "
                'Write them as dates, or for months like 202412 declare the format "%Y%m".'
            )


@dataclass(frozen=True)
class Layout:
    """What a forecast predicts, from which columns. Lengths are in steps of the `grid`.

    With `by_ends`, each series counts its own time, and all are taken to end together.
    """

    grid: Grid
    target: str
    time: str
    series: str | None
    horizon: int
    season: int = 1
    every: int = 1
    known: tuple[str, ...] = ()
    by_ends: bool = False

    @property
    def keys(self) -> list[str]:
        return [*filter(None, [self.series]), self.time]


class Panel:
    """Series laid end to end, with a place for every step from each one's first to its last.

    `series` numbers them from 0, and `places` are those of the rows.
    """

    def __init__(self, series: Integers, ticks: Integers) -> None:
        count = int(series.max()) + 1
        self.first, last = np.full(count, ticks.max() + 1), np.full(count, ticks.min())
        np.minimum.at(self.first, series, ticks)
        np.maximum.at(last, series, ticks)
        self.lengths = np.maximum(last - self.first + 1, 0)
        self.size = int(self.lengths.sum())
        if self.size - len(ticks) > MOST_MISSING * len(ticks) + ALWAYS_ALLOWED:
            raise DataError(
                f"The series have rows for only {len(ticks):,} of their {self.size:,} steps. If "
                "a missing row means 0, add it. Otherwise sum over longer steps, or correct any "
                "time that lies far from the others."
            )
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.places = self.starts[series] + ticks - self.first[series]
        self.owners = np.repeat(np.arange(count), self.lengths)
        self.offsets = np.arange(self.size) - self.starts[self.owners]

    def spread(self, values: Floats) -> Floats:
        """Put the values of the first rows in their places. The other places are blank."""
        found = np.full(self.size, np.nan)
        found[self.places[: len(values)]] = values
        return found

    def filled(self, values: Floats, season: int = 1) -> Floats:
        """Fill each blank from the past: from whole seasons before, or else from the last step."""
        for period in dict.fromkeys([season, 1]):
            if np.isnan(values).any():
                phases = self.owners * period + self.offsets % period
                values = pd.Series(values).groupby(phases, sort=False).ffill().to_numpy(copy=True)
        return values

    def earlier(self, places: Integers, steps: int) -> Integers:
        """Return the places so many steps before, or where a series is shorter, its first."""
        return np.asarray(places - np.minimum(self.offsets[places], steps))

    def scales(self, y: Floats, season: int, series: Integers, origins: Integers) -> Floats:
        """Return the mean absolute and the mean squared change over a season, up to each origin.

        They are blank for a series that had not changed by then.
        """
        values, later = self.spread(y), np.flatnonzero(self.offsets >= season)
        changes = np.full(self.size, np.nan)
        changes[later] = np.abs(values[later] - values[later - season])
        terms = pd.DataFrame({"n": ~np.isnan(changes) * 1.0, "abs": changes, "square": changes**2})
        # Summed within each series, since one sum over all would drown the small ones.
        sums = terms.fillna(0).groupby(self.owners, sort=False).cumsum().to_numpy()
        seen = np.minimum(origins - self.first[series], self.lengths[series] - 1)
        own = sums[np.where(seen >= 0, self.starts[series] + seen, 0)]
        usable = (seen >= 0) & (own[:, 1] > 0)
        return np.where(usable[:, None], own[:, 1:] / np.maximum(own[:, :1], 1), np.nan)
