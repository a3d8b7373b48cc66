"""Incidents over time: what opens one, what closes it, and who is told."""

import os
import sqlite3
import time
from email.utils import formatdate
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from mlflow import MlflowClient

import heldonce
import steps
from heldonce import HeldonceError, ProtocolError
from heldonce.errors import GateError
from projects import finish
from support import real_data
from watching import DATED, HOOK, LATER, LIVE, LOG, ROLES, SILENT, logged, posts, statuses, watched

MONTH = LOG.day.dt.month
INVERTED = LOG.assign(score=LOG.score.mask(MONTH >= 8, 1 - LOG.score))
MONDAY = pd.Timestamp("2025-01-06")


def census(project):
    """The real log with simulated dates: 2015 is the reference, and the rest are 52 weeks.

    Those are shuffled, since in the survey's order three weeks hold mostly people in institutions,
    on whom the AUC really falls to 0.81.
    """
    log = pd.read_parquet(real_data("census_log.parquet")).drop(columns="year")
    log = pd.concat([log[:17197], log[17197:].sample(frac=1, random_state=0)], ignore_index=True)
    days = np.floor((np.arange(len(log)) - 17197) * 364 / (len(log) - 17197))
    log = log.assign(day=MONDAY + pd.to_timedelta(days, "D"), employed=log.employed.astype(float))
    monitor = {"data": "log.parquet", "predictions": "score", "window": "week", "notify": HOOK}
    monitor |= {"reference": {"until": f"{MONDAY:%F}"}, "tolerance": 0.02}
    keys = {"data": None, "cv": None, "candidates": None, "target": "employed", "metric": "roc_auc"}
    return log, project.write(columns={"id": "id", "time": "day"}, monitor=monitor, **keys)


def run_after(project, log, week):
    """The run of the Monday after a week, on the rows that exist by then."""
    as_of = MONDAY + pd.Timedelta(weeks=week + 1)
    log[log.day < as_of].to_parquet(project.folder / "log.parquet")
    return steps.monitor(project.folder / "study.yaml", as_of=as_of)


def test_a_healthy_year_of_the_census_log_posts_nothing(project, webhook):
    log, _ = census(project)
    for week in (0, 25, 51):
        result = run_after(project, log, week)
    assert (statuses(result), webhook.received) == (["ok"] * 52, [])


def test_a_year_of_the_census_log_posts_each_incident_at_once_and_once(project, webhook):
    log, path = census(project)
    week, feature = (log.day - MONDAY).dt.days // 7, "AGEP"
    inverted = (week == 9) & (log.day.dt.day_of_week < 4) | week.between(20, 23)
    log["employed"] = log.employed.mask(inverted, 1 - log.employed).mask(week == 34)
    log[feature] = log[feature].mask(week == 28)
    log["score"] = log.score.mask((week == 40) & (log.index % 2 == 0))
    log = log[week < 49]
    expected = {
        8: [],
        9: [("scan", "opened")],
        10: [("scan", "resolved")],
        19: [],
        20: [("scan", "opened")],
        23: [],
        24: [("scan", "resolved")],
        27: [],
        28: [("blank", "opened")],
        29: [("blank", "resolved")],
        34: [("labels", "opened")],
        35: [("labels", "resolved")],
        40: [("blank", "opened"), ("window", "opened")],
        41: [("blank", "resolved"), ("window", "resolved")],
        44: [],
    }
    for number, told in expected.items():
        result = run_after(project, log, number)
        assert (number, posts(webhook)) == (number, told)
        if number == 9:
            assert (
                'class="verdict fail"' in Path(result.to_dict()["artifacts"]["report"]).read_text()
            )

    (project.folder / "log.parquet").unlink()
    for _ in range(2):
        with pytest.raises(GateError, match="No file matches"):
            steps.monitor(path, as_of="2025-11-24", gate=True)
    assert posts(webhook) == [("run", "opened")]
    run_after(project, log, 46)
    assert posts(webhook) == [("run", "resolved")]

    strike = ("kill", "before", "heldonce.tasks.monitor.judge_windows")
    assert finish(project.fork("monitor", path, "--no-prefect", strike=strike)).code == -9
    run_after(project, log, 48)
    assert posts(webhook) == [("run", "opened"), ("run", "resolved")]

    for number, told in {49: [("rows", "opened")], 51: [], 103: []}.items():
        result = run_after(project, log, number)
        assert (posts(webhook), result.to_dict()["alarm"]["kind"]) == (told, "blind")
    assert len(result.incidents) == result.incidents.id.nunique() == 9


