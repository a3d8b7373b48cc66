"""What differs between machines: their limits, their systems, and the services that they reach."""

import os
import socket
import sys
import threading
import warnings
from importlib import import_module

import pytest

import heldonce
from heldonce import HeldonceError, ProtocolError, waiting
from heldonce.adapters.compute.memory import memory_limit
from heldonce.adapters.mlflow import registry
from heldonce.adapters.servers.local import Server, child_process
from heldonce.adapters.storage.store import Store
from heldonce.cli import main
from heldonce.core.fitting.tuning import Log
from simulated import patients
from watching import LATER, decayed, watched

HOST_MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"memory.max": "500"}, 500),
        ("0::/", {"memory.max": "max"}, HOST_MEMORY),
        ("0::/job/step", {"job/memory.max": "700", "job/step/memory.max": "max"}, 700),
        ("5:cpu:/a\n4:memory:/docker/a", {"memory/memory.limit_in_bytes": "900"}, 900),
        ("4:memory:/", {"memory/memory.limit_in_bytes": str(2**63 - 4096)}, HOST_MEMORY),
    ],
    ids=["container", "no limit", "batch job", "version 1", "version 1 without a limit"],
)
def test_the_memory_for_workers_is_that_of_the_control_group(tmp_path, groups, files, expected):
    places = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (places | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert memory_limit(tmp_path) == expected


def test_on_windows_a_command_says_to_use_wsl(monkeypatch, capfd):
    with monkeypatch.context() as windows:
        windows.setattr(sys, "platform", "win32")
        code = main(["status"])
    assert (code, "Use WSL" in capfd.readouterr().err) == (1, True)


def test_only_the_fit_itself_warns_in_a_models_name(tmp_path, monkeypatch):
    (tmp_path / "noisy.py").write_text("import warnings; warnings.warn('install ipywidgets')")
    monkeypatch.syspath_prepend(tmp_path)
    log, other = Log(), threading.Thread(target=warnings.warn, args=("from a progress bar",))
    with log.kept():
        other.start()
        other.join()
        import_module("noisy")
        warnings.warn("did not converge", stacklevel=1)
    assert list(log.warnings) == ["did not converge"]


@pytest.fixture
def port():
    """Bound, so that nothing else can answer there, but not listening."""
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        yield dead


@pytest.mark.parametrize(
    ("variable", "url", "named"),
    [
        ("MLFLOW_TRACKING_URI", "postgresql://ann:hunter2@{}/db", "MLflow at postgresql://127"),
        ("MLFLOW_TRACKING_URI", "http://ann:hunter2@{}", "MLflow at http://127.*refused"),
        ("MLFLOW_REGISTRY_URI", "http://{}", "MLflow's registry at http://127"),
        ("HELDONCE_LEDGER_URL", "postgres://ann:hunter2@{}/db", "The ledger at"),
    ],
)
def test_a_service_that_is_down_is_named_before_the_data_is_read(
    project, port, monkeypatch, variable, url, named
):
    monkeypatch.setenv(variable, url.format("{}:{}".format(*port.getsockname())))
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    path = project.write(data="absent.csv", compare={"baseline": "naive", "promote": "a@b"})
    with pytest.raises(HeldonceError, match=named) as caught:
        heldonce.evaluate(path, prefect=False)
    assert "hunter2" not in str(caught.value)


def test_a_service_that_stays_silent_is_named_and_then_given_up(port, monkeypatch, capfd):
    monkeypatch.setattr(waiting, "NOTICE_SECONDS", 0)
    port.listen()
    with (
        socket.create_connection(port.getsockname(), 5) as connection,
        pytest.raises(HeldonceError, match="from the service in 1 sec"),
    ):
        waiting.answer_of("the service", lambda: connection.recv(1), 1)
    assert capfd.readouterr().err == "Waiting for the service ...\n"


def test_an_alarm_goes_out_and_is_shown_though_mlflow_is_down(project, port, webhook, monkeypatch):
    path, _ = watched(project, decayed(), notify={"url_env": "HOOK"})
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://{}:{}".format(*port.getsockname()))
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with pytest.raises(HeldonceError, match="MLflow at") as caught:
        heldonce.monitor(path, as_of=LATER, prefect=False)
    assert (bool(caught.value.result.to_dict()["alarm"]), len(webhook.received)) == (True, 1)


def test_a_server_that_cannot_start_gives_its_cause(tmp_path, port):
    url, log = "http://{}:{}".format(*port.getsockname()), tmp_path / "server.log"
    words = ["timeit", "-s", "import sqlite3; sqlite3.connect('absent/a.db')"]
    with (
        child_process(words, {}, log) as process,
        pytest.raises(HeldonceError, match="OperationalError: unable to open database file"),
    ):
        Server(url, "/", process, log).wait_until_ready()


@pytest.mark.parametrize(
    ("uri", "name", "message"),
    [("databricks-uc", "churn", "three parts"), ("uc:http://127.0.0.1", "a.b.c", "an alias")],
)
def test_what_unity_catalog_would_refuse_is_refused_first(
    tmp_path, monkeypatch, uri, name, message
):
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", uri)
    with pytest.raises(ProtocolError, match=message):
        registry.require_registry(Store(tmp_path), name)


def test_unity_catalog_takes_our_signature_and_a_model_without_one_is_refused(
    project, tmp_path, monkeypatch
):
    import mlflow.sklearn
    from mlflow.store._unity_catalog.registry.rest_store import UcModelRegistryStore
    from sklearn.dummy import DummyClassifier

    result = heldonce.evaluate(project.write(patients()), prefect=False).to_dict()
    ours, theirs = result["artifacts"]["model"], tmp_path / "unsigned"
    UcModelRegistryStore._validate_model_signature(None, ours)
    mlflow.sklearn.save_model(
        DummyClassifier().fit([[0]], [1]),
        theirs,
        serialization_format="cloudpickle",
        pip_requirements=[],
    )
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", "databricks-uc")
    registry.require_registrable(Store(tmp_path), "ours", ours)
    with pytest.raises(ProtocolError, match=r"signature.*`theirs` lacks"):
        registry.require_registrable(Store(tmp_path), "theirs", theirs)
