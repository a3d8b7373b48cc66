"""Whole commands, beside a plain script that cross-validates a model and logs it to MLflow."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from ruamel.yaml import YAML

ROUNDS = 5
LINEAR = {"estimator": "sklearn.linear_model.LogisticRegression"}
BOOSTER = {"estimator": "sklearn.ensemble.HistGradientBoostingClassifier"}
EVALUATE = ("-m", "heldonce", "evaluate", "study.yaml")
MONITOR = ("-m", "heldonce", "monitor", "study.yaml", "--as-of", "2025-04-01")
PLAIN = """
import mlflow, pandas as pd
from sklearn.compose import make_column_selector as of, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
x = pd.read_csv("data.csv")
y = x.pop("y")
steps = (StandardScaler(), of("number")), (OneHotEncoder(), of("text"))
model = make_pipeline(make_column_transformer(*steps), LogisticRegression())
mlflow.set_tracking_uri("sqlite:///plain.db")
with mlflow.start_run():
    mlflow.log_metric("log_loss", -cross_val_score(model, x, y, scoring="neg_log_loss").mean())
    # With its requirements given, MLflow spares the seconds in which it would infer them.
    keys = {"pip_requirements": ["scikit-learn"], "serialization_format": "cloudpickle"}
    mlflow.sklearn.log_model(model.fit(x, y), name="model", **keys)
"""
# Each call has another table, so that no fit is remembered.
SECOND_DEVELOP = f"""
import pathlib, statistics, time, heldonce
seconds = []
for number in range({ROUNDS + 1}):
    start = time.perf_counter()
    heldonce.develop(f"{{number}}/study.yaml")
    seconds.append(time.perf_counter() - start)
pathlib.Path("seconds").write_text(str(statistics.median(seconds[1:])))
"""


def write_study(folder: Path, rows: int, seed: int, candidates: dict, **keys: object) -> None:
    """Simulated: 24 numbers, 5 categories and the label."""
    rng = np.random.default_rng(seed)
    x, codes = rng.normal(size=(24, rows)).round(4), rng.integers(6, size=(5, rows))
    columns = {f"number_{n}": each for n, each in enumerate(x)}
    columns |= {f"text_{n}": np.array(list("abcdef"))[each] for n, each in enumerate(codes)}
    y = x[0] + x[1] * x[2] + (codes[0] == 1) + rng.logistic(size=rows) > 0
    pd.DataFrame(columns | {"y": y.astype(int)}).to_csv(folder / "data.csv", index=False)
    head = {"version": 1, "data": "data.csv", "task": "classification", "target": "y"}
    YAML().dump(
        head | {"metric": "log_loss", "candidates": candidates} | keys, folder / "study.yaml"
    )


@dataclass
class Cost:
    wall: float
    cpu: float
    gigabytes: float


def run(folder: Path, *words: str, code: int = 0, memory: bool = False) -> Cost:
    """Run Python. CPU time and memory are those of all its processes together."""
    start, used, peak = time.perf_counter(), _cpu_seconds(), 0
    with (folder / "output.log").open("w") as log:
        process = psutil.Popen(
            [sys.executable, *words],
            cwd=folder,
            env=os.environ | {"HELDONCE_HOME": str(folder / ".heldonce"), "DO_NOT_TRACK": "true"},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        while memory and process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
            time.sleep(0.1)
        if process.wait() != code:
            sys.exit((folder / "output.log").read_text())
    return Cost(time.perf_counter() - start, _cpu_seconds() - used, peak / 1e9)


def _cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def idle(folder: Path) -> None:
    rng = np.random.default_rng(0)
    day = pd.Timestamp("2025-01-01") + pd.to_timedelta(np.arange(900) // 10, "D")
    table = pd.DataFrame({"id": range(900), "day": day, "x": rng.normal(size=900)})
    table["y"] = (table.x + rng.logistic(size=900) > 0).astype(int)
    keys = {
        "columns": {"id": "id", "time": "day"},
        "monitor": {"data": "live.csv", "tolerance": 0.05},
    }
    write_study(folder, 1, 0, {"linear": LINEAR}, **keys)
    table[:590].to_csv(folder / "data.csv", index=False)
    table[590:].to_csv(folder / "live.csv", index=False)
    (folder / "edited.yaml").write_text((folder / "study.yaml").read_text() + "seed: 1\n")
    run(folder, *EVALUATE)
    run(folder, *MONITOR)
    work = {"Replay": EVALUATE, "Refusal": (*EVALUATE[:-1], "edited.yaml"), "Idle": MONITOR}
    for title, words in work.items():
        costs = [run(folder, *words, code=4 * (title == "Refusal")).cpu for _ in range(ROUNDS)]
        print(f"{title}: {np.median(costs):.2f} CPU seconds", flush=True)


def second(folder: Path) -> None:
    for number in range(ROUNDS + 1):
        (folder / str(number)).mkdir()
        write_study(folder / str(number), 300, number, {"linear": LINEAR})
    run(folder, "-c", SECOND_DEVELOP)
    print(f"A later develop in one process: {float((folder / 'seconds').read_text()):.2f} s")


def tiny(folder: Path) -> None:
    seeds = iter(range(100))

    def seconds(*words: str) -> float:
        write_study(folder, 300, next(seeds), {"linear": LINEAR})
        return run(folder, *words).wall

    ways = {"The plain script": ("-c", PLAIN), "evaluate": EVALUATE}
    ways["The same without Prefect"] = (*EVALUATE, "--no-prefect")
    # The first round creates the stores.
    rounds = np.array([[seconds(*each) for each in ways.values()] for _ in range(ROUNDS + 1)])[1:]
    for title, own in zip(ways, rounds.T, strict=True):
        print(f"{title}: {np.median(own):.2f} s, a ratio of {np.median(own / rounds[:, 0]):.2f}")


def large(folder: Path) -> None:
    candidates, compare = {"linear": LINEAR, "booster": BOOSTER}, {"baseline": "linear"}
    write_study(folder, 1_000_000, 0, candidates, compare=compare)
    cost = run(folder, *EVALUATE, memory=True)
    print(f"A million rows: {cost.wall:.0f} s, and {cost.gigabytes:.2f} GB at the peak")


if __name__ == "__main__":
    work = {"idle": idle, "second": second, "tiny": tiny, "large": large}
    for name in sys.argv[1:] or work:
        with tempfile.TemporaryDirectory() as scratch:
            work[name](Path(scratch))
