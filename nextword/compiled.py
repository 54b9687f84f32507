"""What the package's Numba kernels share. Numba is slow to import, so import this late."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

# For hash tables of words: the 64-bit FNV-1a hash, and the multiplier of Fibonacci hashing.
FNV_OFFSET, FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)

u = np.uint64  # an unsigned index spares Numba's check for a negative one
inlined = numba.njit(inline="always", error_model="numpy")


def compiled(function: Callable[..., Any]) -> Any:
    """Compile `function` to run without the GIL, and cache its machine code on disk."""
    try:
        return numba.njit(function, cache=True, nogil=True, error_model="numpy")
    except RuntimeError:  # the install and the home folder are both read-only
        return numba.njit(function, nogil=True, error_model="numpy")
