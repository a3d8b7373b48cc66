"""The loop against simpler policies, its bound over many tries, and the speed of `status`.

python -m benchmarks.loop policies|tries|status [--runs N]

`policies` plays the loop in memory with heldonce's own scan, split, power and verdict. Its model is
fitted directly and has nothing to tune, so the fits of nested CV are counted but not run.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge

import heldonce
from benchmarks.hard_errors import DATA, autoregressive, of_gains
from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.store import Store
from heldonce.core.arrays import generator
from heldonce.core.inference.intervals import Resampled
from heldonce.core.inference.power import power
from heldonce.core.metrics import CATALOG
from heldonce.core.monitoring.scan import scan
from heldonce.core.monitoring.window_summary import summarise
from heldonce.core.prediction import Prediction
from heldonce.core.problem import Problem
from heldonce.core.retraining import Retraining, confidence_at
from heldonce.core.sample import Sample
from heldonce.core.units import TIME_STEPS

ROWS, FIRST, WEEKS, OUTER_FOLDS = 500, 16, 56, 5
BEFORE, AFTER = np.array([1.2, 0.8, 0, 0.3, 0]), np.array([-0.3, 0.8, 1.0, 0.3, 0])
# How far each week's coefficients have moved from BEFORE to AFTER.
CHANGES = {
    "Sudden": lambda week: 1.0 * (week >= 26),
    "Gradual": lambda week: np.clip((week - 20) / 30, 0, 1),
    "Seasonal": lambda week: np.sin(np.pi * week / 26) ** 2 / 2,
    "None": lambda week: 0.0 * week,
}
MEAN = CATALOG["mae"]


@dataclass
class World:
    """A loss is the squared error of a probability, or the absolute error of a log count."""

    x: np.ndarray
    y: np.ndarray
    day: np.ndarray
    chance: np.ndarray | None = None
    fits: int = field(default=0, init=False)

    def days(self, begins, ends):
        return np.flatnonzero((self.day >= begins) & (self.day < ends))

    def losses(self, rows):
        """Fit on these rows, and return the loss of every row, and its expected value."""
        self.fits += 1
        if self.chance is None:
            return (np.abs(Ridge().fit(self.x[rows], self.y[rows]).predict(self.x) - self.y),) * 2
        p = LogisticRegression().fit(self.x[rows], self.y[rows]).predict_proba(self.x)[:, 1]
        return (p - self.y) ** 2, (p - self.chance) ** 2 + self.chance * (1 - self.chance)

    def sample(self, rows):
        return Sample(Problem(), np.zeros(len(rows)), times=self.day[rows].astype(float))

    def summary(self, model, rows, *steps):
        return summarise(self.sample(rows), Prediction(values=model[0][rows]), MEAN, None, *steps)


def simulated(change, rng):
    day = np.arange(ROWS * WEEKS) * 7 // ROWS
    x, moved = rng.normal(size=(len(day), 5)), change(day // 7)
    chance = expit((1 - moved) * (x @ BEFORE) + moved * (x @ AFTER))
    return World(x, 1 * (rng.random(len(day)) < chance), day, chance)


def bikes(_):
    rows = pd.read_csv(DATA / "bike_sharing.csv", parse_dates=["dteday"])
    day = (rows.dteday - pd.Timestamp("2011-01-03")).dt.days.to_numpy()
    hours = pd.get_dummies(rows.hr + 24 * rows.workingday)
    x = np.c_[hours, rows[["temp", "hum", "windspeed", "weathersit"]]].astype(float)
    kept = (day >= 0) & (day < 728)
    return World(x[kept], np.log(rows.cnt.to_numpy())[kept], day[kept])


def never(world, model):
    return lambda week: None


def weekly(world, model):
    return lambda week: (world.losses(world.days(0, 7 * week)), world.days(7 * week - 7, 7 * week))


def on_a_point(world, model):
    """Each week, fit on the eight weeks before the last, and promote if that week looks better."""

    def step(week):
        nonlocal model
        new, last = (
            world.losses(world.days(7 * week - 63, 7 * week - 7)),
            world.days(7 * week - 7, 7 * week),
        )
        if new[0][last].mean() < model[0][last].mean():
            model = new
            return new, last

    return step


class Loop:
    def __init__(self, world, model):
        self.world = world
        self.serve(model, world.days(7 * (FIRST - 4), 7 * FIRST), FIRST)

    def serve(self, model, holdout, week):
        self.model, self.since, self.known = model, week, 7 * week
        self.reference = self.world.summary(model, holdout, TIME_STEPS)
        self.windows, self.change, self.tries, self.fewest = [], None, 0, 1

    def __call__(self, week):
        world, now = self.world, 7 * week
        self.windows.append(world.summary(self.model, world.days(now - 7, now)))
        ratio = self.windows[0].rows / self.reference.rows
        tolerance = 0.05 * self.reference.value
        last = scan(
            self.reference, self.windows, direction=-1, tolerance=tolerance, horizon=52, ratio=ratio
        )[-1]
        if last.statistic <= last.threshold:
            self.change = None
            return None
        self.change = self.change or (7 * (self.since + last.onset), now)
        times = world.day[world.day < now].astype(float)
        plan = Retraining.of(times, *self.change)
        cut = max(plan.cut, self.known)
        times, holdout = times[times < cut], world.days(cut, now)
        if len(holdout) < self.fewest:
            return None
        self.known, confidence = cut, confidence_at(self.tries + 1, 0.95)
        trials = {start: plan.trial(times, start, 0) for start in plan.starts(times)}
        tried = {start: world.losses(fold.train)[0] for start, fold in trials.items()}
        latest = next(iter(trials.values())).validation
        start = min(tried, key=lambda each: tried[each][latest].mean())
        new, old = tried[start][latest], self.model[0][latest]
        pair = {"new": Prediction(values=new), "old": Prediction(values=old)}
        seen = Resampled(world.sample(latest), pair, resamples=200, confidence=confidence)
        if not power(
            seen, world.sample(holdout), MEAN, ("new", "old"), np.mean(old - new), 0
        ).suffices:
            return None
        self.known, self.tries, world.fits = now, self.tries + 1, world.fits + OUTER_FOLDS
        model, self.fewest = world.losses(world.days(start, cut)), 2 * len(holdout)
        keys = of_gains((self.model[0] - model[0])[holdout], time=world.day[holdout])
        if heldonce.compare(**keys, confidence=confidence).verdict == "pass":
            self.serve(model, holdout, week)
            return model, holdout


POLICIES = {
    "Never retrain": never,
    "Retrain every week on all rows": weekly,
    "Promote on a point estimate": on_a_point,
    "`maintain`": Loop,
}


def play(world, policy):
    """Return the mean loss in service, the fits, the promotions and those that were false."""
    model = world.losses(world.days(0, 7 * (FIRST - 4)))
    world.fits, step, losses, promoted = 0, policy(world, model), [], []
    for week in range(FIRST + 1, world.day.max() // 7 + 2):
        losses.append(model[1][world.days(7 * week - 7, 7 * week)].mean())
        if found := step(week):
            # On real data the truth is unknown, so the four weeks that follow stand in for it.
            rows = world.days(7 * week, 7 * week + 28) if world.chance is None else found[1]
            promoted.append(len(rows) > 0 and found[0][1][rows].mean() >= model[1][rows].mean())
            model = found[0]
    return np.mean(losses), world.fits, len(promoted), sum(promoted), any(promoted)


def policies(runs):
    print("| Change | Policy | Loss | Fits | Promotions | False ones | Histories with one |")
    print("|---|---|--:|--:|--:|--:|--:|")
    worlds = {name: partial(simulated, each) for name, each in CHANGES.items()} | {"Bikes": bikes}
    for name, make in worlds.items():
        drawn = [make(generator(run, "loop")) for run in range(1 if make is bikes else runs)]
        for label, policy in POLICIES.items():
            loss, *counts, share = np.mean([play(each, policy) for each in drawn], axis=0)
            said = " | ".join(f"{each:.1f}" for each in counts)
            print(f"| {name} | {label} | {loss:.4f} | {said} | {share:.0%} |", flush=True)


def tries(runs):
    """An equal challenger is tried twelve times, each on four new weeks."""
    print("| Days | Each try at 95% | With the bound |\n|---|--:|--:|")
    day = np.arange(4 * ROWS) * 7 // ROWS
    for name, rho in (("Independent", 0.0), ("AR(0.7)", 0.7)):
        rng, found = generator(0, "tries", name), []
        for _ in range(20 * runs):
            plain = bounded = False
            for number, shocks in enumerate(autoregressive(rng, rho, 12 * 28).reshape(12, 28), 1):
                gains = 0.2 * shocks[day] + rng.normal(size=len(day))
                daily = np.bincount(day, gains) / np.bincount(day)
                # No interval is narrower than that of independent days.
                if daily.mean() > 1.9 * daily.std() / np.sqrt(28):
                    judged = partial(heldonce.compare, **of_gains(gains, time=day))
                    plain |= judged().verdict == "pass"
                    bounded |= judged(confidence=confidence_at(number, 0.95)).verdict == "pass"
            found.append((plain, bounded))
        print(f"| {name} | {' | '.join(f'{e:.1%}' for e in np.mean(found, axis=0))} |", flush=True)


def status(_):
    """One log is monitored for two years, and its records are then copied to make 100 studies."""
    rng, folder = generator(0, "status"), Path(tempfile.mkdtemp())
    days = pd.date_range(end=pd.Timestamp.now().normalize(), periods=7 * 112).repeat(20)
    y = rng.integers(2, size=len(days))
    log = pd.DataFrame({"day": days, "y": y, "said": y ^ (rng.random(len(y)) < 0.2)})
    log.to_csv(folder / "log.csv", index=False)
    os.chdir(folder)
    monitor = {"data": "log.csv", "predictions": "said", "reference": {"rows": 1120}}
    keys = {
        "task": "classification",
        "target": "y",
        "metric": "accuracy",
        "columns": {"time": "day"},
    }
    protocol = heldonce.Protocol(
        name="first", monitor=monitor | {"window": "week", "tolerance": 0.05}, **keys
    )
    heldonce.monitor(protocol, prefect=False)
    with ledger.writing(Store.near(folder)) as book:
        [study], [service] = book.all(ledger.StudyRecord), book.all(ledger.Service)
        [page], windows = book.all(ledger.Event, kind="page"), book.all(ledger.WindowRecord)
        for key in (f"copy{n}" for n in range(99)):
            book.add(replace(study, id=key, name=key))
            book.add(replace(service, id=key, study=key))
            for window in windows:
                book.add(replace(window, watch=key))
                book.add(
                    replace(page, watch=key, detail=page.detail | {"study": key, "service": key})
                )
    commands = {
        "`heldonce status`": ["-m", "heldonce", "status"],
        "Importing pandas and scikit-learn": ["-c", "import pandas, sklearn.metrics"],
    }
    for name, words in commands.items():
        took = []
        for _ in range(3):
            start = time.perf_counter()
            subprocess.run([sys.executable, *words], check=True, capture_output=True)
            took.append(time.perf_counter() - start)
        print(f"{name}: {np.median(took):.2f} s")
    print(f"The store is in {folder}.")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (policies, tries, status)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--runs", type=int, default=20)
    given = parser.parse_args()
    for each in given.parts:
        parts[each](given.runs)
