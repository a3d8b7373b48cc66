"""Incidents in the ledger. Each change is written together with the message that tells of it."""

import uuid
from collections.abc import Iterable
from dataclasses import fields

from heldonce.adapters.storage.ledger import IncidentRecord, Ledger, Message, StudyRecord
from heldonce.core.monitoring.incidents import Change, Incident
from heldonce.core.records import as_json, parsed
from heldonce.results.record import now
from heldonce.results.service import IncidentFacts

# The changes after which someone must act.
ALARMING = ("opened", "reopened", "worse")
MOST_RESOLVED = 100


def incidents_of(book: Ledger, study: StudyRecord) -> list[Incident]:
    """Return all of a study's incidents, oldest first."""
    return [parsed(Incident, each.incident) for each in book.all(IncidentRecord, study=study.id)]


def facts_of(incident: Incident) -> IncidentFacts:
    return IncidentFacts(**{f.name: getattr(incident, f.name) for f in fields(IncidentFacts)})


def shown(incidents: Iterable[Incident]) -> list[IncidentFacts]:
    """Return those that stand and the latest that are resolved, as a result shows them."""
    everything = list(incidents)
    old = {each.id for each in [each for each in everything if not each.stands][:-MOST_RESOLVED]}
    return [facts_of(each) for each in everything if each.id not in old]


def record(
    book: Ledger, study: StudyRecord, change: Change, *, posted: bool = False, emitted: bool = False
) -> None:
    """Write a change. `posted` and `emitted` say that an earlier release has told of it."""
    incident = change.incident
    entry = IncidentRecord(incident.id, study.id, incident.stands, as_json(incident))
    if book.all(IncidentRecord, id=incident.id):
        book.update(entry, stands=entry.stands, incident=entry.incident)
    else:
        book.add(entry)
    if change.what:
        asked = any(each.notify for each in book.all(StudyRecord, id=study.id))
        post = "sent" if posted else "due" if asked else "unasked"
        emit = change.what in ALARMING and not emitted
        key = uuid.uuid4().hex
        book.add(Message(key, study.id, now(), change.what, entry.incident, post, emit))


def resolve_all(book: Ledger, study: StudyRecord, how: str) -> None:
    for incident in incidents_of(book, study):
        if incident.stands:
            record(book, study, Change(incident.resolved(how), "resolved"))
