"""Which study a protocol belongs to, and which splits, looks and logs are that study's.

Neither name nor digest tells, since two folders can share both. A study is known by the place of
its file. One that is met in a new place, after a move or on another machine, is known by its rows.
"""

import os
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.formats import get_fingerprint
from heldonce.adapters.storage.ledger import Event, Ledger, StudyRecord
from heldonce.adapters.storage.store import Store
from heldonce.core.splitting.recognition import recognise
from heldonce.core.tables.table import Table
from heldonce.errors import DataError, ProtocolError, SettingError
from heldonce.protocols.digest import digest_of, hashed_spec
from heldonce.protocols.protocol import Protocol, name_of, origin_of
from heldonce.results.record import now
from heldonce.study.request import Request
from heldonce.study.serve.record import LOG
from heldonce.study.serve.upgrade import upgrade
from heldonce.study.sources import read_data
from heldonce.study.study import Study, fingerprint_of

Place = dict[str, str]
# Picks, among the studies that a protocol may belong to, the one that it does.
Chooser = Callable[[Sequence[StudyRecord]], StudyRecord | None]


def file_place(store: Store, path: os.PathLike[str]) -> Place | None:
    """A path means nothing to another machine, so on a shared ledger it names its store too."""
    file = os.path.realpath(path)
    if store.shared:
        return {"store": store.id, "file": file} if store.exists else None
    return {"file": os.path.relpath(file, store.root.resolve())}


def _place_of(store: Store, protocol: Protocol) -> Place | None:
    if path := origin_of(protocol).path:
        return file_place(store, path)
    return {"name": protocol.name} if protocol.name and not store.shared else None


def studies_at(book: Ledger, place: Place | None) -> list[StudyRecord]:
    there = {each.watch for each in book.all(Event, kind="place") if each.detail == place}
    return [each for each in book.all(StudyRecord) if each.id in there]


def identify(store: Store, protocol: Protocol, choose: Chooser) -> StudyRecord | None:
    """Find a protocol's study by its place, or else among those that no other file has."""
    upgrade(store)
    place, kind = _place_of(store, protocol), (protocol.task, protocol.target)
    with ledger.reading(store) as book:
        # An older ledger knew the task and target only of a study with a look.
        alike = [
            each
            for each in book.all(StudyRecord)
            if (each.task, each.target) == kind or (each.former and not each.task)
        ]
        # A log has no look that its target belongs to, so renaming that changes no study.
        logs = {each.study for each in book.all(ledger.Service, why=LOG)} - {
            each.study for each in book.all(ledger.Service) if each.look
        }
        here = studies_at(book, place)
        if found := [e for e in here if e in alike or (protocol.watches_log and e.id in logs)]:
            return found[-1]
        free = [each for each in alike if _is_free(book, store, protocol, each)]
    if (study := choose(free) if free else None) and place:
        with ledger.writing(store) as book:
            book.add(Event(study.id, "place", 0, now(), place))
    return study


def _is_free(book: Ledger, store: Store, protocol: Protocol, study: StudyRecord) -> bool:
    """Tell whether a study may be this protocol's, which has not been seen in its place before."""
    places = [each.detail or {} for each in book.all(Event, watch=study.id, kind="place")]
    own_store = store.id if store.shared and store.exists else None
    files = [
        store.root.resolve() / each["file"]
        for each in places
        if "file" in each and each.get("store") == own_store
    ]
    same_name = study.name == name_of(protocol)
    if any(each.exists() for each in files):
        return same_name and origin_of(protocol).path is None
    return same_name or (not protocol.name and (bool(files) or not store.shared))


def _new_study(store: Store, protocol: Protocol) -> StudyRecord:
    place, kind = _place_of(store.create(), protocol), (protocol.task, protocol.target)
    with ledger.writing(store) as book:
        if raced := [each for each in studies_at(book, place) if (each.task, each.target) == kind]:
            return raced[-1]
        study = book.add(StudyRecord(uuid.uuid4().hex[:12], name_of(protocol), now(), *kind))
        if place:
            book.add(Event(study.id, "place", 0, now(), place))
    return study


