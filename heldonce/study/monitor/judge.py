"""From the recorded windows to statuses, feed faults and alarms."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from math import inf

import pandas as pd

from heldonce.adapters import ledger
from heldonce.core.fitting.naive import fit_naive
from heldonce.core.metrics.own import tolerant
from heldonce.core.monitoring.alarms import Health, health
from heldonce.core.monitoring.feed import FEWEST_ROWS, FeedFinding
from heldonce.core.monitoring.profiles import Profile
from heldonce.core.monitoring.window_summary import Summary
from heldonce.core.records import as_json, parsed
from heldonce.core.tables.columns import as_text
from heldonce.report.monitoring import monitoring_conclusion, monitoring_notes
from heldonce.results.monitoring import (
    Alarm,
    FeedFault,
    Horizon,
    LastScored,
    Monitoring,
    ReferenceScore,
    Sensitivity,
    Window,
)
from heldonce.results.record import now
from heldonce.study.monitor.assess import SCORED
from heldonce.study.monitor.feed_checks import reference_feed
from heldonce.study.monitor.fresh_rows import monitor_of
from heldonce.study.monitor.reference import Reference, recorded_windows
from heldonce.study.monitor.windows import Arrivals

Records = Mapping[int, ledger.WindowRecord]
DAY = 86_400e6
# A score says little of today after this many more windows, beyond the wait for labels.
STALE_WINDOWS, LONGEST_WAIT_DAYS = 3, 90


def renew_horizon(reference: Reference) -> None:
    """The feed is judged before the labels come, so its alarms are cleared up to a later step."""
    records = recorded_windows(reference)
    settled = [s for s, e in records.items() if e.window["status"] in (SCORED, "overdue", "failed")]
    step, detail = max(settled, default=-1) + 1, {"feed": max(records, default=-1) + 1}
    with ledger.writing(reference.study.store) as book:
        book.add(ledger.Event(reference.watch, "renewed", step, now(), detail))


def judge_windows(reference: Reference, arrivals: Arrivals, new: int, updated: int) -> Monitoring:
    study, records = reference.study, recorded_windows(reference)
    monitor, metric, serving = monitor_of(study.protocol), study.metric, reference.in_service
    with ledger.reading(study.store) as book:
        renewed = book.all(ledger.Event, watch=reference.watch, kind="renewed")
    windows = {step: parsed(Window, each.window) for step, each in records.items()}
    changes = _version_changes(reference, windows)
    renewals = sorted({*changes, *(each.step for each in renewed)})
    healths = {name: _health(reference, records, name, renewals) for name in reference.watched}
    findings = dict(_feed(reference, records, windows, arrivals))
    for step, window in windows.items():
        degraded = [name for name, each in healths.items() if step in each.degraded]
        windows[step] = replace(
            window,
            status=("degraded" if degraded else "ok") if window.status == SCORED else window.status,
            step=step,
            in_horizon=step >= max(renewals, default=0),
            feed=findings[step],
            estimated=window.estimate_of(serving),
            degraded=degraded,
            new_version=step in changes,
        )
    starts: dict[int, str | int] = {each.step: each.start for each in arrivals.silent}
    starts |= {step: each.start for step, each in windows.items()}
    cleared = max(((each.detail or {}).get("feed", each.step) for each in renewed), default=0)
    faults, broken = _faults(findings, starts, windows, cleared)
    raised = [Alarm(each, each, serving, "feed") for each in broken]
    # A new version's labels come late, so the old one's alarm stands until some are scored.
    since = max((each.step for each in renewed), default=0)
    scored = max((step for step, each in windows.items() if each.scores), default=0)
    current, earlier = max((each for each in renewals if each <= scored), default=0), list[Alarm]()
    for name, found in reversed(healths.items()):
        for step, onset in (each for each in found.alarms if each[0] >= since):
            alarm = Alarm(starts[step], starts[onset], name)
            (raised if step >= current else earlier).append(alarm)
    alarms, earlier = (
        sorted((a for a in each if a.kind in monitor.alarm_on), key=lambda a: a.window)
        for each in (raised, earlier)
    )
    references = [
        ReferenceScore(
            **vars(each.score), look=reference.look, higher_is_better=metric.direction > 0
        )
        for each in reference.watched.values()
    ]
    result = Monitoring(
        kind="monitor",
        name=study.name,
        id=reference.watch,
        digests=reference.digests,
        as_of=arrivals.as_of,
        challenger=reference.pair[0],
        baseline=reference.pair[1],
        reference=references[0],
        tolerance=monitor.tolerance,
        horizon=Horizon(monitor.horizon, healths[serving].used),
        power=_sensitivity(reference, healths[serving].detectable_change),
        left_out=arrivals.left_out,
        silent_windows=len(arrivals.silent),
        new_windows=new,
        updated_windows=updated,
        windows=list(windows.values()),
        alarm=next(iter(alarms), None),
        watched=list(reference.watched),
        references=references,
        alarms=alarms,
        earlier_alarms=earlier,
        feed=faults,
        last_scored=_last_scored(list(windows.values()), arrivals, study.data.label_delay),
    )
    notes = [*reference.notes, *monitoring_notes(result)]
    return replace(result, conclusion=monitoring_conclusion(result), notes=notes)


def _version_changes(reference: Reference, windows: Mapping[int, Window]) -> set[int]:
    """Return the steps at which another version becomes the commonest."""
    column, first = monitor_of(reference.study.protocol).version, reference.first_part
    seen = [(step, each.versions[0]) for step, each in windows.items() if each.versions]
    if first and column and len(known := as_text(first.given[column]).dropna()):
        seen.insert(0, (-1, str(known.iloc[-len(known) // 10 :].mode().iloc[0])))
    return {step for (_, before), (step, now) in pairwise(seen) if now != before}


def _health(reference: Reference, records: Records, model: str, renewals: Sequence[int]) -> Health:
    monitor, summaries = monitor_of(reference.study.protocol), {}
    for step, record in records.items():
        # A record of format 1 has only the challenger's summary.
        kept = record.window.get("kept", {"model": reference.pair[0], "summaries": {}})
        if found := (kept["summaries"] | {kept["model"]: record.summary}).get(model):
            summaries[step] = Summary.from_json(found)
    return health(
        reference.watched[model].summary,
        summaries,
        renewals,
        direction=reference.study.metric.direction,
        tolerance=monitor.tolerance,
        horizon=monitor.horizon,
    )


def _feed(
    reference: Reference, records: Records, windows: Mapping[int, Window], arrivals: Arrivals
) -> Iterator[tuple[int, list[FeedFinding]]]:
    """Yield the findings of each window, and of each period since in which no rows arrived."""
    feed, first = reference_feed(reference), min(windows, default=1)
    for step, window in windows.items():
        kept = records[step].window.get("kept", {}).get("profiles", {})
        profiles = {name: Profile(**each) for name, each in kept.items()}
        absent = [each.column for each in window.feed if each.kind in ("missing", "blank")]
        # The first window may share its period with the reference, or with the time before the log.
        whole = step != first or step == 1
        yield step, [*window.feed, *feed.check(profiles, window.rows, whole=whole, absent=absent)]
    for silent in arrivals.silent:
        if silent.step > max(windows, default=0):
            yield silent.step, feed.check({}, 0, whole=True, absent=())


def _faults(
    findings: Mapping[int, Sequence[FeedFinding]],
    starts: Mapping[int, str | int],
    windows: Mapping[int, Window],
    cleared: int,
) -> tuple[list[FeedFault], list[str | int]]:
    """Join each finding over the windows in a row that have it, and say where alarms begin.

    Before the step `cleared` there is no alarm, though a fault that lasts is still shown.
    """
    alarms = set()
    found, kinds = [], dict.fromkeys((f.column, f.kind) for each in findings.values() for f in each)
    for column, kind in kinds:
        said = {
            step: next((f.message for f in each if (f.column, f.kind) == (column, kind)), None)
            for step, each in findings.items()
        }
        # A window with next to no rows says nothing of a column, for better or worse.
        steps = [
            step
            for step in said
            if said[step]
            or kind == "volume"
            or (step in windows and windows[step].rows >= FEWEST_ROWS)
        ]
        for broken, members in groupby(steps, lambda step: said[step] is not None):  # noqa: B023
            run = list(members)
            late = [step for step in run if step >= cleared]
            if broken and (late or run[-1] == steps[-1]):
                until = None if run[-1] == steps[-1] else windows[run[-1]].end
                first = (late or run)[0]
                found.append(
                    FeedFault(
                        column, kind, str(said[first]), starts[first], until, len(late or run)
                    )
                )
                alarms |= {starts[step] for step in late[:1]}
    return sorted(found, key=lambda each: each.since), sorted(alarms)


def _sensitivity(reference: Reference, change: float | None) -> Sensitivity:
    """A monitor is too weak if it could miss the loss of half the model's lead over a constant."""
    if change is None:
        return Sensitivity(None)
    study, metric = reference.study, tolerant(reference.study.metric)
    sample, value = (
        study.data.sample.take(reference.rows),
        reference.watched[reference.in_service].summary.value,
    )
    constant = fit_naive(sample, metric).prediction(pd.DataFrame(index=range(len(sample))))
    lead = (
        metric.direction * (value - metric.value(sample, constant))
        if constant.offers(metric.needs)
        else 0
    )
    unseen = change - monitor_of(study.protocol).tolerance
    return Sensitivity(
        as_json(change), unseen == inf or bool(unseen > (lead if lead > 0 else abs(value)) / 2)
    )


def _last_scored(windows: Sequence[Window], arrivals: Arrivals, delay: float) -> LastScored | None:
    scored = [at for at, each in enumerate(windows) if each.scores]
    if not scored:
        return None
    window, since = windows[scored[-1]], len(windows) - 1 - scored[-1] + len(arrivals.silent)
    cut = {each.window.step: each.window for each in arrivals.batches}.get(window.step)
    if arrivals.present is None or cut is None or cut.ends is None or cut.begins is None:
        return LastScored(window.end, None, since, since > STALE_WINDOWS)
    age, length = max(arrivals.present - cut.ends, 0), max(cut.ends - cut.begins, DAY)
    stale = age > (STALE_WINDOWS + 1) * length + min(delay, LONGEST_WAIT_DAYS * DAY)
    return LastScored(window.end, int(age // DAY), since, stale)
