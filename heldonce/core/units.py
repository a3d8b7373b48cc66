"""Units of independence: rows, groups, blocks of time, or a forecast's origins or series, as one
integer a row."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from heldonce.core.arrays import Floats, Integers, generator
from heldonce.core.sample import Sample

# Blocks of time: so few that they are nearly independent, and so many that they show if not.
TIME_BLOCKS, TIME_STEPS = 10, 120
MOST_UNITS = 1000

UnitKind = Literal["row", "group", "time", "origin", "series", "query"]


@dataclass(frozen=True, eq=False)
class Units:
    kind: UnitKind
    index: Integers
    count: int
    # The second unit of each row, where a row joins two.
    partner: Integers | None = None
    # For blocks of origins: how many origins there are, and how many blocks a horizon spans.
    origins: int = 0
    overlap: float = 1.0

    @property
    def size(self) -> int:
        """What more data would add to: the units, or what their blocks are made of."""
        return len(self.index) if self.kind == "time" else self.origins or self.count

    @property
    def noun(self) -> str:
        """What `size` counts."""
        return "row" if self.kind == "time" else self.kind

    @property
    def ordered(self) -> bool:
        return self.kind in ("time", "origin")

    def effective(self, weights: Floats | None) -> float:
        """The number of equal units that would be as informative (Kish)."""
        if weights is None and self.count == len(self.index) and self.partner is None:
            return float(self.count)
        ends = [self.index] if self.partner is None else [self.index, self.partner]
        sizes = np.sum(
            [np.bincount(each, weights, self.count) for each in ends], axis=0, dtype=float
        )
        return float(sizes.sum() ** 2 / (sizes @ sizes)) if sizes.any() else 0.0

    def pooled(self, seed: int) -> "Units":
        """Random pools of units are independent too, and bound the cost of resampling."""
        if self.count <= MOST_UNITS:
            return self
        rng = generator(seed, "pools")
        if self.count >= 100 * MOST_UNITS:
            # Pools this large come out about equal anyway, and a shuffle outgrows the cache.
            pool = rng.integers(MOST_UNITS, size=self.count, dtype=np.int16)
        else:
            pool = rng.permutation(np.resize(np.arange(MOST_UNITS, dtype=np.int16), self.count))
        partner = None if self.partner is None else pool[self.partner]
        return Units(self.kind, pool[self.index], MOST_UNITS, partner)


def units_of(sample: Sample, blocks: int = TIME_BLOCKS) -> list[Units]:
    """One way to cut the rows into units, or one for each kind of dependence that is declared."""
    if sample.steps is not None:
        return [_of_forecasts(sample, blocks)]
    found = []
    if sample.groups is not None and sample.partners is not None:
        both = _numbered("group", np.r_[sample.groups, sample.partners])
        first, second = np.split(both.index, 2)
        found.append(Units("group", first, both.count, second))
    else:
        found += [_numbered("group", e) for e in (sample.groups, sample.crossed) if e is not None]
    if found and sample.queries is not None and found[0].count == len(pd.unique(sample.queries)):
        found[0] = replace(found[0], kind="query")
    if sample.times is not None:
        found.append(_numbered("time", time_blocks(sample.times, blocks)))
    if not found and sample.copies is not None:
        found.append(_numbered("row", sample.copies))
    return found or [Units("row", np.arange(len(sample), dtype=np.int32), len(sample))]


def _of_forecasts(sample: Sample, blocks: int) -> Units:
    """Origins are the units, and the series are taken as given. Only where each series has a
    single origin are the series the units, and the claim is then about that origin."""
    origins, series = sample.origins, np.asarray(sample.series)
    first = np.zeros(series.max(initial=0) + 1, int)
    first[series] = origins
    if (first[series] == origins).all() and series.max(initial=0) > series.min(initial=0):
        return _numbered("series", series)
    distinct = np.unique(origins)
    ends = distinct + np.max(np.asarray(sample.steps), initial=0)
    spanned = np.median(np.searchsorted(distinct, ends) - np.arange(len(distinct)))
    units = _numbered("origin", time_blocks(origins.astype(float), max(blocks, TIME_STEPS)))
    overlap = 1 + float(spanned - 1) * units.count / len(distinct)
    return replace(units, origins=len(distinct), overlap=overlap)


def cells_of(first: Units, second: Units) -> Units:
    """Return the sets of rows that share both their units."""
    return _numbered("row", first.index.astype(np.int64) * second.count + second.index)


def _numbered(kind: UnitKind, labels: Integers) -> Units:
    index, distinct = pd.factorize(labels, sort=True)
    return Units(kind, index, len(distinct))


def time_blocks(times: Floats, blocks: int) -> Integers:
    """Contiguous blocks of about equal size, none empty. Equal times share a block."""
    distinct, position, counts = np.unique(times, return_inverse=True, return_counts=True)
    blocks = min(blocks, len(distinct))
    rows_before = np.cumsum(counts) - counts
    starts = [0]
    for block in range(1, blocks):
        closest = int(np.argmin(np.abs(rows_before - block * len(times) / blocks)))
        starts.append(min(max(closest, starts[-1] + 1), len(distinct) - (blocks - block)))
    return (np.searchsorted(starts, np.arange(len(distinct)), side="right") - 1)[position]
