"""No cell leaves the store, and what an earlier release let out can be removed."""

import json
import os
import pickle
import stat
import tarfile
from pathlib import Path

import canaries
import mlflow
import pandas as pd
import pytest
from mlflow import MlflowClient

import heldonce
import steps
from heldonce import HoldoutUsedError, ProtocolError
from heldonce.adapters.mlflow.outgoing import prune_model
from heldonce.adapters.storage.store import Store
from projects import eventually, part
from simulated import patients
from support import ROOT


def test_no_command_lets_a_marked_cell_or_file_out(project, webhook, shared_store):
    path, rows, logs = canaries.plant(project), canaries.table(), []

    def run(*words, code=0):
        done = project.run(*words)
        assert done.code == code, done.err
        logs.append(done.err.encode() if code == 0 else b"")

    for command in ("check", "develop", "evaluate", "verify", "status"):
        run(command, path)
    run("monitor", path, "--as-of", "2025-05-01")
    run("ack", path, "--why", "Known.")
    rows[590:].to_csv(project.folder / "live.csv", index=False)
    run("evaluate", path, "--fresh")
    run("rollback", path, "--why", "A trial.", code=2)
    compare = "compare data.csv --target y --model x1 --model x2 --metric roc_auc --id visit"
    run(*compare.split(), "--group", "patient", "--track")
    run("scrub")
    # Runs that fail quote cells to the person at the terminal, and to nobody else.
    spoilt = rows[:590].astype({"salary": object})
    spoilt.loc[17, "salary"] = "canary-cell"
    spoilt.to_csv(project.folder / "data.csv", index=False)
    run("develop", path, code=2)
    groups = {"group": "patient", "exclude": canaries.EXCLUDED}
    other = project.write(rows[600:], file="other.yaml", columns=groups, split={"by": "random"})
    run("develop", other, "--resplit", "A trial.", code=3)
    (project.folder / "live.csv").write_text("visit,canary-cell\n1,2,3\n")
    canaries.plant(
        project, monitor={"data": "x*.csv", "tolerance": 1, "notify": {"url_env": "HOOK"}}
    )
    rows[590:].assign(day="canary-cell").to_csv(project.folder / "x.csv", index=False)
    run("monitor", path, code=2)

    store, prefect = project.folder / ".heldonce", shared_store.root / "prefect"
    eventually(lambda: any(b"monitor" in each.read_bytes() for each in prefect.glob("*.db*")))
    assert {"stuck", "window", "run"} <= {each["rule"] for each in webhook.received}
    posts = json.dumps(webhook.received).encode()
    assert canaries.found(store / "mlflow", prefect, posts, *logs) == set()
    # The search can find them.
    assert {name for _, name in canaries.found(store / "objects")} >= {"a text", *canaries.PRIVATE}
    assert len(list(store.glob("mlflow/**/code/kit/settings.py"))) > 0


def test_scrub_cleans_the_runs_of_release_2_and_keeps_their_looks(
    project, new_project, monkeypatch
):
    with tarfile.open(ROOT / "tests/stores/format-2-canaries.tar.xz") as archive:
        archive.extractall(project.folder, filter="data")
    path, logged = project.folder / "study.yaml", project.folder / ".heldonce" / "mlflow"
    assert set(part(heldonce.verify(path), "checks").status) == {"passed"}
    assert {name for _, name in canaries.found(logged)} >= {"a text", "phone", "salary", "born"}
    assert "3 runs" in heldonce.scrub(path).to_dict()["conclusion"]
    # A model keeps the categories that it learnt, and that release learnt some of a free text.
    assert {(Path(at).name, name) for at, name in canaries.found(logged)} == {
        ("model.pkl", "a text")
    }
    assert "0 runs" in heldonce.scrub(path).to_dict()["conclusion"]
    assert set(part(heldonce.verify(path), "checks").status) == {"passed"}
    replayed, rows = steps.evaluate(path), pd.read_csv(project.folder / "data.csv")
    assert replayed.to_dict()["look"]["status"] == "replayed"

    monkeypatch.setenv("MLFLOW_TRACKING_URI", replayed.to_dict()["tracking"]["uri"])
    champion = mlflow.pyfunc.load_model("models:/study@champion")
    assert list(champion.predict(rows)) == list(replayed.model.predict(rows))
    with pytest.raises(HoldoutUsedError):
        steps.evaluate(canaries.plant(new_project(), seed=1))


