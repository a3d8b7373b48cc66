"""Simulated shops whose daily sales are forecast, and forecasters of a user's own."""

import numpy as np
import pandas as pd

import heldonce

RIDGE = {"estimator": "sklearn.linear_model.Ridge", "lags": [1, 7, 14]}


def sales(days=200, count=4, seed=0, start="2025-01-01"):
    rng, dates = np.random.default_rng(seed), pd.date_range(start, periods=days)
    offer = 1 * (rng.random((count, days)) < 0.2)
    usual = 50 + 10 * np.arange(count)[:, None] + 3.0 * dates.day_of_week.to_numpy()
    y = usual + 20 * offer + rng.normal(0, 2, offer.shape)
    columns = {"offer": offer.ravel(), "visits": (y + rng.normal(0, 5, y.shape)).ravel().round()}
    shops = np.repeat([f"s{n}" for n in range(count)], days)
    return pd.DataFrame(
        {"shop": shops, "day": np.tile(dates, count), **columns, "y": y.ravel().round(2)}
    )


def keys(**changes):
    usual = {
        "task": "forecast",
        "target": "y",
        "columns": {"time": "day", "series": "shop"},
        "forecast": {"horizon": 7, "season": 7, "known": ["offer"]},
        "split": {"holdout": {"origins": 6}},
        "cv": {"outer": 3, "inner": 2},
        "metric": "mase",
        "candidates": {"ridge": RIDGE},
        "compare": {"resamples": 200},
    }
    return usual | changes


def protocol(**changes):
    return heldonce.Protocol(**keys(**changes))


def recent_mean(history, future, days=7):
    assert list(future) == ["shop", "day", "offer"]
    assert history.day.max() < future.day.min()
    return future.shop.map(history.groupby("shop").tail(days).groupby("shop").y.mean())


class Mean:
    def fit(self, history):
        self.means = history.groupby("shop").y.mean().rename("mean").reset_index()

    def predict(self, future):
        return future.merge(self.means)[::-1]
