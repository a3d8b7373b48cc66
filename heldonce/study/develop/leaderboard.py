"""From the folds' predictions to a leaderboard, a challenger and what the holdout could detect."""

import json
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.formats import prediction_columns, put_json, put_table
from heldonce.core.arrays import generator
from heldonce.core.fitting.fixed import Fixed
from heldonce.core.fitting.leaderboard import choose_challenger, leaderboard, paired_gain
from heldonce.core.fitting.naive import fit_naive
from heldonce.core.fitting.out_of_fold import OutOfFold
from heldonce.core.fitting.records import Standing
from heldonce.core.fitting.search_summary import edge_notes, summarise_search
from heldonce.core.fitting.tuning import Fitted, Job
from heldonce.core.inference.breakdown import Gain
from heldonce.core.inference.comparison import MetricFacts, Score
from heldonce.core.inference.floors import loss_autocorrelation
from heldonce.core.inference.gaps import Gap
from heldonce.core.inference.intervals import Resampled
from heldonce.core.inference.last_season import repeated_season
from heldonce.core.inference.power import power
from heldonce.core.inference.weak_slices import WeakSlice, find_weak_slices
from heldonce.core.metrics.own import tolerant
from heldonce.core.model import Model
from heldonce.core.prediction import Prediction, joined
from heldonce.core.splitting.folds import Fold
from heldonce.core.splitting.origins import step_column
from heldonce.errors import SettingError
from heldonce.protocols import limits
from heldonce.protocols.digest import plain
from heldonce.protocols.schema import NAIVE
from heldonce.protocols.tasks import OWN_UNITS
from heldonce.report.wording.advice import development_advice
from heldonce.report.wording.conclusion import development_conclusion
from heldonce.report.wording.figures import number
from heldonce.report.wording.plain import decision_text
from heldonce.report.wording.sentences import forecast_notes
from heldonce.results.evaluation import Evaluation, ForecastFacts
from heldonce.results.result import Result
from heldonce.study.develop.earlier_runs import over_previous, record_run
from heldonce.study.develop.fitting import Fitting
from heldonce.study.history import past_of
from heldonce.study.plan.contract import Plan
from heldonce.study.predicting import predicted_by
from heldonce.study.publish.results import (
    logged,
    plan_artifacts,
    plan_result,
    result_of,
    with_report,
    with_views,
)
from heldonce.study.study import Study

SET = "development"
NO_NAIVE_SCORE = "is required: `{}` has no value for the naive constant. Name a candidate to beat."
MOST_SEARCHED_ROWS, MOST_SEARCHED_CELLS = 30_000, 2_000_000
_FRAMEWORKS = ("great-expectations", "mlflow", "prefect")


@dataclass(frozen=True, eq=False)
class Development:
    """What nested CV found. `result` is the result so far."""

    plan: Plan
    fitting: Fitting
    challenger: str
    predicted: OutOfFold
    fitted: list[dict[str, Fitted]]
    autocorrelation: float
    result: Evaluation


def outer_jobs(plan: Plan) -> list[Job]:
    return [Job(tuple(plan.candidates.recipes.values()), fold) for fold in plan.partition.folds]


def rank_candidates(plan: Plan, fitting: Fitting, fitted: list[dict[str, Fitted]]) -> Development:
    predicted = out_of_fold(plan, fitting, fitted)
    plan = replace(plan, study=(study := _with_tolerant_metrics(plan.study, predicted)))
    protocol, rule, metric = study.protocol, study.protocol.compare, study.metric
    board = leaderboard(protocol, predicted, metric)
    challenger = choose_challenger(protocol, board)
    pair, sample = (challenger, rule.baseline), predicted.sample.take(predicted.rows())
    pooled = {name: predicted.pooled(name, metric) for name in pair if predicted.covers(name)}
    for guard in study.guards:
        # A fault in the user's function must show now, while it can still be mended.
        if predicted.covers(challenger) and not study.design.claims_before_fitting:
            guard.metric.value(sample, predicted.of_repeat(challenger))

    gain, detectable = paired_gain(protocol, predicted, metric, challenger), None
    if protocol.has_holdout and not study.design.claims_before_fitting:
        resampled = Resampled(
            sample,
            pooled,
            resamples=limits.FEWEST_RESAMPLES,
            confidence=rule.confidence,
            seed=protocol.seed,
        )
        detectable = power(resampled, plan.scored[1], metric, pair, gain.estimate, rule.margin)

    in_slices, gains, gaps = _by_slice(plan, predicted, challenger)
    others = [
        Gain.of(
            paired_gain(protocol, predicted, metric, each.model),
            (each.model, rule.baseline),
            metric,
            SET,
            len(sample),
        )
        for each in board
        if each.model not in (*pair, NAIVE)
    ]
    nested = {each.model: each.estimate for each in board}
    searches = [
        summarise_search(recipe, [each[name] for each in fitted], nested[name], metric)
        for name, recipe in fitting.recipes.items()
    ]
    autocorrelation = loss_autocorrelation(sample, *pooled.values()) if len(pooled) == 2 else 0.0
    plan = plan.with_floors(autocorrelation, before_look=False)
    libraries = fitting.libraries | {name: version(name) for name in _FRAMEWORKS}
    result = replace(
        plan_result(plan),
        metrics=[MetricFacts.of(each) for each in study.metrics],
        forecast=ForecastFacts.of(sample, study.metrics),
        leaderboard=board,
        challenger=challenger,
        baseline=rule.baseline,
        power=detectable,
        previous=over_previous(study, plan.partition.development, predicted, challenger),
        scores=_scores(study, predicted, board) + in_slices,
        gains=[Gain.of(gain, pair, metric, SET, len(sample)), *others, *gains],
        gaps=gaps,
        weak_slices=_weak_slices(plan, predicted, challenger),
        tuning=searches,
        attempts=_attempts(plan),
        notes=[
            *_notes(plan, fitted),
            *_season_note(plan, predicted, challenger),
            *(note for each in searches for note in edge_notes(each)),
        ],
        versions=libraries,
    ).with_artifacts(
        **plan_artifacts(plan),
        trials=put_table(study.store, "trials", _trials(plan, fitted)),
        cv_predictions=put_table(
            study.store,
            "cv_predictions",
            _predictions(plan, predicted),
            models=sorted(predicted.predictions),
        ),
        versions=put_json(study.store, "versions", libraries),
    )
    assert plan.frozen is not None
    record_run(study, plan.frozen.id, plan.partition, result)
    return Development(plan, fitting, challenger, predicted, fitted, autocorrelation, result)


