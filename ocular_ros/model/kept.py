"""`transitions.npz`: what a model was fitted on, so that it can be extended without the bags."""

import io
import zipfile

import numpy as np

from ocular_ros.model.model import Model, checked
from ocular_ros.model.transitions import Transitions

MAX_UNPACKED_BYTES = 2 << 30


def pack(transitions: Transitions) -> bytes:
    """About 200 bytes a row, or 2 kB with its appearance, without loss."""
    np.savez_compressed(file := io.BytesIO(), **vars(transitions))
    return file.getvalue()


def unpack(data: bytes, model: Model) -> Transitions:
    """The inverse of `pack`, checked against the model that they belong to.

    Raises:
        ValueError: It is too large; other errors if it is malformed or does not fit.
    """
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(each.file_size for each in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise ValueError(f"it unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB")
    with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
        found = Transitions.from_arrays(**arrays)
    return checked(found, model.dynamics, model.settings)
