"""Turning a result into a yes or no for a pipeline."""

from heldonce.errors import GateError
from heldonce.results import Result


def enforce(result: Result) -> Result:
    if result.to_dict().get("look", {}).get("status") == "reused":
        raise GateError("The gate is closed: a reused look never passes. Use new rows.", result)
    if result.verdict != "pass":
        raise GateError(
            f"The gate is closed: the verdict is {result.verdict or 'missing'}.", result
        )
    return result


def enforce_health(result: Result) -> Result:
    parts = result.to_dict()
    if parts["alarm"]:
        raise GateError(
            f"The gate is closed: an alarm stands since {parts['alarm']['window']}.", result
        )
    for window in parts["windows"]:
        if window["status"] in ("overdue", "failed") and window["in_horizon"]:
            raise GateError(
                f"The gate is closed: window {window['start']} is {window['status']}.", result
            )
    return result
