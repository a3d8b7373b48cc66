"""Ordinary models and tables, with default settings, give what direct use gives or are refused."""

import importlib.util
import tracemalloc

import mlflow
import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, StackingRegressor, VotingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder

import heldonce
import steps
from heldonce import HeldonceError, HoldoutUsedError, ProtocolError
from projects import artifact, check_of, estimates
from simulated import LINEAR, patients, protocol

AMOUNTS = {"task": "regression", "metric": "mae"}
UNUSED = {"exclude": ["visit", "patient", "day"]}


def amounts(seed=0):
    rows = patients(300, seed)[["x3", "ward", "x2", "x1"]]
    return rows.assign(y=3 * rows.x1 + 2 * (rows.ward == "east") + rows.x3 / 2)


class Wrapper(RegressorMixin, BaseEstimator):
    def __init__(self, inner=None):
        self.inner = inner

    def fit(self, X, y, **fit_params):
        self.fitted_ = clone(self.inner).fit(X, y, **fit_params)
        return self

    def predict(self, X):
        return self.fitted_.predict(X)


class Builder(Wrapper):
    """Its preprocessing cannot be seen before it is fitted."""

    def fit(self, X, y):
        self.fitted_ = make_pipeline(StandardScaler(), Ridge()).fit(X, y)
        return self


def encoded(text, numbers):
    columns = make_column_transformer((OneHotEncoder(), text), ("passthrough", numbers))
    return make_pipeline(columns, Ridge())


BY_NAME, BY_PLACE = encoded(["ward"], ["x1"]), encoded([1], [3, 0])
CORES = st.sampled_from([BY_NAME, BY_PLACE, make_pipeline(StandardScaler(), Ridge()), Builder()])
SHAPES = st.recursive(
    CORES,
    lambda inner: st.one_of(
        inner.map(Wrapper),
        inner.map(make_pipeline),
        inner.map(lambda each: GridSearchCV(each, {}, cv=2)),
        inner.map(lambda each: TransformedTargetRegressor(each, transformer=StandardScaler())),
        inner.map(lambda each: VotingRegressor([("a", each), ("b", BY_NAME)])),
        inner.map(lambda each: StackingRegressor([("a", each)], cv=2)),
    ),
    max_leaves=3,
)


def test_own_preprocessing_predicts_as_directly_or_is_refused_before_the_look(
    new_project, monkeypatch
):
    frame, outcomes = amounts(), []

    @settings(max_examples=16)
    @given(SHAPES)
    @example(BY_PLACE)
    @example(Builder())
    def check(estimator):
        monkeypatch.chdir(new_project().folder)
        spec = protocol(candidates={"m": {"estimator": estimator}}, **AMOUNTS)
        try:
            result = steps.evaluate(spec, data=frame)
        except ProtocolError as error:
            outcomes.append("refused")
            assert "`preprocess: " in str(error)
            assert heldonce.status(spec).to_dict()["looks"] == []
            return
        outcomes.append("equal")
        order, sides = artifact(result, "order").row, artifact(result, "split").side
        train = frame.iloc[[row for row in order if sides[row] == "development"]]
        direct = clone(estimator).fit(train.drop(columns="y"), train.y)
        held = frame.iloc[result.predictions.row].drop(columns="y")
        assert_allclose(result.predictions["m.value"], direct.predict(held), atol=1e-9)

    check()
    assert min(outcomes.count("equal"), 3 * outcomes.count("refused")) > 5


def test_weights_reach_a_wrapper_that_only_hands_its_keywords_on(tmp_path):
    rows = amounts()[["x1", "y"]].assign(w=np.tile([1, 30], 150))
    rows["y"] += 10 * (rows.w == 1)
    candidate = {"estimator": Wrapper(LinearRegression()), "preprocess": False}
    model, _ = steps.fitted(tmp_path, rows, candidate, columns={"weight": "w"}, **AMOUNTS)
    direct = LinearRegression().fit(rows[["x1"]], rows.y, rows.w)
    assert_allclose(model.predict(rows), direct.predict(rows[["x1"]]))


