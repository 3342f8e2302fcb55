"""How hard the ground has ever slowed the robot, and what a prediction asks of it beyond that.

With few hard stops on ice, a network brakes there as it has learned to on asphalt. Each input is
then familiar, and only the answer shows that it is extrapolating. So no rollout slows harder than
its terrain has shown, and a step that asks for far more is novel.
"""

import math
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Bools, ClassCodes, Floats, Ints
from ocular_ros.compiled import compiled
from ocular_ros.model.regions import EDGE, TERRAINS, Regions
from ocular_ros.model.transitions import Transitions
from ocular_ros.motion.history import COMMANDS, SLOPE
from ocular_ros.motion.presets import Dynamics
from ocular_ros.terrain.classes import ITSELF, UNKNOWN

_GRAVITY = 9.81
_STRAY_SHARE, _FEWEST_STRAYS = 0.004, 2
"""So many of a terrain's rows may be bumps, or have a wheel on other ground."""
_FEWEST_PLAIN_ROWS = 50
"""Of a terrain, with no other ground near the wheels. With fewer, all its rows count."""
_LEAST_BRAKING = 0.1
"""m/s^2. Any ground is taken to give this much, so that every predicted stop ends."""
_REACH, _SMALLEST_STEP = 1.5, 0.02
"""A step is novel if it asks for so many times the limit, and so many m/s more. A sound network
overshoots by less at single steps of a hard stop, and a young one needs room to find more grip."""
_IN_FLIGHT = 0.3
"""Seconds for which a stop must have been commanded, so that a base's delay is no weak braking."""
_MUCH_LESS = 0.5
"""m/s. A smaller difference between speed and command is closed by the motor's lag, not by grip."""
_FEWEST_BRAKING_SECONDS, _WEAKER_SHARE = 1.0, 0.05
"""The very worst rows are bumps. Ground with less than this share of the braking is overlooked."""


class Grip(NamedTuple):
    """What compiled code needs to check a step's loss of forward speed."""

    limits: Floats
    """For each terrain code, the most (m/s) in a step; empty to check nothing."""
    speed_row: int
    """Where vx is in the state."""
    dt: float

    @classmethod
    def of(cls, limits: Floats, dynamics: Dynamics) -> "Grip":
        """With the `grip_limits` of a model."""
        return cls(limits, dynamics.state.index("vx") if "vx" in dynamics.state else 0, dynamics.dt)


ANY_GRIP = np.zeros(0)


def grip_limits(
    data: Transitions, terrain: Ints, dynamics: Dynamics, counts_as: ClassCodes = ITSELF
) -> Floats:
    """`Grip.limits`, from rows and the code of the `terrain` that each was on.

    A commanded acceleration is limited by its own range, so it gets ANY_GRIP.
    """
    if dynamics.command == "accel" or "vx" not in dynamics.state:
        return ANY_GRIP
    _, row, dt = Grip.of(ANY_GRIP, dynamics)
    twist, after, slope = (
        np.ascontiguousarray(each.T, dtype=float)
        for each in (data.twist, data.outcome[:, row], data.history[:, SLOPE])
    )
    lost, hardest = _speed_lost(twist, after, slope, dt), np.zeros(TERRAINS)
    is_plain = _is_plain(counts_as[data.footprint])
    for code in np.unique(terrain):
        rows = terrain == code
        if np.count_nonzero(rows & is_plain) >= _FEWEST_PLAIN_ROWS:
            rows &= is_plain
        ranked = np.sort(lost[rows])[::-1]
        strays = max(round(_STRAY_SHARE * len(ranked)), _FEWEST_STRAYS)
        hardest[code] = ranked[: strays + 1][-1]
    hardest[EDGE] = hardest.max()  # It may lie between any two terrains.
    return np.maximum(hardest, _LEAST_BRAKING * dt)


def _is_plain(footprints: ClassCodes) -> Bools:
    """Whether the middle half of each, where the wheels are, shows no more than one class."""
    margin = footprints.shape[1] // 4
    middle = footprints[:, margin : -margin or None, margin : -margin or None]
    highest = middle.max(axis=(1, 2), keepdims=True, initial=UNKNOWN)
    return np.asarray(((middle == highest) | (middle == UNKNOWN)).all(axis=(1, 2)))


def weakest_braking(data: Transitions, dynamics: Dynamics) -> float:
    """The deceleration (m/s^2) of nearly the worst hard braking in `data`; 0 if it has too little.

    Braking is hard if a command and those still in flight before it all ask for much less speed.
    """
    width, rows = len(dynamics.action), np.flatnonzero(np.isin(dynamics.state, ("vx", "vy")))
    velocity = data.twist[:, dynamics.planar_index[rows] - 3]
    speed = np.linalg.norm(velocity, axis=1)
    heading = data.twist[:, :2] / (np.hypot(*data.twist[:, :2].T)[:, None] + 1e-9)
    axes = np.array([np.isin(dynamics.action, n) for n in (("linear.x", "speed"), ("linear.y",))])
    commands = np.c_[data.action, data.history[:, COMMANDS:]].reshape(len(data), -1, width)
    # Each row's command and those before it, newest first, along the direction of travel.
    asked = np.einsum("nsm,am,na->ns", commands, axes, heading)
    most = asked[:, : 1 + math.ceil(_IN_FLIGHT / dynamics.dt)].max(axis=1)
    if dynamics.command == "accel":
        is_hard = most < -np.abs(asked).max(initial=0) / 2
    else:
        is_hard = most < speed - _MUCH_LESS
    lost = (speed - np.linalg.norm(data.outcome[:, rows], axis=1))[is_hard & (speed > _MUCH_LESS)]
    if len(lost) * dynamics.dt < _FEWEST_BRAKING_SECONDS:
        return 0.0
    return max(float(np.quantile(lost, _WEAKER_SHARE)) / dynamics.dt, 0.0)


@compiled
def check_grip(
    grip: Grip,
    regions: Regions,
    leaves: Ints,
    regressors: Floats,
    history: Floats,
    correction: Floats,
    departure: Floats,
    novelty: Floats,
) -> Floats:
    """The `Step.slide` of N steps. It raises the `novelty` of those that ask for far too much."""
    limits, row, dt = grip
    if not len(limits):
        return np.zeros(len(leaves))
    gain, after = regions.gain, np.zeros(len(leaves))
    for n in range(len(leaves)):
        after[n] = correction[row, n] if len(correction) else 0.0
        after[n] += departure[n, row] if len(departure) else 0.0
        for column in range(len(regressors)):
            after[n] += gain[leaves[n], row, column] * regressors[column, n]
    lost, slide = _speed_lost(regressors[:3], after, history[SLOPE], dt), np.zeros(len(leaves))
    for n in range(len(leaves)):
        limit = limits[regions.terrain[leaves[n]]]
        if lost[n] > limit:
            slide[n] = math.copysign(lost[n] - limit, regressors[0, n])
            novelty[n] = max(novelty[n], (lost[n] / (_REACH * limit + _SMALLEST_STEP)) ** 2)
    return slide


@compiled
def _speed_lost(twist: Floats, after: Floats, slope: Floats, dt: float) -> Floats:
    """To the ground: not to the climb, nor by turning the body under a slide. `twist` is 3 x N."""
    lost = np.empty(len(after))
    for n in range(len(after)):
        coasting = twist[0, n] + dt * (twist[2, n] * twist[1, n] - _GRAVITY * slope[n])
        lost[n] = np.sign(twist[0, n]) * (coasting - after[n])
    return lost
