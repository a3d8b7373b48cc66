"""Tuning on inner folds and refitting. One engine serves the outer folds and the final model."""

import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import islice
from pickle import PicklingError
from threading import get_ident
from time import perf_counter
from traceback import walk_stack
from typing import Any

import cloudpickle
import numpy as np
from joblib import parallel_config
from threadpoolctl import ThreadpoolController

from heldonce.core.arrays import Floats, Integers, generator
from heldonce.core.calibration import fit_calibrator
from heldonce.core.fitting.forecasting import rows_for
from heldonce.core.fitting.importance import shuffled_losses
from heldonce.core.fitting.recipes import Recipe, blamed
from heldonce.core.fitting.sequential import optuna_search
from heldonce.core.fitting.thresholds import choose_threshold
from heldonce.core.fitting.workbench import Rows, Workbench, with_repeats
from heldonce.core.model import DecisionRule, Model
from heldonce.core.prediction import Prediction, joined
from heldonce.core.splitting.folds import Fold


@dataclass(frozen=True, eq=False)
class Job:
    """Recipes to tune and fit on a fold's training rows, or on all development rows. A fold
    without validation rows keeps the models."""

    recipes: tuple[Recipe, ...]
    fold: Fold | None = None
    scores_training: bool = False
    shuffles: bool = False

    def inner_folds(self, count: int) -> range:
        """Number the inner folds that this job needs, each of which can be tried on its own."""
        return range(count if self.tried_by_fold else 0)

    @property
    def tried_by_fold(self) -> list[Recipe]:
        return [each for each in self.recipes if each.needs_inner_folds and not each.is_sequential]

    @property
    def place(self) -> object:
        return (self.fold.repeat, self.fold.number) if self.fold else "final"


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
    shuffled: dict[str, float] | None = None
    # The settings that a tuner chose, in place of the recipe's.
    tuned: list[dict[str, Any]] | None = None

    def tried(self, recipe: Recipe) -> list[dict[str, Any]]:
        return self.tuned or recipe.settings

    def chosen(self, recipe: Recipe) -> Recipe:
        """Return the recipe with its best setting alone."""
        return replace(recipe, settings=[self.tried(recipe)[self.best]])


@dataclass(eq=False)
class Log:
    """The time that a recipe's fits took, and what they warned of."""

    seconds: float = 0.0
    warnings: dict[str, None] = field(default_factory=dict)

    @contextmanager
    def kept(self) -> Iterator[None]:
        start, fitting = perf_counter(), (get_ident(), _imports_under_way())

        def keep(message: Warning | str, *_: object) -> None:
            # What another thread warns of, or a library as it is imported, is not the model's.
            if (get_ident(), _imports_under_way()) == fitting:
                self.warnings[str(message).strip().split("\n")[0]] = None

        with warnings.catch_warnings():
            warnings.showwarning = keep  # type: ignore[assignment]
            # scikit-learn applies every filter anew for each tree, and libraries add dozens.
            warnings.resetwarnings()
            warnings.simplefilter("always")
            for unimportant in (DeprecationWarning, ResourceWarning):
                warnings.simplefilter("ignore", unimportant)
            yield
        self.seconds += perf_counter() - start


def _imports_under_way() -> int:
    return sum(frame.f_code.co_name == "<module>" for frame, _ in walk_stack(sys._getframe()))


@dataclass(frozen=True, eq=False)
class Trial:
    """One recipe on one inner fold, by setting: its score, or output for a rule to learn."""

    rows: Integers
    scores: dict[int, float]
    outputs: dict[int, tuple[DecisionRule, Prediction]]
    log: Log


@contextmanager
def _one_thread() -> Iterator[None]:
    """With one thread, the number of cores or workers changes no result."""
    with _controller(len(sys.modules)).limit(limits=1), parallel_config(backend="sequential"):
        yield


