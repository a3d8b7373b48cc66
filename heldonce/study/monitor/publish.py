"""A monitoring result as a page, a history table and an MLflow series."""

from dataclasses import replace

from heldonce.adapters import ledger
from heldonce.adapters.formats import put_json
from heldonce.adapters.mlflow_store import users_uri
from heldonce.adapters.series import mirror_series
from heldonce.adapters.tracking import require_tracking
from heldonce.report import monitoring_blocks
from heldonce.report.blocks import Text
from heldonce.report.history import history_csv
from heldonce.report.html import as_html
from heldonce.report.markdown import as_markdown
from heldonce.results.monitoring import Monitoring
from heldonce.results.record import now
from heldonce.study.monitor.reference import Reference
from heldonce.study.publish.results import with_paths


def write_page(reference: Reference, result: Monitoring) -> Monitoring:
    store = reference.study.store
    report = store.put_text("report.html", as_html(result, monitoring_blocks.page(result)))
    history = store.put_text("history.csv", history_csv(result))
    with ledger.reading(store) as book:
        pages = book.all(ledger.Event, watch=reference.watch, kind="page")
    if not pages or (pages[-1].detail or {}).get("report") != report:
        # `status` reads this. The ledger has the rest, which would be copied here on every run.
        bare = [replace(w, checks=(), drift=(), scores=(), comparisons=()) for w in result.windows]
        stored = put_json(store, "result", replace(result, windows=bare))
        detail = {"look": reference.look, "report": report, "result": stored}
        detail |= {"study": reference.owner.id, "service": reference.service.id}
        with ledger.writing(store) as book:
            book.add(ledger.Event(reference.watch, "page", 0, now(), detail))
    return result.with_artifacts(report=report, history=history)


def track_windows(reference: Reference, result: Monitoring) -> Monitoring:
    store, corrections, latest = reference.study.store, 0, dict[int, tuple[str, bool]]()
    if users_uri():
        # MLflow's client would wait minutes for a silent server.
        require_tracking(store, result.name)
    with ledger.reading(store) as book:
        for step, state, scored in book.window_states(reference.watch):
            before, was_scored = latest.get(step, (state, False))
            corrections += was_scored and before != state
            latest[step] = state, scored
    files = {name: store.path(each) for name, each in result.artifacts.items()}
    note = as_markdown(replace(result, windows=()), [Text(result.conclusion or "")])
    shown, study = with_paths(store, result), reference.owner.id
    return replace(result, tracking=mirror_series(store, study, shown, files, note, corrections))
