"""How far each column of a window is from the reference, and whether chance explains it."""

from dataclasses import dataclass, replace
from math import sqrt

import numpy as np
import pandas as pd

from heldonce.core.arrays import Floats, Integers, generator
from heldonce.core.monitoring.drift_bins import Binned, binned, percent
from heldonce.core.monitoring.drift_nulls import (
    DRAWS,
    INDEPENDENT,
    GroupSigns,
    by_blocks,
    by_rows,
    group_signs,
    memory_of,
)

FALSE_FLAGS = 0.05
SMALLEST_EFFECT = 0.1
NOT_TESTED = "; not tested: "


@dataclass(frozen=True)
class Drift:
    """`effect` is the largest gap in a share, from 0 to 1; None if there is nothing to compare."""

    column: str
    effect: float | None
    flagged: bool
    detail: str

    @property
    def tested(self) -> bool:
        return self.effect is not None and NOT_TESTED not in self.detail

    def without_values(self) -> "Drift":
        """Leave out the medians and categories that its detail quotes."""
        _, untested, why = self.detail.rpartition(NOT_TESTED)
        said = "its values are on the page in the store"
        return replace(self, detail=said + (untested + why if untested else ""))


def drift(
    reference: pd.DataFrame,
    window: pd.DataFrame,
    *,
    reference_groups: Integers | None = None,
    window_groups: Integers | None = None,
    ordered: bool = False,
    seed: int = 0,
) -> list[Drift]:
    """One entry a column. Without drift, about one call in twenty flags any column."""
    if not (len(reference) and len(window)):
        return [Drift(name, None, False, "no rows") for name in reference]
    if (reference_groups is None) != (window_groups is None):
        raise ValueError("Give the groups of both sides, or of neither.")
    signs = None
    if reference_groups is not None and window_groups is not None:
        signs = group_signs(reference_groups, window_groups, generator(seed, "drift signs"))
    found, scores, largest = [], {}, np.zeros(DRAWS)
    for position, name in enumerate(reference):
        column = binned(reference[name], window[name])
        if not column.counts[:, :-1].any():
            found.append(Drift(name, None, False, "all blank, as in the reference"))
            continue
        effect, detail = float(np.abs(column.gaps(*column.counts)).max()), _detail(column)
        if reference_groups is not None and signs is None:
            detail += f"{NOT_TESTED}too few groups"
        elif (gaps := _null(column, signs, ordered, generator(seed, "drift", name))) is None:
            detail += f"{NOT_TESTED}too few independent blocks of time"
        else:
            # On its own scale, so that one noisy column does not set the bar for the others.
            effects = np.r_[effect, np.abs(gaps).max(axis=1)]
            effects /= max(np.sqrt(np.mean(effects**2)), 1e-9)
            scores[position], largest = effects[0], np.maximum(largest, effects[1:])
        found.append(Drift(name, effect, False, detail))
    for position, score in scores.items():
        chance = (1 + np.sum(largest >= score - 1e-9)) / (1 + DRAWS)
        if chance <= FALSE_FLAGS and (found[position].effect or 0) >= SMALLEST_EFFECT - 1e-9:
            found[position] = replace(found[position], flagged=True)
    return found


def _null(
    column: Binned, signs: GroupSigns | None, ordered: bool, rng: np.random.Generator
) -> Floats | None:
    codes = column.codes() if signs or ordered else []
    memory = max(memory_of(column, codes), 1.0) if ordered else 1.0
    weak = memory < INDEPENDENT
    if signs and weak:
        return signs.gaps(column, codes) * sqrt(memory)
    gaps = by_blocks(column, codes, memory, rng) if ordered else None
    if gaps is None:
        return by_rows(column, rng) * sqrt(memory) if weak else None
    # Groups and time each add their own error.
    return gaps + signs.gaps(column, codes) if signs else gaps


def _detail(column: Binned) -> str:
    before, after = column.counts[:, -1] / column.counts.sum(axis=1)
    if after == 1:
        return f"all blank, against {percent(before)} in the reference"
    if before == 1:
        return f"all blank in the reference, now {percent(after)} blank"
    blanks = f"; blank {percent(before)} to {percent(after)}" if before or after else ""
    return column.reading + blanks