@lru_cache(maxsize=1)
def _controller(modules: int) -> ThreadpoolController:
    """Finding the threaded libraries is slow, and only an import can bring a new one."""
    return ThreadpoolController()


def _train_and_seed(bench: Workbench, job: Job) -> tuple[Integers, int]:
    train = job.fold.train if job.fold else np.arange(len(bench.sample))
    return train, int(generator(bench.folding.seed, "fit", job.place).integers(2**31))


def _inner_rows(bench: Workbench, job: Job) -> Iterator[Rows]:
    train, seed = _train_and_seed(bench, job)
    folding = replace(bench.folding, seed=seed)
    for inner in folding.folds(with_repeats(bench.sample, train), bench.inner, "inner"):
        yield rows_for(bench, train[inner.train], train[inner.validation], seed)


def _tried(rows: Rows, recipe: Recipe) -> Trial:
    metric, sample = rows.bench.metric, rows.bench.sample.take(rows.validation)
    trial = Trial(rows.validation, {}, {}, Log())
    with _one_thread(), trial.log.kept():
        for position, rule, raw in _outputs(rows, recipe, metric.needs == "decisions"):
            if recipe.learns_rule:
                trial.outputs[position] = rule, raw
            else:
                trial.scores[position] = metric.value(sample, rule.apply(raw))
    return trial


def try_settings(bench: Workbench, job: Job, number: int) -> dict[str, Trial]:
    """Fit every setting on one inner fold. A fold that the purge left empty gives nothing."""
    folds = islice(_inner_rows(bench, job), number, number + 1)
    return {each.name: _tried(rows, each) for rows in folds for each in job.tried_by_fold}


def _tuned(bench: Workbench, job: Job, recipe: Recipe) -> tuple[Recipe, list[Trial]]:
    """Return the recipe with the settings that its tuner chose, and their trials by inner fold."""
    folds, settings = list(_inner_rows(bench, job)), list[dict[str, Any]]()
    every = [Trial(rows.validation, {}, {}, Log()) for rows in folds]

    def merit(setting: dict[str, Any]) -> float:
        one, at = replace(recipe, settings=[setting]), len(settings)
        settings.append(setting)
        trials = [_tried(rows, one) for rows in folds]
        for kept, own in zip(every, trials, strict=True):
            kept.scores.update((at, each) for each in own.scores.values())
            kept.outputs.update((at, each) for each in own.outputs.values())
            kept.log.seconds += own.log.seconds
            kept.log.warnings |= own.log.warnings
        with Log().kept():
            return bench.metric.direction * next(iter(_choose(bench, one, trials)[0]), np.nan)

    optuna_search(recipe.candidate, _train_and_seed(bench, job)[1], merit)
    return replace(recipe, settings=settings), every


def _outputs(
    rows: Rows, recipe: Recipe, decide: bool
) -> Iterator[tuple[int, DecisionRule, Prediction]]:
    """Settings that differ only in an ensemble's size share the fit of the largest."""
    for family in rows.families(recipe):
        model = rows.fit(recipe, recipe.settings[family[0][0]])
        sizes = [size for _, size in family if size] if len(family) > 1 else []
        outputs = rows.predict(recipe, model, sizes, decide=decide)
        for (position, _), raw in zip(family, outputs, strict=True):
            yield position, model.rule, raw


