"""Feeds paired frames into the terrain map."""

import math

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.errors import OcularError
from ocular_ros.readings import SECOND, Intrinsics, Odometry
from ocular_ros.settings import Settings
from ocular_ros.status import Fault
from ocular_ros.stream.camera_watch import CameraWatch, View
from ocular_ros.stream.checks import check_frame
from ocular_ros.stream.faults import Faults
from ocular_ros.stream.frames import Frame
from ocular_ros.terrain.camera import PixelSampler
from ocular_ros.terrain.classes import FOREIGN, ClassLookup, obstacle_codes
from ocular_ros.terrain.map import GROUND_BAND, TerrainMap
from ocular_ros.terrain.mount import mount_matrix

_FRAME_FAULTS = ("depth unit", "mount")
_FIRST_FRAMES_CHECKED = 3
_METRES_BETWEEN_CHECKS = 0.5


class Mapper:
    """Holds the camera's geometry and the classes, and projects frames with them."""

    def __init__(self, settings: Settings, faults: Faults) -> None:
        self._settings = settings
        self._faults = faults
        self._blocked = obstacle_codes(settings.classes)
        self.watch = CameraWatch(faults)
        self.terrain = TerrainMap(settings)
        self.classes = ClassLookup(settings.classes)
        camera = settings.camera
        self.mount = mount_matrix(camera.xyz, camera.rpy) if camera.xyz else None
        self.intrinsics: Intrinsics | None = None
        self._sampler: PixelSampler | None = None
        self._checked_at: Odometry | None = None
        self._first_checks = _FIRST_FRAMES_CHECKED
        self.frames = 0
        self.last_frame: Frame | None = None
        self.census = np.zeros((2, 256), dtype=np.int64)
        """Points of each class code in the frames checked: on the ground, and above it."""

    def use_settings(self, settings: Settings) -> None:
        """Read the following masks by these classes, in which no class has changed its code."""
        self._settings, self._blocked = settings, obstacle_codes(settings.classes)
        self.terrain.blocked, self.classes = self._blocked, ClassLookup(settings.classes)
        self._first_checks = _FIRST_FRAMES_CHECKED

    def set_intrinsics(self, intrinsics: Intrinsics) -> None:
        """Use this camera for the following frames."""
        if self._settings.camera.square_pixels:
            intrinsics = intrinsics._replace(fy=intrinsics.fx)
        if intrinsics != self.intrinsics:
            self.intrinsics, self._sampler = intrinsics, None

    def set_mount(self, mount: Floats | None) -> None:
        """Use this transform (4 x 4, optical to base frame) for the following frames."""
        if mount is None or self.mount is None or not np.array_equal(mount, self.mount):
            self.mount, self._sampler = mount, None

    def project(self, frame: Frame, pose: Odometry) -> bool:
        """Add `frame`, taken at `pose`, to the map. Returns whether it showed any ground."""
        if self.intrinsics is None or self.mount is None:
            return False
        shape = frame.depth.pixels.shape
        try:
            if self._sampler is None or self._sampler.shape != shape:
                self._sampler = PixelSampler(self.intrinsics, self.mount, shape, self._settings.map)
                self._first_checks = _FIRST_FRAMES_CHECKED
            values = self._sampler.mask_values(frame.mask, self._settings.camera.mask_fit)
        except OcularError as error:
            self._faults.report("image size", str(error))
            return False
        self._faults.report("image size", None, certain=True)
        if frame.table:
            self.classes.use_table(frame.table)
        sampler = self._sampler
        depths = sampler.depths(frame.depth)
        codes = self.classes.codes(values, frame.mask.rgb_channels)
        self.frames += 1
        self.last_frame = frame
        if self._check_is_due(pose):
            self._checked_at = pose
            check_frame(self._faults, depths, codes, sampler, self._blocked)
            near = (depths > 0) & (depths < self._settings.map.range)
            raised = sampler.origin[2] + depths[near] * sampler.rays[2, near] > GROUND_BAND
            self.census += np.bincount(codes[near] + 256 * raised, minlength=512).reshape(2, 256)
            self.classes.note_foreign(values[codes == FOREIGN], frame.mask.rgb_channels)
            self._first_checks -= bool(near.any())
        outdated = self.watch.is_outdated(View(frame, depths, codes, sampler), pose)
        if outdated or any(fault in self._faults.active for fault in _FRAME_FAULTS):
            return False
        return self.terrain.add_frame(frame.depth, depths, codes, sampler, pose)

    def _check_is_due(self, pose: Odometry) -> bool:
        """A new camera is checked at once, and after that only from a new place.

        A robot parked in front of a ramp would otherwise prove its own mount wrong.
        """
        if self._first_checks > 0 or self._checked_at is None:
            return True
        moved = math.dist(pose.position, self._checked_at.position) >= _METRES_BETWEEN_CHECKS
        waited = abs(pose.stamp - self._checked_at.stamp) >= SECOND
        return waited and (moved or Fault.UNUSABLE_INPUT in self._faults.kinds)
