from concurrent.futures import ThreadPoolExecutor

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from mlflow import MlflowClient
from prefect import get_client
from sklearn.metrics import log_loss

import heldonce
import steps
from heldonce import ContractError, HeldonceError, HoldoutUsedError, ProtocolError
from heldonce.results.evaluation import Champion, Evaluation, Fresh
from heldonce.study.look.champion import origin
from projects import artifact, check_of, part
from simulated import LINEAR, TREE, patients

FEATURES = {"columns": {"id": "visit", "exclude": ["patient", "day"]}}
WEAK = LINEAR | {"features": ["x3"]}


def test_a_challenger_that_wins_overall_and_fails_one_slice_does_not_pass(project):
    frame = patients(3000)
    # In the east the signal runs the other way, which only the baseline's coin does not mind.
    frame["y"] = frame.y.where((frame.ward != "east") | (frame.visit % 2 == 0), 1 - frame.y)
    rail = {"metric": "recall", "slice": {"ward": "east"}, "at_least": 0.8}
    path = project.write(
        frame,
        slices=["ward"],
        candidates={"old": WEAK, "new": LINEAR},
        compare={"baseline": "old", "guardrails": [rail], "promote": "ward@champion"},
        study={"sampling": "stress", "boundary": {"dimension": "site", "intended": "Lyon"}},
        **FEATURES,
    )
    with pytest.raises(HeldonceError, match="gate is closed") as closed:
        steps.evaluate(path, gate=True)
    result = closed.value.result
    parts = result.to_dict()
    assert [(c["kind"], c["verdict"]) for c in parts["conditions"]] == [
        ("gain", "pass"),
        ("guardrail", "fail"),
    ]
    first, second, third = parts["conclusion"].split(". ")
    assert "stress sample" in first and "recall for ward = east fails" in second and "Lyon" in third
    assert parts["advice"].startswith("Redesign")
    assert not MlflowClient(parts["tracking"]["uri"]).search_registered_models()

    held = artifact(result, "predictions").join(frame, on="row").query("ward == 'east'")
    east = result.scores[(result.scores.slice == {"ward": "east"}) & (result.scores.model == "new")]
    assert list(east.set) == ["holdout", "development"]
    assert list(east.rows) == [len(held), (frame.ward == "east").sum() - len(held)]
    assert east.estimate.iloc[0] == pytest.approx(log_loss(held.y, held["new.probability.1"]))


def test_a_pass_promotes_a_model_that_carries_its_threshold_and_only_once(project, server):
    frame = patients(1500)
    path = project.write(
        frame,
        candidates={"old": WEAK, "new": LINEAR | {"threshold": 0.2}},
        compare={
            "baseline": "old",
            "promote": "ward@champion",
            "budget": {"predict_time_ratio": 500},
        },
        **FEATURES,
    )
    result = heldonce.evaluate(path)
    parts = result.to_dict()
    assert [each["verdict"] for each in parts["conditions"]] == ["pass", "pass"]
    client = MlflowClient(parts["tracking"]["uri"], parts["tracking"]["uri"])
    version = client.get_model_version_by_alias("ward", "champion")
    served = mlflow.pyfunc.load_model(
        client.get_model_version_download_uri("ward", version.version)
    )
    assert (served.predict(frame) == (result.model.predict_proba(frame)[:, 1] > 0.2)).all()
    with get_client(sync_client=True) as prefect:
        [shown] = [each for each in prefect.read_artifacts() if parts["id"] in (each.key or "")]
    assert shown.type == "markdown" and "pass" in shown.data.lower()
    assert "<iframe" in result._repr_html_()

    client.delete_registered_model_alias("ward", "champion")
    assert steps.evaluate(path).to_dict()["timing"] == parts["timing"]
    project.write(
        candidates={"new": LINEAR},
        compare={"baseline": "naive", "promote": "ward@champion"},
        **FEATURES,
    )
    again = steps.evaluate(path, reuse="a second try").to_dict()
    assert (again["verdict"], again["promotion"]["reason"]) == ("pass", "the look is reused")
    assert not client.get_registered_model("ward").aliases


