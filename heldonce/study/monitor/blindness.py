"""The causes of being blind: whatever keeps the model's latest rows from being scored."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise, takewhile
from statistics import median

import numpy as np

from heldonce.core.inference.floors import sizes
from heldonce.core.monitoring.feed import FEWEST_ROWS, LONGER_GAP, span
from heldonce.core.monitoring.incidents import Cause
from heldonce.core.monitoring.windows import DAY, USUAL_LAG, Calendar, longest_gap
from heldonce.core.tables.times import as_numbers
from heldonce.errors import counted
from heldonce.report.wording.incidents import moment
from heldonce.report.wording.words import sentence
from heldonce.study.monitor.assess import BY_PREDECESSOR
from heldonce.study.monitor.causes import Series, at_present
from heldonce.study.monitor.clock import instant_in, stamp
from heldonce.study.monitor.feed_faults import Fault
from heldonce.study.monitor.intake import Intake
from heldonce.study.monitor.windows import Arrivals

ROWS, LEFT_OUT, FILE = "rows", "left_out", "file"
# Rows that are not cut by the calendar may come in batches. Silence is at least this long, and
# longer until a few arrivals have shown their rhythm.
SHORTEST_SILENCE, SILENCE_AT_FIRST, RHYTHM = 7 * DAY, 35 * DAY, 3
# Many rows are lost if they are this share of those that came, or in the rows of a first run, the
# smaller share and also a part of one window.
MANY_LOST, SOME_LOST, PART_OF_WINDOW, FEWEST_LOST = 0.1, 0.02, 0.25, 20
LONGEST_WRITING, LONGEST_LAG = DAY / 24, 6 * DAY
# Rows wait to be scored until they are this many times what the floors should need.
PATIENCE = 2
_NO_ROWS = "Check the job that writes `monitor.data`. If the pause is planned, acknowledge it."
_LOST = {
    "undated": "have no time that can be read",
    "collided": "were replaced by other cases with the same id",
    "reused": "have the id of a row of the reference",
    "future": "are dated in the future",
    "earlier": "are dated before the reference ends",
}


def blindness(
    series: Series, faults: Sequence[Fault], intakes: Sequence[Intake]
) -> Iterator[Cause]:
    yield from _left_out(series, intakes)
    yield from _unfinished(series, intakes)
    yield from _outages(series, faults, intakes)
    if not isinstance(series.arrivals.cut, Calendar) and not intakes[-1].unfinished:
        yield from _silence(series, intakes)
    yield from _unscored(series)
    yield from _unscorable(series)


def _are_only_late(arrivals: Arrivals, intakes: Sequence[Intake]) -> bool:
    """Tell whether an empty window's rows may still come: soon after the last, or as late as those
    of an earlier window did."""
    awaited, present = intakes[-1].awaited, arrivals.present
    if awaited is None or present is None:
        return False
    filled = {each.window.ends for each in arrivals.batches if len(each)}
    lags = [
        instant_in(new.at, "UTC", "as_of") - old.awaited
        for old, new in pairwise(intakes)
        if old.awaited and old.awaited in filled and new.awaited != old.awaited
    ]
    usual = max((each + DAY for each in lags if each < LONGEST_LAG), default=0)
    return bool(present - awaited < usual or present - arrivals.silent[0].begins < USUAL_LAG)  # type: ignore[operator]


def _outages(series: Series, faults: Sequence[Fault], intakes: Sequence[Intake]) -> Iterator[Cause]:
    arrivals, silent = series.arrivals, {each.step for each in series.arrivals.silent}
    for fault in (each.since(series.marks.silence) for each in faults if each.first.outage):
        if not (steps := list(fault.findings)):
            continue
        gap, said = arrivals.gaps.get(steps[-1]), fault.findings[steps[-1]].message
        lasts = steps[-1] in silent or bool(gap and gap.lasts)
        if steps[0] in silent and _are_only_late(arrivals, intakes):
            continue
        if lasts and len(arrivals.times):
            said += f" The last row is of {stamp(arrivals.times[-1])[:10]}."
        yield series.cause(
            "blind",
            ROWS,
            steps,
            message=f"From {moment(series.starts[steps[0]])}: {said}",
            next=_NO_ROWS,
            ended=None if lasts else "Rows are arriving again.",
        )


def _silence(series: Series, intakes: Sequence[Intake]) -> Iterator[Cause]:
    """Find that windows of counted rows have stopped filling: by their times, or by the clock."""
    arrivals, study, renewed = series.arrivals, series.reference.study, series.marks.at
    if arrivals.present is not None:
        frozen = as_numbers(study.table.cells[study.protocol.columns.time])
        latest, present = max(frozen.max(), arrivals.times.max(initial=-np.inf)), arrivals.present
        times = arrivals.times if len(arrivals.times) > 1 else frozen
        window = np.ptp(times) * min(int(arrivals.cut) / len(times), 1)  # type: ignore[arg-type]
        allowed = max(LONGER_GAP * max(map(longest_gap, (frozen, arrivals.times))), window)
        if not arrivals.dated:
            if present - latest > allowed and renewed < arrivals.intake.at:
                said = f"No row has arrived since the time {latest:g}."
                yield at_present(series)("blind", ROWS, said, _NO_ROWS)
            return
        allowed = max(allowed, SHORTEST_SILENCE)
    else:
        grown = [intakes[0], *(new for old, new in pairwise(intakes) if new.fresh > old.fresh)]
        clocks = np.array([instant_in(each.at, "UTC", "as_of") for each in grown])
        latest, present = clocks[-1], instant_in(arrivals.intake.at, "UTC", "as_of")
        least = SHORTEST_SILENCE if len(grown) >= RHYTHM else SILENCE_AT_FIRST
        allowed = max(LONGER_GAP * longest_gap(clocks), least)
    if present - max(latest, instant_in(renewed, "UTC", "as_of") if renewed else latest) > allowed:
        since = stamp(latest)[:10]
        said = f"No rows have arrived for {span(present - latest)}, since {since}."
        yield at_present(series)("blind", ROWS, said, _NO_ROWS, since=since)


def _unscored(series: Series) -> Iterator[Cause]:
    """Find the windows in a row whose labels are overdue, and those that failed."""
    windows = {at: each for at, each in series.windows.items() if at >= series.marks.scores}
    telling = {
        "overdue": [at for at, w in windows.items() if w.scores or w.status == "overdue"],
        "failed": [
            at for at, w in windows.items() if w.rows >= FEWEST_ROWS or w.status == "failed"
        ],
    }
    for status, steps in telling.items():
        for affected, members in groupby(steps, lambda at: windows[at].status == status):  # noqa: B023
            if not affected:
                continue
            first = windows[(run := list(members))[0]]
            where = f"the window from {moment(first.start)}"
            where += f", and {counted(len(run) - 1, 'later one')}" * (len(run) > 1)
            if status == "overdue":
                rule, said = "labels", f"Labels are overdue in {where}: {first.reason}."
                advice = "Send the labels. If they always take longer, raise `columns.label_delay`."
            else:
                rule, said = (
                    "window",
                    f"No score could be given to {where}. {sentence(str(first.reason))}",
                )
                advice = "Correct or remove those rows, and the next run scores them."
            ended = (
                f"Later windows are scored again, and {counted(len(run), 'window')} stayed without."
            )
            yield series.cause(
                "blind",
                rule,
                run,
                message=said,
                next=advice,
                ended=None if run[-1] == steps[-1] else ended,
                lingers=True,
            )


def _unscorable(series: Series) -> Iterator[Cause]:
    """Find rows that should long have been enough for a score, as when all labels are one class."""
    reference = series.reference
    unscored = takewhile(lambda each: not each.scores, reversed(list(series.windows.values())))
    full = {each.window.step for each in series.arrivals.batches if each.window.full}
    waiting = [
        each
        for each in unscored
        if each.status == "too_small" and each.labelled and each.reason != BY_PREDECESSOR
        if each.step in full and each.step >= series.marks.scores
    ][::-1]
    if not waiting:
        return
    sample = reference.study.data.sample.take(reference.rows)
    shares = (each.floor / max(each.found, 1) for each in sizes(sample, reference.study.metric))
    if (rows := sum(each.labelled for each in waiting)) > PATIENCE * len(sample) * max(shares):
        yield series.cause(
            "blind",
            "unscorable",
            [each.step for each in waiting],
            message=f"The {rows:,} rows from {moment(waiting[0].start)} cannot be scored: "
            f"{waiting[-1].reason}.",
            next="Check the labels, and the column of groups if there is one.",
        )


def _left_out(series: Series, intakes: Sequence[Intake]) -> Iterator[Cause]:
    now, before = intakes[-1], intakes[-2] if len(intakes) > 1 else None
    if now.at <= series.marks.at:
        return
    lost, total = dict(now.lost), sum(now.lost.values())
    many = total > MANY_LOST * now.sent
    if before is None:
        usual = median([each.rows for each in series.windows.values()] or [now.sent])
        many |= total > max(SOME_LOST * now.sent, PART_OF_WINDOW * usual)
    elif not many:
        lost = {why: rows - before.lost.get(why, 0) for why, rows in lost.items()}
        lost["earlier"] = now.earlier - before.earlier
        total = sum(rows for rows in lost.values() if rows > 0)
        many = total > MANY_LOST * (total + max(now.fresh - before.fresh, 0))
    if many and total >= FEWEST_LOST:
        said = ", ".join(f"{rows:,} {_LOST[why]}" for why, rows in lost.items() if rows > 0)
        yield at_present(series)(
            "blind",
            LEFT_OUT,
            f"Many rows are in no window: {said}.",
            "Mend their times or ids in `monitor.data`.",
            worsening=total / max(now.sent, 1),
        )


def _unfinished(series: Series, intakes: Sequence[Intake]) -> Iterator[Cause]:
    """Find a file that has stayed half written. One that grows is still being worked on."""
    present = instant_in(series.arrivals.intake.at, "UTC", "as_of")
    for name, size in intakes[-1].unfinished.items():
        *_, first = takewhile(lambda each: each.unfinished.get(name) == size, intakes[::-1])  # noqa: B023
        if present - instant_in(first.at, "UTC", "as_of") >= LONGEST_WRITING:
            said = f"{name} has been incomplete since {first.at}, so later windows are held back."
            advice = "Write the file again, or remove it."
            yield at_present(series)("blind", FILE, said, advice, since=first.at[:10])
            return
