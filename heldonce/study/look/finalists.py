"""The models and predictions of an earlier look."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from heldonce.adapters.mlflow.models import save_model, try_alone
from heldonce.adapters.storage.formats import get_json, get_table, predictions_from, put_fingerprint
from heldonce.core.arrays import Floats, Integers
from heldonce.core.fitting.fixed import Fixed
from heldonce.core.fitting.foreign import Foreign
from heldonce.core.fitting.recipes import blamed
from heldonce.core.model import Model
from heldonce.core.prediction import Prediction
from heldonce.core.sample import STEP_AHEAD, Sample
from heldonce.core.splitting.origins import seen_from
from heldonce.core.splitting.splits import DEVELOPMENT
from heldonce.errors import HeldonceError
from heldonce.protocols.own_code import leaves_files_out, module_files, own_sources
from heldonce.protocols.protocol import origin_of
from heldonce.protocols.schema import Candidate
from heldonce.results.evaluation import Evaluation
from heldonce.study.plan.candidates import fitted_candidate
from heldonce.study.predicting import predicted_by
from heldonce.study.study import Study

RECHECKED_ROWS = 50


def positions(study: Study, result: Evaluation) -> Integers:
    """For each row number of the look's file, its place in the dataset. Equal digests mean an
    equal dataset, however the file was shuffled since."""
    return np.argsort(get_table(study.store, result.artifacts["order"])[0]["row"].to_numpy())


def stored_predictions(
    study: Study, result: Evaluation, artifact: str = "predictions"
) -> tuple[Integers, dict[str, Prediction]]:
    """The holdout's places in the dataset, and each scored model's predictions for them."""
    problem = study.data.sample.problem
    table, facts = get_table(study.store, result.artifacts[artifact])
    found = predictions_from(table, facts["models"], len(problem.classes), problem.decisions)
    return positions(study, result)[table["row"]], found


def stored_holdout(
    study: Study, result: Evaluation
) -> tuple[Integers, Sample, dict[str, Prediction]]:
    """Return the rows that a look scored: their places, their labels, and the predictions."""
    rows, predictions = stored_predictions(study, result)
    sample = study.data.sample.take(rows)
    if sample.problem.layout:
        steps = get_table(study.store, result.artifacts["predictions"])[0][STEP_AHEAD].to_numpy()
        sample = seen_from(study.data.sample, rows, steps)
    if result.design.claims_before_fitting:
        fits = get_table(study.store, result.artifacts["predictions"])[0]["fold"].to_numpy()
        sample = replace(sample, fits=fits)
    return rows, sample, predictions


def all_developed(study: Study) -> str:
    """Store the fingerprint of a model that was fitted on every row."""
    sides = np.full(len(study.data), DEVELOPMENT, np.int8)
    return put_fingerprint(study.store, study.fingerprint(), sides)


def store_model(study: Study, name: str, model: Model, **facts: Any) -> str:
    """Save a candidate's fitted model, with the user's modules that it needs."""
    candidate, folder = study.protocol.candidates.get(name), origin_of(study.protocol).folder
    named, files = ([candidate.code], candidate.files) if candidate else ([], ())
    shipped = {Path(each).parts[0].removesuffix(".py") for each in module_files(named, folder)}
    with blamed(name, "saving the model"):
        sources = partial(own_sources, folder=folder, files=files)
        saved = save_model(study.store, model, shipped, sources, **facts)
    if leaves_files_out(named, folder):
        way = "Only the modules that it imports are saved. List other files under its `files`"
        with blamed(name, "loading the saved model", way):
            rows = None if study.protocol.forecast else study.inputs(slice(RECHECKED_ROWS)).given
            try_alone(study.store, saved, rows)
    return saved


def stored_candidate(study: Study, result: Evaluation, name: str, artifact: str) -> Candidate:
    """Return a finalist of an earlier look, as a candidate with nothing to fit."""
    declared = get_json(study.store, result.artifacts["protocol"])["candidates"].get(name, {})
    if artifact not in result.artifacts:
        return Candidate(**{key: declared[key] for key in ("predictions", "interval", "threshold")})
    keys = ("threshold", "features", "classes") if declared.get("model") else ()
    path = study.store.verified(result.artifacts[artifact])
    return Candidate(model=str(path), **{key: declared.get(key) for key in keys})


def stored_finalists(study: Study, result: Evaluation) -> dict[str, Fixed]:
    """Load the challenger and the baseline. Some rows are predicted again, since a change of
    library can alter a stored model without any error."""
    own = "fitted_predictions" if result.design.claims_before_fitting else "predictions"
    (rows, stored), models = stored_predictions(study, result, own), {}
    sample = (
        stored_holdout(study, result)[1]
        if study.protocol.forecast
        else study.data.sample.take(rows)
    )
    for name, artifact in zip(result.pair, ("model", "baseline_model"), strict=True):
        candidate = stored_candidate(study, result, name, artifact)
        fixed = Fixed(name, candidate, study.data.sample.problem)
        if candidate.model:
            fixed = fitted_candidate(study, name, candidate, Path(candidate.model))
        foreign = isinstance(fixed.model, Foreign)
        some = np.arange(len(rows))[: None if foreign else RECHECKED_ROWS]
        if sample.steps is not None:
            some = np.flatnonzero(sample.origins == sample.origins.max())
        now = predicted_by(fixed, study, rows[some], sample.take(some))
        before = stored[name].take(some)
        # Format 1 stored a booster's labels as its probabilities, which only some metrics read.
        misread = foreign and study.table.cells_only
        forms: Any = [study.metric.needs] if misread else before.parts()
        if not all(now.offers(f) and _alike(now.get(f), before.get(f)) for f in forms):
            cause = "Install the library versions in that result's `versions`, or evaluate anew."
            if misread:
                cause = f"An earlier heldonce may have scored it on its labels alone. {cause}"
            raise HeldonceError(
                f"The stored model `{name}` no longer predicts what it did at the look. {cause}"
            )
        models[name] = fixed
    return models


def _alike(now: Floats, before: Floats) -> bool:
    return bool(np.allclose(now, before, rtol=1e-5, atol=1e-7 * np.abs(before).max()))
