"""The ledger: the authority on which splits were frozen and which holdouts were looked at."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields
from typing import Any, ClassVar, TypeVar

import sqlalchemy as sa

from heldonce.adapters.database import create_tables, holding, require_locks, take_lock, transaction
from heldonce.adapters.store import FORMAT, Store
from heldonce.errors import HeldonceError
from heldonce.waiting import waiting

_tables = sa.MetaData()


def _table(name: str, /, **columns: Any) -> sa.Table:
    made = (sa.Column(key, kind) for key, kind in columns.items())
    return sa.Table(
        f"heldonce_{name}", _tables, sa.Column("number", sa.Integer, primary_key=True), *made
    )


@dataclass(frozen=True)
class FrozenSplit:
    table: ClassVar = _table(
        "splits",
        id=sa.Text,
        name=sa.Text,
        created_at=sa.Text,
        rule=sa.JSON,
        counts=sa.JSON,
        fingerprint=sa.Text,
        resplit=sa.Text,
    )
    id: str
    name: str
    created_at: str
    rule: dict[str, Any]
    counts: dict[str, int]
    fingerprint: str
    resplit: str | None


@dataclass(frozen=True)
class Attempt:
    """A protocol that was developed on a split."""

    table: ClassVar = _table(
        "attempts", split=sa.Text, name=sa.Text, created_at=sa.Text, protocol=sa.Text
    )
    split: str
    name: str
    created_at: str
    protocol: str


@dataclass(frozen=True)
class Look:
    """`claim` refers to all that was pinned before the labels were read; `result` follows."""

    table: ClassVar = _table(
        "looks",
        id=sa.Text,
        split=sa.Text,
        name=sa.Text,
        created_at=sa.Text,
        protocol=sa.Text,
        data=sa.Text,
        spec=sa.JSON,
        claim=sa.Text,
        result=sa.Text,
    )
    id: str
    split: str
    name: str
    created_at: str
    protocol: str
    data: str
    spec: dict[str, Any]
    claim: str
    result: str | None = None


@dataclass(frozen=True)
class Pin:
    """The version of a fitted model that a protocol first used."""

    table: ClassVar = _table("pins", protocol=sa.Text, uri=sa.Text, version=sa.Text, model=sa.Text)
    protocol: str
    uri: str
    version: str
    model: str


@dataclass(frozen=True)
class WindowRecord:
    """One state of a monitored window. The latest counts, and the earlier ones are kept."""

    table: ClassVar = _table(
        "windows",
        look=sa.Text,
        watch=sa.Text,
        step=sa.Integer,
        created_at=sa.Text,
        begins=sa.Double,
        rows=sa.Text,
        content=sa.Text,
        state=sa.Text,
        window=sa.JSON,
        summary=sa.JSON,
        scored_rows=sa.Text,
    )
    look: str
    watch: str
    step: int
    created_at: str
    begins: float | None
    rows: str
    content: str
    state: str
    window: dict[str, Any]
    summary: dict[str, Any] | None = None
    scored_rows: str | None = None


@dataclass(frozen=True)
class Event:
    """For a monitored series: a horizon `renewed` from a step, an alarm `emitted` or `posted`,
    a `page` written, a log's `reference` kept. For a look, whose id is then the `watch`: its
    `owner`, an `extra_set` that it scored, and that it was `promoted`. A split has an `owner`."""

    table: ClassVar = _table(
        "events", watch=sa.Text, kind=sa.Text, step=sa.Integer, created_at=sa.Text, detail=sa.JSON
    )
    watch: str
    kind: str
    step: int
    created_at: str
    detail: dict[str, Any] | None = None


@dataclass(frozen=True)
class Format:
    """A shared ledger meets many versions of heldonce, and no one store's folder speaks for it."""

    table: ClassVar = _table("formats", format=sa.Integer)
    format: int


Record = TypeVar("Record", Format, FrozenSplit, Attempt, Look, Pin, WindowRecord, Event)


