"""Fitting forecasters, and asking them from each origin. They are handed nothing later."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from heldonce.core.arrays import Floats, Integers
from heldonce.core.fitting.recipes import Recipe, blamed
from heldonce.core.fitting.workbench import Rows, Workbench
from heldonce.core.forecaster import Forecaster, Lagged, Own
from heldonce.core.model import DecisionRule, Model
from heldonce.core.prediction import Form, Prediction
from heldonce.core.problem import Problem
from heldonce.core.sample import Sample
from heldonce.core.series import Panel
from heldonce.core.splitting.origins import axes_of
from heldonce.core.tables.column import Column
from heldonce.errors import SettingError


@dataclass(frozen=True, eq=False)
class OwnRecipe(Recipe):
    """The user's forecaster: a function of the history and the future, or a maker of objects."""

    def build(self, setting: dict[str, Any], seed: int) -> Own:
        params, made = self.candidate.params | setting, self.maker
        with blamed(self.name, "building the forecaster"):
            if inspect.isclass(made) or not hasattr(made, "fit"):
                signature = inspect.signature(made)
                required = (n for n, e in signature.parameters.items() if e.default is e.empty)
                if not inspect.isclass(made) and len(set(required) - {*params, "kwargs"}) >= 2:
                    signature.bind(None, None, **params)
                    return Own(made, params)
                made = made(**params)
            elif params:
                raise ValueError("an object takes no `params` or `search`. Give its class")
            if not (hasattr(made, "fit") and hasattr(made, "predict")):
                raise ValueError(
                    "it must be a function of `(history, future)`, or make an object with "
                    "`fit(history)` and `predict(future)`"
                )
        return Own(made, {})

    def own_forms(self, problem: Problem) -> set[Form]:
        return {"values"}


def forecasts(
    model: Model, frame: pd.DataFrame, whole: Sample, rows: Integers, origins: Integers
) -> Prediction:
    """Forecast each of a frame's `rows` from the rows up to its origin. `whole` is the frame's."""
    assert isinstance(model, Forecaster)
    _, series, ticks = axes_of(whole)
    # A gap is filled from ever earlier rows, so only without gaps can those be left out.
    reach = model.reach if Panel(series, ticks).size == len(ticks) else np.inf
    values: Floats = np.empty(len(rows))
    for origin in np.unique(origins):
        own, past = origins == origin, (ticks <= origin) & (ticks > origin - reach)
        values[own] = model.forecast(frame[past], frame.iloc[rows[own]])
    return Prediction(values=values)


class SeriesRows(Rows):
    """The rows of series to train on, and later ones to forecast."""

    def __init__(self, bench: Workbench, train: Integers, validation: Integers, seed: int) -> None:
        super().__init__(bench, train, validation, seed)
        self._lagged: dict[str, Rows] = {}

    def families(self, recipe: Recipe) -> list[list[tuple[int, int | None]]]:
        """Each size of an ensemble feeds its own forecasts back, so none shares a fit."""
        return [[(position, None)] for position in range(len(recipe.settings))]

    def fit(self, recipe: Recipe, setting: dict[str, Any]) -> Model:
        own, layout = self.bench.columns, axes_of(self.sample)[0]
        roles = (*layout.keys, layout.target)
        others = tuple(name for name in recipe.features if name not in roles)
        # The keys, and all that the user's forecaster gets, stay as they were given.
        as_given = [replace(own[name], written=()) for name in recipe.features]
        model = Forecaster(
            recipe.features, None, None, DecisionRule(self.sample.problem), tuple(as_given)
        )
        if isinstance(recipe, OwnRecipe):
            model.estimator = recipe.build(setting, self.seed)
            return model
        if recipe.name not in self._lagged:
            self._lagged = {recipe.name: self._with_lags(recipe, model, others)}
        rows = self._lagged[recipe.name]
        regressor = rows.fit(replace(recipe, features=tuple(rows.bench.frame)), setting)
        model.estimator = Lagged(regressor, recipe.candidate.lags, others)
        return model

    def _with_lags(self, recipe: Recipe, model: Forecaster, others: tuple[str, ...]) -> Rows:
        """Pose the training rows that have all their lags as a regression."""
        history, lags = self.frame(recipe, self.train), recipe.candidate.lags
        timeline = model.timeline(history, history[:0])
        usable = np.flatnonzero(timeline.panel.offsets[timeline.known] >= max(lags, default=1))
        if len(usable) < 2:
            raise SettingError(
                ("candidates", recipe.name, "lags"),
                f"reach back {max(lags, default=1):,} steps, and at the earliest origin the "
                f"longest series has {timeline.panel.lengths.max():,}. Shorten them, or use fewer "
                "origins in `cv` or `split`.",
            )
        frame = timeline.inputs(timeline.known[usable], lags, others)
        columns = {name: Column(name, np.dtype(float), "float64") for name in frame}
        columns |= {name: replace(self.bench.columns[name], header=None) for name in others}
        told = self.sample.take(usable)
        sample = Sample(Problem(), told.y, told.weights, times=told.times)
        bench = replace(self.bench, frame=frame, columns=columns, sample=sample)
        return Rows(bench, np.arange(len(usable)), usable[:0], self.seed)

    def predict(
        self, recipe: Recipe, model: Model, sizes: Sequence[int] = (), *, decide: bool = True
    ) -> list[Prediction]:
        """Rows without an origin of their own are forecast from the end of the training rows."""
        sample, rows = self.bench.sample, self.validation
        ticks = axes_of(sample)[2]
        origins = np.full(len(rows), ticks[self.train].max())
        if sample.steps is not None:
            origins = ticks[rows] - sample.steps[rows]
        with blamed(recipe.name, "forecasting", recipe.advice):
            return [
                forecasts(model, self.bench.frame[list(recipe.features)], sample, rows, origins)
            ]


def rows_for(bench: Workbench, train: Integers, validation: Integers, seed: int) -> Rows:
    return (SeriesRows if bench.sample.problem.layout else Rows)(bench, train, validation, seed)
