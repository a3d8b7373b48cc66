"""Nested CV beside scikit-learn's, on the same folds and cores, with predictions compared."""

import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter, process_time

import numpy as np
import pandas as pd
from ruamel.yaml import YAML
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_limits

from heldonce import Protocol
from heldonce.core.arrays import generator
from heldonce.core.dataset import build_dataset, reading_of
from heldonce.core.fitting.recipes import recipe_for
from heldonce.core.fitting.tuning import Job, fit
from heldonce.core.fitting.workbench import Workbench
from heldonce.core.metrics import metric_for
from heldonce.core.preprocessing import preprocessor_for
from heldonce.core.splitting.folds import Folding, outer_folds
from heldonce.core.tables.cells import tidy

ROWS = 2000
SHARING = {
    "logistic": {
        "estimator": "sklearn.linear_model.LogisticRegression",
        "params": {"max_iter": 1000},
        "search": {"C": [0.001, 0.01, 0.1, 1, 10, 100]},
    },
    "forest": {
        "estimator": "sklearn.ensemble.RandomForestClassifier",
        "params": {"random_state": 0},
        "search": {"n_estimators": [50, 100, 150], "min_samples_leaf": [1, 5]},
    },
    "boosting": {
        "estimator": "sklearn.ensemble.HistGradientBoostingClassifier",
        "params": {"random_state": 0},
        "search": {"max_iter": [50, 100, 150], "learning_rate": [0.03, 0.1]},
    },
}
NOTHING_TO_SHARE = {
    "forest": {
        "estimator": "sklearn.ensemble.RandomForestClassifier",
        "params": {"random_state": 0, "n_estimators": 50},
        "search": {"min_samples_leaf": [1, 2, 5, 10, 20, 50]},
        "features": [f"number_{n}" for n in range(14)],
        "preprocess": False,
    }
}


def mixed_table() -> pd.DataFrame:
    """Simulated: 14 numbers with blanks, and 6 categories."""
    rng = np.random.default_rng(0)
    x, codes = rng.normal(size=(14, ROWS)), rng.integers(5, size=(6, ROWS))
    signal = x[0] + x[1] * x[2] + (codes[0] == 1) + rng.logistic(size=ROWS)
    x[rng.random(x.shape) < 0.03] = np.nan
    numbers = {f"number_{n}": each for n, each in enumerate(x)}
    texts = {f"text_{n}": np.array(list("abcde"))[each] for n, each in enumerate(codes)}
    return pd.DataFrame(numbers | texts | {"y": (signal > 0).astype(int)})


def keys(candidates: dict) -> dict:
    return {
        "version": 1,
        "data": "data.csv",
        "task": "classification",
        "target": "y",
        "metric": "log_loss",
        "split": {"holdout": 0},
        "cv": {"outer": 3, "inner": 3, "repeats": 1},
        "candidates": candidates,
    }


class Workload:
    def __init__(self, candidates: dict) -> None:
        spec = Protocol(**keys(candidates))
        table = tidy(mixed_table(), reading_of(spec))
        data = build_dataset(spec, table)
        metric, problem = metric_for(spec.metric, spec.task), data.sample.problem
        self.bench = Workbench(data.frame, table.columns, data.sample, metric, Folding(), 3)
        self.folds = outer_folds(spec, data.sample, Folding())
        self.recipes = tuple(
            recipe_for(name, each, data.features, problem, metric, 0)
            for name, each in spec.candidates.items()
        )

    def ours(self) -> np.ndarray:
        found = np.empty((len(self.recipes), ROWS))
        for fold in self.folds:
            for at, each in enumerate(fit(self.bench, Job(self.recipes, fold)).values()):
                found[at, fold.validation] = each.prediction.probabilities[:, 1]
        return found

    def peer(self, cores: int | None = None) -> np.ndarray:
        inner, found = OurInnerFolds(self), []
        outer = [(fold.train, fold.validation) for fold in self.folds]
        for recipe in self.recipes:
            frame = self.bench.frame[list(recipe.features)]
            prepare = preprocessor_for(frame) if recipe.candidate.preprocess else "passthrough"
            steps = Pipeline([("prepare", prepare), ("model", recipe.build({}, 0))])
            grid = {f"model__{name}": each for name, each in recipe.candidate.search.items()}
            search = GridSearchCV(steps, grid, cv=inner, scoring="neg_log_loss")
            y = self.bench.sample.y
            both = cross_val_predict(
                search, frame, y, cv=outer, method="predict_proba", n_jobs=cores
            )
            found.append(both[:, 1])
        return np.array(found)


