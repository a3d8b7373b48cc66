"""The state and the timeline of every study, for `status`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime
from math import ceil
from typing import Any, TypeVar

from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.reports import readable_report
from heldonce.adapters.storage.store import Store
from heldonce.core.monitoring.incidents import Incident
from heldonce.core.monitoring.scan import FALSE_ALARMS
from heldonce.core.records import parsed
from heldonce.results.maintenance import STEP, Step
from heldonce.results.status import STATES, Happening, StoredLook, StoredStudy
from heldonce.study.serve import record
from heldonce.study.serve.incidents import shown
from heldonce.study.serve.pages import Page

MOST_HAPPENINGS = 50
# A monitor has stopped once it has missed two windows, or this many days without a calendar.
DAYS_WITHOUT_CALENDAR = 35
Item = TypeVar("Item")


def _by(pairs: Iterable[tuple[Any, Item]]) -> Mapping[str, list[Item]]:
    found = defaultdict(list)
    for key, each in pairs:
        found[key].append(each)
    return found


def fleet(
    store: Store,
    book: ledger.Ledger,
    studies: Iterable[ledger.StudyRecord],
    pages: Sequence[Page],
    looks: Sequence[StoredLook],
) -> list[StoredStudy]:
    """Return the studies in which a model serves, the worst first. Each table is read once."""
    services = _by((each.study, each) for each in book.all(ledger.Service))
    incidents = _by((each.study, each.incident) for each in book.all(ledger.IncidentRecord))
    messages = _by((each.study, each) for each in book.all(ledger.Message))
    steps = {each.watch: each.detail for each in book.latest_events(STEP)}
    by_id, owns = {each.id: each for each in looks}, book.all(ledger.Event, kind="owns")
    tries = _by(((e.detail or {})["study"], by_id[e.watch]) for e in owns if e.watch in by_id)
    latest, found = {each.service: each for each in pages}, []
    for study in (each for each in studies if each.id in services):
        service, own = (
            services[study.id][-1],
            shown(parsed(Incident, e) for e in incidents[study.id]),
        )
        page, serving = latest.get(service.id), record.described(store, service)
        # The last run knows the reference of a log, and any level that was accepted.
        if page and page.result.serving:
            serving = replace(serving, reference=page.result.serving.reference)
        known = (latest.get(each.id) for each in reversed(services[study.id]))
        stopped = _has_stopped(study, next(filter(None, known), None))
        kinds = {each.kind if each.state == "open" else each.state for each in own}
        kinds |= {"incident"} if kinds & {"performance", "feed"} else set()
        kinds |= {"blind" if stopped else "ok" if page else "unwatched"}
        step = parsed(Step, told) if (told := steps.get(study.id)) else None
        timeline = _timeline(tries[study.id], services[study.id], messages[study.id])
        found.append(
            StoredStudy(
                study.id,
                study.name,
                serving,
                next(each for each in STATES if each in kinds),
                study.watched_at,
                own,
                stopped,
                step if step and step.action != "none" else None,
                readable_report(store, page.result, page.report) if page else None,
                sorted(timeline, key=lambda each: each.at)[-MOST_HAPPENINGS:],
            )
        )
    return sorted(found, key=lambda each: (STATES.index(each.state), each.name))


def _days(page: Page | None) -> int | None:
    """Return the length of a window, where the calendar cuts them."""
    last = page.result.windows[-1] if page and page.result.windows else None
    if last is None or not isinstance(last.start, str):
        return None
    return (date.fromisoformat(str(last.end)) - date.fromisoformat(last.start)).days


def _has_stopped(study: ledger.StudyRecord, page: Page | None) -> bool:
    if study.watched_at is None:
        return False
    allowed = 2 * days + 1 if (days := _days(page)) else DAYS_WITHOUT_CALENDAR
    return (datetime.now(UTC) - datetime.fromisoformat(study.watched_at)).days >= allowed


def false_alarms_a_year(pages: Iterable[Page]) -> float:
    """Windows of counted rows are taken to fill one horizon a year."""
    latest = {each.study or each.watch: each for each in pages}.values()
    horizons = (365 / (d * e.result.horizon.windows) if (d := _days(e)) else 1 for e in latest)
    return round(FALSE_ALARMS * sum(map(ceil, (round(each, 1) for each in horizons))), 2)


def _timeline(
    looks: Iterable[StoredLook],
    services: Iterable[ledger.Service],
    messages: Iterable[ledger.Message],
) -> Iterator[Happening]:
    """What happened within one second stays in this order."""
    for look in looks:
        yield Happening(look.created_at, "look", f"Look {look.id}: {look.verdict or 'unfinished'}.")
    for each in services:
        version, why = f", version {each.version}," * bool(each.version), each.reason or ""
        said = f"`{each.model}`{version} entered service ({each.why}). {why}"
        yield Happening(each.created_at, "service", said.strip())
    for message in messages:
        told = message.incident
        if "action" in told:
            yield Happening(message.created_at, "retraining", told["message"])
        else:
            what = told["ended"] if message.change == "resolved" else told["message"]
            said = f"Incident {told['id']} ({told['kind']}), {message.change}: {what}"
            yield Happening(message.created_at, "incident", said)
