"""Monitored windows: the feed, the score over time, the drift, and a table of the windows."""

from collections.abc import Iterator, Sequence

from heldonce.core.inference.judged import JUDGE
from heldonce.errors import counted, listed
from heldonce.report.answers import monitoring_answer
from heldonce.report.blocks import (
    Badge,
    Block,
    Heading,
    Location,
    Matrix,
    Notes,
    Table,
    Text,
)
from heldonce.report.charts import Axis, Plot, Series, band
from heldonce.report.wording.figures import figure, number
from heldonce.report.wording.incidents import (
    incident_lines,
    incident_table,
    moment,
    serving_text,
)
from heldonce.report.wording.monitoring import change_parts, dated, reference_name
from heldonce.report.wording.words import sentence
from heldonce.results.maintenance import Maintenance
from heldonce.results.monitoring import Monitoring, Window

MOST_WINDOWS, MOST_IN_BRIEF, MOST_IN_MAP, MOST_COLUMNS, MOST_FAULTS = 120, 24, 26, 40, 20
NOT_TESTED = "?"


def page(result: Monitoring) -> Iterator[Block]:
    yield monitoring_answer(result)
    yield from [Text(serving_text(result.serving), "soft")] if result.serving else []
    yield from incident_table(result.incidents)
    yield from _feed_table(result)
    windows = result.windows[-MOST_WINDOWS:]
    yield from (_history(result, windows, model) for model in result.watched[::-1] if windows)
    yield Heading("Windows" + f" (the last {len(windows)})" * (len(result.windows) > len(windows)))
    yield from [_window_table(result, windows[::-1])] if windows else []
    yield Notes(result.notes)
    worse = [each for each in result.standing if each.kind == "performance"]
    if worse and (alarmed := result.window_at(worse[0].opened)) and alarmed.drift:
        yield Heading("What differs most in the alarm's window")
        moved = sorted(alarmed.drift, key=lambda each: (each.flagged, each.effect or 0))[:-9:-1]
        rows = [
            [d.column, f"{d.effect:.2f}{' ●' * d.flagged}", d.detail]
            for d in moved
            if d.effect is not None
        ]
        head = ["Column", "Effect", f"Against the {reference_name(result)}"]
        yield Table("", head, rows, words=(2,))
    yield Heading(f"Drift against the {reference_name(result)}")
    yield from _drift_map(windows[: -MOST_IN_MAP - 1 : -1])
    origin = f"Look {result.reference.look}, protocol" if result.baseline else "Protocol"
    yield Text(f"{origin} {result.digests['protocol'][:12]}.", "soft")


def brief(result: Monitoring) -> Iterator[Block]:
    new, models = counted(result.new_windows, "new window"), result.watched
    yield Heading(f"{result.name}: {new}, {result.updated_windows} updated")
    yield from [Text(serving_text(result.serving))] if result.serving else []
    first = [reference_name(result), f"{result.reference.rows:,}", ""]
    rows: list[list[str | Badge]] = [[*first, *map(figure, result.references), ""]]
    for window in result.windows[-MOST_IN_BRIEF:]:
        said = [_score(result, window, each) for each in models]
        said[0] = said[0] or window.reason or ""
        status = Badge(window.status, window.status)
        rows.append([str(window.start), f"{window.rows:,}", status, *said, _columns(window)])
    scored = [f"{result.reference_of(each).metric} of {each}" for each in models]
    yield Table("", ["window", "rows", "status", *scored, "columns"], rows)
    yield Notes(result.notes)
    answer = monitoring_answer(result)
    yield from (Text(""), Text(answer.headline, answer.tone))
    yield Text(answer.conclusion, "alarm" if answer.objection else "strong")
    # An incident, or the step that `maintain` took, says what comes next.
    if answer.tone != "pass" and not result.standing and not isinstance(result, Maintenance):
        yield Text(f"Next: {answer.advice}")
    yield from incident_lines(result.incidents, said=result.conclusion or "")


def step(result: Maintenance) -> Iterator[Block]:
    yield Heading(f"Action: {result.action}")
    yield Text(result.step.message)
    yield from [Location("The look: ", result.look.report)] if result.look else []


def _score(result: Monitoring, window: Window, model: str) -> str:
    expected = window.estimate_of(model)
    estimated = f"estimated {figure(expected)}" if expected else ""
    return figure(result.score_in(window, model)) or estimated


def _status(window: Window) -> Badge:
    """A score from broken inputs does not make a window look well."""
    if window.status == "ok" and window.feed:
        return Badge("broken feed", "warned")
    return Badge(window.status.replace("_", " "), window.status)


def _columns(window: Window) -> str:
    """Say what is the matter with a window's columns. No test is never the same as no drift."""
    broken = dict.fromkeys(f"{each.column or ''} {each.kind}".strip() for each in window.feed)
    said = [f"FEED: {listed(broken, 3)}"] if broken else []
    said += [f"drifted: {listed((d.column for d in window.drifted), 3)}"] * bool(window.drifted)
    said += [f"{len(window.untested)} not tested"] * bool(window.untested)
    return "; ".join(said + [f"new version: {listed(window.versions[:1])}"] * window.new_version)


