import gzip
import json
import socket
import sqlite3
import subprocess
import sys
import traceback
import tracemalloc
from contextlib import closing
from datetime import datetime

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from heldonce.adapters.sources.tables import read_table
from heldonce.core.tables.cells import Reading, tidy
from heldonce.errors import DataError, HeldonceError, SettingError
from heldonce.protocols import limits
from heldonce.protocols.schema import Source
from support import real_data

READING = Reading(needed=("y",))
CLEAN = {"id": [1, 2], "size": [1.5, 2.25], "y": ["né", "b"]}
TEXT = "id,size,y\n1,1.5,né\n2,2.25,b\n"


@pytest.fixture
def read(tmp_path):
    def read(content=None, path="t.csv", reading=READING, **keys):
        if content is not None:
            (tmp_path / path).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(Source(path=path, **keys), tmp_path, reading).cells.to_dict("list")

    return read


@pytest.mark.parametrize("reading", [READING, Reading()], ids=["named", "unnamed"])
@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        TEXT.replace(",", "\t"),
        TEXT.replace(",", " | "),
        TEXT.replace(",", ";").replace(".", ","),
        "sep=:\n" + TEXT.replace(",", ":"),
        "Sales, third quarter\n\n" + TEXT,
        "Sales,,\n,,\n" + TEXT + ",,\n \n\n",
        TEXT.replace("\n", ",\n"),
        "id,size,y\n1,1.5,né,\n2,2.25,b,\n",
        ",id,size,y\n0,1,1.5,né\n1,2,2.25,b\n",
        'id, "size", y\n1, 1.5, "né"\n2, 2.25, "b"',
        "id,size,y\n1,1.5,né\nid,size,y\n2,2.25,b\n",
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_table(read, text, reading):
    assert read(text, reading=reading) == CLEAN


def test_needed_names_find_the_header_below_a_title_as_wide_as_the_table(read):
    assert read("Sent by,Ann,today\n" + TEXT.replace(",y", ",Y")) == CLEAN


def test_a_value_that_equals_an_absent_name_is_no_header(read):
    assert list(read("name,label\nu,n\nv,y\nw,y\nz,n\n")) == ["name", "label"]


def test_a_title_is_found_above_sparse_rows(read):
    assert list(read("Title,,,\na,b,c,d\n" + "1,,,\n" * 9, reading=Reading())) == list("abcd")


def test_keys_settle_the_layout(read):
    text = "a:b:c\n" + TEXT.replace(",", ":")
    assert read(text.encode("cp1252"), separator=":", skip_rows=1, encoding="cp1252") == CLEAN
    assert read(gzip.compress(TEXT.encode("utf-16")), "t.CSV.gz", encoding="utf-16") == CLEAN


def test_line_breaks_in_quoted_cells_are_kept(read):
    assert read('x,y\n1,"a\nb"\n2,"c, ""d"""\n')["y"] == ["a\nb", 'c, "d"']


def test_a_late_cell_in_a_long_file_is_judged_like_an_early_one(read):
    text = "x,y\n" + "0.12345,a\n" * 500
    assert pd.isna(read(text + "?,b\n")["x"][-1])
    with pytest.raises(DataError, match="'oops'; first in data row 501"):
        read(text + "oops,b\n")


