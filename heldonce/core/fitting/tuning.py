"""Tuning on inner folds and refitting. One engine serves the outer folds and the final model."""

import warnings
from dataclasses import dataclass, field, replace
from pickle import PicklingError
from time import perf_counter
from typing import Any

import cloudpickle
import numpy as np
from joblib import parallel_config
from threadpoolctl import threadpool_limits

from heldonce.core.arrays import Floats, Integers, generator
from heldonce.core.calibration import fit_calibrator
from heldonce.core.fitting.ensembles import families
from heldonce.core.fitting.recipes import Recipe, blamed
from heldonce.core.fitting.thresholds import choose_threshold
from heldonce.core.fitting.workbench import Rows, Workbench, with_repeats
from heldonce.core.model import DecisionRule, Model
from heldonce.core.prediction import Prediction, joined
from heldonce.core.sample import Sample
from heldonce.core.splitting.folds import Fold


@dataclass(frozen=True, eq=False)
class Job:
    """Recipes to tune and fit on a fold's training rows, or on all development rows. A fold
    without validation rows keeps the models."""

    recipes: tuple[Recipe, ...]
    fold: Fold | None = None
    scores_training: bool = False


@dataclass(frozen=True, eq=False)
class Fitted:
    """An outer fold keeps its validation predictions; the final fit keeps its model."""

    inner_scores: list[float] = field(default_factory=list)
    best: int = 0
    seconds: float = 0.0
    warnings: tuple[str, ...] = ()
    prediction: Prediction | None = None
    model: Model | None = None
    training_score: float | None = None
    model_bytes: int | None = None


class _Search:
    """One recipe's predictions on the inner folds, by setting."""

    def __init__(self, bench: Workbench, recipe: Recipe) -> None:
        self.bench, self.recipe = bench, recipe
        self.samples: list[Sample] = []
        self.rows: list[Integers] = []
        self.scores: list[list[float]] = [[] for _ in recipe.settings]
        self.raw: list[list[tuple[DecisionRule, Prediction]]] = [[] for _ in recipe.settings]

    def add(self, rows: Rows) -> None:
        self.rows.append(rows.validation)
        self.samples.append(self.bench.sample.take(rows.validation))
        recipe, decide = self.recipe, self.bench.metric.needs == "decisions"
        for (largest, _), *smaller in families(recipe.maker, recipe.settings):
            model = rows.fit(recipe, recipe.settings[largest])
            for position, size in [(largest, None), *smaller]:
                raw = rows.predict(recipe, model, size=size, decide=decide)
                if recipe.learns_rule:
                    self.raw[position].append((model.rule, raw))
                else:
                    score = self.bench.metric.value(self.samples[-1], model.rule.apply(raw))
                    self.scores[position].append(score)

    def choose(self) -> tuple[list[float], int, dict[str, Any]]:
        """Return each setting's mean inner score, the best one, and what its rule learnt."""
        learnt = [self._learn_rule(position) for position in range(len(self.scores))]
        scores: Floats = np.array(self.scores).reshape(len(self.scores), -1)
        # A fold that no setting can be scored on, such as one with a single class, says nothing.
        scores = scores[:, ~np.isnan(scores).all(axis=0)]
        if not scores.size:
            if self.recipe.needs_inner_folds:
                warnings.warn(
                    "no inner fold could be scored, so the first setting was used", stacklevel=1
                )
            return [], 0, learnt[0]
        means = scores.mean(axis=1)
        best = int(np.argmax(np.nan_to_num(self.bench.metric.direction * means, nan=-np.inf)))
        return means.tolist(), best, learnt[best]

    def _learn_rule(self, position: int) -> dict[str, Any]:
        """Fit a setting's calibrator and threshold, and score it with them."""
        candidate, held, metric = self.recipe.candidate, self.raw[position], self.bench.metric
        if not self.recipe.learns_rule:
            return {}
        if not held:
            with blamed(self.recipe.name, "calibrating or choosing a threshold"):
                raise ValueError("`label_delay` leaves no inner fold to do it on")
        pooled, learnt = self.bench.sample.take(np.concatenate(self.rows)), dict[str, Any]()

        def predictions() -> list[Prediction]:
            return [replace(rule, **learnt).apply(raw) for rule, raw in held]

        if method := candidate.calibrate:
            learnt["calibrator"] = fit_calibrator(method, joined([r for _, r in held]), pooled)
        if candidate.chooses_threshold:
            scores = joined(predictions()).get("scores")[:, 1]
            learnt["threshold"] = choose_threshold(candidate.threshold, scores, pooled, metric)
        self.scores[position] = list(map(metric.value, self.samples, predictions()))
        return learnt


def fit(bench: Workbench, job: Job) -> dict[str, Fitted]:
    fold, names = job.fold, [recipe.name for recipe in job.recipes]
    train = fold.train if fold else np.arange(len(bench.sample))
    validation = fold.validation if fold else train[:0]
    place = (fold.repeat, fold.number) if fold else "final"
    seed = int(generator(bench.folding.seed, "fit", place).integers(2**31))
    searches = {recipe.name: _Search(bench, recipe) for recipe in job.recipes}
    seconds = dict.fromkeys(names, 0.0)
    said: dict[str, dict[str, None]] = {name: {} for name in names}

    def observed(name: str, work: Any, *arguments: Any) -> Any:
        start = perf_counter()
        with warnings.catch_warnings(record=True) as caught:
            # scikit-learn applies every filter anew for each tree, and libraries add dozens.
            warnings.resetwarnings()
            warnings.simplefilter("always")
            for unimportant in (DeprecationWarning, ResourceWarning):
                warnings.simplefilter("ignore", unimportant)
            outcome = work(*arguments)
        seconds[name] += perf_counter() - start
        said[name] |= {str(each.message).strip().split("\n")[0]: None for each in caught}
        return outcome

    # One thread, so that the number of cores or workers changes no result.
    with threadpool_limits(1), parallel_config(backend="sequential"):
        if tuned := [recipe.name for recipe in job.recipes if recipe.needs_inner_folds]:
            folding = replace(bench.folding, seed=seed)
            for inner in folding.folds(with_repeats(bench.sample, train), bench.inner, "inner"):
                rows = Rows(bench, train[inner.train], train[inner.validation], seed)
                for name in tuned:
                    observed(name, searches[name].add, rows)
        rows, found = Rows(bench, train, validation, seed), {}
        for name, search in searches.items():
            recipe = search.recipe
            scores, best, learnt = observed(name, search.choose)
            model = observed(name, rows.fit, recipe, recipe.settings[best])
            model.rule = replace(model.rule, **learnt)
            kept: Any = {"model": model}
            if len(validation):
                kept = {"prediction": model.rule.apply(observed(name, rows.predict, recipe, model))}
            if job.scores_training:
                with blamed(name, "predicting"):
                    seen = observed(name, model.prediction, rows.frame(search.recipe, train))
                kept["training_score"] = bench.metric.value(rows.sample, seen)
            if place == (0, 0):
                kept["model_bytes"] = _size(model)
            found[name] = Fitted(scores, best, seconds[name], tuple(said[name]), **kept)
    return found


def _size(model: Model) -> int | None:
    try:
        return len(cloudpickle.dumps(model))
    except (PicklingError, TypeError):
        return None  # only a finalist has to be saved
