"""Checks that the ground in the masks moves as odometry says that it must.

Two masks, half a second apart, are laid over each other by the poses at their stamps. If they
agree better by earlier poses, the stamps are late; if at a smaller scale, the depth is too large.
"""

import cmath
import math
from collections import deque
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Array, Floats, Ints
from ocular_ros.readings import SECOND, Odometry
from ocular_ros.stream.camera_watch import View
from ocular_ros.stream.faults import Faults
from ocular_ros.stream.odometry import OdometryHistory
from ocular_ros.terrain.classes import UNKNOWN

_LAGS = np.arange(21) * (SECOND // 20)
_LEAST_LAG = 0.14
"""Seconds. Less moves an edge by about a map cell."""
_SHORTEST_PAIR, _LONGEST_PAIR = SECOND * 45 // 100, SECOND * 12 // 10
"""Long enough for the motion to change, without which no lag shows; short enough to overlap."""
_REST = 8 * SECOND
"""Between pairs, once the masks have been found sound."""
_FEWEST_PAIRS, _MOST_PAIRS = 6, 40
_REACH, _CELLS = 5.0, 80
"""The ground is compared out to so many camera heights, on a grid so many cells wide."""
_POINTS, _SAMPLES, _LEAST_OVERLAP = 500, 4000, 60
_LEAST_GAIN, _LEAST_SPREAD, _LEAST_SIGMAS = 0.01, 0.1, 3.5
"""A fault stops the robot and is looked for again with every pair, so it must stand so many
standard errors clear of chance. A few pairs that happen to agree still count as this spread."""
_LARGE_GAIN, _LARGE_SHARE = 0.05, 0.25
"""It must also matter: by so much of the ground, or by this share of the disagreement."""


class _Ground(NamedTuple):
    stamp: int
    points: Array
    """N, complex: metres ahead of the camera + to its left j."""
    codes: Ints
    camera: Floats
    """Its position above the ground under the base (m)."""


class LagWatch:
    """Reports the checks `mask delay` and `depth scale` to `faults`."""

    def __init__(self, faults: Faults, mask_delay: float) -> None:
        self._faults, self._mask_delay = faults, mask_delay
        self._first: _Ground | None = None
        self._due = -math.inf
        self._errors: deque[Floats] = deque(maxlen=_MOST_PAIRS)
        """For each pair: its share of disagreement at each lag, and last at the other scale."""
        self.lag = 0.0
        """How much later than their images the masks have been found to be stamped (s)."""

    def look(self, view: View, pose: Odometry, poses: OdometryHistory) -> None:
        """Take a frame from `pose`; most are passed over."""
        if 0 < self._due - pose.stamp <= _REST:
            return
        first, self._first = self._first, None
        self._due = pose.stamp + _SHORTEST_PAIR
        if max(map(abs, pose.twist)) < 0.1 or not (second := _ground_in(view, pose.stamp)):
            return
        self._first = second
        if not first or not 0 < second.stamp - first.stamp <= _LONGEST_PAIR:
            return
        height = float(second.camera[2])
        scale = max(1 - view.sampler.base_height / height, 0.0)
        errors = _disagreement(first, second, poses, scale if 0.02 < scale < 0.7 else 1.0)
        if errors is not None and np.ptp(errors) > _LEAST_GAIN:
            self._errors.append(errors)
            if len(self._errors) >= _FEWEST_PAIRS and self._judge(scale):
                self._first, self._due = None, pose.stamp + _REST

    def _judge(self, scale: float) -> bool:
        """Report both checks, and return whether the masks are plainly sound."""
        errors = np.array(self._errors)
        best = int(errors.mean(axis=0).argmin())
        gains = errors[:, 0] - errors[:, best]
        # As shares, so that one sharp turn does not outweigh all the other pairs.
        shares = gains / (errors[:, 0] + errors[:, best] + _LEAST_GAIN)
        doubt = math.sqrt((shares.var(ddof=1) + _LEAST_SPREAD**2) / len(shares))
        is_large = gains.mean() > (_LEAST_GAIN if shares.mean() > _LARGE_SHARE else _LARGE_GAIN)
        is_clear = is_large and shares.mean() > _LEAST_SIGMAS * doubt
        if best == len(_LAGS):
            if is_clear:
                problem = (
                    "the ground passes as if the base stood on it and the depth's Image.data were "
                    f"{1 / scale:.1f} times too large: set camera.depth_scale"
                )
                self._faults.report("depth scale", problem, certain=True)
            return False
        lag = float(_LAGS[best] / SECOND)
        if is_clear or lag < _LEAST_LAG:
            self.lag = lag * is_clear
            problem = (
                f"the mask's header.stamp is {lag + self._mask_delay:.2f} s later than the moment "
                "that it shows: give each mask the header of its image, or set camera.mask_delay"
            )
            self._faults.report("mask delay", problem if lag > _LEAST_LAG else None, certain=True)
            self._faults.report("depth scale", None, certain=True)
        return lag < _LEAST_LAG and (best == 0 or len(errors) >= 2 * _FEWEST_PAIRS)


def _ground_in(view: View, stamp: int) -> _Ground | None:
    """The labelled ground nearby, if it has more than one class."""
    some = slice(None, None, len(view.depths) // _SAMPLES + 1)
    camera, codes, depths = view.sampler.origin, view.codes[some], view.depths[some]
    depths = np.where((depths > 0) & (depths < 2 * _REACH * camera[2]), depths, np.nan)
    ahead, left, up = view.sampler.rays[:, some] * depths
    near = (np.abs(up + camera[2]) < 0.2 * camera[2]) & (codes != UNKNOWN)
    near &= ahead * ahead + left * left < (_REACH * camera[2]) ** 2
    codes = codes[near]
    if len(codes) < _LEAST_OVERLAP or np.bincount(codes).max() > 0.97 * len(codes):
        return None
    ranks = np.cumsum(np.bincount(codes) > 0) - 1
    return _Ground(stamp, ahead[near] + 1j * left[near], ranks[codes], camera)


def _disagreement(
    first: _Ground, second: _Ground, poses: OdometryHistory, scale: float
) -> Floats | None:
    """At each lag, and last with no lag at `scale`: the share of the ground whose class differs.

    Classes are matched by their overlap, since a network may call one ground by several names.
    """
    lags, scales = np.r_[_LAGS, 0], np.r_[np.ones(len(_LAGS)), scale][:, None]
    if (track := poses.track(np.r_[first.stamp - lags, second.stamp - lags])) is None:
        return None
    places = (track[:, 0] + 1j * track[:, 1]).reshape(2, -1, 1)
    turns = np.exp(1j * track[:, 2]).reshape(2, -1, 1)
    cameras = [
        places[n] + turns[n] * complex(*each.camera[:2]) for n, each in enumerate((first, second))
    ]
    some = slice(None, None, len(second.points) // _POINTS + 1)
    # The later view is carried back, since the earlier one has seen its near ground.
    moved = (second.points[some] * turns[1] + (cameras[1] - cameras[0]) / scales) / turns[0]
    # The grid is turned anew for each pair, or a straight edge would always cut it alike.
    cell = cmath.rect(2 * _REACH * first.camera[2] / _CELLS, first.stamp % 1009)
    grid = np.full((_CELLS + 2) ** 2, -1)
    order = np.random.default_rng(0).permutation(len(first.codes))  # The last in a cell wins.
    grid[_cells(first.points[order] / cell)] = first.codes[order]
    before, now = grid[_cells(moved / cell)], second.codes[some]
    shape = (len(lags), int(first.codes.max()) + 2, int(second.codes.max()) + 1)
    pairs = (np.arange(len(lags))[:, None] * shape[1] + before + 1) * shape[2] + now
    counts = np.bincount(pairs.ravel(), minlength=math.prod(shape)).reshape(shape)[:, 1:]
    overlap = counts.sum(axis=(1, 2))
    if overlap.min() < _LEAST_OVERLAP:
        return None
    matched = counts.max(axis=1).sum(axis=1) + counts.max(axis=2).sum(axis=1)
    return np.asarray(1 - matched / (2 * overlap))


def _cells(points: Array) -> Ints:
    """The grid has a border of one cell, which takes all that is outside it."""
    column, row = (
        np.clip(each + (_CELLS / 2 + 1), 0, _CELLS + 1).astype(np.intp)
        for each in (points.real, points.imag)
    )
    return np.asarray(row * (_CELLS + 2) + column)
