"""A simulated model with 500 rows a week, whose features change their meaning in week 10."""

import numpy as np
import pandas as pd
from scipy.special import expit

import heldonce
import steps
from simulated import LINEAR
from watching import HOOK

START, CHANGE = pd.Timestamp("2025-01-06"), 10
BEFORE, AFTER = np.array([1.2, 0.8, 0, 0.3, 0]), np.array([-0.3, 0.8, 1.0, 0.3, 0])
FEATURES = [f"x{n}" for n in range(5)]


def rows(weeks=24, seed=0, after=AFTER):
    rng, place = np.random.default_rng(seed), np.arange(500 * weeks)
    x, week = rng.normal(size=(len(place), 5)).round(3), place // 500
    chance = expit(np.where(week < CHANGE, x @ BEFORE, x @ after))
    day = START + pd.to_timedelta(place * 7 // 500, "D")
    known = {"id": place, "day": day, "y": 1 * (rng.random(len(place)) < chance)}
    return pd.DataFrame(x, columns=FEATURES).assign(**known)


def end_of(week):
    return str((START + pd.Timedelta(weeks=week + 1)).date())


def write(project, table=None, *, delay=None, **changes):
    """Weeks 0 to 7 are evaluated, and the others are the log."""
    table = rows() if table is None else table
    table[4000:].to_csv(project.folder / "live.csv", index=False)
    keys = {
        "columns": {"id": "id", "time": "day"} | ({"label_delay": delay} if delay else {}),
        "metric": "roc_auc",
        "cv": {"outer": 3},
        "candidates": {"m": LINEAR},
        "compare": {"baseline": "naive", "promote": "shop@champion"},
        "monitor": {"data": "live.csv", "window": "week", "tolerance": 0.02, "notify": HOOK},
    }
    return project.write(table[:4000], **keys | changes)


def launched(project, *arguments, **keys):
    path = write(project, *arguments, **keys)
    assert steps.evaluate(path).verdict == "pass"
    return path


def maintain(path, week):
    return heldonce.maintain(path, as_of=end_of(week), prefect=False).to_dict()
