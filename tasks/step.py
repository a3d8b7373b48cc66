"""The settings that all tasks share."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from prefect import Task, task
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext, TaskRunContext

from heldonce.adapters.orchestration import started_tasks
from heldonce.errors import DataError, HeldonceError

P = ParamSpec("P")
R = TypeVar("R")

RETRY_SECONDS = [5.0, 30.0, 120.0]


def step(function: Callable[P, R]) -> Task[P, R]:
    """A Prefect task. The store is the only cache: Prefect's would hash every table passed."""

    @wraps(function)
    def counted(*args: P.args, **kwargs: P.kwargs) -> R:
        if context := TaskRunContext.get():
            started_tasks.add(str(context.task_run.id))
        return function(*args, **kwargs)

    name = function.__name__.replace("_", "-")
    return task(
        name=name,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_SECONDS),
        retry_delay_seconds=RETRY_SECONDS,
        retry_condition_fn=_may_pass,
    )(counted)


def _may_pass(_task: Any, _run: Any, state: Any) -> bool:
    """A server or a half-written file may recover. Only a deployment waits: a person is told."""
    flow = FlowRunContext.get()
    error = state.data
    passing = type(error) is HeldonceError or isinstance(error, OSError | DataError)
    return bool(passing and flow and flow.flow_run and flow.flow_run.deployment_id)
