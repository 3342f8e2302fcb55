"""Sensor readings as plain values: what bags, the node and the simulator all feed the stream.

Stamps are integer nanoseconds, since a float64 of epoch seconds cannot hold them exactly.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from ocular_ros.arrays import Array

SECOND = 1_000_000_000
LARGEST_VALUE = 1e9
"""No pose, speed or command is larger; anything that is would overflow a covariance."""


def blend(start: Sequence[float], end: Sequence[float], share: float) -> tuple[float, ...]:
    """The values a `share` of the way from `start` to `end`."""
    return tuple([a + share * (b - a) for a, b in zip(start, end, strict=True)])


def blend_rotations(
    start: Sequence[float], end: Sequence[float], share: float
) -> tuple[float, ...]:
    """Likewise for quaternions. q and -q are the same rotation, so it heads for the nearer."""
    alike = sum(a * b for a, b in zip(start, end, strict=True)) >= 0
    return blend(start, end if alike else [-part for part in end], share)


class Odometry(NamedTuple):
    """Pose of the base in `odom` (m; quaternion x, y, z, w) and its body-frame planar twist."""

    stamp: int
    position: tuple[float, float, float]
    orientation: tuple[float, float, float, float]
    twist: tuple[float, float, float]
    """vx, vy (m/s) and wz (rad/s)."""
    off_plane_twist: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """vz, wx and wy, which no model uses but a prediction passes on."""

    @property
    def planar_pose(self) -> tuple[float, float, float]:
        """x, y (m) and yaw (rad) in `odom`."""
        x, y, z, w = self.orientation
        yaw = math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)
        return self.position[0], self.position[1], yaw

    @property
    def up(self) -> tuple[float, float, float]:
        """The base's z axis in `odom`."""
        x, y, z, w = self.orientation
        scale = 2 / (x * x + y * y + z * z + w * w)
        return scale * (x * z + y * w), scale * (y * z - x * w), 1 - scale * (x * x + y * y)

    @property
    def is_finite(self) -> bool:
        """Whether every number is usable, and the quaternion is a rotation."""
        size = math.hypot(*self.position, *self.twist, *self.off_plane_twist)
        return size < LARGEST_VALUE and 0.5 < math.hypot(*self.orientation) < 2

    @classmethod
    def planar(
        cls, stamp: int, pose: tuple[float, float, float], twist: tuple[float, float, float]
    ) -> "Odometry":
        """Odometry of a level robot at `pose` = x, y, yaw."""
        x, y, yaw = pose
        return cls(stamp, (x, y, 0.0), (0.0, 0.0, math.sin(yaw / 2), math.cos(yaw / 2)), twist)


class DepthImage(NamedTuple):
    """Distance along the optical axis, viewed in place in any numeric type and byte order.

    Pixels that are zero, negative, not finite or beyond the map's range are ignored.
    """

    stamp: int
    pixels: Array
    """Height x width."""
    metres_per_unit: float = 1.0


class MaskImage(NamedTuple):
    """A semantic mask over the same field of view as the depth image, at any resolution."""

    stamp: int
    pixels: Array
    """Height x width integer ids, or height x width x channels of uint8 colour."""
    rgb_channels: tuple[int, int, int] = (0, 1, 2)
    """Where red, green and blue lie along the last axis of a colour mask."""


class ColourImage(NamedTuple):
    """A colour image that is decoded only if it is needed."""

    stamp: int
    checksum: int
    """Of its data, to tell a repeat."""
    read: Callable[[], Array]
    """Gives height x width x 3 uint8 in RGB order, or raises an OcularError."""


class LabelTable(NamedTuple):
    """The labels of each mask id, for the mask with this stamp (None: until replaced)."""

    stamp: int | None
    labels: Mapping[int, tuple[str, ...]]


class Intrinsics(NamedTuple):
    """The camera of an image `width` x `height`, after binning and region of interest (pixels)."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    """OpenCV's coefficients; empty for a rectified image."""
    fisheye: bool = False
