"""Claiming a holdout, unless its rows were seen before."""

import uuid
from dataclasses import replace
from typing import Any

from heldonce.adapters import ledger
from heldonce.adapters.formats import put_json
from heldonce.adapters.shared_looks import foreign_looks
from heldonce.core.splitting.fresh import FRESH
from heldonce.results import now
from heldonce.tasks.past import Exposure, exposure_of, splits_and_looks
from heldonce.tasks.planning import Plan
from heldonce.tasks.step import step
from heldonce.tasks.study import Study

Foreign = tuple[list[ledger.FrozenSplit], list[ledger.Look]]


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
    looks = foreign_looks(study.store, study.name, _look_ids(study), list(study.table.columns))
    # One of ours may have been claimed and logged during the search.
    ours = _look_ids(study)
    splits, earlier = _before_sharing(study)
    known = ours | {look.id for look in earlier}
    logged = [(split, look) for split, look in looks if look.id not in known]
    return splits + [split for split, _ in logged], earlier + [look for _, look in logged]


def _before_sharing(study: Study) -> Foreign:
    """Moving to a team's ledger does not forget what the store's own has seen."""
    if not study.store.shared:
        return [], []
    with ledger.reading(replace(study.store, shared=None)) as book:
        return splits_and_looks(book)


def _look_ids(study: Study) -> set[str]:
    with ledger.reading(study.store) as book:
        return {look.id for look in book.all(ledger.Look)}


def _exposure(plan: Plan, book: ledger.Ledger, foreign: Foreign) -> Exposure:
    splits, looks = splits_and_looks(book)
    return exposure_of(plan.study, splits + foreign[0], looks + foreign[1], plan.partition.holdout)


@step
def refuse_used_holdout(plan: Plan, reuse: str | None) -> None:
    """Saves the fitting. The claim tests again, and only that test is atomic."""
    foreign = _foreign(plan.study)
    with ledger.reading(plan.study.store) as book:
        exposure = _exposure(plan, book, foreign)
        if exposure.looks and not reuse and not _same_look(plan.study, book):
            raise exposure.refusal()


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
        for each in pinned["extra_sets"]:
            book.add(ledger.Event(identity["id"], "extra_set", 0, identity["created_at"], each))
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
            "rows": shared,
        }
        for look, shared in exposure.looks
    ]
    rows = f"{exposure.developed:,} of {exposure.rows:,} holdout rows{exposure.or_groups}"
    developed = f"{rows} were developed on"
    reason = (
        reuse if earlier else f"{developed}{f' before the resplit: {resplit}' if resplit else ''}"
    )
    return {
        "status": "reused",
        "reason": reason,
        "earlier": earlier,
        "developed_rows": exposure.developed,
    }
