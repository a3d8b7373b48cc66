"""Reaching MLflow: the user's server, or a SQLite store inside ours."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import sqlalchemy as sa

from heldonce.adapters.quiet import framework, hushed, without_secrets
from heldonce.adapters.storage.database import require_locks, unprepared, with_driver
from heldonce.adapters.storage.store import Store
from heldonce.errors import HeldonceError
from heldonce.waiting import answer_of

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


def registry_uri(store: Store) -> str:
    """Beside Databricks' tracking, MLflow's own default is its Unity Catalog."""
    beside = re.sub(r"^databricks(?=$|://)", "databricks-uc", tracking_uri(store))
    return os.environ.get("MLFLOW_REGISTRY_URI") or beside


def mlflow_name(store: Store, *, registry: bool = False) -> str:
    if registry and registry_uri(store) != tracking_uri(store):
        return f"MLflow's registry at {without_secrets(registry_uri(store))}"
    return f"MLflow at {without_secrets(tracking_uri(store))}"


def artifacts_name(store: Store, place: str) -> str:
    """Name where a run's files go: to the server, or past it."""
    if place.startswith("mlflow-artifacts:") or not users_uri():
        return mlflow_name(store)
    return f"MLflow's artifact store at {without_secrets(place)}"


@contextmanager
def mlflow_client(store: Store, *, registry: bool = False) -> Iterator[Any]:
    """With `registry`, a fault is put down to the model registry, which may be another server."""
    mlflow, uris = framework("mlflow"), (tracking_uri(store), registry_uri(store))
    require_locks()
    with (
        blamed_on(mlflow_name(store, registry=registry)),
        hushed("mlflow", "alembic", "urllib3", "botocore"),
        unprepared(),
    ):
        if not users_uri():
            _prepare(store)
        _require_database(mlflow_name(store), uris[0])
        if registry:
            _require_database(mlflow_name(store, registry=True), uris[1])
        yield mlflow.MlflowClient(*map(with_driver, uris))


@contextmanager
def blamed_on(service: str) -> Iterator[None]:
    """Turn whatever MLflow or its storage raises into one line that names the service."""
    try:
        yield
    except HeldonceError:
        raise
    except Exception as error:
        said = " ".join(without_secrets(str(getattr(error, "orig", error))).split())
        if re.search(r"error code 40[13]\b|^(UNAUTHENTICATED|PERMISSION_DENIED)", said):
            raise HeldonceError(
                f"{service} refused the login, or its rights. Check MLFLOW_TRACKING_USERNAME and "
                "MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN."
            ) from None
        if cause := re.search(r"\[Errno -?\d+\] ([\w ]+)[\"']\)", said):
            said = cause[1]  # the rest is the HTTP library's account of its retries
        if isinstance(error, ImportError) and "boto" in said:
            said += ". Install heldonce with its extra `s3`"
        raise HeldonceError(
            f"{service} failed: {said[:300].rstrip('.')}. Nothing is lost. Run the same command "
            "again when it works."
        ) from None


def _require_database(service: str, uri: str) -> None:
    """MLflow would try a database that is down, or a wrong password, for two minutes."""
    if re.match(r"(postgres|mysql|mssql)[\w+]*://", uri):
        engine = sa.create_engine(with_driver(uri), poolclass=sa.NullPool)
        with blamed_on(service):
            answer_of(service, lambda: engine.connect().close())


def ask_embedded(store: Store, query: str, *values: str) -> list[Any] | None:
    """Query the embedded store without the seconds of loading MLflow. None if it cannot answer."""
    folder = store.root / "mlflow"
    database, location = folder / "mlflow.db", folder / "location"
    if users_uri() or not database.exists() or not location.exists():
        return None
    if location.read_text() != artifact_root(store):
        return None
    with suppress(sqlite3.Error), closing(sqlite3.connect(database, timeout=60)) as connection:
        return connection.execute(query, values).fetchall()
    return None


def finished_run(store: Store, tag: str, value: str) -> str | None:
    """Find a finished run of the embedded store by a tag."""
    query = (
        "SELECT run_uuid FROM runs JOIN tags USING (run_uuid) WHERE key = ? AND value = ? "
        "AND status = 'FINISHED' AND lifecycle_stage = 'active'"
    )
    return next((run_id for (run_id,) in ask_embedded(store, query, tag, value) or ()), None)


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
