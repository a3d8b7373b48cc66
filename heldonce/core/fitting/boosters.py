"""What XGBoost, LightGBM, CatBoost and scikit-learn's booster each need. None is a dependency."""

import inspect
import sys
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from heldonce.core.arrays import Floats
from heldonce.errors import nearest

LIBRARIES = ("xgboost", "lightgbm", "catboost")
SEEDS = ("random_state", "random_seed", "seed")
_THREADS = ("num_threads", "num_thread", "nthread", "nthreads")
_VERBOSITY = ("verbose", "verbosity", "silent", "logging_level", "verbose_eval")
# XGBoost's own names for parameters that its estimators rename.
_XGBOOST_ALIASES = ("eta", "lambda", "alpha", "seed", "nthread", "num_class", "min_split_loss")


def library_of(estimator: Any) -> str | None:
    """Name the booster library that an estimator comes from, or derives from."""
    kinds = (estimator if inspect.isclass(estimator) else type(estimator)).__mro__
    tops = (kind.__module__.split(".")[0] for kind in kinds)
    return next((top for top in tops if top in LIBRARIES), None)


def estimators_in(estimator: Any) -> Iterator[Any]:
    """Yield an estimator and all that it holds."""
    yield estimator
    if hasattr(estimator, "get_params"):
        held = estimator.get_params().values()
        yield from (each for each in held if hasattr(each, "fit") and not inspect.isclass(each))


def uses(estimator: Any, library: str) -> bool:
    return any(library_of(each) == library for each in estimators_in(estimator))


def settle(booster: Any, seed: int, *, native: bool) -> None:
    """Keep a booster to one thread, silent and off the disk, and seed it if its user did not."""
    library, given = library_of(booster), booster.get_params()

    def unset(*names: str) -> bool:
        return all(given.get(name) is None for name in names)

    changes: dict[str, Any] = {"random_state": seed} if unset(*SEEDS) else {}
    if library == "catboost":
        changes["thread_count"] = 1
        changes |= {"verbose": False} if unset(*_VERBOSITY) else {}
        changes |= {"allow_writing_files": False} if unset("allow_writing_files") else {}
    else:
        changes |= dict.fromkeys(["n_jobs", *(name for name in _THREADS if name in given)], 1)
    if library == "lightgbm" and unset(*_VERBOSITY):
        changes["verbose"] = -1
    if library == "xgboost" and native:
        changes["enable_categorical"] = True
    booster.set_params(**changes)


def parameters_of(booster: Any) -> set[str]:
    """Return the names that a booster knows. Its `set_params` takes any other without a word."""
    names = {
        name
        for kind in type(booster).__mro__[:-1]
        if "__init__" in vars(kind)
        for name, each in inspect.signature(vars(kind)["__init__"]).parameters.items()
        if each.kind is not each.VAR_KEYWORD and name != "self"
    }
    if library_of(booster) == "lightgbm":
        aliases = sys.modules["lightgbm"].basic._ConfigAliases._get_all_param_aliases()
        names |= {name for main, others in aliases.items() for name in (main, *others)}
    return names | set(_XGBOOST_ALIASES if library_of(booster) == "xgboost" else ())


def unknown_parameters(estimator: Any) -> Iterator[str]:
    """Say of each parameter that a booster would ignore which one was probably meant."""
    for booster in filter(library_of, estimators_in(estimator)):
        known = parameters_of(booster)
        for name in sorted(booster.get_params().keys() - known):
            # XGBoost has parameters that it lists nowhere, and warns of the rest when it fits.
            if library_of(booster) != "xgboost" or get_close_matches(name, known, cutoff=0.8):
                yield f"{type(booster).__name__} has no parameter `{name}`. {nearest(name, known)}"


def can_stop_early(estimator: Any) -> bool:
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    own = HistGradientBoostingClassifier | HistGradientBoostingRegressor
    # A subclass may pass these rows on without naming them.
    known = inspect.signature(HistGradientBoostingRegressor.fit).parameters
    takes_rows = isinstance(estimator, own) and "X_val" in known
    return bool(library_of(estimator)) or takes_rows


@dataclass(frozen=True, eq=False)
class Labelled:
    inputs: Any
    y: Floats
    weights: Floats | None


def fit_until_no_gain(
    booster: Any, train: Labelled, judge: Labelled, rounds: int, arguments: Mapping[str, Any]
) -> None:
    """Fit until the booster's own loss on the `judge` rows has not fallen for `rounds` rounds."""
    library, pairs = library_of(booster), [(judge.inputs, judge.y)]
    weights = None if judge.weights is None else [judge.weights]
    extra: dict[str, Any]
    if library == "lightgbm":
        stop = sys.modules["lightgbm"].early_stopping(rounds, verbose=False)
        extra = {"eval_sample_weight": weights, "callbacks": [stop]}
        # LightGBM 4.7 deprecates `eval_set`.
        renamed = "eval_X" in inspect.signature(booster.fit).parameters
        extra |= {"eval_X": judge.inputs, "eval_y": judge.y} if renamed else {"eval_set": pairs}
    elif library == "xgboost":
        booster.set_params(early_stopping_rounds=rounds)
        extra = {"eval_set": pairs, "sample_weight_eval_set": weights, "verbose": False}
    elif library == "catboost":
        categories = arguments.get("cat_features", booster.get_params().get("cat_features"))
        pool = sys.modules["catboost"].Pool(*pairs[0], categories, weight=judge.weights)
        extra = {"eval_set": pool, "early_stopping_rounds": rounds}
    else:
        booster.set_params(early_stopping=True, n_iter_no_change=rounds)
        extra = {"X_val": judge.inputs, "y_val": judge.y, "sample_weight_val": judge.weights}
    booster.fit(train.inputs, train.y, sample_weight=train.weights, **arguments, **extra)
    kept, limit = _rounds(booster)
    if kept >= limit:
        warnings.warn(
            f"it was still improving at its limit of {limit:,} rounds, so `early_stopping` did "
            "nothing. Allow more rounds",
            stacklevel=1,
        )


def _rounds(booster: Any) -> tuple[int, int]:
    """Return how many rounds a booster kept, and how many it was allowed."""
    match library_of(booster):
        case "lightgbm":
            return booster.best_iteration_, booster.booster_.params["num_iterations"]
        case "xgboost":
            return booster.best_iteration + 1, booster.get_num_boosting_rounds()
        case "catboost":
            return booster.tree_count_, booster.get_all_params()["iterations"]
        case _:
            return booster.n_iter_, booster.max_iter
