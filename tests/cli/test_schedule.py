import signal
import time
from types import SimpleNamespace

import heldonce
from heldonce.cli import main
from projects import eventually, finish
from simulated import patients
from watching import HOOK, LATER, logged, posts


def test_a_schedule_fires_twice_with_data_arriving_between_and_leaves_no_process(project):
    from mlflow import MlflowClient

    live = patients(620, seed=1, first=1810)
    live[:310].to_csv(project.folder / "live.csv", index=False)
    roles = {"id": "visit", "time": "day", "exclude": ["patient"]}
    path = project.write(
        patients(1810), columns=roles, monitor={"data": "live.csv", "tolerance": 0.1}
    )
    client = MlflowClient(heldonce.evaluate(path).to_dict()["tracking"]["uri"])

    def points():
        time.sleep(2)  # each question costs the run that it waits for some CPU
        assert served.poll() is None, finish(served)
        experiment = client.get_experiment_by_name("study").experiment_id
        runs = client.search_runs([experiment], "tags.`heldonce.kind` = 'monitor'")
        return sum(len(client.get_metric_history(run.info.run_id, "window/rows")) for run in runs)

    served = project.start("schedule", path, "--cron", "* * * * *", PREFECT_API_URL=None)
    try:
        eventually(lambda: points() == 1, 400)
        live.to_csv(project.folder / "next.csv", index=False)
        (project.folder / "next.csv").replace(project.folder / "live.csv")
        eventually(lambda: points() == 2, 300)
    finally:
        served.send_signal(signal.SIGTERM)
        done = finish(served)
    assert (done.code, "Traceback" in done.err) == (0, False), done.err
    assert project.processes() == []


def test_two_files_of_one_name_are_two_deployments(new_project, monkeypatch):
    names = []
    monkeypatch.setattr("prefect.serve", lambda deployment, **_: names.append(deployment.name))
    first, second = (logged(new_project()) for _ in "12")
    for path in (first, second, first):
        assert main(["schedule", str(path), "--cron", "0 6 * * *"]) == 0
    assert names[0] == names[2] != names[1]


def test_a_flow_run_that_fails_or_crashes_is_posted(project, webhook):
    from heldonce.flows.monitor import monitor

    path = logged(project, notify=HOOK)
    monitor(str(path), as_of=LATER)
    [hook] = monitor.on_crashed_hooks
    hook(monitor, SimpleNamespace(parameters={"protocol_path": str(path)}), None)
    monitor(str(path), as_of=LATER)
    (project.folder / "log.csv").unlink()
    assert monitor(str(path), as_of=LATER, return_state=True).is_failed()
    assert posts(webhook) == [("run", each) for each in ("opened", "resolved", "opened")]


def test_a_bad_cron_expression_is_refused_at_once(bare, capfd):
    assert main(["schedule", str(bare.write()), "--cron", "daily"]) == 2
    assert "five cron fields" in capfd.readouterr().err
