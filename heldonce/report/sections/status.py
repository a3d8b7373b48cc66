"""What a store holds: what serves, its splits, their looks and those looks' windows."""

from collections.abc import Iterator

from heldonce.errors import counted, listed
from heldonce.report.answers import status_answer
from heldonce.report.blocks import Badge, Block, Heading, Location, Table, Text
from heldonce.report.wording.incidents import incident_lines, incident_table, serving_text
from heldonce.results.status import Status, StoredLook, StoredStudy

_TONES = {
    "incident": "failed",
    "blind": "failed",
    "acknowledged": "warned",
    "unwatched": "skipped",
    "ok": "ok",
}


def status_blocks(status: Status) -> Iterator[Block]:
    if not status.splits and not status.windows:
        yield Text(
            f"No split is frozen in {status.store}. `heldonce develop PROTOCOL` freezes one."
        )
        return
    yield Text(f"Store: {status.store}")
    many = len(status.studies) > 1
    if many:
        yield _table(status)
    for study in (each for each in status.studies if not many or each.in_trouble):
        yield Heading(f"{study.name}: {study.state}")
        yield Text(f"  {serving_text(study.serving)}")
        yield from _now(study)
        yield from incident_lines(study.incidents)
        yield from [Location("  ", study.report)] if many and study.report else []
    if many:
        answer = status_answer(status)
        yield from (Text(""), Text(f"{answer.headline}. {answer.conclusion}", answer.tone))
        yield Text("`heldonce status PROTOCOL` lists a study's splits, looks and windows.", "soft")
        return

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


def status_page(status: Status) -> Iterator[Block]:
    yield status_answer(status)
    yield from [_table(status)] if status.studies else []
    for study in status.studies:
        yield Heading(f"{study.name}: {study.state}", folded=not study.in_trouble)
        yield Text(serving_text(study.serving))
        yield from _now(study)
        yield from incident_table([each for each in study.incidents if each.stands])
        rows = [[e.at[:16].replace("T", " "), e.kind, e.text] for e in reversed(study.timeline)]
        yield Table("Timeline", ["Recorded (UTC)", "What", ""], rows, "The latest is first.", (2,))


def _table(status: Status) -> Table:
    rows: list[list[str | Badge]] = [
        [
            each.name,
            Badge(each.state, _TONES[each.state]),
            each.serving.model + f", version {each.serving.version}" * bool(each.serving.version),
            listed(dict.fromkeys(e.kind for e in each.incidents if e.state == "open")),
            (each.watched_at or "never")[:10] + " (stopped)" * each.stopped,
            each.step.action if each.step else "",
        ]
        for each in status.studies
    ]
    return Table("", ["Study", "State", "In service", "Open", "Monitored to", "Retraining"], rows)


def _now(study: StoredStudy) -> Iterator[Block]:
    if study.stopped:
        said = f"It has not been monitored since {str(study.watched_at)[:10]}. Check its schedule."
        yield Text(said, "alarm")
    if study.step:
        yield Text(study.step.message, "" if study.step.action == "promoted" else "caution")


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
