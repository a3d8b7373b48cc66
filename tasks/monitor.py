"""Assessing windows, judging them, and announcing an alarm."""

from functools import partial

from heldonce.adapters.console import progress
from heldonce.adapters.quiet import framework
from heldonce.core.records import as_json
from heldonce.results.monitoring import Monitoring
from heldonce.study.monitor import alarms, assess, reference, windows
from heldonce.tasks.engine import in_flow, run_task, task

load_reference = task("load reference", reference.load_reference)
read_windows = task("read windows", windows.read_windows, "Reading the fresh rows")
renew_horizon = task("renew horizon", alarms.renew_horizon)
judge_windows = task("judge windows", alarms.judge_windows)
track_windows = task("log windows", alarms.track_windows, "Logging to MLflow")


def assess_windows(watched: reference.Reference, arrivals: windows.Arrivals) -> tuple[int, int]:
    """Return how many windows were new, and how many were updated."""
    new = updated = 0
    with progress("Assessing windows"):
        for batch, carried, before in assess.stale_windows(watched, arrivals.batches):
            work = partial(assess.assess_window, watched, batch, carried, before)
            run_task("assess window", f"assess window {batch.window.start}", work)
            new, updated = new + (before is None), updated + (before is not None)
    return new, updated


def _announce(watched: reference.Reference, result: Monitoring) -> None:
    if in_flow.get():
        resource = {
            "prefect.resource.id": f"heldonce.monitor.{watched.watch}",
            "prefect.resource.name": result.name,
        }
        payload = as_json(result.alarm) | {"conclusion": result.conclusion}
        emit = partial(
            framework("prefect.events").emit_event, "heldonce.alarm", resource, payload=payload
        )
        alarms.announce(watched, result, "emitted", emit)
    alarms.post_alarm(watched, result)


announce_alarm = task("announce alarm", _announce)
