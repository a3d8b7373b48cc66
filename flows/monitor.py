"""Re-evaluation of the model in service on fresh data."""

from heldonce.adapters.storage.ledger import StudyRecord
from heldonce.results.monitoring import Monitoring
from heldonce.results.result import Result
from heldonce.results.service import ServiceState
from heldonce.study.monitor.attendance import attending
from heldonce.study.publish.gate import enforce
from heldonce.study.publish.results import result_of
from heldonce.study.request import Request, opened
from heldonce.tasks import monitor as steps
from heldonce.tasks.engine import entrypoint, scheduled_time
from heldonce.tasks.services import require_services


def method(
    protocol_path: str,
    *,
    as_of: str | int | float | None = None,
    gate: bool = False,
    renew: bool = False,
) -> Result:
    """Assess every window that is due or has changed, and tell of each incident. An open incident
    is a completed run, unless `gate` is set."""
    when = None if as_of is None else str(as_of)
    with opened(protocol_path, as_of=when, renew=renew, now=scheduled_time()) as request:
        require_services(request, monitoring=True)
        result = result_of(request.store, attend(request))
    return enforce(result) if gate else result


def attend(request: Request) -> Monitoring | ServiceState:
    with attending(request) as study:
        return steps.unscored_version(request, study) or watch(request, study)


def watch(request: Request, study: StudyRecord) -> Monitoring:
    reference = steps.load_reference(request, study)
    arrivals = steps.read_windows(request, reference)
    if request.flags.renew:
        steps.renew(reference, arrivals)
    counts = steps.assess_windows(reference, arrivals)
    found = steps.record_incidents(reference, steps.judge_windows(reference, arrivals, *counts))
    return steps.announce_and_track(request, reference, steps.write_page(reference, found))


__getattr__ = entrypoint("monitor", method, steps.report_failed_run)
