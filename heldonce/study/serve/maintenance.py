"""Whether a model is due for retraining, and the record of each step of the loop."""

import uuid
from typing import TYPE_CHECKING, Any

import numpy as np

from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.ledger import StudyRecord
from heldonce.core.inference.power import Power
from heldonce.core.monitoring.windows import DAY
from heldonce.core.records import as_json
from heldonce.core.tables.times import shown
from heldonce.errors import SettingError, counted, without_cells
from heldonce.protocols.digest import digest_of, hashed_spec
from heldonce.protocols.protocol import Protocol
from heldonce.report.wording.figures import number
from heldonce.results.evaluation import Evaluation
from heldonce.results.maintenance import STEP, Maintenance, Step, Try
from heldonce.results.monitoring import Monitoring
from heldonce.results.record import now
from heldonce.results.result import Result, record_of, with_record
from heldonce.results.service import ServiceState
from heldonce.study.look.watched_rows import is_broken
from heldonce.study.monitor.clock import clock_of
from heldonce.study.monitor.fresh_rows import monitor_of
from heldonce.study.request import Request
from heldonce.study.serve import outbox, record

if TYPE_CHECKING:  # a healthy model's run does not load scikit-learn for it
    from heldonce.study.plan.contract import Plan


def require_maintainable(protocol: Protocol) -> None:
    monitor_of(protocol)
    if (
        not any(each.code is not None for each in protocol.candidates.values())
        or protocol.watches_log
    ):
        raise SettingError(
            "candidates", "`maintain` needs one with an `estimator` to retrain. Use `monitor`."
        )
    if not protocol.columns.time:
        raise SettingError(
            "columns.time", "is required: `maintain` trains on earlier rows, and judges on later."
        )


def waiting(cause: str, message: str, until: str | None = None) -> Step:
    return Step("waiting", f"Retraining waits {message}", cause, until)


def reason_not_to(
    request: Request, study: StudyRecord, seen: Monitoring | ServiceState
) -> Step | None:
    """Say why nothing is to be fitted now, if so."""
    if not isinstance(seen, Monitoring):
        return waiting("person", "for a person to score the version that was put in service.")
    fallen = any((e.kind, e.model) == ("performance", seen.in_service) for e in seen.standing)
    if not seen.windows or not (fallen or request.protocol.retrain.when == "always"):
        return Step("none", "No fall in performance is on record, so nothing was retrained.")
    latest = [each for each in seen.windows if each.rows][-1]
    if any(each.kind == "skew" for each in latest.feed):
        return waiting(
            "person",
            "for a person, since the logged predictions are not those of the model in service. "
            "Check which model production runs.",
        )
    due = [each for each in seen.windows if each.scores or each.status == "overdue"]
    if due and due[-1].status == "overdue":
        return waiting("labels", "for the labels that are overdue.")
    if is_broken(latest):
        return waiting("feed", "for the feed to be mended. Its broken rows will be left out.")
    if _was_overruled(request, study):
        return waiting(
            "person",
            "for a person, since one chose this model over a later one. To go on, edit the "
            "protocol, or run `heldonce evaluate --fresh`.",
        )
    return None


def _was_overruled(request: Request, study: StudyRecord) -> bool:
    """Retraining the same protocol would bring back what was rolled back, under a new number."""
    with ledger.reading(request.store) as book:
        services, own = book.all(ledger.Service, study=study.id), book.owned_by(study)
        last = [each for each in book.all(ledger.Look) if each.id in own][-1]
    current = services[-1]
    if current.why not in (record.ROLLBACK, record.BY_HAND) or last.created_at > current.created_at:
        return False
    return last.protocol == digest_of(hashed_spec(request.protocol))


def too_early(plan: "Plan", found: Power | None) -> Step:
    """Say what a look waits for, whose holdout cannot decide yet."""
    study, held = plan.study, len(plan.partition.holdout)
    if plan.lacks_labels:
        return waiting("labels", "for labels: too many of the latest rows have none yet.")
    if found is None or found.detectable_gain is None or found.observed_gain is None:
        lacking = plan.fewest_rows - held if plan.fewest_rows > 1 else _changed_rows(plan)
        until = _when(plan, max(lacking, 1))
        return waiting("rows", f"for later rows to train and to judge on{_until(until)}.", until)
    gain = f"{number(found.observed_gain)} in {study.metric.name} on the latest training rows"
    # Half of the rows to come go to training.
    more = 2 * held * ((found.units_needed or np.inf) / found.units - 1)
    if found.units_needed is None or more > len(study.data):
        said = f"for a better challenger. The best gains {gain}, which no look would soon confirm."
        return waiting("gain", f"{said} If this lasts, add features or candidates.")
    until = _when(plan, more)
    needs = f"about {counted(found.units_needed, found.unit)} to judge on, and has {found.units:,}"
    return waiting("rows", f"for later rows{_until(until)}. A gain of {gain} needs {needs}.", until)


