"""Running the same method as a Prefect flow, or as plain calls that never load Prefect."""

import re
import signal
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import cache, wraps
from inspect import signature
from typing import Any, ParamSpec, TypeVar

from heldonce.adapters.console import progress
from heldonce.adapters.flow_run import flow_run
from heldonce.adapters.quiet import loading
from heldonce.errors import (
    DataError,
    HeldonceError,
    LockError,
    PostError,
    ProtocolError,
    without_cells,
)

P = ParamSpec("P")
R = TypeVar("R")

RETRY_SECONDS = [5.0, 30.0, 120.0]

_on_trial: ContextVar[bool] = ContextVar("on_trial", default=False)
# The command's handler of SIGTERM, which stays in force inside a flow.
on_termination: ContextVar[Any] = ContextVar("on_termination", default=None)
# The task runs on each server, by its URL. The embedded one is kept until it has recorded its own.
started_tasks: defaultdict[str, list[str]] = defaultdict(list)
# The events that were sent to each server, likewise.
emitted_events: defaultdict[str, list[str]] = defaultdict(list)


def entrypoint(
    name: str,
    method: Callable[..., Any],
    failed: Callable[[Mapping[str, Any], BaseException | None], None] | None = None,
) -> Callable[[str], Any]:
    """Return a module's `__getattr__`, which makes the flow of this name when it is first used.

    `failed` gets the parameters of a run that raised an error or, without an error, that crashed.
    """

    def crashed(flow: Any, flow_run: Any, state: Any) -> None:
        if failed:
            failed(flow_run.parameters, None)

    @wraps(method)
    def recorded(*args: Any, **kwargs: Any) -> Any:
        with loading():
            from prefect.context import FlowRunContext
        run = getattr(FlowRunContext.get(), "flow_run", None)
        token = flow_run.set(run and str(run.id))
        if handler := on_termination.get():
            # Prefect's own handler would wait for a fit, however long that takes.
            signal.signal(signal.SIGTERM, handler)
        try:
            return _restarted(lambda: method(*args, **kwargs))
        except Exception as error:
            if failed:
                failed(signature(method).bind(*args, **kwargs).arguments, error)
            raise _for_prefect(error) from None
        finally:
            flow_run.reset(token)

    # A deployment finds its flow again by the function's module and name.
    recorded.__name__ = recorded.__qualname__ = name

    @cache
    def attribute(wanted: str) -> Any:
        if wanted != name:
            raise AttributeError(f"module {method.__module__!r} has no attribute {wanted!r}")
        hooks: Any = [crashed] if failed else None
        with loading():
            from prefect.flows import flow
        return flow(name=name, persist_result=False, on_crashed=hooks)(recorded)

    return attribute


def _for_prefect(error: Exception) -> Exception:
    """Return an error whose text and causes quote no cell, since Prefect keeps both."""
    if isinstance(error, DataError | ProtocolError):
        plain: Exception = type(error).__new__(type(error))
        plain.args = (without_cells(str(error)),)
        vars(plain).update(vars(error))
    elif isinstance(error, ValueError | TypeError | LookupError | AssertionError):
        plain = RuntimeError(f"Unexpected {type(error).__name__}")
    else:
        return error
    vars(plain)["whole"] = error
    return plain.with_traceback(error.__traceback__)


@contextmanager
def whole_errors() -> Iterator[None]:
    """Raise again, with its whole text, an error that was cut short for Prefect."""
    try:
        yield
    except Exception as error:
        raise vars(error).get("whole", error) from None


def _restarted(method: Callable[[], R]) -> R:
    """Start a deployment's run anew if it loses a lock or Prefect, which no task can retry."""
    import httpx

    for seconds in RETRY_SECONDS if is_deployed() else ():
        try:
            return method()
        except (LockError, httpx.TransportError) as error:
            said = error if isinstance(error, LockError) else "Prefect does not answer."
            from prefect.logging import get_run_logger

            get_run_logger().warning(f"{said} Retrying in {seconds:g} s.")
            time.sleep(seconds)
    return method()


class WorkAhead(BaseException):
    """Ends a trial run. It is no `Exception`, so that no step takes it for a failure."""


def without_work(method: Callable[[], R]) -> R | None:
    """Run a method as plain calls, and return None as soon as it meets real work.

    The steps before that can be repeated, so its flow may then start from the top.
    """
    token = _on_trial.set(True)
    try:
        return method()
    except WorkAhead:
        return None
    finally:
        _on_trial.reset(token)


def begin_work() -> None:
    if _on_trial.get():
        raise WorkAhead


def task(
    name: str, step: Callable[P, R], doing: str | None = None, *, is_work: bool = False
) -> Callable[P, R]:
    """Wrap a step of the study. `doing` is shown on the terminal while it runs.

    A run that reaches no step that `is_work` is worth no server of our own.
    """

    @wraps(step)
    def run(*args: P.args, **kwargs: P.kwargs) -> R:
        if is_work:
            begin_work()
        with progress(doing) if doing else nullcontext():
            return run_task(name, name, lambda: step(*args, **kwargs))

    return run


def run_task(kind: str, name: str, work: Callable[[], R]) -> R:
    """Do the work, as a task run of this name if a flow is running."""
    if not flow_run.get():
        return work()
    # Prefect refuses these characters in a name.
    with whole_errors():
        outcome: R = _prefect_task(kind)(work, re.sub(r"[/%&<>]", "-", name))
    return outcome


@cache
def _prefect_task(kind: str) -> Any:
    """The work goes in as a closure, since Prefect would walk every table that it was passed."""

    from prefect.cache_policies import NO_CACHE
    from prefect.context import TaskRunContext
    from prefect.tasks import task as prefect_task

    def run(work: Callable[[], Any], name: str) -> Any:
        context = TaskRunContext.get()
        assert context is not None
        started_tasks[str(context.client.api_url).rstrip("/")].append(str(context.task_run.id))
        try:
            return work()
        except Exception as error:
            raise _for_prefect(error) from None

    return prefect_task(
        name=kind,
        task_run_name="{name}",
        cache_policy=NO_CACHE,  # the store is the only cache
        persist_result=False,
        retries=len(RETRY_SECONDS),
        retry_delay_seconds=RETRY_SECONDS,
        retry_condition_fn=_may_pass,
    )(run)


def _may_pass(_task: Any, _run: Any, state: Any) -> bool:
    """A server or a half-written file may recover. Only a deployment waits: a person is told."""
    error = state.data
    passing = type(error) is HeldonceError or isinstance(error, OSError | DataError | PostError)
    return passing and is_deployed()


def emit_event(name: str, resource: dict[str, str], payload: dict[str, Any]) -> None:
    from prefect import events
    from prefect.settings import get_current_settings

    if event := events.emit_event(name, resource, payload=payload):
        url = get_current_settings().api.url
        emitted_events[str(url).rstrip("/")].append(str(event.id))


def is_deployed() -> bool:
    if not flow_run.get():
        return False
    from prefect.context import FlowRunContext

    flow = FlowRunContext.get()
    return bool(flow and flow.flow_run and flow.flow_run.deployment_id)


def scheduled_time() -> str:
    """Return when this run was due, which a late start does not change."""
    if flow_run.get():
        from prefect.runtime import flow_run as running

        return str(running.scheduled_start_time.isoformat())
    return datetime.now(UTC).isoformat()
