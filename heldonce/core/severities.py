"""Kinds of error, each with the loss that was declared for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from heldonce.core.arrays import Integers
from heldonce.core.prediction import Prediction
from heldonce.core.problem import label_key
from heldonce.core.ready_made import which_rows
from heldonce.errors import DataError, SettingError, listed, nearest

NO_ERROR = ("", "none", "ok", "correct")


@dataclass(frozen=True)
class Tally:
    model: str
    kind: str
    weight: float
    count: int


def severities(
    model: str, columns: pd.DataFrame, severity: Mapping[str, float]
) -> tuple[Prediction, list[Tally]]:
    """Each row's loss, and how often each kind of error occurs."""
    if columns.shape[1] != 1:
        raise DataError(f"`{model}` has {columns.shape[1]} columns. Give one, of its error kinds.")
    column = columns.iloc[:, 0]
    codes = _kind_codes(column, list(severity))
    if (unknown := codes < 0).any():
        kinds = column[unknown].unique()
        raise DataError(
            f"`{model}` has a kind of error without a severity in {which_rows(column, unknown)}: "
            f"{listed(kinds[:6])}. Give each kind a weight, or correct it. "
            f"{nearest(kinds[0], severity)}"
        )
    counts = np.bincount(codes, minlength=len(severity))
    tallies = [Tally(model, *kind, int(counts[at])) for at, kind in enumerate(severity.items())]
    return Prediction(values=np.array([*severity.values(), 0.0])[codes]), tallies


def _kind_codes(column: pd.Series, kinds: Sequence[str]) -> Integers:
    """Positions among `kinds`; one past the last for no error, and -1 for an unknown kind."""
    declared = {label_key(kind): code for code, kind in enumerate(kinds)}
    if len(declared) < len(kinds):
        raise SettingError("severity", "names one kind in two spellings. Keep one.")
    known = dict.fromkeys(NO_ERROR, len(kinds)) | declared
    index, distinct = pd.factorize(column)
    codes = [known.get(label_key(kind), -1) for kind in distinct]
    return np.asarray(np.array([*codes, len(kinds)])[index])