def _feed_table(result: Monitoring) -> Iterator[Block]:
    faults = sorted(result.feed, key=lambda each: (each.until is None, each.since), reverse=True)
    rows: list[list[str | Badge]] = [
        [
            moment(each.since),
            Badge("still broken", "failed")
            if each.until is None
            else f"until {moment(each.until)}",
            str(each.windows),
            each.message,
        ]
        for each in faults[:MOST_FAULTS]
    ]
    if rows:
        reading = "These need no labels. Each compares a window with every healthy one before it."
        cut = f" Shown: {len(rows)} of {len(faults)}." * (len(faults) > len(rows))
        yield Table("The feed", ["Since", "State", "Windows", ""], rows, reading + cut, words=(3,))


def _history(result: Monitoring, windows: Sequence[Window], model: str) -> Plot:
    reference, name = result.reference_of(model), reference_name(result)
    across, held = (
        Axis.of_labels("Window", [str(w.start) for w in windows], 3),
        reference.estimate or 0,
    )
    limit = held + result.tolerance * (-1 if reference.higher_is_better else 1)
    ends = (across.low, across.high)

    def points(of: str) -> list[tuple[int, float, float | None, float | None]]:
        found = ((at, result.score_in(each, of)) for at, each in enumerate(windows))
        return [(at, s.estimate, s.low, s.high) for at, s in found if s and s.estimate is not None]

    ours = points(model)
    expected = [(at, e.estimate) for at, w in enumerate(windows) if (e := w.estimate_of(model))]
    series = [
        Series([(x, limit) for x in ends], "c1", "dashed", "tolerance"),
        Series([(x, held) for x in ends], "grey", "line", name),
        band([(x, lo, hi) for x, _, lo, hi in ours if lo is not None and hi is not None], "c0"),
        Series([each[:2] for each in ours], "c0", "joined", model),
        Series([e[:2] for e in ours if model in windows[e[0]].degraded], "fail", "marker"),
    ]
    if expected:
        series.insert(2, Series(expected, "c2", "dashed", "estimated without labels"))
    if (other := result.baseline) and other not in result.watched:
        series.insert(2, Series([each[:2] for each in points(other)], "grey", "dashed", other))
    if reference.low is not None and reference.high is not None:
        series.insert(0, band([(x, reference.low, reference.high) for x in ends], "grey"))
    heights = [y for each in series for _, y in each.points]
    marks = [("new version", w.start, "c3", "dashed") for w in windows if w.new_version]
    for alarm in (a for a in result.incidents if (a.kind, a.model) == ("performance", model)):
        marks += [
            ("alarm", alarm.opened, "fail", "line"),
            ("likely onset", alarm.since, "fail", "dashed"),
        ]
    for label, start, colour, style in marks:
        named = None if any(each.name == label for each in series) else label
        for at in (at for at, each in enumerate(windows) if each.start == start):
            series.insert(0, Series([(at, min(heights)), (at, max(heights))], colour, style, named))
    better = "higher" if reference.higher_is_better else "lower"
    reading = f"The bands are intervals. The {name}'s result was {figure(reference)}."
    up = f"{reference.metric} ({better} is better)"
    if model == JUDGE:
        series.insert(0, Series([(x, 2 * held - limit) for x in ends], "c1", "dashed"))
        up = "its score less the humans'"
    return Plot.of(f"{reference.metric} of {model}, by window", across, up, series, reading)


def _drift_map(windows: Sequence[Window]) -> Iterator[Block]:
    """Give each column a row, the most often flagged first."""
    rows: dict[str, list[tuple[str, float, bool]]] = {}
    for position, window in enumerate(windows):
        for each in window.drift:
            cells = rows.setdefault(each.column, [(NOT_TESTED, 0.0, False)] * len(windows))
            mark = "●" * each.flagged if each.tested else NOT_TESTED
            cells[position] = (mark, 2.5 * (each.effect or 0), False)

    def weight(name: str) -> tuple[float, float]:
        return -sum(cell[0] == "●" for cell in rows[name]), -sum(cell[1] for cell in rows[name])

    if rows:
        yield Matrix(
            "",
            [str(each.start) for each in windows],
            [(name, rows[name]) for name in sorted(rows, key=weight)[:MOST_COLUMNS]],
            "The latest window is first. The shade is the largest gap between the two "
            f"distributions. ● marks a gap that chance does not explain, and {NOT_TESTED} a column "
            "that was not tested. Drift explains; it raises no alarm.",
        )


def _window_table(result: Monitoring, windows: Sequence[Window]) -> Table:
    model, rows = result.in_service, []
    for each in windows:
        parts = change_parts(result, each, model)
        remarks = [each.reason, _columns(each), f"revision {each.revision}" * (each.revision > 1)]
        cells: dict[str, str | Badge] = {
            "Start": f"{each.start}{dated(each)}",
            "Status": _status(each),
            "Labelled": f"{each.labelled:,} of {each.rows:,}",
            **{f"{name} ": figure(result.score_in(each, name)) for name in result.watched[::-1]},
            "Estimated": figure(each.estimated),
            "Change: mix, rest": ", ".join(number(p, result.reference.estimate) for p in parts)
            if parts
            else "",
            f"Gain over {result.baseline}": figure(next(iter(each.comparisons), None)),
            "": " ".join(map(sentence, filter(None, remarks))),
        }
        rows.append(cells)
    head = [name for name in rows[0] if not name or any(each[name] for each in rows)]
    reading = "The latest window is first."
    if "Change: mix, rest" in head:
        reading += (
            " A change has two parts: what the mix of cases explains, which the estimate shows, "
            "and the rest, which only labels show."
        )
    table = [[each[name] for name in head] for each in rows]
    return Table("", [name.strip() for name in head], table, reading, words=(len(head) - 1,))
