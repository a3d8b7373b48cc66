"""What monitoring knows of a grown table's rows: which are broken, and which follow a change."""

from dataclasses import dataclass
from math import inf

import numpy as np

from heldonce.adapters.storage import ledger
from heldonce.core.arrays import Floats, Mask
from heldonce.core.retraining import Retraining
from heldonce.results.monitoring import Window
from heldonce.study.ownership import find_study
from heldonce.study.request import Request
from heldonce.study.serve import record
from heldonce.study.serve.incidents import incidents_of
from heldonce.study.serve.pages import Page, pages_of, spans

Span = tuple[float, float]


@dataclass(frozen=True)
class Watched:
    """`broken` are the spans of time with a broken feed, and `checked` is where the windows end.
    `change` has the onset of a fall in performance, and the end of the window that raised it."""

    broken: tuple[Span, ...] = ()
    checked: float = inf
    change: Span | None = None
    windows: tuple[Span, ...] = ()

    def sound(self, times: Floats) -> Mask:
        found = ~(times >= self.checked)
        for begins, ends in self.broken:
            found &= ~((times >= begins) & (times < ends))
        return found

    def well_labelled(self, times: Floats, labelled: Mask, least: float) -> Mask:
        """Leave out the windows that lack many labels, since those that came may be a biased
        few."""
        found = np.ones(len(times), bool)
        for begins, ends in self.windows if self.change else ():
            if (own := (times >= begins) & (times < ends)).any():
                found[own] &= labelled[own].mean() + 1e-9 >= least
        return found

    def retraining(self, times: Floats | None) -> Retraining | None:
        return Retraining.of(times, *self.change) if self.change and times is not None else None


def is_broken(window: Window) -> bool:
    """Skew and a pause in the rows leave the rows that came as they should be."""
    spoilt = any(not each.outage and each.kind != "skew" for each in window.feed)
    return spoilt or window.status == "failed"


def watched_rows(request: Request) -> Watched:
    protocol, store = request.protocol, request.store
    if not (protocol.monitor and protocol.columns.time and (study := find_study(request))):
        return Watched()
    service, broken, checked, change = record.serving(store, study), [], inf, None
    every: set[Span] = set()
    for page in pages_of(store, study):
        times, windows = spans(store, page, protocol.monitor.timezone), page.result.windows
        broken += [times[each.step] for each in windows if is_broken(each) and each.step in times]
        every.update(times.values())
        if service and page.service == service.id and times:
            checked, change = times[max(times)][1], _change(request, study, page, times)
    # A person may ask for rows that `monitor` has not seen. The loop takes none unchecked.
    return Watched(tuple(broken), checked if request.flags.maintains else inf, change, tuple(every))


def _change(
    request: Request, study: ledger.StudyRecord, page: Page, times: dict[int, Span]
) -> Span | None:
    with ledger.reading(request.store) as book:
        incidents = incidents_of(book, study)
    for each in incidents:
        wanted = "performance", page.watch, page.result.in_service
        if each.stands and (each.kind, each.series, each.model) == wanted:
            # Late labels may have moved the cause to other windows than the one that opened it.
            blamed = [w.step for w in page.result.windows if each.model in w.degraded]
            alarm = min((step for step in blamed if step >= each.first), default=each.last)
            return times[each.first][0], times[alarm][1]
    always = request.flags.maintains and request.protocol.retrain.when == "always"
    return (times[min(times)][0], -inf) if always else None
