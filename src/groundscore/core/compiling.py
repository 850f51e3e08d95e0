"""How kernels are compiled. Importing this loads numba, which takes over half a second, so only kernels do."""

import pickle
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# Inputs are declared read-only. That admits writable arrays too, so each kernel is compiled only once.
BYTES = numba.types.Array(numba.uint8, 1, "C", readonly=True)
PIXELS = numba.types.Array(numba.uint8, 2, "A", readonly=True)  # It may be strided.
PLANES = numba.types.Array(numba.uint8, 3, "C", readonly=True)
INTS = numba.types.Array(numba.int64, 1, "C", readonly=True)


def kernel(*argument_types: Any) -> Callable[[F], F]:
    """Compile a function for these types, or load it from numba's cache. It runs without the GIL."""

    def compiled(function: F) -> F:
        try:
            return cast(F, numba.njit(argument_types, cache=True, nogil=True)(function))
        except (RuntimeError, OSError, EOFError, pickle.UnpicklingError):
            # No folder for the cache is writable, or its disk is full, or one of its files is cut off.
            return cast(F, numba.njit(argument_types, nogil=True)(function))

    return compiled


def helper(function: F) -> F:
    """A function that only kernels call. Its code is cached as part of theirs."""
    return cast(F, numba.njit(function))