def _changed_rows(plan: "Plan") -> int:
    study = plan.study
    since = study.retraining.onset if study.retraining else np.inf
    return int((np.asarray(study.data.sample.times) >= since).sum())


def _when(plan: "Plan", rows: float) -> str | None:
    """Return when so many more rows will have their labels, at the pace of the latest ones."""
    data = plan.study.data
    times = np.sort(np.asarray(data.sample.times))[-max(2 * _changed_rows(plan), 200) :]
    if (distinct := len(np.unique(times))) < 2:
        return None
    step = np.ptp(times) / (distinct - 1)
    ahead = step + rows * step * distinct / len(times) + data.label_delay
    if not len(plan.partition.holdout) and plan.study.protocol.orders_time:
        ahead += data.label_delay  # the gap between the rows that train and those that judge
    column = data.frame[plan.study.protocol.columns.time]
    if column.dtype.kind != "M":
        return shown(np.ceil(times[-1] + ahead), column)
    flags = plan.study.flags
    day = shown(times[-1] + min(ahead, 3650 * DAY), column)[:10]
    return day if day > clock_of(flags, "UTC")[:10] else None


def _until(until: str | None) -> str:
    return f", until about {until}" if until else ""


def outcome(request: Request, study: StudyRecord, result: Evaluation) -> Step:
    """Say what a finished look has come to."""
    service, said = record.serving(request.store, study), result.decision or ""
    assert service is not None
    if service.look == result.id and service.artifact != record.BASELINE:
        alias = f" as version {service.version} of {service.alias}" * bool(service.alias)
        return Step(
            "promoted",
            f"The retrained `{service.model}` is in service{alias}. {said}",
            look=result.id,
        )
    blocked = result.promotion.reason if result.passed and result.promotion else None
    why = f"The challenger passed, but {blocked}." if blocked else said
    return Step("kept", f"`{service.model}` stays in service. {why}", look=result.id)


def record_step(request: Request, study: StudyRecord, step: Step) -> None:
    """Write a step with its message, and post it. A wait is posted when its cause is new."""
    store, at = request.store, clock_of(request.flags, monitor_of(request.protocol).timezone)
    with record.locked(store, study):
        with ledger.writing(store) as book:
            before = [e.detail or {} for e in book.all(ledger.Event, watch=study.id, kind=STEP)]
            last = before[-1] if before else {"action": "none"}
            is_news = (step.action, step.cause) != (last["action"], last.get("cause"))
            if step.action == "none" and last["action"] != "waiting":
                return
            detail = as_json(step) | {"at": at}
            if is_news or step.look or step.message != last["message"]:
                book.add(ledger.Event(study.id, STEP, 0, now(), detail))
            if (is_news and step.action != "none") or step.look:
                post = "due" if outbox.notify_variable(request.protocol) else "unasked"
                key = uuid.uuid4().hex
                quotes = step.cause in ("leak", "fault")
                said = without_cells(step.message) if quotes else step.message
                sent = detail | {"id": key[:8], "message": said}
                book.add(ledger.Message(key, study.id, now(), step.action, sent, post, False))
        outbox.post_if_able(store, study)


def with_step(seen: Result, step: Step, look: Evaluation | None) -> Result:
    """Add what the loop did to the result of monitoring."""
    found = record_of(seen)
    if not isinstance(found, Monitoring):
        return seen
    tried = None
    if look and look.look:
        facts = look.verdict, look.conclusion, look.fresh, look.promotion
        tried = Try(look.id, look.look.status, *facts, look.artifacts["report"])
    parts: dict[str, Any] = vars(found) | {"kind": "maintain", "verdict": tried and tried.verdict}
    return with_record(seen, Maintenance(**parts, action=step.action, step=step, look=tried))
