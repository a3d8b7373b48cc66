"""A holdout interval describes the population that it came from. Who notices when that moves?"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure as Picture
from scipy.special import ndtri
from sklearn.ensemble import HistGradientBoostingRegressor

from heldonce.core.arrays import Floats
from heldonce.core.checks.checked import Checked
from heldonce.core.checks.representativeness import representativeness
from heldonce.core.dataset import sample_of
from heldonce.core.monitoring.alarms import health
from heldonce.core.monitoring.window_summary import Summary, summarise
from lab.data import INFORMATIVE, STRENGTH, Rows, absent, labelled, public, table
from lab.driver import Study, as_is, covers, protocol
from lab.figures import SEED, Figure, Measured, Published, Results, repeated
from lab.layout import HELDONCE, OTHER, SHORTCUT, TRUTH, lines, tabled
from lab.logistic import Logistic

TITLE = "Coverage under shift"
PUBLISHED: dict[str, Published] = {}
ROWS, SAMPLED, FRESH, WINDOWS, WINDOW_ROWS = 5000, 1000, 20_000, 12, 200
SIZES = (0.25, 0.5, 0.75, 1.0)
SHRINKAGE, DEGREES = 0.6, 60
KINDS = {
    "harmless": "moves the means of the noise features by up to one standard deviation",
    "covariate": f"narrows the informative features by up to {SHRINKAGE:.0%}, so that more cases "
    "are hard",
    "joint": "makes cases as much harder through the features' correlation alone",
    "concept": f"turns the true slopes by up to {DEGREES} degrees and leaves the features alone",
}
NONE, MODEL = "none", "model"
RATES = ("shortcut covers", "covers", "warns", "alarms", "unnoticed")
# Months count from January 2011.
LAST_MONTHS, AHEAD, YEAR = range(6, 19), (1, 3, 6), 12
BIKE_FEATURES = ["hr", "holiday", "weekday", "workingday", "weathersit", "temp", "hum", "windspeed"]


def population(rng: np.random.Generator, rows: int, kind: str = NONE, size: float = 0) -> Rows:
    x = rng.standard_normal((rows, 2 * INFORMATIVE))
    signal, noise = x[:, :INFORMATIVE], x[:, INFORMATIVE:]
    scale, angle = 1 - SHRINKAGE * size, np.radians(DEGREES * size) * (kind == "concept")
    if kind == "harmless":
        noise += size
    elif kind == "covariate":
        signal *= scale
    elif kind == "joint":
        # The common part shrinks, and the rest grows so that each feature keeps variance 1.
        common = signal.mean(axis=1, keepdims=True)
        rest = np.sqrt((INFORMATIVE - scale**2) / (INFORMATIVE - 1))
        signal[:] = scale * common + rest * (signal - common)
    logit = np.cos(angle) * signal.sum(axis=1) + np.sin(angle) * noise.sum(axis=1)
    return labelled(rng, x, STRENGTH * logit)


def warns(study: Study, sample: pd.DataFrame) -> bool:
    unlabelled = sample.drop(columns=study.spec.target)
    checked = Checked(study.spec, study.data, study.sides, study.metric(), study.table, unlabelled)
    return representativeness(checked).status == "warned"


def reference_of(study: Study) -> Summary:
    summary = summarise(study.look.sample, study.look.predictions[MODEL], study.metric(), None)
    assert summary is not None
    return summary


def first_alarm(study: Study, reference: Summary, windows: Sequence[pd.DataFrame]) -> float:
    """The number of the window, from 1, at which the monitor's rule fires."""
    metric, model, summaries = study.metric(), study.model(MODEL), {}
    for step, frame in enumerate(windows, 1):
        sample = sample_of(study.spec, frame, study.data.sample.problem)
        if summary := summarise(sample, model.prediction(frame), metric, None):
            summaries[step] = summary
    found = health(
        {0: reference}, summaries, direction=metric.direction, tolerance=0, horizon=WINDOWS
    )
    return found.spells[0].alarm if found.spells else np.inf


