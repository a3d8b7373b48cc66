"""A table's rows as series: their grid, their faults, and the scales of a log's errors."""

from dataclasses import replace

import numpy as np
import pandas as pd

from heldonce.core.arrays import Floats, Integers
from heldonce.core.ready_made import distinct_values
from heldonce.core.sample import Sample
from heldonce.core.series import HOUR, Grid, Layout, Panel
from heldonce.core.splitting.origins import axes_of
from heldonce.core.tables.times import as_numbers
from heldonce.errors import DataError, SettingError, counted
from heldonce.protocols.schema import Spec

# Where this share of numbered series ends early, they are taken to count their own time.
OWN_CLOCKS = 0.25


def series_in(frame: pd.DataFrame, column: str | None) -> tuple[Integers, tuple[str, ...]]:
    """Number each row's series, and name them. Without a column there is one, with no name."""
    if column is None:
        return np.zeros(len(frame), int), ("",)
    codes, names = distinct_values(frame[column], "series")
    return codes, tuple(map(str, names))


def layout_of(spec: Spec, frame: pd.DataFrame) -> Layout:
    declared, time, name = spec.forecast, str(spec.columns.time), spec.columns.series
    assert declared is not None
    times, series = as_numbers(frame[time]), series_in(frame, name)[0]
    if blank := int((~np.isfinite(times)).sum()):
        raise DataError(f"`{time}` is blank in {counted(blank, 'row')}. Fill or remove them.")
    dated = frame[time].dtype.kind == "M"
    spans = pd.Series(times).groupby(series).agg(["min", "max"])
    own_clocks = spans["min"].nunique() == 1 and np.mean(spans["max"] < times.max()) >= OWN_CLOCKS
    by_ends = declared.align == "ends" or bool(not declared.align and not dated and own_clocks)
    if by_ends and spec.monitor:
        raise SettingError(
            "forecast.align",
            "must be `calendar` for `monitor`, which needs one clock for all series. Declare that "
            "if they share one.",
        )
    grid = Grid.of(times, series, dated=dated, season=declared.season)
    lengths = declared.horizon, declared.season, declared.every or declared.horizon
    return Layout(grid, spec.target, time, name, *lengths, declared.known, by_ends)


def on_grid(sample: Sample, frame: pd.DataFrame, *, is_log: bool) -> Sample:
    """Give each row its series and its step. A log may forecast a step more than once."""
    layout, times = sample.problem.layout, sample.times
    assert layout is not None and times is not None
    (series, names), ticks = (
        series_in(frame, layout.series),
        layout.grid.exact_ticks(times, layout.time),
    )
    if layout.by_ends:
        behind = ticks.max() - pd.Series(ticks).groupby(series).transform("max").to_numpy()
        ticks, times = ticks + behind, times + behind * layout.grid.size
    sample = replace(sample, times=times, series=series, series_names=names, ticks=ticks)
    places = Panel(series, ticks).places
    if is_log:
        return replace(sample, scales=final_scales(sample)[series])
    if (repeated := np.bincount(places)[places] > 1).any():
        raise DataError(_repeats(layout, as_numbers(frame[layout.time]), repeated))
    return sample


def _repeats(layout: Layout, times: Floats, repeated: Integers) -> str:
    stamps, grid = np.unique(times[repeated]), layout.grid
    way = "Sum or remove the repeats."
    if grid.dated and grid.size <= HOUR:
        when = pd.to_datetime(stamps, unit="us")
        if (when.month.isin([3, 4, 10, 11]) & (when.day_of_week == 6) & (when.hour <= 3)).all():
            way = (
                "That is when summer time ends, and clocks show an hour twice. Write the times in "
                "UTC, or with their offsets, such as 2025-10-26T02:00+01:00."
            )
    if repeated.mean() > 0.5:
        way = (
            "If the table holds several series, name their column as `columns.series`. If the "
            "time is only a date, add the hour to it."
        )
    return (
        f"{counted(int(repeated.sum()), 'row')} share their `{layout.time}` with another row of "
        f"the same series, first at {grid.shown(stamps[0])}. {way}"
    )


def final_scales(sample: Sample) -> Floats:
    """Return the scales of each series' errors, from all its rows."""
    layout, series, ticks = axes_of(sample)
    every = np.arange(series.max() + 1)
    return Panel(series, ticks).scales(
        sample.y, layout.season, every, np.full(len(every), ticks.max())
    )


def scaled_like(sample: Sample, frame: pd.DataFrame, reference: Sample) -> Sample:
    """Give later rows the scales that their series had in the reference, if it has them."""
    layout = axes_of(reference)[0]
    series, names = series_in(frame, layout.series)
    scales = pd.DataFrame(final_scales(reference), list(reference.series_names)).reindex(names)
    return replace(sample, series=series, series_names=names, scales=scales.to_numpy()[series])
