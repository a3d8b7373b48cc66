"""A simulated study that was evaluated up to 30 June, with ten fresh rows a day until November."""

import pandas as pd

import steps
from projects import part
from simulated import LINEAR, patients

ROLES = {"id": "visit", "time": "day", "exclude": ["patient"]}
FROZEN, LIVE = patients(1810), patients(1230, seed=1, first=1810)
LATER = "2026-01-01"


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
