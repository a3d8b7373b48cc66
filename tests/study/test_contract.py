import json

import great_expectations as gx
import numpy as np
import pandas as pd
import pytest

import heldonce
from heldonce import ContractError, ProtocolError
from projects import check_of, part
from simulated import patients

BY_COLUMN = {"by": "column", "column": "part", "holdout": {"value": "test"}}
ADULT = {"type": "expect_column_values_to_be_between", "column": "x1", "max_value": 1}


def findings(project, frame, **changes):
    try:
        return heldonce.check(project.write(frame, **changes))
    except ContractError as error:
        return error.result


def marked(frame, rows):
    return frame.assign(part=np.where(rows, "test", "train"))


def test_check_passes_clean_data_and_records_nothing(bare):
    result = findings(bare, patients(1200), columns={"id": "visit"})
    assert set(part(result, "checks").status) == {"passed", "skipped"}
    assert sorted(path.name for path in bare.folder.iterdir()) == ["data.csv", "study.yaml"]


def test_all_faults_come_at_once_with_counts_and_rows(bare):
    frame = patients().assign(patient=np.arange(400) // 5)
    frame = marked(frame, frame.visit >= 318)
    frame.loc[[390, 391], ["x1", "x2", "x3", "ward", "y"]] = (
        frame.loc[[0, 1]].iloc[:, 3:8].to_numpy()
    )
    frame.loc[[7, 9], "patient"] = None
    roles = {"id": "visit", "group": "patient", "time": "day"}
    result = findings(bare, frame, columns=roles, split=BY_COLUMN, contract={"expect": [ADULT]})
    found = {
        c["id"]: (c["count"], c["examples"])
        for c in result.to_dict()["checks"]
        if c["status"] == "failed"
    }
    assert found == {
        "columns": (2, [7, 9]),
        "expectations": ((frame.x1 > 1).sum(), list(frame.index[frame.x1 > 1][:5])),
        "group_overlap": (2, [318, 319]),
        "duplicates": (2, [390, 391]),
        "temporal_order": (2, [318, 319]),
    }
    assert "`patient` is blank in 2 rows" in check_of(result, "columns")["message"]


def test_a_waiver_lets_the_run_go_on_and_is_reported(bare):
    path = bare.write(
        patients(),
        columns={"group": "patient"},
        split={"by": "random"},
        contract={"waive": {"group_overlap": "Patients return."}},
    )
    found = check_of(heldonce.check(path), "group_overlap")
    assert (found["status"], found["reason"], found["count"]) == ("waived", "Patients return.", 80)


@pytest.mark.parametrize(
    ("column", "value", "expected"),
    [
        ("y", None, "`y` is blank in 1 row"),
        ("day", None, "`day` is blank in 1 row"),
        ("visit", 1, "`visit` is not unique in 2 rows"),
        ("w", -1, "`w` is negative in 1 row"),
        ("w", None, "`w` is blank in 1 row"),
        ("x1", np.inf, "`x1` is infinite in 1 row"),
    ],
)
def test_the_column_contract(bare, column, value, expected):
    frame = patients().assign(w=1.0)
    frame.loc[0, column] = value
    result = findings(bare, frame, columns={"id": "visit", "time": "day", "weight": "w"})
    assert expected in check_of(result, "columns")["message"]


def test_one_class_fails_the_labels_check(bare):
    found = check_of(findings(bare, patients().assign(y=1)), "labels")
    assert (found["status"], "only one class" in found["message"]) == ("failed", True)


def test_an_existing_suite_is_run_and_a_misspelt_one_is_refused(bare):
    gx.get_context(mode="ephemeral")
    expectation = gx.expectations.ExpectColumnValuesToBeInSet(column="ward", value_set=["north"])
    text = json.dumps(gx.ExpectationSuite("s", [expectation]).to_json_dict())
    (bare.folder / "suite.json").write_text(text)
    frame = patients()
    result = findings(bare, frame, contract={"suite": "suite.json"})
    assert check_of(result, "expectations")["count"] == (frame.ward != "north").sum()
    (bare.folder / "suite.json").write_text(text.replace("in_set", "in_sett"))
    with pytest.raises(ProtocolError, match="Did you mean `expect_column_values_to_be_in_set`"):
        findings(bare, frame, contract={"suite": "suite.json"})


@pytest.mark.parametrize(
    ("expectation", "status"),
    [
        (ADULT | {"severity": "warning"}, "warned"),
        (ADULT | {"mostly": 0.5}, "passed"),
        (ADULT | {"column": "ward"}, "failed"),
        (ADULT | {"column": "blank"}, "warned"),
        (ADULT | {"column": "day", "max_value": "2026-01-01"}, "passed"),
        (ADULT | {"column": "day", "max_value": "2025-01-05"}, "failed"),
    ],
)
def test_an_expectation_never_passes_by_accident(bare, expectation, status):
    result = findings(bare, patients().assign(blank=np.nan), contract={"expect": [expectation]})
    assert check_of(result, "expectations")["status"] == status


def test_an_expectation_on_the_target_shows_no_statistic_of_it(bare):
    frame = patients().assign(y=np.tile([7000.0, 7554.0], 200))
    mean = {"type": "expect_column_mean_to_be_between", "column": "y", "max_value": 1}
    ridge = {"ridge": {"estimator": "sklearn.linear_model.Ridge"}}
    result = findings(
        bare, frame, task="regression", metric="mae", candidates=ridge, contract={"expect": [mean]}
    )
    found = check_of(result, "expectations")
    assert found["status"] == "failed"
    assert "7277" not in found["message"]


@pytest.mark.parametrize(("mode", "status"), [("auto", "failed"), ("allow", "passed")])
def test_one_row_on_both_sides_is_one_duplicate_whatever_the_dtype(bare, mode, status):
    frame = patients().drop(columns=["visit", "patient", "day"])
    frame = marked(pd.concat([frame, frame[:1]]), np.arange(401) > 300).astype({"ward": "category"})
    path = bare.write(split=BY_COLUMN, contract={"duplicates": mode})
    try:
        result = heldonce.check(path, data=frame)
    except ContractError as error:
        result = error.result
    assert [check_of(result, "duplicates")[key] for key in ("status", "count")] == [status, 1]


def test_a_missing_column_is_reported_with_its_line_and_the_nearest_name(bare):
    with pytest.raises(ProtocolError, match=r"line \d+: columns.group: .*Did you mean `patient`"):
        findings(bare, patients(), columns={"group": "patients"})


def test_the_holdouts_times_are_counted_and_not_their_blocks(bare):
    result = heldonce.check(bare.write(patients(3000), columns={"time": "day"}))
    assert "60 distinct times" in check_of(result, "enough_units")["message"]
