"""Which windows are due, and which of them have changed since they were recorded."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from heldonce.adapters import ledger
from heldonce.core.arrays import Floats, Integers, Mask
from heldonce.core.dataset import reading_of
from heldonce.core.hashing import digest_of_arrays, frame_hashes
from heldonce.core.monitoring.windows import (
    Window,
    calendar_windows,
    counted_windows,
    silent_windows,
)
from heldonce.core.splitting.recognition import recognise
from heldonce.core.tables.cells import tidy
from heldonce.core.tables.table import Table
from heldonce.core.tables.times import as_numbers, instant
from heldonce.errors import DataError, SettingError
from heldonce.study.monitor.fresh_rows import as_corrected, logged_columns, monitor_of, read_log
from heldonce.study.monitor.log_reference import in_first_part, log_reference
from heldonce.study.monitor.look_reference import look_reference
from heldonce.study.monitor.reference import Reference, recorded_windows
from heldonce.study.monitor.retention import with_rolled_off
from heldonce.study.request import Request
from heldonce.study.study import Study, fingerprint_of

_PLAIN_NUMBER = r"-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?"


@dataclass(frozen=True, eq=False)
class FreshRows:
    """All the fresh rows, with what tells at once whether a window has changed.

    `hashes` hold for the rows that are not `odd`, which must be typed with their own window.
    """

    study: Study
    table: Table
    hashes: Integers
    odd: Mask
    labelled: Mask
    times: Floats


@dataclass(frozen=True, eq=False)
class Batch:
    """A window's rows, which are typed only if they are needed. `due` says that their labels are,
    and `rolled_off` that the window ended before the source's first row."""

    window: Window
    source: FreshRows
    due: bool
    timestamp: float | None
    rolled_off: bool

    def __len__(self) -> int:
        return len(self.window.rows)

    @property
    def labelled(self) -> int:
        return int(self.source.labelled[self.window.rows].sum())

    @cached_property
    def _typed(self) -> tuple[Table, str | None]:
        rows = self.source.table.take(self.window.rows)
        try:
            return _typed_as_before(self.source.study, rows) if len(rows) else rows, None
        except DataError as error:
            return rows, f"Counting this window's rows: {error}".replace("`data.", "`monitor.data.")

    @property
    def fault(self) -> str | None:
        """Why the rows cannot be read."""
        return self._typed[1]

    @cached_property
    def _ordered(self) -> tuple[Integers, Integers]:
        """Return the rows' hashes, and an order that depends on their content alone."""
        source, rows = self.source, self.window.rows
        hashes = source.hashes[rows]
        if source.odd[rows].any():
            hashes = frame_hashes(self._typed[0].cells[_used(source.study, source.table)])
        return hashes, np.lexsort((hashes, source.times[rows]))

    @cached_property
    def content(self) -> str:
        hashes, order = self._ordered
        return digest_of_arrays(hashes[order])

    @cached_property
    def table(self) -> Table:
        return self._typed[0].take(self._ordered[1])


@dataclass(frozen=True, eq=False)
class Arrivals:
    """`silent` are the periods that have closed since the last row. `present` is `as_of` in
    microseconds, where the rows have dates."""

    batches: list[Batch]
    left_out: dict[str, int]
    silent: list[Window]
    as_of: str
    present: float | None


def load_reference(request: Request) -> Reference:
    monitor_of(request.protocol)
    load = log_reference if request.protocol.watches_log else look_reference
    return request.once("reference", lambda: load(request))


def read_windows(request: Request, reference: Reference) -> Arrivals:
    """Cut the fresh rows into windows. They are cut again only if another run has recorded any."""
    with ledger.reading(request.store) as book:
        recorded = tuple(book.window_states(reference.watch))
    return request.once(recorded, lambda: _arrivals(request, reference))


