"""Quick, rough models for the checks that ask what predicts the label."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from heldonce.core.arrays import Floats, Integers
from heldonce.core.preprocessing import preprocessor_for
from heldonce.core.sample import Sample
from heldonce.core.splitting.folds import Fold

MOST_BINS = 64
BATCH = 10_000


def as_ranks(column: pd.Series) -> Floats:
    """Numbers that a tree can split on; a blank is lowest."""
    return np.asarray(pd.factorize(column, sort=True)[0], float)


def as_bins(column: pd.Series) -> Integers:
    """Categories as they are, numbers by quantile, and blanks apart."""
    from scipy.stats import rankdata

    codes = pd.factorize(column, sort=True)[0]
    if column.dtype.kind == "O":
        return np.asarray(codes + 1)
    # By mean rank, a common value gets a bin of its own, and rare ones on either side share theirs.
    bins = np.clip(len(column) // 6, 2, MOST_BINS)
    return np.where(codes < 0, 0, 1 + (rankdata(codes) - 1) * bins // len(codes)).astype(int)


def _bounded(frame: pd.DataFrame) -> pd.DataFrame:
    """Sums of squares must not overflow, whatever stands in for a missing number."""
    bounded = frame.copy(deep=False)
    for name in frame.select_dtypes("floating"):
        bounded[name] = frame[name].clip(-1e30, 1e30)
    return bounded


def explained(bins: Integers, values: Floats) -> float:
    """The share of variance that a row's bin-mates predict, leaving the row itself out."""
    centred = values - values.mean(axis=0)
    mates = np.bincount(bins)[bins] - 1
    left = sum(
        float(np.sum((each - (np.bincount(bins, each)[bins] - each) / np.maximum(mates, 1)) ** 2))
        for each in centred.T
    )
    total = float(np.sum(centred**2))
    return 1 - left / total if total else 0.0


@dataclass(frozen=True, eq=False)
class Probe:
    """Some development rows, with every column of the table. No holdout label is in here."""

    table: pd.DataFrame
    sample: Sample

    @cached_property
    def targets(self) -> Floats:
        """The value, or a column for each class."""
        y = self.sample.y
        return (
            (y[:, None] == np.unique(y)).astype(float)
            if self.sample.problem.classes
            else y[:, None]
        )

    def alone(self, column: pd.Series) -> float:
        """The skill of one column: 0 is none, and 1 is perfect."""
        from scipy.stats import rankdata

        ranked = self.targets if self.sample.problem.classes else rankdata(self.targets, axis=0)
        return explained(as_bins(column), ranked)

    def predicted(self, columns: Sequence[str], folds: Sequence[Fold], leaf: int = 2) -> Floats:
        """A small forest's out-of-fold predictions; NaN for rows that no fold validates."""
        from sklearn.ensemble import ExtraTreesRegressor

        inputs = np.column_stack([as_ranks(self.table[name]) for name in columns])
        found = np.full(self.targets.shape, np.nan)
        targets = self.targets if self.sample.problem.classes else self.targets[:, 0]
        for fold in folds:
            share = min(0.5, 30 / len(columns))
            forest = ExtraTreesRegressor(
                30, min_samples_leaf=leaf, max_features=share, random_state=0
            )
            forest.fit(inputs[fold.train], np.squeeze(targets[fold.train]))
            found[fold.validation] = forest.predict(inputs[fold.validation]).reshape(
                len(fold.validation), -1
            )
        return found

    def linear_model(self, columns: list[str]) -> Callable[[pd.DataFrame], Floats]:
        """Predicts the value, the positive class's share, or that of the likeliest class."""
        from sklearn.linear_model import Ridge
        from sklearn.pipeline import make_pipeline
        from sklearn.utils import gen_batches

        inputs = _bounded(self.table[columns])
        model = make_pipeline(preprocessor_for(inputs), Ridge()).fit(inputs, self.targets)

        def predict(frame: pd.DataFrame) -> Floats:
            finite = _bounded(frame[columns])
            # In parts, since encoded categories take many times the memory of the table.
            parts = [model.predict(finite.iloc[at]) for at in gen_batches(len(frame), BATCH)]
            said = np.concatenate(parts).reshape(len(frame), -1)
            return np.asarray(said[:, -1] if said.shape[1] <= 2 else said.max(axis=1))

        return predict

    def losses(self, predicted: Floats) -> Floats:
        """Each row's squared error, where a constant's mean is 1."""
        spread = self.targets.var(axis=0).sum() or 1.0
        return np.asarray(((self.targets - predicted) ** 2).sum(axis=1) / spread)

    def skill(self, predicted: Floats) -> float:
        return 1 - float(np.nanmean(self.losses(predicted)))

    def score(self, predicted: Floats) -> str:
        """In a metric that a reader knows."""
        from sklearn.metrics import roc_auc_score

        rows = ~np.isnan(predicted[:, 0])
        truth, said = self.targets[rows], predicted[rows]
        if not self.sample.problem.classes:
            return f"R² {self.skill(predicted):.2f}"
        if truth.shape[1] == 2 and np.ptp(truth[:, 1]):
            return f"AUC {roc_auc_score(truth[:, 1], said[:, 1]):.2f}"
        return f"accuracy {np.mean(truth.argmax(axis=1) == said.argmax(axis=1)):.2f}"


def is_clear(gains: Floats, units: Integers, least: float) -> bool:
    """Whether the rows' mean gain reaches `least`, and two standard errors over their units."""
    by_unit = np.bincount(units, gains - gains.mean())
    return bool(gains.mean() >= max(least, 2 * np.sqrt(by_unit @ by_unit) / len(gains)))
