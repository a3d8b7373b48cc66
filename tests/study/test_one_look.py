import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test
from mlflow import MlflowClient

import steps
from heldonce import ContractError, HeldonceError, HoldoutUsedError, ProtocolError
from projects import artifact
from simulated import LINEAR, TREE, patients

DESIGNS = {"random": {}, "group": {"group": "patient"}, "time": {"time": "day"}}
QUICK = {"cv": {"outer": 2, "repeats": 1}, "candidates": {"m": LINEAR | {"features": ["x1", "x2"]}}}


def held(result, frame):
    return set(frame.visit.to_numpy()[artifact(result, "split").side == "holdout"])


def look(result):
    return result.to_dict()["look"]


@pytest.mark.parametrize(
    ("design", "ids"), [("random", {}), ("group", {"id": "visit"}), ("time", {})], ids=DESIGNS
)
def test_every_kind_of_edit_before_and_after_the_look(project, design, ids):
    base = QUICK | {"columns": DESIGNS[design] | ids}

    def run(command, frame, flags=None, **changes):
        return command(project.write(frame, **base | changes), **flags or {})

    frame = patients()
    first = held(run(steps.develop, frame), frame)
    edited = frame.drop(columns="x3").assign(more=frame.x1**2).sample(frac=1, random_state=0)
    again = run(steps.develop, edited, seed=1, metric="brier")
    assert (held(again, edited), again.to_dict()["attempts"]) == (first, 2)
    with pytest.raises(ProtocolError, match="--resplit WHY"):
        run(steps.develop, frame, split={"holdout": 0.5})

    grown = pd.concat([frame, patients(100, seed=1, first=400)])
    result = run(steps.evaluate, grown)
    scored = held(result, grown)
    assert (look(result)["status"], scored & set(frame.visit), len(scored) > 80) == (
        "first",
        first,
        True,
    )

    shuffled = grown.sample(frac=1, random_state=1)
    shuffled.to_parquet(project.folder / "renamed.parquet")
    replay = run(steps.evaluate, None, file="renamed.yaml", data="renamed.parquet")
    assert (look(replay)["status"], held(replay, shuffled)) == ("replayed", scored)
    assert replay.scores.equals(result.scores)
    assert replay.to_dict()["tracking"] == result.to_dict()["tracking"]

    for table, changes, said in [
        (grown, {"compare": {"margin": -1}}, "compare.margin"),
        (grown, {"seed": 3}, "seed"),
        (grown.drop(columns="x3"), {}, "the data"),
        (pd.concat([grown, patients(100, seed=2, first=500)]), {}, "--fresh"),
        (grown, {"split": {"holdout": 0.5}}, "split.holdout"),
    ]:
        with pytest.raises(
            HoldoutUsedError, match=f"(?s){result.to_dict()['created_at']} by `study`.*{said}"
        ):
            run(steps.evaluate, table, **changes)
    run(steps.develop, grown, {"resplit": "More power."}, split={"holdout": 0.5})
    with pytest.raises(HoldoutUsedError):
        run(steps.evaluate, grown, split={"holdout": 0.5})
    assert look(run(steps.evaluate, patients(seed=7)))["status"] == "first"


def test_a_reused_look_is_marked_for_good_and_never_passes_the_gate(project):
    first = steps.evaluate(project.write(patients(), **QUICK))
    path = project.write(**QUICK, compare={"baseline": "naive", "margin": 0.001})
    with pytest.raises(ProtocolError, match="needs a reason"):
        steps.evaluate(path, reuse=" ")
    reused = steps.evaluate(path, reuse="The margin was mistyped.")
    assert [each["id"] for each in look(reused)["earlier"]] == [first.to_dict()["id"]]
    tracking = reused.to_dict()["tracking"]
    tags = MlflowClient(tracking["uri"]).get_run(tracking["run_id"]).data.tags
    assert (tags["heldonce.look"], tags["heldonce.reuse"]) == ("reused", "The margin was mistyped.")
    with pytest.raises(HeldonceError, match="reused look never passes") as caught:
        steps.evaluate(path, gate=True)
    assert (caught.value.result.verdict, look(caught.value.result)) == ("pass", look(reused))


def test_a_resplit_onto_rows_that_were_developed_on_makes_the_look_reused(project):
    frame = patients()
    before = held(steps.develop(project.write(frame, **QUICK)), frame)
    path = project.write(**QUICK, columns={"group": "patient"})
    steps.develop(path, resplit="Patients recur.")
    result = steps.evaluate(path)
    assert (look(result)["status"], look(result)["developed_rows"]) == ("reused", 80)
    assert held(result, frame) != before
    assert result.to_dict()["split"]["resplit"] == "Patients recur."


def test_moving_rows_in_the_users_split_column_needs_a_resplit(project):
    split = {"by": "column", "column": "part", "holdout": {"value": "test"}}

    def marked(start):
        return patients().assign(part=lambda f: np.where(f.visit >= start, "test", "train"))

    steps.develop(project.write(marked(300), **QUICK, split=split))
    with pytest.raises(ProtocolError, match="the side of 10 rows"):
        steps.develop(project.write(marked(290), **QUICK, split=split))


def test_resplit_draws_anew_when_copies_turn_up_across_a_frozen_split(project):
    frame = pd.concat([patients(), patients()[:100]]).assign(visit=np.arange(500))
    steps.develop(project.write(frame, **QUICK))
    path = project.write(**QUICK, columns={"exclude": ["visit"]})
    with pytest.raises(ContractError, match="duplicates") as caught:
        steps.develop(path)
    assert "--resplit WHY" in caught.value.result.to_dict()["notes"][0]
    assert steps.develop(path, resplit="Copies.").to_dict()["split"]["resplit"] == "Copies."


