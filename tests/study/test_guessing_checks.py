import re

import numpy as np
import pandas as pd
import pytest

import heldonce
from heldonce import ContractError
from heldonce.core.checks.catalog import LEAKS
from projects import check_of, part
from simulated import patients
from support import real_data

BY_COLUMN = {"by": "column", "column": "part", "holdout": {"value": "test"}}
RIDGE = {
    "task": "regression",
    "metric": "rmse",
    "candidates": {"m": {"estimator": "sklearn.linear_model.Ridge"}},
}


def checked(project, frame, **changes):
    try:
        return heldonce.check(project.write(frame, **changes))
    except ContractError as error:
        return error.result


def clean(seed, rows=None):
    """Tables of many shapes, with correlated, skewed, rounded and coarse columns and no leak."""
    rng = np.random.default_rng(seed)
    rows, width = rows or rng.choice([200, 600, 2000]), rng.choice([3, 6, 12, 25])
    x = rng.normal(size=(rows, width)) + rng.random() * rng.normal(size=(rows, 1))
    signal = x[:, :5] @ rng.uniform(0.4, 0.9, min(width, 5))
    frame = pd.DataFrame(x.round(rng.choice([1, 2, 6]))).add_prefix("x")
    return frame.assign(
        amount=np.exp(rng.normal(size=rows)).round(2),
        age=rng.integers(18, 80, rows),
        region=rng.choice(["north", "south", "east"], rows),
        y=(signal + rng.logistic(size=rows) > 0.5).astype(int),
    )


def warned(result):
    checks = part(result, "checks")
    return list(checks.id[checks.id.isin(LEAKS) & checks.status.isin(["warned", "failed"])])


def test_at_most_one_clean_table_in_twenty_gets_a_leak_warning(bare):
    found = {seed: warned(checked(bare, clean(seed))) for seed in range(50)}
    assert sum(map(bool, found.values())) <= 2, {seed: ids for seed, ids in found.items() if ids}


DISGUISES = {
    "noise": lambda f: f.assign(x0=f.x0 + 0.02, x1=f.x1 - np.linspace(0, 0.03, len(f))),
    "rounding": lambda f: f.round(1),
    "case and spacing": lambda f: f.assign(region=f.region.str.upper().str.replace("T", " T")),
}


@pytest.mark.parametrize("disguise", DISGUISES)
@pytest.mark.parametrize("copies", [20, 100])
def test_near_copies_across_the_split_are_found(bare, disguise, copies):
    frame = clean(3, 1000).assign(part=np.where(np.arange(1000) < 800, "train", "test"))
    frame = frame.assign(**{f"z{n}": np.random.default_rng(n).normal(size=1000) for n in range(5)})
    planted = DISGUISES[disguise](frame[:copies]).assign(part="test")
    result = checked(bare, pd.concat([frame, planted]), split=BY_COLUMN)
    found = check_of(result, "near_duplicates")
    assert (found["status"], found["count"], found["examples"][0]) == ("warned", copies, 1000)


def test_exact_faults_at_two_percent_are_counted_exactly(bare):
    frame = patients(1000).assign(
        patient=np.arange(1000) // 5, part=np.where(np.arange(1000) < 800, "train", "test")
    )
    frame.loc[980:, "patient"] = 0
    frame.loc[900:919, "day"] = frame.day[0]
    content = ["x1", "x2", "x3", "ward", "y"]
    frame.loc[820:839, content] = frame.loc[:19, content].to_numpy()
    result = checked(
        bare, frame, columns={"id": "visit", "group": "patient", "time": "day"}, split=BY_COLUMN
    )
    failed = part(result, "checks").query("status == 'failed'")
    assert dict(zip(failed.id, failed["count"], strict=True)) == dict.fromkeys(
        ["group_overlap", "duplicates", "temporal_order"], 20
    )


def test_copies_whose_labels_conflict_are_reported(bare):
    frame = clean(3, 500)
    found = check_of(
        checked(bare, pd.concat([frame, frame[:20], frame[20:27].assign(y=1 - frame.y)])),
        "duplicates",
    )
    assert (found["status"], found["count"]) == ("warned", 27)
    assert "In 7 sets" in found["message"]


@pytest.mark.parametrize(
    ("leak", "named"),
    [
        (lambda f: f.assign(refund=f.amount.where(f.y == 1)), '["refund"]'),
        (lambda f: f.assign(y=(f.age > 50) & (f.region == "north")), '"age"'),
        (lambda f: f.assign(y=f.x0 > f.x1), '"x1"'),
        (lambda f: f.sort_values("y"), "order of the rows"),
    ],
)
def test_a_planted_leak_is_named(bare, leak, named):
    assert named in check_of(checked(bare, leak(clean(3, 2000))), "target_leak")["message"]


