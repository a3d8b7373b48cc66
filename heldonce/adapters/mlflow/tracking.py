"""Mirroring a result to MLflow. Doing it again finishes what a crash left open."""

import hashlib
import json
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from heldonce.adapters.flow_run import flow_run
from heldonce.adapters.mlflow.client import (
    artifact_root,
    artifacts_name,
    blamed_on,
    finished_run,
    mlflow_client,
    mlflow_name,
    move_experiment,
    tracking_uri,
    users_uri,
)
from heldonce.adapters.mlflow.outgoing import cleaned_json, staged
from heldonce.adapters.quiet import framework, without_secrets
from heldonce.adapters.storage.database import require_locks
from heldonce.adapters.storage.ledger import exclusive
from heldonce.adapters.storage.store import Store
from heldonce.core.fitting.records import Standing
from heldonce.core.inference.comparison import Comparison, Score
from heldonce.core.records import as_json
from heldonce.errors import HeldonceError, SettingError
from heldonce.results.evaluation import Evaluation
from heldonce.results.monitoring import Window
from heldonce.results.record import Record, Tracking, dumps
from heldonce.waiting import answer_of

# MLflow shows this tag at the top of a run's page, and keeps this much of a tag.
NOTE, LONGEST_TAG = "mlflow.note.content", 5000
# Marks a run that holds no cell, and so needs no `heldonce scrub`.
CLEAN = "heldonce.clean"
# The id of the Prefect run that logged a run.
FLOW_RUN = "heldonce.flow_run"
# The first request also loads the storage's library, here or in the server.
STORAGE_SECONDS = 30
# Without it, MLflow opens an experiment on its pages for generative AI.
_KIND = {"mlflow.experimentKind": "custom_model_development"}


def key_part(text: object) -> str:
    """A name that MLflow accepts in a key, and that keeps `>50K` and `<=50K` apart."""
    safe = re.sub(r"[^A-Za-z0-9_-]+", "_", str(text))[:40]
    return (
        safe
        if safe == str(text)
        else f"{safe}-{hashlib.sha256(str(text).encode()).hexdigest()[:8]}"
    )


def metrics_of(scored: Evaluation | Window) -> dict[str, float]:
    def entries() -> Iterator[tuple[list[object], Score | Standing | Comparison]]:
        for place in scored.leaderboard if isinstance(scored, Evaluation) else ():
            yield ["development", place.model, place.metric], place
        # A forecast may have thousands of series, whose scores stay in the result.
        for row in (
            each for each in scored.scores if not each.slice or each.low is not None or each.reason
        ):
            within = [part for pair in (row.slice or {}).items() for part in pair]
            yield [row.set, row.model, *within[:2], row.metric], row
        for gain in scored.comparisons:
            yield ["gain", gain.challenger, gain.metric], gain

    return {
        "/".join(map(key_part, path)) + suffix: value
        for path, row in entries()
        for suffix, value in (("", row.estimate), (".low", row.low), (".high", row.high))
        if value is not None
    }


def tags_of(result: Record) -> dict[str, str]:
    tags: dict[str, object] = {"id": result.id, "kind": result.kind, **result.digests}
    if isinstance(result, Evaluation):
        tags |= {"verdict": result.verdict, "resplit": result.split and result.split.resplit}
        tags |= {"look": result.look.status, "reuse": result.look.reason} if result.look else {}
    return {f"heldonce.{name}": str(value) for name, value in tags.items() if value}


def tracking_of(store: Store, run_id: str) -> Tracking:
    return Tracking(without_secrets(tracking_uri(store)), run_id)


def mirror(
    store: Store,
    result: Evaluation,
    files: Mapping[str, Path],
    *,
    params: Mapping[str, object] | None = None,
    tags: Mapping[str, str] | None = None,
    failed: bool = False,
) -> Tracking:
    """`files` maps a place among the run's artifacts to a file or folder."""
    if run_id := finished_run(store, "heldonce.id", result.id):
        return tracking_of(store, run_id)
    entities = framework("mlflow.entities")
    with exclusive(store, f"mirror-{result.id}"), mlflow_client(store) as client:
        run = run_of(client, result.id) or client.create_run(
            experiment_id(client, store, result.name),
            tags={**tags_of(result), **(tags or {}), CLEAN: "true"}
            | ({FLOW_RUN: made_by} if (made_by := flow_run.get()) else {}),
            run_name=f"{result.kind}-{result.id[:8]}",
        )
        run_id = run.info.run_id
        tracking = tracking_of(store, run_id)
        if run.info.status == "RUNNING":
            with staged(store, files) as folder:
                with blamed_on(artifacts_name(store, run.info.artifact_uri)):
                    client.log_artifacts(run_id, str(folder))
                require_locks()
                logged = cleaned_json(as_json(replace(result, tracking=tracking)))
                client.log_text(run_id, dumps(logged), "result.json")
                if (summary := folder / "summary.md").exists():
                    client.set_tag(run_id, NOTE, summary.read_text(encoding="utf-8")[:LONGEST_TAG])
                _attach_data(client, run, result)
                for place in (each for each in ("model", "baseline_model") if each in files):
                    _attach_model(client, run_id, place, folder / place)
            stamp = run.info.start_time or int(time.time() * 1000)
            client.log_batch(
                run_id,
                [
                    entities.Metric(key, value, stamp, 0)
                    for key, value in metrics_of(result).items()
                ],
                [entities.Param(key, str(value)[:6000]) for key, value in (params or {}).items()],
            )
            client.set_terminated(run_id, "FAILED" if failed else "FINISHED")
    return tracking


