"""Fitting one setting on some of the development rows."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from heldonce.core.arrays import Floats, Integers, Mask, generator
from heldonce.core.fitting.boosters import (
    Labelled,
    estimators_in,
    fit_until_no_gain,
    library_of,
    uses,
)
from heldonce.core.fitting.ensembles import at_sizes, families
from heldonce.core.fitting.naive import class_shares, fit_naive
from heldonce.core.fitting.recipes import Recipe, blamed, holds_pipeline
from heldonce.core.fitting.row_weights import fit_weighted, takes_weights
from heldonce.core.metrics import Metric
from heldonce.core.model import DecisionRule, Model, inputs_of
from heldonce.core.outputs import Classes, ask, has_threshold, last_step
from heldonce.core.prediction import Prediction
from heldonce.core.preprocessing import Native, WithTargetMeans, preprocessor_for, wide_columns
from heldonce.core.sample import Sample
from heldonce.core.splitting.clusters import clusters_of
from heldonce.core.splitting.folds import Fold, Folding
from heldonce.core.tables.column import Column
from heldonce.errors import SettingError


@dataclass(frozen=True, eq=False)
class Workbench:
    """The rows that may be fitted on, as given, and how each of their columns is read."""

    frame: pd.DataFrame
    columns: Mapping[str, Column]
    sample: Sample
    metric: Metric
    folding: Folding
    inner: int


def _protected(inputs: Any, estimator: Any) -> Any:
    """An estimator may write into its input. scikit-learn's own copy a read-only one if need be."""
    stock = type(estimator).__module__.startswith("sklearn.") and all(
        each is None or isinstance(each, str | Number) for each in estimator.get_params().values()
    )
    if not stock or not isinstance(inputs, np.ndarray):
        return inputs.copy()
    # The layout that a copy would have, since it decides how sums are rounded.
    view = np.ascontiguousarray(inputs).view()
    view.flags.writeable = False
    return view


def columns_for(recipe: Recipe, columns: Mapping[str, Column]) -> tuple[Column, ...]:
    """Return the recipe's columns in the form that its kind of preprocessing takes."""

    def form(column: Column) -> Column:
        # No booster takes Python objects such as dates or decimals.
        objects = column.dtype == object and not column.holds_text
        plain = {True: True, False: False, "native": objects}[recipe.candidate.preprocess]
        return replace(column.plain() if plain else column, written=())

    return tuple(form(columns[name]) for name in recipe.features)


def _renumber_class_weights(estimator: Any, classes: Classes) -> None:
    for each in estimators_in(estimator):
        if isinstance(weights := getattr(each, "class_weight", None), dict):
            numbers = {label: number for number, label in enumerate(classes.labels)}
            each.class_weight = {numbers.get(label, label): w for label, w in weights.items()}


def _rows_of(inputs: Any, rows: Integers | None) -> Any:
    if rows is None:
        return inputs
    return inputs.iloc[rows] if isinstance(inputs, pd.DataFrame) else inputs[rows]


