"""Rows that have left a rolling export. That is no correction, so they stay as recorded."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from heldonce.adapters.ledger import WindowRecord
from heldonce.adapters.stored_tables import get_rows
from heldonce.core.splitting.recognition import recognise
from heldonce.core.tables.columns import as_text
from heldonce.core.tables.table import Table, stacked
from heldonce.core.tables.times import as_numbers
from heldonce.study.study import Study, fingerprint_of


def with_rolled_off(study: Study, records: Iterable[WindowRecord], sent: Table) -> Table:
    """The source's rows, after those recorded ones that came before its first."""
    protocol, roles, table = study.protocol, study.protocol.columns, sent.cells
    first = np.nanmin(as_numbers(table[roles.time]), initial=np.inf) if roles.time else np.inf
    # What is deleted from a failed window is its mending.
    stored = [
        get_rows(study.store, each.rows)
        for each in sorted(records, key=lambda each: each.step)
        if each.window["rows"]
        and each.window["status"] != "failed"
        and (each.begins or -np.inf) <= first
    ]
    if not stored:
        return sent
    recorded = stacked(stored)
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
