"""The best score of a search flatters the setting that it picked."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure as Picture

from heldonce.core.arrays import Integers
from lab.data import Rows, labelled, linear, table
from lab.driver import NO_HOLDOUT, Study, as_is, protocol
from lab.figures import Measured, Results, Target, near_truth, published, repeated
from lab.layout import HELDONCE, OTHER, SHORTCUT, TRUTH, dots, lines, tabled
from lab.logistic import Logistic

TITLE = "Tuning optimism, and choosing on one group"
ROWS, FRESH, TRIALS = 100, 20_000, (1, 10, 100)
STRENGTHS = {"noise": 0.0, "signal": 0.4}
GROUPS, GROUP_ROWS, NEW_GROUPS, GROUP_TRIALS = 12, 60, 300, 30
SEARCH = {"C": {"log_uniform": [1e-3, 100]}, "subset": {"int_uniform": [0, 10**9]}}
# With one setting nothing is chosen, so there is no shortcut to beat.
CASES = [f"{kind}, best of {trials}" for kind in STRENGTHS for trials in TRIALS[1:]]
CHOOSERS = ("one group", "each group in turn", "heldonce")
PUBLISHED = published(
    40,
    {
        "noise, best of 100: shortcut": "0.399",
        "noise, best of 100: heldonce": "0.483",
        "noise, best of 100: truth": "0.499",
        "signal, best of 100: shortcut": "0.349",
        "signal, best of 100: heldonce": "0.432",
        "signal, best of 100: truth": "0.430",
    },
) | published(
    80,
    {
        "one group: claimed": "0.275",
        "one group: truth": "0.402",
        "one group: regret": "0.036",
        "each group in turn: claimed": "0.354",
        "each group in turn: truth": "0.380",
        "each group in turn: regret": "0.014",
    },
)


def searched(rng: np.random.Generator, kind: str, trials: int) -> dict[str, Any]:
    rows, fresh = (linear(rng, count, STRENGTHS[kind]) for count in (ROWS, FRESH))
    spec = protocol(
        rng,
        split=NO_HOLDOUT,
        cv={"inner": 5, "repeats": 1},
        candidates={"linear": as_is(Logistic, search=SEARCH, trials=trials)},
    )
    study = Study(spec, rows.frame())
    nested = study.nested("linear").estimate
    found = {
        # The search on all rows is the shortcut's, whose best score it quotes.
        "shortcut": min(study.final["linear"].inner_scores, default=nested),
        "heldonce": nested,
        "truth": fresh.error(study.model("linear").predict(table(fresh.x))),
    }
    return {f"{kind}, best of {trials}: {name}": value for name, value in found.items()}


def sites(rng: np.random.Generator, count: int) -> tuple[Rows, Integers]:
    site = np.repeat(np.arange(count), GROUP_ROWS)
    slopes = np.repeat([0.7, 0], 4) + rng.normal(0, 0.8, (count, 8))
    x = rng.standard_normal((len(site), 8))
    return labelled(rng, x, np.sum(x * slopes[site], axis=1)), site


def grouped(rng: np.random.Generator) -> dict[str, Any]:
    (rows, site), (fresh, _) = sites(rng, GROUPS), sites(rng, NEW_GROUPS)
    spec = protocol(
        rng,
        columns={"group": "site"},
        split=NO_HOLDOUT,
        cv={"repeats": 1},
        candidates={"linear": as_is(Logistic, search=SEARCH, trials=GROUP_TRIALS)},
    )
    study = Study(spec, rows.frame(site=site))
    models = [Logistic(**setting) for setting in study.recipes["linear"].settings]
    errors = np.array(
        [
            [
                np.mean(each.fit(rows.x[~out], rows.y[~out]).predict(rows.x[out]) != rows.y[out])
                for each in models
            ]
            for out in site == np.c_[:GROUPS]
        ]
    )
    truths = [fresh.error(each.fit(rows.x, rows.y).predict(fresh.x)) for each in models]
    choices = [(each.min(), each.argmin()) for each in (errors[0], errors.mean(axis=0))]
    choices.append((study.nested("linear").estimate, study.final["linear"].best))
    found = {}
    for name, (claimed, best) in zip(CHOOSERS, choices, strict=True):
        found[f"{name}: claimed"], found[f"{name}: truth"] = claimed, truths[best]
        found[f"{name}: regret"] = truths[best] - min(truths)
    return found


def run(quick: bool = False) -> Measured:
    found = repeated(grouped, 1 if quick else 40)
    for kind in STRENGTHS:
        for trials in TRIALS:
            found |= repeated(searched, 3 if quick else 24, kind, trials)
    return found


def targets(r: Results) -> list[Target]:
    searches = [
        near_truth(
            case,
            r[f"{case}: heldonce"] - r[f"{case}: truth"],
            r[f"{case}: shortcut"] - r[f"{case}: truth"],
        )
        for case in CASES
    ]
    gaps = [r[f"{name}: claimed"] - r[f"{name}: truth"] for name in ("heldonce", "one group")]
    return [*searches, near_truth("choosing on one group", *gaps)]


def text(r: Results) -> list[str]:
    searches = [
        (case, *(r[f"{case}: {each}"] for each in ("shortcut", "heldonce", "truth")))
        for case in CASES
    ]
    groups = [
        (chooser, *(r[f"{chooser}: {each}"] for each in ("claimed", "truth", "regret")))
        for chooser in CHOOSERS
    ]
    return [
        "A random search tunes the penalty and the columns of a logistic regression on "
        f"{ROWS} simulated rows, in {r[f'{CASES[0]}: truth'].runs} runs. The labels are pure noise "
        "or carry a signal. The shortcut quotes the best CV error that the search saw. heldonce "
        "repeats the search inside each outer fold.",
        tabled(["Case", "Shortcut", "heldonce", "Truth"], searches),
        f"Next, {GROUP_TRIALS} settings are tried on {GROUPS} simulated groups that differ, in "
        f"{r['heldonce: truth'].runs} runs. The shortcut chooses on one validation group. *Regret* "
        "is how far the chosen setting's true error lies above that of the best setting.",
        tabled(["Chosen by", "Claimed error", "True error", "Regret"], groups),
    ]


def draw(r: Results, picture: Picture) -> None:
    *panels, last = picture.subplots(1, 3)
    for axes, kind in zip(panels, STRENGTHS, strict=True):
        series = {
            name: (colour, [r[f"{kind}, best of {each}: {name.lower()}"] for each in TRIALS])
            for name, colour in (("Shortcut", SHORTCUT), ("heldonce", HELDONCE), ("Truth", TRUTH))
        }
        lines(axes, TRIALS, series, xscale="log", xlabel="Settings tried", title=kind.capitalize())
        axes.set_xticks(TRIALS, map(str, TRIALS))
    panels[0].set_ylabel("Error")
    series = {
        "Claimed": (OTHER, [r[f"{name}: claimed"] for name in CHOOSERS]),
        "Truth": (TRUTH, [r[f"{name}: truth"] for name in CHOOSERS]),
    }
    dots(last, [name.replace(" in ", "\nin ") for name in CHOOSERS], series, "Error")
    last.set_title("Groups")
