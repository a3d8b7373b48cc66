"""Looks that other ledgers logged to the same MLflow, as a second clone of a project does."""

import json
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from heldonce.adapters.mlflow.client import artifacts_name, blamed_on, mlflow_client
from heldonce.adapters.mlflow.tracking import experiment_id, search
from heldonce.adapters.quiet import without_secrets
from heldonce.adapters.storage.ledger import Look
from heldonce.adapters.storage.store import Store
from heldonce.core.records import parsed
from heldonce.core.splitting.outline import Outline, marks_of
from heldonce.errors import HeldonceError
from heldonce.waiting import waiting

ENTRY, MOST_MARKS = "ledger/entry.json", 500
# A run that has only just begun logs these files first.
LOGGING_SECONDS = 10


@dataclass(frozen=True)
class ForeignLook:
    """`columns` has a mark for each column of its table. Earlier releases logged no outline."""

    look: Look
    columns: set[str]
    outline: Outline


def column_tag(columns: Iterable[str]) -> dict[str, str]:
    """Lets a reader skip the looks at tables that have no column in common with its own."""
    return {"heldonce.columns": " ".join(sorted(marks_of(columns))[:MOST_MARKS])}


def foreign_looks(
    store: Store, name: str, known: Collection[str], columns: Iterable[str]
) -> list[ForeignLook]:
    """Also shows that the result can be logged under `name`, before a look is spent on it."""
    ours, found = marks_of(columns), []
    with mlflow_client(store) as client:
        experiment_id(client, store, name)
        for run in search(client, "tags.`heldonce.columns` != ''", deleted=True):
            tags = run.data.tags
            theirs = set(tags["heldonce.columns"].split())
            if tags["heldonce.id"] in known or not ours & theirs:
                continue
            files = artifacts_name(store, run.info.artifact_uri)
            with blamed_on(files), store.scratch() as scratch:
                _require_record(client, run)
                path = client.download_artifacts(run.info.run_id, ENTRY, str(scratch))
                entry = json.loads(Path(path).read_bytes())
            outline = parsed(Outline, entry.get("outline", {}))
            found.append(ForeignLook(Look(**entry["look"]), theirs, outline))
    return found


def _require_record(client: Any, run: Any) -> None:
    """A look whose files cannot be read may have used this holdout, so it stops ours."""
    unfinished = run.info.status == "RUNNING"
    deadline = time.monotonic() + LOGGING_SECONDS * unfinished
    with waiting(f"MLflow's run {run.info.run_id} to log its look"):
        while not client.list_artifacts(run.info.run_id, "ledger"):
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
