"""Whole commands beside those of release 1, which is taken from the repository's history."""

import os
import resource
import shutil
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

ROOT, RELEASE_1, ROUNDS = Path(__file__).parent.parent, "b62a647", 3
LINEAR = {"estimator": "sklearn.linear_model.LogisticRegression"}
BOOSTER = {"estimator": "sklearn.ensemble.HistGradientBoostingClassifier"}
EVALUATE = ("-m", "heldonce", "evaluate", "study.yaml")
MONITOR = ("-m", "heldonce", "monitor", "study.yaml", "--as-of", "2025-04-01")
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


@dataclass
class Version:
    """A version's source, and the folder in which it runs."""

    source: Path
    folder: Path

    def run(self, *words: str, code: int = 0, memory: bool = False) -> Cost:
        """Run Python. CPU time and memory are those of all its processes together."""
        settings = {
            "PYTHONPATH": str(self.source),
            "HELDONCE_HOME": str(self.folder / ".heldonce"),
        }
        start, used, peak = time.perf_counter(), _cpu_seconds(), 0
        with (self.folder / "output.log").open("w") as log:
            process = psutil.Popen(
                [sys.executable, *words],
                cwd=self.folder,
                env=os.environ | settings,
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
                sys.exit((self.folder / "output.log").read_text())
        return Cost(time.perf_counter() - start, _cpu_seconds() - used, peak / 1e9)


def _cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def show(title: str, rounds: list[list[float]]) -> None:
    old, new = np.median(rounds, axis=0)
    ratios = sorted(round(ours / theirs, 2) for theirs, ours in rounds)
    print(f"{title}: {new:.2f}, release 1 {old:.2f}, ratios {ratios}", flush=True)


def idle(versions: list[Version]) -> None:
    rng = np.random.default_rng(0)
    day = pd.Timestamp("2025-01-01") + pd.to_timedelta(np.arange(900) // 10, "D")
    table = pd.DataFrame({"id": range(900), "day": day, "x": rng.normal(size=900)})
    table["y"] = (table.x + rng.logistic(size=900) > 0).astype(int)
    keys = {
        "columns": {"id": "id", "time": "day"},
        "monitor": {"data": "live.csv", "tolerance": 0.05},
    }
    for each in versions:
        write_study(each.folder, 1, 0, {"linear": LINEAR}, **keys)
        table[:590].to_csv(each.folder / "data.csv", index=False)
        table[590:].to_csv(each.folder / "live.csv", index=False)
        study = (each.folder / "study.yaml").read_text()
        (each.folder / "edited.yaml").write_text(study + "seed: 1\n")
        each.run(*EVALUATE)
        each.run(*MONITOR)
    work = {"Replay": EVALUATE, "Refusal": (*EVALUATE[:-1], "edited.yaml"), "Idle": MONITOR}
    for title, words in work.items():
        code = 4 if title == "Refusal" else 0
        rounds = [[each.run(*words, code=code).cpu for each in versions] for _ in range(ROUNDS)]
        show(f"{title}, CPU seconds", rounds)


def second(versions: list[Version]) -> None:
    for each in versions:
        for number in range(ROUNDS + 1):
            (each.folder / str(number)).mkdir()
            write_study(each.folder / str(number), 300, number, {"linear": LINEAR})
        each.run("-c", SECOND_DEVELOP)
    seconds = [float((each.folder / "seconds").read_text()) for each in versions]
    show("A later develop in one process, seconds", [seconds])


def tiny(versions: list[Version]) -> None:
    (old, new), seeds = versions, iter(range(100))

    def seconds(version: Version, *flags: str) -> float:
        write_study(version.folder, 300, next(seeds), {"linear": LINEAR})
        return version.run(*EVALUATE, *flags).wall

    seconds(old), seconds(new)  # creates the stores
    rounds = [[seconds(old), seconds(new), seconds(new, "--no-prefect")] for _ in range(ROUNDS)]
    show("Evaluate on 300 rows, seconds", [each[:2] for each in rounds])
    show("The same without Prefect", [each[::2] for each in rounds])


def large(versions: list[Version]) -> None:
    candidates, compare = {"linear": LINEAR, "booster": BOOSTER}, {"baseline": "linear"}
    write_study(versions[0].folder, 1_000_000, 0, candidates, compare=compare)
    shutil.copytree(versions[0].folder, versions[1].folder, dirs_exist_ok=True)
    costs = [each.run(*EVALUATE, memory=True) for each in versions]
    show("A million rows, seconds", [[each.wall for each in costs]])
    show("A million rows, peak GB", [[each.gigabytes for each in costs]])


def main(names: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        old = Path(scratch)
        archive = subprocess.check_output(["git", "archive", RELEASE_1], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=old, check=True)
        subprocess.run([sys.executable, "-m", "compileall", "-q", old], check=True)
        for name in names:
            versions = [Version(each, Path(tempfile.mkdtemp(dir=old))) for each in (old, ROOT)]
            {"idle": idle, "second": second, "tiny": tiny, "large": large}[name](versions)


if __name__ == "__main__":
    main(sys.argv[1:] or ["idle", "second", "tiny", "large"])
