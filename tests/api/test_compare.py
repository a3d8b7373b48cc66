import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, softmax
from sklearn import metrics as sk

from heldonce import DataError, ProtocolError, compare
from heldonce.errors import GateError
from projects import part

RNG = np.random.default_rng(0)
ROWS = 400
Y = RNG.integers(2, size=ROWS)
OLD, NEW = (expit(distance * (Y - 0.5) + RNG.normal(size=ROWS)) for distance in (1, 2.5))
MODELS = {"old": OLD, "new": NEW}


def estimates(result):
    return result.scores.estimate.tolist()


def test_a_better_model_passes_and_the_result_is_plain_json():
    parts = compare(Y, MODELS, metric="roc_auc", also=["brier"]).to_dict()
    (found,) = parts["comparisons"]
    assert found["gain"] == pytest.approx(sk.roc_auc_score(Y, NEW) - sk.roc_auc_score(Y, OLD))
    assert 0 < found["low"] < found["gain"] < found["high"]
    assert (parts["kind"], parts["verdict"], parts["positive"]) == ("compare", "pass", 1)
    assert [each["verdict"] for each in parts["conditions"]] == ["pass"]
    assert json.loads(json.dumps(parts, allow_nan=False)) == parts


def test_a_gain_is_positive_when_a_loss_falls_and_the_baseline_can_be_chosen():
    gain = sk.log_loss(Y, OLD) - sk.log_loss(Y, NEW)
    assert part(compare(Y, MODELS, metric="log_loss"), "comparisons").gain[0] == pytest.approx(gain)
    reverse = compare(Y, MODELS, metric="log_loss", baseline="new")
    assert (part(reverse, "comparisons").gain[0], reverse.verdict) == (pytest.approx(-gain), "fail")


def test_the_gate_raises_with_the_result_unless_the_margin_is_cleared():
    assert compare(Y, MODELS, metric="roc_auc", margin=0.05, gate=True).verdict == "pass"
    with pytest.raises(GateError) as raised:
        compare(Y, MODELS, metric="roc_auc", margin=0.5, gate=True)
    assert raised.value.result.verdict == "fail"


def test_one_model_gets_scores_and_no_verdict():
    result = compare(Y, {"new": NEW}, metric="f1")
    assert estimates(result) == [pytest.approx(sk.f1_score(Y, NEW > 0.5))]
    assert result.verdict is None


def test_several_challengers_get_wider_intervals_and_all_must_pass():
    alone = compare(Y, MODELS, metric="brier")
    together = compare(Y, {**MODELS, "noise": OLD[::-1]}, metric="brier")
    assert part(together, "comparisons").low[0] < part(alone, "comparisons").low[0]
    assert (part(together, "comparisons").verdict.tolist(), together.verdict) == (
        ["pass", "fail"],
        "fail",
    )


def test_the_seed_and_the_confidence_reach_the_interval():
    def low(**settings):
        return part(compare(Y, MODELS, metric="accuracy", **settings), "comparisons").low[0]

    assert low(confidence=0.99) < low() == low() != low(seed=1)


def test_copies_of_a_few_patients_are_not_evidence():
    y, models = (
        np.tile([0, 1], 200),
        {"old": [0.5] * 400, "new": np.tile([0.1, 0.7, 0.2, 0.9], 100)},
    )
    assert compare(y, models, metric="brier").verdict == "pass"
    grouped = compare(y, models, metric="brier", groups=list("abcd") * 100)
    assert grouped.verdict == "insufficient_data"


def test_dates_are_ordered_as_times_not_as_text():
    days = pd.date_range("2026-01-01", periods=ROWS)
    found = [
        compare(Y, MODELS, metric="brier", **time).to_dict()
        for time in (
            {"time": np.arange(ROWS)},
            {"time": days},
            {"time": days.strftime("%d/%m/%Y"), "time_format": "%d/%m/%Y"},
        )
    ]
    assert found[0]["comparisons"] == found[1]["comparisons"] == found[2]["comparisons"]
    assert (found[0]["bootstrap"]["unit"], found[0]["bootstrap"]["units"]) == ("time", 120)


def test_little_data_above_the_floor_warns():
    result = compare(Y[:100], {name: p[:100] for name, p in MODELS.items()}, metric="brier")
    assert "100 rows, where 200 is safer" in result.to_dict()["notes"][0]


def test_weights_count():
    result = compare([1, 0], {"m": [1, 1]}, metric="accuracy", weights=[1, 9])
    assert estimates(result) == [pytest.approx(0.1)]


@pytest.mark.parametrize(("label", "positive"), [(1, None), (True, None), ("bad", "bad")])
def test_rows_of_one_class_still_have_a_cost(label, positive):
    models = {"m": [0.9, 0.9, 0.9, 0.1]}
    settings = {"metric": "expected_cost", "also": "roc_auc", "costs": (1, 5), "positive": positive}
    cost, auc = compare([label] * 4, models, **settings).to_dict()["scores"]
    assert (cost["estimate"], auc["estimate"], auc["reason"]) == (1.25, None, "a class has no rows")


