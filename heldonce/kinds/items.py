"""Per-item values without a target: each model brings its own scores or losses."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from heldonce.core.arrays import Floats, Mask
from heldonce.core.inference.floors import AT_RANDOM, FEWEST_GROUPS, Size
from heldonce.core.kind import Declared, Drawn, Scored
from heldonce.core.metrics import CATALOG, Metric
from heldonce.core.metrics.metric import metrics_of
from heldonce.core.prediction import Prediction
from heldonce.core.problem import Problem
from heldonce.core.sample import Sample
from heldonce.core.tables.table import Table
from heldonce.core.units import Units
from heldonce.core.views.records import Tables
from heldonce.kinds.regression import Regression
from heldonce.protocols.schema import Spec

if TYPE_CHECKING:  # `compare` starts sooner without what only fitting and drawing need
    from heldonce.core.views.describe import Subject

HIGHEST_RATING, MOST_AVERAGED, MOST_VALUES = 10, 10, 41
# A whole pseudo-row at both ends of a long scale would hide most real gains in ratings.
RATING_PSEUDO_ROWS = 0.25
FEWEST_LABELS = 30


class Items(Regression):
    """Nothing is fitted for these. In a judge's log, the target holds the humans' few scores."""

    name = "items"

    def metrics(self) -> Mapping[str, Metric]:
        return metrics_of(self.name)

    def compared(
        self, outcomes: Sequence[pd.Series], models: Mapping[str, pd.DataFrame], declared: Declared
    ) -> Sample:
        return Sample(Problem(kind=self.name), np.zeros(len(next(iter(models.values())))))

    def as_scored(self, scored: Scored, severity: Mapping[str, float] | None) -> Scored:
        """Where the possible values are known and few, count the items by value. Their mean then
        gets the intervals that allow for a value not seen yet."""
        sample, predictions, metrics = scored
        values = {name: prediction.get("values") for name, prediction in predictions.items()}
        possible = np.unique([0.0, *severity.values()]) if severity else _scale([*values.values()])
        if sample.per is not None or sample.rated is not None or possible is None:
            # The floor for time takes a model's distance from `y` as its loss.
            least = min(each.min() for each in values.values())
            return replace(sample, y=np.full(len(sample), least)), predictions, metrics
        others = tuple(map(str, range(1, len(possible))))
        problem = Problem((0,), others, possible[None, :], kind=self.name)
        cost = replace(CATALOG["expected_cost"], uses_costs=False)
        if not severity and list(possible) != [0, 1]:
            cost = replace(cost, open_ended=True, pseudo_rows=RATING_PSEUDO_ROWS)
        elif not severity and metrics[0].direction < 0:
            cost = replace(cost, open_ended=True)  # losses of 0 and 1 may be counts
        return (
            replace(sample, problem=problem, y=np.zeros(len(sample), np.int16)),
            {name: Prediction(np.searchsorted(possible, each)) for name, each in values.items()},
            [replace(cost, name=each.name, direction=each.direction) for each in metrics],
        )

    def problem(self, spec: Spec, table: Table) -> Problem:
        return Problem(kind=self.name)

    def truth(self, problem: Problem, outcomes: Sequence[pd.Series]) -> Sample:
        sample = super().truth(problem, outcomes)
        return replace(sample, rated=~np.isnan(sample.y))

    def labelled(self, sample: Sample) -> Mask:
        return np.ones(len(sample), bool)

    def floors(self, sample: Sample, metric: Metric, units: Sequence[Units]) -> list[Size]:
        if sample.rated is None:
            return []
        if sample.unlike_rest:
            what = f"items {AT_RANDOM} (these differ from the rest in {sample.unlike_rest})"
            return [Size(what, 0, FEWEST_LABELS, FEWEST_LABELS)]
        found = [Size("labelled items", sample.rated.sum(), FEWEST_LABELS, 50)]
        for each in (each for each in units if each.kind == "group"):
            groups = len(np.unique(each.index[sample.rated]))
            found.append(Size("groups with labels", groups, FEWEST_GROUPS, FEWEST_GROUPS))
        return found

    def views(self, subject: Subject) -> tuple[Tables, Drawn]:
        return Tables(), {}


def _scale(columns: list[Floats]) -> Floats | None:
    """Return the values that occur, with the ends of their scale, if they are right or wrong
    answers, ratings up to 10, or means of a few of those."""
    # The first rows settle most columns, and spare sorting millions of distinct scores.
    for rows in (slice(1000), slice(None)):
        seen = np.unique(np.concatenate([pd.unique(each[rows]) for each in columns]))
        multiples = np.outer(np.arange(1, MOST_AVERAGED + 1), seen[:1000])
        on_grid = (np.abs(multiples - multiples.round()) < 1e-4).all(axis=1).any()
        if not on_grid or len(seen) > MOST_VALUES or seen[0] < 0 or seen[-1] > HIGHEST_RATING:
            return None
    lowest = 0.0 if seen[0] < 1 or seen[-1] <= 1 else 1.0
    return np.union1d(seen, [lowest, max(np.ceil(seen[-1]), 1.0)])


KIND = Items()
