"""`compare.promote`: moving a registry alias, once, after a pass on a first look."""

from typing import Any

from heldonce.adapters import ledger
from heldonce.adapters.registry import register
from heldonce.protocols.digest import digest_of
from heldonce.results import now
from heldonce.tasks.study import Study


def promote(study: Study, look: ledger.Look, parts: dict[str, Any]) -> dict[str, Any] | None:
    """`parts` are as stored, so a replay finishes a promotion that a crash left open."""
    if not (target := study.protocol.compare.promote):
        return None
    name, alias = target.split("@")
    outcome = {"name": name, "alias": alias, "version": None, "reason": None}
    if parts["look"]["status"] != "first":
        return outcome | {"reason": "the look is reused"}
    if parts["verdict"] != "pass":
        return outcome | {"reason": f"the verdict is {parts['verdict'].replace('_', ' ')}"}
    with ledger.exclusive(study.store, f"promote-{digest_of(target)}"):
        outcome |= {"artifact": "final_model"} if "final_model" in parts["artifacts"] else {}
        return _once(study, look, parts["tracking"]["run_id"], outcome)


def _once(study: Study, look: ledger.Look, run_id: str, outcome: dict[str, Any]) -> dict[str, Any]:
    name, alias = outcome["name"], outcome["alias"]
    with ledger.reading(study.store) as book:
        order = [each.id for each in book.all(ledger.Look)]
        done = {
            event.watch: event.detail
            for event in book.all(ledger.Event, kind="promoted")
            if event.detail and (event.detail["name"], event.detail["alias"]) == (name, alias)
        }
    # A replay must not take the alias back from whatever was given it since.
    if look.id in done and ("artifact" in done[look.id] or "artifact" not in outcome):
        return done[look.id]
    if done.keys() & set(order[order.index(look.id) + 1 :]):
        return outcome | {"reason": "a later look has moved this alias"}
    tags = {"heldonce.id": look.id, "heldonce.protocol": look.protocol}
    artifact = outcome.get("artifact", "model")
    tags["heldonce.scored"] = str(artifact == "model").lower()
    outcome["version"] = register(study.store, run_id, artifact, name, alias, tags)
    with ledger.writing(study.store) as book:
        book.add(ledger.Event(look.id, "promoted", 0, now(), outcome))
    return outcome
