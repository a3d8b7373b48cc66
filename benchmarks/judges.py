"""A judge corrected by humans: coverage on HANNA's ratings, and false passes with a biased
judge."""

import argparse
from itertools import combinations

import numpy as np
import pandas as pd

import heldonce
from benchmarks.forecasts import DATA

JUDGES = ("chatgpt", "beluga", "mistral", "llama")


def biased(rng, items, labels, *, gain=0.0, size=1, noise=0.5, whole_groups=False, binary=False):
    """Scores of two models whose true gain is given, by a judge that gives the new one 0.5 more.
    Items come in groups of `size`, each with an effect on the gain."""
    groups = np.arange(items) // size
    by_group = rng.normal(0, 0.5, (2, groups.max() + 1))[:, groups] * (size > 1)
    human = rng.normal(size=items) + rng.normal(0, 0.7, (2, items)) + by_group + [[0], [gain]]
    judge = human + rng.normal(0, noise, human.shape) + [[0], [0.5]]
    if binary:
        human = 1.0 * (human > 0)
        judge = np.maximum(human, rng.random(human.shape) < [[0], [0.1]])
    rated = rng.permutation(items) < labels
    if whole_groups:
        rated = (rng.permutation(groups.max() + 1) < labels // size)[groups]
    named = ({"old": each[0], "new": each[1]} for each in (judge, np.where(rated, human, np.nan)))
    return *named, groups


def gains(judge, human, groups=None):
    """Return the corrected gain, and that by the human labels alone."""
    rated, keys = ~np.isnan(human["old"]), {"metric": "mean_score", "resamples": 500}
    ours = heldonce.compare(None, judge, human=human, groups=groups, **keys)
    few = {name: each[rated] for name, each in human.items()}
    alone = heldonce.compare(None, few, groups=None if groups is None else groups[rated], **keys)
    return [each.to_dict()["comparisons"][0] for each in (ours, alone)]


def width(found):
    ours, alone = np.mean([[e["high"] - e["low"] for e in pair] for pair in found], axis=0)
    return f"{ours / alone:.2f} times as wide as by the labels alone"


def hanna(draws):
    rows, rng = pd.read_csv(DATA / "hanna_coherence.csv"), np.random.default_rng(0)
    human = rows.pivot(index="prompt", columns="system", values="human")
    for name in JUDGES:
        judge, found, held = rows.pivot(index="prompt", columns="system", values=name), [], []
        for old, new in list(combinations(human, 2)) * draws:
            rated = rng.permutation(len(human)) < len(human) // 3
            scores, labels = (
                {"old": e[old].to_numpy(), "new": e[new].to_numpy()} for e in (judge, human)
            )
            found.append(gains(scores, {n: np.where(rated, e, np.nan) for n, e in labels.items()}))
            held.append(
                found[-1][0]["low"] <= (human[new] - human[old]).mean() <= found[-1][0]["high"]
            )
        print(
            f"HANNA, {name}: {np.mean(held):.1%} of {len(held)} cover; {width(found)}", flush=True
        )


DESIGNS = {
    "a good judge": {},
    "a useless judge": {"noise": 10},
    "right or wrong answers": {"binary": True},
    "groups of 10, items drawn": {"size": 10},
    "groups of 5, whole groups drawn": {"size": 5, "whole_groups": True},
}


def simulated(runs):
    """The new model is worse by a hair, which is the hardest case."""
    for name, keys in DESIGNS.items():
        rng, found = np.random.default_rng(1), []
        for _ in range(runs):
            judge, human, groups = biased(rng, 500, 50, gain=-1e-9, **keys)
            found.append(gains(judge, human, groups if "size" in keys else None))
        passes = np.mean([each[0]["verdict"] == "pass" for each in found])
        print(f"50 labels, {name}: {passes:.1%} false passes; {width(found)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--runs", type=int, default=500)
    runs = parser.parse_args().runs
    hanna(max(runs // 125, 1))
    simulated(runs)
