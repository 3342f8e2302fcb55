"""Odometry, commands, poses and paths."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.messages import cdr
from ocular_ros.motion.presets import Dynamics
from ocular_ros.readings import Odometry


def odometry_from(message: Any) -> Odometry:
    """The pose and twist in a nav_msgs/Odometry."""
    at, turn = message.pose.pose.position, message.pose.pose.orientation
    linear, angular = message.twist.twist.linear, message.twist.twist.angular
    return Odometry(
        cdr.stamp_of(message),
        (at.x, at.y, at.z),
        (turn.x, turn.y, turn.z, turn.w),
        (linear.x, linear.y, angular.z),
        (linear.z, angular.x, angular.y),
    )


def frames_of(odometry: Any) -> tuple[str, str]:
    """The fixed frame and the base's frame of a nav_msgs/Odometry."""
    return odometry.header.frame_id or "odom", odometry.child_frame_id or "base_link"


def action_from(message: Any, dynamics: Dynamics) -> Floats:
    """The action (m) in a Twist, Accel or AckermannDrive, stamped or not."""
    command = getattr(message, dynamics.command, message)
    return np.array([attrgetter(field)(command) for field in dynamics.action])


def build_command(action: Floats, dynamics: Dynamics, header: Any | None = None) -> Any:
    """The command message of `action`; stamped if there is a `header`."""
    values = dict(zip(dynamics.action, action.tolist(), strict=True))
    plain, stamped = cdr.INPUT_TYPES[dynamics.command_input]
    if dynamics.steers:
        command = cdr.build(plain, values["steering_angle"], 0.0, values["speed"], 0.0, 0.0)
    else:
        linear, angular = (
            build_vector([values.get(f"{part}.{axis}", 0.0) for axis in "xyz"])
            for part in ("linear", "angular")
        )
        command = cdr.build(plain, linear, angular)
    return command if header is None else cdr.build(stamped, header, command)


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


def build_odometry(
    reading: Odometry, frame: str, child_frame: str, covariance: Floats | None = None
) -> Any:
    """A nav_msgs/Odometry; `covariance` (12 x 12, or zero) is of the pose and then the twist."""
    (vx, vy, wz), (vz, wx, wy) = reading.twist, reading.off_plane_twist
    twist = cdr.build(
        "geometry_msgs/msg/Twist", build_vector((vx, vy, vz)), build_vector((wx, wy, wz))
    )
    covariance = np.zeros((12, 12)) if covariance is None else covariance
    of_pose, of_twist = covariance[:6, :6].ravel(), covariance[6:, 6:].ravel()
    return cdr.build(
        cdr.ODOMETRY,
        cdr.build_header(reading.stamp, frame),
        child_frame,
        cdr.build("geometry_msgs/msg/PoseWithCovariance", build_pose(reading), of_pose),
        cdr.build("geometry_msgs/msg/TwistWithCovariance", twist, of_twist),
    )


def build_path(stamp: int, frame: str, poses: Floats) -> Any:
    """A nav_msgs/Path through `poses` (N x 3: x, y, yaw)."""
    header = cdr.build_header(stamp, frame)
    readings = (Odometry.planar(stamp, tuple(pose), (0, 0, 0)) for pose in poses.tolist())
    stamped = [cdr.build(cdr.POSE_STAMPED, header, build_pose(each)) for each in readings]
    return cdr.build(cdr.PATH, header, stamped)
