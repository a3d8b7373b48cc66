"""The embedded Prefect server: one for all the calls of a process, and none after it."""

import atexit
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from heldonce.adapters.servers.local import HOST, Server, child_process, listener_on
from heldonce.adapters.storage.store import Store
from heldonce.tasks.engine import emitted_events, started_tasks

RECORDING_SECONDS = 60
# Events are recorded in order, so the last few stand for all.
LAST_TASKS = 200
_ENDED = ["COMPLETED", "FAILED", "CRASHED", "CANCELLED"]


@contextmanager
def prefect_server(store: Store, *, pages: bool = False) -> Iterator[Server]:
    """With `pages`, the whole server runs, its scheduler included."""
    home = store.create().folder("prefect")
    # The child inherits the open socket, so no other process can take the port meanwhile.
    with listener_on(4200 if pages else 0) as listener:
        url = f"http://{HOST}:{listener.getsockname()[1]}"
        settings = {
            "PREFECT_HOME": str(home),
            "PREFECT_API_URL": f"{url}/api",
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
            "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": url,
            "PREFECT_SERVER_DATABASE_TIMEOUT": "60",
            "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",
            "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
            # Recording each event as it comes keeps the command from waiting for a batch at its
            # end.
            "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "1",
            # Prefect rounds this down, and spins at 0.
            "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
            "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "1",
            "PREFECT_UI_STATIC_DIRECTORY": str(home / "pages"),
        }
        arguments = [
            "heldonce.tasks.server_process",
            str(listener.fileno()),
            "pages" if pages else "api",
        ]
        with child_process(arguments, settings, home / "server.log", listener.fileno()) as process:
            listener.close()
            yield Server(url, "/api/health", process, home / "server.log")


@dataclass(frozen=True)
class Embedded:
    store: Store
    server: Server
    stack: ExitStack
    owner: int


_running: list[Embedded] = []


def embedded_server(store: Store) -> Embedded:
    """Return this process's server, and start it in this store if there is none. Does not wait."""
    if _running and _running[0].owner != os.getpid():
        _running.clear()  # it belongs to the process that this one was forked from
    if _running and (_running[0].server.process.poll() is not None or not _running[0].store.exists):
        stop_embedded_server()
    if not _running:
        stack = ExitStack()
        _running.append(
            Embedded(store, stack.enter_context(prefect_server(store)), stack, os.getpid())
        )
    return _running[0]


@atexit.register
def stop_embedded_server() -> None:
    while _running:
        if (running := _running.pop()).owner == os.getpid():
            with running.stack:
                _wait_until_recorded(running.server)


def _wait_until_recorded(server: Server) -> None:
    """The server records task runs and alarms from a queue, which stopping it would lose."""
    ours = started_tasks.pop(f"{server.url}/api", [])[-LAST_TASKS:]
    if not ours or server.process.poll() is not None:
        return
    for module, worker in (("events.worker", "EventsWorker"), ("logging.handlers", "APILogWorker")):
        getattr(sys.modules[f"prefect.{module}"], worker).drain_all(
            timeout=RECORDING_SECONDS, at_exit=True
        )
    ended = {"task_runs": {"id": {"any_": ours}, "state": {"type": {"any_": _ENDED}}}}
    deadline = time.monotonic() + RECORDING_SECONDS
    with suppress(OSError):
        while server.ask("/api/task_runs/count", ended) < len(ours) and time.monotonic() < deadline:
            time.sleep(0.05)
        alarms = emitted_events.pop(f"{server.url}/api", [])
        wanted = {"filter": {"id": {"id": alarms}}, "limit": 1}
        while alarms and time.monotonic() < deadline:
            if server.ask("/api/events/filter", wanted)["total"] >= len(alarms):
                break
            time.sleep(0.05)
