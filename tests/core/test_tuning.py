from threading import get_ident
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from joblib import Parallel, delayed
from scipy import stats
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from heldonce import ProtocolError
from heldonce.core.arrays import generator
from heldonce.core.fitting.leaderboard import paired_gain
from heldonce.core.fitting.naive import fit_naive
from heldonce.core.fitting.out_of_fold import OutOfFold
from heldonce.core.fitting.recipes import recipe_for
from heldonce.core.fitting.tuning import Job, fit
from heldonce.core.fitting.workbench import Workbench
from heldonce.core.metrics import metric_for
from heldonce.core.prediction import Prediction
from heldonce.core.preprocessing import preprocessor_for
from heldonce.core.sample import Sample
from heldonce.core.splitting.folds import Fold, Folding, folding_of, outer_folds
from simulated import LINEAR, dataset, patients, protocol, table

NUMBERS = ["x1", "x2", "x3"]


def bench_for(frame, candidate, **changes):
    spec = protocol(candidates={"m": candidate}, **changes)
    data, metric = dataset(spec, frame), metric_for(spec.metric, spec.task)
    recipe = recipe_for("m", spec.candidates["m"], data.features, data.sample.problem, metric, 0)
    folding = folding_of(spec, data.label_delay)
    bench = Workbench(
        data.frame, table(spec, frame).columns, data.sample, metric, folding, spec.cv.inner
    )
    return bench, recipe, outer_folds(spec, data.sample, folding)


def nested(frame, candidate, **changes):
    bench, recipe, folds = bench_for(frame, candidate, **changes)
    predictions = [fit(bench, Job((recipe,), fold))["m"].prediction for fold in folds]
    return OutOfFold(bench.sample, folds, {"m": predictions}), bench.metric


def final(frame, candidate, **changes):
    bench, recipe, _ = bench_for(frame, candidate, **changes)
    return fit(bench, Job((recipe,)))["m"]


def test_a_tuned_fold_equals_scikit_learns_on_the_same_folds():
    frame = patients().assign(x2=lambda f: f.x2.where(f.x3 < 1))
    grid = [0.001, 0.1, 10]
    bench, recipe, folds = bench_for(frame, LINEAR | {"search": {"C": grid}, "features": NUMBERS})
    fold = folds[0]
    seed = int(generator(0, "fit", (0, 0)).integers(2**31))
    inner = Folding(seed=seed).folds(bench.sample.take(fold.train), 2, "inner")
    steps = SimpleImputer(strategy="median", add_indicator=True), StandardScaler()
    peer = GridSearchCV(
        make_pipeline(*steps, LogisticRegression()),
        {"logisticregression__C": grid},
        cv=[(each.train, each.validation) for each in inner],
        scoring="neg_log_loss",
    ).fit(bench.frame[NUMBERS].iloc[fold.train], bench.sample.y[fold.train])
    ours = fit(bench, Job((recipe,), fold))["m"]
    assert ours.inner_scores == pytest.approx(-peer.cv_results_["mean_test_score"])
    expected = peer.predict_proba(bench.frame[NUMBERS].iloc[fold.validation])
    assert ours.prediction.probabilities == pytest.approx(expected)


def test_the_interval_is_nadeau_and_bengios_with_the_variance_between_classes():
    found, metric = nested(patients(300), LINEAR, cv={"outer": 5, "repeats": 3})
    pairs = zip(found.folds, found.predictions["m"], strict=True)
    scores = [log_loss(found.sample.y[fold.validation], p.probabilities) for fold, p in pairs]
    error = np.std(scores, ddof=1) * np.sqrt(1 / 15 + 1 / 4)
    ours = found.score(metric, "m", 0.95)
    y = found.sample.y[found.rows()]
    losses = -np.log(found.of_repeat("m").probabilities[np.arange(len(y)), y])
    between_classes = pd.Series(losses).groupby(y).transform("mean").std() / np.sqrt(len(y))
    reach = np.hypot(stats.t.ppf(0.975, 14) * error, 1.96 * between_classes)
    assert (ours.low, ours.high) == pytest.approx(np.mean(scores) + np.r_[-reach, reach], abs=5e-5)


