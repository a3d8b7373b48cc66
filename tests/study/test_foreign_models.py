"""Models that were fitted elsewhere, beside what they give when they are used directly."""

from importlib import import_module

import lightgbm
import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from mlflow.models import infer_signature
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import heldonce
from heldonce import ProtocolError
from simulated import patients, protocol
from steps import predicted

FRAME = patients(300)[["x1", "ward", "x2", "y"]].round(4)
NUMBERS, Y = FRAME[["x2", "x1"]], FRAME.y
MIXED = FRAME[["ward", "x2", "x1"]].astype({"ward": "category"})
LINEAR = LogisticRegression().fit(NUMBERS, Y)
P = LINEAR.predict_proba(NUMBERS)[:, 1]


def saved(folder, model, flavour="sklearn", **keys):
    if flavour in ("sklearn", "lightgbm"):
        keys["serialization_format"] = "cloudpickle"
    import_module(f"mlflow.{flavour}").save_model(model, folder / "m", pip_requirements=[], **keys)
    return {"model": str(folder / "m")}


def python_model(folder, predict, **keys):
    class Wrapped(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            return predict(model_input)

    mlflow.pyfunc.save_model(folder / "m", python_model=Wrapped(), pip_requirements=[], **keys)
    return {"model": str(folder / "m")}


def csv(folder, frame=FRAME):
    frame.to_csv(folder / "data.csv", index=False)
    return str(folder / "data.csv")


def booster(kind):
    """A model with a native category, its flavour, and its own probabilities."""
    if kind == "XGBClassifier":
        model = xgboost.XGBClassifier(n_estimators=5, enable_categorical=True).fit(MIXED, Y)
        return model, "xgboost", model.predict_proba(MIXED)[:, 1]
    if kind == "xgboost.train":
        matrix = xgboost.DMatrix(MIXED, Y, enable_categorical=True)
        model = xgboost.train({"objective": "binary:logistic"}, matrix, 5)
        return model, "xgboost", model.predict(matrix)
    if kind == "LGBMClassifier":
        model = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1).fit(MIXED, Y)
        return model, "lightgbm", model.predict_proba(MIXED)[:, 1]
    if kind == "lightgbm.train":
        model = lightgbm.train(
            {"objective": "binary", "verbose": -1}, lightgbm.Dataset(MIXED, Y), 5
        )
        return model, "lightgbm", model.predict(MIXED)
    catboost = pytest.importorskip("catboost")
    quiet = {"iterations": 5, "verbose": False, "allow_writing_files": False}
    if kind == "CatBoost":
        model = catboost.CatBoost(quiet | {"loss_function": "Logloss"}).fit(MIXED, Y, ["ward"])
    else:
        model = catboost.CatBoostClassifier(**quiet).fit(MIXED, Y, ["ward"])
    return model, "catboost", model.predict(MIXED, prediction_type="Probability")[:, 1]


@pytest.mark.parametrize(
    "kind",
    [
        "XGBClassifier",
        "xgboost.train",
        "LGBMClassifier",
        "lightgbm.train",
        "CatBoostClassifier",
        "CatBoost",
    ],
)
def test_a_booster_in_its_own_flavour_is_scored_on_its_probabilities(kind, tmp_path):
    model, flavour, expected = booster(kind)
    candidate = saved(tmp_path, model, flavour)
    for data in (csv(tmp_path), FRAME, FRAME.astype({"ward": "category"})):
        found = predicted(tmp_path, data, candidate, metric="roc_auc")
        assert_allclose(found.probabilities[:, 1], expected, atol=1e-9)


@pytest.mark.parametrize("dtype", [int, float])
def test_a_model_that_gives_only_labels_is_refused_a_ranking_metric(dtype, tmp_path):
    candidate = python_model(tmp_path, lambda rows: (rows.x1 > 0).astype(dtype))
    with pytest.raises(ProtocolError, match=r"only labels.*return probabilities"):
        predicted(tmp_path, FRAME, candidate, metric="roc_auc")
    found = predicted(tmp_path, FRAME, candidate, metric="f1")
    assert (found.decisions == (FRAME.x1 > 0)).all()


def test_one_probability_is_not_taken_for_that_of_a_positive_class_0(tmp_path):
    candidate = python_model(tmp_path, lambda rows: LINEAR.predict_proba(rows[["x2", "x1"]])[:, 1])
    with pytest.raises(ProtocolError, match="Add `classes`"):
        predicted(tmp_path, FRAME, candidate, positive=0)
    found = predicted(tmp_path, FRAME, candidate | {"classes": [0, 1]}, positive=0)
    assert_allclose(found.probabilities[:, 1], 1 - P)


