"""Every kind of task with every design, from a table to a verdict, without a store."""

import pkgutil

import numpy as np
import pandas as pd
import pytest

import heldonce.kinds
from benchmarks.survival import cohort
from heldonce import ProtocolError
from heldonce.core.dataset import build_dataset, reading_of
from heldonce.core.fitting.naive import fit_naive
from heldonce.core.fitting.out_of_fold import OutOfFold
from heldonce.core.fitting.recipes import recipe_for
from heldonce.core.fitting.tuning import Job, fit
from heldonce.core.fitting.workbench import Workbench
from heldonce.core.inference.decision import Question, decide
from heldonce.core.inference.intervals import Resampled
from heldonce.core.metrics import metric_for
from heldonce.core.splitting.folds import folding_of
from heldonce.core.splitting.history import Earlier
from heldonce.core.splitting.partition import Partition
from heldonce.core.splitting.splits import DEVELOPMENT, UNKNOWN
from heldonce.core.tables.cells import tidy
from heldonce.core.views.describe import describe
from heldonce.designs import DESIGNS, design_of
from heldonce.designs.design import Past
from heldonce.protocols.tasks import TASKS
from simulated import LINEAR, protocol

ROWS = cohort(np.random.default_rng(0), 2400, 0.1).assign(
    site=np.arange(2400) % 6, noise=np.random.default_rng(1).normal(size=2400)
)
RIDGE = {"estimator": "sklearn.linear_model.Ridge"}
KINDS = {
    "classification": ({"y": 1 * (ROWS.time < 0.5)}, {}, LINEAR),
    "regression": ({"y": np.log(ROWS.time)}, {"metric": "mae"}, RIDGE),
    "survival": (
        {"y": ROWS.time, "seen": ROWS.event},
        {"at": 1, "columns": {"event": "seen"}},
        LINEAR,
    ),
}
KEYS = {
    "holdout": {},
    "fresh": {},
    "folds": {"split": {"holdout": "folds"}},
    "sites": {"split": {"holdout": "folds"}, "columns": {"site": "site"}},
}


def test_every_kind_and_design_is_covered_here():
    modules = {each.name for each in pkgutil.iter_modules(heldonce.kinds.__path__)}
    assert modules == set(TASKS) == {*KINDS, "items", "forecast", "retrieval"}
    # A forecast has designs of its own, and takes no other. It and retrieval have tests of their
    # own.
    assert {*KEYS, "backtest", "fresh_backtest"} == set(DESIGNS)


def test_a_kind_that_cannot_be_fitted_is_refused_by_name():
    with pytest.raises(ProtocolError, match="task"):
        protocol(task="items")


@pytest.mark.parametrize("design_name", KEYS)
@pytest.mark.parametrize("task", KINDS)
def test_a_model_with_the_signal_passes_and_one_without_does_not(task, design_name):
    outcomes, keys, estimator = KINDS[task]
    columns = keys.get("columns", {}) | KEYS[design_name].get("columns", {})
    candidates = {"good": estimator, "blind": estimator | {"features": ["noise"]}}
    spec = protocol(
        task=task,
        cv={"outer": 6, "repeats": 1},
        candidates=candidates,
        **keys | KEYS[design_name] | {"columns": columns},
    )
    table = tidy(ROWS[["x1", "x2", "noise", "site"]].assign(**outcomes), reading_of(spec))
    data, design = build_dataset(spec, table), design_of(spec, fresh=design_name == "fresh")
    assert (design.name, set(data.features) & set(outcomes)) == (design_name, set())
    assert data.sample.kind.labels(spec, data.sample).status == "passed"

    known, none = np.where(data.rows < 1500, DEVELOPMENT, UNKNOWN), np.zeros(len(data), bool)
    earlier = Earlier("first", {}, known, none, none)
    sides = design.sides(spec, data, Past([], lambda: ([earlier], {"first"})))
    design.require_sides(spec, sides, "")
    part = Partition(sides, [], design.claims_before_fitting)
    sample, metric = data.sample.take(part.development), metric_for(spec.metric, task)
    folding, given = folding_of(spec, 0), table.given.iloc[data.rows]
    bench = Workbench(given.iloc[part.development], table.columns, sample, metric, folding, 2)
    recipes = tuple(
        recipe_for(name, each, data.features, sample.problem, metric, 0)
        for name, each in spec.candidates.items()
    )
    folds = design.folds(spec, sample, folding)
    fits = [fit(bench, Job(recipes, each)) for each in folds]
    said = {name: [each[name].prediction for each in fits] for name in candidates}
    said["naive"] = [
        fit_naive(sample.take(each.train), metric).prediction(pd.DataFrame(index=each.validation))
        for each in folds
    ]
    folded = OutOfFold(sample, folds, said)
    if design.claims_before_fitting:
        scored, models = folded.first_repeat(), {name: folded.of_repeat(name) for name in said}
    else:
        assert not np.intersect1d(part.development, part.holdout).size
        final = {name: each.model for name, each in fit(bench, Job(recipes)).items()}
        final["naive"], scored = fit_naive(sample, metric), data.sample.take(part.holdout)
        models = {name: each.prediction(given.iloc[part.holdout]) for name, each in final.items()}

    _, evidence = design.evidence(Resampled(scored, models, resamples=200), lambda: folded, 1)
    answer = decide(evidence, Question(metric, ["good", "blind"], "naive"))
    assert [each.verdict == "pass" for each in answer.comparisons] == [True, False]
    assert describe(scored, {"good": models["good"]}).drawings.models
