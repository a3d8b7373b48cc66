"""Where a result comes from: its slices and its groups. These describe; they decide nothing."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass, replace

import numpy as np

from heldonce.core.arrays import generator
from heldonce.core.inference.intervals import Interval, Resampled
from heldonce.core.metrics import Metric
from heldonce.core.metrics.own import tolerant
from heldonce.core.sample import within

MOST_GROUPS = 1000


@dataclass(frozen=True)
class Gain:
    challenger: str
    baseline: str
    metric: str
    set: str
    slice: Mapping[str, object] | None
    rows: int
    gain: float | None
    low: float | None
    high: float | None
    reason: str | None

    @property
    def estimate(self) -> float | None:
        return self.gain

    @classmethod
    def of(
        cls,
        found: Interval,
        pair: tuple[str, str],
        metric: Metric,
        set_name: str,
        rows: int,
        label: Mapping[str, object] | None = None,
    ) -> "Gain":
        return cls(*pair, metric.name, set_name, label, rows, *astuple(found))


@dataclass(frozen=True)
class ByGroup:
    """`worst`, `median` and `best` are over the `defined` groups, each scored alone."""

    model: str
    metric: str
    groups: int
    defined: int
    pooled: Interval
    equal_groups: Interval
    worst: float | None
    median: float | None
    best: float | None


def by_group(whole: Resampled, metric: Metric) -> list[ByGroup]:
    """Pooling lets large groups speak for the small ones, so both weightings are shown."""
    sample, metric = whole.sample, tolerant(metric)
    averaged = sample.rated is not None or sample.queries is not None
    if sample.groups is None or sample.partners is not None or averaged:
        return []
    other = whole.like(replace(sample, equal_groups=not sample.equal_groups), whole.predictions)
    pooled, equal = (other, whole) if sample.equal_groups else (whole, other)
    order = np.argsort(sample.groups, kind="stable")
    members = np.split(order, np.flatnonzero(np.diff(sample.groups[order])) + 1)
    drawn = generator(whole.seed, "groups").permutation(len(members))[:MOST_GROUPS]
    groups = [(within(sample, members[each]), members[each]) for each in drawn]
    found = []
    for model, prediction in whole.predictions.items():
        if not prediction.offers(metric.needs):
            continue
        values = np.array([metric.value(part, prediction.take(rows)) for part, rows in groups])
        values = np.sort(values[~np.isnan(values)])[:: metric.direction]
        spread = np.array([values[0], np.median(values), values[-1]]) if len(values) else [None] * 3
        both = pooled.score(metric, model), equal.score(metric, model)
        found.append(
            ByGroup(
                model,
                metric.name,
                len(members),
                len(values),
                *both,
                spread[0],
                spread[1],
                spread[2],
            )
        )
    return found
