"""For regression by time: what repeating the last known season would have predicted."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from heldonce.core.arrays import Floats, Integers
from heldonce.core.dataset import Dataset
from heldonce.core.inference.conditions import Condition
from heldonce.core.inference.intervals import Resampled
from heldonce.core.inference.verdicts import Verdict
from heldonce.core.metrics.metric import Metric
from heldonce.core.prediction import Prediction
from heldonce.core.series import DAY, MONTH, Grid
from heldonce.errors import DataError, counted
from heldonce.protocols.schema import NAIVE, Spec

_CALENDAR = {"day": DAY, "week": 7 * DAY, "52 weeks": 364 * DAY, "year": 12 * MONTH}
_USUAL_STEPS = (4, 7, 12, 24, 52, 168)
_SEASON = "(last season)"


@dataclass(frozen=True, eq=False)
class Repeated:
    """`values` has one for each row of the dataset. `what` says which is repeated."""

    values: Floats
    what: str


def repeated_season(
    spec: Spec, data: Dataset, development: Integers, metric: Metric
) -> Repeated | None:
    """Choose the season on the development rows. None unless it beats a constant there."""
    applies = spec.task == "regression" and spec.orders_time and not spec.separates_groups
    if not applies or spec.compare.baseline != NAIVE or metric.needs != "values":
        return None
    y, times = data.sample.y, np.asarray(data.sample.times)
    later = development[times[development] >= np.median(times[development])]
    centres = [np.mean(y[later]), np.median(y[later])]

    def score(values: Floats) -> float:
        found = metric.value(data.sample.take(later), Prediction(values=values[later]))
        return float(np.nan_to_num(metric.direction * found, nan=-np.inf))

    cells = _cells(data)
    options = [
        Repeated(
            _latest(pd.factorize(cells * size + phases)[0], times, y, data.label_delay, centres[1]),
            what,
        )
        for what, size, phases in _seasons(times, data.frame[spec.columns.time].dtype.kind == "M")
    ]
    best = max(options, key=lambda each: score(each.values))
    return best if score(best.values) > max(score(np.full(len(y), c)) for c in centres) else None


def _cells(data: Dataset) -> Integers:
    """Number the series. Where rows share a time, a column such as the hour may tell them apart."""
    sample = data.sample
    cells = next(
        (e for e in (sample.groups, sample.sites) if e is not None), np.zeros(len(data), int)
    )
    stamps = pd.factorize(pd.factorize(sample.times)[0] * (cells.max() + 1) + cells)[0]
    most = np.bincount(stamps).max()
    for name in data.features if most > 1 else ():
        if data.frame[name].iloc[:5000].nunique() <= 2 * most:
            codes, distinct = pd.factorize(data.frame[name], use_na_sentinel=False)
            if len(distinct) <= 2 * most and pd.Index(stamps * len(distinct) + codes).is_unique:
                return np.asarray(cells * len(distinct) + codes)
    return cells


def _seasons(times: Floats, dated: bool) -> Iterator[tuple[str, int, Integers | int]]:
    """Yield each season that fits the times, with its steps and each row's place in it."""
    yield "the last known value", 1, 0
    try:
        grid = Grid.of(times, np.zeros(len(times), int), dated=dated, season=7)
        ticks = grid.exact_ticks(times, "")
    except DataError:
        return  # irregular times have no season to repeat
    lengths = {name: each / grid.size for name, each in _CALENDAR.items()}
    for name, steps in (
        lengths if dated else {counted(n, "step"): n for n in _USUAL_STEPS}
    ).items():
        if 1 < steps < np.ptp(ticks) / 2 and abs(steps - round(steps)) < 1e-6:
            yield f"the last known {name}", round(steps), ticks % round(steps)


def _latest(cells: Integers, times: Floats, y: Floats, delay: float, default: float) -> Floats:
    """Return the mean target of each row's cell at the latest time whose labels were known."""
    distinct, stamps = np.unique(times, return_inverse=True)
    keys, index = np.unique(cells * len(distinct) + stamps, return_inverse=True)
    means = np.bincount(index, y) / np.bincount(index)
    known = np.minimum(np.searchsorted(distinct, times - delay, side="right"), stamps)
    at = np.searchsorted(keys, cells * len(distinct) + known) - 1
    return np.where((at >= 0) & (keys[at] // len(distinct) == cells), means[at], default)


def season_condition(
    repeated: Repeated, rows: Integers, whole: Resampled, metric: Metric, challenger: str
) -> Condition | None:
    """Return the condition that stops a pass, if the challenger loses to the last season."""
    pair = {
        challenger: whole.predictions[challenger],
        _SEASON: Prediction(values=repeated.values[rows]),
    }
    gain = whole.like(whole.sample, pair).gain(metric, challenger, _SEASON)
    if gain.estimate is None or gain.estimate >= 0:
        return None
    clear = gain.high is not None and gain.high < 0
    return Condition(
        "season",
        metric.name,
        None,
        f"no loss against repeating {repeated.what}",
        gain.estimate,
        gain.low,
        gain.high,
        Verdict.FAIL if clear else Verdict.INCONCLUSIVE,
        f"repeating {repeated.what} does better",
        "redesign",
    )
