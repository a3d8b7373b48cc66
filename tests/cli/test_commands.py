import re
import signal
import socket
import sqlite3
import subprocess
import sys
import urllib.request

import pytest

from heldonce.cli import main
from projects import finish
from simulated import LINEAR, patients

HEAVY = {"prefect", "mlflow", "great_expectations", "pandas", "numpy", "sklearn", "pydantic"}
FOLDS = ["fold 1", "fold 2", "fold 3"]


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "heldonce", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "evaluate" in done.stdout
    assert not HEAVY & set(re.findall(r"\| +(\w+)", done.stderr))


def test_an_embedded_run_is_quiet_records_every_task_and_shows_in_the_ui(bare):
    noisy = LINEAR | {"params": {"verbose": 1, "solver": "liblinear"}, "features": ["x1", "x2"]}
    done = finish(
        bare.start("evaluate", bare.write(patients(), candidates={"linear": noisy}), "--json")
    )
    assert (done.code, done.json["verdict"]) == (0, "pass")
    assert "[LibLinear]" in done.err
    assert not re.search("INFO|WARNING|Traceback", done.err)
    assert bare.processes() == []
    assert {path.name for path in bare.folder.iterdir()} == {".heldonce", "data.csv", "study.yaml"}
    database = sqlite3.connect(bare.folder / ".heldonce" / "prefect" / "prefect.db")
    tasks = database.execute("select name, state_type from task_run").fetchall()
    assert {state for _, state in tasks} == {"COMPLETED"}
    fits = [f"fit linear, {rows}" for rows in ("all development rows", *FOLDS)]
    assert sorted(name for name, _ in tasks if name.startswith("fit ")) == fits
    assert ("log result", "COMPLETED") in tasks

    ui = bare.start("ui")
    try:
        mlflow, prefect = re.findall(r"http://127\S+", "".join(ui.stdout.readline() for _ in "123"))
        run = f"/api/2.0/mlflow/runs/get?run_id={done.json['tracking']['run_id']}"
        assert done.json["digests"]["protocol"] in fetch(mlflow + run)
        assert int(fetch(f"{prefect}/api/task_runs/count", b"{}")) == len(tasks)
        assert "<html" in fetch(prefect)
        links = re.findall(r"http://127\S+", "".join(ui.stdout.readline() for _ in "123"))
        [(flow_run,)] = database.execute("select id from flow_run")
        assert done.json["tracking"]["run_id"] in links[0] and links[1].endswith(flow_run)
    finally:
        ui.send_signal(signal.SIGINT)
    assert finish(ui).code == 0
    assert bare.processes() == []


def fetch(url, body=None):
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
    return (
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).read().decode()
    )


@pytest.mark.parametrize(
    ("frame", "changes", "code", "expected"),
    [
        (None, {}, 2, "data.csv"),
        (patients()[:0], {}, 2, "no rows"),
        (patients(), {"target": "why"}, 2, "no column `why`"),
        (patients(), {"sede": 1}, 2, "Did you mean `seed`"),
        (patients(), {"candidates": {"m": {"estimator": "nowhere.Model"}}}, 2, "cannot import"),
        (patients(), {"split": {"holdout": 0}}, 2, "heldonce develop"),
        (patients().assign(y=0), {}, 3, "only one class"),
    ],
)
def test_bad_input_gets_a_message_and_its_exit_code(project, capfd, frame, changes, code, expected):
    assert main(["evaluate", str(project.write(frame, **changes))]) == code
    out, err = capfd.readouterr()
    assert expected in " ".join((out + err).split())
    assert "Traceback" not in err


def test_the_terminal_shows_the_verdict_and_users_text_as_text(project, capfd):
    name = "[bold]x\x1b[2J"
    path = str(project.write(patients(), candidates={name: LINEAR | {"features": ["x1", "x2"]}}))
    assert main(["evaluate", path]) == 0
    out = capfd.readouterr().out
    assert "Verdict: pass (first look)" in out
    assert "[bold]x" in out
    assert "\x1b" not in out
    assert main(["status", path]) == 0
    assert "(first): pass" in capfd.readouterr().out
    assert main(["evaluate", str(project.write(seed=1))]) == 4
    assert "--reuse WHY" in capfd.readouterr().err


def test_bad_usage_is_json_when_json_was_asked_for(bare):
    done = bare.run("evaluate", "--json")
    assert (done.code, done.json["kind"]) == (2, "error")


def test_a_prefect_server_that_is_down_is_exit_1(bare):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://user:hunter2@127.0.0.1:{closed.getsockname()[1]}/api"
        done = bare.run("develop", bare.write(patients()), PREFECT_API_URL=url)
    assert (done.code, "does not answer" in done.err) == (1, True)
    assert "hunter2" not in done.err


def test_telemetry_is_off_when_a_framework_is_loaded(tmp_path):
    names = ["DO_NOT_TRACK", "MLFLOW_DISABLE_TELEMETRY"]
    (tmp_path / "spy.py").write_text(f"import os; print(*map(os.getenv, {names}))")
    script = "from heldonce.adapters.quiet import framework; framework('spy')"
    said = subprocess.check_output([sys.executable, "-c", script], env={}, cwd=tmp_path)
    assert said.split() == [b"true"] * 2
