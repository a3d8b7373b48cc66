"""CPU time and memory of `compare` on simulated predictions, with one thread.

make -C benchmarks compare-peers compare-scaling compare-startup compare-trials compare-ranking
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import heldonce

METRICS = ("roc_auc", "average_precision", "log_loss")
ROWS, RESAMPLES = 100_000, 1000

Arrays = tuple[np.ndarray, np.ndarray, np.ndarray]


def simulated(rows: int) -> Arrays:
    rng = np.random.default_rng(0)
    y = (rng.random(rows) < 0.3).astype(np.int64)
    noise = rng.standard_normal(rows)
    old = expit(1.4 * y + noise - 1.5)
    return y, old, expit(1.6 * y + 0.8 * noise + 0.6 * rng.standard_normal(rows) - 1.6)


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        found = work()
        seconds.append(time.process_time() - start)
    return median(seconds), found


def ours(metric: str, data: Arrays, resamples: int) -> tuple[float, float]:
    y, old, new = data
    result = heldonce.compare(y, {"old": old, "new": new}, metric=metric, resamples=resamples)
    [gain] = result.to_dict()["comparisons"]
    return gain["low"], gain["high"]


def with_scipy(metric: str, data: Arrays, resamples: int) -> tuple[float, float]:
    from scipy.stats import bootstrap
    from sklearn import metrics

    score = getattr(metrics, metric if metric == "log_loss" else f"{metric}_score")
    sign = -1 if metric == "log_loss" else 1
    return bootstrap(
        data,
        lambda y, old, new: sign * (score(y, new) - score(y, old)),
        paired=True,
        vectorized=False,
        n_resamples=resamples,
        batch=20,
        method="percentile",
        rng=0,
    ).confidence_interval


def with_rapidstats(metric: str, data: Arrays, resamples: int) -> None:
    """It has no paired AUC or average precision, so those run once a model. It has no log loss
    either, but the mean of the rows' differences is the paired gain."""
    from rapidstats import Bootstrap

    y, old, new = data
    bootstrap = Bootstrap(iterations=resamples, method="percentile", seed=0)
    if metric == "log_loss":
        bootstrap.mean(np.log(np.where(y, new / old, (1 - new) / (1 - old))))
    else:
        for p in (old, new):
            getattr(bootstrap, metric)(y.astype(bool), p)


def peers() -> None:
    data = simulated(ROWS)
    print("| Metric | heldonce | SciPy | rapidstats | Our interval | SciPy's |")
    print("|---|--:|--:|--:|---|---|")
    for metric in METRICS:
        for warm_up in (ours, with_scipy, with_rapidstats):
            warm_up(metric, simulated(1000), 200)
        # Ours is too brief to average out the machine's moods, so it runs around each peer.
        work = partial(ours, metric, data, RESAMPLES)
        before, mine = timed(work, 5)
        scipy, theirs = timed(partial(with_scipy, metric, data, RESAMPLES))
        between, _ = timed(work, 5)
        rapid, _ = timed(partial(with_rapidstats, metric, data, RESAMPLES))
        seconds = median([before, between, timed(work, 5)[0]])
        times = [f"{each:.1f} s ({each / seconds:,.0f} times)" for each in (scipy, rapid)]
        ends = [f"{low:.4f} to {high:.4f}" for low, high in (mine, theirs)]
        print(f"| `{metric}` | {seconds:.3f} s | {' | '.join(times + ends)} |", flush=True)


def scaling() -> None:
    print("| Metric | 10,000 | 100,000 | 1,000,000 | 10,000,000 | Largest step |")
    print("|---|--:|--:|--:|--:|--:|")
    for metric in METRICS:
        ours(metric, simulated(10_000), 200)
        # The sizes take turns, so that a slow minute of the machine falls on all of them.
        rounds = [
            [timed(partial(ours, metric, simulated(10**p), 2000))[0] for p in range(4, 8)]
            for _ in range(3)
        ]
        seconds = np.median(rounds, axis=0)
        cells = " | ".join(f"{each:.3g} s" for each in seconds)
        print(f"| `{metric}` | {cells} | {max(seconds[1:] / seconds[:-1]):.1f} times |", flush=True)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"Peak memory of the whole process, inputs included: {peak / 1e9:.2f} GB")


