"""Asking a fitted model about some of a study's rows."""

from copy import copy
from dataclasses import replace

import pandas as pd

from heldonce.core.arrays import Integers
from heldonce.core.fitting.fixed import Fixed
from heldonce.core.fitting.forecasting import forecasts
from heldonce.core.fitting.recipes import blamed
from heldonce.core.model import Model
from heldonce.core.prediction import Prediction
from heldonce.core.sample import Sample
from heldonce.study.study import Study


def predicted_by(model: Model | Fixed, study: Study, rows: Integers, sample: Sample) -> Prediction:
    """`rows` are the places of the `sample` in the dataset. A forecaster gets each origin's
    past."""
    if isinstance(model, Fixed):
        if sample.steps is None or not isinstance(model.model, Model):
            return model.prediction(study.inputs(rows))
        with blamed(model.name, "forecasting", model.advice):
            return predicted_by(model.model, study, rows, sample)
    if sample.steps is None:
        return model.prediction(
            study.inputs(rows).given if model.features else pd.DataFrame(index=rows)
        )
    model = with_columns(model, study)
    frame = study.table.given[list(model.features)].iloc[study.data.rows]
    return forecasts(model, frame, study.data.sample, rows, sample.origins)


def with_columns(model: Model, study: Study) -> Model:
    """Tell the naive forecaster how the study's series are spelled. Other models know."""
    if model.features or (layout := model.rule.problem.layout) is None:
        return model
    model = copy(model)
    model.features = (*layout.keys, layout.target)
    model.columns = tuple(replace(study.table.columns[each], written=()) for each in model.features)
    return model
