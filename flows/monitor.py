"""Re-evaluation of the stored models on fresh data."""

from heldonce.adapters.ledger import exclusive
from heldonce.results.result import Result
from heldonce.study.monitor.alarms import webhook_url
from heldonce.study.publish.gate import enforce
from heldonce.study.publish.results import result_of
from heldonce.study.request import opened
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
    """Assess every window that is due or has changed. An alarm is a completed run, unless
    `gate` is set."""
    when = None if as_of is None else str(as_of)
    with opened(protocol_path, as_of=when, renew=renew, now=scheduled_time()) as request:
        webhook_url(request.protocol)
        require_services(request, monitoring=True)
        reference = steps.load_reference(request)
        # A second run waits here, and then finds the windows done.
        with exclusive(request.store, f"monitor-{reference.watch}"):
            arrivals = steps.read_windows(request, reference)
            if renew:
                steps.renew_horizon(reference)
            counts = steps.assess_windows(reference, arrivals)
            found = steps.write_page(reference, steps.judge_windows(reference, arrivals, *counts))
            found = steps.track_and_announce(reference, found)
        result = result_of(request.store, found)
    return enforce(result) if gate else result


__getattr__ = entrypoint("monitor", method)
