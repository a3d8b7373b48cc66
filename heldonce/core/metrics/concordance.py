"""Compiled sums over the pairs of rows that a concordance index compares.

They are added up for each pair of units, after which a resample costs the same however many rows
there are.
"""

import numpy as np

from heldonce.core.arrays import Floats, Integers
from heldonce.core.metrics.sweep import compiled


@compiled
def ordered_pairs(
    stage: Integers, unit: Integers, first: Floats, second: Floats, units: int
) -> Floats:
    """Sum `first[i] * second[j]` over the pairs in which `j` has the later stage and is the earlier
    row, by the units of `i` and `j`.

    Each pair is met once: at the highest bit in which its two stages differ.
    """
    count, found = len(stage), np.zeros((units, units))
    order, later = np.arange(count), np.empty(count, np.int64)
    totals, bit = np.zeros(units), 0
    while stage.max() >> (bit + 1):
        bit += 1
    while bit >= 0:
        start = 0
        while start < count:
            block, end, kept, seen = stage[order[start]] >> (bit + 1), start, start, 0
            while end < count and stage[order[end]] >> (bit + 1) == block:
                row = order[end]
                end += 1
                if (stage[row] >> bit) & 1:
                    later[seen] = row
                    seen += 1
                    totals[unit[row]] += second[row]
                    continue
                order[kept] = row
                kept += 1
                weight, sums = first[row], found[unit[row]]
                if weight and 8 * seen > units:
                    for other in range(units):
                        sums[other] += weight * totals[other]
                elif weight:
                    for other in later[:seen]:
                        sums[unit[other]] += weight * second[other]
            # The block is now parted by this bit, with the rows of each half in their order.
            for place in range(seen):
                order[kept + place] = later[place]
                totals[unit[later[place]]] = 0
            start = end
        bit -= 1
    return found


@compiled
def comparable_pairs(
    stage: Integers, unit: Integers, first: Floats, second: Floats, units: int
) -> Floats:
    """The same sums over all pairs of different stages, for rows in falling order of stage."""
    found, totals, added = np.zeros((units, units)), np.zeros(units), 0
    for row in range(len(stage)):
        while stage[added] > stage[row]:
            totals[unit[added]] += second[added]
            added += 1
        if first[row]:
            weight, sums = first[row], found[unit[row]]
            for other in range(units):
                sums[other] += weight * totals[other]
    return found
