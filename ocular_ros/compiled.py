"""One way to compile per-pixel and per-rollout loops."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])

# Everything in fastmath except the promise that no value is NaN or infinite: depth images are.
_FAST_BUT_NAN_AWARE = {"contract", "reassoc", "arcp", "nsz", "afn"}


def compiled(function: Function) -> Function:
    """Compile with Numba on first use, caching the machine code on disk."""
    options = {"fastmath": _FAST_BUT_NAN_AWARE, "error_model": "numpy"}
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, **options)(function))
    except RuntimeError:  # Neither the install nor the home folder is writable.
        return cast(Function, numba.njit(nogil=True, **options)(function))
