"""`heldonce ui`: MLflow's and Prefect's pages for one store, on loopback."""

import argparse
import os
import time
from contextlib import suppress
from pathlib import Path

from heldonce.adapters.mlflow.client import mlflow_client, tracking_uri
from heldonce.adapters.mlflow.tracking import FLOW_RUN, search
from heldonce.adapters.quiet import without_secrets
from heldonce.adapters.servers.local import mlflow_server
from heldonce.adapters.storage.store import Store
from heldonce.errors import HeldonceError, ProtocolError
from heldonce.tasks.embedded import prefect_server

_LINKED = ("develop", "evaluate")


def run(args: argparse.Namespace) -> None:
    store = Store.near(Path.cwd())
    if not store.exists:
        raise ProtocolError(
            "There is no store at or above this folder. Change to the protocol's folder (after "
            "the demo: `cd heldonce-demo`), or set HELDONCE_HOME."
        )
    if theirs := os.environ.pop("MLFLOW_TRACKING_URI", None):
        print(f"Runs that went to {without_secrets(theirs)} are there, not on these pages.")
    with mlflow_client(store) as client:
        uri = tracking_uri(store)
        runs = (r for r in search(client, "") if r.data.tags.get("heldonce.kind") in _LINKED)
        latest = max(runs, key=lambda run: run.info.start_time, default=None)
    with (
        suppress(KeyboardInterrupt),
        mlflow_server(store, uri) as mlflow,
        prefect_server(store, pages=True) as prefect,
    ):
        print(f"Starting the pages for {store.root} ...", flush=True)
        mlflow.wait_until_ready()
        prefect.wait_until_ready()
        print(f"MLflow   {mlflow.url}\nPrefect  {prefect.url}")
        if latest:
            run = f"experiments/{latest.info.experiment_id}/runs/{latest.info.run_id}"
            print(f"The latest run of `develop` or `evaluate` is {latest.info.run_name}.")
            print(f"  In MLflow   {mlflow.url}/#/{run}?workflowType=machine_learning")
        # A run without Prefect has no flow run, and one on another server has none here.
        if latest and (made_by := latest.data.tags.get(FLOW_RUN)):
            for each in prefect.ask(
                "/api/flow_runs/filter", {"flow_runs": {"id": {"any_": [made_by]}}}
            ):
                print(f"  In Prefect  {prefect.url}/runs/flow-run/{each['id']}")
        print("Stop with Ctrl-C.", flush=True)
        while not (
            ended := [each for each in (mlflow, prefect) if each.process.poll() is not None]
        ):
            time.sleep(0.5)
        raise HeldonceError(f"A server stopped. Its log is {ended[0].log}.")