def shops(rows, seed=0):
    rng = np.random.default_rng(seed)
    shop = rng.integers(1000, size=rows)
    chance = expit(np.random.default_rng(9).normal(0, 2, 1000)[shop])
    return pd.DataFrame({"shop": [f"s{e}" for e in shop], "x": rng.random(rows)}).assign(
        y=1 * (rng.random(rows) < chance)
    )


def test_a_column_of_many_values_keeps_its_signal(tmp_path):
    train, test = shops(20_000), shops(20_000, seed=1)
    model, _ = steps.fitted(tmp_path, train, LINEAR)
    peer = make_pipeline(TargetEncoder(), LogisticRegression()).fit(train[["shop"]], train.y)
    theirs = log_loss(test.y, peer.predict_proba(test[["shop"]]))
    assert log_loss(test.y, model.predict_proba(test)) < theirs + 0.005 < 0.52


@pytest.mark.parametrize("role", ["group", "time"])
def test_a_column_that_only_repeats_the_group_or_the_day_misleads_no_model(project, role):
    rng, unit = np.random.default_rng(0), np.arange(3000) // 10
    rows = pd.DataFrame(
        {"unit": unit, "alias": [f"a{e}" for e in unit], "x": rng.normal(size=3000)}
    )
    rows["y"] = rows.x + rng.normal(0, 2, 300)[unit] + rng.normal(size=3000)
    tree = {"estimator": "sklearn.tree.DecisionTreeRegressor", "params": {"max_depth": 3}}
    candidates = {"with": tree, "without": tree | {"features": ["x"]}}
    path = project.write(rows, columns={role: "unit"}, candidates=candidates, **AMOUNTS)
    found = estimates(steps.develop(path))
    assert found["with"] == pytest.approx(found["without"], rel=0.01)


def test_many_text_columns_make_no_huge_matrix(tmp_path):
    rng = np.random.default_rng(0)
    words = np.array([f"v{each}" for each in range(100)])
    rows = pd.DataFrame(words[rng.integers(100, size=(10_000, 20))]).add_prefix("c")
    rows["y"] = rng.integers(2, size=10_000)
    tracemalloc.start()
    steps.fitted(tmp_path, rows, LINEAR)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000 * 20 * 64 * 8 / 2


def test_a_lack_of_memory_is_a_plain_error(project):
    (project.folder / "greedy.py").write_text(
        "import numpy\nfrom sklearn.dummy import DummyClassifier\n"
        "class Greedy(DummyClassifier):\n    def fit(self, X, y):\n        numpy.zeros(2**55)\n"
    )
    with pytest.raises(HeldonceError, match=r"(?i)memory"):
        steps.develop(project.write(patients(), candidates={"m": {"estimator": "greedy.Greedy"}}))


CELL = """\
from sklearn.linear_model import Ridge
SHIFT = 0
class Shifted(Ridge):
    def predict(self, X):
        return super().predict(X) + SHIFT  {comment}
"""


def test_a_notebooks_class_is_left_alone_and_its_comments_change_no_look(project, monkeypatch):
    monkeypatch.chdir(project.folder)

    def run_cell(number, comment=""):
        (file := project.folder / f"cell_{number}.py").write_text(CELL.format(comment=comment))
        cell = {"__name__": "__main__"}
        exec(compile(file.read_text(), file, "exec"), cell)
        return cell, protocol(candidates={"m": {"estimator": cell["Shifted"]()}}, **AMOUNTS)

    cell, spec = run_cell(1)
    method, frame = cell["Shifted"].predict, amounts()
    first = steps.evaluate(spec, data=frame)
    assert len(first.model.predict(frame)) and cell["Shifted"].predict is method
    for again in (spec, run_cell(2, "# A comment.")[1]):
        assert steps.evaluate(again, data=frame).to_dict()["id"] == first.to_dict()["id"]
    cell["SHIFT"] = 5
    assert estimates(steps.develop(spec, data=frame))["m"] == pytest.approx(5, abs=0.1)
    with pytest.raises(HoldoutUsedError):
        steps.evaluate(spec, data=frame)


