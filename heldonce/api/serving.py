"""What a person can do about the model in service and its incidents."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date

from heldonce.adapters.storage.ledger import StudyRecord
from heldonce.api.running import ProtocolOrPath, request_of
from heldonce.errors import ProtocolError, counted, listed
from heldonce.results.result import Result
from heldonce.study.monitor.attendance import watched_study
from heldonce.study.monitor.clock import instant_in, stamp
from heldonce.study.request import Request
from heldonce.study.serve import outbox, record
from heldonce.study.serve.acknowledge import acknowledge
from heldonce.study.serve.card import write_card
from heldonce.study.serve.rollback import roll_back
from heldonce.study.services import require_services


def ack(
    protocol: ProtocolOrPath,
    id: str | None = None,
    *,
    why: str,
    until: str | date | None = None,
    accept: bool = False,
) -> Result:
    """Acknowledge an incident, or all that are open. The gate then opens until the date, or until
    the incident gets clearly worse.

    With `accept`, its change is meant to last, and becomes the normal of that column or metric.
    """
    if accept and (id is None or until is not None):
        raise ProtocolError("`--accept` needs the id of one incident, and takes no `--until`.")
    with _changing(protocol, why) as (request, study):
        zone = request.protocol.monitor.timezone if request.protocol.monitor else "UTC"
        end = None if until is None else stamp(instant_in(str(until), zone, "until"))
        changed = acknowledge(request.store, study, id, why.strip(), end, accept)
    done = f"{counted(len(changed), 'incident')} {'accepted' if accept else 'acknowledged'}"
    said = f"{done} ({listed(each.id for each in changed)})."
    return Result(record.state_of(request.store, study, "ack", said))


def rollback(protocol: ProtocolOrPath, *, why: str) -> Result:
    """Put the previous model back in service, with its alias and its reference."""
    with _changing(protocol, why) as (request, study):
        roll_back(request.store, study, request.protocol.compare.promote, why.strip())
        service = record.serving(request.store, study)
        write_card(request.store, study, request.protocol)
    assert service is not None
    moved = f" {service.alias} is version {service.version}." if service.alias else ""
    said = f"`{service.model}` is back in service.{moved}"
    return Result(record.state_of(request.store, study, "rollback", said))


@contextmanager
def _changing(protocol: ProtocolOrPath, why: str) -> Iterator[tuple[Request, StudyRecord]]:
    """Hold a protocol's study while it is changed, and post the changes afterwards."""
    if not isinstance(why, str) or not why.strip():
        raise ProtocolError("`--why` needs a reason, which stays in the record. Give one.")
    with request_of(protocol).active() as request:
        require_services(request, monitoring=True)
        study = watched_study(request)
        with record.locked(request.store, study):
            outbox.note_address(request.store, study, request.protocol)
            try:
                yield request, study
            finally:
                outbox.post_if_able(request.store, study)
