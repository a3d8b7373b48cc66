"""What a store holds: what serves, its splits, their looks and those looks' windows."""

from collections.abc import Iterator

from heldonce.errors import counted
from heldonce.report.blocks import Badge, Block, Heading, Location, Table, Text
from heldonce.report.wording.incidents import incident_lines, serving_text
from heldonce.results.status import Status, StoredLook


def status_blocks(status: Status) -> Iterator[Block]:
    if not status.splits and not status.windows:
        yield Text(
            f"No split is frozen in {status.store}. `heldonce develop PROTOCOL` freezes one."
        )
        return
    yield Text(f"Store: {status.store}")
    for study in status.studies:
        yield Heading(f"{study.name}: {study.state}")
        yield Text(f"  {serving_text(study.serving)}")
        yield from incident_lines(study.incidents)
    for split in status.splits:
        yield Heading(
            f"{split.name}: {split.development_rows:,} development rows, "
            f"{split.holdout_rows:,} held out"
            if split.development_rows
            else f"{split.name}: {split.holdout_rows:,} rows, each held out in turn"
        )
        yield Text(f"  Frozen {split.created_at}; {counted(split.attempts, 'protocol')} developed.")
        if split.resplit:
            yield Text(f"  The split was changed: {split.resplit}")
        looks = [look for look in status.looks if look.split == split.id]
        for look in looks:
            yield from _look(status, look)
        if not looks:
            yield Text("  No look at this split.")
    looks_known = {look.id for look in status.looks}
    for series in dict.fromkeys(w.look for w in status.windows if w.look not in looks_known):
        yield Heading("A log, watched against its own first part")
        yield from _windows(status, series)


def _look(status: Status, look: StoredLook) -> Iterator[Block]:
    head = f"  Look at {look.created_at} by {look.name} ({look.status}): "
    if look.report is None:
        yield Text(f"{head}run the same `heldonce evaluate` again to finish it.")
        return
    yield Text(f"{head}{look.verdict}. {look.conclusion}")
    yield Location("    ", look.report)
    yield from _windows(status, look.id)


def _windows(status: Status, look: str) -> Iterator[Block]:
    if windows := [each for each in status.windows if each.look == look]:
        rows: list[list[str | Badge]] = [
            [*map(str, (w.start, w.rows, w.labelled, w.revision)), Badge(w.status, w.status)]
            for w in windows
        ]
        yield Table("", ["start", "rows", "labelled", "revision", "status"], rows)
        yield Location("    ", windows[-1].report)
