"""Running a flow on the user's Prefect server, or on one that is embedded in the store."""

import logging
import os
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import httpx
from filelock import FileLock, Timeout
from prefect import get_client, settings, tags
from prefect.context import FlowRunContext
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker, PrefectConsoleHandler

from heldonce.adapters.quiet import without_secrets
from heldonce.adapters.servers import HOST, prefect_server
from heldonce.adapters.store import Store
from heldonce.errors import HeldonceError

RECORDING_SECONDS = 60
_ENDED = ["COMPLETED", "FAILED", "CRASHED", "CANCELLED"]

started_tasks: set[str] = set()


@contextmanager
def orchestrated(
    store: Store,
    meanwhile: Callable[[], object] = lambda: None,
    *,
    embedded: bool = False,
    scheduler: bool = False,
) -> Iterator[None]:
    """`meanwhile` runs while the server starts. Inside the user's own flow, nothing is changed."""
    if FlowRunContext.get():
        meanwhile()
        yield
        return
    with ExitStack() as stack:
        stack.enter_context(_console_silenced())
        if settings.get_current_settings().api.url and not embedded:
            meanwhile()
            _require_server()
        else:
            server = stack.enter_context(prefect_server(store, pages=scheduler))
            meanwhile()
            server.wait_until_ready()
            stack.enter_context(_pointed_at(f"{server.url}/api", store))
            stack.callback(_wait_until_recorded)
        stack.enter_context(_owned(store))
        yield


@contextmanager
def _pointed_at(url: str, store: Store) -> Iterator[None]:
    direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    if HOST not in direct:
        os.environ["no_proxy"] = f"{direct},{HOST}".lstrip(",")
    changes: Any = {
        settings.PREFECT_API_URL: url,
        settings.PREFECT_LOCAL_STORAGE_PATH: store.root / "prefect" / "storage",
    }
    with settings.temporary_settings(changes):
        yield


def _require_server() -> None:
    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise HeldonceError(
                f"Prefect at {without_secrets(str(client.api_url))} does not answer "
                f"({type(error).__name__}). Start it, or unset PREFECT_API_URL to use the "
                "embedded server."
            )


@contextmanager
def _console_silenced() -> Iterator[None]:
    """Logs still reach the Prefect server."""
    handlers = [h for h in logging.root.handlers if isinstance(h, PrefectConsoleHandler)]
    handlers += logging.getLogger("prefect._internal").handlers  # type: ignore[arg-type]
    # A filter, because Prefect resets its handlers' levels as more of it is imported.
    nothing = logging.Filter("no such logger")
    for handler in handlers:
        handler.addFilter(nothing)
    try:
        yield
    finally:
        for handler in handlers:
            handler.removeFilter(nothing)


def _ask(path: str, body: dict[str, Any]) -> Any:
    with get_client(sync_client=True) as client:
        return client.request("POST", path, json=body).json()  # type: ignore[arg-type]


def _wait_until_recorded() -> None:
    """The server records task runs from a queue of events, which stopping it would lose."""
    EventsWorker.drain_all(timeout=RECORDING_SECONDS, at_exit=True)
    APILogWorker.drain_all(timeout=RECORDING_SECONDS, at_exit=True)
    ours = sorted(started_tasks)
    started_tasks.clear()
    ended = {"task_runs": {"id": {"any_": ours}, "state": {"type": {"any_": _ENDED}}}}
    deadline = time.monotonic() + RECORDING_SECONDS
    with suppress(httpx.HTTPError):
        while ours and _ask("/task_runs/count", ended) < len(ours) and time.monotonic() < deadline:
            time.sleep(0.1)


@contextmanager
def _owned(store: Store) -> Iterator[None]:
    """Tags this process's runs and holds a lock of that name. A free lock shows a dead owner."""
    folder = store.create().folder("owners")
    mine = folder / f"heldonce-{uuid.uuid4().hex[:12]}"
    with ExitStack() as stack:
        with store.lock("owners"):
            for path in folder.iterdir():
                with suppress(Timeout), FileLock(path, timeout=0):
                    _close_runs(path.name)
                    path.unlink()
            stack.callback(mine.unlink, missing_ok=True)
            stack.enter_context(FileLock(mine))
        with tags(mine.name):
            yield


def _close_runs(tag: str) -> None:
    crashed = {"state": {"type": "CRASHED", "message": "Its process ended."}, "force": True}
    for kind in ("task_runs", "flow_runs"):
        still_open = {"tags": {"all_": [tag]}, "state": {"type": {"any_": ["PENDING", "RUNNING"]}}}
        for run in _ask(f"/{kind}/filter", {kind: still_open}):
            _ask(f"/{kind}/{run['id']}/set_state", crashed)
