"""How every kernel is compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., object])

# Arithmetic may be reordered, but NaN and infinity keep their meaning: depth images are full of them.
_FASTMATH = {"contract", "reassoc", "arcp", "nsz"}


def kernel(function: F) -> F:
    """Serial and free of the GIL: numba's own threading can abort when two Python threads enter it."""
    compiled = numba.njit(function, nogil=True, error_model="numpy", fastmath=_FASTMATH)
    with suppress(RuntimeError):  # Neither the package's folder nor the user's cache folder can be written.
        compiled.enable_caching()
    return cast(F, compiled)


def inline(function: F) -> F:
    """For the few lines inside a kernel's innermost loop. They may not allocate, and so count no references."""
    return cast(F, numba.njit(function, error_model="numpy", fastmath=_FASTMATH, forceinline=True, _nrt=False))
