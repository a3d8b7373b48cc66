"""heldonce's predictions beside those of the same estimator used directly, on simulated rows.

The tests run a part of the cases, and `benchmarks/conformance.py` all of them.
"""

import warnings
import zlib
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import cache
from importlib import import_module
from itertools import product

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pyarrow as pa
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import calibration, compose, ensemble, model_selection, multiclass, semi_supervised
from sklearn.base import clone, is_classifier
from sklearn.feature_selection import RFE
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import all_estimators, get_tags
from xgboost import XGBClassifier, XGBRegressor

import heldonce
from heldonce.adapters.storage.store import Store
from heldonce.core.fitting.recipes import blamed
from heldonce.core.fitting.tuning import Job, fit
from heldonce.study.develop.fitting import Fitting
from heldonce.study.look.finalists import store_model
from heldonce.study.plan.candidates import prepare_candidates
from heldonce.study.request import Request
from heldonce.study.study import read_study
from support import HAS_CATBOOST

ROWS, TOLERANCE = 150, 1e-9
NUMBERS = ["float64", "float32", "int64", "int8", "uint16"]
LABELS = {
    "two texts": ["no", "yes"],
    "two integers": [0, 1],
    "booleans": [False, True],
    "three texts": ["ash", "birch", "cedar"],
    "three integers": [2, 10, 30],
}


def every_dtype():
    rng = np.random.default_rng(0)
    small, blank = rng.integers(1, 6, size=(30, ROWS)), rng.random(ROWS) < 0.1
    days = pd.Timestamp("2025-03-01") + pd.to_timedelta(rng.integers(5000, size=ROWS), "h")
    words = np.array(["", "0117", "117", "3.1", "3.10", " pad"])
    frame = pd.DataFrame(
        {
            "zoned": days.tz_localize("UTC").tz_convert("Asia/Tokyo"),
            "float64": rng.random(ROWS),
            "float32": rng.random(ROWS).astype("float32"),
            "whole floats": small[0].astype(float),
            "int64": small[1],
            "int8": small[2].astype("int8"),
            "uint16": small[3].astype("uint16"),
            "bool": small[4] > 2,
            "Int64": pd.Series(small[5], dtype="Int64").mask(blank),
            "Float32": pd.Series(small[6] / 3, dtype="Float32").mask(blank),
            "boolean": pd.Series(small[7] > 2, dtype="boolean").mask(blank),
            "str": pd.Series(words[small[8]], dtype="str").mask(blank),
            "string": pd.Series(words[small[9]], dtype="string").mask(blank),
            "object": pd.Series(
                [None if b else "?ab"[n % 3] for n, b in zip(small[10], blank, strict=True)],
                dtype=object,
            ),
            "category": pd.Categorical(words[small[11]], ["unused", *words[:0:-1]]),
            "ordered": pd.Categorical(small[12], [5, 4, 3, 2, 1], ordered=True),
            "naive": days.as_unit("ns"),
            "date": [date(2025, 1, n) for n in small[13]],
            "timedelta": pd.to_timedelta(small[14], "D"),
            "period": days.to_period("M"),
            "interval": pd.arrays.IntervalArray.from_arrays(small[15], small[15] + 1),
            "decimal": [Decimal(int(n)) / 4 for n in small[16]],
            "arrow": pd.Series(small[17], dtype=pd.ArrowDtype(pa.int32())).mask(blank),
            "two  spaces ": rng.random(ROWS),
        }
    )
    # Parquet cannot hold these.
    exotic = {
        "sparse": pd.arrays.SparseArray(np.where(blank, 1.5, 0), fill_value=0),
        "complex": small[18] + 1j,
        "mixed": pd.Series([n if n % 2 else str(n) for n in small[19].tolist()], dtype=object),
    }
    return frame, exotic


def encode(frame):
    """Give numbers that change with any column's name, place, dtype or spelling."""

    def cells(name, column):
        if isinstance(column.dtype, pd.CategoricalDtype):
            return column.cat.codes.to_numpy(float) + 1
        texts = (
            f"{name}{column.dtype}{'' if pd.isna(e) else repr(e)}" for e in column.astype(object)
        )
        return np.array([zlib.crc32(text.encode()) / 2**32 for text in texts])

    found = [cells(name, column) for name, column in frame.items()]
    return np.column_stack([*found, frame["float64"] * 3])


