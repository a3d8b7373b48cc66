"""`data` and `monitor.data` as one table, with each row once."""

from dataclasses import replace

import numpy as np
import pandas as pd

from heldonce.core.arrays import Integers
from heldonce.core.dataset import features_of, has_outcome, reading_of, require_columns
from heldonce.core.splitting.recognition import recognise
from heldonce.core.tables.cells import appended
from heldonce.core.tables.columns import as_text
from heldonce.core.tables.table import Table
from heldonce.errors import DataError, counted
from heldonce.study.monitor.fresh_rows import read_arrivals
from heldonce.study.monitor.labels import as_corrected
from heldonce.study.ownership import find_study
from heldonce.study.request import Request
from heldonce.study.sources import read_data
from heldonce.study.study import fingerprint_of


def grown_table(request: Request) -> Table:
    protocol, table = request.protocol, replace(read_data(request), held=0)
    require_columns(protocol, table.cells)
    if protocol.monitor is None:
        return table
    arrived, old = read_arrivals(protocol, table), table.cells
    if protocol.forecast:
        # A log has a row for each origin from which a step was forecast.
        keys = list(filter(None, (protocol.columns.series, protocol.columns.time)))
        order = np.argsort(has_outcome(protocol, arrived.cells), kind="stable")
        arrived = arrived.take(np.sort(order[~arrived.cells.iloc[order].duplicated(keys, "last")]))
    if len(arrived):
        if column := protocol.split.column:
            # The sides are not read from it.
            arrived = arrived.select(table.columns).with_cells({column: old[column].iloc[0]})
        # One growing file may be both `data` and `monitor.data`.
        new = arrived.cells
        match = recognise(fingerprint_of(protocol, new), fingerprint_of(protocol, old))
        if key := protocol.columns.id:
            _require_new_or_same(old[key], new[key], match)
        known = old[protocol.outcomes].reindex(match).set_axis(new.index)
        arrived = arrived.with_cells(
            {name: new[name].astype(object).combine_first(known[name]) for name in known}
        )
        features = features_of(protocol, table.columns)
        rest = table.take(~np.isin(np.arange(len(table)), match))
        table = appended(rest, arrived.like(table, features), reading_of(protocol, table))
    return as_corrected(request, find_study(request) if protocol.monitor.labels else None, table)


def _require_new_or_same(known: pd.Series, arrived: pd.Series, match: Integers) -> None:
    """Otherwise the new rows would pass for corrections of the old."""
    if not (match >= 0).any() and (reused := int(as_text(arrived).isin(as_text(known)).sum())):
        raise DataError(
            f"{counted(reused, 'row')} of `monitor.data` reuse a `{known.name}` of other rows in "
            "`data`. Make the ids unique across both."
        )