class Rows:
    """Rows to train on and to predict. Their preprocessing is fitted once for all who use it."""

    def __init__(self, bench: Workbench, train: Integers, validation: Integers, seed: int) -> None:
        self.bench, self.seed, self.validation = bench, seed, validation
        self.sample = with_repeats(bench.sample, train)
        self.train = train
        self._prepared: dict[object, tuple[Any, Any, Any]] = {}

    def frame(self, recipe: Recipe, rows: Integers) -> pd.DataFrame:
        columns = self.bench.frame[list(recipe.features)]
        # The final fit takes all rows, and is the one that can least afford a copy.
        whole = np.array_equal(rows, np.arange(len(columns)))
        return (columns if whole else columns.iloc[rows]).reset_index(drop=True)

    def _prepare(self, recipe: Recipe, estimator: Any) -> tuple[Any, Any, Any]:
        """Return the fitted preprocessor, and the training and validation inputs."""
        kind = recipe.candidate.preprocess
        as_text = kind == "native" and uses(estimator, "catboost")
        if (key := (recipe.features, kind, as_text)) not in self._prepared:
            self._prepared, preprocessor = {}, None
            columns = columns_for(recipe, self.bench.columns)
            train = inputs_of(self.frame(recipe, self.train), columns)
            if kind is True:
                # In two steps, so that the frame is gone before the matrix is copied.
                preprocessor, train = self._by_default(train)
                train = np.ascontiguousarray(train)
            elif kind:
                train = (preprocessor := Native(as_text=as_text)).fit_transform(train)
            validation = None
            if len(self.validation):
                validation = inputs_of(self.frame(recipe, self.validation), columns)
                validation = preprocessor.transform(validation) if preprocessor else validation
            self._prepared = {key: (preprocessor, train, validation)}
        return self._prepared[key]

    def _by_default(self, frame: pd.DataFrame) -> tuple[Any, Floats]:
        """Fit the default preprocessing, and return it with the training rows' matrix."""
        sample, classes = self.sample, len(self.sample.problem.classes)
        targets = np.eye(classes)[:, int(classes == 2) :] if classes else None
        outputs = 1 if targets is None else targets.shape[1]
        if not (wide := wide_columns(frame, len(self.bench.frame), outputs)):
            return (whole := preprocessor_for(frame)), whole.fit_transform(frame)
        both = WithTargetMeans(preprocessor_for(frame.drop(columns=wide)), wide)
        y = sample.y[:, None] if targets is None else targets[sample.y]
        return both, both.fit_transform(
            frame, y, sample.fit_weights(), list(self._encoding_parts())
        )

    def _encoding_parts(self) -> Iterator[tuple[Mask, Mask]]:
        """Yield the rows whose labels may encode some others: other groups', and earlier ones."""
        folding, times = self.bench.folding, self.sample.times
        everything = np.ones(len(self.sample), bool)
        apart = [(everything, everything)]
        if folding.by_group or not folding.by_time:
            clusters = clusters_of(self.sample, by_group=folding.by_group)
            part = clusters.deal(count := min(5, len(clusters)), generator(self.seed, "means"))
            apart = [(part != each, part == each) for each in range(count)]
        if not folding.by_time or times is None:
            yield from apart
            return
        starts = np.unique(np.quantile(times, np.arange(1, 20) / 20, method="lower"))
        for start, end in pairwise([*starts, np.inf]):
            known = (times < start) & (times + folding.label_delay <= start)
            yield from ((s & known, r & (times >= start) & (times < end)) for s, r in apart)

    def families(self, recipe: Recipe) -> list[list[tuple[int, int | None]]]:
        """Group the settings that can share one fit."""
        return families(recipe)

    def fit(self, recipe: Recipe, setting: dict[str, Any]) -> Model:
        sample, problem, candidate = self.sample, self.sample.problem, recipe.candidate
        estimator = recipe.build(setting, self.seed)
        if problem.classes and len(np.unique(sample.y)) == 1:
            warnings.warn(
                "a training fold has one class, so a constant stood in for it", stacklevel=1
            )
            return fit_naive(sample, self.bench.metric)
        weighted = sample.weights is not None and takes_weights(estimator)
        with blamed(recipe.name, f"fitting{f' with {setting}' if setting else ''}", recipe.advice):
            preprocessor, train, _ = self._prepare(recipe, estimator)
            classes = self._fit(recipe, estimator, train)
        if "preprocess" not in candidate.model_fields_set and holds_pipeline(estimator):
            raise SettingError(
                ("candidates", recipe.name),
                "builds a pipeline while it is fitted, which would get a table that is "
                "preprocessed already. Set `preprocess: false` to give it the table as it is, or "
                "else `true`.",
            )
        # Calibration and priors change the probabilities, from which the decisions then follow.
        corrected = candidate.calibrate is not None or problem.priors is not None
        rule = DecisionRule(
            problem,
            candidate.fixed_threshold,
            shares=class_shares(sample, sample.weights if weighted else None),
            own=problem.costs is None
            and candidate.threshold is None
            and (not corrected or has_threshold(estimator)),
        )
        columns = columns_for(recipe, self.bench.columns)
        estimator = sample.kind.predictor(estimator, problem)
        return Model(recipe.features, preprocessor, estimator, rule, columns, classes)

    def _fit(self, recipe: Recipe, estimator: Any, train: Any) -> Classes | None:
        from sklearn.pipeline import Pipeline

        kind, rounds, more = self.sample.kind, recipe.candidate.early_stopping, {}
        fitted_on = self.sample.take(self._stopping.train) if rounds else self.sample
        classes = kind.classes_for(estimator, fitted_on, stops_early=bool(rounds))
        if classes and classes.numbered:
            _renumber_class_weights(estimator, classes)

        def labelled(rows: Integers | None) -> Labelled:
            told = kind.training(
                estimator, self.sample if rows is None else self.sample.take(rows), classes
            )
            more.update(told.keywords)
            weights = (
                told.weights if told.weights is not None and takes_weights(estimator) else None
            )
            return Labelled(_rows_of(_rows_of(train, rows), told.rows), told.y, weights)

        native = recipe.candidate.preprocess == "native" and library_of(estimator) == "catboost"
        if native and "cat_features" not in estimator.get_params():
            more["cat_features"] = np.flatnonzero(train.dtypes == "category").tolist()
        if rounds:
            fitted, judged = labelled(self._stopping.train), labelled(self._stopping.validation)
            if isinstance(estimator, Pipeline) and len(estimator) > 1:
                steps = estimator[:-1]
                fitted = replace(fitted, inputs=steps.fit_transform(fitted.inputs, fitted.y))
                judged = replace(judged, inputs=steps.transform(judged.inputs))
                estimator.steps[:-1] = steps.steps
            fit_until_no_gain(last_step(estimator), fitted, judged, rounds, more)
        elif (whole := labelled(None)).weights is None:
            estimator.fit(_protected(whole.inputs, estimator), whole.y, **more)
        else:
            fit_weighted(
                estimator, _protected(whole.inputs, estimator), whole.y, whole.weights, **more
            )
        return classes

    @cached_property
    def _stopping(self) -> Fold:
        """Set aside a tenth of the training rows: whole groups, or the latest rows."""
        folding, sample = replace(self.bench.folding, seed=self.seed), self.sample
        # Folds by time cut only the later half.
        for count in (5, 2, 1) if folding.by_time else (10, 5, 2):
            with suppress(SettingError, IndexError):
                fold = folding.folds(sample, count, "stopping")[-1]
                # A booster cannot be judged on a class that it was not fitted on.
                known = np.isin(sample.y[fold.validation], sample.y[fold.train])
                if not sample.problem.classes or known.any():
                    judged = fold.validation[known] if sample.problem.classes else fold.validation
                    return replace(fold, validation=judged)
        raise ValueError("a training fold is too small to spare rows for `early_stopping`")

    def predict(
        self, recipe: Recipe, model: Model, sizes: Sequence[int] = (), *, decide: bool = True
    ) -> list[Prediction]:
        """Return the raw output on the validation rows: once, or at an ensemble's `sizes`."""
        if not model.features:
            return [self._constant(recipe, model)] * (len(sizes) or 1)
        with blamed(recipe.name, "predicting", recipe.advice):
            inputs = _protected(self._prepare(recipe, model.estimator)[2], model.estimator)
            asked = at_sizes(model.estimator, sizes, inputs) if sizes else [model.estimator]
            problem, decide = self.sample.problem, decide and model.rule.own
            return [ask(each, inputs, problem, model.classes, decide=decide) for each in asked]

    def _constant(self, recipe: Recipe, model: Model) -> Prediction:
        raw = model.prediction(self.frame(recipe, self.validation))
        if "probabilities" in replace(recipe, settings=recipe.settings[:1]).own_forms(
            self.sample.problem
        ):
            return raw
        return Prediction(raw.decisions, scores=np.zeros_like(raw.get("probabilities")))


def with_repeats(sample: Sample, rows: Integers) -> Sample:
    """Take rows, and mark one that was drawn twice as a copy, so that no fold splits it."""
    part = sample.take(rows)
    repeats = part.copies is None and np.bincount(rows).max() > 1
    return replace(part, copies=rows) if repeats else part
