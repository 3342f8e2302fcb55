"""CameraInfo, label tables and the static transforms that hold the camera's mount."""

import json
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.errors import OcularError
from ocular_ros.messages.cdr import CAMERA_INFO, TF, build, stamp_from
from ocular_ros.readings import LARGEST_VALUE, Intrinsics, LabelTable
from ocular_ros.terrain.mount import rotation_matrix

MAX_LABEL_BYTES = 1 << 20
MAX_LABELS = 4096
_MAX_FRAMES = 4096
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


def build_transform(
    header: Any, child: str, xyz: Sequence[float], quaternion: Sequence[float]
) -> Any:
    """A TFMessage of one transform."""
    shift, turn = (
        build("geometry_msgs/msg/Vector3", *xyz),
        build("geometry_msgs/msg/Quaternion", *quaternion),
    )
    transform = build("geometry_msgs/msg/Transform", shift, turn)
    return build(TF, [build("geometry_msgs/msg/TransformStamped", header, child, transform)])


def label_table_from(text: str) -> LabelTable:
    """Read Isaac Sim's JSON: `{"2": {"class": "ice"}, "time_stamp": {"sec": 1, "nanosec": 0}}`.

    Raises:
        OcularError: It is not such a table, or is past the limits.
    """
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


class StaticTransforms:
    """The tree of fixed transforms published on /tf_static."""

    def __init__(self) -> None:
        self._parent_of: dict[str, tuple[str, Floats]] = {}

    def add(self, message: Any) -> None:
        """Take in a TFMessage.

        Raises:
            OcularError: A transform is not a finite rigid motion.
        """
        for stamped in message.transforms:
            shift, turn = stamped.transform.translation, stamped.transform.rotation
            xyz, quaternion = (shift.x, shift.y, shift.z), (turn.x, turn.y, turn.z, turn.w)
            if not (math.hypot(*xyz) < LARGEST_VALUE and 0.5 < math.hypot(*quaternion) < 2):
                raise OcularError(f"TFMessage has no valid transform to {stamped.child_frame_id!r}")
            if len(self._parent_of) >= _MAX_FRAMES:
                raise OcularError(
                    f"TFMessage takes the tree past the limit of {_MAX_FRAMES} frames"
                )
            matrix = np.eye(4)
            matrix[:3, :3], matrix[:3, 3] = rotation_matrix(quaternion), xyz
            parent = stamped.header.frame_id.lstrip("/")
            self._parent_of[stamped.child_frame_id.lstrip("/")] = (parent, matrix)

    def between(self, target: str, source: str) -> Floats | None:
        """The 4 x 4 transform from `source` to `target`, or None if they are not connected."""
        (target_root, from_target), (source_root, from_source) = map(
            self._to_root, (target, source)
        )
        return np.linalg.solve(from_target, from_source) if target_root == source_root else None

    def same_viewpoint(self, first: str, second: str) -> bool:
        """Whether two frames are one camera. Gazebo names its optical and its plain frame."""
        if (offset := self.between(first, second)) is not None:
            return bool(np.linalg.norm(offset[:3, 3]) < 0.005)
        stems = {re.sub(r"optical|frame|link|[\W_]", "", name.lower()) for name in (first, second)}
        return not first or not second or len(stems) == 1

    def _to_root(self, frame: str) -> tuple[str, Floats]:
        frame, matrix = frame.lstrip("/"), np.eye(4)
        for _ in self._parent_of:  # Bounded, in case the transforms form a loop.
            if frame not in self._parent_of:
                break
            frame, step = self._parent_of[frame]
            matrix = step @ matrix
        return frame, matrix
