"""The record of which model serves. Nothing else works that out."""

import re
import uuid
from contextlib import AbstractContextManager
from dataclasses import replace

from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.formats import get_record
from heldonce.adapters.storage.ledger import Ledger, Look, Service, StudyRecord
from heldonce.adapters.storage.store import Store
from heldonce.protocols.schema import NAIVE
from heldonce.results.evaluation import Evaluation
from heldonce.results.record import now
from heldonce.results.service import ReferenceScore, ServiceState, Serving
from heldonce.study.serve.incidents import incidents_of, resolve_all, shown

# Why a model entered service.
FIRST_LOOK, PROMOTION, ROLLBACK, BY_HAND = "first look", "promotion", "rollback", "moved by hand"
LOG = "log"
BASELINE, FINAL = "baseline_model", "final_model"


def locked(store: Store, study: StudyRecord) -> AbstractContextManager[None]:
    """Keep out every other run that changes this study's service or incidents."""
    return ledger.exclusive(store, f"study-{study.id}")


def latest(book: Ledger, study: StudyRecord) -> Service | None:
    return next(reversed(book.all(Service, study=study.id)), None)


def model_key(service: Service) -> str:
    """Name a study's model, which is the same one when a rollback has brought it back."""
    return f"{service.study} {service.look} {service.artifact}"


def serving(store: Store, study: StudyRecord) -> Service | None:
    with ledger.reading(store) as book:
        return latest(book, study)


def admit_first_look(store: Store, study: StudyRecord) -> None:
    """Make up for a kill between a study's first look and the record of what it left in service."""
    with ledger.reading(store) as book:
        if (current := latest(book, study)) and current.why != LOG:
            return
        own = book.owned_by(study)
        looks = [each for each in book.all(Look) if each.result and each.id in own]
    for look in looks[:1]:
        result = get_record(store, Evaluation, str(look.result))
        with ledger.writing(store) as book:
            admit(book, study, look, result, awaits_alias=True)


def result_of_look(store: Store, look: str) -> Evaluation:
    with ledger.reading(store) as book:
        [found] = book.all(Look, id=look)
    return get_record(store, Evaluation, str(found.result))


def described(store: Store, service: Service) -> Serving:
    """Return the record as a result shows it, with the score that its look gave the model."""
    facts = Serving(service.model, service.version, service.created_at, service.why, None)
    if service.look is None:
        return facts
    result = result_of_look(store, service.look)
    metric = result.metrics[0]
    wanted = result.pair[service.artifact == BASELINE], metric.name, "holdout", None
    score = next(s for s in result.scores if (s.model, s.metric, s.set, s.slice) == wanted)
    higher = bool(metric.higher_is_better)
    return replace(
        facts, reference=ReferenceScore(**vars(score), look=service.look, higher_is_better=higher)
    )


def state_of(store: Store, study: StudyRecord, kind: str, conclusion: str) -> ServiceState:
    with ledger.reading(store) as book:
        service, incidents = latest(book, study), shown(incidents_of(book, study))
    assert service is not None
    return ServiceState(
        kind=kind,
        name=study.name,
        conclusion=conclusion,
        serving=described(store, service),
        incidents=incidents,
    ).identified()


def new_service(study: StudyRecord, why: str, model: str) -> Service:
    return Service(uuid.uuid4().hex[:12], study.id, now(), why, model, None, None)


def finalist(study: StudyRecord, result: Evaluation, artifact: str, why: str) -> Service:
    """Return a look's challenger or baseline as a record that is yet to be entered."""
    name = result.pair[artifact == BASELINE]
    if artifact == BASELINE and result.fresh:
        name = result.fresh.champion.model
    return replace(new_service(study, why, name), look=result.id, artifact=artifact)


def enter(book: Ledger, study: StudyRecord, service: Service) -> Service:
    """Put a model in service. The incidents of the one that it replaces end with it."""
    if (current := latest(book, study)) and service.why != ROLLBACK:
        service = replace(service, previous=current.id if current.why != LOG else None)
    version = f", version {service.version}," if service.version else ""
    resolve_all(book, study, f"`{service.model}`{version} entered service ({service.why}).")
    return book.add(service)


def challenger_artifact(result: Evaluation) -> str:
    return FINAL if result.final_fit and result.passed else "model"


def admit(
    book: Ledger, study: StudyRecord, look: Look, result: Evaluation, *, awaits_alias: bool
) -> None:
    """Record what a finished look leaves in service. Only a pass replaces a model that serves.

    A challenger that `awaits_alias` is left for its promotion to enter, unless nothing serves.
    """
    current, artifact = latest(book, study), challenger_artifact(result)
    if current is None or current.why == LOG:
        first = _baseline(book, study, look, result) or finalist(
            study, result, artifact, FIRST_LOOK
        )
        enter(book, study, replace(first, created_at=look.created_at))
    elif current.look is None and result.fresh and result.fresh.champion.look == current.id:
        # A version that a person put in service now has a score on rows that it never saw.
        book.update(current, look=look.id, artifact=BASELINE)
    is_due = result.passed and not awaits_alias and not entry_of(book, study, result)
    if is_due and not obstacle(book, study, result):
        enter(book, study, finalist(study, result, artifact, PROMOTION))


def _baseline(book: Ledger, study: StudyRecord, look: Look, result: Evaluation) -> Service | None:
    """Return the baseline if it served before the look, or still does."""
    name = result.pair[1]
    declared = {} if result.fresh else look.spec["candidates"].get(name, {})
    constant = (result.fresh.champion.model if result.fresh else name) == NAIVE
    if constant or (result.passed and "estimator" in declared):
        return None
    service = finalist(study, result, BASELINE, FIRST_LOOK)
    alias = look.spec.get("compare", {}).get("promote")
    if beaten := registered_baseline(book, look, result):
        held = declared.get("model") == f"models:/{alias}"
        return replace(service, version=beaten[1], alias=alias if held else None)
    return service


def registered_baseline(book: Ledger, look: Look, result: Evaluation) -> tuple[str, str] | None:
    """Return the registry's name and version of a look's baseline, if it has them."""
    if result.fresh:
        champion = result.fresh.champion
        for each in book.all(Service, model=champion.model):
            if champion.look in (each.look, each.id) and each.alias and each.version:
                return each.alias.split("@")[0], each.version
        return None
    uri = look.spec["candidates"].get(result.pair[1], {}).get("model")
    for pin in book.all(ledger.Pin, protocol=look.protocol, uri=uri) if uri else ():
        if found := re.fullmatch(r"models:/(.+)/(\d+)", pin.version):
            return found[1], found[2]
    return None


def entry_of(book: Ledger, study: StudyRecord, result: Evaluation) -> Service | None:
    """Return the latest record of a look's challenger, if it has ever served."""
    wanted = challenger_artifact(result), FINAL
    own = book.all(Service, study=study.id, look=result.id)
    return next((each for each in reversed(own) if each.artifact in wanted), None)


def obstacle(book: Ledger, study: StudyRecord, result: Evaluation) -> str | None:
    """Say why a challenger that passed may not take over from the model that serves now."""
    current, order = latest(book, study), [each.id for each in book.all(Look)]
    if current is None or current.look == result.id:
        return None
    later = order[order.index(result.id) + 1 :]
    if any(each.look in later for each in book.all(Service, study=study.id)):
        return "the model of a later look has entered service"
    if result.fresh and result.fresh.champion.look not in (current.look, current.id):
        return "the model that it beat is no longer in service"
    return None
