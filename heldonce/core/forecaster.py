"""A fitted forecaster, and the ways in which it forecasts. Stored models refer to these names."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from heldonce.core.arrays import Floats, Integers
from heldonce.core.model import Model
from heldonce.core.prediction import Prediction
from heldonce.core.series import Layout, Panel
from heldonce.core.tables.column import Column, read_columns
from heldonce.errors import DataError, counted


class Timeline:
    """The `history` up to an origin, and the `future` rows that are to be forecast from it."""

    def __init__(
        self, history: pd.DataFrame, future: pd.DataFrame, layout: Layout, clock: Column
    ) -> None:
        self.history, self.future, self.layout = history, future, layout
        keys = pd.concat([history[layout.keys], future[layout.keys]], ignore_index=True)
        series = pd.factorize(keys[layout.series])[0] if layout.series else np.zeros(len(keys), int)
        if (series < 0).any():
            raise DataError(f"`{layout.series}` is blank in some rows. Fill or remove them.")
        times = clock.plain().read(keys[layout.time])
        if layout.grid.dated:
            times = (times - pd.Timestamp(0)) / pd.Timedelta(1, "us")
        self.panel = panel = Panel(
            series, layout.grid.exact_ticks(times.to_numpy(float), clock.name)
        )
        if np.bincount(panel.places).max() > 1:
            raise DataError("A series has two rows for one time. Keep one of them.")
        self.known, self.asked = np.split(panel.places, [len(history)])
        last = np.full(len(panel.starts), -1)
        np.maximum.at(last, series[: len(history)], self.known)
        if unknown := int((last < 0).sum()):
            raise DataError(f"The history lacks {counted(unknown, 'series')} to forecast. Add it.")
        # How many steps each place lies after its series' last known value.
        self.ahead = np.arange(panel.size) - last[panel.owners]
        self.y = panel.spread(history[layout.target].to_numpy(float))
        if np.isnan(self.y[self.ahead <= 0]).any():
            self.y = panel.filled(self.y, layout.season)

    def column(self, name: str, places: Integers) -> pd.Series:
        """Return a known column at these places, and any other as it was one horizon earlier."""
        panel, values, season = self.panel, self.history[name], 1
        if name in self.layout.known:
            values, season = pd.concat([values, self.future[name]]), self.layout.season
        else:
            places = panel.earlier(places, self.layout.horizon)
        rows = panel.filled(panel.spread(np.arange(len(values), dtype=float)), season)
        return values.iloc[rows[places].astype(int)].reset_index(drop=True)

    def inputs(self, places: Integers, lags: tuple[int, ...], others: tuple[str, ...]) -> Any:
        """Return what a regressor gets for these places."""
        columns = {f"lag({n})": self.y[self.panel.earlier(places, n)] for n in lags}
        return pd.DataFrame(columns | {name: self.column(name, places) for name in others})


@dataclass(frozen=True)
class LastSeason:
    """Repeats the last value that is known for the same point of the season."""

    def forecast(self, timeline: Timeline) -> Floats:
        filled = timeline.panel.filled(timeline.y, timeline.layout.season)
        return np.asarray(filled[timeline.asked])


@dataclass(frozen=True, eq=False)
class Lagged:
    """One regressor for all series. A lag that falls after the origin is its own forecast."""

    regressor: Model
    lags: tuple[int, ...]
    others: tuple[str, ...]

    def forecast(self, timeline: Timeline) -> Floats:
        wanted, needed = np.flatnonzero(timeline.ahead > 0), max(self.lags, default=0)
        if (longest := timeline.panel.offsets[timeline.known].max() + 1) < needed:
            raise DataError(
                f"The history has {longest:,} steps, and the lags need {needed:,}. Add more."
            )
        inputs = timeline.inputs(wanted, (), self.others)
        # The steps of one round do not depend on each other, so they are predicted together.
        rounds = (timeline.ahead[wanted] - 1) // min(self.lags, default=timeline.panel.size)
        for at in pd.Series(rounds).groupby(rounds).indices.values():
            own = timeline.inputs(wanted[at], self.lags, ())
            if self.others:
                own = pd.concat([own, inputs.iloc[at].reset_index(drop=True)], axis=1)
            timeline.y[wanted[at]] = self.regressor.predict(own)
        return np.asarray(timeline.y[timeline.asked])


@dataclass(frozen=True, eq=False)
class Own:
    """The user's function of the history and the future, or object with `fit` and `predict`."""

    code: Any
    params: dict[str, Any]

    def forecast(self, timeline: Timeline) -> Floats:
        layout = timeline.layout
        order = np.argsort(timeline.asked)
        history = timeline.history.iloc[np.argsort(timeline.known)].reset_index(drop=True)
        # Its index goes on from the history's, so that no index of weekdays or hours matches it.
        future = timeline.future.iloc[order].set_axis(len(history) + np.arange(len(order)))
        if hasattr(self.code, "fit"):
            # A copy, so that nothing of one origin is left at another.
            (own := deepcopy(self.code)).fit(history)
            said = own.predict(future.copy())
        else:
            said = self.code(history, future.copy(), **deepcopy(self.params))
        if isinstance(said, pd.DataFrame) and set(layout.keys) <= set(said.columns):
            said = future[layout.keys].merge(said, "left", layout.keys, validate="one_to_one")
            said = said.drop(columns=future.columns, errors="ignore")
        elif isinstance(said, pd.Series | pd.DataFrame) and {*said.index} == {*future.index}:
            said = said.sort_index()
        values = np.asarray(said, float)
        if values.shape not in ((len(future),), (len(future), 1)):
            raise ValueError(
                f"it gave values of shape {values.shape} for {len(future):,} future rows. Return "
                f"one value a row, or a table with {' and '.join(layout.keys)} and one more column"
            )
        if blank := int((~np.isfinite(values)).sum()):
            raise ValueError(
                f"it gave no finite value for {blank:,} of {len(future):,} future rows"
            )
        return np.asarray(values.ravel()[np.argsort(order)])


