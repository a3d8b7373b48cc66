"""A survival study, from `init` to monitoring."""

import subprocess
import sys
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import heldonce
import steps
from benchmarks.survival import LOSS, cohort
from heldonce import ContractError, ProtocolError
from heldonce.cli import main
from projects import check_of, part
from simulated import LINEAR, patients, protocol
from support import real_data

KEYS = {"task": "survival", "target": "time", "at": 1, "metric": "brier"}
EVENT = {"event": "event"}


def rows_of(count=1500, seed=0, loss=LOSS[45]):
    return cohort(np.random.default_rng(seed), count, loss)[["time", "event", "x1", "x2"]]


@pytest.mark.parametrize(
    "candidate",
    [
        LINEAR,
        LINEAR | {"calibrate": "isotonic"},
        {"estimator": "sklearn.neighbors.KNeighborsClassifier", "params": {"n_neighbors": 200}},
        {"estimator": "lightgbm.LGBMClassifier", "params": {"num_leaves": 4}, "early_stopping": 20},
    ],
    ids=["weights", "calibrated", "no weights", "early stopping"],
)
def test_any_classifier_learns_the_risk_that_rows_without_censoring_show(tmp_path, candidate):
    train, test = rows_of(8000, loss=LOSS[70]), rows_of(4000, seed=1, loss=0)
    model, _ = steps.fitted(tmp_path, train, candidate, columns=EVENT, **KEYS)
    risk, happened = model.predict(test[["x1", "x2"]]), test.time <= 1
    assert risk.mean() == pytest.approx(happened.mean(), abs=0.04)
    assert np.mean((risk - happened) ** 2) < 0.215 < happened.var()
    assert (train.event & (train.time <= 1)).mean() < happened.mean() - 0.2


def test_scikit_survivals_models_predict_as_they_do_directly(tmp_path):
    sksurv = pytest.importorskip("sksurv")
    from sksurv.ensemble import RandomSurvivalForest
    from sksurv.linear_model import CoxPHSurvivalAnalysis
    from sksurv.svm import FastSurvivalSVM

    rows = rows_of(300).assign(time=lambda f: f.time + 0.01)
    for estimator in (
        make_pipeline(StandardScaler(), CoxPHSurvivalAnalysis()),
        RandomSurvivalForest(5, random_state=0),
        FastSurvivalSVM(rank_ratio=0, fit_intercept=True, random_state=0),
    ):
        candidate, keys = {"estimator": estimator, "preprocess": False}, KEYS | {"metric": "uno_c"}
        model, order = steps.fitted(tmp_path, rows, candidate, columns=EVENT, **keys)
        train, x = rows.iloc[order], rows[["x1", "x2"]]
        estimator.fit(train[["x1", "x2"]], sksurv.util.Surv.from_dataframe("event", "time", train))
        if isinstance(estimator, FastSurvivalSVM):
            assert_allclose(model.predict(x), -estimator.predict(x))
        else:
            assert_allclose(
                model.predict(x), [1 - f(1) for f in estimator.predict_survival_function(x)]
            )


