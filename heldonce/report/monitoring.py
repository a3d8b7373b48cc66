"""A monitoring result in words."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from statistics import mean, median

from heldonce.core.monitoring.drift import SMALLEST_EFFECT
from heldonce.errors import counted, listed
from heldonce.report.figures import figure, number
from heldonce.results.monitoring import Alarm, FeedFault, Monitoring, Window

ONE_TIME = "all rows have one time"
MOST_FAULTS = 3
# Rows without a readable time are a stray few up to this share of a usual window.
MOST_UNDATED = 0.25


def moment(start: str | int) -> str:
    """Say where a window starts: at a date, or after a number of fresh rows."""
    return start if isinstance(start, str) else f"fresh row {start:,}"


def dated(window: Window) -> str:
    """Give the date of a window that is counted in rows, where the rows have one."""
    if isinstance(window.start, str) or window.timestamp is None:
        return ""
    return f" ({datetime.fromtimestamp(window.timestamp / 1e6, UTC):%Y-%m-%d})"


def reference_name(result: Monitoring) -> str:
    return result.reference.set


def headline(result: Monitoring) -> tuple[str, str]:
    """Return the state in a few words, and its tone. Only a monitor that can see is green."""
    worse = any(each.kind == "performance" for each in result.alarms)
    if any(each.until is None for each in result.feed):
        return "Broken feed" + ", and worse performance" * worse, "fail"
    if result.alarm:
        return "Alarm: worse performance" if worse else "Alarm: the feed was broken", "fail"
    if blind := blindness(result):
        return f"Cannot tell: {blind}", "inconclusive"
    if any(each.degraded and each.in_horizon for each in result.windows):
        return "Worse performance", "fail"
    return "No alarm", "pass"


def blindness(result: Monitoring) -> str | None:
    """Say why the absence of an alarm means little, if it does."""
    last = result.last_scored
    if last is None or not result.horizon.used:
        return f"no window {'of this horizon ' * bool(last)}is scored yet"
    since = result.windows[len(result.windows) - last.windows_since + result.silent_windows :]
    if result.silent_windows:
        return "no rows are arriving"
    if any(each.status == "overdue" for each in since):
        return "labels are overdue"
    # Labels that are all of one class leave a full window too small to be scored.
    waiting = sum(each.labelled for each in since if each.status == "too_small")
    usual = median(each.scores[0].rows for each in result.windows if each.scores)
    if waiting > usual or any(each.status == "failed" for each in since):
        return "the latest rows could not be scored"
    if last.stale:
        return "no recent window is scored"
    if result.left_out.get("undated", 0) > MOST_UNDATED * usual:
        return "many rows have no readable time"
    return "only a large change would be seen" if result.power.too_weak else None


def monitoring_conclusion(result: Monitoring) -> str:
    # A feed that has stopped is spoken of below.
    stopped = "volume" if result.silent_windows else None
    lasting = [each for each in result.feed if each.until is None and each.kind != stopped]
    worse = [each for each in result.alarms if each.kind == "performance"]
    said = [_faults(lasting)] if lasting else []
    if not lasting and (past := [each for each in result.feed if each.until is not None]):
        alarmed = any(each.kind == "feed" for each in result.alarms)
        said += [_faults(past[-1:])] * alarmed
    said += [alarm_text(result, each) for each in worse] or [_quiet(result)]
    if silent := result.silent_windows:
        said.append(f"No rows have arrived for the last {counted(silent, 'window')}.")
    return " ".join([*said, *_sight(result)])


def _faults(faults: Sequence[FeedFault]) -> str:
    state = "is" if any(each.until is None for each in faults) else "was"
    leads = [f"The feed {state} broken from", *["From"] * (MOST_FAULTS - 1)]
    said = [
        f"{lead} {moment(f.since)}: {f.message}" for lead, f in zip(leads, faults, strict=False)
    ]
    if rest := faults[MOST_FAULTS:]:
        said.append(f"Also affected: {listed(each.column or 'the rows' for each in rest)}.")
    return " ".join(said)


def _against(result: Monitoring, model: str) -> str:
    value = number(result.reference_of(model).estimate)
    return f"its {reference_name(result)} value of {value} by more than {result.tolerance:g}"


def _quiet(result: Monitoring) -> str:
    if not result.horizon.used:
        return "No window of this horizon could be scored yet."
    for window in (each for each in result.windows if each.degraded and each.in_horizon):
        return (
            f"From {moment(window.start)}, the {result.reference.metric} of {window.degraded[-1]} "
            f"is worse than {_against(result, window.degraded[-1])}. `alarm_on` asks for no alarm."
        )
    scored, model = counted(result.horizon.used, "scored window"), result.in_service
    others = "".join(f", nor is that of {each}" for each in result.watched[:-1])
    return (
        f"No {'performance ' * bool(result.alarm)}alarm in {scored}: the {result.reference.metric} "
        f"of {model} is not shown to be worse than {_against(result, model)}{others}."
    )


def _sight(result: Monitoring) -> Iterator[str]:
    """Say how fresh the evidence is, and what size of change it could show."""
    if last := result.last_scored:
        ago = f"{counted(last.windows_since, 'window')} ago" if last.windows_since else "the latest"
        if last.days_ago is not None:
            yield f"The last scored window ended {counted(last.days_ago, 'day')} ago."
        else:
            yield f"The last scored window is {ago}."
    if (change := result.power.detectable_change) is not None:
        yield f"A lasting worsening of about {number(change)} could be seen within four windows."
    elif result.horizon.used:
        yield "No worsening, however large, would be seen reliably: use longer windows."


def alarm_text(result: Monitoring, alarm: Alarm) -> str:
    if alarm.kind == "feed":
        return _faults([each for each in result.feed if each.since == alarm.window])
    window = result.window_at(alarm.window)
    assert window is not None
    score = figure(result.score_in(window, alarm.model))
    said = (
        f"Alarm in the window from {moment(alarm.window)}{dated(window)}: the "
        f"{result.reference.metric} of {alarm.model} is worse than "
        f"{_against(result, alarm.model)}, probably since {moment(alarm.onset)}. In that window "
        f"it is {score}."
    )
    return " ".join(filter(None, [said, mix_text(result, window, alarm.model), _suspects(window)]))


def _suspects(window: Window) -> str:
    broken = dict.fromkeys(each.column for each in window.feed if each.column)
    said = [f"Broken there: {listed(broken)}."] if broken else []
    if moved := listed(each.column for each in window.drifted):
        said.append(f"Drifted there: {moved}.")
    if untested := [
        each.column for each in window.untested if (each.effect or 0) >= SMALLEST_EFFECT
    ]:
        said.append(f"Moved there, but could not be tested: {listed(untested)}.")
    return " ".join(said) or "No column is flagged as drifted there."


def change_parts(result: Monitoring, window: Window, model: str) -> tuple[float, float] | None:
    """Split a window's change from the reference into the mix of cases, and the rest."""
    score, expected = result.score_in(window, model), window.estimate_of(model)
    before = result.reference_of(model).estimate
    if not (score and expected) or score.estimate is None or before is None:
        return None
    return expected.estimate - before, score.estimate - expected.estimate


