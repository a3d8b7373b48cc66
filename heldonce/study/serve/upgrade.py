"""Reading a ledger of format 1 or 2, which knew no studies, services or incidents."""

import uuid
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.formats import get_record
from heldonce.adapters.storage.ledger import Attempt, Event, Ledger, Look, Service, StudyRecord
from heldonce.adapters.storage.store import Store
from heldonce.core.monitoring.incidents import Incident
from heldonce.results.evaluation import Evaluation, FinalFit
from heldonce.results.record import now
from heldonce.study.serve import record


def upgrade(store: Store) -> None:
    """Give the old records their studies, and each study the record of what has served. Once."""
    with ledger.reading(store) as book:
        if not _is_old(book):
            return
        finished = [each.result for each in book.all(Look) if each.result]
    found = (get_record(store, Evaluation, each) for each in finished if not store.fault(each))
    results = {each.id: each for each in found}
    with ledger.writing(store) as book:
        if not _is_old(book):
            return
        _add_studies(book, store, results)
        for watch, step in {e.watch: e.step for e in _windows(book)}.items():
            book.add(Event(watch, "upgraded", step, now()))


def _windows(book: Ledger) -> list[ledger.WindowRecord]:
    return sorted(book.all(ledger.WindowRecord), key=lambda each: each.step)


def _is_old(book: Ledger) -> bool:
    if any(each.task or each.former for each in book.all(StudyRecord)):
        return False
    return bool(book.all(Attempt) or book.all(Event, kind="owner"))


def _add_studies(book: Ledger, store: Store, results: dict[str, Evaluation]) -> None:
    studies: dict[str, StudyRecord] = {}
    roots: dict[str, str] = {}

    def study_at(place: dict[str, Any], name: str, *kind: str) -> StudyRecord:
        """Only a look knows its task and target. Other records join the last study of the place."""
        alike = [each for each in studies.values() if each.former == place]
        if alike and not kind:
            return alike[-1]
        if (key := str([place, kind])) not in studies:
            task, target = kind[:2] or ("", "")
            made = StudyRecord(uuid.uuid4().hex[:12], name, now(), task, target, place)
            studies[key] = book.add(made)
            if not store.shared:
                book.add(Event(made.id, "place", 0, now(), place))
        return studies[key]

    def own(study: StudyRecord, owned: str) -> None:
        book.add(Event(owned, "owns", 0, now(), {"study": study.id}))

    for look in book.all(Look):
        result = results.get(look.id)
        # A shared ledger knew a study by its name alone, so there its first data tell two apart.
        roots[look.id] = (
            roots.get(result.fresh.champion.look, "") if result and result.fresh else ""
        )
        roots[look.id] = roots[look.id] or look.data
        kind = look.spec["task"], look.spec["target"], roots[look.id] if store.shared else ""
        for place in _places(book, look.id, look.name):
            own(study := study_at(place, look.name, *kind), look.id)
            own(study, look.split)
            if result:
                _serve(book, study, look, result)
    others = {each.split: each.name for each in book.all(Attempt)}
    others |= {each.watch: "" for each in book.all(Event, kind="reference")}
    for key, name in others.items():
        for place in _places(book, key, name):
            named = name or place.get("name") or place["file"].rpartition("/")[2].rpartition(".")[0]
            own(study := study_at(place, named), key)
            if not name and record.latest(book, study) is None:
                book.add(record.new_service(study, record.LOG, "the logged predictions"))


def _places(book: Ledger, key: str, name: str) -> Iterator[dict[str, Any]]:
    owners = [each.detail for each in book.all(Event, watch=key, kind="owner") if each.detail]
    yield from owners or [{"name": name}]


def _serve(book: Ledger, study: StudyRecord, look: Look, result: Evaluation) -> None:
    """Play a look again as today's rule would, with the versions that it was promoted as."""
    promotions = book.all(Event, watch=look.id, kind="promoted")
    final = FinalFit(result.pair[0], 0)
    has_final = bool(book.all(Event, watch=look.id, kind="final_model"))
    for event in promotions:
        moved = event.detail or {}
        promoted = replace(result, final_fit=final if moved.get("artifact") else None)
        record.admit(book, study, look, promoted, awaits_alias=True)
        # The alias did move, whatever today's rule would have said against it.
        artifact = record.challenger_artifact(promoted)
        entry = record.entry_of(book, study, promoted) or record.enter(
            book, study, record.finalist(study, promoted, artifact, record.PROMOTION)
        )
        alias = f"{moved['name']}@{moved['alias']}"
        book.update(entry, alias=alias, version=moved["version"], created_at=event.created_at)
    if not promotions:
        result = replace(result, final_fit=final if has_final else None)
        record.admit(book, study, look, result, awaits_alias=False)
        for each in book.all(Service, study=study.id, look=look.id):
            book.update(each, created_at=look.created_at)


def was_told(book: Ledger, incident: Incident, how: str) -> bool:
    """Tell whether an earlier release has `posted` or `emitted` this, or it was over by then."""
    upgraded = book.all(Event, watch=incident.series, kind="upgraded")
    if not upgraded or incident.first > upgraded[0].step + (incident.kind == "blind"):
        return False
    if not incident.stands and incident.last <= upgraded[0].step:
        return True
    marks = [each.detail for each in book.all(Event, watch=incident.series, kind=how)]
    return any(_covers(each, incident) for each in marks)


def _covers(mark: dict[str, Any] | None, incident: Incident) -> bool:
    """A mark of format 1 names nothing. One for performance also told of the feed in its window."""
    if mark is None or "model" in mark:
        own = mark is None or incident.kind == "feed" or mark["model"] == incident.model
        return incident.kind != "blind" and own and (not mark or mark["window"] >= incident.since)
    same_column = incident.kind == "blind" or mark["column"] == incident.column
    return incident.kind != "performance" and same_column and mark["window"] == incident.opened
