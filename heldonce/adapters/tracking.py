"""Mirroring a result to MLflow. Doing it again finishes what a crash left open."""

import hashlib
import re
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, ViewType

from heldonce.adapters.ledger import exclusive
from heldonce.adapters.mlflow_store import (
    artifact_root,
    mlflow_client,
    move_experiment,
    tracking_uri,
    users_uri,
)
from heldonce.adapters.quiet import without_secrets
from heldonce.adapters.store import Store
from heldonce.errors import HeldonceError
from heldonce.results import dumps


def key_part(text: object) -> str:
    """A name that MLflow accepts in a key, and that keeps `>50K` and `<=50K` apart."""
    safe = re.sub(r"[^A-Za-z0-9_-]+", "_", str(text))[:40]
    return (
        safe
        if safe == str(text)
        else f"{safe}-{hashlib.sha256(str(text).encode()).hexdigest()[:8]}"
    )


def metrics_of(parts: Mapping[str, Any]) -> dict[str, float]:
    def entries() -> Iterator[tuple[list[object], str, Mapping[str, Any]]]:
        for row in parts.get("leaderboard", ()):
            yield ["development", row["model"], row["metric"]], "estimate", row
        for row in parts.get("scores", ()):
            within = [part for pair in (row["slice"] or {}).items() for part in pair]
            yield [row["set"], row["model"], *within[:2], row["metric"]], "estimate", row
        for row in parts.get("comparisons", ()):
            yield ["gain", row["challenger"], row["metric"]], "gain", row

    return {
        "/".join(map(key_part, path)) + suffix: row[field]
        for path, centre, row in entries()
        for field, suffix in ((centre, ""), ("low", ".low"), ("high", ".high"))
        if row[field] is not None
    }


def tags_of(parts: Mapping[str, Any]) -> dict[str, str]:
    look = parts.get("look", {})
    tags = {
        "id": parts["id"],
        "kind": parts["kind"],
        **parts.get("digests", {}),
        "verdict": parts.get("verdict"),
        "look": look.get("status"),
        "reuse": look.get("reason"),
        "resplit": parts.get("split", {}).get("resplit"),
    }
    return {f"heldonce.{name}": str(value) for name, value in tags.items() if value}


def mirror(
    store: Store,
    parts: Mapping[str, Any],
    files: Mapping[str, Path],
    *,
    params: Mapping[str, object] | None = None,
    tags: Mapping[str, str] | None = None,
    failed: bool = False,
) -> dict[str, str]:
    """`files` maps a place among the run's artifacts to a file or folder. Returns `tracking`."""
    with exclusive(store, f"mirror-{parts['id']}"), mlflow_client(store) as client:
        run = run_of(client, parts["id"]) or client.create_run(
            experiment_id(client, store, parts["name"]),
            tags={**tags_of(parts), **(tags or {})},
            run_name=f"{parts['kind']}-{parts['id'][:8]}",
        )
        run_id = run.info.run_id
        tracking = {"uri": without_secrets(tracking_uri(store)), "run_id": run_id}
        if run.info.status == "RUNNING":
            for place, path in files.items():
                if path.is_dir():
                    client.log_artifacts(run_id, str(path), place)
                else:
                    client.log_artifact(run_id, str(path), place.rpartition("/")[0] or None)
            client.log_text(run_id, dumps({**parts, "tracking": tracking}), "result.json")
            stamp = run.info.start_time or int(time.time() * 1000)
            client.log_batch(
                run_id,
                [Metric(key, value, stamp, 0) for key, value in metrics_of(parts).items()],
                [Param(key, str(value)[:6000]) for key, value in (params or {}).items()],
            )
            client.set_terminated(run_id, "FAILED" if failed else "FINISHED")
    return tracking


def add_folder(store: Store, run_id: str, place: str, folder: Path) -> None:
    """Add a folder to a finished run, once. The tag comes last, and so marks it as whole."""
    with exclusive(store, f"mirror-{run_id}"), mlflow_client(store) as client:
        if f"heldonce.{place}" not in client.get_run(run_id).data.tags:
            client.log_artifacts(run_id, str(folder), place)
            client.set_tag(run_id, f"heldonce.{place}", "not scored")


def search(client: MlflowClient, condition: str, view: int = ViewType.ACTIVE_ONLY) -> Iterator[Run]:
    """In every experiment: a protocol's name may have changed."""

    def pages(find: Any, *arguments: Any) -> Iterator[Any]:
        page = find(*arguments)
        yield from page
        while page.token:
            page = find(*arguments, page_token=page.token)
            yield from page

    experiments = [each.experiment_id for each in pages(client.search_experiments, view)]
    for start in range(0, len(experiments), 100):
        yield from pages(client.search_runs, experiments[start : start + 100], condition, view)


def run_of(client: MlflowClient, result_id: str) -> Run | None:
    return next(search(client, f"tags.`heldonce.id` = '{result_id}'"), None)


def experiment_id(client: MlflowClient, store: Store, name: str) -> str:
    experiment = client.get_experiment_by_name(name)
    if experiment is None:
        location = None if users_uri() else f"{artifact_root(store)}/{key_part(name)}"
        try:
            return str(client.create_experiment(name, location))
        except Exception:
            # Another process may have been faster.
            if (experiment := client.get_experiment_by_name(name)) is None:
                raise
    if not users_uri() and not experiment.artifact_location.startswith(artifact_root(store)):
        # MLflow makes an experiment called Default, whose artifacts go to ./mlruns.
        move_experiment(store, experiment.experiment_id, f"{artifact_root(store)}/{key_part(name)}")
    if experiment.lifecycle_stage != "active":
        raise HeldonceError(
            f"The MLflow experiment `{name}` was deleted. Restore it with `mlflow experiments "
            f"restore -x {experiment.experiment_id}`, or give the protocol another `name`."
        )
    return str(experiment.experiment_id)
