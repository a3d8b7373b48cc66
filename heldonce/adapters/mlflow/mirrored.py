"""Whether an MLflow run still says what the store says."""

import json
from collections.abc import Iterator, Mapping
from math import isclose
from pathlib import Path
from typing import Any

from heldonce.adapters.mlflow.client import mlflow_client
from heldonce.adapters.mlflow.outgoing import clean, cleaned_json, staged
from heldonce.adapters.mlflow.tracking import metrics_of, run_of, tags_of
from heldonce.adapters.storage.store import Store, files_in
from heldonce.core.records import as_json
from heldonce.results.evaluation import Evaluation
from heldonce.results.record import read_record


def mirror_faults(store: Store, stored: dict[str, Any], places: Mapping[str, Path]) -> list[str]:
    """`stored` is the result's JSON as it was written, which the run's copy must equal."""
    result = read_record(Evaluation, stored)
    with mlflow_client(store) as client, store.scratch() as scratch:
        run = run_of(client, result.id)
        if run is None or run.info.status != "FINISHED":
            return [f"the run is {run.info.status.lower() if run else 'missing'}"]
        faults = [
            f"tag {key} differs"
            for key, value in tags_of(result).items()
            if run.data.tags.get(key) != value
        ]
        for key, value in metrics_of(result).items():
            if not isclose(run.data.metrics.get(key, float("nan")), value, rel_tol=1e-12):
                faults.append(f"metric {key} differs")
        logged = scratch
        if client.list_artifacts(run.info.run_id):
            logged = Path(client.download_artifacts(run.info.run_id, "", str(scratch)))
        # Both are cleaned, so a run of an earlier release agrees before `scrub` and after it.
        clean(logged)
        with staged(store, places) as ours:
            faults += _file_faults(logged, ours)
        return [*faults, *_result_faults(logged / "result.json", cleaned_json(stored))]


def _file_faults(logged: Path, ours: Path) -> Iterator[str]:
    for name in (each.relative_to(ours) for each in files_in(ours)):
        if not (logged / name).is_file():
            yield f"{name} is missing"
        elif (logged / name).read_bytes() != (ours / name).read_bytes():
            yield f"{name} differs"


def _result_faults(path: Path, parts: Mapping[str, Any]) -> list[str]:
    try:
        logged = dict(json.loads(path.read_bytes()))
        # A later release that logs the run again adds its own new fields, at their defaults.
        rewritten = as_json(read_record(Evaluation, dict(parts)))
    except (OSError, ValueError, TypeError):
        return ["result.json is missing or unreadable"]
    # The artifacts' paths change when the store moves.
    return [
        f"`{key}` in result.json differs"
        for key in parts
        if key != "artifacts"
        and logged.get(key) not in (parts[key], rewritten.get(key, parts[key]))
    ]