class Forecaster(Model):
    """Takes a table of series, and forecasts the rows that follow each one's last known target."""

    @property
    def layout(self) -> Layout:
        assert self.rule.problem.layout is not None
        return self.rule.problem.layout

    @property
    def reach(self) -> float:
        """How many steps of a history without gaps it reads."""
        if isinstance(self.estimator, Own):
            return np.inf
        return max(self.layout.horizon, self.layout.season, *getattr(self.estimator, "lags", ()))

    def timeline(self, history: pd.DataFrame, future: pd.DataFrame) -> Timeline:
        """Read both tables. Of the future, only the keys and the known columns are kept."""
        columns, layout = {each.name: each for each in self.columns or ()}, self.layout
        ahead = [each for name, each in columns.items() if name in (*layout.keys, *layout.known)]
        tables = read_columns(history, [*columns.values()]), read_columns(future, ahead)
        return Timeline(*tables, layout, columns[layout.time])

    def forecast(self, history: pd.DataFrame, future: pd.DataFrame) -> Floats:
        """Return one value for each row of `future`."""
        timeline = self.timeline(history, future)
        if early := int((timeline.ahead[timeline.asked] <= 0).sum()):
            raise DataError(
                f"{counted(early, 'row')} to forecast lie before the last known value of their "
                "series. Remove them, since a gap needs no row."
            )
        return np.asarray(self.estimator.forecast(timeline))

    def prediction(self, frame: pd.DataFrame) -> Prediction:
        """The rows with a blank target are forecast, and those of the history stay blank."""
        target = [each for each in self.columns or () if each.name == self.layout.target]
        blank = read_columns(frame, target).iloc[:, 0].isna().to_numpy()
        if blank.all() or not blank.any():
            raise DataError(
                "Pass the history, and after it a row with a blank "
                f"`{self.layout.target}` for each step to forecast."
            )
        values = np.full(len(frame), np.nan)
        values[blank] = self.forecast(frame[~blank], frame[blank])
        return Prediction(values=values)
