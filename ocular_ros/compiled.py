"""One way to compile per-pixel and per-rollout loops."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import is_jitted

Function = TypeVar("Function", bound=Callable[..., object])

# Everything in fastmath except the promise that no value is NaN or infinite: depth images are.
_FAST_BUT_NAN_AWARE = {"contract", "reassoc", "arcp", "nsz", "afn"}


def compiled(function: Function) -> Function:
    """Compile with Numba on first use, caching the machine code on disk."""
    options = {"fastmath": _FAST_BUT_NAN_AWARE, "error_model": "numpy"}
    # Numba names the cache after the function, and notices changes to its own file alone.
    function.__qualname__ += f"_{_checksum(function.__globals__):08x}"
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, **options)(function))
    except RuntimeError:  # Neither the install nor the home folder is writable.
        return cast(Function, numba.njit(nogil=True, **options)(function))


def _checksum(names: dict[str, Any]) -> int:
    """Of a module's source, and of the constants, named tuples and compiled code that it sees."""
    seen = [
        value.__qualname__ if is_jitted(value) else getattr(value, "_fields", value)
        for name, value in names.items()
        if not name.startswith("__")
        and (is_jitted(value) or isinstance(value, int | float) or hasattr(value, "_fields"))
    ]
    return zlib.crc32(Path(names["__file__"]).read_bytes() + repr(seen).encode())
