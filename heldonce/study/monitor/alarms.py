"""From the recorded windows to a result, a page, an MLflow series and a notification."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from heldonce.adapters import ledger
from heldonce.adapters.formats import put_json
from heldonce.adapters.series import mirror_series
from heldonce.adapters.webhook import post_message
from heldonce.core.monitoring.alarms import health
from heldonce.core.monitoring.window_summary import Summary
from heldonce.core.records import as_json, parsed
from heldonce.errors import SettingError
from heldonce.protocols.protocol import Protocol
from heldonce.report import monitoring_blocks
from heldonce.report.html import as_html
from heldonce.report.monitoring import monitoring_conclusion, monitoring_notes
from heldonce.results.monitoring import (
    Alarm,
    Horizon,
    Monitoring,
    ReferenceScore,
    Sensitivity,
    Window,
)
from heldonce.results.record import now
from heldonce.results.result import Result
from heldonce.study.monitor.assess import SCORED
from heldonce.study.monitor.fresh_rows import monitor_of
from heldonce.study.monitor.reference import Reference, recorded_windows
from heldonce.study.monitor.windows import Arrivals
from heldonce.study.publish.results import result_of, with_paths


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


def renew_horizon(reference: Reference) -> None:
    settled = [
        step
        for step, each in recorded_windows(reference).items()
        if each.window["status"] in (SCORED, "overdue", "failed")
    ]
    with ledger.writing(reference.study.store) as book:
        book.add(ledger.Event(reference.watch, "renewed", max(settled, default=-1) + 1, now()))


def judge_windows(reference: Reference, arrivals: Arrivals, new: int, updated: int) -> Monitoring:
    study, look, records = (
        reference.study,
        reference.look,
        dict(sorted(recorded_windows(reference).items())),
    )
    monitor, metric = monitor_of(study.protocol), study.metric
    with ledger.reading(study.store) as book:
        renewals = sorted(
            {each.step for each in book.all(ledger.Event, watch=reference.watch, kind="renewed")}
        )
    found = health(
        reference.summary,
        {step: Summary.from_json(each.summary) for step, each in records.items() if each.summary},
        renewals,
        direction=metric.direction,
        tolerance=monitor.tolerance,
        horizon=monitor.horizon,
    )
    windows = {}
    for step, record in records.items():
        window = parsed(Window, record.window)
        scored = "degraded" if step in found.degraded else "ok"
        status = scored if window.status == SCORED else window.status
        windows[step] = replace(
            window, status=status, step=step, in_horizon=step >= max(renewals, default=0)
        )
    alarm = None
    if found.alarm is not None and found.onset is not None:
        alarm = Alarm(windows[found.alarm].start, windows[found.onset].start)
    wanted = reference.challenger, metric.name, "holdout", None
    [score] = [
        each for each in look.scores if (each.model, each.metric, each.set, each.slice) == wanted
    ]
    result = Monitoring(
        kind="monitor",
        name=study.name,
        id=reference.watch,
        digests=look.digests,
        as_of=arrivals.as_of,
        challenger=reference.challenger,
        baseline=look.pair[1],
        reference=ReferenceScore(
            **vars(score), look=look.id, higher_is_better=metric.direction > 0
        ),
        tolerance=monitor.tolerance,
        horizon=Horizon(monitor.horizon, found.used),
        power=Sensitivity(as_json(found.detectable_change)),
        left_out=arrivals.left_out,
        silent_windows=arrivals.silent,
        new_windows=new,
        updated_windows=updated,
        windows=list(windows.values()),
        alarm=alarm,
    )
    return replace(result, conclusion=monitoring_conclusion(result), notes=monitoring_notes(result))


def is_unannounced(reference: Reference, result: Monitoring, how: str) -> bool:
    """Tell whether there is an alarm that was not yet `emitted` to Prefect, or `posted`."""
    if (window := result.alarm_window) is None:
        return False
    with ledger.reading(reference.study.store) as book:
        return not book.all(ledger.Event, watch=reference.watch, kind=how, step=window.step)


def announce(
    reference: Reference, result: Monitoring, how: str, send: Callable[[], object]
) -> None:
    """Send an alarm once. It is marked after it went out, so the next run repeats a failed one."""
    if result.alarm_window and is_unannounced(reference, result, how):
        send()
        _mark(reference, how, result.alarm_window.step)


def post_alarm(reference: Reference, result: Monitoring) -> None:
    if url := webhook_url(reference.study.protocol):
        text = f"heldonce, {result.name}: {result.conclusion}"
        announce(reference, result, "posted", lambda: post_message(url, text))


def _mark(reference: Reference, kind: str, step: int, detail: dict[str, Any] | None = None) -> None:
    with ledger.writing(reference.study.store) as book:
        book.add(ledger.Event(reference.watch, kind, step, now(), detail))


def track_windows(reference: Reference, result: Monitoring) -> Result:
    store = reference.study.store
    report = store.put_text("report.html", as_html(result, monitoring_blocks.page(result)))
    with ledger.reading(store) as book:
        records = book.all(ledger.WindowRecord, watch=reference.watch)
        pages = book.all(ledger.Event, watch=reference.watch, kind="page")
    if not pages or (pages[-1].detail or {}).get("report") != report:
        stored = put_json(store, "result", result)
        _mark(reference, "page", 0, {"look": reference.look.id, "report": report, "result": stored})
    result = result.with_artifacts(report=report)
    latest = {each.step: each for each in records}
    corrections = sum(bool(each.summary) and each is not latest[each.step] for each in records)
    tracking = mirror_series(store, with_paths(store, result), corrections)
    return result_of(store, replace(result, tracking=tracking))
