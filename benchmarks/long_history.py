"""A daily `monitor` run after two years of history, beside one after a month. Simulated rows."""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from ruamel.yaml import YAML

from benchmarks.whole_runs import ROUNDS, run

FIRST_DAY, REFERENCE_DAYS, ROWS_A_DAY = pd.Timestamp("2024-01-01"), 30, 500


def write_day(folder: Path, day: int) -> str:
    """Write one day's file, and return the time at which that day has ended."""
    rng, date = np.random.default_rng(day), FIRST_DAY + pd.Timedelta(days=day)
    table = pd.DataFrame(rng.normal(size=(ROWS_A_DAY, 10)).round(4)).add_prefix("x")
    table["id"], table["day"] = day * ROWS_A_DAY + np.arange(ROWS_A_DAY), date
    table["score"] = 1 / (1 + np.exp(-table.x0 - table.x1))
    table["y"] = (rng.random(ROWS_A_DAY) < table.score).astype(int)
    table.to_parquet(folder / "log" / f"{date:%Y-%m-%d}.parquet")
    return f"{date + pd.Timedelta(days=1):%Y-%m-%d}"


def monitor(folder: Path, as_of: str, *flags: str) -> float:
    words = ("-m", "heldonce", "monitor", "log.yaml", "--as-of", as_of, *flags)
    return run(folder, *words).wall


def with_history(folder: Path, days: int) -> None:
    (folder / "log").mkdir(parents=True)
    until = f"{FIRST_DAY + pd.Timedelta(days=REFERENCE_DAYS):%Y-%m-%d}"
    watched = {"data": "log/*.parquet", "predictions": "score", "reference": {"until": until}}
    keys = {"version": 1, "task": "classification", "target": "y", "metric": "log_loss"}
    keys |= {"columns": {"id": "id", "time": "day"}}
    YAML().dump(
        keys | {"monitor": watched | {"window": "day", "tolerance": 0.02}}, folder / "log.yaml"
    )
    monitor(folder, [write_day(folder, day) for day in range(REFERENCE_DAYS + days)][-1])


def main(scratch: Path) -> None:
    histories = {scratch / "month": 30, scratch / "years": 730}
    for folder, days in histories.items():
        with_history(folder, days)
    cases = {"A growing log": (), "Without Prefect": ("--no-prefect",), "A rolling log": ()}
    for title, flags in cases.items():
        rounds = []
        for _ in range(ROUNDS):
            for folder in histories:
                if "rolling" in title:
                    shutil.rmtree(folder / "log")
                    (folder / "log").mkdir()
                as_of = write_day(folder, REFERENCE_DAYS + histories[folder])
                histories[folder] += 1
                rounds.append(monitor(folder, as_of, *flags))
        month, years = np.median(np.reshape(rounds, (-1, 2)), axis=0)
        print(f"{title}: {years:.1f} s, after a month {month:.1f}, {years / month:.2f}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1] if sys.argv[1:] else temporary))
