"""A judge's scores, corrected by humans' labels."""

import json

import numpy as np
import pandas as pd
import pytest
from ppi_py import ppi_mean_pointestimate

import heldonce
from benchmarks.judges import biased
from heldonce.cli import main
from heldonce.errors import ProtocolError
from steps import monitor
from support import real_data


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line):
        main(["compare", *line.split(), "--metric", "mean_score", "--json"])
        return json.loads(capsys.readouterr().out)

    return run


@pytest.mark.parametrize("slope", [-1, 0.2, 1])
def test_estimates_equal_ppi_python_s(slope):
    rng = np.random.default_rng(0)
    human = rng.normal(size=(2, 500))
    judge, rated = slope * human + rng.normal(0.3, 0.1, human.shape), rng.random(500) < 0.2
    models, labels = ({"a": e[0], "b": e[1]} for e in (judge, np.where(rated, human, np.nan)))
    result = heldonce.compare(None, models, human=labels, metric="mean_score")
    pairs = [*zip(human, judge, strict=True), (human[1] - human[0], judge[1] - judge[0])]
    theirs = [ppi_mean_pointestimate(y[rated], f[rated], f[~rated]).item() for y, f in pairs]
    assert [*result.scores.estimate, *result.comparisons.gain] == pytest.approx(theirs)
    facts = result.judges.iloc[1]
    assert facts.bias["estimate"] == pytest.approx(np.mean((judge - human)[1, rated]))
    assert facts.agreement["estimate"] == pytest.approx(
        np.corrcoef(judge[1, rated], human[1, rated])[0, 1]
    )
    assert (facts.saved > 0.2) == (slope > 0)


def test_a_drawn_sheet_reverses_the_verdict_of_a_real_judge(run):
    rows = pd.read_csv(real_data("hanna_coherence.csv")).query("system in ['XLNet', 'HINT']")
    rows = rows.assign(
        story=[f"=story é {n}" for n in range(len(rows))],
        trace=rows.system + "/" + rows.prompt.astype(str),
    )
    rows.drop(columns="human").to_csv("judged.csv", index=False)
    line = "judged.csv --long system --id prompt --model mistral --baseline XLNet"
    assert run(line)["verdict"] == "pass"
    assert run(f"{line} --draw 60 --out sheet.csv")["kind"] == "draw"
    assert "File exists" in run(f"{line} --draw 60 --out sheet.csv")["message"]

    sheet = pd.read_csv("sheet.csv")
    assert list(sheet) == ["item", "ticket", "story", "human", "draw"]
    truth = rows.set_index("'" + rows.story).loc[sheet.story]
    assert 20 <= (truth.system[::2] == "HINT").sum() <= 40
    sheet["human"] = truth.human.to_numpy()
    sheet.sample(frac=1, random_state=0).to_csv(
        "filled.csv", index=False, sep=";", decimal=",", encoding="cp1252"
    )
    result = run(f"{line} --human filled.csv --report page.html")
    assert (result["verdict"], any("random" in each for each in result["notes"])) == ("fail", False)
    assert result["comparisons"][0]["low"] < -0.5 < result["comparisons"][0]["high"]
    assert result["judges"][1]["gain"]["estimate"] == pytest.approx(0.54, abs=0.005)

    rows.assign(human=rows.human.where(rows.prompt.isin(sheet["item"]))).to_csv("judged.csv")
    assert run(f"{line} --human human")["comparisons"][0] == pytest.approx(result["comparisons"][0])
    run(f"{line} --human filled.csv --draw 70 --out more.csv")
    pd.testing.assert_frame_equal(pd.read_csv("more.csv")[:120], sheet)
    assert run(f"{line.replace('mistral', 'llama')} --human filled.csv")["verdict"] == "fail"
    rows.assign(mistral=1.0 + rows.prompt, story=rows.story + "!").drop(columns="human").to_csv(
        "next.csv"
    )
    assert "other outputs" in run(f"{line.replace('judged', 'next')} --human filled.csv")["message"]
    sheet.assign(human=sheet.human.where(sheet.human > 2.5)).to_csv("easy.csv", index=False)
    assert run(f"{line} --human easy.csv")["verdict"] == "insufficient_data"


