import json
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from heldonce.core.prediction import Prediction, two_columns
from heldonce.core.problem import Problem
from heldonce.core.records import as_json
from heldonce.core.sample import Sample
from heldonce.core.views import describe as views_module

BINARY = Problem((0, 1))
COSTLY = Problem((0, 1), costs=np.array([[0.0, 1], [5, 0]]))


def describe(*arguments, **options):
    """The views as JSON values, which is how users get them."""
    found = views_module.describe(*arguments, **options)
    parts = {name: rows for name, rows in as_json(found.tables).items() if rows}
    return SimpleNamespace(parts=parts, notes=found.notes, curves=as_json(found.drawings))


def of_chances(chances, problem=BINARY):
    both = two_columns(chances) if chances.ndim == 1 else chances
    return {"m": Prediction(problem.decide(both), both)}


def calibrated(rows, seed=0, centre=-1.0):
    rng = np.random.default_rng(seed)
    chances = expit(centre + rng.normal(size=rows))
    return (rng.random(rows) < chances).astype(int), chances


def test_recall_and_precision_become_counts_and_hours():
    y = np.repeat([1, 1, 0, 0], [170, 30, 255, 9545])
    flags = np.repeat([1, 0, 1, 0], [170, 30, 255, 9545])
    views = describe(Sample(BINARY, y), {"m": Prediction(flags)}, minutes_per_flag=15)
    [point] = views.parts["operating_points"]
    assert (point["recall"], point["precision"]) == (0.85, 0.4)
    assert (point["caught"], point["missed"], point["false_alarms"]) == (170, 30, 255)
    assert (point["false_alarm_hours"], point["review_hours"]) == (63.75, 106.25)


def test_priors_reweigh_the_counts():
    rare = Problem((0, 1), priors=np.array([0.98, 0.02]))
    y, flags = np.repeat([1, 0], 500), np.repeat([1, 0, 1, 0], [400, 100, 50, 450])
    [point] = describe(Sample(rare, y), {"m": Prediction(flags)}).parts["operating_points"]
    assert point["weighted"]
    assert (point["caught"], point["false_alarms"]) == pytest.approx((20 * 0.8, 980 * 0.1))


def test_referred_rows_are_neither_caught_nor_missed_and_take_time():
    problem = Problem((0, 1), ("review",), np.array([[0, 1, 0.5], [5, 0, 0.5]]))
    sample, decided = Sample(problem, np.array([1, 1, 1, 0, 0])), np.array([1, 0, 2, 2, 0])
    views = describe(sample, {"m": Prediction(decided)}, minutes_per_flag=20)
    [point] = views.parts["operating_points"]
    assert [point[key] for key in ("caught", "missed", "referred", "review_hours")] == [1, 1, 2, 1]
    assert point["cost"] == pytest.approx(6 / 5)


@given(st.integers(0, 1000), st.booleans())
def test_curves_and_counts_are_scikit_learns(seed, weighted):
    y, chances = calibrated(150, seed)
    chances = chances.round(2)
    weights = np.random.default_rng(seed).uniform(0.1, 3, 150) if weighted else np.ones(150)
    weights /= weights.mean()
    views = describe(Sample(COSTLY, y, weights), of_chances(chances, COSTLY))
    [drawn] = views.curves["models"]

    def table(flags):
        return metrics.confusion_matrix(y, flags, sample_weight=weights)

    roc = metrics.roc_curve(y, chances, sample_weight=weights, drop_intermediate=False)
    precision, recall, _ = metrics.precision_recall_curve(y, chances, sample_weight=weights)
    assert np.allclose(drawn["roc"], np.column_stack(roc[:2]))
    assert np.allclose(drawn["precision_recall"], np.column_stack([recall, precision])[-2::-1])
    assert np.allclose(views.parts["confusion"][0]["counts"], table(chances > 1 / 6))
    assert dict(drawn["cost"])[0.5] == pytest.approx(
        (table(chances > 0.5) * COSTLY.costs).sum() / 150, rel=1e-5
    )
    own, *others = views.parts["operating_points"]
    assert own["threshold"] == pytest.approx(1 / 6)
    for point in others:
        assert point["caught"] == pytest.approx(table(chances >= point["threshold"])[1, 1])


@pytest.mark.parametrize("shares", [(0.8, 0.2), (0.7, 0.2, 0.1)])
@pytest.mark.parametrize("class_weight", ["balanced", None])
def test_only_balanced_class_weights_trigger_the_warning(shares, class_weight):
    rng, problem = np.random.default_rng(0), Problem(tuple(range(len(shares))))
    y = rng.choice(len(shares), 2500, p=shares)
    x = y[:, None] + rng.normal(size=(2500, 2))
    model = LogisticRegression(class_weight=class_weight).fit(x[500:], y[500:])
    notes = describe(
        Sample(problem, y[:500]), of_chances(model.predict_proba(x[:500]), problem)
    ).notes
    assert ["calibrat" in note for note in notes] == [True] * bool(class_weight)


