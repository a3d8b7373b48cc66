"""The default and the native preprocessing. Stored models refer to these names."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from heldonce.core.arrays import Floats

# Rarer categories share one column, so that free text cannot blow up the matrix.
MOST_CATEGORIES = 64


def numbers(frame: pd.DataFrame) -> Floats:
    if all(dtype.kind in "fib" for dtype in frame.dtypes):
        return np.asarray(frame.to_numpy(float, na_value=np.nan))
    return np.column_stack(
        [pd.to_numeric(frame[c]).to_numpy(float, na_value=np.nan) for c in frame]
    )


def seconds(frame: pd.DataFrame) -> Floats:
    return np.column_stack([_seconds(frame[name]) for name in frame])


def _seconds(column: pd.Series) -> pd.Series:
    """Return a duration's length, or a time's distance from 1970."""
    if column.dtype.kind != "m":
        epoch = pd.Timestamp("1970-01-01", tz="UTC").as_unit("us")
        column = pd.to_datetime(column, utc=True, format="ISO8601") - epoch
    return column.dt.total_seconds().astype(float)


def _names(frame: pd.DataFrame, *, exact: bool) -> Floats:
    # Each string operation costs a millisecond, so all columns' values go through them together.
    indices, distinct = zip(*(pd.factorize(frame[name]) for name in frame), strict=True)
    spelled = pd.concat([pd.Series(each).astype("str") for each in distinct], ignore_index=True)
    spelled = spelled.str.strip()
    found = spelled.str.replace(r"^0*(\d+?)(?:\.0+)?$", r"\1", regex=True)
    if exact:
        # Both formats sort codes alike, since a seeded forest depends on its columns' order.
        found = found.where(found == spelled, found + "\x01" + spelled)
    names = np.split(found.to_numpy(object), np.cumsum([len(each) for each in distinct])[:-1])
    return np.column_stack([np.append(n, "")[at] for n, at in zip(names, indices, strict=True)])


def categories(frame: pd.DataFrame) -> Floats:
    """Name each cell's category. A blank is a category of its own."""
    return _names(frame, exact=True)


def texts(frame: pd.DataFrame) -> Floats:
    """Name categories as models of format 1 do, for which 01, 1 and 1.0 are one."""
    return _names(frame, exact=False)


class Native:
    """Turns text into `category` and times into seconds, and leaves all else as it is.

    CatBoost takes neither blanks nor fractions as categories, so with `as_text` it gets words.
    """

    def __init__(self, *, as_text: bool) -> None:
        self.as_text = as_text
        self.dtypes: dict[Any, pd.CategoricalDtype] = {}

    def fit_transform(self, frame: pd.DataFrame) -> pd.DataFrame:
        texts = (name for name, dtype in frame.dtypes.items() if dtype.kind in "OU")
        self.dtypes = {name: frame[name].astype("category").dtype for name in texts}
        return self.transform(frame)

    def transform(self, frame: pd.DataFrame) -> pd.DataFrame:
        found = frame.copy(deep=False)
        for name, column in frame.items():
            if name in self.dtypes and self.as_text:
                found[name] = column.astype(object).astype("str").fillna("").astype("category")
            elif name in self.dtypes:
                # A category that training did not have becomes a blank.
                found[name] = column.astype("category").cat.set_categories(
                    self.dtypes[name].categories, self.dtypes[name].ordered
                )
            elif column.dtype.kind in "Mm":
                found[name] = _seconds(column)
        return found


def preprocessor_for(frame: pd.DataFrame) -> Any:
    def of_kind(kinds: str) -> list[str]:
        return [name for name, dtype in frame.dtypes.items() if dtype.kind in kinds]

    def scaled(convert: Any) -> Any:
        imputer = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
        return make_pipeline(FunctionTransformer(convert), imputer, StandardScaler(copy=False))

    encoder = OneHotEncoder(
        handle_unknown="infrequent_if_exist",
        max_categories=MOST_CATEGORIES,
        sparse_output=False,
        # Bytes take an eighth of the memory until they are stacked with the numbers, as floats.
        dtype=np.uint8 if of_kind("fibMm") else float,
    )
    return ColumnTransformer(
        [
            ("numbers", scaled(numbers), of_kind("fib")),
            ("dates", scaled(seconds), of_kind("Mm")),
            ("categories", make_pipeline(FunctionTransformer(categories), encoder), of_kind("O")),
        ]
    )
