"""What it costs to grow a study tenfold, in one direction at a time. Simulated rows.

Each run is a whole command with one worker and no Prefect, under a cap on memory and time.
"""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from ruamel.yaml import YAML

CAP_BYTES, CAP_SECONDS, MOST = 12 * 10**9, 900, 13
USUAL = {"rows": 20_000, "columns": 10, "groups": 0, "classes": 2, "slices": 0, "candidates": 1}
# The smaller size of each direction, and what else it needs.
DIRECTIONS = {
    "rows": {"rows": 50_000},
    "columns": {"columns": 100, "rows": 10_000},
    "groups": {"groups": 5_000, "rows": 100_000},
    "classes": {"classes": 10},
    "slices": {"slices": 20, "rows": 50_000},
    "candidates": {"candidates": 10},
    "windows": {"windows": 50},
}
HEAD = {"version": 1, "task": "classification", "target": "y", "metric": "log_loss"}


def study(folder: Path, size: dict[str, int]) -> list[str]:
    rng, rows = np.random.default_rng(0), size["rows"]
    table = pd.DataFrame(rng.normal(size=(rows, size["columns"])).round(4)).add_prefix("x")
    table["y"] = pd.qcut(table.x0 + rng.normal(size=rows), size["classes"], labels=False)
    tree = {"estimator": "sklearn.tree.DecisionTreeClassifier"}
    trees = (tree | {"params": {"max_depth": 3, "min_samples_leaf": 50 + n}} for n in range(100))
    keys = {"candidates": {f"tree{n}": next(trees) for n in range(size["candidates"])}}
    if size["groups"]:
        table["patient"] = rng.permutation(rows) % size["groups"]
        keys["columns"] = {"group": "patient"}
    if size["slices"]:
        table["region"] = [f"r{each}" for each in rng.integers(size["slices"], size=rows)]
        keys |= {"slices": ["region"], "columns": {"exclude": ["region"]}}
    table.to_csv(folder / "data.csv", index=False)
    cv = {"outer": 5, "inner": 2, "repeats": 1}
    YAML().dump(HEAD | {"data": "data.csv", "cv": cv} | keys, folder / "study.yaml")
    return ["evaluate", "study.yaml", "--workers", "1"]


def log(folder: Path, size: dict[str, int]) -> list[str]:
    rng, rows = np.random.default_rng(0), 5_000 + 500 * size["windows"]
    table = pd.DataFrame(rng.normal(size=(rows, 10)).round(4)).add_prefix("x")
    table["id"] = table["time"] = range(rows)
    table["score"] = 1 / (1 + np.exp(-table.x0 - table.x1))
    table["y"] = (rng.random(rows) < table.score).astype(int)
    table.to_parquet(folder / "log.parquet")
    watched = {"data": "log.parquet", "predictions": "score", "reference": {"rows": 5_000}}
    watched |= {"window": 500, "tolerance": 0.02, "horizon": 1_000}
    keys = {"columns": {"id": "id", "time": "time"}, "monitor": watched}
    YAML().dump(HEAD | keys, folder / "study.yaml")
    return ["monitor", "study.yaml"]


def _cap() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CAP_SECONDS, CAP_SECONDS))


def cost(folder: Path, size: dict[str, int]) -> np.ndarray:
    """Return the CPU seconds and the peak gigabytes of one run in an empty store."""
    shutil.rmtree(folder / ".heldonce", ignore_errors=True)
    words = (log if "windows" in size else study)(folder, size)
    with (folder / "output.log").open("w") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", "heldonce", *words, "--no-prefect"],
            cwd=folder,
            env=os.environ | {"HELDONCE_HOME": str(folder / ".heldonce")},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            preexec_fn=_cap,
        )
        _, status, used = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{size} failed or passed a cap.\n{(folder / 'output.log').read_text()}")
    return np.array([used.ru_utime + used.ru_stime, used.ru_maxrss / 1e6])


def main(folder: Path, names: list[str]) -> None:
    tiny = USUAL | {"rows": 300}
    # The first run also compiles the metrics.
    idle = np.minimum(cost(folder, tiny), cost(folder, tiny))
    print(f"A study of 300 rows: {idle[0]:.1f} s, {idle[1]:.2f} GB")
    worst = 0.0
    for name in names:
        size = USUAL | DIRECTIONS[name]
        small, large = cost(folder, size), cost(folder, size | {name: 10 * size[name]})
        ratios = large / small
        # Start-up is the same at any size, and would hide work that grows too fast.
        net = (large[0] - idle[0]) / (small[0] - idle[0])
        print(
            f"{name}, {size[name]:,} to {10 * size[name]:,}: {small[0]:.1f} to {large[0]:.1f} s, "
            f"{ratios[0]:.1f} times, {net:.1f} without start-up; "
            f"{small[1]:.2f} to {large[1]:.2f} GB, {ratios[1]:.1f} times",
            flush=True,
        )
        worst = max(worst, *ratios)
    if worst > MOST:
        sys.exit(f"A direction costs over {MOST} times as much.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), sys.argv[1:] or list(DIRECTIONS))
