from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from heldonce.core.tables.cells import Reading, as_table, named_columns, tidy
from heldonce.core.tables.numerals import Marks
from heldonce.core.text import TEXT
from heldonce.errors import DataError

KEY = Reading(keys=("x",))
LABEL = Reading(labels=("x",))
PLAIN = Reading()


def column(cells, reading=PLAIN, beside=None, missing=(), decimal=None):
    """The dtype and values of a file's column. Its neighbour keeps blank rows in the table."""
    frame = pd.DataFrame({"x": pd.Series(cells, dtype=object), "n": beside or range(len(cells))})
    part = named_columns(frame, reading, decimal, typed=False)
    result = as_table(part, reading, missing, Marks(decimal)).cells["x"]
    return "str" if result.dtype == TEXT else str(result.dtype), [
        None if pd.isna(value) else value for value in result
    ]


@pytest.mark.parametrize(
    ("cells", "dtype", "values"),
    [
        ([" 1", "+2 ", "3.0"], "int64", [1, 2, 3]),
        (["1", "?", "NA", "n/a", "None", "-", " "], "float64", [1] + [None] * 6),
        (["1,5", "1.200,25"], "float64", [1.5, 1200.25]),
        (["1,200.5", "\u22123"], "float64", [1200.5, -3]),
        (["1 200", "1'300"], "int64", [1200, 1300]),
        (["$1,200.50", "-$3"], "float64", [1200.5, -3]),
        (["0.7%", "57%"], "float64", [0.007, 0.57]),
        (["inf", "-Infinity", "1e-3"], "float64", [np.inf, -np.inf, 0.001]),
        (["9007199254740993", "1"], "int64", [2**53 + 1, 1]),
        ([Decimal("1.10"), Decimal("2.25")], "float64", [1.1, 2.25]),
        ([1, "2", 3.5], "float64", [1, 2, 3.5]),
        (["TRUE", "false"], "bool", [True, False]),
        ([True, None, False], "float64", [1, None, 0]),
        ([None, ""], "float64", [None, None]),
        (["EU", "NA", "US"], "str", ["EU", "NA", "US"]),
        (["None", "mild", "NA", "?"], "str", ["None", "mild", None, None]),
        (["YES", "NA", "NO"], "str", ["YES", None, "NO"]),
        (["01234", "98765"], "str", ["01234", "98765"]),
        (["0x10", "0x11"], "str", ["0x10", "0x11"]),
        (["0", "1", "2"] * 5 + ["3+"], "str", ["0", "1", "2"] * 5 + ["3+"]),
        (["2024-01-31", "NA"], "datetime64[us]", [datetime(2024, 1, 31), None]),
        (
            [date(2024, 1, 1), datetime(2024, 1, 1, 9)],
            "datetime64[us]",
            [datetime(2024, 1, 1), datetime(2024, 1, 1, 9)],
        ),
    ],
)
def test_the_values_decide_the_type(cells, dtype, values):
    assert column(cells) == (dtype, values)


def test_numbers_are_parsed_to_the_last_bit():
    numbers = (np.random.default_rng(0).normal(size=2000) * 1e3).tolist()
    assert column([repr(number) for number in numbers])[1] == numbers
    assert column([repr(number).replace(".", ",") for number in numbers])[1] == numbers


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "7"],
        ["1.1", "1.10"],
        ["1e5", "100000"],
        ["12345678901234567890", "12345678901234567891"],
        ["9007199254740992", "9007199254740993", None],
        ["1", "2", "3", "4", "5", "A6"],
    ],
)
def test_different_keys_never_merge(cells):
    assert column(cells, KEY) == ("str", cells)


def test_whole_keys_are_numbers_however_they_were_exported():
    assert column(["1.0", "2", "1"], KEY) == ("int64", [1, 2, 1])


@pytest.mark.parametrize("cells", [[1.2e19, 1.3e19], ["1.23457E+11", "5"]])
def test_keys_that_already_lost_digits_are_refused(cells):
    with pytest.raises(DataError, match="may have merged"):
        column(cells, KEY)


@pytest.mark.parametrize("other", ["new york", "New  York", "New\u00a0York"])
def test_labels_that_differ_by_case_or_spacing_are_refused(other):
    with pytest.raises(DataError, match=r"'New York'.*data row 3.*letter case or spacing"):
        column(["New York", "Oslo", other], LABEL)


