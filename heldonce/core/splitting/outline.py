"""What may be said of a table where its rows may not go, and what that shows of another table.

Whatever would show that one row is in a table would also test a guess at that row's cells. So an
outline can rule out that two tables share rows, and can never count the rows that they share.
"""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from heldonce.core.arrays import Floats
from heldonce.core.hashing import digest_of_arrays
from heldonce.core.splitting.recognition import Fingerprint

DAY = 86_400e6


@dataclass(frozen=True)
class Outline:
    """`labels` has a digest of all labels with the table's shape and, where there are ids, one of
    all labels with their ids. `period` holds all times, in whole days where they are dates."""

    labels: Sequence[str] = ()
    period: tuple[float, float] | None = None
    dated: bool = False


def marks_of(columns: Iterable[str]) -> set[str]:
    return {f"{zlib.crc32(name.casefold().encode()):x}" for name in columns}


def outline_of(rows: Fingerprint, times: Floats | None, *, dated: bool) -> Outline:
    labels = rows.cells[rows.roles["target"]]
    shape = np.sort([len(pd.unique(each)) for each in rows.cells.values()])
    digests = [digest_of_arrays(np.sort(labels), shape)]
    if key := rows.roles.get("id"):
        digests.append(digest_of_arrays(np.sort(rows.cells[key] * np.uint64(3) + labels)))
    if times is None or np.isnan(times).all():
        return Outline(digests)
    first, last = float(np.nanmin(times)), float(np.nanmax(times))
    period = (first // DAY * DAY, (last // DAY + 1) * DAY - 1) if dated else (first, last)
    return Outline(digests, period, dated)


def may_share_rows(
    ours: Outline, theirs: Outline, columns: tuple[set[str], set[str]], held: Floats | None
) -> bool:
    """`columns` are the two tables' marks without the roles. `held` has the times of our rows that
    must not be theirs."""
    if {*ours.labels} & {*theirs.labels}:
        return True
    if held is not None and theirs.period and ours.dated == theirs.dated:
        first, last = theirs.period
        if ((held < first) | (held > last)).all():
            return False
    fewest = min(map(len, columns))
    return not fewest or 2 * len(columns[0] & columns[1]) > fewest
