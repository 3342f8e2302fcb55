"""Tells a camera that repeats an old image under new stamps from a view that does not change."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ocular_ros.arrays import Array, Bools, ClassCodes, Floats, Ints
from ocular_ros.errors import OcularError
from ocular_ros.readings import SECOND, ColourImage, DepthImage, MaskImage, Odometry
from ocular_ros.stream.faults import Faults
from ocular_ros.stream.frames import Frame
from ocular_ros.terrain.camera import PixelSampler
from ocular_ros.terrain.classes import UNKNOWN
from ocular_ros.terrain.map import GROUND_BAND, is_raised

_MOVED_METRES, _TURNED_RADIANS = 0.08, 0.02
"""More than a map cell, and than a few pixels of a small image. Less may show in no sample."""
_DRIFT_METRES = 3.0
"""Over a longer way, the drift of odometry could pass for a turn."""
_LONGEST_REPEAT = SECOND * 2 // 5
"""A source may send an image again until its next one is ready."""
_MOST_POINTS = 4000
_OWN_BODY = 1.0
"""Within this distance (m), what is off the ground may be the robot itself."""
_FARTHEST = 15.0
"""Metres. Farther scenery hardly moves in the image."""
_ROUNDING = 0.0011
"""Metres: just over what depth in whole millimetres strays from a plane."""


class View(NamedTuple):
    """A frame, with its depths (m) and class codes at the sampler's N pixels."""

    frame: Frame
    depths: Floats
    codes: ClassCodes
    sampler: PixelSampler


@dataclass
class _Repeat:
    """One image, for as long as it has been repeated."""

    samples: Array
    pose: Odometry
    """Where it was last known to be right."""
    stamp: int
    """When it was last sent."""
    wrong_for: int = 0


class CameraWatch:
    """Reports a frozen image to `faults`. Only another image clears the fault."""

    def __init__(self, faults: Faults) -> None:
        self._faults = faults
        self._repeats: dict[str, _Repeat] = {}

    def restart(self, pose: Odometry) -> None:
        """Measure motion from `pose`, since odometry has jumped."""
        for repeat in self._repeats.values():
            repeat.pose, repeat.stamp = pose, pose.stamp

    def is_outdated(self, view: View, pose: Odometry) -> bool:
        """Whether `view` repeats an image that the motion to `pose` must have changed."""
        outdated, image = False, view.frame.mask
        other = (
            ("rgb", np.array(image.checksum), _colour_could_repeat)
            if isinstance(image, ColourImage)
            else ("mask", view.codes, _mask_could_repeat)
        )
        for name, samples, could_repeat in (("depth", view.depths, _depth_could_repeat), other):
            check, repeat = f"{name} frozen", self._repeats.get(name)
            if repeat is None or samples.tobytes() != repeat.samples.tobytes():
                self._repeats[name] = _Repeat(samples, pose, pose.stamp)
                self._faults.report(check, None, certain=True)
                continue
            interval, repeat.stamp = pose.stamp - repeat.stamp, pose.stamp
            if check not in self._faults.active:
                way, turn = _motion(repeat.pose, pose)
                if abs(way) < _MOVED_METRES and abs(turn) < _TURNED_RADIANS:
                    repeat.wrong_for = 0
                    continue
                if could_repeat(view, way, turn):
                    if abs(way) > _DRIFT_METRES:
                        repeat.pose, repeat.wrong_for = pose, 0
                    continue
            outdated = True
            # The first wrong frame proves nothing about the time before it.
            repeat.wrong_for += interval if repeat.wrong_for else 1
            if repeat.wrong_for > _LONGEST_REPEAT:
                problem = (
                    f"the {name}'s Image.data is frozen under new stamps while the robot moves: "
                    "its source has hung"
                )
                self._faults.report(check, problem, certain=True)
        return outdated


def _motion(start: Odometry, end: Odometry) -> tuple[complex, float]:
    """The way (m; ahead + left j, as seen at `end`) and the turn (rad) between two poses."""
    (x0, y0, yaw0), (x1, y1, yaw1) = start.planar_pose, end.planar_pose
    way = complex(x1 - x0, y1 - y0) * complex(math.cos(yaw1), -math.sin(yaw1))
    return way, math.remainder(yaw1 - yaw0, math.tau)


