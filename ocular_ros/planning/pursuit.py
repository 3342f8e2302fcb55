"""Sequences that a simple path follower would command. MPPI tries them beside its noisy ones.

Noise seldom finds a straight line, a turn on the spot or a three-point turn. These need not be
right, since the model judges them like any other.
"""

import cmath
import itertools
import math

import numpy as np

from ocular_ros.arrays import Array, Floats
from ocular_ros.compiled import compiled
from ocular_ros.planning.costs import Scene
from ocular_ros.planning.fields import values_at

_LAG = 0.25
"""Seconds in which the follower takes the base to answer."""
_LOOK_AHEAD, _LOOK_AHEAD_SECONDS = 0.6, 0.5
_FORWARD = itertools.product((1, 0.7, 0.45, 0.2), (3, 0.7), (1.2, 2.5), (0, 0.4), (0,))
_BACKING = itertools.product((0.3,), (1,), (2.5,), (0.4,), (0.5, 1, 1.7, 2.5))
STYLES = np.array([*_BACKING, *_FORWARD], dtype=float)
"""Rows of: the share of the top speed; the deceleration towards the goal (m/s²); the gain on the
heading (1/s); the share of that speed kept while it faces away; seconds spent reversing first."""


@compiled
def pursue(
    start: Floats, scene: Scene, styles: Floats, top: Floats, agility: float, steps: int, dt: float
) -> tuple[Floats, Floats, Array]:
    """Follow the way from `start` (7 x 1) in each of N `styles`.

    `top` is the highest speed, the highest turn rate and the speed of reversing. `agility`
    raises the gain and shortens the look ahead, from 1 for a base that must turn its body.

    Returns:
        `steps` x N each: the forward speeds and turn rates commanded, and the accelerations that
        follow, as complex numbers in `odom`.
    """
    count, kept = len(styles), math.exp(-dt / _LAG)
    speeds, turns = np.empty((steps, count)), np.empty((steps, count))
    pushes = np.empty((steps, count), dtype=np.complex128)
    at = np.full(count, complex(start[0, 0], start[1, 0]))
    yaw = np.full(count, math.atan2(start[3, 0], start[2, 0]))
    speed, turn = np.full(count, start[4, 0]), np.full(count, start[6, 0])
    goal, anchor = complex(*scene.goal), complex(*scene.line_from)
    line = (goal - anchor) / (abs(goal - anchor) + 1e-9)
    for step in range(steps):
        look = (_LOOK_AHEAD + _LOOK_AHEAD_SECONDS * np.abs(speed)) / agility
        downhill = _downhill(scene, at + look / 2 * _downhill(scene, at))
        for n in range(count):
            share, deceleration, gain, rolling, reversing = styles[n]
            way, left = downhill[n], abs(goal - at[n])
            if not math.isnan(anchor.real):
                to_go = ((goal - at[n]) / line).real
                way = goal - line * max(to_go - 2 * look[n], 0.0) - at[n]
            error = cmath.phase(way * cmath.rect(1.0, -yaw[n] - _LAG * turn[n]))
            wanted = share * top[0] * max(math.cos(error), rolling)
            if scene.is_last_leg:
                left = max(left - _LAG * abs(speed[n]), 0.0)
                wanted = min(wanted, math.sqrt(2 * deceleration * left), 3 * left)
            speeds[step, n] = -top[2] if step * dt < reversing else wanted
            turns[step, n] = min(max(agility * gain * error, -top[1]), top[1]) * (left > 0.1)
            before = cmath.rect(speed[n], yaw[n])
            speed[n] += (1 - kept) * (speeds[step, n] - speed[n])
            turn[n] += (1 - kept) * (turns[step, n] - turn[n])
            yaw[n] += dt * turn[n]
            velocity = cmath.rect(speed[n], yaw[n])
            at[n], pushes[step, n] = at[n] + dt * velocity, (velocity - before) / dt
    return speeds, turns, pushes


@compiled
def _downhill(scene: Scene, at: Floats) -> Floats:
    """The direction of the shortest way at each position; both are complex."""
    field, x, y = scene.to_goal, at.real.copy(), at.imag.copy()
    near = field.resolution
    west = values_at(field, x - near, y) - values_at(field, x + near, y)
    way = west + 1j * (values_at(field, x, y - near) - values_at(field, x, y + near))
    return way / (np.abs(way) + 1e-9)
