"""`heldonce develop` beside scikit-learn's nested CV, as whole processes on two cores.

Both get the same outer and inner folds, and a grid fails unless their predictions are identical.
In a random search each draws its own settings, so both scores are shown.
"""

import json
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
from ruamel.yaml import YAML
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline

from benchmarks.nested_cv_peer import KnownFolds
from heldonce.api.running import request_of
from heldonce.core.arrays import generator
from heldonce.core.fitting.search import _options
from heldonce.core.preprocessing import preprocessor_for
from heldonce.core.splitting.folds import Folding, outer_folds
from heldonce.study.plan.candidates import prepare_candidates
from heldonce.study.study import read_study

OUTER, INNER = 5, 3
FOREST = "sklearn.ensemble.RandomForestClassifier"
SIZES = [100, 200, 300]
LEAVES = {"n_estimators": SIZES, "min_samples_leaf": [1, 5]}
# The rows are chosen so that scikit-learn takes about a minute.
WORK = {
    "forest": (3000, {"estimator": FOREST, "search": LEAVES}),
    "extra-trees": (6000, {"estimator": "sklearn.ensemble.ExtraTreesClassifier", "search": LEAVES}),
    "lightgbm": (
        25_000,
        {
            "estimator": "lightgbm.LGBMClassifier",
            "params": {"verbose": -1, "n_jobs": 1},
            "search": {"n_estimators": SIZES, "num_leaves": [31, 63]},
        },
    ),
    "random-search": (
        3000,
        {
            "estimator": "lightgbm.LGBMClassifier",
            "params": {"verbose": -1, "n_jobs": 1},
            "search": {
                "n_estimators": {"int_uniform": [20, 300]},
                "num_leaves": {"int_uniform": [4, 31]},
                "learning_rate": {"log_uniform": [0.01, 0.3]},
            },
            "trials": 50,
        },
    ),
    "nothing-to-share": (
        6000,
        {"estimator": FOREST, "search": {"min_samples_leaf": [1, 2, 5, 10, 20, 50]}},
    ),
}


def mixed_table(rows: int) -> pd.DataFrame:
    """Simulated: 14 numbers with blanks, and 6 categories."""
    rng = np.random.default_rng(0)
    x, codes = rng.normal(size=(14, rows)).round(6), rng.integers(5, size=(6, rows))
    signal = x[0] + x[1] * x[2] + (codes[0] == 1) + rng.logistic(size=rows)
    x[rng.random(x.shape) < 0.03] = np.nan
    numbers = {f"number_{n}": each for n, each in enumerate(x)}
    texts = {f"text_{n}": np.array(list("abcde"))[each] for n, each in enumerate(codes)}
    return pd.DataFrame(numbers | texts | {"y": (signal > 0).astype(int)})


def write_study(folder: Path, rows: int, candidate: dict) -> None:
    mixed_table(rows).to_csv(folder / "data.csv", index=False)
    seeded = candidate | {"params": {"random_state": 0} | candidate.get("params", {})}
    keys = {
        "version": 1,
        "data": "data.csv",
        "task": "classification",
        "target": "y",
        "metric": "log_loss",
        "split": {"holdout": 0},
        "cv": {"outer": OUTER, "inner": INNER, "repeats": 1},
        "candidates": {"m": seeded},
    }
    YAML().dump(keys, folder / "study.yaml")


def write_peer(folder: Path) -> np.ndarray:
    """Save the same study for scikit-learn, and return the order in which it gets the rows."""
    study = read_study(request_of(folder / "study.yaml"))
    sample, recipe = study.data.sample, prepare_candidates(study, record=False).recipes["m"]
    table = pd.read_csv(folder / "data.csv")
    frame = table[list(recipe.features)].iloc[study.data.rows].reset_index(drop=True)
    folds, by_rows = outer_folds(study.protocol, sample, Folding()), {}
    for fold in folds:
        seed = int(generator(0, "fit", (fold.repeat, fold.number)).integers(2**31))
        inner = Folding(seed=seed).folds(sample.take(fold.train), INNER, "inner")
        by_rows[tuple(fold.train)] = [(each.train, each.validation) for each in inner]
    steps = Pipeline([("prepare", preprocessor_for(frame)), ("model", recipe.build({}, 0))])
    grid = {f"model__{name}": each for name, each in recipe.candidate.search.items()}
    keys = {"cv": KnownFolds(by_rows), "scoring": "neg_log_loss", "n_jobs": 2}
    search = GridSearchCV(steps, grid, **keys)
    if trials := recipe.candidate.trials:
        ranges = {name: _options(each, ()) for name, each in grid.items()}
        search = RandomizedSearchCV(steps, ranges, n_iter=trials, random_state=0, **keys)
    outer = [(fold.train, fold.validation) for fold in folds]
    (folder / "peer.pickle").write_bytes(pickle.dumps((search, frame, sample.y, outer)))
    return study.data.rows


def timed(*words: object) -> tuple[float, bytes]:
    start = perf_counter()
    output = subprocess.check_output([sys.executable, "-m", *map(str, words)])
    return perf_counter() - start, output


def main(names: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        develop = ("heldonce", "develop", folder / "study.yaml", "--json")
        for rows in (200, 300):  # the first run creates the store
            write_study(folder, rows, {"estimator": "sklearn.linear_model.LogisticRegression"})
            start_up = timed(*develop)[0]
        print(f"Start-up: {start_up:.1f} s", flush=True)
        for name in names:
            write_study(folder, *WORK[name])
            order = write_peer(folder)
            ours, output = timed(*develop)
            peer = timed("benchmarks.nested_cv_peer", folder)[0]
            found = pd.read_parquet(json.loads(output)["artifacts"]["cv_predictions"])
            found = found.set_index("row")["m.probability.1"][order]
            theirs, y = np.load(folder / "peer.npy"), mixed_table(WORK[name][0]).y[order]
            if "trials" in WORK[name][1]:
                print(f"Log loss: {log_loss(y, found):.4f}, scikit-learn {log_loss(y, theirs):.4f}")
            else:
                assert np.array_equal(found, theirs), name
            print(f"{name}: {ours:.1f} s, scikit-learn {peer:.1f}, {peer / ours:.2f}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or list(WORK))
