"""The stored model that a retrained challenger must beat."""

from typing import Any

from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.ledger import Look, Service
from heldonce.errors import SettingError
from heldonce.protocols.protocol import Protocol
from heldonce.protocols.schema import Candidate
from heldonce.results.evaluation import Champion, Evaluation
from heldonce.study.look.final_model import as_served
from heldonce.study.look.finalists import stored_candidate
from heldonce.study.ownership import owner_of
from heldonce.study.serve import record
from heldonce.study.serve.alias import follow_alias
from heldonce.study.study import Study


def champion_of(study: Study, results: list[Evaluation]) -> tuple[str, Candidate, Champion]:
    """Return the model in service: its name among the candidates, itself, and where it is from."""
    service = _service(study, results)
    if service.look is None:
        name, candidate = "", Candidate(model=service.model)
        about = Champion(service.model, service.id)
    else:
        result = record.result_of_look(study.store, service.look)
        # A challenger that never passed is watched for want of another, and has no title to defend.
        unproven = service.why == record.FIRST_LOOK and not result.passed
        is_baseline = service.artifact == record.BASELINE or unproven
        name, artifact = result.pair[is_baseline], record.BASELINE if is_baseline else "model"
        candidate = stored_candidate(study, as_served(study, result, service), name, artifact)
        about = Champion(service.model if service.artifact == artifact else name, result.id)
    if candidate.predictions:
        return name, candidate, about
    label = "champion"
    while label in study.protocol.candidates:
        label = f"stored_{label}"
    return label, candidate, about


def _service(study: Study, results: list[Evaluation]) -> Service:
    """A protocol that has no model in service yet continues the study that last took a look."""
    store, owner = study.store, owner_of(study)
    with record.locked(store, owner):
        record.admit_first_look(store, owner)
        follow_alias(store, owner, study.protocol.compare.promote)
    with ledger.reading(store) as book:
        lenders = [
            other
            for result in results
            for other in book.all(ledger.StudyRecord)
            if result.id in book.owned_by(other)
        ]
        for each in (owner, *reversed(lenders)):
            if (service := record.latest(book, each)) and service.why != record.LOG:
                return service
    raise SettingError((), "the earlier look has no model in service. Run its `evaluate` again.")


def origin(look: str, results: dict[str, Evaluation]) -> str:
    """The look without `--fresh` that this one descends from, champion by champion."""
    while look in results and (fresh := results[look].fresh):
        look = fresh.champion.look
    return look


def against(protocol: Protocol, name: str, champion: Candidate) -> Protocol:
    rule = protocol.compare
    challenger = None if rule.challenger == name else rule.challenger
    candidates = protocol.candidates | {name: champion}
    if len(candidates) < 2:
        raise SettingError(
            "candidates", f"`{name}` is the champion, and `--fresh` has nothing to retrain."
        )
    rule = rule.model_copy(update={"baseline": name, "challenger": challenger})
    return protocol.model_copy(update={"candidates": candidates, "compare": rule})


def require_same_baseline(study: Study, first: Look) -> None:
    """The champion stands in for the baseline that the first look declared, and for no other."""

    def baseline(spec: dict[str, Any]) -> Any:
        return spec["candidates"].get(spec.get("compare", {}).get("baseline"))

    if study.protocol.compare.promote and baseline(first.spec) != baseline(study.spec):
        raise SettingError(
            "compare.promote",
            "the baseline was changed after the look. `--fresh` compares with the stored champion, "
            "so a pass would not beat this baseline. Restore it, or remove `promote`.",
        )
