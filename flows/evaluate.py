"""Development, then the one look."""

from prefect import flow

from heldonce.adapters.console import declined, progress
from heldonce.adapters.ledger import Look
from heldonce.errors import SettingError
from heldonce.flows.stages import (
    checked_plan,
    fit_all,
    frozen_plan,
    nested_cv,
    require_one_place,
    require_reasons,
    scheduled_time,
)
from heldonce.protocols.protocol import Protocol
from heldonce.report.sentences import before_the_look
from heldonce.results import Result, as_json
from heldonce.tasks.claiming import claim_holdout, find_look, refuse_used_holdout
from heldonce.tasks.final_model import fit_final_model
from heldonce.tasks.fitting import Fitting
from heldonce.tasks.gate import enforce, require_baseline
from heldonce.tasks.growing import read_grown_study, too_few_new_rows
from heldonce.tasks.pinning import final_jobs, predict_holdout
from heldonce.tasks.publishing import stop_at_contract, track_development
from heldonce.tasks.request import request_for
from heldonce.tasks.scoring import score_holdout, track_look
from heldonce.tasks.study import Study, read_study


@flow(name="evaluate", persist_result=False)
def evaluate(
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
    require_reasons(reuse=reuse, resplit=resplit)
    require_one_place(workers, dask)
    with request_for(protocol_path).active() as request:
        _require_holdout(request.protocol)
        if gate:
            require_baseline(request.protocol)
        study = read_grown_study(request, scheduled_time()) if fresh else read_study(request)
        result = find_look(study) or _claim(study, yes, reuse, resplit, workers, dask)
        if isinstance(result, Look):
            with progress("Scoring the holdout"):
                look, replayed = score_holdout(study, result)
            if study.protocol.final_fit:
                with progress("Fitting the final model on all rows"):
                    fit_final_model(study, look, workers, dask)
            with progress("Logging to MLflow"):
                result = track_look(study, look, replayed)
    return enforce(result) if gate else result


def _claim(
    study: Study,
    yes: bool,
    reuse: str | None,
    resplit: str | None,
    workers: int | None,
    dask: str | None,
) -> Look | Result:
    """The claimed look; or the result so far, if the holdout is kept for later."""
    plan = checked_plan("evaluate", study, resplit)
    if plan.awaits_rows:
        return too_few_new_rows(plan)
    refuse_used_holdout(plan, reuse)
    plan = frozen_plan("evaluate", plan, resplit, ask=not yes)
    fitting = Fitting(study, plan.partition.development, plan.candidates.recipes)
    with fitting.pool(workers, dask) as pool:
        development = nested_cv(plan, fitting, pool)
        floors = development.plan.with_floors(development.autocorrelation, before_look=True)
        if floors.awaits_rows:
            return too_few_new_rows(floors)
        if floors.failed:
            stop_at_contract("evaluate", floors)
        question = before_the_look(as_json(development.parts), len(plan.partition.holdout))
        if not yes and declined(question):
            return track_development(development)
        fitted = fit_all("Fitting the finalists", fitting, final_jobs(development), pool)
    with progress("Predicting the holdout"):
        pinned = predict_holdout(development, fitted)
    return claim_holdout(development.plan, pinned, reuse)


def _require_holdout(protocol: Protocol) -> None:
    if not protocol.has_holdout:
        raise SettingError(
            "split.holdout", "is 0, so there is nothing to look at. Use `heldonce develop`."
        )