def test_overconfidence_warns_though_the_mean_is_right():
    y, chances = calibrated(3000, centre=0)
    sharp = chances**3 / (chances**3 + (1 - chances) ** 3)
    assert "too extreme" in describe(Sample(BINARY, y), of_chances(sharp)).notes[0]


def test_a_trivial_gap_on_a_huge_sample_does_not_warn_and_its_curves_stay_small():
    y, chances = calibrated(300_000)
    views = describe(Sample(BINARY, y), of_chances(chances * 0.97))
    assert not views.notes
    assert len(json.dumps(views.curves)) < 20_000


def calibrated_case(design, seed):
    if design == "classes":
        rng, problem = np.random.default_rng(seed), Problem(tuple(range(5)))
        chances = softmax(rng.normal(size=(300, 5)), axis=1)
        y = (rng.random((300, 1)) > chances.cumsum(axis=1)).sum(axis=1)
        return Sample(problem, y), of_chances(chances, problem)
    if design == "groups":
        y, chances = calibrated(30, seed)
        groups = np.repeat(np.arange(30), 20)
        return Sample(BINARY, y[groups], groups=groups), of_chances(chances[groups])
    y, chances = calibrated(200, seed, centre=-5 if design == "rare" else -1)
    return Sample(BINARY, y), of_chances(chances)


@pytest.mark.parametrize("design", ["rows", "rare", "groups", "classes"])
def test_calibrated_probabilities_rarely_warn(design):
    warned = sum(bool(describe(*calibrated_case(design, seed)).notes) for seed in range(100))
    assert warned <= 10  # the 99th percentile at a rate of 5%


def test_many_classes_show_those_with_most_errors():
    y = np.tile(np.arange(1000), 3)
    decided = np.where(y == 700, 5, y)
    [found] = describe(Sample(Problem(tuple(range(1000))), y), {"m": Prediction(decided)}).parts[
        "confusion"
    ]
    assert len(found["truth"]) == 10
    assert found["counts"][found["truth"].index(700)][found["decided"].index(5)] == 3


def test_a_planted_bias_and_a_badly_covered_slice_are_found():
    rng = np.random.default_rng(0)
    centre, noisy = rng.uniform(50, 150, 4000), np.arange(4000) < 1000
    y = centre + rng.normal(size=4000) * np.where(noisy, 10, 1)
    reach = 1.96 * np.where(np.arange(4000) % 2, 1, 100)
    model = Prediction(
        values=1.1 * centre, bounds=np.column_stack([centre - reach, centre + reach])
    )
    slices = [({"site": "noisy"}, np.flatnonzero(noisy))]
    parts = describe(Sample(Problem(), y), {"m": model}, slices=slices).parts
    total = parts["residuals"][0]["total_bias"]
    assert total["estimate"] == pytest.approx(model.values.sum() / y.sum() - 1)
    assert 0.09 < total["low"] < 0.1 < total["high"] < 0.11
    inside = np.abs(y - centre) <= reach
    expected = [inside.mean(), inside[1::2].mean(), 1, inside[noisy].mean()]
    assert [row["estimate"] for row in parts["coverage"]] == pytest.approx(expected)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("problem", "y", "prediction", "expected"),
    [
        (
            BINARY,
            [0, 1],
            Prediction(scores=two_columns(np.array([-3.0, 8]), 0)),
            {"operating_points"},
        ),
        (
            BINARY,
            [0, 0],
            Prediction(probabilities=two_columns(np.array([0.1, 0.2]))),
            {"calibration"},
        ),
        (BINARY, [0, 1], Prediction(probabilities=np.full((2, 2), 0.5)), set()),
        (Problem(), [1.0, 2], Prediction(bounds=np.array([[0.0, 3], [0, 1]])), {"coverage"}),
        (Problem(), [0.0], Prediction(values=np.zeros(1)), {"residuals"}),
        (Problem((0,), kind="items"), [0], Prediction(np.zeros(1, int)), set()),
    ],
)
def test_each_form_of_prediction_gets_the_views_it_allows(problem, y, prediction, expected):
    views = describe(Sample(problem, np.array(y)), {"m": prediction})
    assert set(views.parts) == expected
    json.dumps([as_json(views.parts), views.curves], allow_nan=False)