def test_unnamed_columns_are_in_the_order_of_predict_proba():
    labels = np.array(["bad", "good"])[Y]
    result = compare(labels, {"m": np.c_[1 - NEW, NEW]}, metric="log_loss", positive="bad")
    assert estimates(result) == [pytest.approx(sk.log_loss(Y, NEW))]
    y = np.arange(90) % 3
    p = softmax(np.eye(3)[y] + np.random.default_rng(1).normal(size=(90, 3)), axis=1)
    named = pd.DataFrame(p, columns=[2, 10, 30]).iloc[:, ::-1]
    result = compare(np.array([2, 10, 30])[y], {"a": p, "b": named}, metric="roc_auc")
    assert estimates(result) == pytest.approx([sk.roc_auc_score(y, p, multi_class="ovr")] * 2)


def test_a_threshold_cuts_scores_and_leaves_labels_alone():
    result = compare(Y, {"rule": Y, "svm": NEW * 10 - 5}, metric="recall", threshold=2)
    assert estimates(result) == pytest.approx([1, sk.recall_score(Y, NEW > 0.7)])


@pytest.mark.parametrize("index", [np.arange(500, 500 + ROWS), np.zeros(ROWS, int)])
def test_an_index_is_not_a_position(index):
    result = compare(pd.Series(Y, index), {"m": pd.Series(NEW)}, metric="roc_auc")
    assert estimates(result) == [pytest.approx(sk.roc_auc_score(Y, NEW))]


def test_each_slice_is_scored_and_one_with_a_single_class_is_undefined():
    region = np.where(np.arange(ROWS) < 200, "north", None)
    region[np.flatnonzero(Y)[:3]] = "isle"
    result = compare(Y, {"m": NEW}, metric="roc_auc", slices={"region": region})
    _, isle, north, blank = result.to_dict()["scores"]
    assert (isle["slice"], isle["rows"], isle["estimate"]) == ({"region": "isle"}, 3, None)
    assert (blank["slice"], blank["rows"]) == ({"region": None}, 200)
    rows = region == "north"
    assert north["estimate"] == pytest.approx(sk.roc_auc_score(Y[rows], NEW[rows]))


def test_under_priors_a_slice_keeps_a_class_mix_of_its_own():
    y, site = [1, 1, 1, 0, 1, 0, 0, 0], list("aaaabbbb")
    settings = {"metric": "precision", "priors": {1: 0.1, 0: 0.9}, "slices": {"site": site}}
    result = compare(y, {"m": [1] * 8}, **settings)
    assert estimates(result) == pytest.approx([0.1, 0.3 / (0.3 + 0.9), 0.1 / (0.1 + 2.7)])


def test_regression_with_a_parameter_and_prediction_intervals():
    also, bounds = ["interval_coverage"], {"m": (NEW - 0.2, NEW + 0.2)}
    result = compare(OLD, {"m": NEW}, metric="pinball:quantile=0.9", also=also, interval=bounds)
    expected = [sk.mean_pinball_loss(OLD, NEW, alpha=0.9), np.mean(abs(OLD - NEW) <= 0.2)]
    assert estimates(result) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("y", "function", "name"), [(Y, sk.roc_auc_score, "roc_auc"), (OLD * 2, sk.r2_score, "r2")]
)
def test_an_own_function_gets_the_interval_of_the_built_in_metric(y, function, name):
    own, built_in = (
        compare(y[:60], {"m": NEW[:60]}, metric=metric, resamples=200).scores
        for metric in ({"function": function, "higher_is_better": True}, name)
    )
    columns = ["estimate", "low", "high"]
    if name == "roc_auc":
        # Only the built-in one is known to be a share, and so also gets the logit scale's end.
        assert own.low[0] - 0.02 < built_in.low[0] <= own.low[0]
        columns.remove("low")
    assert own[columns].to_numpy() == pytest.approx(built_in[columns].to_numpy())


@pytest.mark.parametrize(("metric", "verdict"), [("mean_score", "pass"), ("mean_loss", "fail")])
@pytest.mark.parametrize("values", [(OLD - 3, NEW - 2), (OLD > 0.7, NEW > 0.3)])
def test_per_item_values_have_a_direction(values, metric, verdict):
    result = compare(None, dict(zip("ab", values, strict=True)), metric=metric)
    assert estimates(result) == pytest.approx([each.mean() for each in values])
    assert result.verdict == verdict


def test_items_that_all_pass_get_an_exact_interval():
    (score,) = compare(None, {"m": [1] * 20}, metric="mean_score").to_dict()["scores"]
    assert [score["low"], score["high"]] == pytest.approx(stats.binomtest(20, 20).proportion_ci())


