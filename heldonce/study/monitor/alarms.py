"""Announcing each alarm once: to Prefect, and to a webhook."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from heldonce.adapters import ledger
from heldonce.adapters.database import require_locks
from heldonce.adapters.webhook import post_message
from heldonce.errors import SettingError
from heldonce.protocols.protocol import Protocol
from heldonce.report.monitoring import notification
from heldonce.results.monitoring import Alarm, Monitoring
from heldonce.results.record import now
from heldonce.study.monitor.fresh_rows import monitor_of
from heldonce.study.monitor.reference import Reference


def webhook_url(protocol: Protocol) -> str | None:
    notify = monitor_of(protocol).notify
    if notify is None:
        return None
    url = os.environ.get(notify.url_env, "")
    if not url.startswith(("http://", "https://")):
        raise SettingError(
            "monitor.notify.url_env", f"set {notify.url_env} to the webhook's http(s) URL."
        )
    return url


def _marks_of(result: Monitoring, alarm: Alarm) -> list[dict[str, Any]]:
    if alarm.kind == "performance":
        return [{"model": alarm.model, "window": alarm.window}]
    faults = (each for each in result.feed if each.since == alarm.window)
    return [{"column": f.column, "kind": f.kind, "window": alarm.window} for f in faults]


def _is_marked(result: Monitoring, alarm: Alarm, marks: list[dict[str, Any]]) -> bool:
    if alarm.kind == "feed":
        return all(each in marks for each in _marks_of(result, alarm))
    # Late labels can move an alarm by a window or two, and it is still the same incident.
    return any(e.get("model") == alarm.model and alarm.onset <= e["window"] for e in marks)


def unannounced(reference: Reference, result: Monitoring, how: str) -> list[Alarm]:
    """Return the alarms that were not yet `emitted` to Prefect, or `posted`."""
    with ledger.reading(reference.study.store) as book:
        events = book.all(ledger.Event, watch=reference.watch, kind=how)
        marks, alarms = (
            [e.detail for e in events if e.detail],
            (*result.earlier_alarms, *result.alarms),
        )
        found = [each for each in alarms if not _is_marked(result, each, marks)]
        # A mark of format 1 names no model. It stands for the performance of the windows that
        # were known then, whichever model and window today's rule would name.
        horizon = min((each.step for each in result.windows if each.in_horizon), default=0)
        if found and any(each.detail is None and each.step >= horizon for each in events):
            records = book.all(ledger.WindowRecord, watch=reference.watch)
            old = {each.window["start"] for each in records if "kept" not in each.window}
            return [each for each in found if each.kind != "performance" or each.onset not in old]
    return found


def announce(
    reference: Reference, result: Monitoring, how: str, send: Callable[[Sequence[Alarm]], object]
) -> None:
    """Alarms are marked after they went out, so the next run repeats those that failed."""
    if alarms := unannounced(reference, result, how):
        require_locks()
        send(alarms)
        with ledger.writing(reference.study.store) as book:
            for mark in (each for alarm in alarms for each in _marks_of(result, alarm)):
                book.add(ledger.Event(reference.watch, how, 0, now(), mark))


def post_alarms(reference: Reference, result: Monitoring) -> None:
    """`result` has the report's path, and its MLflow run unless MLflow is down."""
    if url := webhook_url(reference.study.protocol):
        announce(
            reference, result, "posted", lambda new: post_message(url, notification(result, new))
        )
