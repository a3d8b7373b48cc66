"""Weak slices, gaps between groups and importance, from a protocol to the result."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fair
from scipy.stats import spearmanr
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import heldonce
import steps
from benchmarks.findings import confirmed_slices, gap_covers
from simulated import LINEAR, patients
from support import real_data

ROLES = {"id": "visit", "exclude": ["patient", "day"]}
NUMBERS = ["age", "education-num", "capital-gain", "capital-loss", "hours-per-week", "fnlwgt"]


@pytest.fixture(scope="module")
def adult():
    frame = pd.read_csv(real_data("adult.csv"))
    frame.columns = frame.columns.str.replace("_", "-")
    y = frame.iloc[:, -1].str.contains(">").astype(int).rename("y")
    return frame, y, make_pipeline(StandardScaler(), LogisticRegression()).fit(frame[NUMBERS], y)


def test_a_planted_region_is_found_before_the_look_and_confirmed_by_it(project):
    frame = patients(4000)
    frame.loc[(frame.x3 > 0.5) & (frame.ward == "north"), "y"] ^= 1
    path = project.write(frame, columns=ROLES)
    assert {each["confirmed"] for each in steps.develop(path).to_dict()["weak_slices"]} == {None}
    parts = steps.evaluate(path).to_dict()
    worst = parts["weak_slices"][0]
    assert (set(worst["columns"]), worst["confirmed"]) == ({"x3", "ward"}, True)
    assert "ward = north" in worst["where"]
    assert worst["loss"] > 1.5 * worst["loss_elsewhere"]
    page = Path(parts["artifacts"]["report"])
    assert page.name.startswith("study-evaluate-")
    assert "ward = north" in page.read_text().split("The rule")[0]


def test_slices_are_confirmed_where_one_is_planted_and_seldom_otherwise():
    planted, plain = (
        sum(bool(confirmed_slices(np.random.default_rng(n), rate)) for n in range(30))
        for rate in (0.35, 0.1)
    )
    assert planted >= 27
    assert plain <= 2


def test_the_interval_of_the_largest_gap_covers_when_there_is_none():
    rngs = map(np.random.default_rng, range(40))
    assert sum(gap_covers(rng, [0.1] * 4, [400] * 4) for rng in rngs) >= 36


@pytest.mark.parametrize("metric", ["false_positive_rate", "false_negative_rate", "selection_rate"])
def test_rates_by_sex_and_race_equal_fairlearns(adult, metric):
    frame, y, model = adult
    said, slices = model.predict(frame[NUMBERS]), {name: frame[name] for name in ("sex", "race")}
    keys = {"metric": "accuracy", "also": [metric], "slices": slices, "resamples": 200}
    parts = heldonce.compare(y, {"m": said}, **keys).to_dict()
    for name, cells in slices.items():
        theirs = fair.MetricFrame(
            metrics=getattr(fair, metric), y_true=y, y_pred=said, sensitive_features=cells
        )
        rows = [e for e in parts["scores"] if e["metric"] == metric and name in (e["slice"] or ())]
        assert {e["slice"][name]: e["estimate"] for e in rows} == pytest.approx(
            dict(theirs.by_group)
        )
        [gap] = [e for e in parts["gaps"] if (e["column"], e["metric"]) == (name, metric)]
        assert gap["gap"] == pytest.approx(theirs.difference())
        assert gap["highest"] == theirs.by_group.idxmax()


def test_importance_ranks_columns_as_scikit_learn_does(adult, project):
    frame, y, model = adult
    keys = {"diagnostics": {"importance": True}, "contract": {"waive": {"duplicates": "A census"}}}
    path = project.write(frame[NUMBERS].join(y).drop_duplicates(NUMBERS)[:12_000], **keys)
    ours = pd.DataFrame(steps.develop(path).to_dict()["importance"]).set_index("feature")
    theirs = permutation_importance(
        model, frame[NUMBERS], y, scoring="neg_log_loss", n_repeats=2, random_state=0
    )
    assert spearmanr(ours.estimate[NUMBERS], theirs.importances_mean).statistic > 0.9
    assert ours.estimate.is_monotonic_decreasing
    assert ours.low["age"] > 0


@pytest.mark.parametrize(("limit", "verdict"), [(0.05, "fail"), (0.9, "pass")])
def test_a_guardrail_bounds_the_gap_between_groups(project, limit, verdict):
    frame = patients(4000)
    frame.loc[frame.ward == "north", "x1"] += 1.5
    rail = {"metric": "false_positive_rate", "across": "ward", "at_most": limit}
    keys = {"candidates": {"m": LINEAR | {"features": ["x1", "x2"]}}}
    result = steps.evaluate(
        project.write(frame, columns=ROLES, compare={"guardrails": [rail]}, **keys)
    )
    assert result.verdict == verdict
    assert result.to_dict()["decision"].startswith(
        "Ship `m`" if verdict == "pass" else "Do not ship"
    )
