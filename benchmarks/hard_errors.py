"""Error rates where errors persist, have heavy tails, or are real.

python -m benchmarks.hard_errors passes|scores|power|alarms|feed [--runs N] [--only TEXT]

Real errors are drawn anew in whole weeks, stretches or items, so that the truth is the value on all
of them. The real tables are read from the folder that PUBLIC_DATA_DIR names.
"""

import argparse
import os
from dataclasses import replace
from functools import cache, partial
from math import inf
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit, logit, ndtr
from scipy.stats import binomtest, ttest_1samp
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import GroupKFold, cross_val_predict

import heldonce
from heldonce.core.arrays import generator
from heldonce.core.metrics import CATALOG
from heldonce.core.monitoring.feed import Feed
from heldonce.core.monitoring.profiles import Values
from heldonce.core.monitoring.scan import scan
from heldonce.core.monitoring.window_summary import summarise
from heldonce.core.prediction import Prediction
from heldonce.core.problem import Problem
from heldonce.core.sample import Sample
from heldonce.core.units import TIME_STEPS

DATA = Path(os.environ.get("PUBLIC_DATA_DIR") or Path(__file__).parents[2] / "shared" / "data")
WEEK, RESAMPLES = 7 * 24, 400


def autoregressive(rng, rho, steps):
    noise = rng.normal(size=steps)
    noise[0] /= np.sqrt(1 - rho**2)
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], noise)


def of_gains(gains, truth=0.0, **keys):
    """The arguments of `compare` for two models whose scores differ by these gains."""
    models = {"old": np.zeros(len(gains)), "new": gains}
    return {"y": None, "models": models, "metric": "mean_score", "margin": truth} | keys


