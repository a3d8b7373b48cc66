"""`task: forecast`, from a table to a verdict and through a model's life."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression

import heldonce
import series
from heldonce import ProtocolError
from heldonce.adapters.mlflow.models import load_for_user
from heldonce.adapters.storage.store import Store
from heldonce.core.fitting.tuning import Job, fit
from heldonce.core.splitting.folds import Fold
from heldonce.errors import DataError
from heldonce.study.develop.fitting import Fitting
from heldonce.study.plan.candidates import prepare_candidates
from heldonce.study.request import Request
from heldonce.study.study import read_study
from series import RIDGE, protocol, sales
from steps import evaluate, monitor
from support import real_data

WEEK = {"horizon": 7, "season": 7, "known": ["offer"]}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def whole(result, model, metric):
    scores = result.scores.query("model == @model and metric == @metric and set == 'holdout'")
    return scores[scores["slice"].isna()].estimate.item()


def joined(result, rows):
    said = result.predictions.rename(columns=lambda name: name.removesuffix(".value"))
    return said.join(rows.drop(columns=said, errors="ignore"), on="row")


def test_m4_s_seasonal_naive_and_last_value_have_their_published_scores():
    def last(history, future):
        return future.unique_id.map(history.groupby("unique_id").y.last())

    spec = protocol(
        columns={"time": "ds", "series": "unique_id"},
        forecast={"horizon": 48, "season": 24},
        split={"holdout": {"origins": 1}},
        cv={"outer": 2},
        also=["smape"],
        candidates={"last": {"forecaster": last}},
    )
    result = evaluate(spec, data=pd.read_parquet(real_data("m4_hourly.parquet")), workers=1)
    found = [whole(result, m, metric) for metric in ("mase", "smape") for m in ("naive", "last")]
    assert found == pytest.approx([1.193, 11.608, 13.912, 43.003], abs=5e-4)
    assert "at this one origin" in result.to_dict()["decision"]
    assert "count its own time" in result.checks.set_index("id").message["series"]


def test_overlapping_origins_equal_a_backtest_by_hand_and_the_model_serves(tmp_path):
    rows = sales().drop(columns="visits")
    guard = {"metric": "mae", "slice": {"step": 7}, "at_most": 15}
    spec = protocol(
        forecast=WEEK | {"every": 3},
        split={"holdout": {"origins": 9}},
        candidates={"m": {"estimator": LinearRegression(), "lags": [1, 7]}},
        compare={"guardrails": [guard]},
    )
    result = evaluate(spec, data=rows.sample(frac=1, random_state=0).reset_index(drop=True))
    said = joined(result, rows.sample(frac=1, random_state=0).reset_index(drop=True))
    said["origin"] = said.day - pd.to_timedelta(said.step, "D")
    assert (said.origin.nunique(), len(said), said.day.max()) == (9, 9 * 7 * 4, rows.day.max())

    def inputs(frame):
        own = frame.groupby("shop").y
        return pd.concat([own.shift(1), own.shift(7), frame.offer], axis=1).to_numpy()

    errors = []
    for origin, ours in said.groupby("origin"):
        hidden = rows.assign(y=rows.y.where(rows.day <= origin))
        past = (rows.day <= origin) & ~np.isnan(inputs(rows)).any(axis=1)
        model = LinearRegression().fit(inputs(rows)[past], rows.y[past])
        scale = hidden.groupby("shop").y.diff(7).abs().groupby(rows.shop).mean()
        for day in pd.date_range(origin, periods=8)[1:]:
            hidden.loc[rows.day == day, "y"] = model.predict(inputs(hidden)[rows.day == day])
        theirs = ours.merge(hidden, on=["shop", "day"], suffixes=("", "_by_hand"))
        np.testing.assert_allclose(theirs.m, theirs.y_by_hand, rtol=1e-8)
        errors += list((theirs.m - theirs.y).abs() / theirs.shop.map(scale))
    assert whole(result, "m", "mase") == pytest.approx(np.mean(errors))
    last_step = said[said.step == 7]
    assert result.conditions.estimate[1] == pytest.approx((last_step.m - last_step.y).abs().mean())
    assert {"step": 7} in list(result.scores["slice"])
    assert set(heldonce.verify(spec).checks.status) <= {"passed", "skipped"}

    asked = rows.assign(y=rows.y.where(rows.day <= origin))
    asked.to_csv(tmp_path / "asked.csv", index=False)
    program = (
        "import sys; sys.modules['heldonce'] = None; import mlflow.pyfunc, pandas as pd;"
        "model = mlflow.pyfunc.load_model(sys.argv[1]);"
        "print(pd.Series(model.predict(pd.read_csv('asked.csv'))).sum())"
    )
    command = [sys.executable, "-c", program, result.to_dict()["artifacts"]["model"]]
    served = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert float(served) == pytest.approx(ours.m.sum())


CANDIDATES = {
    "ridge": RIDGE | {"search": {"alpha": [0.1, 1000]}},
    "function": {"forecaster": series.recent_mean, "search": {"days": [3, 28]}},
    "object": {"forecaster": series.Mean},
}


def forecast_from(rows, origin, folder):
    spec = protocol(candidates=CANDIDATES, cv={"inner": 2})
    study = read_study(Request(spec, Store(folder / "store"), rows))
    ticks, recipes = study.data.sample.ticks, prepare_candidates(study, record=False).recipes
    fitting = Fitting(study, np.flatnonzero(ticks <= origin + 7), recipes)
    ticks = fitting.sample.ticks
    fold = Fold(
        0, 0, np.flatnonzero(ticks <= origin), np.flatnonzero(fitting.sample.origins == origin)
    )
    order = np.argsort(study.data.rows[fitting.rows[fold.validation]])
    found = fit(fitting.bench(), Job(tuple(recipes.values()), fold))
    return {name: each.prediction.values[order] for name, each in found.items()}


@settings(max_examples=6, deadline=None, derandomize=True)
@given(origin=st.integers(40, 60), seed=st.integers(0, 99), gaps=st.sampled_from([0, 0.1]))
def test_changing_the_rows_after_an_origin_changes_no_forecast_from_it(
    tmp_path_factory, origin, seed, gaps
):
    rng, rows = np.random.default_rng(seed), sales(70, seed=seed)
    rows = rows[(rng.random(len(rows)) >= gaps) | (rows.shop == "s0")].reset_index(drop=True)
    later = rows.day > rows.day.min() + pd.Timedelta(days=origin)
    noise = rng.normal(0, 100, len(rows)).round() * later
    changed, folder = (
        rows.assign(y=rows.y + noise, visits=rows.visits - noise),
        tmp_path_factory.mktemp("f"),
    )
    before, after = (forecast_from(each, origin, folder) for each in (rows, changed))
    for name in CANDIDATES:
        np.testing.assert_array_equal(before[name], after[name])


def step_and_doubts(rows, season=7):
    spec = protocol(forecast={"horizon": 2, "season": season}, split={"holdout": {"origins": 3}})
    found = heldonce.check(spec, data=rows).checks.set_index("id").loc["series"]
    return found.status, found.message


def on(times):
    return pd.DataFrame(
        {"shop": "a", "day": times, "y": np.random.default_rng(0).random(len(times))}
    )


@pytest.mark.parametrize(
    ("times", "season", "step"),
    [
        (pd.date_range("2015-01-31", periods=90, freq="ME"), 12, "1 month"),
        (pd.date_range("2015-01-01", periods=90, freq="MS", tz="Europe/London"), 12, "1 month"),
        (pd.date_range("2005-01-01", periods=60, freq="QS"), 4, "3 months"),
        (pd.date_range("1950-01-01", periods=60, freq="YS"), 1, "12 months"),
        (pd.date_range("2015-01-05", periods=90, freq="28D"), 13, "4 weeks"),
        (pd.date_range("2025-01-01", periods=360, tz="Europe/Oslo"), 7, "1 day"),
        (pd.date_range("2025-10-20", periods=360, freq="h", tz="Europe/Oslo"), 24, "1 hour"),
        (pd.bdate_range("2025-01-01", periods=100), 5, "1 working day, of 5 a week"),
        (np.round(2015 + np.arange(90) / 12, 3), 12, "0.0833371"),
    ],
)
def test_a_regular_calendar_has_no_gap(times, season, step):
    assert step_and_doubts(on(times), season) == ("passed", f"1 series, in steps of {step}.")


LOCAL = pd.date_range("2025-10-20", periods=360, freq="h", tz="Europe/Oslo").tz_localize(None)
DAYS = pd.date_range("2025-01-01", periods=100)


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (LOCAL, "summer time ends"),
        (DAYS.insert(5, DAYS[5]), "first at 2025-01-06. Sum or remove"),
        (DAYS.repeat(3), "name their column as `columns.series`"),
        (DAYS.insert(5, DAYS[5] + pd.Timedelta(hours=7)), "between steps in 1 row"),
        (DAYS.insert(0, pd.Timestamp("1970-01-01")), "far from the others"),
        (pd.date_range("2015", periods=90, freq="MS").strftime("%Y%m").astype(int), "%Y%m"),
        (
            pd.date_range("2015", periods=90, freq="MS").strftime("%Y.%m").astype(float),
            "a year and",
        ),
        (
            pd.date_range("2025-03-01", periods=200, freq="6h").tz_localize("CET"),
            "summer time shifts",
        ),
    ],
)
def test_times_that_cannot_be_a_series_are_refused_with_the_cause(times, cause):
    with pytest.raises(DataError, match=cause):
        step_and_doubts(on(times))


def test_gaps_and_late_early_and_flat_series_give_the_scores_of_the_rest():
    rows = sales(count=6).drop(columns="visits")
    last = rows.day.max()
    rows.loc[rows.shop == "s0", "y"] = 0.0
    rows = rows[(rows.shop != "s1") | (rows.day > last - pd.Timedelta(days=17))]
    rows = rows[(rows.shop != "s2") | (rows.day < last - pd.Timedelta(days=60))]
    rows = rows[(rows.shop != "s3") | (rows.day.dt.day != 10)].reset_index(drop=True)
    result = evaluate(protocol(also=["mae"]), data=rows)
    said, message = joined(result, rows), result.checks.set_index("id").message["series"]
    assert all(each in message for each in ("row: 7 of", "1 begin in the", "1 end before the"))
    assert said.groupby("shop").size().to_dict() == {
        "s0": 42,
        "s1": 14,
        "s3": 40,
        "s4": 42,
        "s5": 42,
    }
    assert any("2 series had not changed" in each for each in result.to_dict()["notes"])
    known = rows.set_index(["shop", "day"]).y
    gapped = said[said.shop == "s3"]
    week, two = (
        known.reindex(zip(gapped.shop, gapped.day - pd.Timedelta(days=n), strict=True))
        for n in (7, 14)
    )
    np.testing.assert_array_equal(gapped.naive, np.where(week.isna(), two, week))
    assert whole(result, "naive", "mae") == pytest.approx((said.naive - said.y).abs().mean())


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"split": {"holdout": 0.2}}, "origins: 8"),
        ({"split": {"holdout": {"origins": 40}}}, "the series span 200"),
        ({"columns": {"time": "day", "group": "shop"}}, "columns.series"),
        ({"candidates": {"m": RIDGE | {"lags": [365]}}}, "reach back 365 steps"),
        ({"candidates": {"m": {"forecaster": lambda history, future: [1]}}}, "one value a row"),
        (
            {"compare": {"guardrails": {"metric": "mae", "slice": {"step": 8}, "margin": 0}}},
            "1 to 7",
        ),
        ({"task": "regression", "metric": "mae"}, "no effect on a regression"),
    ],
)
def test_a_protocol_that_cannot_work_says_why(changes, said):
    with pytest.raises(ProtocolError, match=said):
        evaluate(protocol(**changes), data=sales(), workers=1)


def test_a_log_is_watched_and_a_changed_series_is_retrained(tmp_path):
    rows = sales(560, count=8).drop(columns="visits")
    changed = rows.day >= "2025-11-03"
    rows["y"] -= 45 * rows.offer * changed
    rows[rows.day < "2025-09-01"].to_csv("old.csv", index=False)
    watch = {"data": "log.csv", "predictions": "said", "window": "week", "tolerance": 0.1}
    spec = protocol(
        data="old.csv",
        split={"holdout": {"origins": 10}},
        compare={"baseline": "naive", "promote": "sales@live", "resamples": 200},
        monitor=watch,
    )
    first, log = evaluate(spec), []
    for monday in pd.date_range("2025-09-01", periods=30, freq="7D"):
        asked = rows[rows.day < monday + pd.Timedelta(days=7)]
        said = first.model.predict(asked.assign(y=asked.y.where(asked.day < monday)))
        log.append(asked.assign(said=said).dropna())
    pd.concat([*log, log[3].assign(said=log[3].said + 0.1)]).to_csv("log.csv", index=False)

    healthy = monitor(spec, as_of="2025-11-03").to_dict()
    scale = rows[rows.day < "2025-09-01"].groupby("shop").y.apply(lambda y: y.diff(7).abs().mean())
    by_hand = ((log[0].said - log[0].y).abs() / log[0].shop.map(scale)).mean()
    assert (first.verdict, healthy["incidents"]) == ("pass", [])
    assert healthy["windows"][0]["scores"], healthy["windows"][0]["reason"]
    assert healthy["windows"][0]["scores"][0]["estimate"] == pytest.approx(by_hand)
    steps = [
        heldonce.maintain(spec, as_of=day, prefect=False).to_dict()
        for day in ("2025-11-17", "2026-03-30")
    ]
    assert [each["action"] for each in steps] == ["waiting", "promoted"], steps[-1]["step"]


def test_a_log_of_forecasts_needs_no_look():
    rows = sales(300).drop(columns="visits")
    noise = np.random.default_rng(1).normal(0, 2, len(rows))
    log = rows.assign(said=rows.y + noise * np.where(rows.day >= "2025-09-01", 4, 1))
    watch = {"data": "-", "predictions": "said", "window": "week", "tolerance": 0.02}
    keys = {
        k: v for k, v in series.keys().items() if k not in ("split", "cv", "candidates", "compare")
    }
    spec = heldonce.Protocol(**keys, monitor=watch | {"reference": {"until": "2025-06-02"}})
    new = log.query("shop == 's0' and day >= '2025-08-01'").assign(shop="new")
    log = pd.concat([log, new], ignore_index=True)
    assert "they are not watched" in str(
        monitor(spec, data=log, as_of="2025-09-01").to_dict()["notes"]
    )
    kinds = [
        list(monitor(spec, data=log, as_of=day).incidents.get("kind", []))
        for day in ("2025-09-01", "2025-10-01")
    ]
    assert kinds == [[], ["performance"]]


def test_init_writes_a_forecast_that_runs():
    sales(300).to_csv("sales.csv", index=False)
    heldonce.init("sales.csv", target="y", time="day", series="shop", horizon=7)
    spec = heldonce.load("sales.yaml")
    assert (spec.forecast.season, spec.candidates["linear"].lags) == (7, (1, 2, 7, 14))
    assert "failed" not in set(heldonce.check(spec).checks.status)


@pytest.mark.parametrize("time", ["when", "dteday"])
def test_a_regression_that_loses_to_last_week_does_not_ship(time):
    rows = pd.read_csv(real_data("bike_sharing.csv"))
    rows["when"] = pd.to_datetime(rows.dteday) + pd.to_timedelta(rows.hr, "h")
    spec = heldonce.Protocol(
        task="regression",
        target="cnt",
        columns={"time": time, "label_delay": "7d"},
        metric="mae",
        cv={"outer": 2},
        candidates={
            "m": {"estimator": "sklearn.tree.DecisionTreeRegressor", "params": {"max_depth": 3}}
        },
    )
    result = evaluate(spec, data=rows[[time, "hr", "temp", "cnt"]], workers=1)
    assert [each == "pass" for each in result.conditions.verdict] == [True, False]
    assert not result.to_dict()["decision"].startswith("Ship")
    assert "repeating the last known" in result.to_dict()["advice"]
    last_week = whole(result, "m", "mae") + result.conditions.estimate[1]
    assert last_week == pytest.approx(67, abs=3)


def test_a_forecaster_s_own_index_reorders_nothing_and_a_short_history_is_refused():
    def weekday(history, future):
        return (
            history.groupby(history.day.dt.day_of_week).y.mean().reindex(future.day.dt.day_of_week)
        )

    rows, compare = sales(count=1), {"baseline": "ridge", "resamples": 200}
    spec = protocol(candidates={"own": {"forecaster": weekday}, "ridge": RIDGE}, compare=compare)
    result = evaluate(spec, data=rows, workers=1)
    last = joined(result, rows).tail(7)
    np.testing.assert_allclose(last.own, weekday(rows[:-7], last))
    ridge = load_for_user(Path(result.to_dict()["artifacts"]["baseline_model"]))
    with pytest.raises(DataError, match="has 3 steps, and the lags need 14"):
        ridge.predict(rows[-4:].assign(y=[1, 2, 3, None]))
