"""What people have said of a series: where they renewed it, and which changes they accepted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from heldonce.adapters import ledger
from heldonce.core.monitoring.window_summary import Summary
from heldonce.results.record import now
from heldonce.study.monitor.assess import SCORED
from heldonce.study.monitor.reference import Reference, recorded_windows
from heldonce.study.monitor.windows import Arrivals
from heldonce.study.serve.incidents import resolve_all


@dataclass(frozen=True)
class Marks:
    """No incident is about a step before the last renewal's: `scores` for those that need labels,
    `feed` for the feed, and `silence` for missing rows. `at` is that renewal's time."""

    renewals: Sequence[int]
    scores: int
    feed: int
    silence: int
    at: str
    accepted: Sequence[tuple[int, dict[str, Any]]]

    def levels(self, model: str) -> dict[int, Summary]:
        """Return the levels that were accepted for a model, by the step from which each holds."""
        own = ((step, each) for step, each in self.accepted if each.get("model") == model)
        return {step: Summary.from_json(each["reference"]) for step, each in own}


def marks_of(reference: Reference) -> Marks:
    with ledger.reading(reference.study.store) as book:
        renewed, accepted = (
            book.all(ledger.Event, watch=reference.watch, kind=kind)
            for kind in ("renewed", "accepted")
        )
    step = max((each.step for each in renewed), default=0)
    last = (renewed[-1].detail or {}) if renewed else {}
    feed = last.get("feed", step)
    return Marks(
        [each.step for each in renewed],
        step,
        feed,
        last.get("silence", feed),
        last.get("at", ""),
        [(each.step, each.detail or {}) for each in accepted],
    )


def renew(reference: Reference, arrivals: Arrivals) -> None:
    """Resolve every incident, and judge only what comes next. The reference stays."""
    records = recorded_windows(reference)
    settled = [s for s, e in records.items() if e.window["status"] in (SCORED, "overdue", "failed")]
    feed = max(records, default=-1) + 1
    silence = max((each.step + 1 for each in arrivals.silent), default=feed)
    detail = {"feed": feed, "silence": silence, "at": arrivals.intake.at}
    step = max(settled, default=-1) + 1
    with ledger.writing(reference.study.store) as book:
        book.add(ledger.Event(reference.watch, "renewed", step, now(), detail))
        resolve_all(book, reference.owner, "Monitoring was renewed with `--renew`.")