def test_wide_columns_files_and_repeated_runs_agree(run):
    judge, human, _ = biased(np.random.default_rng(1), 300, 80, gain=0.6)
    wide = pd.DataFrame(judge).join(pd.DataFrame(human).add_prefix("h_")).rename_axis("item")
    wide.to_csv("wide.csv")
    for name in judge:
        own = wide[[name, f"h_{name}"]].set_axis(["score", "label"], axis=1)
        own.to_csv(f"{name}.csv")
        again = own.assign(score=own.score + 1, label=np.nan, epoch=2)
        pd.concat([own.assign(score=own.score - 1, epoch=1), again]).to_csv(f"{name}_runs.csv")
    lines = [
        "wide.csv --model old --model new --human old=h_old --human new=h_new",
        "old.csv new.csv --id item --model score --human label",
        "old_runs.csv new_runs.csv --id item --model score --human label",
    ]
    found = [run(each) for each in lines]
    assert [each.get("verdict", each.get("message")) for each in found] == ["pass"] * 3
    assert np.ptp([each["comparisons"][0]["low"] for each in found]) < 1e-9
    assert "say whose" in run("wide.csv --model old --model new --human h_new")["message"]


@pytest.mark.parametrize("chosen", ["best", "closest", "one topic"])
def test_labels_that_were_not_picked_at_random_give_no_pass(chosen):
    judge, human, _ = biased(np.random.default_rng(0), 600, 600, gain=1)
    lead, topic = judge["new"] - judge["old"], np.arange(600) % 3
    key = {"best": -judge["new"], "closest": np.abs(lead - np.median(lead)), "one topic": topic}[
        chosen
    ]
    rated = np.isin(np.arange(600), np.argsort(key, kind="stable")[:80])
    labels = {name: np.where(rated, each, np.nan) for name, each in human.items()}
    result = heldonce.compare(
        None, judge, human=labels, metric="mean_score", slices={"topic": topic}
    )
    assert result.verdict == "insufficient_data"
    assert "no random sample" in result.to_dict()["decision"]


def test_slices_guardrails_ranks_and_advice_are_on_the_humans_scale():
    judge, human, groups = biased(np.random.default_rng(3), 2000, 200, gain=-0.5, size=10)
    keys = {"human": human, "metric": "mean_score", "groups": groups}
    guard = {"metric": "mean_score", "slice": {"half": 0}, "margin": 0}
    result = heldonce.compare(None, judge, slices={"half": groups % 2}, guardrails=[guard], **keys)
    assert list(result.conditions.verdict) == ["fail", "fail"]
    ranks = heldonce.compare(None, judge, rank=True, **keys).to_dict()["ranks"]
    assert [(each["model"], each["worst"]) for each in ranks] == [("old", 1), ("new", 2)]
    close = heldonce.compare(None, judge, margin=result.comparisons.gain[0] - 0.1, **keys)
    assert "more would settle the gain in mean_score. `--draw" in close.to_dict()["advice"]
    with pytest.raises(ProtocolError, match="human: has no effect"):
        heldonce.compare(judge["old"], judge, human=human, metric="mae")


def test_a_judge_that_matched_every_label_may_still_err():
    rng = np.random.default_rng(0)
    old, new = 1.0 * (rng.random((2, 20_000)) < [[0.6], [0.63]])
    rated = rng.permutation(20_000) < 50
    human = {"old": np.where(rated, old, np.nan), "new": np.where(rated, new, np.nan)}
    result = heldonce.compare(None, {"old": old, "new": new}, human=human, metric="mean_score")
    assert result.verdict == "inconclusive"
    assert result.comparisons.high[0] - result.comparisons.low[0] < 0.2