@pytest.mark.parametrize(
    ("path", "content", "message"),
    [
        ("t.csv", "", "no rows"),
        ("t.csv", "x,y\n", "no rows"),
        ("t.jsonl", "", "no rows"),
        ("t.csv", TEXT.encode("cp1252"), "`data.encoding`"),
        ("t.csv", TEXT.encode("utf-16"), "`data.encoding`"),
        ("t.csv", "x:y\n1:2\n", "`data.separator`"),
        ("t.csv", "x;y\n1.234;a\n5;b\n", "`data.decimal`"),
        ("t.csv", "Title\n\n" + TEXT + "3,4\n", "Line 6 has 2 cells where the table has 3"),
        ("t.csv", 'x,y\n1,"a\n2,b\n3,c\n', "Line 2 opens a quote"),
        ("t.csv", "x,y\na,1\nb,2\nTotal,3\n", "sum up"),
        ("t.csv", "x,y\na,1,2\nb,3,4\n", "Column 3 has values but no name"),
        ("t.csv.gz", gzip.compress(TEXT.encode(), mtime=0)[:-9], "cannot be read as CSV"),
        ("t.jsonl", '{"y": 1}\n{"y": \n', "Line 2 is not a JSON object"),
        ("t.parquet", TEXT, "cannot be read as Parquet"),
        ("t.xlsx", TEXT, "cannot be read as xlsx"),
        ("t.xls", TEXT, "Save it as"),
        ("absent.csv", None, "No file matches"),
    ],
)
def test_what_cannot_be_read_in_one_way_names_the_cause(read, path, content, message):
    with pytest.raises(DataError, match=message):
        read(content, path)


@pytest.mark.parametrize(
    ("path", "key", "value"),
    [
        ("t.csv", "sheet", "Q3"),
        ("t.csv", "url_env", "URL"),
        ("t.csv", "encoding", "klingon"),
        ("t.csv", "separator", "::"),
        ("t.parquet", "skip_rows", 0),
        ("t.xlsx", "separator", ";"),
    ],
)
def test_an_idle_or_impossible_key_is_refused(read, path, key, value):
    with pytest.raises(SettingError) as caught:
        read(TEXT, path, **{key: value})
    assert caught.value.key == ("data", key)


def test_a_glob_is_sorted_matched_by_name_and_typed_as_a_whole(read):
    read("Y,k\n2,A1\n", "b.csv")
    read("k,y\n7,0.12345\n", "a.csv")
    assert read(path="*.csv") == {"k": ["7", "A1"], "y": [0.12345, 2]}
    read("y\n3\n", "c.csv")
    with pytest.raises(DataError, match=r"a\.csv and c\.csv has k"):
        read(path="*.csv")


def test_a_real_name_with_brackets_is_no_glob(read):
    read("y\n0\n", "t1.csv")
    assert read(TEXT, "t[1].csv") == CLEAN


def test_json_keeps_long_ids_and_mixed_types(read):
    ids = [10**19 + 1, 10**19 + 2]
    lines = "".join(f'{{"k": {number}}}\n' for number in ids)
    assert read(lines, "t.jsonl", Reading(keys=("k",)))["k"] == list(map(str, ids))
    assert read('{"y": 1}\n\n{"y": "2.5"}\n', "t.jsonl")["y"] == [1, 2.5]


def save_workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)


def test_the_sheet_is_the_one_with_the_columns_or_must_be_named(read, tmp_path):
    rows = [["Sales"], [], [None, *CLEAN], [None, 1, "1.5", "né"], [], [None, 2, 2.25, "b"]]
    save_workbook(tmp_path / "one.xlsx", notes=[["Read me"]], Q3=rows)
    save_workbook(tmp_path / "two.xlsx", Q2=[["y"], [0]], Q3=rows)
    assert read(path="one.xlsx") == read(path="two.xlsx", sheet="q3") == CLEAN
    with pytest.raises(DataError, match=r"Q2, Q3.*`data.sheet`"):
        read(path="two.xlsx")
    with pytest.raises(SettingError, match="no sheet `Q4`"):
        read(path="two.xlsx", sheet="Q4")


def test_formulas_without_results_are_not_taken_for_blanks(read, tmp_path):
    save_workbook(tmp_path / "t.xlsx", data=[["y", "twice"], [1, "=A2*2"]])
    with pytest.raises(DataError, match="`twice` holds formulas"):
        read(path="t.xlsx")


@pytest.mark.parametrize(
    "url", ["nosuchdb://ann:hunter2@/db", "ann:hunter2", "sqlite://ann:hunter2@/db"]
)
def test_a_password_reaches_no_message_or_chained_exception(monkeypatch, tmp_path, url):
    monkeypatch.setenv("DB", url)
    with pytest.raises(DataError, match="`DB`") as caught:
        read_table(Source(sql="select 1", url_env="DB"), tmp_path, READING)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
    assert caught.value.__context__ is None


