"""What the scan keeps of a window, so that its rows are never scored again."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from math import hypot, isfinite, isnan
from typing import Any

import numpy as np

from heldonce.core.arrays import Floats, Integers
from heldonce.core.hashing import row_hashes
from heldonce.core.inference.resampling import rounding_scale
from heldonce.core.metrics import Metric
from heldonce.core.prediction import Prediction
from heldonce.core.sample import Sample
from heldonce.core.units import MOST_UNITS, TIME_BLOCKS, Units, units_of
from heldonce.core.weights import weigh


@dataclass(frozen=True)
class Groups:
    """One entry a group, or a pool of groups. A group has the same pool in every window, which
    bounds the record's size and keeps the covariance between windows."""

    pools: tuple[int, ...]
    influence: tuple[float, ...]
    shares: tuple[float, ...]
    # The smallest hashes are the same random sample of groups in every window.
    keys: tuple[int, ...]


@dataclass(frozen=True)
class Summary:
    value: float
    standard_error: float
    rows: int
    # The effective number of units behind the standard error, where they are not rows.
    units: float | None = None
    # The standard error if rows were independent, and the part that comes from blocks of time.
    row_error: float = 0.0
    time_error: float = 0.0
    groups: Groups | None = None
    # How far the value is from the metric's best and worst, where it has them.
    to_best: float | None = None
    to_worst: float | None = None
    # For each block of time in order, its rows and what it alone says of the value.
    blocks: tuple[tuple[int, float], ...] = ()

    @property
    def in_time(self) -> tuple[tuple[int, float], ...]:
        """The blocks, or one for all rows where there are none."""
        return self.blocks or ((self.rows, self.value),)

    def with_error_scaled(self, factor: float) -> "Summary":
        if factor == 1:
            return self
        groups = self.groups and replace(
            self.groups, influence=tuple(factor * each for each in self.groups.influence)
        )
        errors = {name: factor * getattr(self, name) for name in ("standard_error", "time_error")}
        return replace(self, groups=groups, **errors)

    def to_json(self) -> dict[str, Any]:
        record = asdict(self)
        if self.groups:
            record["groups"] = {name: list(each) for name, each in record["groups"].items()}
        return record | {"blocks": [list(each) for each in self.blocks]}

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "Summary":
        held = record.get("groups")
        groups = Groups(**{name: tuple(each) for name, each in held.items()}) if held else None
        blocks = tuple(map(tuple, record.get("blocks", ())))
        return cls(**{**record, "groups": groups, "blocks": blocks})


def pooled(windows: Sequence[Summary]) -> Summary:
    """Return several windows as one, weighted by their rows."""
    rows = np.array([each.rows for each in windows])
    shares = rows / rows.sum()

    def mean(name: str) -> Any:
        values = [getattr(each, name) for each in windows]
        return None if None in values else float(shares @ values)

    def error(name: str) -> float:
        return float(np.linalg.norm(shares * [getattr(each, name) for each in windows]))

    whole = Summary(
        mean("value"),
        error("standard_error"),
        int(rows.sum()),
        sum(each.units or 0 for each in windows) or None,
        error("row_error"),
        error("time_error"),
        to_best=mean("to_best"),
        to_worst=mean("to_worst"),
        blocks=tuple(block for each in windows for block in each.in_time),
    )
    parts = [
        (share, each.groups) for share, each in zip(shares, windows, strict=True) if each.groups
    ]
    if not parts:
        return whole
    influence, sizes = (
        np.sum([w * np.bincount(g.pools, getattr(g, name), MOST_UNITS) for w, g in parts], axis=0)
        for name in ("influence", "shares")
    )
    pools = np.flatnonzero(sizes)
    keys = np.unique(np.concatenate([each.keys for _, each in parts]))[:MOST_UNITS]
    groups = Groups(*(tuple(e.tolist()) for e in (pools, influence[pools], sizes[pools], keys)))
    by_group = hypot(float(np.linalg.norm(influence)), whole.time_error)
    return replace(whole, groups=groups, standard_error=max(whole.standard_error, by_group))


def without_single_time(sample: Sample) -> Sample:
    """One date gives no interval over time. The alarm rule has its own allowance for that."""
    single = sample.times is not None and len(np.unique(sample.times)) == 1
    return replace(sample, times=None) if single else sample


