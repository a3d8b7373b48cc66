"""Features that are made from the target, honestly or not, as people make them with pandas."""

import numpy as np
import pandas as pd
import pytest

from heldonce.core.checks.checked import Checked
from heldonce.core.checks.future_leak import future_leak
from heldonce.core.dataset import build_dataset
from heldonce.core.metrics import metric_for
from heldonce.designs import design_of
from heldonce.designs.design import Past
from simulated import protocol, table
from support import real_data

RIDGE = {"m": {"estimator": "sklearn.linear_model.Ridge"}}


def finding(frame, columns, **keys):
    keys = {"task": "regression", "metric": "mae", "candidates": RIDGE} | keys
    spec = protocol(columns=columns, **keys)
    read = table(spec, frame)
    data = build_dataset(spec, read)
    sides = design_of(spec).sides(spec, data, Past([], lambda: ([], ())))
    return future_leak(Checked(spec, data, sides, metric_for(spec.metric, spec.task), read.cells))


@pytest.fixture(scope="module")
def bikes():
    rows = pd.read_csv(real_data("bike_sharing.csv"))
    when = pd.to_datetime(rows.dteday) + pd.to_timedelta(rows.hr, "h")
    return pd.DataFrame({"when": when, "y": rows.cnt})


LEAKS = {
    "`shift(1)`), which is younger": lambda y: y.shift(1),
    "`shift(167)`": lambda y: y.shift(167).bfill(),
    "`shift(-1)`), which comes later": lambda y: y.shift(-1).fillna(0),
    "23 rows earlier to its own row (`rolling(24)`)": lambda y: y.rolling(24).mean().round(2),
    "3 rows earlier to 3 rows later (`rolling(7)`)": lambda y: y.rolling(7, center=True).mean(),
    "to 1 row earlier (`rolling(720)`)": lambda y: y.shift(1).rolling(720, min_periods=1).sum(),
    "a combination of the targets from 1 row earlier to its own": lambda y: y.diff(),
    "a running mean or sum of the targets up to its own row": lambda y: y.ewm(span=10).mean(),
    "a running mean of the targets up to 1 row earlier": lambda y: y.expanding().mean().shift(1),
    "the logarithm of the target of 24 rows later": lambda y: np.log1p(y).shift(-24),
    "a moving maximum": lambda y: y.rolling(24).max(),
    "a moving spread": lambda y: y.rolling(12, center=True).std(),
    "a mean over a period": lambda y: y.groupby(y.index // 720).transform("mean"),
    "a sum over a period": lambda y: y.groupby(y.index // 24).transform("sum").shift(24),
    "a relative change": lambda y: y.pct_change(),
    "a moving mean or sum of the logarithm": lambda y: np.log1p(y).rolling(24).mean(),
}


@pytest.mark.parametrize("said", LEAKS)
def test_each_leak_in_a_week_ahead_model_fails_and_is_named(bikes, said):
    found = finding(bikes.assign(x=LEAKS[said](bikes.y)), {"time": "when", "label_delay": "7d"})
    assert found.status == "failed"
    assert said in found.message


def honest(y, lag):
    past = y.shift(lag)
    return {
        "lag": past,
        "older": y.shift(lag + 5).round(2),
        "mean": past.rolling(24).mean(),
        "rounded": past.rolling(3).mean().round(3),
        "most": past.rolling(24).max(),
        "spread": past.rolling(7).std(),
        "faded": past.ewm(span=10).mean(),
        "change": past.diff(),
        "square": past**2,
    }


def test_honest_lags_of_real_rentals_pass(bikes):
    roles = {"time": "when", "label_delay": "7d"}
    assert finding(bikes.assign(**honest(bikes.y, 168)), roles).status == "passed"
    assert finding(bikes.assign(**honest(bikes.y, 1)), {"time": "when"}).status == "passed"


SMOOTH = {
    "a wave": lambda t, noise: np.sin(2 * np.pi * t / 24),
    "a rounded wave": lambda t, noise: np.round(100 * np.sin(t / 30), 1),
    "a wave with faint noise": lambda t, noise: np.sin(2 * np.pi * t / 24) + 1e-3 * noise,
    "a line": lambda t, noise: 2.0 * t,
    "growth": lambda t, noise: 1.002**t,
    "a walk": lambda t, noise: noise.cumsum(),
    "a walk's sum": lambda t, noise: noise.cumsum().cumsum(),
    "a count that seldom moves": lambda t, noise: np.round(noise.cumsum() / 10),
}


@pytest.mark.parametrize("shape", SMOOTH)
@pytest.mark.parametrize("lag", [1, 7])
def test_honest_lags_of_a_smooth_series_pass(shape, lag):
    t = np.arange(1500)
    y = pd.Series(SMOOTH[shape](t, np.random.default_rng(0).normal(size=len(t))))
    rows = pd.DataFrame({"t": t, "y": y, "hour": t % 24, "count": t, **honest(y, lag)})
    found = finding(rows, {"time": "t", "label_delay": lag})
    assert found.status == "passed", found.message


def shops(days=60, count=30):
    rng = np.random.default_rng(0)
    shop, day = np.tile(np.arange(count), days), np.repeat(np.arange(days), count)
    return pd.DataFrame({"shop": shop, "day": day, "y": rng.poisson(20 + 3 * shop)})


@pytest.mark.parametrize("roles", [{"group": "shop"}, {}])
@pytest.mark.parametrize("days", [6, 60])
def test_a_shift_within_groups_is_found_in_shuffled_rows(roles, days):
    rows = shops(days)
    own, keys = rows.groupby("shop").y, {"split": {"by": "time"}}
    for shift, status in ((-1, "failed"), (1, "passed")):
        made = rows.assign(x=own.shift(shift)).sample(frac=1, random_state=0)
        found = finding(made, {"time": "day", **roles}, **keys)
        assert (found.status, "within each `shop`" in found.message) == (status, shift < 0)


def test_a_shift_of_a_table_that_lists_the_newest_first_reads_the_future():
    rows = shops(400, 1)[::-1]
    assert "comes later" in finding(rows.assign(x=rows.y.shift(1)), {"time": "day"}).message


def test_the_next_row_s_class_is_a_leak_too():
    rows = pd.DataFrame(
        {"day": range(400), "y": np.random.default_rng(0).choice(["no", "yes"], 400)}
    )
    keys = {"task": "classification", "metric": "roc_auc"}
    for shift, status in ((-1, "failed"), (1, "passed")):
        assert finding(rows.assign(x=rows.y.shift(shift)), {"time": "day"}, **keys).status == status


def test_a_forecast_s_known_column_must_be_known_a_horizon_ahead():
    rows = shops()
    rows["x"] = rows.groupby("shop").y.shift(3)

    def status(horizon, known):
        keys = {"task": "forecast", "split": {"holdout": {"origins": 2}}}
        forecast = {"horizon": horizon, "known": known}
        return finding(rows, {"time": "day", "series": "shop"}, forecast=forecast, **keys).status

    assert [status(7, ["x"]), status(3, ["x"]), status(7, [])] == ["failed", "passed", "passed"]


@pytest.mark.parametrize(
    ("name", "target", "time"),
    [("bike_sharing.csv", "cnt", "dteday"), ("nord_pool_forecasts.csv", "price", "hour")],
)
def test_nothing_fails_in_the_public_tables(name, target, time):
    found = finding(pd.read_csv(real_data(name)), {"time": time}, target=target)
    assert found.status == "passed"


def test_a_join_on_time_and_a_window_within_each_hour_are_found(bikes):
    later = bikes.set_index("when").y.reindex(bikes.when + pd.Timedelta(days=7)).to_numpy()
    assert "168 rows later" in finding(bikes.assign(x=later), {"time": "when"}).message
    rows = bikes.assign(hr=bikes.when.dt.hour)
    rows["x"] = rows.groupby("hr").y.transform(lambda each: each.rolling(7).mean())
    assert "within each `hr`" in finding(rows, {"time": "when"}).message


@pytest.mark.parametrize("no_shows", [2, 0.05])
def test_a_feature_that_is_only_close_to_the_target_passes(no_shows):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"day": range(700), "booked": rng.integers(100, 300, 700)})
    rows["y"] = rows.booked - rng.poisson(no_shows, 700)
    assert finding(rows, {"time": "day"}).status == "passed"


def test_a_long_flat_series_hides_no_leak_in_the_others():
    rows = shops(8000, 2).assign(y=lambda rows: rows.y * (rows.shop == 0))
    rows["x"] = rows.groupby("shop").y.shift(-1)
    assert finding(rows, {"time": "day", "group": "shop"}, split={"by": "time"}).status == "failed"