def test_selection_and_tuning_on_coin_flips_report_chance():
    def noise(seed):
        rng = np.random.default_rng(seed)
        columns = {f"n{each}": rng.normal(size=60) for each in range(400)}
        return pd.DataFrame(columns | {"y": np.arange(60) % 2})

    def candidate(*steps):
        pipeline = make_pipeline(*steps, KNeighborsClassifier())
        search = {"kneighborsclassifier__n_neighbors": [1, 5]}
        return {"estimator": pipeline, "search": search, "preprocess": False}

    honest, leaky = [], []
    for frame in map(noise, range(3)):
        found, metric = nested(frame, candidate(SelectKBest(k=30)), metric="accuracy")
        honest.append(found.score(metric, "m", 0.95).estimate)
        chosen = SelectKBest(k=30).fit(frame.drop(columns="y"), frame.y).get_feature_names_out()
        found, metric = nested(frame[[*chosen, "y"]], candidate(), metric="accuracy")
        leaky.append(found.score(metric, "m", 0.95).estimate)
    assert np.mean(honest) == pytest.approx(0.5, abs=0.1)
    assert np.mean(leaky) > 0.75


class Witness(ClassifierMixin, BaseEstimator):
    pairs: ClassVar = []

    def __init__(self, knob=0):
        self.knob = knob

    def fit(self, inputs, y):
        self.trained_, self.classes_ = inputs, np.unique(y)
        return self

    def predict_proba(self, inputs):
        self.pairs.append((self.trained_, inputs))
        return np.full((len(inputs), 2), 0.5)


@pytest.mark.parametrize("by", ["group", "time", "group_time"])
def test_groups_and_time_hold_in_inner_and_outer_folds(by):
    Witness.pairs.clear()
    candidate = {"estimator": Witness, "search": {"knob": [0, 1]}, "preprocess": False}
    columns = {"group": "patient", "time": "day"}
    nested(
        patients(1000),
        candidate | {"features": ["patient", "day"]},
        columns=columns,
        split={"by": by},
    )
    assert len(Witness.pairs) == 3 * (2 * 2 + 1)
    for train, validation in Witness.pairs:
        assert "group" not in by or not set(train.patient) & set(validation.patient)
        assert "time" not in by or train.day.max() < validation.day.min()


@pytest.mark.parametrize(
    ("changes", "candidate", "threshold"),
    [
        ({}, LINEAR, 0.5),
        ({"costs": {"false_positive": 1, "false_negative": 5}}, LINEAR, 1 / 6),
        ({"costs": {"false_positive": 1, "false_negative": 5}}, LINEAR | {"threshold": 0.7}, 0.7),
    ],
)
def test_decisions_follow_the_costs_for_a_positive_class_that_sorts_first(
    changes, candidate, threshold
):
    frame = patients().assign(y=lambda f: f.y.map({1: "bad", 0: "good"}))
    model = final(frame, candidate | {"features": NUMBERS}, positive="bad", **changes).model
    bad = model.predict_proba(frame)[:, list(model.classes_).index("bad")]
    assert np.corrcoef(bad, frame.y == "bad")[0, 1] > 0.3
    assert list(model.predict(frame)) == list(np.where(bad > threshold, "bad", "good"))


def test_weights_decide_the_tuning():
    frame = patients(200).assign(y=np.arange(200) % 4 == 0).assign(w=lambda f: 1 + 26 * f.y)
    candidate = {"estimator": DummyClassifier(strategy="constant"), "search": {"constant": [0, 1]}}
    found = final(frame.astype({"y": int}), candidate, metric="accuracy", columns={"weight": "w"})
    assert (found.best, found.inner_scores) == (1, pytest.approx([0.1, 0.9]))


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
def test_calibration_repairs_balanced_class_weights(method):
    def rare(seed):
        return patients(3000, seed).assign(y=lambda f: f.y * (f.x3 > 1))

    balanced = LINEAR | {"params": {"class_weight": "balanced"}, "features": ["x1", "x2"]}
    fresh = rare(1)
    means = [
        final(rare(0), each).model.predict_proba(fresh)[:, 1].mean()
        for each in (balanced, balanced | {"calibrate": method})
    ]
    assert means[0] > 0.3
    assert means[1] == pytest.approx(fresh.y.mean(), abs=0.02)


