import gc
import json
import os
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import SimpleNamespace

import pytest
from hypothesis import settings

from heldonce.adapters.quiet import configure_frameworks
from projects import Project
from support import ROOT

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")

# As the command does: the frameworks hold millions of objects that collecting only rescans.
gc.set_threshold(100_000, 20, 100)

# The tests must not reach the servers of whoever runs them.
for name in list(os.environ):
    if name.startswith(("MLFLOW_", "PREFECT_", "HELDONCE_")):
        del os.environ[name]
configure_frameworks()

# By their paths, since the root on `sys.path` would also expose `tasks` and `flows`.
for _name in ("benchmarks", "lab"):
    _spec = ModuleSpec(_name, None, is_package=True)
    _spec.submodule_search_locations = [str(ROOT / _name)]
    sys.modules[_name] = module_from_spec(_spec)


@pytest.fixture(scope="session")
def shared_store(tmp_path_factory):
    """An empty MLflow database to copy."""
    from heldonce.adapters.mlflow.client import mlflow_client
    from heldonce.adapters.storage.store import Store

    store = Store(tmp_path_factory.mktemp("shared") / "store")
    with mlflow_client(store):
        return store


@pytest.fixture(scope="session")
def server_url(shared_store):
    """One Prefect server for all the tests that need one."""
    from heldonce.tasks.embedded import prefect_server

    with prefect_server(shared_store) as server:
        server.wait_until_ready()
        yield f"{server.url}/api"


@pytest.fixture
def server(server_url, monkeypatch):
    from prefect.settings import PREFECT_API_URL, temporary_settings

    monkeypatch.setenv("PREFECT_API_URL", server_url)
    with temporary_settings({PREFECT_API_URL: server_url}):
        yield


@pytest.fixture
def new_project(shared_store, tmp_path_factory, request):
    """The tests of the steps run without Prefect, so only the others get a server."""
    if request.path.parent.name not in ("study", "adapters"):
        request.getfixturevalue("server")

    def make():
        folder = tmp_path_factory.mktemp("project")
        shutil.copytree(shared_store.root / "mlflow", folder / ".heldonce" / "mlflow")
        return Project(folder)

    return make


@pytest.fixture
def project(new_project):
    return new_project()


@pytest.fixture
def bare(tmp_path):
    """No store and no server yet."""
    return Project(tmp_path)


@pytest.fixture
def one_core(monkeypatch):
    """Beside other tests, worker processes cost their imports and gain nothing."""
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")


@pytest.fixture
def webhook(monkeypatch):
    """Named by the variable HOOK. It answers 200, after any other `answers` that it is given: a
    status, or a status and its Retry-After."""
    hook = SimpleNamespace(received=[], answers=[], keys=[])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            hook.received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            answer = hook.answers.pop() if hook.answers else 200
            status, wait = answer if isinstance(answer, tuple) else (answer, None)
            hook.keys.append(self.headers["Idempotency-Key"])
            self.send_response(status)
            if wait:
                self.send_header("Retry-After", wait)
            self.send_header("Location", "/sign-in")
            self.end_headers()

        def log_message(self, *_):
            pass

        def do_GET(self):
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("HOOK", f"http://127.0.0.1:{server.server_port}/hunter2")
        yield hook
        server.shutdown()


# A long file that began last would leave the other workers idle.
LONGEST_FIRST = (
    "test_team",
    "test_guarded",
    "test_schedule",
    "test_packaging",
    "test_races",
    "test_crashes",
    "test_privacy",
    "test_service",
    "test_incidents",
    "test_one_look",
    "test_monitor",
    "test_evaluate",
    "test_commands",
    "test_safe_defaults",
    "test_feed",
    "test_log",
    "test_guessing_checks",
    "test_designs",
    "test_demos",
    "test_without_prefect",
    "test_decision",
    "test_experiments",
    "test_hand_off",
)


def pytest_collection_modifyitems(items):
    places = {name: place for place, name in enumerate(LONGEST_FIRST)}
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))
