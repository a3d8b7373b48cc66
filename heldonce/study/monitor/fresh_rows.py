"""Fresh rows, with their labels and corrections."""

from dataclasses import replace

import pandas as pd

from heldonce.core.dataset import reading_of
from heldonce.core.tables.cells import Reading, tidy
from heldonce.core.tables.columns import as_text
from heldonce.core.tables.table import Table
from heldonce.errors import SettingError
from heldonce.protocols.protocol import Protocol
from heldonce.protocols.schema import Monitor, Source
from heldonce.study.sources import read_source, require_named


def monitor_of(protocol: Protocol) -> Monitor:
    if protocol.monitor is None:
        raise SettingError(
            "monitor", "is required. Add `monitor: {data: FILE, tolerance: NUMBER}`."
        )
    return protocol.monitor


def read_arrivals(
    protocol: Protocol,
    like: Table,
    *,
    frame: pd.DataFrame | None = None,
    lenient: bool = False,
) -> Table:
    """The rows of `monitor.data`, in the columns of `like`. `lenient` leaves a column with a bad
    cell as text, so that it spoils only its own window."""
    monitor, roles, target = monitor_of(protocol), protocol.columns, protocol.target
    reading = replace(reading_of(protocol, like), needed=tuple(like.columns))
    if lenient:
        reading = replace(reading, only=tuple(filter(None, (roles.id, roles.time))))
    table = read_source(protocol, "monitor.data", monitor.data, reading, frame)
    if table is None:
        return like.take(slice(0))
    optional = {*reading.ignored, protocol.split.column, *([target] if monitor.labels else [])}
    require_named("monitor.data", table.cells, (n for n in like.columns if n not in optional))
    return table.select(name for name in like.columns if name in table.columns or name == target)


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
