"""A ready-made backtest: a row for each series, origin and time, as Nixtla's libraries write it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from heldonce.comparing.columns import Columns
from heldonce.comparing.settings import Settings
from heldonce.core.arrays import Floats, Integers
from heldonce.core.metrics.forecasts import SCALED
from heldonce.core.problem import Problem
from heldonce.core.ready_made import distinct_values, numbers, which_rows
from heldonce.core.sample import STEP_AHEAD, Sample
from heldonce.core.series import Grid, Layout, Panel
from heldonce.core.splitting.origins import axes_of
from heldonce.core.tables.columns import as_text
from heldonce.core.tables.times import as_numbers, parse_times
from heldonce.errors import DataError, SettingError, counted, listed, nearest
from heldonce.protocols.schema import NAIVE, MetricSpec

# `M-lo-80` and `M-hi-80` bound the 80% interval of the model `M`.
_BOUND = re.compile(r"(.+)-(lo|hi)-(\d+(?:\.\d+)?)")


def quantile_of(column: object) -> tuple[str, float] | None:
    """Return the model and the quantile that a column's name stands for, if it does."""
    if not (found := _BOUND.fullmatch(str(column))):
        return None
    side = 1 if found[2] == "hi" else -1
    return found[1], round(0.5 + side * float(found[3]) / 200, 9)


def with_quantiles(name: str, columns: Iterable[str]) -> list[str]:
    """Name a model's column, and those of its quantiles."""
    return [name, *(each for each in columns if (quantile_of(each) or [None])[0] == name)]


@dataclass(frozen=True, eq=False)
class _Rows:
    """Rows of the backtest or of the history. `series` number the backtest's."""

    series: Integers
    times: Floats
    y: Floats


@dataclass(frozen=True, eq=False)
class Backtest:
    """`sample` has the rows' places in time, and `quantiles` a column for each of its levels."""

    columns: Columns
    settings: Settings
    sample: Sample
    quantiles: dict[str, Floats]
    notes: list[str]

    def placed(self, sample: Sample) -> Sample:
        names = ("problem", "series", "series_names", "ticks", "steps", "scales")
        return replace(sample, **{name: getattr(self.sample, name) for name in names})


def read_backtest(columns: Columns, settings: Settings, *, add_naive: bool) -> Backtest:
    _require_roles(columns, settings)
    assert columns.time is not None and columns.origin is not None and columns.target is not None
    name = None if columns.series is None else str(columns.series.name)
    series, names = np.zeros(len(columns.time), int), pd.Index([""])
    if columns.series is not None:
        series, names = distinct_values(columns.series, "series")
    times, dated = _times(columns.time, settings, None)
    origins = _times(columns.origin, settings, dated)[0]
    y = numbers(f"The target `{columns.target.name}`", columns.target.to_frame())[:, 0]
    own, season = _Rows(series, times, y), settings.season or 1
    past = None if columns.history is None else _history(columns, settings, names, dated)
    both = own if past is None else _Rows(*map(np.append, vars(past).values(), vars(own).values()))
    if pd.Series(both.times).groupby(both.series).nunique().max() > 1:
        grid = Grid.of(both.times, both.series, dated=dated, season=season)
    else:
        grid = Grid.of(np.r_[times, origins], np.r_[series, series], dated=dated)
    ticks = grid.exact_ticks(times, str(columns.time.name))
    steps = ticks - grid.ticks(origins)
    _require_forecasts(columns, series, ticks, steps, y)
    layout = Layout(
        grid, str(columns.target.name), str(columns.time.name), name, int(steps.max()), season
    )
    sample = Sample(
        Problem(kind="forecast", layout=layout),
        y,
        series=series,
        series_names=tuple(map(str, names)),
        ticks=ticks,
        steps=steps,
    )
    models, notes = dict(columns.models), list[str]()
    if past is not None:
        earlier = grid.exact_ticks(past.times, layout.time)
        panel = Panel(past.series, earlier)
        if np.bincount(panel.places).max() > 1:
            raise DataError("The history has two rows for one series and time. Keep one of them.")
        _require_same_values(
            pd.Series(past.y, pd.MultiIndex.from_arrays([past.series, earlier])), sample
        )
        sample = replace(sample, scales=panel.scales(past.y, season, series, sample.origins))
        if add_naive:
            models = {
                NAIVE: pd.DataFrame(_last_season(both, past, sample), columns.target.index)
            } | models
            notes.append(f"`naive` repeats the last known season, of {counted(season, 'step')}.")
    return _split_quantiles(Backtest(replace(columns, models=models), settings, sample, {}, notes))