def test_a_model_of_another_version_names_both(project):
    rows, folder = patients(), project.folder / "old"
    model = LogisticRegression().fit(rows[["x1"]], rows.y)
    mlflow.sklearn.save_model(
        model, folder, serialization_format="cloudpickle", pip_requirements=["scikit-learn"]
    )
    here, described = importlib.import_module("sklearn").__version__, folder / "MLmodel"
    described.write_text(described.read_text().replace(f"n_version: {here}", "n_version: 1.3.2"))
    (folder / "model.pkl").write_bytes(b"c_loss\nCyHalfBinomialLoss\n.")
    path = project.write(rows, candidates={"old": {"model": "old"}})
    with pytest.raises(ProtocolError, match=f"scikit-learn 1.3.2, and this is {here}. Save it"):
        heldonce.check(path)


def test_a_pickle_that_mlflow_may_not_load_is_not_loaded(project, monkeypatch):
    result = steps.evaluate(project.write(patients(), columns=UNUSED))
    monkeypatch.setenv("MLFLOW_ALLOW_PICKLE_DESERIALIZATION", "false")
    with pytest.raises(ProtocolError, match="is a pickle, so it was not loaded"):
        _ = result.model


def test_a_file_that_a_package_reads_is_asked_for_before_the_look(project):
    (kit := project.folder / "reader").mkdir()
    (kit / "c.txt").write_text("0.5")
    (kit / "__init__.py").write_text(
        "from pathlib import Path\nfrom sklearn.linear_model import LogisticRegression\n"
        "C = float(Path(__file__).with_name('c.txt').read_text())\n"
        "class Own(LogisticRegression):\n    pass\n"
    )
    own = {"estimator": "reader.Own"}
    with pytest.raises(ProtocolError, match="under its `files`"):
        steps.evaluate(project.write(patients(), columns=UNUSED, candidates={"m": own}))
    path = project.write(columns=UNUSED, candidates={"m": own | {"files": ["reader/*.txt"]}})
    assert steps.evaluate(path).to_dict()["look"]["status"] == "first"


def test_a_target_leak_closes_the_gate_and_moves_no_alias_until_it_is_waived(project, new_project):
    rows = patients(1000).assign(leak=lambda f: f.y ^ (f.visit % 50 == 0))
    keys = {"columns": UNUSED, "compare": {"baseline": "naive", "promote": "study@champion"}}
    path = project.write(rows, **keys)
    with pytest.raises(HeldonceError, match=r"(?s)target_leak.*No look was spent"):
        steps.evaluate(path, gate=True)
    seen = steps.evaluate(path).to_dict()
    assert (seen["look"]["status"], seen["promotion"]["version"]) == ("first", None)
    assert seen["decision"].startswith("Not decided")
    with pytest.raises(HeldonceError, match="target_leak"):
        steps.evaluate(path, gate=True)
    waived = new_project().write(rows, contract={"waive": {"target_leak": "Known."}}, **keys)
    assert steps.evaluate(waived, gate=True).to_dict()["promotion"]["version"] == "1"


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_scored_table_is_known_after_encoding_and_scaling(project, shuffled):
    rows = patients().drop(columns=UNUSED["exclude"])
    steps.evaluate(project.write(rows))
    coded = pd.get_dummies(rows.drop(columns="y"), dtype=float)
    coded = ((coded - coded.mean()) / coded.std()).assign(y=rows.y)
    with pytest.raises(HoldoutUsedError):
        steps.evaluate(project.write(coded.sample(frac=1, random_state=0) if shuffled else coded))