def _is_noisy(image: DepthImage) -> bool:
    """Whether most of the depth is rougher than rounding explains. Noise never repeats."""
    height, width = image.pixels.shape
    coarse = image.pixels[:: max(height // 30, 1), :: max(width // 60, 1)].astype(float)
    coarse *= image.metres_per_unit
    coarse[~((coarse > 0) & (coarse < _FARTHEST))] = np.nan
    # Across a plane, the inverse of depth is linear in the pixel.
    error = np.abs(coarse[:, 1:-1] - 2 / (1 / coarse[:, :-2] + 1 / coarse[:, 2:]))
    error = error[np.isfinite(error)]
    return len(error) > 30 and float(np.median(error)) > _ROUNDING


def _depth_could_repeat(view: View, way: complex, turn: float) -> bool:
    if _is_noisy(view.frame.depth):
        return False
    chosen, points = _scenery(view, view.depths < _FARTHEST)
    raised = is_raised(points[:, 2], view.depths[chosen])
    return _looks_the_same(points[:, :2], raised, way, turn)


def _mask_could_repeat(view: View, way: complex, turn: float) -> bool:
    """Only ground counts that has moved by a whole row of pixels, seen through a wide lens."""
    assert isinstance(view.frame.mask, MaskImage)
    focal = min(view.frame.mask.pixels.shape[1], view.frame.depth.pixels.shape[1], 320) / 2
    depths = np.clip(view.depths, 0, _FARTHEST)
    row_spacing = depths**2 / (focal * max(view.sampler.origin[2], 0.1))
    resolved = row_spacing < abs(way) + abs(turn) * depths / 2
    chosen, points = _scenery(view, resolved & (depths < _FARTHEST) & (view.codes != UNKNOWN))
    return _looks_the_same(points[:, :2], view.codes[chosen], way, turn)


def _colour_could_repeat(view: View, way: complex, turn: float) -> bool:
    """Only an image whose lower half is blank, as a simulator's ground without a texture is."""
    assert isinstance(view.frame.mask, ColourImage)
    try:
        pixels = view.frame.mask.read()
    except OcularError:  # That is reported as what it is.
        return True
    return bool(np.ptp(pixels[len(pixels) // 2 :: 4, ::4], axis=1).max() <= 1)


def _scenery(view: View, wanted: Bools) -> tuple[Ints, Floats]:
    """Some `wanted` samples that are not of the robot itself, and their base-frame points."""
    chosen = np.flatnonzero(wanted & (view.depths > 0))
    chosen = chosen[:: len(chosen) // _MOST_POINTS + 1]
    points = (view.sampler.rays[:, chosen] * view.depths[chosen]).T + view.sampler.origin
    x, y, z = points.T
    outside = ((z < GROUND_BAND / 3) | (np.hypot(x, y) > _OWN_BODY)) & np.isfinite(x + y)
    return chosen[outside], points[outside]


def _looks_the_same(points: Floats, kinds: Array, way: complex, turn: float) -> bool:
    """Whether the scenery is all of one kind, or runs along a straight `way` as a corridor does."""
    if len(kinds) - np.bincount(kinds, minlength=1).max() < 20:
        return True
    if abs(turn) >= _TURNED_RADIANS:
        return False
    shift, everything = 0.8 * np.array([way.real, way.imag]) / abs(way), KDTree(points)
    differing = 0
    for kind in np.unique(kinds):
        own = points[kinds == kind]
        shifted = np.concatenate([own[::4] + shift, own[::4] - shift])
        shifted = shifted[np.hypot(*shifted.T) > _OWN_BODY]
        to_any, to_own = (tree.query(shifted)[0] for tree in (everything, KDTree(own)))
        # Samples lie farther apart with distance.
        slack = 0.15 + 0.008 * np.sum(shifted**2, axis=1)
        differing += int(np.count_nonzero((to_any < 0.2) & (to_own > to_any + slack)))
    return differing < max(0.005 * len(points), 5)
