"""Rankings, scored for each query, so that a query is one item with a score by each metric."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from heldonce.comparing.columns import Columns
from heldonce.comparing.sample import guards_for, prepared, with_units
from heldonce.comparing.settings import Settings
from heldonce.core.arrays import Floats, Integers
from heldonce.core.inference.guardrails import Guard
from heldonce.core.kind import Scored
from heldonce.core.metrics.lookup import metrics_for
from heldonce.core.metrics.metric import Metric
from heldonce.core.metrics.retrieval import BY_QUERY, Hits, ranks_within
from heldonce.core.prediction import Prediction
from heldonce.core.problem import Problem
from heldonce.core.ready_made import distinct_values, numbers
from heldonce.core.sample import Sample
from heldonce.core.severities import Tally
from heldonce.core.weights import Weights
from heldonce.errors import DataError, SettingError, counted, listed
from heldonce.results.evaluation import RunFacts

_OF_CLASSES = ("average_precision", "roc_auc")
# Where the metric has no depth of its own, unjudged documents are counted among so many.
USUAL_DEPTH = 10


@dataclass(frozen=True, eq=False)
class Ranking:
    """One model's ranks of the judged documents: as it has them, and with its ties in the best and
    in the worst order. `retrieved` counts each query's documents, judged or not."""

    ranks: Floats
    best: Floats
    worst: Floats
    retrieved: Integers


@dataclass(frozen=True, eq=False)
class Ranked:
    """`columns` have a row a query. `scores` have a column for each of the `metrics`, and come for
    each model as its ties are, at best and at worst."""

    columns: Columns
    metrics: list[Metric]
    guards: list[Guard]
    scores: dict[str, list[Floats]]
    facts: list[RunFacts]
    notes: list[str]

    def prepared(self, settings: Settings) -> tuple[Scored, list[Tally], list[Guard], list[str]]:
        def column(at: int, metric: Metric) -> Metric:
            return replace(metric, formula=partial(_mean_of, at), needs="by_metric")

        metrics = [column(at, each) for at, each in enumerate(self.metrics)]
        guards = [
            replace(e, metric=column(at, e.metric))
            for at, e in enumerate(self.guards, len(metrics))
        ]
        queries = np.arange(len(next(iter(self.scores.values()))[0]))
        sample = with_units(
            Sample(Problem(kind="retrieval"), 0.0 * queries), self.columns, settings
        )
        sample = replace(
            sample, queries=queries, groups=queries if sample.groups is None else sample.groups
        )
        return (sample, self._predictions(dict.fromkeys(self.scores, 0)), metrics), [], guards, []

    def _predictions(self, orders: Mapping[str, int]) -> dict[str, Prediction]:
        own = {name: self.scores[name][at] for name, at in orders.items()}
        return {name: Prediction(values=each[:, 0], by_metric=each) for name, each in own.items()}

    def reordered(self, baseline: str) -> Iterator[dict[str, Prediction]]:
        """Put the ties in the challengers' favour, and then in the baseline's, if any matter."""
        if any(not np.array_equal(each[1], each[-1]) for each in self.scores.values()):
            for ours, theirs in ((1, 2), (2, 1)):
                yield self._predictions(dict.fromkeys(self.scores, ours) | {baseline: theirs})


def _mean_of(column: int, s: Sample, scores: Floats, w: Weights, **_: object) -> Floats:
    return w.mean(scores[:, column])


def by_query(columns: Columns, settings: Settings) -> Ranked:
    """Score a table that has a row for each query and document."""
    assert columns.query is not None
    if columns.target is None:
        raise SettingError("target", "is required with a `query`. Name the relevance.")
    queries = distinct_values(columns.query, "query")[0]
    each_once = _a_row_a_query(columns, queries)
    if settings.metric.name in _OF_CLASSES:
        return _of_classes(columns, each_once, settings, queries)
    judged = columns.target.notna().to_numpy()
    grades = _with_blanks(f"The relevance `{columns.target.name}`", columns.target.to_frame())
    rankings, notes = {}, []
    for name, table in columns.models.items():
        scores = _with_blanks(f"`{name}`", table)
        orders = (
            ranks_within(queries, scores, e)
            for e in (None, np.nan_to_num(grades), -np.nan_to_num(grades))
        )
        ranks, best, worst = (each[judged] for each in orders)
        rankings[name] = Ranking(ranks, best, worst, np.bincount(queries, ~np.isnan(scores)))
        if blank := int(np.isnan(scores).sum()):
            notes.append(
                f"`{name}` has no score for {counted(blank, 'document')}, taken as not retrieved."
            )
    return scored_rankings(each_once, settings, queries[judged], grades[judged], rankings, notes)


