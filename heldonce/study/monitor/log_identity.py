"""Which study a log belongs to, where its protocol is met in a new place."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.ledger import StudyRecord
from heldonce.adapters.storage.stored_tables import get_rows
from heldonce.core.hashing import frame_hashes
from heldonce.core.tables.table import Table
from heldonce.core.tables.times import as_numbers
from heldonce.errors import DataError, SettingError
from heldonce.protocols.protocol import Protocol, name_of
from heldonce.study.monitor.fresh_rows import monitor_of, read_log
from heldonce.study.monitor.log_reference import log_protocol
from heldonce.study.ownership import find_study, found_or_new, identify, only
from heldonce.study.request import Request

FEWEST_SHARED = 10


def log_study(request: Request) -> StudyRecord:
    """Return the study of a protocol that watches a log, and make one if it is new."""
    if request.protocol.candidates and (study := find_study(request)):
        return study
    return found_or_new(request.store, request.protocol, partial(_with_this_log, request))


def find_log(request: Request) -> StudyRecord | None:
    return identify(request.store, request.protocol, partial(_with_this_log, request))


def _with_this_log(request: Request, free: Sequence[StudyRecord]) -> StudyRecord | None:
    """Choose the study that has recorded some of the log's rows, or else has its declared name."""
    protocol, store = log_protocol(request.protocol), request.store
    kept: dict[str, list[str]] = {}
    with ledger.reading(store) as book:
        references = book.all(ledger.Event, kind="reference")
        for study in free:
            own = book.owned_by(study)
            first = [(each.detail or {})["rows"] for each in references if each.watch in own][-1:]
            last = [w.rows for each in own for w in book.latest_windows(watch=each)[-2:]]
            kept[study.id] = first + last if first else []
    if not (logs := [each for each in free if kept[each.id]]):
        return None
    if protocol.name and len(logs) == 1 and not store.shared:
        return logs[0]
    log = None
    with suppress(DataError) if protocol.name else nullcontext():
        log = read_log(replace(request, protocol=protocol), None)
    if log is None:
        return only(logs) if protocol.name else None
    rows = {each.id: [get_rows(store, e).cells for e in kept[each.id]] for each in logs}
    if same := [e for e in logs if any(_overlap(protocol, log.cells, r) for r in rows[e.id])]:
        return same[-1]
    if not protocol.name and not protocol.columns.time:
        return None
    follows = [
        e for e in logs if not protocol.columns.time or _is_later(protocol, log, rows[e.id][0])
    ]
    if follows and not protocol.name and any(e.name == name_of(protocol) for e in follows):
        raise SettingError(
            "name",
            f"is required. This ledger has a study called `{name_of(protocol)}`, whose log may be "
            "an earlier part of this one. Write that name to go on, or another to start anew.",
        )
    return only(follows) if protocol.name else None


def _overlap(protocol: Protocol, log: pd.DataFrame, kept: pd.DataFrame) -> bool:
    """Tell whether the log still has recorded rows. Rows of a few values may be alike by chance."""
    shared = [name for name in kept if name in log and name not in protocol.outcomes]
    ours, theirs = frame_hashes(log[shared]), frame_hashes(kept[shared])
    single = theirs[~pd.Series(theirs).duplicated(keep=False).to_numpy()]
    telling = protocol.columns.id or len(shared) > len(monitor_of(protocol).predictions or ()) + 1
    if telling and len(single) > len(theirs) / 2:
        return bool(np.isin(single, ours).sum() >= min(FEWEST_SHARED, len(single)))
    # Then only the whole of a recorded part, each row as often as it was there, is a sign.
    left = pd.Series(ours).value_counts().reindex(theirs).fillna(0)
    needed = pd.Series(theirs).value_counts().reindex(theirs)
    return bool(len(theirs) and (left >= needed).all())


def _is_later(protocol: Protocol, log: Table, reference: pd.DataFrame) -> bool:
    time = str(protocol.columns.time)
    if time not in reference:
        return False
    return bool(np.nanmin(as_numbers(log.cells[time])) > np.nanmax(as_numbers(reference[time])))
