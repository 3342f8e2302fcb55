"""Feeds paired frames into the terrain map."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.errors import OcularError
from ocular_ros.readings import SECOND, ColourImage, DepthImage, Intrinsics, MaskImage, Odometry
from ocular_ros.settings import Settings
from ocular_ros.status import Fault
from ocular_ros.stream.camera_watch import CameraWatch, View
from ocular_ros.stream.checks import check_frame
from ocular_ros.stream.colour import ColourMapper
from ocular_ros.stream.faults import Faults
from ocular_ros.stream.frames import Frame
from ocular_ros.stream.ground_watch import NEXT_PLACE, GroundWatch
from ocular_ros.stream.lag_watch import LagWatch
from ocular_ros.stream.odometry import OdometryHistory
from ocular_ros.terrain.camera import PixelSampler
from ocular_ros.terrain.classes import FOREIGN, ClassLookup, obstacle_codes
from ocular_ros.terrain.looks import UNFAMILIAR
from ocular_ros.terrain.map import GROUND_BAND, TerrainMap
from ocular_ros.terrain.mount import mount_matrix

_FRAME_FAULTS = ("depth unit", "depth range", "mount")
_FIRST_FRAMES_CHECKED = 3
"""As many as it takes to raise a fault."""
_METRES_BETWEEN_CHECKS = 0.5


class MovingMount(NamedTuple):
    """A camera on a joint."""

    at: Callable[[int], Floats | None]
    """Its mount at a stamp, if that is known."""
    newest_stamp: Callable[[], int]


class Mapper:
    """Holds the camera's geometry and the classes, and projects frames with them."""

    def __init__(self, settings: Settings, faults: Faults, poses: OdometryHistory) -> None:
        self._settings = settings
        self._faults, self._poses = faults, poses
        self._blocked = obstacle_codes(settings.classes)
        self.watch = CameraWatch(faults)
        self.ground = GroundWatch(faults, settings.camera.depth_is_range)
        self.lag_watch = LagWatch(faults, settings.camera.mask_delay)
        self.on_view: Callable[[View, Odometry], object] = lambda *_: None
        """Called with each frame that is projected, and its pose."""
        self.terrain = TerrainMap(settings)
        self.colour = ColourMapper(self.terrain, faults)
        self.classes = ClassLookup(settings.classes)
        camera = settings.camera
        self.mount = mount_matrix(camera.xyz, camera.rpy) if camera.xyz else None
        self.moving_mount: MovingMount | None = None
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
            self._first_checks = _FIRST_FRAMES_CHECKED

    def set_mount(self, mount: Floats | None) -> None:
        """Use this transform (4 x 4, optical to base frame) for the following frames."""
        self.moving_mount = None
        if mount is None or self.mount is None or not np.array_equal(mount, self.mount):
            self.mount, self._sampler = mount, None
            self.ground = GroundWatch(self._faults, self._settings.camera.depth_is_range)
            self._first_checks = _FIRST_FRAMES_CHECKED

    def project(self, frame: Frame, pose: Odometry) -> bool:
        """Add `frame`, taken at `pose`, to the map. Returns whether it showed any ground."""
        image = frame.mask
        try:
            if not (sampler := self._sampler_for(frame.depth)):
                return False
            if isinstance(image, MaskImage):
                values = sampler.mask_values(image, self._settings.camera.mask_fit)
        except OcularError as error:
            self._faults.report("image size", str(error))
            return False
        self._faults.report("image size", None, certain=True)
        if frame.table:
            self.classes.use_table(frame.table)
        as_given = frame
        if self._settings.camera.depth_is_range:
            frame = frame._replace(depth=sampler.from_range(frame.depth))
        depths = sampler.depths(frame.depth)
        if isinstance(image, MaskImage):
            codes = self.classes.codes(values, image.rgb_channels)
        else:
            codes = np.full(len(depths), UNFAMILIAR, dtype=np.uint8)
        if self._check_is_due(pose):
            self._checked_at = pose
            ground = check_frame(self._faults, depths, codes, sampler, self._blocked)
            if ground is not None:
                self.ground.look(ground, sampler, pose)
            if self.ground.base_height != sampler.base_height:
                return self.project(as_given, pose)  # It was sampled for another height.
            near = (depths > 0) & (depths < self._settings.map.range)
            raised = sampler.origin[2] + depths[near] * sampler.rays[2, near] > GROUND_BAND
            self.census += np.bincount(codes[near] + 256 * raised, minlength=512).reshape(2, 256)
            if isinstance(image, MaskImage):
                self.classes.note_foreign(values[codes == FOREIGN], image.rgb_channels)
            self._first_checks -= bool(near.any())
        self.frames += 1
        self.last_frame = frame
        view = View(frame, depths, codes, sampler)
        outdated = self.watch.is_outdated(view, pose)
        if outdated or any(fault in self._faults.active for fault in _FRAME_FAULTS):
            return False
        self.on_view(view, pose)
        showed_ground = self.terrain.add_frame(frame.depth, depths, codes, sampler, pose)
        if isinstance(image, ColourImage):
            self.colour.add(image, depths, sampler, pose)
        else:
            self.lag_watch.look(view, pose, self._poses)
        return showed_ground

    def restart(self, pose: Odometry) -> None:
        """Forget the map, since odometry has jumped to `pose`."""
        self.terrain.clear()
        self.watch.restart(pose)
        self.colour.restart()

    def _sampler_for(self, depth: DepthImage) -> PixelSampler | None:
        """The camera as it was when it took this image, if that is known."""
        sampler, shape, height = self._sampler, depth.pixels.shape, self.ground.base_height
        if self.moving_mount:
            before, self.mount = self.mount, self.moving_mount.at(depth.stamp)
            if (
                sampler
                and self.mount is not None
                and (before is None or (self.mount != before).any())
            ):
                sampler.move(self.mount)
                sampler = sampler if sampler.suits(self.mount) else None
        if self.intrinsics is None or self.mount is None:
            return None
        if sampler and sampler.shape != shape:
            sampler, self._first_checks = None, _FIRST_FRAMES_CHECKED
        if sampler is None or sampler.base_height != height:
            self._sampler = PixelSampler(
                self.intrinsics, self.mount, shape, self._settings.map, height
            )
        return self._sampler

    def _check_is_due(self, pose: Odometry) -> bool:
        """A new camera is checked at once, and after that only from a new place.

        A robot parked in front of a ramp would otherwise prove its own mount wrong.
        """
        if self._first_checks > 0 or self._checked_at is None:
            return True
        distance = math.dist(pose.position, self._checked_at.position)
        if distance >= NEXT_PLACE and self.ground.has_doubt:
            return True
        moved = distance >= _METRES_BETWEEN_CHECKS
        waited = abs(pose.stamp - self._checked_at.stamp) >= SECOND
        return waited and (moved or Fault.UNUSABLE_INPUT in self._faults.kinds)
