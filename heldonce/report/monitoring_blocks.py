"""Monitored windows: the score over time, the drift, and a table of the windows."""

from collections.abc import Iterator, Sequence

from heldonce.errors import counted, listed
from heldonce.report.blocks import Badge, Block, Decision, Heading, Matrix, Notes, Table, Text
from heldonce.report.charts import Axis, Plot, Series, band
from heldonce.report.figures import figure
from heldonce.results.monitoring import Monitoring, Window

MOST_WINDOWS, MOST_IN_BRIEF, MOST_COLUMNS = 120, 24, 40


def page(result: Monitoring) -> Iterator[Block]:
    headline, tone = ("Alarm", "fail") if result.alarm else ("No alarm", "pass")
    yield Decision(headline, tone, result.conclusion or "")
    windows = result.windows[-MOST_WINDOWS:]
    yield from [_history(result, windows)] if windows else []
    yield Notes(result.notes)
    if (alarmed := result.alarm_window) and alarmed.drift:
        yield Heading("What differs most in the alarm's window")
        moved = sorted(alarmed.drift, key=lambda each: (each.flagged, each.effect or 0))[:-9:-1]
        rows = [
            [d.column, f"{d.effect:.2f}{' ●' * d.flagged}", d.detail]
            for d in moved
            if d.effect is not None
        ]
        yield Table("", ["Column", "Effect", "Against the holdout"], rows, words=(2,))
    yield Heading("Drift against the holdout")
    yield from _drift_map(windows)
    yield Heading("Windows" + f" (the last {len(windows)})" * (len(result.windows) > len(windows)))
    yield from [_window_table(result, windows)] if windows else []
    yield Text(f"Look {result.reference.look}, protocol {result.digests['protocol'][:12]}.", "soft")


def brief(result: Monitoring) -> Iterator[Block]:
    reference, new = result.reference, counted(result.new_windows, "new window")
    yield Heading(f"{result.name}: {new}, {result.updated_windows} updated")
    rows: list[list[str | Badge]] = [["holdout", f"{reference.rows:,}", "", figure(reference), ""]]
    for window in result.windows[-MOST_IN_BRIEF:]:
        said = figure(result.score_in(window, result.challenger)) or window.reason or ""
        moved, status = (
            listed((d.column for d in window.drifted), 3),
            Badge(window.status, window.status),
        )
        rows.append([str(window.start), f"{window.rows:,}", status, said, moved])
    scored = f"{reference.metric} of {reference.model}"
    yield Table("", ["window", "rows", "status", scored, "drifted"], rows)
    yield Notes(result.notes)
    yield Text("")
    yield Text(result.conclusion or "", "alarm" if result.alarm else "strong")


def _history(result: Monitoring, windows: Sequence[Window]) -> Plot:
    reference, held = result.reference, result.reference.estimate or 0
    across = Axis.of_labels("Window", [str(each.start) for each in windows], most=3)
    limit = held + result.tolerance * (-1 if reference.higher_is_better else 1)
    ends = (across.low, across.high)

    def points(model: str) -> list[tuple[int, float, float | None, float | None]]:
        found = ((at, result.score_in(each, model)) for at, each in enumerate(windows))
        return [(at, s.estimate, s.low, s.high) for at, s in found if s and s.estimate is not None]

    ours = points(result.challenger)
    series = [
        Series([(x, limit) for x in ends], "c1", "dashed", "tolerance"),
        Series([(x, held) for x in ends], "grey", "line", "holdout"),
        Series([each[:2] for each in points(result.baseline)], "grey", "dashed", result.baseline),
        band(
            [(x, low, high) for x, _, low, high in ours if low is not None and high is not None],
            "c0",
        ),
        Series([each[:2] for each in ours], "c0", "joined", result.challenger),
        Series(
            [each[:2] for each in ours if windows[each[0]].status == "degraded"], "fail", "marker"
        ),
    ]
    if reference.low is not None and reference.high is not None:
        series.insert(0, band([(x, reference.low, reference.high) for x in ends], "grey"))
    heights = [y for each in series for _, y in each.points]
    marks = (
        {"alarm": result.alarm.window, "likely onset": result.alarm.onset} if result.alarm else {}
    )
    for name, start in marks.items():
        for at in (at for at, each in enumerate(windows) if each.start == start):
            upright = [(at, min(heights)), (at, max(heights))]
            series.insert(0, Series(upright, "fail", "line" if name == "alarm" else "dashed", name))
    better = "higher" if reference.higher_is_better else "lower"
    reading = f"The bands are intervals. The holdout's result was {figure(reference)}."
    up = f"{reference.metric} ({better} is better)"
    return Plot.of(f"{reference.metric} by window", across, up, series, reading)


def _drift_map(windows: Sequence[Window]) -> Iterator[Block]:
    """Give each column a row, the most often flagged first."""
    rows: dict[str, list[tuple[str, float, bool]]] = {}
    for position, window in enumerate(windows):
        for each in window.drift:
            cells = rows.setdefault(each.column, [("\N{EN DASH}", 0.0, False)] * len(windows))
            if each.effect is not None:
                cells[position] = ("●" * each.flagged, 2.5 * each.effect, False)

    def weight(name: str) -> tuple[float, float]:
        return -sum(cell[0] == "●" for cell in rows[name]), -sum(cell[1] for cell in rows[name])

    if rows:
        yield Matrix(
            "",
            [str(each.start) for each in windows],
            [(name, rows[name]) for name in sorted(rows, key=weight)[:MOST_COLUMNS]],
            "The largest gap between the two distributions, from 0 (white) to 1 (dark). ● marks a "
            "gap that chance does not explain. Drift explains; it raises no alarm.",
        )


def _window_table(result: Monitoring, windows: Sequence[Window]) -> Table:
    rows: list[list[str | Badge]] = [
        [
            str(each.start),
            f"{each.labelled:,} of {each.rows:,}",
            Badge(each.status.replace("_", " "), each.status),
            figure(result.score_in(each, result.challenger)),
            figure(each.comparisons[0] if each.comparisons else None),
            (each.reason or "") + f" Revision {each.revision}." * (each.revision > 1),
        ]
        for each in windows
    ]
    head = ["Start", "Labelled", "Status", result.challenger, f"Gain over {result.baseline}", ""]
    return Table("", head, rows, words=(5,))
