import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import metrics as sk

from heldonce.core.metrics import CATALOG, metric_for
from heldonce.core.metrics.lookup import metrics_for, require_fit
from heldonce.core.metrics.recalibration import fit_recalibrator
from heldonce.core.prediction import Prediction, two_columns
from heldonce.core.problem import Problem, classification
from heldonce.core.ready_made import prediction_from
from heldonce.core.sample import Sample
from heldonce.core.weights import weigh
from heldonce.errors import SettingError
from heldonce.protocols.schema import Costs, MetricSpec
from support import real_data

Y_A = np.array([0] * 7 + [1] * 3)
P_A = two_columns(np.array([0.05, 0.1, 0.1, 0.15, 0.3, 0.4, 0.7, 0.12, 0.6, 0.9]))
COSTS_A = np.array([[0.0, 1], [5, 0]])
Y_B = np.array([0, 0, 0, 1, 1, 2])
P_B = np.array([[90, 8, 2], [60, 30, 10], [30, 60, 10], [10, 85, 5], [50, 45, 5], [20, 20, 60]])
P_B = P_B / 100


def value(name, sample, prediction, **params):
    metric = metric_for(MetricSpec(name=name, **params), CATALOG[name].task)
    return metric.value(sample, prediction)


def oracles(y, decided, p, w):
    binary = p.shape[1] == 2
    by = {"average": "binary" if binary else "macro", "zero_division": 0, "sample_weight": w}
    hot, score = (y, p[:, 1]) if binary else (np.eye(p.shape[1])[y], p)
    negatives = sk.multilabel_confusion_matrix(y, decided, sample_weight=w)[int(binary) :, 0]
    return {
        "accuracy": sk.accuracy_score(y, decided, sample_weight=w),
        "error_rate": sk.zero_one_loss(y, decided, sample_weight=w),
        "balanced_accuracy": sk.balanced_accuracy_score(y, decided, sample_weight=w),
        "precision": sk.precision_score(y, decided, **by),
        "recall": sk.recall_score(y, decided, **by),
        "specificity": np.mean(negatives[:, 0] / negatives.sum(axis=1)),
        "f1": sk.f1_score(y, decided, **by),
        "mcc": sk.matthews_corrcoef(y, decided, sample_weight=w),
        "roc_auc": sk.roc_auc_score(hot, score, sample_weight=w),
        "average_precision": sk.average_precision_score(hot, score, sample_weight=w),
        "log_loss": sk.log_loss(y, p, sample_weight=w),
        "brier": sk.mean_squared_error(hot, score, sample_weight=w)
        * (p.shape[1] if p.shape[1] > 2 else 1),
        "normalized_log_loss": 1 - sk.d2_log_loss_score(y, p, sample_weight=w),
        "normalized_brier": 1
        - sk.r2_score(hot, score, sample_weight=w, multioutput="variance_weighted"),
    }


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("weighting", ["none", "rows", "priors"])
def test_each_replicate_is_scikit_learns_value_under_its_weights(classes, tied, weighting):
    rng = np.random.default_rng(classes)
    y, unit = rng.integers(classes, size=150), rng.integers(12, size=150)
    signal = rng.normal(size=(150, classes)) + np.eye(classes)[y]
    p = softmax(signal.round() if tied else signal, axis=1)
    priors = rng.dirichlet(np.ones(classes)) if weighting == "priors" else None
    rows = None if weighting == "none" else rng.exponential(size=150)
    sample = Sample(Problem(tuple(range(classes)), priors=priors), y, rows)
    prediction, matrix = Prediction(p.argmax(axis=1), p), rng.poisson(1, (12, 600)).astype("u1")
    weights = weigh(sample, unit, matrix)
    for replicate in (0, 599):
        w = matrix[unit, replicate] * (1.0 if rows is None else rows)
        if priors is not None:
            w *= (priors / np.bincount(y, w))[y]
        for name, expected in oracles(y, prediction.decisions, p, w).items():
            metric = CATALOG[name]
            found = metric.replicates(sample, metric.input(prediction), weights)[replicate]
            assert found == pytest.approx(expected, abs=1e-10), name


