"""The ledger: the authority on which splits were frozen and which holdouts were looked at."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields, replace
from types import UnionType
from typing import Any, ClassVar, TypeVar, get_args, get_origin

import sqlalchemy as sa

from heldonce.adapters.storage.database import (
    create_tables,
    holding,
    require_locks,
    take_lock,
    transaction,
)
from heldonce.adapters.storage.store import FORMAT, Store
from heldonce.errors import HeldonceError
from heldonce.waiting import waiting

_tables = sa.MetaData()


_TYPES = {str: sa.Text, int: sa.Integer, float: sa.Double, bool: sa.Boolean, dict: sa.JSON}


class Row:
    """A record whose fields are the columns of a table."""

    table: ClassVar[sa.Table]
    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls, table: str) -> None:
        def column(name: str, hint: Any) -> sa.Column[Any]:
            kind = get_args(hint)[0] if isinstance(hint, UnionType) else hint
            return sa.Column(name, _TYPES[get_origin(kind) or kind])

        columns = (column(*each) for each in inspect.get_annotations(cls).items())
        number = sa.Column("number", sa.Integer, primary_key=True)
        cls.table = sa.Table(f"heldonce_{table}", _tables, number, *columns)


@dataclass(frozen=True)
class FrozenSplit(Row, table="splits"):
    id: str
    name: str
    created_at: str
    rule: dict[str, Any]
    counts: dict[str, int]
    fingerprint: str
    resplit: str | None


@dataclass(frozen=True)
class Attempt(Row, table="attempts"):
    """A protocol that was developed on a split."""

    split: str
    name: str
    created_at: str
    protocol: str


@dataclass(frozen=True)
class Look(Row, table="looks"):
    """`claim` refers to all that was pinned before the labels were read; `result` follows."""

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
class Pin(Row, table="pins"):
    """The version of a fitted model that a protocol first used."""

    protocol: str
    uri: str
    version: str
    model: str


@dataclass(frozen=True)
class WindowRecord(Row, table="windows"):
    """One state of a monitored window. The latest counts, and the earlier ones are kept."""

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
class Event(Row, table="events"):
    """Something that happened to the series, the look or the study whose id is the `watch`."""

    watch: str
    kind: str
    step: int
    created_at: str
    detail: dict[str, Any] | None = None


@dataclass(frozen=True)
class StudyRecord(Row, table="studies"):
    """A study's identity, and the state of its monitor.

    `former` is how formats 1 and 2 knew it, which the ids of its series were made from. `notify`
    names the variable with its webhook, for a run that cannot read the protocol. `watched_at` is
    the time as of which it was last monitored.
    """

    id: str
    name: str
    created_at: str
    task: str
    target: str
    former: dict[str, Any] | None = None
    notify: str | None = None
    running_since: str | None = None
    watched_at: str | None = None


@dataclass(frozen=True)
class Service(Row, table="services"):
    """A model that entered service. A study's last record is the one that serves.

    `look` has its reference, and `artifact` names it among that look's models. `previous` is the
    record that a rollback returns to. While `moving`, the `alias` may still be at `replaces`.
    """

    id: str
    study: str
    created_at: str
    why: str
    model: str
    look: str | None
    artifact: str | None
    previous: str | None = None
    reason: str | None = None
    alias: str | None = None
    version: str | None = None
    replaces: str | None = None
    moving: bool = False


@dataclass(frozen=True)
class IncidentRecord(Row, table="incidents"):
    id: str
    study: str
    stands: bool
    incident: dict[str, Any]


@dataclass(frozen=True)
class Message(Row, table="outbox"):
    """A change, written with what it changes and sent afterwards.

    `post` is `due`, `sent`, or `unasked` where the study had no webhook. `emit` says that Prefect
    has yet to hear of it. `incident` is as it stood after the change, or else a step of `maintain`.
    """

    id: str
    study: str
    created_at: str
    change: str
    incident: dict[str, Any]
    post: str
    emit: bool
    not_before: str | None = None


@dataclass(frozen=True)
class Format(Row, table="formats"):
    """A shared ledger meets many versions of heldonce, and no one store's folder speaks for it."""

    format: int


Record = TypeVar("Record", bound=Row)


class Ledger:
    def __init__(self, connection: sa.Connection | None) -> None:
        self._connection = connection

    def all(self, kind: type[Record], /, **wanted: object) -> list[Record]:
        """Oldest first."""
        if self._connection is None or not sa.inspect(self._connection).has_table(kind.table.name):
            return []
        columns = (kind.table.c[field.name] for field in fields(kind))
        query = sa.select(*columns).filter_by(**wanted).order_by(kind.table.c.number)
        return [kind(*row) for row in self._connection.execute(query)]

    def owned_by(self, study: StudyRecord) -> set[str]:
        """Return the ids of a study's splits, looks and series of a log."""
        return {e.watch for e in self.all(Event, kind="owns") if e.detail == {"study": study.id}}

    def latest_windows(self, **wanted: str | int) -> list[WindowRecord]:
        """Return the last record of each step, in the order of the steps."""
        return self._latest(WindowRecord, wanted, of_each="step", order="step")

    def latest_events(self, kind: str) -> list[Event]:
        """Return the last event of this kind for each `watch`, oldest first."""
        return self._latest(Event, {"kind": kind}, of_each="watch", order="number")

    def _latest(
        self, kind: type[Record], wanted: dict[str, Any], *, of_each: str, order: str
    ) -> list[Record]:
        table = kind.table
        if self._connection is None or not sa.inspect(self._connection).has_table(table.name):
            return []
        last = sa.select(sa.func.max(table.c.number)).filter_by(**wanted).group_by(table.c[of_each])
        query = sa.select(*(table.c[field.name] for field in fields(kind)))
        query = query.where(table.c.number.in_(last.correlate(None))).order_by(table.c[order])
        return [kind(*row) for row in self._connection.execute(query)]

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

    def update(self, record: Record, /, **changes: Any) -> Record:
        """Change some fields of a record that has an `id`."""
        assert self._connection is not None
        own = record.table.c.id == vars(record)["id"]
        self._connection.execute(record.table.update().where(own).values(changes))
        return replace(record, **changes)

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
