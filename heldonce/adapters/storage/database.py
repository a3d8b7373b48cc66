"""The team's PostgreSQL database, which holds the shared ledger and a copy of the stored files."""

import hashlib
import re
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from typing import Any

import sqlalchemy as sa

from heldonce.adapters.quiet import without_secrets
from heldonce.errors import HeldonceError, LockError, ProtocolError
from heldonce.waiting import ANSWER_SECONDS, waiting

VARIABLE = "HELDONCE_LEDGER_URL"
LEDGER = f"the ledger at {VARIABLE}"
SILENCE_SECONDS = 30

_held: ContextVar[tuple[sa.Connection, ...]] = ContextVar("held", default=())


def with_driver(url: str) -> str:
    """Accept `postgres://`, as hosts write it, and use the driver of our extra if it is there."""
    driver = "+psycopg" if find_spec("psycopg") and not find_spec("psycopg2") else ""
    return re.sub(r"^postgres(?:ql)?(?=://)", f"postgresql{driver}", url)


_unprepared: ContextVar[bool] = ContextVar("unprepared", default=False)


@sa.event.listens_for(sa.Engine, "do_connect")
def _before_connecting(dialect: Any, _record: Any, _args: Any, options: dict[str, Any]) -> None:
    if _unprepared.get() and dialect.driver == "psycopg":
        options["prepare_threshold"] = None


@contextmanager
def unprepared() -> Iterator[None]:
    """Connect without prepared statements, also where another library makes the engine.

    Behind a pooler, the next transaction may meet a server that lacks them, or has another's.
    """
    token = _unprepared.set(True)
    try:
        yield
    finally:
        _unprepared.reset(token)


def _parsed(url: str) -> sa.URL:
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        parsed = None
    # With a second @, the end of the password would be quoted as the name of a host.
    if (
        not parsed
        or parsed.get_backend_name() not in ("postgres", "postgresql")
        or url.count("@") > 1
    ):
        raise ProtocolError(
            f"{VARIABLE} is no PostgreSQL URL. Write postgresql://USER@HOST/DATABASE, and put the "
            "password in PGPASSWORD, or percent-encoded in the URL."
        )
    patient = {
        "connect_timeout": str(ANSWER_SECONDS),
        # Without these, a server that vanishes would be waited for until the system gives up.
        "keepalives_idle": "30",
        "keepalives_interval": "10",
        **parsed.query,
    }
    return parsed.set(drivername="postgresql+psycopg", query=patient)


@contextmanager
def transaction(url: str, *, snapshot: bool = False) -> Iterator[sa.Connection]:
    """With `snapshot`, all reads see one moment; without, each sees the latest commit."""
    parsed, level = _parsed(url), "REPEATABLE READ" if snapshot else "READ COMMITTED"
    try:
        engine = sa.create_engine(parsed, poolclass=sa.NullPool, isolation_level=level)
    except ImportError:
        raise HeldonceError(
            f"{VARIABLE} needs a driver. Install heldonce with its extra `postgres`."
        ) from None
    try:
        with waiting(LEDGER), unprepared():
            connection = engine.connect()
        _limit_silence(connection.connection.driver_connection)
        with connection, connection.begin():
            # The caller may work for minutes without a query, and must not lose its locks.
            connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            yield connection
    except sa.exc.DBAPIError as error:
        said = without_secrets(str(error.orig).strip().splitlines()[0])
        raise HeldonceError(
            f"The ledger at {VARIABLE} cannot be used: {said.rstrip('.')}. "
            "Nothing is lost. Run the same command again when it works."
        ) from None


def _limit_silence(driver: Any) -> None:
    """Give up on a server that holds the connection open and says nothing, as a frozen one does."""
    wait = driver.wait

    def watched(steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        ready, heard = None, time.monotonic()
        while True:
            try:
                ready = yield steps.send(ready)
            except StopIteration as done:
                return done.value
            if ready:
                heard = time.monotonic()
            elif time.monotonic() - heard > SILENCE_SECONDS:
                driver.pgconn.finish()
                raise driver.OperationalError(f"no answer came in {SILENCE_SECONDS} seconds")

    driver.wait = lambda steps, *rest, **keys: wait(watched(steps), *rest, **keys)


def take_lock(connection: sa.Connection, name: str) -> None:
    """Held until the transaction ends, which the death of this process also brings about."""
    key = int.from_bytes(hashlib.sha256(f"heldonce {name}".encode()).digest()[:8], signed=True)
    # Asking again and again tells a long wait for the lock from a server that has frozen.
    with waiting(f"another run to release the lock `{name}`"):
        pause = 0.02
        while not connection.scalar(sa.select(sa.func.pg_try_advisory_xact_lock(key))):
            time.sleep(pause := min(2 * pause, 0.5))


@contextmanager
def holding(url: str, name: str) -> Iterator[None]:
    """Hold a lock while other transactions, and other services, do the work."""
    working = False
    try:
        with transaction(url) as connection:
            take_lock(connection, name)
            token, working = _held.set((*_held.get(), connection)), True
            try:
                yield
            except Exception:
                # Whatever else failed, a lost lock means that all the work must start anew.
                _require_alive(connection)
                raise
            finally:
                _held.reset(token)
            working = False
    except HeldonceError as error:
        if working:
            raise
        raise LockError(str(error)) from None


def require_locks() -> None:
    """Refuse to go on if a restart or a pooler has ended a connection that held a lock."""
    for connection in _held.get():
        _require_alive(connection)


def _require_alive(connection: sa.Connection) -> None:
    try:
        with waiting(LEDGER):
            connection.exec_driver_sql("SELECT 1")
    except sa.exc.SQLAlchemyError:
        raise LockError(
            f"The ledger at {VARIABLE} dropped the connection that held this run's lock, so the "
            "run stopped. Nothing is lost. Run the same command again."
        ) from None


def create_tables(url: str, tables: sa.MetaData) -> None:
    """In a transaction of its own, so that no longer one keeps others from the new tables."""
    with transaction(url) as connection:
        if not tables.tables.keys() <= set(sa.inspect(connection).get_table_names()):
            take_lock(connection, "tables")
            tables.create_all(connection)