def test_an_acknowledged_incident_opens_again_at_its_date_or_when_it_is_worse(project, webhook):
    noise = np.random.default_rng(0).random(len(LOG)).round(4)
    log = LOG.assign(score=LOG.score.mask(MONTH >= 8, noise).mask(MONTH == 10, 1 - LOG.score))
    path = logged(project, log, notify=HOOK)
    [found] = steps.monitor(path, as_of="2025-09-01").to_dict()["incidents"]
    text = webhook.received[0]["text"]
    assert all(each in text for each in (found["id"], "since 2025-08-01", "Next: ", "Report: "))
    for words, keys in {
        "needs a reason": {"why": " "},
        "has passed": {"why": "x", "until": "2025-08-15"},
        "is no date": {"why": "x", "until": "soon"},
        "is no incident": {"why": "x", "id": "abc"},
        "needs the id": {"why": "x", "accept": True},
    }.items():
        with pytest.raises(ProtocolError, match=words):
            heldonce.ack(path, **keys)
    done = project.run("ack", path, "--why", "Retraining.", "--until", "2025-09-15")
    assert (done.code, "Retraining." in done.out) == (0, True)
    assert steps.monitor(path, as_of="2025-09-14", gate=True).to_dict()["alarm"] is None
    assert heldonce.status(path).to_dict()["studies"][0]["incidents"][0]["state"] == "acknowledged"
    assert steps.monitor(path, as_of="2025-09-15").to_dict()["alarm"]
    heldonce.ack(path, found["id"], why="Still retraining.")
    steps.monitor(path, as_of="2025-10-01", gate=True)
    assert list(steps.monitor(path, as_of=LATER).incidents.id) == [found["id"]]
    changes = ["opened", "acknowledged", "reopened", "acknowledged", "worse"]
    assert posts(webhook) == [("scan", each) for each in changes]


def test_an_accepted_change_becomes_the_normal_and_another_is_still_found(project):
    noise = np.random.default_rng(0).random(len(LOG)).round(4)
    log = LOG.assign(
        score=LOG.score.mask(MONTH >= 8, noise).mask(MONTH == 10, 1 - LOG.score),
        x3=(LOG.x3 + 50 * (MONTH >= 8)).mask(MONTH == 10),
    )
    path = logged(project, log)
    for each in steps.monitor(path, as_of="2025-09-01").incidents.id:
        heldonce.ack(path, each, why="A new intake.", accept=True)
    calm = steps.monitor(path, as_of="2025-10-01", gate=True).to_dict()
    assert calm["serving"]["reference"]["estimate"] == pytest.approx(0.5, abs=0.08)
    assert ("feed" in calm, "not shown to be worse" in calm["conclusion"]) == (False, True)
    later = steps.monitor(path, as_of=SILENT).incidents.query("state == 'open'")
    assert sorted(later.rule) == ["blank", "rows", "scan"]
    with pytest.raises(ProtocolError, match="cannot become the normal"):
        heldonce.ack(path, later.set_index("rule").id["rows"], why="Fine.", accept=True)


def test_an_earlier_as_of_closes_no_incident_and_renewal_closes_all(project, webhook):
    path = logged(project, INVERTED, notify=HOOK)
    steps.monitor(path, as_of=SILENT)
    assert set(steps.monitor(path, as_of="2025-08-01").incidents.state) == {"open"}
    assert set(steps.monitor(path, as_of=SILENT, renew=True).incidents.state) == {"resolved"}
    assert [change for _, change in posts(webhook)] == ["opened"] * 2 + ["resolved"] * 2
    assert steps.monitor(path, as_of="2026-02-01").to_dict()["alarm"]["window"] == "2026-01-01"


@pytest.mark.parametrize(
    ("columns", "calm", "silent"),
    [(DATED, "2025-11-20", "2025-12-15"), ({"exclude": ["day", "visit"]}, "2025-12-01", SILENT)],
)
def test_windows_of_rows_go_blind_when_the_log_stops(project, columns, calm, silent):
    path = logged(project, columns=columns, window=300, reference={"rows": 1810})
    for as_of in (LATER, calm):
        steps.monitor(path, as_of=as_of, gate=True)
    assert list(steps.monitor(path, as_of=silent).incidents.rule) == ["rows"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"day": LOG.day.mask(LOG.index % 3 == 0)}, "no time that can be read"),
        ({"day": LOG.day.mask(LOG.index % 3 == 0, pd.Timestamp("2001-01-01"))}, "dated before"),
        ({"day": LOG.day.mask(LOG.index % 3 == 0, pd.Timestamp("2099-01-01"))}, "in the future"),
        ({"visit": LOG.visit.mask(LOG.index % 3 == 0, LOG.visit - 600)}, "with the same id"),
    ],
)
def test_many_rows_left_out_are_an_incident_whatever_the_reason(project, change, words):
    healthy = LOG[MONTH < 10]
    keys = {"reference": {"rows": 1810}}
    steps.monitor(logged(project, healthy, **keys), as_of="2025-10-01", gate=True)
    log = pd.concat([healthy, LOG.assign(**change)[MONTH == 10]])
    found = steps.monitor(logged(project, log, **keys), as_of=LATER).incidents.set_index("rule")
    assert (words in found.message["left_out"], found.state["left_out"]) == (True, "open")
    mended = steps.monitor(logged(project, **keys), as_of=LATER, gate=True)
    assert set(mended.incidents.state) == {"resolved"}


