import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from mlflow import MlflowClient
from prefect import get_client
from sklearn.metrics import log_loss

import heldonce
import steps
from heldonce import HeldonceError, ProtocolError
from heldonce.flows.monitor import monitor as monitor_flow
from projects import Project, eventually, part
from simulated import LINEAR, patients
from support import real_data
from watching import FROZEN, LATER, LIVE, ROLES, SILENT, decayed, history, statuses, watched


def series(result, key="window/linear/log_loss"):
    tracking = result.to_dict()["tracking"]
    points = MlflowClient(tracking["uri"]).get_metric_history(tracking["run_id"], key)
    return [
        (pd.Timestamp(each.timestamp, unit="ms").month, each.value)
        for each in sorted(points, key=lambda p: p.step)
    ]


def test_missed_runs_catch_up_and_reruns_change_nothing(project):
    path, look = watched(project, pd.concat([FROZEN, LIVE]))
    first = steps.monitor(path, as_of="2025-08-15").to_dict()
    assert [(w["start"], w["end"], w["rows"]) for w in first["windows"]] == [
        ("2025-07-01", "2025-08-01", 310)
    ]
    assert first["left_out"]["known"] == 1810
    assert steps.monitor(path, as_of=LATER).to_dict()["new_windows"] == 3
    result = steps.monitor(path, as_of=LATER, gate=True)
    assert [result.to_dict()[key] for key in ("new_windows", "updated_windows", "alarm")] == [
        0,
        0,
        None,
    ]
    months = LIVE.groupby(LIVE.day.dt.month)
    expected = [
        (month, pytest.approx(log_loss(rows.y, look.model.predict_proba(rows))))
        for month, rows in months
    ]
    assert series(result) == expected
    assert statuses(heldonce.status(path)) == ["ok"] * 4


def test_two_runs_at_once_score_each_window_once(project):
    path, _ = watched(project)
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(copy_context().run, steps.monitor, path, as_of=LATER) for _ in "ab"]
    assert sorted(run.result().to_dict()["new_windows"] for run in runs) == [0, 4]
    assert len(series(runs[0].result())) == 4


def test_an_alarm_names_its_onset_goes_out_once_and_is_cleared_by_renewal(project, webhook, server):
    path, _ = watched(project, decayed(), candidate="<!channel>", notify={"url_env": "HOOK"})
    for answer in (500, 302):
        webhook.answers.append(answer)
        with pytest.raises(HeldonceError, match=rf"webhook failed \({answer}\)") as failure:
            heldonce.monitor(path, as_of=LATER)
        assert failure.value.result.to_dict()["alarm"]
    result = heldonce.monitor(path, as_of=LATER)
    assert result.to_dict()["alarm"] == {
        "window": "2025-09-01",
        "onset": "2025-09-01",
        "model": "<!channel>",
        "kind": "performance",
    }
    assert statuses(result) == ["ok", "ok", "degraded", "degraded"]
    assert "x1" in [each["column"] for each in part(result, "windows").drift[2] if each["flagged"]]
    with pytest.raises(HeldonceError, match="gate is closed"):
        steps.monitor(path, as_of=LATER, gate=True)
    assert monitor_flow(str(path), as_of=LATER, gate=True, return_state=True).is_failed()
    assert len(webhook.received) == 3
    for told in ("log_loss of &lt;!channel&gt;", "2025-09-01", "Drifted there: x1", ".html"):
        assert told in webhook.received[-1]["text"]
    assert "<!channel>" not in Path(result.to_dict()["artifacts"]["report"]).read_text()
    renewed = steps.monitor(path, as_of=LATER, renew=True, gate=True)
    assert (renewed.to_dict()["alarm"], statuses(renewed)) == (None, statuses(result))
    wanted = {
        "event": {"name": ["heldonce.alarm"]},
        "resource": {"id": [f"heldonce.monitor.{result.to_dict()['id']}"]},
    }
    with get_client(sync_client=True) as client:
        eventually(
            lambda: (
                client.request("POST", "/events/filter", json={"filter": wanted}).json()["total"]
                == 1
            )
        )
    files = (each for each in project.folder.rglob("*") if each.is_file())
    assert not any(b"hunter2" in each.read_bytes() for each in files)


