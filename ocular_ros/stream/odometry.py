"""Recent odometry: interpolation, and the breaks that nothing may be interpolated across."""

import math
from collections import deque
from enum import Enum

from ocular_ros.readings import SECOND, Odometry

_KEPT = 3 * SECOND
_MOST_KEPT = 5000
_REORDERED = SECOND // 2
_LONGEST_GAP = 5 * SECOND
_TELEPORT_METRES = _TELEPORT_RADIANS = 1.0


class Break(Enum):
    """Why a reading does not continue the ones before it."""

    GAP = "gap in odometry"
    CLOCK_JUMP = "clock jump"
    TELEPORT = "teleport"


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

    def add(self, reading: Odometry) -> Break | None:
        """Append a finite reading. After a break the history starts again from it."""
        broken = self._break_between(self.newest, reading) if self.newest else None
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
                return _interpolate(before, after, stamp) if after else None
            after = before
        return None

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


def _interpolate(before: Odometry, after: Odometry, stamp: int) -> Odometry:
    share = (stamp - before.stamp) / (after.stamp - before.stamp)
    # q and -q are the same rotation; blend towards whichever is nearer.
    alike = sum(a * b for a, b in zip(before.orientation, after.orientation, strict=True)) >= 0
    turned = after.orientation if alike else [-part for part in after.orientation]
    starts = (*before.position, *before.orientation, *before.twist)
    ends = (*after.position, *turned, *after.twist)
    x, y, z, qx, qy, qz, qw, vx, vy, wz = (
        start + share * (end - start) for start, end in zip(starts, ends, strict=True)
    )
    return Odometry(stamp, (x, y, z), (qx, qy, qz, qw), (vx, vy, wz))