def _attach_data(client: Any, run: Any, result: Evaluation) -> None:
    """Name the data set by its digest. Its rows stay in the store."""
    if "data" not in result.digests or result.split is None:
        return
    entities, split = framework("mlflow.entities"), result.split
    profile = json.dumps({"num_rows": split.development_rows + split.holdout_rows + split.gap_rows})
    source = json.dumps({"tags": {"heldonce.data": result.digests["data"]}})
    data = entities.Dataset(result.name, result.digests["data"][:12], "code", source, None, profile)
    use = entities.InputTag("mlflow.data.context", "evaluation" if result.look else "training")
    client.log_inputs(run.info.run_id, [entities.DatasetInput(data, [use])])


def _attach_model(client: Any, run_id: str, name: str, folder: Path) -> None:
    """List a model among the run's logged models, once."""
    run = client.get_run(run_id)
    outputs = run.outputs.model_outputs if run.outputs else ()
    if any(client.get_logged_model(each.model_id).name == name for each in outputs):
        return
    model = client.create_logged_model(run.info.experiment_id, name, run_id).model_id
    client.log_model_artifacts(model, str(folder))
    client.finalize_logged_model(model, "READY")
    client.log_outputs(run_id, [framework("mlflow.entities").LoggedModelOutput(model, 0)])


def add_folder(store: Store, run_id: str, place: str, folder: Path) -> None:
    """Add a folder to a finished run, once. The tag comes last, and so marks it as whole."""
    if finished_run(store, f"heldonce.{place}", run_id):
        return
    with exclusive(store, f"mirror-{run_id}"), mlflow_client(store) as client:
        if f"heldonce.{place}" not in client.get_run(run_id).data.tags:
            with staged(store, {place: folder}) as clean:
                client.log_artifacts(run_id, str(clean))
                _attach_model(client, run_id, place, clean / place)
            client.set_tag(run_id, f"heldonce.{place}", run_id)


def replace_files(store: Store, result_id: str, place: str, references: Sequence[str]) -> None:
    """Put stored files in a folder of a result's run, unless they are there or the run is gone."""
    tag = f"heldonce.{place}"
    digest = hashlib.sha256(" ".join([result_id, *references]).encode()).hexdigest()
    if finished_run(store, tag, digest):
        return
    with exclusive(store, f"mirror-{result_id}"), mlflow_client(store) as client:
        if (run := run_of(client, result_id)) and run.data.tags.get(tag) != digest:
            for each in references:
                client.log_artifact(run.info.run_id, str(store.verified(each)), place)
            client.set_tag(run.info.run_id, tag, digest)


def pages(find: Any, *arguments: Any) -> Iterator[Any]:
    """Yield what one of MLflow's searches finds, on all its pages."""
    page = find(*arguments)
    yield from page
    while page.token:
        page = find(*arguments, page_token=page.token)
        yield from page


def search(client: Any, condition: str, *, deleted: bool = False) -> Iterator[Any]:
    """In every experiment: a protocol's name may have changed."""
    views = framework("mlflow.entities").ViewType
    view = views.ALL if deleted else views.ACTIVE_ONLY
    experiments = [each.experiment_id for each in pages(client.search_experiments, view)]
    for start in range(0, len(experiments), 100):
        yield from pages(client.search_runs, experiments[start : start + 100], condition, view)


def run_of(client: Any, result_id: str) -> Any:
    return next(search(client, f"tags.`heldonce.id` = '{result_id}'"), None)


def _require_path(name: str) -> None:
    if (users_uri() or "").startswith("databricks") and not name.startswith("/"):
        raise SettingError(
            "name",
            "Databricks names an experiment by a path in its workspace. Write one such as "
            f"`/Users/YOU/{name}`.",
        )


def experiment_id(client: Any, store: Store, name: str) -> str:
    _require_path(name)
    experiment = client.get_experiment_by_name(name)
    if experiment is None:
        location = None if users_uri() else f"{artifact_root(store)}/{key_part(name)}"
        try:
            return str(client.create_experiment(name, location, _KIND))
        except Exception:
            # Another process may have been faster.
            if (experiment := client.get_experiment_by_name(name)) is None:
                raise
    if not users_uri() and not experiment.artifact_location.startswith(artifact_root(store)):
        # MLflow makes an experiment called Default, whose artifacts go to ./mlruns.
        move_experiment(store, experiment.experiment_id, f"{artifact_root(store)}/{key_part(name)}")
    if not users_uri() and experiment.lifecycle_stage == "active":
        for key in _KIND.keys() - experiment.tags.keys():
            client.set_experiment_tag(experiment.experiment_id, key, _KIND[key])
    if experiment.lifecycle_stage != "active":
        raise HeldonceError(
            f"The MLflow experiment `{name}` was deleted. Restore it with `mlflow experiments "
            f"restore -x {experiment.experiment_id}`, or give the protocol another `name`."
        )
    return str(experiment.experiment_id)


def require_tracking(store: Store, name: str) -> None:
    """Refuse an MLflow that does not answer, or whose storage for this experiment does not."""
    _require_path(name)
    with mlflow_client(store) as client:
        answer_of(mlflow_name(store), lambda: client.get_experiment_by_name(name))
        place = client.get_experiment(experiment_id(client, store, name)).artifact_location
        repositories = framework("mlflow.store.artifact.artifact_repository_registry")
        # Databricks lists the artifacts of a run only.
        if place.startswith(("s3:", "mlflow-artifacts:")):
            with blamed_on(service := artifacts_name(store, place)):
                files = repositories.get_artifact_repository(place, tracking_uri(store))
                answer_of(service, lambda: files.list_artifacts("none"), STORAGE_SECONDS)
