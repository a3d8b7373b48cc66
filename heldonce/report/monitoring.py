"""A monitoring result in words."""

from heldonce.errors import counted, listed
from heldonce.report.figures import number
from heldonce.results.monitoring import Monitoring

ONE_TIME = "all rows have one time"


def moment(start: str | int) -> str:
    """Where a window starts: at a date, or after a number of fresh rows."""
    return start if isinstance(start, str) else f"fresh row {start:,}"


def monitoring_conclusion(result: Monitoring) -> str:
    if silent := result.silent_windows:
        return f"{_state(result)} No rows have arrived for the last {counted(silent, 'window')}."
    return _state(result)


def _state(result: Monitoring) -> str:
    reference, alarm = result.reference, result.alarm
    subject = f"the {reference.metric} of {result.challenger}"
    against = f"its holdout value of {number(reference.estimate)} by more than {result.tolerance:g}"
    if not alarm:
        if not result.horizon.used:
            return "No window of this horizon could be scored yet."
        scored = counted(result.horizon.used, "scored window")
        return f"No alarm in {scored}: {subject} is not shown to be worse than {against}."
    window = result.alarm_window
    assert window is not None
    score, moved = (
        result.score_in(window, result.challenger),
        listed(each.column for each in window.drifted),
    )
    return (
        f"Alarm in the window from {moment(alarm.window)}: {subject} is worse than {against}, "
        f"probably since {moment(alarm.onset)}. In that window it is "
        f"{number(score.estimate if score else None)}. "
        + (f"Drifted there: {moved}." if moved else "No column is flagged as drifted there.")
    )


def monitoring_notes(result: Monitoring) -> list[str]:
    horizon, change, notes = result.horizon, result.power.detectable_change, []
    if change is not None:
        notes.append(
            f"A lasting worsening of about {number(change)} would be found within four windows, "
            "four times in five."
        )
    length = counted(horizon.windows, "window")
    if horizon.used >= horizon.windows:
        notes.append(
            f"The horizon of {length} is used up. Testing goes on, but false alarms are no longer "
            "held under 5%. Start a new horizon with `--renew`."
        )
    else:
        notes.append(
            f"The chance of any false alarm stays under 5% for {length}; {horizon.used} used. "
            "After that, testing goes on without that bound until `--renew`."
        )
    if any(window.reason == ONE_TIME for window in result.windows):
        notes.append(
            "Some windows hold a single date. If dates differ much, false alarms are more likely "
            "than that: use longer windows, or a wider tolerance."
        )
    why = {
        "known": "already in the evaluation",
        "earlier": "dated before its data ends",
        "superseded": "replaced by a later row with the same id",
        "undated": "without a time",
    }
    if left := [
        f"{counted(rows, 'row')} {why[kind]}" for kind, rows in result.left_out.items() if rows
    ]:
        notes.append(f"Left out: {', '.join(left)}.")
    return notes
