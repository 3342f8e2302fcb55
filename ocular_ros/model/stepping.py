"""Moves many planar states by the predictor's means.

A state is a column of x, y, cos(yaw), sin(yaw) in `odom`, then vx, vy, wz in the body frame, then
the history if the predictor reads one.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Floats, Ints
from ocular_ros.compiled import compiled
from ocular_ros.model.predictor import UNWIDENED, Predictor, Step, Tables, predict
from ocular_ros.model.situations import Situations
from ocular_ros.motion.history import COMMANDS, LATEST_CHANGE, LATEST_SHARE, SLOPE, STEP_CHANGE
from ocular_ros.motion.presets import Dynamics

PLANAR = 7
Heading = Callable[[Floats], Floats]
"""For a base whose model has no heading: states in, the cosine and sine (2 x N) of its turn out."""


class Kinematics(NamedTuple):
    """What compiled code needs of the `Dynamics`."""

    planar_index: Ints
    dt: float
    headingless: bool

    @classmethod
    def of(cls, dynamics: Dynamics) -> "Kinematics":
        """Its fields of these names."""
        return cls(dynamics.planar_index, dynamics.dt, dynamics.headingless)


def states_of(poses: Floats, twists: Floats, histories: Floats) -> Floats:
    """States from rows of poses (x, y, yaw), twists and histories."""
    heading = np.cos(poses[:, 2]), np.sin(poses[:, 2])
    return np.array([*poses[:, :2].T, *heading, *twists.T, *histories.T])


def position_errors(states: Floats, poses: Floats) -> Floats:
    """Where `poses` (N x 3) lie in the body frames of `states`, as N x 2."""
    return into_body(states, poses[:, :2].T - states[:2]).T


def into_odom(poses: Floats, vectors: Floats) -> Floats:
    """Vectors (N x 2) in the body frames of `poses` (N x 3), in `odom` (2 x N)."""
    turned = (vectors[:, 0] + 1j * vectors[:, 1]) * np.exp(1j * poses[:, 2])
    return np.array([turned.real, turned.imag])


@compiled
def into_body(states: Floats, vectors: Floats) -> Floats:
    """Vectors (2 x N) in `odom`, in the body frames of `states`."""
    turned = np.empty((2, states.shape[1]))
    for n in range(states.shape[1]):
        cos, sin, east, north = states[2, n], states[3, n], vectors[0, n], vectors[1, n]
        turned[0, n], turned[1, n] = cos * east + sin * north, cos * north - sin * east
    return turned


def advance(
    predictor: Predictor,
    states: Floats,
    actions: Floats,
    ground: tuple[Floats, Ints, Ints],
    widening: Floats = UNWIDENED,
    heading: Heading | None = None,
) -> tuple[Floats, Step]:
    """The states one step later, and the prediction that moved them.

    Args:
        predictor: The model.
        states: Where the step starts.
        actions: m x N; in `odom` for a headingless model.
        ground: The `latents`, `ground` and `status` of `Situations`.
        widening: As for `Predictor.step`.
        heading: How a headingless base turns; without it, it does not.
    """
    dynamics = predictor.dynamics
    in_body = into_body(states, actions) if dynamics.headingless else actions
    departure = predictor.departure(states[4:PLANAR], in_body)
    after, step = advance_compiled(
        predictor.tables, Kinematics.of(dynamics), states, actions, *ground, widening, departure
    )
    if heading and dynamics.headingless:
        _turn_base(after, heading(after))
        _remember(states, after, in_body, step.leaf, step.unpublished)
    return after, step


@compiled
def advance_compiled(
    tables: Tables,
    kinematics: Kinematics,
    states: Floats,
    actions: Floats,
    latents: Floats,
    ground: Ints,
    status: Ints,
    widening: Floats,
    departure: Floats,
) -> tuple[Floats, Step]:
    """`advance`, given its `Predictor.departure` and with no `heading`."""
    actions = into_body(states, actions) if kinematics.headingless else actions
    situations = Situations(states[4:PLANAR], states[PLANAR:], latents, ground, status)
    step = predict(tables, situations, actions, widening, departure)
    after = _move(states, step.mean, step.leaf, step.unpublished, kinematics)
    _slide(after, step, kinematics.dt)
    _remember(states, after, actions, step.leaf, step.unpublished)
    return after, step


@compiled
def _move(
    states: Floats, mean: Floats, leaves: Ints, unpublished: Floats, kinematics: Kinematics
) -> Floats:
    """Velocities that nothing predicts are held, and poses that nothing predicts follow them."""
    count, (planar_index, dt, headingless) = states.shape[1], kinematics
    after, change = np.empty_like(states), np.empty((6, count))
    for axis in range(3):
        for n in range(count):
            learned = unpublished[axis, n] if len(unpublished) and leaves[n] >= 0 else 0.0
            change[3 + axis, n] = 0.0 if headingless else states[4 + axis, n] + learned
    for row in (3, 4, 5, 0, 1, 2):
        for i in range(len(planar_index)):
            if planar_index[i] == row:
                for n in range(count):
                    change[row, n] = mean[n, i]
                break
        else:
            for n in range(count * (row < 3)):
                change[row, n] = dt * change[row + 3, n]
    for n in range(count):
        cos, sin, ahead, left = states[2, n], states[3, n], change[0, n], change[1, n]
        turn = change[2, n]
        turn_cos, turn_sin = (math.cos(turn), math.sin(turn)) if turn else (1.0, 0.0)
        after[0, n] = states[0, n] + cos * ahead - sin * left
        after[1, n] = states[1, n] + sin * ahead + cos * left
        after[2, n], after[3, n] = cos * turn_cos - sin * turn_sin, sin * turn_cos + cos * turn_sin
        after[4, n], after[5, n], after[6, n] = change[3, n], change[4, n], change[5, n]
    return after


@compiled
def _slide(states: Floats, step: Step, dt: float) -> None:
    """Give back the speed that the ground cannot take, and the distance that goes with it."""
    for n in range(states.shape[1]):
        if step.leaf[n] >= 0 and step.slide[n]:
            states[4, n] += step.slide[n]
            states[0, n] += states[2, n] * step.slide[n] * dt / 2
            states[1, n] += states[3, n] * step.slide[n] * dt / 2


@compiled
def _turn_base(states: Floats, turn: Floats) -> None:
    """Turn the body frame under a velocity that stays as it is."""
    for n in range(states.shape[1]):
        c, s = turn[0, n], turn[1, n]
        cos, sin, vx, vy = states[2, n], states[3, n], states[4, n], states[5, n]
        states[2, n], states[3, n] = cos * c - sin * s, sin * c + cos * s
        states[4, n], states[5, n] = c * vx + s * vy, c * vy - s * vx


@compiled
def _remember(
    before: Floats, after: Floats, actions: Floats, leaves: Ints, unpublished: Floats
) -> None:
    """Fill in the history of `after`. The ground is taken to be the plane that it started on."""
    if len(before) == PLANAR:
        return
    count, width = before.shape[1], len(actions)
    old, new = before[PLANAR:], after[PLANAR:]
    for n in range(count):
        cos = after[2, n] * before[2, n] + after[3, n] * before[3, n]
        sin = after[3, n] * before[2, n] - after[2, n] * before[3, n]
        ahead, left = old[SLOPE, n], old[SLOPE + 1, n]
        new[SLOPE, n], new[SLOPE + 1, n] = cos * ahead + sin * left, cos * left - sin * ahead
    for axis in range(3):
        for n in range(count):
            change = new[STEP_CHANGE + axis, n] = after[4 + axis, n] - before[4 + axis, n]
            learned = len(unpublished) > 0 and leaves[n] >= 0
            latest = unpublished[3 + axis, n] if learned else LATEST_SHARE * change
            new[LATEST_CHANGE + axis, n] = latest
    for row in range(COMMANDS, len(new)):
        for n in range(count):
            newest = row < COMMANDS + width
            new[row, n] = actions[row - COMMANDS, n] if newest else old[row - width, n]
