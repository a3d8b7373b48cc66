"""False alarms, power and drift flags on simulated data, beside a test for each window.

make -C benchmarks alarms flags
"""

import argparse
from dataclasses import dataclass
from math import hypot, inf, sqrt

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import ndtri
from scipy.stats import ks_2samp

from heldonce.core.arrays import generator
from heldonce.core.metrics import CATALOG
from heldonce.core.monitoring.alarms import health
from heldonce.core.monitoring.drift import drift
from heldonce.core.monitoring.scan import scan
from heldonce.core.monitoring.sensitivity import detectable_change
from heldonce.core.monitoring.window_summary import Summary, summarise
from heldonce.core.prediction import Prediction, two_columns
from heldonce.core.problem import Problem
from heldonce.core.sample import Sample

HORIZON, ONSET, REFERENCE_WINDOWS = 52, 19, 5
SHARED = 0.3
LEVELS = {"error_rate": 0.1, "roc_auc": 0.85, "mae": 1.0}


@dataclass(frozen=True)
class Design:
    """`groups` is the number in a window, and `returning` says who they are."""

    metric: str = "error_rate"
    groups: int = 0
    returning: str = "none"
    autocorrelation: float = 0.0
    rows: int = 200
    groups_are_dates: bool = False


class Population:
    """Standard normal columns for a reference and its windows, with the design's dependence."""

    def __init__(self, design: Design, rng: np.random.Generator, columns: int = 1) -> None:
        self.design, self.rng, self.columns = design, rng, columns
        self.effects = rng.standard_normal((2 * HORIZON * design.groups, columns))
        self.taken, self.state = 0, rng.standard_normal((1, columns))

    def _groups(self, windows: int) -> np.ndarray:
        count, returning = self.design.groups, self.design.returning
        if returning == "panel" or (returning == "new panel" and self.taken):
            return np.arange(count) + (returning == "new panel") * REFERENCE_WINDOWS * count
        if returning == "pool":
            return np.concatenate([self.rng.permutation(4 * count)[:count] for _ in range(windows)])
        return (self.taken * count + np.arange(windows * count)) % len(self.effects)

    def draw(self, windows: int = 1) -> tuple[np.ndarray, np.ndarray | None]:
        design, rows = self.design, windows * self.design.rows
        values, groups = self.rng.standard_normal((rows, self.columns)), None
        if rho := design.autocorrelation:
            values = lfilter([sqrt(1 - rho**2)], [1, -rho], values, axis=0, zi=rho * self.state)[0]
            self.state = values[-1:]
        if design.groups:
            # Rows choose their group at random, so groups differ in size.
            groups = self.rng.choice(self._groups(windows), rows)
            values = sqrt(SHARED) * self.effects[groups] + sqrt(1 - SHARED) * values
        self.taken += windows
        return values, groups

    def scored(self, worse: float = 0.0, windows: int = 1) -> tuple[Sample, Prediction]:
        values, groups = self.draw(windows)
        z, name = values[:, 0], self.design.metric
        level = LEVELS[name] - CATALOG[name].direction * worse
        times = np.arange(len(z), dtype=float) if self.design.autocorrelation else None
        if self.design.groups_are_dates:
            groups, times = None, groups
        if name == "mae":
            sample = Sample(Problem(), z * level * sqrt(np.pi / 2), groups=groups, times=times)
            return sample, Prediction(values=np.zeros(len(z)))
        y = (self.rng.random(len(z)) < 0.3).astype(np.int16)
        sample = Sample(Problem((0, 1)), y, groups=groups, times=times)
        if name == "roc_auc":
            return sample, Prediction(scores=two_columns(z + y * sqrt(2) * ndtri(level), 0))
        return sample, Prediction(decisions=y ^ (z < ndtri(level)))

    def summary(self, worse: float = 0.0, windows: int = 1) -> Summary:
        sample, prediction = self.scored(worse, windows)
        keys = None if sample.groups is None else sample.groups.astype(np.uint64)
        found = summarise(sample, prediction, CATALOG[self.design.metric], keys)
        assert found is not None
        return found


ALARM_DESIGNS = {
    "Rows, error rate": Design(),
    "Rows, AUC": Design("roc_auc"),
    "Rows, MAE": Design("mae"),
    "30 new groups a window": Design(groups=30),
    "The reference's 30 groups in every window": Design(groups=30, returning="panel"),
    "30 of the same 120 groups a window": Design(groups=30, returning="pool"),
    "A panel of 30 that the reference lacks": Design(groups=30, returning="new panel"),
    "Time order, AR(0.8), MAE": Design("mae", autocorrelation=0.8),
    "The reference's 10 groups, MAE": Design("mae", groups=10, returning="panel"),
    "Returning groups and AR(0.5)": Design(groups=30, returning="pool", autocorrelation=0.5),
    "One date a window, MAE": Design("mae", groups=1, groups_are_dates=True),
}


def window_error(design: Design, rng: np.random.Generator) -> float:
    """The true standard error of one window, over new populations."""
    metric = CATALOG[design.metric]
    return float(np.std([metric.value(*Population(design, rng).scored()) for _ in range(2000)]))