def test_labels_that_arrive_apart_late_and_corrected(project):
    def labels(rows):
        rows[["visit", "y"]].to_csv(project.folder / "labels.csv", index=False)

    path, _ = watched(
        project, LIVE.drop(columns="y"), columns=ROLES | {"label_delay": "45d"}, labels="labels.csv"
    )
    labels(LIVE[:0])
    assert statuses(steps.monitor(path, as_of="2025-08-01")) == ["provisional"]
    labels(LIVE[LIVE.y == 1])
    early = steps.monitor(path, as_of="2025-09-10")
    assert (statuses(early), early.to_dict()["alarm"], list(part(early, "windows").scores)) == (
        ["provisional"] * 2,
        None,
        [[], []],
    )
    assert all(part(early, "windows").drift.map(len))
    with pytest.raises(HeldonceError, match="2025-07-01 is overdue"):
        steps.monitor(path, as_of="2025-09-20", gate=True)
    labels(LIVE)
    mature = steps.monitor(path, as_of="2025-10-20")
    assert statuses(mature) == ["ok", "ok", "provisional"]
    labels(pd.concat([LIVE, LIVE[:5].assign(y=1 - LIVE.y[:5])]))
    corrected = steps.monitor(path, as_of="2025-10-20")
    assert list(part(corrected, "windows").revision - part(mature, "windows").revision) == [1, 0, 0]
    before, after = series(mature), series(corrected)
    assert (len(after), after[0] != before[0], after[1]) == (2, True, before[1])


@pytest.mark.parametrize(
    ("column", "value", "reason"),
    [("x2", "broken", "x2"), ("y", 7, "unknown label"), ("x3", 99, "expect_column_values")],
)
def test_one_bad_window_is_reported_and_blocks_no_other(project, column, value, reason):
    expect = [{"type": "expect_column_values_to_be_between", "column": "x3", "max_value": 10}]
    path, _ = watched(project, LIVE[:310], contract={"expect": expect})
    steps.monitor(path, as_of=LATER)
    live = LIVE.astype({column: object})
    live.loc[400, column] = value
    live.to_csv(project.folder / "live.csv", index=False)
    result = steps.monitor(path, as_of=LATER)
    assert (statuses(result), list(part(result, "windows").revision)) == (
        ["ok", "failed", "ok", "ok"],
        [1] * 4,
    )
    assert reason in part(result, "windows").reason[1]


def test_small_windows_carry_into_the_next_and_a_blank_column_is_reported(project):
    live = LIVE.drop(index=range(20, 620)).assign(x3=lambda f: f.x3.where(f.day < "2025-10-01"))
    result = steps.monitor(watched(project, live)[0], as_of=LATER)
    assert statuses(result) == ["too_small", "too_small", "ok", "ok"]
    assert part(result, "windows").scores[2][0]["rows"] == 20 + 300
    [blank] = [each for each in part(result, "windows").drift[3] if each["column"] == "x3"]
    assert "blank" in blank["detail"]


def test_windows_of_rows_lose_no_row_and_need_no_time(project):
    path, _ = watched(
        project, LIVE[:901], columns={"exclude": ["visit", "day", "patient"]}, window=100
    )
    result = steps.monitor(path)
    assert list(part(result, "windows").rows) == [100] * 9 + [1]
    assert statuses(result)[-1] == "too_small"


