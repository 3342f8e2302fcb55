"""The planner's cost terms. Each scores the whole batch, and each is summed over the horizon."""

import math
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Bools, Floats, Ints
from ocular_ros.compiled import compiled
from ocular_ros.planning.fields import Field, value_at, values_at
from ocular_ros.planning.rollouts import Rollouts
from ocular_ros.settings.planner import PlannerSettings

TERMS = ("progress", "collision", "uncertainty", "smoothness", "stopping")
_CONTACT_METRES = 2.0
"""Touching an obstacle costs as much as a region that overlaps it by this much."""
_AIM = 0.7
"""Rollouts must pass a subgoal this much closer than the robot has to, to allow for noise."""
_LOOK_AHEAD = 0.3
_SLOWEST_SHARE = 0.25


class Scene(NamedTuple):
    """What rollouts are scored against."""

    clearance: Field
    to_goal: Field
    to_next_goal: Field
    """The same as `to_goal` on the last leg."""
    goal: tuple[float, float]
    is_last_leg: bool


def speed_limits(ground_uncertainty: Floats, settings: PlannerSettings) -> Floats:
    """For each leaf, and last for the fallback (m/s).

    The robot is slower where the model may be worse. Off known ground it may only creep, so it
    slows in time to stop within what it has seen.
    """
    share = np.maximum(ground_uncertainty**-settings.caution, _SLOWEST_SHARE)
    return np.append(settings.max_speed * share, min(settings.creep_speed, settings.max_speed))


def score(
    rollouts: Rollouts,
    actions: Floats,
    previous_action: Floats,
    scene: Scene,
    start: Floats,
    limits: Floats,
    steers: bool,
    settings: PlannerSettings,
) -> tuple[Floats, Bools]:
    """The weighted terms (len(TERMS) x N), and whether each rollout's mean path touches nothing."""
    states = rollouts.states
    # A robot that is already too close may move, as long as it gets no closer.
    room_now = value_at(scene.clearance, start[0, 0], start[1, 0])
    contact = min(settings.robot_radius, room_now - 0.02)
    overlap, feasible = _collision(
        states, rollouts.radius, scene.clearance, settings.robot_radius + settings.margin, contact
    )
    on_known_ground, off_it = _overspeed(states, rollouts.leaf, limits)
    terms = [
        _progress(states, scene, _AIM * settings.subgoal_tolerance, _LOOK_AHEAD * steers),
        settings.collision_weight * overlap,
        settings.uncertainty_weight * on_known_ground,
        settings.smoothness_weight * _smoothness(actions, previous_action),
        settings.stopping_weight * off_it,
    ]
    return np.array(terms), feasible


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
def _collision(
    states: Floats, radius: Floats, clearance: Field, robot_radius: float, contact: float
) -> tuple[Floats, Bools]:
    """How far the calibrated region, grown by the robot's radius, reaches into obstacles."""
    steps, _, count = states.shape
    cost, feasible = np.zeros(count), np.ones(count, dtype=np.bool_)
    for step in range(steps):
        room, reach = values_at(clearance, states[step, 0], states[step, 1]), radius[step]
        for n in range(count):
            feasible[n] &= room[n] >= contact
            cost[n] += max(reach[n] + robot_radius - room[n], 0.0)
            cost[n] += _CONTACT_METRES * (not feasible[n])
    return cost, feasible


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
def _overspeed(states: Floats, leaves: Ints, speed_limits: Floats) -> tuple[Floats, Floats]:
    """Speed over each leaf's limit: on known ground, and off it."""
    steps, _, count = states.shape
    known, unknown = np.zeros(count), np.zeros(count)
    for step in range(steps):
        for n in range(count):
            leaf = leaves[step, n]
            speed = math.sqrt(states[step, 4, n] ** 2 + states[step, 5, n] ** 2)
            excess = max(speed - speed_limits[leaf], 0.0)
            known[n] += excess * (leaf >= 0)
            unknown[n] += excess * (leaf < 0)
    return known, unknown
