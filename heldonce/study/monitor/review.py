"""From the recorded windows to their statuses, and to the causes of incidents."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import inf

from heldonce.adapters.storage import ledger
from heldonce.core.fitting.naive import best_constant
from heldonce.core.inference.judged import JUDGE
from heldonce.core.metrics.own import tolerant
from heldonce.core.monitoring.alarms import Health, health
from heldonce.core.monitoring.incidents import Cause
from heldonce.core.monitoring.windows import DAY
from heldonce.core.records import as_json, parsed
from heldonce.core.tables.columns import as_text
from heldonce.results.monitoring import (
    FeedFault,
    Horizon,
    LastScored,
    Monitoring,
    Sensitivity,
    Window,
)
from heldonce.results.service import ReferenceScore, Serving
from heldonce.study.monitor import causes
from heldonce.study.monitor.assess import SCORED
from heldonce.study.monitor.blindness import blindness
from heldonce.study.monitor.feed_checks import reference_feed
from heldonce.study.monitor.feed_faults import Fault, faults_in, feed_findings
from heldonce.study.monitor.fresh_rows import monitor_of
from heldonce.study.monitor.intake import Intake, intakes
from heldonce.study.monitor.marks import Marks, marks_of
from heldonce.study.monitor.reference import Reference, recorded_windows
from heldonce.study.monitor.windows import Arrivals
from heldonce.study.serve.record import BASELINE
from heldonce.study.serve.summaries import summaries_of

Records = Mapping[int, ledger.WindowRecord]
# A score says little of today after this many more windows, beyond the wait for labels.
STALE_WINDOWS, LONGEST_WAIT_DAYS = 3, 90
_HELD = "{} is still being written, so only what is complete was read."


@dataclass(frozen=True, eq=False)
class Judged:
    """A result that has no incidents yet. `at` is the run's time, and `intake` is set if it differs
    from the last run's."""

    result: Monitoring
    causes: Sequence[Cause]
    at: str
    intake: Intake | None

    @property
    def scored(self) -> int:
        return max((each.step for each in self.result.windows if each.scores), default=-1)


def judge_windows(reference: Reference, arrivals: Arrivals, new: int, updated: int) -> Judged:
    study, records = reference.study, recorded_windows(reference)
    monitor, serving = monitor_of(study.protocol), reference.in_service
    windows = {at: replace(parsed(Window, each.window), step=at) for at, each in records.items()}
    marks = marks_of(reference, list(windows.values()))
    changes = _version_changes(reference, windows)
    renewals = sorted({*changes, *marks.renewals})
    healths = {n: _health(reference, records, n, renewals, marks) for n in reference.watched}
    feed = reference_feed(reference, arrivals.cut)
    findings = feed_findings(feed, records, windows, arrivals, marks)
    for step, window in windows.items():
        degraded = [
            name
            for name, each in healths.items()
            if window.scores and any(spell.alarm <= step <= spell.last for spell in each.spells)
        ]
        windows[step] = replace(
            window,
            status=("degraded" if degraded else "ok") if window.status == SCORED else window.status,
            in_horizon=step >= max(renewals, default=0),
            feed=findings[step],
            estimated=window.estimate_of(serving),
            degraded=degraded,
            new_version=step in changes,
        )
    starts: dict[int, str | int] = {each.step: each.start for each in arrivals.silent}
    starts |= {step: each.start for step, each in windows.items()}
    series = causes.Series(reference, arrivals, marks, windows, starts)
    faults = list(faults_in(findings, windows))
    references = [_reference_score(reference, name, marks) for name in reference.watched]
    result = Monitoring(
        kind="monitor",
        name=study.name,
        id=reference.watch,
        digests=reference.digests,
        as_of=arrivals.as_of,
        challenger=reference.pair[0],
        baseline=reference.pair[1],
        reference=references[JUDGE in reference.watched],
        tolerance=monitor.tolerance,
        horizon=Horizon(monitor.horizon, healths[serving].used),
        power=_sensitivity(reference, healths[serving].detectable_change),
        left_out=arrivals.left_out,
        silent_windows=len(arrivals.silent),
        new_windows=new,
        updated_windows=updated,
        windows=list(windows.values()),
        alarm=None,
        watched=list(reference.watched),
        references=references,
        serving=_serving(reference, references[-1]),
        feed=_shown(series, faults),
        last_scored=_last_scored(list(windows.values()), arrivals, study.data.label_delay),
        notes=[*reference.notes, *(_HELD.format(n) for n in arrivals.intake.unfinished)],
    )
    with ledger.reading(study.store) as book:
        seen, is_new = intakes(book, reference.watch, arrivals.intake)
    found = [*causes.feed(series, faults), *causes.performance(series, result, healths)]
    found = [each for each in found if each.kind in monitor.alarm_on]
    found += blindness(series, faults, seen)
    return Judged(result, found, arrivals.intake.at, arrivals.intake if is_new else None)


