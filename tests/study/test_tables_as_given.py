"""Tables as users have them reach models, expectations and slices as they are."""

import json
from datetime import date, datetime

import great_expectations as gx
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

import heldonce
from conformance import every_dtype
from heldonce import ContractError, DataError, ProtocolError
from heldonce.adapters.storage.store import Store
from heldonce.adapters.storage.stored_tables import get_rows, put_rows
from projects import check_of
from simulated import LINEAR, patients, protocol, table
from steps import fitted, study_for

CODES = ["0117", "117", "3.1", "3.10"]
CODED = pd.DataFrame({"code": CODES * 50, "noise": np.arange(200) // 4, "y": list("abcd") * 50})
FRAME = patients(300)[["x1", "x2", "ward", "y"]]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sources(frame):
    frame.to_parquet("data.parquet")
    frame.to_csv("data.csv", index=False)
    return {"frame": frame, "parquet": "data.parquet", "csv": "data.csv"}


@pytest.mark.parametrize("form", ["frame", "parquet", "csv"])
def test_codes_that_look_like_the_same_number_stay_apart(form, tmp_path):
    columns = {"categorical": "code"} if form == "csv" else {}
    model, _ = fitted(tmp_path, sources(CODED)[form], LINEAR, columns=columns)
    assert (model.predict(CODED) == CODED.y).all()
    with pytest.raises(DataError, match="Read the column as text"):
        model.predict(pd.read_csv("data.csv"))


def test_a_csv_that_merges_codes_warns_and_keeps_its_digest():
    sources(CODED)
    plain, declared = (
        heldonce.check(protocol(data="data.csv", columns=columns))
        for columns in ({}, {"categorical": "code"})
    )
    assert "`columns.categorical`" in check_of(plain, "columns")["message"]
    assert [check_of(each, "columns")["status"] for each in (plain, declared)] == [
        "warned",
        "passed",
    ]
    assert plain.to_dict()["digests"]["data"] == declared.to_dict()["digests"]["data"]


@pytest.mark.parametrize("declared", [False, True])
def test_integers_are_categories_when_their_dtype_or_the_protocol_says_so(declared, tmp_path):
    frame = CODED.assign(code=[1, 2, 3, 4] * 50, y=[0, 1, 0, 1] * 50)
    given = frame if declared else frame.astype({"code": "category"})
    model, _ = fitted(tmp_path, given, LINEAR, columns={"categorical": ["code"] * declared})
    assert (model.predict(frame) == frame.y).all()


def test_amounts_that_a_marker_left_as_text_are_still_amounts_to_the_default_preprocessing(
    tmp_path,
):
    marked = FRAME.assign(x1=FRAME.x1.round(2).astype("str").mask(FRAME.x2 > 1, "?"))
    as_frame, as_csv = (fitted(tmp_path, sources(marked)[k], LINEAR)[0] for k in ("frame", "csv"))
    assert np.array_equal(as_frame.predict_proba(marked), as_csv.predict_proba(marked))


def test_a_frames_text_is_text_with_a_warning_where_it_looks_like_numbers():
    frame = FRAME.assign(x1=FRAME.x1.round(2).astype("str").mask(FRAME.x2 > 2, "unknown"))
    found = check_of(heldonce.check(protocol(), data=frame), "columns")
    assert (found["status"], "`x1` is text in the source" in found["message"]) == ("warned", True)


def test_text_labels_that_look_like_numbers_keep_their_type_or_are_refused(tmp_path):
    model, _ = fitted(tmp_path, FRAME.astype({"y": "str"}), LINEAR)
    assert set(model.predict(FRAME)) == {"0", "1"}
    with pytest.raises(DataError, match="differ as text and not as numbers"):
        study_for(tmp_path, CODED.assign(y=CODED.code))


def test_a_stored_table_comes_back_with_every_dtype(tmp_path):
    frame, exotic = every_dtype()
    ours, store = table(protocol(), frame.assign(**exotic, y=1)), Store(tmp_path)
    back = get_rows(store, put_rows(store, "data", ours))
    assert_frame_equal(back.given, ours.given)
    assert back.columns == ours.columns


def test_values_that_differ_only_by_case_are_refused_as_classes_and_as_slices():
    y, north = ["Car", "car", "bus"] * 30, ["North", "north", "South"] * 100
    with pytest.raises(DataError, match="letter case"):
        heldonce.compare(y, {"m": y}, metric="accuracy")
    with pytest.raises(DataError, match="letter case"):
        heldonce.compare(FRAME.y, {"m": FRAME.y}, metric="accuracy", slices={"region": north})
    with pytest.raises(DataError, match="letter case"):
        heldonce.check(protocol(slices="ward"), data=FRAME.assign(ward=north))


def test_slices_keep_their_spelling(tmp_path):
    study = study_for(tmp_path, CODED, slices="code")
    assert [each["code"] for each, _ in study.slices(slice(None))] == CODES


def test_long_ids_beside_a_blank_are_exact_or_refused(tmp_path):
    ids = [1234567890123456789, 1234567890123456790, None] * 100
    scores = heldonce.compare(FRAME.y, {"m": FRAME.y}, metric="f1", slices={"id": ids}).scores
    assert [each["id"] for each in scores.slice.dropna()] == ids[:3]
    with pytest.raises(DataError, match="rounded"):
        heldonce.compare(
            FRAME.y, {"m": FRAME.y}, metric="f1", slices={"id": pd.Series(ids, dtype=float)}
        )
    pq.write_table(pa.table({"id": ids, "y": FRAME.y}), "data.parquet")
    assert study_for(tmp_path, "data.parquet").table.given["id"].dropna().tolist()[:2] == ids[:2]


@pytest.mark.parametrize("path", ["lake", "lake/*/*.parquet"])
def test_a_column_in_the_names_of_folders_is_kept(path, tmp_path):
    FRAME.assign(year=[2025, 2026] * 150).to_parquet("lake", partition_cols=["year"], index=False)
    (tmp_path / "lake" / "_SUCCESS").touch()
    given = study_for(tmp_path, path).table.given
    assert given.groupby("year").x1.sum().tolist() == pytest.approx(
        [FRAME.x1[n::2].sum() for n in (0, 1)]
    )


@pytest.mark.parametrize("kind", ["date", "timestamp", "int96"])
def test_the_last_day_of_9999_is_read_and_fitted_on(kind, tmp_path):
    make = date if kind == "date" else datetime
    rows = pa.table({"until": [make(9999, 12, 31), make(2025, 1, 1)] * 20, "y": [1, 0] * 20})
    pq.write_table(rows, "data.parquet", use_deprecated_int96_timestamps=kind == "int96")
    assert study_for(tmp_path, "data.parquet").table.cells["until"][0] == datetime(9999, 12, 31)
    model, _ = fitted(tmp_path, "data.parquet", LINEAR)
    assert model.predict(pd.DataFrame({"until": ["9999-12-31", "2025-01-01"]})).tolist() == [1, 0]


def test_cells_that_are_merged_down_give_each_row_their_value(tmp_path):
    book = openpyxl.Workbook()
    for row in [
        ["Export"],
        ["site", "x", "y"],
        ["A", 1, 0],
        [None, 2, 1],
        ["B", 3, 0],
        [None, 4, 1],
        [None, 5, 0],
    ]:
        book.active.append(row)
    for cells in ("A1:C1", "A3:A4", "A5:A6"):
        book.active.merge_cells(cells)
    book.save("data.xlsx")
    assert study_for(tmp_path, "data.xlsx").table.given.site.fillna("").tolist() == [*"AABB", ""]


def test_a_suite_gives_the_result_that_it_gives_directly(tmp_path):
    frame = CODED.assign(noise=CODED.noise.astype("int16"))
    expect = gx.expectations
    for most, passes in [(49, True), (48, False)]:
        suite = gx.ExpectationSuite(
            name="s",
            expectations=[
                expect.ExpectColumnValuesToBeInSet(column="code", value_set=CODES),
                expect.ExpectColumnValuesToBeOfType(column="noise", type_="int16"),
                expect.ExpectColumnMaxToBeBetween(column="noise", max_value={"$PARAMETER": "most"}),
            ],
            suite_parameters={"most": most},
        )
        (tmp_path / "suite.json").write_text(json.dumps(suite.to_json_dict()))
        try:
            result = heldonce.check(protocol(contract={"suite": "suite.json"}), data=frame)
        except ContractError as error:
            result = error.result
        assert (check_of(result, "expectations")["status"] == "passed") == passes


@pytest.mark.parametrize("metric", ["rmse", "mae", "r2"])
def test_the_scale_of_a_target_changes_no_verdict_and_no_interval(metric):
    rng = np.random.default_rng(0)
    y, errors = rng.normal(size=200), rng.normal(size=(2, 200))

    def gain(scale):
        models = {"old": (y + errors[0]) * scale, "new": (y + 0.95 * errors[1]) * scale}
        [found] = heldonce.compare(y * scale, models, metric=metric).to_dict()["comparisons"]
        unit = 1 if metric == "r2" else scale
        return found["verdict"], pytest.approx([found[end] / unit for end in ("low", "high")])

    assert gain(1e-13)[0] == gain(1)[0]
    assert gain(1e-13)[1].expected == gain(1)[1]


def test_a_holdout_file_must_fit_the_development_file():
    FRAME[:200].to_csv("train.csv", index=False)
    keys = {"data": "train.csv", "split": {"holdout": {"path": "test.csv"}}}
    for test, problem in [
        (FRAME.drop(columns="y"), "no column `y`"),
        (FRAME.assign(x1="a"), "holds text"),
    ]:
        test[200:].to_csv("test.csv", index=False)
        with pytest.raises(ProtocolError, match=f"split.holdout.*{problem}"):
            heldonce.check(protocol(**keys))
    FRAME[150:].to_csv("test.csv", index=False)
    with pytest.raises(ContractError, match="50 of 150 holdout rows repeat"):
        heldonce.check(protocol(**keys))


def test_a_holdout_file_is_read_as_the_development_file_was(tmp_path):
    (tmp_path / "train.csv").write_text("day,on,y\n13/04/2026,True,0\n14/04/2026,False,1\n")
    (tmp_path / "test.csv").write_text("day,on,y\n02/03/2026,True,0\n04/05/2026,,1\n")
    given = study_for(tmp_path, "train.csv", split={"holdout": {"path": "test.csv"}}).table.given
    assert (given.day.dt.month.tolist(), given["on"].dtype) == ([4, 4, 3, 5], float)


def test_a_category_that_pandas_reads_as_a_blank_is_restored(tmp_path):
    frame = CODED.assign(code=["a", "None", "c", "d"] * 50)
    model, _ = fitted(tmp_path, sources(frame)["csv"], LINEAR)
    assert np.array_equal(model.predict_proba(pd.read_csv("data.csv")), model.predict_proba(frame))
