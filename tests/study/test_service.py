"""The record of what serves: promotion, rollback, an alias that a person moves, and two studies."""

import shutil
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from mlflow import MlflowClient

import heldonce
import steps
from heldonce import ProtocolError
from heldonce.adapters.mlflow.client import tracking_uri
from heldonce.adapters.storage.store import Store
from projects import Project, finish
from simulated import LINEAR, patients
from watching import HOOK, ROLES, posts

ROWS = patients(6000).pipe(
    lambda f: f.assign(x4=f.y + np.random.default_rng(9).normal(size=len(f)))
)
# From July, `x1` no longer means what it did. From August, `x3` is blank.
ROWS["x1"] = ROWS.x1.mask(ROWS.day >= "2025-07-01", -ROWS.x1)
ROWS["x3"] = ROWS.x3.mask(ROWS.day >= "2025-08-01")
PLAIN, BETTER = ["x1", "x2"], ["x2", "x4"]


class Life:
    """A model that was promoted at the end of June, and the months after."""

    def __init__(self, project, months=0):
        self.project, self.months = project, months

    @property
    def today(self):
        return pd.Timestamp("2025-07-01") + pd.DateOffset(months=self.months)

    def write(self, features=PLAIN, **changes):
        ROWS[ROWS.day < self.today].to_csv(self.project.folder / "data.csv", index=False)
        keys = {
            "columns": ROLES,
            "candidates": {"m": LINEAR | {"features": features}},
            "compare": {"baseline": "naive", "promote": "risk@champion", "margin": 0.05},
            "monitor": {"data": "data.csv", "tolerance": 0.05, "notify": HOOK},
        }
        return self.project.write(**keys | changes)

    def next_month(self, features=PLAIN):
        self.months += 1
        return self.write(features)

    def monitor(self):
        return steps.monitor(self.write(), as_of=self.today).to_dict()

    def status(self):
        return heldonce.status(self.project.folder / "study.yaml").to_dict()["studies"][0]

    @property
    def registry(self):
        return MlflowClient(*[tracking_uri(Store.near(self.project.folder))] * 2)

    @property
    def holder(self):
        return str(self.registry.get_registered_model("risk").aliases["champion"])


@pytest.fixture(scope="module")
def decayed_once(shared_store, tmp_path_factory):
    life = Life(Project(tmp_path_factory.mktemp("life")))
    shutil.copytree(shared_store.root / "mlflow", life.project.folder / ".heldonce" / "mlflow")
    assert steps.evaluate(life.write()).to_dict()["promotion"]["version"] == "1"
    return life.project.folder


@pytest.fixture
def new_life(decayed_once, tmp_path_factory, webhook):
    def make():
        folder = shutil.copytree(decayed_once, tmp_path_factory.mktemp("life"), dirs_exist_ok=True)
        life = Life(Project(folder), 1)
        webhook.received.clear()
        assert life.monitor()["alarm"]["kind"] == "performance"
        return life

    return make


def test_the_reference_and_the_incidents_change_only_with_the_model(new_life, webhook):
    life = new_life()
    first = life.monitor()
    assert steps.evaluate(life.write(), fresh=True).verdict != "pass"
    after = life.monitor()
    assert (after["serving"], after["incidents"]) == (first["serving"], first["incidents"])
    assert posts(webhook) == [("scan", "opened")]

    promoted = steps.evaluate(life.next_month(BETTER), fresh=True).to_dict()
    assert promoted["fresh"]["champion"]["look"] == first["serving"]["reference"]["look"]
    assert (life.holder, posts(webhook)) == ("2", [("scan", "resolved")])
    serving = life.monitor()["serving"]
    assert (serving["version"], serving["reference"]["look"]) == ("2", promoted["id"])
    assert life.status()["serving"] == serving

    done = life.project.run("rollback", "study.yaml", "--why", "Too slow.", "--json")
    assert (done.code, done.json["serving"]["version"], life.holder) == (0, "1", "1")
    replayed = steps.evaluate(life.write(BETTER), fresh=True).to_dict()["promotion"]
    assert (life.holder, "has left service" in replayed["reason"]) == ("1", True)
    back = life.monitor()
    assert back["serving"]["reference"] == first["serving"]["reference"]
    assert [(e["rule"], e["state"]) for e in back["incidents"]] == [
        ("scan", "resolved"),
        ("blank", "open"),
        ("scan", "open"),
    ]
    with pytest.raises(ProtocolError, match="none to go back to"):
        heldonce.rollback(life.write(), why="Again.")


def test_an_alias_that_a_person_moves_is_followed_and_not_overwritten(new_life):
    life = new_life()
    first = life.monitor()["serving"]["reference"]
    steps.evaluate(life.next_month(BETTER), fresh=True)
    life.registry.set_registered_model_alias("risk", "champion", "1")
    steps.evaluate(life.write(BETTER), fresh=True)
    serving = life.monitor()["serving"]
    assert (life.holder, serving["why"], serving["reference"]) == ("1", "moved by hand", first)

    source = life.registry.get_model_version("risk", "2").source
    life.registry.create_model_version("risk", source)
    life.registry.set_registered_model_alias("risk", "champion", "3")
    unknown = life.monitor()
    assert (unknown["serving"]["version"], unknown["incidents"][-1]["kind"]) == ("3", "blind")
    scored = steps.evaluate(life.next_month(), fresh=True).to_dict()
    assert (scored["fresh"]["champion"]["model"], life.holder) == ("models:/risk/3", "3")
    life.next_month()
    watched = life.monitor()
    assert (watched["serving"]["reference"]["look"], watched["alarm"]) == (scored["id"], None)


