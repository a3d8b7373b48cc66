"""Working in a notebook: changing features, reading results, and searching with Optuna."""

import inspect
import pydoc

import numpy as np
import pandas as pd
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from sklearn.metrics import roc_auc_score

import heldonce
from heldonce.core.fitting.candidates import any_recipe
from heldonce.core.fitting.ensembles import families
from heldonce.core.metrics import CATALOG
from heldonce.core.problem import Problem
from heldonce.protocols.digest import hashed_spec
from heldonce.protocols.schema import Candidate
from steps import develop, evaluate

RIDGE = {"estimator": "sklearn.linear_model.Ridge"}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(rows=300):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        rng.normal(size=(rows, 4)), [f"case {n}" for n in rng.permutation(rows)], list("abcd")
    )
    return frame.assign(y=frame.a + frame.b + rng.normal(0, 0.5, rows))


def protocol(frame, **keys):
    usual = {"task": "regression", "target": "y", "metric": "mae", "candidates": {"m": RIDGE}}
    return heldonce.Protocol(data=frame, **usual | {"cv": {"outer": 4, "repeats": 2}} | keys)


def folds(result):
    return result.predictions.reset_index().set_index(["index", "repeat"]).fold.sort_index()


def test_rows_keep_their_folds_and_the_gain_over_the_last_run_is_paired():
    whole = table()
    first = develop(protocol(whole.drop(columns="b")))
    constant = develop(protocol(whole.drop(columns="b").assign(k=1.0)[::-1]))
    better = develop(protocol(whole.assign(c=whole.c.round(1))))
    for later in (constant, better):
        pd.testing.assert_series_equal(folds(first), folds(later))
    assert "previous" not in first.to_dict()
    assert constant.to_dict()["previous"]["gain"] == pytest.approx(0, abs=1e-9)
    errors = [
        (each.predictions.y - each.predictions["m.value"]).abs().mean()
        for each in (constant, better)
    ]
    previous = better.to_dict()["previous"]
    assert (previous["added"], previous["dropped"], previous["low"] > 0) == (["b"], ["k"], True)
    assert previous["gain"] == pytest.approx(errors[0] - errors[1])
    look = evaluate(protocol(whole))
    assert not set(look.predictions.index) & set(first.predictions.index)


def test_rows_that_become_copies_share_a_fold_and_the_others_keep_theirs():
    whole = table()
    whole.iloc[:40, :3] = whole.iloc[40:80, :3].to_numpy()
    keys = {"contract": {"duplicates": "together", "waive": {"duplicates": "Frozen before."}}}
    before, after = (
        folds(develop(protocol(each, **keys))) for each in (whole, whole.drop(columns="d"))
    )
    twins = after.unstack().join(whole.a).groupby("a").nunique()
    assert (twins == 1).all(axis=None)
    alone = before.index.get_level_values(0).isin(whole.index[80:])
    pd.testing.assert_series_equal(before[alone], after[alone])


def test_predictions_join_by_the_user_s_index_and_develop_compares_every_candidate():
    frame = table().assign(y=lambda rows: np.where(rows.y > 0, "yes", "no"))
    frame = pd.concat([frame[:5], pd.DataFrame(index=["empty"]), frame[5:]])
    linear = {"estimator": "sklearn.linear_model.LogisticRegression"}
    keys = {
        "task": "classification",
        "metric": "roc_auc",
        "candidates": {"m": linear, "one": linear | {"features": ["a"]}},
    }
    gains = develop(protocol(frame, **keys)).comparisons
    assert (list(gains.challenger), set(gains.baseline)) == (["m", "one"], {"naive"})
    assert gains.gain[0] > gains.gain[1] > 0
    for result in (evaluate(protocol(frame, **keys)), evaluate(protocol(frame[::-1], **keys))):
        said = result.predictions
        assert (said.y == frame.y[said.index]).all()
        assert roc_auc_score(said.y, said["m.probability.yes"]) == pytest.approx(
            result.scores.estimate[0]
        )


