import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import heldonce
from heldonce.core.inference.budget import Timing, budget_condition, time_predictions
from heldonce.core.inference.comparison import comparisons
from heldonce.core.inference.conditions import growth_to_settle, verdict_over
from heldonce.core.inference.guardrails import guardrail_condition, guards_of
from heldonce.core.inference.intervals import Interval, Resampled
from heldonce.core.inference.refits import compare_methods, refit_folds
from heldonce.core.inference.verdicts import judge_gain
from heldonce.core.metrics import CATALOG
from heldonce.core.prediction import Prediction
from heldonce.core.problem import Problem
from heldonce.core.sample import Sample
from heldonce.errors import ProtocolError
from simulated import protocol


def test_precisely_better_below_the_margin_reads_apart_from_worse_and_from_unknown():
    assert judge_gain(Interval(0.05, 0.03, 0.07), 0.5) == ("fail", "better, but below the margin")
    assert judge_gain(Interval(-0.05, -0.07, -0.03), 0.5) == ("fail", "worse")
    assert judge_gain(Interval(0.6, -0.2, 1.4), 0.5) == (
        "inconclusive",
        "cannot tell which is better",
    )


@pytest.mark.parametrize(
    ("gain", "spread", "action", "words"),
    [
        (0.05, 0.1, "stop", "Stop, and keep the baseline: better, but below the margin"),
        (0.85, 4, "more_data", "Get more data: if the estimate is right, about 1"),
        (0.6, 4, "more_data", "cannot be told apart in practice"),
        (0.1, 4, "redesign", "its estimate does not meet the requirement"),
        (2.0, 1, None, "Go ahead"),
    ],
)
def test_each_outcome_names_its_next_step(gain, spread, action, words):
    noise = stats.zscore(np.random.default_rng(0).normal(size=100))
    models = {"old": np.zeros(100), "new": gain + spread * noise}
    parts = heldonce.compare(None, models, metric="mean_score", margin=0.5).to_dict()
    assert parts["conditions"][0]["action"] == action
    assert words in parts["advice"]
    assert parts["conclusion"].count(". ") == 2


def test_the_growth_that_settles_a_condition_is_the_textbook_sample_size():
    # A standard error of 1 and a distance of 1 need (1.96 + 0.84) squared times the data.
    found = Interval(1, 1 - 1.959964, 1 + 1.959964)
    assert growth_to_settle(found, 0, np.inf, 0.025) == pytest.approx(7.8489, abs=1e-3)
    assert growth_to_settle(found, 1, np.inf, 0.025) is None


def test_one_severe_error_outweighs_ten_harmless_ones():
    def errors(harmless, severe):
        return ["harmless"] * harmless + ["severe"] * severe + ["ok"] * (100 - harmless - severe)

    parts = heldonce.compare(
        None,
        {"b": errors(10, 3), "a": errors(20, 1)},
        metric="mean_loss",
        severity={"harmless": 1, "severe": 10},
    ).to_dict()
    assert parts["comparisons"][0]["gain"] == pytest.approx((40 - 30) / 100)
    assert [each["count"] for each in parts["tallies"]] == [10, 3, 20, 1]


def guarded(rail, caught, positives=100, region="north"):
    """Of the north's positives, `caught` are found; the baseline finds them all."""
    y = np.tile(np.repeat([1, 0], positives), 2)
    frame = pd.DataFrame({"region": np.repeat([region, "south"], 2 * positives)})
    decided = np.where((np.arange(len(y)) >= caught) & (frame.region == region), 0, y)
    models = {"new": Prediction(decided), "old": Prediction(y)}
    [guard] = guards_of(
        protocol(compare={"guardrails": [rail]}).compare.guardrails, "classification", frame
    )
    whole = Resampled(Sample(Problem((0, 1)), y), models)
    return guardrail_condition(guard, whole, slice(None), ("new", "old"))


NORTH = {"metric": "recall", "slice": {"region": "North"}}


@pytest.mark.parametrize(
    ("caught", "verdict", "action"),
    [(85, "pass", None), (75, "inconclusive", "more_data"), (55, "fail", "redesign")],
)
def test_a_guardrail_must_show_that_it_holds(caught, verdict, action):
    found = guarded(NORTH | {"at_least": 0.7}, caught)
    exact = stats.binomtest(caught, 100).proportion_ci()
    assert (found.low, found.high) == pytest.approx(exact)
    assert (found.verdict, found.action, found.slice) == (verdict, action, {"region": "north"})


def test_guardrails_bound_from_above_and_against_the_baseline():
    assert guarded({"metric": "error_rate", "at_most": 0.1}, 85).verdict == "pass"
    assert guarded({"metric": "error_rate", "at_most": 0.1}, 20).verdict == "fail"
    assert guarded(NORTH | {"margin": -0.05}, 70).verdict == "fail"
    assert guarded(NORTH | {"margin": -0.05}, 100).verdict == "pass"


def test_a_guardrail_slice_under_the_floor_leaves_the_verdict_open():
    assert guarded(NORTH | {"at_least": 0.1}, 20, positives=20).verdict == "pass"
    found = guarded(NORTH | {"at_least": 0.1}, 4, positives=4)
    assert (found.verdict, verdict_over([found])) == ("insufficient_data", "inconclusive")


@pytest.mark.parametrize(
    ("rail", "words"),
    [
        (NORTH | {"at_least": 70}, "lies between 0 and 1"),
        (NORTH | {"at_least": 0.7, "margin": 0}, "or else `margin`"),
        (NORTH | {"slice": {"region": "nort"}, "at_least": 0.7}, "Did you mean `north`"),
    ],
)
def test_a_guardrail_that_cannot_be_meant_is_refused(rail, words):
    with pytest.raises(ProtocolError, match=words):
        guarded(rail, 80)


