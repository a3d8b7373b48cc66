"""Numbers as they are printed."""

from math import floor, log10
from typing import Protocol


class Figure(Protocol):
    """Anything that has an estimate and an interval, either of which may be undefined."""

    @property
    def estimate(self) -> float | None: ...
    @property
    def low(self) -> float | None: ...
    @property
    def high(self) -> float | None: ...


def number(value: float | None, like: float | None = None) -> str:
    """Three significant digits of the value, or as many decimals as `like` would get."""
    if value is None:
        return "undefined"
    size = abs(like or value)
    # Beside an estimate, a width this small is rounding.
    size = abs(value) if size < 1e-10 * abs(value) else size
    if 0 < size < 1e-6:
        return f"{value:.2e}"
    decimals = max(2 - floor(log10(size)), 0) if size else 3
    return f"{round(value, decimals) + 0.0:,.{decimals}f}"


def interval(row: Figure) -> tuple[str, str]:
    """Write an estimate and its interval, with the digits that the interval's width deserves."""
    if row.low is None or row.high is None:
        return number(row.estimate), ""
    like = 10 * (row.high - row.low) or None
    like = like and min(like, max(abs(row.low), abs(row.high)))
    return number(row.estimate, like), f"[{number(row.low, like)}, {number(row.high, like)}]"


def figure(row: Figure | None) -> str:
    """Write an estimate with its interval, where it has one."""
    return "" if row is None else " ".join(interval(row)).strip()


def percent(share: float | None, sign: str = "") -> str:
    return "undefined" if share is None else f"{100 * share:{sign}.{1 + (0 < abs(share) < 0.01)}f}%"


def count(value: float) -> str:
    """Weighted counts have fractions."""
    return f"{value:,.1f}".removesuffix(".0")


def roughly(size: int) -> int:
    """To two digits, for a size that is only an estimate."""
    return round(float(f"{size:.2g}"))