@cache
def bikes():
    """Hourly rentals in whole weeks, with the errors of two boosters on weeks they did not see."""
    rows = pd.read_csv(DATA / "bike_sharing.csv", parse_dates=["dteday"])
    rows["day"] = (rows.dteday - pd.Timestamp("2011-01-03")).dt.days
    rows = rows[rows.day.between(0, 727)].assign(week=lambda each: each.day // 7)
    features = rows[["yr", "mnth", "hr", "weekday", "workingday", "weathersit", "temp", "hum"]]
    for name, leaves in (("old", 8), ("new", 31)):
        model = HistGradientBoostingRegressor(max_leaf_nodes=leaves, early_stopping=False)
        said = cross_val_predict(model, features, rows.cnt, groups=rows.week, cv=GroupKFold(5))
        rows[name] = (said - rows.cnt).abs()
    return rows


def weeks_of(rows, weeks):
    members = rows.groupby("week").indices
    drawn = rows.iloc[np.concatenate([members[each] for each in weeks])]
    place = np.repeat(np.arange(len(weeks)), [len(members[each]) for each in weeks])
    return drawn.assign(day=7 * place + drawn.day % 7)


def bike_weeks(rng):
    drawn = weeks_of(bikes(), rng.integers(104, size=13))
    return of_gains(drawn.old - drawn.new, (bikes().old - bikes().new).mean(), time=drawn.day)


@cache
def nord_pool():
    rows = pd.read_csv(DATA / "nord_pool_forecasts.csv")
    return ((rows.lear - rows.price).abs() - (rows.dnn - rows.price).abs()).to_numpy()


def nord_pool_weeks(rng):
    drawn = nord_pool().reshape(-1, WEEK)[rng.integers(104, size=26)].ravel()
    return of_gains(drawn, nord_pool().mean(), time=np.arange(len(drawn)))


def nord_pool_stretch(rng):
    drawn = np.roll(nord_pool(), 24 * rng.integers(728))[: 13 * WEEK]
    return of_gains(drawn, nord_pool().mean(), time=np.arange(len(drawn)))


@cache
def census():
    """The logged score against the same with its odds squared, which is overconfident."""
    rows = pd.read_parquet(DATA / "census_log.parquet")
    said = rows.score.clip(1e-4, 1 - 1e-4).to_numpy(float)
    right = [np.where(rows.employed, each, 1 - each) for each in (said, expit(2 * logit(said)))]
    return np.log(right[0]) - np.log(right[1])


def census_blocks(rng):
    starts = rng.integers(len(census()), size=20)
    drawn = census()[(starts[:, None] + np.arange(100)).ravel() % len(census())]
    return of_gains(-drawn, -census().mean(), time=np.arange(2000))


@cache
def items(name):
    if name == "gpqa":
        rows = pd.read_csv(DATA / "gpqa_scores.csv")
        return rows.pivot_table("score", "item_id", "model_id").to_numpy()
    return (
        pd.read_csv(DATA / "hanna_coherence.csv")
        .pivot_table("human", "prompt", "system")
        .to_numpy()
    )


def real_items(name, count, rng):
    table = items(name)
    pair = table[:, rng.permutation(table.shape[1])[:2]]
    old, new = pair[rng.integers(len(pair), size=count)].T
    return of_gains(new, np.diff(pair).mean()) | {"models": {"old": old, "new": new}}


def panel(rng, rho=0.0, shocks=0.5, levels=0.0, gain=0.0):
    """Thirty units on 56 dates."""
    unit, day = np.divmod(np.arange(30 * 56), 56)
    common = shocks * autoregressive(rng, rho, 56)[day] + levels * rng.normal(size=30)[unit]
    return of_gains(gain + common + rng.normal(size=len(day)), groups=unit, time=day)


def slow_level(rng):
    gains = np.sqrt(0.1) * autoregressive(rng, 0.99, 365) + np.sqrt(0.9) * rng.normal(size=365)
    return of_gains(gains, time=np.arange(365))


def season(rng, of_the_year):
    level = 0.5 * np.sin(2 * np.pi * (np.arange(90) / 365 + rng.random()))
    truth = 0.0 if of_the_year else level.mean()
    return of_gains(level + rng.normal(size=90), truth, time=np.arange(90))


def uneven_weights(rng):
    """Lognormal weights. The new model's errors grow with their square root, and the old's do
    not."""
    weights, (old, new) = rng.lognormal(0, 1.5, 1000), np.abs(rng.normal(size=(2, 1000)))
    return of_gains(np.exp(1.125 * 1.25) * old - np.sqrt(weights) * new, weights=weights)


def ratings(count, rng):
    """The new model gets a 1 for 3% of the items, and otherwise a 5 more often than the old."""
    old, new = 4.0 + (rng.random(count) < 0.04), 4.0 + (rng.random(count) < 0.14)
    new[rng.random(count) < 0.03] = 1
    return of_gains(new, 0.97 * 4.14 + 0.03 - 4.04) | {"models": {"old": old, "new": new}}


def lognormal_errors(rng):
    models = {"old": np.full(1000, np.e), "new": rng.lognormal(0, 1, 1000)}
    return {"y": np.zeros(1000), "models": models, "metric": "rmse"}


PASSES = {
    "Bikes: 13 weeks drawn at random": bike_weeks,
    "Nord Pool: 26 weeks drawn at random": nord_pool_weeks,
    "Nord Pool: 13 weeks in a row": nord_pool_stretch,
    "Census log: 20 stretches of 100 rows": census_blocks,
    "GPQA: 100 questions": partial(real_items, "gpqa", 100),
    "HANNA: 50 prompts": partial(real_items, "hanna", 50),
    "A panel of 30 units by 56 dates, daily shocks AR(0.9)": partial(panel, rho=0.9),
    "The same with independent shocks, and units that differ": partial(panel, levels=0.4),
    "365 rows, a slow level (AR 0.99, a tenth of the variance)": slow_level,
    "90 rows of an annual season, against the whole year": partial(season, of_the_year=True),
    "The same, against those 90 days": partial(season, of_the_year=False),
    "Lognormal weights, errors that grow with them": uneven_weights,
    "RMSE, lognormal errors of the new model": lognormal_errors,
    "50 ratings, 3% very bad": partial(ratings, 50),
    "100 ratings, 3% very bad": partial(ratings, 100),
}


def verdicts(design, runs, name):
    rng = generator(0, "hard errors", name)
    found = (heldonce.compare(**design(rng), resamples=RESAMPLES).verdict for _ in range(runs))
    return np.array(list(found))


def passes(runs, only):
    print("| Design | False passes | Refused |\n|---|--:|--:|")
    for name in (each for each in PASSES if only in each):
        found = verdicts(PASSES[name], runs, name)
        shares = (np.mean(found == each) for each in ("pass", "insufficient_data"))
        print(f"| {name} | {' | '.join(f'{each:.1%}' for each in shares)} |", flush=True)


def rmse_of(sigma, rng):
    errors = rng.lognormal(0, sigma, 1000)
    return np.zeros(1000), errors, "rmse", np.exp(sigma**2)


def auc_of(rng):
    y = np.arange(500) < 25
    return y, 3 + 1.8 * y + rng.normal(size=500), "roc_auc", ndtr(1.8 / np.sqrt(2))


SCORES = {
    "RMSE, 1,000 lognormal errors, sigma 1": partial(rmse_of, 1.0),
    "RMSE, 1,000 lognormal errors, sigma 1.5": partial(rmse_of, 1.5),
    "AUC of 0.9 with 25 positives": auc_of,
}


def scores(runs, only):
    print("| One model's score | Covered | Flattering |\n|---|--:|--:|")
    for name in (each for each in SCORES if only in each):
        rng, found = generator(0, "hard errors", name), []
        for _ in range(runs):
            y, said, metric, truth = SCORES[name](rng)
            row = heldonce.compare(y, {"m": said}, metric=metric, resamples=RESAMPLES).scores.iloc[
                0
            ]
            flatters = row.low > truth if metric == "roc_auc" else row.high < truth
            found.append((row.low <= truth <= row.high, flatters))
        print(f"| {name} | {' | '.join(f'{e:.1%}' for e in np.mean(found, axis=0))} |", flush=True)


def independent(metric, rows, rng):
    old, own = rng.normal(size=(2, rows))
    models = {"old": old, "new": (0.8 * old + 0.6 * own) * (1 - 1.75 / np.sqrt(rows))}
    return {"y": np.zeros(rows), "models": models, "metric": metric}


def forty(rng):
    old, new = (1.0 * (rng.random(40) < each) for each in (0.45, 0.85))
    return of_gains(new) | {"models": {"old": old, "new": new}}


def rated(count, top, gain, rng):
    """The new model's rating is one higher or one lower than the old's, or the same."""
    old = 1.0 * rng.integers(2, top, count)
    new = old + rng.choice([-1, 0, 1], count, p=[0.4 - gain / 2, 0.2, 0.4 + gain / 2])
    return of_gains(new) | {"models": {"old": old, "new": new}}


def textbook(keys):
    """Whether the paired t test passes, or for right and wrong answers McNemar's exact test."""
    old, new = keys["models"].values()
    if len(old) == 40:
        wins = binomtest(int((new > old).sum()), int((new != old).sum()), alternative="greater")
        return wins.pvalue < 0.025
    power = {"mae": 1, "rmse": 2}.get(keys["metric"])
    gains = np.abs(old) ** power - np.abs(new) ** power if power else new - old
    return ttest_1samp(gains, 0, alternative="greater").pvalue < 0.025


POWER = {
    "100 rows, MAE": partial(independent, "mae", 100),
    "100 rows, RMSE": partial(independent, "rmse", 100),
    "1,000 rows, RMSE": partial(independent, "rmse", 1000),
    "365 rows, time declared": lambda rng: of_gains(
        0.141 + rng.normal(size=365), time=np.arange(365)
    ),
    "30 units by 56 dates, both declared": partial(panel, shocks=0, gain=0.066),
    "60 ratings of 1 to 5": partial(rated, 60, 5, 0.35),
    "60 ratings of 1 to 10": partial(rated, 60, 10, 0.35),
    "200 ratings of 1 to 10": partial(rated, 200, 10, 0.2),
    "40 items, right or wrong": forty,
}


def power(runs, only):
    print("| Independent rows | Power | Refused | The textbook test |\n|---|--:|--:|--:|")
    for name in (each for each in POWER if only in each):
        found, rng = verdicts(POWER[name], runs, name), generator(0, "hard errors", name)
        shares = [np.mean(found == each) for each in ("pass", "insufficient_data")]
        shares.append(np.mean([textbook(POWER[name](rng)) for _ in range(runs)]))
        print(f"| {name} | {' | '.join(f'{each:.1%}' for each in shares)} |", flush=True)


def daily_shocks(rho, rng):
    """Sixty weeks of 24 rows a day. Each day's errors have a scale of their own."""
    day = np.arange(60 * WEEK) // 24
    scale = np.exp(0.2 * autoregressive(rng, rho, 420))
    return day, scale[day] * rng.normal(size=len(day))


def shuffled_bikes(rng):
    drawn = weeks_of(bikes(), rng.permutation(104)[:60])
    return drawn.day.to_numpy(), drawn.new.to_numpy()


ALARMS = {
    "Bikes: real errors, weeks shuffled": shuffled_bikes,
    "Independent days": partial(daily_shocks, 0.0),
    **{f"AR({rho}) days": partial(daily_shocks, rho) for rho in (0.5, 0.7, 0.9)},
}


def summaries(day, errors):
    """Return a reference of eight weeks, and 52 weekly windows."""

    def summary(rows, *steps):
        sample = Sample(Problem(), errors[rows], times=day[rows].astype(float))
        return summarise(sample, Prediction(values=0 * sample.y), CATALOG["mae"], None, *steps)

    return summary(day < 56, TIME_STEPS), [summary(day // 7 == each) for each in range(8, 60)]


def alarmed(reference, windows):
    steps = scan(reference, windows, direction=-1, tolerance=0, horizon=52, ratio=1 / 8)
    return [each.statistic > each.threshold for each in steps]


def larger(window, by):
    """All of the summary of a mean absolute error grows in proportion with the errors."""
    names = "value", "standard_error", "row_error", "time_error", "to_best"
    blocks = tuple((rows, by * value) for rows, value in window.blocks)
    return replace(window, blocks=blocks, **{name: by * getattr(window, name) for name in names})


def alarms(runs, only):
    print(
        "| Design | False alarms | Delay for 30% larger errors | Five times the errors found at "
        "once |\n|---|--:|--:|--:|"
    )
    for name in (each for each in ALARMS if only in each):
        rng, found = generator(0, "hard errors", name), []
        for _ in range(runs):
            reference, windows = summaries(*ALARMS[name](rng))
            grown, broken = (
                alarmed(reference, windows[:19] + [larger(e, by) for e in windows[19:end]])[19:]
                for by, end in ((1.3, 52), (5, 20))
            )
            delay = grown.index(True) + 1 if any(grown) else inf
            found.append((any(alarmed(reference, windows)), delay, broken[0]))
        false, delay, at_once = np.transpose(found)
        print(
            f"| {name} | {false.mean():.1%} | {np.median(delay):g} | {at_once.mean():.1%} |",
            flush=True,
        )


def bike_columns(rng):
    drawn = weeks_of(bikes(), rng.permutation(104))
    names = ["hr", "holiday", "workingday", "weathersit", "temp", "atemp", "hum", "windspeed"]
    return drawn[names], drawn.day.to_numpy() // 7


def rain(rng):
    """An hourly amount that is 0 unless a persistent process is high."""
    wet = autoregressive(rng, 0.97, 104 * WEEK) - 0.8
    return pd.DataFrame({"rain": wet.clip(0).round(2)}), np.arange(104 * WEEK) // WEEK


FEEDS = {"Bikes: real columns, weeks shuffled": bike_columns, "A column that is usually 0": rain}


def feed_findings(table, week, learnt):
    """Return the findings of 52 weeks, after so many were `learnt`."""
    ends, known = np.searchsorted(week, np.arange(learnt + 53)), table[week < learnt]
    rules = Feed(
        {name: Values(known[name], True).traits() for name in known}, by_calendar=True, gap=0
    )
    values, found = {name: Values(table[name], True) for name in table}, []
    for at in range(learnt + 52):
        profiles = {name: each.profile(slice(*ends[at : at + 2])) for name, each in values.items()}
        step = rules.learn if at < learnt else rules.check
        found += step(profiles, int(ends[at + 1] - ends[at]), whole=True) or []
    return found


def feed(runs, only):
    print("| Design | False finding, 13 weeks learnt | 52 weeks learnt |\n|---|--:|--:|")
    for name in (each for each in FEEDS if only in each):
        rng = generator(0, "hard errors", name)
        found = [[bool(feed_findings(*FEEDS[name](rng), n)) for n in (13, 52)] for _ in range(runs)]
        print(f"| {name} | {' | '.join(f'{e:.1%}' for e in np.mean(found, axis=0))} |", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (passes, scores, power, alarms, feed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--only", default="", help="part of a design's name")
    given = parser.parse_args()
    for each in given.parts:
        parts[each](given.runs, given.only)
