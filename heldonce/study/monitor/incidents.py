"""Holding what a run found against the incidents on record."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.ledger import Ledger, StudyRecord
from heldonce.core.monitoring.incidents import Cause, Change, Incident, changes
from heldonce.core.records import as_json
from heldonce.report.wording.monitoring import monitoring_conclusion, monitoring_notes
from heldonce.results.monitoring import Alarm, Monitoring
from heldonce.results.record import now
from heldonce.study.monitor import intake
from heldonce.study.monitor.blindness import FILE, LEFT_OUT, ROWS
from heldonce.study.monitor.fresh_rows import monitor_of
from heldonce.study.monitor.reference import Reference
from heldonce.study.monitor.review import Judged
from heldonce.study.serve.incidents import incidents_of, record, shown
from heldonce.study.serve.upgrade import was_told


def _is_rewound(book: Ledger, reference: Reference, judged: Judged) -> bool:
    """Tell whether `--as-of` is before an earlier run's, and so sees less than that one did."""
    last = book.all(StudyRecord, id=reference.owner.id)[0].watched_at
    return bool(reference.study.flags.as_of and last and judged.at < last)


def due_changes(book: Ledger, reference: Reference, judged: Judged) -> list[Change]:
    known, causes = incidents_of(book, reference.owner), judged.causes
    if _is_rewound(book, reference, judged):
        by_clock = (ROWS, LEFT_OUT, FILE)
        known = [each for each in known if each.rule not in by_clock]
        causes = [each for each in causes if each.rule not in by_clock]
    unseen = partial(_is_unseen, reference, judged.result)
    return list(changes(known, causes, now=judged.at, scored=judged.scored, is_unseen=unseen))


def _is_unseen(reference: Reference, result: Monitoring, incident: Incident) -> bool:
    """Tell whether the windows that showed an incident, and all since, now lack what showed it."""
    asked = incident.kind in monitor_of(reference.study.protocol).alarm_on
    if not asked or not incident.series or incident.model not in result.watched:
        return False
    seen = [w for w in result.windows if (w.scores if incident.kind == "performance" else w.rows)]
    if incident.series != reference.watch:
        start = incident.opened
        return not any(not isinstance(w.end, type(start)) or w.end > start for w in seen)  # type: ignore[operator]
    own = (w for w in result.windows if incident.first <= w.step <= incident.last)
    lost = any(w.status in ("overdue", "failed", "provisional") and w not in seen for w in own)
    return lost and not any(w.step > incident.last for w in seen)


def _is_old_news(book: Ledger, reference: Reference, incident: Incident) -> bool:
    """Tell whether an edit has begun a new series, which finds again what ended long ago."""
    last = book.all(StudyRecord, id=reference.owner.id)[0].watched_at
    if (
        incident.stands
        or not last
        or book.all(ledger.Event, watch=reference.watch, kind=intake.KIND)
    ):
        return False
    return isinstance(incident.since, int) or incident.since < last[:10]


def record_incidents(reference: Reference, judged: Judged) -> Monitoring:
    """Open, continue and resolve the incidents, and finish the result with them."""
    owner = reference.owner
    with ledger.writing(reference.study.store) as book:
        for change in due_changes(book, reference, judged):
            is_new = not book.all(ledger.IncidentRecord, id=change.incident.id)
            posted, emitted = (
                is_new and was_told(book, change.incident, how) for how in ("posted", "emitted")
            )
            posted |= is_new and _is_old_news(book, reference, change.incident)
            record(book, owner, change, posted=posted, emitted=emitted)
        if not _is_rewound(book, reference, judged):
            book.update(owner, watched_at=min(judged.at, now()))
            if judged.intake:
                book.add(
                    ledger.Event(reference.watch, intake.KIND, 0, now(), as_json(judged.intake))
                )
        book.update(owner, running_since=None)
        incidents = incidents_of(book, owner)
    alarms = _alarms([each for each in incidents if each.state == "open"])
    result = replace(
        judged.result, incidents=shown(incidents), alarms=alarms, alarm=next(iter(alarms), None)
    )
    result = result.with_notes(*monitoring_notes(result))
    return replace(result, conclusion=monitoring_conclusion(result))


def _alarms(incidents: Sequence[Cause]) -> list[Alarm]:
    """The earliest comes first. Windows of counted rows have no date, and go before any that do."""
    ordered = sorted(incidents, key=lambda each: (isinstance(each.opened, str), each.opened))
    return [Alarm(each.opened, each.since, each.model, each.kind) for each in ordered]
