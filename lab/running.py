"""Runs the experiments and writes docs/lab.md."""

import argparse
import json
import os
import platform
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path

from threadpoolctl import threadpool_limits

from lab.data import ROOT
from lab.experiments import (
    curves,
    cv_noise,
    false_wins,
    imbalance,
    leakage,
    regression,
    report,
    shift,
    tuning,
)
from lab.page import Outcome, write_page

ORDER = [imbalance, regression, cv_noise, leakage, tuning, false_wins, curves, report, shift]
EXPERIMENTS = dict(enumerate(ORDER, 1))
CACHE = Path(__file__).parent / ".results"
PROCESSES = 2


def cpu_seconds() -> float:
    """With those of finished child processes, such as the embedded Prefect server."""
    return sum(os.times()[:4])


def cached(number: int) -> Path:
    return CACHE / f"{number}.json"


def measure(number: int) -> None:
    experiment, start = EXPERIMENTS[number], cpu_seconds()
    with threadpool_limits(1):
        measured = experiment.run()
    seconds = cpu_seconds() - start
    machine = (
        f"{platform.machine()} {platform.system()} with {os.cpu_count()} cores, "
        f"Python {platform.python_version()} and scikit-learn {version('scikit-learn')}"
    )
    CACHE.mkdir(exist_ok=True)
    record = {"measured": measured, "seconds": seconds, "machine": machine}
    cached(number).write_text(json.dumps(record))
    print(f"{number}. {experiment.TITLE}: {seconds:.0f} CPU seconds", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m lab", description=__doc__)
    parser.add_argument("numbers", nargs="*", type=int, help="the experiments to rerun; all")
    parser.add_argument("--cached", action="store_true", help="run only those without a result")
    options = parser.parse_args()
    if unknown := set(options.numbers) - EXPERIMENTS.keys():
        parser.error(f"there is no experiment {min(unknown)}. Choose from 1 to {len(ORDER)}.")
    wanted = options.numbers or ([] if options.cached else EXPERIMENTS)
    # The lab must not log to the servers of whoever runs it.
    for name in [each for each in os.environ if each.startswith(report.SETTINGS)]:
        del os.environ[name]
    due = [number for number in EXPERIMENTS if number in wanted or not cached(number).exists()]
    with ProcessPoolExecutor(PROCESSES, get_context("spawn")) as pool:
        # All are submitted first, so that one that fails does not cost the others' results.
        for running in [pool.submit(measure, number) for number in due]:
            running.result()
    outcomes = [
        Outcome(number, experiment, **json.loads(cached(number).read_text()))
        for number, experiment in EXPERIMENTS.items()
    ]
    write_page(outcomes, ROOT / "docs")
    for each in outcomes:
        for name, same in each.results.reproduced().items():
            print(f"{'Reproduces' if same else 'DIFFERS'}: {each.results.compared(name)}")
        for target in each.targets:
            print(f"{'Met' if target.met else 'MISSED'}: {target.name}: {target.found}")
