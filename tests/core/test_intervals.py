from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit

from heldonce.core.inference.comparison import comparisons, scores
from heldonce.core.inference.intervals import Interval, Resampled
from heldonce.core.inference.verdicts import judge_gain
from heldonce.core.metrics import CATALOG
from heldonce.core.prediction import Prediction, two_columns
from heldonce.core.problem import Problem
from heldonce.core.sample import Sample
from heldonce.core.units import time_blocks

BINARY = Problem((0, 1))
COSTLY = Problem((0, 1), costs=np.array([[0.0, 1], [20, 0]]))
MEAN = CATALOG["mean_score"]


def ends(interval):
    return interval.low, interval.high


def of_items(values, resamples=2000, **roles):
    sample = Sample(Problem(), np.zeros(len(values[0])), **roles)
    models = {f"m{i}": Prediction(values=v) for i, v in enumerate(values)}
    return Resampled(sample, models, resamples=resamples)


def with_errors(errors, rows, problem=BINARY, **roles):
    """Models that get the first so many rows wrong."""
    y = np.arange(rows) % len(problem.classes)
    models = {
        f"m{i}": Prediction((y + (np.arange(rows) < wrong)) % len(problem.classes))
        for i, wrong in enumerate(errors)
    }
    return Resampled(Sample(problem, y, **roles), models)


def classifiers(y, seed=0, problem=BINARY, **roles):
    rng = np.random.default_rng(seed)
    models = {}
    for name, distance in (("old", 0.5), ("new", 3)):
        p = two_columns(expit(distance * (y - 0.5) + rng.normal(size=len(y))))
        models[name] = Prediction(problem.decide(p), p)
    return Resampled(Sample(problem, y, **roles), models, resamples=200)


@pytest.mark.parametrize(("errors", "rows"), [(0, 20), (0, 100), (7, 60), (60, 60)])
def test_a_proportion_gets_clopper_pearson(errors, rows):
    found = with_errors([errors], rows).score(CATALOG["accuracy"], "m0")
    assert ends(found) == pytest.approx(tuple(stats.binomtest(rows - errors, rows).proportion_ci()))


def test_recall_counts_only_the_positives():
    found = with_errors([10], 60).score(CATALOG["recall"], "m0")
    assert ends(found) == pytest.approx(tuple(stats.binomtest(25, 30).proportion_ci()))


def test_no_disagreement_is_not_certainty():
    found = with_errors([9, 9], 100).gain(CATALOG["error_rate"], "m0", "m1")
    assert ends(found) == pytest.approx((-0.036217, 0.036217), abs=1e-6)


def test_a_costly_error_that_has_not_occurred_widens_the_interval():
    found = with_errors([0], 100, COSTLY).score(CATALOG["expected_cost"], "m0")
    assert ends(found) == pytest.approx((0, 20 * 0.036217), abs=1e-4)