def _with_tolerant_metrics(study: Study, predicted: OutOfFold) -> Study:
    """A user's function must work for the models that are compared, while it can be mended. It
    need not be defined for the naive constant, unless that is the baseline."""
    for metric in (
        each for each in study.metrics if each.own and not study.design.claims_before_fitting
    ):
        needs_naive = metric is study.metric and study.protocol.compare.baseline == NAIVE
        for name, parts in predicted.predictions.items():
            if name != NAIVE and parts[0].offers(metric.needs):
                predicted.by_fold(metric, name)
        scored = needs_naive and study.protocol.has_holdout
        if scored and np.isnan(predicted.by_fold(tolerant(metric), NAIVE)).all():
            raise SettingError("compare.baseline", NO_NAIVE_SCORE.format(metric.name))
    return replace(study, metrics=[tolerant(each) for each in study.metrics])


def out_of_fold(plan: Plan, fitting: Fitting, fitted: list[dict[str, Fitted]]) -> OutOfFold:
    sample = fitting.sample
    folds, rows = plan.partition.folds, plan.partition.development
    predictions: dict[str, Any] = {
        name: [each[name].prediction for each in fitted] for name in fitting.recipes
    }
    for name, ready in plan.candidates.ready.items():
        if name in plan.candidates.blank and plan.candidates.blank[name][rows].any():
            ready = Prediction()
        predictions[name] = [ready.take(rows[fold.validation]) for fold in folds]

    def asked(model: Model | Fixed, fold: Fold) -> Prediction:
        return predicted_by(model, plan.study, rows[fold.validation], sample.take(fold.validation))

    for name in plan.candidates.fixed.keys() - predictions.keys():
        predictions[name] = [asked(plan.candidates.fixed[name], fold) for fold in folds]
    predictions[NAIVE] = [
        asked(fit_naive(sample.take(fold.train), plan.study.metric), fold) for fold in folds
    ]
    return OutOfFold(sample, folds, predictions)


def _scores(study: Study, predicted: OutOfFold, board: list[Standing]) -> list[Score]:
    """The leaderboard again, and then the other metrics in its order."""
    rows, confidence = len(predicted.rows()), study.protocol.compare.confidence
    return [
        Score(s.model, s.metric, SET, None, rows, s.estimate, s.low, s.high, s.reason)
        for s in board
    ] + [
        Score(s.model, m.name, SET, None, rows, **vars(predicted.score(m, s.model, confidence)))
        for m in study.metrics[1:]
        for s in board
    ]


def _by_slice(
    plan: Plan, predicted: OutOfFold, challenger: str
) -> tuple[list[Score], list[Gain], list[Gap]]:
    """On one repeat's predictions: a small slice leaves too little in each fold for a t."""
    study, rule, rows = plan.study, plan.study.protocol.compare, predicted.rows()
    slices = study.slices(plan.partition.development[rows])
    if not (slices or study.protocol.forecast) or study.design.claims_before_fitting:
        return [], [], []
    models = {name: predicted.of_repeat(name) for name in predicted.predictions}
    pair = challenger, rule.baseline
    return study.scoring(SET, predicted.first_repeat(), models, pair).by_slice(slices)


