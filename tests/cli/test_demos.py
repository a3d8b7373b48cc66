"""The packaging test runs the default demo, and on its embedded server."""

import json

import pytest

from heldonce.api.running import run_flow
from heldonce.cli import demo, main


@pytest.fixture
def play(project, one_core, monkeypatch, capfd):
    monkeypatch.setattr(demo, "embedded_server", lambda store: None)
    monkeypatch.setattr(
        demo, "run_flow", lambda name, request, _, **flags: run_flow(name, request, False, **flags)
    )

    def played(name):
        assert main(["demo", name, "--dir", str(project.folder), "--json"]) == 0
        out, err = capfd.readouterr()
        return json.loads(out), err

    return played


def test_blood_tests_help_in_the_diabetes_demo(play):
    board = [row["model"] for row in play("diabetes")[0]["leaderboard"]]
    assert board == ["with_blood_tests", "without_blood_tests", "naive"]


def test_the_drift_demo_finds_the_month_of_the_new_assay(play):
    parts, _ = play("drift")
    assert parts["alarm"]["onset"] == "2025-07-01"
    assert [window["status"] for window in parts["windows"]][:6] == ["ok"] * 6
    assert len(parts["windows"]) == 12


def test_the_leakage_demo_picks_the_wrong_winner_by_row_and_the_right_one_by_patient(play):
    parts, said = play("leakage")
    assert "Verdict: pass" in said
    assert "undeclared_groups" in said
    assert (parts["leaderboard"][0]["model"], parts["verdict"]) == ("linear", "fail")


def test_the_loop_demo_plays_a_decay_a_broken_feed_a_repair_and_a_rollback(tmp_path, capsys):
    assert main(["demo", "loop", "--dir", str(tmp_path)]) == 0
    said = capsys.readouterr().err
    story = "performance", "feed to be mended", "as version 2", "rolls back", "for a person"
    assert sorted(story, key=said.index) == list(story)
    assert main(["demo", "loop", "--dir", str(tmp_path)]) == 2