def found_or_new(store: Store, protocol: Protocol, choose: Chooser) -> StudyRecord:
    study = identify(store.create(), protocol, choose) or _new_study(store, protocol)
    facts = {"name": name_of(protocol), "task": protocol.task, "target": protocol.target}
    if replace(study, **facts) != study:  # type: ignore[arg-type]
        with ledger.writing(store) as book:
            return book.update(study, **facts)
    return study


def note_owner(store: Store, study: StudyRecord, owned: str) -> None:
    """A study owns a split that it was developed on, and a look that it took or replayed."""
    with ledger.writing(store) as book:
        if owned not in book.owned_by(study):
            book.add(Event(owned, "owns", 0, now(), {"study": study.id}))


def owner_of(study: Study) -> StudyRecord:
    """Return the record of a study whose table is at hand, and make one if it is new."""
    protocol = study.continues.declared if study.continues else study.protocol

    def choose(free: Sequence[StudyRecord]) -> StudyRecord | None:
        return _by_rows(study.store, protocol, free, study.table, study.digests["protocol"])

    return found_or_new(study.store, protocol, choose)


def find_study(request: Request) -> StudyRecord | None:
    """Return the protocol's study, if it has one. Its table is read only if that is needed."""
    store, protocol = request.store, request.protocol

    def choose(free: Sequence[StudyRecord]) -> StudyRecord | None:
        digest, table = digest_of(hashed_spec(protocol)), None
        with suppress(DataError, ProtocolError):
            table = read_data(replace(request, frame=None))
        if table is not None:
            found = _by_rows(store, protocol, free, table, digest)
            if found or not protocol.name:
                return found
        # A machine that only monitors may not have the table, or only its latest rows.
        named = [each for each in free if each.name == name_of(protocol)]
        trusted = protocol.name or not store.shared
        return only(_with_digest(store, free, digest) or (named if trusted else []))

    return identify(store, protocol, choose)


def only(studies: Sequence[StudyRecord]) -> StudyRecord | None:
    if len(studies) > 1:
        raise SettingError(
            "name",
            f"{len(studies)} studies in this ledger could be this one. Make `data` readable here, "
            "so that its rows tell, or give each study a `name` of its own where it was evaluated.",
        )
    return next(iter(studies), None)


def _by_rows(
    store: Store, protocol: Protocol, free: Sequence[StudyRecord], table: Table, digest: str
) -> StudyRecord | None:
    ours = fingerprint_of(protocol, table.cells)

    def shares_rows(study: StudyRecord) -> bool:
        with ledger.reading(store) as book:
            own = book.owned_by(study)
            splits = [each for each in book.all(ledger.FrozenSplit) if each.id in own]
        stored = (each.fingerprint for each in splits[::-1] if not store.fault(each.fingerprint))
        return any((recognise(ours, get_fingerprint(store, e)[0]) >= 0).any() for e in stored)

    related = list(filter(shares_rows, free))
    named = [each for each in related if each.name == name_of(protocol)]
    return next(reversed(_with_digest(store, related, digest) or named or related), None)


def _with_digest(store: Store, studies: Sequence[StudyRecord], digest: str) -> list[StudyRecord]:
    with ledger.reading(store) as book:
        looks = {each.id for each in book.all(ledger.Look, protocol=digest)}
        splits = {each.split for each in book.all(ledger.Attempt, protocol=digest)}
        # Two studies can share a split, as when both raced for its look.
        owners = ([e for e in studies if owned & book.owned_by(e)] for owned in (looks, splits))
        return next(filter(None, owners), [])


def own_looks(request: Request) -> list[ledger.Look]:
    """Return the looks of a protocol's study, oldest first, edited since or not."""
    if (study := find_study(request)) is None:
        return []
    with ledger.reading(request.store) as book:
        own = book.owned_by(study)
        return [each for each in book.all(ledger.Look) if each.id in own]
