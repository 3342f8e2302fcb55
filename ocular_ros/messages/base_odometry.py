"""Any sensor's odometry, as that of the base in a level world."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ocular_ros.arrays import Floats
from ocular_ros.errors import OcularError
from ocular_ros.messages.motion import frames_of, odometry_from
from ocular_ros.messages.transforms import Transforms
from ocular_ros.readings import SECOND, Odometry
from ocular_ros.settings.robot import OdometrySettings
from ocular_ros.terrain.mount import Quaternion, pose_matrix, quaternion_product, rotation_matrix

LEVEL = "_level"
"""Ends the name of a fixed frame once it has been turned upright."""
_BASE_NAMES = ("base_link", "base_footprint")
_UPRIGHT = math.cos(math.radians(1))
_SEARCHED_FOR = 10 * SECOND
"""After so long with no way to a base frame on /tf, the odometry's own is taken for it."""
_AXES = np.r_[np.eye(3)[::-1], -np.eye(3)]


class BaseOdometry:
    """Give `add_transforms` /tf_static, and /tf while it `wants_tf`."""

    def __init__(self, settings: OdometrySettings) -> None:
        self._settings, self.transforms = settings, Transforms()
        self.given_frames = self.frames = ("odom", "base_link")
        """The fixed frame and the moving one: of the messages, and of what `read` returns."""
        self.sensor: Floats | None = None
        """4 x 4, from the messages' child frame to the base frame; None if they are one."""
        self.level: Quaternion | None = None
        """From the messages' fixed frame to the level one; None if they are one."""
        self.revision = 0
        """Counts the changes of these two, across which poses cannot be compared."""
        self._to_base: Quaternion = (0.0, 0.0, 0.0, 1.0)
        self._is_related = self._is_levelled = self._is_searching = False
        self._first_stamp: int | None = None
        self._told: str | None = None

    @property
    def wants_tf(self) -> bool:
        """Whether /tf may yet tell where the base is."""
        return self._is_searching and not self._is_related

    def read(self, message: Any) -> Odometry:
        """The base's pose and twist, from a nav_msgs/Odometry.

        Raises:
            OcularError: Its stamp is out of range, or `odometry.base_frame` cannot be reached.
        """
        reading, frames = odometry_from(message), frames_of(message)
        if frames != self.given_frames or self._first_stamp is None:
            self.given_frames, self._first_stamp = frames, reading.stamp
            self._relate()
        if not self._is_related:
            named = self._settings.base_frame
            self._is_searching = bool(named) or reading.stamp - self._first_stamp < _SEARCHED_FOR
            if named:
                raise OcularError(
                    f"TF does not relate Odometry.child_frame_id {frames[1]!r} to "
                    f"odometry.base_frame {named!r}: publish it, or set odometry.xyz and "
                    "odometry.rpy"
                )
        if not reading.is_finite:
            return reading
        if self.sensor is not None:
            reading = _at_base(reading, self.sensor, self._to_base)
        if not self._is_levelled:
            self._choose_level(np.array(reading.up))
        if self.level:
            reading = reading._replace(
                position=_turned(self.level, reading.position),
                orientation=quaternion_product(self.level, reading.orientation),
            )
        return reading

    def add_transforms(self, message: Any, moving: bool) -> bool:
        """Take in a TFMessage, from /tf if `moving`. Returns whether frames may relate anew.

        Raises:
            OcularError: As `Transforms.add`.
        """
        is_news = True
        try:
            is_news = self.transforms.add(message, moving) or not moving
        finally:
            if is_news:
                self._relate()
        return is_news

    def _relate(self) -> None:
        base, sensor = self._find_base()
        self._is_related = sensor is not None
        if sensor is not None and np.allclose(sensor, np.eye(4), atol=1e-6):
            sensor = None
        before, self.sensor = self.sensor, sensor
        if (sensor is None) != (before is None) or (
            sensor is not None and before is not None and not np.allclose(sensor, before, atol=1e-3)
        ):
            self.revision += 1
            self._is_levelled = False
        if sensor is not None:
            self._to_base = _quaternion(Rotation.from_matrix(sensor[:3, :3].T))
        self.frames = (self.given_frames[0] + LEVEL * bool(self.level), base)

    def follow(self, fixed_frame: str) -> None:
        """Level the world as another node does, which publishes in `fixed_frame`."""
        if fixed_frame != self._told:
            self._told, self._is_levelled = fixed_frame, False

    def likely_up(self, seen: Floats) -> Floats:
        """Up in the messages' fixed frame, given that the base's z axis was `seen` there.

        A world is upright, or lies as the sensor did at its start, or has another axis up.
        """
        choices = _AXES if self.sensor is None else np.r_[_AXES, self.sensor[2:3, :3]]
        if self._told == self.given_frames[0]:
            choices = choices[:1]
        elif self._told == self.given_frames[0] + LEVEL:
            choices = choices[choices[:, 2] < _UPRIGHT]
        return np.asarray(choices[np.argmax(choices @ seen)])

    def _find_base(self) -> tuple[str, Floats | None]:
        settings, (fixed, child) = self._settings, self.given_frames
        if settings.xyz:
            return settings.base_frame or _BASE_NAMES[0], pose_matrix(settings.xyz, settings.rpy)
        if settings.base_frame:
            bases = [settings.base_frame]
        elif child.endswith(_BASE_NAMES):
            bases = [child]
        else:
            frames = sorted(self.transforms.frames)
            bases = [
                frame
                for name in _BASE_NAMES
                for frame in frames
                if re.fullmatch(f"(.*/)?{name}", frame)
            ]
        for base in bases:
            # Through the world, the way from one to the other is no part of the robot.
            if not self.transforms.passes(base, child, fixed):
                sensor = self.transforms.between(base, child)
                if sensor is not None:
                    return base, sensor
        return child, None

    def _choose_level(self, seen: Floats) -> None:
        up = np.array(self._settings.up) if self._settings.up else self.likely_up(seen)
        up /= np.linalg.norm(up)
        level = None
        if up[2] < _UPRIGHT:
            axis = np.array([up[1], -up[0], 0.0]) if up[2] > -_UPRIGHT else np.eye(3)[0]
            angle = math.acos(max(up[2], -1.0))
            level = _quaternion(Rotation.from_rotvec(angle * axis / np.linalg.norm(axis)))
        self.revision += level != self.level
        self.level, self._is_levelled = level, True
        self.frames = (self.given_frames[0] + LEVEL * bool(level), self.frames[1])


def _at_base(reading: Odometry, sensor: Floats, to_base: Quaternion) -> Odometry:
    (vx, vy, wz), (vz, wx, wy) = reading.twist, reading.off_plane_twist
    (vx, vy, vz), (wx, wy, wz) = (
        np.array([[vx, vy, vz], [wx, wy, wz]]) @ sensor[:3, :3].T
    ).tolist()
    x, y, z = arm = sensor[:3, 3].tolist()
    orientation = quaternion_product(reading.orientation, to_base)
    (px, py, pz), (ax, ay, az) = reading.position, _turned(orientation, arm)
    return Odometry(
        reading.stamp,
        (px - ax, py - ay, pz - az),
        orientation,
        (vx - wy * z + wz * y, vy - wz * x + wx * z, wz),
        (vz - wx * y + wy * x, wx, wy),
    )


def _quaternion(rotation: Rotation) -> Quaternion:
    x, y, z, w = rotation.as_quat().tolist()
    return x, y, z, w


def _turned(turn: Quaternion, vector: Sequence[float]) -> tuple[float, float, float]:
    x, y, z = (rotation_matrix(turn) @ vector).tolist()
    return x, y, z
