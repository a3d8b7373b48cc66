import json
from dataclasses import replace
from math import hypot, inf, sqrt

import numpy as np
import pytest
from scipy import stats

from heldonce.core.metrics import CATALOG
from heldonce.core.monitoring.alarms import health
from heldonce.core.monitoring.scan import scan, threshold_for, without_worst
from heldonce.core.monitoring.sensitivity import detectable_change
from heldonce.core.monitoring.window_summary import Summary, summarise
from heldonce.core.prediction import Prediction, two_columns
from heldonce.core.problem import Problem
from heldonce.core.sample import Sample

PLAN = {"horizon": 12, "ratio": 0.2}


def share(value, rows):
    error = sqrt(value * (1 - value) / rows)
    return Summary(value, error, rows, row_error=error, to_best=value, to_worst=1 - value)


def mean_of(losses, groups=None, times=None):
    codes = None if groups is None else np.unique(groups, return_inverse=True)[1]
    sample = Sample(Problem(), np.zeros(len(losses)), groups=codes, times=times)
    keys = None if groups is None else np.asarray(groups, np.uint64)
    return summarise(sample, Prediction(values=np.asarray(losses)), CATALOG["mean_loss"], keys)


def errors(wrong, rows, metric="error_rate", positives=20):
    y = (np.arange(rows) < positives).astype(np.int16)
    decided = Prediction(decisions=y ^ (np.arange(rows) < wrong))
    return summarise(Sample(Problem((0, 1)), y), decided, CATALOG[metric], None)


def steps_of(reference, windows, direction=-1, tolerance=0.0):
    return scan(reference, windows, direction=direction, tolerance=tolerance, **PLAN)


def alarms(*arguments, **settings):
    return [step.statistic > step.threshold for step in steps_of(*arguments, **settings)]


@pytest.mark.parametrize("direction", [-1, 1])
def test_the_statistic_matches_a_worked_example_in_either_direction(direction):
    values = np.array([0.10, 0.11, 0.15, 0.16])
    reference, *windows = map(share, values if direction < 0 else 1 - values, [1000, 200, 200, 200])
    steps = steps_of(reference, windows, direction)
    assert [s.statistic for s in steps] == pytest.approx([0.412604, 1.825498, 2.600514], abs=1e-6)
    assert [s.onset for s in steps] == [0, 1, 1]
    assert {s.threshold for s in steps} == {threshold_for(**PLAN)}


@pytest.mark.parametrize(("horizon", "ratio"), [(1, 0.2), (12, 0), (12, 0.2), (12, 5), (52, 0.2)])
@pytest.mark.parametrize("earlier", [0, 3])
def test_any_stretch_of_looks_keeps_the_budget_in_an_independent_simulation(
    horizon, ratio, earlier
):
    rng, start = np.random.default_rng(1), earlier * horizon
    windows = rng.normal(size=(start + horizon, 8000)) - sqrt(ratio) * rng.normal(size=8000)
    alarmed = np.zeros(8000, bool)
    for look in range(start, start + horizon):
        latest = windows[look::-1][:horizon]
        lengths = np.arange(1, len(latest) + 1)[:, None]
        statistics = latest.cumsum(axis=0) / lengths / np.sqrt(1 / lengths + ratio)
        alarmed |= statistics.max(axis=0) > threshold_for(horizon, ratio)
    assert (0.04 if earlier else 0.03) < alarmed.mean() < 0.058


def test_a_planted_change_is_dated_unless_it_is_tolerated():
    reference, windows = share(0.1, 1000), [share(x, 200) for x in [0.1] * 5 + [0.16] * 5]
    # By hand, the second worse window brings the statistic to 2.86, past the threshold of 2.82.
    assert alarms(reference, windows) == [False] * 6 + [True] * 4
    assert steps_of(reference, windows)[-1].onset == 5
    assert not any(alarms(reference, windows, tolerance=0.05))
    assert not any(alarms(reference, windows, direction=1))


def test_one_wild_value_does_not_hide_a_later_change():
    rng = np.random.default_rng(0)
    reference, wild = mean_of(rng.normal(size=500)), mean_of(np.r_[1e12, rng.normal(size=99)])
    assert alarms(reference, [wild, mean_of(rng.normal(1, size=100))]) == [False, True]


