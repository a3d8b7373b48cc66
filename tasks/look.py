"""The one look: refusing a used holdout, claiming a new one, and scoring it."""

from functools import partial

from heldonce.core.fitting.tuning import Fitted
from heldonce.study.develop.fitting import Fitter, Fitting
from heldonce.study.develop.leaderboard import Development
from heldonce.study.look import (
    claim,
    final_model,
    finish,
    folds,
    fresh,
    predictions,
    training_window,
    verdict,
)
from heldonce.study.look.backtest import Refitting
from heldonce.study.plan.contract import Plan
from heldonce.tasks.develop import fit_all
from heldonce.tasks.engine import task

read_study = task("read study", fresh.read_for_look, "Reading the data")
find_look = task("find earlier look", claim.find_look)
refuse_known_holdout = task("ask the ledger", claim.refuse_known_holdout)
refuse_used_holdout = task("ask MLflow for other looks", claim.refuse_used_holdout)
predict_holdout = task("predict holdout", predictions.predict_holdout, "Predicting the holdout")
rehearse = task("try recipes on shuffled labels", folds.rehearse, "Trying the recipes")
claimed_plan = task("check contract", folds.claimed_plan, "Checking the contract", is_work=True)
claim_holdout = task("claim holdout", claim.claim_holdout)
score_holdout = task("score holdout", verdict.score_holdout, "Scoring the holdout", is_work=True)
compare_with_baseline = task("compare with baseline", verdict.compare_with_baseline, "Comparing")
record_look = task("record look", finish.record_look, "Writing the report")
promote_on_pass = task("promote", finish.promote_on_pass)
with_card = task("write model card", finish.with_card)
lacks_final_model = task("find final model", final_model.lacks_final_model)
fit_final_model = task(
    "fit final model", final_model.fit_final_model, "Fitting on all rows", is_work=True
)


def fit_finalists(development: Development, fitter: Fitter) -> list[dict[str, Fitted]]:
    fitted = fit_all(fitter, "Fitting the finalists", predictions.final_jobs(development))
    if not fitted or not development.plan.study.protocol.forecast:
        return fitted
    again = Refitting(development.plan, {name: e for each in fitted for name, e in each.items()})
    with again.fitting.fitter() as later:
        return again.finalists(fit_all(later, "Forecasting from each origin", again.jobs()))


def choose_window(plan: Plan) -> training_window.Chosen:
    """After a change in the data, choose how far back to train."""
    if plan.study.retraining is None:
        return training_window.Chosen(plan)
    with Fitting.of(plan).fitter() as fitter:
        fit = partial(fit_all, fitter, "Choosing how far back to train")
        return training_window.choose_window(plan, fit)
