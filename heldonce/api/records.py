"""What the store knows."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from heldonce.adapters import ledger
from heldonce.adapters.console import progress
from heldonce.adapters.formats import get_record
from heldonce.adapters.reports import readable_report
from heldonce.adapters.store import Store
from heldonce.api.running import ProtocolOrPath, request_of
from heldonce.errors import MismatchError
from heldonce.protocols.protocol import name_of, origin_of
from heldonce.results.evaluation import Evaluation
from heldonce.results.monitoring import Monitoring
from heldonce.results.record import Record
from heldonce.results.result import Result
from heldonce.results.status import Status, StoredLook, StoredSplit, StoredWindow
from heldonce.study.ownership import own_logs, own_splits


def status(protocol: ProtocolOrPath | None = None) -> Result:
    """The frozen splits, looks and windows: all in the store, or those that a protocol has used."""
    request = request_of(protocol) if protocol else None
    store = request.store if request else Store.near(Path.cwd())
    with ledger.reading(store) as book:
        splits = {split.id: split for split in book.all(ledger.FrozenSplit)}
        attempts, looks = book.all(ledger.Attempt), book.all(ledger.Look)
        pages = {event.watch: event.detail for event in book.all(ledger.Event, kind="page")}
        logs = {event.watch for event in book.all(ledger.Event, kind="reference")}
    if request:
        logs = own_logs(store, request.protocol)
        with origin_of(request.protocol).locating():
            used = own_splits(store, request.protocol)
        splits = {key: split for key, split in splits.items() if key in used}
    looks = [look for look in looks if look.split in splits]
    developed = Counter(attempt.split for attempt in attempts)
    found = Status(
        kind="status",
        name=name_of(request.protocol) if request else "all",
        store=str(store.root),
        splits=[
            StoredSplit(
                s.id,
                s.name,
                s.created_at,
                s.rule.get("by"),
                **s.counts,
                resplit=s.resplit,
                attempts=developed[s.id],
            )
            for s in splits.values()
        ],
        looks=[_look(store, look) for look in looks],
        windows=list(_windows(store, {*logs, *(look.id for look in looks)}, pages.values())),
    )
    return Result(found.identified())


def verify(protocol: ProtocolOrPath) -> Result:
    """Recompute the digests and scores of a protocol's looks, and compare them with MLflow.

    A mismatch raises a `HeldonceError` whose `result` names what is changed or missing.
    """
    with request_of(protocol).active() as request, progress("Verifying"):
        from heldonce.study.look.verify import audit

        findings = list(audit(request))
    result = Result(
        Record(kind="verify", name=name_of(request.protocol), checks=findings).identified()
    )
    if failed := [finding.message for finding in findings if finding.status == "failed"]:
        raise MismatchError("\n".join(["Verification failed.", *failed]), result)
    return result


def _look(store: Store, look: ledger.Look) -> StoredLook:
    claimed = StoredLook(look.id, look.name, look.created_at, look.split, look.protocol)
    if look.result is None:
        return claimed
    result = get_record(store, Evaluation, look.result)
    assert result.look is not None
    return replace(
        claimed,
        status=result.look.status,
        reason=result.look.reason,
        verdict=result.verdict,
        conclusion=result.conclusion,
        result=str(store.path(look.result)),
        report=readable_report(store, result, result.artifacts["report"]),
    )


def _windows(store: Store, looks: set[str], pages: Iterable[Any]) -> Iterator[StoredWindow]:
    """Yield the windows as the latest `monitor` run of each window length left them."""
    for page in (each for each in pages if each["look"] in looks):
        result = get_record(store, Monitoring, page["result"])
        report = readable_report(store, result, page["report"])
        for w in result.windows:
            yield StoredWindow(
                page["look"], w.start, w.end, w.rows, w.labelled, w.revision, w.status, report
            )
