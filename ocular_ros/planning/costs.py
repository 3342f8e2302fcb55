"""The planner's costs: functions that score a whole batch of rollouts, summed over the horizon."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Floats, Ints
from ocular_ros.compiled import compiled
from ocular_ros.planning.blind import blind_distance, camera_headings
from ocular_ros.planning.fields import Field, value_at, values_at
from ocular_ros.planning.rollouts import Rollouts
from ocular_ros.settings import Settings
from ocular_ros.status import Status
from ocular_ros.terrain.map import Grid

_AIM = 0.7
"""Rollouts must pass a subgoal this much closer than the robot has to, to allow for noise."""
_OPEN_LOOP_SECONDS = 0.5
"""The tube is for actions that are never corrected, but by then the robot has planned again."""
_CREEP_SECONDS = 1.0
"""Farther ahead than this, the robot will have planned again before it meets a novel step."""
_NOVEL_INPUT = int(Status.NOVEL_INPUT)
OFF_THE_LINE = 0.5
"""Metres. A robot that has strayed farther takes a new line."""
_LINE_WEIGHT, _LINE_AHEAD, _LINE_ENDS = 4.0, 0.7, 2.0
"""Progress hardly changes a little off the line, so without this cost a robot weaves. It judges a
point so many metres ahead, which damps the steering, and ends so far (m) before a subgoal."""
_LOOK_AHEAD = 0.3
"""Metres; about a robot's radius."""
_METRES_PER_RADIAN = 3.0
"""More than a car's turning radius, so that driving round pays although it first leads away."""
_LONGEST_REVERSE = 3.0
"""Metres. A nearer goal may be backed up to."""


class Scene(NamedTuple):
    """What rollouts are scored against."""

    clearance: Field
    to_goal: Field
    to_next_goal: Field
    """The same as `to_goal` on the last leg."""
    goal: tuple[float, float]
    is_last_leg: bool
    line_from: tuple[float, float]
    """Where the straight line to the goal that is being held starts; NaN if it is blocked."""
    grid: Grid


class Batch(NamedTuple):
    """What a cost is given: N rollouts of H steps, and all that they were made from."""

    rollouts: Rollouts
    actions: Floats
    """H x m x N."""
    previous_action: Floats
    """m: the one last sent."""
    start: Floats
    """7 x 1, laid out as a state of `rollouts`."""
    scene: Scene
    steers: bool
    """Whether the action is a forward speed and a turn rate, rather than an acceleration."""
    dt: float


Cost = Callable[[Batch], Floats]
"""Gives N costs, and is known by its `__name__`. One that is not finite forbids that rollout."""


def default_costs(settings: Settings) -> list[Cost]:
    """The planner's own costs, weighted by `settings.planner`."""
    planner = settings.planner
    kept_clear = planner.robot_radius + planner.margin
    camera_yaw = settings.camera.rpy[2] if settings.camera.rpy else 0.0

    def progress(batch: Batch) -> Floats:
        passing = _AIM * planner.subgoal_tolerance
        return _progress(batch.rollouts.states, batch.scene, passing, _LOOK_AHEAD * batch.steers)

    def collision(batch: Batch) -> Floats:
        rollouts, clearance = batch.rollouts, batch.scene.clearance
        # A robot that is already too close may move, as long as it gets no closer.
        contact = min(planner.robot_radius, value_at(clearance, *batch.start[:2, 0]) - 0.02)
        return _collision(rollouts.states, clearance, kept_clear, contact, planner.collision_weight)

    def uncertainty(batch: Batch) -> Floats:
        rollouts = batch.rollouts
        radius = rollouts.radius[: math.ceil(_OPEN_LOOP_SECONDS / batch.dt - 1e-9)]
        overlap = _tube_overlap(rollouts.states, radius, batch.scene.clearance, kept_clear)
        return planner.uncertainty_weight * overlap

    def smoothness(batch: Batch) -> Floats:
        return planner.smoothness_weight * _smoothness(batch.actions, batch.previous_action)

    def stopping(batch: Batch) -> Floats:
        states, status = batch.rollouts.states, batch.rollouts.status
        soon = math.ceil(_CREEP_SECONDS / batch.dt)
        excess = _overspeed(states, status, planner.max_speed, planner.creep_speed, soon)
        return planner.stopping_weight * excess

    def blindness(batch: Batch) -> Floats:
        start, states, dt = batch.start, batch.rollouts.states, batch.dt
        # A model that is not steered has no turn rate, and its rollouts may turn in an instant.
        fastest_turn = math.pi if batch.steers else min(planner.max_turn_rate * dt, math.pi)
        return planner.blindness_weight * blind_distance(
            start,
            states,
            batch.actions[:, 0] * float(batch.steers),
            camera_headings(start, states, camera_yaw, fastest_turn),
            batch.scene.grid,
            kept_clear,
            dt,
            planner.rest_speed * batch.steers,
        )

    def heading(batch: Batch) -> Floats:
        return _facing_away(batch.start, batch.rollouts.states, batch.scene.to_goal, camera_yaw)

    def straightness(batch: Batch) -> Floats:
        strafes = not batch.steers or len(batch.previous_action) > 2
        return _LINE_WEIGHT * _off_the_line(batch.rollouts.states, batch.scene, strafes)

    return [
        progress,
        collision,
        uncertainty,
        smoothness,
        stopping,
        blindness,
        heading,
        straightness,
    ]