def test_queries_are_sent_as_written_and_their_faults_are_named(monkeypatch, tmp_path):
    def query(sql):
        return read_table(Source(sql=sql, url_env="DB"), tmp_path, READING).cells

    monkeypatch.delenv("DB", raising=False)
    with pytest.raises(SettingError, match="`DB`"):
        query("select 1")
    monkeypatch.setenv("DB", "sqlite://")
    assert query("select 'a :b 5%' as y")["y"].tolist() == ["a :b 5%"]
    with pytest.raises(DataError, match="no such table: absent"):
        query("select * from absent")
    with pytest.raises(DataError, match="no rows"):
        query("select 1 as y where 0")


ROWS = st.fixed_dictionaries(
    {
        "key": st.sampled_from(["007", "7", "1.1", "1.10", "12345678901234567890"]),
        "count": st.none() | st.integers(-(10**12), 10**12),
        # Fifteen digits are all that a workbook holds.
        "size": st.none() | st.floats(-1e9, 1e9).map(lambda number: float(f"{number:.15g}")),
        "note": st.none() | st.text('ab é,;"\n|', max_size=6),
        "when": st.datetimes(datetime(1971, 1, 1), datetime(2100, 1, 1)).map(
            lambda time: time.replace(microsecond=0)
        ),
    }
)


@settings(max_examples=10)
@given(st.lists(ROWS, min_size=1, max_size=6))
def test_every_format_gives_the_same_frame(tmp_path_factory, rows):
    folder, frame = tmp_path_factory.mktemp("formats"), pd.DataFrame(rows)
    reading = Reading(needed=("key",), keys=("key",), time="when")
    frame.to_csv(folder / "t.csv")
    frame.to_csv(folder / "t.tsv.gz", sep="\t", index=False)
    frame.set_axis([5] * len(frame)).to_parquet(folder / "t.parquet")
    frame.to_excel(folder / "t.xlsx", index=False)
    (folder / "t.jsonl").write_text("\n".join(json.dumps(row, default=str) for row in rows))
    sources = [Source(path=path.name) for path in folder.iterdir()]
    with closing(sqlite3.connect(folder / "t.db")) as database:
        frame.to_sql("t", database, index=False)
    expected = tidy(frame, reading).cells
    assert expected["when"].tolist() == [row["when"] for row in rows]
    assert expected["key"].nunique() == frame["key"].nunique()
    with pytest.MonkeyPatch.context() as environment:
        environment.setenv("DB", f"sqlite:///{folder / 't.db'}")
        for source in [*sources, Source(sql="select * from t", url_env="DB")]:
            assert_frame_equal(
                read_table(source, folder, reading).cells, expected, check_exact=True
            )


@pytest.mark.parametrize(
    ("name", "rows"),
    {
        "adult": 32_561,
        "bank_marketing": 4521,
        "bike_sharing": 17_379,
        "german_credit": 1000,
        "glass": 214,
        "indo_rct": 602,
        "mammographic": 961,
        "parkinsons_voice": 195,
        "solubility_test": 316,
        "two_class_example": 500,
        "wine_red": 1599,
    }.items(),
)
def test_real_files_read_as_pandas_reads_them_when_told_how(name, rows):
    path = real_data(f"{name}.csv")
    expected = pd.read_csv(
        path,
        sep=";" if name in ("bank_marketing", "wine_red") else ",",
        na_values="?",
        skipinitialspace=True,
        parse_dates=["dteday"] if name == "bike_sharing" else None,
    )
    table = read_table(Source(path=path.name), path.parent, Reading()).cells
    assert len(table) == rows
    assert_frame_equal(table, expected, check_dtype=False, rtol=1e-14, atol=0)


def test_reading_needs_no_heavy_framework():
    code = "import sys, heldonce.adapters.sources.tables; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"sklearn", "prefect", "mlflow", "sqlalchemy"} & set(loaded)


