"""Reaching MLflow: the user's server, or a SQLite store inside ours."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from heldonce.adapters.quiet import framework, hushed, without_secrets
from heldonce.adapters.store import Store
from heldonce.errors import HeldonceError

# Where MLflow's database holds absolute artifact locations.
_LOCATIONS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}


def users_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def tracking_uri(store: Store) -> str:
    return users_uri() or _sqlite(store.root / "mlflow" / "mlflow.db")


def _sqlite(path: Path) -> str:
    return "sqlite:///" + re.sub("[%?]", lambda found: quote(found[0]), str(path))


def artifact_root(store: Store) -> str:
    return (store.root / "mlflow" / "artifacts").as_uri()


@contextmanager
def mlflow_client(store: Store) -> Iterator[Any]:
    uri, mlflow = tracking_uri(store), framework("mlflow")
    try:
        with hushed("mlflow", "alembic", "urllib3"):
            if not users_uri():
                _prepare(store)
            yield mlflow.MlflowClient(uri, os.environ.get("MLFLOW_REGISTRY_URI") or uri)
    except HeldonceError:
        raise
    except Exception as error:
        said = " ".join(without_secrets(str(error)).split())[:300]
        raise HeldonceError(
            f"MLflow at {without_secrets(uri)} failed: {said}\nNothing is lost. Run the same "
            "command again when it works."
        ) from None


def finished_run(store: Store, tag: str, value: str) -> str | None:
    """Find a finished run of the embedded store by a tag, without the seconds of loading MLflow."""
    folder = store.root / "mlflow"
    database, location = folder / "mlflow.db", folder / "location"
    if users_uri() or not database.exists() or not location.exists():
        return None
    if location.read_text() != artifact_root(store):
        return None
    query = (
        "SELECT run_uuid FROM runs JOIN tags USING (run_uuid) WHERE key = ? AND value = ? "
        "AND status = 'FINISHED' AND lifecycle_stage = 'active'"
    )
    with suppress(sqlite3.Error), closing(sqlite3.connect(database, timeout=60)) as connection:
        return next((run_id for (run_id,) in connection.execute(query, (tag, value))), None)
    return None


def _prepare(store: Store) -> None:
    folder = store.create().folder("mlflow")
    database, location = folder / "mlflow.db", folder / "location"
    with store.lock("mlflow"):
        if not database.exists():
            # MLflow's first migration can neither be raced nor be resumed after a kill.
            with store.scratch() as scratch:
                framework("mlflow").MlflowClient(
                    _sqlite(scratch / "mlflow.db")
                ).search_experiments()
                (scratch / "mlflow.db").replace(database)
        before = location.read_text() if location.exists() else None
        if before != artifact_root(store):
            if before:
                _relocate(database, before, artifact_root(store))
            store.write(location, artifact_root(store).encode())


def _relocate(database: Path, before: str, after: str) -> None:
    """After the store was moved or copied."""
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        for table, column in _LOCATIONS.items():
            connection.execute(
                f"UPDATE {table} SET {column} = :after || substr({column}, length(:before) + 1) "
                f"WHERE substr({column}, 1, length(:before)) = :before",
                {"before": before, "after": after},
            )


def move_experiment(store: Store, experiment_id: str, location: str) -> None:
    """Set where an experiment's further runs keep their artifacts. MLflow has no call for it."""
    database = store.root / "mlflow" / "mlflow.db"
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        connection.execute(
            "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?",
            (location, int(experiment_id)),
        )
