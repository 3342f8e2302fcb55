"""CameraInfo and label tables."""

import json
import math
from typing import Any

import numpy as np

from ocular_ros.errors import OcularError
from ocular_ros.messages.cdr import CAMERA_INFO, LABEL_INFO, build, stamp_from
from ocular_ros.readings import LARGEST_VALUE, Intrinsics, LabelTable

MAX_LABEL_BYTES = 1 << 20
MAX_LABELS = 4096
_COEFFICIENT_COUNTS = {"plumb_bob": (4, 5), "rational_polynomial": (8, 12, 14), "equidistant": (4,)}


def intrinsics_from(info: Any, rectified: bool = False) -> Intrinsics:
    """The camera of the published image, from K and D or, if `rectified`, from P.

    Raises:
        OcularError: The camera is uncalibrated or its lens model is unknown.
    """
    field, matrix = ("p", info.p.reshape(3, 4)) if rectified else ("k", info.k.reshape(3, 3))
    (fx, _, cx), (_, fy, cy) = matrix[:2, :3].tolist()
    if not (fx >= 1 and fy >= 1 and math.hypot(fx, fy, cx, cy) < LARGEST_VALUE):
        raise OcularError(f"CameraInfo.{field} has no focal length: calibrate the camera")
    distortion = () if rectified else tuple(info.d.tolist())
    fisheye = not rectified and info.distortion_model == "equidistant"
    if not fisheye and not any(distortion):
        distortion = ()
    elif len(distortion) not in _COEFFICIENT_COUNTS.get(info.distortion_model, ()) or not np.all(
        np.isfinite(distortion)
    ):
        raise OcularError(
            f"CameraInfo.distortion_model {info.distortion_model!r} with d = {distortion[:14]} is "
            "not supported: rectify the images and set camera.rectified"
        )
    across, down = max(info.binning_x, 1), max(info.binning_y, 1)
    width, height = (
        (info.roi.width or info.width) // across,
        (info.roi.height or info.height) // down,
    )
    if not width or not height:
        raise OcularError("CameraInfo.width or CameraInfo.height is zero")
    cx, cy = (cx - info.roi.x_offset) / across, (cy - info.roi.y_offset) / down
    return Intrinsics(width, height, fx / across, fy / down, cx, cy, distortion, fisheye)


def build_camera_info(header: Any, camera: Intrinsics) -> Any:
    """The CameraInfo of an ideal pinhole camera."""
    k = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1.0]])
    matrices = np.zeros(5), k.ravel(), np.eye(3).ravel(), np.c_[k, np.zeros(3)].ravel()
    whole = build("sensor_msgs/msg/RegionOfInterest", 0, 0, 0, 0, False)
    return build(
        CAMERA_INFO, header, camera.height, camera.width, "plumb_bob", *matrices, 0, 0, whole
    )


def labels_from(message: Any) -> LabelTable:
    """The table in a LabelInfo, which holds until it is replaced, or in a String.

    Raises:
        OcularError: It holds no table, or is past the limits.
    """
    if message.__msgtype__ != LABEL_INFO:
        return label_table_from(message.data)
    if len(message.class_map) > MAX_LABELS:
        raise OcularError(f"LabelInfo.class_map is over the limit of {MAX_LABELS} ids")
    return LabelTable(None, {each.class_id: (each.class_name,) for each in message.class_map})


def label_table_from(text: str) -> LabelTable:
    """Read Isaac Sim's JSON: `{"2": {"class": "ice"}, "time_stamp": {"sec": 1, "nanosec": 0}}`."""
    try:
        if len(text) > MAX_LABEL_BYTES:
            raise ValueError(f"it is over the limit of {MAX_LABEL_BYTES} characters")
        entries = json.loads(text)
        time = entries.pop("time_stamp", None)
        if len(entries) > MAX_LABELS:
            raise ValueError(f"it is over the limit of {MAX_LABELS} ids")
        if not all(isinstance(entry, dict) for entry in entries.values()):
            raise ValueError("its entries are plain values, as in a table of instances")
        labels = {
            int(key): tuple(entry.get("class", "").split(",")) for key, entry in entries.items()
        }
        stamp = None if time is None else stamp_from(time["sec"], time["nanosec"])
    except (
        ValueError,
        TypeError,
        KeyError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise OcularError(
            f"String.data is no semantic label table ({error}): give the semantic labels a topic "
            "of their own and name it in topics.semantic_labels"
        ) from error
    return LabelTable(stamp, labels)
