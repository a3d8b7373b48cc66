"""One compiled pass over ranked rows that serves every replicate."""

from collections.abc import Callable

import numpy as np
from numba import njit

from heldonce.core.arrays import Floats, Integers, Mask

# Replicates a pass: enough to outweigh each row's branches, few enough to stay in the cache.
BLOCK = 512


def _compiled(function: Callable[..., Floats]) -> Callable[..., Floats]:
    options = {"nogil": True, "error_model": "numpy"}
    try:
        compiled: Callable[..., Floats] = njit(cache=True, **options)(function)
    except RuntimeError:  # a read-only installation has nowhere to keep the cache
        compiled = njit(**options)(function)
    return compiled


@_compiled
def sweep(
    positive: Mask, ends_tie: Mask, unit: Integers, rows: Floats, matrix: Floats, precision: bool
) -> Floats:
    """The area under the ROC or the precision-recall curve, for rows in falling order of score."""
    units, replicates = matrix.shape
    areas = np.empty(replicates)
    for start in range(0, replicates, BLOCK):
        width = min(BLOCK, replicates - start)
        block = np.empty((units, width), matrix.dtype)
        for g in range(units):
            for r in range(width):
                block[g, r] = matrix[g, start + r]
        hits, misses, area = np.zeros(width), np.zeros(width), np.zeros(width)
        tied_hits, tied_misses = np.zeros(width), np.zeros(width)
        in_tie = False
        for i in range(len(unit)):
            g = unit[i]
            weight = rows[i] if len(rows) else 1.0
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
