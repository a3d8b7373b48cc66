"""Planned looks, the folds as the look, and sites, from a protocol to a report."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import heldonce
import steps
from heldonce import HoldoutUsedError, ProtocolError
from heldonce.study.look import verdict
from projects import check_of, part
from simulated import LINEAR, patients
from support import real_data

ROLES = {"id": "visit", "exclude": ["patient", "day"]}
PAIR = {"new": LINEAR, "old": LINEAR | {"features": ["x1"]}}
FOLDS = {"columns": ROLES, "candidates": PAIR, "split": {"holdout": "folds"}}


def verified(path):
    return set(part(heldonce.verify(path), "checks").status) == {"passed"}


def grown(*sizes):
    return pd.concat(patients(n, seed, sum(sizes[:seed])) for seed, n in enumerate(sizes))


def planned(project, *sizes, **keys):
    rule = {"baseline": "old", "looks": 2, "margin": 0.02}
    rule["guardrails"] = [{"metric": "accuracy", "at_least": 0.6}]
    return project.write(grown(*sizes), columns=ROLES, candidates=PAIR, compare=rule, **keys)


def test_an_inconclusive_look_is_continued_with_the_same_models(project):
    first = steps.evaluate(planned(project, 400))
    assert (first.verdict, first.to_dict()["look"]["planned"]) == ("inconclusive", 2)
    assert "takes look 2 of 2" in first.to_dict()["advice"]
    path = planned(project, 400, 1500, final_fit=True)
    second, new = steps.evaluate(path, fresh=True, gate=True), grown(400, 1500)[400:]
    look = {"status": "first", "number": 2, "planned": 2}
    assert look.items() <= second.to_dict()["look"].items()
    scores = second.scores.set_index("model").estimate
    assert scores["new"] == pytest.approx(log_loss(new.y, first.model.predict_proba(new)))
    gains = [first.comparisons.gain[0], scores["old"] - scores["new"]]
    assert min(gains) < second.comparisons.gain[0] < max(gains)
    assert second.to_dict()["final_fit"]["rows"] == 1900
    again = steps.evaluate(path, fresh=True).to_dict()["look"]
    assert (again["status"], again["number"], verified(path)) == ("replayed", 2, True)
    # The pass has ended the series, so a retrained challenger begins another.
    third = steps.evaluate(planned(project, 400, 1500, 300), fresh=True).to_dict()
    assert (third["look"]["number"], third["baseline"]) == (1, "champion")


def test_without_a_plan_fresh_counts_the_tries(project):
    keys = {"columns": ROLES, "candidates": PAIR, "compare": {"baseline": "old", "margin": 0.5}}
    steps.evaluate(project.write(grown(400), **keys))
    notes = steps.evaluate(project.write(grown(400, 200), **keys), fresh=True).to_dict()["notes"]
    assert any("try 2" in each and "99.55%" in each for each in notes)


def crash_after_the_claim(monkeypatch, path, **flags):
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(
            verdict, "stored_holdout", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt)
        )
        steps.evaluate(path, **flags)


def test_a_second_look_that_was_cut_off_is_finished_before_newer_rows_count(project, monkeypatch):
    steps.evaluate(planned(project, 400))
    crash_after_the_claim(monkeypatch, planned(project, 400, 200), fresh=True)
    parts = steps.evaluate(planned(project, 400, 200, 300), fresh=True).to_dict()
    assert (parts["look"]["number"], parts["split"]["holdout_rows"]) == (2, 200)
    assert len(heldonce.status(project.folder / "study.yaml").to_dict()["looks"]) == 2


def test_the_folds_are_one_look_whose_verdict_is_the_nested_gain(project, new_project):
    rule = {"baseline": "old", "promote": "m@live"}
    rule["guardrails"] = [{"metric": "recall", "slice": {"ward": "north"}, "at_least": 0.05}]
    monitor = {"data": "live.csv", "tolerance": 0.05, "window": 300}
    keys = FOLDS | {"compare": rule, "cv": {"outer": 5, "repeats": 2}}
    path = project.write(patients(600), **keys, monitor=monitor)
    assert heldonce.check(path).to_dict()["split"]["holdout_rows"] == 600
    with pytest.raises(ProtocolError, match="would show it beforehand"):
        steps.develop(path)
    result = steps.evaluate(path, gate=True)
    alone = keys | {"split": {"holdout": 0}, "compare": {"baseline": "old"}}
    [nested] = steps.develop(new_project().write(patients(600), **alone)).to_dict()["gains"]
    assert list(result.comparisons.loc[0, ["gain", "low"]]) == pytest.approx(
        [nested["gain"], nested["low"]]
    )
    assert (list(result.predictions.row), result.to_dict()["promotion"]["version"]) == (
        list(range(600)),
        "1",
    )
    assert steps.evaluate(path).to_dict()["look"]["status"] == "replayed"
    assert verified(path) and steps.develop(path).verdict is None
    patients(300, seed=1, first=600).to_csv(project.folder / "live.csv", index=False)
    assert list(steps.monitor(path).windows.status) == ["ok"]
    assert steps.evaluate(path, fresh=True).to_dict()["split"]["development_rows"] == 600
    with pytest.raises(HoldoutUsedError):
        steps.evaluate(project.write(**keys, seed=1))


def test_folds_after_development_are_no_first_look(project):
    steps.develop(project.write(patients(200), **FOLDS | {"split": {"holdout": 0}}))
    result = steps.evaluate(project.write(**FOLDS), resplit="too small")
    assert result.to_dict()["look"]["status"] == "reused"


def test_a_faulty_recipe_costs_no_look_and_a_crash_gives_no_other(project, monkeypatch):
    faulty = {"new": LINEAR | {"params": {"solver": "none"}}}
    with pytest.raises(ProtocolError, match="solver"):
        steps.evaluate(project.write(patients(200), **FOLDS | {"candidates": faulty}))
    crash_after_the_claim(monkeypatch, project.write(**FOLDS))
    with pytest.raises(HoldoutUsedError):
        steps.evaluate(project.write(file="other.yaml", **FOLDS, seed=1))
    assert steps.evaluate(project.folder / "study.yaml").to_dict()["look"]["status"] == "first"
    assert verified(project.folder / "study.yaml")


def test_four_hospitals_go_from_init_to_a_report(project, one_core):
    data = shutil.copy(real_data("heart_sites.csv"), project.folder)
    path = project.folder / "heart.yaml"
    heldonce.init(data, target="disease", site="hospital", out=path)
    result = steps.evaluate(path)
    parts, heart = result.to_dict(), pd.read_csv(data)
    held = result.predictions.join(heart.drop(columns="disease"))
    assert (held.groupby("fold").hospital.nunique() == 1).all()
    scores = result.scores.query("model == 'linear' and metric == 'roc_auc' and set == 'holdout'")
    found = {row.slice["hospital"]: row.estimate for row in scores.itertuples() if row.slice}
    by_hand = {
        n: roc_auc_score(e.disease, e["linear.probability.1"]) for n, e in held.groupby("hospital")
    }
    assert found == pytest.approx(by_hand)
    assert parts["comparisons"][0]["gain"] == parts["pooled_gains"][0]["estimate"]
    assert {each["sites"] for each in parts["pooled"] if each["model"] == "linear"} == {4}
    page = Path(parts["artifacts"]["report"]).read_text()
    assert all(each in page for each in ("At a new site", "Decision curve", "Slope (ideal: 1)"))
    assert verified(path)
    other = heldonce.init(data, target="disease", group="hospital", out=project.folder / "b.yaml")
    assert "declared as the site" in other.to_dict()["notes"][0]


def test_a_single_named_site_validates_for_that_site_only(project):
    roles = ROLES | {"site": "ward"}
    split = {"by": "site", "holdout": {"sites": ["east"]}}
    parts = steps.evaluate(project.write(patients(600), columns=roles, split=split)).to_dict()
    assert parts["split"]["holdout_rows"] == (patients(600).ward == "east").sum()
    assert "pooled" not in parts and any("these sites only" in each for each in parts["notes"])
    with pytest.raises(ProtocolError, match="`folds` to leave out each in turn"):
        heldonce.check(project.write(columns=roles))


def test_advice_comes_before_the_look_and_in_the_users_own_unit(project, new_project):
    small = heldonce.check(project.write(patients(300), columns=ROLES))
    assert "holdout: folds" in check_of(small, "enough_units")["message"]
    keys = {"columns": {"id": "visit", "time": "day", "exclude": ["patient"]}, "candidates": PAIR}
    path = new_project().write(patients(600), **keys, compare={"baseline": "old"})
    assert "weeks of rows" in steps.develop(path).to_dict()["advice"]
    worse = project.write(**keys, compare={"baseline": "new"})
    assert "old is no better than new" in steps.develop(worse).to_dict()["advice"]
    rng, y = np.random.default_rng(0), np.zeros(500)
    errors = rng.normal(size=500)
    models = {"a": errors, "b": 0.999 * errors[::-1]}
    assert "cannot be told apart" in heldonce.compare(y, models, metric="mae").to_dict()["advice"]


def spearman(y_true, y_pred):
    if np.ptp(y_pred) == 0:
        raise ValueError("a constant has no ranks")
    return np.corrcoef(y_true, y_pred)[0, 1]


def test_a_metric_that_fails_on_a_constant_stops_only_a_comparison_with_one(project):
    ridge = {"estimator": "sklearn.linear_model.Ridge"}
    keys = {"task": "regression", "target": "x1", "columns": ROLES, "cv": {"repeats": 1}}
    keys |= {"metric": {"function": spearman, "higher_is_better": True}}
    keys |= {"candidates": {"a": ridge, "b": ridge | {"features": ["x3"]}}}
    with pytest.MonkeyPatch.context() as patched:
        patched.chdir(project.folder)
        with pytest.raises(ProtocolError, match="no value for the naive constant"):
            steps.evaluate(heldonce.Protocol(**keys), data=patients())
        rule = {"baseline": "b", "resamples": 200}
        assert steps.evaluate(heldonce.Protocol(**keys, compare=rule), data=patients()).verdict


def test_subjects_who_all_have_every_label_are_found(project):
    rng, subject = np.random.default_rng(0), np.repeat(np.arange(30), 40)
    y, own, response = np.tile([0, 1], 600), rng.normal(size=(30, 6)), rng.normal(size=(30, 6))
    x = 3 * own[subject] + y[:, None] * response[subject] + 0.4 * rng.normal(size=(1200, 6))
    frame = pd.DataFrame(x).add_prefix("x").assign(who=subject, y=y)
    found = check_of(heldonce.check(project.write(frame)), "undeclared_groups")
    assert (found["status"], 'group: "who"' in found["message"]) == ("warned", True)


def test_a_merely_strong_feature_is_no_leak(project):
    bikes = pd.read_csv(real_data("bike_sharing.csv"))
    roles = {"id": "instant", "time": "dteday", "exclude": ["casual", "registered"]}
    keys = {"task": "regression", "target": "cnt", "metric": "mae", "columns": roles}
    ridge = {"m": {"estimator": "sklearn.linear_model.Ridge"}}
    found = heldonce.check(project.write(bikes, **keys, candidates=ridge))
    assert check_of(found, "target_leak")["status"] == "passed"
