import numpy as np
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble
from xgboost import XGBClassifier, XGBRFClassifier

from heldonce.core.fitting.ensembles import at_sizes, families
from heldonce.core.fitting.recipes import Recipe
from heldonce.protocols.schema import Candidate


@pytest.mark.parametrize(
    ("maker", "size", "params"),
    [
        (ensemble.RandomForestClassifier, "n_estimators", {"class_weight": "balanced_subsample"}),
        (ensemble.RandomForestRegressor, "n_estimators", {"max_samples": 0.5}),
        (LGBMClassifier, "n_estimators", {"subsample": 0.5, "subsample_freq": 1, "verbose": -1}),
        (LGBMRegressor, "n_estimators", {"colsample_bytree": 0.5, "verbose": -1}),
        (XGBClassifier, "n_estimators", {"subsample": 0.5}),
        (ensemble.ExtraTreesClassifier, "n_estimators", {}),
        (ensemble.ExtraTreesRegressor, "n_estimators", {}),
        (ensemble.GradientBoostingClassifier, "n_estimators", {"subsample": 0.5}),
        (ensemble.GradientBoostingRegressor, "n_estimators", {"n_iter_no_change": 1, "tol": 0.05}),
        (ensemble.HistGradientBoostingClassifier, "max_iter", {"max_features": 0.5}),
        (ensemble.HistGradientBoostingRegressor, "max_iter", {"loss": "poisson"}),
        (
            ensemble.HistGradientBoostingClassifier,
            "max_iter",
            {"early_stopping": True, "n_iter_no_change": 1, "tol": 0.05},
        ),
    ],
)
def test_a_cut_ensemble_predicts_exactly_as_a_fit_of_that_size(maker, size, params):
    x = np.random.default_rng(0).normal(size=(200, 4))
    y = (x[:, 0] > 0).astype(int) + (x[:, 1] + x[:, 2] > 1)
    largest = maker(random_state=1, **params, **{size: 12}).fit(x, y)
    for members, cut in zip((1, 9, 12), at_sizes(largest, (1, 9, 12), x), strict=True):
        alone = maker(random_state=1, **params, **{size: members}).fit(x, y)
        for method in {"predict", "predict_proba"} & set(dir(alone)):
            assert np.array_equal(getattr(cut, method)(x), getattr(alone, method)(x))


def test_only_settings_that_differ_in_size_alone_share_a_fit():
    settings = [{"n_estimators": n, "reg_alpha": f} for f in (1, 1.0) for n in (5, 10)]

    def shared(maker, **params):
        return families(Recipe("m", Candidate(estimator=maker, params=params), maker, settings, ()))

    forest = ensemble.RandomForestClassifier
    for maker in (forest, LGBMClassifier, XGBClassifier):
        assert shared(maker) == [[(1, 10), (0, 5)], [(3, 10), (2, 5)]]
    for other in (type("Own", (forest,), {}), lambda **params: forest(**params), XGBRFClassifier):
        assert len(shared(other)) == 4
    assert len(shared(LGBMClassifier, boosting_type="dart")) == 4
