"""A model on the wire: the files of its folder, one after another in a UInt8MultiArray.

Each entry of `layout.dim` gives a file's name as its `label`, and its length as its `size`.
"""

from typing import Any

import numpy as np

from ocular_ros.errors import OcularError
from ocular_ros.messages import cdr
from ocular_ros.model.folder import files_of, from_files
from ocular_ros.model.model import Model

MAX_MODEL_BYTES = 64 << 20


def encode_model(model: Model) -> bytes:
    """The serialised message, which also carries the model's alpha and confidence.

    Raises:
        OcularError: It is over the limit of size.
    """
    files = files_of(model)
    data = np.frombuffer(b"".join(files.values()), np.uint8)
    _check_size(len(data))
    entries = [
        cdr.build("std_msgs/msg/MultiArrayDimension", name, len(content), len(content))
        for name, content in files.items()
    ]
    layout = cdr.build("std_msgs/msg/MultiArrayLayout", entries, 0)
    return cdr.encode(cdr.build(cdr.BYTES, layout, data))


def model_from(message: Any) -> Model:
    """The model in a `~/model` message, from rosbags or rclpy, checked as a folder is by `load`.

    Raises:
        OcularError: It is too large, damaged, foreign or of a newer format.
    """
    _check_size(len(message.data))
    data, files, start = bytes(message.data), {}, 0
    if sum(entry.size for entry in message.layout.dim) != len(data):
        raise OcularError("UInt8MultiArray.layout does not describe the files of a model")
    for entry in message.layout.dim:
        files[entry.label] = data[start : start + entry.size]
        start += entry.size
    return from_files(files, "~/model")


def _check_size(size: int) -> None:
    if size > MAX_MODEL_BYTES:
        raise OcularError(
            f"the model takes {size >> 20} MiB, over the limit of {MAX_MODEL_BYTES >> 20} MiB for "
            "~/model: calibrate on fewer transitions, or with a shorter tube_horizon"
        )
