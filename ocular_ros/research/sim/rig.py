"""The simulated robot's frames and cameras, apart from any renderer."""

import math
from typing import NamedTuple

from ocular_ros.arrays import Floats
from ocular_ros.readings import Intrinsics
from ocular_ros.terrain.mount import mount_matrix

ODOM_FRAME, BASE_FRAME, CAMERA_FRAME = "odom", "base_link", "sim_camera"
FAR_CLIP = 40.0
"""Metres."""


class CameraRig(NamedTuple):
    """A pinhole camera above the robot's centre line, with square pixels."""

    width: int
    height: int
    field_of_view: float
    """Horizontal (rad)."""
    xyz: tuple[float, float, float]
    pitch: float
    cone: float = 0.0
    """If positive, a top-down sensor that shows the ground within this half-angle ahead (rad)."""

    @property
    def intrinsics(self) -> Intrinsics:
        """As Isaac Sim reports them."""
        focal = self.width / 2 / math.tan(self.field_of_view / 2)
        return Intrinsics(self.width, self.height, focal, focal, self.width / 2, self.height / 2)

    @property
    def mount(self) -> Floats:
        """From the optical to the base frame."""
        return mount_matrix(self.xyz, (0.0, self.pitch, 0.0))


FORWARD_CAMERA = CameraRig(160, 120, math.radians(100), (0.0, 0.0, 0.9), 0.6)
CONIC_SENSOR = CameraRig(144, 144, math.radians(62), (2.6, 0.0, 5.0), math.pi / 2, math.radians(60))
