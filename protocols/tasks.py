"""The keys that only some kinds of task take, in a protocol and in `compare`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TaskKeys:
    takes: tuple[str, ...]
    needs: tuple[str, ...] = ()


_OF_DECISIONS = ("positive", "costs", "calibrate", "threshold", "classes", "minutes_per_flag")
TASKS = {
    "classification": TaskKeys((*_OF_DECISIONS, "priors", "categorical"), ("target",)),
    "regression": TaskKeys(("interval",), ("target",)),
    "survival": TaskKeys(_OF_DECISIONS, ("target", "event", "at")),
    "forecast": TaskKeys(("series", "lags", "forecaster", "interval"), ("target", "forecast")),
    "retrieval": TaskKeys((), ("target", "query")),
    "items": TaskKeys(("per", "severity")),
}
# Their rows are told apart by a series or a query, so rows with equal features are no copies.
OWN_UNITS = ("forecast", "retrieval")


def takes(task: str, key: str) -> bool:
    return key in (*TASKS[task].takes, *TASKS[task].needs)
