"""Reading a protocol's tables: `data`, and those beside it, each of which must fit it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pandas as pd

from heldonce.adapters.sources.tables import read_table, with_keys_of
from heldonce.adapters.storage.store import Store
from heldonce.core.dataset import reading_of, require_columns
from heldonce.core.tables.cells import Reading, appended, tidy
from heldonce.core.tables.table import Table
from heldonce.errors import DataError, Key, NoRowsError, SettingError, nearest
from heldonce.protocols.protocol import Protocol, frame_of, origin_of
from heldonce.protocols.schema import Source
from heldonce.study.request import Request


def read_data(request: Request) -> Table:
    """Read `data`, followed by the holdout's own file if there is one."""
    protocol, source = request.protocol, request.protocol.data
    if not protocol.candidates:
        raise SettingError(
            "candidates", "is required. This protocol only watches a log: run `heldonce monitor`."
        )
    if (frame := frame_of(protocol) if request.frame is None else request.frame) is not None:
        if not isinstance(frame, pd.DataFrame):
            raise DataError(f"`data` is a {type(frame).__name__}. Pass a pandas DataFrame.")
        options: Any = {"missing": source.missing, "decimal": source.decimal} if source else {}
        table = tidy(frame, reading_of(protocol), **options)
    elif source is None:
        raise SettingError("data", "is required. Name a file, or pass `data=` in Python.")
    else:
        table = read_table(source, origin_of(protocol).folder, reading_of(protocol))
    return _with_holdout_file(protocol, table) if protocol.split_by == "file" else table


def _with_holdout_file(protocol: Protocol, table: Table) -> Table:
    key, keys = "split.holdout", protocol.split.holdout.model_dump(exclude_unset=True)
    require_columns(protocol, table.cells)
    with _under(key):
        source = with_keys_of(Source(**keys), protocol.data, origin_of(protocol).folder)
    held = read_like(protocol, key, source, table)
    with _under(key):
        return replace(appended(table, held, reading_of(protocol)), held=len(held))


def read_like(protocol: Protocol, key: Key | str, source: Source, like: Table) -> Table:
    """Read further labelled rows, in the columns and dtypes of `like`."""
    reading = replace(reading_of(protocol, like), needed=tuple(like.columns))
    table = read_source(protocol, key, source, reading)
    if table is None:
        raise SettingError(key, "has no rows. Correct the file or the query.")
    optional = (*reading.ignored, protocol.split.column)
    needed = [name for name in like.columns if name not in optional]
    require_named(key, table.cells, needed)
    # A label or an id is judged by its cells, and need not take the first table's dtype.
    measured = [name for name in needed if name not in (*reading.labels, *reading.keys)]
    _require_numbers(key, table, like, measured)
    with _under(key):
        return table.select(n for n in like.columns if n in table.columns).like(like, measured)


def read_source(
    protocol: Protocol,
    key: Key | str,
    source: Source,
    reading: Reading,
    frame: pd.DataFrame | None = None,
    store: Store | None = None,
    unfinished: dict[str, int] | None = None,
) -> Table | None:
    """None while there are no rows."""
    try:
        with _under(key):
            if frame is not None:
                return tidy(frame, reading, missing=source.missing, decimal=source.decimal)
            return read_table(source, origin_of(protocol).folder, reading, store, unfinished)
    except NoRowsError:
        return None


@contextmanager
def _under(key: Key | str) -> Iterator[None]:
    """The reader speaks of `data`, and this source's keys are under another."""
    path = tuple(key.split(".")) if isinstance(key, str) else key
    key = ".".join(map(str, path))
    try:
        yield
    except SettingError as fault:
        raise SettingError((*path, *fault.key[1:]), fault.problem) from None
    except DataError as error:
        raise type(error)(f"{key}: {error}".replace("`data.", f"`{key}.")) from None


def require_named(key: Key | str, table: pd.DataFrame, names: Iterable[str]) -> None:
    for name in names:
        if name not in table:
            raise SettingError(key, f"has no column `{name}`. {nearest(name, table.columns)}")


def _require_numbers(key: Key | str, table: Table, like: Table, names: Iterable[str]) -> None:
    for name in names:
        if like.columns[name].plain().holds_text or like.cells[name].isna().all():
            continue
        if table.cells[name].dtype.kind == "O":
            raise SettingError(key, f"`{name}` holds text there, and none in `data`. Correct it.")


def read_deployment(
    protocol: Protocol, like: Table, features: Sequence[str]
) -> pd.DataFrame | None:
    key = "contract.deployment"
    if (source := protocol.contract.deployment) is None:
        return None
    wanted = (*features, *filter(None, (protocol.columns.group, protocol.columns.time)))
    reading = replace(reading_of(protocol, like), needed=wanted, only=wanted)
    table = read_source(protocol, key, source, reading)
    if table is None:
        raise SettingError(key, "has no rows. Give a sample of what the model will meet.")
    require_named(key, table.cells, features)
    _require_numbers(key, table, like, features)
    # A code with a letter in it has no place among the numbers that the check compares.
    coded = [name for name in features if like.cells[name].dtype.kind in "if"]
    return table.cells.assign(**{n: pd.to_numeric(table.cells[n], errors="coerce") for n in coded})
