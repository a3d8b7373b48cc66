"""Each experiment with a few seeded runs. The bounds are those that so few runs can hold."""

import re

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

from lab import data
from lab.experiments import (
    curves,
    cv_noise,
    false_wins,
    imbalance,
    leakage,
    regression,
    report,
    shift,
    tuning,
)
from lab.figures import Results
from lab.page import Outcome, write_page
from support import ROOT, real_data


def wording(text):
    """The words, without the figures, which depend on the number of runs."""
    return " ".join(re.findall(r"[^\W\d]+", text))


def quick(experiment):
    with threadpool_limits(1):
        results = Results(experiment.run(quick=True), experiment.PUBLISHED)
    parts, page = experiment.text(results), (ROOT / "docs/lab.md").read_text(encoding="utf-8")
    assert "nan" not in " ".join(parts).split()
    # The page takes too long to write here, so only its set-up and table heads are compared.
    for part in (parts[0], *(each.splitlines()[0] for each in parts if each.startswith("|"))):
        assert wording(part) in wording(page), "docs/lab.md is out of date; run `make lab`"
    return results


def means(results):
    return {name: results[name].mean for name in results.measured}


def test_accuracy_flatters_a_rare_class_and_balanced_weights_spoil_the_threshold():
    found = means(quick(imbalance))
    assert found["1%: reported accuracy"] > 0.98
    assert (found["1%: passes"], found["50%: passes"]) == (0, 1)
    best = found["cost threshold: true cost"]
    assert found["threshold 0.5: true cost"] > best + 0.05
    assert found["balanced, cost threshold: true cost"] > best + 0.2
    assert found["balanced, recalibrated: true cost"] == pytest.approx(best, abs=0.02)
    assert found["cost threshold: cost"] == pytest.approx(best, abs=0.05)
    assert found["balanced: warned"] == 1


def test_bias_and_coverage_by_slice_show_what_one_figure_hides():
    found = means(quick(regression))
    assert found["weighted: bias"] < -5 < 5 < found["quantile: bias"]
    assert found["split conformal: coverage, overall"] == pytest.approx(0.8, abs=0.05)
    assert found["split conformal: true coverage, noisy"] < 0.7
    assert found["split conformal: short, noisy"] == 1
    assert found["±1: R²"] == pytest.approx(4 / 7, abs=0.05)


def test_the_leaderboard_is_near_the_truth_and_the_training_error_is_not():
    found = means(quick(cv_noise))
    assert abs(found[f"{cv_noise.OURS}: bias"]) < 0.04 < -found["training error: bias"]
    assert found["covered"] > 0.8


def test_no_leak_reaches_the_leaderboard():
    found = means(quick(leakage))
    assert found["selection: shortcut"] < 0.2 < 0.35 < found["selection: heldonce"]
    assert found["patients: heldonce"] < found["patients: shortcut"] - 0.03
    for case in ("windows of 20", "windows of 60"):
        assert found[f"{case}: heldonce"] < -0.1 < found[f"{case}: shortcut"]
    assert found["wandering slopes: purged"] < found["wandering slopes: truth"]


def test_nesting_removes_the_optimism_of_a_search(monkeypatch):
    monkeypatch.setattr(tuning, "TRIALS", (1, 10))
    monkeypatch.setattr(tuning, "CASES", ["noise, best of 10", "signal, best of 10"])
    results = quick(tuning)
    found = means(results)
    assert found["noise, best of 10: truth"] == pytest.approx(0.5)
    optimism = [found[f"{case}: heldonce"] - found[f"{case}: shortcut"] for case in tuning.CASES]
    assert np.mean(optimism) > 0.01
    assert abs(found["heldonce: claimed"] - found["heldonce: truth"]) < 0.06


def test_the_verdict_makes_no_false_pass_where_the_naive_test_names_winners():
    results = quick(false_wins)
    found = means(results)
    assert all(target.met for target in false_wins.targets(results))
    assert found["equal: t on random splits"] > found["equal: heldonce, error rate"] + 0.15
    assert found["unequal: heldonce, log loss, gain"] > 0
    assert found["equal: heldonce, error rate, covered"] > 0.8


def test_curves_follow_the_truth(monkeypatch):
    monkeypatch.delitem(curves.LEARNERS, "15-NN")
    found = means(quick(curves))
    assert found["1-NN at 3200: shortcut"] == 0
    for point in ("logistic at 3200", "1-NN at 3200", "depth 4"):
        assert found[f"{point}: heldonce"] == pytest.approx(found[f"{point}: truth"], abs=0.07)
    assert found["tree: heldonce's choice"] < found["tree: shortcut's choice"]
    assert found["tree: choice is drawn"] == 1


def test_the_bare_report_beats_refusing_everyone():
    real_data("german_credit.csv")
    found = report.bare_figures(np.random.default_rng(0), data.german_credit(), trees=20)
    assert 0.45 < found["forest: cost in CV"] < 0.7


def test_only_the_monitor_sees_a_concept_shift(monkeypatch):
    monkeypatch.setattr(shift, "SIZES", (1.0,))
    results = quick(shift)
    found = means(results)

    def seen(case):
        return [found[f"{case}: {each}"] for each in ("covers", "warns", "alarms")]

    assert seen("none 0") == [1, 0, 0]
    assert seen("harmless 1.0") == [1, 1, 0]
    assert seen("covariate 1.0") == [0, 1, 1]
    assert seen("joint 1.0") == [0, 1, 1]
    assert seen("concept 1.0") == [0, 0, 1]
    if data.PUBLIC.is_dir():
        assert seen("year") == [0, 1, 1]


def test_the_joint_shift_leaves_each_feature_as_it_was():
    x = pd.DataFrame(shift.population(np.random.default_rng(0), 20_000, "joint", 1.0).x)
    assert x.std().to_numpy() == pytest.approx(1, abs=0.02)
    assert x.iloc[:, :5].sum(axis=1).std() == pytest.approx(0.4 * np.sqrt(5), rel=0.02)


def test_the_page_says_what_did_not_reproduce_and_what_was_not_run(tmp_path, monkeypatch):
    monkeypatch.setattr(data, "PUBLIC", tmp_path / "absent")
    methods = ["shortcut", "heldonce", "truth", "truth of the folds", "rows of the folds"]
    methods += [method for _, method in leakage.CASES.values()]
    measured = {f"{case}: {each}": [0.499, 0.501] * 5 for case in leakage.CASES for each in methods}
    measured |= {f"{leakage.WANDERING}: {each}": [1, 2] for each in methods}
    measured["selection: shortcut"] = [0.012, 0.014] * 5
    outcomes = [
        Outcome(4, leakage, measured, 0, "here"),
        Outcome(8, report, report.run(), 0, "here"),
    ]
    write_page(outcomes, tmp_path)
    page = " ".join((tmp_path / "lab.md").read_text(encoding="utf-8").split())
    assert [each.met for each in outcomes[0].targets] == [True, False, False, False]
    assert "**Does not reproduce:** selection: inside the folds" in page
    assert "**Not run:** `german_credit.csv`" in page
    assert [path.name for path in tmp_path.rglob("*.png")] == ["leakage.png"]