def test_another_study_takes_an_alias_only_from_a_model_that_it_has_beaten(new_life):
    life = new_life()

    def other(name, seed, baseline):
        (life.project.folder / name).mkdir()
        candidates = {"m": LINEAR | {"features": BETTER}}
        candidates |= {"old": {"model": "models:/risk@champion"}} if baseline == "old" else {}
        rows = patients(1500, seed, 10_000 * seed)
        rows["x4"] = 3 * rows.y + np.random.default_rng(seed).normal(size=1500)
        rule = {"baseline": baseline, "promote": "risk@champion"}
        project = Project(life.project.folder / name)
        keys = {"compare": rule, "contract": {"waive": {"target_leak": "x4 is planted."}}}
        return project.write(rows, columns=ROLES, candidates=candidates, **keys)

    refused = steps.evaluate(other("south", 1, "naive")).to_dict()
    assert (refused["verdict"], life.holder) == ("pass", "1")
    assert "version 1 holds it" in refused["promotion"]["reason"]
    assert life.monitor()["alarm"]["kind"] == "performance"
    steps.evaluate(path := other("north", 2, "old"))
    assert life.holder == "2"
    assert heldonce.rollback(path, why="A trial.").to_dict()["serving"]["model"] == "old"
    assert life.holder == "1"


def test_a_study_is_known_again_after_its_file_has_moved(new_life):
    life = new_life()
    before, folder = life.monitor(), life.project.folder
    moved = (folder / "study.yaml").rename(folder / "renamed.yaml")
    assert steps.monitor(moved, as_of=life.today).to_dict()["incidents"] == before["incidents"]


@pytest.mark.parametrize(
    "point",
    [
        ("after", "heldonce.study.serve.promotion.register"),
        ("before", "heldonce.study.serve.alias.set_alias"),
        ("after", "heldonce.study.serve.alias.set_alias"),
    ],
)
def test_a_killed_promotion_or_rollback_is_finished_once(new_life, point):
    life = new_life()
    words = ("evaluate", life.next_month(BETTER), "--fresh", "--no-prefect")
    assert finish(life.project.fork(*words, strike=("kill", *point))).code == -9
    assert life.project.run(*words).code == 0
    assert (life.holder, len(life.registry.search_model_versions())) == ("2", 2)
    if "alias" in point[1]:
        words = ("rollback", "study.yaml", "--why", "No.")
        assert finish(life.project.fork(*words, strike=("kill", *point))).code == -9
        assert (life.project.run(*words).code, life.holder) == (0, "1")


KILLS = {
    "monitor": ("before", "heldonce.study.serve.outbox._post"),
    "fresh": ("before", "heldonce.study.look.finish.put_in_service"),
    "promote": ("before", "heldonce.study.serve.alias.set_alias"),
    "rollback": ("before", "heldonce.study.serve.alias.set_alias"),
}
ACTIONS = st.tuples(st.sampled_from([*KILLS, "ack", "by hand"]), st.booleans())


@settings(max_examples=3, suppress_health_check=[HealthCheck.function_scoped_fixture])
@example(
    [("ack", False), ("fresh", True), ("promote", True), ("monitor", True), ("rollback", True)]
)
@given(st.lists(ACTIONS, min_size=4, max_size=6))
def test_no_order_of_commands_and_kills_closes_an_incident_but_another_model(
    new_life, webhook, actions
):
    """The decay and the blank column never end here, and nothing is accepted or renewed."""
    life = new_life()
    for action, killed in [*actions, ("monitor", False)]:
        before = life.status()
        if action == "by hand":
            life.registry.set_registered_model_alias("risk", "champion", "1")
        elif action == "ack":
            with suppress(ProtocolError):
                heldonce.ack(life.write(), why="Known.")
        else:
            path = life.next_month(BETTER if action == "promote" else PLAIN)
            words = {
                "monitor": ("monitor", path, "--as-of", life.today, "--no-prefect"),
                "rollback": ("rollback", path, "--why", "Worse."),
            }.get(action, ("evaluate", path, "--fresh", "--no-prefect"))
            strike = ("kill", *KILLS[action]) if killed else ()
            done = finish(life.project.fork(*words, strike=strike))
            assert done.code in (0, -9) or "none to go back to" in done.err, done.err
        after = life.status()
        if after["serving"]["version"] == before["serving"]["version"]:
            assert after["serving"] == before["serving"]
            assert standing(before) <= standing(after)
    assert life.holder == after["serving"]["version"]
    told = [(each["id"], each["change"]) for each in webhook.received]
    for incident in after["incidents"]:
        assert told.count((incident["id"], "opened")) == 1
        assert told.count((incident["id"], "resolved")) == (incident["state"] == "resolved")


def standing(study):
    return {
        e["id"] for e in study["incidents"] if e["state"] != "resolved" and e["kind"] != "blind"
    }