def test_an_exact_reference_adds_no_error():
    (step,) = steps_of(Summary(0, 0, 0), [Summary(0.3, 0.1, 100)])
    assert step.statistic == pytest.approx(3)


def test_the_error_follows_the_declared_unit():
    losses, rows = np.random.default_rng(0).normal(size=200), np.arange(200)
    by_group = stats.sem(losses.reshape(10, 20).mean(axis=0))
    by_time = stats.sem(losses.reshape(10, 20).mean(axis=1))
    assert mean_of(losses).standard_error == pytest.approx(stats.sem(losses))
    assert mean_of(losses, rows % 20).standard_error == pytest.approx(by_group)
    assert mean_of(losses, times=rows).standard_error == pytest.approx(by_time)
    assert mean_of(losses, rows % 20, rows).standard_error == pytest.approx(
        hypot(by_group, by_time)
    )


def test_no_errors_still_have_an_error():
    assert errors(0, 200).standard_error == pytest.approx(1 / 200)
    assert errors(0, 200, "recall").standard_error == pytest.approx(1 / 20)
    windows = [errors(0, 200), errors(1, 200), errors(30, 200)]
    assert alarms(errors(0, 1000), windows) == [False, False, True]
    flawless = mean_of(np.zeros(50), np.arange(50) % 10)
    assert steps_of(flawless, [flawless])[0].statistic == 0


@pytest.mark.parametrize("positives", [0, 1])
def test_auc_needs_two_rows_of_each_class(positives):
    sample = Sample(Problem((0, 1)), (np.arange(50) < positives).astype(np.int16))
    scores = Prediction(scores=two_columns(np.linspace(0, 1, 50)))
    assert summarise(sample, scores, CATALOG["roc_auc"], None) is None


@pytest.mark.parametrize("groups", [40, 5000])
def test_a_summary_survives_json_and_stays_small(groups):
    keys = np.uint64(2**64 - 1) - (np.arange(5000) % groups).astype(np.uint64)
    summary = mean_of(np.random.default_rng(0).normal(size=5000), keys)
    text = json.dumps(summary.to_json(), allow_nan=False)
    assert Summary.from_json(json.loads(text)) == summary
    assert len(text) < 70_000


def test_a_panel_in_the_reference_gives_the_paired_t_statistic():
    rng, groups = np.random.default_rng(1), np.arange(300) % 12
    before, after = (rng.normal(shift, 1, 12) for shift in (0, 1))
    # Effects that both periods share must cancel.
    lasting = rng.normal(0, 1, 12)
    reference, window = (mean_of((lasting + own)[groups], groups) for own in (before, after))
    (step,) = steps_of(replace(reference, row_error=window.row_error), [window])
    assert step.statistic == pytest.approx(stats.ttest_rel(after, before).statistic)
    tail = stats.norm.sf(threshold_for(**PLAN))
    assert step.threshold == pytest.approx(stats.t.isf(tail, 11))


@pytest.mark.parametrize("groups", [30, 3000])
def test_seeing_the_same_groups_again_adds_no_evidence(groups):
    rng, keys = np.random.default_rng(0), np.repeat(np.arange(groups), 4)
    reference = mean_of(rng.normal(size=groups)[keys], keys + groups)
    losses = rng.normal(1, 1, groups)[keys]
    again = steps_of(reference, [mean_of(losses, keys)] * 3)
    new = steps_of(reference, [mean_of(losses, keys + n * groups) for n in (2, 3, 4)])
    assert again[2].statistic < 1.1 * again[0].statistic
    assert new[2].statistic > 1.2 * new[0].statistic


def test_later_windows_change_no_earlier_step():
    rng, groups = np.random.default_rng(0), np.arange(100) % 20
    reference, *windows = (
        mean_of(rng.normal(size=100), groups + first) for first in (0, 20, 40, 30, 0, 60)
    )
    for look, step in enumerate(steps_of(reference, windows), 1):
        assert vars(steps_of(reference, windows[:look])[-1]) == pytest.approx(vars(step))


