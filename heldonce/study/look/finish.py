"""Finishing a claimed look: its record, its run in MLflow and its promotion. Any process can."""

from dataclasses import replace
from typing import Any

import numpy as np

from heldonce.adapters.mlflow.shared_looks import ENTRY, column_tag
from heldonce.adapters.mlflow.tracking import add_folder
from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.formats import get_record, get_table, put_json, put_table
from heldonce.adapters.storage.store import FORMAT
from heldonce.adapters.storage.stored_tables import put_rows
from heldonce.core.records import as_json
from heldonce.report.wording.advice import advice
from heldonce.report.wording.conclusion import conclusion
from heldonce.report.wording.plain import decision_text
from heldonce.report.wording.sentences import behind_naive, design_notes, forecast_notes
from heldonce.results.evaluation import Evaluation
from heldonce.results.result import Result
from heldonce.study.look.final_model import with_final_model
from heldonce.study.look.finalists import positions, stored_holdout
from heldonce.study.look.other_ledgers import outline
from heldonce.study.look.records import Claim, full_claim
from heldonce.study.ownership import note_owner, owner_of
from heldonce.study.publish.results import logged, result_of, with_report, with_views
from heldonce.study.serve.card import write_card
from heldonce.study.serve.promotion import promote, put_in_service
from heldonce.study.study import Study


def own_look(study: Study, look: ledger.Look) -> None:
    owner = owner_of(study)
    for owned in (look.split, look.id):
        note_owner(study.store, owner, owned)


def with_fits(study: Study, look: ledger.Look, fitted: Claim) -> Claim:
    """Complete a claim that was made before any fit."""
    first = full_claim(study.store, look).parts
    kept: Any = {name: getattr(first, name) for name in ("id", "created_at", "look", "split")}
    parts = replace(fitted.parts, **kept)
    stored = put_json(study.store, "claim", replace(fitted, parts=parts))
    return replace(fitted, parts=parts.with_artifacts(claim=stored))


def record_look(
    study: Study, look: ledger.Look, claim: Claim, result: Evaluation
) -> tuple[ledger.Look, bool]:
    """Write the report and finish the look. Return it, and whether another process was first."""
    stored = put_json(study.store, "result", _reported(study, result))
    with ledger.writing(study.store) as book:
        ours = book.finish(look, stored)
        # A claim that comes before the fits could not record its extra sets.
        for each in claim.extra_sets if ours and result.design.claims_before_fitting else ():
            book.add(ledger.Event(look.id, "extra_set", 0, look.created_at, as_json(each)))
        return book.all(ledger.Look, id=look.id)[0], not ours


def _reported(study: Study, result: Evaluation) -> Evaluation:
    rows, sample, predictions = stored_holdout(study, result)
    views = study.views(rows, sample, {name: predictions[name] for name in result.pair})
    result = with_views(result, views)
    result = replace(
        result.with_notes(*behind_naive(result), *design_notes(result), *forecast_notes(result)),
        conclusion=conclusion(result, study.protocol.study),
        advice=result.leak if result.leak and result.verdict == "pass" else advice(result),
        decision=decision_text(result),
    )
    return with_report(study, result, views)


def log_look(study: Study, look: ledger.Look) -> Evaluation:
    """Log a finished look to MLflow. What it puts in service is recorded first."""
    store, owner = study.store, owner_of(study)
    scored = get_record(store, Evaluation, str(look.result))
    result = with_final_model(study, scored)
    put_in_service(study, owner, look, result)
    with ledger.reading(store) as book:
        split = book.all(ledger.FrozenSplit, id=look.split)[0]
    entry = {"format": FORMAT, "split": split, "look": look, "outline": outline(study)}
    files = {ENTRY: store.verified(put_json(store, "entry", entry))}
    tags = column_tag(study.table.columns) | {"heldonce.study": owner.id}
    tracking = logged(study, scored, files=files, tags=tags)
    result = replace(result, tracking=tracking)
    if final := result.artifacts.get("final_model"):
        add_folder(store, tracking.run_id, "final_model", store.verified(final))
    return result


def promote_on_pass(study: Study, look: ledger.Look, result: Evaluation) -> Evaluation:
    return replace(result, promotion=promote(study, owner_of(study), look, result))


def with_card(study: Study, result: Evaluation) -> Evaluation:
    card = write_card(study.store, owner_of(study), study.protocol)
    return result.with_artifacts(**card.artifacts)


def handed_over(study: Study, result: Evaluation, *, replayed: bool) -> Result:
    if replayed and result.look and not result.reused:
        result = replace(result, look=replace(result.look, status="replayed"))
    return result_of(study.store, result.with_artifacts(**_renumbered(study, result)), study.truth)


def _renumbered(study: Study, result: Evaluation) -> dict[str, str]:
    """After a shuffle, rewrite the tables so that `row` refers to the data as it is read now."""
    rows, artifacts = study.data.rows[positions(study, result)], {}
    if np.array_equal(rows, np.arange(len(rows))):
        return {}
    numbered = {"split", "predictions", "cv_predictions", "refit_predictions", "order"}
    numbered |= {"fitted_predictions"}
    for name in numbered & result.artifacts.keys():
        table, facts = get_table(study.store, result.artifacts[name])
        table = table.assign(row=rows[table["row"]])
        table = table.sort_values("row") if name == "split" else table
        artifacts[name] = put_table(study.store, name, table, **facts)
    return artifacts | {"data": put_rows(study.store, "data", study.table)}
