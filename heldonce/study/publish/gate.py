"""Turning a result into a yes or no for a pipeline."""

from heldonce.errors import GateError, SettingError
from heldonce.protocols.protocol import Protocol
from heldonce.report.answers import answer_of, leak_objection
from heldonce.report.wording.figures import figure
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
    assert isinstance(record, Evaluation | Monitoring | ServiceState | Status)
    if objection := answer_of(record).objection:
        raise GateError(f"The gate is closed: {objection}.", result)
    return result


def enforce_promise(result: Result, margin: float) -> Result:
    """Raise if nested CV already shows that the challenger falls short of the margin."""
    record = record_of(result)
    if isinstance(record, Evaluation) and record.leak:
        raise GateError(f"The gate is closed: {leak_objection(record)}.", result)
    gain = record.development_gain if isinstance(record, Evaluation) else None
    if gain and gain.high is not None and gain.high < margin:
        raise GateError(
            f"The gate is closed: in nested CV, `{gain.challenger}` gains {figure(gain)} over "
            f"`{gain.baseline}`, all of it under the margin of {margin:g}. No look was spent.",
            result,
        )
    return result
