"""Claiming a holdout, unless its rows were seen before."""

import uuid
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.formats import put_json
from heldonce.core.arrays import Integers
from heldonce.core.records import as_json
from heldonce.core.splitting.fresh import FRESH
from heldonce.core.splitting.splits import HOLDOUT
from heldonce.errors import HoldoutUsedError, SettingError
from heldonce.results.evaluation import EarlierLook, LookFacts
from heldonce.results.record import now
from heldonce.study.history import Exposure, exposure_of, of_protocol, refusal, splits_and_looks
from heldonce.study.look.other_ledgers import cannot_tell, doubtful_looks
from heldonce.study.look.records import Claim
from heldonce.study.plan.proposal import propose
from heldonce.study.study import Study

if TYPE_CHECKING:  # a refusal is decided without scikit-learn, which the plan loads
    from heldonce.study.plan.contract import Plan

Foreign = tuple[list[ledger.FrozenSplit], list[ledger.Look]]


def _same_look(study: Study, book: ledger.Ledger) -> ledger.Look | None:
    looks = book.all(ledger.Look, data=study.digests["data"])
    looks = of_protocol(book, looks, study.digests["protocol"], study.meaning)
    if study.fresh:
        # On data that has not grown, the first evaluation is no answer to `--fresh`.
        looks = [
            look for look in looks if book.all(ledger.FrozenSplit, id=look.split)[0].rule == FRESH
        ]
    return next(iter(looks), None)


def find_look(study: Study) -> ledger.Look | None:
    """The look that this protocol already claimed on this data."""
    with ledger.reading(study.store) as book:
        return _same_look(study, book)


def _foreign(plan: "Plan") -> list[ledger.Look]:
    """Return the looks that only MLflow knows of, and refuse if one may have used the holdout."""
    study = plan.study
    known = _look_ids(study) | {look.id for look in _before_sharing(study)[1]}
    found = doubtful_looks(study, plan.partition.holdout, known)
    # One of ours may have been claimed and logged during the search.
    ours = _look_ids(study)
    found = [each for each in found if each.look.id not in ours]
    if found and not study.flags.reuse and not find_look(study):
        for each in (each for each in found if each.look.data == study.digests["data"]):
            raise refusal(study, each.look, "This holdout is used: these rows were scored")
        raise cannot_tell(found)
    return [each.look for each in found]


def _before_sharing(study: Study) -> Foreign:
    """Moving to a team's ledger does not forget what the store's own has seen."""
    if not study.store.shared:
        return [], []
    with ledger.reading(replace(study.store, shared=None)) as book:
        return splits_and_looks(book)


def _look_ids(study: Study) -> set[str]:
    with ledger.reading(study.store) as book:
        return {look.id for look in book.all(ledger.Look)}


def _exposure(study: Study, holdout: Integers, book: ledger.Ledger, foreign: Foreign) -> Exposure:
    """Say how much of a holdout was seen before, and refuse it if a look has used it."""
    splits, looks = splits_and_looks(book)
    exposure = exposure_of(study, splits + foreign[0], looks + foreign[1], holdout)
    if exposure.looks and not study.flags.reuse and not _same_look(study, book):
        raise exposure.refusal()
    return exposure


def refuse_known_holdout(study: Study) -> None:
    """Refuse from the ledger and the table alone, before anything slow is loaded."""
    proposal = propose(study)
    if not proposal.looks:
        return
    try:
        holdout = np.flatnonzero(proposal.sides() == HOLDOUT)
    except SettingError:
        return  # the contract will say what is wrong
    proposal.require_reason()
    with ledger.reading(study.store) as book:
        _exposure(study, holdout, book, ([], []))


def refuse_used_holdout(plan: "Plan") -> None:
    """Ask MLflow too, to save the fitting. The claim tests again, and only that test is atomic."""
    earlier = _before_sharing(plan.study)
    with ledger.reading(plan.study.store) as book:
        _exposure(plan.study, plan.partition.holdout, book, earlier)
    _foreign(plan)


def claim_holdout(plan: "Plan", claim: Claim) -> ledger.Look:
    """Test for overlap and insert the claim, in one transaction. A claim is never released."""
    study, foreign, earlier = plan.study, _foreign(plan), _before_sharing(plan.study)
    assert plan.frozen is not None
    with ledger.writing(study.store) as book:
        if same := _same_look(study, book):
            return same
        exposure = _exposure(study, plan.partition.holdout, book, earlier)
        exposure = replace(exposure, looks=[*exposure.looks, *((each, 0) for each in foreign)])
        standing = _standing(exposure, plan)
        before = study.continues.result if study.continues else None
        number = before.look.number + 1 if before and before.look else 1
        standing = replace(standing, number=number, planned=study.protocol.compare.looks)
        result = replace(claim.parts, id=uuid.uuid4().hex[:12], created_at=now(), look=standing)
        stored = put_json(study.store, "claim", replace(claim, parts=result))
        if before:
            if book.all(ledger.Event, watch=before.id, kind="continued"):
                raise HoldoutUsedError(
                    f"Another run has just taken look {number}. Run this again to see what is next."
                )
            book.add(ledger.Event(before.id, "continued", number, result.created_at))
        book.add(ledger.Event(result.id, "code", 0, result.created_at, {"digest": study.meaning}))
        for each in claim.extra_sets:
            book.add(ledger.Event(result.id, "extra_set", 0, result.created_at, as_json(each)))
        return book.add(
            ledger.Look(
                id=result.id,
                split=plan.frozen.id,
                name=study.name,
                created_at=result.created_at,
                spec=study.spec,
                claim=stored,
                **study.digests,
            )
        )


def _standing(exposure: Exposure, plan: "Plan") -> LookFacts:
    if not exposure.looks and not exposure.developed:
        return LookFacts("first", None)
    earlier = [
        EarlierLook(e.id, e.name, e.created_at, e.protocol, rows) for e, rows in exposure.looks
    ]
    rows = f"{exposure.developed:,} of {exposure.rows:,} holdout rows{exposure.or_groups}"
    resplit = f" before the resplit: {plan.proposal.resplit}" * bool(plan.proposal.resplit)
    reason = plan.study.flags.reuse if earlier else f"{rows} were developed on{resplit}"
    return LookFacts("reused", reason, earlier, exposure.developed)
