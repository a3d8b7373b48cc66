"""Pooling over sites, planned looks, and the calibration metrics."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as api
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

import heldonce
from heldonce.core.inference.intervals import Interval
from heldonce.core.inference.planned_looks import Series, critical_values
from heldonce.core.inference.pooling import random_effects
from heldonce.core.metrics import CATALOG
from heldonce.core.prediction import Prediction, two_columns
from heldonce.core.problem import Problem
from heldonce.core.sample import Sample
from heldonce.core.splitting.folds import Folding, outer_folds
from simulated import protocol
from support import real_data


def test_the_euroscore_studies_pool_to_the_published_values():
    studies = pd.read_csv(real_data("euroscore_auc.csv"))
    found = random_effects(logit(studies.auc.to_numpy()), studies.logit_auc_se.to_numpy() ** 2)
    expected = [0.78886, 0.76488, 0.81100, 0.67926, 0.86827, 0.07007]
    assert list(vars(found.through(expit)).values()) == pytest.approx(expected, abs=2e-5)


@given(st.lists(st.tuples(st.floats(-5, 5), st.floats(0.01, 4)), min_size=3, max_size=12))
def test_a_new_site_is_no_surer_than_the_mean_and_the_mean_no_surer_than_its_sites(sites):
    values, variances = np.array(sites).T
    found = random_effects(values, variances)
    assert found.new_low <= found.low < found.estimate < found.high <= found.new_high
    assert found.high - found.estimate >= 1.959 / np.sqrt(np.sum(1 / variances))


def test_compare_pools_three_sites_and_names_one_that_has_no_score():
    rng, site = np.random.default_rng(0), np.repeat(list("abcd"), [300, 200, 100, 5])
    y = (rng.random(605) < 0.4) & (site != "d")
    models = {"old": y + rng.normal(size=605), "new": 2 * y + rng.normal(size=605)}
    parts = heldonce.compare(y, models, metric="roc_auc", sites=site).to_dict()
    by_site = {
        s["slice"]["site"]: s["estimate"] for s in parts["scores"][2:] if s["model"] == "new"
    }
    assert by_site["b"] == pytest.approx(roc_auc_score(y[300:500], models["new"][300:500]))
    assert [(each["sites"], each["left_out"]) for each in parts["pooled"]] == [(3, ["d"])] * 2
    assert parts["comparisons"][0]["low"] == parts["pooled_gains"][0]["low"]
    two = heldonce.compare(
        y[:500], {n: m[:500] for n, m in models.items()}, metric="roc_auc", sites=site[:500]
    )
    assert "pooled" not in two.to_dict() and "these sites only" in two.to_dict()["notes"][0]


@pytest.mark.parametrize("planned", [2, 3, 5])
def test_the_planned_looks_together_spend_the_stated_level(planned):
    looks = np.arange(1, planned + 1)
    correlation = np.sqrt(np.minimum.outer(looks, looks) / np.maximum.outer(looks, looks))
    limits = critical_values(planned, 0.025)
    never = stats.multivariate_normal(cov=correlation, seed=0).cdf(limits)
    assert (1 - never, limits[0]) == pytest.approx((0.025, 2.054), abs=3e-4)


def test_two_looks_combine_as_by_hand():
    def normal(estimate, error):
        return lambda tail: Interval(estimate, *stats.norm(estimate, error).interval(1 - 2 * tail))

    first = Series(2)
    first.combined("gain", normal(1.0, 1.0), 0.025, usable=True)
    found = Series(2, [first.own]).combined("gain", normal(2.0, 0.5), 0.025, usable=True)
    assert (found.estimate, found.high - found.estimate) == pytest.approx(
        (5 / 3, 2.379 * np.sqrt(2) / 3), abs=1e-3
    )


def test_slope_and_intercept_equal_statsmodels_on_real_predictions():
    table = pd.read_csv(real_data("two_class_example.csv"))
    y, x, weights = (table.truth == "Class1") * 1, logit(table.Class1), 1 + table.index % 3
    also = ["calibration_slope", "calibration_intercept", "observed_expected"]
    found = heldonce.compare(y, {"m": table.Class1}, metric="brier", also=also, weights=weights)
    keys = {"family": api.families.Binomial(), "freq_weights": np.array(weights)}
    slope = api.GLM(y, api.add_constant(x), **keys).fit().params.iloc[1]
    intercept = api.GLM(y, np.ones(len(y)), offset=x, **keys).fit().params.iloc[0]
    ratio = np.dot(weights, y) / np.dot(weights, table.Class1)
    assert list(found.scores.estimate[1:]) == pytest.approx([slope, intercept, ratio], abs=1e-6)
    plain = heldonce.compare(y, {"m": table.Class1}, metric="brier", also=also[:1]).scores.iloc[1]
    wald = api.Logit(y, api.add_constant(x)).fit(disp=0).conf_int().iloc[1]
    assert [plain.low, plain.high] == pytest.approx(list(wald), abs=0.06)


def test_the_scores_of_two_fits_are_never_ranked_together():
    y, fits = np.array([0, 0, 0, 1, 0, 1, 1, 1]), np.repeat([0, 1], 4)
    scores = Prediction(scores=two_columns(np.array([5.0, 6, 7, 8, 1, 2, 3, 4]), 0))
    assert CATALOG["roc_auc"].value(Sample(Problem((0, 1)), y, fits=fits), scores) == 1


def test_repeats_that_deal_the_same_folds_are_one_repeat():
    sample = Sample(Problem(), np.arange(50.0), groups=np.arange(50) // 10)
    spec = protocol(columns={"group": "g"}, cv={"outer": 5, "repeats": 3})
    assert len(outer_folds(spec, sample, Folding(by_group=True))) == 5
