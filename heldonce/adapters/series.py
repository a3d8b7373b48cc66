"""Monitored windows as MLflow time series, each point at its window's own time."""

import time
from collections.abc import Mapping
from typing import Any

from mlflow.entities import Metric

from heldonce.adapters.mlflow_store import mlflow_client, tracking_uri
from heldonce.adapters.quiet import without_secrets
from heldonce.adapters.store import Store
from heldonce.adapters.tracking import experiment_id, key_part, metrics_of, run_of, tags_of
from heldonce.results import dumps

ROWS = "window/rows"


def mirror_series(store: Store, parts: Mapping[str, Any], corrections: int) -> dict[str, str]:
    """MLflow cannot replace a point. So a corrected score starts a new run, with one point a
    window, and the old run keeps the old history."""
    series = f"{parts['id']}-{corrections}"
    with mlflow_client(store) as client:
        run = run_of(client, series) or client.create_run(
            experiment_id(client, store, parts["name"]),
            tags=tags_of({**parts, "id": series}),
            run_name=f"monitor-{series}",
        )
        run_id = run.info.run_id
        logged = {point.step for point in client.get_metric_history(run_id, ROWS)}
        for window in parts["windows"]:
            if window["scores"] and window["step"] not in logged:
                values = metrics_of(window) | {
                    f"drift/{key_part(each['column'])}": each["effect"]
                    for each in window["drift"]
                    if each["effect"] is not None
                }
                # Last, because it marks the window as logged.
                values[ROWS] = window["rows"]
                microseconds = window["timestamp"] or time.time() * 1e6
                stamp = max(int(microseconds // 1000), 0)
                client.log_batch(
                    run_id,
                    [Metric(key, value, stamp, window["step"]) for key, value in values.items()],
                )
        tracking = {"uri": without_secrets(tracking_uri(store)), "run_id": run_id}
        client.set_tag(
            run_id, "heldonce.alarm", parts["alarm"]["window"] if parts["alarm"] else "none"
        )
        client.log_artifact(run_id, parts["artifacts"]["report"])
        client.log_text(run_id, dumps({**parts, "tracking": tracking}), "result.json")
        client.set_terminated(run_id)
    return tracking
