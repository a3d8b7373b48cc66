"""How often a test names a winner where there is none, and where there is one."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.figure import Figure as Picture
from scipy.special import bdtr, stdtr
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedShuffleSplit

from heldonce.core.arrays import Floats, Integers
from lab.data import Rows, labelled, table
from lab.driver import NO_HOLDOUT, Study, as_is, covers, protocol
from lab.figures import Measured, Results, Target, published, repeated
from lab.layout import BAR, HELDONCE, SHORTCUT, dots, tabled
from lab.logistic import Logistic

TITLE = "False wins and power"
ROWS, FRESH, BLOCK, HOLDOUT, SPLITS = 300, 20_000, 5, 1 / 3, 15
SLOPES = {"equal": 0.35, "unequal": 0.5}
ALPHA = MOST_FALSE_PASSES = 0.05
TESTS = ("t on 10 folds", "t on random splits", "corrected t", "5x2cv", "McNemar")
VERDICTS = {"heldonce, error rate": "error_rate", "heldonce, log loss": "log_loss"}
NESTED = "heldonce, nested CV"
OURS = (*VERDICTS, NESTED)
PUBLISHED = published(
    500,
    {
        "equal: t on 10 folds": "7.8%",
        "equal: t on random splits": "45%",
        "equal: corrected t": "5.2%",
        "equal: 5x2cv": "5.2%",
        "equal: McNemar": "5.2%",
        "unequal: t on 10 folds": "29%",
        "unequal: corrected t": "23%",
        "unequal: 5x2cv": "17%",
        "unequal: McNemar": "12%",
        "unequal: true error of the first": "39.3%",
        "unequal: true error of the second": "33.4%",
    },
)


def blocks(rng: np.random.Generator, rows: int, slope: float) -> Rows:
    x = rng.standard_normal((rows, 2 * BLOCK))
    return labelled(rng, x, x @ np.repeat([SLOPES["equal"], slope], BLOCK))


def row_gains(rows: Rows, splits: Iterable[tuple[Integers, Integers]]) -> list[Floats]:
    """For each split, 1 where only the second model is right, and -1 where only the first is."""
    found = []
    for train, test in splits:
        first, second = (
            Logistic().fit(x[train], rows.y[train]).predict(x[test]) == rows.y[test]
            for x in np.hsplit(rows.x, 2)
        )
        found.append(second.astype(float) - first)
    return found


def t_test(gain: float, variance: float, degrees: int) -> float:
    return float(2 * stdtr(degrees, -abs(gain) / np.sqrt(variance))) if variance else 1.0


def p_values(rows: Rows, seed: int) -> list[float]:
    def folded(folds: int, repeats: int) -> Floats:
        splitter = RepeatedStratifiedKFold(n_splits=folds, n_repeats=repeats, random_state=seed)
        return np.array([each.mean() for each in row_gains(rows, splitter.split(rows.x, rows.y))])

    splitter = StratifiedShuffleSplit(SPLITS, test_size=HOLDOUT, random_state=seed)
    by_split = row_gains(rows, splitter.split(rows.x, rows.y))
    ten, halves, splits = folded(10, 1), folded(2, 5).reshape(5, 2), np.mean(by_split, axis=1)
    wins, losses = int(np.sum(by_split[0] > 0)), int(np.sum(by_split[0] < 0))
    overlap = HOLDOUT / (1 - HOLDOUT)
    return [
        t_test(ten.mean(), ten.var(ddof=1) / 10, 9),
        t_test(splits.mean(), splits.var(ddof=1) / SPLITS, SPLITS - 1),
        t_test(splits.mean(), splits.var(ddof=1) * (1 / SPLITS + overlap), SPLITS - 1),
        t_test(halves[0, 0], halves.var(axis=1, ddof=1).mean(), 5),
        2 * bdtr(min(wins, losses), wins + losses, 0.5),
    ]


def true_losses(fresh: Rows, p: Floats) -> dict[str, float]:
    log_loss = -np.mean(fresh.chance * np.log(p[:, 1]) + (1 - fresh.chance) * np.log(p[:, 0]))
    return {"error_rate": fresh.error(p[:, 1] > 0.5), "log_loss": float(log_loss)}


def contest(rng: np.random.Generator, case: str) -> dict[str, Any]:
    rows, fresh = (blocks(rng, count, SLOPES[case]) for count in (ROWS, FRESH))
    tested = p_values(rows, int(rng.integers(2**31)))
    found: dict[str, Any] = {name: p < ALPHA for name, p in zip(TESTS, tested, strict=True)}
    inputs = table(fresh.x)
    keys = {
        "candidates": {
            "first": as_is(Logistic, features=list(inputs)[:BLOCK]),
            "second": as_is(Logistic, features=list(inputs)[BLOCK:]),
        },
        "compare": {"baseline": "first", "challenger": "second"},
    }
    spec = protocol(rng, also="log_loss", split={"holdout": HOLDOUT}, **keys)
    study = Study(spec, rows.frame())
    gain = Study(protocol(rng, split=NO_HOLDOUT, **keys), rows.frame()).nested_gain("second")
    found[NESTED] = gain.low is not None and not covers(gain, 0)
    first, second = (
        true_losses(fresh, study.model(name).predict_proba(inputs)) for name in spec.candidates
    )
    for name, metric in VERDICTS.items():
        said, truth = study.compare("second", metric), first[metric] - second[metric]
        found |= {
            name: said.verdict in ("pass", "fail"),
            f"{name}, true gain": truth,
            f"{name}, gain": said.gain,
            f"{name}, false pass": said.verdict == "pass" and truth <= said.margin,
            f"{name}, too high": said.low is not None and said.low > truth,
            f"{name}, covered": covers(said, truth),
        }
    # The published errors are those of models that had all rows.
    for name, x, new in zip(
        spec.candidates, np.hsplit(rows.x, 2), np.hsplit(fresh.x, 2), strict=True
    ):
        found[f"true error of the {name}"] = fresh.error(Logistic().fit(x, rows.y).predict(new))
    return {f"{case}: {name}": value for name, value in found.items()}


def run(quick: bool = False) -> Measured:
    runs = 12 if quick else 500
    return repeated(contest, runs, "equal") | repeated(contest, runs, "unequal")


def targets(r: Results) -> list[Target]:
    return [
        Target(
            f"{case} models, `{metric}`",
            f"{passes.count} runs give a false pass, where {MOST_FALSE_PASSES:.0%} is allowed",
            passes.mean <= MOST_FALSE_PASSES,
        )
        for case in SLOPES
        for name, metric in VERDICTS.items()
        for passes in [r[f"{case}: {name}, false pass"]]
    ]


def text(r: Results) -> list[str]:
    rates = [
        (name, *(f"{r[f'{case}: {name}']:.1%}" for case in SLOPES)) for name in (*TESTS, *OURS)
    ]
    passes = [
        (
            f"{case} models, `{metric}`",
            *(
                f"{r[f'{case}: {name}, {each}']:.1%}"
                for each in ("covered", "too high", "false pass")
            ),
        )
        for case in SLOPES
        for name, metric in VERDICTS.items()
    ]
    return [
        f"Two logistic regressions use separate features of {ROWS} simulated rows. In "
        f"{r['equal: McNemar'].runs} runs their features are equally good, and in as many the "
        "second model's are better. The first table shows how often each method names a winner. "
        f"A test does so at p < {ALPHA}. heldonce does so by its verdict on a holdout of "
        f"{HOLDOUT * ROWS:.0f} rows or, in the last row, by its interval in nested CV.",
        tabled(["Method", "Equal models", "Unequal models"], rates),
        "A verdict has less power than the corrected t test, because it scores the holdout alone. "
        "In return it judges the two fitted models, where that test judges the ways of fitting "
        "them.",
        "Below, *covered* means that the interval held the fitted models' true gain, and *too "
        "high* that it lay wholly above it. A *false pass* is a pass although that gain is not "
        "above the margin.",
        tabled(["Case", "Covered", "Too high", "False pass"], passes),
    ]


def draw(r: Results, picture: Picture) -> None:
    for axes, case in zip(picture.subplots(1, 2, sharey=True), SLOPES, strict=True):
        others = {"Other tests": (SHORTCUT, [r[f"{case}: {name}"] for name in TESTS])}
        dots(axes, [*TESTS, *OURS], others, f"Share that names a winner: {case} models")
        for at, name in enumerate(OURS, len(TESTS)):
            ours = r[f"{case}: {name}"]
            axes.errorbar(
                ours.mean, at, xerr=BAR * ours.error, fmt="o", color=HELDONCE, label="heldonce"
            )
        axes.set_xlim(left=0)
    picture.axes[0].axvline(ALPHA, color="grey", linewidth=0.8)
