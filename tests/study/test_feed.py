"""Faults planted in a real feed, which must be named before any label comes."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import heldonce
import steps
from heldonce import HeldonceError, ProtocolError
from projects import part
from simulated import patients
from support import real_data
from watching import FROZEN, LATER, LIVE, ROLES, SILENT, statuses, watched

BOTH = ["performance", "feed"]


def findings(result):
    windows = result.to_dict()["windows"]
    return [(w["start"], each["column"], each["kind"]) for w in windows for each in w["feed"]]


def test_a_year_of_bikes_is_quiet_until_faults_are_planted(project, tmp_path):
    bikes = pd.read_csv(real_data("bike_sharing.csv")).drop(columns=["casual", "registered"])
    live = bikes[bikes.yr == 1].assign(cnt=np.nan)
    path = project.write(
        bikes[bikes.yr == 0],
        task="regression",
        target="cnt",
        metric="mae",
        columns={"id": "instant", "time": "dteday"},
        candidates={"ridge": {"estimator": "sklearn.linear_model.Ridge"}},
        monitor={"data": "live-*.csv", "window": "week", "tolerance": 10, "alarm_on": BOTH},
    )
    steps.evaluate(path)
    live.to_csv(project.folder / "live-1.csv", index=False)
    # In a copy, since a window that was seen whole is not judged again on fewer rows.
    copy = shutil.copytree(project.folder, tmp_path / "copy") / path.name
    untouched = steps.monitor(copy, as_of="2013-01-01")
    assert (len(untouched.windows), findings(untouched)) == (53, [])
    assert list(untouched.incidents.rule) == ["labels"]

    def during(first, last):
        return live.dteday.between(f"2012-{first}", f"2012-{last}")

    live.loc[during("03-05", "03-25"), "temp"] *= 41
    live.loc[during("04-02", "04-08"), "windspeed"] *= 67
    live.loc[during("05-07", "05-20"), "hum"] = 0.5
    live.loc[during("07-02", "07-08"), "atemp"] = np.nan
    live = live[~during("08-06", "08-12") | (live.hr == 0)]
    renamed = during("09-03", "09-09")
    live[~renamed].to_csv(project.folder / "live-1.csv", index=False)
    live[renamed].rename(columns={"hum": "humidity"}).to_csv(
        project.folder / "live-0.csv", index=False
    )
    result = steps.monitor(path, as_of="2013-01-01")
    assert findings(result) == [
        *((f"2012-03-{day}", "temp", "jump") for day in ("05", "12", "19")),
        ("2012-04-02", "windspeed", "jump"),
        *((f"2012-05-{day}", "hum", "stuck") for day in ("07", "14")),
        ("2012-07-02", "atemp", "blank"),
        ("2012-08-06", None, "volume"),
        ("2012-09-03", "hum", "missing"),
    ]
    told = result.incidents.query("kind == 'feed'")
    assert (len(told), set(told.state), told.opened.min()) == (6, {"resolved"}, "2012-03-05")
    assert "live-0.csv" in result.windows.set_index("start").reason["2012-09-03"]


def test_a_fault_leads_the_page_and_alarms_unless_it_is_asked_not_to(project):
    live = LIVE.assign(x3=LIVE.x3.where(LIVE.day < "2025-09-01", 7))
    path, _ = watched(project, live, alarm_on="performance")
    quiet = steps.monitor(path, as_of="2025-11-01", gate=True).to_dict()
    assert (quiet["alarm"], quiet["conclusion"][:18]) == (None, "The feed is broken")
    assert "<h2>Broken feed</h2>" in Path(quiet["artifacts"]["report"]).read_text()
    path, _ = watched(project, live)
    with pytest.raises(HeldonceError, match="since 2025-09-01, for the feed"):
        steps.monitor(path, as_of="2025-11-01", gate=True)
    assert steps.monitor(path, as_of="2025-11-01", renew=True).to_dict()["alarm"] is None


def test_each_new_fault_is_posted_once_and_so_is_a_feed_that_stops(project, webhook):
    live = LIVE.assign(x3=LIVE.x3.where(LIVE.day.dt.month != 8))
    path, _ = watched(project, live, alarm_on="feed", notify={"url_env": "HOOK"})
    for as_of in ("2025-08-01", "2025-09-01", "2025-11-01", "2025-12-01", SILENT):
        result = steps.monitor(path, as_of=as_of)
    blank, mended, stopped = (each["text"] for each in webhook.received)
    assert "as usual again from 2025-09-01" in mended
    assert "2025-08-01: `x3` is blank in 100% of rows" in blank
    assert "2025-11-01: No rows arrived" in stopped
    assert Path(stopped.split("Report: ")[1]).exists()
    assert [each["until"] for each in result.to_dict()["feed"]] == ["2025-09-01", None]


def test_an_expectation_added_after_the_look_is_checked_and_blocks_no_score(project):
    live = LIVE.assign(latency=np.where(LIVE.index == 400, 900, 20))
    steps.monitor(watched(project, live)[0], as_of=LATER)
    expect = {"type": "expect_column_values_to_be_between", "column": "latency", "max_value": 100}
    result = steps.monitor(watched(project, live, expect=[expect])[0], as_of=LATER)
    assert (findings(result), statuses(result)) == (
        [("2025-08-01", "latency", "expectation")],
        ["ok"] * 4,
    )
    with pytest.raises(ProtocolError, match=r"monitor\.expect\.0\.type"):
        steps.monitor(watched(project, live, expect=[expect | {"type": "expect"}])[0], as_of=LATER)


def test_a_column_that_leaves_a_rolling_export_is_missing_and_the_history_stays(project):
    path, _ = watched(project, LIVE.drop(columns="x2"))
    with pytest.raises(ProtocolError, match="has no column `x2`"):
        steps.monitor(path, as_of=LATER)
    for month, gone in ((7, []), (8, ["x2"]), (9, [])):
        rows = LIVE[LIVE.day.dt.month == month].drop(columns=gone)
        result = steps.monitor(path, data=rows, as_of=LATER)
    assert findings(result) == [("2025-08-01", "x2", "missing")]
    assert statuses(result) == ["ok", "failed", "ok"]


@pytest.mark.parametrize("stray", ["soon", "2025-13-45", "03/04/2025", "2025-07-05T10:00Z"])
def test_one_unreadable_date_is_set_aside_and_counted(project, stray):
    days = LIVE.day.dt.strftime("%Y-%m-%d").mask(LIVE.index == 5, stray)
    result = steps.monitor(watched(project, LIVE.assign(day=days))[0], as_of=LATER)
    assert (result.to_dict()["left_out"]["undated"], result.windows.rows.sum()) == (1, 1229)


def test_dates_that_are_mostly_unreadable_still_stop_the_run(project):
    path, _ = watched(project, LIVE.assign(day="soon"))
    with pytest.raises(HeldonceError, match="cannot be read as a date"):
        steps.monitor(path, as_of=LATER)


def test_logged_predictions_are_scored_and_compared_with_the_stored_model(project):
    path, look = watched(project, predictions="score")
    score = look.model.predict_proba(LIVE)[:, 1].round(3)
    score = np.where(LIVE.day.dt.month == 9, 1 - score, score).clip(0.001, 0.999)
    result = steps.monitor(path, data=LIVE.assign(score=score), as_of=LATER)
    assert findings(result) == [("2025-09-01", "score", "skew")]
    assert statuses(result)[:3] == ["ok", "ok", "degraded"]


def test_logged_scores_are_cut_at_the_threshold_that_the_look_chose(project):
    candidate = {"estimator": "sklearn.linear_model.LogisticRegression"}
    path = project.write(
        FROZEN,
        columns=ROLES,
        metric="recall",
        candidates={"linear": candidate | {"threshold": {"recall": 0.95}}},
        monitor={"data": "live.csv", "tolerance": 0.02, "predictions": "score"},
    )
    model, live = steps.evaluate(path).model, patients(310, seed=1, first=1810)
    result = steps.monitor(path, data=live.assign(score=model.predict_proba(live)[:, 1]))
    recall = model.predict(live)[live.y == 1].mean()
    assert part(result, "windows").scores[0][0]["estimate"] == pytest.approx(recall)


def test_init_asks_for_feed_alarms(project):
    FROZEN.to_csv(project.folder / "data.csv", index=False)
    path = project.folder / "new.yaml"
    heldonce.init(project.folder / "data.csv", target="y", time="day", out=path)
    head, block = path.read_text().split("# monitor:")
    path.write_text(head + "monitor:" + block.replace("\n# ", "\n"))
    assert heldonce.load(path).monitor.alarm_on == tuple(BOTH)


def test_a_glob_of_daily_files_is_read_again_where_a_file_has_changed(project):
    def write(rows):
        for day, each in rows.groupby("day"):
            each.to_csv(project.folder / f"live-{day:%m%d}.csv", index=False)

    path, _ = watched(project, data="live-*.csv")
    write(LIVE[:620])
    assert findings(steps.monitor(path, as_of=LATER)) == []
    write(LIVE[400:410].rename(columns={"x1": "x_1"}))
    for _ in range(2):
        result = steps.monitor(path, as_of=LATER)
        assert findings(result) == [("2025-08-01", "x1", "missing")]
        assert "live-0810.csv" in result.windows.reason[1]