def test_without_errors_groups_count_as_the_trials():
    found = with_errors([0], 600, groups=np.arange(600) // 20).score(CATALOG["error_rate"], "m0")
    assert ends(found) == pytest.approx((0, 0.115703), abs=1e-6)


def test_a_cost_is_never_below_the_cheapest_outcome():
    resampled = with_errors([20], 200, COSTLY, groups=np.arange(200) // 20)
    assert resampled.score(CATALOG["expected_cost"], "m0").low == 0


def test_few_disagreements_count_the_same_with_many_classes():
    few, many = (
        with_errors([0, 4], 3000, Problem(tuple(range(classes)))).gain(
            CATALOG["accuracy"], "m0", "m1"
        )
        for classes in (2, 300)
    )
    assert few.low < 0
    assert ends(many) == pytest.approx(ends(few))


def test_the_scale_of_the_weights_changes_nothing():
    weights = np.random.default_rng(0).exponential(size=100)
    small, large = (
        with_errors([3, 12], 100, weights=weights * scale).gain(CATALOG["f1"], "m0", "m1")
        for scale in (1e-4, 1e4)
    )
    assert ends(small) == pytest.approx(ends(large))


@pytest.mark.parametrize("rows", [200, 20_000, 200_000])
def test_a_mean_gets_students_interval_or_a_little_more(rows):
    # Sorted, so that pools which followed the order of the rows would show.
    values = np.sort(np.random.default_rng(1).normal(size=rows))
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    found = of_items([values]).score(MEAN, "m0")
    assert ends(found) == pytest.approx((low, high), abs=0.06 * (high - low))


@pytest.mark.parametrize("role", ["groups", "times", "copies"])
def test_repeating_rows_within_their_unit_adds_no_evidence(role):
    values, unit = np.random.default_rng(2).normal(size=10), np.arange(10)
    once = of_items([values], **{role: unit}).score(MEAN, "m0")
    often = of_items([values.repeat(50)], **{role: unit.repeat(50)}).score(MEAN, "m0")
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    assert ends(often) == pytest.approx(ends(once))
    assert often.low <= low + 1e-9
    assert often.high >= high - 1e-9


def test_groups_and_time_add_their_errors_but_count_the_noise_of_rows_once():
    rng, group, time = np.random.default_rng(3), *np.divmod(np.arange(1600), 40)

    def reaches(gains):
        by = {"groups": group}, {"times": time}, {"groups": group, "times": time}
        return [
            of_items([gains, 0 * gains], **e).gain(MEAN, "m0", "m1").high - gains.mean() for e in by
        ]

    first, second, both = reaches(noise := rng.normal(size=1600))
    assert max(first, second) <= both < 0.85 * np.hypot(first, second)
    first, second, both = reaches(noise + rng.normal(size=40)[group] + rng.normal(size=40)[time])
    assert both == pytest.approx(np.hypot(first, second), rel=0.02)


def test_the_standard_error_of_an_auc_gain_is_delongs():
    y = np.arange(400) % 2
    resampled = classifiers(y)
    new, old = (resampled.predictions[name].probabilities[:, 1] for name in ("new", "old"))
    pairs = 1.0 * (new[y == 1, None] > new[y == 0]) - (old[y == 1, None] > old[y == 0])
    delong = np.sqrt(sum(pairs.mean(axis=axis).var(ddof=1) / 200 for axis in (0, 1)))
    found = resampled.standard_error(CATALOG["roc_auc"], "new", "old")
    assert found == pytest.approx(delong, rel=0.01)


def test_independent_challengers_share_the_tail_and_copies_do_not():
    noise = np.random.default_rng(4).normal(size=(5, 500))
    names = [f"m{i}" for i in range(1, 6)]
    apart = of_items([np.zeros(500), *noise], 10_000).shared_tail(MEAN, names, "m0")
    alike = of_items([np.zeros(500), *[noise[0]] * 5], 10_000).shared_tail(MEAN, names, "m0")
    assert apart == pytest.approx(0.005, abs=0.002)
    assert alike == pytest.approx(0.025, abs=0.004)


def test_a_challenger_without_scores_does_not_stop_the_others():
    both = classifiers(np.arange(200) % 2)
    resampled = Resampled(both.sample, {**both.predictions, "labels": Prediction(both.sample.y)})
    found = comparisons(resampled, CATALOG["roc_auc"], ["new", "labels"], "old", 0)
    assert [each.verdict for each in found] == ["pass", "insufficient_data"]


def test_rounding_error_is_not_taken_for_variation():
    values = np.random.default_rng(5).normal(1e7, 1e6, 500)
    assert of_items([values + 0.1, values]).gain(MEAN, "m0", "m1").low is None


@given(
    st.lists(st.integers(0, 1), min_size=1, max_size=25),
    st.sampled_from(["groups", "times", "weights", "copies"]),
    st.booleans(),
)
def test_an_interval_is_finite_wide_and_holds_its_estimate_or_has_a_reason(labels, role, priors):
    y = np.array(labels)
    problem = replace(COSTLY, priors=np.array([0.9, 0.1])) if priors else COSTLY
    resampled = classifiers(y, problem=problem, **{role: 1 + np.arange(len(y)) // 2})
    for name in CATALOG.keys() - {"calibration_loss"}:
        metric = CATALOG[name]
        if metric.task == "classification" and None not in metric.params.values():
            # A metric with no better direction is refused wherever a gain is asked for.
            gains = [resampled.gain(metric, "new", "old")] if metric.direction else []
            for found in (resampled.score(metric, "new"), *gains):
                if found.low is None:
                    assert found.reason
                else:
                    assert -np.inf < found.low <= found.estimate <= found.high < np.inf, name
                    assert found.low < found.high, name


@pytest.mark.parametrize(
    ("rows", "positives", "roles", "reason"),
    [
        (20, 2, {}, "20 rows, where a verdict needs 50"),
        (300, 19, {}, "19 rows of class `1`, where a verdict needs 20"),
        (300, 150, {"groups": np.arange(300) % 9}, "9 groups, where a verdict needs 10"),
        (300, 40, {"groups": np.arange(300) // 10}, "4 groups with class `1`"),
        (300, 150, {"groups": np.minimum(np.arange(300), 30)}, "1 effective groups"),
        (300, 150, {"weights": 1.0 * (np.arange(300) >= 140)}, "10 effective rows of class `1`"),
    ],
)
def test_below_a_floor_there_is_no_verdict(rows, positives, roles, reason):
    resampled = classifiers(1 * (np.arange(rows) < positives), **roles)
    (found,) = comparisons(resampled, CATALOG["roc_auc"], ["new"], "old", 0)
    assert found.verdict == "insufficient_data"
    assert reason in found.reason
    assert reason in scores(resampled, [CATALOG["brier"]], "all")[0].reason


def test_a_slowly_wandering_difference_has_no_verdict():
    walk = 50 + np.random.default_rng(6).normal(size=200).cumsum()
    resampled = of_items([walk, np.zeros(200)], times=np.arange(200))
    (found,) = comparisons(resampled, MEAN, ["m0"], "m1", 0)
    assert found.verdict == "insufficient_data"
    assert "autocorrelation" in found.reason


def test_identical_models_are_inconclusive_even_for_non_inferiority():
    (found,) = comparisons(with_errors([5, 5], 500), CATALOG["accuracy"], ["m0"], "m1", -0.1)
    assert found.verdict == "inconclusive"
    assert "identical" in found.reason


@pytest.mark.parametrize("name", ["ece", "calibration_loss"])
def test_calibration_intervals_tell_calibrated_models_from_others(name):
    held = {"right": 0, "bold": 0}
    for seed in range(20):
        rng = np.random.default_rng(seed)
        odds = rng.normal(size=1000)
        sample = Sample(BINARY, 1 * (rng.random(1000) < expit(odds)), groups=np.arange(1000) % 50)
        for model, scale in (("right", 1), ("bold", 4)):
            models = {model: Prediction(probabilities=two_columns(expit(scale * odds)))}
            found = Resampled(sample, models, resamples=200).score(CATALOG[name], model)
            held[model] += found.low <= 0 <= found.high
    assert held["right"] >= 19
    assert held["bold"] == 0


def test_clipped_probabilities_are_counted():
    y, p = np.arange(100) % 2, two_columns(np.r_[1.0, 0.0, np.full(98, 0.4)])
    resampled = Resampled(Sample(BINARY, y), {"m": Prediction(probabilities=p)})
    assert "2 rows" in resampled.score(CATALOG["log_loss"], "m").reason


@pytest.mark.parametrize(
    ("low", "high", "margin", "verdict"),
    [
        (0.03, 0.07, 0.5, "fail"),
        (-0.2, 1.4, 0.5, "inconclusive"),
        (0.6, 0.7, 0.5, "pass"),
        (0.0, 0.1, 0.0, "inconclusive"),
        (-0.01, 0.02, -0.02, "pass"),
        (None, None, 0.0, "insufficient_data"),
    ],
)
def test_the_verdict_compares_the_interval_with_the_margin(low, high, margin, verdict):
    assert judge_gain(Interval(low, low, high), margin)[0] == verdict


@given(st.lists(st.integers(0, 30), min_size=1, max_size=80))
def test_time_blocks_are_contiguous_never_empty_and_keep_equal_times_together(times):
    blocks = time_blocks(np.array(times), 10)
    pairs = sorted(set(zip(times, blocks, strict=True)))
    assert len(pairs) == len(set(times))
    assert [block for _, block in pairs] == sorted(block for _, block in pairs)
    assert set(blocks) == set(range(min(10, len(pairs))))