def test_a_protocol_that_no_longer_loads_is_posted_and_a_typo_in_a_flag_is_not(project, webhook):
    path = logged(project, notify=HOOK)
    steps.monitor(path, as_of=LATER)
    assert (project.run("monitor", path, "--as-of", "soon").code, posts(webhook)) == (2, [])
    text = path.read_text()
    path.write_text(text + "metric: [")
    codes = [project.run("monitor", path, *flags).code for flags in ((), ("--gate",))]
    assert (codes, posts(webhook)) == ([2, 5], [("run", "opened")])
    path.write_text(text)
    steps.monitor(path, as_of=LATER, gate=True)
    assert posts(webhook) == [("run", "resolved")]


def test_a_post_does_not_wait_for_mlflow(project, webhook, monkeypatch):
    path, seen = logged(project, INVERTED, notify=HOOK), []

    def track(*_):
        seen.extend(posts(webhook))
        raise HeldonceError("MLflow is down.")

    monkeypatch.setattr("heldonce.tasks.monitor.track_windows", track)
    with pytest.raises(HeldonceError, match="MLflow is down") as failure:
        steps.monitor(path, as_of=LATER)
    assert (seen, posts(webhook)) == ([("scan", "opened")], [])
    assert failure.value.result.to_dict()["alarm"]


def test_retry_after_is_waited_out_or_left_for_a_later_run(project, webhook):
    path = logged(project, INVERTED, notify=HOOK)
    webhook.answers += [(503, formatdate(time.time() + 3000, usegmt=True)), (429, "1")]
    for _ in range(2):
        with pytest.raises(HeldonceError, match="asked us to wait until"):
            steps.monitor(path, as_of=LATER)
    assert (len(webhook.received), len(set(webhook.keys))) == (2, 1)
    with sqlite3.connect(project.folder / ".heldonce" / "ledger.db") as ledger:
        ledger.execute("UPDATE heldonce_outbox SET not_before = '2020-01-01T00:00:00Z'")
    for _ in range(2):
        steps.monitor(path, as_of=LATER)
    assert len(webhook.received) == 3


def test_a_kill_between_a_post_and_its_record_does_not_repeat_it(project, webhook):
    path = logged(project, INVERTED, notify=HOOK)
    strike = ("kill", "after", "pathlib:Path.touch")
    words = ("monitor", path, "--as-of", LATER, "--no-prefect")
    assert finish(project.fork(*words, strike=strike)).code == -9
    assert (project.run(*words).code, posts(webhook)) == (0, [("scan", "opened")])


def test_teams_gets_a_card_and_other_services_go_through_apprise(project, webhook, monkeypatch):
    url = os.environ["HOOK"]
    monkeypatch.setenv("HOOK", f"{url}/workflows/1/triggers/manual/paths/invoke?sig=2")
    path = logged(project, INVERTED, notify=HOOK)
    steps.monitor(path, as_of=LATER)
    [card] = webhook.received.pop()["attachments"]
    assert (card["content"]["type"], "roc_auc" in str(card)) == ("AdaptiveCard", True)
    monkeypatch.setenv("HOOK", url.replace("http://", "json://"))
    heldonce.ack(path, why="<!channel> @everyone")
    [sent] = webhook.received
    assert "is acknowledged" in sent["title"]
    assert "<!channel>" not in sent["message"] and "@everyone" not in sent["message"]
    monkeypatch.setenv("HOOK", "hunter2://nothing")
    with pytest.raises(ProtocolError, match="set HOOK to") as refusal:
        steps.monitor(path, as_of=LATER)
    assert "hunter2" not in str(refusal.value)


def test_a_webhook_that_is_added_later_hears_only_of_what_still_stands(project, webhook):
    log = INVERTED.assign(x3=LOG.x3.mask(MONTH == 8))
    for as_of in ("2025-09-01", LATER):
        steps.monitor(logged(project, log), as_of=as_of)
    steps.monitor(logged(project, log, notify=HOOK), as_of=LATER)
    assert posts(webhook) == [("scan", "opened")]


