"""How every kernel is compiled."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., object])

# Arithmetic may be reordered, but NaN and infinity keep their meaning: depth images are full of them.
_FASTMATH = {"contract", "reassoc", "arcp", "nsz"}


def kernel(function: F) -> F:
    """Serial and free of the GIL: numba's own threading can abort when two Python threads enter it."""
    return cast(F, numba.njit(function, cache=True, nogil=True, error_model="numpy", fastmath=_FASTMATH))


def inline(function: F) -> F:
    """For the few lines inside a kernel's innermost loop. They may not allocate, and so count no references."""
    return cast(F, numba.njit(function, error_model="numpy", fastmath=_FASTMATH, forceinline=True, _nrt=False))
