"""Judges the camera by the ground that it shows, and measures the base's height above it.

A slope ahead and a tilted camera look alike from one place. But ground changes along the way, and
the robot tilts with it, while a wrong mount shows the same error everywhere.
"""

import math
from collections import deque
from statistics import median
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.readings import Odometry
from ocular_ros.stream.faults import Faults
from ocular_ros.terrain.camera import PixelSampler
from ocular_ros.terrain.map import GROUND_BAND
from ocular_ros.terrain.obstacles import STEEPEST_GROUND

_MOST_TILT, _LEVEL, _SAME_TILT = (math.tan(math.radians(each)) for each in (6, 1, 0.8))
"""Tilted by more than the most, flat ground 3 m ahead leaves the map's band for ground."""
_HIGHEST_GROUND, _DEEPEST_GROUND = 0.4, -5.0
"""Metres in the base frame, which may be on a mast but never far under the ground."""
_UPRIGHT = math.tan(math.radians(82))
_THIN, _ROUGH = 0.005, 0.05
"""A plane's variance across it, over that along its narrower way."""
_FEWEST_POINTS = 20
_HEIGHT_STEP = 0.1
NEXT_PLACE, _FAR_APART = 0.3, 1.0
"""Metres between the places of sightings: of the last few, and of those kept for longer."""
_FEW, _ENOUGH, _MANY = 4, 9, 15
"""Sightings: the last metre's, the fewest whose median counts, and the most that it is taken of."""
_BENT, _STRAIGHT = 0.4, 0.7
"""Ratios of two readings' squared errors from a plane. Noise makes them alike, and a fault stops
the robot, so calling the ground bent takes the clearer one."""


class _Sighting(NamedTuple):
    slope: complex
    """Of the ground in the base frame: its rise ahead + its rise to the left j."""
    height: float
    """Of the ground under the robot, in the base frame (m)."""
    pose: Odometry

    @property
    def is_off(self) -> bool:
        return abs(self.slope) > _MOST_TILT or self.height > GROUND_BAND


