"""The rows of an SQL query. The database's URL stays out of every message and traceback."""

import os
import re
from collections.abc import Iterator
from urllib.parse import quote

import pandas as pd

from heldonce.errors import DataError, HeldonceError, SettingError
from heldonce.waiting import answer_of, waiting

_BATCH = 50_000
_CAUSES = "Connection refused|authentication failed|Access denied|not known|timeout expired"


def read_query(sql: str, url_env: str) -> Iterator[pd.DataFrame]:
    """The result in batches, because rows as Python objects take many times the table's memory."""
    import sqlalchemy

    from heldonce.adapters.storage.database import with_driver

    if not os.environ.get(url_env, "").strip():
        # The value is not shown: it may be a URL that was pasted here by mistake.
        name = f"`{url_env}`" if url_env.isidentifier() else "of this name"
        raise SettingError(
            "data.url_env",
            f"No environment variable {name} is set. Set one to the database's SQLAlchemy URL, "
            "and give its name here.",
        )
    connected = read = down = False
    secrets = [os.environ[url_env].strip()]
    try:
        engine = sqlalchemy.create_engine(with_driver(secrets[0]), poolclass=sqlalchemy.NullPool)
        if password := engine.url.password:
            secrets += [password, quote(password, safe="")]
        with waiting(service := f"the database in `{url_env}`"):
            # A warehouse may take a minute to wake, and SQLite keeps to one thread.
            prompt = engine.name == "postgresql"
            connection = answer_of(service, engine.connect) if prompt else engine.connect()
        with connection:
            connected = True
            # Without parameters, a colon or a percent sign in the query is just that.
            result = connection.execution_options(no_parameters=True).exec_driver_sql(sql)
            for rows in result.partitions(_BATCH):
                yield pd.DataFrame(map(tuple, rows), columns=list(result.keys()), dtype=object)
            read = True
        return
    except HeldonceError:
        raise
    except ImportError as error:
        problem = f"The database in `{url_env}` needs the driver `{error.name}`. Install it."
    except Exception as error:
        if read:
            return  # the server ended an idle transaction, after it had sent every row
        # Drivers raise anything, and while connecting they quote parts of the URL.
        cause = re.search(_CAUSES, str(error))
        problem = (
            f"The database in `{url_env}` cannot be opened "
            f"({cause[0] if cause else type(error).__name__}). Check that the variable holds an "
            "SQLAlchemy URL, and that the database runs and accepts its user."
        )
        # A server that is down, or that refuses the login, is no fault of the protocol.
        down = bool(cause) and not connected
        if connected:
            said = str(getattr(error, "orig", error))
            for secret in secrets:
                said = said.replace(secret, "***")
            problem = f"The query failed: {said.strip().partition(chr(10))[0]}. Correct `data.sql`."
    # Raised out here, so that the driver's exception is not even its context.
    raise (HeldonceError if down else DataError)(problem)
