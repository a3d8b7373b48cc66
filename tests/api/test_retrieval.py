"""Rankings: TREC runs, tables of queries and documents, and rankers in a protocol."""

import gzip
import json
from pathlib import Path

import ir_measures as ir
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import ndcg_score

import heldonce
from heldonce.cli import main
from heldonce.cli.arguments import parser
from heldonce.comparing.runs import ranked_runs
from heldonce.comparing.settings import Settings
from heldonce.errors import DataError
from steps import evaluate
from support import real_data, with_catboost

MEASURES = {
    "map": ir.AP,
    "ndcg:k=10": ir.nDCG @ 10,
    "ndcg": ir.nDCG,
    "mrr": ir.RR,
    "map:k=100": ir.AP @ 100,
    "precision_at:k=10": ir.P @ 10,
    "recall_at:k=100": ir.R @ 100,
}
NIST = {"pircRBa1": 0.3101, "aplrob03a": 0.2998, "rutcor03100": 0.0737}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*words):
        main(["compare", *map(str, words), "--json"])
        return json.loads(capsys.readouterr().out)

    return run


def test_every_metric_equals_ir_measures_for_each_query_and_map_is_nist_s():
    folder = real_data("robust03")
    files, qrels = [str(folder / f"{name}.run.gz") for name in NIST], str(folder / "qrels.txt.gz")
    args = parser().parse_args(["compare", *files, "--qrels", qrels, "--metric", "map"])
    ours = ranked_runs(args, Settings(metric="map", also=list(MEASURES)[1:])).scores
    judged = list(ir.read_trec_qrels(qrels))
    for (name, published), file in zip(NIST.items(), files, strict=True):
        found = ir.iter_calc(MEASURES.values(), judged, ir.read_trec_run(file))
        theirs = pd.DataFrame([(e.query_id, str(e.measure), e.value) for e in found])
        theirs = theirs.pivot(index=0, columns=1, values=2)[list(map(str, MEASURES.values()))]
        np.testing.assert_allclose(ours[name][0], theirs, atol=1e-12)
        assert ours[name][0][:, 0].mean() == pytest.approx(published, abs=5e-5)


def test_two_real_runs_are_not_told_apart(run):
    folder = real_data("robust03")
    files = [folder / f"{name}.run.gz" for name in ("aplrob03a", "pircRBa1")]
    result = run(
        *files, "--qrels", folder / "qrels.txt.gz", "--metric=ndcg:k=10", "--report=a.html"
    )
    [gain] = result["comparisons"]
    assert [gain[key] for key in ("gain", "low", "high")] == pytest.approx(
        [0.0163, -0.0244, 0.057], abs=0.004
    )
    assert (result["verdict"], result["bootstrap"]["unit"]) == ("inconclusive", "query")


def trec(name, lines):
    Path(name).write_bytes(gzip.compress("\r\n".join(lines).encode()))


def test_ties_unjudged_documents_and_missing_queries(run):
    queries = range(40)
    trec("qrels.gz", [f"{q} 0 {d} {int(d == 'z')}" for q in queries for d in "az"] * 2)
    trec(
        "old.gz",
        [
            f" {q}\tQ0  {d} 1 {s} t"
            for q in queries
            for d, s in zip("az", (2, 1 + 2 * (q < 9)), strict=True)
        ],
    )
    trec("tied.gz", [f"{q} Q0 {d} 1 1 t" for q in range(1, 42) for d in "abz"])
    result = run("old.gz", "tied.gz", "--qrels", "qrels.gz", "--metric", "mrr")
    assert (result["verdict"], result["comparisons"][0]["low"] > 0) == ("inconclusive", True)
    assert "tied documents" in result["decision"]
    assert (
        run("old.gz", "tied.gz", "--qrels", "qrels.gz", "--metric", "mrr", "--rank")["ranks"][0][
            "worst"
        ]
        == 2
    )
    facts = {
        "depth": 10,
        "unjudged": 1 / 3,
        "missing_queries": 1,
        "worst": 13 / 40,
        "best": 39 / 40,
    }
    assert result["runs"][1] == pytest.approx({"model": "tied", **facts})
    assert "2 queries without judgements" in result["notes"][-1]


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        (["1 Q0 a 1 2 t", "1 Q0 a 2 1 t"], "twice for one query"),
        (["1 a 1"], "has 3 fields"),
        (["1 Q0 a 1 high t"], "a SCORE is no number"),
        (["q1 Q0 a 1 2 t"], "spell the ids alike"),
    ],
)
def test_a_faulty_run_is_refused_with_the_cause(run, lines, said):
    trec("qrels.gz", ["query-id\tcorpus-id\tscore", "1\ta\t1"])
    trec("run.gz", lines)
    assert said in run("run.gz", "--qrels", "qrels.gz", "--metric", "map")["message"]


