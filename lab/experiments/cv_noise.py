"""How far each way of estimating an error lands from the error of the fitted model."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.figure import Figure as Picture
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedShuffleSplit

from heldonce.core.arrays import Integers
from lab.data import Rows, linear
from lab.driver import NO_HOLDOUT, Study, as_is, covers, protocol
from lab.figures import Measured, Results, pseudo_values, published, repeated
from lab.layout import BAR, HELDONCE, SHORTCUT, dots, tabled
from lab.logistic import Logistic

TITLE = "The noise of CV against a single split"
ROWS, FRESH, DRAWS = 200, 20_000, 50
OURS = "heldonce's leaderboard"
QUANTITIES = ("bias", "spread", "correlation")
PUBLISHED_BY_METHOD = {
    "training error": ("-6.6%", "3.3%", "0.15"),
    "70/30 split": ("1.0%", "6.1%", "0.07"),
    "5-fold": ("0.7%", "3.6%", "0.17"),
    "10-fold": ("0.3%", "3.6%", "0.18"),
    "5-fold, 5 times": ("0.9%", "3.4%", "0.13"),
    ".632 bootstrap": ("-0.8%", "3.2%", "0.15"),
}
METHODS = (*PUBLISHED_BY_METHOD, OURS)
PUBLISHED = published(
    200,
    {"true error": "27.0%"}
    | {
        f"{method}: {quantity}": printed
        for method, row in PUBLISHED_BY_METHOD.items()
        for quantity, printed in zip(QUANTITIES, row, strict=True)
    },
)


def mean_error(rows: Rows, splits: Iterable[tuple[Integers, Integers]]) -> float:
    errors = [
        np.mean(Logistic().fit(rows.x[train], rows.y[train]).predict(rows.x[test]) != rows.y[test])
        for train, test in splits
    ]
    return float(np.mean(errors))


def estimates(rng: np.random.Generator) -> dict[str, Any]:
    rows, fresh, everything = linear(rng, ROWS), linear(rng, FRESH), np.arange(ROWS)
    seed = int(rng.integers(2**31))

    def folded(folds: int, repeats: int = 1) -> float:
        splitter = RepeatedStratifiedKFold(n_splits=folds, n_repeats=repeats, random_state=seed)
        return mean_error(rows, splitter.split(rows.x, rows.y))

    once = StratifiedShuffleSplit(1, test_size=0.3, random_state=seed).split(rows.x, rows.y)
    drawn = [(each, np.setdiff1d(everything, each)) for each in rng.choice(ROWS, (DRAWS, ROWS))]
    training = mean_error(rows, [(everything, everything)])
    spec = protocol(rng, split=NO_HOLDOUT, candidates={"linear": as_is(Logistic)})
    ours = Study(spec, rows.frame()).nested("linear")
    truth = fresh.error(Logistic().fit(rows.x, rows.y).predict(fresh.x))
    return {
        "training error": training,
        "70/30 split": mean_error(rows, once),
        "5-fold": folded(5),
        "10-fold": folded(10),
        "5-fold, 5 times": folded(5, 5),
        ".632 bootstrap": 0.368 * training + 0.632 * mean_error(rows, drawn),
        OURS: ours.estimate,
        "covered": covers(ours, truth),
        "true error": truth,
    }


def run(quick: bool = False) -> Measured:
    found = repeated(estimates, 6 if quick else 200)
    truth = found["true error"]
    for name in METHODS:
        gaps = np.subtract(found[name], truth).tolist()
        found |= {
            f"{name}: bias": gaps,
            f"{name}: spread": pseudo_values(np.std, gaps),
            f"{name}: miss": pseudo_values(lambda each: np.sqrt(np.mean(each**2)), gaps),
            f"{name}: correlation": pseudo_values(
                lambda said, true: np.corrcoef(said, true)[0, 1], found[name], truth
            ),
        }
    return found


def text(r: Results) -> list[str]:
    rows = [(name, f"{r[f'{name}: bias']:+.1%}", f"{r[f'{name}: spread']:.1%}") for name in METHODS]
    correlation = max(r[f"{name}: correlation"].mean for name in METHODS)
    return [
        f"A logistic regression is fitted on {ROWS} simulated rows, in {r[OURS].runs} runs. Its "
        f"true error is {r['true error']:.1%}, and each method tries to estimate that. *Bias* is "
        "the mean gap between the estimate and the truth, and *spread* is the gap's standard "
        "deviation.",
        tabled(["Method", "Bias", "Spread"], rows),
        f"heldonce's interval covers the truth in {r['covered']:.1%} of runs. However, no method "
        "can tell a lucky fit from an unlucky one: the correlation between an estimate and that "
        f"run's true error is at most {correlation:.2f}. Cross-validation (CV) describes a way of "
        "fitting, so a verdict on one fitted model needs a holdout.",
    ]


def draw(r: Results, picture: Picture) -> None:
    panels = picture.subplots(1, 2, sharey=True)
    for axes, quantity in zip(panels, QUANTITIES[:2], strict=True):
        others = [r[f"{name}: {quantity}"] for name in PUBLISHED_BY_METHOD]
        ours = r[f"{OURS}: {quantity}"]
        dots(axes, METHODS, {"Other methods": (SHORTCUT, others)}, quantity.capitalize())
        axes.errorbar(
            ours.mean, len(others), xerr=BAR * ours.error, fmt="o", color=HELDONCE, label="heldonce"
        )
        axes.axvline(0, color="grey", linewidth=0.8)
