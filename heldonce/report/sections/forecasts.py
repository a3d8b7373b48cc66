"""Forecasts over what happened, and their scores by step and by series."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from heldonce.core.inference.comparison import Score
from heldonce.core.sample import STEP_AHEAD
from heldonce.core.views.records import Drawings, Track
from heldonce.errors import counted
from heldonce.report.blocks import Block, Heading, Table, Text
from heldonce.report.charts import Axis, Plot, Series
from heldonce.report.wording import words
from heldonce.report.wording.figures import figure
from heldonce.results.evaluation import Evaluation

MOST_STEPS, MOST_SERIES = 6, 5


def of_forecast(result: Evaluation, row: Score) -> bool:
    """Tell whether a score is that of one step or one series."""
    own = (STEP_AHEAD, result.forecast.series_column) if result.forecast else ()
    return any(name in own for name in row.slice or ())


def _scores(result: Evaluation, column: str | None) -> dict[str, dict[object, Score]]:
    """Return the deciding metric of the two leading models, by a column's value."""
    scored = {"evaluate": "holdout", "develop": "development"}.get(result.kind, "all")
    models = [each.model for each in result.ranks[:2]] or filter(None, result.pair)
    found: dict[str, dict[object, Score]] = {name: {} for name in models}
    for row in result.scores:
        wanted = (row.set, row.metric) == (scored, result.metrics[0].name) and row.model in found
        if wanted and column and row.slice and column in row.slice and row.estimate is not None:
            found[row.model][row.slice[column]] = row
    return found if all(found.values()) else {}


def _step_table(result: Evaluation, title: str = "") -> Iterator[Block]:
    if by_step := _scores(result, STEP_AHEAD):
        steps = list(next(iter(by_step.values())))
        some = np.unique(np.linspace(0, len(steps) - 1, MOST_STEPS).round().astype(int))
        rows = [
            [str(steps[at]), *(figure(each.get(steps[at])) for each in by_step.values())]
            for at in some
        ]
        yield Table(title, ["Step", *by_step], rows)


def _series_blocks(result: Evaluation, *, table: bool) -> Iterator[Block]:
    assert result.forecast is not None
    if len(by_series := _scores(result, result.forecast.series_column)) < 2:
        return
    (new, ours), (old, theirs) = by_series.items()
    sign = 1 if result.metrics[0].higher_is_better else -1
    gains = {
        name: sign * ((row.estimate or 0) - (theirs[name].estimate or 0))
        for name, row in ours.items()
        if name in theirs
    }
    better = sum(each > 0 for each in gains.values())
    said = f"`{new}` does better than `{old}` on {better:,} of {counted(len(gains), 'series')}."
    if not table:
        yield Text(f"  {said}")
        return
    worst = sorted(gains, key=gains.__getitem__)[:MOST_SERIES]
    rows = [[words.short(name), figure(ours[name]), figure(theirs[name])] for name in worst]
    title = f"The series on which {words.short(new)} gains least"
    yield Table(title, ["Series", new, old], rows, said + words.first_of(worst, [*gains], "series"))


def forecast_brief(result: Evaluation) -> Iterator[Block]:
    if result.forecast and (table := list(_step_table(result))):
        yield Heading(f"By steps ahead: {result.metrics[0].name}")
        yield from table
        yield from _series_blocks(result, table=False)


def forecast_blocks(result: Evaluation, drawings: Drawings) -> Iterator[Block]:
    if not (facts := result.forecast):
        return
    yield Text(
        f"{counted(facts.series, 'series')}, forecast up to {counted(facts.horizon, 'step')} of "
        f"{facts.step} ahead from {counted(facts.origins, 'origin')}. An origin is the last time "
        "whose value a forecast may use.",
        "soft",
    )
    yield from (_track(track) for each in drawings.models for track in each.tracks)
    if facts.horizon > 1 and (by_step := _scores(result, STEP_AHEAD)):
        lines = [
            Series(
                [(int(str(n)), e.estimate or 0) for n, e in each.items()], f"c{at}", "line", name
            )
            for at, (name, each) in enumerate(by_step.items())
        ]
        metric = words.directed(result, result.metrics[0].name)
        reading = "Where origins fall at the same time of day or week, so does each step."
        yield Plot.of("By distance from the origin", "Step", metric, lines, reading)
        yield from _step_table(result, f"{metric}, at some steps")
    yield from _series_blocks(result, table=True)


def _track(track: Track) -> Plot:
    lines = [Series(list(enumerate(track.actual)), "grey", "line", "what happened")]
    spans = list(pairwise([0, *track.breaks, len(track.actual)]))
    if len(spans) > len(track.actual) / 2:
        spans = [(0, len(track.actual))]  # single steps would leave nothing to join
    for at, (name, values) in enumerate(track.forecasts.items()):
        points, style = list(enumerate(values)), "dashed" if at else "line"
        lines += [Series(points[a:b], f"c{at}", style, None if a else name) for a, b in spans]
    first = words.short(next(iter(track.forecasts)))
    title = f"Forecasts of {words.short(track.series)}" if track.series else "The latest forecasts"
    reading = "Each stretch is the forecast from one origin."
    if track.standing:
        article = "a" if track.standing == "typical" else "the"
        reading += f" This is {article} {track.standing} series for {first}."
    return Plot.of(title, Axis.of_labels("Time", track.times, 2), "Value", lines, reading)
