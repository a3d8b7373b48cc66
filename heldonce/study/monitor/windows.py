"""Which windows are due, and which of them have changed since they were recorded."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from heldonce.core.dataset import reading_of
from heldonce.core.hashing import digest_of_arrays, frame_hashes
from heldonce.core.monitoring.windows import Window, calendar_windows, closed_since, counted_windows
from heldonce.core.splitting.recognition import recognise
from heldonce.core.tables.cells import tidy
from heldonce.core.tables.table import Table
from heldonce.core.tables.times import as_numbers, instant
from heldonce.errors import DataError, SettingError
from heldonce.study.monitor.fresh_rows import as_corrected, monitor_of, read_arrivals
from heldonce.study.monitor.reference import Reference, recorded_windows
from heldonce.study.monitor.retention import with_rolled_off
from heldonce.study.request import Request
from heldonce.study.study import Study, fingerprint_of


@dataclass(frozen=True, eq=False)
class Batch:
    """A window's rows. `fault` says why they cannot be read; `due` that their labels are."""

    window: Window
    table: Table
    content: str
    fault: str | None
    due: bool
    timestamp: float | None

    @property
    def frame(self) -> pd.DataFrame:
        return self.table.cells


@dataclass(frozen=True, eq=False)
class Arrivals:
    batches: list[Batch]
    left_out: dict[str, int]
    silent: int
    as_of: str


def read_windows(request: Request, reference: Reference) -> Arrivals:
    """Cut the fresh rows into windows. They are read again only if another run has recorded any."""
    recorded = tuple(each.state for each in recorded_windows(reference).values())
    return request.once(recorded, lambda: _arrivals(request, reference))


def _arrivals(request: Request, reference: Reference) -> Arrivals:
    study, protocol, as_of, now = (
        reference.study,
        request.protocol,
        request.flags.as_of,
        request.flags.now,
    )
    monitor, column = monitor_of(protocol), protocol.columns.time
    sent = read_arrivals(protocol, study.table, frame=request.frame, lenient=True)
    sent = with_rolled_off(study, recorded_windows(reference).values(), sent)
    table = as_corrected(protocol, sent, lenient=True)
    known = np.zeros(len(table), bool)
    if len(table):
        known = recognise(fingerprint_of(protocol, table.cells), study.fingerprint()) >= 0
    left_out = {"known": int(known.sum()), "superseded": len(sent) - len(table)}
    times, limit, silent = None, np.inf, 0
    dated = column is not None and study.table.cells[column].dtype.kind == "M"
    if isinstance(monitor.window, str) and not dated:
        raise SettingError(
            "monitor.window", f"`{column}` holds numbers, not dates. Give a number of rows."
        )
    if column is None:
        table = table.take(~known)
        windows = counted_windows(np.arange(len(table)), int(monitor.window), None)
    else:
        if table.cells[column].notna().any() and (table.cells[column].dtype.kind == "M") != dated:
            raise DataError(
                f"Only one of `data` and `monitor.data` has dates in `{column}`. Spell them alike."
            )
        times, end = (
            as_numbers(table.cells[column]),
            float(as_numbers(study.table.cells[column]).max()),
        )
        if as_of or dated:
            limit = instant(as_of or now, study.table.cells[column], "as_of")
        if not protocol.columns.id:
            known &= times <= end  # a later row that looks the same is a new event
        left_out |= {
            "known": int(known.sum()),
            "earlier": int((~known & (times <= end)).sum()),
            "undated": int(np.isnan(times).sum()),
        }
        kept = ~known & (times > end) & (times < limit)
        table, times = table.take(kept), times[kept]
        if isinstance(monitor.window, str):
            windows = calendar_windows(times, monitor.window, end, limit)
            silent = closed_since(times.max(initial=end), limit, monitor.window)
        else:
            windows = counted_windows(np.argsort(times, kind="stable"), monitor.window, times)
    # Numeric time has no clock: without `as_of`, the present is the latest row.
    present = limit if np.isfinite(limit) or times is None else times.max(initial=-np.inf)
    batches = [_batch(study, table, window, present, dated) for window in windows]
    return Arrivals(batches, left_out, silent, as_of or now)


def _batch(study: Study, table: Table, window: Window, present: float, dated: bool) -> Batch:
    rows, fault = table.take(window.rows), None
    try:
        rows = _typed_as_before(study, rows) if len(rows) else rows
    except DataError as error:
        fault = f"Counting this window's rows: {error}".replace("`data.", "`monitor.data.")
    frame = rows.cells
    used = [name for name in study.data.frame if name in frame]
    hashes = frame_hashes(frame[used])
    order = np.argsort(hashes, kind="stable")
    if time := study.protocol.columns.time:
        order = np.lexsort((hashes, as_numbers(frame[time])))
    due = window.ends is None or window.ends + study.data.label_delay <= present
    timestamp = window.begins if dated else None
    return Batch(window, rows.take(order), digest_of_arrays(hashes[order]), fault, due, timestamp)


def _typed_as_before(study: Study, rows: Table) -> Table:
    """One bad cell anywhere leaves a column as text, so it is read again for each window."""
    first, frame = study.table, rows.cells
    spoilt = [
        name
        for name in study.data.frame
        if name in frame
        and frame[name].dtype.kind == "O"
        and not first.columns[name].plain().holds_text
    ]
    if spoilt:
        reading = replace(reading_of(study.protocol), time=None, amounts=tuple(spoilt))
        again = tidy(frame[spoilt].assign(**{" row": 0}), reading).cells
        for name in spoilt:
            if again[name].dtype.kind == "O" and name != study.protocol.columns.group:
                raise DataError(f"`{name}` holds text, and held none when the model was fitted.")
        rows = rows.with_cells({name: again[name].to_numpy() for name in spoilt})
    return rows.like(first, study.data.features)