def rates(case: str, shortcut: bool, covered: bool, warned: bool, alarmed: bool) -> dict[str, Any]:
    values = shortcut, covered, warned, alarmed, not (covered or warned or alarmed)
    return {f"{case}: {name}": value for name, value in zip(RATES, values, strict=True)}


def normal_covers(losses: Floats, value: float) -> bool:
    return bool(abs(losses.mean() - value) <= ndtri(0.975) * losses.std() / np.sqrt(len(losses)))


def simulated(rng: np.random.Generator) -> dict[str, Any]:
    study = Study(protocol(rng, candidates={MODEL: as_is(Logistic)}), population(rng, ROWS).frame())
    interval, reference, found = study.score(MODEL), reference_of(study), {}
    losses = study.look.predictions[MODEL].get("decisions") != study.look.sample.y
    for kind, size in [(NONE, 0), *((kind, size) for kind in KINDS for size in SIZES)]:
        fresh, case = population(rng, FRESH, kind, size), f"{kind} {size}"
        truth = fresh.error(study.model(MODEL).predict(table(fresh.x)))
        arriving = population(rng, WINDOWS * WINDOW_ROWS, kind, size).frame()
        windows = [arriving[at : at + WINDOW_ROWS] for at in range(0, len(arriving), WINDOW_ROWS)]
        found[f"{case}: truth"] = truth
        found |= rates(
            case,
            normal_covers(losses, truth),
            covers(interval, truth),
            warns(study, arriving[:SAMPLED]),
            first_alarm(study, reference, windows) <= WINDOWS,
        )
    return found | {"holdout": interval.estimate}


def bikes(frame: pd.DataFrame, last_months: Sequence[int]) -> Measured:
    month, found = YEAR * frame.yr + frame.mnth, {}
    # Calendar columns are left out, since they would tell any two periods apart.
    frame = frame[BIKE_FEATURES].assign(y=frame.cnt, day=pd.to_datetime(frame.dteday))
    for last in last_months:
        rng, past = np.random.default_rng([SEED, last]), frame[month <= last]
        keys = {
            "task": "regression",
            "metric": "mae",
            "candidates": {MODEL: as_is(HistGradientBoostingRegressor)},
        }
        study = Study(protocol(rng, columns={"time": "day"}, **keys), past)
        shuffled = Study(protocol(rng, columns={"exclude": "day"}, **keys), past)
        losses = np.abs(shuffled.look.predictions[MODEL].get("values") - shuffled.look.sample.y)
        interval = study.score(MODEL)
        months = [frame[month == each] for each in range(last + 1, min(last + YEAR, 2 * YEAR) + 1)]
        alarm = first_alarm(study, reference_of(study), months)
        periods = {f"{each} ahead": (months[each - 1], each) for each in AHEAD}
        if last == YEAR:
            periods["year"] = pd.concat(months), YEAR
        for case, (later, ahead) in periods.items():
            ours, theirs = (
                float(np.mean(np.abs(each.model(MODEL).predict(later) - later.y)))
                for each in (study, shuffled)
            )
            values = rates(
                case,
                normal_covers(losses, theirs),
                covers(interval, ours),
                warns(study, later),
                alarm <= ahead,
            ) | {
                f"{case}: truth": ours,
                f"{case}: shortcut's truth": theirs,
                f"{case}: shortcut": losses.mean(),
                f"{case}: alarm": min(alarm, YEAR + 1),
                **{f"{case}: {end}": getattr(interval, end) for end in ("estimate", "low", "high")},
            }
            for name, value in values.items():
                found.setdefault(name, []).append(float(value))
    return found


def run(quick: bool = False) -> Measured:
    found, frame = repeated(simulated, 1 if quick else 60), public("bike_sharing.csv")
    return found if frame is None else found | bikes(frame, [YEAR] if quick else LAST_MONTHS)


