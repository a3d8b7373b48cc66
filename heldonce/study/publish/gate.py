"""Turning a result into a yes or no for a pipeline."""

from heldonce.errors import GateError, SettingError
from heldonce.protocols.protocol import Protocol
from heldonce.report.figures import figure
from heldonce.report.monitoring import moment
from heldonce.results.evaluation import Evaluation
from heldonce.results.monitoring import Monitoring
from heldonce.results.result import Result, record_of


def require_baseline(protocol: Protocol) -> None:
    if "baseline" not in protocol.compare.model_fields_set:
        raise SettingError(
            "compare.baseline",
            "is required with `--gate`. Name the model to beat, or write `naive` for a constant.",
        )


def enforce(result: Result) -> Result:
    """Raise unless the result is fit to ship, or for `monitor`, to keep."""
    record = record_of(result)
    reason = _unhealthy(record) if isinstance(record, Monitoring) else None
    if isinstance(record, Evaluation) and record.reused:
        reason = "a reused look never passes. Use new rows"
    elif isinstance(record, Evaluation) and record.verdict != "pass":
        reason = f"the verdict is {record.verdict or 'missing'}"
    if reason:
        raise GateError(f"The gate is closed: {reason}.", result)
    return result


def _unhealthy(result: Monitoring) -> str | None:
    if result.alarm:
        about = "the feed" if result.alarm.kind == "feed" else f"`{result.alarm.model}`"
        return f"an alarm stands since {moment(result.alarm.window)}, for {about}"
    blind = (w for w in result.windows if w.status in ("overdue", "failed") and w.in_horizon)
    return next((f"the window from {moment(w.start)} is {w.status}" for w in blind), None)


def enforce_promise(result: Result, margin: float) -> Result:
    """Raise if nested CV already shows that the challenger falls short of the margin."""
    record = record_of(result)
    gain = record.development_gain if isinstance(record, Evaluation) else None
    if gain and gain.high is not None and gain.high < margin:
        raise GateError(
            f"The gate is closed: in nested CV, `{gain.challenger}` gains {figure(gain)} over "
            f"`{gain.baseline}`, all of it under the margin of {margin:g}. No look was spent.",
            result,
        )
    return result