@pytest.mark.parametrize(
    ("kinder", "worse", "blamed"),
    [
        (0, 0, []),
        (0.6, 0, ["the judge"]),
        (-0.6, 0, ["the judge"]),
        (0, 0.6, ["the model"]),
        (0.6, 0.6, ["the judge", "the model"]),
    ],
)
def test_a_judge_that_drifts_is_told_from_a_model_that_does(
    tmp_path, monkeypatch, kinder, worse, blamed
):
    monkeypatch.chdir(tmp_path)
    rng, days = np.random.default_rng(0), pd.date_range("2025-01-06", periods=112).repeat(60)
    later = days >= "2025-03-24"
    quality = rng.normal(3.5, 0.8, len(days)) - worse * later
    log = pd.DataFrame(
        {"day": days, "judge": quality + 0.3 + kinder * later + rng.normal(0, 0.4, len(days))}
    )
    log["human"] = np.where(rng.random(len(days)) < 0.1, quality, np.nan)
    log.to_csv("log.csv", index=False)
    watch = {"data": "log.csv", "predictions": "judge", "window": "week", "tolerance": 0.1}
    spec = heldonce.Protocol(
        task="items",
        target="human",
        metric="mean_score",
        columns={"time": "day"},
        monitor=watch | {"reference": {"until": "2025-03-03"}},
    )
    result = monitor(spec, as_of="2025-04-28")
    assert sorted(result.incidents.get("model", [])) == blamed
    assert result.to_dict()["reference"]["estimate"] == pytest.approx(3.5, abs=0.1)
    if blamed[1:]:
        assert "it is ." not in str(result.incidents.message.tolist())
        for each in result.incidents.id:
            heldonce.ack(spec, each, why="It is meant so.", accept=True)
        assert set(monitor(spec, as_of="2025-04-28").incidents.state) == {"resolved"}


def test_failed_runs_count_on_the_humans_scale_too(run):
    rng = np.random.default_rng(0)
    rows = pd.MultiIndex.from_product(
        [["old", "new"], range(300), range(3)], names=["m", "item", "run"]
    ).to_frame(index=False)
    rows["truth"] = rng.normal(np.where(rows.m == "new", 0.8, 0.6), 0.1)
    rows = rows[(rows.m == "old") | (rng.random(len(rows)) < 0.6)]
    rows = rows.assign(
        judge=rows.truth + rng.normal(0, 0.1, len(rows)), h=rows.truth.where(rows["item"] % 3 == 0)
    )
    rows.to_csv("runs.csv", index=False)
    line = "runs.csv --long m --id item --failed 0 --model"
    [truth], [found] = (
        run(f"{line} {each}")["comparisons"] for each in ("truth", "judge --human h")
    )
    assert found["low"] < truth["gain"] < found["high"] < 0


def test_a_sheet_of_a_wide_table_needs_its_outputs_named_and_its_rows_in_order(run):
    judge, _, _ = biased(np.random.default_rng(0), 100, 0)
    rows = pd.DataFrame(judge).assign(a=np.arange(100), b=-np.arange(100))
    rows.to_csv("wide.csv", index=False)
    line = "wide.csv --model old --model new"
    assert "nobody can fill it in" in run(f"{line} --draw 40 --out blind.csv")["conclusion"]
    run(f"{line} --draw 40 --out sheet.csv --show old=a --show new=b")
    sheet = pd.read_csv("sheet.csv")
    sheet.assign(human=sheet.output.str.len() * np.arange(80)).to_csv("sheet.csv", index=False)
    assert run(f"{line} --human sheet.csv")["judges"][0]["labelled"] == 40
    rows.sort_values("old").to_csv("wide.csv", index=False)
    assert "the rows' order" in run(f"{line} --human sheet.csv")["message"]