def test_a_glob_and_a_query_give_the_same_windows_and_a_rolling_export_loses_none(
    project, monkeypatch
):
    path, _ = watched(project)
    expected = part(steps.monitor(path, as_of=LATER), "windows")
    for month, rows in LIVE[150:].groupby(LIVE.day[150:].dt.month):
        rows.to_parquet(project.folder / f"live-{month}.parquet")
    LIVE.to_sql("visits", sqlite3.connect(project.folder / "live.db"), index=False)
    monkeypatch.setenv("WAREHOUSE", f"sqlite:///{project.folder / 'live.db'}")
    for source in ("live-*.parquet", {"sql": "select * from visits", "url_env": "WAREHOUSE"}):
        path = project.write(columns=ROLES, monitor={"data": source, "tolerance": 0.02})
        assert part(steps.monitor(path, as_of=LATER), "windows").equals(expected)


def test_monitoring_needs_a_look_and_outlasts_edits_of_the_protocol(project):
    monitor = {"data": "live.csv", "tolerance": 0.02}
    with pytest.raises(ProtocolError, match="Run `heldonce evaluate` first"):
        steps.monitor(project.write(FROZEN, columns=ROLES, monitor=monitor))
    before = steps.monitor(watched(project, decayed())[0], as_of="2025-10-01").to_dict()
    edits = [
        {"also": ["brier"]},
        {"metric": "brier", "columns": ROLES | {"exclude": ["patient", "x1"]}},
        {"candidates": {"other": LINEAR | {"features": ["x2"]}}, "seed": 3},
    ]
    for edit in edits:
        path = project.write(**{"columns": ROLES, "monitor": monitor} | edit)
        after = steps.monitor(path, as_of=LATER).to_dict()
        assert (after["serving"], after["alarm"]) == (before["serving"], before["alarm"])
        assert [each["id"] for each in after["incidents"]] == [before["incidents"][0]["id"]]
    assert "`seed`, `candidates` changed after the look" in after["notes"][0]


def test_bike_sharing_alarms_by_march(project):
    bikes = pd.read_csv(real_data("bike_sharing.csv"))
    shutil.copy(real_data("bike_sharing.csv"), project.folder / "all.csv")
    path = project.write(
        bikes[bikes.yr == 0],
        task="regression",
        target="cnt",
        metric="mae",
        columns={"id": "instant", "time": "dteday", "exclude": ["casual", "registered"]},
        candidates={"boosted": {"estimator": "sklearn.ensemble.HistGradientBoostingRegressor"}},
        monitor={"data": "all.csv", "tolerance": 10},
    )
    steps.evaluate(path)
    result = steps.monitor(path, as_of="2013-01-01")
    assert len(part(result, "windows")) == 12
    assert result.to_dict()["alarm"]["window"] <= "2012-03-01"


def test_fresh_retrains_on_known_rows_and_meets_the_champion_on_new_ones(project):
    path, first = watched(project, LIVE[:30])
    waiting = steps.evaluate(path, fresh=True)
    assert (waiting.verdict, "look" in waiting.to_dict()) == ("insufficient_data", False)
    assert "needs 50" in waiting.to_dict()["conclusion"]

    live = LIVE.assign(y=LIVE.y.where(LIVE.index < 1200))
    live.to_csv(project.folder / "live.csv", index=False)
    steps.monitor(path, as_of="2025-09-01")
    result = steps.evaluate(path, fresh=True)
    parts, new = result.to_dict(), LIVE[:1200]
    assert (parts["split"]["development_rows"], parts["split"]["holdout_rows"]) == (1810, 1200)
    champion = {"model": "linear", "look": first.to_dict()["id"]}
    assert parts["fresh"] == {
        "champion": champion,
        "earlier_looks": 1,
        "tries": 1,
        "monitored_rows": 620,
        "unlabelled_rows": 30,
        "labelled_share": 1,
        "confidence": None,
        "trained_from": None,
        "after_change": False,
        "broken_rows": 0,
        "by_maintain": False,
    }
    scores = result.scores.set_index("model").estimate
    assert scores["champion"] == pytest.approx(log_loss(new.y, first.model.predict_proba(new)))
    assert scores["linear"] == pytest.approx(log_loss(new.y, result.model.predict_proba(new)))
    assert not np.isclose(scores["linear"], scores["champion"])
    assert parts["look"]["status"] == "first"
    assert steps.evaluate(path, fresh=True).to_dict()["look"]["status"] == "replayed"
    assert result.verdict != "pass"
    assert steps.monitor(path, as_of=LATER).to_dict()["reference"]["look"] == champion["look"]
    assert set(part(heldonce.verify(path), "checks").status) == {"passed"}