class Ledger:
    def __init__(self, connection: sa.Connection | None) -> None:
        self._connection = connection

    def all(self, kind: type[Record], /, **wanted: str | int) -> list[Record]:
        """Oldest first."""
        if self._connection is None or not sa.inspect(self._connection).has_table(kind.table.name):
            return []
        columns = (kind.table.c[field.name] for field in fields(kind))
        query = sa.select(*columns).filter_by(**wanted).order_by(kind.table.c.number)
        return [kind(*row) for row in self._connection.execute(query)]

    def latest_windows(self, **wanted: str | int) -> list[WindowRecord]:
        """Return the last record of each step, in the order of the steps."""
        table = WindowRecord.table
        if self._connection is None or not sa.inspect(self._connection).has_table(table.name):
            return []
        last = sa.select(sa.func.max(table.c.number)).filter_by(**wanted).group_by(table.c.step)
        query = sa.select(*(table.c[field.name] for field in fields(WindowRecord)))
        query = query.where(table.c.number.in_(last.correlate(None))).order_by(table.c.step)
        return [WindowRecord(*row) for row in self._connection.execute(query)]

    def window_states(self, watch: str) -> list[tuple[int, str, bool]]:
        """Return the step and state of every record, oldest first, and whether it was scored."""
        columns = WindowRecord.table.c
        if self._connection is None:
            return []
        query = sa.select(columns.step, columns.state, columns.scored_rows.is_not(None))
        query = query.where(columns.watch == watch).order_by(columns.number)
        return [
            (step, state, bool(scored)) for step, state, scored in self._connection.execute(query)
        ]

    def add(self, record: Record) -> Record:
        assert self._connection is not None
        self._connection.execute(record.table.insert().values(asdict(record)))
        return record

    def finish(self, look: Look, result: str) -> bool:
        """False if another process finished the look first."""
        assert self._connection is not None
        open_claim = (Look.table.c.id == look.id) & Look.table.c.result.is_(None)
        update = Look.table.update().where(open_claim).values(result=result)
        return self._connection.execute(update).rowcount == 1


@contextmanager
def reading(store: Store) -> Iterator[Ledger]:
    """Creates nothing: a ledger that does not exist is empty."""
    if store.shared:
        with transaction(store.shared, snapshot=True) as connection:
            yield _checked(Ledger(connection))
    elif (store.root / "ledger.db").exists():
        with _connected(store, "BEGIN") as connection:
            yield Ledger(connection)
    else:
        yield Ledger(None)


@contextmanager
def writing(store: Store) -> Iterator[Ledger]:
    """One transaction, with no other writer from its first read to its end."""
    if store.shared:
        create_tables(store.shared, _tables)
        with transaction(store.shared) as connection:
            take_lock(connection, "ledger")
            book = _checked(Ledger(connection))
            if Format(FORMAT) not in book.all(Format):
                book.add(Format(FORMAT))
            yield book
            require_locks()
    else:
        with _connected(store.create(), "BEGIN IMMEDIATE") as connection:
            _tables.create_all(connection)
            yield Ledger(connection)


@contextmanager
def exclusive(store: Store, name: str) -> Iterator[None]:
    """Keeps out whoever else uses this ledger and asks for the same name, on any machine."""
    if store.shared:
        with holding(store.shared, name):
            yield
    else:
        with waiting(f"another run to release the lock `{name}`"):
            held = store.lock(name).acquire()
        with held:
            yield


def _checked(book: Ledger) -> Ledger:
    if (found := max((each.format for each in book.all(Format)), default=FORMAT)) > FORMAT:
        raise HeldonceError(
            f"The shared ledger has format {found}, and this heldonce reads up to format {FORMAT}. "
            "Upgrade heldonce; the ledger was not changed."
        )
    return book


@contextmanager
def _connected(store: Store, begin: str) -> Iterator[sa.Connection]:
    url = sa.URL.create("sqlite", database=str(store.root / "ledger.db"))
    arguments = {"timeout": 600, "isolation_level": None}
    engine = sa.create_engine(url, poolclass=sa.NullPool, connect_args=arguments)
    try:
        with engine.begin() as connection:
            connection.exec_driver_sql(begin)
            yield connection
    except sa.exc.DBAPIError as error:
        raise HeldonceError(
            f"The ledger in {store.root} cannot be used: {error.orig}. Check the disk's space and "
            "permissions, and run the same command again."
        ) from None