def test_new_rows_of_a_coarse_table_get_their_own_first_look(project):
    for seed in (0, 1):
        coarse = patients(seed=seed)[["x1", "x2", "ward", "y"]].round()
        assert look(steps.evaluate(project.write(coarse, **QUICK)))["status"] == "first"


def test_no_row_ever_gets_two_first_looks(new_project):
    statuses = []

    class Analyst(RuleBasedStateMachine):
        @initialize(
            design=st.sampled_from(list(DESIGNS)), ids=st.sampled_from([{}, {"id": "visit"}])
        )
        def begin(self, design, ids):
            self.project, self.frame, self.seen = new_project(), patients(), set()
            self.keys = QUICK | {"columns": DESIGNS[design] | ids}
            self.run("develop" if ids else "evaluate")

        @rule(
            edit=st.sampled_from(
                ["append", "append", "shuffle", "column", "trim", "seed", "model", "split"]
            ),
            command=st.sampled_from(["evaluate", "fresh", "develop", "resplit"]),
        )
        def edit_and_run(self, edit, command):
            frame, stamp = self.frame, len(statuses) + 1
            self.frame = {
                "append": pd.concat([frame, patients(100, stamp, frame.visit.max() + 1)]),
                "shuffle": frame.sample(frac=1, random_state=stamp),
                "column": frame.assign(x3=frame.x3 * 2),
                "trim": frame[frame.visit % 11 != stamp % 11],
            }.get(edit, frame)
            self.keys |= {
                "seed": {"seed": stamp},
                "model": {"candidates": {"m": TREE}},
                "split": {"split": {"holdout": 0.3 + stamp % 3 / 10}},
            }.get(edit, {})
            self.run(command)

        def run(self, command):
            path = self.project.write(self.frame, **self.keys)
            flags = {"fresh": {"fresh": True}, "resplit": {"resplit": "Why not."}}.get(command, {})
            try:
                result = (steps.develop if command == "develop" else steps.evaluate)(path, **flags)
            except (HoldoutUsedError, ProtocolError, ContractError) as error:
                statuses.append(type(error).__name__)
                return
            parts = result.to_dict()
            statuses.append(parts.get("look", {}).get("status"))
            if "artifacts" in parts:
                holdout = held(result, self.frame)
                assert statuses[-1] != "first" or not holdout & self.seen
                developed = self.frame.visit.to_numpy()[
                    artifact(result, "split").side == "development"
                ]
                self.seen |= set(developed) | (holdout if "look" in parts else set())

    run_state_machine_as_test(Analyst, settings=settings(max_examples=5, stateful_step_count=8))
    assert statuses.count("first") > 1
    assert "HoldoutUsedError" in statuses


@pytest.mark.parametrize("by", ["random", "column"])
def test_groups_that_may_return_do_not_make_a_first_look_reused(project, by):
    split = {"by": by}
    if by == "column":
        split |= {"column": "part", "holdout": {"value": "test"}}
    keys = {
        "columns": {"group": "patient", "exclude": ["visit", "day", "part"]},
        "split": split,
        "contract": {"waive": {"group_overlap": "Deployed on returning patients."}},
    }
    frame = patients(1200).assign(part=["train"] * 900 + ["test"] * 300)
    known = frame.drop(index=range(300))
    first = steps.evaluate(project.write(known, **keys)).to_dict()
    fresh = steps.evaluate(project.write(frame, **keys), fresh=True).to_dict()
    assert (first["look"]["status"], fresh["look"]["status"]) == ("first", "first")
    assert fresh["split"]["holdout_rows"] == 300


def test_a_waiver_that_waives_nothing_leaves_the_groups_locked(project):
    keys = QUICK | {
        "columns": {"group": "patient", "exclude": ["visit", "day", "part"]},
        "split": {"by": "column", "column": "part", "holdout": {"value": "test"}},
    }
    frame = patients().assign(
        part=lambda f: np.where(f.patient.rank(method="dense") % 3, "train", "test")
    )
    steps.evaluate(project.write(frame, **keys))
    tested = frame.part == "test"
    later = patients(seed=1, first=400).assign(patient=frame.patient, part=frame.part)
    waiver = {"waive": {"group_overlap": "Just in case."}}
    path = project.write(pd.concat([frame[~tested], later[tested]]), contract=waiver, **keys)
    with pytest.raises(HoldoutUsedError, match="or their groups"):
        steps.evaluate(path)


def test_a_look_whose_record_cannot_be_read_refuses_another(new_project, monkeypatch):
    team, first, second = (new_project() for _ in range(3))
    monkeypatch.chdir(team.folder)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{team.folder}/.heldonce/mlflow/mlflow.db")
    MlflowClient().create_experiment("study", (team.folder / "files").as_uri())
    steps.evaluate(first.write(patients(), **QUICK))
    (team.folder / "files").rename(team.folder / "elsewhere")
    with pytest.raises(HeldonceError, match="cannot be read from here"):
        steps.evaluate(second.write(patients(), **QUICK))


def test_the_refusal_of_another_target_names_the_remedy(project):
    frame = patients().assign(z=lambda rows: 1 * (rows.x3 > 0))
    steps.evaluate(project.write(frame, **QUICK))
    with pytest.raises(HoldoutUsedError, match="a store of its own"):
        steps.evaluate(project.write(target="z", **QUICK))
