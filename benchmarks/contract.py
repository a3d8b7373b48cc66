"""Time and memory of `heldonce.check` on simulated tables of 30 columns, read from CSV."""

import json
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import heldonce

LINEAR = {"estimator": "sklearn.linear_model.LogisticRegression"}


def write_table(path: Path, rows: int) -> int:
    """Returns the table's size in memory."""
    rng = np.random.default_rng(0)
    columns = {f"x{n}": rng.normal(size=rows).round(4) for n in range(20)}
    columns |= {f"n{n}": rng.integers(100, size=rows) for n in range(5)}
    columns |= {f"c{n}": rng.choice(["north", "south", "east"], rows) for n in range(4)}
    signal = columns["x0"] + columns["x1"] + columns["x2"] + rng.logistic(size=rows)
    table = pd.DataFrame(columns | {"y": (signal > 0).astype(int)})
    table.to_csv(path, index=False)
    return int(table.memory_usage(deep=True).sum())


def check(path: str) -> None:
    keys = {"task": "classification", "target": "y", "metric": "log_loss"}
    heldonce.check(heldonce.Protocol(data=path, candidates={"linear": LINEAR}, **keys))


def measure(warm_up: str, path: str) -> None:
    """In a process of its own. A first, tiny check pays for the imports."""
    check(warm_up)
    process, start = psutil.Process(), time.process_time()
    seen = [process.memory_info().rss]
    work = threading.Thread(target=check, args=(path,))
    work.start()
    while work.is_alive():
        seen.append(process.memory_info().rss)
        time.sleep(0.02)
    print(json.dumps([time.process_time() - start, max(seen) - seen[0]]))


def main(folder: Path) -> None:
    write_table(folder / "tiny.csv", 500)
    times = []
    for rows in (100_000, 1_000_000):
        size = write_table(folder / "table.csv", rows)
        command = [sys.executable, __file__, folder / "tiny.csv", folder / "table.csv"]
        seconds, peak = json.loads(subprocess.check_output(command))
        times.append(seconds)
        print(
            f"{rows:,} rows: {seconds:.1f} CPU s, peak {peak / size:.1f} times {size / 1e6:.0f} MB"
        )
    print(f"Ten times the rows took {times[1] / times[0]:.1f} times as long.")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        measure(*sys.argv[1:])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch))
