"""Estimators get all that the protocol declares, and keep all that they decide."""

from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, StackingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, hinge_loss, precision_score, recall_score
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler

import heldonce
from heldonce import ProtocolError
from heldonce.protocols.digest import digest_of, hashed_spec
from simulated import LINEAR, patients, protocol
from steps import fitted
from support import HAS_CATBOOST

FRAME = patients(600)[["x3", "ward", "x2", "x1", "y"]]
NUMBERS = FRAME.drop(columns="ward")
BOOSTERS = {
    "xgboost.XGBClassifier": "n_estimators",
    "lightgbm.LGBMClassifier": "n_estimators",
    **({"catboost.CatBoostClassifier": "iterations"} if HAS_CATBOOST else {}),
    "sklearn.ensemble.HistGradientBoostingClassifier": "max_iter",
}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def notes(frame, candidate, **changes):
    result = heldonce.check(protocol(candidates={"m": candidate}, **changes), data=frame)
    return " ".join(result.to_dict()["notes"])


def test_columns_that_are_picked_by_position_come_in_the_sources_order(tmp_path):
    pipeline = make_pipeline(make_column_transformer(("passthrough", [2, 3])), LogisticRegression())
    model, _ = fitted(tmp_path, FRAME, {"estimator": pipeline, "preprocess": False})
    direct = LogisticRegression().fit(FRAME[["x2", "x1"]], FRAME.y)
    assert_allclose(model.predict_proba(FRAME), direct.predict_proba(FRAME[["x2", "x1"]]))


class Cautious(LogisticRegression):
    def predict(self, rows):
        return self.classes_[(self.predict_proba(rows)[:, 1] > 0.8).astype(int)]


@pytest.mark.parametrize(
    ("estimator", "cut"),
    [(Cautious(), 0.8), (FixedThresholdClassifier(LogisticRegression(), threshold=0.2), 0.2)],
)
def test_an_estimator_decides_by_its_own_rule_unless_the_protocol_has_one(estimator, cut, tmp_path):
    costs = {"costs": {"false_positive": 1, "false_negative": 2}}
    for own, keys, at in [({}, {}, cut), ({"threshold": 0.6}, {}, 0.6), ({}, costs, 1 / 3)]:
        model, _ = fitted(tmp_path, FRAME, {"estimator": estimator} | own, **keys)
        assert (model.predict(FRAME) == (model.predict_proba(FRAME)[:, 1] > at)).all()


@pytest.mark.parametrize(
    "wrap",
    [
        lambda inner: FixedThresholdClassifier(inner),
        lambda inner: OneVsRestClassifier(inner),
        lambda inner: GridSearchCV(make_pipeline("passthrough", inner), {}),
        lambda inner: VotingClassifier([("a", inner)], voting="soft"),
        lambda inner: VotingClassifier([("a", make_pipeline("passthrough", inner))], voting="soft"),
    ],
)
def test_weights_reach_an_estimator_through_its_wrappers(wrap, tmp_path):
    frame = NUMBERS.assign(w=np.where(FRAME.y == 1, 5.0, 1.0))
    candidate = {"estimator": wrap(LogisticRegression()), "preprocess": False}
    model, _ = fitted(tmp_path, frame, candidate, columns={"weight": "w"})
    inputs = NUMBERS.drop(columns="y")
    direct = LogisticRegression().fit(inputs, frame.y, frame.w)
    assert_allclose(model.predict_proba(frame), direct.predict_proba(inputs), atol=1e-6)


def test_weights_reach_a_pipeline_inside_a_calibration(tmp_path):
    frame = NUMBERS.assign(w=np.where(FRAME.y == 1, 20.0, 1.0))
    estimator = CalibratedClassifierCV(make_pipeline(StandardScaler(), LogisticRegression()), cv=2)
    model, _ = fitted(tmp_path, frame, {"estimator": estimator}, columns={"weight": "w"})
    assert model.estimator.calibrated_classifiers_[0].estimator[-1].intercept_ > 2