def test_one_bad_date_is_no_alarm_and_three_are_and_so_is_one_that_collapses():
    rng = np.random.default_rng(0)
    reference = mean_of(rng.normal(size=1000), times=np.arange(1000) // 100)

    def dates(*levels):
        even = stats.norm.ppf(np.arange(0.5, 100) / 100)
        return [mean_of(even + level, times=np.zeros(100)) for level in levels]

    assert not any(alarms(reference, dates(0, 0, 0.5, 0, 0)))
    assert alarms(reference, dates(0, 0, 0.5, 0.5, 0.5)) == [False] * 4 + [True]
    assert alarms(reference, dates(0, 0, 1)) == [False, False, True]


@pytest.mark.parametrize("broken_days", [10, 15, 20])
def test_a_collapse_in_part_of_a_window_does_not_excuse_itself(broken_days):
    rng = np.random.default_rng(0)

    def month(days, inverted=0):
        times, score = np.arange(30 * days) // 30, rng.normal(size=30 * days)
        y = (2 * score + rng.logistic(size=30 * days) > 0) ^ (times < inverted)
        sample = Sample(Problem((0, 1)), y.astype(np.int16), times=times)
        return summarise(sample, Prediction(scores=two_columns(score, 0)), CATALOG["roc_auc"], None)

    windows = [month(30), month(30, broken_days)]
    assert alarms(month(60), windows, direction=1, tolerance=0.02) == [False, True]


def test_a_second_spell_is_found_after_a_recovery_and_long_after_the_first_horizon():
    values = [0.1] * 3 + [0.3] * 2 + [0.1] * 30 + [0.3] * 2
    windows = {step: share(each, 200) for step, each in enumerate(values)}
    found = health({0: share(0.1, 1000)}, windows, direction=-1, tolerance=0.01, horizon=12)
    spells = [(each.onset, each.alarm, each.last, each.ended) for each in found.spells]
    assert spells == [(3, 3, 4, 5), (35, 35, 36, None)]


def test_windows_of_one_skewed_date_stay_within_the_budget():
    rng, found = np.random.default_rng(0), 0
    for _ in range(1000):
        levels = rng.lognormal(size=57)
        error = stats.sem(levels[:5])
        reference = Summary(levels[:5].mean(), error, 1000, 5, 0.02, error)
        found += any(alarms(reference, [Summary(x, 0.05, 200, None, 0.05) for x in levels[5:]]))
    assert found <= 50


def test_a_run_without_its_worst_window_is_the_mean_of_the_others():
    values, rows = np.array([1.0, 9, 2, 4]), np.array([10.0, 20, 30, 40])
    assert without_worst(values, rows)[3, :2] == pytest.approx([230 / 80, 220 / 70])


def alarm_rate(runs, windows, change=0.0, tolerance=0.0):
    rng, found = np.random.default_rng(0), 0
    for _ in range(runs):
        reference = share(rng.binomial(1000, 0.1) / 1000, 1000)
        later = [share(x / 200, 200) for x in rng.binomial(200, 0.1 + change, windows)]
        found += any(alarms(reference, later, tolerance=tolerance))
    return found / runs


def test_false_alarms_stay_within_the_budget():
    assert 0.005 < alarm_rate(1500, 12) <= 0.05


def test_a_panel_that_the_reference_lacks_stays_within_the_budget():
    rng, groups, found = np.random.default_rng(0), np.arange(60) % 20, 0
    for _ in range(80):
        reference = mean_of(rng.normal(size=100).repeat(3), 20 + np.arange(300) // 3)
        panel = rng.normal(size=20)[groups]
        windows = [mean_of(panel + rng.normal(0, 0.3, 60), groups) for _ in range(8)]
        found += any(alarms(reference, windows))
    assert found <= 4


@pytest.mark.parametrize("tolerance", [0, 0.03])
def test_the_detectable_change_is_found_four_times_in_five(tolerance):
    change = detectable_change(share(0.1, 1000), 200, tolerance=tolerance, **PLAN)
    assert alarm_rate(1000, 4, change, tolerance) == pytest.approx(0.8, abs=0.05)


def test_after_a_flawless_reference_several_errors_are_needed():
    assert 4 / 800 < detectable_change(errors(0, 1000), 200, tolerance=0, **PLAN) < 40 / 800


def test_nothing_is_detectable_when_the_tolerance_exceeds_the_range():
    assert detectable_change(share(0.1, 1000), 200, tolerance=0.95, **PLAN) == inf