@pytest.mark.parametrize("cell", ["XFD500", "XFD1", "Z1048576"])
def test_a_formatted_empty_cell_changes_neither_the_table_nor_its_memory(read, tmp_path, cell):
    book = openpyxl.Workbook()
    for row in [["k", "y"], *([n, n % 2] for n in range(1000))]:
        book.active.append(row)
    book.active[cell].number_format = "0.00"
    book.save(tmp_path / "t.xlsx")
    read(TEXT)  # so that no import is counted
    tracemalloc.start()
    found = read(path="t.xlsx")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == {"k": list(range(1000)), "y": [0, 1] * 500}
    assert peak < 10_000_000


def test_a_stray_value_far_to_the_right_is_named_by_its_place(read, tmp_path):
    book = openpyxl.Workbook()
    for row in [["k", "y"], [1, 0], [2, 1]]:
        book.active.append(row)
    book.active["XFD3"] = "check"
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(DataError, match="Column 16384 has values but no name"):
        read(path="t.xlsx")
    assert read(path="t.xlsx", reading=Reading(("y",), ignored=("column_16384",)))["k"] == [1, 2]


@pytest.mark.parametrize("path", ["t.csv", "t.csv.gz", "t.jsonl.gz", "t.parquet", "t.xlsx"])
@pytest.mark.parametrize(
    ("limit", "message"), [("ROWS", "over 999 rows"), ("CELLS", "over 999 cells"), ("BYTES", "GB")]
)
def test_a_table_past_a_limit_is_refused(read, tmp_path, monkeypatch, path, limit, message):
    frame, file = pd.DataFrame({"k": range(1001), "y": 1}), tmp_path / path
    if "jsonl" in path:
        frame.to_json(file, orient="records", lines=True)
    else:
        getattr(frame, f"to_{path.split('.')[1].replace('xlsx', 'excel')}")(file, index=False)
    assert len(read(path=path)["k"]) == 1001
    monkeypatch.setattr(limits, "LINE_BYTES", 500)
    for name in ("FILE_BYTES", "WORKBOOK_BYTES") if limit == "BYTES" else (limit,):
        monkeypatch.setattr(limits, name, 4000 if limit == "BYTES" else 999)
    with pytest.raises(DataError, match=message):
        read(path=path)