def _require_roles(columns: Columns, settings: Settings) -> None:
    for key, given in (("time", columns.time), ("target", columns.target)):
        if given is None:
            raise SettingError(key, "is required with an `origin`. Add it.")
    if columns.groups or columns.pair or columns.sites is not None or columns.event is not None:
        raise SettingError("origin", "takes no groups, pairs, sites or event. Name the `series`.")
    if (columns.history is None) != (settings.season is None):
        raise SettingError(
            "history", "goes with `season`, the steps after which a series repeats (1 for never)."
        )
    if STEP_AHEAD in columns.slices:
        raise SettingError("slices", "`step` is given anyway, as the distance from the origin.")
    for each in _metrics(settings) if columns.history is None else ():
        if str(each.name).lower() in SCALED:
            raise SettingError(
                "history",
                f"is required for `{each.name}`, which scales errors by each series' past. Give "
                "the table that the models were fitted on, and its `season`.",
            )


def _metrics(settings: Settings) -> list[MetricSpec]:
    return [settings.metric, *settings.also, *(each.metric for each in settings.guardrails)]


def _times(column: pd.Series, settings: Settings, dated: bool | None) -> tuple[Floats, bool]:
    """Return times as numbers, and whether they are dates, as the others must then be."""
    parsed = parse_times(column, settings.time_format)
    if parsed.isna().any():
        raise DataError(
            f"`{column.name}` is blank in {which_rows(column, parsed.isna())}. Fill them."
        )
    if dated not in (None, parsed.dtype.kind == "M"):
        raise DataError(
            f"Of the times, the origins and the history, only some are dates (see "
            f"`{column.name}`). Write them alike."
        )
    return as_numbers(parsed), parsed.dtype.kind == "M"


def _history(columns: Columns, settings: Settings, names: pd.Index, dated: bool) -> _Rows:
    table, roles = columns.history, (columns.series, columns.time, columns.target)
    if not isinstance(table, pd.DataFrame):
        raise SettingError("history", "should be a DataFrame with the series, time and target.")
    key, time, target = (None if each is None else each.name for each in roles)
    for name in (each for each in (key, time, target) if each is not None and each not in table):
        raise SettingError("history", f"has no column `{name}`. {nearest(name, table.columns)}")
    table = table[table[target].notna()]
    series = np.zeros(len(table), int)
    if key is not None:
        codes, distinct = distinct_values(table[key], "series")
        ours, theirs = (pd.Index(as_text(pd.Series(each))) for each in (names, distinct))
        series = ours.get_indexer(theirs)[codes]
    if len(lacking := names[np.bincount(series + 1, minlength=len(names) + 1)[1:] == 0]):
        raise DataError(
            f"The history lacks {counted(len(lacking), 'series')} ({listed(lacking)}). Add them."
        )
    table = table[series >= 0]
    y = numbers(f"The history's `{target}`", table[[target]])[:, 0]
    return _Rows(series[series >= 0], _times(table[time], settings, dated)[0], y)


def _require_forecasts(
    columns: Columns, series: Integers, ticks: Integers, steps: Integers, y: Floats
) -> None:
    assert columns.time is not None and columns.origin is not None
    if (steps < 1).any():
        raise DataError(
            f"`{columns.time.name}` is not after `{columns.origin.name}` in "
            f"{which_rows(columns.time, steps < 1)}. An origin is the last time whose value was "
            "known. Correct it, or remove the rows that are no forecasts."
        )
    keys = pd.DataFrame({"series": series, "tick": ticks, "step": steps})
    if (repeated := keys.duplicated().to_numpy()).any():
        way = (
            "Name the `series`, if there are several, or else keep"
            if columns.series is None
            else "Keep"
        )
        raise DataError(
            f"A series, origin and time recur in {which_rows(columns.time, repeated)}. {way} one "
            "row for each. An hour that summer time repeats needs its offset, or UTC."
        )
    first = pd.Series(y).groupby([series, ticks]).transform("first").to_numpy()
    if (differs := ~np.isclose(first, y, rtol=1e-6, atol=0)).any():
        raise DataError(
            f"The target of one series and time differs between origins, in "
            f"{which_rows(columns.time, differs)}. Make them agree."
        )


