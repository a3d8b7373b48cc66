"""A study's steps, called without a flow or a server."""

from functools import partial

import numpy as np

import heldonce
from heldonce.adapters.storage.store import Store
from heldonce.core.fitting.tuning import Job, fit
from heldonce.study.develop.fitting import Fitting
from heldonce.study.plan.candidates import prepare_candidates
from heldonce.study.request import Request
from heldonce.study.study import read_study
from simulated import protocol

develop = partial(heldonce.develop, prefect=False)
evaluate = partial(heldonce.evaluate, prefect=False)
monitor = partial(heldonce.monitor, prefect=False)


def study_for(folder, data, **changes):
    """`data` is a frame, a path or the keys of a source."""
    frame = data if hasattr(data, "columns") else None
    keys = {} if frame is not None else {"data": data}
    return read_study(Request(protocol(**keys | changes), Store(folder / "store"), frame))


def predicted(folder, data, candidate, **changes):
    """A fitted candidate's prediction for every row, in the table's order."""
    study = study_for(folder, data, candidates={"m": candidate}, **changes)
    return prepare_candidates(study, record=False).ready["m"].take(np.argsort(study.data.rows))


def fitted(folder, data, candidate, **changes):
    """The model on all rows, and the order in which it got them."""
    study = study_for(folder, data, candidates={"m": candidate}, **changes)
    recipes = prepare_candidates(study, record=False).recipes
    fitting = Fitting(study, np.arange(len(study.data)), recipes)
    return fit(fitting.bench(), Job((recipes["m"],)))["m"].model, study.data.rows
