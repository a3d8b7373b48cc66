"""Finding the shift or window by which a column was made from the target, in one order of rows.

Only an exact relation counts. A shift, a difference, a moving mean and an exponential mean all make
a column's change a multiple of its previous change, plus a few changes of the target.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd
from scipy import fft

from heldonce.core.arrays import Floats, Integers

FURTHEST, FEWEST_ROWS, MOST_TERMS = 2000, 20, 3
# A column whose changes correlate less with the target's, at every shift, is not made from it.
FAINTEST = 0.2
WINDOWS = (2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 20, 21, 24, 28, 30, 48, 52, 60, 72, 90, 168, 365)


@dataclass(frozen=True)
class Derivation:
    """It reads the targets from `newest` to `oldest` rows before. Below 0, they come later."""

    what: str
    newest: int
    oldest: int | None
    # What it leaves unexplained, as a share.
    error: float


def _rounding(values: Floats) -> float:
    """Return the size of the last digit that these values are written to."""
    values = values[np.isfinite(values)]
    size = float(np.sqrt(np.mean(values**2))) if len(values) else 0.0
    for digits in range(9):
        if np.allclose(values.round(digits), values, rtol=1e-12, atol=0):
            return max(10.0**-digits, 1e-6 * size)
    return 1e-6 * size


class Target:
    """The target's values in some order. No shift or window crosses from one `run` to another."""

    def __init__(self, y: Floats, runs: Integers, what: str = "", *, whole: bool = False) -> None:
        """A `whole` form is a window already, so that only its shifts are sought."""
        self.y, self.runs, self.what, self.whole = y, runs, what, whole
        self.changes = self.change(y)
        self.reach = min(FURTHEST, int(np.bincount(runs).max()) - 2)
        self._length = fft.next_fast_len(len(y) + max(self.reach, 0), real=True)

    def shifted(self, values: Floats, rows: int) -> Floats:
        at = np.arange(len(values)) - rows
        inside = (at >= 0) & (at < len(values))
        at = np.where(inside, at, 0)
        return np.where(inside & (self.runs[at] == self.runs), values[at], np.nan)

    def change(self, values: Floats) -> Floats:
        return np.asarray(values - self.shifted(values, 1))

    @cached_property
    def _whitening(self) -> Floats:
        """A filter that leaves what the target's past does not foretell. Through it, a smooth
        series correlates with its own shift at that shift alone."""
        order = int(np.clip(self.reach // 10, 0, 3))
        past = np.column_stack([self.shifted(self.changes, n) for n in range(order + 1)])
        past = past[np.isfinite(past).all(axis=1)]
        if not order or len(past) < FEWEST_ROWS:
            return np.ones(1)
        return np.append(1, -np.linalg.lstsq(past[:, 1:], past[:, 0])[0])

    def _whitened(self, values: Floats) -> Floats:
        return np.asarray(
            np.sum([w * self.shifted(values, n) for n, w in enumerate(self._whitening)], axis=0)
        )

    @cached_property
    def is_foreseeable(self) -> bool:
        """Tell whether its past gives its future, as a line's does, so that neither can leak."""
        left, moves = (
            np.linalg.norm(np.nan_to_num(e)) for e in (self._whitened(self.changes), self.changes)
        )
        return bool(left <= 1e-3 * moves)

    def _spectrum(self, values: Floats) -> Floats:
        white = self._whitened(values)
        known = np.isfinite(white)
        white = np.where(known, white - (white[known].mean() if known.any() else 0), 0)
        return np.asarray(fft.rfft(white / (np.linalg.norm(white) or 1), self._length))

    @cached_property
    def _own_spectrum(self) -> Floats:
        return np.asarray(np.conj(self._spectrum(self.changes)))

    def _likeliest(self, values: Floats, least: int, taken: list[int]) -> tuple[int, float]:
        """Return the shift, from `least` on, at which the target's changes best match these."""
        shifts = np.setdiff1d(np.arange(max(least, -self.reach), self.reach + 1), taken)
        if not len(shifts):
            return 0, 0.0
        matches = np.abs(fft.irfft(self._spectrum(values) * self._own_spectrum, self._length))[
            shifts
        ]
        return int(shifts[matches.argmax()]), float(matches.max())

    def derivation(self, x: Floats, least: int = -FURTHEST) -> Derivation | None:
        """Explain a column by targets that are at least so many rows earlier."""
        if not self.whole and self.is_foreseeable:
            return None
        changes = self.change(x)
        previous = self.shifted(changes, 1)
        # A shift, then a moving window, then an exponential one.
        for left, memory in (
            (changes, []),
            (changes - previous, [previous]),
            (changes - previous / 2, [previous]),
        ):
            shifts: list[int] = []
            while len(shifts) < (1 if self.whole else MOST_TERMS):
                shift, match = self._likeliest(left, least, shifts)
                if match < FAINTEST:
                    break
                shifts.append(shift)
                terms = [self.shifted(self.changes, each) for each in shifts]
                if (fitted := _fitted(changes, terms, memory)) is None:
                    break
                weights, left, spread, share = fitted
                # Only a column that is written more coarsely than the target has rounding of its
                # own.
                ours, theirs = (
                    _rounding(x),
                    np.abs(weights[: len(shifts)]).max() * _rounding(self.y),
                )
                blur = ours * (ours > 1.5 * theirs or ours < 1) + theirs * (_rounding(self.y) < 1)
                if share < 0.1 and spread <= max(blur, 1e-6 * np.nanstd(x)):
                    return self._described(shifts, weights, share)
            if self.whole:
                break
        return None

    def _described(self, shifts: list[int], weights: Floats, error: float) -> Derivation:
        own, memory = np.abs(weights[: len(shifts)]), float(weights[len(shifts) :].sum())
        used = sorted(n for n, w in zip(shifts, own, strict=True) if w > 0.02 * own.max())
        if abs(memory - 1) < 0.01 and len(used) == 2:
            return Derivation("a moving mean or sum", used[0], used[1] - 1, error)
        if memory > 0.01:
            return Derivation("a running mean or sum", used[0], None, error)
        return Derivation("a combination" if used[1:] else "", used[0], used[-1], error)


def _fitted(
    changes: Floats, terms: list[Floats], memory: list[Floats]
) -> tuple[Floats, Floats, float, float] | None:
    """Regress on the rows where anything moves, less the few that fit worst, since the ends of a
    series are often filled in. Return the weights, the residuals, their size, and its share."""
    inputs = np.column_stack([*terms, *memory])
    known = np.isfinite(inputs).all(axis=1) & np.isfinite(changes)
    rows = usable = np.flatnonzero(known & ((changes != 0) | (inputs != 0).any(axis=1)))
    if len(usable) < FEWEST_ROWS:
        return None
    for _ in range(4):
        weights = np.linalg.lstsq(inputs[rows], changes[rows])[0]
        left = changes - inputs @ weights
        rows = usable[np.abs(left[usable]) <= np.quantile(np.abs(left[usable]), 0.98)]
    without = changes[rows]
    if memory:
        without = without - memory[0][rows] * np.linalg.lstsq(memory[0][rows, None], without)[0]
    spread, before = (float(np.sqrt(np.mean(each**2))) for each in (left[rows], without))
    return weights, left, spread, spread / before if before else 1.0


def other_forms(target: Target, running: Floats) -> Iterator[tuple[Target, int | None]]:
    """Yield what else is commonly shifted, each with its window's rows. None is all earlier
    ones."""
    y, runs = target.y, target.runs
    if not target.is_foreseeable and np.nanmin(y) >= 0 and len(np.unique(y)) > 3:
        yield Target(np.log1p(y), runs, "the logarithm"), 1
    yield Target(running, runs, "a running mean", whole=True), None
    places, wide = pd.Series(y).groupby(runs).cumcount().to_numpy(), target.reach
    for rows in (each for each in WINDOWS if each < wide):
        window = pd.Series(y).rolling(rows)
        for name, noun in (
            ("max", "maximum"),
            ("min", "minimum"),
            ("median", "median"),
            ("std", "spread"),
        ):
            values = np.where(places >= rows - 1, getattr(window, name)(), np.nan)
            yield Target(values, runs, f"a moving {noun}", whole=True), rows


def period_summary(x: Floats, target: Target) -> Derivation | None:
    """Explain a column that stays the same over stretches by the target's mean or sum over one."""
    stretch = np.cumsum(target.change(x) != 0)
    if stretch[-1] > len(x) / 1.5:
        return None
    found = pd.DataFrame({"x": x, "y": target.y, "run": target.runs}).groupby(stretch)
    table = found.y.agg(["mean", "sum", "std", "count", "size"]).join(found[["x", "run"]].first())
    table.loc[~((table["std"] > 0) & (table["count"] == table["size"])), ["mean", "sum"]] = np.nan
    near, length = min(_rounding(x), 0.002 * table.x.std()), int(table["size"].median())
    for back, name in product((0, -1, 1, 2, 7), ("mean", "sum")):
        apart = (table.x - table.groupby("run")[name].shift(back)).dropna().abs()
        # The first and the last may be cut short.
        if table.x.nunique() > 3 and (apart <= near).sum() >= max(0.8 * (len(apart) - 2), 4):
            newest, oldest = (back - 1) * length + 1, (back + 1) * length - 1
            return Derivation(f"a {name} over a period", newest, oldest, 0.0)
    return None


def relative_change(x: Floats, target: Target) -> Derivation | None:
    """Explain a column such as `pct_change` gives."""
    if not (np.nanmin(target.y) > 0 and -1 < np.nanmin(x) < 0):
        return None
    found = Target(np.log(target.y), target.runs).derivation(np.log1p(x))
    return found and replace(found, what="a relative change")