def test_a_slice_spelled_in_two_ways_is_not_guessed():
    with pytest.raises(ProtocolError, match="several ways"):
        guarded(NORTH | {"slice": {"region": "south"}, "at_least": 0.7}, 80, region="South")


@pytest.mark.parametrize(
    ("ratio", "low", "high", "verdict"),
    [
        (1.0, 0.9, 1.2, "pass"),
        (1.95, 1.94, 1.96, "inconclusive"),
        (1.5, 1.0, 2.5, "inconclusive"),
        (3.0, 2.5, 3.5, "fail"),
    ],
)
def test_a_budget_too_close_to_call_is_undecided(ratio, low, high, verdict):
    assert budget_condition(Timing(100, 9, ratio, 1, ratio, low, high), 2).verdict == verdict


def test_timings_take_turns_and_one_stall_does_not_move_the_median(monkeypatch):
    calls, clock = [], [0.0]

    def model(name, seconds):
        def predict():
            calls.append(name)
            clock[0] += seconds + 100 * (len(calls) == 6)

        return predict

    monkeypatch.setattr("heldonce.core.inference.budget.perf_counter", lambda: clock[0])
    timing = time_predictions(model("c", 3), model("b", 1), 10)
    assert "".join(calls[2:10]) == "bccbbccb"
    assert (timing.ratio, timing.low, timing.high) == (3, 3, 3)


def methods(gains):
    """Each row of `gains` is one refit's gain on each item."""
    metric, sample = CATALOG["mean_score"], Sample(Problem(), np.zeros(gains.shape[1]))
    models = {str(at): Prediction(values=each) for at, each in enumerate(gains)}
    refitted = Resampled(sample, models | {"old": Prediction(values=sample.y)}, resamples=200)
    [single] = comparisons(refitted, metric, ["0"], "old", 0)
    pairs = [(name, "old") for name in models]
    return single, *compare_methods(single, refitted, metric, pairs, resample_training=False)


def test_refit_and_test_variation_add_as_in_the_formula():
    rng = np.random.default_rng(0)
    gains = rng.normal(size=200) + rng.normal(size=(8, 1)) * 0.4 + rng.normal(size=(8, 200))
    _, found, facts = methods(gains)
    refit, test = stats.sem(gains.mean(axis=1)) ** 2, stats.sem(gains.mean(axis=0)) ** 2
    assert (facts.refit_error**2, facts.test_error**2) == pytest.approx((refit, test))
    freedom = (refit + test) ** 2 / (refit**2 / 7 + test**2 / 199)
    reach = stats.t.ppf(0.975, freedom) * np.sqrt(refit + test)
    assert found.gain == pytest.approx(gains.mean())
    assert reach <= (found.high - found.low) / 2 < 1.06 * reach


@given(st.integers(5, 30), st.integers(0, 100))
def test_refits_never_count_as_more_test_data(count, seed):
    gains = np.random.default_rng(seed).exponential(size=60)
    single, found, facts = methods(np.tile(gains, (count, 1)))
    assert (found.low, found.high) == pytest.approx((single.low, single.high))
    assert facts.refit_error == pytest.approx(0, abs=1e-12)


def test_resampled_training_draws_whole_groups():
    groups = np.repeat(np.arange(30), 4)
    sample = Sample(Problem(), np.zeros(120), groups=groups)
    folds = refit_folds(sample, 5, resample=True, seed=0)
    for fold in folds:
        drawn = np.bincount(fold.train, minlength=120).reshape(30, 4)
        assert (drawn == drawn[:, :1]).all() and drawn.sum() == 120 and drawn.max() > 1
    assert len({fold.train.tobytes() for fold in folds}) == 5


def test_pooled_and_per_group_figures_stand_side_by_side():
    groups = np.repeat(np.arange(11), [900] + [10] * 10)
    wrong = (groups > 0) & (np.arange(1000) % 2 == 0)
    y = np.arange(1000) % 3 == 0
    [found] = heldonce.compare(y, {"m": y ^ wrong}, metric="accuracy", groups=groups).to_dict()[
        "by_group"
    ]
    assert found["pooled"]["estimate"] == pytest.approx(0.95)
    assert found["equal_groups"]["estimate"] == pytest.approx(6 / 11)
    assert (found["worst"], found["median"], found["best"]) == (0.5, 0.5, 1)


def test_a_challenger_that_fails_is_no_reason_to_drop_one_that_passes():
    noise = np.random.default_rng(0).normal(size=(3, 200))
    models = {"old": noise[0], "bad": noise[1] - 1, "good": noise[2] + 1, "twin": noise[0]}
    advice = heldonce.compare(None, models, metric="mean_score").to_dict()["advice"]
    assert advice == "Go ahead with good. Drop bad, twin."


def test_an_error_that_lasts_counts_against_a_bounded_guardrails_floor():
    rail = {"metric": "mae", "at_most": 5}
    spec = protocol(task="regression", metric="mae", compare={"guardrails": rail})
    [guard] = guards_of(spec.compare.guardrails, spec.task, pd.DataFrame(index=range(200)))
    errors = Prediction(values=2 + np.sin(np.arange(200) / 40))
    sample = Sample(Problem(), np.zeros(200), times=np.arange(200.0))
    found = guardrail_condition(guard, Resampled(sample, {"m": errors}), slice(None), ("m", "m"))
    assert (found.verdict, "autocorrelation" in found.reason) == ("insufficient_data", True)
