"""The stages that the flows share."""

from collections.abc import Sequence
from typing import Any

from prefect.runtime import flow_run
from prefect.task_runners import ThreadPoolTaskRunner

from heldonce.adapters.console import declined, progress
from heldonce.core.checks.catalog import LEAKS
from heldonce.core.fitting.tuning import Fitted, Job
from heldonce.errors import ProtocolError
from heldonce.tasks.development import Development, rank_candidates
from heldonce.tasks.diagnosing import diagnosed
from heldonce.tasks.fitting import Fitting, Pool, fit_job
from heldonce.tasks.freezing import freeze_split
from heldonce.tasks.planning import Plan, check_contract
from heldonce.tasks.publishing import stop_at_contract
from heldonce.tasks.study import Study


def require_reasons(**reasons: str | None) -> None:
    for flag, reason in reasons.items():
        if reason is not None and not reason.strip():
            raise ProtocolError(f"`--{flag}` needs a reason, which stays in the result. Give one.")


def scheduled_time() -> str:
    """When this run was due, which a late start does not change."""
    return str(flow_run.scheduled_start_time.isoformat())


def checked_plan(kind: str, study: Study, resplit: str | None) -> Plan:
    with progress("Checking the contract"):
        plan = check_contract(study, resplit, to_look=kind == "evaluate")
        if plan.failed and not plan.awaits_rows:
            stop_at_contract(kind, plan)
    return plan


def frozen_plan(kind: str, plan: Plan, resplit: str | None, *, ask: bool = True) -> Plan:
    """A split is costly to undo, so a person is asked before the first one is frozen on a leak."""
    leaks = [
        f"{f.id}: {f.message}" for f in plan.findings if f.id in LEAKS and f.status == "warned"
    ]
    if (
        ask
        and leaks
        and not plan.proposal.builds_on
        and declined("\n".join([*leaks, "Freeze this split anyway?"]))
    ):
        raise ProtocolError(
            "Nothing was frozen. Edit the protocol, or waive the check with a reason."
        )
    while (frozen := freeze_split(plan)) is None:
        plan = checked_plan(kind, plan.study, resplit)
    return frozen


def require_one_place(workers: int | None, dask: str | None) -> None:
    if dask is not None and workers is not None:
        raise ProtocolError("`--workers` has no effect with `--dask`. Keep one.")
    if dask is not None and not dask.strip():
        raise ProtocolError("`--dask` needs a scheduler's address, such as tcp://HOST:8786.")


def fit_all(
    doing: str, fitting: Fitting, jobs: Sequence[Job], pool: Pool
) -> list[dict[str, Fitted]]:
    """Each thread hands one job at a time to the pool."""
    pool.expect(len(jobs))
    runner: Any = ThreadPoolTaskRunner(max_workers=pool.slots)
    with progress(doing, len(jobs)) as advance, runner:
        futures = [
            runner.submit(fit_job, {"fitting": fitting, "job": job, "pool": pool}) for job in jobs
        ]
        try:
            for future in futures:
                future.result()
                advance()
        except BaseException:
            pool.close()  # or the runner would wait for fits that nobody needs
            raise
    return [future.result() for future in futures]


def nested_cv(plan: Plan, fitting: Fitting, pool: Pool) -> Development:
    folds, recipes = plan.partition.folds, tuple(fitting.recipes.values())
    jobs = [Job(recipes, fold) for fold in folds]
    fitted = fit_all(f"Nested CV, {len(folds)} outer folds", fitting, jobs, pool)
    development = rank_candidates(plan, fitting, fitted)
    return diagnosed(development, lambda doing, jobs: fit_all(doing, fitting, jobs, pool))
