import shutil
import sqlite3

import pytest
from mlflow import MlflowClient
from prefect import get_client

import heldonce
import steps
from heldonce import HoldoutUsedError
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
        UNDISTURBED.update(steps.evaluate(prepare(new_project())).to_dict())
    return UNDISTURBED


def sabotaged(project, *strike, workers=1, prefect=True, **environment):
    words = ("evaluate", prepare(project), "--workers", workers, *["--no-prefect"] * (not prefect))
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


LEDGER = "heldonce.adapters.storage.ledger.Ledger"
STEPS = {
    "freezing the split": ("after", f"{LEDGER}.add", False),
    "tuning": ("after", "heldonce.adapters.storage.store.Store.remember", False),
    "saving the model": ("after", "mlflow.pyfunc.save_model", False),
    "inside the claim": ("before", "heldonce.study.look.claim._standing", False),
    "after the claim": ("before", "heldonce.study.look.verdict.stored_holdout", True),
    "finishing the look": ("after", f"{LEDGER}.finish", True),
    "logging": ("before", "mlflow.MlflowClient.log_batch", True),
}


@pytest.mark.parametrize("step", STEPS)
def test_a_kill_at_any_step_loses_nothing(project, undisturbed, step):
    when, target, claimed = STEPS[step]
    # Prefect's records are mended in one way, whichever step was cut short.
    prefect = step in ("tuning", "logging")
    assert sabotaged(project, "kill", when, target, prefect=prefect).code == -9
    if claimed:
        with pytest.raises(HoldoutUsedError):
            steps.evaluate(project.write(file="edited.yaml", seed=1, **KEYS))
    again = heldonce.evaluate(project.folder / "study.yaml", prefect=prefect)
    assert_whole(project, again.to_dict(), undisturbed)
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


def test_a_look_whose_logging_was_cut_short_stops_a_second_clone(
    new_project, undisturbed, monkeypatch
):
    project, clone = new_project(), new_project()
    database = f"sqlite:///{new_project().folder}/.heldonce/mlflow/mlflow.db"
    MlflowClient(database).create_experiment("study", (clone.folder / "shared").as_uri())
    monkeypatch.setenv("MLFLOW_TRACKING_URI", database)
    assert sabotaged(project, "kill", *STEPS["logging"][:2], prefect=False).code == -9
    with pytest.raises(HoldoutUsedError, match="another store"):
        steps.evaluate(prepare(clone))
    assert heldonce.status(clone.folder / "study.yaml").to_dict()["looks"] == []
    assert_whole(project, steps.evaluate(project.folder / "study.yaml").to_dict(), undisturbed)
    with pytest.raises(HoldoutUsedError, match="seed"):
        steps.evaluate(clone.write(name="other", seed=5, **KEYS))
    with pytest.raises(HoldoutUsedError, match=r"HELDONCE_HOME\. Point MLFLOW_TRACKING_URI"):
        steps.evaluate(clone.write(target="ward", **KEYS))
