"""Assessing windows, judging them, and announcing incidents."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from heldonce.adapters.console import progress
from heldonce.adapters.flow_run import flow_run
from heldonce.adapters.storage.ledger import StudyRecord
from heldonce.core.monitoring.incidents import Incident
from heldonce.core.records import as_json
from heldonce.errors import HeldonceError
from heldonce.report.wording.incidents import as_sent
from heldonce.results.monitoring import Monitoring
from heldonce.results.service import ServiceState
from heldonce.study.monitor import attendance, incidents, marks, publish, review, windows
from heldonce.study.monitor.assess import assess_window
from heldonce.study.monitor.reference import Reference
from heldonce.study.monitor.staleness import stale_windows
from heldonce.study.publish.results import result_of, with_paths
from heldonce.study.request import Flags, Request, is_handed_over
from heldonce.study.serve import outbox
from heldonce.study.serve.incidents import facts_of
from heldonce.tasks.embedded import RECORDING_SECONDS
from heldonce.tasks.engine import begin_work, emit_event, run_task, task
from heldonce.tasks.server import require_server

load_reference = task("load reference", windows.load_reference, "Reading the reference")
read_windows = task("read windows", windows.read_windows, "Reading the fresh rows")
renew = task("renew", marks.renew, is_work=True)
judge_windows = task("judge windows", review.judge_windows)
record_incidents = task("record incidents", incidents.record_incidents)
write_page = task("write page", publish.write_page)
post_incidents = task("post incidents", outbox.post_due)
track_windows = task("log windows", publish.track_windows, "Logging to MLflow")


def assess_windows(reference: Reference, arrivals: windows.Arrivals) -> tuple[int, int]:
    """Return how many windows were new, and how many were updated."""
    new = updated = 0
    with progress("Assessing windows"):
        for stale in stale_windows(reference, arrivals.batches):
            begin_work()
            name = f"assess window {stale.batch.window.start}"
            run_task("assess window", name, partial(assess_window, reference, stale))
            new, updated = new + (stale.before is None), updated + stale.updates
    return new, updated


def unscored_version(request: Request, study: StudyRecord) -> ServiceState | None:
    if found := attendance.unscored_version(request, study):
        _emit_due(request, study)
    return found


def _emit_due(request: Request, study: StudyRecord) -> None:
    def emit(alarms: Sequence[Incident]) -> None:
        # An event is only queued, so nothing else would show that it is lost.
        require_server(RECORDING_SECONDS)
        for each in alarms:
            resource = {
                "prefect.resource.id": f"heldonce.monitor.{each.series or study.id}",
                "prefect.resource.name": study.name,
            }
            sent = as_sent(facts_of(each))
            alarm = {"window": sent.opened, "onset": sent.since, "conclusion": sent.message}
            emit_event("heldonce.alarm", resource, as_json(sent) | alarm)

    if outbox.unemitted(request.store, study):
        begin_work()
    if flow_run.get():
        run_task("emit alarms", "emit alarms", lambda: outbox.emit_due(request.store, study, emit))


def announce_and_track(request: Request, reference: Reference, result: Monitoring) -> Monitoring:
    """Post first, then tell Prefect and MLflow. A failure of one stops neither of the others."""
    store, study, failures = request.store, reference.owner, list[HeldonceError]()

    def attempt(step: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return step(*arguments)
        except HeldonceError as error:
            failures.append(error)

    attempt(post_incidents, store, study, with_paths(store, result).artifacts["report"])
    attempt(_emit_due, request, study)
    if tracked := attempt(track_windows, reference, result):
        attempt(attendance.follow_at_leisure, request, study)
    if failures:
        failures[0].result = result_of(store, tracked or result)  # so that it is at least printed
        raise failures[0]
    found: Monitoring = tracked
    return found


def report_failed_run(parameters: Mapping[str, Any], error: BaseException | None) -> None:
    """Tell of a flow run that failed or crashed. `heldonce.monitor` tells of its own."""
    if not is_handed_over(path := parameters["protocol_path"]):
        as_of = parameters.get("as_of")
        attendance.report_failure(Path(path), error, Flags(as_of=as_of and str(as_of)))
