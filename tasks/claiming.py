"""The steps up to the look, in the order that makes a crash harmless: fit, predict, claim."""

import uuid
from pathlib import Path
from typing import Any

import pandas as pd

from heldonce.adapters import ledger
from heldonce.adapters.formats import prediction_columns, put_json, put_table
from heldonce.adapters.models import save_model
from heldonce.adapters.shared_looks import foreign_looks
from heldonce.core.fresh import FRESH
from heldonce.core.naive import fit_naive
from heldonce.core.recipes import blamed
from heldonce.core.tuning import Fitted
from heldonce.protocols.own_code import own_packages
from heldonce.protocols.protocol import origin_of
from heldonce.protocols.schema import NAIVE
from heldonce.results import as_json, now
from heldonce.tasks.development import Development
from heldonce.tasks.past import Exposure
from heldonce.tasks.planning import Plan
from heldonce.tasks.publishing import development_parts
from heldonce.tasks.step import step
from heldonce.tasks.study import Study

Foreign = list[tuple[ledger.FrozenSplit, ledger.Look]]


def _same_look(study: Study, book: ledger.Ledger) -> ledger.Look | None:
    looks = book.all(ledger.Look, **study.digests)
    if study.fresh:
        # On data that has not grown, the first evaluation is no answer to `--fresh`.
        looks = [
            look for look in looks if book.all(ledger.FrozenSplit, id=look.split)[0].rule == FRESH
        ]
    return next(iter(looks), None)


@step
def find_look(study: Study) -> ledger.Look | None:
    """The look that this protocol already claimed on this data."""
    with ledger.reading(study.store) as book:
        return _same_look(study, book)


def _foreign(study: Study) -> Foreign:
    looks = foreign_looks(study.store, study.name, _look_ids(study), study.fingerprint.cells)
    # One of ours may have been claimed and logged during the search.
    ours = _look_ids(study)
    return [(split, look) for split, look in looks if look.id not in ours]


def _look_ids(study: Study) -> set[str]:
    with ledger.reading(study.store) as book:
        return {look.id for look in book.all(ledger.Look)}


def _exposure(plan: Plan, book: ledger.Ledger, foreign: Foreign) -> Exposure:
    splits = book.all(ledger.FrozenSplit) + [split for split, _ in foreign]
    looks = book.all(ledger.Look) + [look for _, look in foreign]
    return plan.proposal.past.exposure(splits, looks, plan.partition.holdout)


@step
def refuse_used_holdout(plan: Plan, reuse: str | None) -> None:
    """Saves the fitting. The claim tests again, and only that test is atomic."""
    foreign = _foreign(plan.study)
    with ledger.reading(plan.study.store) as book:
        exposure = _exposure(plan, book, foreign)
        if exposure.looks and not reuse and not _same_look(plan.study, book):
            raise exposure.refusal()


@step
def predict_holdout(development: Development, fitted: dict[str, Fitted]) -> dict[str, Any]:
    """Saves the finalists and their predictions. No holdout label is read."""
    plan, bench = development.plan, development.fitting.bench
    study, holdout = plan.study, plan.partition.holdout
    protocol, store, data = study.protocol, study.store, study.data
    assert plan.frozen is not None
    parts = development_parts("evaluate", development)
    models = {name: each.model for name, each in fitted.items() if each.model}
    models[NAIVE] = fit_naive(bench.sample, study.metric)
    finalists = {"model": development.challenger, "baseline_model": protocol.compare.baseline}
    inputs, predictions = data.inputs(holdout, protocol.target), {}
    for name in dict.fromkeys([*finalists.values(), NAIVE]):
        with blamed(name, "predicting the holdout"):
            ready = plan.candidates.ready.get(name)
            predictions[name] = ready.take(holdout) if ready else models[name].prediction(inputs)
    artifacts = parts["artifacts"]
    for role, name in finalists.items():
        if name in models:
            libraries = development.fitting.libraries
            with blamed(name, "saving the model"):
                artifacts[role] = save_model(
                    store, models[name], _own_code(study, name), libraries, plan.frozen.fingerprint
                )
        elif name in plan.candidates.pins:
            artifacts[role] = plan.candidates.pins[name].model
    columns = prediction_columns(predictions, data.sample.problem.decisions)
    artifacts["predictions"] = put_table(
        store,
        "predictions",
        pd.DataFrame({"row": data.rows[holdout], **columns}),
        models=list(predictions),
    )
    artifacts["data"] = put_table(store, "data", study.table)
    chosen = {name: bench.recipes[name].settings[each.best] for name, each in fitted.items()}
    parts["settings"] = as_json(chosen)
    artifacts["order"] = put_table(store, "order", pd.DataFrame({"row": data.rows}))
    return {"parts": parts, "autocorrelation": development.autocorrelation}


def _own_code(study: Study, name: str) -> list[Path]:
    """The modules and packages that must travel with the model."""
    if name == NAIVE:
        return []
    folder = origin_of(study.protocol).folder
    return own_packages([study.protocol.candidates[name].estimator], folder)


@step
def claim_holdout(plan: Plan, pinned: dict[str, Any], reuse: str | None) -> ledger.Look:
    """Tests for overlap and inserts the claim in one transaction. A claim is never released."""
    study, foreign = plan.study, _foreign(plan.study)
    assert plan.frozen is not None
    with ledger.writing(study.store) as book:
        if same := _same_look(study, book):
            return same
        exposure = _exposure(plan, book, foreign)
        if exposure.looks and not reuse:
            raise exposure.refusal()
        identity = {"id": uuid.uuid4().hex[:12], "created_at": now()}
        parts = (
            pinned["parts"] | identity | {"look": _standing(exposure, reuse, plan.proposal.resplit)}
        )
        claim = put_json(study.store, "claim", pinned | {"parts": parts})
        return book.add(
            ledger.Look(
                split=plan.frozen.id,
                name=study.name,
                spec=study.spec,
                claim=claim,
                **identity,
                **study.digests,
            )
        )


def _standing(exposure: Exposure, reuse: str | None, resplit: str | None) -> dict[str, Any]:
    if not exposure.looks and not exposure.developed:
        return {"status": "first", "reason": None}
    earlier = [
        {
            "id": look.id,
            "name": look.name,
            "created_at": look.created_at,
            "protocol": look.protocol,
            "rows": rows,
        }
        for look, rows in exposure.looks
    ]
    developed = f"{exposure.developed:,} of {exposure.rows:,} holdout rows were developed on"
    reason = (
        reuse if earlier else f"{developed}{f' before the resplit: {resplit}' if resplit else ''}"
    )
    return {
        "status": "reused",
        "reason": reason,
        "earlier": earlier,
        "developed_rows": exposure.developed,
    }
