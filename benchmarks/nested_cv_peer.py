"""scikit-learn's side of `nested_cv`, as a script that imports no more than it needs."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import cross_val_predict


class KnownFolds:
    """A splitter that knows the inner folds of each outer training set by its rows."""

    def __init__(self, by_rows: dict) -> None:
        self.by_rows = by_rows

    def get_n_splits(self, *_: object, **__: object) -> int:
        return len(next(iter(self.by_rows.values())))

    def split(self, frame: pd.DataFrame, *_: object, **__: object) -> list:
        return self.by_rows[tuple(frame.index)]


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    search, frame, y, outer = pickle.loads((folder / "peer.pickle").read_bytes())
    found = cross_val_predict(search, frame, y, cv=outer, method="predict_proba")
    np.save(folder / "peer.npy", found[:, 1])
