"""Array types, and seeded randomness."""

import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The names say what an array holds. NumPy's stubs lose the element type in most operations.
Floats = NDArray[Any]
Integers = NDArray[Any]
Mask = NDArray[Any]


def generator(seed: int, *purpose: object) -> np.random.Generator:
    """A stream of its own for each purpose, so that the order of work changes no result."""
    return np.random.default_rng([seed, zlib.crc32(repr(purpose).encode())])
