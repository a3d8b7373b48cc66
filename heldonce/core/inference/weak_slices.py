"""Weak slices: found on development rows, and confirmed or not on rows that the search never saw.

A search always finds something, so only the confirmation says that a slice is really weak.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import stdtr

from heldonce.core.arrays import Floats, Integers, Mask
from heldonce.core.metrics import Metric
from heldonce.core.metrics.probabilities import EPSILON, of_true_class
from heldonce.core.prediction import Prediction
from heldonce.core.sample import Sample
from heldonce.core.units import units_of
from heldonce.core.weights import weigh

MOST_SLICES, MOST_CUTS, MOST_CATEGORIES, FIRST_CLAUSES = 5, 20, 50, 6
LEAST_SHARE, FEWEST_ROWS, FEWEST_TESTED_ROWS, FEWEST_UNITS = 0.05, 50, 20, 5
# To be worth a test, a slice must stand out by so many standard errors, and by this factor.
LEAST_Z, LEAST_RATIO, MOST_OVERLAP = 3.0, 1.2, 0.3


@dataclass(frozen=True)
class Clause:
    column: str
    test: Literal["<=", ">", "=", "is blank"]
    value: float | str | None = None

    def holds(self, frame: pd.DataFrame) -> Mask:
        cells = frame[self.column]
        if self.test == "is blank":
            return np.asarray(cells.isna())
        found = {"<=": cells.le, ">": cells.gt, "=": cells.eq}[self.test](self.value)
        return np.asarray(found.to_numpy(bool, na_value=False))

    def __str__(self) -> str:
        value = f"{self.value:.15g}" if isinstance(self.value, float) else self.value
        return f"{self.column} {self.test}" + f" {value}" * (value is not None)


@dataclass(frozen=True)
class WeakSlice:
    """`rows` and the mean losses are the development rows', until a holdout has tested it."""

    model: str
    where: str
    columns: Sequence[str]
    rows: int
    loss: float | None
    loss_elsewhere: float | None
    confirmed: bool | None
    loss_name: str
    clauses: Sequence[Clause]


def row_losses(sample: Sample, prediction: Prediction, metric: Metric) -> tuple[str, Floats] | None:
    """Return the loss of each row that is nearest to the metric, and its name."""
    if prediction.values is not None:
        errors = np.abs(prediction.values - sample.y)
        squared = metric.name in ("rmse", "r2")
        return ("squared error", errors**2) if squared else ("absolute error", errors)
    if prediction.probabilities is not None and metric.needs != "decisions":
        chance = of_true_class(sample, prediction.probabilities)
        if "log_loss" in metric.name:
            return "log loss", -np.log(np.clip(chance, EPSILON, 1))
        return "squared error", (1 - chance) ** 2
    if prediction.decisions is None:
        return None
    name = "error rate" if sample.problem.costs is None else "cost"
    return name, sample.problem.cost_matrix[sample.y, prediction.decisions]


class _Column:
    """A feature in bins. Each clause is a set of those, which `members` has a row for."""

    def __init__(self, name: str, cells: pd.Series) -> None:
        self.clauses = [Clause(name, "is blank")]
        if cells.dtype.kind in "fi" and cells.nunique() > 2:
            values = cells.to_numpy(float, na_value=np.nan)
            levels = np.arange(1, MOST_CUTS) / MOST_CUTS
            cuts = _readable(np.nanquantile(values, levels, method="inverted_cdf"))
            self.bins: Integers = np.where(np.isnan(values), 0, 1 + np.searchsorted(cuts, values))
            below = np.tri(len(cuts), len(cuts) + 1)
            sets = np.vstack([below, 1 - below])
            self.clauses += [Clause(name, t, float(cut)) for t in ("<=", ">") for cut in cuts]
        else:
            common = cells.value_counts().index[:MOST_CATEGORIES]
            places = common.get_indexer(cells)
            self.bins = np.where(cells.isna(), 0, np.where(places < 0, len(common), places) + 1)
            sets = np.eye(len(common), len(common) + 1)
            as_number = cells.dtype.kind in "fib"
            self.clauses += [Clause(name, "=", float(e) if as_number else str(e)) for e in common]
        self.members = np.zeros((1 + len(sets), 1 + sets.shape[1]))
        self.members[0, 0], self.members[1:, 1:] = 1, sets

    def rows(self, clause: int) -> Mask:
        return np.asarray(self.members[clause][self.bins] > 0)


def _readable(cuts: Floats) -> Floats:
    """Round cuts to a hundredth of their range, which moves them less than their own error."""
    places = 2 - int(np.floor(np.log10(np.ptp(cuts)))) if np.ptp(cuts) else 15
    return np.unique(np.round(cuts, places))


def _best_clauses(
    columns: Sequence[_Column], excess: Floats, rows: Mask, fewest: float, others: int
) -> list[tuple[float, int, int]]:
    """Return each column's best clause among `rows`, as its z value, column and number, best first.

    `excess` is each row's standardised loss, and `others` counts all the rows being searched.
    """
    found, inside = [], excess[rows]
    for at, column in enumerate(columns):
        bins, size = column.bins[rows], column.members.shape[1]
        counts, sums = (column.members @ np.bincount(bins, each, size) for each in (None, inside))
        allowed = (counts >= fewest) & (counts <= others / 2)
        z = np.where(
            allowed, sums / np.sqrt(np.maximum(counts * (1 - counts / others), 1)), -np.inf
        )
        found.append((float(z.max()), at, int(z.argmax())))
    return sorted(found, reverse=True)


