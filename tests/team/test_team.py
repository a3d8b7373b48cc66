"""One study on real team servers: raced for on Dask, then taken up by other machines."""

import os
import re
import shlex
import shutil
import socket
import urllib.request
from contextlib import chdir
from datetime import UTC, datetime
from pathlib import Path

import pytest
from team.services import HOST, PASSWORDS, Stack, end

import heldonce
import steps
from heldonce.cli import main
from projects import COMMAND, Project, artifact, eventually, part
from simulated import patients
from support import ROOT

TEAM = ("HELDONCE_LEDGER_URL", "PGPASSWORD", "MLFLOW_TRACKING_URI", "PREFECT_API_URL")
DATA, LIVE = patients(1810), patients(620, seed=1, first=1810)
KEYS = {
    "columns": {"id": "visit", "time": "day", "exclude": ["patient"]},
    "candidates": {"own": {"estimator": "own_model.Pausing", "search": {"C": [0.01, 1]}}},
    "cv": {"outer": 2, "inner": 2, "repeats": 1},
    "monitor": {"data": "live.csv", "tolerance": 0.1},
}
# Two protocols, so that the loser cannot replay the winner's look. Their fits are the same.
MARGINS = {"ann": 0.001, "bob": 0.002}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("team")) as stack:
        stack.start("dask-scheduler")
        stack.start_postgres()
        stack.start("prefect")
        stack.start("mlflow")
        for name in ("worker-1", "worker-2"):
            stack.start_worker(name, FIRST_FIT_STALLS=str(stack.folder / "stalled"))

        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker
        from prefect.settings import PREFECT_API_URL, temporary_settings

        stack.wait_until_healthy("dask-scheduler", "worker-1", "worker-2", "mlflow", "prefect")
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name, value in team_variables(stack).items():
            patch.setenv(name, value)
        stack.enter_context(temporary_settings({PREFECT_API_URL: os.environ["PREFECT_API_URL"]}))
        yield stack
        # Or they would go on calling a server that is gone.
        EventsWorker.drain_all(timeout=30, at_exit=True)
        APILogWorker.drain_all(timeout=30, at_exit=True)
    assert Project(stack.folder).processes() == []


def team_variables(stack):
    return {name: stack.environment("heldonce")[name] for name in TEAM}


def study(stack, machine, margin, data=None, live=None, **changes):
    folder = stack.home(machine)
    shutil.copy(Path(__file__).with_name("own_model.py"), folder)
    if live is not None:
        live.to_csv(folder / "live.csv", index=False)
    compare = {"baseline": "naive", "margin": margin, "promote": "study@champion"}
    return Project(folder).write(data, compare=compare, **KEYS | changes)


@pytest.fixture(scope="module")
def race(stack):
    """Both clients fit on the cluster, which loses a worker, and reach the claim together."""
    cluster, stalled = f"tcp://{HOST}:{stack.ports['8786']}", stack.folder / "stalled"
    variables = team_variables(stack) | {"STARTING_LINE": str(stack.home("line"))}
    in_url = variables | {"PGPASSWORD": ""}
    in_url["HELDONCE_LEDGER_URL"] = variables["HELDONCE_LEDGER_URL"].replace(
        "@", f":{variables['PGPASSWORD']}@"
    )
    for (name, margin), environment in zip(MARGINS.items(), (variables, in_url), strict=True):
        words = [COMMAND, "evaluate", study(stack, name, margin, DATA), "--dask", cluster]
        stack.spawn(name, words, environment)

    def codes():
        found = {name: stack.processes[name].poll() for name in MARGINS}
        assert set(found.values()) <= {None, 0, 4}, [stack.log(name) for name in MARGINS]
        return found

    eventually(lambda: None not in codes().values() or stalled.is_symlink(), 300)
    workers = {
        stack.processes[name].pid: stack.processes[name] for name in ("worker-1", "worker-2")
    }
    workers[int(os.readlink(stalled))].kill()
    eventually(lambda: None not in codes().values(), 300)
    return codes()


@pytest.fixture(scope="module")
def margin(race):
    """Of the protocol that won."""
    return MARGINS[min(race, key=race.get)]


@pytest.fixture(scope="module")
def replayed(stack, margin):
    return heldonce.evaluate(study(stack, "replaying", margin, DATA))


def test_of_two_clients_exactly_one_gets_the_look(stack, race):
    assert sorted(race.values()) == [0, 4]
    assert len(list(stack.home("line").iterdir())) == 2
    assert not any("Traceback" in stack.log(name) for name in race)
    assert len(heldonce.status(stack.home("ann") / "study.yaml").to_dict()["looks"]) == 1


