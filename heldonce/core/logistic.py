"""scikit-learn 1.10 deprecates the logistic regression's `C` for its inverse, `alpha`."""

from typing import Any


def penalty_name() -> str:
    from sklearn.linear_model import LogisticRegression

    return "alpha" if "alpha" in LogisticRegression().get_params() else "C"


def logistic(penalty: float, **settings: Any) -> Any:
    from sklearn.linear_model import LogisticRegression

    name = penalty_name()
    return LogisticRegression(**{name: penalty if name == "alpha" else 1 / penalty}, **settings)