def _arrivals(request: Request, reference: Reference) -> Arrivals:
    study, protocol, flags = reference.study, reference.study.protocol, request.flags
    length, column = monitor_of(protocol).window, protocol.columns.time
    records = recorded_windows(reference).values()
    sent = read_log(replace(request, protocol=protocol), study.table, has_history=bool(records))
    if sent is None:
        sent = study.table.take(slice(0)).select({*study.table.columns, *logged_columns(protocol)})
    dated = column is not None and study.table.cells[column].dtype.kind == "M"
    if isinstance(length, str) and not dated:
        raise SettingError(
            "monitor.window", f"`{column}` holds numbers, not dates. Give a number of rows."
        )
    if (
        column
        and sent.cells[column].notna().any()
        and (sent.cells[column].dtype.kind == "M") != dated
    ):
        raise DataError(
            f"Only one of `data` and `monitor.data` has dates in `{column}`. Spell them alike."
        )
    first = np.nanmin(as_numbers(sent.cells[column]), initial=np.inf) if column else np.inf
    sent = with_rolled_off(reference, records, sent, first)
    table = as_corrected(protocol, sent, lenient=True)
    known = _known(reference, table)
    left_out = {"known": int(known.sum()), "superseded": len(sent) - len(table)}
    times, limit, silent = None, np.inf, []
    if column is None:
        table = table.take(~known)
        windows = counted_windows(np.arange(len(table)), int(length), None)
    else:
        times = as_numbers(table.cells[column])
        end = float(as_numbers(study.table.cells[column]).max())
        if flags.as_of or dated:
            limit = instant(flags.as_of or flags.now, study.table.cells[column], "as_of")
        # A log's first part may end in the middle of a day.
        later = times >= end if protocol.watches_log else times > end
        if not protocol.columns.id and not protocol.watches_log:
            known &= ~later  # a later row that looks the same is a new event
        undated = np.isnan(times)
        left_out |= {
            "known": int(known.sum()),
            "earlier": int((~known & ~later & ~undated).sum()),
            "undated": int((undated & ~known).sum()),
        }
        kept = ~known & later & (times < limit)
        table, times = table.take(kept), times[kept]
        if isinstance(length, str):
            windows = calendar_windows(times, length, end, limit)
            silent = silent_windows(times.max(initial=end), length, end, limit)
        else:
            windows = counted_windows(np.argsort(times, kind="stable"), length, times)
    # Numeric time has no clock: without `as_of`, the present is the latest row.
    present = limit if np.isfinite(limit) or times is None else times.max(initial=-np.inf)
    source = _fresh_rows(study, table)
    batches = [
        Batch(
            each,
            source,
            due=each.ends is None or each.ends + study.data.label_delay <= present,
            timestamp=each.begins if dated else None,
            rolled_off=each.ends is not None and each.ends <= first,
        )
        for each in windows
    ]
    return Arrivals(batches, left_out, silent, flags.as_of or flags.now, limit if dated else None)


def _known(reference: Reference, table: Table) -> Mask:
    """Mark the rows that are the reference's, or were in its evaluation."""
    study = reference.study
    if not len(table):
        return np.zeros(0, bool)
    if reference.first_part is not None:
        return in_first_part(study.protocol, table, reference.first_part)
    shared = table.cells[[name for name in table.columns if name in study.table.columns]]
    return np.asarray(recognise(fingerprint_of(study.protocol, shared), study.fingerprint()) >= 0)


def _used(study: Study, table: Table) -> list[str]:
    names = dict.fromkeys([*study.data.frame, *logged_columns(study.protocol)])
    return [name for name in names if name in table.columns]


def _spoilt(study: Study, frame: pd.DataFrame) -> list[str]:
    """Name the columns that a bad cell somewhere has left as text."""
    first, monitor = study.table, monitor_of(study.protocol)
    texts = [name for name in frame if frame[name].dtype.kind == "O"]
    numbers = (n for n in study.data.frame if not first.columns[n].plain().holds_text)
    logged = (n for n in monitor.predictions or () if n not in first.columns)
    return [name for name in (*numbers, *logged) if name in texts]


def _fresh_rows(study: Study, table: Table) -> FreshRows:
    frame, odd = table.cells[_used(study, table)], np.zeros(len(table), bool)
    for name in _spoilt(study, frame):
        text = frame[name].astype("str")
        plain = text.str.fullmatch(_PLAIN_NUMBER)
        odd |= (text.notna() & ~plain).to_numpy()
        frame = frame.assign(**{name: text.where(plain).astype(float)})
    labelled = table.cells[study.protocol.target].notna().to_numpy()
    time = study.protocol.columns.time
    times = as_numbers(table.cells[time]) if time else np.zeros(len(table))
    return FreshRows(study, table, frame_hashes(frame), odd, labelled, times)


def _typed_as_before(study: Study, rows: Table) -> Table:
    """One bad cell anywhere leaves a column as text, so it is read again for each window."""
    first, frame = study.table, rows.cells
    if spoilt := _spoilt(study, frame):
        reading = replace(reading_of(study.protocol), time=None, amounts=tuple(spoilt))
        again = tidy(frame[spoilt].assign(**{" row": 0}), reading).cells
        for name in spoilt:
            as_text = name == study.protocol.columns.group or name not in first.columns
            if again[name].dtype.kind == "O" and not as_text:
                raise DataError(f"`{name}` holds text, and held none in the reference.")
        rows = rows.with_cells({name: again[name].to_numpy() for name in spoilt})
    return rows.like(first, study.data.features)
