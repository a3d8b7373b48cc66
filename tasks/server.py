"""Choosing the Prefect server that a flow runs on: the user's, or the embedded one."""

import logging
import os
import re
import sys
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from heldonce.adapters.quiet import framework, without_secrets
from heldonce.adapters.servers import HOST, Server
from heldonce.adapters.store import Store
from heldonce.errors import HeldonceError


def in_users_flow() -> bool:
    return "prefect" in sys.modules and bool(framework("prefect.context").FlowRunContext.get())


def has_users_server() -> bool:
    """Prefect takes seconds to load, so it is asked only if a setting may name a server."""
    home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser()
    profiles = os.environ.get("PREFECT_PROFILES_PATH") or home / "profiles.toml"
    files = [Path(each) for each in (profiles, ".env", "prefect.toml", "pyproject.toml")]
    texts = (each.name + each.read_text(errors="replace") for each in files if each.is_file())
    named = any(re.search(r"(?is)prefect.*api.*url", text) for text in chain(os.environ, texts))
    if not named and "prefect" not in sys.modules:
        return False
    return bool(framework("prefect.settings").get_current_settings().api.url)


@contextmanager
def connected(store: Store, server: Server | None) -> Iterator[None]:
    """Send flow runs to one of our servers, or without one to the user's."""
    with ExitStack() as stack:
        stack.enter_context(_console_silenced())
        if server is None:
            _require_server()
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
    settings = framework("prefect.settings")
    changes: Any = {
        settings.PREFECT_API_URL: url,
        settings.PREFECT_LOCAL_STORAGE_PATH: store.root / "prefect" / "storage",
    }
    with settings.temporary_settings(changes):
        yield


def _require_server() -> None:
    with framework("prefect").get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise HeldonceError(
                f"Prefect at {without_secrets(str(client.api_url))} does not answer "
                f"({type(error).__name__}). Start it, or unset PREFECT_API_URL to use the "
                "embedded server."
            )


@contextmanager
def _console_silenced() -> Iterator[None]:
    """Logs still reach the Prefect server."""
    framework("prefect.main")  # sets up its logging
    console = framework("prefect.logging.handlers").PrefectConsoleHandler
    handlers = [each for each in logging.root.handlers if isinstance(each, console)]
    handlers += logging.getLogger("prefect._internal").handlers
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
    with framework("prefect").get_client(sync_client=True) as client:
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
        with framework("prefect").tags(mine.name):
            yield


def _close_runs(tag: str) -> None:
    crashed = {"state": {"type": "CRASHED", "message": "Its process ended."}, "force": True}
    for kind in ("task_runs", "flow_runs"):
        still_open = {"tags": {"all_": [tag]}, "state": {"type": {"any_": ["PENDING", "RUNNING"]}}}
        for run in _ask(f"/{kind}/filter", {kind: still_open}):
            _ask(f"/{kind}/{run['id']}/set_state", crashed)
