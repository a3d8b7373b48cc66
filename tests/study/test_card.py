"""The model card follows the model in service, and says only what is on record."""

from pathlib import Path

import pandas as pd
import pytest
from mlflow import MlflowClient
from sklearn.tree import DecisionTreeClassifier

import heldonce
import steps
from heldonce import ProtocolError
from simulated import LINEAR, patients, protocol
from watching import LATER, LOG, ROLES, logged


def text(result):
    return Path(result.to_dict()["artifacts"]["card"]).read_text()


def in_mlflow(result):
    tracking = result.to_dict()["tracking"]
    client = MlflowClient(tracking["uri"])
    return Path(client.download_artifacts(tracking["run_id"], "card/model_card.md")).read_text()


def test_the_card_is_logged_and_follows_a_promotion_and_a_rollback(project):
    first, later = patients(1000), patients(1500, seed=1, first=1000)
    weak = {"m": LINEAR | {"features": ["x1"]}}
    path = project.write(first, columns=ROLES, candidates=weak)
    launch = steps.evaluate(path)
    [score] = launch.scores.query("model == 'm' and set == 'holdout'").estimate
    assert in_mlflow(launch) == text(launch)
    assert "LogisticRegression" in text(launch) and "Features:** \\[x1]" in text(launch)
    assert text(launch).count("Not given.") == 4
    assert f"| {score:.3f} " in text(launch)

    card = {"intended_use": "Triage <b>on</b> the ward."}
    project.write(first, columns=ROLES, candidates=weak, card=card)
    replay = steps.evaluate(path)
    assert replay.to_dict()["look"]["status"] == "replayed"
    assert "Triage &lt;b&gt;on&lt;/b&gt; the ward." in in_mlflow(replay)
    assert heldonce.verify(path).checks.status.ne("failed").all()

    grown = pd.concat([first, later])
    project.write(grown, columns=ROLES, candidates={"both": LINEAR}, card=card)
    promoted = steps.evaluate(path, fresh=True)
    assert promoted.verdict == "pass"
    assert "both has been in service" in in_mlflow(promoted)
    assert "m left service on" in in_mlflow(launch)

    heldonce.rollback(path, why="It is too slow.")
    now = heldonce.card(path, out=project.folder / "card.md")
    assert text(now) == (project.folder / "card.md").read_text() == in_mlflow(launch)
    assert "m has been in service" in text(now) and "It is too slow." in text(now)
    assert f"| {score:.3f} " in text(now) and "both left service on" in in_mlflow(promoted)
    assert [each["why"] for each in now.to_dict()["history"]] == [
        "first look",
        "promotion",
        "rollback",
    ]
    assert len(now.to_dict()["looks"]) == 2


def test_a_baseline_that_stays_gets_its_own_scores(project):
    candidates = {"old": LINEAR, "new": LINEAR | {"features": ["x3"]}}
    rule = {"baseline": "old", "guardrails": [{"metric": "accuracy", "at_least": 0.95}]}
    path = project.write(patients(1000), columns=ROLES, candidates=candidates, compare=rule)
    result = steps.evaluate(path)
    [score] = result.scores.query("model == 'old' and set == 'holdout'").estimate
    for said in ("old has been in service", "as the baseline", f"| {score:.3f} ", "No search"):
        assert said in text(result)
    guardrail = result.conditions.iloc[1]
    assert f"It fails the guardrail on accuracy: {guardrail.baseline_estimate:.3f}" in text(result)
    assert f"{guardrail.estimate:.3f}" not in text(result)


def test_a_model_that_failed_is_not_said_to_serve(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tree = {"estimator": DecisionTreeClassifier(max_depth=40), "features": ["x3"]}
    card = text(steps.evaluate(protocol(data=patients(), columns=ROLES, candidates={"t": tree})))
    assert "t did not pass its test" in card and "**Main risk:** Do not ship" in card
    assert "max_depth=40" in card


def test_a_log_s_card_claims_no_test_and_overwrites_no_other_file(project):
    path = logged(project, LOG.assign(x3=LOG.x3.where(LOG.day < "2025-09-01")))
    steps.monitor(path, as_of=LATER)
    card = text(heldonce.card(path))
    assert "No look has scored this model" in card and "is open: broken feed" in card
    (notes := project.folder / "notes.md").write_text("Mine.")
    for name, message in ((notes, "another kind of file"), ("card.pdf", "End it in .md")):
        with pytest.raises(ProtocolError, match=message):
            heldonce.card(path, out=name)
    assert notes.read_text() == "Mine."
