"""How hard the ground has ever slowed the robot. A prediction that asks more of it is novel.

With few hard stops on ice, a network brakes there as it has learned to on asphalt. Each input is
then familiar, and only the answer shows that it is extrapolating.
"""

import math
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Floats, Ints
from ocular_ros.compiled import compiled
from ocular_ros.model.regions import EDGE, TERRAINS, Regions
from ocular_ros.model.transitions import Transitions
from ocular_ros.motion.history import COMMANDS, SLOPE
from ocular_ros.motion.presets import Dynamics

_GRAVITY = 9.81
_STRAY_SHARE, _FEWEST_STRAYS = 0.004, 2
"""So many of a terrain's rows may be bumps, or have a wheel on other ground."""
_REACH, _SMALLEST_STEP = 1.15, 0.02
"""The limit is so many times the hardest that was seen, and so many m/s more, so it can grow.
It is a judgement. If the ground has only the grip that it showed, a stop that is predicted at the
limit is over 15% longer than predicted. Nearer to 1, sound hard stops fall back."""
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


def grip_limits(data: Transitions, terrain: Ints, dynamics: Dynamics) -> Floats:
    """`Grip.limits`, from rows and the code of the `terrain` that each was on.

    A commanded acceleration is limited by its own range, so it gets ANY_GRIP.
    """
    if dynamics.command == "accel" or "vx" not in dynamics.state:
        return ANY_GRIP
    row, dt = dynamics.state.index("vx"), dynamics.dt
    before, after, slope = np.array(
        [data.twist[:, 0], data.outcome[:, row], data.history[:, SLOPE]]
    )
    lost, hardest = _speed_lost(before, after, slope, dt), np.zeros(TERRAINS)
    for code in np.unique(terrain):
        ranked = np.sort(lost[terrain == code])[::-1]
        strays = max(round(_STRAY_SHARE * len(ranked)), _FEWEST_STRAYS)
        hardest[code] = max(ranked[: strays + 1][-1], 0)
    hardest[EDGE] = hardest.max()  # It may lie between any two terrains.
    return _REACH * hardest + _SMALLEST_STEP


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
def note_grip(
    grip: Grip,
    regions: Regions,
    leaves: Ints,
    regressors: Floats,
    history: Floats,
    correction: Floats,
    departure: Floats,
    novelty: Floats,
) -> None:
    """Raise the `novelty` of N steps to the square of the share of the grip that each asks for."""
    limits, row, dt = grip
    if not len(limits):
        return
    gain, after = regions.gain, np.zeros(len(leaves))
    for n in range(len(leaves)):
        after[n] = correction[row, n] if len(correction) else 0.0
        after[n] += departure[n, row] if len(departure) else 0.0
        for column in range(len(regressors)):
            after[n] += gain[leaves[n], row, column] * regressors[column, n]
    lost = _speed_lost(regressors[0], after, history[SLOPE], dt)
    for n in range(len(leaves)):
        novelty[n] = max(novelty[n], (max(lost[n], 0.0) / limits[regions.terrain[leaves[n]]]) ** 2)


@compiled
def _speed_lost(before: Floats, after: Floats, slope: Floats, dt: float) -> Floats:
    """To the ground, and not to the climb."""
    lost: Floats = np.sign(before) * (before - after - _GRAVITY * dt * slope)
    return lost