def test_mlflow_hears_of_a_silent_feed_and_marks_a_superseded_run(project):
    def run_of(result):
        tracking = result.to_dict()["tracking"]
        return MlflowClient(tracking["uri"]).get_run(tracking["run_id"])

    first = steps.monitor(logged(project), as_of=LATER)
    steps.monitor(logged(project), as_of=SILENT)
    assert run_of(first).data.tags["heldonce.alarm"] == "2025-11-01"
    corrected = LOG.assign(y=LOG.y.mask(LOG.index == 2000, 1 - LOG.y))
    second = run_of(steps.monitor(logged(project, corrected), as_of=SILENT))
    assert run_of(first).data.tags["heldonce.superseded_by"] == second.info.run_id
    assert "heldonce.superseded_by" not in second.data.tags


def test_the_alarm_is_on_record_in_the_embedded_server_when_the_command_ends(project):
    path = logged(project, INVERTED)
    assert finish(project.start("monitor", path, "--as-of", LATER, PREFECT_API_URL=None)).code == 0
    with sqlite3.connect(project.folder / ".heldonce" / "prefect" / "prefect.db") as server:
        found = server.execute("SELECT payload FROM events WHERE event = 'heldonce.alarm'")
        assert ["2025-08-01" in payload for (payload,) in found] == [True]


@pytest.mark.parametrize(
    ("log", "keys"),
    [
        (INVERTED.assign(y=LOG.y.mask((MONTH == 8) & (LOG.index % 5 == 0))), {}),
        (INVERTED.assign(x1=LOG.x1.astype(object).mask(LOG.index == 2200, "x")), {}),
        (INVERTED, {"columns": DATED | {"label_delay": "20d"}}),
        (INVERTED, {"window": "quarter"}),
        (INVERTED.rename(columns={"y": "late"}), {"target": "late"}),
    ],
)
def test_an_incident_outlasts_the_loss_of_its_windows_scores_and_edits(project, webhook, log, keys):
    path = logged(project, INVERTED, notify=HOOK)
    [found] = steps.monitor(path, as_of="2025-09-01").incidents.id
    target = keys.pop("target", "y")
    logged(project, log, notify=HOOK, **keys)
    path.write_text(path.read_text().replace("target: y", f"target: {target}"))
    assert steps.monitor(path, as_of="2025-09-02").incidents.set_index("id").state[found] == "open"
    steps.monitor(logged(project, INVERTED, notify=HOOK), as_of="2025-09-03")
    assert [each for each in posts(webhook) if each[0] == "scan"] == [("scan", "opened")]


def test_an_edit_keeps_what_was_accepted_and_posts_no_old_incident_again(project, webhook):
    log = INVERTED.assign(x3=LOG.x3 + 50 * (MONTH >= 8), x2=LOG.x2.mask(MONTH == 7))
    path = logged(project, log, notify=HOOK)
    for each in steps.monitor(path, as_of="2025-10-01").incidents.query("state == 'open'").id:
        heldonce.ack(path, each, why="Meant", accept=True)
    assert "Meant. Nothing" in webhook.received[-1]["text"]
    posts(webhook)
    for keys in ({"timezone": "Europe/Oslo"}, {"window": "week"}):
        steps.monitor(logged(project, log, notify=HOOK, **keys), as_of=LATER, gate=True)
    assert posts(webhook) == []


def test_a_longer_label_delay_ends_the_wait_for_labels_of_an_evaluated_model(project):
    live = LIVE.assign(y=LIVE.y.where(LIVE.day < "2025-08-01"))
    path, _ = watched(project, live)
    assert list(steps.monitor(path, as_of="2025-09-01").incidents.rule) == ["labels"]
    monitor = {"data": "live.csv", "tolerance": 0.02}
    project.write(columns=ROLES | {"label_delay": "30d"}, monitor=monitor)
    result = steps.monitor(path, as_of="2025-09-02", gate=True)
    assert statuses(result) == ["ok", "provisional"]
    assert "changed after" not in str(result.to_dict()["notes"])


def test_an_export_that_is_usually_late_is_waited_for(project, webhook):
    for month in (8, 9, 10):
        for day, known in ((1, month - 1), (2, month)):
            path = logged(project, LOG[known > MONTH], notify=HOOK, reference={"rows": 1510})
            steps.monitor(path, as_of=f"2025-{month:02}-0{day}")
    assert posts(webhook) == [("rows", "opened"), ("rows", "resolved")]
    steps.monitor(path, as_of="2025-11-05")
    assert posts(webhook) == [("rows", "opened")]


def test_a_blank_column_that_is_then_dropped_is_not_called_mended(project):
    log = LOG.assign(x3=LOG.x3.mask(MONTH >= 8))
    steps.monitor(logged(project, log), as_of=LATER)
    found = steps.monitor(logged(project, log.drop(columns="x3")), as_of=LATER).incidents
    assert list(found.query("state == 'open'").rule) == ["missing"]
