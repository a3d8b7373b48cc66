"""The look itself: labels meet the pinned predictions. Any process can finish an open claim."""

from dataclasses import asdict
from typing import Any

import numpy as np

from heldonce.adapters import ledger
from heldonce.adapters.formats import get_json, get_table, put_json, put_table
from heldonce.adapters.shared_looks import ARTIFACTS, column_tag
from heldonce.adapters.store import FORMAT
from heldonce.adapters.stored_tables import put_rows
from heldonce.adapters.tracking import add_folder
from heldonce.report.advice import advice
from heldonce.report.conclusion import conclusion
from heldonce.report.sentences import behind_naive
from heldonce.results import Result, as_json
from heldonce.tasks.final_model import with_final_model
from heldonce.tasks.finalists import positions, stored_predictions
from heldonce.tasks.judging import judge
from heldonce.tasks.ownership import note_owner
from heldonce.tasks.promoting import promote
from heldonce.tasks.publishing import logged, result_of, show_in_prefect, with_report
from heldonce.tasks.step import step
from heldonce.tasks.study import Study


@step
def score_holdout(study: Study, look: ledger.Look) -> tuple[ledger.Look, bool]:
    """The finished look, and whether it was finished before."""
    note_owner(study.store, study.protocol, look.id)
    if look.result:
        return look, True
    claim = get_json(study.store, look.claim)
    result = put_json(study.store, "result", _reported(study, claim))
    with ledger.writing(study.store) as book:
        ours = book.finish(look, result)
        return book.all(ledger.Look, id=look.id)[0], not ours


def _reported(study: Study, claim: dict[str, Any]) -> dict[str, Any]:
    parts = claim["parts"] | judge(study, claim)
    views = study.views(*stored_predictions(study, parts), parts)
    parts = as_json(views.added_to(parts))
    parts["notes"] += behind_naive(parts)
    parts["conclusion"] = conclusion(parts, study.protocol.study.model_dump())
    parts["advice"] = advice(parts["conditions"], reused=parts["look"]["status"] == "reused")
    return with_report(study.store, parts, views)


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
    parts["tracking"] = logged(study, parts, files=files, tags=column_tag(study.table.columns))
    parts = with_final_model(study, parts)
    if final := parts["artifacts"].get("final_model"):
        add_folder(store, parts["tracking"]["run_id"], "final_model", store.verified(final))
    if promotion := promote(study, look, parts):
        parts["promotion"] = promotion
    show_in_prefect(parts)
    if replayed and parts["look"]["status"] == "first":
        parts["look"]["status"] = "replayed"
    _renumber(study, parts)
    return result_of(store, parts)


def _renumber(study: Study, parts: dict[str, Any]) -> None:
    """After a shuffle, `row` must refer to the table as it is read now."""
    rows, artifacts = study.data.rows[positions(study, parts)], parts["artifacts"]
    if np.array_equal(rows, np.arange(len(rows))):
        return
    numbered = {"split", "predictions", "cv_predictions", "refit_predictions", "order"}
    for name in numbered & artifacts.keys():
        table, facts = get_table(study.store, artifacts[name])
        table = table.assign(row=rows[table["row"]])
        if name == "split":
            table = table.sort_values("row")
        artifacts[name] = put_table(study.store, name, table, **facts)
    artifacts["data"] = put_rows(study.store, "data", study.table)
