"""Monitoring from a log of predictions alone, and what is said while labels are awaited."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import heldonce
import steps
from heldonce import HeldonceError, ProtocolError
from simulated import LINEAR, patients
from support import real_data
from watching import DATED, FROZEN, JULY, LATER, LOG, ROLES, SILENT, history, logged, statuses


def page(result):
    return Path(result.to_dict()["artifacts"]["report"]).read_text()


def test_the_census_log_is_scored_and_estimated_within_two_points(project):
    log = pd.read_parquet(real_data("census_log.parquet"))
    monitor = {"data": str(real_data("census_log.parquet")), "predictions": "score"}
    monitor |= {"reference": {"rows": 17197}, "window": 2500, "tolerance": 0.02}
    path = project.write(
        data=None,
        cv=None,
        candidates=None,
        target="employed",
        metric="roc_auc",
        columns={"id": "id"},
        monitor=monitor,
    )
    result = steps.monitor(path)
    assert result.to_dict()["reference"]["estimate"] == pytest.approx(0.9010, abs=5e-5)
    table = history(result).dropna(subset="estimate")
    rows = [log[17197 + start :][:2500] for start in table.start]
    assert list(table.estimate) == pytest.approx([roc_auc_score(w.employed, w.score) for w in rows])
    assert (len(table), set(table.model)) == (20, {"score"})
    assert (table.estimated - table.estimate).abs().max() < 0.02


def test_an_estimate_needs_no_label_and_raises_no_alarm(project):
    # From September the cases are harder, which the scores show.
    hard = (LOG.day >= "2025-09-01").to_numpy()
    chance = np.where(hard, 0.4 + 0.2 * LOG.score, LOG.score)
    log = LOG.assign(score=chance, y=(np.random.default_rng(0).random(len(LOG)) < chance) * 1)
    unlabelled = log.assign(y=log.y.where(log.day < "2025-07-01"))
    waiting = steps.monitor(logged(project, unlabelled), as_of="2025-11-01")
    estimates = pd.DataFrame(list(waiting.windows.estimated))
    assert (estimates.high[2:] < 0.7).all() and (estimates.low[:2] > 0.7).all()
    assert list(waiting.incidents.rule) == ["labels"]
    assert "<h2>Cannot tell" in page(waiting)
    known = steps.monitor(logged(project, log), as_of="2025-11-01")
    assert list(known.windows.estimated) == list(waiting.windows.estimated)
    assert known.to_dict()["alarm"]["model"] == "score"
    late = history(known)[2:]
    assert (late.change_from_mix < -0.15).all() and (late.other_change.abs() < 0.1).all()
    assert "the mix of cases explains" in known.to_dict()["conclusion"]
    assert "it was off by" in " ".join(known.to_dict()["notes"])


@pytest.mark.parametrize(
    ("columns", "reference", "window"),
    [(DATED, JULY, "month"), (DATED, {"rows": 1805}, "month"), ({}, {"rows": 1810}, 300)],
)
def test_the_reference_outlasts_a_rolling_log(project, columns, reference, window):
    log = LOG if columns else LOG[["x1", "score", "y"]]
    keys = {"columns": columns, "reference": reference, "window": window}
    before = steps.monitor(logged(project, log[:2430], **keys), as_of=LATER).to_dict()
    for first in (900, 2000):
        after = steps.monitor(logged(project, log[first:], **keys), as_of=LATER)
        assert after.to_dict()["reference"] == before["reference"]
        assert after.windows.rows.sum() == len(log) - before["reference"]["rows"]
    assert len(heldonce.status(project.folder / "study.yaml").windows) == len(after.windows)


def test_a_corrected_reference_is_taken_up_and_a_bad_cell_spoils_one_window(project):
    spoilt = LOG.astype({"x3": object, "score": object})
    spoilt.loc[2200, "x3"], spoilt.loc[2500, "score"], spoilt.loc[2900, "score"] = "x", "?!", None
    result = steps.monitor(logged(project, spoilt), as_of=LATER)
    assert statuses(result) == ["ok", "failed", "failed", "ok"]
    assert "1 row without a prediction" in result.windows.reason[3]
    corrected = LOG.assign(y=LOG.y.mask(LOG.index < 100, 1))
    result = steps.monitor(logged(project, corrected), as_of=LATER)
    expected = roc_auc_score(corrected.y[:1810], LOG.score[:1810])
    assert result.to_dict()["reference"]["estimate"] == pytest.approx(expected)


def test_a_new_version_is_marked_and_starts_a_new_horizon(project):
    month = LOG.day.dt.month
    log = LOG.assign(score=LOG.score.mask(month == 8, 1 - LOG.score))
    log["release"] = np.where((month < 9) | (LOG.index == 3000), "=v1", "v2")
    path = logged(project, log, version="release")
    assert steps.monitor(path, as_of="2025-09-01").to_dict()["alarm"]["window"] == "2025-08-01"
    result = steps.monitor(path, as_of="2025-11-01")
    assert list(result.windows.new_version) == [False, False, True, False]
    assert (result.to_dict()["alarm"], result.to_dict()["horizon"]["used"]) == (None, 2)
    assert list(history(result).version) == ["'=v1", "'=v1", "v2", "v2"]


def test_a_log_is_compared_with_a_stored_model_too(project):
    monitor = {"data": "log.csv", "predictions": "score", "tolerance": 0.02}
    monitor["reference"] = {"until": "2025-09-01"}
    path = project.write(FROZEN, columns=ROLES, candidates={"m": LINEAR}, monitor=monitor)
    live = patients(1530, seed=1, first=1810)
    score = steps.evaluate(path).model.predict_proba(live)[:, 1]
    live["score"] = np.where(live.day.dt.month == 11, 0.9 * score, score)
    result = steps.monitor(path, data=live, as_of="2025-12-01")
    assert [[each["kind"] for each in feed] for feed in result.windows.feed] == [[], [], ["skew"]]


@pytest.mark.parametrize(
    ("log", "keys", "expected"),
    [
        (LOG, {"reference": None}, "monitor.reference: is"),
        (LOG, {"reference": {"rows": 5000}}, "only 3,040 rows"),
        (LOG, {"reference": {"rows": 30}}, "Make it longer"),
        (LOG, {"reference": {"until": "2020-01-01"}}, "no row before"),
        (LOG, {"predictions": "scores"}, "Did you mean `score`"),
        (LOG, {"columns": DATED | {"label_delay": "300d"}}, "not final"),
        (LOG.assign(y=LOG.y.where(LOG.index < 900)), {}, "only 900 of its 1,810 rows"),
        (LOG.assign(score=LOG.score * 9), {"metric": "log_loss"}, "holds no probabilities"),
    ],
)
def test_a_log_that_gives_no_reference_says_why(project, log, keys, expected):
    with pytest.raises(HeldonceError, match=expected):
        steps.monitor(logged(project, log, **keys), as_of=LATER)


def test_a_protocol_for_a_log_has_nothing_to_evaluate(project):
    with pytest.raises(ProtocolError, match="run `heldonce monitor`"):
        steps.evaluate(logged(project))


@pytest.mark.parametrize(
    ("log", "keys", "as_of", "headline"),
    [
        (LOG, {}, "2025-11-03", "No alarm"),
        (LOG, {}, SILENT, "Cannot tell: no rows"),
        (LOG, {"window": 300}, "2026-06-01", "Cannot tell: no rows"),
        (
            LOG.assign(y=LOG.y.where(LOG.day < "2025-09-01", 0)),
            {},
            "2025-11-03",
            "Cannot tell: the",
        ),
        (LOG.assign(day=LOG.day.mask(LOG.index > 2900)), {}, "2025-11-03", "Cannot tell: many"),
        (
            LOG.assign(y=LOG.y.where(LOG.day < "2025-08-01")),
            {},
            "2025-11-03",
            "Cannot tell: labels",
        ),
        (LOG, {"window": 60, "metric": "accuracy"}, "2025-11-03", "Cannot tell: only a large"),
    ],
)
def test_the_page_is_green_only_while_the_monitor_can_see(project, log, keys, as_of, headline):
    result = steps.monitor(logged(project, log, **keys), as_of=as_of)
    assert f"<h2>{headline}" in page(result)
    assert ('class="verdict pass"' in page(result)) == (headline == "No alarm")
    assert "The last scored window ended" in result.to_dict()["conclusion"]
    assert "could be seen" in result.to_dict()["conclusion"]


def test_an_old_versions_alarm_is_posted_though_its_labels_came_after_the_new_one(project, webhook):
    month = LOG.day.dt.month
    log = LOG.assign(score=LOG.score.mask(month == 8, 1 - LOG.score), release=month >= 9)
    keys = {"columns": DATED | {"label_delay": "45d"}, "notify": {"url_env": "HOOK"}}
    path = logged(project, log, version="release", **keys)
    assert steps.monitor(path, as_of="2025-10-20").to_dict()["alarm"]["window"] == "2025-08-01"
    assert steps.monitor(path, as_of="2025-11-20").to_dict()["alarm"] is None
    assert [each["state"] for each in webhook.received] == ["open", "resolved"]


def test_an_incident_is_posted_once_and_another_fault_in_its_window_again(project, webhook):
    month = LOG.day.dt.month
    log = LOG.assign(score=LOG.score.mask(month >= 8, 1 - LOG.score))
    late, last = log.assign(y=log.y.mask(month == 8)), month == 10
    faulty = [log.assign(x3=log.x3.mask(last, 9)), log.assign(score=log.score.mask(last))]
    for each in (late, log, *faulty):
        steps.monitor(logged(project, each, notify={"url_env": "HOOK"}), as_of="2025-11-03")
    assert [(each["rule"], each["change"]) for each in webhook.received] == [
        ("scan", "opened"),
        ("labels", "opened"),
        ("labels", "resolved"),
        ("stuck", "opened"),
        ("stuck", "resolved"),
        ("blank", "opened"),
        ("window", "opened"),
    ]
    assert "have a logged prediction" in webhook.received[-1]["text"]
    renewed = steps.monitor(project.folder / "study.yaml", as_of="2025-11-03", renew=True)
    assert (renewed.to_dict()["alarm"], "<h2>Broken feed" in page(renewed)) == (None, True)


def test_the_reference_outlasts_a_rolling_file_of_labels_and_names_a_stray_score(project):
    path = logged(project, LOG.drop(columns="y"), labels="labels.csv")
    for first in (0, 1500):
        LOG[["visit", "y"]][first:].to_csv(project.folder / "labels.csv", index=False)
        assert steps.monitor(path, as_of=LATER).to_dict()["reference"]["rows"] == 1810
    stray = LOG.assign(score=LOG.score.mask(LOG.index == 3000, -1))
    assert "here has -1" in steps.monitor(path, data=stray, as_of=LATER).windows.reason[3]


def test_a_store_can_be_deleted_between_two_calls(project):
    path = logged(project)
    first = steps.monitor(path, as_of=LATER).to_dict()["tracking"]
    shutil.rmtree(project.folder / ".heldonce")
    assert steps.monitor(path, as_of=LATER).to_dict()["tracking"]["run_id"] != first["run_id"]