def test_rotterdam_develops_and_gbsg_validates_and_the_model_loads_without_heldonce(project):
    pytest.importorskip("sksurv")
    rows = pd.read_csv(real_data("breast_cancer_survival.csv"))
    cox = {"estimator": "sksurv.linear_model.CoxPHSurvivalAnalysis", "params": {"alpha": 1.0}}
    path = project.write(
        rows,
        **KEYS | {"target": "years", "at": 5, "also": ["harrell_c", "observed_expected"]},
        columns=EVENT | {"id": "id"},
        split={"column": "cohort", "holdout": {"value": "gbsg"}},
        candidates={"cox": cox},
    )
    result = steps.evaluate(path)
    found = result.scores.query("set == 'holdout' and model == 'cox'").set_index("metric")
    assert found.low.harrell_c < 0.675 < found.high.harrell_c
    # The Kaplan-Meier risk of the published validation.
    expected = result.predictions["cox.probability.1"].mean()
    assert found.estimate.observed_expected * expected == pytest.approx(0.508, abs=1e-3)
    groups = part(result, "risk_groups")
    observed = [each["estimate"] for each in groups.observed]
    assert (groups.rows.sum(), observed) == (686, sorted(observed))
    assert "Events by risk group" in Path(result.to_dict()["artifacts"]["report"]).read_text()
    assert set(part(heldonce.verify(path), "checks").status) == {"passed"}
    script = (
        "import sys; sys.modules['heldonce'] = None; import mlflow, pandas;"
        f"model = mlflow.pyfunc.load_model({result.to_dict()['artifacts']['model']!r});"
        "print(*model.predict(pandas.read_csv('data.csv').drop(columns=['years', 'event'])[-3:]))"
    )
    said = subprocess.check_output([sys.executable, "-c", script], cwd=project.folder, text=True)
    risks = result.predictions.set_index("row")["cox.probability.1"][rows.index[-3:]]
    assert list(map(float, said.split())) == pytest.approx(list(risks))


def test_init_leads_to_a_verdict_over_sites(project, monkeypatch, capsys):
    monkeypatch.chdir(project.folder)
    rows = rows_of().assign(
        site=np.arange(1500) % 4, event=lambda f: f.event.map({True: "yes", False: "no"})
    )
    rows.to_csv("t.csv", index=False)
    assert main(["init", "t.csv", "--target", "time", "--out", "other.yaml"]) == 0
    assert "task: survival" in " ".join(capsys.readouterr().out.split())
    heldonce.init("t.csv", target="time", event="event", at=1, site="site")
    text = Path("t.yaml").read_text().replace("baseline: linear", "baseline: naive")
    Path("t.yaml").write_text(text.replace("[4, 31]", "[4], max_iter: [5]"))
    result = steps.evaluate("t.yaml").to_dict()
    assert (result["verdict"], result["pooled_gains"][0]["sites"]) == ("pass", 4)


def test_a_model_is_watched_on_times_that_arrive_apart_and_is_then_replaced(project):
    rows = rows_of(4500).assign(id=np.arange(4500))
    rows.loc[3000:, "x1"] *= -1
    rows[1500:].drop(columns=["time", "event"]).to_csv(project.folder / "live.csv", index=False)
    labels = rows.loc[1500:, ["id", "time", "event"]]
    labels.assign(event=labels.event.where(labels.id < 3000)).to_csv(
        project.folder / "y.csv", index=False
    )
    monitor = {"data": "live.csv", "labels": "y.csv", "window": 500, "tolerance": 0.01}
    keys = KEYS | {"columns": EVENT | {"id": "id"}, "monitor": monitor}
    path = project.write(rows[:1500], compare={"baseline": "naive", "promote": "s@live"}, **keys)
    first = steps.evaluate(path)
    before = steps.monitor(path)
    assert list(before.windows.status) == ["ok"] * 3 + ["overdue"] * 3
    assert before.to_dict()["windows"][3]["estimated"]
    labels.to_csv(project.folder / "y.csv", index=False)
    found = steps.monitor(path).incidents.query("state == 'open'")
    assert list(found.kind) == ["performance"]
    fresh = steps.evaluate(path, fresh=True).to_dict()
    assert (fresh["split"]["holdout_rows"], fresh["fresh"]["champion"]["model"]) == (3000, "linear")

    other = {"old": {"model": first.to_dict()["artifacts"]["model"]}}
    with pytest.raises(ProtocolError, match="gives the risk by 1"):
        heldonce.check(project.write(file="b.yaml", candidates=other, **keys | {"at": 2}))
    assert_allclose(
        mlflow.pyfunc.load_model(other["old"]["model"]).predict(rows[:5]),
        first.model.predict(rows[:5]),
    )


def finding(rows, name="censoring", **keys):
    return check_of(heldonce.check(protocol(**keys), data=rows), name)


