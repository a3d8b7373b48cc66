import signal
import time
from types import SimpleNamespace

import shop

import heldonce
from heldonce.cli import main
from projects import eventually, finish
from watching import HOOK, LATER, logged, posts


def test_a_schedule_fires_twice_through_to_a_promotion_and_leaves_no_process(project, webhook):
    table, weeks = shop.rows(), shop.CHANGE + 1
    path = shop.launched(project, table[: 500 * weeks])

    def steps_told():
        time.sleep(1)
        assert served.poll() is None, finish(served)
        return [each["change"] for each in webhook.received if each["kind"] == "retraining"]

    words = "schedule", path, "--flow", "maintain", "--cron", "* * * * *"
    served = project.start(*words, PREFECT_API_URL=None)
    try:
        eventually(lambda: steps_told() == ["waiting"], 400)
        table[4000 : 500 * (weeks + 1)].to_csv(project.folder / "next.csv", index=False)
        (project.folder / "next.csv").replace(project.folder / "live.csv")
        eventually(lambda: steps_told() == ["waiting", "promoted"], 300)
    finally:
        served.send_signal(signal.SIGTERM)
        done = finish(served)
    assert (done.code, "Traceback" in done.err) == (0, False), done.err
    assert heldonce.status(path).to_dict()["studies"][0]["serving"]["version"] == "2"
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
