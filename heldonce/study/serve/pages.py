"""What the latest run of `monitor` left on record for each series of windows."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf, nextafter

from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.formats import get_record
from heldonce.adapters.storage.store import Store
from heldonce.results.monitoring import Monitoring
from heldonce.study.monitor.clock import instant_in


@dataclass(frozen=True, eq=False)
class Page:
    """Those of formats 1 and 2 name no `study` or `service`."""

    watch: str
    look: str
    report: str
    study: str | None
    service: str | None
    result: Monitoring


def latest_pages(
    store: Store, book: ledger.Ledger, looks: set[str] | None = None
) -> Iterator[Page]:
    """Yield one page a series, the latest last. `looks` keeps the series of those references."""
    for event in book.latest_events("page"):
        each = event.detail or {}
        if looks is None or each["look"] in looks:
            result = get_record(store, Monitoring, each["result"])
            yield Page(
                event.watch,
                each["look"],
                each["report"],
                each.get("study"),
                each.get("service"),
                result,
            )


def pages_of(store: Store, study: ledger.StudyRecord) -> list[Page]:
    with ledger.reading(store) as book:
        found = latest_pages(store, book, book.owned_by(study))
        return [each for each in found if each.study in (None, study.id)]


def spans(store: Store, page: Page, zone: str) -> dict[int, tuple[float, float]]:
    """Return the half-open span of time of each window, by its step."""
    with ledger.reading(store) as book:
        records = book.latest_windows(watch=page.watch)
    begins = {each.step: each.begins for each in records if each.begins is not None}
    return {
        each.step: (
            begins[each.step],
            instant_in(each.end, zone, "monitor.window")
            if isinstance(each.end, str)
            # Windows of counted rows may share a time.
            else nextafter(begins.get(each.step + 1, inf), inf),
        )
        for each in page.result.windows
        if each.step in begins
    }