def _search(columns: Sequence[_Column], losses: Floats) -> Iterator[list[tuple[int, int]]]:
    """Yield the clauses of each slice. Each is the worst among the rows that no earlier one has."""
    free, fewest = np.ones(len(losses), bool), max(LEAST_SHARE * len(losses), FEWEST_ROWS)
    while free.sum() > 2 * fewest and (spread := losses[free].std()):
        excess, count = (losses - losses[free].mean()) / spread, int(free.sum())
        # A first clause may hold most rows, so it is picked without the limit on size.
        broad = _best_clauses(columns, excess, free, fewest, 2 * count)[:FIRST_CLAUSES]
        z, *single = _best_clauses(columns, excess, free, fewest, count)[0]
        best = [(single[0], single[1])]
        for _, at, clause in broad:
            narrowed = free & columns[at].rows(clause)
            both, *second = _best_clauses(columns, excess, narrowed, fewest, count)[0]
            if both > z + (len(best) == 1):  # a second clause must earn its place
                z, best = both, [(at, clause), (second[0], second[1])]
        if z < LEAST_Z:
            return
        yield best
        free &= ~np.all([columns[at].rows(clause) for at, clause in best], axis=0)


def find_weak_slices(
    model: str, features: pd.DataFrame, sample: Sample, prediction: Prediction, metric: Metric
) -> list[WeakSlice]:
    """Search one or two features at a time. Not the label: a rare one is always hard."""
    columns = [
        _Column(str(n), cells) for n, cells in features.items() if cells.dtype.kind in "fibO"
    ]
    if not columns or (named := row_losses(sample, prediction, metric)) is None:
        return []
    (loss_name, losses), weights, found = named, weigh(sample).of_replicate(0), []
    taken = np.zeros(len(sample), bool)
    # One wild row must not make its neighbours a slice.
    tamed = losses if sample.truth_weights is None else losses * sample.truth_weights
    tamed = np.minimum(tamed, np.quantile(tamed, 0.995) or np.inf)
    for _, places in zip(range(2 * MOST_SLICES), _search(columns, tamed), strict=False):
        clauses = [columns[at].clauses[clause] for at, clause in places]
        rows = np.all([each.holds(features) for each in clauses], axis=0)
        loss, elsewhere = _means(losses, weights, rows)
        if (loss or 0) > LEAST_RATIO * (elsewhere or 0) and taken[rows].mean() <= MOST_OVERLAP:
            names = list(dict.fromkeys(each.column for each in clauses))
            figures = int(rows.sum()), loss, elsewhere, None, loss_name, clauses
            found.append(WeakSlice(model, " and ".join(map(str, clauses)), names, *figures))
            taken |= rows
    return found[:MOST_SLICES]


def _means(losses: Floats, weights: Floats, rows: Mask) -> tuple[float | None, float | None]:
    inside, outside = (
        float(np.average(losses[part], weights=weights[part])) if weights[part].any() else None
        for part in (rows, ~rows)
    )
    return inside, outside


def confirm_weak_slices(
    slices: Sequence[WeakSlice],
    features: pd.DataFrame,
    sample: Sample,
    prediction: Prediction,
    metric: Metric,
    level: float,
) -> list[WeakSlice]:
    """Test each slice's loss against the other rows', with Holm's correction. Worst come first."""
    named = row_losses(sample, prediction, metric)
    if named is None:
        return list(slices)
    losses, weights, tested = named[1], weigh(sample).of_replicate(0), []
    for each in slices:
        rows = np.all([clause.holds(features) for clause in each.clauses], axis=0)
        loss, elsewhere = _means(losses, weights, rows)
        found = replace(each, rows=int(rows.sum()), loss=loss, loss_elsewhere=elsewhere)
        tested.append((_chance(sample, losses, weights, rows), found))
    judged, holds = [], True
    for place, (chance, each) in enumerate(sorted(tested, key=lambda pair: pair[0])):
        holds = holds and chance <= level / (len(tested) - place)
        judged.append(replace(each, confirmed=bool(holds)))
    return sorted(judged, key=lambda each: (not each.confirmed, -(each.loss or 0)))


def _chance(sample: Sample, losses: Floats, weights: Floats, rows: Mask) -> float:
    """Return the one-sided p value of the excess, with its error taken over the units."""
    loss, elsewhere = _means(losses, weights, rows)
    if loss is None or elsewhere is None or min(rows.sum(), (~rows).sum()) < FEWEST_TESTED_ROWS:
        return 1.0
    inside, outside = (np.where(part, weights / weights[part].sum(), 0) for part in (rows, ~rows))
    pull, variance, fewest = inside * (losses - loss) - outside * (losses - elsewhere), 0.0, np.inf
    for units in units_of(sample):
        count = min(units.effective(inside), units.effective(outside))
        variance += np.sum(np.bincount(units.index, pull) ** 2) * count / max(count - 1, 1)
        fewest = min(fewest, count)
    if fewest < FEWEST_UNITS:
        return 1.0
    return float(stdtr(fewest - 1, (elsewhere - loss) / max(np.sqrt(variance), 1e-300)))
