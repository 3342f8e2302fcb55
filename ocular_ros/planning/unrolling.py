"""The compiled loop of a rollout, and the record that it keeps."""

import math
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Floats, Ints
from ocular_ros.compiled import compiled
from ocular_ros.model.predictor import Step, Tables, xi_of
from ocular_ros.model.stepping import PLANAR, Kinematics, advance_compiled
from ocular_ros.planning.ground import Cells, cells_under

_STILL_SLOWING = 0.99


class Braking(NamedTuple):
    """Rollout n brakes from step `start[n]` on."""

    start: Ints
    gain: float
    """Acceleration for each m/s; 0 for a base that is commanded a velocity of zero."""
    limits: Floats
    """H: the hardest braking at each step (m/s^2)."""


class Ending(NamedTuple):
    """When a stop is over; see `CalibratedRollouts.stops`."""

    shortest: int
    rest_speed: float
    creep: float


NO_ENDING = Ending(2**31, 0.0, math.inf)


class Course(NamedTuple):
    """What N rollouts of up to H steps are to do, and what they have done so far."""

    actions: Floats
    """H x m x N. Braking overwrites them."""
    braking: Braking
    ending: Ending
    has_tube: bool
    states: Floats
    """H x 7 x N."""
    leaf: Ints
    status: Ints
    spread: Floats
    """H x N: each step's drift, or without a tube its xi."""
    steps: Ints
    """N: how many steps of each count; H until it has ended."""

    @classmethod
    def of(cls, actions: Floats, braking: Braking, ending: Ending, has_tube: bool) -> "Course":
        """Before its first step."""
        steps, _, count = actions.shape
        leaf, status = np.empty((2, steps, count), dtype=np.int64)
        states, spread = np.empty((steps, PLANAR, count)), np.empty((steps, count))
        return cls(
            actions, braking, ending, has_tube, states, leaf, status, spread, np.full(count, steps)
        )


@compiled
def run_on(
    course: Course,
    tables: Tables,
    kinematics: Kinematics,
    cells: Cells,
    widening: Floats,
    states: Floats,
    taken: int,
    scouted: int,
) -> tuple[int, Floats, Ints, Floats]:
    """Go on from the `states` after `taken` steps, to the end or to ground that is not encoded.

    The nominal model must be linear. A call of the encoder costs as much as ten footprints, so
    the next `scouted` steps are guessed, as if the ground stayed the same, and encoded with it.

    Returns:
        The steps now taken, the states after them, and the cells to encode with their poses.
    """
    rows, status, stale, poses = cells_under(cells, states)
    linear = np.zeros((0, 0))
    while not len(stale):
        brake_as_due(course, taken, states)
        states, step = advance_compiled(
            tables, kinematics, states, course.actions[taken], cells.latents,
            rows, status, widening, linear,
        )  # fmt: skip
        taken += 1
        if record(course, taken, states, step, tables.log_volume):
            break
        last_rows, last_status = rows, status
        rows, status, stale, poses = cells_under(cells, states)
        guessed = states
        for number in range(taken, min(taken + scouted * (len(stale) > 0), len(course.actions))):
            brake_as_due(course, number, guessed)
            guessed, _ = advance_compiled(
                tables, kinematics, guessed, course.actions[number], cells.latents,
                last_rows, last_status, widening, linear,
            )  # fmt: skip
            _, _, more, more_poses = cells_under(cells, guessed)
            stale, poses = np.concatenate((stale, more)), np.concatenate((poses, more_poses))
    return taken, states, stale, poses


@compiled
def record(course: Course, taken: int, states: Floats, step: Step, log_volume: float) -> bool:
    """Keep step number `taken`, counted from 1. Returns whether all rollouts have ended."""
    spread = step.drift if course.has_tube else xi_of(step, log_volume)
    (shortest, rest_speed, creep), last, steps = course.ending, taken - 1, course.steps
    kept, leaf, status = course.states[last], course.leaf[last], course.status[last]
    for row in range(PLANAR):
        for n in range(len(steps)):
            kept[row, n] = states[row, n]
    for n in range(len(steps)):
        leaf[n], status[n], course.spread[last, n] = step.leaf[n], step.status[n], spread[n]
    before = course.states[max(last - 1, 0)]
    for n in range(len(steps) * (creep < math.inf)):
        speed = math.sqrt(states[4, n] ** 2 + states[5, n] ** 2)
        earlier = math.sqrt(before[4, n] ** 2 + before[5, n] ** 2)
        settled = speed < rest_speed or _STILL_SLOWING * earlier < speed <= creep
        if (settled and taken >= shortest) or (leaf[n] < 0 and not speed <= creep):
            steps[n] = min(steps[n], taken)
    return bool(steps.max() <= taken)


@compiled
def brake_as_due(course: Course, number: int, states: Floats) -> None:
    """Set the actions of step `number`, counted from 0, for the rollouts that brake by then."""
    start, gain, limits = course.braking
    for n in range(len(start)):
        if start[n] <= number:
            brake(states, course.actions[number], n, gain, limits[number])


@compiled
def brake(states: Floats, actions: Floats, n: int, gain: float, limit: float) -> None:
    """In column `n`, accelerate against the velocity, or with no `gain` command no velocity."""
    if not gain:
        actions[:, n] = 0.0
        return
    cos, sin, vx, vy = states[2, n], states[3, n], states[4, n], states[5, n]
    pull = min(gain, limit / (math.sqrt(vx * vx + vy * vy) + 1e-12))
    actions[0, n], actions[1, n] = -pull * (cos * vx - sin * vy), -pull * (sin * vx + cos * vy)
