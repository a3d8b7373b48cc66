"""`final_fit`: the challenger's frozen settings, fitted on all labelled rows after the look."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.formats import get_json
from heldonce.core.fitting.candidates import any_recipe
from heldonce.core.fitting.recipes import Recipe
from heldonce.core.fitting.search_summary import shown
from heldonce.core.fitting.tuning import Job
from heldonce.core.records import as_json
from heldonce.core.tables.times import as_numbers, instant
from heldonce.errors import SettingError
from heldonce.results.evaluation import Evaluation, FinalFit
from heldonce.results.record import now
from heldonce.study.develop.fitting import Fitting
from heldonce.study.look.finalists import all_developed, store_model
from heldonce.study.look.records import full_claim
from heldonce.study.serve.record import FINAL
from heldonce.study.study import Study


def final_model_of(study: Study, look: str) -> dict[str, Any] | None:
    """Return the record of a look's final model, if one was fitted."""
    with ledger.reading(study.store) as book:
        return next(
            (e.detail for e in book.all(ledger.Event, watch=look, kind="final_model")), None
        )


def as_served(study: Study, result: Evaluation, service: ledger.Service) -> Evaluation:
    """Return a look's result, with the final model as its `model` if that is the one in service."""
    final = final_model_of(study, result.id) if service.artifact == FINAL else None
    return result.with_artifacts(model=final["model"]) if final else result


def lacks_final_model(study: Study, look: ledger.Look) -> bool:
    return study.protocol.final_fit and final_model_of(study, look.id) is None


def fit_final_model(study: Study, look: ledger.Look) -> None:
    recipe, rows = _frozen_recipe(study, look), np.arange(len(study.data))
    if (fresh := full_claim(study.store, look).parts.fresh) and fresh.trained_from:
        column = study.data.frame[study.protocol.columns.time]
        rows = rows[as_numbers(column) >= instant(fresh.trained_from, column, "retrain.window")]
    fitting, job = Fitting(study, rows, {recipe.name: recipe}), Job((recipe,))
    try:
        with fitting.fitter() as fitter:
            fitter.expect([job])
            model = fitter.fitted(job, recipe.name).model
        assert model is not None
        trained_on = all_developed(study)
        saved = store_model(study, recipe.name, model, fingerprint=trained_on, scored=False)
    except SettingError as fault:
        cause = re.split(r"\. Correct the candidate| and run again", fault.problem)[0]
        raise SettingError(
            "final_fit",
            f"{cause}. The look is recorded: remove `final_fit` and run again to see it.",
        ) from None
    detail = {"model": saved, "fingerprint": trained_on, "rows": len(rows)}
    with ledger.writing(study.store) as book:
        if not book.all(ledger.Event, watch=look.id, kind="final_model"):
            book.add(ledger.Event(look.id, "final_model", 0, now(), detail))


def _frozen_recipe(study: Study, look: ledger.Look) -> Recipe:
    claim = full_claim(study.store, look)
    protocol = study.continues.declared if study.continues else study.protocol
    name, problem = claim.parts.pair[0], study.data.sample.problem
    candidate = protocol.candidates[name]
    # As at the look, whatever the default is today. A planned look's own record has no recipe.
    then = get_json(study.store, claim.parts.artifacts["protocol"])["candidates"][name]
    if not study.continues:
        candidate = candidate.model_copy(update={"preprocess": then["preprocess"]})
    recipe = any_recipe(name, candidate, study.features, problem, study.metric, protocol.seed)
    # A look holds its setting as it was shown, which for all but objects is the setting itself.
    setting, at = dict(claim.parts.settings[name]), claim.chosen.get(name, 0)
    for key, options in candidate.search.items():
        if isinstance(options, list | tuple):
            same = [each for each in options if as_json(shown(each)) == setting[key]]
            if not same and (name not in claim.chosen or candidate.tuner):
                raise SettingError(
                    "final_fit", "cannot tell which setting this look chose. Remove it."
                )
            setting[key] = same[0] if same else recipe.settings[at][key]
    return replace(recipe, settings=[setting])


def with_final_model(study: Study, result: Evaluation) -> Evaluation:
    """Add the final model to a look's result, marked as not scored."""
    final = final_model_of(study, result.id) if study.protocol.final_fit else None
    if final is None:
        return result
    since = (
        f" from {result.fresh.trained_from}" if result.fresh and result.fresh.trained_from else ""
    )
    result = result.with_artifacts(final_model=final["model"]).with_notes(
        f"`final_model` is `{result.challenger}` fitted again on all {final['rows']:,} labelled "
        f"rows{since}. It was not itself scored: the figures are those of `model`."
    )
    return replace(result, final_fit=FinalFit(result.pair[0], final["rows"]))
