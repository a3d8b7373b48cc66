"""Sets of rows that a split must not separate, and dealing them out evenly."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from heldonce.core.arrays import Floats, Integers, Mask
from heldonce.core.sample import Sample


@dataclass(frozen=True, eq=False)
class Clusters:
    """A cluster's stratum is the rarest class in it; stratum 0 is the rarest of all."""

    index: Integers
    sizes: Integers
    strata: Integers

    def __len__(self) -> int:
        return len(self.sizes)

    def _lined_up(self, rng: np.random.Generator) -> Integers:
        return np.lexsort((rng.random(len(self)), -self.sizes, self.strata))

    def draw(self, share: float, rng: np.random.Generator) -> Mask:
        """A systematic sample, which has that share of every stratum and of every size."""
        steps = np.floor(np.arange(len(self) + 1) * share + rng.random())
        drawn = np.zeros(len(self), bool)
        drawn[self._lined_up(rng)] = np.diff(steps) > 0
        return drawn[self.index]

    def deal(self, folds: int, rng: np.random.Generator) -> Integers:
        """Each row's fold. Folds differ by at most one cluster, within each stratum and in all."""
        order = self._lined_up(rng)
        fold = np.empty(len(self), np.int16)
        held: Floats = np.zeros(folds)
        for members in np.split(order, np.flatnonzero(np.diff(self.strata[order])) + 1):
            rounds, left = divmod(len(members), folds)
            full = rng.permuted(np.tile(np.arange(folds), (rounds, 1)), axis=1)
            emptiest = np.lexsort((rng.random(folds), held))[:left]
            fold[members] = np.r_[full.ravel(), emptiest]
            held[emptiest] += 1
        return fold[self.index]


def clusters_of(sample: Sample, *, by_group: bool) -> Clusters:
    links = [
        _numbered(labels)
        for labels in (sample.groups if by_group else None, sample.copies)
        if labels is not None
    ]
    index = links[0] if links else np.arange(len(sample))
    if len(links) == 2:
        groups, copies = links[0], links[1] + links[0].max(initial=0) + 1
        nodes = copies.max(initial=0) + 1
        graph = coo_array((np.ones(len(sample)), (groups, copies)), shape=(nodes, nodes))
        index = _numbered(connected_components(graph, directed=False)[1][groups])
    sizes = np.bincount(index)
    strata = np.zeros(len(sizes), int)
    if (own := sample.kind.strata(sample)) is not None:
        strata += own.max(initial=0)
        np.minimum.at(strata, index, own)
    return Clusters(index, sizes, strata)


def _numbered(labels: Integers) -> Integers:
    """From 0, without holes. A blank links nothing."""
    own = np.where(labels < 0, -1 - np.arange(len(labels)), labels)
    return np.asarray(pd.factorize(own, sort=True)[0])


def unseen_later(
    clusters: Clusters, earlier: Mask, later: Mask, rng: np.random.Generator
) -> tuple[Mask, Mask]:
    """Earlier and later rows that share no cluster, in about the proportion that they came in."""
    before = np.bincount(clusters.index, earlier, len(clusters))
    after = np.bincount(clusters.index, later, len(clusters))
    both = rng.permutation(np.flatnonzero((before > 0) & (after > 0)))
    chosen = (before == 0) & (after > 0)
    scored = after[chosen].sum() + np.r_[0, np.cumsum(after[both])]
    trained = before.sum() - np.r_[0, np.cumsum(before[both])]
    miss = np.abs(
        scored / np.maximum(scored + trained, 1) - later.sum() / max((earlier | later).sum(), 1)
    )
    chosen[both[: np.argmin(miss + (scored == 0) + (trained == 0))]] = True
    return earlier & ~chosen[clusters.index], later & chosen[clusters.index]