def _cases(kind: str) -> list[str]:
    return [f"{NONE} 0", *(f"{kind} {size}" for size in SIZES)]


def text(r: Results) -> list[str]:
    cases = list(dict.fromkeys(case for kind in KINDS for case in _cases(kind)))
    shown = [cases[0], *(f"{kind} {size}" for kind in KINDS for size in SIZES[1::2])]
    rows = [(case, *(f"{r[f'{case}: {each}']:.0%}" for each in RATES[1:])) for case in shown]
    worst = max(cases, key=lambda case: r[f"{case}: unnoticed"].mean)
    head = ["Interval covers", "Check warns", "Monitor alarms", "Unnoticed miss"]
    return [
        "An interval describes the population that the holdout came from. Here a logistic "
        f"regression is evaluated on {ROWS:,} simulated rows, in {r['holdout'].runs} runs, and "
        "the population then shifts by a size from 0 to 1. "
        + " ".join(f"A *{kind}* shift {what}." for kind, what in KINDS.items()),
        f"The `representativeness` check sees {SAMPLED:,} new rows without labels. The monitor "
        f"sees {WINDOWS} labelled windows of {WINDOW_ROWS} rows, with no tolerance. An *unnoticed "
        "miss* is a run in which the interval does not cover the new error, and neither of them "
        "says anything.",
        tabled(["Shift and size", *head], rows),
        f"Of all sizes in the picture, unnoticed misses are commonest at {worst}. The check has "
        "no labels, so it cannot tell a harmless shift from a harmful one, and it cannot see a "
        "concept shift. It was designed with the joint shift in view, so that is no independent "
        "test of it.",
        *_bikes(r, head),
    ]


def _bikes(r: Results, head: Sequence[str]) -> list[str]:
    if "year: truth" not in r:
        return [absent("bike_sharing.csv")]

    def year(name: str) -> float:
        return r[f"year: {name}"].mean

    rows = [(each, *(r[f"{each} ahead: {rate}"].count for rate in RATES[1:])) for each in AHEAD]
    alarm = f"alarms in month {year('alarm'):.0f}" if year("alarms") else "never alarms"
    return [
        "**Real data shifts too.** A boosted model predicts bike rentals (H. Fanaee-T and J. Gama, "
        "UCI Machine Learning Repository). In the first year, a random holdout gives an MAE of "
        f"""{year("shortcut"):.0f}, but that model has {year("shortcut's truth"):.0f} in the """
        f"second. heldonce's holdout by time gives {year('estimate'):.0f} [{year('low'):.0f}, "
        f"{year('high'):.0f}], and its model then has {year('truth'):.0f}. The check "
        f"{'warns' if year('warns') else 'passes'}, and the monitor {alarm}.",
        f"Below, the data ends after each of months {LAST_MONTHS[0]} to {LAST_MONTHS[-1]} in turn, "
        "and the interval is compared with the MAE of one later month. A month can also miss by "
        "being easier, which raises no alarm.",
        tabled(["Months ahead", *head], rows),
    ]


def draw(r: Results, picture: Picture) -> None:
    shown = {
        "Interval covers": (TRUTH, "covers"),
        "Check warns": (OTHER, "warns"),
        "Monitor alarms": (HELDONCE, "alarms"),
        "Unnoticed miss": (SHORTCUT, "unnoticed"),
    }
    for axes, kind in zip(picture.subplots(1, len(KINDS), sharey=True), KINDS, strict=True):
        series: dict[str, tuple[str, list[Figure]]] = {
            name: (colour, [r[f"{case}: {rate}"] for case in _cases(kind)])
            for name, (colour, rate) in shown.items()
        }
        lines(axes, [0, *SIZES], series, xlabel="Size of the shift", title=kind.capitalize())
    picture.axes[0].set(ylabel="Share of runs", ylim=(-0.05, 1.05))
