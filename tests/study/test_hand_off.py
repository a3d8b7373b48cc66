"""The logged model, the final fit, and ways of working that need a whole run."""

import json
import subprocess
import sys
from pathlib import Path

import mlflow.pyfunc
import mlflow.sklearn
import numpy as np
import pandas as pd
import pytest
from mlflow import MlflowClient
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import heldonce
import steps
from heldonce import ContractError, DataError
from projects import artifact, part
from simulated import LINEAR, TREE, patients, protocol

FRAME = patients(500)[["x1", "x2", "ward", "y"]]

WITHOUT_HELDONCE = """
import json, sys
sys.modules["heldonce"] = None  # importing it now fails
import mlflow.pyfunc, pandas
from mlflow.pyfunc.scoring_server import invocations
model = mlflow.pyfunc.load_model(sys.argv[1])
rows = json.loads(pandas.read_csv(sys.argv[2], sep=";", dtype=str).to_json(orient="records"))
body = json.dumps({"dataframe_records": rows, "params": {"probabilities": True}})
model.predict(model.input_example)
print(invocations(body, "application/json", model, model.metadata.get_input_schema()).response)
"""


def test_the_logged_model_cleans_raw_rows_and_needs_no_heldonce(project):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta((FRAME.x2 * 60).round(), "D")
    raw = FRAME.assign(
        x1=[f"${each:.2f}".replace(".", ",") for each in FRAME.x1 + 5],
        x2=days.dt.strftime("%d/%m/%Y"),
        age=np.where(FRAME.index % 5, FRAME.index % 50, -999),
        ward=FRAME.ward.replace("north", " north "),
    )
    raw.to_csv(project.folder / "raw.csv", sep=";", index=False)
    boosted = {"estimator": "lightgbm.LGBMClassifier", "preprocess": "native"}
    data = {"path": "raw.csv", "missing": [-999]}
    result = steps.evaluate(project.write(data=data, candidates={"m": boosted}))
    folder, holdout = Path(result.to_dict()["artifacts"]["model"]), artifact(result, "predictions")
    expected = holdout["m.probability.1"].to_numpy()

    command = [sys.executable, "-c", WITHOUT_HELDONCE, folder, project.folder / "raw.csv"]
    served = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    assert_allclose(pd.DataFrame(served["predictions"])["1"][holdout.row], expected, atol=1e-12)
    # One row at a time, the order of day and month cannot be read off the rows.
    one_by_one = [result.model.predict_proba(raw.iloc[[row]])[0, 1] for row in holdout.row[:30]]
    assert_allclose(one_by_one, expected[:30], atol=1e-12)
    assert mlflow.sklearn.load_model(str(folder)).classes_.tolist() == [0, 1]
    pins = {line.split("==")[0] for line in (folder / "requirements.txt").read_text().split()}
    assert {"lightgbm", "pyarrow", "scikit-learn", "mlflow"} <= pins
    assert "heldonce" not in pins
    assert "south" not in (folder / "input_example.json").read_text()


def test_an_object_of_the_users_own_class_runs_and_travels(project, monkeypatch):
    (project.folder / "mine.py").write_text(
        "import heldonce\nfrom sklearn.linear_model import LogisticRegression\n"
        "class Own(LogisticRegression):\n"
        "    def fit(self, X, y, sample_weight=None):\n        return super().fit(X, y)\n"
    )
    monkeypatch.chdir(project.folder)
    monkeypatch.syspath_prepend(project.folder)
    own = protocol(candidates={"m": __import__("mine").Own()})
    result = steps.evaluate(own, data=FRAME)
    (project.folder / "mine.py").unlink()
    del sys.modules["mine"]
    model = mlflow.pyfunc.load_model(result.to_dict()["artifacts"]["model"])
    holdout = artifact(result, "predictions")
    assert model.predict(FRAME)[holdout.row].astype(str).tolist() == holdout["m.decision"].tolist()


