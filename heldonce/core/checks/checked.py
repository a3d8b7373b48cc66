"""What a check looks at, and the register of checks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import pandas as pd

from heldonce.core.arrays import Integers, Mask, generator
from heldonce.core.checks.finding import EXAMPLES, Finding, Status
from heldonce.core.checks.probe import Probe
from heldonce.core.dataset import Dataset
from heldonce.core.metrics import Metric
from heldonce.core.sample import Sample
from heldonce.core.splitting.folds import Fold, Folding, folding_of
from heldonce.core.splitting.splits import DEVELOPMENT, HOLDOUT
from heldonce.errors import SettingError
from heldonce.protocols.schema import Spec

FEWEST_PROBED, MOST_PROBED = 40, 5000
TOO_FEW = "There are too few complete development rows to tell."


@dataclass(frozen=True, eq=False)
class Checked:
    spec: Spec
    data: Dataset
    sides: Integers
    metric: Metric
    table: pd.DataFrame
    deployment: pd.DataFrame | None = None
    in_folds: bool = False
    # Whether a small holdout may be spent where the interval is exact.
    may_be_small: bool = False

    @cached_property
    def probe(self) -> Probe | None:
        """A bounded sample of the development rows."""
        sample = self.data.sample
        labelled = sample.kind.labelled(sample)
        if sample.truth_weights is not None:
            labelled &= sample.truth_weights > 0
        dated = True if sample.times is None else ~np.isnan(sample.times)
        rows = np.flatnonzero(self.development & labelled & dated)
        rows = np.sort(generator(0, "probe").permutation(rows)[:MOST_PROBED])
        if len(rows) < FEWEST_PROBED:
            return None
        table = self.table.iloc[self.data.rows[rows]].replace([np.inf, -np.inf], np.nan)
        return Probe(table[sorted(table.columns)], sample.take(rows))

    @property
    def probe_examples(self) -> tuple[int, ...]:
        return () if self.probe is None else tuple(sorted(self.probe.table.index)[:EXAMPLES])

    @property
    def folding(self) -> Folding:
        return replace(folding_of(self.spec, self.data.label_delay), seed=0)

    @cached_property
    def probe_folds(self) -> list[Fold]:
        return [] if self.probe is None else self.folds_of(self.probe.sample, self.folding)

    @staticmethod
    def folds_of(sample: Sample, folding: Folding) -> list[Fold]:
        try:
            return folding.folds(sample, 3, "outer")
        except SettingError:
            return []

    @property
    def development(self) -> Mask:
        return np.asarray((self.sides == DEVELOPMENT) | self.in_folds)

    @property
    def holdout(self) -> Mask:
        """The rows that are set apart from development. The folds set none apart."""
        return self.scored & (not self.in_folds)

    @property
    def scored(self) -> Mask:
        return np.asarray(self.sides == HOLDOUT)

    def about(self, name: str, status: Status, rows: Mask, message: str) -> Finding:
        examples = np.sort(self.data.rows[rows])[:EXAMPLES]
        return Finding(name, status, int(rows.sum()), message, tuple(examples.tolist()))


@dataclass(frozen=True)
class Check:
    id: str
    run: Callable[[Checked], Finding]
    place: int
    leak: bool
    only: str | None
    never: tuple[str, ...]


REGISTERED: dict[str, Check] = {}
Function = TypeVar("Function", bound=Callable[..., Finding])


def check(
    *, place: int, leak: bool = False, only: str | None = None, never: tuple[str, ...] = ()
) -> Callable[[Function], Function]:
    """Registers a check under its function's name. `place` orders the findings; at the warning of a
    `leak`, a person is asked before the first split is frozen. `only` and `never` name kinds of
    task."""

    def register(run: Function) -> Function:
        REGISTERED[run.__name__] = Check(run.__name__, run, place, leak, only, never)
        return run

    return register
