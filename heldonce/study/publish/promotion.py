"""`compare.promote`: moving a registry alias, once, after a pass on a first look."""

from dataclasses import replace

from heldonce.adapters import ledger
from heldonce.adapters.registry import register
from heldonce.core.records import as_json, parsed
from heldonce.protocols.digest import digest_of
from heldonce.results.evaluation import Evaluation, Promotion
from heldonce.results.record import now
from heldonce.study.study import Study


def promote(study: Study, look: ledger.Look, result: Evaluation) -> Promotion | None:
    """`result` is as stored, so a replay finishes a promotion that a crash left open."""
    if not (target := study.protocol.compare.promote):
        return None
    name, alias = target.split("@")
    if result.reused:
        return Promotion(name, alias, None, "the look is reused")
    if result.verdict != "pass":
        return Promotion(
            name, alias, None, f"the verdict is {str(result.verdict).replace('_', ' ')}"
        )
    assert result.tracking is not None
    wanted = Promotion(name, alias, None, None, "final_model" if result.final_fit else None)
    with ledger.exclusive(study.store, f"promote-{digest_of(target)}"):
        return _once(study, look, result.tracking.run_id, wanted)


def _once(study: Study, look: ledger.Look, run_id: str, wanted: Promotion) -> Promotion:
    name, alias, artifact = wanted.name, wanted.alias, wanted.artifact or "model"
    with ledger.reading(study.store) as book:
        order = [each.id for each in book.all(ledger.Look)]
        events = [
            (e.watch, parsed(Promotion, e.detail)) for e in book.all(ledger.Event, kind="promoted")
        ]
    done = {key: each for key, each in events if (each.name, each.alias) == (name, alias)}
    # A replay must not take the alias back from whatever was given it since.
    if look.id in done and (done[look.id].artifact or not wanted.artifact):
        return done[look.id]
    if done.keys() & set(order[order.index(look.id) + 1 :]):
        return replace(wanted, reason="a later look has moved this alias")
    tags = {"heldonce.id": look.id, "heldonce.protocol": look.protocol}
    tags["heldonce.scored"] = str(artifact == "model").lower()
    outcome = replace(wanted, version=register(study.store, run_id, artifact, name, alias, tags))
    with ledger.writing(study.store) as book:
        book.add(ledger.Event(look.id, "promoted", 0, now(), as_json(outcome)))
    return outcome
