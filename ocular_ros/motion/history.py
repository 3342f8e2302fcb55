"""What a robot's next step depends on beside its twist: the slope, and the recent past.

A history is one row of numbers, in the body frame:

| columns | meaning |
| --- | --- |
| 0, 1 | The sine of the slope ahead, and to the left. |
| 2 to 4 | The change of vx, vy and wz over the last fifth of a step. |
| 5 to 7 | Their change over the last step. |
| 8 on | The mean command during the last step, the one before it, and so on. |
"""

import math
from collections import deque

import numpy as np

from ocular_ros.arrays import Floats, Ints
from ocular_ros.compiled import compiled
from ocular_ros.motion.presets import Dynamics
from ocular_ros.readings import SECOND, Odometry

SLOPE, LATEST_CHANGE, STEP_CHANGE, COMMANDS = 0, 2, 5, 8
"""The first column of each part."""
LATEST_SHARE = 0.2
_REMEMBERED_SECONDS = 0.4
"""Longer than the command delay of any base that can be driven in closed loop at speed."""
_FEWEST_STEPS, _MOST_STEPS = 2, 20


def remembered_steps(dynamics: Dynamics) -> int:
    """How many steps of commands a history holds."""
    return min(max(math.ceil(_REMEMBERED_SECONDS / dynamics.dt - 1e-9), _FEWEST_STEPS), _MOST_STEPS)


def history_width(dynamics: Dynamics) -> int:
    """h, the length of a history."""
    return COMMANDS + remembered_steps(dynamics) * len(dynamics.action)


class MotionHistory:
    """Give it every odometry reading and every command that reaches the base, as they come."""

    def __init__(self, dynamics: Dynamics, command_timeout: float = math.inf) -> None:
        """The base holds a command for `command_timeout` (s), and then acts on zero."""
        self._step, self._steps = dynamics.step, remembered_steps(dynamics)
        self._width, self._timeout = len(dynamics.action), command_timeout * SECOND
        self._odometry: deque[Odometry] = deque()
        self._commands: deque[tuple[int, Floats]] = deque()

    def add_odometry(self, reading: Odometry) -> None:
        """Advance time. A stamp that does not advance it is ignored, unless time has gone back."""
        past = self._odometry
        if past and reading.stamp <= past[-1].stamp:
            if reading.stamp >= past[0].stamp:
                return
            self.clear()
        past.append(reading)
        while len(past) > 1 and past[1].stamp <= reading.stamp - self._step:
            past.popleft()
        forgotten = reading.stamp - self._steps * self._step
        while len(self._commands) > 1 and self._commands[1][0] <= forgotten:
            self._commands.popleft()

    def add_command(self, action: Floats) -> None:
        """Note an action (m), sent at the time of the newest odometry."""
        if self._odometry:
            stamp = self._odometry[-1].stamp
            if self._commands and self._commands[-1][0] == stamp:
                self._commands.pop()
            self._commands.append((stamp, np.array(action)))  # The caller may reuse its array.

    def clear(self) -> None:
        """Forget everything, as after a jump of the clock or of the robot."""
        self._odometry.clear()
        self._commands.clear()

    def row(self) -> Floats:
        """The history (h) at the newest odometry. Before the first, the robot was at rest."""
        row = np.zeros(COMMANDS + self._steps * self._width)
        if not self._odometry:
            return row
        now = self._odometry[-1]
        x, y, z, w = now.orientation
        twice = 2 / (x * x + y * y + z * z + w * w)
        row[:COMMANDS] = (
            twice * (x * z - y * w),
            twice * (y * z + x * w),
            *self._change_since(now.stamp - round(LATEST_SHARE * self._step)),
            *self._change_since(now.stamp - self._step),
        )
        if self._commands:
            stamps, actions = zip(*self._commands, strict=True)
            ages = now.stamp - np.array(stamps)
            _add_means(row[COMMANDS:], ages, np.array(actions, float), self._step, self._timeout)
        return row

    def _change_since(self, stamp: int) -> list[float]:
        now = after = before = self._odometry[-1]
        for before in reversed(self._odometry):
            if before.stamp <= stamp:
                break
            after = before
        share = max(stamp - before.stamp, 0) / max(after.stamp - before.stamp, 1)
        return [
            latest - earlier - share * (later - earlier)
            for latest, earlier, later in zip(now.twist, before.twist, after.twist, strict=True)
        ]


@compiled
def _add_means(means: Floats, ages: Ints, actions: Floats, step: int, timeout: float) -> None:
    """Each command counts in each step for as long as it was in force."""
    count, width = actions.shape
    for k in range(count):
        ended = max(ages[k + 1] if k + 1 < count else 0, ages[k] - timeout)
        for back in range(len(means) // width):
            overlap = min(ages[k], (back + 1) * step) - max(ended, back * step)
            if overlap > 0:
                for field in range(width):
                    means[back * width + field] += overlap / step * actions[k, field]
