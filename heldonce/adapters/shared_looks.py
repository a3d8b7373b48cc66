"""Looks that other ledgers logged to the same MLflow, as a second clone of a project does."""

import json
import shutil
import time
import zlib
from collections.abc import Collection, Iterable
from functools import partial
from typing import Any

from heldonce.adapters.ledger import FrozenSplit, Look
from heldonce.adapters.mlflow_store import artifacts_name, blamed_on, mlflow_client
from heldonce.adapters.quiet import without_secrets
from heldonce.adapters.store import Store
from heldonce.adapters.tracking import experiment_id, search
from heldonce.errors import HeldonceError
from heldonce.waiting import waiting

ARTIFACTS = "ledger"
# A run that has only just begun logs these files first.
LOGGING_SECONDS = 10


def column_tag(columns: Iterable[str]) -> dict[str, str]:
    """Lets a reader skip the looks at tables that have no column in common with its own."""
    return {"heldonce.columns": " ".join(sorted(_marks(columns))[:500])}


def _marks(columns: Iterable[str]) -> set[str]:
    return {f"{zlib.crc32(name.casefold().encode()):x}" for name in columns}


def foreign_looks(
    store: Store, name: str, known: Collection[str], columns: Iterable[str]
) -> list[tuple[FrozenSplit, Look]]:
    """Also shows that the result can be logged under `name`, before a look is spent on it."""
    ours, found = _marks(columns), []
    with mlflow_client(store) as client:
        experiment_id(client, store, name)
        for run in search(client, "tags.`heldonce.columns` != ''", deleted=True):
            tags = run.data.tags
            if tags["heldonce.id"] in known or not ours & set(tags["heldonce.columns"].split()):
                continue
            files = artifacts_name(store, run.info.artifact_uri)
            with blamed_on(files), store.scratch() as scratch:
                _require_record(client, run)
                fetch = partial(client.download_artifacts, run.info.run_id, dst_path=str(scratch))
                with open(fetch(f"{ARTIFACTS}/entry.json"), encoding="utf-8") as file:
                    entry = json.load(file)
                split, look = FrozenSplit(**entry["split"]), Look(**entry["look"])
                if store.fault(split.fingerprint):
                    fetched = fetch(f"{ARTIFACTS}/fingerprint.parquet")
                    store.put("fingerprint.parquet", partial(shutil.move, fetched))
            found.append((split, look))
    return found


def _require_record(client: Any, run: Any) -> None:
    """A look whose files cannot be read may have used this holdout, so it stops ours."""
    unfinished = run.info.status == "RUNNING"
    deadline = time.monotonic() + LOGGING_SECONDS * unfinished
    with waiting(f"MLflow's run {run.info.run_id} to log its look"):
        while len(client.list_artifacts(run.info.run_id, ARTIFACTS)) < 2:
            if time.monotonic() < deadline:
                time.sleep(0.5)
                continue
            remedy = "Give this machine access to them, or let the server proxy its artifacts."
            if unfinished:
                remedy += " If its logging was cut short, run that `evaluate` again."
            raise HeldonceError(
                f"MLflow's run {run.info.run_id} records a look at a table like this one, and its "
                f"files at {without_secrets(run.info.artifact_uri)} cannot be read from here, so "
                f"the holdout may be used. {remedy} No look was spent."
            )