@pytest.mark.parametrize("roles", [UNUSED, {"time": "day", "exclude": ["visit", "patient"]}])
def test_develop_leaves_the_rows_that_came_after_the_look_to_fresh(project, roles):
    steps.evaluate(project.write(patients(), columns=roles))
    path = project.write(pd.concat([patients(), patients(1000, 1, 400)]), columns=roles)
    # By time, later rows join the holdout anyway.
    assert ("stay unused" in " ".join(steps.develop(path).to_dict()["notes"])) == (roles == UNUSED)
    fresh = steps.evaluate(path, fresh=True).to_dict()
    assert (fresh["look"]["status"], fresh["split"]["holdout_rows"]) == ("first", 1000)


def test_four_classes_may_be_three_numbers_and_a_word(project):
    rows = patients().assign(y=np.tile(["101", "102", "103"] * 3 + ["other"], 40))
    rows.to_parquet(project.folder / "data.parquet")
    for data in ("data.csv", "data.parquet"):
        result = steps.develop(project.write(rows, data=data, columns=UNUSED))
        assert sum("linear.probability" in name for name in result.predictions) == 4


def test_an_id_may_be_several_columns(project):
    rows = patients().drop(columns="patient").assign(visit=lambda f: f.visit % 10)
    roles = {"id": ["day", "visit"], "time": "day"}
    result = steps.evaluate(project.write(rows, columns=roles))
    assert list(result.model.predict(rows.drop(columns=["visit", "day"]))[:3]) != []
    with pytest.raises(HoldoutUsedError):
        steps.evaluate(project.write(rows.assign(x1=0.5, x2=rows.x2**3), columns=roles))
    with pytest.raises(heldonce.ContractError, match="repeat"):
        heldonce.check(project.write(pd.concat([rows, rows[:1].assign(x1=9)]), columns=roles))


def test_databricks_is_asked_for_no_experiment_outside_a_folder(project, monkeypatch):
    from heldonce.adapters.mlflow.tracking import experiment_id

    monkeypatch.setenv("MLFLOW_TRACKING_URI", "databricks")
    with pytest.raises(ProtocolError, match="/Users/YOU/study"):
        experiment_id(None, None, "study")


def test_a_setting_that_goes_by_position_meets_the_columns_in_their_order(tmp_path):
    rows = amounts().drop(columns="ward")
    booster = HistGradientBoostingRegressor(monotonic_cst=[-1, 0, 1], max_iter=10)
    model, order = steps.fitted(tmp_path, rows, {"estimator": booster}, **AMOUNTS)
    direct = clone(booster).fit(rows.iloc[order, :-1], rows.y.iloc[order])
    assert_allclose(model.predict(rows), direct.predict(rows.iloc[:, :-1]))


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_copy_of_a_rare_class_or_an_amount_with_some_wrong_cells_is_a_leak(bare, task):
    rows, wrong = patients(3000), np.arange(3000) % 50 == 0
    if task == "regression":
        rows, keys = rows.assign(y=rows.x1, x1=(2 * rows.x1).mask(wrong, 9 * rows.x2)), AMOUNTS
    else:
        rows, keys = rows.assign(y=1 * (rows.x1 > 1.65), x1=1 * ((rows.x1 > 1.65) ^ wrong)), {}
    ridge = {"estimator": "sklearn.linear_model.Ridge"} if keys else LINEAR
    path = bare.write(rows, columns=UNUSED, candidates={"m": ridge}, **keys)
    assert check_of(heldonce.check(path), "target_leak")["status"] == "warned"


def test_a_metric_without_a_value_in_nested_cv_spends_no_look(project):
    rows = patients(600).assign(y=lambda f: f.y * np.exp(f.x1))
    ridge = {"m": {"estimator": "sklearn.linear_model.PoissonRegressor"}}
    path = project.write(rows, task="regression", metric="gamma_deviance", candidates=ridge)
    with pytest.raises(ProtocolError, match="No look was spent"):
        steps.evaluate(path)
    assert heldonce.status(path).to_dict()["looks"] == []
