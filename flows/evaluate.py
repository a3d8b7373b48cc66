"""Development, then the one look."""

from heldonce.adapters.ledger import Look
from heldonce.results.result import Result
from heldonce.study.develop.fitting import Fitting
from heldonce.study.look.folds import claim_before_fits
from heldonce.study.look.fresh import too_few_new_rows
from heldonce.study.look.predictions import reason_to_wait
from heldonce.study.look.records import Claim
from heldonce.study.publish.gate import enforce, require_baseline
from heldonce.study.publish.results import not_taken
from heldonce.study.request import opened
from heldonce.study.study import Study
from heldonce.tasks import look as steps
from heldonce.tasks.develop import nested_cv
from heldonce.tasks.engine import entrypoint, is_deployed, scheduled_time
from heldonce.tasks.plan import check_contract, freeze_split
from heldonce.tasks.publish import track_look
from heldonce.tasks.services import require_services


def method(
    protocol_path: str,
    *,
    yes: bool = False,
    gate: bool = False,
    fresh: bool = False,
    reuse: str | None = None,
    resplit: str | None = None,
    workers: int | None = None,
    dask: str | None = None,
) -> Result:
    """Score the holdout once. An unfavourable verdict is a completed run, unless `gate` is set."""
    flags = {"yes": yes, "fresh": fresh, "reuse": reuse, "resplit": resplit, "workers": workers}
    when = {"now": scheduled_time(), "scheduled": is_deployed()}
    with opened(protocol_path, looks=True, gated=gate, dask=dask, **when, **flags) as request:
        if gate:
            require_baseline(request.protocol)
        require_services(request)
        study = steps.read_study(request)
        outcome = steps.find_look(study) or develop_and_claim(study)
        if isinstance(outcome, Look):
            fitted = fit_folds(study, outcome) if study.in_folds and not outcome.result else None
            look, replayed = steps.score_holdout(study, outcome, fitted)
            if steps.lacks_final_model(study, look):
                steps.fit_final_model(study, look)
            outcome = track_look(study, look, replayed)
    return enforce(outcome) if gate else outcome


def develop_and_claim(study: Study) -> Look | Result:
    """Do all that can fail before the look. A result means that the holdout is kept for later."""
    steps.refuse_known_holdout(study)
    plan = check_contract(study)
    if plan.awaits_rows:
        return too_few_new_rows(plan)
    steps.refuse_used_holdout(plan)
    if study.flags.gated and plan.leak:
        return not_taken(plan)
    if study.in_folds:
        return steps.rehearse(plan) or steps.claim_holdout(
            freeze_split(plan), claim_before_fits(plan)
        )
    plan = freeze_split(plan)
    with Fitting.of(plan).fitter() as fitter:
        development = nested_cv(plan, fitter)
        if result := reason_to_wait(development):
            return result
        finalists = steps.fit_finalists(development, fitter)
    return steps.claim_holdout(development.plan, steps.predict_holdout(development, finalists))


def fit_folds(study: Study, look: Look) -> Claim:
    """Where the folds are the look, nested CV comes after the claim."""
    plan = steps.claimed_plan(study, look)
    with Fitting.of(plan).fitter() as fitter:
        development = nested_cv(plan, fitter)
        return steps.predict_holdout(development, steps.fit_finalists(development, fitter))


__getattr__ = entrypoint("evaluate", method)
