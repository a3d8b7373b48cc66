import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import metrics as sk

import heldonce
from heldonce.cli import main
from support import real_data

PAIR = "--target outcome --positive Poor --model old=p_old --model new=p_new"


@pytest.fixture
def table(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    poor = rng.random(300) < 0.4
    frame = pd.DataFrame(
        {
            "outcome": np.where(poor, "Poor", "Good"),
            "p_old": expit(poor - 0.5 + rng.normal(size=300)),
            "p_new": expit(3 * (poor - 0.5) + rng.normal(size=300)),
            "patient": [f"p{row % 60}" for row in range(300)],
            "day": pd.date_range("2026-01-01", periods=300).strftime("%d/%m/%Y"),
            "exposure": rng.uniform(1, 2, 300),
            "site": ["a", "b"] * 150,
        }
    )
    monkeypatch.chdir(tmp_path)
    frame.to_csv("preds.csv", index=False)
    return frame


@pytest.fixture
def run(capsys):
    def command(flags, file="preds.csv", code=0):
        assert main(["compare", str(file), *flags.split(), "--json"]) == code
        return json.loads(capsys.readouterr().out)

    return command


def estimates(parts):
    return [score["estimate"] for score in parts["scores"]]


def test_every_flag_means_what_its_keyword_means(table, run):
    found = run(
        f"{PAIR} --metric expected_cost --also ece:bins=5 --also f1 --baseline new --group patient "
        "--time day --time-format %d/%m/%Y --weight exposure --slice site --aggregate groups "
        "--costs 1,5 --priors Poor=0.1 --priors Good=0.9 --threshold 0.4 --margin -0.01 "
        "--confidence 0.9 --resamples 300 --seed 7"
    )
    expected = heldonce.compare(
        table.outcome,
        {"old": table.p_old, "new": table.p_new},
        positive="Poor",
        metric="expected_cost",
        also=[{"name": "ece", "bins": 5}, "f1"],
        baseline="new",
        groups=table.patient,
        time=np.arange(300),
        weights=table.exposure,
        slices=table[["site"]],
        aggregate="groups",
        costs={"false_positive": 1, "false_negative": 5},
        priors={"Poor": 0.1, "Good": 0.9},
        threshold=0.4,
        margin=-0.01,
        confidence=0.9,
        resamples=300,
        seed=7,
    ).to_dict()
    for part in ("scores", "comparisons", "bootstrap", "verdict"):
        assert found[part] == expected[part]
    assert (found["name"], found["bootstrap"]["unit"]) == ("preds", "group_time")


def test_the_terminal_shows_the_positive_class_and_the_verdict(table, capsys):
    assert main(["compare", "preds.csv", *PAIR.split(), "--metric", "roc_auc"]) == 0
    shown = capsys.readouterr().out
    assert "Poor" in shown
    assert "Verdict: pass" in shown


def test_only_the_gate_turns_a_verdict_into_an_exit_code(table, run):
    assert run(f"{PAIR} --metric brier --baseline new")["verdict"] == "fail"
    assert run(f"{PAIR} --metric brier --baseline new --gate", code=5)["verdict"] == "fail"
    assert run(f"{PAIR} --metric brier --gate")["verdict"] == "pass"


def test_published_values_from_a_file(run):
    flags = "--target truth --positive Class1 --model p=Class2,Class1 --model label=predicted"
    parts = run(f"{flags} --metric f1 --also roc_auc", real_data("two_class_example.csv"))
    assert estimates(parts)[:3] == pytest.approx([0.8485981308, 0.8485981308, 0.9393138574])
    assert parts["scores"][3]["reason"] == "`label` gives no scores"


@pytest.mark.parametrize("file", ["flags.csv", "flags.parquet"])
def test_boolean_labels_are_ones_and_zeros(table, run, file):
    frame = table.assign(outcome=table.outcome == "Poor")
    frame.to_csv(file, index=False) if file.endswith("csv") else frame.to_parquet(file)
    parts = run("--target outcome --model p_new --metric average_precision", file)
    assert parts["positive"] is True
    assert estimates(parts) == [
        pytest.approx(sk.average_precision_score(frame.outcome, frame.p_new))
    ]


def test_a_label_may_hold_an_equals_sign_and_a_file_may_need_reading_keys(table, run):
    frame = table.assign(outcome=np.where(table.outcome == "Poor", ">50K", "<=50K"), note="é")
    frame.to_csv("pay.csv", sep=";", decimal=",", encoding="cp1252", index=False)
    flags = "--target outcome --positive >50K --model p_new --metric accuracy --read decimal=,"
    parts = run(f"{flags} --read encoding=cp1252 --priors <=50K=0.5 --priors >50K=0.5", "pay.csv")
    expected = sk.balanced_accuracy_score(frame.outcome == ">50K", frame.p_new > 0.5)
    assert estimates(parts) == [pytest.approx(expected)]


def test_prediction_intervals_and_a_function_in_the_working_folder(table, run, tmp_path):
    (tmp_path / "r.csv").write_text("y,m,lo,hi\n1.5,1,0,2\n2.5,4,3,5\n3.5,3,2,4\n4.5,4,3,5\n")
    (tmp_path / "worst_case.py").write_text("def miss(y, pred):\n    return abs(y - pred).max()\n")
    flags = "--metric worst_case.miss:higher_is_better=false --also interval_coverage"
    parts = run(f"--target y --model m {flags} --interval m=lo,hi", "r.csv")
    assert estimates(parts) == [1.5, 0.75]


def test_items_without_any_error_are_never_lost(table, run, tmp_path):
    flags = "--model old --model new --metric mean_loss --severity typo=1 --severity unsafe=10"
    rows = ["typo,", ",", "unsafe,typo", ","]
    (tmp_path / "ids.csv").write_text("\n".join(["old,new,id", *map("{},{}".format, rows, "abcd")]))
    assert estimates(run(flags, "ids.csv")) == [2.75, 0.25]
    (tmp_path / "words.csv").write_text("old,new\ntypo,none\nnone,none\nunsafe,typo\nok,ok\n")
    assert estimates(run(flags, "words.csv")) == [2.75, 0.25]
    (tmp_path / "bare.csv").write_text("\n".join(["old,new", *rows]))
    assert "column of item ids" in run(flags, "bare.csv", code=2)["message"]


def test_a_missing_score_is_named_by_its_data_row(table, run):
    table.loc[4, "p_new"] = None
    table.to_csv("preds.csv", index=False)
    assert "1 row (row 5)" in run(f"{PAIR} --metric roc_auc", code=2)["message"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--group pateint", "Did you mean `patient`"),
        ("--model third=p_nwe", "Did you mean `p_new`"),
        ("--model old=p_new", "given twice"),
        ("--costs 5", "two costs"),
        ("--costs 1,x", "number"),
        ("--read seperator=;", "Did you mean `separator`"),
        ("--time-format %d", "no effect"),
        ("--interval odl=p_old,p_new", "Did you mean `old`"),
        ("--weight site", "not a number"),
    ],
)
def test_bad_usage_exits_2_with_the_next_step(table, run, flags, message):
    assert message in run(f"{PAIR} --metric f1 {flags}", code=2)["message"]


def test_ambiguous_dates_ask_for_the_flag(table, run):
    table.assign(day=["01/12/2017", "02/12/2017"] * 150).to_csv("preds.csv", index=False)
    assert "--time-format" in run(f"{PAIR} --metric f1 --time day", code=2)["message"]


def test_the_command_imports_no_framework_and_makes_no_store(table, tmp_path):
    code = """
import sys
from heldonce.cli import main
assert "pandas" not in sys.modules
assert main(sys.argv[1:]) == 0
assert not {"sklearn", "prefect", "mlflow", "great_expectations"} & set(sys.modules)
"""
    flags = ["compare", "preds.csv", *PAIR.split(), "--metric", "log_loss"]
    subprocess.run([sys.executable, "-c", code, *flags], check=True)
    assert [path.name for path in tmp_path.iterdir()] == ["preds.csv"]
