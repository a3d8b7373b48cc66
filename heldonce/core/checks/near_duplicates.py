"""Holdout rows that are development rows but for rounding, noise, case or spacing."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from heldonce.core.arrays import Floats, Integers, generator
from heldonce.core.checks.checked import Checked, check
from heldonce.core.checks.finding import Finding, skipped
from heldonce.core.checks.neighbours import MOST_DIMENSIONS, finest_first, folded_text, standardised
from heldonce.protocols.tasks import OWN_UNITS

# Root mean square differences, in standard deviations.
RADII = (0.15, 0.1, 0.05, 0.02, 0.01, 0.003, 0.001, 0.0)
WIDER = 2.5
MOST_SEARCHED = 20_000


@check(place=30, leak=True, never=OWN_UNITS)
def near_duplicates(e: Checked) -> Finding:
    if not e.holdout.any() or not e.data.features:
        return skipped(
            "near_duplicates", "There is no holdout." if e.data.features else "There is no feature."
        )
    sets = e.data.twins.sets
    rows = np.flatnonzero(e.holdout & ~np.isin(sets, sets[e.development]))
    searched = generator(0, "near").permutation(rows)[:MOST_SEARCHED]
    frame = e.data.frame
    # A row counter is new in every copy.
    numbers = [
        name
        for name in finest_first(frame, e.data.features)
        if not (
            frame[name].dtype.kind == "i"
            and np.ptp(frame[name]) < 2 * len(frame)
            and frame[name].is_unique
        )
    ]
    distances, tree, points = _search(e, searched, numbers)
    for radius in RADII:
        near, wider = distances <= radius, max(WIDER * radius, RADII[-2])
        around = int((distances <= wider).sum() - near.sum())
        fewest = 1 if radius == 0 else 2 if len(numbers) >= 6 else 4
        if near.sum() < fewest or around > 0.2 * near.sum():
            continue
        # Chance neighbours grow in number with the radius; near copies are all found at once.
        inside, outside = (
            tree.query_ball_point(
                points[near][:100], each * np.sqrt(max(tree.m - 1, 1)), return_length=True
            ).sum()
            for each in (radius, wider)
        )
        # Where rows have many twins by chance, a copy is told only by having one original.
        lonely = e.data.twins.nature != "chance" or inside <= 1.2 * min(near.sum(), 100)
        if outside <= 1.3 * inside and lonely:
            found = np.zeros(len(sets), bool)
            found[searched[near]] = True
            among = "holdout rows" if len(searched) == len(rows) else "holdout rows searched"
            total = e.holdout.sum() if len(searched) == len(rows) else len(searched)
            message = (
                f"{near.sum():,} of {total:,} {among} differ from a development row only by "
                "rounding, small noise, case or spacing. Augment after splitting, or name each "
                "row's original with `columns: {group: COLUMN}`."
            )
            return e.about("near_duplicates", "warned", found, message)
    return Finding(
        "near_duplicates", "passed", 0, "No holdout row is a near copy of a development row."
    )


def _search(e: Checked, searched: Integers, numbers: list[str]) -> tuple[Floats, KDTree, Floats]:
    """The distance to the nearest development row with the same text, infinite if that is far;
    the development rows' tree; and the searched rows' points."""
    frame, development = e.data.frame, np.flatnonzero(e.development)
    indexed = numbers[:MOST_DIMENSIONS]
    rows = np.r_[development, searched]
    points = np.empty((len(rows), 1 + len(indexed)))
    points[:, 0] = 100.0 * pd.factorize(folded_text(frame, e.data.features))[0][rows]
    for position, name in enumerate(indexed, 1):
        points[:, position] = standardised(frame[name], frame[name])[rows]
    reach = WIDER * RADII[0] * np.sqrt(max(len(indexed), 1))
    tree = KDTree(points[: len(development)], leafsize=32, balanced_tree=False)
    # The search is approximate: a near copy is far nearer than any other row, so it is found.
    gaps, nearest = tree.query(points[len(development) :], eps=1, distance_upper_bound=2 * reach)
    squares, close = gaps**2, np.isfinite(gaps)
    pairs = np.r_[searched[close], development[nearest[close]]]
    for name in numbers[MOST_DIMENSIONS:]:
        ours, theirs = np.split(standardised(frame[name].iloc[pairs], frame[name]), 2)
        squares[close] += (ours - theirs) ** 2
    return np.sqrt(squares / max(len(numbers), 1)), tree, points[len(development) :]
