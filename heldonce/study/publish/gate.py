"""Turning a result into a yes or no for a pipeline."""

from heldonce.errors import GateError, SettingError, listed
from heldonce.protocols.protocol import Protocol
from heldonce.report.wording.figures import figure
from heldonce.report.wording.incidents import moment
from heldonce.results.evaluation import Evaluation
from heldonce.results.monitoring import Monitoring
from heldonce.results.result import Result, record_of
from heldonce.results.service import ServiceState
from heldonce.results.status import Status


def require_baseline(protocol: Protocol) -> None:
    if "baseline" not in protocol.compare.model_fields_set:
        raise SettingError(
            "compare.baseline",
            "is required with `--gate`. Name the model to beat, or write `naive` for a constant.",
        )


def enforce(result: Result) -> Result:
    """Raise unless the result is fit to ship, or for `monitor`, to keep."""
    record = record_of(result)
    reason = _unhealthy(record) if isinstance(record, Monitoring | ServiceState) else None
    if isinstance(record, Status):
        troubled = [f"{each.name} ({each.state})" for each in record.studies if each.in_trouble]
        reason = listed(troubled) if record.studies else f"no model serves in {record.store}"
    elif isinstance(record, Evaluation) and record.reused:
        reason = "a reused look never passes. Use new rows"
    elif isinstance(record, Evaluation) and record.leak:
        reason = _leak(record)
    elif isinstance(record, Evaluation) and record.verdict != "pass":
        reason = f"the verdict is {record.verdict or 'missing'}"
    if reason:
        raise GateError(f"The gate is closed: {reason}.", result)
    return result


def _leak(result: Evaluation) -> str:
    unspent = " No look was spent" * (result.look is None)
    return f"target_leak is not waived. {result.leak}{unspent}".rstrip(".")


def _unhealthy(result: Monitoring | ServiceState) -> str | None:
    if not (found := [each for each in result.incidents if each.state == "open"]):
        return None
    first, start = found[0], moment(found[0].opened)
    about = {
        "labels": f": the window from {start} is overdue",
        "window": f": the window from {start} is failed",
    }.get(first.rule)
    subject = {"feed": "the feed", "blind": "a monitor that cannot see"}.get(first.kind)
    about = about or f" since {start}, for {subject or f'`{first.model}`'}"
    others = f". {len(found)} are open in all" * (len(found) > 1)
    return f"incident {first.id} is open{about}{others}"


def enforce_promise(result: Result, margin: float) -> Result:
    """Raise if nested CV already shows that the challenger falls short of the margin."""
    record = record_of(result)
    if isinstance(record, Evaluation) and record.leak:
        raise GateError(f"The gate is closed: {_leak(record)}.", result)
    gain = record.development_gain if isinstance(record, Evaluation) else None
    if gain and gain.high is not None and gain.high < margin:
        raise GateError(
            f"The gate is closed: in nested CV, `{gain.challenger}` gains {figure(gain)} over "
            f"`{gain.baseline}`, all of it under the margin of {margin:g}. No look was spent.",
            result,
        )
    return result
