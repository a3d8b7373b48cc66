"""The labelled rows that a metric is computed on, with what makes them dependent."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from heldonce.core.arrays import Floats, Integers, Mask
from heldonce.core.kind import TaskKind, kind_named
from heldonce.core.problem import Problem

STEP_AHEAD = "step"
_TRUTH = ("y", "durations", "events", "rated")


@dataclass(frozen=True, eq=False)
class Sample:
    """`y` holds class codes or values. `copies` numbers the sets of rows that repeat each other.

    `sites` are positions in `site_names`. `fits` says which fit predicted each row, if several did.
    """

    problem: Problem
    y: Floats
    weights: Floats | None = None
    groups: Integers | None = None
    times: Floats | None = None
    copies: Integers | None = None
    equal_groups: bool = False
    sites: Integers | None = None
    site_names: tuple[str, ...] = ()
    fits: Integers | None = None
    # A second grouping that crosses the first, as cases do readers.
    crossed: Integers | None = None
    # Where a row joins two members of one pool, `groups` has the first and this the second.
    partners: Integers | None = None
    # What each row adds to the denominator of a ratio, such as its words.
    per: Floats | None = None
    # For survival: each row's time, and whether it ended in the event. `y` is that by the horizon.
    durations: Floats | None = None
    events: Mask | None = None
    # For a forecast: each row's place in `series_names`, and its step on the grid of times. A row
    # that is scored has its `steps` from the origin, and the `scales` of its error, plain and
    # squared.
    series: Integers | None = None
    series_names: tuple[str, ...] = ()
    ticks: Integers | None = None
    steps: Integers | None = None
    scales: Floats | None = None
    # For a judge's scores: the rows that humans scored too, and how those differ from the rest.
    rated: Mask | None = None
    unlike_rest: str = ""
    # For retrieval: numbers the rows that are ranked together.
    queries: Integers | None = None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def kind(self) -> TaskKind:
        return kind_named(self.problem.task)

    @property
    def origins(self) -> Integers:
        """The step of the grid from which each row is forecast."""
        assert self.ticks is not None and self.steps is not None
        return self.ticks - self.steps

    def take(self, rows: Integers | Mask) -> "Sample":
        held = ((each.name, getattr(self, each.name)) for each in fields(self))
        arrays: Any = {name: each[rows] for name, each in held if isinstance(each, np.ndarray)}
        return replace(self, **arrays)

    def with_truth(self, other: "Sample") -> "Sample":
        """Return these rows with the truth of as many others."""
        return replace(self, **{name: getattr(other, name) for name in _TRUTH})

    @property
    def is_weighted(self) -> bool:
        return self.row_weights() is not None or self.problem.priors is not None

    @cached_property
    def truth_weights(self) -> Floats | None:
        return self.kind.weights(self)

    def row_weights(self) -> Floats | None:
        """What each row weighs in a score."""
        return _product(self.declared_weights(), self.truth_weights)

    def fit_weights(self) -> Floats | None:
        """What each row weighs in a fit, which `aggregate` does not change."""
        return _product(self.weights, self.truth_weights)

    def declared_weights(self) -> Floats | None:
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


def _product(first: Floats | None, second: Floats | None) -> Floats | None:
    return second if first is None else first if second is None else first * second


def within(sample: Sample, rows: Integers) -> Sample:
    """Priors describe the whole population. A slice keeps the weights that they give its rows,
    and with them a class mix of its own."""
    part, priors = sample.take(rows), sample.problem.priors
    if priors is None or len(part) == len(sample):
        return part
    totals = np.bincount(sample.y, sample.row_weights(), len(priors))
    if not totals.all():
        return part
    own, correction = part.row_weights(), (priors / totals)[part.y]
    return replace(
        part,
        problem=replace(part.problem, priors=None),
        weights=correction if own is None else own * correction,
        equal_groups=False,
    )
