"""A monitoring result in words."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from statistics import mean

from heldonce.core.inference.judged import JUDGE
from heldonce.core.monitoring.drift import SMALLEST_EFFECT
from heldonce.errors import counted, listed
from heldonce.report.wording.figures import figure, number
from heldonce.report.wording.incidents import moment
from heldonce.results.monitoring import FeedFault, Monitoring, Window

ONE_TIME = "all rows have one time"
UNSCALED = "of new or constant series left out"
MOST_FAULTS = 3
_UNCLEARED = "Until the feed is mended, the scores cannot show that the model is fine."


def dated(window: Window) -> str:
    """Give the date of a window that is counted in rows, where the rows have one."""
    if isinstance(window.start, str) or window.timestamp is None:
        return ""
    return f" ({datetime.fromtimestamp(window.timestamp / 1e6, UTC):%Y-%m-%d})"


def reference_name(result: Monitoring) -> str:
    return result.reference.set


def lasting_faults(result: Monitoring) -> list[FeedFault]:
    return [each for each in result.feed if each.until is None and not each.outage]


def still_degraded(result: Monitoring) -> Window | None:
    """Return the latest scored window if it is degraded, and nobody has accepted its level."""
    last = next((each for each in reversed(result.windows) if each.scores), None)
    counts = last and last.in_horizon and last.degraded and result.horizon.used
    return last if counts else None


def doubt(result: Monitoring) -> tuple[str, str] | None:
    """Say why the absence of an incident means little, if it does, and what to do about that."""
    last, wait = result.last_scored, "Run `heldonce monitor` again when more labels have come."
    if last is None or not result.horizon.used:
        return f"no {'new ' * bool(last)}window is scored yet", wait
    if result.silent_windows:
        return "the latest rows have not arrived", "Check the job that exports the rows."
    if last.stale:
        return "no recent window is scored", wait
    if result.power.too_weak:
        return "only a large change would be seen", "Use longer windows, or label more rows."
    return None


def monitoring_conclusion(result: Monitoring) -> str:
    said = [_faults(lasting)] if (lasting := lasting_faults(result)) else []
    listed_faults = {(each.column, each.kind) for each in lasting}
    others = [each for each in result.standing if (each.column, each.rule) not in listed_faults]
    said += [each.message for each in others[:MOST_FAULTS]]
    if not any(each.kind == "performance" for each in others):
        said.append(_UNCLEARED if lasting and not still_degraded(result) else _quiet(result))
    if silent := result.silent_windows:
        said.append(f"No rows have arrived for the last {counted(silent, 'window')}.")
    return " ".join([*said, *_sight(result)])


def _faults(faults: Sequence[FeedFault]) -> str:
    leads = ["The feed is broken from", *["From"] * (MOST_FAULTS - 1)]
    said = [
        f"{lead} {moment(f.since)}: {f.message}" for lead, f in zip(leads, faults, strict=False)
    ]
    if rest := faults[MOST_FAULTS:]:
        said.append(f"Also affected: {listed(each.column or 'the rows' for each in rest)}.")
    return " ".join(said)


def _against(result: Monitoring, model: str) -> str:
    score = result.reference_of(model)
    name = "accepted" if score.accepted else reference_name(result)
    return f"its {name} value of {number(score.estimate)} by more than {result.tolerance:g}"


def _quiet(result: Monitoring) -> str:
    if not result.horizon.used:
        return f"No {'new ' * bool(result.last_scored)}window could be scored yet."
    if window := still_degraded(result):
        return (
            f"In the window from {moment(window.start)}, the {result.reference.metric} of "
            f"{window.degraded[-1]} is worse than {_against(result, window.degraded[-1])}. "
            "`alarm_on` asks for no alarm."
        )
    scored, model = counted(result.horizon.used, "scored window"), result.in_service
    others = "".join(
        ", nor has the judge's bias moved" if each == JUDGE else f", nor is that of {each}"
        for each in result.watched[:-1]
    )
    return (
        f"After {scored}, the {result.reference.metric} "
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


def worsening_text(
    result: Monitoring, model: str, onset: Window, found: Window, last: Window
) -> str:
    """Describe worse performance, from its likely onset to the last window that has it."""
    change = "differs from" if model == JUDGE else "is worse than"
    said = (
        f"Alarm in the window from {moment(found.start)}{dated(found)}: the "
        f"{result.reference_of(model).metric} of {model} {change} {_against(result, model)}, "
        "probably "
        f"since {moment(onset.start)}. In that window it is "
        f"{figure(result.score_in(found, model))}."
    )
    if last is not found:
        said += f" From {moment(last.start)} it is {figure(result.score_in(last, model))}."
    return " ".join(filter(None, [said, mix_text(result, found, model), _suspects(found)]))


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


def monitoring_notes(result: Monitoring) -> list[str]:
    notes, each = list(_estimate_notes(result)), ", for each model" * (len(result.watched) > 1)
    length = counted(result.horizon.windows, "window")
    notes.append(f"In any {length}, the chance of a false performance alarm is under 5%{each}.")
    if changed := [window for window in result.windows if window.new_version]:
        notes.append(
            f"The model's version changed in the window from {moment(changed[-1].start)}, to "
            f"{listed(changed[-1].versions[:1])}. It is judged from there on."
        )
    if any(ONE_TIME in (window.reason or "") for window in result.windows):
        notes.append(
            "Some windows hold a single date. One bad date may be chance, so it takes several in "
            "a row, or a collapse, to raise an alarm."
        )
    if any(UNSCALED in (window.reason or "") for window in result.windows):
        notes.append(
            "Some series are new since the reference, or were constant there. Their errors have no "
            f"scale, so the {result.reference.metric} leaves them out, and they are not watched."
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
