"""`--no-prefect`, and the calls that have no work for a server."""

import json
import os
import subprocess
import sys

import pytest
from prefect import get_client
from prefect.client.schemas.filters import TaskRunFilter

import heldonce
from projects import eventually
from simulated import LINEAR, TREE, patients

RIDGE = {"estimator": "sklearn.linear_model.Ridge", "search": {"alpha": [1, 100]}}
UNUSED = ["visit", "patient", "day"]
KINDS = {
    "rows": {"columns": {"exclude": UNUSED}, "candidates": {"linear": LINEAR, "tree": TREE}},
    "groups and three classes": {
        "target": "ward",
        "columns": {"group": "patient", "exclude": ["visit", "day"]},
    },
    "amounts in time": {
        "task": "regression",
        "target": "x1",
        "metric": "mae",
        "columns": {"time": "day", "exclude": ["visit", "patient"]},
        "candidates": {"ridge": RIDGE},
    },
}
OF_THE_RUN = {"id", "created_at", "artifacts", "tracking", "timing", "fit_seconds", "seconds"}


def findings(part):
    if isinstance(part, dict):
        return {key: findings(each) for key, each in part.items() if key not in OF_THE_RUN}
    return [findings(each) for each in part] if isinstance(part, list) else part


@pytest.mark.parametrize("kind", KINDS)
def test_the_result_is_the_same_with_and_without_prefect(new_project, kind):
    flowed, plain = (
        heldonce.evaluate(new_project().write(patients(), **KINDS[kind]), prefect=prefect)
        for prefect in (True, False)
    )
    assert findings(flowed.to_dict()) == findings(plain.to_dict())
    assert flowed.predictions.equals(plain.predictions) and len(plain.predictions)


def test_task_runs_are_named_for_what_they_do(project):
    heldonce.develop(project.write(patients(), **KINDS["rows"] | {"candidates": {"oak": TREE}}))
    wanted = TaskRunFilter(name={"any_": ["fit oak, fold 2"]})
    with get_client(sync_client=True) as client:
        query = {"task_runs": wanted.model_dump(mode="json")}
        eventually(lambda: client.request("POST", "/task_runs/count", json=query).json() == 1)


def python(folder, code):
    ours = ("PREFECT", "MLFLOW", "GX_", "DO_NOT")
    environment = {key: each for key, each in os.environ.items() if not key.startswith(ours)}
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_importing_changes_no_environment_variable(tmp_path):
    code = """
import json, os
before = dict(os.environ)
import heldonce
print(json.dumps(sorted(os.environ.items() ^ before.items())))
"""
    assert python(tmp_path, code) == []


def test_a_replay_a_refusal_and_an_idle_monitor_load_no_framework(project):
    patients(310, seed=1, first=590).to_csv(project.folder / "live.csv", index=False)
    keys = {
        "columns": {"id": "visit", "time": "day", "exclude": ["patient"]},
        "monitor": {"data": "live.csv", "tolerance": 0.05},
    }
    path = project.write(patients(590), **keys)
    project.write(file="edited.yaml", seed=1, **keys)
    heldonce.evaluate(path, prefect=False)
    heldonce.monitor(path, as_of="2025-04-01", prefect=False)
    code = """
import json, sys, heldonce
found = [heldonce.evaluate("study.yaml").to_dict()["look"]["status"]]
found.append(heldonce.monitor("study.yaml", as_of="2025-04-01").to_dict()["new_windows"])
try:
    heldonce.evaluate("edited.yaml")
except heldonce.HoldoutUsedError:
    found.append("refused")
print(json.dumps(found + sorted({"prefect", "mlflow", "great_expectations"} & set(sys.modules))))
"""
    assert python(project.folder, code) == ["replayed", 0, "refused"]


def test_one_server_serves_all_calls_of_a_process_and_ends_with_it(bare):
    bare.write(patients(), **KINDS["rows"])
    code = """
import json, psutil, heldonce
found = []
for _ in range(2):
    heldonce.develop("study.yaml", workers=1)
    children = psutil.Process().children(recursive=True)
    found.append([each.pid for each in children if "server_process" in " ".join(each.cmdline())])
print(json.dumps(found))
"""
    first, second = python(bare.folder, code)
    assert first == second and len(first) == 1
    assert not bare.processes()
