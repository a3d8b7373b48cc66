"""Errors that persist or have heavy tails, and small tests. The designs are the benchmark's."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import genpareto
from sklearn.metrics import mean_tweedie_deviance

import heldonce
from benchmarks import hard_errors as hard
from heldonce.core.inference.persistence import Persistence
from heldonce.core.inference.tails import tail_shape
from heldonce.core.monitoring.alarms import health
from support import real_data


def right_of(count, old, new):
    models = {"old": 1.0 * (np.arange(count) < old), "new": 1.0 * (np.arange(count) < new)}
    return heldonce.compare(None, models, metric="mean_score").verdict


def test_a_small_test_decides_where_its_interval_is_exact():
    assert [right_of(40, 8, 36), right_of(40, 30, 33)] == ["pass", "inconclusive"]
    assert right_of(9, 0, 9) == "insufficient_data"
    counts = {"old": np.ones(20), "new": np.zeros(20)}
    ratings = {"old": np.full(20, 2.0), "new": np.full(20, 5.0)}
    for models, metric in ((counts, "mean_loss"), (ratings, "mean_score")):
        assert heldonce.compare(None, models, metric=metric).verdict == "insufficient_data"
    gains = 3 + np.random.default_rng(0).normal(size=40)
    assert heldonce.compare(**hard.of_gains(gains)).verdict == "insufficient_data"


@pytest.mark.parametrize(
    ("metric", "power"),
    [
        ("poisson_deviance", 1),
        ("tweedie_deviance", 1.5),
        ({"name": "tweedie_deviance", "power": 1.2}, 1.2),
        ("gamma_deviance", 2),
    ],
)
def test_the_deviances_are_scikit_learns(metric, power):
    y, said, weights = np.random.default_rng(0).gamma(2, size=(3, 200))
    y[: 50 * (power < 2)] = 0
    found = heldonce.compare(y, {"m": said}, metric=metric, weights=weights, resamples=200)
    expected = mean_tweedie_deviance(y, said, power=power, sample_weight=weights)
    assert found.scores.estimate[0] == pytest.approx(expected)


@pytest.mark.parametrize("shape", [0.1, 0.7])
def test_the_shape_of_a_pareto_tail_is_found(shape):
    found, _ = tail_shape(genpareto.rvs(shape, size=2_000_000, random_state=0))
    assert found == pytest.approx(shape, abs=0.1)


@given(st.integers(0, 1000), st.floats(1e-3, 1e3), st.floats(-1e3, 1e3))
def test_the_allowance_for_persistence_follows_the_scale_alone(seed, scale, shift):
    series = hard.autoregressive(np.random.default_rng(seed), 0.6, 40)
    moved = Persistence.of(shift + scale * series[::-1]).reach(0.025)
    assert moved == pytest.approx(scale * Persistence.of(series).reach(0.025), rel=1e-4)


@pytest.mark.parametrize("name", ["AR(0.9)", "Lognormal weights", "50 ratings"])
def test_false_passes_are_rare(name):
    """Plain intervals pass 10 to 20 in a hundred of these."""
    [design] = (each for key, each in hard.PASSES.items() if name in key)
    assert np.sum(hard.verdicts(design, 100, name) == "pass") <= 5


def test_errors_that_last_as_long_as_the_test_give_no_verdict_and_say_why():
    found = heldonce.compare(**hard.panel(np.random.default_rng(0), rho=0.99, shocks=1))
    assert found.verdict == "insufficient_data"
    assert "longer period" in found.to_dict()["conclusion"]


def test_weeks_that_differ_raise_few_alarms_and_a_collapse_is_found_at_once():
    rng = np.random.default_rng(0)
    histories = [hard.summaries(*hard.daily_shocks(0.7, rng)) for _ in range(15)]
    assert sum(any(hard.alarmed(*each)) for each in histories) <= 1
    for reference, windows in histories:
        broken = windows[:19] + [hard.larger(each, 5) for each in windows[19:] + windows]
        # The bad windows do not become the measure of how windows differ.
        assert all(hard.alarmed(reference, broken)[19:])


def test_real_errors_in_shuffled_weeks_raise_few_alarms():
    """A window's own error alone gives a false alarm in half of these."""
    real_data("bike_sharing.csv")
    rng = np.random.default_rng(0)
    histories = (hard.summaries(*hard.shuffled_bikes(rng)) for _ in range(20))
    assert sum(any(hard.alarmed(*each)) for each in histories) <= 4


def test_a_column_that_is_usually_0_may_rest_but_not_for_ever_or_elsewhere():
    rng = np.random.default_rng(0)
    assert not any(hard.feed_findings(*hard.rain(rng), 13) for _ in range(20))
    table, week = hard.rain(rng)
    for value, weeks in ((0, 30), (0.37, 1)):
        rain = table.rain.mask((week >= 20) & (week < 20 + weeks), value)
        found = hard.feed_findings(pd.DataFrame({"rain": rain}), week, 13)
        assert {each.kind for each in found} == {"stuck"}


def test_a_collapse_is_found_at_once_however_much_weeks_differ():
    reference, windows = hard.summaries(*hard.daily_shocks(0.97, np.random.default_rng(1)))
    worst = max(value for _, value in reference.blocks)
    assert hard.alarmed(reference, [hard.larger(windows[0], 4 * worst / windows[0].value)]) == [
        True
    ]


def test_the_stated_detectable_change_grows_where_weeks_differ():
    def stated(rho):
        reference, windows = hard.summaries(*hard.daily_shocks(rho, np.random.default_rng(0)))
        steps = dict(enumerate(windows[:20]))
        return health(
            {0: reference}, steps, direction=-1, tolerance=0, horizon=52
        ).detectable_change

    assert stated(0.9) > 1.5 * stated(0.0)


def test_rows_that_weigh_nothing_change_nothing():
    rng = np.random.default_rng(0)
    gains, weights = rng.normal(0.2, size=3000), 1.0 * (np.arange(3000) % 15 == 0)
    some, whole = (
        heldonce.compare(**keys).comparisons.low[0]
        for keys in (hard.of_gains(gains[::15]), hard.of_gains(gains, weights=weights))
    )
    assert whole == pytest.approx(some, abs=0.02)


def test_a_prediction_that_a_deviance_cannot_take_is_not_blamed_on_too_little_data():
    y, old, new = np.random.default_rng(0).gamma(2, size=(3, 200))
    found = heldonce.compare(y, {"a": old, "b": new - 1}, metric="gamma_deviance").to_dict()
    assert "not above 0" in found["advice"] and "more data" not in found["advice"]
