"""How far rollouts move where the camera has not looked and is not looking."""

import math

import numpy as np

from ocular_ros.arrays import ClassCodes, Floats
from ocular_ros.compiled import compiled
from ocular_ros.terrain.classes import UNKNOWN
from ocular_ros.terrain.map import Grid

FACING = math.cos(math.radians(30))
"""A camera sees at least this far to each side of its axis."""
_SHOULDER = math.radians(40)


@compiled
def camera_headings(start: Floats, states: Floats, yaw: float, fastest_turn: float) -> Floats:
    """The camera's direction in `odom` (H x 2 x N) at the start of each step.

    It is mounted at `yaw`, and follows a rollout's heading by at most `fastest_turn` (rad) a step.
    """
    steps, _, count = states.shape
    headings = np.empty((steps, 2, count))
    mount, most = complex(math.cos(yaw), math.sin(yaw)), math.cos(fastest_turn)
    left = complex(most, math.sin(fastest_turn))
    first = complex(start[2, 0], start[3, 0]) * mount
    headings[0, 0], headings[0, 1] = first.real, first.imag
    for step in range(1, steps):
        for n in range(count):
            last = complex(headings[step - 1, 0, n], headings[step - 1, 1, n])
            now = complex(states[step - 1, 2, n], states[step - 1, 3, n]) * mount
            turn = now * last.conjugate()
            if turn.real < most:
                now = last * (left if turn.imag >= 0 else left.conjugate())
            headings[step, 0, n], headings[step, 1, n] = now.real, now.imag
    return headings


@compiled
def blind_distance(
    start: Floats,
    states: Floats,
    speed_commands: Floats,
    headings: Floats,
    grid: Grid,
    radius: float,
    dt: float,
    drift: float,
) -> Floats:
    """The distance (m) moved blind so far, summed over the steps, for each of N rollouts.

    Args:
        start: 7 x 1.
        states: H x 7 x N.
        speed_commands: H x N forward speeds (m/s), or zeros if the action is no speed.
        headings: From `camera_headings`.
        grid: What has been seen.
        radius: How far ahead of the robot's centre the ground must have been seen (m).
        dt: The step (s).
        drift: Predicted speed up to this is a model's bias, and counts only if commanded (m/s).
    """
    steps, _, count = states.shape
    total, codes, (x0, y0) = np.zeros(count), grid.codes, grid.origin
    per_metre, shoulder = 1 / grid.resolution, complex(math.cos(_SHOULDER), math.sin(_SHOULDER))
    for step in range(steps):
        before = states[step - 1] if step else start.repeat(count).reshape(7, count)
        for n in range(count):
            x, y = states[step, 0, n], states[step, 1, n]
            dx, dy = x - before[0, n], y - before[1, n]
            length, commanded = math.sqrt(dx * dx + dy * dy), speed_commands[step, n] * dt
            camera_x, camera_y = headings[step, 0, n], headings[step, 1, n]
            blind = length - drift * dt
            if blind <= 0 or dx * camera_x + dy * camera_y >= FACING * length:
                dx, dy = commanded * before[2, n], commanded * before[3, n]
                blind = length = abs(commanded)
                if dx * camera_x + dy * camera_y >= FACING * length:
                    continue
            centre = complex(x - x0, y - y0) * per_metre
            ahead = complex(dx, dy) * (radius * per_metre / length)
            unseen = 0
            for side in (ahead, ahead * shoulder, ahead * shoulder.conjugate()):
                unseen += _is_unseen(codes, centre + side)
            total[n] += blind * (unseen > 0) * (steps - step)
    return total


@compiled
def _is_unseen(codes: ClassCodes, cell: complex) -> bool:
    if 0 <= cell.imag < codes.shape[0] and 0 <= cell.real < codes.shape[1]:
        return bool(codes[np.uint32(cell.imag), np.uint32(cell.real)] == UNKNOWN)
    return True