def test_priors_correct_the_probabilities_of_a_fitted_model():
    model = final(patients(), {"estimator": DummyClassifier}, priors={0: 0.98, 1: 0.02}).model
    assert model.predict_proba(patients(1))[0] == pytest.approx([0.98, 0.02])


def test_a_rare_class_and_a_rare_category_leave_every_fold_scored():
    frame = patients(90)
    frame.loc[0, ["y", "ward"]] = 2, "west"
    found, metric = nested(frame, LINEAR | {"search": {"C": [1, 2]}})
    assert [p.probabilities.shape for p in found.predictions["m"]] == [(30, 3)] * 3
    assert found.score(metric, "m", 0.95).estimate > 0


def test_a_fold_without_positives_has_no_auc_and_the_run_goes_on():
    frame = patients(100).assign(y=(np.arange(100) < 3).astype(int))
    cv = {"outer": 5, "repeats": 1}
    found, metric = nested(frame, LINEAR | {"search": {"C": [1, 2]}}, metric="roc_auc", cv=cv)
    assert "undefined in 2 of 5 folds" in found.score(metric, "m", 0.95).reason


@pytest.mark.parametrize(
    ("metric", "best"),
    [("rmse", 22), ("mae", 3), ({"name": "pinball", "quantile": 0.9}, 100), ("mape", 2)],
)
def test_the_naive_regressor_is_the_best_constant(metric, best):
    frame = patients(5).assign(y=[1, 2, 3, 4, 100])
    spec = protocol(task="regression", metric=metric)
    model = fit_naive(dataset(spec, frame).sample, metric_for(spec.metric, "regression"))
    assert model.predict(frame)[0] == best


@pytest.mark.parametrize(
    ("candidate", "expected"),
    [
        ({"estimator": "sklearn.svm.SVC"}, "gives no probabilities.*calibrate"),
        ({"estimator": "sklearn.svm.SVX"}, "cannot import"),
        ({"estimator": "sklearn.linear_model.Ridge"}, "is a regressor"),
        ({"estimator": "sklearn.preprocessing.StandardScaler"}, "is no estimator"),
        (LINEAR | {"search": {"c": [1]}}, "search.c.*Did you mean `C`"),
        (LINEAR | {"search": {"C": {"uniform": [0, 1]}}}, "Add `trials"),
        (LINEAR | {"search": {"C": list(range(200)), "tol": list(range(200))}}, "40,000 settings"),
    ],
)
def test_a_faulty_candidate_is_refused_before_any_fitting(candidate, expected):
    with pytest.raises(ProtocolError, match=expected):
        bench_for(patients(50), candidate, metric="brier")


def test_a_random_search_draws_its_trials_within_the_range():
    candidate = LINEAR | {"search": {"C": {"log_uniform": [0.001, 10]}}, "trials": 40}
    drawn = [each["C"] for each in bench_for(patients(50), candidate)[1].settings]
    assert len(set(drawn)) == 40
    assert 0.001 <= min(drawn) < 0.01 < 1 < max(drawn) <= 10


def test_codes_are_the_same_categories_when_a_later_batch_has_them_as_numbers():
    frame = patients().assign(ward=lambda f: np.where(f.y, "01", np.where(f.x3 > 0, "02", "A3")))
    model = final(frame, LINEAR | {"features": ["ward"]}).model
    for codes in ([1, 2], [1.0, 2.0], ["01", "02"]):
        assert list(model.predict(pd.DataFrame({"ward": codes}))) == [1, 0]


