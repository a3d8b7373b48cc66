"""Hashes of cells and rows that depend on neither the file format nor the order of columns.

Stored digests and fingerprints rest on these values, so golden tests pin them.
"""

import hashlib
import zlib
from collections.abc import Iterable

import numpy as np
import pandas as pd

from heldonce.core.arrays import Floats, Integers

BLANK = np.uint64(0x9E3779B97F4A7C15)


def _mix(bits: Integers) -> Integers:
    """SplitMix64's finaliser."""
    bits = bits ^ (bits >> np.uint64(30))
    bits *= np.uint64(0xBF58476D1CE4E5B9)
    bits ^= bits >> np.uint64(27)
    bits *= np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return np.asarray(bits)


def numbers_of(hashes: Integers) -> Floats:
    """Run the hashes of numbers backwards. That is why they never leave the store."""
    bits = hashes ^ (hashes >> np.uint64(31)) ^ (hashes >> np.uint64(62))
    bits *= np.uint64(pow(0x94D049BB133111EB, -1, 2**64))
    bits ^= (bits >> np.uint64(27)) ^ (bits >> np.uint64(54))
    bits *= np.uint64(pow(0xBF58476D1CE4E5B9, -1, 2**64))
    bits ^= (bits >> np.uint64(30)) ^ (bits >> np.uint64(60))
    return np.where(hashes == BLANK, np.nan, bits.view(float))


def cell_hashes(column: pd.Series, *, rounded: bool = False) -> Integers:
    """1, 1.0 and True are one value. `rounded` ignores what float32 would lose."""
    if pd.api.types.is_string_dtype(column):
        index, distinct = pd.factorize(column)
        hashes = pd.util.hash_array(np.asarray(distinct, object), categorize=False)
        return np.asarray(np.append(hashes, BLANK)[index])
    if column.dtype.kind == "M":
        bits = column.to_numpy("datetime64[us]").view(np.uint64)
        return np.where(column.isna(), BLANK, _mix(bits))
    values = column.to_numpy(float) + 0.0  # -0.0 becomes 0.0
    if rounded and column.dtype.kind == "f":
        with np.errstate(over="ignore"):
            values = np.where(values == np.floor(values), values, values.astype(np.float32))
    bits = values.view(np.uint64)
    if column.dtype.kind == "i":
        bits = np.where(np.abs(values) < 2**53, bits, column.to_numpy(np.int64).view(np.uint64))
    return np.where(np.isnan(values), BLANK, _mix(bits))


def row_hashes(cells: Iterable[tuple[str, Integers]], rows: int) -> Integers:
    total = np.zeros(rows, np.uint64)
    for name, hashes in cells:
        total += _mix(hashes + np.uint64(zlib.crc32(name.encode())))
    return total


def frame_hashes(frame: pd.DataFrame) -> Integers:
    return row_hashes(((name, cell_hashes(frame[name])) for name in frame), len(frame))


def digest_of_arrays(*arrays: Integers) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(len(array).to_bytes(8, "little"))
        digest.update(array.astype("<u8").tobytes())
    return digest.hexdigest()


def twin_chance(hashes: Integers) -> float:
    """The chance that two rows drawn with replacement have the same value."""
    shares = np.bincount(pd.factorize(hashes)[0]) / max(len(hashes), 1)
    return float(shares @ shares)


def repeats(hashes: Integers) -> int:
    return len(hashes) - len(pd.unique(hashes))
