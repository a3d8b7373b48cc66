"""A candidate that is to be fitted, checked as far as it can be without fitting."""

import errno
import inspect
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from heldonce.core.fitting.boosters import (
    SEEDS,
    can_stop_early,
    estimators_in,
    library_of,
    parameters_of,
    settle,
    uses,
)
from heldonce.core.fitting.search import settings_of
from heldonce.core.kind import kind_named
from heldonce.core.metrics import Metric
from heldonce.core.outputs import forms_of
from heldonce.core.prediction import Form
from heldonce.core.problem import Problem
from heldonce.core.risk import is_survival_model
from heldonce.errors import HeldonceError, Key, SettingError, nearest
from heldonce.protocols.own_code import is_installed, resolve
from heldonce.protocols.schema import Candidate

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_OF_COLUMNS = re.compile(
    r"(monotonic|interaction)_cst$|(monotone|interaction)_constraints$|cat(egorical)?_features?$"
    r"|feature_weights$"
)
_FOR_ANY_COLUMNS = ("auto", "from_dtype", "pairwise", "no_interactions")


@contextmanager
def blamed(name: str, doing: str, advice: str = "") -> Iterator[None]:
    """Reports what a candidate's own code raises as a fault of that candidate."""
    try:
        yield
    except (HeldonceError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        cause: BaseException | None = error
        while cause:
            if isinstance(cause, OSError) and cause.errno in _DISK_FULL:
                raise OSError(cause.errno, cause.strerror) from None
            # This is how Python reports a full disk, the first time that it needs such a folder.
            if isinstance(cause, OSError) and "No usable temporary directory" in str(cause):
                raise OSError(errno.ENOSPC, cause.strerror) from None
            cause = cause.__cause__ or cause.__context__
        said = " ".join(str(error).split())[:400].rstrip(".") or "no message"
        raise SettingError(
            ("candidates", name),
            f"{doing} raised {_kind_of(error)}: {said}. {advice or 'Correct the candidate'} and "
            "run again; no look was spent.",
        ) from error


def _kind_of(error: BaseException) -> str:
    """Name an error by a word after which `without_cells` cuts."""
    name = type(error).__name__
    return name if name.endswith(("Error", "Exception", "Exit")) else f"a {name} Exception"


@dataclass(frozen=True, eq=False)
class Recipe:
    """`as_given` says that the estimator was found to bring its own preprocessing."""

    name: str
    candidate: Candidate
    maker: Any
    settings: list[dict[str, Any]]
    features: tuple[str, ...]
    as_given: bool = False

    @property
    def advice(self) -> str:
        """The likely remedy, should it fail to fit or to predict."""
        said = "It got the table as given. If it needs blanks filled and text encoded first, set "
        return f"{said}`preprocess: true`" * self.as_given

    @property
    def needs_inner_folds(self) -> bool:
        return len(self.settings) > 1 or self.learns_rule

    @property
    def is_sequential(self) -> bool:
        """Whether a tuner chooses the settings as it goes. `settings` are then only examples."""
        return self.candidate.tuner is not None and len(self.settings) > 1

    @property
    def learns_rule(self) -> bool:
        """Whether a calibration or a threshold is fitted on the inner folds' predictions."""
        return self.candidate.calibrate is not None or self.candidate.chooses_threshold

    def build(self, setting: dict[str, Any], seed: int) -> Any:
        """Make a new, seeded estimator. What its maker does not take goes to `set_params`."""
        params = deepcopy(self.candidate.params | setting)
        with blamed(self.name, "building the estimator"):
            estimator, taken = self._made(params, seed)
            known = estimator.get_params() if hasattr(estimator, "get_params") else {}
            for name in params:
                owner, link, _ = name.rpartition("__")
                booster = known.get(owner) if owner else estimator
                if library_of(booster) == "catboost":
                    taken += [f"{owner}{link}{each}" for each in parameters_of(booster)]
                takes_any = library_of(booster) in ("xgboost", "lightgbm")
                if name not in known and name not in taken and not takes_any:
                    section = "search" if name in setting else "params"
                    raise SettingError(
                        ("candidates", self.name, section, name),
                        f"the estimator has no such parameter. {nearest(name, [*known, *taken])}",
                    )
            unseeded = [
                name
                for name, value in known.items()
                if name.split("__")[-1] == "random_state"
                and value is None
                and not library_of(known.get(name.rpartition("__")[0], estimator))
            ]
            if changes := dict.fromkeys(unseeded, seed) | params:
                estimator.set_params(**changes)
            for booster in filter(library_of, list(estimators_in(estimator))):
                settle(booster, seed, native=self.candidate.preprocess == "native")
        return estimator

    def _made(self, params: dict[str, Any], seed: int) -> tuple[Any, list[str]]:
        """Return the estimator and the names that its maker takes, which leave `params`."""
        from sklearn.base import clone

        if hasattr(self.maker, "fit") and not inspect.isclass(self.maker):
            # CatBoost copies its lists, which `clone` takes for a fault.
            copy = deepcopy if uses(self.maker, "catboost") else partial(clone, safe=False)
            return copy(self.maker), []
        signature = inspect.signature(self.maker).parameters
        seeded = any(name in params for name in SEEDS) and library_of(self.maker)
        if "random_state" in signature and signature["random_state"].default is None and not seeded:
            params.setdefault("random_state", seed)
        takes_any = any(each.kind is each.VAR_KEYWORD for each in signature.values())
        taken = [*signature, *(name for name in params if takes_any and "__" not in name)]
        return self.maker(**{name: params.pop(name) for name in taken if name in params}), taken

    def example(self) -> Any:
        """Build the first setting, to see what kind of estimator this is."""
        return _completed(self.build(self.settings[0], 0))

    def own_forms(self, problem: Problem) -> set[Form]:
        """Return what the estimator gives in every setting, before any calibration."""
        kind, built = kind_named(problem.task), (self.build(each, 0) for each in self.settings[:50])
        asked = (kind.predictor(_completed(each), problem) for each in built)
        return set.intersection(*(forms_of(each, problem) for each in asked))

    def forms(self, problem: Problem) -> set[Form]:
        forms = self.own_forms(problem)
        return (
            forms | {"probabilities"} if self.candidate.calibrate and "scores" in forms else forms
        )


def holds_pipeline(value: Any, depth: int = 6) -> bool:
    """Tell whether an estimator is a pipeline, or has one or a column transformer among its
    parts."""
    from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
    from sklearn.pipeline import Pipeline

    if isinstance(value, Pipeline | ColumnTransformer):
        return True
    if isinstance(value, list | tuple | dict):
        parts = list(value.values() if isinstance(value, dict) else value)[:100]
    elif hasattr(value, "fit") and not inspect.isclass(value):
        own = getattr(value, "__dict__", {})
        # This one's transformer gets the target, and not the table.
        of_target = isinstance(value, TransformedTargetRegressor)
        parts = [each for name, each in own.items() if not (of_target and "transformer" in name)]
    else:
        return False
    return depth > 0 and any(holds_pipeline(each, depth - 1) for each in parts)


def _names_columns(estimator: Any) -> bool:
    """Tell whether a setting refers to the table's columns, which preprocessing would move."""
    given = estimator.get_params() if hasattr(estimator, "get_params") else {}
    values = (each for name, each in given.items() if _OF_COLUMNS.search(name))
    return any(each is not None and str(each) not in _FOR_ANY_COLUMNS for each in values)


def _is_opaque(estimator: Any) -> bool:
    """Tell whether an estimator is the user's own, and builds on none of a library's."""
    fits = [each.__module__ for each in type(estimator).__mro__ if "fit" in vars(each)]
    return bool(fits) and not any(
        is_installed(e, getattr(sys.modules.get(e), "__file__", None)) for e in fits
    )


def _completed(estimator: Any) -> Any:
    """Give each stack its default final estimator, without which it hides its methods."""
    from sklearn.ensemble import StackingClassifier, StackingRegressor
    from sklearn.linear_model import LogisticRegression, RidgeCV

    for each in list(estimators_in(estimator)):
        if isinstance(each, StackingClassifier) and each.final_estimator is None:
            each.final_estimator = LogisticRegression()
        elif isinstance(each, StackingRegressor) and each.final_estimator is None:
            each.final_estimator = RidgeCV()
    return estimator


def recipe_for(
    name: str,
    candidate: Candidate,
    features: Sequence[str],
    problem: Problem,
    metric: Metric,
    seed: int,
) -> Recipe:
    """`features` are in the source's order."""
    from sklearn.pipeline import Pipeline

    key: Key = ("candidates", name)
    maker = resolve(candidate.estimator, (*key, "estimator"))
    recipe = Recipe(name, candidate, maker, settings_of(candidate, seed, key), ())
    if "preprocess" not in candidate.model_fields_set:
        built = [recipe.build(each, 0) for each in recipe.settings[:50]]
        if any(map(holds_pipeline, built)) or any(map(_names_columns, built)):
            candidate = candidate.model_copy(update={"preprocess": False})
            recipe = replace(recipe, candidate=candidate, as_given=True)
        elif any(_is_opaque(part) for each in built for part in estimators_in(each)):
            raise SettingError(
                key,
                "has a `fit` of your own, so it is unknown what that expects. Set `preprocess: "
                "false` to give it the table as it is, or `preprocess: true` for a matrix that is "
                "imputed, scaled and encoded.",
            )
    # The default preprocessing sorts them, so that its results do not depend on their order.
    usual = sorted(features) if candidate.preprocess is True else features
    features = tuple(dict.fromkeys(candidate.features or usual))
    if not features and not candidate.lags:
        if problem.layout:
            raise SettingError(key, "has nothing to forecast from. Add `lags`, such as `[1, 7]`.")
        raise SettingError(
            key, "no column is left as a feature. Exclude fewer, or list `features`."
        )
    recipe = replace(recipe, features=features)
    estimator = recipe.example()
    kind_named(problem.task).require_estimator(estimator, (*key, "estimator"))
    last = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    if candidate.early_stopping and not can_stop_early(last):
        raise SettingError(
            (*key, "early_stopping"),
            "is for XGBoost, LightGBM, CatBoost and, from scikit-learn 1.7, HistGradientBoosting, "
            "alone or as the last step of a pipeline. Remove it.",
        )
    forms = recipe.forms(problem)
    for setting in ("calibrate", "threshold"):
        if getattr(candidate, setting) is not None and "scores" not in forms:
            raise SettingError((*key, setting), "needs `predict_proba` or `decision_function`.")
    require_threshold(name, candidate, problem, probabilities="probabilities" in forms)
    if candidate.threshold == "tuned" and metric.needs != "decisions":
        raise SettingError(
            (*key, "threshold"),
            f"`tuned` seeks the best `{metric.name}`, which no threshold changes. Give "
            "`{recall: 0.9}` or `{precision: 0.8}`, or decide by a metric such as `f1`.",
        )
    if metric.needs not in forms:
        fix = "Add `calibrate: sigmoid`" if "scores" in forms else "Choose another estimator"
        raise SettingError(
            key, f"gives no {metric.needs}, which `{metric.name}` needs. {fix}, or another metric."
        )
    return recipe


def require_threshold(
    name: str, candidate: Candidate, problem: Problem, *, probabilities: bool
) -> None:
    if candidate.threshold is None:
        return
    key = ("candidates", name, "threshold")
    if not problem.binary:
        raise SettingError(key, "is for two classes. Declare `costs` instead.")
    if probabilities and not 0 <= (candidate.fixed_threshold or 0) <= 1:
        raise SettingError(key, "is compared with a probability. Give a number from 0 to 1.")


def estimator_type(estimator: Any) -> str | None:
    """Say whether an estimator declares itself a classifier or a regressor."""
    from sklearn.base import is_classifier, is_regressor

    with suppress(AttributeError):  # a plain class declares nothing
        return (
            "classifier"
            if is_classifier(estimator)
            else "regressor" * is_regressor(estimator) or None
        )
    return None


def require_type(estimator: Any, wanted: str, key: Key) -> None:
    """Refuse an estimator that is not the `wanted` one of a classifier and a regressor."""
    if is_survival_model(estimator):
        raise SettingError(key, "is a survival model. Use `task: survival`.")
    if not hasattr(estimator, "fit") or not (
        hasattr(estimator, "predict") or hasattr(estimator, "predict_proba")
    ):
        raise SettingError(key, "is no estimator: it needs `fit` and `predict`.")
    kind = estimator_type(estimator)
    if kind and kind != wanted:
        raise SettingError(key, f"is a {kind}, and this task needs a {wanted}.")