@cache
def estimators():
    """Every default estimator of scikit-learn, its meta-estimators and the three boosters."""
    found = {}
    for name, maker in all_estimators(["classifier", "regressor"]):
        try:
            get_tags(estimator := maker())
            found[name] = estimator
        except (TypeError, AttributeError):
            continue  # it needs another estimator
    linear, tree = LogisticRegression(), DecisionTreeClassifier(max_depth=3)
    pair, ridges = [("a", linear), ("b", tree)], [("a", Ridge()), ("b", Ridge(9))]
    quiet = {"verbose": False, "allow_writing_files": False, "thread_count": 1, "iterations": 10}
    found |= {
        "SVC by pair": SVC(decision_function_shape="ovo"),
        "Stacking": ensemble.StackingClassifier(pair),
        "Soft voting": ensemble.VotingClassifier(pair, voting="soft"),
        "Hard voting": ensemble.VotingClassifier(pair),
        "One against the rest": multiclass.OneVsRestClassifier(linear),
        "One against one": multiclass.OneVsOneClassifier(linear),
        "Output codes": multiclass.OutputCodeClassifier(linear),
        "Fixed threshold": model_selection.FixedThresholdClassifier(linear, threshold=0.2),
        "Tuned threshold": model_selection.TunedThresholdClassifierCV(linear, cv=2),
        "Grid search": model_selection.GridSearchCV(tree, {"max_depth": [1, 3]}, cv=2),
        "Calibrated": calibration.CalibratedClassifierCV(tree, cv=2),
        "Elimination": RFE(linear, step=5),
        "Self-training": semi_supervised.SelfTrainingClassifier(linear),
        "Stacked regressors": ensemble.StackingRegressor(ridges),
        "Voting regressors": ensemble.VotingRegressor(ridges),
        "Transformed target": compose.TransformedTargetRegressor(
            Ridge(), func=np.cbrt, inverse_func=cube
        ),
        "XGBClassifier": XGBClassifier(n_estimators=10, n_jobs=1),
        "XGBRegressor": XGBRegressor(n_estimators=10, n_jobs=1),
        "LGBMClassifier": LGBMClassifier(n_estimators=10, n_jobs=1, verbose=-1),
        "LGBMRegressor": LGBMRegressor(n_estimators=10, n_jobs=1, verbose=-1),
    }
    for name in ("CatBoostClassifier", "CatBoostRegressor") if HAS_CATBOOST else ():
        found[name] = getattr(import_module("catboost"), name)(random_state=0, **quiet)
    for each in found.values():
        seeds = [name for name in each.get_params() if name.endswith("random_state")]
        each.set_params(**dict.fromkeys(seeds, 0))
    return found


def cube(values):
    return values**3


@dataclass(frozen=True)
class Case:
    estimator: str
    labels: str
    # `estimator`, or `model` for one that is fitted and saved beforehand.
    route: str
    # `frame` or `parquet`: every dtype, through a pipeline. `bare`: five numeric dtypes, alone.
    source: str

    def __str__(self):
        return "-".join(vars(self).values())


def cases():
    for name, estimator in estimators().items():
        labels = LABELS if is_classifier(estimator) else ["amounts"]
        for rest in product(labels, ["estimator", "model"], ["frame", "parquet", "bare"]):
            yield Case(name, *rest)


class Direct:
    """The estimator as its user would fit and call it. XGBoost's labels are numbered by hand."""

    def __init__(self, case, estimator, inputs, y):
        self.labels = np.unique(y) if case.labels in LABELS else None
        self.numbered = case.estimator == "XGBClassifier"
        self.model = clone(estimator).fit(
            inputs, np.searchsorted(self.labels, y) if self.numbered else y
        )

    def outputs(self, inputs):
        predicted = np.ravel(self.model.predict(inputs))
        if self.labels is None:
            return {"values": predicted}
        predicted = self.labels[predicted] if self.numbered else predicted
        found = {"decisions": pd.Index(self.labels.astype(str)).get_indexer(predicted.astype(str))}
        if hasattr(self.model, "predict_proba"):
            return found | {"probabilities": self.model.predict_proba(inputs)}
        if hasattr(self.model, "decision_function"):
            scores = self.model.decision_function(inputs)
            return found | {"scores": np.c_[-scores, scores] if scores.ndim == 1 else scores}
        return found


