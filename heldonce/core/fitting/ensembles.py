"""An ensemble holds its smaller selves, so a search over sizes needs only the largest fit."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate
from types import SimpleNamespace
from typing import Any

import numpy as np

from heldonce.core.fitting.boosters import library_of
from heldonce.core.fitting.recipes import Recipe
from heldonce.core.fitting.search import sharing_draws

# Each adds members in a seeded order that its size does not change. A subclass might not.
_FORESTS = ("RandomForest", "ExtraTrees")
_SIZE_PARAMETERS = dict.fromkeys([*_FORESTS, "GradientBoosting"], "n_estimators")
_SIZE_PARAMETERS["HistGradientBoosting"] = "max_iter"
# With any of these, a smaller booster is no part of a larger one, or has a size of its own.
_UNSHARED = re.compile("^boost|callbacks|objective|iter|round|num_.*tree|early")


def _family(kind: type) -> str:
    """Name one of scikit-learn's own ensembles, without its task."""
    is_stock = kind.__module__.startswith("sklearn.ensemble.")
    return re.sub("(Classifier|Regressor)$", "", kind.__name__) * is_stock


def _size_parameter(recipe: Recipe) -> str | None:
    """A factory may derive anything from the size, so only a class or an instance is trusted."""
    kind = recipe.maker if isinstance(recipe.maker, type) else type(recipe.maker)
    if kind.__module__ not in ("lightgbm.sklearn", "xgboost.sklearn") or "RF" in kind.__name__:
        return _SIZE_PARAMETERS.get(_family(kind))
    usual, given = kind().get_params(), recipe.example().get_params()
    changed = {name for name, value in given.items() if repr(value) != repr(usual.get(name))}
    unshared = any(map(_UNSHARED.search, changed | recipe.candidate.search.keys()))
    return None if unshared or recipe.candidate.early_stopping else "n_estimators"


def with_shared_fits(recipe: Recipe) -> Recipe:
    """In a random search no two settings would differ in size alone, so draw them to."""
    size, candidate = _size_parameter(recipe), recipe.candidate
    if not candidate.trials or candidate.tuner or size not in candidate.search or size is None:
        return recipe
    is_drawn = len(recipe.settings) == candidate.trials
    return replace(recipe, settings=sharing_draws(recipe.settings, size)) if is_drawn else recipe


def families(recipe: Recipe) -> list[list[tuple[int, int | None]]]:
    """Group the settings that differ in size alone, as positions and sizes, largest first."""
    parameter, settings = _size_parameter(recipe), recipe.settings
    found: dict[object, list[tuple[int, int | None]]] = {}
    for position, setting in enumerate(settings):
        size = setting.get(parameter or "")
        if type(size) is int and size > 0:
            rest = tuple((name, _same(each)) for name, each in setting.items() if name != parameter)
            found.setdefault(rest, []).append((position, size))
        else:
            found[position] = [(position, None)]
    return [sorted(members, key=lambda each: -(each[1] or 0)) for members in found.values()]


def _same(value: Any) -> object:
    """1 and 1.0 are different settings, and an object's text may hide a difference."""
    return repr(value) if isinstance(value, str | int | float) else id(value)


def at_sizes(fitted: Any, sizes: Sequence[int], inputs: Any) -> list[Any]:
    """Return a stand-in for each size, which predicts these inputs as a fit of that size would."""

    @cache
    def outputs(method: str) -> dict[int, Any]:
        predict = getattr(fitted, method)
        if library_of(fitted) == "lightgbm":
            return {size: predict(inputs, num_iteration=size) for size in sizes}
        if library_of(fitted) == "xgboost":
            return {size: predict(inputs, iteration_range=(0, size)) for size in sizes}
        if _family(type(fitted)) not in _FORESTS:
            return _picked(getattr(fitted, f"staged_{method}")(inputs), sizes)
        if method == "predict" and hasattr(fitted, "classes_"):
            return {
                n: fitted.classes_[p.argmax(axis=1)] for n, p in outputs("predict_proba").items()
            }
        rows = np.ascontiguousarray(inputs, np.float32)
        sums = accumulate(
            getattr(tree, method)(rows, check_input=False) for tree in fitted.estimators_
        )
        return {size: total / size for size, total in _picked(sums, sizes).items()}

    def stand_in(size: int) -> Any:
        found = SimpleNamespace(predict=lambda _: outputs("predict")[size])
        if hasattr(fitted, "classes_"):
            found.classes_ = fitted.classes_
            found.predict_proba = lambda _: outputs("predict_proba")[size]
        return found

    return [stand_in(size) for size in sizes]


def _picked(stages: Iterable[Any], sizes: Sequence[int]) -> dict[int, Any]:
    """A booster that stopped early gives its last stage for every larger size."""
    found = {}
    for size, last in enumerate(stages, 1):
        if size in sizes:
            found[size] = last.copy()
    return {size: found.get(size, last) for size in sizes}
