"""Rows that have left a rolling export. That is no correction, so they stay as recorded."""

from collections.abc import Iterable
from itertools import takewhile
from operator import eq

import numpy as np
import pandas as pd

from heldonce.adapters.ledger import WindowRecord
from heldonce.adapters.stored_tables import get_rows
from heldonce.core.splitting.recognition import recognise
from heldonce.core.tables.columns import as_text
from heldonce.core.tables.table import Table, stacked
from heldonce.core.tables.times import as_numbers
from heldonce.study.monitor.reference import Reference
from heldonce.study.study import fingerprint_of

UNCACHED_WINDOWS = 7


def with_rolled_off(
    reference: Reference, records: Iterable[WindowRecord], sent: Table, first: float
) -> Table:
    """Put the recorded rows that came before the source's `first` time in front of its own."""
    protocol, roles, table = reference.study.protocol, reference.study.protocol.columns, sent.cells
    # What is deleted from a failed window is its mending.
    stored = [
        (each.rows, each.window["rows"])
        for each in records
        if each.window["rows"]
        and each.window["status"] != "failed"
        and (each.begins or -np.inf) <= first
    ]
    if not stored:
        return sent
    recorded = _stacked(reference, stored)
    old = recorded.cells
    if roles.id:
        present = (
            pd.Index(as_text(table[roles.id]).unique()).get_indexer(as_text(old[roles.id])) >= 0
        )
    elif roles.time or table.empty:
        present = as_numbers(old[roles.time]) >= first if roles.time else np.zeros(len(old), bool)
    else:
        prints = (
            fingerprint_of(protocol, each.drop(columns=protocol.target)) for each in (old, table)
        )
        present = recognise(*prints) >= 0
    gone = ~present & (
        as_numbers(old[roles.time]) <= first if roles.time else np.cumsum(present) == 0
    )
    return stacked([recorded.take(gone), sent]) if gone.any() else sent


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