def test_yes_and_no_take_their_commonest_spelling():
    assert column(["yes", "Yes ", "Yes", "no", None], LABEL)[1] == ["Yes"] * 3 + ["no", None]


@pytest.mark.parametrize("dirty", [1, 40])
def test_a_number_column_with_dirty_cells_is_refused_until_they_are_declared(dirty):
    cells = [str(number) for number in range(60)] + ["unknown"] * dirty
    with pytest.raises(DataError, match=r"60 numbers.*'unknown'.*data row 61.*`data.missing`"):
        column(cells)
    assert column(cells, missing=["unknown"]) == ("float64", [*range(60), *[None] * dirty])
    assert column(cells, Reading(ignored=("x",))) == ("str", cells)
    assert column(cells, Reading(only=("n",))) == ("str", cells)


@pytest.mark.parametrize("notation", ["({}.50)", "{}.50-", "<{}", "{}%"])
def test_many_numbers_in_another_notation_do_not_make_a_column_text(notation):
    cells = [form.format(number) for form in ("{}", notation) for number in range(20)]
    with pytest.raises(DataError, match="20 numbers, and 20 cells"):
        column(cells)


def test_declared_missing_values_hold_for_typed_cells_too():
    assert column([-999.0, 1.5], missing=["-999"])[1] == [None, 1.5]
    assert column([date(1900, 1, 1)], missing=["1900-01-01"])[1] == [None]


def test_declared_missing_values_replace_the_usual_ones_in_text():
    assert column(["Europe", "NA", "x"], missing=["x"])[1] == ["Europe", "NA", None]


def test_a_mark_before_three_digits_needs_evidence():
    with pytest.raises(DataError, match=r"'1,234'.*`data.decimal`"):
        column(["1,234", "5"])
    assert column(["1,234", "5"], decimal=",")[1] == [1.234, 5]
    assert column(["1,234", "5"], decimal=".")[1] == [1234, 5]
    assert column(["1,234", "5"], beside=["0,5", "1"])[1] == [1.234, 5]
    assert column(["1,234", "5"], beside=["0.5", "1"])[1] == [1234, 5]
    with pytest.raises(DataError, match=r"`data\.decimal`"):
        column(["1.234", "5"], beside=["0,5", "1"])


def test_two_decimal_marks_in_a_column_are_refused():
    with pytest.raises(DataError, match=r"'2,5'.*`data.decimal`"):
        column(["1.5", "2,5", "3.5"])


def test_dtypes_and_index_leave_no_trace_and_the_frame_is_not_changed():
    plain = pd.DataFrame({"a": [1, 2], "b": ["u", "v"], "c": [True, False], "7": [0.5, np.nan]})
    fancy = plain.astype({"a": "UInt8", "b": "category", "c": "boolean", "7": "Float32"})
    fancy = fancy.rename(columns={"7": 7}).set_axis(pd.Index([500, 500], name="old"))
    before = fancy.copy()
    assert_frame_equal(tidy(fancy, PLAIN).cells, plain.astype({"b": TEXT}), check_index_type=True)
    result = tidy(plain, PLAIN).cells
    result.loc[0, ["a", "7"]] = 9
    assert plain.loc[0, ["a", "7"]].tolist() == [1, 0.5]
    assert_frame_equal(fancy, before)


def test_names_take_the_spelling_of_the_user_and_absent_ones_pass():
    frame = pd.DataFrame({" Churned ": [1], "a": [2], "A": [3]}, pd.Index([4], name="Id"))
    result = tidy(frame, Reading(needed=("churned", "a", "id", "absent"))).cells
    assert result.to_dict("list") == {"id": [4], "churned": [1], "a": [2], "A": [3]}


def test_a_repeated_name_is_refused_unless_ignored():
    frame = pd.DataFrame([[1, 2, 3]], columns=["a", "a ", "b"])
    with pytest.raises(DataError, match="More than one column is called `a`"):
        tidy(frame, PLAIN)
    assert list(tidy(frame, Reading(only=("b",))).cells) == ["a", "b"]


@pytest.mark.parametrize("content", [{}, {"a": []}, {"a": [None], "b": [" "]}])
def test_no_rows(content):
    with pytest.raises(DataError, match="no rows"):
        tidy(pd.DataFrame(content), PLAIN)
