"""Removing from MLflow what releases up to 0.2 logged of the data."""

import json
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from heldonce.adapters.mlflow.client import artifacts_name, blamed_on, mlflow_client, tracking_uri
from heldonce.adapters.mlflow.outgoing import MODELS, clean, cleaned_json, prune_model
from heldonce.adapters.mlflow.tracking import CLEAN, NOTE, search
from heldonce.adapters.quiet import framework
from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.shared_objects import forget
from heldonce.adapters.storage.store import Store, files_in
from heldonce.errors import HeldonceError

# The next `monitor` run writes these anew.
_MONITOR_FILES = ("report.html", "result.json")


@dataclass
class Scrubbed:
    """`kept` are files beside a model's code that it may read, and `failed` the runs' errors."""

    runs: int = 0
    files: int = 0
    copies: int = 0
    kept: set[str] = field(default_factory=set)
    failed: dict[str, str] = field(default_factory=dict)


def scrub_runs(store: Store) -> Scrubbed:
    """Clean every run of heldonce, deleted ones too. One that fails stops no other."""
    done = Scrubbed()
    with mlflow_client(store) as client:
        for run in list(search(client, "tags.`heldonce.kind` != ''", deleted=True)):
            try:
                with blamed_on(artifacts_name(store, run.info.artifact_uri)):
                    _scrub(store, client, run, done)
            except HeldonceError as error:
                done.failed[run.info.run_id] = str(error).partition(" Nothing is lost")[0]
    return done


def _scrub(store: Store, client: Any, run: Any, done: Scrubbed) -> None:
    tags, run_id = run.data.tags, run.info.run_id
    if "heldonce.columns" in tags:
        done.copies += _forget_copy(store, run.info.artifact_uri)
    if CLEAN in tags:
        return

    def of_run(folder: Path) -> None:
        for name in _MONITOR_FILES if tags["heldonce.kind"] == "monitor" else ():
            (folder / name).unlink(missing_ok=True)
        for name in MODELS:
            done.kept.update(prune_model(folder / name))
        clean(folder)

    done.files += _rewrite(store, run.info.artifact_uri, of_run, must_exist=NOTE in tags)
    outputs = client.get_run(run_id).outputs
    for each in outputs.model_outputs if outputs else ():
        with suppress(framework("mlflow.exceptions").RestException):  # it was deleted
            place = client.get_logged_model(each.model_id).artifact_location
            done.files += _rewrite(store, place, prune_model)
    # MLflow changes no tag of a deleted run.
    if deleted := run.info.lifecycle_stage != "active":
        client.restore_run(run_id)
    if NOTE in tags:
        is_monitor = tags["heldonce.kind"] == "monitor"
        client.set_tag(run_id, NOTE, "" if is_monitor else cleaned_json(tags[NOTE]))
    if "heldonce.page" in tags:
        client.delete_tag(run_id, "heldonce.page")
    client.set_tag(run_id, CLEAN, "true")
    if deleted:
        client.delete_run(run_id)
    done.runs += 1


def _repository(store: Store, place: str) -> Any:
    repositories = framework("mlflow.store.artifact.artifact_repository_registry")
    return repositories.get_artifact_repository(place, tracking_uri(store))


def _rewrite(
    store: Store, place: str, change: Callable[[Path], object], *, must_exist: bool = False
) -> int:
    """Change a copy of some artifacts, and put it in their place. Count the files that differ."""
    repository = _repository(store, place)
    if not repository.list_artifacts():
        if must_exist:
            raise FileNotFoundError("its files cannot be read from here")
        return 0
    with store.scratch() as scratch:
        folder = Path(repository.download_artifacts("", str(scratch)))
        before = [each for each in folder.rglob("*") if each.is_file()]
        contents = {each: each.read_bytes() for each in before if each.parent == folder}
        change(folder)
        remaining, changed = set(files_in(folder)), 0
        for file in before:
            name = file.relative_to(folder).as_posix()
            if file not in remaining:
                repository.delete_artifacts(name)
            elif file in contents and file.read_bytes() != contents[file]:
                repository.log_artifact(str(file))
            else:
                continue
            changed += 1
    return changed


def _forget_copy(store: Store, place: str) -> int:
    """Delete the copy that this store took of another ledger's fingerprint."""
    repository = _repository(store, place)
    if not repository.list_artifacts("ledger"):
        return 0
    with store.scratch() as scratch:
        entry = Path(repository.download_artifacts("ledger/entry.json", str(scratch)))
        reference = json.loads(entry.read_bytes())["split"]["fingerprint"]
    for each in {store, Store(store.root)}:
        with ledger.reading(each) as book:
            if book.all(ledger.FrozenSplit, fingerprint=reference):
                return 0
    digest = reference.partition("/")[0]
    if not digest.isalnum():
        return 0
    if store.shared:
        forget(store.shared, digest)
    found = (store.root / "objects" / digest / "fingerprint.parquet").exists()
    if found:
        shutil.rmtree(store.root / "objects" / digest)
    return int(found)
