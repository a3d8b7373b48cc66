"""Ablations and curves: further fits of one recipe, on the development rows' outer folds."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from heldonce.core.fitting.ablation import ablation, variants
from heldonce.core.fitting.curves import Point, learning_points, more_data_helps, validation_points
from heldonce.core.fitting.out_of_fold import OutOfFold
from heldonce.core.fitting.recipes import Recipe
from heldonce.core.fitting.records import (
    Ablation,
    Curves,
    Importance,
    LearningPoint,
    ValidationCurve,
    ValidationPoint,
)
from heldonce.core.fitting.search_summary import shown
from heldonce.core.fitting.tuning import Fitted, Job
from heldonce.core.inference.intervals import Interval
from heldonce.protocols.schema import NAIVE
from heldonce.report.wording.sentences import curve_reading, unsupported_components
from heldonce.study.develop.leaderboard import Development

FitAll = Callable[[str, Sequence[Job]], list[dict[str, Fitted]]]


def diagnosed(development: Development, fit_all: FitAll) -> Development:
    """Run the diagnostics on the challenger, or else on the best candidate that we fit."""
    protocol, result = development.plan.study.protocol, development.result
    wanted, recipes = protocol.diagnostics, development.fitting.recipes
    if not (wanted.ablation or wanted.curves or wanted.importance):
        return development
    ranked = [development.challenger, *(each.model for each in result.leaderboard)]
    ranked.sort(key=lambda name: name == result.baseline)
    recipe = next(recipes[name] for name in ranked if name in recipes)
    if wanted.ablation:
        result = replace(result, ablation=(found := _ablation(development, recipe, fit_all)))
        if "component" in protocol.study.kind:
            result = result.with_notes(*unsupported_components(found))
    if wanted.curves:
        result = replace(result, curves=_curves(development, recipe, fit_all))
    if wanted.importance:
        result = replace(result, importance=_importance(development, recipe, fit_all))
    return replace(development, result=result)


def _importance(development: Development, recipe: Recipe, fit_all: FitAll) -> list[Importance]:
    """Fit the first repeat's folds again, each with the setting that it chose."""
    known, confidence = development.predicted, development.plan.study.protocol.compare.confidence
    jobs = [
        Job(
            (each[recipe.name].chosen(recipe),),
            fold,
            shuffles=True,
        )
        for fold, each in zip(known.folds, development.fitted, strict=True)
        if fold.repeat == 0
    ]
    losses = pd.DataFrame(
        [each[recipe.name].shuffled or {} for each in fit_all("Importance", jobs)]
    )
    found = [
        Importance(
            model=recipe.name, feature=str(name), **vars(known.mean(each.to_numpy(), confidence))
        )
        for name, each in losses.items()
    ]
    return sorted(found, key=lambda each: -(each.estimate or 0))


def _ablation(development: Development, recipe: Recipe, fit_all: FitAll) -> Ablation:
    study, known = development.plan.study, development.predicted
    lesser = variants(recipe, study.protocol.diagnostics.ablation)
    jobs = [Job((each,), fold) for each in lesser.values() if each.features for fold in known.folds]
    fitted = iter(fit_all("Ablation", jobs))
    predictions: dict[str, Any] = {repr(()): known.predictions[recipe.name]}
    for without, variant in lesser.items():
        # With no column left, only a constant can be predicted.
        predictions[repr(without)] = (
            [next(fitted)[recipe.name].prediction for _ in known.folds]
            if variant.features
            else known.predictions[NAIVE]
        )
    predicted, confidence = (
        replace(known, predictions=predictions),
        study.protocol.compare.confidence,
    )
    return ablation(recipe.name, predicted, list(lesser), study.metric, confidence)


def _curves(development: Development, recipe: Recipe, fit_all: FitAll) -> Curves:
    study, known = development.plan.study, development.predicted
    metric, confidence = study.metric, study.protocol.compare.confidence
    chosen = [each[recipe.name].best for each in development.fitted]
    # One repeat draws a curve well enough; the reading needs all of them.
    once = [fold for fold in known.folds if fold.repeat == 0]
    learning = learning_points(
        recipe, chosen, known.folds, known.sample, development.fitting.folding
    )
    validation = validation_points(recipe, chosen[: len(once)], once)
    jobs = [
        Job((each,), fold, scores_training=True)
        for curve in (learning, *validation.values())
        for point in curve
        for each, fold in zip(point.recipes, point.folds, strict=True)
    ]
    fitted = (each[recipe.name] for each in fit_all("Curves", jobs))
    by_rows, rows = _drawn(development, learning, fitted)
    doubling, last = Interval(), len(learning) - 1
    if last:
        doubling = by_rows.contrast(metric, {str(last): 1, str(last - 1): -1}, confidence)
    over_naive = known.contrast(metric, {recipe.name: 1, NAIVE: -1}, confidence)
    helps = more_data_helps(doubling, over_naive)
    curves = [
        ValidationCurve(
            name, [ValidationPoint(**row) for row in _drawn(development, points, fitted)[1]]
        )
        for name, points in validation.items()
    ]
    by_size = [LearningPoint(rows=row.pop("value"), **row) for row in rows]
    reading = curve_reading(helps, doubling, metric.name)
    return Curves(recipe.name, metric.name, by_size, helps, reading, curves)


def _drawn(
    development: Development, points: list[Point], fitted: Iterator[Fitted]
) -> tuple[OutOfFold, list[dict[str, Any]]]:
    """Takes the points' fits from `fitted`. The predictions are named by their point's position."""
    study = development.plan.study
    fits = {str(at): [next(fitted) for _ in point.folds] for at, point in enumerate(points)}
    predictions: Any = {at: [each.prediction for each in found] for at, found in fits.items()}
    predicted = OutOfFold(development.predicted.sample, points[-1].folds, predictions)
    return predicted, [
        {
            "value": shown(point.value),
            "training": np.mean(np.array([each.training_score for each in fits[at]], float)),
            **vars(predicted.score(study.metric, at, study.protocol.compare.confidence)),
        }
        for at, point in zip(fits, points, strict=True)
    ]
