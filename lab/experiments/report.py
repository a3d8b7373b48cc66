"""One whole `heldonce.evaluate` on German credit, beside a report of bare figures."""

import tempfile
from contextlib import chdir
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure as Picture
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_predict, train_test_split

import heldonce
from lab.data import absent, german_credit
from lab.driver import Study
from lab.experiments.imbalance import COSTS, MISS, cost
from lab.figures import SEED, Measured, Results, published, repeated
from lab.layout import HELDONCE, SHORTCUT

TITLE = "The whole report on German credit"
SETTINGS = ("MLFLOW_", "PREFECT_", "HELDONCE_")
HOLDOUT, TREES, LEAF = 0.2, 500, 3
CANDIDATES = {
    "logistic": {"estimator": "sklearn.linear_model.LogisticRegression"},
    "forest": {
        "estimator": "sklearn.ensemble.RandomForestClassifier",
        "params": {"n_estimators": TREES, "min_samples_leaf": LEAF},
    },
    "boosting": {
        "estimator": "sklearn.ensemble.HistGradientBoostingClassifier",
        "params": {"max_iter": 200, "learning_rate": 0.05},
    },
}
MODELS, BASELINE = (*CANDIDATES, "naive"), "logistic"
ENDS = ("estimate", "low", "high")
VERDICTS = ("pass", "fail", "inconclusive", "insufficient_data")
PUBLISHED = published(1, {"forest: cost in CV": "0.515", "forest: cost on the holdout": "0.550"})


def credit_protocol(candidates: dict[str, Any], **keys: Any) -> heldonce.Protocol:
    return heldonce.Protocol(
        task="classification",
        target="y",
        metric="log_loss",
        also="expected_cost",
        costs=COSTS,
        cv={"repeats": 1},
        seed=SEED,
        candidates=candidates,
        **keys,
    )


def bare_figures(rng: np.random.Generator, frame: pd.DataFrame, trees: int) -> dict[str, Any]:
    seed, x = int(rng.integers(2**31)), pd.get_dummies(frame.drop(columns="y")).to_numpy(float)
    train_x, test_x, train_y, test_y = train_test_split(
        x, frame.y.to_numpy(), test_size=HOLDOUT, stratify=frame.y, random_state=seed
    )
    forest = RandomForestClassifier(trees, min_samples_leaf=LEAF, random_state=seed)
    folds = StratifiedKFold(shuffle=True, random_state=seed)
    in_cv = cross_val_predict(forest, train_x, train_y, cv=folds, method="predict_proba")
    held = forest.fit(train_x, train_y).predict_proba(test_x)
    return {
        "forest: cost in CV": cost(train_y, in_cv[:, 1] > 1 / (1 + MISS)),
        "forest: cost on the holdout": cost(test_y, held[:, 1] > 1 / (1 + MISS)),
    }


def evaluated(frame: pd.DataFrame) -> Measured:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        spec = credit_protocol(CANDIDATES, compare={"baseline": BASELINE})
        parts = heldonce.evaluate(spec, data=frame, workers=1).to_dict()
    [gain] = parts["comparisons"]
    found = {
        "challenger": MODELS.index(parts["challenger"]),
        "verdict": VERDICTS.index(parts["verdict"]),
        "gain: estimate": gain["gain"],
        "gain: low": gain["low"],
        "gain: high": gain["high"],
        "detectable gain": parts["power"]["detectable_gain"],
    }
    rows = [row | {"set": "development"} for row in parts["leaderboard"]] + parts["scores"]
    for row in rows:
        found |= {f"{row['model']}, {row['set']} {row['metric']}: {end}": row[end] for end in ENDS}
    # The other experiments speak for heldonce only if their driver does what the product does.
    study = Study(credit_protocol({BASELINE: CANDIDATES[BASELINE]}), frame)
    found["driver's gap"] = max(
        abs(getattr(interval, end) - found[f"{BASELINE}, {where} log_loss: {end}"])
        for where, interval in (
            ("development", study.nested(BASELINE)),
            ("holdout", study.score(BASELINE)),
        )
        for end in ENDS
    )
    return {name: [float(value)] for name, value in found.items()}


def run() -> Measured:
    frame = german_credit()
    return {} if frame is None else evaluated(frame) | repeated(bare_figures, 6, frame, TREES)


def _interval(r: Results, name: str) -> str:
    return "{:.3f} [{:.3f}, {:.3f}]".format(*(r[f"{name}: {end}"].mean for end in ENDS))


def text(r: Results) -> list[str]:
    if "verdict" not in r:
        return [absent("german_credit.csv")]
    in_cv, held = r["forest: cost in CV"], r["forest: cost on the holdout"]
    challenger, verdict = MODELS[int(r["challenger"].mean)], VERDICTS[int(r["verdict"].mean)]
    return [
        f"`heldonce.evaluate` runs once on the German credit data, with a holdout of "
        f"{HOLDOUT:.0%}. A bad loan costs {MISS}, and a refused good one costs 1. This data is "
        "real, so the truth is unknown. Brackets and blue bars are heldonce's intervals.",
        f"The challenger is the {challenger}. Its gain in log loss over the {BASELINE} model is "
        f"{_interval(r, 'gain')}, so the verdict is `{verdict}`. Before the look, heldonce put the "
        f"gain that this holdout could detect at {r['detectable gain']}.",
        "The shortcut quotes the forest's cost without an interval. Over "
        f"{held.runs} random splits, that is {in_cv} in CV and {held} on the holdout. heldonce "
        f"reports {_interval(r, 'forest, holdout expected_cost')} for its own holdout, which "
        "shows how uncertain one such figure is.",
        "The other experiments call heldonce's splitting, tuning and interval code directly. For "
        f"the {BASELINE} model, that route differs from this run by "
        f"""{r["driver's gap"]:.1g} in log loss and its intervals.""",
    ]


def draw(r: Results, picture: Picture) -> None:
    panels = {"CV log loss": "development log_loss", "Holdout cost": "holdout expected_cost"}
    for axes, (label, column) in zip(picture.subplots(1, 2), panels.items(), strict=True):
        names = [name for name in MODELS if f"{name}, {column}: estimate" in r]
        middle, low, high = (
            np.array([r[f"{name}, {column}: {end}"].mean for name in names]) for end in ENDS
        )
        reach = [middle - low, high - middle]
        axes.errorbar(middle, names, xerr=reach, fmt="o", color=HELDONCE, label="heldonce")
        axes.set(xlabel=label, ylim=(len(names) - 0.5, -0.5))
    if "forest" in names:
        held = r["forest: cost on the holdout"].values
        below = np.full(len(held), names.index("forest") + 0.2)
        axes.plot(held, below, "s", color=SHORTCUT, label="Shortcut: one figure for each split")
