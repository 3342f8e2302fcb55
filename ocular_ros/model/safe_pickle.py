"""Reads `tree.pkl` without running anything that the file names."""

import io
import math
import pickle
import pickletools
from typing import Any

import numpy as np

PROTOCOL = 4
"""Protocol 5 would spell arrays with another name, which the reader does not admit."""

_OPCODES_SIZED_BY_THE_FILE = {"PUT", "LONG_BINPUT", "BYTEARRAY8"}


class Inert:
    """Stands in for a class that the file names, and only remembers what it was given."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Dtype(Inert):
    def build(self) -> Any:
        """Through NumPy's checked constructor: its own `__setstate__` trusts offsets and flags."""
        _, order, _, names, fields, size = self.state[:6]
        if names is None:
            if self.arguments[0][0] not in "biuf":
                raise pickle.UnpicklingError(f"arrays of {self.arguments[0]!r} are not allowed")
            return np.dtype(order + self.arguments[0])
        formats, offsets = zip(*((fields[n][0].build(), fields[n][1]) for n in names), strict=True)
        return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": size})


class _Array(Inert):
    def build(self) -> Any:
        _, shape, dtype, fortran, data = self.state
        values = np.frombuffer(data, dtype.build(), math.prod(shape))
        return values.reshape(shape, order="F" if fortran else "C").copy(order="C")


class _Scalar(Inert):
    def build(self) -> Any:
        dtype, data = self.arguments
        return np.frombuffer(data, dtype.build(), 1).item()


_STAND_INS = {
    ("numpy", "dtype"): _Dtype,
    ("numpy", "ndarray"): Inert,
    **{(f"numpy.{core}.multiarray", "_reconstruct"): _Array for core in ("core", "_core")},
    **{(f"numpy.{core}.multiarray", "scalar"): _Scalar for core in ("core", "_core")},
    ("sklearn.tree._classes", "DecisionTreeRegressor"): Inert,
    ("sklearn.tree._tree", "Tree"): Inert,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _STAND_INS:
            raise pickle.UnpicklingError(f"it names {module}.{name}, which is not allowed")
        # A subclass for this one use, so that the file cannot alter the shared class.
        return type(name, (_STAND_INS[module, name],), {})


def load_plain(data: bytes) -> Any:
    """Unpickle containers, numbers and numeric arrays; a scikit-learn tree becomes its state."""
    for opcode, _, _ in pickletools.genops(data):
        if opcode.name in _OPCODES_SIZED_BY_THE_FILE:
            raise pickle.UnpicklingError(f"it uses the opcode {opcode.name}, which is not allowed")
    return _plain(_Unpickler(io.BytesIO(data)).load(), {})


def _plain(value: Any, done: dict[int, Any]) -> Any:
    """`done` keeps shared parts shared, so that a small file cannot expand without bound."""
    if id(value) not in done:
        if isinstance(value, _Array | _Scalar):
            plain = value.build()
        elif isinstance(value, Inert):
            plain = _plain(value.state, done)
        elif isinstance(value, dict):
            plain = {key: _plain(each, done) for key, each in value.items()}
        elif isinstance(value, list | tuple):
            plain = [_plain(each, done) for each in value]
        else:
            return value
        done[id(value)] = plain
    return done[id(value)]
