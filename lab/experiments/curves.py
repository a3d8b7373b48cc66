"""Learning and validation curves, beside the true error at each point."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure as Picture
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from heldonce.core.fitting.curves import Point, learning_points, validation_points
from heldonce.core.fitting.out_of_fold import OutOfFold
from heldonce.core.fitting.tuning import Job, fit
from lab.data import Rows, labelled
from lab.driver import NO_HOLDOUT, Study, as_is, protocol
from lab.figures import Measured, Results, published, repeated
from lab.layout import HELDONCE, SHORTCUT, TRUTH, lines, tabled
from lab.logistic import Logistic

TITLE = "Learning and validation curves"
FRESH, SIZES = 5000, [50 * 2**doublings for doublings in range(7)]
# heldonce halves a fold's training rows three times, so two tables span the sizes.
TABLES = (500, 4000)
TREE_ROWS, DEPTHS, PUBLISHED_DEPTH = 400, range(1, 16), 4
LEARNERS = {
    "logistic": as_is(Logistic),
    "1-NN": as_is(KNeighborsClassifier, params={"n_neighbors": 1}),
    "15-NN": as_is(KNeighborsClassifier, params={"n_neighbors": 15}),
}
KINDS = {"Shortcut: training error": "shortcut", "heldonce": "heldonce", "Truth": "truth"}
PUBLISHED = published(1, {"Bayes error": "11.6%"}) | published(
    10,
    {
        "logistic at 3200: truth": "50%",
        "1-NN at 50: truth": "36%",
        "1-NN at 3200: truth": "24%",
    },
)


def ring(rng: np.random.Generator, rows: int) -> Rows:
    x = rng.standard_normal((rows, 6))
    return labelled(rng, x, 3 * (x[:, 0] ** 2 + x[:, 1] ** 2 - 1.4))


def scored(study: Study, point: Point) -> dict[str, Any]:
    """As `diagnostics.curves` draws a point."""
    fits = [
        fit(study.bench, Job((recipe,), fold, scores_training=True))[recipe.name]
        for recipe, fold in zip(point.recipes, point.folds, strict=True)
    ]
    predictions: Any = {"point": [each.prediction for each in fits]}
    predicted = OutOfFold(study.bench.sample, point.folds, predictions)
    return {
        "shortcut": np.mean([each.training_score for each in fits]),
        "heldonce": predicted.score(study.metric(), "point", 0.95).estimate,
    }


def learning(rng: np.random.Generator, fresh_rows: int) -> dict[str, Any]:
    fresh = ring(rng, fresh_rows)
    found = {"Bayes error": fresh.error(fresh.chance > 0.5)}
    for rows in TABLES:
        spec = protocol(rng, split=NO_HOLDOUT, cv={"repeats": 1}, candidates=LEARNERS)
        study = Study(spec, ring(rng, rows).frame())
        bench, folds = study.bench, study.folds
        x, y = bench.frame.to_numpy(), bench.sample.y
        for name, recipe in study.recipes.items():
            for point in learning_points(
                recipe, [0] * len(folds), folds, bench.sample, bench.folding
            ):
                size, train = min(SIZES, key=lambda n: abs(n - point.value)), point.folds[0].train
                model = recipe.build({}, 0).fit(x[train], y[train])
                values = scored(study, point) | {"truth": fresh.error(model.predict(fresh.x))}
                found |= {f"{name} at {size}: {kind}": each for kind, each in values.items()}
    return found


def depths(rng: np.random.Generator) -> dict[str, Any]:
    rows, fresh = ring(rng, TREE_ROWS), ring(rng, FRESH)
    tree = as_is(DecisionTreeClassifier, search={"max_depth": list(DEPTHS)})
    spec = protocol(rng, split=NO_HOLDOUT, cv={"repeats": 1}, candidates={"tree": tree})
    study, found = Study(spec, rows.frame()), {}
    recipe, final = study.recipes["tree"], study.final["tree"]
    for setting, inner in zip(recipe.settings, final.inner_scores, strict=True):
        model, at = recipe.build(setting, 0).fit(rows.x, rows.y), f"depth {setting['max_depth']}"
        found[f"{at}: shortcut"] = np.mean(model.predict(rows.x) != rows.y)
        found[f"{at}: heldonce"] = inner
        found[f"{at}: truth"] = fresh.error(model.predict(fresh.x))
    chosen = [each["tree"].best for each in study.outer]
    drawn = [each.value for each in validation_points(recipe, chosen, study.folds)["max_depth"]]
    commonest = max(chosen, key=chosen.count)
    by_training = min(DEPTHS, key=lambda depth: found[f"depth {depth}: shortcut"])
    return found | {
        "tree: shortcut's choice": found[f"depth {by_training}: truth"],
        "tree: heldonce's choice": found[f"depth {DEPTHS[final.best]}: truth"],
        "tree: nested": study.nested("tree").estimate,
        "tree: choice is drawn": DEPTHS[commonest] in drawn,
    }


def run(quick: bool = False) -> Measured:
    found = repeated(learning, *((1, 500) if quick else (10, FRESH)))
    return found | repeated(depths, 1 if quick else 20)


def best_depth(r: Results, kind: str) -> int:
    return min(DEPTHS, key=lambda depth: r[f"depth {depth}: {kind}"].mean)


def text(r: Results) -> list[str]:
    rows = [
        (
            f"{name}, {size:,} rows",
            *(f"{r[f'{name} at {size}: {kind}']:.1%}" for kind in KINDS.values()),
        )
        for name in LEARNERS
        for size in (SIZES[0], SIZES[-1])
    ]
    shortcut, ours, truth = (best_depth(r, kind) for kind in KINDS.values())
    chosen = r["tree: heldonce's choice"]
    depth = f"**Does not reproduce:** the published best depth of {PUBLISHED_DEPTH}."
    return [
        "The simulated classes form a ring that no line separates, and the least possible error "
        f"is {r['Bayes error']:.1%}. A logistic regression and two nearest-neighbour (NN) models "
        f"learn it, in {r['Bayes error'].runs} runs. The shortcut reads the training error.",
        tabled(["Learner", "Shortcut", "heldonce", "Truth"], rows),
        f"For a tree on {TREE_ROWS} rows, over {chosen.runs} runs, the best depth is {shortcut} by "
        f"training error, {ours} by heldonce's inner folds and {truth} in truth. The tree that "
        f"heldonce tunes has a true error of {chosen:.1%}, and is reported at "
        f"{r['tree: nested']:.1%}.",
        *([] if ours == truth == PUBLISHED_DEPTH else [depth]),
    ]


def draw(r: Results, picture: Picture) -> None:
    def series(points: Sequence[str]) -> Any:
        return {
            name: (colour, [r[f"{point}: {kind}"] for point in points])
            for (name, kind), colour in zip(KINDS.items(), (SHORTCUT, HELDONCE, TRUTH), strict=True)
        }

    *panels, last = picture.subplots(1, len(LEARNERS) + 1, sharey=True)
    for axes, name in zip(panels, LEARNERS, strict=True):
        points = [f"{name} at {size}" for size in SIZES]
        lines(axes, SIZES, series(points), xscale="log", xlabel="Training rows", title=name)
    panels[0].set_ylabel("Error")
    lines(last, DEPTHS, series([f"depth {each}" for each in DEPTHS]), xlabel="Depth", title="tree")