def child_seconds(command: list[str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def startup() -> None:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "small.csv"
        pd.DataFrame(dict(zip(("y", "old", "new"), simulated(1000), strict=True))).to_csv(file)
        compare = [str(Path(sys.executable).with_name("heldonce")), "compare", str(file)]
        compare += ["--target", "y", "--model", "old", "--model", "new", "--metric"]
        commands = {"imports": [sys.executable, "-c", "import pandas, sklearn.metrics"]}
        commands |= {metric: [*compare, metric] for metric in METRICS}
        # Taking turns spreads the machine's noise evenly. The first round fills the caches.
        rounds = [[child_seconds(each) for each in commands.values()] for _ in range(8)][1:]
    seconds = np.median(rounds, axis=0)
    for name, each in zip(commands, seconds, strict=True):
        print(f"{name}: {each:.2f} s, {each / seconds[0]:.2f} times the imports")


def trials(count: int = 1_000_000, speakers: int = 1000, resamples: int = 2000) -> None:
    """A paired `eer` comparison. SciPy resamples the speakers, and is scaled from 20 resamples."""
    from scipy.stats import bootstrap
    from sklearn.metrics import roc_curve

    (y, old, new), rng = simulated(count), np.random.default_rng(1)
    left, other = rng.integers(speakers, size=(2, count))
    right = np.where(y, left, (left + 1 + other % (speakers - 1)) % speakers)
    models, pair = {"old": old, "new": new}, (left, right)
    heldonce.compare(y[:5000], {"m": old[:5000]}, metric="eer", pair=(left[:5000], right[:5000]))
    seconds, result = timed(partial(heldonce.compare, y, models, metric="eer", pair=pair), 3)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024

    def gain(drawn: np.ndarray) -> float:
        times = np.bincount(drawn, minlength=speakers)
        weights = times[left] * np.where(y, 1, times[right])
        curves = (roc_curve(y, each, sample_weight=weights) for each in (old, new))
        before, after = (np.interp(1, fpr + tpr, fpr) for fpr, tpr, _ in curves)
        return float(before - after)

    keys = {"vectorized": False, "n_resamples": 20, "method": "percentile", "rng": 0}
    theirs = timed(partial(bootstrap, (np.arange(speakers),), gain, **keys))[0] * resamples / 20
    print(f"heldonce {seconds:.1f} s, {peak / 1e9:.2f} GB; SciPy {theirs:.0f} s")
    print(f"{theirs / seconds:.0f} times as fast")
    print("Gains:", result.to_dict()["comparisons"][0]["gain"], gain(np.arange(speakers)))


def ranking() -> None:
    """The whole command on 10,000 items, from a file for two models and one for fifty."""
    rng, commands = np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as folder:
        for count, flags in ((2, []), (50, ["--rank"])):
            file, names = Path(folder) / f"{count}.csv", [f"m{at}" for at in range(count)]
            pd.DataFrame(rng.integers(2, size=(10_000, count)), columns=names).to_csv(file)
            flags += ["--metric", "mean_score", *(f"--model={name}" for name in names)]
            commands.append([str(Path(sys.executable).with_name("heldonce")), "compare", str(file)])
            commands[-1] += flags
        two, fifty = np.median([[child_seconds(e) for e in commands] for _ in range(5)], axis=0)
    print(f"Two models {two:.2f} s, fifty ranked {fifty:.2f} s: {fifty / two:.2f} times")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (peers, scaling, startup, trials, ranking)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parts[parser.parse_args().part]()
