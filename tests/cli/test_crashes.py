import shutil
import sqlite3

import pytest
from mlflow import MlflowClient
from prefect import get_client

import heldonce
from heldonce import HeldonceError, HoldoutUsedError
from heldonce.adapters.servers import mlflow_server
from heldonce.adapters.store import Store
from projects import eventually, finish, part
from simulated import patients
from support import ROOT

KEYS = {"candidates": {"m": {"estimator": "own_model.Counted", "features": ["x1", "x2"]}}}
FITS = 3 + 1
UNDISTURBED = {}


def prepare(project):
    shutil.copy(ROOT / "tests" / "counted.py", project.folder / "own_model.py")
    return project.write(patients(), **KEYS)


@pytest.fixture
def undisturbed(new_project):
    if not UNDISTURBED:
        UNDISTURBED.update(heldonce.evaluate(prepare(new_project())).to_dict())
    return UNDISTURBED


def sabotaged(project, *strike, workers=1, **environment):
    words = ("evaluate", prepare(project), "--workers", workers)
    done = finish(project.fork(*words, strike=strike, **environment))
    eventually(lambda: not project.processes(), 20)
    return done


def assert_whole(project, parts, undisturbed):
    for name in ("digests", "leaderboard", "scores", "comparisons", "verdict"):
        assert parts[name] == undisturbed[name]
    assert [
        look["status"] for look in heldonce.status(project.folder / "study.yaml").to_dict()["looks"]
    ] == ["first"]
    client = MlflowClient(parts["tracking"]["uri"])
    runs = client.search_runs([client.get_experiment_by_name("study").experiment_id])
    assert [run.info.status for run in runs] == ["FINISHED"]
    assert set(part(heldonce.verify(project.folder / "study.yaml"), "checks").status) == {"passed"}


LEDGER = "heldonce.adapters.ledger.Ledger"
STEPS = {
    "freezing the split": ("after", f"{LEDGER}.add", False),
    "tuning": ("after", "heldonce.adapters.store.Store.remember", False),
    "saving the model": ("after", "mlflow.pyfunc.save_model", False),
    "inside the claim": ("before", "heldonce.study.look.claim._standing", False),
    "after the claim": ("before", "heldonce.study.look.score.judge", True),
    "finishing the look": ("after", f"{LEDGER}.finish", True),
    "logging": ("before", "mlflow.MlflowClient.log_batch", True),
}


@pytest.mark.parametrize("step", STEPS)
def test_a_kill_at_any_step_loses_nothing(project, undisturbed, step):
    when, target, claimed = STEPS[step]
    assert sabotaged(project, "kill", when, target).code == -9
    if claimed:
        with pytest.raises(HoldoutUsedError):
            heldonce.evaluate(project.write(file="edited.yaml", seed=1, **KEYS))
    assert_whole(project, heldonce.evaluate(project.folder / "study.yaml").to_dict(), undisturbed)
    # At most the fold that was being fitted beside the one that was saved.
    assert len((project.folder / "fits").read_text()) <= FITS + (step == "tuning")
    running = {"flow_runs": {"state": {"type": {"any_": ["RUNNING"]}}}}
    with get_client(sync_client=True) as client:
        assert client.request("POST", "/flow_runs/count", json=running).json() == 0


def test_a_kill_while_the_embedded_stores_are_made_or_workers_run_leaves_no_process(
    bare, undisturbed
):
    embedded = {"PREFECT_API_URL": None}
    assert (
        sabotaged(
            bare, "kill", "after", "alembic.operations.Operations.create_table", **embedded
        ).code
        == -9
    )
    assert sabotaged(bare, "kill", "after", STEPS["tuning"][1], workers=2, **embedded).code == -9
    assert_whole(bare, bare.run("evaluate", "study.yaml", "--json", **embedded).json, undisturbed)
    database = sqlite3.connect(bare.folder / ".heldonce" / "prefect" / "prefect.db")
    states = sorted(state for (state,) in database.execute("select state_type from flow_run"))
    assert states == ["COMPLETED", "CRASHED", "CRASHED"]


@pytest.mark.parametrize(
    ("strike", "code"),
    [
        (("interrupt", "before", "heldonce.study.develop.fitting.refit"), 130),
        (("interrupt", *STEPS["after the claim"][:2]), 130),
        (("term", "before", "heldonce.study.develop.fitting.refit"), 143),
        (("fill", "before", "mlflow.pyfunc.save_model"), 1),
        (("fill", *STEPS["after the claim"][:2]), 1),
    ],
    ids=[
        "Ctrl-C in a long fit",
        "Ctrl-C after the claim",
        "SIGTERM in a long fit",
        "full before it",
        "full after it",
    ],
)
def test_a_signal_or_a_full_disk_gets_a_message_and_loses_nothing(
    project, undisturbed, strike, code
):
    done = sabotaged(project, *strike)
    assert (done.code, "same command" in done.err, "Traceback" in done.err) == (
        code,
        True,
        False,
    ), done.err
    assert_whole(project, heldonce.evaluate(project.folder / "study.yaml").to_dict(), undisturbed)


def test_an_mlflow_server_that_dies_midway_is_down_and_then_stops_a_second_clone(
    new_project, undisturbed, tmp_path, monkeypatch
):
    project, home = new_project(), Store(tmp_path / "team")
    database = f"sqlite:///{new_project().folder}/.heldonce/mlflow/mlflow.db"
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with mlflow_server(home, database) as server:
        server.wait_until_ready()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", server.url.replace("//", "//user:hunter2@"))
        done = sabotaged(project, str(server.process.pid), *STEPS["logging"][:2])
    assert (done.code, "Nothing is lost" in done.err, "hunter2" in done.err) == (1, True, False)

    clone = new_project()
    with pytest.raises(HeldonceError, match="MLflow at"):
        heldonce.evaluate(prepare(clone))
    assert heldonce.status(clone.folder / "study.yaml").to_dict()["looks"] == []

    with mlflow_server(home, database) as server:
        server.wait_until_ready()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", server.url)
        with pytest.raises(HoldoutUsedError, match="another store"):
            heldonce.evaluate(clone.folder / "study.yaml")
        assert_whole(
            project, heldonce.evaluate(project.folder / "study.yaml").to_dict(), undisturbed
        )
        with pytest.raises(HoldoutUsedError, match="seed"):
            heldonce.evaluate(clone.write(name="other", seed=5, **KEYS))
