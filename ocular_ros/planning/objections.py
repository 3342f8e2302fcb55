"""What can be wrong with a stop."""

import math
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Floats, Ints
from ocular_ros.compiled import compiled
from ocular_ros.planning.blind import FACING
from ocular_ros.planning.fields import Field, value_at, values_at

TUBE_FACTOR = math.sqrt(2)
"""A robot may ride the limit at every obstacle, and one miss in ten would be far too many. Gaussian
errors leave a tube that is so much wider with a chance of alpha squared."""
SAFE, OBSTACLE, UNSEEN, UNCALIBRATED, NO_STOP, PAST_GOAL = range(6)
REASONS = (
    "",
    "it could not stop clear of an obstacle",
    "it could not stop inside what the camera has seen",
    "calibration has not met this ground or motion, so it may only creep",
    "it would not come to rest",
    "it could not stop at the goal",
)
OVER_A_CREEP = 1.25
"""A base that is told to creep is predicted to go a little faster or slower."""
_LEAVING_ROOM = 0.5
"""Metres beyond the margin, within which the robot is still at an obstacle and may leave it."""
WOBBLE = 0.03
"""Metres that a base may shift as it turns on the spot, or before it answers a command."""
_TURNING_CREEPS = 3.0
"""A forward camera never sees the inside of a tight turn. Up to so many times the speed of a
creep, the robot's flank may sweep it."""
_NOT_YET_SLOWING = 0.95
_PASSING_ARC = np.linspace(0.1, 1.0, 10)
"""Metres ahead at which an arc is checked for whether it leads past an obstacle."""


class Limits(NamedTuple):
    """The planner's settings of these names, and the yaw of the camera (rad)."""

    radius: float
    margin: float
    creep_speed: float
    rest_speed: float
    camera_yaw: float
    goal_tolerance: float
    held_seconds: float
    """For which a command is held before the stop."""
    weakest_braking: float
    """m/s^2. With no camera any ground may be the worst; with one, this is infinite."""


