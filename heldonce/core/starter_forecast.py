"""The text of a starter protocol for forecasts, from the spacing of a table's times."""

from typing import Any

import numpy as np
import pandas as pd

from heldonce.core.series import DAY, MONTH, Grid
from heldonce.core.series_rows import series_in
from heldonce.core.starter import quoted
from heldonce.core.tables.times import as_numbers
from heldonce.errors import DataError

MOST_ORIGINS = 12
_TEXT = """\
# Run `heldonce check`, then `heldonce develop` as often as you like, then `heldonce evaluate`.
version: 1
data: {data}
task: forecast
target: {target}
columns: {columns}
forecast:
  horizon: {horizon}  # in steps of {step}
  season: {season}  # the steps after which the series repeat, or 1 if they never do
  known: []  # columns that are known ahead; any other is seen only up to the origin
split: {{holdout: {{origins: {origins}}}}}  # scored once, with a new fit at each
cv: {{outer: {outer}}}  # the earlier origins that rank the candidates
metric: mase  # lets small and large series count the same
also: [mae, bias]
candidates:
  linear: {{estimator: sklearn.linear_model.Ridge, lags: {lags}}}
  boosted:
    estimator: sklearn.ensemble.HistGradientBoostingRegressor
    params: {{early_stopping: false}}
    lags: {lags}
  # own: {{forecaster: mymodule.forecast}}  # a function of (history, future)
compare:
  baseline: naive  # repeats the last season
  margin: 0  # the smallest gain that is worth a change, in the metric's units
"""


def starter_forecast(
    table: pd.DataFrame,
    data: dict[str, Any],
    target: str,
    roles: dict[str, str | None],
    horizon: int,
) -> tuple[str, list[str]]:
    """Return the text, and what was assumed. `roles` holds the keys of `columns`."""
    column = table[roles["time"]]
    times, series = as_numbers(column), series_in(table, roles["series"])[0]
    if not np.isfinite(times).all():
        raise DataError(f"`{column.name}` is blank in some rows. Fill or remove them.")
    grid = Grid.of(times, series, dated=column.dtype.kind == "M")
    steps = int(np.ptp(grid.exact_ticks(times, str(column.name)))) + 1
    cycles = [each for each in _cycles(grid) if 1 < each <= steps / 4]
    season = cycles[0] if cycles else 1
    lags = sorted({1, 2, season, 2 * season, *cycles})
    room = (steps - 2 * max(lags)) // horizon
    origins = int(np.clip(room // 3, 1, MOST_ORIGINS))
    text = _TEXT.format(
        data=quoted(data["path"] if len(data) == 1 else data),
        target=quoted(target),
        columns=quoted({role: name for role, name in roles.items() if name}),
        horizon=horizon,
        step=grid.step,
        season=season,
        origins=origins,
        outer=int(np.clip(room // 3, 2, 5)),
        lags=lags,
    )
    said = f"A step is {grid.step}, and a season is taken as {season} of them."
    return text, [said + " Correct `forecast.season` and the `lags` if that is wrong."]


def _cycles(grid: Grid) -> list[int]:
    """Return the steps of a day, a week and a year, where those are whole, the shortest first."""
    if grid.open_days:
        return [len(grid.open_days)]
    lengths = np.array([DAY, 7 * DAY, 364 * DAY, 12 * MONTH] if grid.dated else []) / grid.size
    return [round(each) for each in lengths if abs(each - round(each)) < 1e-6 and each <= 400]