class Plain:
    def __init__(self, random_state=None, fault=None):
        self.rng, self.fault = np.random.default_rng(random_state), fault

    def fit(self, inputs, y):
        if self.fault == "exit":
            raise SystemExit(0)

    def predict_proba(self, inputs):
        p = self.rng.dirichlet([1, 1], len(inputs))
        return {"short": p[1:], "flat": p[:, 1]}.get(self.fault, p)


def test_a_plain_class_is_seeded():
    first, second = (
        nested(patients(), {"preprocess": True, "estimator": Plain})[0].predictions["m"][0]
        for _ in "ab"
    )
    assert first.same_as(second)


@pytest.mark.parametrize(
    ("fault", "said"), [("exit", "SystemExit"), ("short", "shape"), ("flat", "a column a class")]
)
def test_what_an_estimator_does_wrong_is_named(fault, said):
    with pytest.raises(ProtocolError, match=f"candidates.m: .*{said}"):
        nested(patients(), {"preprocess": True, "estimator": Plain, "params": {"fault": fault}})


def test_tuning_on_f1_uses_the_declared_positive_class():
    frame = patients(200).assign(y=np.where(np.arange(200) % 4, "good", "bad"))
    search = {"constant": ["good", "bad"]}
    candidate = {"estimator": DummyClassifier(strategy="constant"), "search": search}
    found = final(frame, candidate, metric="f1", positive="bad")
    assert (found.best, found.inner_scores) == (1, pytest.approx([0, 0.4]))


def test_four_positives_all_right_keep_both_classes_in_the_costs():
    costs = {"false_positive": 1, "false_negative": 5}
    bench, *_ = bench_for(patients(), LINEAR, metric="expected_cost", costs=costs)
    four = bench.sample.take(np.flatnonzero(bench.sample.y == 1)[:4])
    right, wrong = (Prediction(np.full(4, each)) for each in (1, 0))
    assert (bench.metric.value(four, right), bench.metric.value(four, wrong)) == (0, 5)


def test_copies_in_a_resampled_training_set_share_an_inner_fold():
    frame = patients().assign(y=np.random.default_rng(1).integers(2, size=400))
    nearest = {
        "estimator": "sklearn.neighbors.KNeighborsClassifier",
        "search": {"n_neighbors": [1, 9]},
    }
    bench, recipe, _ = bench_for(frame, nearest | {"features": NUMBERS}, metric="accuracy")
    thrice = Fold(-1, 0, np.repeat(np.arange(400), 3), np.arange(0))
    # With a copy on the other side, the nearest neighbour would know the label.
    assert max(fit(bench, Job((recipe,), thrice))["m"].inner_scores) < 0.6


def test_a_search_over_sizes_scores_as_separate_fits_do():
    booster = {"estimator": "sklearn.ensemble.GradientBoostingClassifier", "features": NUMBERS}
    booster["search"] = {"n_estimators": [3, 9, 6], "max_depth": [1, 2]}
    own = type("Own", (GradientBoostingClassifier,), {})
    cut, separate = final(patients(), booster), final(patients(), booster | {"estimator": own})
    assert cut.inner_scores == separate.inner_scores
    assert len(set(cut.inner_scores)) == 6


def test_an_estimator_that_writes_into_its_input_spoils_no_later_fit():
    frame = patients().assign(y=lambda f: f.x1 + f.x2**2)
    ridge = {"estimator": "sklearn.linear_model.Ridge", "search": {"alpha": [1, 100]}}
    keys = {"task": "regression", "metric": "rmse", "columns": {"weight": "visit"}}
    in_place = final(frame, ridge | {"params": {"copy_X": False}}, **keys)
    assert in_place.inner_scores == pytest.approx(final(frame, ridge, **keys).inner_scores)


@pytest.mark.parametrize("columns", [["ward"], ["ward", "x1"], ["ward", "day"]])
def test_estimators_get_floats_whatever_the_columns(columns):
    frame = patients()[columns]
    assert preprocessor_for(frame).fit_transform(frame).dtype == np.float64


