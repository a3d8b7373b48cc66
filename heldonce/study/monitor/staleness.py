"""Which windows must be assessed: the new, the changed, and those whose labels have come due."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from heldonce.adapters.storage.ledger import WindowRecord
from heldonce.protocols.digest import digest_of
from heldonce.study.monitor.fresh_rows import monitor_of
from heldonce.study.monitor.reference import Reference, recorded_windows
from heldonce.study.monitor.windows import Batch


@dataclass(frozen=True, eq=False)
class Stale:
    """`carried` are the windows before it that were too small to be scored alone."""

    batch: Batch
    carried: Sequence[Batch]
    ripeness: str
    before: WindowRecord | None

    @property
    def state(self) -> str:
        rows = [each.content for each in self.carried] if self.ripeness == "mature" else []
        return digest_of([self.batch.content, rows, self.ripeness])

    @property
    def updates(self) -> bool:
        """False for a window that is assessed again only because the settings have changed."""
        return self.before is not None and self.before.state != self.state


def _ripeness(reference: Reference, batch: Batch) -> str:
    if not batch.window.full:
        return "too_small"
    if not batch.due:
        return "provisional"
    wanted = monitor_of(reference.study.protocol).min_labelled * len(batch)
    return "mature" if batch.labelled + 1e-9 >= wanted else "overdue"


def _is_current(reference: Reference, window: Stale) -> bool:
    batch, record = window.batch, window.before
    if record is None:
        return False
    if batch.rolled_off and not len(batch):
        return True
    # An earlier `as_of` does not unlearn what a later one found.
    if not batch.window.full and len(batch) < record.window["rows"]:
        return True
    kept, delay = record.window.get("kept", {}), reference.study.data.label_delay
    is_early = not batch.due and kept.get("delay", delay) == delay
    if is_early and record.content == batch.content and record.state != window.state:
        return True
    same_settings = kept.get("settings") == reference.settings
    return same_settings and record.state == window.state


def stale_windows(reference: Reference, batches: Sequence[Batch]) -> Iterator[Stale]:
    """Assess each as it comes: its record decides whether it is carried into the next."""
    records, carried = recorded_windows(reference), list[Batch]()
    for batch in batches:
        step = batch.window.step
        window = Stale(batch, carried, _ripeness(reference, batch), record := records.get(step))
        if not _is_current(reference, window):
            yield window
            record = recorded_windows(reference, step=step)[step]
        if record and record.summary:
            carried = []
        elif record and record.window["status"] == "too_small" and len(batch):
            carried = [*carried, batch]