def summarise(
    sample: Sample,
    prediction: Prediction,
    metric: Metric,
    group_keys: Integers | None,
    steps: int = TIME_BLOCKS,
) -> Summary | None:
    """None if the metric is undefined on these rows, or would be without one of their units.

    `steps` is the most blocks of time to keep.
    """
    rows = len(sample)
    if rows < 2 or not prediction.offers(metric.needs):
        return None
    value = metric.value(sample, prediction)
    if isnan(value):
        return None
    predicted = metric.input(prediction)
    declared = {units.kind: units for units in units_of(sample)}
    cuts = {"row": Units("row", np.arange(rows), rows), **declared}
    if group_keys is not None:
        cuts["group"], pools, keys = _keyed(group_keys)
    influence = {kind: _influence(sample, predicted, metric, each) for kind, each in cuts.items()}
    errors = {kind: float(np.linalg.norm(each)) for kind, each in influence.items()}
    if any(map(isnan, errors.values())):
        return None

    # Rounding alone is no variation.
    errors = {
        kind: e if e > 1e-11 * rounding_scale(sample, value) else 0.0 for kind, e in errors.items()
    }
    least = 0.0 if errors["row"] else _one_row(sample, predicted, metric, value)
    row_error, time_error = errors["row"] or least, errors.get("time", 0.0)
    weights = sample.row_weights()
    sizes = [each.effective(weights) for kind, each in cuts.items() if kind != "row"]
    groups = None
    if group_keys is not None:
        shares = np.bincount(cuts["group"].index, weights)
        parts = pools, influence["group"], shares / shares.sum(), keys
        groups = Groups(*(tuple(each.tolist()) for each in parts))
    worst, best = metric.limits(sample.problem)[:: metric.direction or 1]
    return Summary(
        value,
        hypot(errors.get("group", 0.0), time_error) or row_error,
        rows,
        min((size for size in sizes if size > 1), default=None),
        row_error,
        time_error,
        groups,
        max(abs(best - value), least) if isfinite(best) else None,
        abs(worst - value) if isfinite(worst) else None,
        _blocks(sample, predicted, metric, value, steps) if time_error else (),
    )


def _blocks(
    sample: Sample, predicted: Floats, metric: Metric, value: float, steps: int
) -> tuple[tuple[int, float], ...]:
    """Return the jackknife's pseudo-values, which for a mean are the blocks' own means."""
    units = units_of(sample, steps)[-1]
    rows, weights = np.bincount(units.index), weigh(sample, units.index, 1 - np.eye(units.count))
    own = (value - metric.replicates(sample, predicted, weights)) * (len(sample) - rows) / rows
    own += value - np.average(own, weights=rows)
    return () if np.isnan(own).any() else tuple(zip(rows.tolist(), own.tolist(), strict=True))


def _keyed(group_keys: Integers) -> tuple[Units, Integers, Integers]:
    """The units, the pool of each, and the sample of keys."""
    # 53 bits pass through any reader of JSON unchanged.
    hashes = row_hashes([("group", group_keys.astype(np.uint64))], len(group_keys)) >> np.uint64(11)
    keys, index = np.unique(hashes.astype(np.int64), return_inverse=True)
    pools = keys % MOST_UNITS
    if len(keys) > MOST_UNITS:
        pools, index = np.unique(pools[index], return_inverse=True)
    return Units("group", index, len(pools)), pools, keys[:MOST_UNITS]


def _influence(sample: Sample, predicted: Floats, metric: Metric, units: Units) -> Floats:
    """Each unit's pull on the value. The squares add up to the jackknife variance."""
    if units.count < 2:
        return np.zeros(1)
    units = units.pooled(0)
    without = metric.replicates(
        sample, predicted, weigh(sample, units.index, 1 - np.eye(units.count))
    )
    return np.asarray((without.mean() - without) * np.sqrt(1 - 1 / units.count))


def _one_row(sample: Sample, predicted: Floats, metric: Metric, value: float) -> float:
    """Where nothing varies, the error is about what one contrary row would have changed."""
    least, most = metric.limits(sample.problem)
    span = most - least if isfinite(most - least) else 0.0
    trials = len(sample)
    if (table := metric.outcome_values(sample.problem)) is not None:
        trials = int(np.sum(~np.isnan(table[sample.y, predicted])))
    elif sample.problem.classes:
        counts = sample.class_counts()
        trials = int(counts[counts > 0].min())
    return (span or abs(value) or 1.0) / trials
