"""The look itself: labels meet the pinned predictions. Any process can finish an open claim."""

from dataclasses import asdict
from typing import Any

import numpy as np

from heldonce.adapters import ledger
from heldonce.adapters.formats import get_json, get_table, put_json, put_table
from heldonce.adapters.shared_looks import ARTIFACTS, column_tag
from heldonce.adapters.store import FORMAT
from heldonce.core.comparison import bootstrap_facts, comparisons, scores
from heldonce.core.intervals import Resampled
from heldonce.report.sentences import conclusion
from heldonce.results import Result, as_json
from heldonce.tasks.finalists import positions, stored_predictions
from heldonce.tasks.ownership import note_owner
from heldonce.tasks.publishing import logged, result_of
from heldonce.tasks.step import step
from heldonce.tasks.study import Study


def judge(study: Study, claim: dict[str, Any]) -> dict[str, Any]:
    """The result's parts that depend on the holdout's labels."""
    parts, rule = claim["parts"], study.protocol.compare
    rows, predictions = stored_predictions(study, parts)
    resampled = Resampled(
        study.data.sample.take(rows),
        predictions,
        resamples=rule.resamples,
        confidence=rule.confidence,
        seed=study.protocol.seed,
    )
    [gain] = as_json(
        comparisons(
            resampled,
            study.metric,
            [parts["challenger"]],
            parts["baseline"],
            rule.margin,
            claim["autocorrelation"],
        )
    )
    condition = {"kind": "gain", "slice": None} | {
        key: gain[key] for key in ("metric", "verdict", "reason")
    }
    return {
        "scores": as_json(scores(resampled, study.metrics, "holdout")),
        "comparisons": [gain],
        "bootstrap": as_json(bootstrap_facts(resampled)),
        "conditions": [condition],
        "verdict": gain["verdict"],
        "conclusion": conclusion([gain], rule.confidence),
    }


@step
def score_holdout(study: Study, look: ledger.Look) -> tuple[ledger.Look, bool]:
    """The finished look, and whether it was finished before."""
    note_owner(study.store, study.protocol, look)
    if look.result:
        return look, True
    claim = get_json(study.store, look.claim)
    result = put_json(study.store, "result", claim["parts"] | judge(study, claim))
    with ledger.writing(study.store) as book:
        ours = book.finish(look, result)
        return book.all(ledger.Look, id=look.id)[0], not ours


@step
def track_look(study: Study, look: ledger.Look, replayed: bool) -> Result:
    store = study.store
    assert look.result is not None
    parts = get_json(store, look.result)
    with ledger.reading(store) as book:
        split = book.all(ledger.FrozenSplit, id=look.split)[0]
    entry = put_json(
        store, "entry", {"format": FORMAT, "split": asdict(split), "look": asdict(look)}
    )
    files = {
        f"{ARTIFACTS}/{store.path(each).name}": store.verified(each)
        for each in (entry, split.fingerprint)
    }
    parts["tracking"] = logged(study, parts, files=files, tags=column_tag(study.fingerprint.cells))
    if replayed and parts["look"]["status"] == "first":
        parts["look"]["status"] = "replayed"
    _renumber(study, parts)
    return result_of(store, parts)


def _renumber(study: Study, parts: dict[str, Any]) -> None:
    """After a shuffle, `row` must refer to the table as it is read now."""
    rows, artifacts = study.data.rows[positions(study, parts)], parts["artifacts"]
    if np.array_equal(rows, np.arange(len(rows))):
        return
    for name in ("split", "predictions", "cv_predictions", "order"):
        table, facts = get_table(study.store, artifacts[name])
        table = table.assign(row=rows[table["row"]])
        if name == "split":
            table = table.sort_values("row")
        artifacts[name] = put_table(study.store, name, table, **facts)
    artifacts["data"] = put_table(study.store, "data", study.table)
