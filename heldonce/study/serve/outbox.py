"""Sending the messages that the ledger holds, each once and in order."""

import os
from collections.abc import Callable, Sequence

from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.database import require_locks
from heldonce.adapters.storage.ledger import IncidentRecord, Message, StudyRecord
from heldonce.adapters.storage.store import Store
from heldonce.adapters.webhook import is_address, post_message
from heldonce.core.monitoring.incidents import Incident
from heldonce.core.records import as_json, parsed
from heldonce.errors import HeldonceError, PostError, SettingError, counted
from heldonce.protocols.protocol import Protocol
from heldonce.report.wording.incidents import STEP_TITLES, as_sent, notification
from heldonce.results.record import now
from heldonce.study.serve.incidents import facts_of
from heldonce.waiting import tell


def address_in(variable: str) -> str:
    url = os.environ.get(variable, "").strip()
    if not is_address(url):
        raise SettingError(
            "monitor.notify.url_env",
            f"set {variable} to the webhook's http(s) URL, or to one of Apprise's, such as "
            "mailto://.",
        )
    return url


def notify_variable(protocol: Protocol) -> str | None:
    return protocol.monitor.notify.url_env if protocol.monitor and protocol.monitor.notify else None


def note_address(store: Store, study: StudyRecord, protocol: Protocol) -> None:
    """Remember where the study posts. A new address hears of the incidents that still stand."""
    variable = notify_variable(protocol)
    with ledger.reading(store) as book:
        if book.all(StudyRecord, id=study.id)[0].notify == variable:
            return
    with ledger.writing(store) as book:
        book.update(study, notify=variable)
        last = {each.incident["id"]: each for each in book.all(Message, study=study.id)}
        for incident in book.all(IncidentRecord, study=study.id, stands=True) if variable else ():
            if (message := last.get(incident.id)) and message.post == "unasked":
                book.update(message, post="due")


def post_due(store: Store, study: StudyRecord, report: str | None = None) -> None:
    """Post what is due. The caller holds the study's lock, so no two runs send one message."""
    with ledger.reading(store) as book:
        [study], due = (
            book.all(StudyRecord, id=study.id),
            book.all(Message, study=study.id, post="due"),
        )
        services = book.all(ledger.Service, study=study.id)
    for done, message in enumerate(due if study.notify else ()):
        # The ledger may be lost between the post and its record. This machine still knows.
        receipt = store.folder("posted") / message.id
        if not receipt.exists():
            try:
                _post(study, message, services[-1].version if services else None, report)
            except PostError as error:
                with ledger.writing(store) as book:
                    book.update(message, not_before=error.not_before)
                raise PostError(
                    f"The webhook failed ({error}), with {counted(len(due) - done, 'message')} to "
                    "send. All is recorded, and the next run of `heldonce monitor` sends the rest."
                ) from None
            receipt.touch()
        with ledger.writing(store) as book:
            book.update(message, post="sent")
        receipt.unlink()


def _post(study: StudyRecord, message: Message, version: str | None, report: str | None) -> None:
    url = address_in(str(study.notify))
    if message.not_before and now() < message.not_before:
        raise PostError(f"it asked us to wait until {message.not_before}", message.not_before)
    if "action" in (fields := message.incident):
        title, text = f"heldonce, {study.name}: {STEP_TITLES[message.change]}", fields["message"]
        fields = fields | {"kind": "retraining"}
    else:
        incident = as_sent(facts_of(parsed(Incident, fields)))
        # A resolved incident may be that of a model which has left service.
        version = version if incident.stands else None
        title, text = notification(study.name, message.change, incident, version, report)
        fields = as_json(incident)
    require_locks()
    post_message(
        url, title, text, {"study": study.name, "change": message.change, **fields}, message.id
    )


def post_if_able(store: Store, study: StudyRecord) -> None:
    """Post from a command whose own work is done, and so must not fail for the webhook."""
    try:
        post_due(store, study)
    except HeldonceError as error:
        tell(str(error) if isinstance(error, PostError) else f"Nothing was posted yet: {error}")


def unemitted(store: Store, study: StudyRecord) -> list[Message]:
    with ledger.reading(store) as book:
        return book.all(Message, study=study.id, emit=True)


def emit_due(store: Store, study: StudyRecord, emit: Callable[[Sequence[Incident]], None]) -> None:
    """Hand over the alarms that Prefect has not heard of. Those that have ended since are stale."""
    if not (due := unemitted(store, study)):
        return
    with ledger.reading(store) as book:
        standing = {each.id for each in book.all(IncidentRecord, study=study.id, stands=True)}
    emit([parsed(Incident, each.incident) for each in due if each.incident["id"] in standing])
    with ledger.writing(store) as book:
        for message in due:
            book.update(message, emit=False)