class OurInnerFolds:
    """A splitter that knows each outer training set by its rows."""

    def __init__(self, work: Workload) -> None:
        self.by_rows = {}
        for fold in work.folds:
            seed = int(generator(0, "fit", (fold.repeat, fold.number)).integers(2**31))
            inner = Folding(seed=seed).folds(work.bench.sample.take(fold.train), 3, "inner")
            self.by_rows[tuple(fold.train)] = [(each.train, each.validation) for each in inner]

    def get_n_splits(self, *_: object, **__: object) -> int:
        return 3

    def split(self, frame: pd.DataFrame, *_: object, **__: object) -> list:
        return self.by_rows[tuple(frame.index)]


def engines(title: str, candidates: dict, repeats: int) -> None:
    work, rounds = Workload(candidates), []
    with threadpool_limits(1):
        for _ in range(repeats):
            start, ours, middle, peer = process_time(), work.ours(), process_time(), work.peer()
            rounds.append((middle - start, process_time() - middle))
            assert np.array_equal(ours, peer), np.abs(ours - peer).max()
    ours, peer = np.median(rounds, axis=0)
    ratios = sorted(round(theirs / mine, 2) for mine, theirs in rounds)
    print(f"{title}: {ours:.1f} CPU s, scikit-learn {peer:.1f}, ratios {ratios}", flush=True)


def wall(*words: object, cwd: Path) -> float:
    start = perf_counter()
    subprocess.run(list(map(str, words)), cwd=cwd, check=True, stdout=subprocess.DEVNULL)
    return perf_counter() - start


def commands() -> None:
    """Whole processes on two cores, on a store that exists and holds none of these fits."""
    command = Path(sys.executable).with_name("heldonce")
    with tempfile.TemporaryDirectory() as scratch:
        folder, seconds = Path(scratch), {}
        mixed_table().to_csv(folder / "data.csv", index=False)
        eight = {"cv": {"outer": 8, "inner": 3, "repeats": 1}}
        runs = {
            "to create the store": ({"m": {"estimator": "sklearn.dummy.DummyClassifier"}}, {}, 1),
            "two workers": (SHARING, {}, 2),
            "eight outer folds, one worker": (SHARING, {"seed": 1} | eight, 1),
            "eight outer folds, two workers": (SHARING, {"seed": 2} | eight, 2),
        }
        for title, (candidates, changes, workers) in runs.items():
            YAML().dump(keys(candidates) | changes, folder / "study.yaml")
            seconds[title] = wall(
                command, "develop", "study.yaml", "--workers", workers, cwd=folder
            )
    root = Path(__file__).parent.parent
    seconds["scikit-learn, two jobs"] = wall(sys.executable, "-m", __spec__.name, "peer", cwd=root)
    for title, each in seconds.items():
        print(f"Whole command, {title}: {each:.1f} s")


if __name__ == "__main__":
    wanted = sys.argv[1:] or ["sharing", "nothing", "commands"]
    if "peer" in wanted:
        Workload(SHARING).peer(2)
    if "sharing" in wanted:
        engines("Three candidates", SHARING, 3)
    if "nothing" in wanted:
        engines("Nothing to share", NOTHING_TO_SHARE, 7)
    if "commands" in wanted:
        commands()
