"""Compiled passes over ranked rows, each of which serves every replicate."""

from collections.abc import Callable

import numpy as np
from numba import njit

from heldonce.core.arrays import Floats, Integers, Mask

# Replicates a pass: enough to outweigh each row's branches, few enough to stay in the cache.
BLOCK = 512
STRETCH = 128


def compiled(function: Callable[..., Floats]) -> Callable[..., Floats]:
    options = {"nogil": True, "error_model": "numpy"}
    try:
        fast: Callable[..., Floats] = njit(cache=True, **options)(function)
    except RuntimeError:  # a read-only installation has nowhere to keep the cache
        fast = njit(**options)(function)
    return fast


@compiled
def sweep(
    positive: Mask,
    ends_tie: Mask,
    unit: Integers,
    partner: Integers,
    rows: Floats,
    matrix: Floats,
    precision: bool,
) -> Floats:
    """The area under the ROC or the precision-recall curve, for rows in falling order of score."""
    units, replicates = matrix.shape
    areas = np.empty(replicates)
    for start in range(0, replicates, BLOCK):
        width = min(BLOCK, replicates - start)
        block = np.empty((units + 1, width), matrix.dtype)
        for g in range(units):
            for r in range(width):
                block[g, r] = matrix[g, start + r]
        hits, misses, area = np.zeros(width), np.zeros(width), np.zeros(width)
        tied_hits, tied_misses = np.zeros(width), np.zeros(width)
        in_tie = False
        for i in range(len(unit)):
            g = unit[i]
            weight = rows[i] if len(rows) else 1.0
            if len(partner):
                h = partner[i]
                for r in range(width):
                    block[units, r] = block[g, r] * block[h, r]
                g = units
            if in_tie or not ends_tie[i]:
                in_tie = not ends_tie[i]
                if positive[i]:
                    for r in range(width):
                        tied_hits[r] += weight * block[g, r]
                else:
                    for r in range(width):
                        tied_misses[r] += weight * block[g, r]
                if not in_tie:
                    for r in range(width):
                        hits[r] += tied_hits[r]
                        misses[r] += tied_misses[r]
                        if precision:
                            area[r] += tied_hits[r] * hits[r] / (hits[r] + misses[r] + 1e-300)
                        else:
                            area[r] += tied_hits[r] * (misses[r] - tied_misses[r] / 2)
                        tied_hits[r] = tied_misses[r] = 0.0
            elif positive[i] and precision:
                for r in range(width):
                    hit = weight * block[g, r]
                    hits[r] += hit
                    area[r] += hit * hits[r] / (hits[r] + misses[r] + 1e-300)
            elif positive[i]:
                for r in range(width):
                    hit = weight * block[g, r]
                    hits[r] += hit
                    area[r] += hit * misses[r]
            else:
                for r in range(width):
                    misses[r] += weight * block[g, r]
        for r in range(width):
            # For ROC, the pairs out of order were counted: that leaves negatives the least work.
            value = area[r] / hits[r] if precision else 1 - area[r] / (hits[r] * misses[r])
            areas[start + r] = value if misses[r] > 0 else np.nan
    return areas


@compiled
def crossing(
    positive: Mask,
    ends_tie: Mask,
    unit: Integers,
    partner: Integers,
    rows: Floats,
    matrix: Floats,
    line: Floats,
) -> Floats:
    """Return the positives and negatives flagged where the ROC curve first passes a line.

    For each replicate, `line` holds a, b and c of `a * positives + b * negatives = c`. Rows come in
    falling order of score, and a run of ties is one straight step.
    """
    replicates = matrix.shape[1]
    flagged, stretch = np.zeros((2, replicates)), np.zeros((2, replicates))
    found, pending, start = np.zeros((2, replicates)), np.ones(replicates, np.bool_), 0
    while start < len(unit) and pending.any():
        end = min(start + STRETCH, len(unit))
        while not ends_tie[end - 1]:
            end += 1
        stretch[:] = 0
        for i in range(start, end):
            side, own = stretch[0 if positive[i] else 1], matrix[unit[i]]
            weight = rows[i] if len(rows) else 1.0
            if len(partner):
                other = matrix[partner[i]]
                for r in range(replicates):
                    side[r] += weight * (own[r] * other[r])
            else:
                for r in range(replicates):
                    side[r] += weight * own[r]
        for r in range(replicates):
            if not pending[r]:
                continue
            a, b, c = line[0, r], line[1, r], line[2, r]
            hits, misses, tied_hits, tied_misses = flagged[0, r], flagged[1, r], 0.0, 0.0
            passes = a * (hits + stretch[0, r]) + b * (misses + stretch[1, r]) > c
            # Only the replicate that passes the line in this stretch goes through it row by row.
            for i in range(start, end if passes else start):
                weight = (rows[i] if len(rows) else 1.0) * matrix[unit[i], r]
                weight *= matrix[partner[i], r] if len(partner) else 1.0
                tied_hits += weight if positive[i] else 0.0
                tied_misses += 0.0 if positive[i] else weight
                if ends_tie[i]:
                    left, step = c - a * hits - b * misses, a * tied_hits + b * tied_misses
                    share = left / step if step > left else 1.0
                    hits, misses = hits + share * tied_hits, misses + share * tied_misses
                    tied_hits = tied_misses = 0.0
                    if step > left:
                        break
            found[0, r], found[1, r], pending[r] = hits, misses, not passes
        flagged += stretch
        start = end
    return np.where(pending, flagged, found)
