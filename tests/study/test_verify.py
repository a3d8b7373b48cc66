import shutil
import sqlite3
from pathlib import Path

import pytest
from mlflow import MlflowClient

import heldonce
import steps
from heldonce import HeldonceError
from heldonce.adapters.storage.formats import get_json, put_json
from heldonce.adapters.storage.store import Store
from heldonce.cli import main
from projects import part
from simulated import patients


def failures(path):
    try:
        checks = part(heldonce.verify(path), "checks")
    except HeldonceError as error:
        checks = part(error.result, "checks")
    return dict(checks.query("status == 'failed'")[["id", "message"]].to_numpy())


def test_verify_names_each_thing_that_changed(project, capfd):
    path = project.write(patients())
    result = steps.evaluate(path)
    parts = result.to_dict()
    assert main(["verify", str(path)]) == 0

    assert failures(project.write(patients().assign(more=1))) == {}
    project.write(patients().assign(x1=lambda f: f.x1.mask(f.visit < 3, 0)))
    assert "3 of the 400 evaluated rows" in failures(path)["data"]
    assert list(failures(project.write(patients(), seed=1))) == ["protocol"]
    project.write()

    client, run_id = MlflowClient(parts["tracking"]["uri"]), parts["tracking"]["run_id"]
    client.log_metric(run_id, "holdout/linear/log_loss", 0.01, step=1)
    (Path(client.download_artifacts(run_id, "")) / "split.parquet").write_text("other")
    assert "holdout/linear/log_loss differs; split.parquet differs" in failures(path)["mlflow"]

    Path(parts["artifacts"]["trials"]).unlink()
    (Path(parts["artifacts"]["model"]) / "model.pkl").write_bytes(b"not a model")
    assert main(["verify", str(path)]) == 6
    assert "trials is missing" in failures(path)["files"]
    assert "model is changed" in failures(path)["files"]
    with pytest.raises(HeldonceError, match="changed, so it was not opened"):
        _ = result.model


def test_a_better_score_written_with_a_valid_digest_does_not_recompute(project):
    path = project.write(patients())
    steps.evaluate(path)
    store = Store(project.folder / ".heldonce")
    with sqlite3.connect(store.root / "ledger.db") as ledger:
        parts = get_json(store, ledger.execute("select result from heldonce_looks").fetchone()[0])
        parts["scores"][0]["estimate"] -= 0.01
        ledger.execute("update heldonce_looks set result = ?", [put_json(store, "result", parts)])
    assert "`scores` differs when recomputed" in failures(path)["scores"]


def test_a_moved_store_replays_verifies_and_logs_in_its_new_place(project, tmp_path):
    before = steps.evaluate(project.write(patients()))
    moved = Path(shutil.move(project.folder, tmp_path / "a new, 100% odd place"))
    after = steps.evaluate(moved / "study.yaml")
    assert after.to_dict()["look"]["status"] == "replayed"
    assert after.scores.equals(before.scores)
    assert len(after.model.predict(patients())) == 400
    steps.develop(moved / "study.yaml")
    assert (failures(moved / "study.yaml"), project.folder.exists()) == ({}, False)


def test_a_store_of_a_later_format_is_refused(project):
    (project.folder / ".heldonce" / "format").write_text("99\n")
    with pytest.raises(HeldonceError, match=r"has format 99.*Upgrade heldonce"):
        steps.evaluate(project.write(patients()))
