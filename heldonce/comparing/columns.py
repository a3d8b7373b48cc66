"""The arrays given to `compare`, as columns of one length that are matched by position."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from heldonce.comparing.humans import Labelling, read_sheet
from heldonce.core.text import TEXT
from heldonce.errors import DataError, SettingError, counted, nearest
from heldonce.protocols import limits

# As NumPy arrays these could lose their blanks, names or time zones.
_KEPT = (list, pd.Series, pd.DataFrame, pd.Index, pd.api.extensions.ExtensionArray)


@dataclass(frozen=True, eq=False)
class Columns:
    """Every index holds the row numbers that messages quote."""

    target: pd.Series | None
    models: dict[str, pd.DataFrame]
    bounds: dict[str, pd.DataFrame]
    groups: list[pd.Series]
    time: pd.Series | None
    weights: pd.Series | None
    slices: dict[str, pd.Series]
    sites: pd.Series | None
    per: pd.Series | None
    pair: list[pd.Series]
    query: pd.Series | None
    event: pd.Series | None
    origin: pd.Series | None = None
    series: pd.Series | None = None
    history: pd.DataFrame | None = None
    labelling: Labelling | None = None

    @property
    def outcomes(self) -> list[pd.Series]:
        return [each for each in (self.target, self.event) if each is not None]


def columns_from(
    y: Any,
    models: Any,
    *,
    interval: Any = None,
    groups: Any = None,
    time: Any = None,
    weights: Any = None,
    slices: Any = None,
    sites: Any = None,
    per: Any = None,
    pair: Any = None,
    query: Any = None,
    event: Any = None,
    origin: Any = None,
    series: Any = None,
    history: Any = None,
    human: Any = None,
    show: Any = None,
    where: Any = None,
    first_row: int = 0,
) -> Columns:
    rows = _Rows(first_row)
    if where is not None:
        kept = rows.column("where", where)
        if not pd.api.types.is_bool_dtype(kept) or kept.hasnans or not kept.any():
            raise SettingError("where", "should be true or false for each row, and true for some.")
        rows.kept = kept.to_numpy(bool)
    if isinstance(slices, pd.Series) and slices.name is not None:
        slices = {slices.name: slices}
    by_name = _by_name("groups", groups) if isinstance(groups, Mapping) else {"groups": groups}
    if len(by_name) > 2:
        raise SettingError("groups", f"has {len(by_name)} columns. Give one, or two that cross.")
    if pair is not None and not (isinstance(pair, tuple | list) and len(pair) == 2):
        raise SettingError("pair", "needs two columns: each row's first member, and its second.")
    found = Columns(
        rows.column("y", y),
        {name: rows.table(name, each) for name, each in _by_name("models", models).items()},
        {name: rows.bounds(name, each) for name, each in _by_name("interval", interval).items()},
        [rows.column(name, each) for name, each in by_name.items() if each is not None],
        rows.column("time", time),
        rows.column("weights", weights),
        {name: rows.column(name, each) for name, each in _by_name("slices", slices).items()},
        rows.column("site", sites),
        rows.column("per", per),
        [rows.column("pair", each) for each in pair or ()],
        rows.column("query", query),
        rows.column("event", event),
        rows.column("origin", origin),
        rows.column("series", series),
        history,
    )
    if human is not None or show is not None:
        found = replace(found, labelling=_labelling(rows, found, human, show))
    if not 0 < len(found.models) <= limits.CANDIDATES:
        raise SettingError("models", f"has {len(found.models)}. Give 1 to {limits.CANDIDATES}.")
    for name in sorted(found.bounds.keys() - found.models.keys()):
        raise SettingError(
            "interval", f"no model is called `{name}`. {nearest(name, found.models)}"
        )
    return found


def _labelling(rows: "_Rows", found: Columns, human: Any, show: Any) -> Labelling:
    """`human` is each model's scores, or a filled sheet. Items are named by their position."""
    items = pd.Series(next(iter(found.models.values())).index).astype(TEXT)
    shown = {
        name: rows.column(name, each).rename("output").to_frame()
        for name, each in _by_name("show", show).items()
    }
    if isinstance(human, str | PathLike):
        return Labelling(items, sheet=read_sheet(str(human)), texts=shown)
    if (
        human is not None
        and len(found.models) == 1
        and not isinstance(human, Mapping | pd.DataFrame)
    ):
        human = dict.fromkeys(found.models, human)
    scores = {name: rows.column(name, each) for name, each in _by_name("human", human).items()}
    return Labelling(items, scores, texts=shown)