def test_what_cannot_reach_an_estimator_is_said():
    frame = patients().assign(w=2.0).drop(columns=["visit", "day"])
    stack = StackingClassifier([("a", KNeighborsClassifier())])
    said = notes(frame, {"estimator": stack}, columns={"weight": "w", "group": "patient"})
    assert "takes no weights" in said
    assert "without regard to `columns.group`" in said
    assert notes(frame, LINEAR, columns={"weight": "w", "group": "patient"}) == ""


@pytest.mark.parametrize("name", ["xgboost.XGBClassifier", "lightgbm.LGBMClassifier"])
def test_a_misspelt_parameter_of_a_booster_is_named(name):
    assert "Did you mean `max_depth`" in notes(
        FRAME, {"estimator": name, "params": {"max_dept": 3}}
    )
    assert notes(FRAME, {"estimator": name, "params": {"max_depth": 3, "eta": 0.2}}) == ""


@pytest.mark.parametrize("name", BOOSTERS)
def test_a_booster_takes_native_categories_stops_early_and_leaves_nothing(name, tmp_path):
    frame = FRAME.assign(
        ward=FRAME.ward.mask(FRAME.x3 > 1), y=np.where(FRAME.y, "yes", "no"), w=2.0
    )
    candidate = {
        "estimator": name,
        "params": {BOOSTERS[name]: 2000},
        "search": {"learning_rate": [0.2, 0.4]},
        "preprocess": "native",
        "early_stopping": 3,
    }
    model, _ = fitted(tmp_path, frame, candidate, columns={"weight": "w"})
    booster = model.estimator
    rounds = ("best_iteration", "best_iteration_", "n_iter_")
    assert next(getattr(booster, each) for each in rounds if hasattr(booster, each)) < 100
    assert (model.predict(frame.assign(ward="unseen")) == frame.y).mean() > 0.6
    threads = {booster.get_params().get(each) for each in ("n_jobs", "thread_count")}
    assert name.startswith("sklearn") or 1 in threads
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", BOOSTERS)
def test_the_names_of_the_classes_do_not_change_when_a_booster_stops(name, tmp_path):
    candidate = {"estimator": name, "params": {"learning_rate": 0.3}, "early_stopping": 3}
    # The same rows in the same order, which a label is otherwise part of.
    frames = (NUMBERS.assign(y=NUMBERS.y + first, t=range(600)) for first in (0, 1))
    zero, one = (
        fitted(tmp_path, frame, candidate, columns={"time": "t"}, positive=frame.y.max())[0]
        for frame in frames
    )
    assert_allclose(zero.predict_proba(NUMBERS), one.predict_proba(NUMBERS))


def test_native_preprocessing_is_what_a_user_does_by_hand(tmp_path):
    frame = FRAME.assign(ward=FRAME.ward.mask(FRAME.x3 > 1))
    booster = LGBMClassifier(n_estimators=10, random_state=0, verbose=-1)
    model, order = fitted(tmp_path, frame, {"estimator": booster, "preprocess": "native"})
    inputs = frame.drop(columns="y").astype({"ward": "category"})
    direct = clone(booster).fit(inputs.iloc[order], frame.y.iloc[order])
    assert_allclose(model.predict_proba(frame), direct.predict_proba(inputs), atol=1e-9)


def test_a_catboost_object_keeps_its_own_seed_and_can_be_searched(tmp_path):
    catboost = pytest.importorskip("catboost")
    booster = catboost.CatBoostClassifier(iterations=5, random_seed=7, cat_features=["ward"])
    candidate = {"estimator": booster, "search": {"depth": [2, 3]}, "preprocess": False}
    chosen = fitted(tmp_path, FRAME, candidate)[0].estimator.get_all_params()
    assert (chosen["random_seed"], chosen["depth"] in (2, 3)) == (7, True)