@given(st.integers(0, 10**6), st.sampled_from([0, 1e6]))
def test_regression_metrics_are_scikit_learns(seed, offset):
    rng = np.random.default_rng(seed)
    y, w = rng.normal(offset, 2, 30), rng.exponential(size=30)
    predicted = y + rng.normal(size=30)
    sample, prediction = Sample(Problem(), y, w), Prediction(values=predicted)
    for name, oracle in {
        "rmse": sk.root_mean_squared_error,
        "mae": sk.mean_absolute_error,
        "mape": sk.mean_absolute_percentage_error,
        "r2": sk.r2_score,
    }.items():
        assert value(name, sample, prediction) == pytest.approx(
            oracle(y, predicted, sample_weight=w)
        )
    assert value("pinball", sample, prediction, quantile=0.9) == pytest.approx(
        sk.mean_pinball_loss(y, predicted, alpha=0.9, sample_weight=w)
    )


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(-3, 3)), max_size=30))
def test_auc_is_the_share_of_pairs_in_order_with_ties_as_half(rows):
    y, score = np.array([(0, 0), (1, 1), *rows]).T
    pairs = np.sign(score[y == 1, None] - score[y == 0])
    found = value("roc_auc", Sample(Problem((0, 1)), y), Prediction(scores=two_columns(score, 0)))
    assert found == pytest.approx((pairs.mean() + 1) / 2)


@pytest.mark.parametrize(
    ("priors", "threshold", "cost", "normalized"),
    [
        (None, 0.5, 0.6, 0.857143),
        (None, 1 / 6, 0.8, 1.142857),
        (np.array([0.9, 0.1]), 0.5, 0.295238, 0.590476),
        (np.array([0.9, 0.1]), 1 / 6, 0.552381, 1.104762),
    ],
)
def test_costs_by_hand(priors, threshold, cost, normalized):
    sample = Sample(Problem((0, 1), costs=COSTS_A, priors=priors), Y_A)
    flagged = Prediction((P_A[:, 1] > threshold).astype(int))
    assert value("expected_cost", sample, flagged) == pytest.approx(cost, abs=1e-6)
    assert value("normalized_expected_cost", sample, flagged) == pytest.approx(normalized, abs=1e-6)


@pytest.mark.parametrize(
    ("costs", "decisions", "cost", "normalized"),
    [
        (1 - np.eye(3), [0, 0, 1, 1, 0, 2], 1 / 3, 2 / 3),
        ([[0, 1, 2], [1, 0, 1], [10, 4, 0]], [0, 1, 1, 1, 1, 2], 1 / 3, 2 / 7),
        (np.c_[1 - np.eye(3), [0.3] * 3], [0, 3, 3, 1, 3, 3], 0.2, 2 / 3),
    ],
)
def test_bayes_decisions_and_their_cost(costs, decisions, cost, normalized):
    names = ["0", "1", "2", "review"]
    matrix = {str(i): dict(zip(names, row, strict=False)) for i, row in enumerate(costs)}
    problem = classification([2, 0, 1], costs=Costs(matrix=matrix))
    sample, decided = Sample(problem, Y_B), Prediction(problem.decide(P_B))
    assert decided.decisions.tolist() == decisions
    assert value("expected_cost", sample, decided) == pytest.approx(cost)
    assert value("normalized_expected_cost", sample, decided) == pytest.approx(normalized)


@pytest.mark.parametrize(
    ("y", "p", "priors", "expected"),
    [
        (Y_A, P_A, None, [0.523246, 0.856566, 0.172940, 0.823524]),
        (Y_A, P_A, np.array([0.9, 0.1]), [0.412130, 1.267769, 0.1324085, 1.471206]),
        (Y_B, P_B, None, [0.548669, 0.542482, 0.327800, 0.536400]),
    ],
)
def test_scoring_rules_by_hand(y, p, priors, expected):
    sample = Sample(Problem(tuple(np.unique(y)), priors=priors), y)
    names = ["log_loss", "normalized_log_loss", "brier", "normalized_brier"]
    found = [value(name, sample, Prediction(probabilities=p)) for name in names]
    assert found == pytest.approx(expected, abs=1e-6)


def test_net_benefit_and_normalized_error_by_hand():
    sample, prediction = Sample(Problem((0, 1)), Y_A), Prediction(P_A.argmax(axis=1), P_A)
    found = [value("net_benefit", sample, prediction, threshold=t) for t in (1 / 6, 0.2, 0.5)]
    assert found == pytest.approx([0.14, 0.125, 0.1])
    assert value("normalized_error_rate", sample, prediction) == pytest.approx(2 / 3)


def test_the_recalibrator_is_logistic_regression_on_the_log_odds():
    scale, bias = fit_recalibrator(np.log(P_A), Y_A, np.ones(10))
    assert [scale, bias[1] - bias[0]] == pytest.approx([0.700916, -0.412327], abs=1e-4)