def test_fresh_holds_out_only_groups_that_are_new(project):
    roles = {"group": "patient", "exclude": ["visit", "day"]}
    steps.evaluate(project.write(FROZEN, columns=roles))
    returning = LIVE[:500].assign(patient=FROZEN.patient[:500])
    grown = pd.concat([FROZEN, returning, LIVE[500:]])
    split = steps.evaluate(project.write(grown, columns=roles), fresh=True).to_dict()["split"]
    assert (split["development_rows"], split["holdout_rows"]) == (1810 + 500, 730)


def test_windows_of_one_date_are_scored_with_a_caveat(project):
    snapshots = LIVE.assign(day=LIVE.day.dt.to_period("M").dt.start_time)
    result = steps.monitor(watched(project, snapshots)[0], as_of=LATER)
    assert statuses(result) == ["ok"] * 4
    assert "single date" in " ".join(result.to_dict()["notes"])


@pytest.mark.parametrize(
    ("columns", "window"),
    [(ROLES, 300), (ROLES, "week"), ({"exclude": ["visit", "day", "patient"]}, 300)],
    ids=["rows", "carried weeks", "no roles"],
)
def test_a_rolling_export_rewrites_no_history_and_clears_no_alarm(project, columns, window):
    live = decayed("2025-07-01")[:: 2 if window == "week" else 1]
    path, _ = watched(
        project, live[:300] if window == "week" else live[:600], columns=columns, window=window
    )
    before = steps.monitor(path, as_of="2025-08-25" if window == "week" else LATER)
    live[155:].to_csv(project.folder / "live.csv", index=False)
    after = steps.monitor(path, as_of="2025-11-03")
    assert after.to_dict()["windows"][: len(part(before, "windows"))] == before.to_dict()["windows"]
    assert (after.to_dict()["alarm"], part(after, "windows").rows.sum()) == (
        before.to_dict()["alarm"],
        len(live),
    )
    assert after.to_dict()["alarm"]
    if columns == ROLES:
        assert part(steps.monitor(path, as_of="2025-07-20"), "windows").equals(
            part(after, "windows")
        )


def test_a_row_sent_again_for_another_month_moves_and_a_silent_feed_is_named(project):
    path, _ = watched(project, LIVE[:620])
    steps.monitor(path, as_of=LATER)
    again = LIVE[:40].assign(day=pd.Timestamp("2025-08-05"))
    pd.concat([LIVE[:620], again]).to_csv(project.folder / "live.csv", index=False)
    parts = steps.monitor(path, as_of=SILENT).to_dict()
    assert ([each["rows"] for each in parts["windows"]], parts["left_out"]["superseded"]) == (
        [270, 350],
        40,
    )
    assert "No rows have arrived for the last 4 windows" in parts["conclusion"]


def test_codes_stay_text_when_fresh_ones_all_look_like_numbers(project):
    def coded(frame, others):
        return frame.assign(ward=np.where(frame.y, "1.10", np.resize(others, len(frame))))

    coded(LIVE[:310], ["2"]).to_csv(project.folder / "live.csv", index=False)
    monitor = {"data": "live.csv", "tolerance": 0.02}
    path = project.write(coded(FROZEN, ["2", "beta"]), columns=ROLES, monitor=monitor)
    steps.evaluate(path)
    assert part(steps.monitor(path, as_of=LATER), "windows").scores[0][0]["estimate"] < 0.02