def test_a_final_fit_can_follow_the_look_and_is_what_gets_promoted(project):
    keys = {
        "candidates": {
            "m": LINEAR
            | {"preprocess": False, "features": ["x1", "x2"], "search": {"C": [1e-4, 9]}}
        },
        "compare": {"baseline": "naive", "promote": "risk@champion"},
    }
    first = steps.evaluate(project.write(FRAME, **keys)).to_dict()
    path = project.write(final_fit=True, **keys)
    final = steps.evaluate(path).to_dict()
    assert (final["look"]["status"], final["scores"]) == ("replayed", first["scores"])
    assert final["final_fit"] == {"model": "m", "rows": 500, "scored": False}
    assert steps.evaluate(path).to_dict()["promotion"] == final["promotion"]

    client = MlflowClient(final["tracking"]["uri"], final["tracking"]["uri"])
    version = client.get_model_version_by_alias("risk", "champion")
    assert (int(version.version), version.tags["heldonce.scored"]) == (2, "false")
    found = mlflow.pyfunc.load_model(version.source).predict(FRAME, params={"probabilities": True})
    direct = LogisticRegression(C=9).fit(FRAME[["x1", "x2"]], FRAME.y)
    assert_allclose(found, direct.predict_proba(FRAME[["x1", "x2"]]), atol=1e-9)
    assert set(part(heldonce.verify(path), "checks").status) == {"passed"}
    again = project.write(
        file="again.yaml", candidates={"m": {"model": final["artifacts"]["final_model"]}}
    )
    with pytest.raises(ContractError, match="100 of 100 holdout rows were training data"):
        heldonce.check(again)


def test_a_holdout_in_its_own_file_follows_the_development_rows(project):
    FRAME[400:].iloc[:, ::-1].to_csv(project.folder / "test.csv", sep=";", index=False)
    split = {"by": "file", "holdout": {"path": "test.csv"}}
    path = project.write(FRAME[:400], split=split, name="Default")
    result = steps.evaluate(path)
    assert sorted(artifact(result, "predictions").row) == list(range(400, 500))
    expected = log_loss(FRAME.y[400:], result.model.predict_proba(FRAME[400:]))
    assert result.scores.estimate[0] == pytest.approx(expected)
    assert set(part(heldonce.verify(path), "checks").status) == {"passed"}
    tracking = result.to_dict()["tracking"]
    run = MlflowClient(tracking["uri"]).get_run(tracking["run_id"])
    assert run.info.artifact_uri.startswith((project.folder / ".heldonce").as_uri())


def test_predictions_for_the_holdout_alone_are_scored_there(project):
    p = 1 / (1 + np.exp(-FRAME.x1))
    frame = FRAME.assign(part=["train"] * 300 + ["test"] * 200, old=p.where(FRAME.index >= 300))
    keys = {
        "split": {"column": "part", "holdout": {"value": "test"}},
        "candidates": {"old": {"predictions": "old"}, "new": TREE},
        "compare": {"baseline": "old"},
        "slices": "ward",
    }
    with pytest.raises(DataError, match="missing in 1 row to be scored"):
        heldonce.check(project.write(frame.assign(old=frame.old.mask(frame.index == 499)), **keys))
    path = project.write(frame, **keys)
    assert np.isnan(steps.develop(path).leaderboard.set_index("model").estimate["old"])
    scores = steps.evaluate(path).scores.query("set == 'holdout' and model == 'old'")
    assert scores.estimate.iloc[0] == pytest.approx(log_loss(FRAME.y[300:], p[300:]))


def test_fresh_rows_wait_for_a_numeric_label_delay(project):
    frame = patients(1200).assign(day=lambda f: f.visit // 10)[["day", "x1", "x2", "y"]]
    columns = {"time": "day", "label_delay": 10}
    steps.evaluate(project.write(frame[:600], columns=columns))
    result = steps.evaluate(project.write(frame, columns=columns), fresh=True)
    assert frame.day[artifact(result, "predictions").row].max() == 109


def test_codes_reach_the_model_unchanged_in_monitoring_and_in_a_fresh_look(project):
    def coded(rows, seed):
        rng = np.random.default_rng(seed)
        code = rng.integers(4, size=rows)
        y = (code % 2 == 1) ^ (rng.random(rows) < 0.1)
        return pd.DataFrame(
            {"code": np.array(["0117", "117", "3.1", "3.10"])[code], "x": rng.random(rows), "y": y}
        )

    coded(400, 0).astype({"code": "category"}).to_parquet(project.folder / "data.parquet")
    coded(400, 1).to_csv(project.folder / "live.csv", index=False)
    monitor = {"data": "live.csv", "window": 200, "tolerance": 0.05}
    path = project.write(data="data.parquet", metric="accuracy", monitor=monitor, slices="code")
    steps.evaluate(path)
    windows = steps.monitor(path).to_dict()["windows"]
    assert [each["scores"][0]["estimate"] > 0.8 for each in windows] == [True, True]
    assert steps.evaluate(path, fresh=True).scores.estimate[0] > 0.8
    assert set(part(heldonce.verify(path), "checks").status) == {"passed"}
