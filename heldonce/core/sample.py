"""The labelled rows that a metric is computed on, with what makes them dependent."""

from dataclasses import dataclass, replace

import numpy as np

from heldonce.core.arrays import Floats, Integers, Mask
from heldonce.core.problem import Problem


@dataclass(frozen=True, eq=False)
class Sample:
    """`y` holds class codes or values. `copies` numbers the sets of rows that repeat each other."""

    problem: Problem
    y: Floats
    weights: Floats | None = None
    groups: Integers | None = None
    times: Floats | None = None
    copies: Integers | None = None
    equal_groups: bool = False

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Integers | Mask) -> "Sample":
        arrays = {
            name: getattr(self, name) for name in ("y", "weights", "groups", "times", "copies")
        }
        return replace(self, **{name: a[rows] for name, a in arrays.items() if a is not None})

    @property
    def is_weighted(self) -> bool:
        return self.row_weights() is not None or self.problem.priors is not None

    def row_weights(self) -> Floats | None:
        """The declared weights; with `aggregate: groups`, scaled to 1 in each group."""
        if not self.equal_groups or self.groups is None:
            return self.weights
        weights = np.ones(len(self)) if self.weights is None else self.weights
        totals = np.bincount(self.groups, weights)[self.groups]
        return np.divide(weights, totals, out=np.zeros(len(self)), where=totals > 0)

    def class_counts(self) -> Integers:
        if self.problem.binary:
            return np.array([np.count_nonzero(self.y == code) for code in (0, 1)])
        return np.bincount(self.y[self.y >= 0], minlength=len(self.problem.classes))
