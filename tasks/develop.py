"""Fitting, with a task run for each candidate and fold, and ranking the candidates."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextvars import copy_context
from functools import partial

from heldonce.adapters.console import progress
from heldonce.core.fitting.tuning import Fitted, Job
from heldonce.core.inference.refits import REFIT
from heldonce.study.develop import leaderboard
from heldonce.study.develop.diagnostics import diagnosed
from heldonce.study.develop.fitting import Fitter
from heldonce.study.plan.contract import Plan
from heldonce.tasks.engine import run_task, task

rank_candidates = task("rank candidates", leaderboard.rank_candidates)


def nested_cv(plan: Plan, fitter: Fitter) -> leaderboard.Development:
    doing = f"Nested CV, {len(plan.partition.folds)} outer folds"
    fitted = fit_all(fitter, doing, leaderboard.outer_jobs(plan))
    return diagnosed(rank_candidates(plan, fitter.fitting, fitted), partial(fit_all, fitter))


def fit_all(fitter: Fitter, doing: str, jobs: Sequence[Job]) -> list[dict[str, Fitted]]:
    """Keep as many jobs under way as the pool has room for."""
    fitter.expect(jobs)

    def fit(job: Job) -> dict[str, Fitted]:
        return {
            each.name: run_task(
                "fit", _name(each.name, job), partial(fitter.fitted, job, each.name)
            )
            for each in job.recipes
        }

    with progress(doing, len(jobs)) as advance, ThreadPoolExecutor(fitter.pool.slots) as threads:
        futures = [threads.submit(copy_context().run, fit, job) for job in jobs]
        try:
            for future in as_completed(futures):
                future.result()
                advance()
        except BaseException:
            threads.shutdown(wait=False, cancel_futures=True)
            fitter.pool.close()  # or the threads would wait for fits that nobody needs
            raise
    return [future.result() for future in futures]


def _name(candidate: str, job: Job) -> str:
    if (fold := job.fold) is None:
        return f"fit {candidate}, all development rows"
    if job.shuffles:
        return f"shuffle the columns of {candidate}, fold {fold.number + 1}"
    kind = "refit" if fold.repeat == REFIT else "fold"
    return f"fit {candidate}, {kind} {fold.number + 1}" + f", repeat {fold.repeat + 1}" * (
        fold.repeat > 0
    )