def test_help_and_completion_show_the_keys():
    assert len(str(inspect.signature(heldonce.Protocol))) < 600
    text = pydoc.render_doc(heldonce.Protocol, renderer=pydoc.plaintext)
    assert len(text) < 3500 and "slices: Columns to report by." in text
    assert "model_dump" not in dir(protocol(None)) and "candidates" in dir(protocol(None))


def test_optuna_s_distributions_are_the_protocol_s_ranges():
    theirs = [
        FloatDistribution(0.1, 9, log=True),
        IntDistribution(1, 99, log=True),
        IntDistribution(1, 3),
    ]
    theirs += [FloatDistribution(0, 0.3, step=0.1), CategoricalDistribution(["a", None])]
    ours = [{"log_uniform": [0.1, 9.0]}, {"int_log_uniform": [1, 99]}, {"int_uniform": [1, 3]}]
    ours += [[0.0, 0.1, 0.2, 0.3], ["a", None]]
    first, second = (
        hashed_spec(
            protocol(
                None,
                candidates={
                    "m": RIDGE | {"search": dict(zip("vwxyz", each, strict=True)), "trials": 9}
                },
            )
        )
        for each in (theirs, ours)
    )
    assert first == second


def test_optuna_tunes_each_fold_alike_for_any_number_of_workers(tmp_path, monkeypatch):
    search = {"alpha": FloatDistribution(1e-3, 1e7, log=True), "fit_intercept": [True, False]}
    keys = {"candidates": {"m": RIDGE | {"search": search, "trials": 14, "tuner": "optuna"}}}
    spec, found = protocol(table(), cv={"outer": 2, "repeats": 1}, final_fit=True, **keys), []
    for workers in (1, 2):
        monkeypatch.setenv("HELDONCE_HOME", str(tmp_path / str(workers)))
        found.append(evaluate(spec, workers=workers))
    trials, again = (pd.read_parquet(each.to_dict()["artifacts"]["trials"]) for each in found)
    pd.testing.assert_frame_equal(trials, again)
    assert (len(trials), trials.params.nunique()) == (28, 28)
    chosen = found[0].to_dict()["settings"]["m"]["alpha"]
    assert chosen < 30 and found[0].model.estimator.alpha == chosen
    assert found[0].to_dict()["final_fit"]["rows"] == 300


def test_a_random_search_over_sizes_shares_its_fits():
    search = {"max_iter": {"int_log_uniform": [10, 500]}, "learning_rate": {"uniform": [0.01, 0.3]}}
    candidate = Candidate(
        estimator="sklearn.ensemble.HistGradientBoostingRegressor", search=search, trials=50
    )
    recipe = any_recipe("m", candidate, ["a"], Problem(), CATALOG["mae"], 0)
    sizes = [each["max_iter"] for each in recipe.settings]
    assert (len(set(map(repr, recipe.settings))), len(families(recipe))) == (50, 10)
    assert 10 <= min(sizes) < 20 and 30 < np.median(sizes) < 150 and max(sizes) <= 500


@pytest.mark.parametrize(
    ("search", "advised"),
    [
        ({"alpha": [300, 1000, 3000]}, True),
        ({"alpha": {"log_uniform": [100, 1e5]}}, True),
        ({"alpha": [1e-6, 1e-5, 1000]}, False),
        ({"alpha": [0, 1000, 3000]}, False),
        ({"tol": [1e-5, 1e-4, 1e-3]}, False),
    ],
)
def test_a_wider_range_is_advised_only_where_its_edge_is_really_best(search, advised):
    candidate = RIDGE | {"search": search, "trials": 20}
    notes = develop(
        protocol(table(), candidates={"m": candidate}, cv={"outer": 3, "repeats": 1})
    ).to_dict()["notes"]
    assert any("widen the range" in each for each in notes) == advised


def test_runs_on_different_values_of_the_target_are_not_compared():
    frame = table()
    develop(protocol(frame))
    assert "previous" not in develop(protocol(frame.assign(y=10 * frame.y))).to_dict()
    assert "previous" not in develop(protocol(frame)).to_dict()
    assert develop(protocol(frame.drop(columns="d"))).to_dict()["previous"]["dropped"] == ["d"]