def _with_blanks(what: str, table: pd.DataFrame) -> Floats:
    if table.shape[1] != 1:
        raise DataError(f"{what} has {table.shape[1]} columns. Give one, of its scores.")
    given, found = table.iloc[:, 0].notna().to_numpy(), np.full(len(table), np.nan)
    found[given] = numbers(what, table[given])[:, 0]
    return found


def _a_row_a_query(columns: Columns, queries: Integers) -> Columns:
    if (
        columns.pair
        or columns.bounds
        or any(e is not None for e in (columns.sites, columns.event, columns.origin, columns.per))
    ):
        raise SettingError("query", "takes no pairs, sites, intervals, event, origin or `per`.")
    firsts = np.unique(queries, return_index=True)[1]

    def once(column: pd.Series) -> pd.Series:
        codes = pd.factorize(column)[0]
        if (codes != codes[firsts][queries]).any():
            raise DataError(f"`{column.name}` varies within a query. Give each query one value.")
        return column.iloc[firsts]

    return replace(
        columns,
        target=None,
        models={name: each.iloc[firsts] for name, each in columns.models.items()},
        groups=[once(each) for each in columns.groups],
        time=None if columns.time is None else once(columns.time),
        weights=None if columns.weights is None else once(columns.weights),
        slices={name: once(each) for name, each in columns.slices.items()},
    )


def scored_rankings(
    columns: Columns,
    settings: Settings,
    queries: Integers,
    grades: Floats,
    rankings: Mapping[str, Ranking],
    notes: list[str],
) -> Ranked:
    """`queries` and `grades` are those of the judged documents. `columns` have a row a query."""
    for key in ("positive", "priors", "costs", "threshold", "severity", "failed", "at", "season"):
        if getattr(settings, key) is not None:
            raise SettingError(key, "has no effect on a ranking. Remove it.")
    metrics = metrics_for(settings.metric, settings.also, "retrieval")
    guards = guards_for(columns, settings, "retrieval", None)
    every, count = (
        [*metrics, *(each.metric for each in guards)],
        len(next(iter(columns.models.values()))),
    )
    if any(each.own for each in every):
        raise SettingError("metric", f"with queries, choose among {listed(BY_QUERY)}.")
    if not (grades > 0).any():
        raise DataError("No document is relevant, with a grade above 0. Check the judgements.")
    scores, facts = {}, []
    depth = USUAL_DEPTH if np.isinf(metrics[0].params["k"]) else metrics[0].params["k"]
    for name, own in rankings.items():
        orders = (
            Hits.of(queries, grades, each, count) for each in (own.ranks, own.best, own.worst)
        )
        scores[name] = [
            np.column_stack(
                [BY_QUERY[e.name.partition(":")[0]](hits, e.params["k"]) for e in every]
            )
            for hits in orders
        ]
        shown = max(np.minimum(own.retrieved, depth).sum(), 1)
        _, best, worst = (float(each[:, 0].mean()) for each in scores[name])
        unjudged = float(1 - (own.ranks <= depth).sum() / shown) if own.retrieved.any() else 0.0
        facts.append(RunFacts(name, depth, unjudged, int((own.retrieved == 0).sum()), worst, best))
    if hopeless := count - len(np.unique(queries[grades > 0])):
        notes.append(f"Queries without a relevant document score 0 for all models: {hopeless:,}.")
    return Ranked(columns, metrics, guards, scores, facts, notes)


def _of_classes(
    columns: Columns, each_once: Columns, settings: Settings, queries: Integers
) -> Ranked:
    """Take a classifier's ranking metric within each query. It shares a tie among its rows."""
    if (
        each_once.groups
        or each_once.slices
        or settings.also
        or settings.guardrails
        or each_once.time is not None
        or each_once.weights is not None
    ):
        raise SettingError(
            "query", f"with `{settings.metric.name}`, takes no other metric or column. Use `map`."
        )
    sample, predictions, [metric] = prepared(columns, settings)[0]
    rows = pd.Series(queries).groupby(queries).indices.values()
    values = np.array(
        [[metric.value(sample.take(at), p.take(at)) for p in predictions.values()] for at in rows]
    )
    if not (defined := ~np.isnan(values).any(axis=1)).any():
        raise DataError("No query has both relevant and other rows. Check `--query`.")
    notes = [f"Each score is the mean {metric.name} over the queries ({defined.sum():,})."]
    if left := int((~defined).sum()):
        notes.append(f"It is undefined for {left:,} more, which are left out for all models.")
    scores = {
        name: [each[:, None]] * 3 for name, each in zip(predictions, values[defined].T, strict=True)
    }
    plain = Metric(metric.name, metric.formula, "retrieval", "values", metric.direction, (0, 1))
    return Ranked(each_once, [plain], [], scores, [], notes)
