"""The team's PostgreSQL database, which holds the shared ledger and a copy of the stored files."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from heldonce.adapters.quiet import without_secrets
from heldonce.errors import HeldonceError, ProtocolError

VARIABLE = "HELDONCE_LEDGER_URL"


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
    patient = {"connect_timeout": "10"} | dict(parsed.query)
    return parsed.set(drivername="postgresql+psycopg", query=patient)


@contextmanager
def transaction(url: str, *, snapshot: bool = False) -> Iterator[sa.Connection]:
    """With `snapshot`, all reads see one moment; without, each sees the latest commit."""
    parsed, level = _parsed(url), "REPEATABLE READ" if snapshot else "READ COMMITTED"
    try:
        # Behind a pooler, the next transaction may meet a server without our prepared statements.
        engine = sa.create_engine(
            parsed,
            poolclass=sa.NullPool,
            isolation_level=level,
            connect_args={"prepare_threshold": None},
        )
    except ImportError:
        raise HeldonceError(
            f"{VARIABLE} needs a driver. Install heldonce with its extra `postgres`."
        ) from None
    try:
        with engine.begin() as connection:
            yield connection
    except sa.exc.DBAPIError as error:
        said = without_secrets(str(error.orig).strip().splitlines()[0])
        raise HeldonceError(
            f"The ledger at {VARIABLE} cannot be used: {said}\nNothing is lost. Run the same "
            "command again when it works."
        ) from None


def take_lock(connection: sa.Connection, name: str) -> None:
    """Held until the transaction ends, which the death of this process also brings about."""
    key = int.from_bytes(hashlib.sha256(f"heldonce {name}".encode()).digest()[:8], signed=True)
    # The holder may work for minutes without a query, and must not lose the lock meanwhile.
    connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
    connection.execute(sa.select(sa.func.pg_advisory_xact_lock(key)))


def create_tables(url: str, tables: sa.MetaData) -> None:
    """In a transaction of its own, so that no longer one keeps others from the new tables."""
    with transaction(url) as connection:
        if not tables.tables.keys() <= set(sa.inspect(connection).get_table_names()):
            take_lock(connection, "tables")
            tables.create_all(connection)