def test_censoring_that_was_not_declared_is_noticed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows, ridge = rows_of(), {"m": {"estimator": "sklearn.linear_model.Ridge"}}
    as_amount = finding(rows, target="time", task="regression", metric="mae", candidates=ridge)
    cancer = pd.read_csv(real_data("breast_cancer_survival.csv"))
    as_class = finding(cancer, target="event", columns={"exclude": ["years", "id"]})
    # Customers who signed up lately have had no time to leave.
    age, whole = np.linspace(2, 0.01, 1500), rows_of(loss=0)
    churn = whole[["x1", "x2"]].assign(
        y=1 * (whole.time < age), joined=pd.date_range("2020", periods=1500)
    )
    for found in (as_amount, as_class, finding(churn, columns={"time": "joined"})):
        assert (found["status"], "`task: survival`" in found["message"]) == ("warned", True)
    assert finding(patients(3000), columns={"time": "day"})["status"] == "passed"


def test_censoring_that_is_tied_to_the_risk_is_noticed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert finding(rows_of(), columns=EVENT, **KEYS)["status"] == "passed"

    def tied(strength):
        rows = rows_of(4000, loss=0)
        end = np.random.default_rng(5).exponential(2 * np.exp(-strength * rows.x1))
        return rows.assign(time=np.minimum(rows.time, end), event=rows.time <= end)

    assert "go with `x1`" in finding(tied(0.35), columns=EVENT, **KEYS)["message"]
    with pytest.raises(ContractError, match="can be told from `x1`"):
        finding(tied(1), columns=EVENT, **KEYS)


def test_a_column_that_tells_only_who_is_lost_stops_the_study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows, age = rows_of(3000, loss=0), np.linspace(2, 0.01, 3000)
    rows = rows.assign(time=np.minimum(rows.time, age), event=rows.time <= age)
    assert finding(rows, columns=EVENT, **KEYS)["status"] == "passed"
    for app in (np.where(age < 0.8, "new", "old"), np.arange(3000), np.where(age < 0.5, np.nan, 1)):
        with pytest.raises(ContractError, match="can be told from `app`"):
            finding(rows.assign(app=app), columns=EVENT, **KEYS)
    risks = {"flat": np.full(3000, 0.5), "worse": np.where(age < 0.8, 0.95, 0.5)}
    with pytest.raises(heldonce.DataError, match="predictions of `worse`"):
        heldonce.compare(rows.time, risks, event=rows.event, at=1, metric="brier")
    dated = rows.assign(day=pd.date_range("2020", periods=3000))
    assert (
        "earlier `at`"
        in finding(dated, "enough_units", columns=EVENT | {"time": "day"}, **KEYS)["message"]
    )


def test_a_copy_of_the_event_or_of_its_time_is_a_leak(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows, keys = (
        rows_of(),
        KEYS | {"at": 0.3, "contract": {"waive": {"censoring": "Tested apart."}}},
    )
    for copy in (rows.event.map({True: "closed", False: "active"}), rows.time * (5 + rows.x2 / 5)):
        found = finding(rows.assign(copy=copy), "target_leak", columns=EVENT, **keys)
        assert found["status"] == "warned" and "`copy`" in found["message"]


@pytest.mark.parametrize(
    ("rows", "keys", "said"),
    [
        (rows_of(), {"at": 60}, "Choose an earlier `at`"),
        (rows_of().assign(time=lambda f: f.time - 0.01), {}, "is negative"),
        (rows_of().assign(event=lambda f: f.event.mask(f.index == 3)), {}, "`event` is blank"),
        (rows_of(), {"at": None}, "at: is required"),
        (rows_of(), {"candidates": {"m": LINEAR | {"features": ["event"]}}}, "is the target"),
        (rows_of(), {"task": "regression", "metric": "mae"}, "no effect on a regression"),
    ],
)
def test_a_study_that_cannot_be_judged_is_refused(tmp_path, monkeypatch, rows, keys, said):
    monkeypatch.chdir(tmp_path)
    with pytest.raises((ContractError, ProtocolError), match=said):
        finding(rows, columns=EVENT, **KEYS | keys)
