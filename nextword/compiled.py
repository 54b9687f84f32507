"""Numba's decorators, as the package uses them. Numba is slow to import, so import this late."""

from collections.abc import Callable
from typing import Any

import numba

inlined = numba.njit(inline="always", error_model="numpy")


def compiled(function: Callable[..., Any]) -> Any:
    """Compile `function` to run without the GIL, and cache its machine code on disk."""
    try:
        return numba.njit(function, cache=True, nogil=True, error_model="numpy")
    except RuntimeError:  # the install and the home folder are both read-only
        return numba.njit(function, nogil=True, error_model="numpy")