class Witness(HistGradientBoostingClassifier):
    seen: ClassVar = []

    def fit(self, inputs, y, sample_weight=None, **judged):
        self.seen[:] = [inputs, judged["X_val"]]
        return super().fit(inputs, y, sample_weight, **judged)


@pytest.mark.parametrize("role", ["group", "time"])
def test_the_rows_that_stop_a_booster_obey_group_and_time(role, tmp_path):
    frame = patients(1000).assign(
        patient=lambda f: f.patient.str[1:].astype(int), day=lambda f: f.visit // 10
    )
    name = {"group": "patient", "time": "day"}[role]
    candidate = {
        "estimator": Witness,
        "early_stopping": 2,
        "preprocess": False,
        "features": ["x1", name],
    }
    fitted(tmp_path, frame, candidate, columns={role: name})
    train, judged = (each[name] for each in Witness.seen)
    assert len(judged) == 100
    assert train.max() < judged.min() if role == "time" else not set(train) & set(judged)


def test_a_pipeline_stops_early_and_another_estimator_is_refused(tmp_path):
    steps = make_column_transformer((OrdinalEncoder(), ["ward"]), remainder=StandardScaler())
    pipeline = make_pipeline(steps, LGBMClassifier(n_estimators=999))
    candidate = {"estimator": pipeline, "early_stopping": 3, "preprocess": False}
    model, _ = fitted(tmp_path, FRAME, candidate)
    assert model.estimator[-1].best_iteration_ < 100
    assert (model.predict(FRAME) == FRAME.y).mean() > 0.65
    with pytest.raises(ProtocolError, match="is for XGBoost"):
        fitted(tmp_path, FRAME, LINEAR | {"early_stopping": 3})


@pytest.mark.parametrize(
    ("goal", "score"), [({"recall": 0.9}, recall_score), ({"precision": 0.85}, precision_score)]
)
def test_a_chosen_threshold_reaches_its_goal_on_new_rows(goal, score, tmp_path):
    frame, new = (patients(rows, seed)[list(FRAME)] for rows, seed in [(4000, 0), (20_000, 1)])
    model, _ = fitted(tmp_path, frame, LINEAR | {"threshold": goal})
    assert score(new.y, model.predict(new)) == pytest.approx(*goal.values(), abs=0.025)


def test_a_tuned_threshold_is_as_good_as_the_best_on_new_rows(tmp_path):
    frame, new = (patients(rows, seed)[list(FRAME)] for rows, seed in [(4000, 0), (20_000, 1)])
    frame, new = (each[(each.y == 0) | (each.index % 4 == 0)] for each in (frame, new))
    model, _ = fitted(tmp_path, frame, LINEAR | {"threshold": "tuned"}, metric="f1")
    p = model.predict_proba(new)[:, 1]
    best = max(f1_score(new.y, p > cut) for cut in np.linspace(0.1, 0.6, 26))
    assert f1_score(new.y, p > 0.5) + 0.05 < best < f1_score(new.y, model.predict(new)) + 0.02
    with pytest.raises(ProtocolError, match="no threshold changes"):
        fitted(tmp_path, frame, LINEAR | {"threshold": "tuned"})


def test_a_metric_whose_parameter_does_not_say_what_it_takes_is_refused():
    with pytest.raises(ProtocolError, match="`pred_decision`, does not say"):
        notes(FRAME, LINEAR, metric={"function": hinge_loss, "higher_is_better": False})


@pytest.mark.parametrize("hold", [np.array, pd.Series, pd.DataFrame, lambda v: np.float32(v[1])])
def test_a_function_has_a_new_digest_when_the_data_that_it_refers_to_changes(hold):
    def digest(values):
        costs = hold(values)

        def cost(y_true, y_pred):
            return float(np.sum(costs))

        return digest_of(
            hashed_spec(protocol(metric={"function": cost, "higher_is_better": False}))
        )

    assert digest([1, 5]) == digest([1, 5]) != digest([1, 6])