@compiled
def objections_to(
    start: Floats,
    states: Floats,
    radius: Floats,
    leaves: Ints,
    steps: Ints,
    asked: Floats,
    clearance: Field,
    seen: Field,
    limits: Limits,
    least_room: float,
    goal: tuple[float, float],
) -> Ints:
    """SAFE, or what is wrong with each of N stops.

    Args:
        start: 7 x 1.
        states: H x 7 x N.
        radius: H x N, of the tubes.
        leaves: H x N.
        steps: N: how many of the H steps belong to each.
        asked: N body-frame velocities that were commanded, as complex numbers; NaN if none is.
        clearance: The distance to obstacles.
        seen: The distance to unseen ground.
        limits: The settings.
        least_room: The least clearance that a creep inside the margin may leave (m).
        goal: A position not to slide past, or NaN.
    """
    objections = np.zeros(len(steps), dtype=np.int64)
    x0, y0, speed_now = start[0, 0], start[1, 0], math.hypot(start[4, 0], start[5, 0])
    room_now, heading = value_at(clearance, x0, y0), complex(start[2, 0], start[3, 0])
    camera = heading * np.exp(1j * limits.camera_yaw)
    velocity_now = heading * complex(start[4, 0], start[5, 0])
    kept_clear, creep = limits.radius + limits.margin, OVER_A_CREEP * limits.creep_speed
    passing = np.full(len(steps), np.inf)
    for n in range(len(steps)):
        path, tube = states[: steps[n], :, n], radius[: steps[n], n]
        x, y, speed = path[:, 0].copy(), path[:, 1].copy(), np.hypot(path[:, 4], path[:, 5])
        promised = leaves[: steps[n], n] >= 0
        creeps = max(speed.max(), speed_now) <= creep
        creeps &= not abs(asked[n]) > limits.creep_speed + 1e-9
        travel = complex(x[-1] - x0, y[-1] - y0)
        if creeps and not math.isnan(asked[n].real):
            # At a creep, a base goes where it is told; the fallback's mean may say otherwise.
            travel = asked[n] * heading
            if not promised.all():
                told = (velocity_now + travel) * np.linspace(0, limits.held_seconds, len(x))
                x, y = x0 + told.real, y0 + told.imag
        room, view = values_at(clearance, x, y), values_at(seen, x, y)
        stays, ahead = abs(travel) <= WOBBLE / 3, travel / (abs(travel) + 1e-12)
        nose = complex(x[-1], y[-1]) + ahead * limits.radius
        view_ahead = value_at(seen, nose.real, nose.imag)
        is_clear = np.all(room >= kept_clear + TUBE_FACTOR * tube)
        # The tube of a robot at an obstacle overlaps it, whichever way it goes.
        wobbles = creeps and room.min() >= room_now - WOBBLE
        no_nearer, leaves_it = wobbles and room.min() >= least_room, wobbles and not stays
        leaves_it &= room[-1] > room_now + (0 if no_nearer else WOBBLE / 10)
        if creeps and not (is_clear or leaves_it or stays) and promised.all():
            # A car that has halted beside an obstacle can only leave by passing it.
            arc = _room_on_arc(path, clearance)
            nearest = min(room.min(), arc.min())
            if nearest >= limits.radius + limits.margin / 2 and arc[-1] > room_now + WOBBLE:
                leaves_it, passing[n] = True, arc.min()
        flank = limits.radius * (speed.max() > _TURNING_CREEPS * limits.creep_speed)
        to_goal = np.hypot(x - goal[0], y - goal[1])
        if not (creeps or promised.all()):
            unseen = view[np.argmin(promised)] < limits.radius
            hit = room.min() < limits.radius
            objections[n] = OBSTACLE if hit else UNSEEN if unseen else UNCALIBRATED
        elif not (is_clear or leaves_it or (wobbles and stays)):
            objections[n] = OBSTACLE
        elif creeps:
            looking = (ahead * camera.conjugate()).real >= FACING
            escaping = leaves_it and room_now < kept_clear + _LEAVING_ROOM
            objections[n] = SAFE if stays or looking or escaping or view_ahead > 0 else UNSEEN
        elif speed[-1] >= limits.rest_speed:
            objections[n] = NO_STOP
        elif not (np.all(view >= flank + tube) and view_ahead >= tube[-1]):
            objections[n] = UNSEEN
        elif to_goal.min() < min(
            to_goal[-1] - limits.goal_tolerance / 2, 3 * limits.goal_tolerance
        ):
            objections[n] = PAST_GOAL
        else:
            objections[n] = _objection_to_slide(path, speed, clearance, seen, limits)
    widest = np.where((passing < np.inf) & (objections == SAFE), passing, 0.0).max()
    objections[passing < widest - WOBBLE] = OBSTACLE
    return objections


@compiled
def _room_on_arc(path: Floats, clearance: Field) -> Floats:
    """The clearance along the arc that goes on from a `path` (H x 7), bent as at its fastest."""
    x, y, cos, sin = path[-1, :4]
    vx, vy, wz = path[np.argmax(np.abs(path[:, 4])), 4:]
    speed = math.hypot(vx, vy) + 1e-9
    strides = _PASSING_ARC[0] / speed * complex(vx, vy) * np.exp(1j * wz / speed * _PASSING_ARC)
    arc = complex(x, y) + complex(cos, sin) * np.cumsum(strides)
    return values_at(clearance, arc.real.copy(), arc.imag.copy())


@compiled
def _objection_to_slide(
    path: Floats, speed: Floats, clearance: Field, seen: Field, limits: Limits
) -> int:
    """To sliding straight on with the weakest braking, from where a `path` (H x 7) slows down."""
    if limits.weakest_braking == math.inf:
        return SAFE
    if limits.weakest_braking == 0:
        return UNCALIBRATED
    last = np.flatnonzero(speed >= _NOT_YET_SLOWING * speed.max())[-1]
    x, y, cos, sin, vx, vy, _ = path[last]
    whole = complex(cos, sin) * complex(vx, vy) * speed[last] / (2 * limits.weakest_braking)
    line = complex(x, y) + whole * np.linspace(0, 1, 64)
    east, north = line.real.copy(), line.imag.copy()
    if values_at(clearance, east, north).min() < limits.radius + limits.margin:
        return OBSTACLE
    return SAFE if values_at(seen, east, north).min() > 0 else UNSEEN
