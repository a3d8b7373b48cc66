"""`compare` on a table of forecasts."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from utilsforecast import losses

import heldonce
from heldonce.cli import main
from heldonce.errors import HeldonceError
from series import sales
from support import real_data

HISTORY = sales(120).rename(columns={"shop": "unique_id", "day": "ds"})[["unique_id", "ds", "y"]]


def backtest(origins=6):
    rng, parts = np.random.default_rng(0), []
    for cutoff in pd.date_range(end=HISTORY.ds.max(), periods=origins + 1, freq="7D")[:-1]:
        rows = HISTORY[(HISTORY.ds > cutoff) & (HISTORY.ds <= cutoff + pd.Timedelta(days=7))]
        parts.append(rows.assign(cutoff=cutoff))
    table = pd.concat(parts, ignore_index=True)
    for name, noise in (("old", 6), ("new", 2)):
        table[name] = table.y + rng.normal(0, noise, len(table))
        for level, z in ((80, 1.28), (95, 1.96)):
            table[f"{name}-lo-{level}"] = table[name] - z * noise
            table[f"{name}-hi-{level}"] = table[name] + z * noise
    return table


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(table, *flags, history=HISTORY):
        table.to_csv("cv.csv", index=False)
        history.to_parquet("past.parquet")
        roles = "--time ds --origin cutoff --series unique_id --history past.parquet --season 7"
        main(["compare", "cv.csv", *roles.split(), *flags, "--json"])
        return json.loads(capsys.readouterr().out)

    return run


def score(result, model, metric, within=None):
    [found] = (
        s
        for s in result["scores"]
        if (s["model"], s["metric"], s["slice"]) == (model, metric, within)
    )
    return found["estimate"]


def test_nixtla_s_table_gives_utilsforecast_s_losses(run):
    table, also = backtest(), ["rmsse", "smape", "pinball:quantile=0.9", "interval_score:level=0.8"]
    result = run(table, "--metric", "mase", "--report", "page.html", *(f"--also={e}" for e in also))
    scaled = {"seasonality": 7, "train_df": HISTORY}
    theirs = {
        "mase": losses.mase(table, ["new"], **scaled),
        "rmsse": losses.rmsse(table, ["new"], **scaled),
        "pinball": losses.quantile_loss(table, {"new": "new-hi-80"}, q=0.9),
        "interval_coverage": losses.coverage(table, ["new"], 80),
        "mean_pinball": losses.mqloss(
            table,
            {"new": ["new-lo-95", "new-lo-80", "new-hi-80", "new-hi-95"]},
            np.array([0.025, 0.1, 0.9, 0.975]),
        ),
    }
    for metric, each in theirs.items():
        assert score(result, "new", metric) == pytest.approx(each.new.mean()), metric
    assert score(result, "new", "smape") == pytest.approx(
        200 * losses.smape(table, ["new"]).new.mean()
    )
    ends = (
        losses.quantile_loss(table, {"new": f"new-{s}-80"}, q=q).new.mean()
        for s, q in (("lo", 0.1), ("hi", 0.9))
    )
    assert score(result, "new", "interval_score") == pytest.approx(10 * sum(ends))
    by_series = theirs["mase"].groupby("unique_id").new.mean()
    assert score(result, "new", "mase", {"unique_id": "s2"}) == pytest.approx(by_series["s2"])
    first = table[table.ds - table.cutoff == pd.Timedelta(days=1)]
    expected = losses.mase(first, ["new"], **scaled).new.mean()
    assert score(result, "new", "mase", {"step": 1}) == pytest.approx(expected)
    assert (result["verdict"], result["bootstrap"]["unit"]) == ("pass", "origin")


def test_ranks_a_naive_baseline_and_a_guardrail_by_step(run):
    table = backtest()
    assert [each["model"] for each in run(table, "--metric", "mae", "--rank")["ranks"]] == [
        "new",
        "old",
    ]
    guard = "{metric: mae, slice: {step: 3}, at_most: 0.5}"
    result = run(table, "--metric=mae", "--model=new", "--baseline=naive", "--guardrail", guard)
    last_week = HISTORY.assign(said=HISTORY.groupby("unique_id").y.shift(7)).merge(table)
    assert score(result, "naive", "mae") == pytest.approx(
        (last_week.said - last_week.y).abs().mean()
    )
    assert [each["verdict"] for each in result["conditions"]] == ["pass", "fail"]


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda t: pd.concat([t, t[:1]]), "recur in"),
        (lambda t: t.assign(cutoff=t.cutoff + pd.Timedelta(days=1)), "is not after `cutoff`"),
        (lambda t: t.assign(unique_id=t.unique_id.replace("s0", "other")), "lacks 1 series"),
        (lambda t: t.assign(y=np.log(t.y)), "disagree on the target"),
        (lambda t: t.assign(cutoff=3), "only some are dates"),
    ],
)
def test_a_faulty_table_is_refused_with_the_cause(run, spoil, said):
    assert said in run(spoil(backtest()), "--metric", "mase")["message"]


def test_two_origins_are_too_few_and_mase_needs_the_history():
    table = backtest(2)
    roles = {"time": table.ds, "origin": table.cutoff, "series": table.unique_id}
    compare = partial(heldonce.compare, table.y, table[["old", "new"]], **roles)
    assert "2 origins, where a verdict needs 3" in compare(metric="mae").comparisons.reason[0]
    with pytest.raises(HeldonceError, match="history: is required for `mase`"):
        compare(metric="mase")


def test_real_day_ahead_forecasts_get_about_diebold_mariano_s_interval():
    rows = pd.read_csv(real_data("nord_pool_forecasts.csv"), parse_dates=["hour"])
    origin = rows.hour.dt.floor("D") - pd.Timedelta(hours=1)
    result = heldonce.compare(
        rows.price, rows[["lear", "dnn"]], metric="mae", time=rows.hour, origin=origin
    )
    [gain] = result.comparisons.itertuples()
    assert gain.gain == pytest.approx(1.73781 - 1.68338, abs=1e-5)
    assert -0.04 < gain.low <= 0.005 and 0.105 <= gain.high < 0.17


def test_naive_needs_the_history_up_to_each_origin_and_the_widest_interval_is_scored(run):
    table = backtest().query("cutoff.dt.day > 15")
    assert "95% intervals" in str(run(table, "--metric=mae")["notes"])
    short = run(table, "--metric=mae", "--baseline=naive", history=HISTORY.query("ds < '2025-02'"))
    assert "ends before some origins" in short["message"]
