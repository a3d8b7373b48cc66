"""`ack`: a person says that an incident is known, or that its change is meant to last."""

from collections.abc import Sequence

from heldonce.adapters import ledger
from heldonce.adapters.ledger import Ledger, StudyRecord
from heldonce.adapters.store import Store
from heldonce.core.monitoring.incidents import Change, Incident
from heldonce.core.monitoring.window_summary import pooled
from heldonce.errors import ProtocolError, listed
from heldonce.results.record import now
from heldonce.study.serve.incidents import incidents_of, record
from heldonce.study.serve.summaries import summaries_of

# An accepted level rests on at most this many of the latest windows.
ACCEPTED_WINDOWS = 8


def acknowledge(
    store: Store, study: StudyRecord, wanted: str | None, why: str, until: str | None, accept: bool
) -> list[Incident]:
    """Return the incidents that were changed. The caller holds the study's lock."""
    with ledger.writing(store) as book:
        [study], chosen = book.all(StudyRecord, id=study.id), _chosen(book, study, wanted)
        if until and study.watched_at and until <= study.watched_at:
            raise ProtocolError(
                f"`--until` has passed: a run was as of {study.watched_at}. Give a later date."
            )
        for incident in chosen:
            if accept:
                _accept(book, incident)
                change = Change(incident.resolved(f"It was accepted as normal: {why}"), "resolved")
            else:
                change = Change(incident.acknowledged(why, until), "acknowledged")
            if change.incident != incident:
                record(book, study, change)
    return list(chosen)


def _chosen(book: Ledger, study: StudyRecord, wanted: str | None) -> Sequence[Incident]:
    known = incidents_of(book, study)
    standing = [each for each in known if each.stands]
    if wanted is None:
        if found := [each for each in standing if each.state == "open"]:
            return found
        raise ProtocolError("No incident is open, so there is nothing to acknowledge.")
    found = [each for each in known if each.id == wanted.strip().lower()]
    if found and found[0].stands:
        return found
    others = f"These stand: {listed(each.id for each in standing)}." if standing else "None stands."
    state = "is resolved already" if found else "is no incident of this study"
    raise ProtocolError(f"`{wanted}` {state}. {others}")


def _accept(book: Ledger, incident: Incident) -> None:
    """Write the event from which the judging of windows takes the new normal."""
    if incident.kind == "blind" or not incident.series:
        raise ProtocolError(
            f"Incident {incident.id} keeps rows from being scored, which cannot become the normal. "
            "Mend it, or acknowledge it without `--accept`."
        )
    detail = {"rule": incident.rule, "column": incident.column, "first": incident.first}
    step = incident.last + 1
    if incident.kind == "performance":
        summaries = summaries_of(book.latest_windows(watch=incident.series), incident.model)
        own = [each for at, each in summaries.items() if incident.first <= at < step]
        # The first window may be only partly at the new level.
        level = pooled((own[1:] or own)[-ACCEPTED_WINDOWS:])
        detail = {"model": incident.model, "reference": level.to_json()}  # type: ignore[dict-item]
    book.add(ledger.Event(incident.series, "accepted", step, now(), detail))
