"""How often weak slices, gaps, ranks, and crossed and paired intervals are right. Simulated data.

python -m benchmarks.findings [weak] [gaps] [ranks] [crossed] [demo] [--runs N]
"""

import argparse
import time
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import ndtr
from sklearn.datasets import load_digits
from threadpoolctl import threadpool_limits

import heldonce
from heldonce.core.arrays import generator
from heldonce.core.inference.weak_slices import WeakSlice, confirm_weak_slices, find_weak_slices
from heldonce.core.metrics import CATALOG
from heldonce.core.prediction import Prediction
from heldonce.core.problem import Problem
from heldonce.core.sample import Sample
from lab.driver import Study, protocol

RESAMPLES, Rng = 400, np.random.Generator


def confirmed_slices(rng: Rng, inside: float, rows: int = 5000) -> list[WeakSlice]:
    """A classifier errs on 10% of rows, and on `inside` of those over 60 in the north."""
    features = pd.DataFrame(rng.normal(size=(rows, 8))).add_prefix("x")
    features["age"] = rng.integers(20, 80, rows)
    features["region"] = rng.choice(["north", "south", "east", "west"], rows)
    weak = (features.age > 60) & (features.region == "north")
    y, wrong = rng.integers(2, size=rows), rng.random(rows) < np.where(weak, inside, 0.1)
    sample, said = Sample(Problem((0, 1)), y), Prediction(decisions=y ^ wrong)
    searched, held = (
        (features.iloc[part], sample.take(part), said.take(part), CATALOG["error_rate"])
        for part in np.split(np.arange(rows), [rows * 4 // 5])
    )
    tested = confirm_weak_slices(find_weak_slices("m", *searched), *held, 0.05)
    return [each for each in tested if each.confirmed]


def weak(runs: int) -> Iterator[str]:
    yield "| Error rate in the region | Region confirmed | Any slice confirmed |\n|---|--:|--:|"
    for inside in (0.1, 0.2, 0.3, 0.4):
        found = [confirmed_slices(generator(n, "weak", str(inside)), inside) for n in range(runs)]
        both = np.mean([any(set(e.columns) == {"age", "region"} for e in run) for run in found])
        yield f"| {inside:.0%} | {both:.1%} | {np.mean([bool(run) for run in found]):.1%} |"


def gap_covers(rng: Rng, rates: list[float], sizes: list[int]) -> bool:
    group = np.repeat(np.arange(len(sizes)), sizes)
    y = rng.integers(2, size=len(group))
    said = np.where(y, 1, rng.random(len(y)) < np.array(rates)[group])
    keys = {"metric": "false_positive_rate", "slices": {"g": group}, "resamples": RESAMPLES}
    [gap] = heldonce.compare(y, {"m": said}, **keys).to_dict()["gaps"]
    return bool(gap["low"] <= np.ptp(rates) <= gap["high"])


def gaps(runs: int) -> Iterator[str]:
    yield "| False positive rates | Covered |\n|---|--:|"
    for rates in ([0.1, 0.1], [0.1, 0.2], [0.1] * 5, [0.05, 0.1, 0.1, 0.15, 0.2]):
        sizes = [1000, 500, 300, 200, 150][: len(rates)]
        held = np.mean([gap_covers(generator(n, "gaps"), rates, sizes) for n in range(runs)])
        yield f"| {rates} | {held:.1%} |"


def ranks_hold(rng: Rng, models: int, items: int, step: float) -> bool:
    """Right or wrong on items that differ in difficulty. The first model is truly the best."""
    skill = -step * np.arange(models) + rng.normal(size=(items, 1))
    scores = (skill + rng.normal(size=(items, models)) > 0).astype(float)
    named = {str(at + 1): each for at, each in enumerate(scores.T)}
    found = heldonce.compare(None, named, metric="mean_score", rank=True, resamples=RESAMPLES)
    return all(e["best"] <= int(e["model"]) <= e["worst"] for e in found.to_dict()["ranks"])


def ranks(runs: int) -> Iterator[str]:
    yield "| Models | Items | True differences | All ranges hold |\n|--:|--:|---|--:|"
    for models, items, step in ((5, 100, 0), (20, 500, 0), (20, 500, 0.03)):
        held = np.mean(
            [ranks_hold(generator(n, "ranks"), models, items, step) for n in range(runs)]
        )
        yield f"| {models} | {items} | {'small' if step else 'none'} | {held:.1%} |"


def sides(rng: Rng, design: str, members: int, declared: bool = True) -> tuple[bool, bool]:
    """Whether the gain's interval lies above the truth, or below. Each member has an effect."""
    if design == "crossed":
        left, right = np.divmod(np.arange(members**2), members)
        effects = rng.normal(size=(2, members))
        keys = {"groups": {"reader": left, "case": right}}
    else:
        left, right = np.triu_indices(members, 1)
        effects = np.tile(rng.normal(size=members), (2, 1))
        keys = {"pair": (left, right)}
    shift, noise = 0.4 * (effects[0, left] + effects[1, right]), rng.normal(size=(2, len(left)))
    models = {"old": 1.0 * (noise[0] > 0), "new": 1.0 * (noise[1] + shift + 0.3 > 0)}
    found = heldonce.compare(
        None, models, metric="mean_score", resamples=RESAMPLES, **(keys if declared else {})
    )
    [gain], truth = found.to_dict()["comparisons"], ndtr(0.3 / np.sqrt(1.32)) - 0.5
    return gain["low"] > truth, gain["high"] < truth


def crossed(runs: int) -> Iterator[str]:
    yield "| Design | Covered | Too high | Too low | Row bootstrap |\n|---|--:|--:|--:|--:|"
    for design, members in (("crossed", 20), ("crossed", 50), ("pairs", 20), ("pairs", 50)):
        ours, rows = (
            np.mean([sides(generator(n, design), design, members, own) for n in range(count)], 0)
            for own, count in ((True, runs), (False, runs // 5))
        )
        cells = " | ".join(f"{each:.1%}" for each in (1 - ours.sum(), *ours, 1 - rows.sum()))
        yield f"| {design}, {members} members | {cells} |"


def demo(_: int) -> Iterator[str]:
    frame = load_digits(as_frame=True).frame.rename(columns={"target": "y"})
    keys = {"task": "classification", "metric": "error_rate", "split": {"holdout": 0.3}}
    keys |= {"compare": {"baseline": "tree", "margin": 0.03}}
    keys["candidates"] = {
        "tree": {"estimator": "sklearn.tree.DecisionTreeClassifier"},
        "svm": {"estimator": "sklearn.svm.SVC", "search": {"C": [1, 10]}},
    }
    studies = (Study(protocol(np.random.default_rng(seed), **keys), frame) for seed in range(10))
    yield f"Passed: {sum(e.compare('svm').verdict == 'pass' for e in studies)} of 10 seeds"


def main() -> None:
    parts = {part.__name__: part for part in (weak, gaps, ranks, crossed, demo)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--runs", type=int, default=1000)
    args = parser.parse_args()
    for name in args.parts:
        start = time.process_time()
        for line in parts[name](args.runs):
            print(line, flush=True)
        print(f"({time.process_time() - start:.0f} CPU seconds)\n")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