def test_calibration_metrics_find_a_planted_overconfidence():
    y = np.repeat([0, 1, 0, 1], [400, 100, 100, 400])
    sample = Sample(Problem((0, 1)), y)
    bold, right = (Prediction(None, two_columns(np.repeat([p, 1 - p], 500))) for p in (0.01, 0.2))
    assert value("calibration_loss", sample, bold) == pytest.approx(0.428672, abs=1e-3)
    assert value("calibration_loss", sample, right) == pytest.approx(0, abs=1e-3)
    assert value("ece", sample, bold) == pytest.approx(0.19)
    assert value("ece", sample, right) == pytest.approx(0, abs=1e-12)


def test_bias_and_prediction_intervals_by_hand():
    sample = Sample(Problem(), np.array([1.0, 2, 3, 4]))
    found = Prediction(values=sample.y + 2, bounds=np.array([[1, 2], [0, 2], [4, 5], [0, 8]]))
    names = ["bias", "interval_coverage", "interval_width"]
    assert [value(name, sample, found) for name in names] == [2, 0.75, 3]


def test_published_values_for_two_classes():
    table = pd.read_csv(real_data("two_class_example.csv"))
    problem = classification(table.truth.unique(), "Class1")
    sample = Sample(problem, problem.codes(table.truth))
    published = {
        "roc_auc": 0.9393138574,
        "average_precision": 0.9465570240,
        "log_loss": 0.3283096499,
        "accuracy": 0.838,
        "precision": 0.8194945848,
        "recall": 0.8798449612,
        "f1": 0.8485981308,
        "mcc": 0.6768475603,
    }
    for columns in (["Class1"], ["Class1", "Class2"]):
        prediction = prediction_from("m", table[columns], problem)
        found = {name: value(name, sample, prediction) for name in published}
        assert found == pytest.approx(published, abs=1e-9)


def test_published_values_for_regression_and_no_mape_with_zero_targets():
    table = pd.read_csv(real_data("solubility_test.csv"))
    sample = Sample(Problem(), table.solubility.to_numpy())
    prediction = Prediction(values=table.prediction.to_numpy())
    found = [value(name, sample, prediction) for name in ("rmse", "mae", "r2")]
    assert found == pytest.approx([0.722, 0.545, 0.8789], abs=5e-4)
    assert np.isnan(value("mape", sample, prediction))


def test_each_group_weighs_the_same_when_asked():
    y, groups = np.array([1, 1, 1, 0]), np.array([0, 0, 0, 1])
    sample = Sample(Problem((0, 1)), y, groups=groups, equal_groups=True)
    assert value("accuracy", sample, Prediction(np.ones(4, int))) == pytest.approx(0.5)


def test_a_class_with_a_prior_and_no_rows_is_not_free():
    problem = Problem((0, 1), costs=COSTS_A, priors=np.array([0.5, 0.5]))
    zeros = np.zeros(4, int)
    assert np.isnan(value("expected_cost", Sample(problem, zeros), Prediction(zeros)))


def own(function):
    return metric_for(MetricSpec(function=function, higher_is_better=True), "classification")


def test_an_own_function_gets_what_its_second_parameter_names():
    sample, prediction = Sample(Problem((0, 1)), Y_A), Prediction(P_A.argmax(axis=1), P_A)
    assert own(sk.roc_auc_score).value(sample, prediction) == pytest.approx(16 / 21)
    assert own(sk.accuracy_score).value(sample, prediction) == pytest.approx(0.8)


def test_an_own_function_can_count_past_sixteen_bits():
    ones = np.ones(40_000, np.int16)
    hits = own(lambda y_true, y_pred: y_true @ y_pred)
    assert hits.value(Sample(Problem((0, 1)), ones), Prediction(ones)) == 40_000


def test_an_own_function_that_cannot_weigh_is_refused_on_weighted_rows():
    with pytest.raises(SettingError, match="sample_weight"):
        own(lambda y, d: 1.0).value(Sample(Problem((0, 1)), Y_A, Y_A + 0.5), Prediction(Y_A))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"name": "roc_acu"}, "Did you mean `roc_auc`"),
        ({"name": "rmse"}, "no classification metric"),
        ({"name": "f1", "bins": 5}, "no effect"),
        ({"name": "net_benefit"}, "needs a threshold"),
        ({"name": "expected_cost"}, "needs `costs`"),
    ],
)
def test_a_metric_that_cannot_be_used_says_why(spec, message):
    with pytest.raises(SettingError, match=message):
        require_fit(metrics_for(MetricSpec(**spec), [], "classification"), Problem((0, 1)))


def test_spellings_of_one_label_are_one_class():
    problem = classification([1, "0", "1", 0.0])
    assert problem.binary
    assert problem.codes(["1", 0, True, "2", None]).tolist() == [1, 0, 1, -1, -1]
