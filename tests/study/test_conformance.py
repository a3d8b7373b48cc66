import pytest

from conformance import Case, run
from support import with_catboost

QUICK = [
    Case("LogisticRegression", "two texts", "estimator", "frame"),
    Case("LogisticRegression", "three integers", "model", "parquet"),
    Case("ExtraTreeClassifier", "booleans", "estimator", "parquet"),
    Case("Ridge", "amounts", "model", "frame"),
    Case("LinearSVC", "two integers", "estimator", "bare"),
    Case("SVC by pair", "three texts", "estimator", "bare"),
    Case("Stacking", "two texts", "estimator", "bare"),
    Case("Stacked regressors", "amounts", "estimator", "bare"),
    Case("Fixed threshold", "two texts", "estimator", "frame"),
    Case("XGBClassifier", "three texts", "estimator", "frame"),
    Case("XGBClassifier", "two texts", "model", "bare"),
    Case("LGBMClassifier", "booleans", "model", "bare"),
    with_catboost(Case("CatBoostClassifier", "three texts", "model", "bare")),
    with_catboost(Case("CatBoostRegressor", "amounts", "estimator", "parquet")),
]


@pytest.mark.parametrize("case", QUICK, ids=str)
def test_predictions_equal_those_of_direct_use(case, tmp_path):
    assert run(case, tmp_path) == "equal"
