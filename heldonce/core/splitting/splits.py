"""Which side each row is on. Rows that already have a side keep it."""

import numpy as np

from heldonce.core.arrays import Integers, Mask, generator
from heldonce.core.dataset import Dataset
from heldonce.core.problem import label_key
from heldonce.core.splitting.clusters import Clusters, clusters_of, unseen_later
from heldonce.core.tables.times import instant
from heldonce.errors import SettingError, nearest
from heldonce.protocols.schema import Spec

UNKNOWN, DEVELOPMENT, HOLDOUT, GAP = -1, 0, 1, 2
SIDE_NAMES = np.array(["development", "holdout", "gap"])


def assign_sides(spec: Spec, data: Dataset, known: Integers, known_groups: Integers) -> Integers:
    """`known` holds each row's earlier side and `known_groups` its group's, or UNKNOWN."""
    if not spec.has_holdout:
        return np.full(len(data), DEVELOPMENT, np.int8)
    holdout = spec.split.holdout

    if spec.columns.site and holdout.sites is not None:
        proposed = _is_one_of(data, spec.columns.site, holdout.sites)
    elif spec.split_by == "file":
        proposed = data.in_holdout_file
    elif spec.split.column and holdout.value:
        wanted = _is_one_of(data, spec.split.column, (holdout.value,))
        proposed = np.where(data.frame[spec.split.column].isna(), GAP, wanted)
    elif spec.columns.group and holdout.groups is not None:
        proposed = _is_one_of(data, spec.columns.group, holdout.groups)
    elif spec.split_by in ("time", "group_time"):
        proposed = _by_time(spec, data, known, known_groups)
    else:
        proposed = _at_random(spec, data, known, known_groups)
    return np.where(known == UNKNOWN, proposed, known).astype(np.int8)


def _is_one_of(data: Dataset, column: str, values: tuple[str, ...]) -> Mask:
    index, distinct = data.frame[column].factorize()
    exact = [str(value) for value in distinct]
    chosen = np.zeros(len(distinct) + 1, bool)
    for value in values:
        same = np.array(exact) == value
        if not same.any():
            same = np.array([label_key(v) == label_key(value) for v in exact])
        if not same.any():
            raise SettingError(
                "split.holdout", f"no row has `{value}` in `{column}`. {nearest(value, exact)}"
            )
        chosen[:-1] |= same
    return np.asarray(chosen[index])


def inherited(clusters: Clusters, known: Integers, known_groups: Integers) -> Integers:
    """For each row, the side of its cluster's known rows; development wins a conflict."""
    sides = np.full(len(clusters), UNKNOWN)
    for side in (HOLDOUT, DEVELOPMENT):
        sides[clusters.index[(known == side) | (known_groups == side)]] = side
    return sides[clusters.index]


def _at_random(spec: Spec, data: Dataset, known: Integers, known_groups: Integers) -> Integers:
    by_group = spec.split_by == "group"
    sides = inherited(clusters_of(data.sample, by_group=by_group), known, known_groups)
    new = np.flatnonzero(sides == UNKNOWN)
    if len(new):
        clusters = clusters_of(data.sample.take(new), by_group=by_group)
        # A stream for each size of table, or rows that arrive singly would all go one way.
        grown = [len(data)] if len(new) < len(data) else []
        rng = generator(spec.seed, "holdout", *grown)
        sides[new] = clusters.draw(spec.split.holdout.fraction or 0, rng)
    return sides


def _by_time(spec: Spec, data: Dataset, known: Integers, known_groups: Integers) -> Integers:
    times = data.sample.times
    assert times is not None
    cut = _cut(spec, data, known)
    later = times >= cut
    earlier = (times < cut) & (times + data.label_delay <= cut)
    if spec.split_by == "group_time":
        clusters = clusters_of(data.sample, by_group=True)
        taken = inherited(clusters, known, known_groups)
        new = taken == UNKNOWN
        trained, scored = unseen_later(
            clusters, earlier & new, later & new, generator(spec.seed, "holdout")
        )
        earlier = trained | (earlier & (taken == DEVELOPMENT))
        later = scored | (later & (taken == HOLDOUT))
    return np.select([earlier, later], [DEVELOPMENT, HOLDOUT], GAP)


def _cut(spec: Spec, data: Dataset, known: Integers) -> float:
    """The holdout's first time."""
    times, holdout = data.sample.times, spec.split.holdout
    assert times is not None
    if holdout.start:
        return instant(holdout.start, data.frame[spec.columns.time], "split.holdout.from")
    dated = ~np.isnan(times)
    if (frozen := dated & (known == HOLDOUT)).any():
        return float(times[frozen].min())
    distinct, counts = np.unique(times[dated], return_counts=True)
    if len(distinct) < 2:
        raise SettingError(
            "columns.time", "has fewer than two distinct times, so it cannot be cut."
        )
    share_from = 1 - np.cumsum(counts)[:-1] / counts.sum()
    return float(distinct[1 + np.argmin(np.abs(share_from - (holdout.fraction or 0)))])
