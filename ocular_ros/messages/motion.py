"""Odometry, commands, poses and paths."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.errors import OcularError
from ocular_ros.messages import cdr
from ocular_ros.motion.presets import Dynamics
from ocular_ros.readings import SECOND, Odometry

ODOMETRY_NUMBERS = 7 + 36 + 6 + 36
"""The float64 values that end an Odometry: pose, covariance, twist, covariance."""
_POSE_AND_TWIST = struct.Struct("=7d288x6d288x")


class OdometryReader:
    """Reads serialised Odometry several times faster than building the message's nested objects.

    Between messages of one source only the stamp and the numbers at the end change.
    """

    def __init__(self) -> None:
        self.frames = ("odom", "base_link")
        """header.frame_id and child_frame_id of the last message."""
        self._layout: tuple[bytes, bytes] | None = None

    def read(self, raw: bytes | memoryview) -> Odometry:
        """The pose and twist.

        Raises:
            OcularError: The bytes are not an Odometry.
        """
        if self._layout != (raw[:4], raw[12 : -8 * ODOMETRY_NUMBERS]):
            message = cdr.decode(raw, cdr.ODOMETRY)
            self.frames = (message.header.frame_id or "odom", message.child_frame_id or "base_link")
            # Written again, so that neither byte order nor trailing bytes matter below.
            raw = cdr.encode(message)
            self._layout = (raw[:4], raw[12 : -8 * ODOMETRY_NUMBERS])
        seconds, nanoseconds = cdr.STAMP.unpack_from(raw, 4)
        x, y, z, qx, qy, qz, qw, vx, vy, vz, wx, wy, wz = _POSE_AND_TWIST.unpack(
            raw[-8 * ODOMETRY_NUMBERS :]
        )
        return Odometry(
            seconds * SECOND + nanoseconds, (x, y, z), (qx, qy, qz, qw), (vx, vy, wz), (vz, wx, wy)
        )


def goals_from(message: Any, frame: str) -> list[tuple[float, float]]:
    """The positions in a PoseStamped or a Path.

    Raises:
        OcularError: They are in another frame than the odometry's `frame`.
    """
    poses = getattr(message, "poses", [message])
    for given in {each.header.frame_id.lstrip("/") for each in (message, *poses)}:
        if given not in ("", frame.lstrip("/")):
            raise OcularError(
                f"the goal's header.frame_id is {given!r} but must be {frame!r}, as in the "
                "odometry (in RViz, set the Fixed Frame)"
            )
    return [(each.pose.position.x, each.pose.position.y) for each in poses]


def action_from(message: Any, dynamics: Dynamics) -> Floats:
    """The action (m) in a Twist or Accel, stamped or not."""
    command = getattr(message, dynamics.command, message)
    paths = (field.split(".") for field in dynamics.action)
    return np.array([getattr(getattr(command, part), axis) for part, axis in paths])


def build_command(action: Floats, dynamics: Dynamics, header: Any | None = None) -> Any:
    """The command message of `action`; stamped if there is a `header`."""
    values = dict(zip(dynamics.action, action.tolist(), strict=True))
    linear, angular = (
        build_vector([values.get(f"{part}.{axis}", 0.0) for axis in "xyz"])
        for part in ("linear", "angular")
    )
    typename = f"geometry_msgs/msg/{dynamics.command.title()}"
    command = cdr.build(typename, linear, angular)
    return command if header is None else cdr.build(f"{typename}Stamped", header, command)


def build_vector(xyz: Sequence[float]) -> Any:
    """A Vector3."""
    return cdr.build("geometry_msgs/msg/Vector3", *xyz)


def build_pose(reading: Odometry) -> Any:
    """The Pose of a reading."""
    return cdr.build(
        "geometry_msgs/msg/Pose",
        cdr.build("geometry_msgs/msg/Point", *reading.position),
        cdr.build("geometry_msgs/msg/Quaternion", *reading.orientation),
    )


def build_odometry(reading: Odometry, frame: str, child_frame: str) -> Any:
    """A nav_msgs/Odometry with zero covariances."""
    vx, vy, wz = reading.twist
    twist = cdr.build(
        "geometry_msgs/msg/Twist", build_vector((vx, vy, 0)), build_vector((0, 0, wz))
    )
    return cdr.build(
        cdr.ODOMETRY,
        cdr.build_header(reading.stamp, frame),
        child_frame,
        cdr.build("geometry_msgs/msg/PoseWithCovariance", build_pose(reading), np.zeros(36)),
        cdr.build("geometry_msgs/msg/TwistWithCovariance", twist, np.zeros(36)),
    )


def build_path(stamp: int, frame: str, poses: Floats) -> Any:
    """A nav_msgs/Path through `poses` (N x 3: x, y, yaw)."""
    header = cdr.build_header(stamp, frame)
    readings = (Odometry.planar(stamp, tuple(pose), (0, 0, 0)) for pose in poses.tolist())
    stamped = [cdr.build(cdr.POSE_STAMPED, header, build_pose(each)) for each in readings]
    return cdr.build(cdr.PATH, header, stamped)
