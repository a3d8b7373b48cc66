"""`ack`: a person says that an incident is known, or that its change is meant to last."""

from collections.abc import Sequence
from typing import Any

from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.ledger import Ledger, StudyRecord
from heldonce.adapters.storage.store import Store
from heldonce.core.monitoring.incidents import Change, Incident
from heldonce.core.monitoring.window_summary import pooled
from heldonce.errors import ProtocolError, listed
from heldonce.results.record import now
from heldonce.study.serve.incidents import incidents_of, record
from heldonce.study.serve.record import latest, model_key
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
                _accept(book, study, incident)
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


def _accept(book: Ledger, study: StudyRecord, incident: Incident) -> None:
    """Write the event from which the judging of windows takes the new normal."""
    if incident.kind == "blind" or not incident.series:
        raise ProtocolError(
            f"Incident {incident.id} keeps rows from being scored, which cannot become the normal. "
            "Mend it, or acknowledge it without `--accept`."
        )
    records = book.latest_windows(watch=incident.series)
    own = [each for each in records if incident.first <= each.step <= incident.last]
    detail: dict[str, Any] = {"rule": incident.rule, "column": incident.column}
    if incident.kind == "performance":
        if not (summaries := list(summaries_of(own, incident.model).values())):
            raise ProtocolError(
                f"The windows of incident {incident.id} have no score now, so there is no level to "
                "accept. Mend them first."
            )
        # The first window may be only partly at the new level.
        level = pooled((summaries[1:] or summaries)[-ACCEPTED_WINDOWS:])
        metric = next(
            s["metric"] for e in own for s in e.window["scores"] if s["model"] == incident.model
        )
        detail = {"model": incident.model, "metric": metric, "reference": level.to_json()}
    service = latest(book, study)
    assert service is not None
    detail |= {
        "of": model_key(service),
        "from": own[0].window["start"],
        "to": own[-1].window["end"],
    }
    book.add(ledger.Event(incident.series, "accepted", incident.last + 1, now(), detail))
