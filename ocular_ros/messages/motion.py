"""Odometry, commands, poses and paths."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.dynamics import Dynamics
from ocular_ros.messages import cdr
from ocular_ros.readings import Odometry


def odometry_from(message: Any) -> Odometry:
    """The pose and planar twist of a nav_msgs/Odometry."""
    twist = message.twist.twist
    planar_twist = (twist.linear.x, twist.linear.y, twist.angular.z)
    return pose_from(message.pose.pose, cdr.stamp_of(message), planar_twist)


def pose_from(pose: Any, stamp: int = 0, twist: tuple[float, float, float] = (0, 0, 0)) -> Odometry:
    """A geometry_msgs/Pose as a reading."""
    at, turn = pose.position, pose.orientation
    return Odometry(stamp, (at.x, at.y, at.z), (turn.x, turn.y, turn.z, turn.w), twist)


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
    twist = cdr.build("geometry_msgs/msg/Twist", build_vector((vx, vy, 0)), build_vector((0, 0, wz)))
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
