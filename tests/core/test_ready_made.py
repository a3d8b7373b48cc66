import numpy as np
import pandas as pd
import pytest

from heldonce.core.metrics import CATALOG
from heldonce.core.problem import Problem, classification
from heldonce.core.ready_made import prediction_from
from heldonce.core.sample import Sample
from heldonce.errors import DataError, SettingError
from heldonce.protocols.schema import Costs

BINARY = classification([0, 1])


def read(problem, threshold=None, **columns):
    table = pd.DataFrame(columns)
    return prediction_from("m", table.set_axis(table.index + 1), problem, threshold=threshold)


def value(name, problem, truth, prediction):
    return CATALOG[name].value(Sample(problem, problem.codes(truth)), prediction)


def test_a_positive_label_that_sorts_first():
    problem, truth = classification(["bad", "good"], "bad"), ["bad"] * 2 + ["good"] * 4
    prediction = read(problem, p=[0.9, 0.6, 0.7, 0.3, 0.2, 0.1])
    assert value("average_precision", problem, truth, prediction) == pytest.approx(5 / 6)
    assert value("roc_auc", problem, truth, prediction) == 0.875


@pytest.mark.parametrize("pattern", ["{}", "new_{}", "P({})"])
def test_columns_are_matched_to_classes_by_name(pattern):
    problem = classification(["no", "yes"])
    found = read(problem, **{pattern.format("yes"): [0.2, 0.9], pattern.format("no"): [0.8, 0.1]})
    assert value("log_loss", problem, ["no", "yes"], found) == pytest.approx(0.16425, abs=1e-5)


def test_decisions_follow_the_costs_unless_a_threshold_is_given():
    problem = classification([0, 1], costs=Costs(false_positive=1, false_negative=5))
    assert read(problem, p=[0.1, 0.2, 0.6]).decisions.tolist() == [0, 1, 1]
    assert read(problem, 0.5, p=[0.1, 0.2, 0.6]).decisions.tolist() == [0, 0, 1]


def test_scores_are_no_probabilities_and_decide_only_with_a_threshold():
    assert read(BINARY, s=[-1.0, 0.2, 3]).parts().keys() == {"scores"}
    assert read(BINARY, 0, s=[-1.0, 0.2, 3]).decisions.tolist() == [0, 1, 1]


def test_two_logits_rank_by_their_difference():
    assert value("roc_auc", BINARY, [0, 1], read(BINARY, z0=[9, -5], z1=[8, -1])) == 1


def test_zeros_and_ones_stay_labels_when_zero_is_positive():
    problem = classification([0, 1], 0)
    found = read(problem, d=[0, 0, 1])
    assert value("recall", problem, [0, 0, 1], found) == 1
    assert not found.offers("scores")
    with pytest.raises(DataError, match="opposite"):
        read(problem, d=[0.0, 0.0, 1.0])


def test_rounded_probabilities_are_accepted():
    found = read(classification("abc"), a=[0.33], b=[0.33], c=[0.33])
    assert found.probabilities.tolist() == [[0.33] * 3]


@pytest.mark.parametrize(
    ("problem", "columns", "message"),
    [
        (BINARY, {"p": [0.1, np.nan, np.inf]}, r"infinite in 2 rows \(rows 2, 3\)"),
        (BINARY, {"p": [1, None, 0]}, r"missing in 1 row \(row 2\)"),
        (BINARY, {"p": ["0.1", "0.3", "timeout"]}, r"not a number in 1 row \(row 3\): timeout"),
        (BINARY, {"p0": [0.5, 0.1], "p1": [0.5, 0.4]}, r"\(row 2\); the first adds up to 0.5"),
        (BINARY, {"a": [0.5], "b": [0.5]}, "not named after"),
        (classification(["no", "yes"]), {"d": ["no", "maybe"]}, r"\(row 2\): maybe"),
        (classification([0, 1, 2]), {"p": [0.2, 0.7]}, "for each class"),
        (Problem(), {"a": [1], "b": [2]}, "2 columns"),
    ],
)
def test_unusable_columns_are_refused_with_their_rows(problem, columns, message):
    with pytest.raises(DataError, match=message):
        read(problem, **columns)


def test_crossed_bounds_are_refused():
    table = pd.DataFrame({"value": [1, 2], "low": [0, 3], "high": [2, 1]}, index=[7, 8])
    with pytest.raises(DataError, match=r"1 row \(row 8\)"):
        prediction_from("m", table[["value"]], Problem(), bounds=table[["low", "high"]])


@pytest.mark.parametrize(("threshold", "column"), [(0.5, [0, 1]), (30, [0.2, 0.7])])
def test_a_threshold_without_effect_is_refused(threshold, column):
    with pytest.raises(SettingError, match="threshold"):
        read(BINARY, threshold, p=column)
