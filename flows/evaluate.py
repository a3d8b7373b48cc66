"""Development, then the one look."""

from heldonce.adapters.storage.ledger import Look
from heldonce.results.result import Result
from heldonce.study.develop.fitting import Fitting
from heldonce.study.look.finish import handed_over, own_look, with_fits
from heldonce.study.look.folds import claim_before_fits
from heldonce.study.look.fresh import too_few_new_rows
from heldonce.study.look.predictions import reason_to_wait
from heldonce.study.look.records import Claim, full_claim
from heldonce.study.plan.contract import Plan
from heldonce.study.publish.gate import enforce, require_baseline
from heldonce.study.publish.results import not_taken
from heldonce.study.request import opened
from heldonce.study.study import Study
from heldonce.tasks import look as steps
from heldonce.tasks.develop import nested_cv
from heldonce.tasks.engine import entrypoint, is_deployed, scheduled_time
from heldonce.tasks.plan import check_contract, freeze_split
from heldonce.tasks.publish import log_look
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
        look = steps.find_look(study) or take_look(study)
        result = finish(study, look) if isinstance(look, Look) else look
    return enforce(result) if gate else result


def take_look(study: Study) -> Look | Result:
    """Do all that can fail, and then claim the holdout. A result means that it is kept for
    later."""
    steps.refuse_known_holdout(study)
    plan = check_contract(study)
    if plan.awaits_rows:
        return too_few_new_rows(plan)
    steps.refuse_used_holdout(plan)
    if study.flags.gated and plan.leak:
        return not_taken(plan)
    if study.design.claims_before_fitting:
        return steps.rehearse(plan) or steps.claim_holdout(
            freeze_split(plan), claim_before_fits(plan)
        )
    return develop_and_claim(steps.choose_window(freeze_split(plan)).plan)


def develop_and_claim(plan: Plan) -> Look | Result:
    with Fitting.of(plan).fitter() as fitter:
        development = nested_cv(plan, fitter)
        if result := reason_to_wait(development):
            return result
        finalists = steps.fit_finalists(development, fitter)
    return steps.claim_holdout(development.plan, steps.predict_holdout(development, finalists))


def finish(study: Study, look: Look) -> Result:
    """Decide a claimed look, unless that is done, and then log it and act on it."""
    own_look(study, look)
    if not (replayed := look.result is not None):
        claim = pinned_predictions(study, look)
        decision = steps.compare_with_baseline(steps.score_holdout(study, claim))
        look, replayed = steps.record_look(study, look, claim, decision)
    if steps.lacks_final_model(study, look):
        steps.fit_final_model(study, look)
    result = steps.promote_on_pass(study, look, log_look(study, look))
    return handed_over(study, steps.with_card(study, result), replayed=replayed)


def pinned_predictions(study: Study, look: Look) -> Claim:
    """Where the folds are the look, nested CV comes only now, after the claim."""
    if not study.design.claims_before_fitting:
        return full_claim(study.store, look)
    plan = steps.claimed_plan(study, look)
    with Fitting.of(plan).fitter() as fitter:
        development = nested_cv(plan, fitter)
        finalists = steps.fit_finalists(development, fitter)
    return with_fits(study, look, steps.predict_holdout(development, finalists))


__getattr__ = entrypoint("evaluate", method)
