"""Earlier nested CVs of the same rows: their folds are kept, and their challenger is compared with.

Folds are dealt by the rows' content, so any new column would otherwise deal them anew.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.formats import get_table, predictions_from, put_table
from heldonce.core.arrays import Integers
from heldonce.core.fitting.out_of_fold import OutOfFold
from heldonce.core.sample import Sample
from heldonce.core.splitting.clusters import clusters_of
from heldonce.core.splitting.folds import Fold
from heldonce.core.splitting.partition import Partition
from heldonce.protocols.digest import digest_of
from heldonce.results.evaluation import Evaluation, Previous
from heldonce.results.record import now
from heldonce.study.history import past_of
from heldonce.study.study import Study

KIND = "nested_cv"
_OF_FOLDS = ("task", "target", "positive", "at", "forecast", "seed", "split", "costs")


@dataclass(frozen=True, eq=False)
class EarlierRun:
    """`rows` has, for each development row, its `row` and `rank` in that run, its folds, and a hash
    of its `truth`."""

    detail: dict[str, Any]
    created_at: str
    rows: pd.DataFrame


def _settings(study: Study) -> str:
    cv, roles = study.protocol.cv, study.protocol.columns
    folds = [cv.outer, cv.repeats, roles.group, roles.site, roles.time, roles.label_delay]
    return digest_of([folds, *(study.spec.get(key) for key in _OF_FOLDS)])


def _truth(study: Study, development: Integers) -> Integers:
    outcomes = study.data.frame[study.protocol.outcomes].iloc[development]
    return np.asarray(pd.util.hash_pandas_object(outcomes, index=False).to_numpy() >> 32, int)


def earlier_run(study: Study, development: Integers, *, other: bool = False) -> EarlierRun | None:
    """Return the latest run that dealt just these rows in this way: with `other`, for another
    protocol or other data."""
    if study.design.claims_before_fitting:
        return None
    history = {each.id: each for each in past_of(study)[0]}
    with ledger.reading(study.store) as book:
        events = [e for split in history for e in book.all(ledger.Event, watch=split, kind=KIND)]
    for event in sorted(events, key=lambda each: (each.detail or {})["number"], reverse=True):
        detail = event.detail or {}
        is_same = detail["digests"] == study.digests
        if detail["settings"] != _settings(study) or (other and is_same):
            continue
        if study.store.fault(detail["rows"]):
            return None
        rows = get_table(study.store, detail["rows"])[0].set_index("place")
        own = rows.reindex(np.asarray(history[event.watch].places)[development])
        if len(rows) == len(own) and own["rank"].notna().all() and own.index.is_unique:
            return EarlierRun(detail, event.created_at, own.astype(int))
    return None


def kept_folds(run: EarlierRun, sample: Sample, dealt: list[Fold], *, by_group: bool) -> list[Fold]:
    """Give the rows of a `sample`, in the run's order, their folds of then. Rows that have become
    copies of each other go with the first of them."""
    rows, clusters = run.rows.sort_values("rank"), clusters_of(sample, by_group=by_group).index
    firsts, found = np.unique(clusters, return_index=True)[1][clusters], []
    for repeat, name in enumerate(each for each in rows if each.startswith("fold_")):
        numbers = rows[name].to_numpy()[firsts]
        if len(np.unique(numbers)) <= rows[name].max():
            return dealt
        found += [
            Fold(repeat, int(n), np.flatnonzero(numbers != n), np.flatnonzero(numbers == n))
            for n in np.unique(numbers)
        ]
    return found


def record_run(study: Study, split: str, partition: Partition, result: Evaluation) -> None:
    own = next((each for each in past_of(study)[0] if each.id == split), None)
    if own is None or study.design.claims_before_fitting or study.continues:
        return
    development, rows = partition.development, study.data.rows[partition.development]
    table = partition.table(study.data.rows).iloc[rows].drop(columns="side")
    table = table.assign(place=np.asarray(own.places)[development], rank=np.arange(len(rows)))
    table = table.assign(truth=_truth(study, development))
    detail = {
        "digests": study.digests,
        "settings": _settings(study),
        "rows": put_table(study.store, "dealt", table.reset_index(drop=True)),
        "predictions": result.artifacts["cv_predictions"],
        "challenger": result.challenger,
        "columns": study.features,
    }
    with ledger.writing(study.store) as book:
        events = book.all(ledger.Event, kind=KIND)
        if not events or {**(events[-1].detail or {}), "number": 0} != detail | {"number": 0}:
            book.add(ledger.Event(split, KIND, 0, now(), detail | {"number": len(events)}))


def over_previous(
    study: Study, development: Integers, predicted: OutOfFold, challenger: str
) -> Previous | None:
    """Pair the challenger with the previous run's, on the same rows in the same folds."""
    run, problem = earlier_run(study, development, other=True), study.data.sample.problem
    if run is None or study.fresh or study.store.fault(run.detail["predictions"]):
        return None
    # Predictions of another target, such as its logarithm, would lose to any model of this one.
    if not np.array_equal(run.rows["truth"], _truth(study, development)):
        return None
    table, name = get_table(study.store, run.detail["predictions"])[0], run.detail["challenger"]
    said = predictions_from(table, [name], len(problem.classes), problem.decisions)[name]
    keys, then = pd.MultiIndex.from_frame(table[["repeat", "row"]]), run.rows["row"].to_numpy()
    places = [
        keys.get_indexer(pd.MultiIndex.from_product([[fold.repeat], then[fold.validation]]))
        for fold in predicted.folds
    ]
    if not said.offers(study.metric.needs) or any((each < 0).any() for each in places):
        return None
    pair = {"now": predicted.predictions[challenger], "then": [said.take(each) for each in places]}
    confidence = study.protocol.compare.confidence
    gain = replace(predicted, predictions=pair).gain(study.metric, "now", "then", confidence)
    before, columns = run.detail["columns"], study.features
    added, dropped = (
        [n for n in a if n not in b] for a, b in ((columns, before), (before, columns))
    )
    return Previous(name, run.created_at, added, dropped, gain.estimate, gain.low, gain.high)