def _by_name(key: str, given: Any) -> dict[str, Any]:
    if given is None:
        return {}
    if not isinstance(given, Mapping | pd.DataFrame):
        raise SettingError(key, 'should map names to arrays, as in `{"new": values}`.')
    named = {str(name).strip(): values for name, values in given.items()}
    if len(named) < len(list(given)) or "" in named or any(v is None for v in named.values()):
        raise SettingError(key, "needs a name of its own and an array for each entry.")
    return named


def _are_long_ids(values: Iterable[Any]) -> bool:
    """Beside a blank, pandas would round these to floats."""
    return any(isinstance(each, Integral) and abs(int(each)) >= 2**53 for each in values)


class _Rows:
    """Holds each array against those that came before it."""

    def __init__(self, first_row: int) -> None:
        self._first_row = first_row
        self.kept: Any = slice(None)
        self._length: tuple[str, int] | None = None
        self._labelled: tuple[str, pd.Index] | None = None

    def table(self, name: str, values: Any) -> pd.DataFrame:
        if isinstance(values, pd.Series | pd.DataFrame):
            self._refuse_other_order(name, values.index)
        elif hasattr(values, "columns") and hasattr(values, "to_pandas"):
            values = values.to_pandas()  # as an array it would lose the names of its classes
        if isinstance(values, list | tuple) and any(each is None for each in values):
            values = pd.Series(values, dtype=object) if _are_long_ids(values) else values
        try:
            table = pd.DataFrame(
                values if isinstance(values, _KEPT) else np.asarray(values), copy=False
            )
        except (TypeError, ValueError, RuntimeError):
            raise DataError(f"`{name}` is no array. Give one with a value a row.") from None
        if table.empty:
            raise DataError(f"`{name}` has no rows. Check how it was selected.")
        if not all(map(pd.api.types.is_scalar, table.iloc[0])):
            raise DataError(f"`{name}` holds several values in a cell. Give a column for each.")
        first, rows = self._length = self._length or (name, len(table))
        if len(table) != rows:
            raise DataError(
                f"`{name}` has {counted(len(table), 'row')} and `{first}` has {rows:,}. "
                "Give the same rows, in the same order."
            )
        return table.set_axis(pd.RangeIndex(self._first_row, self._first_row + rows))[self.kept]

    def column(self, name: str, values: Any) -> Any:
        if values is None:
            return None
        table = self.table(name, values)
        if table.shape[1] != 1:
            raise DataError(f"`{name}` has {table.shape[1]} columns. Give one.")
        column = table.iloc[:, 0]
        return column if isinstance(column.name, str) else column.rename(name)

    def bounds(self, name: str, values: Any) -> pd.DataFrame:
        what = f"interval of {name}"
        if isinstance(values, tuple | list) and len(values) == 2:
            return pd.concat([self.column(what, end) for end in values], axis=1)
        table = self.table(what, values)
        if table.shape[1] != 2:
            raise SettingError("interval", f"give `{name}` a pair of arrays: (low, high).")
        return table

    def _refuse_other_order(self, name: str, index: pd.Index) -> None:
        """pandas would match these by label, and scikit-learn by position."""
        first, labels = self._labelled = self._labelled or (name, index)
        if index.equals(labels) or len(index) != len(labels):
            return
        if index.is_unique and index.nlevels == labels.nlevels and index.isin(labels).all():
            raise DataError(
                f"`{name}` and `{first}` have the same index in different orders. Put them in one "
                "order with `.reindex`, or pass `.to_numpy()` if they already match by position."
            )