def test_a_clone_is_refused_where_mlflow_cannot_tell_and_copies_nothing(new_project, monkeypatch):
    team, roles = new_project(), {"time": "day", "exclude": ["visit", "patient"]}
    monkeypatch.chdir(team.folder)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{team.folder}/.heldonce/mlflow/mlflow.db")
    MlflowClient().create_experiment("study", (team.folder / "files").as_uri())

    def look(frame, flags=None, **keys):
        clone = new_project()
        result = steps.evaluate(clone.write(frame, **{"columns": roles} | keys), **flags or {})
        assert len(list(clone.folder.glob(".heldonce/objects/*/fingerprint.parquet"))) == 1
        return result.to_dict()

    frame = patients()
    first = look(frame)["id"]
    waiver = {"waive": {"other_looks": f"{first} was another hospital's."}}
    with pytest.raises(HoldoutUsedError, match="This holdout is used"):
        look(frame.sample(frac=1, random_state=0), contract=waiver)
    renamed = frame.rename(columns={"x1": "a", "x2": "b", "x3": "c", "ward": "d"})
    for edited in (frame[:390], frame.assign(x1=2 * frame.x1), renamed):
        with pytest.raises(HoldoutUsedError, match=f"(?s)cannot tell.*name {first}"):
            look(edited)
    assert look(patients(seed=5), contract=waiver)["look"]["status"] == "first"
    assert look(patients(seed=1, first=400))["look"]["status"] == "first"
    assert look(frame[:390], {"reuse": "A trial."})["look"]["status"] == "reused"


def test_a_store_is_closed_to_others_unless_it_was_made_for_a_team(bare, monkeypatch):
    def mode(folder):
        return stat.S_IMODE(folder.stat().st_mode)

    assert mode(Store.near(bare.folder).create().root) == 0o700
    (team := bare.folder / "team").mkdir()
    team.chmod(0o2770)
    assert mode(Store(team).create().root) == 0o2770
    (old := bare.folder / "old").mkdir(0o755)
    (old / "format").write_text("2")
    assert mode(Store(old).checked().root) == 0o700


def test_the_store_of_another_user_is_taken_only_when_it_is_named(bare, monkeypatch):
    theirs = Store.near(bare.folder).create().root
    (below := bare.folder / "mine").mkdir()
    assert Store.near(below).root == theirs
    monkeypatch.setattr(os, "getuid", lambda: theirs.stat().st_uid + 1)
    assert Store.near(below).root == below / ".heldonce"
    with pytest.raises(ProtocolError, match="belongs to another user"):
        Store.near(bare.folder)
    monkeypatch.setenv("HELDONCE_HOME", str(theirs))
    assert Store.near(below).root == theirs


def test_scrub_leaves_the_files_that_a_model_may_look_for(tmp_path):
    (kit := tmp_path / "code" / "kit").mkdir(parents=True)
    (tmp_path / "MLmodel").write_text("metadata: {heldonce: {format: 2}}")
    (tmp_path / "model.pkl").write_bytes(pickle.dumps("kit"))
    (kit / "__init__.py").write_text("TABLES = Path(__file__).parent.glob('*.txt')")
    for name in ("a.txt", "unused.py"):
        (kit / name).touch()
    assert prune_model(tmp_path) == ["code/kit/a.txt"]
    assert sorted(each.name for each in kit.iterdir()) == ["__init__.py", "a.txt"]