def test_a_small_archive_of_a_huge_table_is_refused_before_it_is_parsed(read):
    cases = {b"1\n": "50,000,000 rows", b"11": "A line is over", b"," * 99 + b"\n": "cells"}
    for body, message in cases.items():
        packed = gzip.compress(b"y\n") + gzip.compress(body * (10**7 // len(body))) * 200
        with pytest.raises(DataError, match=message):
            read(packed, "t.csv.gz")


@pytest.mark.parametrize(
    ("path", "message"), [("gs://a/b.csv", "gs://"), ("s3://ann:hunter2/x@a/b.csv", "credentials")]
)
def test_an_address_that_cannot_be_used_is_refused_without_its_password(read, path, message):
    with pytest.raises(DataError, match=message) as caught:
        read(path=path)
    assert "hunter2" not in str(caught.value)


def test_a_merge_that_reaches_past_the_table_adds_no_row(read, tmp_path):
    book = openpyxl.Workbook()
    for row in [["k", "y"], ["a", 0], [None, 1]]:
        book.active.append(row)
    book.active.merge_cells("A2:A9")
    book.save(tmp_path / "t.xlsx")
    assert read(path="t.xlsx") == {"k": ["a", "a"], "y": [0, 1]}


@pytest.mark.parametrize(
    ("marker", "kind"),
    [
        ("_delta_log/0.json", "Delta"),
        (".hoodie/a", "Hudi"),
        ("metadata/v1.metadata.json", "Iceberg"),
    ],
)
@pytest.mark.parametrize("path", ["t", "t/**/*.parquet"])
def test_a_table_that_keeps_deleted_rows_in_its_files_is_refused(
    read, tmp_path, marker, kind, path
):
    for name in (marker, "data/0.parquet"):
        (tmp_path / "t" / name).parent.mkdir(parents=True)
        pd.DataFrame(CLEAN).to_parquet(tmp_path / "t" / name)
    with pytest.raises(DataError, match=f"a table of {kind}"):
        read(path=path)


def test_a_folder_of_pq_files_is_read_and_judged_as_a_whole_first(read, tmp_path, monkeypatch):
    (tmp_path / "t").mkdir()
    for name in "abc":
        pd.DataFrame(CLEAN).to_parquet(tmp_path / "t" / f"{name}.pq")
    assert read(path="t")["id"] == [1, 2] * 3
    monkeypatch.setattr(limits, "ROWS", 5)
    # Its first row group is damaged, and is never reached.
    content = (first := tmp_path / "t" / "a.pq").read_bytes()
    first.write_bytes(content[:4] + bytes(40) + content[44:])
    with pytest.raises(DataError, match="limit"):
        read(path="t")


def test_a_long_line_is_read_up_to_our_limit_and_refused_in_our_words(read):
    assert len(read(f"y,note\n1,{'x' * 20_000_000}\n0,a\n")["note"][0]) == 20_000_000
    with pytest.raises(DataError, match="A line is over 32 MB"):
        read(f"y,note\n1,{'x' * 34_000_000}\n")


CAPPED = """\
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9,) * 2)
from heldonce.cli import main
sys.exit(main(["init", sys.argv[1], "--target", "y"]))
"""


@pytest.mark.parametrize(
    ("name", "said"), [("text.parquet", "GB"), ("keys.jsonl", "different keys")]
)
def test_a_small_file_that_would_fill_the_memory_is_refused(tmp_path, name, said):
    notes = pd.Categorical.from_codes([0, 1] * 15_000, ["a" * 100_000, "b" * 100_000])
    table = pa.table({"y": [0, 1] * 15_000, "note": notes})
    pq.write_table(table, tmp_path / "text.parquet", store_schema=False)
    lines = (json.dumps({"y": each % 2, f"k{each}": 1}) for each in range(50_000))
    (tmp_path / "keys.jsonl").write_text("\n".join(lines))
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, name], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, said in " ".join(done.stderr.split())) == (2, True), done.stderr


def test_a_column_of_formulas_without_a_header_is_named(read, tmp_path):
    book = openpyxl.Workbook()
    for row in (["x", "y"], [1, 0, "=A2*2"], [2, 1, "=A3*2"]):
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(DataError, match="`column_3` holds formulas"):
        read(path="t.xlsx")


@pytest.mark.parametrize("name", ["t.parquet", "t.xlsx", "t.csv.gz", "t.jsonl", "t.eval"])
@settings(max_examples=15)
@given(place=st.floats(0, 1), damage=st.binary(min_size=1, max_size=30))
def test_a_damaged_file_raises_no_error_but_ours(tmp_path_factory, name, place, damage):
    path, frame = tmp_path_factory.mktemp("damaged") / name, pd.DataFrame(CLEAN)
    write = {".parquet": frame.to_parquet, ".xlsx": frame.to_excel, ".gz": frame.to_csv}
    write.get(path.suffix, frame.to_json)(path)
    at = int(place * len(content := path.read_bytes()))
    path.write_bytes(content[:at] + damage + content[at + len(damage) :])
    try:
        assert len(read_table(Source(path=name), path.parent, Reading())) > 0
    except DataError as error:
        assert str(error)


def test_a_database_that_refuses_the_connection_is_no_fault_of_the_data(tmp_path, monkeypatch):
    # Bound, so that nothing else can answer there, but not listening.
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        monkeypatch.setenv("DB", f"postgresql://me@127.0.0.1:{dead.getsockname()[1]}/db")
        with pytest.raises(HeldonceError) as caught:
            read_table(Source(sql="select 1", url_env="DB"), tmp_path, Reading())
    assert caught.value.exit_code == 1