@pytest.mark.parametrize(
    ("file", "keys", "check", "named"),
    [
        ("glass.csv", {"target": "Type"}, "target_leak", r'exclude: \["Id"\]'),
        (
            "bike_sharing.csv",
            RIDGE | {"target": "cnt"},
            "target_leak",
            r'(?=.*"registered").*"casual"',
        ),
        ("bank_marketing.csv", {}, "target_leak", "`duration` carries most of the signal"),
        (
            "parkinsons_voice.csv",
            {"target": "status", "columns": {"id": "name"}},
            "undeclared_groups",
            r'AUC 0\.9\d as split now, and AUC 0\.[5-8].*group: "subject"',
        ),
        (
            "bike_sharing.csv",
            RIDGE
            | {"target": "cnt", "columns": {"id": "instant", "exclude": ["casual", "registered"]}},
            "undeclared_groups",
            'time: "dteday"',
        ),
    ],
)
def test_real_leaks_are_found(bare, file, keys, check, named):
    found = check_of(checked(bare, None, data=str(real_data(file)), **keys), check)
    assert found["status"] == "warned"
    assert re.search(named, found["message"]), found["message"]


def test_german_credit_gets_no_leak_warning(bare):
    assert (
        warned(
            checked(
                bare, None, data=str(real_data("german_credit.csv")), target="class", positive=2
            )
        )
        == []
    )


def test_patients_are_found_by_their_likeness_and_not_once_they_are_declared(bare):
    from heldonce.cli.simulated import panel

    frame = (
        panel()["leakage.csv"].assign(patient=np.arange(3200) // 8).rename(columns={"patient": "k"})
    )
    assert warned(checked(bare, frame, target="ill", columns={"exclude": ["k"]})) == [
        "undeclared_groups"
    ]
    assert warned(checked(bare, frame, target="ill", columns={"group": "k"})) == []


@pytest.mark.parametrize(("agreement", "status"), [(0.5, "passed"), (0.7, "warned")])
def test_nuisance_columns_are_no_features_and_must_not_predict(bare, agreement, status):
    frame = clean(3, 1000)
    same = np.random.default_rng(0).random(1000) < agreement
    result = checked(
        bare,
        frame.assign(device=np.where(same == frame.y, "a", "b")),
        contract={"nuisance": ["device"]},
    )
    assert check_of(result, "nuisance")["status"] == status
    assert f"{frame.shape[1] - 1} features" in check_of(result, "columns")["message"]


def test_a_deployment_sample_is_compared_with_the_holdout(bare):
    frame, live = clean(3, 4000)[:3000], clean(3, 4000)[3000:]
    keys = {"contract": {"deployment": "live.csv"}}
    live.drop(columns="y").to_csv(bare.folder / "live.csv", index=False)
    assert check_of(checked(bare, frame, **keys), "representativeness")["status"] == "passed"
    moved = live.assign(
        age=live.age + 400 * (live.index < 3200),
        region=live.region.mask(live.index >= 3900, "west"),
    )
    moved.to_csv(bare.folder / "live.csv", index=False)
    found = check_of(checked(bare, frame, **keys), "representativeness")
    assert (found["status"], found["count"]) == ("warned", pytest.approx(300, abs=15))
    assert "`age`" in found["message"]


@pytest.mark.parametrize("keys", [{}, RIDGE])
def test_features_that_only_combine_in_another_way_are_noticed(bare, keys):
    rng = np.random.default_rng(0)

    def rows(correlation):
        x = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], 2000)
        frame = pd.DataFrame(x, columns=["a", "b"])
        return frame.assign(y=(frame.a + frame.b + rng.logistic(size=2000) > 0).astype(int))

    def finding(live):
        live.drop(columns="y").to_csv(bare.folder / "live.csv", index=False)
        found = checked(bare, rows(0), contract={"deployment": "live.csv"}, **keys)
        return check_of(found, "representativeness")

    assert finding(rows(0))["status"] == "passed"
    # Each column keeps its distribution, and no row is an outlier.
    found = finding(rows(-0.8))
    assert found["status"] == "warned"
    assert re.findall("`(.*?)` [(]", found["message"]) == ["(a quick model's prediction)"]


