"""The look itself: labels meet the pinned predictions. Any process can finish an open claim."""

from dataclasses import asdict
from typing import Any

import numpy as np

from heldonce.adapters import ledger
from heldonce.adapters.formats import get_json, get_table, predictions_from, put_json, put_table
from heldonce.adapters.shared_looks import ARTIFACTS, column_tag
from heldonce.adapters.store import FORMAT
from heldonce.core.arrays import Integers
from heldonce.core.comparison import bootstrap_facts, comparisons, scores
from heldonce.core.intervals import Resampled
from heldonce.report.sentences import conclusion
from heldonce.results import Result, as_json
from heldonce.tasks.publishing import logged, result_of
from heldonce.tasks.step import step
from heldonce.tasks.study import Study


def _positions(study: Study, claim: dict[str, Any]) -> Integers:
    """For each row number of the claim's file, its place in the dataset. Equal digests mean an
    equal dataset, however the file was shuffled since."""
    return np.argsort(get_table(study.store, claim["order"])[0]["row"].to_numpy())


def judge(study: Study, claim: dict[str, Any]) -> dict[str, Any]:
    """The result's parts that depend on the holdout's labels."""
    parts, rule, problem = claim["parts"], study.protocol.compare, study.data.sample.problem
    table, facts = get_table(study.store, parts["artifacts"]["predictions"])
    resampled = Resampled(
        study.data.sample.take(_positions(study, claim)[table["row"]]),
        predictions_from(table, facts["models"], len(problem.classes), problem.decisions),
        resamples=rule.resamples,
        confidence=rule.confidence,
        seed=study.protocol.seed,
    )
    [gain] = as_json(
        comparisons(
            resampled,
            study.metric,
            [parts["challenger"]],
            rule.baseline,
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
    _renumber(study, get_json(store, look.claim), parts["artifacts"])
    return result_of(store, parts)


def _renumber(study: Study, claim: dict[str, Any], artifacts: dict[str, str]) -> None:
    """After a shuffle, `row` must refer to the table as it is read now."""
    rows = study.data.rows[_positions(study, claim)]
    if np.array_equal(rows, np.arange(len(rows))):
        return
    for name in ("split", "predictions", "cv_predictions"):
        table, facts = get_table(study.store, artifacts[name])
        table = table.assign(row=rows[table["row"]]).sort_values("row", kind="stable")
        artifacts[name] = put_table(study.store, name, table, **facts)
    artifacts["data"] = put_table(study.store, "data", study.table)
