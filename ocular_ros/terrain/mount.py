"""Where the camera sits. Isaac Sim's interpreter imports this, so it needs only NumPy."""

import math
from collections.abc import Sequence

import numpy as np

from ocular_ros.arrays import Floats

Quaternion = tuple[float, float, float, float]
"""x, y, z, w."""

FORWARD_FROM_OPTICAL = np.array([[0.0, 0.0, 1.0], [-1.0, 0.0, 0.0], [0.0, -1.0, 0.0]])
"""Turns optical axes (z forward, x right, y down) into x forward, y left, z up."""


def rotation_matrix(quaternion: Sequence[float]) -> Floats:
    """The 3 x 3 matrix of a quaternion x, y, z, w, which need not have unit length."""
    x, y, z, w = quaternion
    s = 2 / (x * x + y * y + z * z + w * w)
    return np.array(
        [
            [1 - s * (y * y + z * z), s * (x * y - z * w), s * (x * z + y * w)],
            [s * (x * y + z * w), 1 - s * (x * x + z * z), s * (y * z - x * w)],
            [s * (x * z - y * w), s * (y * z + x * w), 1 - s * (x * x + y * y)],
        ]
    )


def quaternion_product(first: Quaternion, second: Quaternion) -> Quaternion:
    """The rotation by `second` and then by `first`; SciPy's is slow for a single one."""
    (a, b, c, d), (x, y, z, w) = first, second
    return (
        d * x + a * w + b * z - c * y,
        d * y - a * z + b * w + c * x,
        d * z + a * y - b * x + c * w,
        d * w - a * x - b * y - c * z,
    )


def pose_matrix(xyz: Sequence[float], rpy: Sequence[float]) -> Floats:
    """The 4 x 4 transform from a frame at this pose to its parent."""
    pose = np.eye(4)
    pose[:3, 3] = xyz
    for axis, angle in enumerate(rpy):
        quaternion = [0.0, 0.0, 0.0, math.cos(angle / 2)]
        quaternion[axis] = math.sin(angle / 2)
        pose[:3, :3] = rotation_matrix(quaternion) @ pose[:3, :3]
    return pose


def mount_matrix(xyz: Sequence[float], rpy: Sequence[float]) -> Floats:
    """The 4 x 4 transform from the optical to the base frame, for an x-forward camera pose."""
    mount = pose_matrix(xyz, rpy)
    mount[:3, :3] = mount[:3, :3] @ FORWARD_FROM_OPTICAL
    return mount
