"""`compare` on files as tools write them: several, long, ranked, with ratios and pairs."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score, roc_curve

import heldonce
from benchmarks.findings import ranks_hold, sides
from heldonce.cli import main
from support import real_data

JOIN = "truth.csv old.csv new.csv --id case --target y --model p --metric roc_auc"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(flags, *more, code=0):
        assert main(["compare", *map(str, more), *flags.split(), *["--json"] * (code == 0)]) == code
        out, err = capsys.readouterr()
        return " ".join(err.split()) if code else json.loads(out)

    return command


@pytest.fixture
def files(run):
    rng = np.random.default_rng(0)
    truth = pd.DataFrame({"case": [f"c{n}" for n in range(300)], "y": rng.integers(2, size=300)})
    tables = {"truth": truth}
    for name, gap in (("old", 1), ("new", 3)):
        tables[name] = truth.assign(p=gap * truth.y + rng.normal(size=300))
    for seed, (name, table) in enumerate(tables.items()):
        table.sample(frac=1, random_state=seed).to_csv(f"{name}.csv", index=False)
    return tables


def estimates(parts):
    return {row["model"]: row["estimate"] for row in parts["scores"] if not row["slice"]}


def test_files_are_joined_on_their_ids(run, files):
    expected = {name: roc_auc_score(files[name].y, files[name].p) for name in ("old", "new")}
    assert estimates(run(JOIN)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda new: new[2:], "`new` lacks 2 of the 300 items"),
        (lambda new: pd.concat([new, new[:1]]), "`case` repeats for 1 item (c0)"),
        (lambda new: new.assign(y=new.y ^ (new.case == "c7")), "for 1 item (c7)"),
    ],
)
def test_no_row_is_dropped_in_silence(run, files, spoil, said):
    spoil(files["new"]).to_csv("new.csv", index=False)
    assert said in run(JOIN, code=2)


def test_a_flag_for_one_value_is_not_taken_twice(run, files):
    assert "--metric is given twice" in run(f"{JOIN} --metric brier", code=2)


def test_nested_fields_are_named_with_dots(run, tmp_path):
    for name, every in (("small", 2), ("large", 5)):
        rows = [
            {"doc_id": n, "doc": {"topic": n % 3}, "acc": 1.0 * (n % every > 0)} for n in range(300)
        ]
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    parts = run(
        "small.jsonl large.jsonl --id doc_id --model acc --metric mean_score --slice doc.topic"
    )
    assert estimates(parts) == pytest.approx({"small": 0.5, "large": 0.8})
    assert len(parts["gains"]) == 3


def test_repeated_runs_give_the_published_scores(run):
    flags = "--long model_id --id item_id --model score --metric mean_score"
    parts = run(flags, real_data("gpqa_scores.csv"))
    assert list(estimates(parts).values()) == pytest.approx([0.6758, 0.6172], abs=5e-5)
    [gain] = parts["comparisons"]
    assert [gain["low"], gain["high"]] == pytest.approx([-0.1134, -0.0038], abs=2e-3)


def test_a_word_error_rate_is_a_ratio_of_sums(run):
    flags = (
        "--model errors_base --model errors_with_lm --per words --group speaker --metric mean_loss"
    )
    parts = run(flags, real_data("librispeech_errors.csv"))
    assert list(estimates(parts).values()) == pytest.approx([1921 / 52576, 1467 / 52576])
    assert parts["bootstrap"]["units"] == 40


def test_a_guardrail_can_fail_a_better_model(run, files):
    flags = f"{JOIN} --threshold 3.5 --guardrail"
    assert main(["compare", *flags.split(), "{metric: recall, at_least: 0.7}", "--gate"]) == 5


def test_each_challenger_has_its_own_verdict_and_slices():
    base, topic = np.random.default_rng(0).normal(size=400), np.arange(400) % 2
    noise = np.random.default_rng(1).normal(size=400) / 10
    models = {"base": base, "up": base + 1 + noise, "down": base - 1 + noise}
    parts = heldonce.compare(None, models, metric="mean_score", slices={"t": topic}).to_dict()
    assert [each["verdict"] for each in parts["comparisons"]] == ["pass", "fail"]
    gains = pd.DataFrame(parts["gains"]).groupby("challenger").gain.agg(["mean", "size"])
    assert gains.round().to_dict("list") == {"mean": [-1, 1], "size": [2, 2]}


def test_ranks_are_ranges_where_models_cannot_be_told_apart():
    noise = np.random.default_rng(0).normal(size=(4, 500))
    noise -= noise.mean(axis=1, keepdims=True)
    models = dict(zip("abcd", noise + np.array([[1.02], [1], [0.5], [0]]), strict=True))
    parts = heldonce.compare(None, models, metric="mean_score", rank=True).to_dict()
    assert [(e["best"], e["worst"]) for e in parts["ranks"]] == [(1, 2), (1, 2), (3, 3), (4, 4)]
    assert parts["separation"]["units_needed"] > 10_000
    assert parts.get("verdict") is None
    assert sum(ranks_hold(np.random.default_rng(n), 6, 200, 0) for n in range(40)) >= 35


@pytest.mark.parametrize("design", ["crossed", "pairs"])
def test_intervals_cover_where_those_over_rows_do_not(design):
    ours, rows = (
        sum(any(sides(np.random.default_rng(n), design, 30, own)) for n in range(30))
        for own in (True, False)
    )
    assert ours <= 3 < rows


@pytest.mark.parametrize("weighted", [False, True])
def test_metrics_equal_independent_ones_with_ties_and_weights(weighted):
    frame = pd.read_csv(real_data("two_class_example.csv"))
    y, score = (frame.truth == "Class1").to_numpy(), frame.Class1.round(1).to_numpy()
    w = np.random.default_rng(0).uniform(0.5, 3, len(y)) if weighted else np.ones(len(y))
    fpr, tpr, _ = roc_curve(y, score, sample_weight=w, drop_intermediate=False)
    caught, flagged = tpr * w[y].sum(), tpr * w[y].sum() + fpr * w[~y].sum()
    top = 0.45 * w.sum()
    expected = [np.interp(1, fpr + tpr, fpr), np.interp(0.05, fpr, tpr)]
    expected += [np.interp(top, flagged, caught) / top]
    also = ["recall_at_fpr:fpr=0.05", "precision_at_top:share=0.45"]
    result = heldonce.compare(y, {"m": score}, metric="eer", also=also, weights=w)
    assert list(result.scores.estimate) == pytest.approx(expected)
    truth, said = pd.read_csv(real_data("solubility_test.csv")).to_numpy().T[-2:]
    wape = np.sum(w[:316] * abs(truth - said)) / np.sum(w[:316] * abs(truth))
    result = heldonce.compare(truth, {"m": said}, metric="wape", weights=w[:316])
    assert result.scores.estimate[0] == pytest.approx(wape)


@pytest.mark.parametrize("flag", ["--group", "--slice", "--weight"])
def test_a_flag_for_one_column_refuses_several(run, files, flag):
    assert "takes one column" in run(f"{JOIN} {flag} case,y", code=2)


def test_the_truth_is_never_a_model(run, files):
    for name in ("old", "new"):
        files[name].assign(y=1 * (files[name].p > 1)).to_csv(f"{name}.csv", index=False)
    parts = run("truth.csv old.csv new.csv --id case --target truth.y --model y --metric accuracy")
    assert list(estimates(parts)) == ["old", "new"]


def test_the_decision_says_when_sites_and_rows_disagree():
    site = np.repeat(np.arange(9), [5000, *[100] * 8])
    old, noise = np.random.default_rng(0).normal([[5], [0]], 0.3, (2, len(site)))
    models = {"old": old, "new": old + noise + np.where(site, -1, 0.3)}
    said = heldonce.compare(None, models, metric="mean_loss", sites=site).to_dict()["decision"]
    assert "at the average site by 0.8" in said
    assert "it does worse" in said


def test_the_decision_is_true_to_identical_and_to_clearly_better_models():
    old, noise = np.random.default_rng(0).normal(size=(2, 400))

    def compared(new):
        models = {"old": old, "new": new}
        return heldonce.compare(None, models, metric="mean_score", margin=1).to_dict()

    assert "makes the same predictions" in compared(old)["decision"]
    assert "is better, but" in compared(old + 1.001 + noise - noise.mean())["advice"]


LONG = "runs.csv --long model --id item --model score --metric mean_score"


def test_failed_runs_are_scored_and_never_left_out(run):
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product(
        [["a", "b"], range(300), range(4)], names=["model", "item", "n"]
    )
    scores = 1.0 * (rng.random(1200) < 0.6)
    runs = index.to_frame(index=False).assign(score=np.r_[scores, rng.permutation(scores)])
    expected = runs.groupby("model").score.mean().to_dict()
    failed = (runs.model == "b") & (runs.score == 0) & (rng.random(2400) < 0.3)
    for spoilt in (runs.assign(score=runs.score.mask(failed)), runs[~failed]):
        spoilt.to_csv("runs.csv", index=False)
        assert "--failed" in run(LONG, code=2)
        parts = run(f"{LONG} --failed 0")
        assert (estimates(parts), parts["verdict"]) == (pytest.approx(expected), "inconclusive")


def test_an_item_that_one_file_lacks_can_be_scored_as_failed(run):
    pd.DataFrame({"id": range(100), "acc": 1}).to_csv("a.csv", index=False)
    pd.DataFrame({"id": range(90), "acc": 1}).to_csv("b.csv", index=False)
    flags = "a.csv b.csv --id id --model acc --metric mean_score"
    assert "--failed" in run(flags, code=2)
    assert estimates(run(f"{flags} --failed 0")) == pytest.approx({"a": 1, "b": 0.9})


def test_a_harness_log_is_asked_for_its_filter_and_held_to_its_hashes(run):
    rng, means = np.random.default_rng(0), {}
    items = pd.DataFrame(
        {"doc_id": [*range(100)] * 2, "filter": np.repeat(["strict", "loose"], 100)}
    )
    for name, salt in (("a", ""), ("b", ""), ("c", "new")):
        log = items.assign(
            acc=rng.integers(2, size=200), doc_hash=f"h{salt}" + items.doc_id.astype(str)
        )
        log.to_json(f"{name}.jsonl", orient="records", lines=True)
        means[name] = log.acc[:100].mean()
    flags = "--id doc_id --model acc --metric mean_score"
    assert "--where filter=strict" in run(f"a.jsonl b.jsonl {flags}", code=2)
    found = estimates(run(f"a.jsonl b.jsonl {flags} --where filter=strict"))
    assert found == pytest.approx({name: means[name] for name in "ab"})
    assert "doc_hash" in run(f"a.jsonl c.jsonl {flags} --where filter=strict", code=2)
    assert "strict" in run(f"a.jsonl b.jsonl {flags} --where filter=strikt", code=2)


@pytest.mark.parametrize("suffix", ["eval", "json"])
def test_the_logs_of_inspect_give_its_own_accuracy(run, suffix):
    """Inspect wrote these, for a simulated model, with two epochs."""
    with tarfile.open(Path(__file__).with_name("inspect-logs.tar.xz")) as archive:
        archive.extractall(filter="data")
    stated = {
        name: json.loads(Path(f"{name}.json").read_text())["results"]["scores"][0]["metrics"]
        for name in ("old", "new")
    }
    found = estimates(run(f"old.{suffix} new.{suffix} --id id --model match --metric mean_score"))
    assert found == pytest.approx({name: e["accuracy"]["value"] for name, e in stated.items()})
    Path("other.json").write_text(Path("new.json").read_text().replace('+1"', '+2"'))
    assert "doc_hash" in run(
        f"old.{suffix} other.json --id id --model match --metric mean_score", code=2
    )


def test_a_predicted_label_that_the_truth_lacks_is_wrong(run):
    rows = pd.DataFrame({"y": np.tile(["cat", "dog", "fox"], 200)})
    rows.assign(m=rows.y.mask(rows.index < 6, "owl")).to_csv("t.csv", index=False)
    parts = run("t.csv --target y --model m --metric accuracy")
    assert (estimates(parts), "6 rows" in parts["notes"][-1]) == (pytest.approx({"m": 0.99}), True)


def test_files_without_ids_are_joined_by_position_if_their_truths_bear_that_out(run, files):
    flags = "old.csv new.csv --target y --model p --metric roc_auc"
    assert "--id" in run(flags, code=2)
    for order, code in (("index", 0), ("y", 2)):
        for name in ("old", "new"):
            table = files[name].reset_index().sort_values(order)
            table[["y", "p"]].to_csv(f"{name}.csv", index=False)
        said = run(flags, code=code)
        assert "--id" in said if code else estimates(said)["new"] > 0.9


def test_a_submission_is_joined_to_its_truth_on_two_columns(run):
    days = pd.date_range("2025-01-01", periods=30).strftime("%Y-%m-%d")
    truth = pd.MultiIndex.from_product([days, range(4)], names=["date", "store"]).to_frame()
    truth.assign(sales=range(120)).to_csv("truth.csv", index=False)
    truth.assign(sales=range(2, 122))[::-1].to_csv("mine.csv", index=False)
    flags = "truth.csv mine.csv --id date,store --model sales --metric mae --target"
    assert "--target truth.sales" in run(f"{flags} sales", code=2)
    assert estimates(run(f"{flags} truth.sales")) == pytest.approx({"mine": 2})


def test_average_precision_says_that_it_pools_and_can_be_taken_by_query(run):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"query": np.arange(600) // 10, "y": np.tile([1, 1] + [0] * 8, 60)})
    rows["m"] = rows.y + rng.normal(size=600) + rows["query"]
    rows.to_csv("t.csv", index=False)
    flags = "t.csv --target y --model m --metric average_precision"
    assert "--query" in " ".join(run(f"{flags} --group query")["notes"])
    mean = np.mean([average_precision_score(e.y, e.m) for _, e in rows.groupby("query")])
    assert estimates(run(f"{flags} --query query")) == pytest.approx({"m": mean})


def test_a_baseline_of_labels_is_not_beaten_in_log_loss(run, files):
    rows = files["new"]
    rows.assign(old=rows.y ^ (rows.index < 9), new=0.4 + rows.y / 5).to_csv("t.csv", index=False)
    assert "little but 0 and 1" in run(
        "t.csv --target y --model old --model new --metric log_loss", code=2
    )


def test_failing_never_pays(run):
    rows = pd.DataFrame({"y": np.tile([0, 0, 0, 0, 1], 60), "loss": np.tile([0.1, 0.3], 150)})
    rows.assign(
        label=rows.y.where(rows.index < 150), loss=rows.loss[:250], p=rows.loss[:250]
    ).to_csv("t.csv")
    losses = "t.csv --model loss --metric mean_loss --failed"
    assert "failing would pay" in run(f"{losses} 0", code=2)
    assert estimates(run(f"{losses} 1")) == pytest.approx({"loss": 1 / 3})
    labels = run("t.csv --target y --model label --metric accuracy --failed 0")
    assert (estimates(labels), "150 failed runs" in labels["notes"][0]) == ({"label": 0.5}, True)
    assert "production" in run("t.csv --target y --model p --metric brier --failed 0", code=2)


def test_a_retry_is_no_failure_of_the_other_runs_and_uneven_runs_may_be_meant(run):
    index = pd.MultiIndex.from_product(
        [["a", "b"], range(60), range(4)], names=["model", "item", "n"]
    )
    runs = index.to_frame(index=False).assign(score=1.0)
    pd.concat([runs, runs[:1]]).to_csv("runs.csv", index=False)
    assert estimates(run(LONG)) == estimates(run(f"{LONG} --failed 0")) == {"a": 1, "b": 1}
    runs.drop(index=range(0, 200, 4)).to_csv("runs.csv", index=False)
    assert "--failed none" in run(LONG, code=2)
    assert estimates(run(f"{LONG} --failed none")) == {"a": 1, "b": 1}
