"""A simulated study that was evaluated up to 30 June, with ten fresh rows a day until November."""

import pandas as pd
from scipy.special import expit

import steps
from projects import part
from simulated import LINEAR, patients

ROLES = {"id": "visit", "time": "day", "exclude": ["patient"]}
FROZEN, LIVE = patients(1810), patients(1230, seed=1, first=1810)
# When the last month has closed, and two months on.
LATER, SILENT = "2025-11-01", "2026-01-01"


def watched(project, live=LIVE, *, columns=ROLES, candidate="linear", contract=None, **monitor):
    live.to_csv(project.folder / "live.csv", index=False)
    monitor = {"data": "live.csv", "tolerance": 0.02} | monitor
    path = project.write(
        FROZEN, columns=columns, candidates={candidate: LINEAR}, monitor=monitor, contract=contract
    )
    return path, steps.evaluate(path)


def decayed(start="2025-09-01"):
    return LIVE.assign(x1=LIVE.x1.where(LIVE.day < start, 2 - LIVE.x1))


def statuses(result):
    return list(part(result, "windows").status)


def history(result):
    return pd.read_csv(result.to_dict()["artifacts"]["history"])


LOG = pd.concat([FROZEN, LIVE], ignore_index=True).drop(columns="patient")
LOG["score"] = expit(LOG.x1 + LOG.x2 - 0.3).round(4)
DATED = {"id": "visit", "time": "day"}
JULY = {"until": "2025-07-01"}
HOOK = {"url_env": "HOOK"}


def logged(project, log=LOG, *, columns=DATED, metric="roc_auc", **monitor):
    """A protocol that watches a log of the same rows, with the true chances as its predictions."""
    log.to_csv(project.folder / "log.csv", index=False)
    usual = {"data": "log.csv", "predictions": "score", "reference": JULY, "tolerance": 0.02}
    keys = {"data": None, "cv": None, "candidates": None, "monitor": usual | monitor}
    return project.write(columns=columns, metric=metric, **keys)


def posts(webhook):
    """What was posted since this was last asked."""
    found = [(each["rule"], each["change"]) for each in webhook.received]
    webhook.received.clear()
    return found