def test_a_cluster_that_loses_a_worker_gives_the_local_numbers(
    stack, race, margin, replayed, monkeypatch
):
    # The killed fit may have been the loser's, whose folds are in its store.
    loser = heldonce.develop(stack.home(max(race, key=race.get)) / "study.yaml")
    monkeypatch.delenv("HELDONCE_LEDGER_URL")
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    local = heldonce.evaluate(study(stack, "alone", margin, DATA))
    assert local.to_dict()["look"]["status"] == "first"
    for name in ("digests", "leaderboard", "settings", "scores", "comparisons"):
        assert replayed.to_dict()[name] == local.to_dict()[name]
    for result, table in ((replayed, "predictions"), (loser, "cv_predictions")):
        assert artifact(result, table).equals(artifact(local, table))


def test_an_empty_folder_replays_and_the_alias_loads_through_the_server(stack, replayed):
    import mlflow

    parts = replayed.to_dict()
    assert (parts["look"]["status"], parts["promotion"]["version"]) == ("replayed", "1")
    run = mlflow.MlflowClient().get_run(parts["tracking"]["run_id"])
    assert run.info.artifact_uri.startswith("mlflow-artifacts:")
    champion = mlflow.pyfunc.load_model("models:/study@champion")
    assert list(champion.predict(LIVE)) == list(replayed.model.predict(LIVE))


def test_an_empty_folder_verifies_without_the_data(stack, margin):
    checks = part(heldonce.verify(study(stack, "verifying", margin)), "checks")
    assert list(checks.id[checks.status != "passed"]) == ["data"]
    assert {"files", "scores", "models", "mlflow"} <= set(checks.id)


def test_a_move_to_the_shared_ledger_remembers_extra_sets_and_developed_rows(stack, monkeypatch):
    project = Project(stack.home("moving"))
    patients(seed=3, first=30_000).to_csv(project.folder / "abroad.csv", index=False)
    patients(seed=4, first=40_000).to_csv(project.folder / "explored.csv", index=False)
    keys = {"columns": {"id": "visit", "exclude": ["patient", "day"]}}
    with monkeypatch.context() as alone:
        alone.delenv("HELDONCE_LEDGER_URL")
        alone.delenv("MLFLOW_TRACKING_URI")
        extra = {"extra_sets": {"abroad": "abroad.csv"}}
        heldonce.evaluate(project.write(patients(seed=2, first=20_000), compare=extra, **keys))
        heldonce.develop(project.write(file="explored.yaml", data="explored.csv", **keys))
    with pytest.raises(heldonce.HoldoutUsedError):
        heldonce.evaluate(project.write(file="abroad.yaml", data="abroad.csv", **keys))
    moved = project.write(file="explored.yaml", data="explored.csv", seed=1, **keys)
    assert heldonce.evaluate(moved).to_dict()["look"]["status"] == "reused"


def files_with_a_password(stack, folder):
    passwords = [stack.variables[name] for name in PASSWORDS]
    # A dump writes binary columns in hexadecimal.
    pattern = "|".join([*passwords, *(each.encode().hex() for each in passwords)]).encode()
    files = filter(Path.is_file, folder.rglob("*"))
    return [path for path in files if re.search(pattern, path.read_bytes())]


def documented(language, containing):
    blocks = re.findall(
        rf"```{language}\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.S
    )
    (block,) = (each for each in blocks if containing in each)
    return block


def test_a_work_pool_carries_on_the_monitoring_of_another_machine(stack, margin):
    from mlflow import MlflowClient
    from prefect import get_client
    from prefect.states import Scheduled

    command = ["env", *shlex.split(documented("sh", "prefect worker"))]
    stack.spawn("pool", command, team_variables(stack) | {"PREFECT_WORKER_QUERY_SECONDS": "2"})
    first = heldonce.monitor(study(stack, "monitoring", margin, live=LIVE[:310])).to_dict()

    def points():
        return len(MlflowClient().get_metric_history(first["tracking"]["run_id"], "window/rows"))

    assert points() == 1
    with get_client(sync_client=True) as client:

        def scheduled():
            assert stack.processes["pool"].poll() is None, stack.log("pool")
            return [run for run in client.read_flow_runs() if run.work_pool_name == "heldonce"]

        eventually(lambda: scheduled() or client.read_work_pools(), 120)
        with chdir(study(stack, "pooled", margin, live=LIVE).parent):
            exec(documented("python", ".deploy("), {})
        eventually(scheduled, 120)
        run = scheduled()[0]
        assert run.auto_scheduled
        # Brought forward from six in the morning.
        client.set_flow_run_state(run.id, Scheduled(scheduled_time=datetime.now(UTC)), force=True)

        def state():
            return client.read_flow_run(run.id).state

        eventually(lambda: state().is_running() or state().is_final(), 300)
        # A file that Prefect keeps only while the run lasts would be gone by the last test.
        assert files_with_a_password(stack, stack.home("pool")) == []
        eventually(lambda: state().is_final(), 300)
        assert state().is_completed(), stack.log("pool")
    end(stack.processes["pool"])
    assert points() == 2


