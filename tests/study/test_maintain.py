"""The loop: when it retrains, on which rows, what it records, and when it holds back."""

import json
import shutil
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pytest
import shop
from mlflow import MlflowClient
from shop import CHANGE, end_of, launched, maintain
from sklearn.metrics import roc_auc_score

import heldonce
import steps
from heldonce import ProtocolError
from heldonce.adapters.mlflow.client import tracking_uri
from heldonce.adapters.storage.store import Store
from projects import Project, finish


def versions(project):
    registry = MlflowClient(*[tracking_uri(Store.near(project.folder))] * 2)
    holder = str(registry.get_registered_model("shop").aliases["champion"])
    return holder, len(registry.search_model_versions("name = 'shop'"))


def told(webhook):
    return [(each["kind"], each["change"]) for each in webhook.received]


def last_look(path):
    return json.loads(Path(heldonce.status(path).to_dict()["looks"][-1]["result"]).read_text())


@pytest.fixture(scope="module")
def launched_once(shared_store, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("shop"))
    shutil.copytree(shared_store.root / "mlflow", project.folder / ".heldonce" / "mlflow")
    launched(project)
    return project.folder


@pytest.fixture
def served(launched_once, tmp_path, webhook):
    return Project(shutil.copytree(launched_once, tmp_path / "shop"))


def test_a_change_is_repaired_and_a_rollback_then_holds(served, webhook):
    path = shop.write(served, final_fit=True)
    before = heldonce.status(path).to_dict()["splits"]
    assert maintain(path, CHANGE - 1)["action"] == "none"
    assert heldonce.status(path).to_dict()["splits"] == before
    first = maintain(path, CHANGE)
    assert (first["action"], first["step"]["until"] >= end_of(CHANGE + 1)) == ("waiting", True)
    maintain(path, CHANGE)

    done = maintain(path, CHANGE + 1)
    assert (done["action"], done["serving"]["version"], done.get("alarm")) == (
        "promoted",
        "2",
        None,
    )
    assert done["look"]["fresh"]["trained_from"] == end_of(CHANGE - 1)
    split = last_look(path)["split"]
    assert (split["development_rows"], split["holdout_rows"]) == (500, 500)
    assert told(webhook) == [
        ("performance", "opened"),
        ("retraining", "waiting"),
        ("performance", "resolved"),
        ("retraining", "promoted"),
    ]

    registry = MlflowClient(*[tracking_uri(Store.near(served.folder))] * 2)
    model = mlflow.pyfunc.load_model(registry.get_model_version_download_uri("shop", "2"))
    later = shop.rows(seed=1)[-5000:]
    said = np.asarray(model.predict(later[shop.FEATURES])).ravel()
    assert np.mean(said == (later[shop.FEATURES] @ shop.AFTER > 0)) > 0.93
    heldonce.verify(path)
    assert (maintain(path, CHANGE + 2)["action"], versions(served)) == ("none", ("2", 2))

    heldonce.rollback(path, why="Too slow.")
    held = maintain(path, CHANGE + 5)
    assert (held["step"]["cause"], versions(served)) == ("person", ("1", 2))
    asked = steps.evaluate(path, fresh=True)
    fresh = asked.to_dict()["fresh"]
    assert (fresh["tries"], asked.to_dict()["bootstrap"]["confidence"]) == (2, 0.9955)
    best = roc_auc_score(later.y, later[shop.FEATURES] @ shop.AFTER)
    assert roc_auc_score(later.y, asked.model.predict_proba(later)[:, 1]) > best - 0.02
    heldonce.verify(path)