def one_run(design: Design, error: float, rng: np.random.Generator) -> list[float]:
    population, direction = Population(design, rng), CATALOG[design.metric].direction
    reference = population.summary(windows=REFERENCE_WINDOWS)
    plan = {"horizon": HORIZON, "ratio": 1 / REFERENCE_WINDOWS}

    def by_scan(windows: list[Summary], tolerance: float) -> list[bool]:
        steps = scan(reference, windows, direction=direction, tolerance=tolerance, **plan)
        return [step.statistic > step.threshold for step in steps]

    def by_window(windows: list[Summary], tolerance: float) -> list[bool]:
        return [
            direction * (reference.value - each.value) - tolerance
            > 1.96 * hypot(each.standard_error, reference.standard_error)
            for each in windows
        ]

    steady = [population.summary() for _ in range(HORIZON)]
    # The tolerance is one standard error, and the rise three more.
    windows, delays = steady[:ONSET], [inf]
    while inf in delays and len(windows) < HORIZON:
        windows += [population.summary(4 * error) for _ in range(min(7, HORIZON - len(windows)))]
        alarms = [rule(windows, error)[ONSET:] for rule in (by_scan, by_window)]
        delays = [each.index(True) + 1 if any(each) else inf for each in alarms]
    stated = detectable_change(
        reference, design.rows, tolerance=error, single_dates=design.groups_are_dates, **plan
    )
    kept, before = np.nan, []
    if reference.time_error and not design.groups_are_dates:
        # With a time, the change that is stated depends on the healthy windows so far.
        before, keys = steady[:ONSET], {"direction": direction, "tolerance": error}
        found = health({0: reference}, dict(enumerate(before)), horizon=HORIZON, **keys)
        stated = found.detectable_change
    if stated < inf:
        changed = [population.summary(stated) for _ in range(4)]
        kept = any(by_scan(before + changed, error)[len(before) :])
    return [any(by_scan(steady, 0)), any(by_window(steady, 0)), *delays, kept]


def alarms(runs: int, seed: int, only: str) -> None:
    print(
        "| Design | False alarms | Found | Delay | Stated change found "
        "| Per-window test: false alarms | Found | Delay |\n|---|" + "--:|" * 7
    )
    for name, design in ALARM_DESIGNS.items():
        if only in name:
            rng = generator(seed, "alarms", name)
            error = window_error(design, rng)
            results = np.array([one_run(design, error, rng) for _ in range(runs)]).T
            ours, theirs = (
                f"{false.mean():.1%} | {np.mean(delay < inf):.1%} | {np.median(delay):g}"
                for false, delay in zip(results[:2], results[2:4], strict=True)
            )
            stated = results[4][~np.isnan(results[4])]
            kept = f"{stated.mean():.0%}" if len(stated) > runs / 2 else "none stated"
            print(f"| {name} | {ours} | {kept} | {theirs} |", flush=True)


FLAG_DESIGNS = {
    "Rows": Design(),
    "30 new groups a window": Design(groups=30),
    "The reference's 30 groups": Design(groups=30, returning="panel"),
    "30 of the same 120 groups": Design(groups=30, returning="pool"),
    "AR(0.8), 200 rows a window": Design(autocorrelation=0.8),
    "AR(0.8), 1,000 rows a window": Design(autocorrelation=0.8, rows=1000),
    "AR(0.3), 200 rows a window": Design(autocorrelation=0.3),
    "30 of 120 groups, and AR(0.5)": Design(groups=30, returning="pool", autocorrelation=0.5),
}
NUMBERS = 16


def table(values: np.ndarray) -> pd.DataFrame:
    """Sixteen numbers, one of them often blank, a rare flag and two categories."""
    columns = {f"x{i}": values[:, i] for i in range(NUMBERS)}
    columns["x1"] = np.where(values[:, 16] > 0.5, np.nan, values[:, 1])
    columns["flag"] = values[:, 17] > 1.3
    for i in (18, 19):
        columns[f"c{i}"] = np.array(list("cadbe"))[np.digitize(values[:, i], [-1, 0, 0.5, 2])]
    return pd.DataFrame(columns)


def one_window(design: Design, shift: float, rng: np.random.Generator) -> list[float]:
    population = Population(design, rng, columns=20)
    (before, old), (after, new) = population.draw(REFERENCE_WINDOWS), population.draw()
    after[:, 0] += shift
    found = drift(
        table(before),
        table(after),
        reference_groups=old,
        window_groups=new,
        ordered=bool(design.autocorrelation),
        seed=int(rng.integers(2**31)),
    )
    chances = ks_2samp(before[:, :NUMBERS], after[:, :NUMBERS], method="asymp").pvalue
    return [
        any(each.flagged for each in found),
        found[0].flagged,
        np.mean(["not tested" in each.detail for each in found]),
        chances.min() < 0.05 / NUMBERS,
    ]


def flags(runs: int, seed: int, only: str) -> None:
    print(
        "| Design | Windows with a false flag | Columns not tested | 0.5 SD found | 1 SD found "
        "| KS with Bonferroni: false flag |\n|---|" + "--:|" * 5
    )
    for name, design in FLAG_DESIGNS.items():
        if only in name:
            rng = generator(seed, "flags", name)
            steady, small, large = (
                np.mean([one_window(design, shift, rng) for _ in range(count)], axis=0)
                for shift, count in ((0, runs), (0.5, runs // 5), (1, runs // 5))
            )
            cells = f"{steady[0]:.1%} | {steady[2]:.0%} | {small[1]:.0%} | {large[1]:.0%}"
            print(f"| {name} | {cells} | {steady[3]:.1%} |", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (alarms, flags)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="part of a design's name")
    given = parser.parse_args()
    parts[given.part](given.runs, given.seed, given.only)
