"""Choosing the Prefect server that a flow runs on: the user's, or the embedded one."""

import logging
import os
import re
import sys
import threading
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import copy_context
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from heldonce.adapters.quiet import loading, without_secrets
from heldonce.adapters.servers.local import HOST, Server
from heldonce.adapters.storage.store import Store
from heldonce.errors import HeldonceError, PrefectLostError
from heldonce.waiting import ANSWER_SECONDS, NOTICE_SECONDS, answer_of, tell


def in_users_flow() -> bool:
    if "prefect" not in sys.modules:
        return False
    with loading():
        from prefect.context import FlowRunContext
    return bool(FlowRunContext.get())


def has_users_server() -> bool:
    """Prefect takes seconds to load, so it is asked only if a setting may name a server."""
    home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser()
    profiles = os.environ.get("PREFECT_PROFILES_PATH") or home / "profiles.toml"
    files = [Path(each) for each in (profiles, ".env", "prefect.toml", "pyproject.toml")]
    texts = (each.name + each.read_text(errors="replace") for each in files if each.is_file())
    named = any(re.search(r"(?is)prefect.*api.*url", text) for text in chain(os.environ, texts))
    if not named and "prefect" not in sys.modules:
        return False
    with loading():
        from prefect.settings import get_current_settings
    return bool(get_current_settings().api.url)


@contextmanager
def connected(store: Store, server: Server | None) -> Iterator[None]:
    """Send flow runs to one of our servers, or without one to the user's."""
    with ExitStack() as stack:
        stack.enter_context(_console_silenced())
        if server is None:
            require_server()
            stack.enter_context(_watched())
        else:
            server.wait_until_ready()
            stack.enter_context(_pointed_at(f"{server.url}/api", store))
        stack.enter_context(_owned(store))
        yield


@contextmanager
def _pointed_at(url: str, store: Store) -> Iterator[None]:
    direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    if HOST not in direct:
        os.environ["no_proxy"] = f"{direct},{HOST}".lstrip(",")
    with loading():
        from prefect import settings
    changes: Any = {
        settings.PREFECT_API_URL: url,
        settings.PREFECT_LOCAL_STORAGE_PATH: store.root / "prefect" / "storage",
    }
    with settings.temporary_settings(changes):
        yield


def _server_name() -> str:
    with loading():
        from prefect.settings import get_current_settings
    url = get_current_settings().api.url
    return f"Prefect at {without_secrets(str(url))}"


def require_server(seconds: float = ANSWER_SECONDS) -> None:
    """Refuse a server that is down, or that refuses the login."""
    import httpx

    with loading():
        import_module("prefect.client.orchestration")  # its import is no part of the time to answer
    try:
        # The health check needs no login.
        answer_of(_server_name(), lambda: _ask("/flows/count", {}), seconds)
    except httpx.HTTPError as error:
        status = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else None
        if status in (401, 403):
            raise HeldonceError(
                f"{_server_name()} refused the login. Check PREFECT_API_AUTH_STRING, or "
                "PREFECT_API_KEY for Prefect Cloud."
            ) from None
        raise HeldonceError(
            f"{_server_name()} does not answer ({status or type(error).__name__}). Nothing is "
            "lost. Start it and run the same command again, or add `--no-prefect`."
        ) from None


@contextmanager
def _watched() -> Iterator[None]:
    """Name the user's server if it goes down, which Prefect's client waits out in silence."""
    done = threading.Event()

    def watch() -> None:
        from prefect.client.orchestration import get_client

        was_up = True
        while not done.wait(NOTICE_SECONDS):
            with get_client(sync_client=True) as client:
                is_up = client.api_healthcheck() is None
            if was_up and not is_up:
                tell(f"Waiting for {_server_name()} ...")
            was_up = is_up

    threading.Thread(target=copy_context().run, args=(watch,), daemon=True).start()
    try:
        yield
    except HeldonceError:
        raise
    except Exception:
        # Prefect reports a lost server by several kinds of error.
        try:
            require_server()
        except HeldonceError as error:
            raise PrefectLostError(str(error)) from None
        raise
    finally:
        done.set()


@contextmanager
def _console_silenced() -> Iterator[None]:
    """Logs still reach the Prefect server."""
    with loading():
        import_module("prefect.main")  # sets up its logging
        from prefect.logging.handlers import PrefectConsoleHandler
    handlers: list[logging.Handler] = [
        each for each in logging.root.handlers if isinstance(each, PrefectConsoleHandler)
    ]
    handlers += logging.getLogger("prefect._internal").handlers
    # A filter, because Prefect resets its handlers' levels as more of it is imported.
    nothing = logging.Filter("no such logger")
    for handler in handlers:
        handler.addFilter(nothing)
    # Or each log that a lost server misses would be reported.
    reports, logging.raiseExceptions = logging.raiseExceptions, False
    try:
        yield
    finally:
        logging.raiseExceptions = reports
        for handler in handlers:
            handler.removeFilter(nothing)


def _ask(path: Any, body: dict[str, Any]) -> Any:
    with loading():
        from prefect.client.orchestration import get_client
    with get_client(sync_client=True) as client:
        return client.request("POST", path, json=body).json()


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
        from prefect.context import tags

        with tags(mine.name):
            yield


def _close_runs(tag: str) -> None:
    crashed = {"state": {"type": "CRASHED", "message": "Its process ended."}, "force": True}
    for kind in ("task_runs", "flow_runs"):
        still_open = {"tags": {"all_": [tag]}, "state": {"type": {"any_": ["PENDING", "RUNNING"]}}}
        for run in _ask(f"/{kind}/filter", {kind: still_open}):
            _ask(f"/{kind}/{run['id']}/set_state", crashed)