def test_two_runs_that_promote_one_look_together_register_it_once(project, monkeypatch):
    from heldonce.study.look import finish as scoring
    from heldonce.study.serve import promotion as promoting

    def together(*arguments):
        with ThreadPoolExecutor() as threads:
            first, second = threads.map(lambda _: promoting.promote(*arguments), "12")
        assert first == second
        return first

    monkeypatch.setattr(scoring, "promote", together)
    rule = {"baseline": "naive", "promote": "ward@champion"}
    uri = steps.evaluate(project.write(patients(1500), compare=rule)).to_dict()["tracking"]["uri"]
    assert len(MlflowClient(uri, uri).search_model_versions()) == 1


def test_extra_sets_and_refits_share_the_look_and_verify(project):
    abroad = patients(300, seed=1, first=5000)
    abroad.to_csv(project.folder / "abroad.csv", index=False)
    patients().head(60).to_csv(project.folder / "known.csv", index=False)
    rule = {"extra_sets": {"abroad": "abroad.csv", "known": "known.csv"}, "refits": 5}
    path = project.write(patients(), compare=rule | {"resample_training": True}, **FEATURES)
    result = steps.evaluate(path)
    parts, scores = result.to_dict(), result.scores.set_index(["set", "model"]).estimate
    expected = log_loss(abroad.y, result.model.predict_proba(abroad))
    assert scores["abroad", "linear"] == pytest.approx(expected)
    [flattered] = [note for note in parts["notes"] if "extra set" in note]
    assert "`known`" in flattered

    refitted = artifact(result, "refit_predictions").join(patients(), on="row")
    losses = [log_loss(refitted.y, refitted[f"challenger_{n}.probability.1"]) for n in range(1, 6)]
    assert len(set(losses)) == 5
    gain = scores["holdout", "naive"] - np.mean(losses)
    assert parts["comparisons"][0]["gain"] == pytest.approx(gain)
    assert set(part(heldonce.verify(path), "checks").status) == {"passed"}

    with pytest.raises(HoldoutUsedError):
        steps.evaluate(project.write(file="later.yaml", data="abroad.csv", **FEATURES))
    pd.concat([patients(), abroad, patients(100, seed=2, first=9000)]).to_csv(
        project.folder / "grown.csv", index=False
    )
    grown = project.write(file="grown.yaml", data="grown.csv", **FEATURES)
    assert steps.evaluate(grown, fresh=True).to_dict()["split"]["holdout_rows"] == 100
    swapped = {"baseline": "tree", "promote": "ward@champion"}
    candidates = {"linear": LINEAR, "tree": TREE}
    project.write(
        file="grown.yaml", data="grown.csv", compare=swapped, candidates=candidates, **FEATURES
    )
    with pytest.raises(ProtocolError, match="baseline was changed"):
        steps.evaluate(grown, fresh=True)
    abroad.head(200).to_csv(project.folder / "abroad.csv", index=False)
    with pytest.raises(HoldoutUsedError, match=r"compare\.extra_sets\.abroad"):
        steps.evaluate(path)


def test_an_ablation_finds_a_planted_interaction_and_curves_find_room_to_learn(project, one_core):
    frame = patients(600)
    frame["y"] = frame.x1 * frame.x2 + np.random.default_rng(0).normal(0, 0.1, 600)
    neighbours = {"estimator": "sklearn.neighbors.KNeighborsRegressor", "features": ["x1", "x2"]}
    path = project.write(
        frame,
        task="regression",
        metric="rmse",
        cv={"outer": 5, "inner": 2, "repeats": 2},
        candidates={"near": neighbours | {"search": {"n_neighbors": [5, 50, 100]}}},
        diagnostics={"ablation": {"a": ["x1"], "b": ["x2"]}, "curves": True},
        study={"kind": "component"},
        **FEATURES,
    )
    parts = steps.develop(path).to_dict()
    found = parts["ablation"]
    full, without_a, without_b, neither = (each["estimate"] for each in found["variants"])
    assert neither == pytest.approx(frame.y.std(), rel=0.1)
    assert found["interaction"]["gain"] == pytest.approx(without_a + without_b - full - neither)
    assert found["interaction"]["low"] > 0.4
    curves, [search] = parts["curves"], parts["tuning"]
    assert curves["learning"][-1]["estimate"] == pytest.approx(full)
    assert all(each["training"] < each["estimate"] for each in curves["learning"])
    assert curves["reading"].startswith("More data would probably help")
    assert [each["value"] for each in curves["validation"][0]["points"]] == [5, 50, 100]
    assert (search["trials"], search["best"], search["edges"]) == (
        3,
        {"n_neighbors": 5},
        ["n_neighbors"],
    )
    assert search["optimism"] == pytest.approx(full - search["inner_score"])
    assert "verdict" not in parts and "report" in parts["artifacts"]


