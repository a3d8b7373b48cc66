"""Saving the finalists and all that they predict, before the look. No holdout label is read."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from heldonce.adapters.console import declined
from heldonce.adapters.storage.formats import prediction_columns, put_table
from heldonce.adapters.storage.stored_tables import put_rows
from heldonce.core.fitting.fixed import Fixed
from heldonce.core.fitting.naive import fit_naive
from heldonce.core.fitting.recipes import blamed
from heldonce.core.fitting.search_summary import shown
from heldonce.core.fitting.tuning import Fitted, Job
from heldonce.core.inference.budget import MOST_ROWS, Timing, time_predictions
from heldonce.core.inference.refits import refit_folds
from heldonce.core.model import Model
from heldonce.core.prediction import Prediction
from heldonce.core.splitting.origins import step_column
from heldonce.core.tables.table import Table
from heldonce.errors import DataError, SettingError
from heldonce.protocols.schema import NAIVE
from heldonce.report.wording.figures import number
from heldonce.report.wording.sentences import before_the_look, next_look
from heldonce.results.evaluation import Evaluation
from heldonce.results.result import Result
from heldonce.study.develop.leaderboard import Development, track_development
from heldonce.study.look.extra_sets import overlap_note, pin_extra_set
from heldonce.study.look.finalists import all_developed, store_model
from heldonce.study.look.fresh import too_few_new_rows
from heldonce.study.look.records import Claim, ExtraSetEntry
from heldonce.study.plan.contract import Plan
from heldonce.study.predicting import predicted_by, with_columns
from heldonce.study.publish.results import not_taken, stop_at_contract

Finalists = dict[str, Model | Fixed]


def reason_to_wait(development: Development) -> Result | None:
    """Return the result so far if the holdout is too small, or the user keeps it for later."""
    plan = development.plan.with_floors(development.autocorrelation, before_look=True)
    if plan.awaits_rows:
        return too_few_new_rows(plan)
    if plan.failed:
        stop_at_contract(plan)
    for each in development.result.leaderboard:
        finalist = (
            each.model in development.result.pair and each.model in development.fitting.recipes
        )
        if finalist and each.estimate is None:
            raise SettingError(
                "metric",
                f"has no value for `{each.model}` in nested CV, since {each.reason}. No look was "
                "spent. Choose another metric, or correct that.",
            )
    question = before_the_look(development.result, len(plan.partition.holdout))
    if before := plan.study.continues:
        question = next_look(before.result, len(plan.partition.holdout))
        return not_taken(plan) if not plan.study.flags.yes and declined(question) else None
    return (
        track_development(development) if not plan.study.flags.yes and declined(question) else None
    )


def final_jobs(development: Development) -> list[Job]:
    """Each finalist on all development rows, and then once for each refit."""
    fitting, protocol = development.fitting, development.plan.study.protocol
    rule, names = protocol.compare, development.result.pair
    refits = refit_folds(
        fitting.sample, rule.refit_count, resample=rule.resample_training, seed=protocol.seed
    )
    recipes = [fitting.recipes[name] for name in names if name in fitting.recipes]
    return [Job((recipe,), fold) for fold in [None, *refits] for recipe in recipes]


def _finalists(development: Development, fits: Mapping[str, Sequence[Fitted]]) -> Finalists:
    """Return the challenger, the baseline and the naive model."""
    plan, fitting = development.plan, development.fitting
    known: dict[str, Any] = {name: each[0].model for name, each in fits.items()}
    known |= {NAIVE: with_columns(fit_naive(fitting.sample, plan.study.metric), plan.study)}
    known |= plan.candidates.fixed
    return {name: known[name] for name in (*development.result.pair, NAIVE)}


def predict_holdout(development: Development, fitted: list[dict[str, Fitted]]) -> Claim:
    """`fitted` answers `final_jobs`. A forecast's fits bring the predictions of their backtest."""
    plan, study, result = development.plan, development.plan.study, development.result
    recipes, pair = development.fitting.recipes, result.pair
    fits = {
        name: [each[name] for each in fitted if name in each] for name in pair if name in recipes
    }
    finalists = _finalists(development, fits)
    predictions = {
        name: (fits[name][0].prediction if name in fits else None) or on_holdout(plan, name, model)
        for name, model in finalists.items()
    }
    artifacts = _saved_models(development, finalists) | {
        "data": put_rows(study.store, "data", study.table),
        "order": put_table(study.store, "order", pd.DataFrame({"row": study.data.rows})),
    }
    if study.design.claims_before_fitting:
        # What the stored models say of their own training rows only serves to check them later.
        artifacts["fitted_predictions"] = _put_predictions(plan, "fitted_predictions", predictions)
        artifacts["predictions"] = _put_first_repeat(development, list(finalists))
    else:
        artifacts["predictions"] = _put_predictions(plan, "predictions", predictions)
    if count := study.protocol.compare.refit_count:
        refitted = {
            f"{role}_{n}": on_holdout(plan, name, fits[name][n].model)
            if name in fits
            else predictions[name]
            for role, name in zip(("challenger", "baseline"), pair, strict=True)
            for n in range(1, count + 1)
        }
        artifacts["refit_predictions"] = _put_predictions(plan, "refit_predictions", refitted)
    chosen = {name: each[0].best for name, each in fits.items()}
    settings = {name: each[0].chosen(recipes[name]).settings[0] for name, each in fits.items()}
    rules = {
        n: e[0].model.rule
        for n, e in fits.items()
        if recipes[n].candidate.chooses_threshold and e[0].model
    }
    thresholds = {
        name: rule.threshold for name, rule in rules.items() if rule.threshold is not None
    }
    result = replace(
        result.with_artifacts(**artifacts),
        settings={name: {k: shown(v) for k, v in each.items()} for name, each in settings.items()},
        thresholds=thresholds,
        timing=_timed(plan, *map(finalists.__getitem__, pair))
        if study.protocol.compare.budget
        else None,
    )
    for name, at in thresholds.items():
        result = result.with_notes(
            f"`{name}` flags the rows that score above {number(at)}, as its inner folds chose."
        )
    result, extra_sets = _pin_extra_sets(plan, finalists, result)
    if before := study.continues:
        result, chosen = _continuing(result, before.result), dict(before.chosen)
    return Claim(result, development.autocorrelation, extra_sets, chosen)


