"""A monitoring result as a page, a history table and an MLflow series."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from heldonce.adapters.mlflow.client import users_uri
from heldonce.adapters.mlflow.tracking import require_tracking
from heldonce.adapters.mlflow.window_runs import mirror_series
from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.formats import put_json
from heldonce.core.checks.finding import Finding
from heldonce.core.monitoring.feed import FeedFinding
from heldonce.errors import without_cells
from heldonce.report.blocks import Text
from heldonce.report.render.history import history_csv
from heldonce.report.render.html import as_html
from heldonce.report.render.markdown import as_markdown
from heldonce.report.sections import monitoring as monitoring_blocks
from heldonce.report.wording.incidents import as_sent
from heldonce.report.wording.monitoring import monitoring_conclusion
from heldonce.results.monitoring import FeedFault, Monitoring
from heldonce.results.record import now
from heldonce.study.monitor.reference import Reference
from heldonce.study.publish.results import with_paths

Said = TypeVar("Said", Finding, FeedFinding, FeedFault)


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
    sent = _as_sent(with_paths(store, result))
    note = as_markdown(replace(sent, windows=()), [Text(sent.conclusion or "")])

    def page() -> str:
        return as_html(sent, monitoring_blocks.page(sent))

    history, study = store.path(result.artifacts["history"]), reference.owner.id
    tracking = mirror_series(store, study, sent, (history, page, note), corrections)
    return replace(result, tracking=tracking)


def _as_sent(result: Monitoring) -> Monitoring:
    """Return the result without the cells that the store's own copy quotes."""

    def cut(found: Sequence[Said]) -> list[Said]:
        return [replace(each, message=without_cells(each.message)) for each in found]

    windows = [
        replace(
            each,
            reason=each.reason and without_cells(each.reason),
            checks=cut(each.checks),
            feed=cut(each.feed),
            drift=[d.without_values() for d in each.drift],
        )
        for each in result.windows
    ]
    incidents = list(map(as_sent, result.incidents))
    sent = replace(result, windows=windows, feed=cut(result.feed), incidents=incidents)
    return replace(sent, conclusion=monitoring_conclusion(sent))
