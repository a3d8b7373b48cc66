"""Assessing windows, judging them, and announcing alarms."""

from collections.abc import Sequence
from functools import partial

from heldonce.adapters.console import progress
from heldonce.adapters.quiet import framework
from heldonce.core.records import as_json
from heldonce.errors import HeldonceError
from heldonce.report.monitoring import alarm_text
from heldonce.results.monitoring import Alarm, Monitoring
from heldonce.study.monitor import alarms, judge, publish, windows
from heldonce.study.monitor.assess import assess_window
from heldonce.study.monitor.reference import Reference
from heldonce.study.monitor.staleness import stale_windows
from heldonce.study.publish.results import result_of, with_paths
from heldonce.tasks.embedded import RECORDING_SECONDS
from heldonce.tasks.engine import in_flow, run_task, task
from heldonce.tasks.server import require_server

load_reference = task("load reference", windows.load_reference, "Reading the reference")
read_windows = task("read windows", windows.read_windows, "Reading the fresh rows")
renew_horizon = task("renew horizon", judge.renew_horizon)
judge_windows = task("judge windows", judge.judge_windows)
write_page = task("write page", publish.write_page)
track_windows = task("log windows", publish.track_windows, "Logging to MLflow")


def assess_windows(reference: Reference, arrivals: windows.Arrivals) -> tuple[int, int]:
    """Return how many windows were new, and how many were updated."""
    new = updated = 0
    with progress("Assessing windows"):
        for stale in stale_windows(reference, arrivals.batches):
            name = f"assess window {stale.batch.window.start}"
            run_task("assess window", name, partial(assess_window, reference, stale))
            new, updated = new + (stale.before is None), updated + stale.updates
    return new, updated


def _emit(result: Monitoring, new: Sequence[Alarm]) -> None:
    resource = {
        "prefect.resource.id": f"heldonce.monitor.{result.id}",
        "prefect.resource.name": result.name,
    }
    # An event is only queued, so nothing else would show that it is lost.
    require_server(RECORDING_SECONDS)
    for alarm in new:
        payload = as_json(alarm) | {"conclusion": alarm_text(result, alarm)}
        framework("prefect.events").emit_event("heldonce.alarm", resource, payload=payload)


def _announce(reference: Reference, result: Monitoring) -> None:
    store = reference.study.store
    try:
        alarms.post_alarms(reference, with_paths(store, result))
    except HeldonceError as error:
        error.result = result_of(store, result)  # so that the alarm is at least printed
        raise
    finally:
        if in_flow.get():
            alarms.announce(reference, result, "emitted", partial(_emit, result))


announce_alarms = task("announce alarms", _announce)


def track_and_announce(reference: Reference, result: Monitoring) -> Monitoring:
    """An alarm goes out, and is printed, even when MLflow is down."""
    failure = None
    try:
        result = track_windows(reference, result)
    except Exception as error:
        failure = error
    if result.alarm or result.earlier_alarms:
        announce_alarms(reference, result)
    if isinstance(failure, HeldonceError):
        failure.result = result_of(reference.study.store, result)
    if failure:
        raise failure
    return result