def test_two_folders_with_one_protocol_and_one_store_keep_their_own_looks(project):
    looks = {}
    for seed, name in enumerate(["north", "south"], 2):
        (project.folder / name).mkdir()
        LIVE.to_csv(project.folder / name / "live.csv", index=False)
        monitor = {"data": "live.csv", "tolerance": 0.02}
        path = Project(project.folder / name).write(
            patients(1810, seed), columns=ROLES, monitor=monitor
        )
        with pytest.raises(ProtocolError, match="no finished look"):
            steps.monitor(path)
        assert heldonce.status(path).to_dict()["splits"] == []
        steps.develop(path)
        assert len(heldonce.status(path).to_dict()["splits"]) == 1
        looks[path] = steps.evaluate(path).to_dict()["id"]
    for path, look in looks.items():
        assert [each["id"] for each in heldonce.status(path).to_dict()["looks"]] == [look]
        assert steps.monitor(path, as_of="2025-08-01").to_dict()["reference"]["look"] == look
        assert set(part(heldonce.verify(path), "checks").status) == {"passed"}


def test_fresh_takes_corrections_waits_for_labels_and_keeps_to_its_target(project):
    monitor = {"data": "data.csv", "labels": "labels.csv", "tolerance": 0.02}
    first = steps.evaluate(project.write(FROZEN, columns=ROLES, monitor=monitor))
    new = LIVE[:300]
    grown = pd.concat([FROZEN, new.assign(y=np.where(new.y, 0, np.nan)), new[:1]])
    roles = ROLES | {"exclude": ["patient", "x3"]}
    path = project.write(grown, columns=roles, monitor=monitor)
    new[new.y == 1][["visit", "y"]].to_csv(project.folder / "labels.csv", index=False)
    assert "biased few" in steps.evaluate(path, fresh=True).to_dict()["conclusion"]
    new[["visit", "y"]].to_csv(project.folder / "labels.csv", index=False)
    other = project.write(file="other.yaml", columns=roles, target="ward")
    with pytest.raises(ProtocolError, match="with this target"):
        steps.evaluate(other, fresh=True)
    scores = steps.evaluate(path, fresh=True).scores.set_index("model").estimate
    assert scores["champion"] == pytest.approx(log_loss(new.y, first.model.predict_proba(new)))


def two_models(project, live, **monitor):
    """`current` stays in service, since `rival` does without the better feature."""
    live.to_csv(project.folder / "live.csv", index=False)
    path = project.write(
        FROZEN,
        columns=ROLES,
        candidates={"current": LINEAR, "rival": LINEAR | {"features": ["x2"]}},
        compare={"baseline": "current"},
        monitor={"data": "live.csv", "tolerance": 0.02} | monitor,
    )
    assert steps.evaluate(path).verdict == "fail"
    return path


def test_the_model_in_service_is_watched_after_its_challenger_failed(project):
    result = steps.monitor(two_models(project, decayed()), as_of=LATER)
    assert result.to_dict()["watched"] == ["rival", "current"]
    assert [each["model"] for each in result.to_dict()["alarms"]] == ["current"]
    assert list(history(result).status[4:6]) == ["ok", "degraded"]
    for model, alarms in (("rival", False), ("current", True)):
        result = steps.monitor(two_models(project, decayed(), model=model), as_of=LATER).to_dict()
        assert (result["watched"], bool(result["alarm"])) == ([model], alarms)
        assert (result["new_windows"], result["updated_windows"]) == (0, 0)
    with pytest.raises(ProtocolError, match="no finalist"):
        steps.monitor(two_models(project, LIVE, model="naive"), as_of=LATER)


def test_a_column_that_cannot_be_tested_is_not_drawn_as_fine(project):
    slow = [each.assign(x3=np.sin(each.visit / 400)) for each in (FROZEN, LIVE)]
    path = project.write(slow[0], columns=ROLES, monitor={"data": "-", "tolerance": 0.02})
    steps.evaluate(path)
    result = steps.monitor(path, data=slow[1], as_of=LATER)
    assert list(history(result).not_tested) == ["x3"] * 4
    page = Path(result.to_dict()["artifacts"]["report"]).read_text()
    assert page.split("<b>x3</b>")[1].split("</tr>")[0].count(">?<") == 4
    assert page.index(">2025-10-01</td>") < page.index(">2025-07-01</td>")
