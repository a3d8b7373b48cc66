"""Rows that have left the source, from a rolling export or from a file caught while it is
rewritten. That is no correction, so they stay as recorded."""

from collections.abc import Sequence
from itertools import takewhile
from operator import eq

import numpy as np
import pandas as pd

from heldonce.adapters.storage.ledger import WindowRecord
from heldonce.adapters.storage.stored_tables import get_rows
from heldonce.core.arrays import Integers
from heldonce.core.hashing import frame_hashes
from heldonce.core.splitting.recognition import recognise
from heldonce.core.tables.columns import as_text
from heldonce.core.tables.table import Table, stacked
from heldonce.core.tables.times import as_numbers
from heldonce.study.monitor.reference import Reference
from heldonce.study.study import fingerprint_of

UNCACHED_WINDOWS = 7


def with_held_rows(reference: Reference, records: Sequence[WindowRecord], sent: Table) -> Table:
    """Put the recorded rows that the source no longer has in front of its own."""
    protocol, roles, table = reference.study.protocol, reference.study.protocol.columns, sent.cells
    times = np.sort(as_numbers(table[roles.time])) if roles.time else np.zeros(0)
    first = np.nanmin(times, initial=np.inf)

    def may_lack_rows(record: WindowRecord) -> bool:
        if record.begins is None or record.begins <= first:
            return True
        ends = record.window.get("kept", {}).get("ends") or np.inf
        return bool(np.ptp(np.searchsorted(times, [record.begins, ends])) < record.window["rows"])

    # What is deleted from a failed window is its mending.
    stored = [
        (each.rows, each.window["rows"])
        for each in records
        if each.window["rows"] and each.window["status"] != "failed" and may_lack_rows(each)
    ]
    if not stored:
        return sent
    recorded = _stacked(reference, stored)
    old = recorded.cells
    if roles.id:
        # An id that has come back with another time is put back too, so that the clash is counted.
        present = np.isin(_keys(old, roles.id, roles.time), _keys(table, roles.id, roles.time))
        gone = ~present & (True if roles.time else np.cumsum(present) == 0)
    elif roles.time:
        # Without ids, a corrected row looks like another. Only a time that has left is certain.
        gone = ~np.isin(as_numbers(old[roles.time]), times)
    elif table.empty:
        gone = np.ones(len(old), bool)
    else:
        prints = (
            fingerprint_of(protocol, each.drop(columns=protocol.outcomes)) for each in (old, table)
        )
        gone = np.cumsum(recognise(*prints) >= 0) == 0
    return stacked([recorded.take(gone), sent]) if gone.any() else sent


def _keys(rows: pd.DataFrame, key: str, time: str | None) -> Integers:
    named = {"id": as_text(rows[key]), "time": as_numbers(rows[time]) if time else 0}
    return frame_hashes(pd.DataFrame(named))


def _stacked(reference: Reference, stored: list[tuple[str, int]]) -> Table:
    """Read the windows' stored rows. Those that the last run read are cached as one table."""
    store, key = reference.study.store, f"rows-{reference.watch}"
    before, table = store.recall(key) or ([], reference.study.table)
    same = sum(1 for _ in takewhile(bool, map(eq, before, stored)))
    parts = [table.take(slice(sum(rows for _, rows in stored[:same])))] if same else []
    table = stacked([*parts, *(get_rows(store, each) for each, _ in stored[same:])])
    if len(stored) - same > UNCACHED_WINDOWS:
        store.remember(key, (stored, table))
    return table