@pytest.mark.parametrize(
    ("column", "spoil", "cause"),
    [
        ("x1", lambda f: np.nan, "feed"),
        ("x1", lambda f: 100 * f.x1, "feed"),
        ("y", lambda f: f.y.where(f.x3 > 0), "labels"),
    ],
    ids=["blank", "another unit", "half the labels"],
)
def test_rows_of_a_spoilt_window_neither_train_nor_judge(served, column, spoil, cause):
    table = shop.rows()
    table[column] = table[column].mask(table.id // 500 == CHANGE + 1, spoil(table))
    path = shop.write(served, table)
    assert maintain(path, CHANGE + 1)["step"]["cause"] == cause
    done = maintain(path, CHANGE + 2)
    assert done["action"] == "promoted"
    split = last_look(path)["split"]
    assert (split["development_rows"], split["holdout_rows"]) == (500, 500)


def test_labels_that_are_not_final_neither_train_nor_judge(project, webhook):
    path = launched(project, delay="7d")
    for week in range(CHANGE + 1, 23, 2):
        if (found := maintain(path, week))["action"] == "promoted":
            break
        assert found["step"].get("cause") == "rows"
    look = last_look(path)
    assert look["fresh"]["trained_from"] >= end_of(CHANGE - 1)
    rows = sum(look["split"][f"{side}_rows"] for side in ("development", "holdout", "gap"))
    assert rows <= 500 * week + 72


def test_a_fall_that_retraining_cannot_mend_spends_no_look(served, webhook):
    path = shop.write(served, shop.rows(after=shop.BEFORE / 4))
    assert [maintain(path, CHANGE + n)["action"] for n in (2, 5)] == ["waiting"] * 2
    assert (len(heldonce.status(path).to_dict()["looks"]), versions(served)) == (1, ("1", 1))


def test_a_look_that_does_not_pass_says_why_and_the_next_waits_for_more_rows(served):
    rule = {"baseline": "naive", "guardrails": [{"metric": "roc_auc", "at_least": 0.99}]}
    path = shop.write(served, compare=rule)
    kept, waits = (maintain(path, CHANGE + n) for n in (1, 2))
    assert (kept["action"], waits["step"]["cause"]) == ("kept", "rows")
    assert "guardrail" in kept["step"]["message"]


def test_predictions_of_another_model_in_the_log_are_no_reason_to_retrain(served):
    table = shop.rows(after=shop.BEFORE)
    said = np.random.default_rng(0).random(len(table))
    table.assign(said=said)[4000:].to_csv(served.folder / "log.csv", index=False)
    monitor = {"data": "log.csv", "window": "week", "tolerance": 0.02, "predictions": "said"}
    path = shop.write(served, table, monitor=monitor)
    assert "which model production runs" in maintain(path, CHANGE)["step"]["message"]


def test_always_retrains_without_an_incident_and_a_fault_is_told_once(served, webhook):
    path = shop.write(served, retrain={"when": "always", "window": "all"})
    assert maintain(path, CHANGE - 1)["action"] == "waiting"
    path = shop.write(served, retrain={"when": "always", "window": "soon"})
    for _ in range(2):
        with pytest.raises(ProtocolError, match="no length of time"):
            maintain(path, CHANGE - 1)
    assert told(webhook) == [("retraining", "waiting")] * 2


@pytest.mark.parametrize(
    "point",
    [
        ("before", "heldonce.study.look.finish.with_views"),
        ("before", "heldonce.study.serve.promotion.register"),
        ("before", "heldonce.flows.maintain.outcome"),
    ],
)
def test_a_killed_step_is_finished_once_though_more_rows_have_come(served, webhook, point):
    path = shop.write(served)
    words = "maintain", path, "--as-of", end_of(CHANGE + 1), "--no-prefect"
    assert finish(served.fork(*words, strike=("kill", *point))).code == -9
    assert [maintain(path, CHANGE + n)["action"] for n in (2, 3)] == ["promoted", "none"]
    assert (len(heldonce.status(path).to_dict()["looks"]), versions(served)) == (2, ("2", 2))
    assert told(webhook).count(("retraining", "promoted")) == 1


def test_a_protocol_that_cannot_be_maintained_is_refused(bare):
    path = shop.write(
        bare, columns={"id": "id"}, monitor={"data": "live.csv", "window": 500, "tolerance": 0}
    )
    with pytest.raises(ProtocolError, match="trains on earlier rows"):
        maintain(path, 0)
