"""False passes and power of planned looks, the folds as the look, and sites. Simulated data.

python -m benchmarks.designs [looks] [folds] [sites] [--runs N]

A false pass is one where the true gain equals the margin. Everything is judged by the product's
own functions, and the folds are fitted by its own engine.
"""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from threadpoolctl import threadpool_limits

from heldonce.core.arrays import generator
from heldonce.core.inference.comparison import comparisons
from heldonce.core.inference.intervals import Resampled
from heldonce.core.inference.planned_looks import Series
from heldonce.core.inference.pooling import over_sites
from heldonce.core.inference.verdicts import judge_gain
from heldonce.core.metrics import CATALOG
from heldonce.core.prediction import Prediction
from heldonce.core.problem import Problem
from heldonce.core.sample import Sample
from lab.driver import NO_HOLDOUT, Study, as_is, protocol

MAE, RESAMPLES = CATALOG["mae"], 400


def errors(rng: np.random.Generator, gains: np.ndarray, **sample: object) -> Resampled:
    """Two models whose errors are correlated, and whose true MAEs differ by `gains`."""
    old, own = rng.normal(size=(2, len(gains))) * np.sqrt(np.pi / 2)
    models = {"old": old, "new": (0.8 * old + 0.6 * own) * (1 - gains)}
    predictions = {name: Prediction(values=each) for name, each in models.items()}
    return Resampled(Sample(Problem(), 0 * old, **sample), predictions, resamples=RESAMPLES)


def verdict(whole: Resampled, series: Series | None = None) -> tuple[str, float]:
    [found] = comparisons(whole, MAE, ["new"], "old", 0.0, series=series)
    return found.verdict, found.gain


def looks(planned: int, rng: np.random.Generator, gain: float) -> bool:
    """After a promising look the next is small, and after a poor one large."""
    earlier, rows = [], 200
    for _ in range(planned):
        series = Series(planned, earlier)
        said, seen = verdict(errors(rng, np.full(rows, gain)), series)
        if said != "inconclusive":
            return said == "pass"
        earlier, rows = [*earlier, series.own], 100 if seen > 0.05 else 400
    return False


def sites(count: int, spread: float, rng: np.random.Generator, gain: float) -> bool:
    sizes = np.clip(rng.lognormal(np.log(120), 0.6, count), 20, 400).astype(int)
    site, own = np.repeat(np.arange(count), sizes), rng.normal(gain, spread, count)
    whole = errors(rng, own[site], sites=site, site_names=tuple(map(str, range(count))))
    return verdict(over_sites(whole))[0] == "pass"


def folds(rows: int, in_folds: bool, rng: np.random.Generator, gain: float) -> bool:
    """Each recipe gets five of ten features. Without a gain, both halves are equally useful."""
    x = rng.normal(size=(rows, 10))
    y = x[:, :5].sum(axis=1) * (0.3 + gain / 2) + x[:, 5:].sum(axis=1) * 0.3 + rng.normal(size=rows)
    frame = pd.DataFrame(x).add_prefix("x").assign(y=y)
    pair = {
        n: as_is(Ridge, features=list(frame)[at : at + 5]) for n, at in (("new", 0), ("old", 5))
    }
    keys = {"task": "regression", "metric": "mae", "candidates": pair}
    keys |= {"compare": {"baseline": "old", "resamples": RESAMPLES}}
    if not in_folds:
        return Study(protocol(rng, **keys), frame).compare("new").verdict == "pass"
    return (
        judge_gain(Study(protocol(rng, **keys, split=NO_HOLDOUT), frame).nested_gain("new"), 0)[0]
        == "pass"
    )


# Each design, the one that it is set beside, and the true gain at which power is measured.
Trial = Callable[[np.random.Generator, float], bool]
DESIGNS: dict[str, dict[str, tuple[Trial, Trial | None, float]]] = {
    "looks": {f"{n} looks": (partial(looks, n), partial(looks, 1), 0.08) for n in (2, 5)},
    "folds": {
        f"Folds, {n:,} rows": (partial(folds, n, True), partial(folds, n, False), gain)
        for n, gain in ((100, 0.6), (300, 0.3), (1000, 0.16))
    },
    "sites": {
        f"{n} sites that {said}": (partial(sites, n, spread), None, 0.1)
        for n in (3, 6, 15)
        for said, spread in (("are alike", 0.0), ("differ", 0.08))
    },
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(DESIGNS))
    parser.add_argument("--runs", type=int, default=2000)
    args = parser.parse_args()
    print("| Design | False passes | Power | Power of one holdout |\n|---|--:|--:|--:|")
    for name, (trial, plain, gain) in (e for kind in args.kinds for e in DESIGNS[kind].items()):
        cells = [
            (trial, 0.0, args.runs),
            (trial, gain, args.runs // 5),
            (plain, gain, args.runs // 5),
        ]
        rng = generator(0, "designs", name)
        shares = (f"{np.mean([e(rng, g) for _ in range(n)]):.1%}" if e else "" for e, g, n in cells)
        print(f"| {name} | {' | '.join(shares)} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
