"""The settings that all tasks share."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from prefect import Task, task
from prefect.cache_policies import NO_CACHE
from prefect.context import TaskRunContext

from heldonce.adapters.orchestration import started_tasks

P = ParamSpec("P")
R = TypeVar("R")


def step(function: Callable[P, R]) -> Task[P, R]:
    """A Prefect task. The store is the only cache: Prefect's would hash every table passed."""

    @wraps(function)
    def counted(*args: P.args, **kwargs: P.kwargs) -> R:
        if context := TaskRunContext.get():
            started_tasks.add(str(context.task_run.id))
        return function(*args, **kwargs)

    name = function.__name__.replace("_", "-")
    return task(name=name, cache_policy=NO_CACHE, persist_result=False)(counted)
