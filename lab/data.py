"""Simulated rows whose true probabilities are known, and the public data sets."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit, ndtri

from heldonce.core.arrays import Floats, Integers

ROOT = Path(__file__).parent.parent
PUBLIC = Path(os.environ.get("PUBLIC_DATA_DIR") or ROOT.parent / "shared" / "data")
FEATURES, INFORMATIVE, STRENGTH = 20, 5, 0.8


@dataclass(frozen=True, eq=False)
class Rows:
    x: Floats
    y: Integers
    chance: Floats

    def frame(self, **further: Any) -> pd.DataFrame:
        return table(self.x, y=self.y, **further)

    def error(self, decisions: Integers) -> float:
        """Expected over the labels, which takes their noise out of a truth."""
        return float(np.mean(np.where(decisions == 1, 1 - self.chance, self.chance)))


def table(x: Floats, **further: Any) -> pd.DataFrame:
    """heldonce sorts columns by name, so the names sort as the columns stand."""
    return pd.DataFrame(x, columns=[f"x{n:04}" for n in range(x.shape[1])]).assign(**further)


def labelled(rng: np.random.Generator, x: Floats, logit: Floats) -> Rows:
    chance = expit(logit)
    return Rows(x, (rng.random(len(x)) < chance).astype(int), chance)


def linear(
    rng: np.random.Generator, rows: int, strength: float = STRENGTH, prevalence: float = 0.5
) -> Rows:
    x = rng.standard_normal((rows, FEATURES))
    grid = strength * np.sqrt(INFORMATIVE) * ndtri((np.arange(2000) + 0.5) / 2000)
    intercept = brentq(lambda each: expit(each + grid).mean() - prevalence, -20, 20)
    return labelled(rng, x, intercept + strength * x[:, :INFORMATIVE].sum(axis=1))


def public(name: str) -> pd.DataFrame | None:
    return pd.read_csv(PUBLIC / name) if (PUBLIC / name).is_file() else None


def german_credit() -> pd.DataFrame | None:
    """`y` is 1 for a bad loan."""
    frame = public("german_credit.csv")
    return None if frame is None else frame.assign(y=(frame.pop("class") == 2).astype(int))


def absent(name: str) -> str:
    return f"**Not run:** `{name}` is not in the folder that `PUBLIC_DATA_DIR` names."