def test_the_scheduled_service_becomes_healthy_and_leaves_the_study_folder_alone(stack, margin):
    folder = study(stack, "mounted", margin, live=LIVE).parent
    before = sorted(folder.iterdir())
    service = stack.start("heldonce", cwd=folder)
    stack.wait_until_healthy("heldonce")
    service.terminate()
    assert service.wait(60) == 0, stack.log("heldonce")
    assert sorted(folder.iterdir()) == before


def test_the_servers_answer_a_browser_on_the_host(stack):
    def get(port, path, host):
        request = urllib.request.Request(f"http://{HOST}:{stack.ports[port]}{path}")
        request.add_header("Host", host)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(request, timeout=60) as response:
            return response.read().decode()

    assert "Default" in get(
        "5000", "/api/2.0/mlflow/experiments/get?experiment_id=0", "localhost:1"
    )
    assert os.environ["PREFECT_API_URL"] in get("4200", "/ui-settings", "localhost:1")


@pytest.mark.parametrize("role", ["heldonce", "mlflow"])
def test_a_refused_login_is_explained_without_the_password(stack, role, monkeypatch, capfd):
    """MLflow's password is wrong for the ledger's role, and its own role may not connect."""
    password = stack.variables["MLFLOW_DB_PASSWORD"]
    url = os.environ["HELDONCE_LEDGER_URL"].replace("heldonce@", f"{role}:{password}@")
    monkeypatch.setenv("HELDONCE_LEDGER_URL", url)
    assert main(["evaluate", str(study(stack, "refused", 0, DATA))]) == 1
    said = " ".join("".join(capfd.readouterr()).split())
    assert "The ledger at HELDONCE_LEDGER_URL cannot be used" in said
    assert ("password authentication failed" if role == "heldonce" else "permission denied") in said
    assert password not in said


def test_two_files_of_one_name_are_two_studies_on_any_machine(stack, webhook):
    def machine(name, seed):
        live = patients(620, seed + 1, 1810)
        live = live.assign(y=1 - live.y) if seed == 20 else live
        project = Project(stack.home(name))
        live.to_csv(project.folder / "live.csv", index=False)
        monitor = KEYS["monitor"] | {"notify": {"url_env": "HOOK"}}
        return project.write(
            patients(1810, seed), "twin.yaml", columns=KEYS["columns"], monitor=monitor
        )

    looks = {
        seed: steps.evaluate(machine(f"first-{seed}", seed)).to_dict()["id"] for seed in (20, 30)
    }
    for name in ("first", "later"):
        for seed, look in looks.items():
            found = steps.monitor(machine(f"{name}-{seed}", seed), as_of="2025-09-01").to_dict()
            assert (found["serving"]["reference"]["look"], bool(found["alarm"])) == (
                look,
                seed == 20,
            )
    assert [each["change"] for each in webhook.received] == ["opened"]

    path, url = machine("first-30", 30), os.environ["HELDONCE_LEDGER_URL"]
    with socket.socket() as dead, pytest.MonkeyPatch.context() as patch:
        dead.bind((HOST, 0))
        port = f":{dead.getsockname()[1]}/"
        patch.setenv("HELDONCE_LEDGER_URL", re.sub(r":\d+/", port, url))
        assert [main(["monitor", str(path), "--gate"]) for _ in "12"] == [5, 5]
    steps.monitor(path, as_of="2025-09-01", gate=True)
    assert [(each["kind"], each["change"]) for each in webhook.received[1:]] == [
        ("blind", "opened"),
        ("blind", "resolved"),
    ]


def test_a_dead_scheduler_is_named_in_the_error(stack, capfd):
    other = patients(200, seed=2, first=5000)
    path = study(stack, "waiting", 0, other, name="other", monitor=None)
    # Bound, so that nothing else can answer there, but not listening.
    with socket.socket() as dead:
        dead.bind((HOST, 0))
        address = f"tcp://{HOST}:{dead.getsockname()[1]}"
        assert main(["develop", str(path), "--dask", address]) == 1
    said = " ".join("".join(capfd.readouterr()).split())
    assert f"The Dask cluster at {address} does not answer" in said
    assert "Traceback" not in said


def test_no_password_is_in_any_log_store_artifact_or_database(stack, replayed):
    """Last, so that it searches what all the others left."""
    stack.run("dump", ["pg_dumpall"], stack.superuser)
    assert all(table in stack.log("dump") for table in ("heldonce_objects", "flow_run", "metrics"))
    assert any(stack.home("mlflow").glob("artifacts/**/result.json"))
    assert files_with_a_password(stack, stack.folder) == []
