"""Getting row weights to an estimator, through any pipeline or wrapper round it."""

import inspect
from typing import Any

from heldonce.core.arrays import Floats
from heldonce.core.fitting.boosters import estimators_in

KEYWORD = "sample_weight"


def _predictors(estimator: Any) -> list[Any]:
    """Return the estimators that a wrapper fits and predicts with."""
    from sklearn.pipeline import Pipeline

    if isinstance(estimator, Pipeline):
        return [estimator.steps[-1][1]]
    held = [each for _, each in getattr(estimator, "estimators", ())]
    held += [getattr(estimator, name, 0) for name in ("estimator", "regressor", "final_estimator")]
    return [each for each in held if hasattr(each, "fit")]


def _names_weights(estimator: Any) -> bool:
    return KEYWORD in inspect.signature(estimator.fit).parameters


def _keyword(estimator: Any) -> str | None:
    """Return the keyword by which `fit` takes weights without scikit-learn's metadata routing."""
    from sklearn import ensemble
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.compose import TransformedTargetRegressor
    from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
    from sklearn.pipeline import Pipeline

    inner = [_keyword(each) for each in _predictors(estimator)]
    if isinstance(estimator, Pipeline):
        return inner[0] and f"{estimator.steps[-1][0]}__{inner[0]}"
    if isinstance(
        estimator,
        (
            CalibratedClassifierCV,
            ensemble.StackingClassifier,
            ensemble.StackingRegressor,
            ensemble.VotingClassifier,
            ensemble.VotingRegressor,
        ),
    ):
        return KEYWORD if set(inner) <= {KEYWORD} else None
    if isinstance(estimator, GridSearchCV | RandomizedSearchCV | TransformedTargetRegressor):
        return inner[0] if inner else KEYWORD
    if _names_weights(estimator):
        return KEYWORD
    # A user's wrapper may hand on whatever it gets. If it cannot, its `fit` says so.
    kinds = (each.kind for each in inspect.signature(estimator.fit).parameters.values())
    hands_on = inspect.Parameter.VAR_KEYWORD in kinds
    is_own = not getattr(estimator.fit, "__module__", "").startswith("sklearn.")
    return (inner[0] if inner else KEYWORD) if hands_on and is_own else None


def _can_route(estimator: Any) -> bool:
    if inner := _predictors(estimator):
        routes = type(estimator).__module__.startswith("sklearn.")
        return routes and _routes(estimator) and all(map(_can_route, inner))
    return (
        _names_weights(estimator) and _routes(estimator) and hasattr(estimator, "set_fit_request")
    )


def _routes(estimator: Any) -> bool:
    try:
        estimator.get_metadata_routing()
    except (AttributeError, NotImplementedError):
        return False
    return True


def takes_any_keyword(estimator: Any) -> bool:
    """Tell whether weights reach an estimator only through `**kwargs`, which it may ignore."""
    unnamed = not _names_weights(estimator) and not _predictors(estimator)
    return unnamed and _keyword(estimator) is not None


def takes_weights(estimator: Any) -> bool:
    return bool(_keyword(estimator)) or _can_route(estimator)


def fit_weighted(estimator: Any, inputs: Any, y: Floats, weights: Floats, **more: Any) -> None:
    """Fit an estimator that `takes_weights`. Its transformers are fitted without them."""
    from sklearn import config_context
    from sklearn.metrics import get_scorer

    if keyword := _keyword(estimator):
        estimator.fit(inputs, y, **{keyword: weights}, **more)
        return
    with config_context(enable_metadata_routing=True):
        for each in estimators_in(estimator):
            if _names_weights(each) and hasattr(each, "set_fit_request"):
                each.set_fit_request(sample_weight=hasattr(each, "predict"))
            if hasattr(each, "set_score_request"):
                each.set_score_request(sample_weight=True)
            if isinstance(getattr(each, "scoring", None), str):
                each.scoring = get_scorer(each.scoring).set_score_request(sample_weight=True)
        estimator.fit(inputs, y, sample_weight=weights, **more)
