"""Seeing to it that a run which cannot start, fails or is killed is an incident too."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from heldonce.adapters.quiet import without_secrets
from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.database import LEDGER
from heldonce.adapters.storage.ledger import StudyRecord
from heldonce.adapters.storage.store import Store
from heldonce.core.monitoring.incidents import RUN, Cause, changes
from heldonce.errors import GateError, HeldonceError, PostError, SettingError
from heldonce.protocols.digest import digest_of
from heldonce.protocols.loading import read_protocol
from heldonce.protocols.protocol import name_of, origin_of
from heldonce.results.record import now
from heldonce.results.service import ServiceState
from heldonce.study.monitor.causes import present_cause
from heldonce.study.monitor.clock import FlagError, clock_of
from heldonce.study.monitor.fresh_rows import monitor_of
from heldonce.study.monitor.log_identity import log_study
from heldonce.study.ownership import file_place, find_study, studies_at
from heldonce.study.request import Flags, Request
from heldonce.study.serve import incidents, outbox, record
from heldonce.study.serve.alias import follow_alias
from heldonce.study.serve.upgrade import upgrade
from heldonce.waiting import answer_of, tell

# Neither the registry nor a lost ledger may hold up a post for long.
BRIEF_SECONDS = 3
_KILLED = "A run of `heldonce monitor` that began at {} ended without finishing."
_SEE_LOG = "Read that run's log. A run that is killed has often run out of memory or time."
_MEND = "Mend that, and run `heldonce monitor` again."
# The marks of this process. One that a lost ledger kept it from clearing tells of no kill.
_own_marks: dict[str, str] = {}


def watched_study(request: Request) -> StudyRecord:
    """Return the study that a protocol monitors, or refuse if nothing of it serves."""

    def find() -> StudyRecord:
        if request.protocol.watches_log:
            return log_study(request)
        if study := find_study(request):
            record.admit_first_look(request.store, study)
            if (service := record.serving(request.store, study)) and service.why != record.LOG:
                return study
        for other in _studies_of_file(request.store, origin_of(request.protocol).path):
            kind = other.task, other.target
            if kind != (request.protocol.task, request.protocol.target) and other.watched_at:
                raise SettingError(
                    "target",
                    f"the model in service was evaluated for the {other.task} of `{other.target}`. "
                    "Restore that, or evaluate this protocol, which is then another study.",
                )
        raise SettingError((), "this protocol has no finished look. Run `heldonce evaluate` first.")

    return request.once("owner", find)


@contextmanager
def attending(request: Request) -> Iterator[StudyRecord]:
    """Hold the study for one run, and leave a mark that the next finds if this one is killed."""
    store, protocol = request.store, request.protocol
    at = clock_of(request.flags, monitor_of(protocol).timezone)
    study = watched_study(request)
    # A second run waits here, and then finds the windows done.
    with record.locked(store, study):
        outbox.note_address(store, study, protocol)
        if variable := outbox.notify_variable(protocol):
            outbox.address_in(variable)
        with ledger.writing(store) as book:
            killed = book.all(StudyRecord, id=study.id)[0].running_since
            ours, _own_marks[study.id] = killed == _own_marks.get(study.id), now()
            book.update(study, running_since=_own_marks[study.id])
        if killed and not ours:
            # At once, since whatever killed that run may kill this one too.
            _open(store, study, at, _KILLED.format(killed), _SEE_LOG)
        _end_ledger_outage(request)
        stopped = False
        try:
            request.once("alias", lambda: _follow_briefly(request, study))
            yield study
        except KeyboardInterrupt as stop:
            stopped = stop.args[:1] == (signal.SIGTERM,)  # Ctrl-C is a person, who knows
            raise
        finally:
            with suppress(HeldonceError):
                if not stopped:
                    _clear_mark(store, study)
                del _own_marks[study.id]


def _clear_mark(store: Store, study: StudyRecord) -> None:
    def clear() -> None:
        with ledger.writing(store) as book:
            book.update(study, running_since=None)

    answer_of(LEDGER, clear, BRIEF_SECONDS) if store.shared else clear()


def _follow_briefly(request: Request, study: StudyRecord) -> bool:
    """Follow the alias, and say whether the registry answered in time."""
    try:
        follow_alias(request.store, study, request.protocol.compare.promote, BRIEF_SECONDS)
    except HeldonceError as error:
        tell(f"{error}\nThe model on record is watched all the same.")
        return False
    return True


def follow_at_leisure(request: Request, study: StudyRecord) -> None:
    """Give a slow registry its time, once all is posted. The next run watches what it says."""
    if not request.once("alias", bool):
        follow_alias(request.store, study, request.protocol.compare.promote)


def unscored_version(request: Request, study: StudyRecord) -> ServiceState | None:
    """Open an incident if a person has put a version in service that no look has scored."""
    store, service = request.store, record.serving(request.store, study)
    if service is None or service.look or request.protocol.watches_log:
        return None
    at = clock_of(request.flags, monitor_of(request.protocol).timezone)
    said = (
        f"{service.alias} was moved by hand to version {service.version}, which no look of this "
        "study has scored, so there is no reference to watch it against."
    )
    advice = "Score it on new rows with `heldonce evaluate --fresh`, or use `heldonce rollback`."
    cause = present_cause(service.model, at, "blind", "version", said, advice)
    with ledger.writing(store) as book:
        for change in changes(incidents.incidents_of(book, study), [cause], now=at, scored=0):
            incidents.record(book, study, change)
    outbox.post_due(store, study)
    return record.state_of(store, study, "monitor", said)


def _open(store: Store, study: StudyRecord, at: str, said: str, advice: str) -> bool:
    """Record and post a run that did not finish. Say whether an incident is open after it."""
    with ledger.writing(store) as book:
        service = record.latest(book, study)
        if service is None and study.task:
            return False  # nothing was ever watched, so this is a person setting it up
        cause: Cause = present_cause(
            service.model if service else "", at, "blind", RUN, said, advice
        )
        known = [each for each in incidents.incidents_of(book, study) if each.rule == RUN]
        for change in changes(known, [cause], now=at, scored=0):
            incidents.record(book, study, change)
        is_open = any(each.state == "open" for each in incidents.incidents_of(book, study))
    outbox.post_if_able(store, study)
    return is_open


def report_failure(source: Request | Path, error: BaseException | None, flags: Flags) -> bool:
    """Tell of a run that raised this error, or crashed. Say whether an incident is now open.

    The `source` is the protocol's path if it could not be read.
    """
    if isinstance(error, GateError | FlagError | PostError) or getattr(error, "result", None):
        return False  # the windows were judged, or the fault is the caller's
    said, advice = "A run of `heldonce monitor` crashed.", _SEE_LOG
    if error is not None:
        known = isinstance(error, HeldonceError | OSError)
        problem = without_secrets(str(error))[:600] if known else f"{type(error).__name__}."
        said, advice = f"`heldonce monitor` could not finish: {problem}", _MEND
    request = source if isinstance(source, Request) else _request_at(source)
    if request and request.protocol.monitor is None:
        source, request = origin_of(request.protocol).path or Path(), None
    try:
        at = clock_of(flags, "UTC")
        store = request.store if request else Store.near(Path(str(source)).resolve().parent)
        if store.shared and not _answers(store):
            return request is not None and _open(*_offline(request), at, said, advice)
        if (study := _failed_study(store, request, source)) is None:
            return False
        with record.locked(store, study):
            if error is None:
                _clear_mark(store, study)
            return _open(store, study, at, said, advice)
    except (HeldonceError, OSError) as second:
        if str(second) != str(error):
            tell(f"No incident could be recorded for this: {second}")
        return False


def _request_at(path: Path) -> Request | None:
    with suppress(HeldonceError):
        protocol = read_protocol(path)
        return Request(protocol, Store.near(origin_of(protocol).folder))
    return None


def _failed_study(
    store: Store, request: Request | None, source: Request | Path
) -> StudyRecord | None:
    if request:
        with suppress(HeldonceError), request.active():
            return watched_study(request)
    path = origin_of(source.protocol).path if isinstance(source, Request) else source
    there = _studies_of_file(store, path)
    return next((each for each in reversed(there) if each.watched_at or each.notify), None)


def _studies_of_file(store: Store, path: Path | None) -> list[StudyRecord]:
    upgrade(store)
    with ledger.reading(store) as book:
        return studies_at(book, file_place(store, path)) if path else []


def _answers(store: Store) -> bool:
    def read() -> None:
        with ledger.reading(store):
            pass

    try:
        answer_of(LEDGER, read, BRIEF_SECONDS)
    except HeldonceError:
        return False
    return True


def _stand_in(request: Request) -> StudyRecord:
    """While the team's ledger is down, the store's own keeps the incident about that."""
    name, path = name_of(request.protocol), origin_of(request.protocol).path
    variable = outbox.notify_variable(request.protocol)
    return StudyRecord(digest_of([name, path])[:12], name, now(), "", "", notify=variable)


def _offline(request: Request) -> tuple[Store, StudyRecord]:
    store, study = replace(request.store, shared=None), _stand_in(request)
    with ledger.writing(store) as book:
        return store, next(iter(book.all(StudyRecord, id=study.id)), None) or book.add(study)


def _end_ledger_outage(request: Request) -> None:
    store, study = replace(request.store, shared=None), _stand_in(request)
    with ledger.reading(store) as book:
        if not request.store.shared or not book.all(StudyRecord, id=study.id):
            return
    with ledger.writing(store) as book:
        incidents.resolve_all(book, study, "The ledger answers again.")
    outbox.post_if_able(store, study)