@pytest.mark.parametrize(
    ("kind", "design"),
    [
        ("new_groups", {"columns": {"group": "patient"}}),
        ("future", {"columns": {"time": "day"}}),
        ("component", {"diagnostics": {"ablation": {"a": "x1"}}}),
        ("useful", {"compare": {"margin": 0.01}}),
    ],
)
def test_a_claim_needs_a_design_that_can_support_it(bare, kind, design):
    with pytest.raises(ContractError, match=f"claim: A `{kind}` claim needs"):
        heldonce.check(bare.write(patients(), study={"kind": ["better", kind]}))
    result = heldonce.check(bare.write(study={"kind": kind}, **design))
    assert check_of(result, "claim")["status"] == "passed"


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"compare": {"budget": {"predict_time_ratio": 2}}}, "`naive` runs no model"),
        ({"compare": {"promote": "ward@champion"}}, "needs `compare.baseline`"),
        ({"compare": {"baseline": "naive", "promote": "ward@latest"}}, "reserves"),
        ({"compare": {"refits": 3}}, "greater than or equal to 5"),
        ({"compare": {"refits": 5}, "split": {"holdout": 0}}, "no effect with `holdout: 0`"),
        ({"compare": {"extra_sets": {"us": "absent.csv"}}}, "extra_sets.us: No file matches"),
        ({"compare": {"guardrails": {"metric": "expected_cost", "at_most": 1}}}, "needs `costs`"),
        (
            {"compare": {"guardrails": {"metric": "brier", "slice": {"y": 1}, "at_most": 0.5}}},
            "is the target",
        ),
        ({"slices": ["wart"]}, "Did you mean `ward`"),
        ({"slices": ["x1"]}, "400 distinct values"),
        (
            {
                "diagnostics": {"ablation": {"a": "x1"}},
                "candidates": {"t": TREE | {"features": ["x2"]}},
            },
            "does not use x1",
        ),
    ],
)
def test_a_rule_that_cannot_be_applied_is_refused_before_any_fit(bare, changes, words):
    with pytest.raises(HeldonceError, match=words):
        heldonce.check(bare.write(patients(), **changes))


def test_a_guardrail_on_too_small_a_slice_is_known_before_the_look(bare):
    rail = {"metric": "f1", "slice": {"ward": "east"}, "at_least": 0.7}
    notes = heldonce.check(bare.write(patients(), compare={"guardrails": rail})).to_dict()["notes"]
    assert "ward = east cannot pass" in notes[0]
    priors = {"0": 0.01, "1": 0.99}
    path = bare.write(patients(1000), priors=priors, compare={"guardrails": rail})
    assert "unlikely to pass" in heldonce.check(path).to_dict()["notes"][0]


OWN_METRICS = """\
import numpy as np

def needs_both_classes(y, p):
    return 1 / (len(set(y)) - 1) * np.mean((y - p) ** 2)

def broken(y, p):
    return undefined_name
"""


def test_an_own_metric_that_raises_never_costs_the_holdout(project):
    frame = patients().assign(y=lambda f: f.y.where(f.patient > "p0030", 0))
    (project.folder / "own.py").write_text(OWN_METRICS)
    keys = {
        "metric": {"function": "own.needs_both_classes", "higher_is_better": False},
        "columns": {"group": "patient"},
    }
    rail = {"metric": {"function": "own.broken", "higher_is_better": True}, "at_least": 0}
    with pytest.raises(ProtocolError, match="NameError"):
        steps.evaluate(project.write(frame, compare={"guardrails": rail}, **keys))
    parts = steps.evaluate(project.write(frame, compare={"resamples": 200}, **keys)).to_dict()
    assert parts["look"]["status"] == "first"
    assert 0 < parts["by_group"][0]["defined"] < parts["by_group"][0]["groups"]


