"""What people have said of a model: where they renewed it, and which changes they accepted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from heldonce.adapters.storage import ledger
from heldonce.core.monitoring.window_summary import Summary
from heldonce.results.monitoring import Window
from heldonce.results.record import now
from heldonce.study.monitor.assess import SCORED
from heldonce.study.monitor.reference import Reference, recorded_windows
from heldonce.study.monitor.windows import Arrivals
from heldonce.study.serve.incidents import resolve_all
from heldonce.study.serve.record import model_key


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


def marks_of(reference: Reference, windows: Sequence[Window]) -> Marks:
    """Return the marks of this model. Those from another series, as before an edit of `window`,
    are placed among these windows by their dates."""
    with ledger.reading(reference.study.store) as book:
        renewed, accepted = (
            [each for each in book.all(ledger.Event, kind=kind) if _is_about(reference, each)]
            for kind in ("renewed", "accepted")
        )

    def steps_in(start: Any, end: Any) -> list[int]:
        alike = (each for each in windows if isinstance(each.start, type(end)))
        return [w.step for w in alike if w.start < end and (start is None or w.end > start)]

    renewals, last = list[int](), dict[str, Any]()
    for event in renewed:
        detail = event.detail or {}
        if event.watch == reference.watch:
            renewals, last = [*renewals, event.step], detail
        elif steps := steps_in(None, detail["to"]):
            renewals, last = [*renewals, steps[-1] + 1], {"at": detail["at"]}
    step = max(renewals, default=0)
    feed, placed = last.get("feed", step), []
    for detail in (each.detail or {} for each in accepted):
        same_metric = detail.get("metric") in (
            None,
            *(e.score.metric for e in reference.watched.values()),
        )
        if same_metric and (steps := steps_in(detail["from"], detail["to"])):
            placed.append((steps[-1] + 1, detail | {"first": steps[0]}))
    return Marks(renewals, step, feed, last.get("silence", feed), last.get("at", ""), placed)


def _is_about(reference: Reference, event: ledger.Event) -> bool:
    of = (event.detail or {}).get("of")
    return event.watch == reference.watch or of == model_key(reference.service)


def renew(reference: Reference, arrivals: Arrivals) -> None:
    """Resolve every incident, and judge only what comes next. The reference stays."""
    records = recorded_windows(reference)
    settled = [s for s, e in records.items() if e.window["status"] in (SCORED, "overdue", "failed")]
    feed = max(records, default=-1) + 1
    silence = max((each.step + 1 for each in arrivals.silent), default=feed)
    detail = {"feed": feed, "silence": silence, "at": arrivals.intake.at}
    if settled:
        detail |= {"of": model_key(reference.service), "to": records[max(settled)].window["end"]}
    step = max(settled, default=-1) + 1
    with ledger.writing(reference.study.store) as book:
        book.add(ledger.Event(reference.watch, "renewed", step, now(), detail))
        resolve_all(book, reference.owner, "Monitoring was renewed with `--renew`.")