def _table(case, folder):
    frame, exotic = every_dtype()
    signal = frame["float64"].to_numpy() + np.random.default_rng(1).random(ROWS)
    labels = np.array(LABELS.get(case.labels, []))
    y = labels[(signal * len(labels) / 2).astype(int)] if len(labels) else signal
    if case.source == "parquet":
        frame.assign(y=y).to_parquet(folder / "data.parquet")
        return pd.read_parquet(folder / "data.parquet")
    return (frame[NUMBERS] if case.source == "bare" else frame.assign(**exotic)).assign(y=y)


def _saved(case, direct, folder):
    flavours = {"XGB": "xgboost", "LGB": "lightgbm", "Cat": "catboost"}
    own = (
        flavours.get(case.estimator[:3])
        if case.source == "bare" and "Categ" not in case.estimator
        else None
    )
    extra = {} if own in ("xgboost", "catboost") else {"serialization_format": "cloudpickle"}
    flavour = import_module(f"mlflow.{own or 'sklearn'}")
    flavour.save_model(direct.model, str(folder / "m"), pip_requirements=[], **extra)
    named = hasattr(direct.model, "feature_names_in_") or own
    return {"model": str(folder / "m")} | ({} if named else {"features": NUMBERS})


def run(case, folder):
    """Return `equal`, `refused: REASON`, or `unfit` if direct use fails. A difference raises."""
    with warnings.catch_warnings(action="ignore"):
        return _run(case, folder)


def _run(case, folder):
    frame, estimator = _table(case, folder), estimators()[case.estimator]
    if case.source != "bare":
        estimator = make_pipeline(FunctionTransformer(encode), estimator)
    inputs, y = frame.drop(columns="y"), frame["y"].to_numpy()
    y = y.astype(str) if y.dtype == object else y
    candidate = {"estimator": estimator, "preprocess": False}
    try:
        direct = Direct(case, estimator, inputs[:100], y[:100])
        direct.outputs(inputs)
    except Exception:
        return "unfit"
    if case.route == "model":
        candidate = _saved(case, direct, folder)
        if direct.numbered and len(direct.labels) > 2:
            candidate["classes"] = direct.labels.tolist()
    classifies = direct.labels is not None
    protocol = heldonce.Protocol(
        task="classification" if classifies else "regression",
        target="y",
        metric="accuracy" if classifies else "rmse",
        candidates={"m": candidate},
        **({"data": str(folder / "data.parquet")} if case.source == "parquet" else {}),
    )
    request = Request(
        protocol, Store(folder / "store"), None if case.source == "parquet" else frame
    )
    try:
        study = read_study(request)
        candidates = prepare_candidates(study, record=False)
        if case.route == "model":
            _require_equal(
                case, candidates.ready["m"].parts(), direct, inputs.iloc[study.data.rows]
            )
            return "equal"
        fitting = Fitting(study, np.arange(100), candidates.recipes)
        model = fit(fitting.bench(), Job((candidates.recipes["m"],)))["m"].model
        with blamed("m", "predicting the holdout"):
            ours = model.prediction(study.inputs(slice(100, None)).given).parts()
    except heldonce.HeldonceError as error:
        return f"refused: {error}"
    train, rest = study.data.rows[:100], study.data.rows[100:]
    direct = Direct(case, estimator, inputs.iloc[train], y[train])
    expected = _require_equal(case, ours, direct, inputs.iloc[rest])
    _require_served(
        study.store.path(store_model(study, "m", model)), frame.iloc[rest], direct, expected
    )
    return "equal"


def _require_equal(case, ours, direct, inputs):
    expected = direct.outputs(inputs)
    if case.estimator == "SVC by pair" and len(direct.labels) > 2:
        del expected["scores"]  # its columns are pairs of classes
    assert ours.keys() == expected.keys()
    for form, values in expected.items():
        np.testing.assert_allclose(ours[form], values, rtol=0, atol=TOLERANCE, err_msg=form)
    return expected


def _require_served(path, rows, direct, expected):
    served = mlflow.pyfunc.load_model(str(path))
    rows = rows[rows.columns[::-1]]
    if direct.labels is None:
        np.testing.assert_allclose(served.predict(rows), expected["values"], rtol=0, atol=TOLERANCE)
        return
    assert served.predict(rows).tolist() == direct.labels[expected["decisions"]].tolist()
    if "probabilities" in expected:
        found = served.predict(rows, params={"probabilities": True})
        np.testing.assert_allclose(found, expected["probabilities"], rtol=0, atol=TOLERANCE)