def _continuing(result: Evaluation, before: Evaluation) -> Evaluation:
    """Nothing was developed for this look, so what development found is the first look's."""
    kept: tuple[str, ...] = (
        "leaderboard",
        "tuning",
        "ablation",
        "curves",
        "settings",
        "thresholds",
        "evidence",
    )
    kept += ("importance", "weak_slices")
    parts: dict[str, Any] = {name: getattr(before, name) for name in kept}
    return replace(
        result,
        **parts,
        power=None,
        scores=[each for each in before.scores if each.set == "development"],
        gains=[each for each in before.gains if each.set == "development"],
        artifacts={
            k: v for k, v in result.artifacts.items() if k not in ("cv_predictions", "trials")
        },
    )


def on_holdout(plan: Plan, name: str, model: Any) -> Prediction:
    if name in plan.candidates.ready:
        return plan.candidates.ready[name].take(plan.scored[0])
    with blamed(name, "predicting the holdout"):
        return predicted_by(model, plan.study, *plan.scored)


def _predicted(model: Model | Fixed, rows: Table) -> Prediction:
    return model.prediction(rows) if isinstance(model, Fixed) else model.prediction(rows.given)


def _put_predictions(plan: Plan, name: str, predictions: Mapping[str, Prediction]) -> str:
    data = plan.study.data
    columns = prediction_columns(predictions, data.sample.problem.decisions)
    rows, sample = plan.scored
    table = pd.DataFrame({"row": data.rows[rows], **step_column(sample), **columns})
    return put_table(plan.study.store, name, table, models=list(predictions))


def _put_first_repeat(development: Development, names: list[str]) -> str:
    predicted, study = development.predicted, development.plan.study
    models = {name: predicted.of_repeat(name) for name in names}
    columns = prediction_columns(models, study.data.sample.problem.decisions)
    rows = study.data.rows[development.plan.partition.development[predicted.rows()]]
    table = pd.DataFrame({"row": rows, "fold": predicted.first_repeat().fits, **columns})
    return put_table(study.store, "predictions", table, models=names)


def _saved_models(development: Development, finalists: Finalists) -> dict[str, str]:
    plan, saved = development.plan, {}
    assert plan.frozen is not None
    trained_on = (
        all_developed(plan.study)
        if plan.study.design.claims_before_fitting or plan.study.protocol.forecast
        else plan.frozen.fingerprint
    )
    for artifact, name in zip(("model", "baseline_model"), development.result.pair, strict=True):
        if isinstance(model := finalists[name], Model):
            saved[artifact] = store_model(plan.study, name, model, fingerprint=trained_on)
        elif name in plan.candidates.pins:
            saved[artifact] = plan.candidates.pins[name].model
    return saved


def _timed(plan: Plan, challenger: Model | Fixed, baseline: Model | Fixed) -> Timing:
    inputs = plan.study.inputs(plan.partition.holdout[:MOST_ROWS])
    return time_predictions(
        lambda: _predicted(challenger, inputs), lambda: _predicted(baseline, inputs), len(inputs)
    )


def _pin_extra_sets(
    plan: Plan, finalists: Finalists, result: Evaluation
) -> tuple[Evaluation, list[ExtraSetEntry]]:
    """Predict each extra set, and add its artifacts and notes to the result."""
    study, entries = plan.study, []
    for position, extra in enumerate(plan.extra_sets, 1):
        inputs, predictions = extra.table.without(study.protocol.outcomes), {}
        for name, model in finalists.items():
            try:
                with blamed(name, f"predicting the extra set `{extra.name}`"):
                    predictions[name] = _predicted(model, inputs)
                if not predictions[name].offers(study.metric.needs):
                    raise DataError(f"`{name}` gives no {study.metric.needs} there. Correct it.")
            except DataError as error:
                raise SettingError(("compare", "extra_sets", extra.name), str(error)) from None
        entry, artifacts = pin_extra_set(study, extra, position, predictions, plan.partition.sides)
        result = result.with_artifacts(**artifacts).with_notes(*overlap_note(entry))
        entries.append(entry)
    return result, entries
