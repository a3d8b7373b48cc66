"""The default and the native preprocessing. Stored models refer to these names."""

from typing import Any

import numpy as np
import pandas as pd

from heldonce.core.arrays import Floats
from heldonce.core.text import TEXT

# A column with more categories is encoded by the target's means. So are further ones, the widest
# first, while a column for each category would make a matrix of more cells than this.
MOST_CATEGORIES, MOST_CELLS = 64, 50_000_000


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
    spelled = pd.concat([pd.Series(each).astype(TEXT) for each in distinct], ignore_index=True)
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
                found[name] = column.astype(object).astype(TEXT).fillna("").astype("category")
            elif name in self.dtypes:
                # A category that training did not have becomes a blank.
                found[name] = column.astype("category").cat.set_categories(
                    self.dtypes[name].categories, self.dtypes[name].ordered
                )
            elif column.dtype.kind in "Mm":
                found[name] = _seconds(column)
        return found


def wide_columns(frame: pd.DataFrame, rows: int, outputs: int) -> list[Any]:
    """Name the columns to encode by the means of so many `outputs`, for a table of so many rows."""
    texts = (name for name, dtype in frame.dtypes.items() if dtype.kind == "O")
    widths, wide = {name: frame[name].nunique(dropna=False) for name in texts}, []
    for name in sorted(widths, key=lambda each: -widths[each]):
        too_wide = widths[name] > MOST_CATEGORIES or rows * sum(widths.values()) > MOST_CELLS
        if too_wide and outputs < min(widths[name], MOST_CATEGORIES):
            wide.append(name)
            widths[name] = outputs
    return wide


class WithTargetMeans:
    """Encodes some columns by how far each category's mean target is from the mean of all rows.

    A training row is encoded by the labels of other rows alone. `rest` takes the other columns.
    """

    def __init__(self, rest: Any, names: list[Any]) -> None:
        self.rest, self.names = rest, names
        self.effects: list[tuple[list[str], Floats]] = []

    def fit_transform(
        self, frame: pd.DataFrame, y: Floats, weights: Floats | None, parts: list[Any]
    ) -> Floats:
        """`y` has a column for each output. Each of `parts` marks rows, and those that they
        encode."""
        weights = np.ones(len(y)) if weights is None else weights / weights.mean()
        y = y / np.where(y.std(axis=0) > 0, y.std(axis=0), 1)
        blocks = [self.rest.fit_transform(frame.drop(columns=self.names))]
        for name in self.names:
            codes, distinct = pd.factorize(categories(frame[[name]])[:, 0])
            blocks.append(np.zeros(y.shape))
            for source, rows in parts:
                found = _effects(codes[source], y[source], weights[source], len(distinct))
                blocks[-1][rows] = found[codes[rows]]
            # A value that only one row has says next to nothing, and is that row's own.
            kept = np.bincount(codes) > 1
            effects = _effects(codes, y, weights, len(distinct))[kept]
            self.effects.append((list(distinct[kept]), effects))
        return np.hstack(blocks)

    def transform(self, frame: pd.DataFrame) -> Floats:
        blocks = [self.rest.transform(frame.drop(columns=self.names))]
        for name, (known, effects) in zip(self.names, self.effects, strict=True):
            places = pd.Index(known, dtype=object).get_indexer(categories(frame[[name]])[:, 0])
            blocks.append(np.vstack([effects, np.zeros(effects.shape[1])])[places])
        return np.hstack(blocks)


def _effects(codes: Any, y: Floats, weights: Floats, count: int) -> Floats:
    """Return each category's effect, shrunk by how much of the spread between them is noise."""
    sizes, found = np.bincount(codes, weights, count), np.zeros((count, y.shape[1]))
    total, seen = sizes.sum(), int((sizes > 0).sum())
    if seen < 2 or total <= seen:
        return found
    for at, column in enumerate((y - weights @ y / total).T):
        sums = np.bincount(codes, weights * column, count)
        between = np.sum(sums[sizes > 0] ** 2 / sizes[sizes > 0])
        noise = max(weights @ column**2 - between, 1e-12) / (total - seen)
        spread = (between - (seen - 1) * noise) / (total - sizes @ sizes / total)
        found[:, at] = sums / (sizes + noise / spread) if spread > 0 else 0
    return found


def preprocessor_for(frame: pd.DataFrame) -> Any:
    from sklearn.compose import ColumnTransformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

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
