"""Metrics of rankings. Each query gets one score, by trec_eval's rules, and queries are
averaged."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from math import inf

import numpy as np

from heldonce.core.arrays import Floats, Integers, generator
from heldonce.core.metrics.metric import CATALOG, HIGHER, Metric
from heldonce.core.sample import Sample
from heldonce.core.weights import Weights


def ranks_within(queries: Integers, scores: Floats, first: Floats | None = None) -> Floats:
    """Rank each query's rows from 1, highest score first. A blank score is not ranked at all.

    Of tied rows, those with the highest `first` lead. Without it their order is drawn, since a
    table often lists the relevant ones first.
    """
    if first is None:
        first = generator(0, "ties").random(len(scores))
    order = np.lexsort((-first, -scores, queries))
    ranks = np.empty(len(scores))
    ranks[order] = 1 + np.arange(len(order)) - np.searchsorted(queries[order], queries[order])
    return np.where(np.isnan(scores), inf, ranks)


@dataclass(frozen=True, eq=False)
class Hits:
    """The relevant documents of `count` queries: each one's query, grade and rank."""

    queries: Integers
    grades: Floats
    ranks: Floats
    count: int

    @classmethod
    def of(cls, queries: Integers, grades: Floats, ranks: Floats, count: int) -> "Hits":
        kept = grades > 0
        return cls(queries[kept], grades[kept], ranks[kept], count)

    def total(self, values: Floats) -> Floats:
        return np.bincount(self.queries, values, self.count).astype(float)

    @cached_property
    def relevant(self) -> Floats:
        return self.total(np.ones(len(self.ranks)))

    def within(self, k: float) -> Floats:
        return np.asarray(1.0 * ((self.ranks <= k) & np.isfinite(self.ranks)))


def _share(part: Floats, whole: Floats) -> Floats:
    """A query without a relevant document scores 0."""
    return np.divide(part, whole, out=np.zeros(len(part)), where=whole > 0)


def ndcg(hits: Hits, k: float) -> Floats:
    """The grades, discounted by the logarithm of their rank, over those of the best order."""
    best = ranks_within(hits.queries, hits.grades, hits.grades)
    ideal = hits.total(hits.grades * (best <= k) / np.log2(1 + best))
    return _share(hits.total(hits.grades * hits.within(k) / np.log2(1 + hits.ranks)), ideal)


def average_precision(hits: Hits, k: float) -> Floats:
    found_so_far = ranks_within(hits.queries, -hits.ranks, hits.grades)
    return _share(hits.total(hits.within(k) * found_so_far / hits.ranks), hits.relevant)


def reciprocal_rank(hits: Hits, k: float) -> Floats:
    best = np.zeros(hits.count)
    np.maximum.at(best, hits.queries, hits.within(k) / hits.ranks)
    return best


def precision_at(hits: Hits, k: float) -> Floats:
    return hits.total(hits.within(k)) / k


def recall_at(hits: Hits, k: float) -> Floats:
    return _share(hits.total(hits.within(k)), hits.relevant)


BY_QUERY: dict[str, Callable[[Hits, float], Floats]] = {
    "ndcg": ndcg,
    "map": average_precision,
    "mrr": reciprocal_rank,
    "precision_at": precision_at,
    "recall_at": recall_at,
}


def _over_queries(name: str, s: Sample, scores: Floats, w: Weights, k: float) -> Floats:
    """Each query counts once, however many rows it has."""
    _, queries, sizes = np.unique(np.asarray(s.queries), return_inverse=True, return_counts=True)
    values = BY_QUERY[name](Hits.of(queries, s.y, ranks_within(queries, scores), len(sizes)), k)
    return np.asarray(w.total((values / sizes)[queries]) / w.total(1 / sizes[queries]))


for _name in BY_QUERY:
    _depth = {"k": None if _name.endswith("_at") else inf}
    _formula = partial(_over_queries, _name)
    CATALOG[_name] = Metric(_name, _formula, "retrieval", "values", HIGHER, (0, 1), params=_depth)
