"""Logs and labels as they really arrive: late, corrected, half written, or in another spelling."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss, recall_score

import steps
from heldonce import HeldonceError, ProtocolError
from simulated import LINEAR
from watching import DATED, FROZEN, LATER, LIVE, LOG, ROLES, history, logged, statuses

MONTH = LOG.day.dt.month
UNLABELLED, LABELS = LOG.drop(columns="y"), LOG[["visit", "y"]]
WRONG = LABELS.assign(y=LABELS.y.mask(MONTH == 8, 1 - LABELS.y))
BRIER = [brier_score_loss(rows.y, rows.score) for _, rows in LOG[MONTH > 6].groupby(MONTH)]


def save(project, **frames):
    for name, frame in frames.items():
        frame.to_csv(project.folder / f"{name}.csv", index=False)


def test_the_later_label_counts_and_an_unknown_order_is_refused(new_project):
    def brier(project, log=UNLABELLED, **keys):
        path = logged(project, log, metric="brier", **keys)
        return list(history(steps.monitor(path, as_of=LATER, gate=True)).estimate)

    save(project := new_project(), y_9=WRONG, y_10=LABELS[MONTH == 8])
    assert brier(project, labels="y_*.csv") == pytest.approx(BRIER)
    save(project := new_project(), y_first=WRONG, y_corrected=LABELS[MONTH == 8])
    with pytest.raises(ProtocolError, match=r"which file is later.*monitor\.label_time"):
        brier(project, labels="y_*.csv")
    save(project, **{"z_31-08-2025": WRONG, "z_01-09-2025": LABELS})
    with pytest.raises(ProtocolError, match="which file is later"):
        brier(project, labels="z_*.csv")
    newest_first = pd.concat([LABELS.assign(at="2025-11-01"), WRONG.assign(at="2025-10-31")])
    save(project, labels=newest_first)
    with pytest.raises(ProtocolError, match="by `at` the last is not the latest"):
        brier(project, labels="labels.csv")
    assert brier(project, labels="labels.csv", label_time="at") == pytest.approx(BRIER)
    inline = newest_first.merge(UNLABELLED, how="left")
    assert brier(new_project(), inline, label_time="at") == pytest.approx(BRIER)


@pytest.mark.parametrize("spelling", [{0: 0, 1: 1}, {0: False, 1: True}, {0: "no", 1: "yes"}])
def test_a_label_once_seen_is_kept(project, spelling):
    log = UNLABELLED.assign(score=LOG.score.mask(MONTH >= 8, 1 - LOG.score))
    path, labels = logged(project, log, labels="y.csv"), LABELS.assign(y=LOG.y.map(spelling))
    for as_of in pd.date_range("2025-07-04", LATER, freq="20D"):
        first = "2025-01-01" if as_of.day == 4 else as_of - pd.Timedelta(days=30)
        save(project, y=labels[LOG.day.between(first, as_of, inclusive="left")])
        result = steps.monitor(path, as_of=as_of)
    assert statuses(result) == ["ok", "degraded", "degraded", "degraded"]
    assert (list(result.incidents.state), set(result.windows.revision)) == (["open"], {1})


def test_a_spreadsheet_error_in_the_reference_is_set_aside_and_the_column_still_watched(project):
    log = LOG.assign(x3=(LOG.x3 + 10) * np.where(MONTH == 10, 100, 1)).astype({"x3": object})
    log.loc[7, "x3"] = "#DIV/0!"
    result = steps.monitor(logged(project, log), as_of=LATER)
    assert result.incidents[["column", "rule"]].values.tolist() == [["x3", "jump"]]
    assert "1 cell of `x3`" in result.to_dict()["notes"][0]


def test_a_rare_class_needs_the_threshold_that_production_uses(project):
    chance = LOG.score * 0.4
    log = LOG.assign(score=chance, y=(np.random.default_rng(0).random(len(LOG)) < chance) * 1)
    with pytest.raises(ProtocolError, match=r"monitor\.threshold: is required"):
        steps.monitor(logged(project, log, metric="recall"), as_of=LATER)
    result = steps.monitor(logged(project, log, metric="recall", threshold=0.2), as_of=LATER)
    expected = recall_score(log.y[MONTH < 7], log.score[MONTH < 7] > 0.2)
    assert result.to_dict()["reference"]["estimate"] == pytest.approx(expected)


def test_a_threshold_cuts_a_looks_reference_as_it_cuts_the_log(project):
    monitor = {"data": "-", "tolerance": 0.02, "predictions": "score", "threshold": 0.2}
    look = steps.evaluate(
        path := project.write(FROZEN, columns=ROLES, metric="recall", monitor=monitor)
    )
    live = LIVE.assign(score=look.model.predict_proba(LIVE)[:, 1])
    result, held = steps.monitor(path, data=live, as_of=LATER, gate=True), look.predictions
    expected = recall_score(FROZEN.y[held.row], held["linear.probability.1"] > 0.2)
    assert result.to_dict()["reference"]["estimate"] == pytest.approx(expected)
    assert history(result).estimate[0] == pytest.approx(
        recall_score(live.y[:310], live.score[:310] > 0.2)
    )


def test_an_outage_over_a_months_end_and_a_half_blank_window_are_found_and_not_learnt(project):
    away = LOG.day.between("2025-07-19", "2025-08-14") | LOG.day.between("2025-10-10", "2025-10-25")
    log = LOG.assign(x3=LOG.x3.mask((MONTH >= 9) & (LOG.index % 2 == 0)))[~away]
    result = steps.monitor(logged(project, log), as_of=LATER)
    kinds = [sorted(each["kind"] for each in found) for found in result.windows.feed]
    assert kinds == [["volume"], ["volume"], ["blank"], ["blank", "volume"]]
    assert "No rows arrived for 28 days" in result.incidents.query("rule == 'rows'").message.iloc[0]


@pytest.mark.parametrize("version", [None, "release"])
def test_each_row_is_held_against_the_model_that_served_it(project, version):
    def write(frame, features):
        monitor = {
            "data": "data.csv",
            "tolerance": 0.05,
            "predictions": "score",
            "version": version,
        }
        candidates = {"m": LINEAR | {"features": features}}
        return project.write(frame, columns=ROLES, candidates=candidates, monitor=monitor)

    old = steps.evaluate(write(FROZEN, ["x1"])).model
    path = write(pd.concat([FROZEN, LIVE[:620]]), ["x1", "x2"])
    new, live = steps.evaluate(path, fresh=True).model, LIVE[620:]
    switched = live.day >= "2025-09-21"
    score = np.where(switched, new.predict_proba(live)[:, 1], old.predict_proba(live)[:, 1])
    live = live.assign(score=score, release=np.where(switched, "v2", "v1"))
    result = steps.monitor(path, data=live, as_of=LATER, gate=True)
    assert [each[0]["rows"] for each in result.windows.scores] == [100, 310]
    astray = live.assign(score=live.score.mask(live.day >= "2025-10-01", 0.3))
    assert "skew" in set(steps.monitor(path, data=astray, as_of=LATER).incidents.rule)


@pytest.mark.parametrize(
    ("form", "origin", "unit"),
    [("unix", "1970", "1s"), ("unix_ms", "1970", "1ms"), ("excel", "1899-12-30", "1D")],
)
def test_times_that_are_numbers_are_read_where_the_format_says_so(project, form, origin, unit):
    log = LOG.assign(day=(LOG.day - pd.Timestamp(origin)) // pd.Timedelta(unit))
    with pytest.raises(ProtocolError, match="time_format"):
        steps.monitor(logged(project, log, reference={"rows": 1810}), as_of=LATER)
    result = steps.monitor(logged(project, log, columns=DATED | {"time_format": form}), as_of=LATER)
    assert list(result.windows.rows) == [310, 310, 300, 310]


def test_calendar_windows_begin_at_the_zones_midnight(project, new_project):
    times = pd.date_range("2025-01-01", periods=len(LOG), freq="144min", tz="UTC")
    local = times.tz_convert("America/New_York")
    path = logged(project, LOG.assign(day=times), timezone="America/New_York")
    assert (
        len(steps.monitor(path, as_of="2025-08-01T03:00Z").windows.query("start >= '2025-07'")) == 0
    )
    windows = steps.monitor(path, as_of=LATER).windows.query("start >= '2025-07'")
    assert list(windows.rows) == [(local.month == month).sum() for month in (7, 8, 9, 10)]
    dates = steps.monitor(logged(new_project(), timezone="America/New_York"), as_of=LATER)
    assert list(dates.windows.rows) == [310, 310, 300, 310]


@pytest.mark.parametrize("column", ["visit", "day"])
def test_a_role_renamed_in_one_file_is_a_feed_incident(project, column):
    save(project, log_1=LOG[MONTH != 9], log_2=LOG[MONTH == 9].rename(columns={column: "new"}))
    result = steps.monitor(logged(project, data="log_*.csv"), as_of=LATER)
    [found] = result.incidents.query("kind == 'feed'").to_dict("records")
    assert (found["column"], "log_2.csv" in found["message"]) == (column, True)
    assert statuses(result).count("ok") == 3


@pytest.mark.parametrize(
    ("name", "share"),
    [("log_2.csv", 0.5), ("log_2.csv", 0), ("log_2.parquet", 0.5), ("log_2.csv.gz", 0.5)],
)
def test_a_file_that_is_being_written_is_an_incident_only_if_it_lasts(project, name, share):
    save(project, log_1=LOG[LOG.day < "2025-10-03"])
    file, rest = project.folder / name, LOG[LOG.day >= "2025-10-03"]
    rest.to_parquet(file) if name.endswith("parquet") else rest.to_csv(file, index=False)
    whole, path = file.read_bytes(), logged(project, data="log_*")
    part = whole[: int(share * len(whole))]
    file.write_bytes(
        part.rpartition(b"\n")[0] + b"\n30" if share and name.endswith("csv") else part
    )
    assert statuses(steps.monitor(path, as_of=LATER, gate=True)) == ["ok"] * 3
    assert list(steps.monitor(path, as_of="2025-11-02").incidents.rule) == ["file"]
    file.write_bytes(whole)
    assert statuses(steps.monitor(path, as_of="2025-11-03", gate=True)) == ["ok"] * 4


def test_a_faulty_line_in_a_finished_file_is_still_refused(project):
    path = logged(project)
    with (project.folder / "log.csv").open("a") as file:
        file.write("1,2\n")
    with pytest.raises(HeldonceError, match="Correct or delete the line"):
        steps.monitor(path, as_of=LATER)


@pytest.mark.parametrize("columns", [DATED, {"time": "day", "exclude": ["visit"]}])
def test_a_log_caught_while_it_is_rewritten_loses_no_row_that_we_hold(project, columns):
    before = steps.monitor(logged(project, columns=columns), as_of=LATER).windows
    for part in (LOG[:2140], LOG[MONTH != 9], LOG[:0]):
        after = steps.monitor(logged(project, part, columns=columns), as_of=LATER, gate=True)
        assert after.windows.equals(before)
