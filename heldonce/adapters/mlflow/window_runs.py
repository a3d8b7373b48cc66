"""Monitored windows as MLflow time series, each point at its window's own time."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from heldonce.adapters.mlflow.client import finished_run, mlflow_client
from heldonce.adapters.mlflow.tracking import (
    CLEAN,
    LONGEST_TAG,
    NOTE,
    experiment_id,
    key_part,
    metrics_of,
    pages,
    run_of,
    tags_of,
    tracking_of,
)
from heldonce.adapters.quiet import framework
from heldonce.adapters.storage.store import Store
from heldonce.core.records import as_json
from heldonce.protocols.digest import digest_of
from heldonce.results.monitoring import Monitoring
from heldonce.results.record import Tracking, dumps

ROWS, SUPERSEDED = "window/rows", "heldonce.superseded_by"


def mirror_series(
    store: Store,
    study: str,
    result: Monitoring,
    texts: tuple[Path, Callable[[], str], str],
    corrections: int,
) -> Tracking:
    """Log each scored window once. MLflow cannot replace a point, so a corrected score starts a new
    run. The old run keeps the old history, and is marked as superseded.

    `texts` are the table of the history, what draws the page, and the note on top of the run.
    """
    (history, page, note), series = texts, f"{result.id}-{corrections}"
    # Not the page's digest: it holds the time, and an idle run would then load MLflow.
    state = digest_of(as_json([result.serving, result.incidents, result.silent_windows]))[:16]
    shown = f"{series} {history.parent.name} {state}"
    if run_id := finished_run(store, "heldonce.page", shown):
        return tracking_of(store, run_id)
    point = framework("mlflow.entities").Metric
    with mlflow_client(store) as client:
        run = run_of(client, series) or client.create_run(
            experiment_id(client, store, result.name),
            tags=tags_of(replace(result, id=series)) | {CLEAN: "true"},
            run_name=f"monitor-{series}",
        )
        run_id = run.info.run_id
        logged = {each.step for each in client.get_metric_history(run_id, ROWS)}
        for window in result.windows:
            if window.scores and window.step not in logged:
                drift = {d.column: d.effect for d in window.drift if d.effect is not None}
                values = metrics_of(window) | {f"drift/{key_part(c)}": e for c, e in drift.items()}
                for each in window.estimates:
                    values[f"estimated/{key_part(each.model)}/{key_part(each.metric)}"] = (
                        each.estimate
                    )
                values[ROWS] = window.rows  # last, because it marks the window as logged
                stamp = max(int((window.timestamp or time.time() * 1e6) // 1000), 0)
                points = [point(key, value, stamp, window.step) for key, value in values.items()]
                client.log_batch(run_id, points)
        tracking = tracking_of(store, run_id)
        client.set_tag(run_id, "heldonce.alarm", result.alarm.window if result.alarm else "none")
        client.set_tag(run_id, NOTE, note[:LONGEST_TAG])
        client.set_tag(run_id, "heldonce.study", study)
        _supersede(client, run, study, result.id)
        client.log_artifact(run_id, str(history))
        client.log_text(run_id, page(), "report.html")
        client.log_text(run_id, dumps(replace(result, tracking=tracking)), "result.json")
        client.set_tag(run_id, "heldonce.page", shown)
        client.set_terminated(run_id)
    return tracking


def _supersede(client: Any, run: Any, study: str, watch: str) -> None:
    """Point the study's other monitor runs at this one, which after a rollback is an old one."""
    if SUPERSEDED in run.data.tags:
        client.delete_tag(run.info.run_id, SUPERSEDED)
    others = "tags.`heldonce.kind` = 'monitor'"
    for other in list(pages(client.search_runs, [run.info.experiment_id], others)):
        tags = other.data.tags
        own = tags.get("heldonce.study") == study or tags.get("heldonce.id", "").startswith(watch)
        if own and other.info.run_id != run.info.run_id and SUPERSEDED not in tags:
            client.set_tag(other.info.run_id, SUPERSEDED, run.info.run_id)
