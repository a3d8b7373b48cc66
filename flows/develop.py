"""Everything that can be learnt without the holdout."""

from prefect import flow

from heldonce.adapters.console import progress
from heldonce.flows.stages import (
    checked_plan,
    frozen_plan,
    nested_cv,
    require_one_place,
    require_reasons,
)
from heldonce.results import Result
from heldonce.tasks.fitting import Fitting
from heldonce.tasks.publishing import track_development
from heldonce.tasks.request import request_for
from heldonce.tasks.study import read_study


@flow(name="develop", persist_result=False)
def develop(
    protocol_path: str,
    *,
    resplit: str | None = None,
    workers: int | None = None,
    dask: str | None = None,
) -> Result:
    """Check the contract, freeze the split and rank the candidates by nested CV."""
    require_reasons(resplit=resplit)
    require_one_place(workers, dask)
    with request_for(protocol_path).active() as request:
        plan = checked_plan("develop", read_study(request), resplit)
        plan = frozen_plan("develop", plan, resplit)
        fitting = Fitting(plan.study, plan.partition.development, plan.candidates.recipes)
        with fitting.pool(workers, dask) as pool:
            development = nested_cv(plan, fitting, pool)
        with progress("Logging to MLflow"):
            return track_development(development)
