import hashlib

import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import heldonce
from heldonce.protocols.digest import digest_of, hashed_spec, resolved_spec
from heldonce.protocols.own_code import importable, resolve
from simulated import LINEAR, TREE, protocol


def digest(spec):
    return digest_of(hashed_spec(spec))


def test_the_digest_is_that_of_the_compact_sorted_json_without_defaults():
    text = (
        '{"candidates":{"linear":{"estimator":"sklearn.linear_model.LogisticRegression"}},'
        '"metric":{"name":"log_loss"},"split":{"by":"random"},"target":"y",'
        '"task":"classification","version":1}'
    )
    assert digest(protocol(cv=None)) == hashlib.sha256(text.encode()).hexdigest()


def test_the_defaults_of_version_1_are_frozen():
    spec = resolved_spec(protocol(cv=None))
    assert spec["split"]["holdout"]["fraction"] == 0.2
    assert spec["cv"] == {"outer": 5, "inner": 3, "repeats": "auto"}
    assert (spec["seed"], spec["aggregate"], spec["contract"]["duplicates"]) == (0, "rows", "auto")
    assert spec["candidates"]["linear"]["preprocess"] is True
    rule = {"baseline": "naive", "margin": 0, "confidence": 0.95, "resamples": 2000}
    assert rule.items() <= spec["compare"].items()


@pytest.mark.parametrize(
    "same",
    [
        {"name": "other"},
        {"data": {"path": "elsewhere.csv", "separator": ";"}},
        {"seed": 0, "compare": {"margin": 0}},
        {"split": {"by": "random", "holdout": 0.2}},
        {"metric": {"name": "log_loss"}},
    ],
)
def test_names_paths_and_spelled_out_defaults_do_not_count(same):
    assert digest(protocol(**same)) == digest(protocol())


def test_every_setting_that_can_change_a_result_counts():
    changes = [
        {},
        {"seed": 1},
        {"metric": "brier"},
        {"compare": {"margin": 0.01}},
        {"split": {"holdout": 0}},
        {"candidates": {"linear": TREE}},
        {"candidates": {"linear": LINEAR | {"params": {"C": 1}}}},
        {"candidates": {"linear": LINEAR | {"params": {"C": 1.0}}}},
        {"candidates": {"linear": LINEAR | {"threshold": 0}}},
    ]
    assert len({digest(protocol(**each)) for each in changes}) == len(changes)


def test_estimator_objects_count_by_their_parameters_and_their_code():
    def of(function, strength):
        pipeline = make_pipeline(FunctionTransformer(function), LogisticRegression(C=strength))
        return digest(protocol(candidates={"own": {"estimator": pipeline}}))

    def scaled_by(factor):
        return lambda x: x * factor

    assert of(scaled_by(2), 1) == of(scaled_by(2), 1)
    others = [of(scaled_by(2), 1), of(scaled_by(2), 5), of(scaled_by(3), 1), of(lambda x: -x, 1)]
    assert len(set(others)) == 4


def test_an_edit_to_a_module_that_the_users_module_imports_counts_and_is_run(bare):
    (bare.folder / "own_maker.py").write_text("from own_values import C\ndef make(): return C\n")
    path = bare.write(candidates={"own": {"estimator": "own_maker.make"}})
    seen = []
    for value in (1, 2):
        (bare.folder / "own_values.py").write_text(f"C = {value}\n")
        with importable(["own_maker.make"], bare.folder):
            assert resolve("own_maker.make", ())() == value
        seen.append(digest(heldonce.load(path)))
    assert seen[0] != seen[1]


def test_code_outside_the_protocols_folder_counts_too(bare, tmp_path_factory, monkeypatch):
    source = tmp_path_factory.mktemp("src")
    (source / "far_away").mkdir()
    (source / "far_away" / "__init__.py").touch()
    monkeypatch.syspath_prepend(source)
    path, seen = bare.write(candidates={"own": {"estimator": "far_away.models.make"}}), set()
    for value in (1, 2):
        (source / "far_away" / "models.py").write_text(f"def make(): return {value}\n")
        seen.add(digest(heldonce.load(path)))
    assert len(seen) == 2


PARAMS, CALLS = {"C": 1}, []


def helper():
    CALLS.append(1)
    return LogisticRegression(**PARAMS)


def test_an_object_counts_by_the_settings_that_it_reaches_but_not_by_its_state(monkeypatch):
    spec = protocol(candidates={"own": {"estimator": lambda: helper()}})
    before = digest(spec)
    helper()
    assert digest(spec) == before
    monkeypatch.setitem(PARAMS, "C", 2)
    assert digest(spec) != before
