"""A user's rows in the store: their cells, and the given columns that differ from those."""

import pickle
from dataclasses import fields
from typing import Any

import pandas as pd
import pyarrow as pa

from heldonce.adapters.storage.formats import get_table, put_table
from heldonce.adapters.storage.store import Store
from heldonce.core.tables.column import Column
from heldonce.core.tables.table import Table


def put_rows(store: Store, name: str, table: Table) -> str:
    """The file holds the cells, and names a second one if the given view differs."""
    facts: dict[str, Any] = {"held": table.held, "doubts": table.doubts}
    facts["columns"] = [_described(table.columns[each]) for each in table.cells]
    if differing := table.differing():
        given = table.given[differing].reset_index(drop=True)
        pickled = [each for each in differing if not _survives(given[each])]
        given = given.assign(**{each: _pickled(given[each]) for each in pickled})
        facts["given"] = store.put(f"{name}_as_given.parquet", given.to_parquet)
        facts["pickled"] = pickled
    return put_table(store, name, table.cells, **facts)


def get_rows(store: Store, reference: str) -> Table:
    cells, facts = get_table(store, reference)
    if "columns" not in facts:
        return Table.of_cells(cells)
    given = cells
    if "given" in facts:
        stored = pd.read_parquet(store.verified(facts["given"]))
        for name in facts["pickled"]:
            stored[name] = _unpickled(stored[name].iloc[0])
        given = cells.assign(**dict(stored.items()))
    columns = {each["name"]: _column(each, given[each["name"]].dtype) for each in facts["columns"]}
    return Table(cells, given, columns, facts["doubts"], facts["held"])


def _column(described: dict[str, Any], dtype: Any) -> Column:
    words: dict[str, Any] = {
        key: tuple(each) for key, each in described.items() if isinstance(each, list)
    }
    return Column(dtype=dtype, **described | words)


def _described(column: Column) -> dict[str, Any]:
    found = {each.name: getattr(column, each.name) for each in fields(column)}
    del found["dtype"]
    return found if isinstance(column.header, str | int) else found | {"header": None}


def _survives(column: pd.Series) -> bool:
    """Tell whether Parquet gives a column back as it was. Mixed objects, for one, it does not."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return False  # it forgets unused categories, and those that are not text
    try:
        back = pa.Table.from_pandas(column.to_frame()).to_pandas()[column.name]
    except (pa.ArrowException, TypeError, ValueError, OverflowError):
        return False
    return bool(back.dtype == column.dtype and back.equals(column))


def _pickled(column: pd.Series) -> list[bytes | None]:
    """Put a column's values into its first cell, as plain lists, which any later pandas reads."""
    values, coding = column, None
    if isinstance(column.dtype, pd.CategoricalDtype):
        values, coding = column.cat.categories, (column.cat.codes.tolist(), column.cat.ordered)
    sparse = isinstance(values.dtype, pd.SparseDtype)  # its name does not hold its fill value
    packed = pickle.dumps((values.tolist(), values.dtype if sparse else str(values.dtype), coding))
    return [packed, *[None] * (len(column) - 1)]


def _unpickled(packed: bytes) -> pd.Series:
    listed, dtype, coding = pickle.loads(packed)
    values = pd.Series(listed, dtype=dtype)
    if coding is None:
        return values
    return pd.Series(pd.Categorical.from_codes(coding[0], pd.Index(values, dtype=dtype), coding[1]))
