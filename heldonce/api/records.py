"""What the store knows."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from heldonce.adapters.console import progress
from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.formats import get_record
from heldonce.adapters.storage.reports import readable_report
from heldonce.adapters.storage.store import Store
from heldonce.api.running import ProtocolOrPath, request_of
from heldonce.errors import HeldonceError, MismatchError, ProtocolError, counted, listed
from heldonce.protocols.protocol import name_of
from heldonce.results.evaluation import Evaluation
from heldonce.results.monitoring import Monitoring
from heldonce.results.record import Record
from heldonce.results.result import Result
from heldonce.results.status import Status, StoredLook, StoredSplit, StoredStudy, StoredWindow
from heldonce.study.monitor.log_identity import find_log
from heldonce.study.ownership import find_study
from heldonce.study.serve import record
from heldonce.study.serve.incidents import incidents_of, shown
from heldonce.study.serve.upgrade import upgrade

# The worst comes first.
_STATES = ("incident", "blind", "acknowledged", "unwatched", "ok")


def status(protocol: ProtocolOrPath | None = None) -> Result:
    """What serves and its incidents, and the frozen splits, looks and windows: for all studies in
    the store, or for a protocol's."""
    request = request_of(protocol) if protocol else None
    store = request.store if request else Store.near(Path.cwd())
    upgrade(store)
    with ledger.reading(store) as book:
        splits = {split.id: split for split in book.all(ledger.FrozenSplit)}
        attempts, looks = book.all(ledger.Attempt), book.all(ledger.Look)
        pages = {event.watch: event.detail or {} for event in book.all(ledger.Event, kind="page")}
        studies = book.all(ledger.StudyRecord)
    if request:
        with request.active():
            own = find_study(request) or (
                find_log(request) if request.protocol.watches_log else None
            )
        with ledger.reading(store) as book:
            studies, used = ([own], book.owned_by(own)) if own else ([], set())
        splits = {key: split for key, split in splits.items() if key in used}
        pages = {
            watch: page
            for watch, page in pages.items()
            if own and page["look"] in used and page.get("study", own.id) == own.id
        }
    looks = [look for look in looks if look.split in splits]
    developed = Counter(attempt.split for attempt in attempts)
    found = Status(
        kind="status",
        name=name_of(request.protocol) if request else "all",
        store=str(store.root),
        studies=sorted(_studies(store, studies, pages), key=lambda e: _STATES.index(e.state)),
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
        windows=list(_windows(store, pages.values())),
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


def scrub(protocol: ProtocolOrPath | None = None) -> Result:
    """Remove from MLflow's runs what releases up to 0.2 logged of the data. Looks stay counted.

    It cleans the MLflow that the protocol's store uses, or else the nearest store's.
    """
    from heldonce.adapters.mlflow.client import mlflow_name, users_uri
    from heldonce.adapters.mlflow.scrubbing import scrub_runs

    store = request_of(protocol).store if protocol else Store.near(Path.cwd())
    if not store.exists and not users_uri():
        raise ProtocolError(
            f"There is no store at {store.root}. Name a protocol, or set MLFLOW_TRACKING_URI."
        )
    with progress("Cleaning the runs"):
        done = scrub_runs(store)
    said = (
        f"{counted(done.runs, 'run')} of {mlflow_name(store)} cleaned: "
        f"{counted(done.files, 'file')} removed or rewritten."
    )
    notes = [f"{counted(done.copies, 'fingerprint')} of other projects left this store."] * bool(
        done.copies
    )
    if done.kept:
        kept = listed(sorted(done.kept), 20)
        notes.append(f"These stay, since a model's code may read them: {kept}. Check them by hand.")
    result = Result(Record(kind="scrub", name="all", conclusion=said, notes=notes).identified())
    if done.failed:
        lines = [f"Run {run} was not cleaned. {error}" for run, error in done.failed.items()]
        raise HeldonceError("\n".join([*lines[:20], "Run this again where that works."]), result)
    return result


def _studies(
    store: Store, studies: Iterable[ledger.StudyRecord], pages: dict[str, dict[str, Any]]
) -> Iterator[StoredStudy]:
    for study in studies:
        with ledger.reading(store) as book:
            service, incidents = record.latest(book, study), shown(incidents_of(book, study))
        if service is None:
            continue
        serving = record.described(store, service)
        # The last run knows the reference of a log, and any level that was accepted.
        watched = [each for each in pages.values() if each.get("service") == service.id]
        if watched and (seen := get_record(store, Monitoring, watched[-1]["result"]).serving):
            serving = replace(serving, reference=seen.reference)
        kinds = {each.kind if each.state == "open" else each.state for each in incidents}
        states = {"performance": "incident", "feed": "incident"}
        found = {states.get(each, each) for each in kinds} | {"ok" if watched else "unwatched"}
        state = next(each for each in _STATES if each in found)
        yield StoredStudy(study.id, study.name, serving, state, study.watched_at, incidents)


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


def _windows(store: Store, pages: Iterable[Any]) -> Iterator[StoredWindow]:
    """Yield the windows as the latest `monitor` run of each window length left them."""
    for page in pages:
        result = get_record(store, Monitoring, page["result"])
        report = readable_report(store, result, page["report"])
        for w in result.windows:
            yield StoredWindow(
                page["look"], w.start, w.end, w.rows, w.labelled, w.revision, w.status, report
            )