def test_an_estimators_own_n_jobs_starts_no_threads():
    class Threads(LogisticRegression):
        def fit(self, X, y):
            self.threads_ = set(Parallel(2, prefer="threads")(delayed(get_ident)() for _ in "1234"))
            return super().fit(X, y)

    assert final(patients(), {"estimator": Threads}).model.estimator.threads_ == {get_ident()}


def two_recipes(first, second, **changes):
    spec = protocol(compare={"baseline": "old"}, **changes)
    old, metric = nested(patients(), first)
    new = nested(patients(), second)[0].predictions["m"]
    both = OutOfFold(old.sample, old.folds, {"old": old.predictions["m"], "new": new})
    return paired_gain(spec, both, metric, "new"), both


@pytest.mark.parametrize("rivals", [0, 3])
def test_the_paired_gain_is_the_corrected_t_and_allows_for_the_choice_of_challenger(rivals):
    names = ["old", "new", *(f"rival{n}" for n in range(rivals))]
    recipes = (LINEAR | {"features": each} for each in (["x1"], NUMBERS))
    gain, both = two_recipes(*recipes, candidates=dict.fromkeys(names, LINEAR))
    old, new = (
        np.array(
            [
                log_loss(both.sample.y[fold.validation], each.probabilities)
                for fold, each in zip(both.folds, both.predictions[name], strict=True)
            ]
        )
        for name in ("old", "new")
    )
    error = np.std(old - new, ddof=1) * np.sqrt(1 / 3 + 1 / 2)
    expected = stats.t.interval(1 - 0.05 / (1 + rivals), 2, np.mean(old - new), error)
    assert (gain.low, gain.high) == pytest.approx(expected, abs=1e-3)


def test_stratified_folds_do_not_hide_the_error_of_the_class_shares():
    """Never flagging errs on each positive, so the error and the gain follow their share."""
    share, slip, held = 0.2, 0.005, []
    spec = protocol(
        metric="error_rate",
        compare={"baseline": "old"},
        candidates=dict.fromkeys(["old", "new"], LINEAR),
    )
    bench = bench_for(patients(), LINEAR, metric="error_rate")[0]
    metric, problem = bench.metric, bench.sample.problem
    for seed in range(150):
        rng = np.random.default_rng(seed)
        sample = Sample(problem, (rng.random(500) < share).astype(int))
        folds = Folding(seed=seed).folds(sample, 5, "outer")
        decided = {"old": 0 * sample.y, "new": sample.y ^ (rng.random(500) < slip)}
        predictions = {
            name: [Prediction(decisions=each[fold.validation]) for fold in folds]
            for name, each in decided.items()
        }
        both = OutOfFold(sample, folds, predictions)
        gain, score = paired_gain(spec, both, metric, "new"), both.score(metric, "old", 0.95)
        held.append([gain.low < share - slip < gain.high, score.low < share < score.high])
        binomial = 1.96 * np.sqrt(share * (1 - share) / 500)
        assert score.high - score.estimate == pytest.approx(binomial, rel=0.25)
    assert np.mean(held, axis=0).min() > 0.9


def test_recipes_that_never_differ_get_no_interval_of_no_width():
    recipe = LINEAR | {"features": NUMBERS}
    gain, _ = two_recipes(recipe, recipe, candidates={"old": LINEAR, "new": LINEAR})
    assert (gain.estimate, gain.low) == (0, None)


def test_a_leaderboard_interval_stays_within_what_the_costs_allow():
    keys = {"metric": "expected_cost", "costs": {"false_positive": 1, "false_negative": 2}}
    cv = {"outer": 2, "repeats": 1}
    predicted, metric = nested(patients(60), LINEAR | {"features": NUMBERS}, cv=cv, **keys)
    score = predicted.score(metric, "m", 0.9999)
    assert (score.low, score.high) == (0, 2)