def test_error_kinds_are_weighed_and_counted_and_the_worst_is_allowed_for():
    models = {
        "old": ["typo"] * 9 + ["Unsafe"] + ["OK"] * 90,
        "new": [None, "", "none", "correct"] * 25,
    }
    result = compare(None, models, metric="mean_loss", severity={"typo": 1, "unsafe": 20})
    assert estimates(result) == pytest.approx([0.29, 0])
    assert result.scores.high[1] == pytest.approx(20 * 0.036217, abs=1e-4)
    tallies = result.to_dict()["tallies"]
    assert tallies[1] == {"model": "old", "kind": "unsafe", "weight": 20, "count": 1}
    assert [each["count"] for each in tallies] == [9, 1, 0, 0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": Y[:-1]}, "`old` has 400 rows and `y` has 399"),
        ({"y": []}, "no rows"),
        ({"y": np.r_[np.nan, Y[1:]]}, r"target `y` is blank in 1 row \(row 0\)"),
        ({"y": OLD}, "400 distinct numbers"),
        ({"y": pd.Series(Y), "models": {"m": pd.Series(NEW)[::-1]}}, "different orders"),
        ({"groups": [None, " "] + ["a"] * 398}, "blank in 2 rows"),
        ({"models": {"m": pd.Series(list(np.c_[1 - NEW, NEW]))}}, "several values in a cell"),
        ({"groups": "patient"}, "no array"),
        ({"time": [np.nan, *range(399)]}, "blank in 1 row"),
        ({"weights": Y - 0.5}, "negative"),
        ({"weights": Y * 0}, "0 in every row"),
        ({"slices": {"id": np.arange(ROWS)}}, "limit is 200"),
        ({"models": {"m": NEW * 100}, "metric": "brier"}, "needs probabilities"),
        ({"models": {"m": NEW * 100}, "metric": "f1"}, "`threshold`"),
        (
            {"y": None, "models": {"m": ["tpyo"]}, "metric": "mean_loss", "severity": {"typo": 1}},
            "Did you mean `typo`",
        ),
    ],
)
def test_unusable_data_is_refused(changes, message):
    with pytest.raises(DataError, match=message):
        compare(**{"y": Y, "models": MODELS, "metric": "roc_auc"} | changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"metric": "rmes"}, "Did you mean `rmse`"),
        ({"metric": sk.f1_score}, "higher_is_better"),
        ({"baseline": "odl"}, "Did you mean `old`"),
        ({"y": Y + 1}, "positive: is required"),
        ({"y": None}, "needs a target"),
        ({"models": NEW}, "map names to arrays"),
        ({"models": {"m": NEW}, "gate": True}, "one model"),
        ({"margin": np.nan}, "finite"),
        ({"confidence": 95}, "less than 1"),
        ({"resamples": 10**9}, "20000"),
        ({"priors": {0: 0.5, 1: 0.1}}, "add up to 0.6"),
        ({"metric": "expected_cost", "costs": {"false_positive": 1}}, "false_negative"),
        ({"costs": (1, 5)}, "costs: has no effect"),
        ({"threshold": 0.3}, "threshold: has no effect"),
        ({"aggregate": "groups"}, "aggregate: has no effect"),
        ({"severity": {"typo": 1}}, "severity: has no effect"),
        ({"metric": "mean_score"}, "target: has no effect"),
    ],
)
def test_unusable_settings_are_refused(changes, message):
    with pytest.raises(ProtocolError, match=message):
        compare(**{"y": Y, "models": MODELS, "metric": "roc_auc"} | changes)


def test_comparing_imports_no_framework_and_writes_nothing(tmp_path):
    code = """
import sys, heldonce
heldonce.compare([0, 1] * 50, {"a": [0.4, 0.6] * 50, "b": [0.5] * 100}, metric="roc_auc")
print(*{"sklearn", "prefect", "mlflow", "great_expectations"} & set(sys.modules))
"""
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, check=True
    )
    assert done.stdout.split() == []
    assert list(tmp_path.iterdir()) == []


def test_a_gain_on_a_tiny_slice_carries_the_caveat_of_its_scores():
    result = compare(Y, MODELS, metric="brier", slices={"first": np.arange(len(Y)) < 5})
    reasons = {row["rows"]: row["reason"] for row in result.to_dict()["gains"]}
    assert "too narrow" in reasons.pop(5)
    assert list(reasons.values()) == [None]


def test_a_result_has_an_id_and_keeps_its_metrics_parameter():
    first, again = (compare(Y, MODELS, metric="ece:bins=4").to_dict() for _ in range(2))
    assert first["metrics"][0]["params"] == {"bins": 4}
    assert first["id"] == again["id"] != compare(Y, MODELS, metric="ece").to_dict()["id"]
