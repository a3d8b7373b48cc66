"""No feature is made from a target that was unknown when its row was predicted."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np
import pandas as pd

from heldonce.core.arrays import Floats, Integers
from heldonce.core.checks.checked import Checked, check
from heldonce.core.checks.derivations import (
    FEWEST_ROWS,
    Derivation,
    Target,
    other_forms,
    period_summary,
    relative_change,
)
from heldonce.core.checks.finding import Finding, Status, skipped
from heldonce.core.dataset import inputs_among
from heldonce.core.series import Grid, Panel
from heldonce.errors import DataError, counted

MOST_ROWS, MOST_GUESSED_KEYS, MOST_NAMED = 6000, 3, 10
# A few labels may be younger by the calendar alone, as February's is under a delay of 30 days.
MOST_TOO_YOUNG = 0.1


@dataclass(frozen=True, eq=False)
class _Order:
    """Places in the dataset, in an order in which a feature may have been shifted. -1 is a gap."""

    rows: Integers
    target: Target
    where: str
    # The mean of all targets so far, which begins before these rows do.
    running: Floats

    def of(self, values: Floats) -> Floats:
        return np.where(self.rows >= 0, values[self.rows], np.nan)

    @cached_property
    def forms(self) -> list[tuple[Target, int | None]]:
        return list(other_forms(self.target, self.running))


@check(place=45, leak=True)
def future_leak(e: Checked) -> Finding:
    if e.data.sample.times is None:
        return skipped("future_leak", "No time column is declared.")
    if not (names := inputs_among(e.spec, e.data.frame)):
        return skipped("future_leak", "There is no feature.")
    orders = [order for outcome in e.spec.outcomes for order in _orders(e, outcome)]
    if not orders:
        return skipped("future_leak", "There are too few development rows with a target to tell.")
    found = {name: said for name in names if (said := _judged(e, name, orders))}
    if not found:
        return Finding(
            "future_leak",
            "passed",
            0,
            "No usual shift or window of targets that were still unknown was found.",
        )
    failed = [name for name, (status, _) in found.items() if status == "failed"]
    names = tuple(failed or found)
    facts = " ".join(f"`{name}` {found[name][1]}." for name in names[:MOST_NAMED])
    excluded = json.dumps([*e.spec.columns.exclude, *names[:MOST_NAMED]], ensure_ascii=False)
    way = f"Shift further back, or set `columns: {{exclude: {excluded}}}`."
    if not failed:
        way = "If it is known by then, make the time finer. If not, declare `columns.label_delay`."
    return Finding("future_leak", "failed" if failed else "warned", len(names), f"{facts} {way}")


def _orders(e: Checked, outcome: str) -> Iterator[_Order]:
    """Yield the rows by time, within each likely series, and as the table lists them."""
    data = e.data
    y = np.where(e.development, _numbers(e, outcome), np.nan)
    last = np.flatnonzero(np.isfinite(y) & np.isfinite(np.asarray(data.sample.times)))
    if len(last) < FEWEST_ROWS or not np.nanstd(y):
        return
    times = np.asarray(data.sample.times)
    by_time = np.lexsort((data.rows, times))
    by_time = by_time[times[by_time] <= times[last].max()]
    whole = np.zeros(len(data), int)
    found = {f" within each `{key}`": _richest_last(data.frame[key], y) for key in _keys(e)}
    tried: list[Integers] = []
    ways = [(by_time[np.argsort(c[by_time], kind="stable")], c, said) for said, c in found.items()]
    ways += [
        (by_time, whole, ""),
        (by_time[np.argsort(data.rows[by_time])], whole, " in the table's order"),
    ]
    for rows, runs, where in ways:
        sums = pd.DataFrame({"y": y[rows], "n": np.isfinite(y[rows])}).groupby(runs[rows]).cumsum()
        rows, running = rows[-MOST_ROWS:], (sums.y / sums.n).to_numpy()[-MOST_ROWS:]
        if not any(np.array_equal(np.r_[rows, runs[rows]], each) for each in tried):
            tried.append(np.r_[rows, runs[rows]])
            if (target := Target(y[rows], runs[rows])).reach > 0 and np.nanstd(target.y) > 0:
                yield (order := _Order(rows, target, where, running))
                yield from _with_gaps(e, order) if len(tried) == 1 or not where else ()


def _richest_last(key: pd.Series, y: Floats) -> Integers:
    """Number the series. Only the last may be read, and a flat one would show nothing."""
    codes = pd.factorize(key)[0] + 1
    values = pd.Series(y).groupby(codes).nunique().reindex(range(codes.max() + 1), fill_value=0)
    return np.asarray(np.argsort(np.argsort(values.to_numpy(), kind="stable"))[codes])


def _with_gaps(e: Checked, order: _Order) -> Iterator[_Order]:
    """Yield an order with a place for each missing step, since a join shifts by time."""
    times, runs = np.asarray(e.data.sample.times)[order.rows], pd.factorize(order.target.runs)[0]
    with suppress(DataError):
        grid = Grid.of(times, runs, dated=e.data.frame[e.spec.columns.time].dtype.kind == "M")
        panel = Panel(runs, grid.exact_ticks(times, ""))
        if len(times) < panel.size < 2 * len(times) and np.bincount(panel.places).max() == 1:
            rows = np.nan_to_num(panel.spread(order.rows), nan=-1).astype(int)
            target = Target(panel.spread(order.target.y), panel.owners)
            yield _Order(rows, target, f"{order.where} by the clock", panel.spread(order.running))


def _keys(e: Checked) -> list[str]:
    """Name the declared series, or else the columns that may have served as one."""
    roles, frame = e.spec.columns, e.data.frame
    if declared := list(filter(None, (roles.series, roles.group, roles.site))):
        return declared
    some = e.table.iloc[e.data.rows[: 10 * MOST_ROWS]]
    names = [
        n for n in some if n not in e.spec.outcomes and n in frame and some[n].dtype.kind in "iO"
    ]
    few = (name for name in names if 1 < some[name].nunique() <= len(some) / 4)
    if some[roles.time].duplicated().any():
        return [n for n in few if not some.duplicated([roles.time, n]).any()][:MOST_GUESSED_KEYS]
    # A column that goes round, as the hour does, is a usual key too.
    return [
        n
        for n in few
        if (some[n] == some[n].shift(some[n].nunique())).mean()
        > 0.8
        > (some[n] == some[n].shift(1)).mean()
    ][:1]


def _numbers(e: Checked, name: str) -> Floats:
    """Return a column as numbers. Text counts only if it is spelled like the classes."""
    column, problem = e.data.frame[name], e.data.sample.problem
    if column.dtype.kind in "fib":
        return np.asarray(column.to_numpy(float, na_value=np.nan))
    if (
        not problem.classes
        or column.dtype.kind != "O"
        or column.nunique() > len(problem.classes) + 1
    ):
        return np.full(len(column), np.nan)
    codes = problem.codes(column)
    return np.where(codes < 0, np.nan, codes)


def _judged(e: Checked, name: str, orders: list[_Order]) -> tuple[Status, str] | None:
    """An honest explanation in any order settles it, since a periodic series has several."""
    x, leaks = _numbers(e, name), list[tuple[Status, str, float]]()
    x = np.where(np.isfinite(x), x, np.nan)
    honest = np.inf
    for order in orders:
        own = order.of(x)
        if np.count_nonzero(np.nan_to_num(order.target.change(own))) < 4:
            continue
        if (found := _explained(own, order, None)) is None:
            continue
        if (fault := _fault(e, name, order, found)) is None:
            honest = min(honest, found.error)
            continue
        leaks.append((fault[0], f"is {_said(found)}{order.where}, {fault[1]}", found.error))
        safe = (
            n
            for n in range(max(found.newest, 0), order.target.reach)
            if not _fault(e, name, order, replace(found, newest=n, oldest=n))
        )
        if (least := next(safe, None)) is not None and (other := _explained(own, order, least)):
            honest = min(honest, other.error) if not _fault(e, name, order, other) else honest
    status, said, error = min(leaks, key=lambda each: each[2], default=("passed", "", np.inf))
    return None if honest <= 10 * error + 1e-6 else (status, said)


def _explained(x: Floats, order: _Order, least: int | None) -> Derivation | None:
    bound = () if least is None else (least,)
    target = order.target
    if found := target.derivation(x, *bound) or (
        not bound and (period_summary(x, target) or relative_change(x, target))
    ):
        return found
    # A window changes slowly, which spares most columns the search. The first form is none.
    pairs = pd.DataFrame({"now": x, "before": order.target.shifted(x, 1)})
    slow = pairs.corr().iloc[0, 1] > 0.3
    for form, rows in order.forms if slow else islice(other_forms(order.target, order.running), 1):
        if (rows == 1 or _shares_values(x, form.y)) and (found := form.derivation(x, *bound)):
            if rows == 1:
                return replace(found, what=" of ".join(filter(None, (found.what, form.what))))
            return replace(found, what=form.what, oldest=rows and found.newest + rows - 1)
    return None


def _shares_values(x: Floats, other: Floats) -> bool:
    """Tell at little cost whether a column could be a shift of another."""
    ours, theirs = (each[np.isfinite(each)] for each in (x, other))
    if len(theirs) < FEWEST_ROWS:
        return False
    apart = abs(ours.mean() - theirs.mean()) + abs(ours.std() - theirs.std())
    return bool(apart <= 0.25 * theirs.std())


def _fault(e: Checked, name: str, order: _Order, found: Derivation) -> tuple[Status, str] | None:
    """Say what is wrong with the age of the youngest target that a feature reads."""
    sample, delay, forecast = e.data.sample, e.data.label_delay, e.spec.forecast
    times = order.of(np.asarray(sample.ticks if forecast else sample.times, float))
    ends = [found.newest] if found.oldest is None else [found.newest, found.oldest]
    ages = np.fmin.reduce([times - order.target.shifted(times, each) for each in ends])
    ages = ages[np.isfinite(ages)]

    def often(mask: Floats) -> bool:
        return bool(len(mask) and mask.mean() > MOST_TOO_YOUNG)

    if often(ages < 0):
        return "failed", "which comes later"
    if forecast:
        if name in forecast.known and often(ages < forecast.horizon):
            return "failed", f"which is not known {counted(forecast.horizon, 'step')} ahead"
        return None
    if found.newest <= 0 <= (found.oldest if found.oldest is not None else 0):
        return "failed", "which is not known until the row's own outcome is"
    if often(ages < delay):
        return "failed", f"which is younger than `label_delay` ({e.spec.columns.label_delay})"
    if often(ages == 0):
        return "failed" if found.newest < 0 else "warned", "which has the same time as its own row"
    return None


def _said(found: Derivation) -> str:
    def place(rows: int) -> str:
        side = "later" if rows < 0 else "earlier"
        return f"{counted(abs(rows), 'row')} {side}" if rows else "its own row"

    if found.oldest == found.newest:
        what = f"{found.what} of " * bool(found.what)
        return f"{what}the target of {place(found.newest)} (`shift({found.newest})`)"
    if found.oldest is None:
        return f"{found.what} of the targets up to {place(found.newest)}"
    rows = found.oldest - found.newest + 1
    size = f" (`rolling({rows})`)" * found.what.startswith("a moving")
    return f"{found.what} of the targets from {place(found.oldest)} to {place(found.newest)}{size}"