def test_an_extra_set_in_another_unit_is_refused_before_the_look(project):
    frame = patients().assign(vendor=lambda f: 1 / (1 + np.exp(-f.x1)))
    frame.assign(vendor=frame.vendor * 100).to_csv(project.folder / "percent.csv", index=False)
    candidates = {"vendor": {"predictions": "vendor"}}
    path = project.write(frame, candidates=candidates, compare={"extra_sets": {"x": "percent.csv"}})
    with pytest.raises(ProtocolError, match=r"extra_sets\.x: `vendor` gives no probabilities"):
        steps.evaluate(path)
    assert heldonce.status(path).to_dict()["looks"] == []


def test_a_reused_looks_baseline_does_not_become_the_champion(project):
    keys = FEATURES | {"candidates": {"old": LINEAR, "new": WEAK}}
    first = steps.evaluate(project.write(patients(), compare={"baseline": "old"}, **keys))
    steps.evaluate(project.write(**keys), reuse="against a constant")
    grown = pd.concat([patients(), patients(100, seed=1, first=400)])
    champion = steps.evaluate(project.write(grown, **keys), fresh=True).to_dict()["fresh"][
        "champion"
    ]
    assert champion == {"model": "old", "look": first.to_dict()["id"]}


def test_only_a_first_look_declares_the_baseline_that_promotion_must_keep(project):
    def write(baseline, frame=None):
        compare = {"baseline": baseline, "promote": "m@champion"}
        return project.write(frame, candidates={"a": TREE, "b": LINEAR}, compare=compare)

    steps.evaluate(write("a", patients()))
    steps.evaluate(write("naive"), reuse="Curious.")
    with pytest.raises(ProtocolError, match="baseline was changed"):
        steps.evaluate(write("naive"), fresh=True)
    assert steps.evaluate(write("a"), fresh=True).verdict == "insufficient_data"


def test_a_champion_descends_from_the_look_that_began_its_line():
    def after(look):
        return Evaluation(
            kind="evaluate", name="", fresh=look and Fresh(Champion("", look), 1, 0, 0, 1)
        )

    looks = {"began": None, "won": "began", "reused": None, "won again": "won"}
    results = {name: after(champion) for name, champion in looks.items()}
    assert [origin(look, results) for look in results] == ["began", "began", "reused", "began"]


def test_a_flow_that_is_called_with_the_gate_fails_when_it_is_closed(project, server):
    from heldonce.flows.evaluate import evaluate

    path = project.write(patients(), compare={"baseline": "naive", "margin": 5})
    assert evaluate(str(path), return_state=True).is_completed()
    assert evaluate(str(path), gate=True, return_state=True).is_failed()
    with pytest.raises(ProtocolError, match="required with `--gate`"):
        steps.evaluate(project.write(), gate=True, fresh=True)


def test_the_gate_of_develop_closes_only_on_a_gain_that_is_surely_too_small(project):
    def develop(margin):
        path = project.write(
            patients(), compare={"baseline": "naive", "margin": margin}, **FEATURES
        )
        return steps.develop(path, gate=True)

    [gain] = develop(0).to_dict()["gains"]
    develop(gain["high"] - 0.001)
    with pytest.raises(HeldonceError, match="No look was spent") as closed:
        develop(gain["high"] + 0.001)
    assert heldonce.status(project.folder / "study.yaml").to_dict()["looks"] == []
    assert closed.value.result.to_dict()["kind"] == "develop"


def test_results_come_as_frames_and_predictions_join_to_the_table(project):
    frame = patients()
    path = project.write(frame, **FEATURES)
    developed, result = steps.develop(path), steps.evaluate(path)
    held = result.predictions.join(frame.drop(columns="y"), on="row")
    assert held["linear.probability.1"].to_numpy() == pytest.approx(
        result.model.predict_proba(held)[:, 1]
    )
    assert sorted([*set(developed.predictions.row), *held.row]) == list(frame.index)
    for name in ("comparisons", "conditions", "checks"):
        assert len(getattr(result, name)) == len(result.to_dict()[name]) > 0
    assert result.windows.empty