def mix_text(result: Monitoring, window: Window, model: str) -> str | None:
    if (parts := change_parts(result, window, model)) is None:
        return None
    like = result.reference_of(model).estimate
    whole, mix = (number(each, like) for each in (sum(parts), parts[0]))
    return f"Of the change of {whole}, the mix of cases explains {mix}."


def notification(result: Monitoring, alarms: Sequence[Alarm]) -> str:
    lines = [f"heldonce, {result.name}, watching {listed(result.watched)}:"]
    lines += [alarm_text(result, each) for each in alarms[-10:]]
    lines.append(f"Report: {result.artifacts['report']}")
    if result.tracking and result.tracking.uri.startswith("http"):
        lines.append(f"Also in MLflow at {result.tracking.uri}, run {result.tracking.run_id}.")
    return "\n".join(lines)


def monitoring_notes(result: Monitoring) -> list[str]:
    horizon, notes = result.horizon, list(_estimate_notes(result))
    length, each = (
        counted(horizon.windows, "window"),
        ", for each model" * (len(result.watched) > 1),
    )
    if horizon.used >= horizon.windows:
        notes.append(
            f"The horizon of {length} is used up. Testing goes on, but false alarms are no longer "
            "held under 5%. Start a new horizon with `--renew`."
        )
    else:
        notes.append(
            f"The chance of any false alarm stays under 5% for {length}{each}; {horizon.used} "
            "used. After that, testing goes on without that bound until `--renew`."
        )
    if changed := [window for window in result.windows if window.new_version]:
        notes.append(
            f"The model's version changed in the window from {moment(changed[-1].start)}, to "
            f"{listed(changed[-1].versions[:1])}. A new horizon began there."
        )
    notes += [f"Of an earlier version: {alarm_text(result, e)}" for e in result.earlier_alarms[-3:]]
    if any(ONE_TIME in (window.reason or "") for window in result.windows):
        notes.append(
            "Some windows hold a single date. One bad date may be chance, so it takes several in "
            "a row to raise an alarm."
        )
    why = {
        "known": "already in the " + ("evaluation" if result.baseline else "reference"),
        "earlier": "dated before its data ends",
        "superseded": "replaced by a later row with the same id",
        "undated": "without a time that can be read",
    }
    if left := [f"{counted(n, 'row')} {why[kind]}" for kind, n in result.left_out.items() if n]:
        notes.append(f"Left out: {', '.join(left)}.")
    return notes


def _estimate_notes(result: Monitoring) -> Iterator[str]:
    model = result.in_service
    if not any(each.estimated for each in result.windows):
        return
    parts = (change_parts(result, each, model) for each in result.windows)
    errors = [abs(each[1]) for each in parts if each]
    record = "No window has labels yet to check it against."
    if errors:
        record = (
            f"Where labels have come, in {counted(len(errors), 'window')}, it was off by "
            f"{number(mean(errors))} on average and {number(max(errors))} at most."
        )
    yield (
        "An estimate is made without labels, from the model's probabilities. It cannot see "
        f"everything, so it raises and clears no alarm. {record}"
    )
