"""Fresh rows, with their labels and corrections."""

from collections.abc import Iterable
from dataclasses import replace

import pandas as pd

from heldonce.adapters.expectations import columns_of
from heldonce.core.dataset import reading_of
from heldonce.core.tables.cells import ABSENT, Reading, tidy
from heldonce.core.tables.columns import as_text
from heldonce.core.tables.table import Table
from heldonce.errors import SettingError
from heldonce.protocols.protocol import Protocol
from heldonce.protocols.schema import Monitor, Source
from heldonce.study.request import Request
from heldonce.study.sources import read_source, require_named


def monitor_of(protocol: Protocol) -> Monitor:
    if protocol.monitor is None:
        raise SettingError(
            "monitor", "is required. Add `monitor: {data: FILE, tolerance: NUMBER}`."
        )
    return protocol.monitor


def logged_columns(protocol: Protocol) -> list[str]:
    """Name the columns that only the fresh rows need have."""
    monitor = monitor_of(protocol)
    expected = (name for each in monitor.expect for name in columns_of(each))
    return list(
        dict.fromkeys(filter(None, (*(monitor.predictions or ()), monitor.version, *expected)))
    )


def read_arrivals(protocol: Protocol, like: Table) -> Table:
    """Read `monitor.data` in the columns of `like`, for `evaluate --fresh`."""
    reading = replace(reading_of(protocol, like), needed=tuple(like.columns))
    table = read_source(protocol, "monitor.data", monitor_of(protocol).data, reading)
    if table is None:
        return like.take(slice(0))
    require_named("monitor.data", table.cells, _required(protocol, like.columns))
    return table.select(n for n in like.columns if n in table.columns or n == protocol.target)


def read_log(request: Request, like: Table | None, *, has_history: bool = False) -> Table | None:
    """Read `monitor.data` so that a fault spoils only its own window. None while it has no rows.

    A column with a bad cell is left as text. One that a file lacks is blank there, and marked. If
    no file has it, that is taken for a wrong setting, unless windows were assessed before.
    """
    protocol, roles = request.protocol, request.protocol.columns
    reading, monitor = reading_of(protocol, like), monitor_of(protocol)
    own = reading.needed if like is None else like.columns
    names = list(dict.fromkeys([*own, *logged_columns(protocol)]))
    keys = tuple(filter(None, (roles.id, roles.time)))
    reading = replace(reading, needed=tuple(names), only=keys, lenient=True)
    table = request.once(
        ("log", like is None),
        lambda: read_source(
            protocol, "monitor.data", monitor.data, reading, request.frame, request.store
        ),
    )
    if table is None:
        return None
    required = _required(protocol, names)
    roles_only = [n for n in required if n in (*keys, protocol.target, roles.group, roles.weight)]
    require_named("monitor.data", table.cells, roles_only if has_history else required)
    everywhere = {ABSENT + name: "`monitor.data`" for name in required if name not in table.columns}
    marks = [ABSENT + name for name in required if name != protocol.target]
    kept = list(table.columns) if like is None else [n for n in names if n in table.columns]
    kept = [name for name in kept if not name.startswith(ABSENT)]
    kept += [*required, protocol.target, *(each for each in marks if each in table.columns)]
    return table.select(dict.fromkeys([*kept, *everywhere])).with_cells(everywhere)


def _required(protocol: Protocol, names: Iterable[str]) -> list[str]:
    optional = {*reading_of(protocol).ignored, protocol.split.column, protocol.columns.site}
    optional -= {*logged_columns(protocol)}
    optional |= {protocol.target} if monitor_of(protocol).labels else set()
    return [name for name in names if name not in optional]


def absent_columns(table: Table) -> dict[str, list[str]]:
    """Return the files that lack each column, among those that these rows came from."""
    marks = (name for name in table.cells if name.startswith(ABSENT))
    files = {name.removeprefix(ABSENT): table.cells[name].dropna().unique() for name in marks}
    return {name: sorted(map(str, each)) for name, each in files.items() if len(each)}


def as_corrected(protocol: Protocol, table: Table, *, lenient: bool = False) -> Table:
    """The last row sent for each id, with the last label sent for it; a missing one is blank."""
    key, labels = protocol.columns.id, monitor_of(protocol).labels
    if key is None or not len(table):
        return table
    ids = table.cells[key]
    table = table.take(~(ids.duplicated(keep="last") & ids.notna()).to_numpy())
    if labels:
        joined = _labels(protocol, labels, table.cells, key, lenient)
        table = table.with_cells({protocol.target: joined})
    return table.renumbered()


def _labels(
    protocol: Protocol, source: Source, table: pd.DataFrame, key: str, lenient: bool
) -> pd.Series:
    target = protocol.target
    strict = reading_of(protocol)
    reading = Reading(
        (key, target), (key,), strict.labels, only=(key,) if lenient else (key, target)
    )
    sent = read_source(protocol, "monitor.labels", source, reading)
    own = table[target]
    if sent is None:
        return own
    require_named("monitor.labels", sent.cells, (key, target))
    labels = sent.cells.dropna(subset=[key, target])
    latest = labels[target].set_axis(as_text(labels[key]))
    latest = latest[~latest.index.duplicated(keep="last")]
    joined = latest.reindex(as_text(table[key])).set_axis(table.index).astype(object)
    merged = pd.DataFrame({key: 0, target: joined.where(joined.notna(), own.astype(object))})
    return tidy(merged, replace(reading, keys=())).cells[target].set_axis(table.index)