class GroundWatch:
    """Reports the checks `mount` and `depth range` to `faults`."""

    def __init__(self, faults: Faults, depth_is_range: bool) -> None:
        self._faults, self._depth_is_range = faults, depth_is_range
        self._few: deque[_Sighting] = deque(maxlen=_FEW)
        self._many: deque[_Sighting] = deque(maxlen=_MANY)
        self._looks, self._is_straight, self._is_proven = 0, False, False
        self.base_height = 0.0
        """Of the base frame above the ground (m), in steps of no less than 0.1 m."""

    @property
    def has_doubt(self) -> bool:
        """Whether the ground has looked wrong from everywhere so far, so more places are wanted."""
        return bool(self._many) and all(each.is_off for each in (*self._few, *self._many))

    def look(self, points: Floats, sampler: PixelSampler, pose: Odometry) -> None:
        """Take `points` (N x 3) of the nearest ground: from the camera, in the base's axes."""
        if self._is_bent(points, sampler):
            return
        points = _floor_among(points)
        if not (plane := _plane_through(points)):
            return
        slope, centre = plane[0], plane[1] + sampler.origin
        # The ground is level with the robot where it stands, and bends from there to that slope.
        rise = (slope.conjugate() * complex(*centre[:2])).real / 2
        if self._is_thing(slope, rise, float(centre[2]), sampler):
            return
        seen = _Sighting(slope, float(centre[2] - rise - sampler.base_height), pose)
        self._is_proven |= not seen.is_off and abs(slope) < _MOST_TILT / 2
        for kept, spacing in ((self._few, NEXT_PLACE), (self._many, _FAR_APART)):
            if not kept or math.dist(kept[-1].pose.position, pose.position) >= spacing:
                kept.append(seen)
        problem = _wrong_pixels(points, slope, sampler) or self._wrong_mount(seen)
        is_settled = bool(problem) and self._is_steady(seen)
        self._faults.report("mount", problem, certain=is_settled)
        heights = [each.height for each in self._many if abs(each.slope) < STEEPEST_GROUND]
        if heights and not problem:
            height = max(-median(heights), 0.0)
            if abs(height - self.base_height) > _HEIGHT_STEP:
                self.base_height = height if height > _HEIGHT_STEP else 0.0

    def _is_thing(self, slope: complex, rise: float, height: float, sampler: PixelSampler) -> bool:
        """Whether a plane is the face or the top of something that fills the view.

        Once the mount has shown flat ground, nothing that stands up ahead speaks against it: the
        map takes that for an obstacle, which is safe even if the camera has been knocked.
        """
        if self._is_proven:
            return (
                abs(slope) > STEEPEST_GROUND and (rise > 0 or abs(slope) > 1)
            ) or height > _HIGHEST_GROUND
        return abs(slope) > _UPRIGHT and 0 < height < sampler.ceiling

    def _wrong_mount(self, seen: _Sighting) -> str | None:
        many = self._many
        usual = _Sighting(
            complex(
                median(each.slope.real for each in many), median(each.slope.imag for each in many)
            ),
            median(each.height for each in many),
            seen.pose,
        )
        is_wild = (
            abs(seen.slope) > STEEPEST_GROUND or not _DEEPEST_GROUND < seen.height < _HIGHEST_GROUND
        )
        # A camera that has been put right must not wait for the old sightings to pass.
        looks_right = abs(seen.slope) < _MOST_TILT / 2 and seen.height <= GROUND_BAND
        if len(many) >= _ENOUGH and usual.is_off and not looks_right:
            seen = usual
        elif not (is_wild or (seen.is_off and self._is_steady(seen))):
            return None
        return (
            "the camera mount does not put the ground flat under the robot: it is tilted by "
            f"{math.degrees(math.atan(abs(seen.slope))):.0f} degrees and lies at "
            f"z = {seen.height:.2f} m in the base frame. Correct camera.xyz and camera.rpy "
            "(radians; positive pitch looks down), or the transform to the depth's "
            "header.frame_id, which must be an optical frame"
        )

    def _is_steady(self, seen: _Sighting) -> bool:
        """Whether the last few places showed the same, to a robot that did not tilt."""
        return len(self._few) == _FEW and all(
            abs(each.slope - seen.slope) < _SAME_TILT
            and abs(each.height - seen.height) < _HEIGHT_STEP / 2
            and math.dist(each.pose.up, seen.pose.up) < _SAME_TILT
            for each in self._few
        )

    def _is_bent(self, points: Floats, sampler: PixelSampler) -> bool:
        """Whether the ground is far flatter with depth taken for range, or the other way round."""
        self._looks += 1
        if self._looks % _FEW and self._is_straight:
            return False
        depths = points @ sampler.mount[:3, 2]
        secants = np.linalg.norm(points, axis=1) / depths
        other = depths * secants if self._depth_is_range else depths / secants
        # Across a plane, the inverse of depth is linear in the ray.
        rays, inverses = points / depths[:, None], 1 / np.c_[depths, other]
        errors = (rays @ np.linalg.lstsq(rays, inverses, rcond=None)[0] - inverses) / inverses
        as_given, otherwise = np.mean(errors**2, axis=0) + 1e-6
        problem = (
            "flat ground looks curved, so the depth's Image.data is measured along "
            + ("the optical axis: unset" if self._depth_is_range else "each ray: set")
            + " camera.depth_is_range"
        )
        is_bent = bool(otherwise < _BENT * as_given)
        is_straight = as_given < _STRAIGHT * otherwise
        self._is_straight = is_straight and "depth range" not in self._faults.active
        if is_bent or is_straight:
            self._faults.report("depth range", problem if is_bent else None)
        return is_bent


def _wrong_pixels(points: Floats, slope: complex, sampler: PixelSampler) -> str | None:
    if abs(slope) > _LEVEL and abs(sampler.pixel_aspect - 1) > 0.02:
        down = sampler.down
        squared = points + (sampler.pixel_aspect - 1) * np.outer(points @ down, down)
        if (other := _plane_through(squared)) and abs(other[0]) < _LEVEL / 4:
            return (
                "the ground is flat only if fy in CameraInfo.k is taken to equal fx, as with Isaac "
                "Sim 5.0: set camera.square_pixels"
            )
    return None


def _floor_among(points: Floats) -> Floats:
    """All of them, or the lowest if only those lie in a plane: walls may pass for ground."""
    lowest = points[np.argsort(points[:, 2])]
    for count in (len(points), len(points) // 2, len(points) // 4):
        if count >= _FEWEST_POINTS and _plane_through(lowest[:count], _THIN):
            return np.asarray(lowest[:count])
    return points


def _plane_through(points: Floats, thickness: float = _ROUGH) -> tuple[complex, Floats] | None:
    """The slope and the centre of points that lie in one plane."""
    centre = points.mean(axis=0)
    spread, axes = np.linalg.eigh((points - centre).T @ (points - centre))
    if spread[0] > thickness * spread[1]:
        return None
    ahead, left, up = axes[:, 0].tolist()
    return -complex(ahead, left) / math.copysign(max(abs(up), 1e-6), up), centre