def refit(bench: Workbench, job: Job, trials: Sequence[Mapping[str, Trial]]) -> dict[str, Fitted]:
    """Choose each recipe's best setting from its trials, and fit it on all the training rows."""
    (train, seed), found = _train_and_seed(bench, job), {}
    rows = rows_for(bench, train, job.fold.validation if job.fold else train[:0], seed)
    for recipe in job.recipes:
        tried = [each[recipe.name] for each in trials if recipe.name in each]
        kept: dict[str, Any] = {}
        if recipe.is_sequential:
            recipe, tried = _tuned(bench, job, recipe)
            kept["tuned"] = recipe.settings
        said = dict.fromkeys(warning for each in tried for warning in each.log.warnings)
        log = Log(sum(each.log.seconds for each in tried), said)
        with _one_thread(), log.kept():
            scores, best, learnt = _choose(bench, recipe, tried)
            model = rows.fit(recipe, recipe.settings[best])
            model.rule = replace(model.rule, **learnt)
            if len(rows.validation):
                kept["prediction"] = model.rule.apply(*rows.predict(recipe, model))
            else:
                kept["model"] = model
            if job.shuffles and model.features:
                held, frame = (
                    bench.sample.take(rows.validation),
                    rows.frame(recipe, rows.validation),
                )
                with blamed(recipe.name, "predicting shuffled columns"):
                    kept["shuffled"] = shuffled_losses(model, frame, held, bench.metric, seed)
            if job.scores_training:
                with blamed(recipe.name, "predicting"):
                    seen = model.prediction(rows.frame(recipe, train))
                kept["training_score"] = bench.metric.value(rows.sample, seen)
        if job.place == (0, 0):
            kept["model_bytes"] = _size(model)
        found[recipe.name] = Fitted(scores, best, log.seconds, tuple(log.warnings), **kept)
    return found


def fit(bench: Workbench, job: Job) -> dict[str, Fitted]:
    """Do all of a job in this thread."""
    return refit(bench, job, [try_settings(bench, job, n) for n in job.inner_folds(bench.inner)])


def _choose(
    bench: Workbench, recipe: Recipe, trials: Sequence[Trial]
) -> tuple[list[float], int, dict[str, Any]]:
    """Return each setting's mean inner score, the best one, and what its rule learnt."""
    settings = range(len(recipe.settings))
    if recipe.learns_rule:
        learnt, by_fold = zip(
            *(_learn_rule(bench, recipe, trials, at) for at in settings), strict=True
        )
    else:
        learnt, by_fold = (
            ({},) * len(settings),
            tuple([t.scores[at] for t in trials] for at in settings),
        )
    scores: Floats = np.array(by_fold).reshape(len(settings), -1)
    # A fold that no setting can be scored on, such as one with a single class, says nothing.
    scores = scores[:, ~np.isnan(scores).all(axis=0)]
    if not scores.size:
        if recipe.needs_inner_folds:
            warnings.warn(
                "no inner fold could be scored, so the first setting was used", stacklevel=1
            )
        return [], 0, learnt[0]
    means = scores.mean(axis=1)
    best = int(np.argmax(np.nan_to_num(bench.metric.direction * means, nan=-np.inf)))
    return means.tolist(), best, learnt[best]


def _learn_rule(
    bench: Workbench, recipe: Recipe, trials: Sequence[Trial], setting: int
) -> tuple[dict[str, Any], list[float]]:
    """Fit a setting's calibrator and threshold, and score each inner fold with them."""
    candidate, held, metric = recipe.candidate, [t.outputs[setting] for t in trials], bench.metric
    if not held:
        with blamed(recipe.name, "calibrating or choosing a threshold"):
            raise ValueError("`label_delay` leaves no inner fold to do it on")
    pooled, learnt = bench.sample.take(np.concatenate([t.rows for t in trials])), dict[str, Any]()

    def predictions() -> list[Prediction]:
        return [replace(rule, **learnt).apply(raw) for rule, raw in held]

    if method := candidate.calibrate:
        learnt["calibrator"] = fit_calibrator(method, joined([raw for _, raw in held]), pooled)
    if candidate.chooses_threshold:
        scores = joined(predictions()).get("scores")[:, 1]
        learnt["threshold"] = choose_threshold(candidate.threshold, scores, pooled, metric)
    return learnt, list(
        map(metric.value, (bench.sample.take(t.rows) for t in trials), predictions())
    )


def _size(model: Model) -> int | None:
    try:
        return len(cloudpickle.dumps(model))
    except (PicklingError, TypeError):
        return None  # only a finalist has to be saved
