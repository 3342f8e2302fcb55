"""TF messages, and the tree of frames that they describe."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.errors import OcularError
from ocular_ros.messages.cdr import TF, build
from ocular_ros.readings import LARGEST_VALUE
from ocular_ros.terrain.mount import rotation_matrix

_MAX_FRAMES = 4096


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


class Transforms:
    """The tree of frames, with the newest transform to each."""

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

    def is_under(self, frame: str, ancestor: str) -> bool:
        """Whether `frame` is `ancestor`, or hangs from it."""
        return ancestor.lstrip("/") in self._lineage(frame)

    def same_viewpoint(self, first: str, second: str) -> bool:
        """Whether two frames are one camera. Gazebo names its optical and its plain frame."""
        if (offset := self.between(first, second)) is not None:
            return bool(np.linalg.norm(offset[:3, 3]) < 0.005)
        stems = {re.sub(r"optical|frame|link|[\W_]", "", name.lower()) for name in (first, second)}
        return not first or not second or len(stems) == 1

    def _lineage(self, frame: str) -> list[str]:
        """`frame`, its parent, and so on to the root."""
        frames = [frame.lstrip("/")]
        for _ in self._parent_of:  # Bounded, in case the transforms form a loop.
            if frames[-1] not in self._parent_of:
                break
            frames.append(self._parent_of[frames[-1]][0])
        return frames

    def _to_root(self, frame: str) -> tuple[str, Floats]:
        *children, root = self._lineage(frame)
        matrix = np.eye(4)
        for child in children:
            matrix = self._parent_of[child][1] @ matrix
        return root, matrix
