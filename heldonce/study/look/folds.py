"""The folds as the look. The fits see every label, so the claim comes before them."""

from dataclasses import replace

import cloudpickle
import numpy as np

from heldonce.adapters.console import declined
from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.formats import get_json, get_table, predictions_from
from heldonce.adapters.storage.stored_tables import put_rows
from heldonce.core.arrays import Integers, generator
from heldonce.core.fitting.naive import fit_naive
from heldonce.core.fitting.out_of_fold import OutOfFold
from heldonce.core.fitting.recipes import blamed
from heldonce.core.fitting.tuning import Job, fit
from heldonce.core.metrics.own import tolerant
from heldonce.core.records import parsed
from heldonce.core.sample import Sample
from heldonce.core.splitting.folds import Fold
from heldonce.errors import SettingError, counted
from heldonce.protocols.schema import NAIVE
from heldonce.results.evaluation import Evaluation
from heldonce.results.result import Result
from heldonce.study.develop.fitting import Fitting
from heldonce.study.develop.leaderboard import NO_NAIVE_SCORE
from heldonce.study.look.finalists import positions
from heldonce.study.look.records import Claim
from heldonce.study.plan.contract import Plan, check_contract
from heldonce.study.publish.results import not_taken, plan_result
from heldonce.study.study import Study


def rehearse(plan: Plan) -> Result | None:
    """Try each recipe and metric on shuffled labels, so that a fault in one costs no look.

    A result means that the user keeps the look for later.
    """
    study, fitting = plan.study, Fitting.of(plan)
    order = generator(study.protocol.seed, "rehearsal").permutation(len(fitting.sample))
    sample = fitting.sample.with_truth(fitting.sample.take(order))
    bench, folds = replace(fitting.bench(), sample=sample), plan.partition.folds
    recipes, fold = tuple(fitting.recipes.values()), min(folds, key=lambda each: len(each.train))
    said = {name: each.take(fold.validation) for name, each in plan.candidates.ready.items()}
    said |= {n: e.prediction for n, e in fit(bench, Job(recipes, fold)).items() if e.prediction}
    # A category or a blank that one fold alone holds can break a fit, so each gets a quick one.
    quick = tuple(replace(each, settings=each.settings[:1]) for each in recipes)
    for other in (each for each in folds if each.repeat == 0 and each is not fold):
        fit(bench, Job(quick, other))
    for name, fitted in fit(bench, Job(quick)).items():
        assert fitted.model is not None
        with blamed(name, "saving the model"):
            cloudpickle.dumps(fitted.model)
    held = sample.take(fold.validation)
    for metric in (*study.metrics, *(guard.metric for guard in study.guards)):
        for prediction in (each for each in said.values() if each.offers(metric.needs)):
            metric.value(held, prediction)
    if study.protocol.compare.baseline == NAIVE:
        constant = fit_naive(sample, study.metric).prediction(bench.frame)
        if np.isnan(tolerant(study.metric).value(sample, constant)):
            raise SettingError("compare.baseline", NO_NAIVE_SCORE.format(study.metric.name))
    question = (
        f"Judge the candidates on all {len(sample):,} rows, in {counted(len(folds), 'fold')}? "
        "It can be done once."
    )
    return not_taken(plan) if not study.flags.yes and declined(question) else None


def claim_before_fits(plan: Plan) -> Claim:
    data = put_rows(plan.study.store, "data", plan.study.table)
    return Claim(plan_result(plan).with_artifacts(data=data), 0.0, ())


def claimed_plan(study: Study, look: ledger.Look) -> Plan:
    """Make the plan of a claimed look again. Nothing that it finds can undo the claim."""
    parts = parsed(Claim, get_json(study.store, look.claim)).parts
    assert parts.split is not None
    flags = replace(study.flags, resplit=parts.split.resplit or "the look is claimed")
    with ledger.reading(study.store) as book:
        frozen = book.all(ledger.FrozenSplit, id=look.split)[-1]
    return replace(check_contract(replace(study, flags=flags)), frozen=frozen)


def stored_folds(study: Study, result: Evaluation, rows: Integers, sample: Sample) -> OutOfFold:
    """Read every repeat's predictions. `rows` are the places of the `sample` in the dataset."""
    table, facts = get_table(study.store, result.artifacts["cv_predictions"])
    problem, models = sample.problem, facts["models"]
    found = predictions_from(table, models, len(problem.classes), problem.decisions)
    places = np.argsort(rows)[positions(study, result)[table["row"]]]
    parts = table.groupby(["repeat", "fold"]).indices
    folds = [
        Fold(repeat, number, np.delete(np.arange(len(rows)), places[at]), places[at])
        for (repeat, number), at in parts.items()
    ]
    predictions = {name: [each.take(at) for at in parts.values()] for name, each in found.items()}
    return OutOfFold(replace(sample, fits=None), folds, predictions)
