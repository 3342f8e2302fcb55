"""Recent odometry: interpolation, and the breaks that nothing may be interpolated across."""

import math
from collections import deque
from enum import Enum

import numpy as np

from ocular_ros.arrays import Floats, Ints
from ocular_ros.readings import SECOND, Odometry, blend, blend_rotations

_KEPT = 4 * SECOND
"""A mask may be 2 s late, and the check of its lag looks about 2 s back."""
_MOST_KEPT, _MOST_TRACKED = 5000, 100
_REORDERED = SECOND // 2
_LONGEST_GAP = 5 * SECOND
_TELEPORT_METRES = _TELEPORT_RADIANS = 1.0
"""Beyond what the twist explains. A localiser's usual correction is less, and keeps the map."""


class Break(Enum):
    """Why a reading does not continue the ones before it."""

    GAP = "gap in odometry"
    CLOCK_JUMP = "clock jump"
    TELEPORT = "teleport"
    OTHER_FRAME = "change of the odometry's frame"


class OdometryHistory:
    """The last few seconds of unbroken odometry."""

    def __init__(self, step: int) -> None:
        self._step = step
        self._readings: deque[Odometry] = deque(maxlen=_MOST_KEPT)
        self._period = math.inf
        self.newest: Odometry | None = None

    def is_repeat(self, reading: Odometry) -> bool:
        """Whether `reading` is a duplicate or was overtaken in transport."""
        return self.newest is not None and 0 <= self.newest.stamp - reading.stamp < _REORDERED

    def add(self, reading: Odometry, in_other_frame: bool = False) -> Break | None:
        """Append a finite reading. After a break the history starts again from it."""
        broken = None
        if self.newest:
            broken = (
                Break.OTHER_FRAME if in_other_frame else self._break_between(self.newest, reading)
            )
        if broken:
            self._readings.clear()
        self._readings.append(reading)
        self.newest = reading
        while reading.stamp - self._readings[0].stamp > _KEPT + self._step:
            self._readings.popleft()
        return broken

    def at(self, stamp: int) -> Odometry | None:
        """The odometry interpolated at `stamp`, or None outside the history."""
        after = None
        for before in reversed(self._readings):
            if before.stamp == stamp:
                return before
            if before.stamp < stamp:
                return interpolate(before, after, stamp) if after else None
            after = before
        return None

    def track(self, stamps: Ints) -> Floats | None:
        """The planar poses (N x 3) near `stamps`, or None if any is before the history."""
        readings = list(self._readings)[:: -(len(self._readings) // _MOST_TRACKED + 1)][::-1]
        if not readings or stamps.min() < readings[0].stamp:
            return None
        times = [each.stamp - readings[0].stamp for each in readings]
        x, y, yaw = np.array([each.planar_pose for each in readings]).T
        wanted = stamps - readings[0].stamp
        return np.array([np.interp(wanted, times, each) for each in (x, y, np.unwrap(yaw))]).T

    def _break_between(self, before: Odometry, after: Odometry) -> Break | None:
        interval = after.stamp - before.stamp
        if not 0 < interval <= _LONGEST_GAP:
            return Break.CLOCK_JUMP
        seconds = interval / SECOND
        moved = math.dist(before.position[:2], after.position[:2])
        if moved > _TELEPORT_METRES:
            speed = max(math.hypot(*before.twist[:2]), math.hypot(*after.twist[:2]))
            if moved > _TELEPORT_METRES + speed * seconds:
                return Break.TELEPORT
        turned = after.planar_pose[2] - before.planar_pose[2]
        explained = (before.twist[2] + after.twist[2]) / 2 * seconds
        if abs(math.remainder(turned - explained, math.tau)) > _TELEPORT_RADIANS:
            return Break.TELEPORT
        usual = self._period
        self._period = interval if usual == math.inf else usual + 0.1 * (interval - usual)
        return Break.GAP if interval > max(self._step, 1.8 * usual) else None


def interpolate(before: Odometry, after: Odometry, stamp: int) -> Odometry:
    """The odometry at a `stamp` between two readings."""
    share = (stamp - before.stamp) / (after.stamp - before.stamp)
    x, y, z, vx, vy, wz = blend(before.position + before.twist, after.position + after.twist, share)
    qx, qy, qz, qw = blend_rotations(before.orientation, after.orientation, share)
    return Odometry(stamp, (x, y, z), (qx, qy, qz, qw), (vx, vy, wz))
