"""What the store knows."""

import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path

from heldonce.adapters.console import progress
from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.formats import get_record
from heldonce.adapters.storage.reports import readable_report
from heldonce.adapters.storage.store import Store
from heldonce.api.running import ProtocolOrPath, request_of
from heldonce.errors import HeldonceError, MismatchError, ProtocolError, counted, listed
from heldonce.protocols.protocol import name_of
from heldonce.report.render.html import as_html
from heldonce.report.sections.status import status_page
from heldonce.results.evaluation import Evaluation
from heldonce.results.record import Record
from heldonce.results.result import Result
from heldonce.results.status import Status, StoredLook, StoredSplit, StoredWindow
from heldonce.study.ownership import find_study
from heldonce.study.publish.gate import enforce
from heldonce.study.serve.fleet import false_alarms_a_year, fleet
from heldonce.study.serve.pages import Page, latest_pages
from heldonce.study.serve.upgrade import upgrade

_PAGE = b"<!doctype html>"


def status(
    protocol: ProtocolOrPath | None = None,
    *,
    report: str | PathLike[str] | None = None,
    prometheus: str | PathLike[str] | None = None,
    gate: bool = False,
) -> Result:
    """Say what serves and what is wrong, for all studies in the store or for a protocol's.

    `report` and `prometheus` name files to write. With `gate`, an open incident or a monitor that
    has stopped raises a `HeldonceError` whose `result` holds the result.
    """
    found = _status(protocol)
    if report is not None:
        page = as_html(found, status_page(found))
        (path := _writable(report, "report", _PAGE)).write_text(page, encoding="utf-8")
        found = found.with_artifacts(report=str(path))
    if prometheus is not None:
        from heldonce.report.render.prometheus import write_metrics

        write_metrics(found, _writable(prometheus, "prometheus", b"# HELP heldonce_"))
    return enforce(Result(found)) if gate else Result(found)


def card(protocol: ProtocolOrPath, *, out: str | PathLike[str] | None = None) -> Result:
    """Write the card of the model in service, and log it beside that model in MLflow.

    `out` names a file for a copy, which ends in `.md` or `.html`.
    """
    from heldonce.study.monitor.attendance import watched_study
    from heldonce.study.serve.card import write_card

    forms = {".md": ("card", b"# Model card"), ".html": ("card_page", _PAGE)}
    if out is not None and Path(out).suffix.lower() not in forms:
        raise ProtocolError(f"`--out`: {out} is no Markdown or HTML file. End it in .md or .html.")
    form, start = forms[Path(out).suffix.lower() if out else ".md"]
    copy = None if out is None else _writable(out, "out", start)
    with request_of(protocol).active() as request:
        upgrade(store := request.store)
        found = write_card(store, watched_study(request), request.protocol)
    paths = {name: store.path(each) for name, each in found.artifacts.items()}
    if copy:
        paths[form] = Path(shutil.copyfile(paths[form], copy))
    return Result(found.with_artifacts(**{name: str(each) for name, each in paths.items()}))


def _writable(name: str | PathLike[str], flag: str, start: bytes) -> Path:
    """A slip of the hand must not overwrite a protocol or a table."""
    path = Path(name).expanduser().resolve()
    if path.is_file():
        with path.open("rb") as file:
            head = file.read(100).lstrip()
        if head and not head.startswith(start):
            raise ProtocolError(
                f"`--{flag}`: {path} exists and is another kind of file. Name another."
            )
    elif path.exists() or not path.parent.is_dir():
        raise ProtocolError(f"`--{flag}`: {path} is no file in a folder that exists. Name one.")
    return path


def _status(protocol: ProtocolOrPath | None) -> Status:
    request = request_of(protocol) if protocol else None
    store = request.store if request else Store.near(Path.cwd())
    upgrade(store)
    own = None
    if request:
        from heldonce.study.monitor.log_identity import find_log

        with request.active():
            own = find_study(request) or (
                find_log(request) if request.protocol.watches_log else None
            )
    with ledger.reading(store) as book:
        studies, used = book.all(ledger.StudyRecord), None
        if request:
            studies, used = ([own], book.owned_by(own)) if own else ([], set())
        splits = {s.id: s for s in book.all(ledger.FrozenSplit) if used is None or s.id in used}
        looks = [_look(store, each) for each in book.all(ledger.Look) if each.split in splits]
        pages = [e for e in latest_pages(store, book, used) if not own or e.study in (None, own.id)]
        attempts, states = book.all(ledger.Attempt), fleet(store, book, studies, pages, looks)
    developed = Counter(attempt.split for attempt in attempts)
    return Status(
        kind="status",
        name=name_of(request.protocol) if request else "all",
        store=str(store.root),
        studies=states,
        false_alarms_a_year=false_alarms_a_year(pages),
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
        looks=looks,
        windows=list(_windows(store, pages)),
    ).identified()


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


def _windows(store: Store, pages: Iterable[Page]) -> Iterator[StoredWindow]:
    """Yield the windows as the latest `monitor` run of each window length left them."""
    for page in pages:
        report = readable_report(store, page.result, page.report)
        for w in page.result.windows:
            yield StoredWindow(
                page.look, w.start, w.end, w.rows, w.labelled, w.revision, w.status, report
            )