def test_odd_cells_in_a_deployment_sample_are_compared_too(bare):
    frame = clean(3, 600).assign(seen=pd.date_range("2025-01-01", periods=600))
    live = frame.assign(x0=[np.inf, 1e308] * 300, x1=np.nan, region=np.nan, seen=7)
    live.to_csv(bare.folder / "live.csv", index=False)
    found = checked(bare, frame, contract={"deployment": "live.csv"})
    assert "`region` (all blank" in check_of(found, "representativeness")["message"]


SAVED = {
    "data.tsv.gz": lambda f, path: f.to_csv(path, sep="\t", index=False),
    "data.parquet": lambda f, path: f.astype({"ward": "category"}).to_parquet(path),
    "data.jsonl": lambda f, path: f.to_json(path, orient="records", lines=True, date_format="iso"),
    "data.xlsx": lambda f, path: f.to_excel(path, index=False, startrow=2),
    "european.csv": lambda f, path: path.write_text(
        "\ufeffVisits\r\n\r\n"
        + f.to_csv(sep=";", decimal=",", index=False, date_format="%d.%m.%Y", na_rep="NA")
    ),
}


@pytest.mark.parametrize("file", SAVED)
def test_a_table_has_the_same_digests_and_findings_however_it_was_saved(bare, file):
    frame = (
        patients()
        .round(dict.fromkeys(["x1", "x2", "x3"], 3))
        .assign(x3=lambda f: f.x3.where(f.x1 < 1))
    )
    SAVED[file](frame, bare.folder / file)
    roles = {"id": "visit", "time": "day"}
    expected = heldonce.check(bare.write(columns=roles), data=frame).to_dict()
    found = heldonce.check(bare.write(data=file, columns=roles)).to_dict()
    assert (found["digests"], found["checks"]) == (expected["digests"], expected["checks"])


@pytest.mark.parametrize(
    ("rows", "numbers", "flags"),
    [(600, 1, 0), (3000, 2, 0), (20000, 3, 0), (1000, 1, 6), (100, 200, 0)],
)
def test_crowded_or_wide_tables_get_no_leak_warning(bare, rows, numbers, flags):
    rng = np.random.default_rng(0)
    x = np.c_[rng.normal(size=(rows, numbers)), rng.integers(2, size=(rows, flags))]
    y = x[:, :5].sum(axis=1) / 2 + rng.logistic(size=rows) > 0
    assert warned(checked(bare, pd.DataFrame(x).add_prefix("x").assign(y=y))) == []


def test_copies_are_found_behind_a_row_counter(bare):
    frame = pd.concat([clean(3, 1000), clean(3, 1000)[:20]]).assign(number=np.arange(1020))
    frame["part"] = np.where(frame.number < 800, "train", "test")
    assert check_of(checked(bare, frame, split=BY_COLUMN), "near_duplicates")["count"] == 20


def test_a_leak_of_a_rare_class_and_a_sum_with_blanks_are_found(bare):
    frame = clean(3, 1000)
    rare = frame.assign(y=frame.index < 20).assign(refund=lambda f: f.y * (5 + f.amount))
    assert '["refund"]' in check_of(checked(bare, rare), "target_leak")["message"]
    summed = frame.assign(y=frame.x0 + frame.amount, x0=frame.x0.mask(frame.index < 10))
    message = check_of(checked(bare, summed, **RIDGE), "target_leak")["message"]
    assert re.search('(?=.*"x0").*"amount"', message)


def test_a_blank_id_does_not_hide_patients_and_an_infinite_column_is_only_a_finding(bare):
    from heldonce.cli.simulated import panel

    frame = panel()["leakage.csv"].assign(patient=np.r_[np.nan, np.arange(1, 3200) // 8])
    assert "undeclared_groups" in warned(checked(bare, frame, target="ill"))
    infinite = clean(3, 600).assign(x0=[np.inf, -np.inf] * 300)
    assert check_of(checked(bare, infinite), "columns")["count"] == 600


def test_accents_are_one_spelling_however_they_were_encoded(bare):
    digests = [
        checked(bare, patients().assign(ward=np.resize([word, "hiver"], 400))).to_dict()["digests"]
        for word in ("\u00e9t\u00e9", "e\u0301te\u0301")
    ]
    assert digests[0] == digests[1]


def test_a_class_with_one_row_warns(bare):
    found = check_of(
        checked(bare, patients().assign(y=lambda f: f.y.mask(f.visit == 0, 2))), "labels"
    )
    assert (found["status"], found["count"]) == ("warned", 1)
