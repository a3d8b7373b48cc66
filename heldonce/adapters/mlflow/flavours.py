"""Loading a user's fitted model by its MLflow flavour, with all that it says about itself."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

from heldonce.adapters.quiet import framework
from heldonce.core.fitting.boosters import library_of
from heldonce.core.fitting.foreign import Foreign
from heldonce.core.model import Model
from heldonce.core.prediction import Form

# MLflow's generic wrapper gives only labels for these, so it comes last.
_FLAVOURS = ("sklearn", "xgboost", "lightgbm", "catboost")
# Where scikit-learn's wrappers keep the estimators that they hand their inputs to.
_FITTED_PARTS = (
    *("transformers_", "transformer_list", "_preprocessor", "calibrated_classifiers_"),
    *("estimators_", "best_estimator_", "estimator_", "regressor_", "estimator"),
)


def described_model(path: Path) -> Any:
    """Read a model folder's MLmodel file."""
    return framework("mlflow.models").Model.load(str(path))


def load_foreign(path: Path) -> Model | Foreign:
    described = described_model(path)
    flavour = next((name for name in _FLAVOURS if name in described.flavors), "pyfunc")
    model = framework(f"mlflow.{flavour}").load_model(str(path))
    if isinstance(model, Model):
        return model
    found = Foreign(predict=model.predict) if flavour == "pyfunc" else _described(model)
    return _with_signature(found, described.get_input_schema())


def _described(model: Any) -> Foreign:
    match library_of(model):
        case "xgboost":
            return _xgboost(model)
        case "lightgbm":
            return _lightgbm(model)
        case "catboost":
            return _catboost(model)
    names = getattr(model, "feature_names_in_", None)
    if names is None:
        return Foreign(model)
    places = {name: at for at, name in enumerate(names)}
    known = {places[name]: each for name, each in _encoded(model) if name in places}
    return Foreign(model, names=list(names), known=known)


def _encoded(model: Any) -> Iterator[tuple[str, Sequence[Any]]]:
    """Yield the categories of each fitted encoder that gets the model's inputs as they come."""
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import Pipeline

    names = getattr(model, "feature_names_in_", None)
    if isinstance(model, Pipeline):
        first, *rest = (step for _, step in model.steps)
        yield from _encoded(first)
        # An imputer hands its columns on, but without their names.
        if isinstance(first, SimpleImputer) and rest and hasattr(first, "feature_names_in_"):
            imputed = (
                [*each, first.missing_values] for each in getattr(rest[0], "categories_", ())
            )
            yield from zip(first.get_feature_names_out(), imputed, strict=False)
    elif names is not None and hasattr(model, "categories_"):
        yield from zip(names, map(list, model.categories_), strict=True)
    else:
        for attribute in _FITTED_PARTS:
            held = getattr(model, attribute, None)
            for part in held if isinstance(held, list) else [held] * (held is not None):
                yield from _encoded(part[1] if isinstance(part, tuple) else part)


def _xgboost(model: Any) -> Foreign:
    xgboost = import_module("xgboost")
    booster = model if isinstance(model, xgboost.Booster) else model.get_booster()
    categorical = [at for at, kind in enumerate(booster.feature_types or ()) if kind == "c"]
    known = {}
    # Models from before XGBoost 3.1 hold no categories.
    if categorical and hasattr(booster, "get_categories"):
        stored = booster.get_categories(export_to_arrow=True)
        pairs = [] if stored.empty() else stored.to_arrow()
        known = {at: each.to_pylist() for at, (_, each) in enumerate(pairs) if each is not None}
    found = Foreign(names=booster.feature_names, known=known, categorical=categorical)
    if model is not booster:
        model.enable_categorical = bool(categorical)
        return replace(found, estimator=model)
    learner = json.loads(booster.save_config())["learner"]
    objective, count = learner["objective"]["name"], learner["learner_model_param"]["num_class"]

    def predict(inputs: Any) -> Any:
        matrix = xgboost.DMatrix(inputs, enable_categorical=True)
        if objective == "multi:softmax":
            return softmax(booster.predict(matrix, output_margin=True).astype(float), axis=1)
        return booster.predict(matrix)

    forms: dict[str, Form | None] = {
        **dict.fromkeys(["binary:logistic", "multi:softprob", "multi:softmax"], "probabilities"),
        "binary:logitraw": "scores",
        "binary:hinge": "decisions",
        "reg:logistic": None,
    }
    classes = range(max(int(count), 2))
    return replace(found, predict=predict, form=forms.get(objective, "values"), classes=classes)


def _lightgbm(model: Any) -> Foreign:
    booster = getattr(model, "booster_", model)
    names, stored = booster.feature_name(), booster.pandas_categorical or []
    given = booster.params.get("categorical_column") or booster.params.get("categorical_feature")
    places = sorted(names.index(each) if each in names else each for each in given or ())
    found = Foreign(names=None if names[0] == "Column_0" else names)
    # It does not say which columns were ordered categories. Those must come as they were.
    if len(places) == len(stored) or not stored:
        known = dict(zip(places, stored, strict=False))
        found = replace(found, known=known, categorical=list(known))
    if model is not booster:
        return replace(found, estimator=model)
    objective = booster.dump_model(num_iteration=1).get("objective", "custom").split()[0]
    forms: dict[str, Form | None] = {
        **dict.fromkeys(["binary", "multiclass"], "probabilities"),
        "multiclassova": "scores",
        **dict.fromkeys(["cross_entropy", "custom"]),
    }
    classes = range(max(booster.num_model_per_iteration(), 2))
    form = forms.get(objective, "values")
    return replace(found, predict=booster.predict, form=form, classes=classes)


def _catboost(model: Any) -> Foreign:
    names = model.feature_names_
    found = Foreign(names=None if names == [str(at) for at in range(len(names))] else names)
    if hasattr(model, "predict_proba"):
        return replace(found, estimator=model)
    if not (classes := [] if model.classes_ is None else list(model.classes_)):
        return replace(found, predict=model.predict, form="values")

    def predict(inputs: Any) -> Any:
        return model.predict(inputs, prediction_type="Probability")

    return replace(found, predict=predict, form="probabilities", classes=classes)


def _with_signature(found: Foreign, schema: Any) -> Foreign:
    if schema is None:
        return found
    if schema.is_tensor_spec():
        single = len(schema.inputs) == 1 and found.names is None
        return replace(found, tensor=schema.inputs[0].type) if single else found
    signed = schema.input_names() if schema.has_input_names() else []
    signed = signed if all(isinstance(name, str) for name in signed) else []
    names = found.names or signed or None
    by_name = dict(zip(signed, schema.inputs, strict=False))
    specs = [by_name.get(name) for name in names] if names else schema.inputs
    dtypes = {
        at: np.dtype(object if spec.type.name in ("string", "binary") else spec.type.to_numpy())
        for at, spec in enumerate(specs)
        if spec is not None and hasattr(spec.type, "to_numpy")
    }
    return replace(found, names=names, dtypes=dtypes)