def test_a_numbered_class_that_ranks_backwards_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    named = FRAME.assign(y=np.where(Y, "no", "yes"))
    candidate = saved(tmp_path, LINEAR)
    with pytest.raises(ProtocolError, match="backwards"):
        heldonce.check(protocol(candidates={"m": candidate}), data=named)
    found = predicted(tmp_path, named, candidate | {"classes": ["yes", "no"]})
    assert_allclose(found.probabilities[:, 0], P)


def test_columns_are_matched_by_their_class_names(tmp_path):
    def predict(rows):
        return pd.DataFrame(LINEAR.predict_proba(rows[["x2", "x1"]]), columns=["p_ok", "p_bad"])

    named = FRAME.assign(y=np.where(Y, "bad", "ok"))
    found = predicted(tmp_path, named, python_model(tmp_path, predict), positive="bad")
    assert_allclose(found.probabilities[:, 1], P)


@pytest.mark.parametrize("flavour", ["sklearn", "pyfunc"])
def test_a_model_without_names_needs_its_features_listed(flavour, tmp_path):
    model = LogisticRegression().fit(NUMBERS.to_numpy(), Y)
    candidate = (
        saved(tmp_path, model)
        if flavour == "sklearn"
        else python_model(tmp_path, lambda rows: model.predict_proba(rows.to_numpy()))
    )
    with pytest.raises(ProtocolError, match="under `features`"):
        predicted(tmp_path, FRAME.drop(columns="ward"), candidate)
    found = predicted(tmp_path, FRAME, candidate | {"features": ["x2", "x1"]})
    assert_allclose(found.probabilities[:, 1], P)


def test_a_signature_gets_the_types_that_it_names(tmp_path):
    frame = FRAME.assign(zip=10115 + Y.index % 3, n=Y.index % 7, whole=Y.index % 5)
    typed = frame.drop(columns="y").astype(
        {"x1": "float32", "n": "int32", "zip": "str", "whole": float}
    )

    def predict(rows):
        return (rows.x1.abs() + rows.n + rows.zip.str.len() + rows.whole) / 30

    candidate = python_model(tmp_path, predict, signature=infer_signature(typed))
    for data in (csv(tmp_path, frame), typed.assign(y=Y)):
        assert_allclose(predicted(tmp_path, data, candidate).probabilities[:, 1], predict(typed))


def encoder(frame, column):
    steps = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), [column]))
    return make_pipeline(steps, Ridge()).fit(frame.drop(columns="y"), frame.y)


@pytest.mark.parametrize(
    "codes", [["10115", "20095", "80331"], ["01067", "04109", "80331"], [" a", "?", "b "]]
)
@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_an_encoder_gets_the_spellings_that_it_knows(codes, form, tmp_path):
    frame = FRAME[["x1"]].assign(zip=codes * 100, y=[1.5, 9.0, 20.0] * 100)
    model = encoder(frame, "zip")
    getattr(frame, f"to_{form}")(tmp_path / f"data.{form}", index=False)
    data, keys = str(tmp_path / f"data.{form}"), {"task": "regression", "metric": "rmse"}
    found = predicted(tmp_path, data, saved(tmp_path, model), **keys)
    assert_allclose(found.values, model.predict(frame))


def test_codes_that_a_csv_merges_are_refused_until_they_are_declared(tmp_path):
    frame = FRAME[["x1"]].assign(code=["0117", "117", "3.10"] * 100, y=[1.5, 9.0, 20.0] * 100)
    model, keys = encoder(frame, "code"), {"task": "regression", "metric": "rmse"}
    data, candidate = csv(tmp_path, frame), saved(tmp_path, model)
    with pytest.raises(ProtocolError, match=r"columns\.categorical"):
        predicted(tmp_path, data, candidate, **keys)
    found = predicted(tmp_path, data, candidate, columns={"categorical": "code"}, **keys)
    assert_allclose(found.values, model.predict(frame))


@pytest.fixture(scope="module")
def named_model(tmp_path_factory):
    steps = make_column_transformer((OneHotEncoder(), ["ward"]), ("passthrough", ["x2", "x1"]))
    model = make_pipeline(steps, LogisticRegression()).fit(FRAME.drop(columns="y"), Y)
    return saved(tmp_path_factory.mktemp("named"), model), model.predict_proba(FRAME)


WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False, sep=";", decimal=","),
    "tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "json": lambda frame, path: frame.to_json(path, orient="records", indent=1),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
}


@settings(max_examples=20)
@given(order=st.permutations(list(FRAME)), form=st.sampled_from(sorted(WRITERS)))
def test_no_order_of_columns_and_no_file_format_changes_a_named_models_predictions(
    named_model, tmp_path_factory, order, form
):
    (candidate, expected), folder = named_model, tmp_path_factory.mktemp("form")
    WRITERS[form](FRAME[order], folder / f"data.{form}")
    found = predicted(folder, str(folder / f"data.{form}"), candidate)
    assert_allclose(found.probabilities, expected, rtol=0, atol=1e-12)


def spelled_table(folder, words):
    """A file whose `c` decides the label, and that file as pandas reads it."""
    rng = np.random.default_rng(0)
    code = rng.integers(3, size=300)
    y = ((code == 1) ^ (rng.random(300) < 0.1)).astype(int)
    path = csv(folder, pd.DataFrame({"x": FRAME.x1, "c": np.array(words)[code], "y": y}))
    return path, pd.read_csv(path).drop(columns="y"), y


def one_hot():
    steps = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["c"]))
    return make_pipeline(steps, LogisticRegression())


@pytest.mark.parametrize(
    "words",
    [
        ["2024-01-01", "2024-02-01", "2024-03-01"],
        ["10%", "20%", "30%"],
        ["a", "None", "c"],
        ["EU", "NA", "AS"],
        ["1", "?", "3"],
        ["True", "", "False"],
    ],
    ids=str,
)
def test_a_model_that_was_fitted_on_what_pandas_read_gets_that(words, tmp_path):
    path, inputs, y = spelled_table(tmp_path, words)
    model = one_hot().fit(inputs, y)
    found = predicted(tmp_path, path, saved(tmp_path, model))
    assert_allclose(found.probabilities, model.predict_proba(inputs))


@pytest.mark.parametrize("words", [[" a", "?", " c"], ["10", "20", "30"]], ids=str)
@pytest.mark.parametrize("kind", ["calibrated", "voting", "boosted"])
def test_the_categories_are_found_inside_wrappers(kind, words, tmp_path):
    path, inputs, y = spelled_table(tmp_path, words)
    model = {
        "calibrated": CalibratedClassifierCV(one_hot(), cv=2),
        "voting": VotingClassifier([("a", one_hot())], voting="soft"),
        "boosted": HistGradientBoostingClassifier(max_iter=5, categorical_features=["c"]),
    }[kind].fit(inputs, y)
    found = predicted(tmp_path, path, saved(tmp_path, model), columns={"categorical": "c"})
    assert_allclose(found.probabilities, model.predict_proba(inputs))


def test_a_model_that_hides_its_categories_is_refused_where_the_reading_matters(tmp_path):
    path, inputs, y = spelled_table(tmp_path, ["a", "?", "c"])
    model = one_hot().fit(inputs, y)
    candidate = python_model(tmp_path, model.predict_proba) | {"features": ["x", "c"]}
    with pytest.raises(ProtocolError, match="depend on how the text of c is read"):
        predicted(tmp_path, path, candidate)
    found = predicted(tmp_path, {"path": path, "missing": [""]}, candidate)
    assert_allclose(found.probabilities, model.predict_proba(inputs))


def test_a_booster_whose_1_is_the_positive_class_0_is_not_inverted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = xgboost.train({"objective": "binary:logistic"}, xgboost.DMatrix(NUMBERS, Y == 0), 5)
    candidate = saved(tmp_path, model, "xgboost")
    with pytest.raises(ProtocolError, match="backwards"):
        heldonce.check(protocol(candidates={"m": candidate}, positive=0), data=FRAME)
    found = predicted(tmp_path, FRAME, candidate | {"classes": [1, 0]}, positive=0)
    assert_allclose(found.probabilities[:, 1], model.predict(xgboost.DMatrix(NUMBERS)))


def test_lightgbm_keeps_an_ordered_category_apart_from_a_numbered_one(tmp_path):
    inputs = pd.DataFrame({"c": pd.Categorical(10 * Y + 10, ordered=True), "k": Y.index % 3})
    model = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1).fit(
        inputs, Y, categorical_feature=["k"]
    )
    found = predicted(tmp_path, inputs.assign(y=Y), saved(tmp_path, model, "lightgbm"))
    assert_allclose(found.probabilities, model.predict_proba(inputs))
