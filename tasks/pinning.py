"""Saving the finalists and all that they predict, before the look. No holdout label is read."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from heldonce.adapters.formats import prediction_columns, put_table
from heldonce.adapters.stored_tables import put_rows
from heldonce.core.fitting.fixed import Fixed
from heldonce.core.fitting.naive import fit_naive
from heldonce.core.fitting.recipes import blamed
from heldonce.core.fitting.search_summary import shown
from heldonce.core.fitting.tuning import Fitted, Job
from heldonce.core.inference.budget import MOST_ROWS, Timing, time_predictions
from heldonce.core.inference.refits import refit_folds
from heldonce.core.model import Model
from heldonce.core.prediction import Prediction
from heldonce.core.tables.table import Table
from heldonce.errors import DataError, SettingError
from heldonce.protocols.schema import NAIVE
from heldonce.report.figures import number
from heldonce.results import as_json
from heldonce.tasks.development import Development
from heldonce.tasks.extra_sets import overlap_note, pin_extra_set
from heldonce.tasks.finalists import store_model
from heldonce.tasks.planning import Plan
from heldonce.tasks.publishing import development_parts
from heldonce.tasks.step import step

Finalists = dict[str, Model | Fixed]


def _roles(development: Development) -> dict[str, str]:
    return {role: development.parts[role] for role in ("challenger", "baseline")}


def final_jobs(development: Development) -> list[Job]:
    """Each finalist on all development rows, and then once for each refit."""
    fitting, protocol = development.fitting, development.plan.study.protocol
    rule, names = protocol.compare, _roles(development).values()
    refits = refit_folds(
        fitting.sample, rule.refit_count, resample=rule.resample_training, seed=protocol.seed
    )
    recipes = [fitting.recipes[name] for name in names if name in fitting.recipes]
    return [Job((recipe,), fold) for fold in [None, *refits] for recipe in recipes]


@step
def predict_holdout(development: Development, fitted: list[dict[str, Fitted]]) -> dict[str, Any]:
    """`fitted` answers `final_jobs`."""
    plan, roles = development.plan, _roles(development)
    study, parts = plan.study, development_parts("evaluate", development)
    fits = {
        name: [each[name] for each in fitted if name in each]
        for name in roles.values()
        if name in development.fitting.recipes
    }
    known: dict[str, Any] = {name: each[0].model for name, each in fits.items()}
    known |= plan.candidates.fixed | {NAIVE: fit_naive(development.fitting.sample, study.metric)}
    finalists: Finalists = {name: known[name] for name in (*roles.values(), NAIVE)}
    predictions = {name: _on_holdout(plan, name, model) for name, model in finalists.items()}
    artifacts = parts["artifacts"]
    artifacts |= _saved_models(development, finalists)
    artifacts["predictions"] = _put_predictions(plan, "predictions", predictions)
    if count := study.protocol.compare.refit_count:
        refitted = {
            f"{role}_{refit}": (
                _on_holdout(plan, name, fits[name][refit].model)
                if name in fits
                else predictions[name]
            )
            for role, name in roles.items()
            for refit in range(1, count + 1)
        }
        artifacts["refit_predictions"] = _put_predictions(plan, "refit_predictions", refitted)
    artifacts["data"] = put_rows(study.store, "data", study.table)
    artifacts["order"] = put_table(study.store, "order", pd.DataFrame({"row": study.data.rows}))
    recipes = development.fitting.recipes
    parts["settings"] = {
        name: {key: shown(value) for key, value in recipes[name].settings[each[0].best].items()}
        for name, each in fits.items()
    }
    if thresholds := {
        name: each[0].model.rule.threshold
        for name, each in fits.items()
        if recipes[name].candidate.chooses_threshold and each[0].model
    }:
        parts["thresholds"] = thresholds
        parts["notes"] += [
            f"`{name}` flags the rows that score above {number(at)}, as its inner folds chose."
            for name, at in thresholds.items()
        ]
    if study.protocol.compare.budget:
        parts["timing"] = as_json(_timed(plan, *(finalists[name] for name in roles.values())))
    extra_sets = _pin_extra_sets(plan, finalists, parts)
    return {
        "parts": parts,
        "autocorrelation": development.autocorrelation,
        "extra_sets": extra_sets,
        "chosen": {name: each[0].best for name, each in fits.items()},
    }


def _on_holdout(plan: Plan, name: str, model: Any) -> Prediction:
    holdout = plan.partition.holdout
    if name in plan.candidates.ready:
        return plan.candidates.ready[name].take(holdout)
    with blamed(name, "predicting the holdout"):
        return _predicted(model, plan.study.inputs(holdout))


def _predicted(model: Model | Fixed, rows: Table) -> Prediction:
    return model.prediction(rows) if isinstance(model, Fixed) else model.prediction(rows.given)


def _put_predictions(plan: Plan, name: str, predictions: Mapping[str, Prediction]) -> str:
    data = plan.study.data
    columns = prediction_columns(predictions, data.sample.problem.decisions)
    table = pd.DataFrame({"row": data.rows[plan.partition.holdout], **columns})
    return put_table(plan.study.store, name, table, models=list(predictions))


def _saved_models(development: Development, finalists: Finalists) -> dict[str, str]:
    plan, saved = development.plan, {}
    assert plan.frozen is not None
    for artifact, name in zip(
        ("model", "baseline_model"), _roles(development).values(), strict=True
    ):
        if isinstance(model := finalists[name], Model):
            saved[artifact] = store_model(
                plan.study, name, model, fingerprint=plan.frozen.fingerprint
            )
        elif name in plan.candidates.pins:
            saved[artifact] = plan.candidates.pins[name].model
    return saved


def _timed(plan: Plan, challenger: Model | Fixed, baseline: Model | Fixed) -> Timing:
    inputs = plan.study.inputs(plan.partition.holdout[:MOST_ROWS])
    return time_predictions(
        lambda: _predicted(challenger, inputs), lambda: _predicted(baseline, inputs), len(inputs)
    )


def _pin_extra_sets(
    plan: Plan, finalists: Finalists, parts: dict[str, Any]
) -> list[dict[str, Any]]:
    """Adds each set's artifacts and notes to `parts`."""
    study, entries = plan.study, []
    for position, extra in enumerate(plan.extra_sets, 1):
        inputs, predictions = extra.table.without(study.protocol.target), {}
        for name, model in finalists.items():
            try:
                with blamed(name, f"predicting the extra set `{extra.name}`"):
                    predictions[name] = _predicted(model, inputs)
                if not predictions[name].offers(study.metric.needs):
                    raise DataError(f"`{name}` gives no {study.metric.needs} there. Correct it.")
            except DataError as error:
                raise SettingError(("compare", "extra_sets", extra.name), str(error)) from None
        entry, artifacts = pin_extra_set(study, extra, position, predictions, plan.partition.sides)
        parts["artifacts"] |= artifacts
        parts["notes"] += overlap_note(entry)
        entries.append(entry)
    return entries
