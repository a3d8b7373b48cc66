"""Which windows are due, and which of them have changed since they were recorded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from heldonce.adapters.storage import ledger
from heldonce.core.arrays import Floats, Integers, Mask
from heldonce.core.dataset import has_outcome, reading_of
from heldonce.core.hashing import digest_of_arrays, frame_hashes
from heldonce.core.monitoring.windows import (
    DAY,
    Calendar,
    Gap,
    Window,
    counted_windows,
    gap_in,
    on_the_clock,
)
from heldonce.core.splitting.recognition import recognise
from heldonce.core.tables.cells import ABSENT, tidy
from heldonce.core.tables.table import Table
from heldonce.core.tables.times import as_numbers
from heldonce.core.text import TEXT
from heldonce.errors import DataError
from heldonce.study.monitor.clock import clock_of, instant_in
from heldonce.study.monitor.fresh_rows import (
    absent_columns,
    logged_columns,
    monitor_of,
    read_log,
    require_dates,
    unfinished_files,
)
from heldonce.study.monitor.intake import Intake, collisions
from heldonce.study.monitor.labels import as_corrected
from heldonce.study.monitor.log_reference import in_first_part, log_reference
from heldonce.study.monitor.look_reference import look_reference
from heldonce.study.monitor.reference import Reference, recorded_windows
from heldonce.study.monitor.retention import with_held_rows
from heldonce.study.request import Request
from heldonce.study.serve.record import serving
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
        # A column that has gone hashes like one that is blank.
        cells = self.source.table.cells
        marks = (name for name in cells if name.startswith(ABSENT))
        absent = [name for name in marks if cells[name].iloc[self.window.rows].notna().any()]
        return digest_of_arrays(hashes[order]) + "".join(absent)

    @cached_property
    def table(self) -> Table:
        return self._typed[0].take(self._ordered[1])


@dataclass(frozen=True, eq=False)
class Arrivals:
    """`silent` are the periods that have closed since the last row. `times` are those of the fresh
    rows, in order, and `present` is `as_of` on their scale, where it has one."""

    batches: list[Batch]
    left_out: dict[str, int]
    as_of: str
    intake: Intake
    cut: Calendar | int
    dated: bool = False
    present: float | None = None
    times: Floats = field(default_factory=lambda: np.zeros(0))
    silent: Sequence[Window] = ()
    gaps: Mapping[int, Gap | None] = field(default_factory=dict)
    # The files that lack the time column, whose rows belong to no window.
    undated_files: Sequence[str] = ()


def load_reference(request: Request, owner: ledger.StudyRecord) -> Reference:
    service = serving(request.store, owner)

    def load() -> Reference:
        if request.protocol.watches_log:
            return log_reference(request, owner, service)
        assert service is not None
        return look_reference(request, owner, service)

    return request.once(("reference", service), load)


def read_windows(request: Request, reference: Reference) -> Arrivals:
    """Cut the fresh rows into windows. They are cut again only if another run has recorded any."""
    with ledger.reading(request.store) as book:
        recorded = tuple(book.window_states(reference.watch))
    return request.once((reference.watch, recorded), lambda: _arrivals(request, reference))


def _arrivals(request: Request, reference: Reference) -> Arrivals:
    study, protocol = reference.study, reference.study.protocol
    request, monitor = replace(request, protocol=protocol), monitor_of(protocol)
    records = list(recorded_windows(reference).values())
    source = _source(request, reference, has_history=bool(records))
    sent = with_held_rows(reference, records, source)
    table = as_corrected(request, reference.owner, sent, watching=True)
    known = _known(reference, table)
    left_out = {"known": int(known.sum()), "superseded": len(sent) - len(table)}
    intake = Intake(
        clock_of(request.flags, monitor.timezone),
        int((~known).sum()),
        len(source),
        {"collided": collisions(study, sent)},
        unfinished=dict(unfinished_files(request)),
    )
    as_of = request.flags.as_of or request.flags.now
    if protocol.columns.time:
        arrivals = Arrivals([], left_out, as_of, intake, 0)
        return _in_time(request, reference, arrivals, source, table, known)
    rows, size = _fresh_rows(study, table.take(~known)), int(monitor.window)
    windows = counted_windows(np.arange(len(rows.table)), size, None)
    batches = [Batch(each, rows, due=True, timestamp=None, rolled_off=False) for each in windows]
    return Arrivals(batches, left_out, as_of, intake, size)


def _source(request: Request, reference: Reference, *, has_history: bool) -> Table:
    protocol, first = request.protocol, reference.study.table
    sent, column = read_log(request, first, has_history=has_history), protocol.columns.time
    if sent is None:
        sent = first.take(slice(0)).select({*first.columns, *logged_columns(protocol)})
    dated = column is not None and first.cells[column].dtype.kind == "M"
    require_dates(protocol, first)
    filled = column is not None and sent.cells[column].notna().any()
    if filled and (sent.cells[column].dtype.kind == "M") != dated:
        raise DataError(
            f"Only one of `data` and `monitor.data` has dates in `{column}`. Spell them alike, or "
            "set `columns.time_format`."
        )
    return sent


def _in_time(
    request: Request,
    reference: Reference,
    found: Arrivals,
    source: Table,
    table: Table,
    known: Mask,
) -> Arrivals:
    """Fill in the windows of rows that have a time."""
    study, protocol, flags = reference.study, request.protocol, request.flags
    monitor, name = monitor_of(protocol), str(protocol.columns.time)
    frozen, times = study.table.cells[name], as_numbers(table.cells[name])
    dated, end = frozen.dtype.kind == "M", float(as_numbers(frozen).max())
    limit = (
        instant_in(found.as_of, monitor.timezone, "as_of", frozen)
        if dated or flags.as_of
        else np.inf
    )
    length, zone = monitor.window, monitor.timezone
    if zone != "UTC" and not np.nansum(np.r_[times, as_numbers(frozen)] % DAY):
        # A date without a time of day is the zone's already.
        zone, limit = "UTC", on_the_clock(limit, zone)
    cut = Calendar(length, zone) if isinstance(length, str) else length
    # A log's first part may end in the middle of a day.
    later, undated = times >= end if protocol.watches_log else times > end, np.isnan(times)
    if not protocol.columns.id and not protocol.watches_log:
        known = known & ~later  # a later row that looks the same is a new event
    left_out = found.left_out | {
        "known": int(known.sum()),
        "earlier": int((~known & ~later & ~undated).sum()),
        "undated": int((undated & ~known).sum()),
    }
    unnamed = int(table.cells[ABSENT + name].count()) if ABSENT + name in table.cells else 0
    future = times > _furthest(request, limit) if dated else np.zeros(len(times), bool)
    lost = {
        "undated": left_out["undated"] - unnamed,
        "reused": int((known & (times > end)).sum()),
        "future": int(future.sum()),
    }
    intake = replace(
        found.intake,
        fresh=int((~known & later & ~future).sum()),
        sent=len(source) - left_out["known"] + lost["reused"] - left_out["earlier"],
        lost={**found.intake.lost, **lost},
        earlier=left_out["earlier"],
    )
    kept = ~known & later & (times < limit)
    undated_files = absent_columns(table).get(name, [])
    table, times = table.take(kept), times[kept]
    ordered, silent = np.sort(times), list[Window]()
    if isinstance(cut, Calendar):
        latest = times.max(initial=end)
        # While a file is half written, the window of the latest row may lack some.
        closed = min(limit, latest) if intake.unfinished else limit
        windows, silent = cut.due(times, end, closed), cut.silent(latest, end, closed)
        intake = replace(intake, awaited=silent[0].ends if silent else None)
        gaps = {each.step: gap_in(each, ordered) for each in windows}
    else:
        windows, gaps = counted_windows(np.argsort(times, kind="stable"), cut, times), {}
    # Numeric time has no clock: without `as_of`, the present is the latest row.
    present = limit if np.isfinite(limit) else times.max(initial=-np.inf)
    first, rows = (
        np.nanmin(as_numbers(source.cells[name]), initial=np.inf),
        _fresh_rows(study, table),
    )
    batches = [
        Batch(
            each,
            rows,
            due=each.ends is None or each.ends + study.data.label_delay <= present,
            timestamp=each.begins if dated else None,
            rolled_off=each.ends is not None and bool(each.ends <= first),
        )
        for each in windows
    ]
    clocked = limit if np.isfinite(limit) else None
    return Arrivals(
        batches,
        left_out,
        found.as_of,
        intake,
        cut,
        dated,
        clocked,
        ordered,
        silent,
        gaps,
        undated_files,
    )


def _furthest(request: Request, limit: float) -> float:
    """Return the time after which a row's date must be wrong. An `as_of` may be in the past."""
    now = instant_in(request.flags.now, "UTC", "as_of")
    return max(limit, now) + (3650 if request.flags.as_of else 2) * DAY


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
        text = frame[name].astype(TEXT)
        plain = text.str.fullmatch(_PLAIN_NUMBER, na=False)
        odd |= (text.notna() & ~plain).to_numpy()
        frame = frame.assign(**{name: text.where(plain).astype(float)})
    labelled = has_outcome(study.protocol, table.cells)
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
