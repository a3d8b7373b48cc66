"""Setting aside the few times in a log that cannot be read, so that they stop no run."""

import numpy as np
import pandas as pd
import pyarrow as pa

from heldonce.core.tables.columns import Cells, count, filled, matches, trimmed, without
from heldonce.core.tables.dates import ISO, StrayDatesError
from heldonce.core.tables.kinds import Rules, typed
from heldonce.errors import DataError

_NUMERAL = r"-?\d+(?:[.,]\d+)?"
_KINDS_OF_FAULT = 4


def without_stray_times(
    raw: Cells, own: pd.Series | None, rules: Rules
) -> tuple[Cells, pd.Series | None]:
    """Blank the cells that keep the rest from being read. If they are most, the fault is in how
    the column is read, and it is left to be reported."""
    text, stray = trimmed(raw, rules.missing), np.zeros(len(raw), bool)
    for _ in range(_KINDS_OF_FAULT):
        rest = without(text, pa.array(stray))
        try:
            typed(rest, rules)
            break
        except DataError as error:
            stray |= _at_fault(rest, error)
    if not stray.any() or 2 * stray.sum() > filled(text):
        return raw, own
    return without(raw, pa.array(stray)), None if own is None else own.mask(stray)


def _at_fault(text: Cells, error: DataError) -> np.ndarray:
    for usual in (ISO, _NUMERAL):
        alike = matches(text, usual)
        if filled(text) > count(alike) > filled(text) / 2:
            return ~np.asarray(alike.fill_null(True))
    return error.rows if isinstance(error, StrayDatesError) else np.zeros(len(text), bool)
