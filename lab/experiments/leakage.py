"""Three ways in which a validation row leaks into training."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure as Picture
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from heldonce.core.arrays import Floats, Integers
from lab.data import Rows, labelled, table
from lab.driver import NO_HOLDOUT, Study, as_is, protocol
from lab.figures import Measured, Results, Target, near_truth, published, repeated
from lab.layout import HELDONCE, SHORTCUT, TRUTH, dots, tabled

TITLE = "Leakage"
SAMPLES, NOISE, KEPT = 50, 5000, 100
PATIENTS, VISITS, NEW_PATIENTS, TREES = 60, 10, 2000, 50
STEPS, FRESH_STEPS, SHORT, LONG = 2000, 20_000, 20, 60
FOLDS, MANY_FOLDS = 5, 50
WANDERING, SLOPES, NEXT_STEPS = "wandering slopes", 5, 200
ONCE = {"repeats": 1}
# Each case's metric, and the published method that does not leak.
CASES = {
    "selection": ("error", "inside the folds"),
    "patients": ("AUC", "grouped"),
    f"windows of {SHORT}": ("R²", "purged"),
    f"windows of {LONG}": ("R²", "purged"),
}
PUBLISHED = published(
    50,
    {
        "selection: shortcut": "0.013",
        "selection: inside the folds": "0.487",
        "patients: shortcut": "0.73",
        "patients: grouped": "0.66",
        "patients: truth": "0.68",
        "windows of 20: shortcut": "0.02",
        "windows of 20: contiguous": "-0.22",
        "windows of 20: purged": "-0.22",
        "windows of 20: truth": "-0.20",
    },
) | published(
    20,
    {
        "windows of 60: contiguous": "-0.195",
        "windows of 60: purged": "-0.269",
        "windows of 60: truth": "-0.229",
    },
)


def named(case: str, found: dict[str, Any]) -> dict[str, Any]:
    return {f"{case}: {name}": value for name, value in found.items()}


def selection(rng: np.random.Generator, features: int) -> dict[str, Any]:
    x, y = rng.standard_normal((SAMPLES, features)), np.arange(SAMPLES) % 2
    folds, nearest = StratifiedKFold(FOLDS), KNeighborsClassifier(1)
    # As an array, since checking a frame of so many columns takes longer than the fit.
    recipe = make_pipeline(FunctionTransformer(np.asarray), SelectKBest(k=KEPT), nearest)
    spec = protocol(rng, split=NO_HOLDOUT, cv=ONCE, candidates={"nearest": as_is(recipe)})
    leaked = cross_val_predict(nearest, SelectKBest(k=KEPT).fit_transform(x, y), y, cv=folds)
    found = {
        "shortcut": np.mean(leaked != y),
        "inside the folds": np.mean(cross_val_predict(recipe, x, y, cv=folds) != y),
        "heldonce": Study(spec, table(x, y=y)).nested("nearest").estimate,
        # The labels are independent of the features, so any model is wrong half the time.
        "truth": 0.5,
    }
    return named("selection", found)


def visits(rng: np.random.Generator, count: int) -> tuple[Rows, Integers]:
    patient = np.repeat(np.arange(count), VISITS)
    x = rng.standard_normal((count, 10))[patient] + rng.standard_normal((len(patient), 10))
    return labelled(rng, x, x[:, 0] + rng.normal(0, 2, count)[patient]), patient


def patients(rng: np.random.Generator, trees: int) -> dict[str, Any]:
    (rows, patient), (fresh, _) = visits(rng, PATIENTS), visits(rng, NEW_PATIENTS)
    forest = ExtraTreesClassifier(trees, min_samples_leaf=2, random_state=0)

    def pooled(folds: Any) -> float:
        p = cross_val_predict(forest, rows.x, rows.y, cv=folds, method="predict_proba")
        return float(roc_auc_score(rows.y, p[:, 1]))

    spec = protocol(
        rng,
        metric="roc_auc",
        columns={"group": "patient"},
        split=NO_HOLDOUT,
        cv=ONCE,
        candidates={"forest": as_is(forest)},
    )
    study = Study(spec, rows.frame(patient=patient))
    found = {
        "shortcut": pooled(StratifiedKFold(FOLDS, shuffle=True, random_state=0)),
        "grouped": pooled(GroupKFold(FOLDS).split(rows.x, groups=patient)),
        "heldonce": study.nested("forest").estimate,
        "truth": roc_auc_score(fresh.y, study.model("forest").predict_proba(table(fresh.x))[:, 1]),
    }
    return named("patients", found)


def returns(rng: np.random.Generator, steps: int, horizon: int) -> tuple[Floats, Floats]:
    spans = sliding_window_view(rng.standard_normal(steps + LONG + horizon - 1), LONG + horizon)
    past, future = spans[:, :LONG], spans[:, LONG:]
    return np.column_stack([past[:, -SHORT:].mean(axis=1), past.mean(axis=1)]), future.sum(axis=1)


def purged_folds(count: int, before: int, after: int) -> list[tuple[Integers, Integers]]:
    return [
        (train[(train < test[0] - before) | (train > test[-1] + after)], test)
        for train, test in KFold(count).split(np.arange(STEPS))
    ]


def by_time(rng: np.random.Generator, x: Floats, y: Floats, model: Any, delay: int) -> Study:
    spec = protocol(
        rng,
        task="regression",
        metric="r2",
        also="rmse",
        columns={"time": "step", "label_delay": delay},
        split=NO_HOLDOUT,
        candidates={"model": as_is(model)},
    )
    return Study(spec, table(x, y=y, step=np.arange(STEPS)))


def windows(rng: np.random.Generator, horizon: int, folds: int) -> dict[str, Any]:
    """`folds` is for the published methods. heldonce keeps its default."""
    (x, y), (fresh_x, fresh_y) = returns(rng, STEPS, horizon), returns(rng, FRESH_STEPS, horizon)
    nearest = KNeighborsRegressor(10)
    study = by_time(rng, x, y, nearest, horizon)
    splits = {
        "shortcut": KFold(FOLDS, shuffle=True, random_state=0),
        "contiguous": KFold(folds),
        "purged": purged_folds(folds, horizon, max(horizon, LONG)),
    }
    found = {
        name: r2_score(y, cross_val_predict(nearest, x, y, cv=each))
        for name, each in splits.items()
    } | {
        "heldonce": study.nested("model").estimate,
        "truth": r2_score(fresh_y, study.model("model").predict(table(fresh_x))),
    }
    # Overlapping fresh rows repeat each other, so every fifth loses little.
    of_folds = [
        r2_score(fresh_y[::5], nearest.fit(x[fold.train], y[fold.train]).predict(fresh_x[::5]))
        for fold in study.folds
    ]
    found |= {
        "truth of the folds": np.mean(of_folds),
        "rows of the folds": np.mean([len(fold.train) for fold in study.folds]),
    }
    return named(f"windows of {horizon}", found)


def wandering(rng: np.random.Generator) -> dict[str, Any]:
    """Each slope takes a random walk, by one standard deviation over the series."""
    steps, x = rng.standard_normal((2, STEPS + NEXT_STEPS, SLOPES))
    y = np.sum(x * steps.cumsum(axis=0), axis=1) / np.sqrt(STEPS) + rng.standard_normal(len(x))
    (x, next_x), (y, next_y) = np.split(x, [STEPS]), np.split(y, [STEPS])
    study = by_time(rng, x, y, LinearRegression(), SHORT)
    purged = cross_val_predict(LinearRegression(), x, y, cv=purged_folds(FOLDS, SHORT, LONG))
    found = {
        "purged": root_mean_squared_error(y, purged),
        "heldonce": study.nested("model", "rmse").estimate,
        "truth": root_mean_squared_error(next_y, study.model("model").predict(table(next_x))),
    }
    return named(WANDERING, found)


def run(quick: bool = False) -> Measured:
    return (
        repeated(selection, *((2, 500) if quick else (20, NOISE)))
        | repeated(patients, *((2, 10) if quick else (30, TREES)))
        | repeated(windows, 2 if quick else 50, SHORT, FOLDS)
        | repeated(windows, 1 if quick else 40, LONG, FOLDS if quick else MANY_FOLDS)
        | repeated(wandering, 5 if quick else 200)
    )


def targets(r: Results) -> list[Target]:
    return [
        near_truth(
            f"{case} ({metric})",
            r[f"{case}: heldonce"] - r[f"{case}: truth"],
            r[f"{case}: shortcut"] - r[f"{case}: truth"],
        )
        for case, (metric, _) in CASES.items()
    ]


def text(r: Results) -> list[str]:
    rows = [
        (
            f"{case} ({metric})",
            r[f"{case}: truth"].runs,
            *(r[f"{case}: {each}"] for each in ("shortcut", "heldonce", "truth")),
        )
        for case, (metric, _) in CASES.items()
    ]
    return [
        "Each simulated case lets validation rows leak into training. In *selection*, the shortcut "
        f"picks the best {KEPT} of {NOISE:,} noise features for {SAMPLES} rows before it "
        f"cross-validates. In *patients*, it shuffles the rows of {PATIENTS} patients who have "
        f"{VISITS} rows each. In *windows*, it shuffles {STEPS:,} steps of white noise whose "
        f"target is the sum of the next {SHORT} or {LONG} steps. heldonce gets the selection as "
        "part of the candidate, and is told the `group`, or the `time` and `label_delay`.",
        tabled(["Case", "Runs", "Shortcut", "heldonce", "Truth"], rows),
        *_in_time(r),
    ]


def _in_time(r: Results) -> list[str]:
    cases = [f"windows of {horizon}" for horizon in (SHORT, LONG)]

    def gaps(name: str) -> str:
        return " and ".join(f"{r[f'{case}: {name}'] - r[f'{case}: truth']:+.3f}" for case in cases)

    truth = r[f"{WANDERING}: truth"]
    return [
        f"**Folds by time are pessimistic.** In the two window cases, heldonce is off by "
        f"{gaps('heldonce')}. Its folds train only on earlier rows, "
        f"{r[f'{cases[0]}: rows of the folds'].mean:,.0f} on average where the final model has "
        f"{STEPS:,}, and that explains {gaps('truth of the folds')}. These folds were designed "
        "with this experiment in view, so it is no independent test of them.",
        "*Purged* folds also train on later rows, beyond a gap. Here they are off by "
        f"{gaps('purged')}. heldonce does not use them, because they flatter a model more once "
        f"the process changes. In {truth.runs} runs of a simulated series whose slopes wander, "
        f"the RMSE over the next {NEXT_STEPS} steps is {truth}. Purged folds are off by "
        f"{r[f'{WANDERING}: purged'] - truth:+.3f}, and heldonce by "
        f"{r[f'{WANDERING}: heldonce'] - truth:+.3f}.",
    ]


def draw(r: Results, picture: Picture) -> None:
    groups = [[case for case in CASES if CASES[case][0] == each] for each in ("error", "AUC", "R²")]
    for axes, cases in zip(picture.subplots(1, 3), groups, strict=True):
        series = {
            name: (colour, [r[f"{case}: {name.lower()}"] for case in cases])
            for name, colour in (("Shortcut", SHORTCUT), ("heldonce", HELDONCE), ("Truth", TRUTH))
        }
        dots(axes, cases, series, CASES[cases[0]][0])
