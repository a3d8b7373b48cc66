"""Recording a split in the ledger, before anything is fitted on it."""

from dataclasses import replace

import numpy as np

from heldonce.adapters.console import declined
from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.formats import put_fingerprint
from heldonce.core.checks.catalog import LEAKS
from heldonce.core.hashing import digest_of_arrays
from heldonce.core.splitting.splits import DEVELOPMENT, GAP
from heldonce.errors import ProtocolError, SettingError
from heldonce.protocols.digest import digest_of
from heldonce.results.record import now
from heldonce.study.history import past_of, related
from heldonce.study.ownership import note_owner, owner_of
from heldonce.study.plan.contract import Plan, check_contract
from heldonce.study.publish.results import stop_at_contract
from heldonce.study.study import Study


def checked_plan(study: Study) -> Plan:
    """Check the contract, and stop if it fails. Too few new rows for `--fresh` are no failure."""
    if study.design.claims_before_fitting and not study.flags.looks and not past_of(study)[1]:
        raise SettingError(
            "split.holdout",
            "is `folds`, so nested CV is the look, and `develop` would show it beforehand. Run "
            "`heldonce check`, and then `heldonce evaluate`.",
        )
    plan = check_contract(study)
    if plan.failed and not plan.awaits_rows:
        stop_at_contract(plan)
    return plan


def freeze_split(plan: Plan) -> Plan:
    """A split is costly to undo, so a person is asked before the first one is frozen on a leak."""
    leaks = [
        f"{f.id}: {f.message}" for f in plan.findings if f.id in LEAKS and f.status == "warned"
    ]
    asks = leaks and not plan.study.flags.yes and not plan.proposal.builds_on
    if asks and declined("\n".join([*leaks, "Freeze this split anyway?"])):
        raise ProtocolError(
            "Nothing was frozen. Edit the protocol, or waive the check with a reason."
        )
    while (frozen := _recorded(plan)) is None:
        plan = checked_plan(plan.study)
    return frozen


def _recorded(plan: Plan) -> Plan | None:
    """None if another process froze another split of these rows since the plan was made."""
    study, sides = plan.study, plan.partition.sides
    if study.design.claims_before_fitting and not study.flags.looks:
        sides = np.where(sides == GAP, sides, DEVELOPMENT).astype(sides.dtype)
    rule = study.design.rule(study.protocol)
    fingerprint, owner = study.fingerprint(), owner_of(study)
    order = np.lexsort((sides, study.data.hashes))
    content = digest_of_arrays(study.data.hashes[order], sides[order])
    split_id = digest_of([content, rule, sorted(fingerprint.cells), fingerprint.roles])[:16]
    with ledger.reading(study.store) as book:
        same = book.all(ledger.FrozenSplit, id=split_id)
    rows = (
        same[0].fingerprint
        if same
        else put_fingerprint(study.store, fingerprint, study.data.as_read(sides))
    )
    with ledger.writing(study.store) as book:
        splits = book.all(ledger.FrozenSplit)
        history = [earlier.id for earlier in related(study, splits)]
        if history[-1:] == [split_id]:
            frozen = [split for split in splits if split.id == split_id][-1]
        elif history == plan.proposal.builds_on:
            counts = plan.counts()
            frozen = book.add(
                ledger.FrozenSplit(
                    split_id, study.name, now(), rule, counts, rows, plan.proposal.resplit
                )
            )
        else:
            return None
        attempt = {"split": split_id, "protocol": study.digests["protocol"]}
        if not book.all(ledger.Attempt, **attempt):
            book.add(ledger.Attempt(name=study.name, created_at=now(), **attempt))
    note_owner(study.store, owner, split_id)
    return replace(plan, frozen=frozen)