def _reference_score(reference: Reference, model: str, marks: Marks) -> ReferenceScore:
    higher = reference.study.metric.direction > 0
    score = ReferenceScore(
        **vars(reference.watched[model].score), look=reference.look, higher_is_better=higher
    )
    if not (levels := marks.levels(model)):
        return score
    level = levels[max(levels)]
    return replace(score, estimate=level.value, low=None, high=None, rows=level.rows, accepted=True)


def _serving(reference: Reference, score: ReferenceScore) -> Serving:
    service, watched = reference.service, reference.in_service
    # `monitor.model` may name the look's other finalist.
    is_recorded = (
        reference.first_part is not None or watched == reference.pair[service.artifact == BASELINE]
    )
    model, version = (service.model, service.version) if is_recorded else (watched, None)
    model = model if service.look else watched
    return Serving(model, version, service.created_at, service.why, score)


def _shown(series: causes.Series, faults: Sequence[Fault]) -> list[FeedFault]:
    """A fault from before a renewal is no incident, and is shown only while it lasts."""
    found = []
    for fault in faults:
        late = fault.since(series.marks.feed)
        if late.findings or fault.lasts:
            steps = list((shown := late if late.findings else fault).findings)
            until = None if fault.lasts else series.end_of(steps[-1])
            since = series.starts[steps[0]]
            found.append(
                FeedFault(**vars(shown.first), since=since, until=until, windows=len(steps))
            )
    return sorted(found, key=lambda each: each.since)


def _version_changes(reference: Reference, windows: Mapping[int, Window]) -> set[int]:
    """Return the steps at which another version becomes the commonest."""
    column, first = monitor_of(reference.study.protocol).version, reference.first_part
    seen = [(step, each.versions[0]) for step, each in windows.items() if each.versions]
    if first and column and len(known := as_text(first.given[column]).dropna()):
        seen.insert(0, (-1, str(known.iloc[-len(known) // 10 :].mode().iloc[0])))
    return {step for (_, before), (step, now) in pairwise(seen) if now != before}


def _health(
    reference: Reference, records: Records, model: str, renewals: Sequence[int], marks: Marks
) -> Health:
    monitor = monitor_of(reference.study.protocol)
    levels = {0: reference.watched[model].summary} | marks.levels(model)
    for step in renewals:
        levels.setdefault(step, levels[max(at for at in levels if at <= step)])
    windows, rule = summaries_of(records.values(), model), (monitor.tolerance, monitor.horizon)
    # A judge may become kinder or harsher.
    found = [
        health(levels, windows, direction=each, tolerance=rule[0], horizon=rule[1])
        for each in ((1, -1) if model == JUDGE else (reference.study.metric.direction,))
    ]
    spells = sorted((spell for each in found for spell in each.spells), key=lambda e: e.alarm)
    return replace(found[0], spells=spells)


def _sensitivity(reference: Reference, change: float | None) -> Sensitivity:
    """A monitor is too weak if it could miss the loss of half the model's lead over a constant."""
    if change is None:
        return Sensitivity(None)
    study, metric = reference.study, tolerant(reference.study.metric)
    value, lead = reference.watched[reference.in_service].summary.value, 0.0
    # Neither a forecast nor a judge's score has a constant to beat.
    if study.protocol.task not in ("forecast", "items"):
        sample = study.data.sample.take(reference.rows)
        constant = best_constant(sample, metric)
        if constant.offers(metric.needs):
            lead = metric.direction * (value - metric.value(sample, constant))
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
    present = arrivals.present if arrivals.dated else None
    if present is None or cut is None or cut.ends is None or cut.begins is None:
        return LastScored(window.end, None, since, since > STALE_WINDOWS)
    age, length = max(present - cut.ends, 0), max(cut.ends - cut.begins, DAY)
    stale = age > (STALE_WINDOWS + 1) * length + min(delay, LONGEST_WAIT_DAYS * DAY)
    return LastScored(window.end, int(age // DAY), since, stale)