def _weak_slices(plan: Plan, predicted: OutOfFold, challenger: str) -> list[WeakSlice]:
    study, rows = plan.study, predicted.rows()
    if not predicted.covers(challenger) or not study.features or study.protocol.task in OWN_UNITS:
        return []
    most = min(MOST_SEARCHED_ROWS, max(MOST_SEARCHED_CELLS // len(study.features), 2000))
    some = np.sort(generator(study.protocol.seed, "weak slices").permutation(len(rows))[:most])
    features = study.inputs(plan.partition.development[rows[some]]).plain(study.data.features)
    sample, said = predicted.sample.take(rows[some]), predicted.of_repeat(challenger).take(some)
    found = find_weak_slices(challenger, features, sample, said, study.metric)
    return [replace(each, rows=round(each.rows * len(rows) / len(some))) for each in found]


def _attempts(plan: Plan) -> int:
    """How many protocols were developed on these rows, this one included."""
    splits = {earlier.id for earlier in past_of(plan.study)[0]}
    with ledger.reading(plan.study.store) as book:
        return len({each.protocol for each in book.all(ledger.Attempt) if each.split in splits})


def _notes(plan: Plan, fitted: list[dict[str, Fitted]]) -> list[str]:
    protocol, notes = plan.study.protocol, list(plan.candidates.notes)
    if len(protocol.candidates) > 1 and "baseline" not in protocol.compare.model_fields_set:
        naive = "repeating the last season" if protocol.forecast else "a constant"
        notes.append(f"No `compare.baseline` is declared, so a pass only beats {naive}.")
    if protocol.separates_groups or protocol.orders_time or protocol.split_by == "site":
        by = "site" if protocol.split_by == "site" else "group or by time"
        by = "origin" if protocol.forecast else by
        notes.append(f"Nested-CV intervals are approximate for folds by {by}.")
    for name in plan.candidates.recipes:
        said = [each[name].warnings for each in fitted if each[name].warnings]
        if said:
            first = textwrap.shorten(said[0][0], 300).replace("`", "'")
            notes.append(f"`{name}` warned in {len(said)} of {len(fitted)} folds: {first}")
    return notes


def _season_note(plan: Plan, predicted: OutOfFold, challenger: str) -> Iterator[str]:
    """Warn before the look of the condition that it will add."""
    study, rows, metric = plan.study, plan.partition.development, plan.study.metric
    repeated = repeated_season(study.protocol, study.data, rows, metric)
    if repeated is None or not predicted.covers(challenger):
        return
    sample, season = predicted.first_repeat(), repeated.values[rows[predicted.rows()]]
    theirs = metric.value(sample, Prediction(values=season))
    ours = metric.value(sample, predicted.of_repeat(challenger))
    if metric.direction * (theirs - ours) > 0:
        yield (
            f"On the development rows, repeating {repeated.what} has a better {metric.name} "
            f"({number(theirs)}) than `{challenger}` ({number(ours)}). A model that loses to it "
            "does not pass against `naive`."
        )


def _trials(plan: Plan, fitted: list[dict[str, Fitted]]) -> pd.DataFrame:
    rows = [
        (name, fold.repeat, fold.number, json.dumps(plain(setting)), score, position == each.best)
        for fold, by_name in zip(plan.partition.folds, fitted, strict=True)
        for name, each in by_name.items()
        for position, (setting, score) in enumerate(
            zip(
                each.tried(plan.candidates.recipes[name]),
                each.inner_scores or [np.nan],
                strict=False,
            )
        )
    ]
    return pd.DataFrame(
        rows, columns=["model", "repeat", "fold", "params", "inner_score", "chosen"]
    )


def _predictions(plan: Plan, predicted: OutOfFold) -> pd.DataFrame:
    data, folds = plan.study.data, plan.partition.folds
    sizes = [len(fold.validation) for fold in folds]
    rows = plan.partition.development[np.concatenate([fold.validation for fold in folds])]
    models = {name: joined(parts) for name, parts in sorted(predicted.predictions.items())}
    return pd.DataFrame(
        {
            "row": data.rows[rows],
            "repeat": np.repeat([fold.repeat for fold in folds], sizes),
            "fold": np.repeat([fold.number for fold in folds], sizes),
            **step_column(predicted.sample.take(np.concatenate([e.validation for e in folds]))),
            **prediction_columns(models, data.sample.problem.decisions),
        }
    )


def track_development(development: Development) -> Result:
    """Finish the result of `develop`, write its report and log it."""
    plan, predicted, result = development.plan, development.predicted, development.result
    views = plan.study.views(
        plan.partition.development[predicted.rows()],
        predicted.first_repeat(),
        {name: predicted.of_repeat(name) for name in result.pair if predicted.covers(name)},
    )
    result = with_views(replace(result, kind="develop", artifacts={}).identified(), views)
    result = result.with_notes(*forecast_notes(result))
    said = development_conclusion(result, plan.study.protocol.study)
    step = development_advice(result, plan.study.protocol.compare)
    result = replace(
        result,
        conclusion=said,
        advice=step,
        decision=decision_text(result),
        artifacts=development.result.artifacts,
    )
    result = with_report(plan.study, result, views)
    return result_of(
        plan.study.store, replace(result, tracking=logged(plan.study, result)), plan.study.truth
    )