def searches(queries=200, depth=8):
    """The relevant documents come first, so that a tie broken by position would flatter."""
    rng = np.random.default_rng(0)
    match = -np.sort(-rng.normal(size=(queries, depth)), axis=1).ravel()
    rows = pd.DataFrame(
        {"q": np.arange(queries).repeat(depth), "grade": np.digitize(match, [0, 1])}
    )
    return rows.assign(
        match=match + rng.normal(0, 0.4, len(rows)),
        noise=rng.normal(size=len(rows)),
        topic=rows.q % 2,
    )


def by_sklearn(rows, scores, k=5):
    return ndcg_score(rows.grade.to_numpy().reshape(-1, 8), np.reshape(scores, (-1, 8)), k=k)


def test_a_table_of_queries_and_documents(run):
    rows = searches()
    rows.sample(frac=1, random_state=0).to_csv("table.csv", index=False)
    guard = "{metric: mrr, slice: {topic: 1}, at_least: 0.5}"
    flags = "table.csv --query q --target grade --model noise --model match --metric ndcg:k=5"
    result = run(*flags.split(), "--guardrail", guard)
    scores = {(s["model"], str(s["slice"])): s["estimate"] for s in result["scores"]}
    odd = rows[rows.topic == 1]
    assert scores["match", "None"] == pytest.approx(by_sklearn(rows, rows.match))
    assert scores["match", "{'topic': 1}"] == pytest.approx(by_sklearn(odd, odd.match))
    assert [each["verdict"] for each in result["conditions"]] == ["pass", "pass"]
    flat = heldonce.compare(
        rows.grade, {"a": rows.noise, "b": rows.topic}, query=rows.q, metric="map"
    )
    assert abs(flat.comparisons.gain[0]) < 0.05
    with pytest.raises(DataError, match="varies within a query"):
        heldonce.compare(
            rows.grade, {"a": rows.noise}, query=rows.q, metric="map", slices={"g": rows.grade}
        )


RANKERS = [
    {"estimator": "lightgbm.LGBMRanker", "search": {"n_estimators": [20, 40]}},
    {"estimator": "xgboost.XGBRanker", "params": {"n_estimators": 20}},
    {"estimator": "sklearn.linear_model.Ridge"},
    with_catboost({"estimator": "catboost.CatBoostRanker", "params": {"iterations": 30}}),
]


@pytest.mark.parametrize("ranker", RANKERS, ids=lambda each: each["estimator"])
def test_a_ranker_is_judged_on_new_queries(tmp_path, monkeypatch, ranker):
    monkeypatch.chdir(tmp_path)
    rows = searches()
    keys = {
        "target": "grade",
        "columns": {"query": "q"},
        "metric": "ndcg:k=5",
        "cv": {"outer": 2, "repeats": 1},
    }
    result = evaluate(
        heldonce.Protocol(task="retrieval", candidates={"m": ranker}, **keys),
        data=rows.assign(grade=rows.grade.where((rows.grade > 0) | (rows.noise > 0))),
        workers=1,
    )
    held = rows.iloc[result.predictions.row]
    assert (result.verdict, set(held.groupby("q").size())) == ("pass", {8})
    assert "a random order" in result.to_dict()["decision"]
    ours = result.scores.query("set == 'holdout'").set_index("model").estimate
    assert ours["m"] == pytest.approx(by_sklearn(held, result.model.predict(held)), abs=0.02)
    assert ours["naive"] == pytest.approx(by_sklearn(held, np.zeros(len(held))), abs=0.08)


def test_each_model_may_bring_its_own_documents(run):
    rows = searches().rename_axis("doc").reset_index()
    tops = {
        n: rows.assign(m=n, s=rows[n]).sort_values("s").groupby("q").tail(5)
        for n in ("noise", "match")
    }
    pd.concat(tops).to_csv("tops.csv", index=False)
    flags = (
        "tops.csv --long m --id q,doc --query q --target grade --model s --metric precision_at:k=5"
    )
    found = [each["estimate"] for each in run(*flags.split())["scores"]]
    assert found == pytest.approx([(each.grade > 0).mean() for each in tops.values()])
