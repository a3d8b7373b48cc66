import re

import numpy as np
import pytest

import heldonce
from rendering import report_page
from simulated import protocol

NUMBERS = {"estimate", "low", "high", "gain", "training", "worst", "median", "best", "precision"}


def test_the_page_stays_under_2_mb_and_says_what_it_left_out(evaluation):
    page = report_page(*evaluation(rows=100_000, models=100, columns=8, values=200, metrics=6))
    assert len(page.encode()) < 2_000_000
    assert "20 of 200 slices" in page
    assert "the first 4 of 100 models" in page


def test_a_losing_slice_survives_the_cut(evaluation):
    parts, curves, spec = evaluation(values=200)
    lost = [row for row in parts["gains"] if row["set"] == "holdout"][-1]
    lost.update(gain=-0.777, low=-0.8, high=-0.7)
    assert "-0.777" in report_page(parts, curves, spec)


def test_equal_results_give_equal_pages(evaluation):
    (parts, *rest), (_, *again) = evaluation("regression"), evaluation("regression")
    assert report_page(parts, *rest) == report_page(parts, *again)


def test_a_reused_look_comes_before_the_verdict_and_lists_the_earlier_ones(evaluation):
    parts, curves, spec = evaluation()
    earlier = {"id": "3f9c", "name": "x", "created_at": "2026-01-02", "protocol": "b", "rows": 9}
    parts["look"] = {"status": "reused", "reason": "A typo", "earlier": [earlier]}
    page = report_page(parts, curves, spec).partition("<main")[2]
    assert page.index("A typo") < page.index("Pass, on a reused holdout") < page.index("3f9c")


def test_a_stress_sample_is_marked_and_nothing_undeclared_is_invented(evaluation):
    parts, curves, spec = evaluation()
    assert "stress test" not in report_page(parts, curves, spec)
    page = report_page(parts, curves, protocol(study={"sampling": "stress"}))
    assert "A stress test." in page
    assert '<dt>Claim</dt><dd><i class="soft">not declared' in page


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_any_part_may_be_absent_and_any_figure_undefined(evaluation, task):
    def undefined(part):
        if isinstance(part, dict):
            return {
                key: None if key in NUMBERS and not isinstance(each, dict) else undefined(each)
                for key, each in part.items()
            }
        return [undefined(each) for each in part] if isinstance(part, list) else part

    parts, curves, spec = evaluation(task)
    assert ">None<" not in report_page(undefined(parts), curves, spec)
    for name in parts.keys() - {"kind", "name", "created_at"}:
        report_page({key: part for key, part in parts.items() if key != name}, None, spec)


def test_both_tallies_are_shown():
    old = np.repeat(["harmless", "severe", "none"], [10, 3, 87])
    new = np.repeat(["harmless", "severe", "none"], [20, 1, 79])
    result = heldonce.compare(
        None, {"old": old, "new": new}, metric="mean_loss", severity={"harmless": 1, "severe": 10}
    )
    page = report_page(result.to_dict(), None, None)
    assert "10 harmless, 3 severe" in page
    assert "20 harmless, 1 severe" in page


def test_the_scored_models_setting_stands_beside_the_folds_choice(evaluation):
    parts, curves, spec = evaluation()
    parts["tuning"] = [
        parts["tuning"][0]
        | {"model": "m", "trials": 2, "search": {"C": "7, 813"}, "best": {"C": 813}}
    ]
    assert "scored model has" not in report_page(parts, curves, spec)
    page = report_page(parts | {"settings": {"m": {"C": 7}}}, curves, spec)
    assert re.search(r"(?s)Most folds chose.*scored model has.*>813<.*>7<", page)