def _facing_away(start: Floats, states: Floats, to_goal: Field, camera_yaw: float) -> Floats:
    """The turn left until a far goal is no longer behind the camera, in metres of progress."""
    x, y, cos, sin = start[:4, 0]
    step = to_goal.resolution * np.array([[0, 1, 0], [0, 0, 1]])
    here, east, north = values_at(to_goal, x + step[0], y + step[1])
    wanted = math.atan2(here - north, here - east) - camera_yaw
    wanted_cos, wanted_sin = math.cos(wanted), math.sin(wanted)
    if here < _LONGEST_REVERSE or cos * wanted_cos + sin * wanted_sin >= 0:
        return np.zeros(states.shape[2])
    away = -(states[:, 2] * wanted_cos + states[:, 3] * wanted_sin)
    return np.asarray(_METRES_PER_RADIAN * np.arcsin(away.clip(0, 1)).sum(axis=0))


@compiled
def _progress(states: Floats, scene: Scene, passing: float, look_ahead: float) -> Floats:
    """The way left through this goal and the next. A point ahead of the nose makes turning pay."""
    steps, _, count = states.shape
    cost, passed = np.zeros(count), np.zeros(count, dtype=np.bool_)
    (goal_x, goal_y), resolved = scene.goal, look_ahead + scene.to_goal.resolution
    passing *= not scene.is_last_leg
    next_leg = value_at(scene.to_next_goal, goal_x, goal_y) + passing if passing else 0.0
    straight, nose_x, nose_y = np.empty(count), np.empty(count), np.empty(count)
    for step in range(steps):
        x, y, cos, sin = states[step, 0], states[step, 1], states[step, 2], states[step, 3]
        for n in range(count):
            straight[n] = math.sqrt((x[n] - goal_x) ** 2 + (y[n] - goal_y) ** 2)
            passed[n] |= straight[n] < passing
        for n in range(count):
            ahead = look_ahead if passed[n] else min(look_ahead, straight[n] / 2)
            nose_x[n], nose_y[n] = x[n] + ahead * cos[n], y[n] + ahead * sin[n]
        this_way = values_at(scene.to_goal, nose_x, nose_y)
        next_way = values_at(scene.to_next_goal, nose_x, nose_y) if passed.any() else this_way
        for n in range(count):
            direct = max(straight[n] - look_ahead, straight[n] / 2)
            way = this_way[n] if straight[n] >= resolved else direct
            cost[n] += next_way[n] if passed[n] else next_leg + way
    return cost


@compiled
def _off_the_line(states: Floats, scene: Scene, strafes: bool) -> Floats:
    """How far a point ahead is from the line, except where it rounds a goal that it passes."""
    steps, _, count = states.shape
    cost, (goal_x, goal_y) = np.zeros(count), scene.goal
    east, north = goal_x - scene.line_from[0], goal_y - scene.line_from[1]
    length = math.hypot(east, north)
    ends = -np.inf if scene.is_last_leg else _LINE_ENDS * length
    for step in range(steps if length > 0 else 0):
        for n in range(count):
            x, y = goal_x - states[step, 0, n], goal_y - states[step, 1, n]
            way = complex(states[step, 2, n], states[step, 3, n])
            if strafes:  # It goes where its velocity points, for about a second.
                way *= complex(states[step, 4, n], states[step, 5, n])
            veer = _LINE_AHEAD * (way.real * north - way.imag * east)
            off = min(abs(x * north - y * east - veer) / length, OFF_THE_LINE)
            cost[n] += off if x * east + y * north > ends else 0.0
    return cost


@compiled
def _collision(
    states: Floats, clearance: Field, kept_clear: float, contact: float, weight: float
) -> Floats:
    """How far `kept_clear` overlaps obstacles; infinite if the robot comes within `contact`."""
    steps, _, count = states.shape
    overlap, free = np.zeros(count), np.ones(count, dtype=np.bool_)
    for step in range(steps):
        room = values_at(clearance, states[step, 0], states[step, 1])
        for n in range(count):
            free[n] &= room[n] >= contact
            overlap[n] += max(kept_clear - room[n], 0.0)
    return np.where(free, weight * overlap, np.inf)


@compiled
def _tube_overlap(states: Floats, radius: Floats, clearance: Field, kept_clear: float) -> Floats:
    """What the tube adds to the overlap. Its last `radius` serves all later steps."""
    steps, _, count = states.shape
    overlap = np.zeros(count)
    for step in range(steps):
        room = values_at(clearance, states[step, 0], states[step, 1])
        region = radius[min(step, len(radius) - 1)]
        for n in range(count):
            excess = region[n] - max(room[n] - kept_clear, 0.0)
            overlap[n] += 0.0 if excess < 0 else excess  # NaN must get through.
    return overlap


@compiled
def _smoothness(actions: Floats, previous: Floats) -> Floats:
    """Squared changes of the action, starting from the one last sent."""
    steps, width, count = actions.shape
    cost = np.zeros(count)
    for field in range(width):
        for n in range(count):
            cost[n] += (actions[0, field, n] - previous[field]) ** 2
        for step in range(1, steps):
            for n in range(count):
                cost[n] += (actions[step, field, n] - actions[step - 1, field, n]) ** 2
    return cost


@compiled
def _overspeed(
    states: Floats, status: Ints, max_speed: float, creep_speed: float, soon: int
) -> Floats:
    """Speed over the limit, which is a creep where one of the first `soon` steps is novel."""
    steps, _, count = states.shape
    cost, slowest = np.zeros(count), min(creep_speed, max_speed)
    for step in range(steps):
        for n in range(count):
            speed = math.sqrt(states[step, 4, n] ** 2 + states[step, 5, n] ** 2)
            limit = slowest if step < soon and status[step, n] == _NOVEL_INPUT else max_speed
            cost[n] += max(speed - limit, 0.0)
    return cost