def _require_same_values(history: pd.Series, sample: Sample) -> None:
    theirs = history.reindex(pd.MultiIndex.from_arrays([sample.series, sample.ticks])).to_numpy()
    if differing := int((~np.isclose(theirs, sample.y, rtol=1e-4) & ~np.isnan(theirs)).sum()):
        raise DataError(
            f"The history and the backtest disagree on the target in {counted(differing, 'row')}. "
            "Give both in the same units and the same time zone."
        )


def _last_season(known: _Rows, past: _Rows, sample: Sample) -> Floats:
    layout, series, ticks = axes_of(sample)
    panel, season = Panel(known.series, layout.grid.ticks(known.times)), layout.season
    if (sample.origins < panel.first[series]).any():
        raise DataError("The history of some series begins after an origin. Give earlier rows.")
    values, back = panel.spread(known.y), -(-np.asarray(sample.steps) // season) * season
    places = panel.starts[series] + np.maximum(ticks - back - panel.first[series], 0)
    ends = pd.Series(layout.grid.ticks(past.times)).groupby(past.series).max().to_numpy()
    if (np.isnan(values[places]) & (ticks - back > ends[series] + season)).any():
        raise DataError(
            "The history ends before some origins, so `naive` lacks their last season. Give it up "
            "to the last origin."
        )
    return np.asarray(panel.filled(values, season)[places])


def _split_quantiles(found: Backtest) -> Backtest:
    """Take each model's quantiles from among its columns, and score the levels that all have."""
    columns, settings = found.columns, found.settings
    points, own = {}, {}
    for name, table in columns.models.items():
        # One column alone is the forecast, whatever its name.
        named = {each: quantile_of(each) for each in table if table.shape[1] > 1}
        own[name] = {level[1]: table[each] for each, level in named.items() if level}
        points[name] = table.drop(columns=[each for each, level in named.items() if level])
    levels = sorted(set.intersection(*map(set, own.values())))
    for each in _metrics(settings):
        if (
            each.quantile not in (None, 0.5)
            and any(own.values())
            and round(each.quantile or 0, 9) not in levels
        ):
            raise SettingError(
                "metric",
                f"not every model has the quantile {each.quantile:g}. They share "
                f"{listed(levels, 20) or 'none'}.",
            )
    found = replace(found, columns=replace(columns, models=points))
    widths = [round(1 - 2 * low, 9) for low in levels if low < 0.5 and round(1 - low, 9) in levels]
    if not widths:
        return found
    asked = {each.level for each in _metrics(settings) if each.level}
    if len(asked) > 1 or not asked <= set(widths):
        raise SettingError("metric", f"`interval_score` takes one `level` of {listed(widths, 20)}.")
    level = min(asked or widths[:1])
    ends = [round(0.5 + side * level / 2, 9) for side in (-1, 1)]
    bounds = {name: pd.concat([each[end] for end in ends], axis=1) for name, each in own.items()}
    quantiles = {
        name: numbers(f"A quantile of `{name}`", pd.concat([each[at] for at in levels], axis=1))
        for name, each in own.items()
    }
    more = [MetricSpec(name=name) for name in ("mean_pinball", "interval_coverage")]
    more.append(MetricSpec(name="interval_score", level=level))
    return Backtest(
        replace(found.columns, bounds=bounds | columns.bounds),
        settings.model_copy(update={"also": (*settings.also, *more)}),
        replace(found.sample, problem=replace(found.sample.problem, levels=tuple(levels))),
        quantiles,
        [*found.notes, f"The models' {level:.0%} intervals are the ones that are scored."],
    )
