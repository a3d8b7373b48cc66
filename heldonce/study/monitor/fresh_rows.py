"""Reading the fresh rows."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from heldonce.adapters.expectations import columns_of
from heldonce.core.arrays import Floats
from heldonce.core.dataset import reading_of
from heldonce.core.tables.cells import ABSENT
from heldonce.core.tables.table import Table
from heldonce.core.tables.times import as_numbers, parse_times
from heldonce.errors import SettingError
from heldonce.protocols.protocol import Protocol
from heldonce.protocols.schema import Monitor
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
    reading = replace(reading_of(protocol, like), needed=tuple(like.columns), in_order=True)
    table = read_source(protocol, "monitor.data", monitor_of(protocol).data, reading)
    if table is None:
        return like.take(slice(0))
    require_named("monitor.data", table.cells, _required(protocol, like.columns))
    table = _by_label_time(protocol, table)
    return table.select(n for n in like.columns if n in table.columns or n in protocol.outcomes)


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
    reading = replace(reading, needed=tuple(names), only=keys, lenient=True, in_order=True)
    arguments = reading, request.frame, request.store, unfinished_files(request)
    table = request.once(
        ("log", like is None),
        lambda: read_source(protocol, "monitor.data", monitor.data, *arguments),
    )
    if table is None:
        return None
    table = _by_label_time(protocol, table)
    required = _required(protocol, names)
    roles_only = [
        n for n in required if n in (*keys, *protocol.outcomes, roles.group, roles.weight)
    ]
    require_named("monitor.data", table.cells, roles_only if has_history else required)
    everywhere = {ABSENT + name: "`monitor.data`" for name in required if name not in table.columns}
    marks = [ABSENT + name for name in required if name not in protocol.outcomes]
    kept = list(table.columns) if like is None else [n for n in names if n in table.columns]
    kept = [name for name in kept if not name.startswith(ABSENT)]
    kept += [*required, *protocol.outcomes, *(each for each in marks if each in table.columns)]
    return table.select(dict.fromkeys([*kept, *everywhere])).with_cells(everywhere)


def require_dates(protocol: Protocol, table: Table) -> None:
    """Refuse calendar windows over a time column of numbers."""
    column = protocol.columns.time
    if isinstance(monitor_of(protocol).window, str) and table.cells[column].dtype.kind != "M":
        raise SettingError(
            "monitor.window",
            f"`{column}` holds numbers, not dates. Give a number of rows or, if they are times, "
            "set `columns.time_format` to unix, unix_ms or excel.",
        )


def unfinished_files(request: Request) -> dict[str, int]:
    """Return the files that this run found half written, with their sizes."""
    return request.once("unfinished", dict)


def _by_label_time(protocol: Protocol, table: Table) -> Table:
    """Where the log holds its own labels, put the latest of each id's rows last."""
    monitor, key = monitor_of(protocol), protocol.columns.id
    if not monitor.label_time or monitor.labels or key not in table.columns:
        return table
    times, ids = label_times(protocol, "monitor.data", table), table.cells[key]
    codes, order = pd.factorize(ids, use_na_sentinel=False)[0], np.arange(len(table))
    order[np.argsort(codes, kind="stable")] = np.lexsort((times, codes))
    return table.take(order).renumbered()


def label_times(protocol: Protocol, key: str, table: Table) -> Floats:
    """Return when each label was given. A label without a time counts as the earliest."""
    name = str(monitor_of(protocol).label_time)
    require_named(key, table.cells, [name])
    return np.nan_to_num(as_numbers(parse_times(table.cells[name], None)), nan=-np.inf)


def _required(protocol: Protocol, names: Iterable[str]) -> list[str]:
    optional = {*reading_of(protocol).ignored, protocol.split.column, protocol.columns.site}
    optional -= {*logged_columns(protocol)}
    optional |= {*protocol.outcomes} if monitor_of(protocol).labels else set()
    return [name for name in names if name not in optional]


def absent_columns(table: Table) -> dict[str, list[str]]:
    """Return the files that lack each column, among those that these rows came from."""
    marks = (name for name in table.cells if name.startswith(ABSENT))
    files = {name.removeprefix(ABSENT): table.cells[name].dropna().unique() for name in marks}
    return {name: sorted(map(str, each)) for name, each in files.items() if len(each)}
