"""The rule that sets the speed: after any command the robot must still be able to stop."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Floats, Ints
from ocular_ros.compiled import compiled
from ocular_ros.model.model import Model
from ocular_ros.motion.history import COMMANDS
from ocular_ros.planning.blind import FACING
from ocular_ros.planning.commands import calibrated_range, command_limits, moves
from ocular_ros.planning.fields import Field, clearance_field, value_at, values_at
from ocular_ros.planning.rollouts import CalibratedRollouts, Rollouts
from ocular_ros.readings import Odometry
from ocular_ros.settings import Settings
from ocular_ros.terrain.classes import UNKNOWN, class_flags, obstacle_codes
from ocular_ros.terrain.map import Grid

HELD_STEPS = 2
"""A command is judged again after a step, or a little later when its successor is overdue."""
SAFE, OBSTACLE, UNSEEN, UNCALIBRATED, NO_STOP, PAST_GOAL = range(6)
REASONS = (
    "",
    "it could not stop clear of an obstacle",
    "it could not stop inside what the camera has seen",
    "calibration has not met this ground or motion, so it may only creep",
    "it would not come to rest",
    "it could not stop at the goal",
)
_FROM_STOP, _FROM_SIDE = np.linspace(0, 1, 11)[:-1], np.linspace(0, 1, 8)[:-1]
_FROM_LAST = np.array([-0.15, 0.0, 0.08, 0.2, 0.4])
_OVER_A_CREEP = 1.25
"""A base that is told to creep is predicted to go a little faster or slower."""
_LEAVING_ROOM = 0.5
"""Metres beyond the margin, within which the robot is still at an obstacle and may leave it."""
_WOBBLE = 0.03
"""Metres that a base may shift as it turns on the spot, or before it answers a command."""
_IS_UNKNOWN = np.arange(256) == UNKNOWN


class Choice(NamedTuple):
    """A command after which the robot can stop; or, if there is none, the one that brakes."""

    action: Floats
    """m, as rollouts take it."""
    stop: Rollouts
    """One rollout: that action, and then braking to rest."""
    objection: int
    """Why the wish was not granted: an index into `REASONS`."""
    is_safe: bool


class _Limits(NamedTuple):
    radius: float
    margin: float
    creep_speed: float
    rest_speed: float
    camera_yaw: float
    goal_tolerance: float


class StoppingRule:
    """Judges commands from the start that `rollouts` was last updated to."""

    def __init__(self, rollouts: CalibratedRollouts, settings: Settings) -> None:
        model, planner, classes = rollouts.model, settings.planner, settings.classes
        self._rollouts, self._moves = rollouts, moves(model.dynamics)
        self._braking_limit = command_limits(model, settings)[1].min()
        self._range = calibrated_range(model)
        self._velocity = self._moves * np.where(np.isin(model.dynamics.action, "linear.y"), 1j, 1)
        # A class that was never driven on may well be a wall that nobody listed.
        self._blocked = obstacle_codes(classes) | ~(
            model.known_ground.driven | class_flags(classes, classes.passable)
        )
        self._limits = _Limits(
            planner.robot_radius,
            planner.margin,
            planner.creep_speed,
            planner.rest_speed,
            settings.camera.rpy[2] if settings.camera.rpy else 0.0,
            planner.goal_tolerance,
        )
        self._mapped: Grid | None = None

    def fields(self) -> tuple[Field, Field]:
        """The distances to the nearest obstacle, and to the nearest ground that was not seen."""
        if (grid := self._rollouts.ground.grid) is not self._mapped:
            self._fields = clearance_field(grid, self._blocked), clearance_field(grid, _IS_UNKNOWN)
            self._mapped = grid
        return self._fields

    def nearest(
        self, wish: Floats, last: Floats, goal: tuple[float, float] = (math.nan, math.nan)
    ) -> Choice:
        """The `wish` (m), if the robot can stop after it, else the nearest action that allows it.

        `last` is the action in force. With a `goal`, the robot must also not slide past it.
        """
        rollouts, limits = self._rollouts, self._limits
        actions = self._candidates(wish, last)
        stops, steps = rollouts.stops(
            actions,
            HELD_STEPS,
            self._braking_limit,
            limits.rest_speed,
            _OVER_A_CREEP * limits.creep_speed,
        )
        objections = _objections(
            rollouts.start, stops.states, stops.radius, stops.leaf, steps, self._asked(actions),
            *self.fields(), limits, goal,
        )  # fmt: skip
        distance = np.square(actions - actions[:, 1:2]).sum(axis=0)
        distance[0], distance[objections != SAFE] = -1, np.inf
        is_safe = bool(distance.min() < np.inf)
        chosen = int(distance.argmin()) if is_safe else 2
        stop = stops.only(chosen, steps[chosen])
        return Choice(actions[:, chosen], stop, int(objections[0]), is_safe)

    def _asked(self, actions: Floats) -> Floats:
        """The body-frame velocity that each action commands, as a complex number; else NaN."""
        if self._rollouts.model.dynamics.headingless:
            return np.full(actions.shape[1], complex(math.nan))
        return np.asarray(self._velocity @ actions)

    def _candidates(self, wish: Floats, last: Floats) -> Floats:
        """m x N: the wish, the same within the calibrated range, braking, and what lies between."""
        brake = self._rollouts.braking_action(self._braking_limit)
        if self._rollouts.model.dynamics.headingless:
            known = wish * min(1, self._range[1].min() / (math.hypot(*wish) + 1e-12))
            side, slow = np.zeros(2), (known / 4, known / 8)
        else:
            known = wish.clip(*self._range)
            side, speed = known * ~self._moves, math.hypot(*known[self._moves]) + 1e-12
            share = min(self._limits.creep_speed / speed, 1)
            slow = side + (known - side) * share, (side + (known - side) * share) / 2
            last = last.clip(np.minimum(known, 0), np.maximum(known, 0))
        lines = (
            start + np.outer(shares, known - start)
            for start, shares in ((brake, _FROM_STOP), (side, _FROM_SIDE), (last, _FROM_LAST))
        )
        actions = np.vstack([wish, known, *lines, *slow])
        if not self._rollouts.model.dynamics.headingless:
            actions[1:] = actions[1:].clip(np.minimum(known, 0), np.maximum(known, 0))
        else:
            length = np.linalg.norm(actions[1:], axis=1, keepdims=True) + 1e-12
            actions[1:] *= np.minimum(1, max(math.hypot(*known), math.hypot(*brake)) / length)
        return np.ascontiguousarray(actions.T)


def stopping_distances(
    model: Model, code: int, speeds: Sequence[float] | Floats, settings: Settings | None = None
) -> Floats:
    """How far (m) the robot may go after it begins to brake on level ground of the class `code`.

    That is the mean and the tube, from each of the steady `speeds` (m/s). It is infinite where
    calibration has not met such a stop.
    """
    settings = settings or model.settings
    rollouts, planner = CalibratedRollouts(model), settings.planner
    limit, dynamics = command_limits(model, settings)[1].min(), model.dynamics
    distances = []
    for speed in speeds:
        reach = 4 + 3 * speed * speed  # Room to stop on a seventh of a gravity's tenth.
        grid = Grid(np.full((256, 256), code, np.uint8), (-reach / 4, -reach * 0.625), reach / 205)
        history = np.zeros(max(model.history_width, COMMANDS))
        history[COMMANDS :: len(dynamics.action)] = speed * (not dynamics.headingless)
        rollouts.update(grid, Odometry.planar(0, (0, 0, 0), (speed, 0, 0)), history=history)
        brake = rollouts.braking_action(limit)[:, None]
        stops, (steps,) = rollouts.stops(brake, 1, limit, planner.rest_speed, planner.creep_speed)
        stop = stops.only(0, steps)
        at_rest = math.hypot(*stop.states[-1, 4:6]) < planner.rest_speed
        distances.append(math.hypot(*stop.states[-1, :2]) + stop.radius[-1] if at_rest else np.inf)
    return np.array(distances)


@compiled
def _objections(
    start: Floats,
    states: Floats,
    radius: Floats,
    leaves: Ints,
    steps: Ints,
    asked: Floats,
    clearance: Field,
    seen: Field,
    limits: _Limits,
    goal: tuple[float, float],
) -> Ints:
    """SAFE, or what is wrong with each of N stops. `asked` is as `_asked` gives it."""
    objections = np.zeros(len(steps), dtype=np.int64)
    x0, y0, speed_now = start[0, 0], start[1, 0], math.hypot(start[4, 0], start[5, 0])
    room_now, heading = value_at(clearance, x0, y0), complex(start[2, 0], start[3, 0])
    camera = heading * np.exp(1j * limits.camera_yaw)
    kept_clear, creep = limits.radius + limits.margin, _OVER_A_CREEP * limits.creep_speed
    for n in range(len(steps)):
        path, tube = states[: steps[n], :, n], radius[: steps[n], n]
        x, y, speed = path[:, 0].copy(), path[:, 1].copy(), np.hypot(path[:, 4], path[:, 5])
        room, view = values_at(clearance, x, y), values_at(seen, x, y)
        promised = leaves[: steps[n], n] >= 0
        creeps = max(speed.max(), speed_now) <= creep
        creeps &= not abs(asked[n]) > limits.creep_speed + 1e-9
        # At a creep, a base goes where it is told; the fallback's mean may say otherwise.
        travel = complex(x[-1] - x0, y[-1] - y0)
        if creeps and not math.isnan(asked[n].real):
            travel = asked[n] * heading
        stays, ahead = abs(travel) <= _WOBBLE / 3, travel / (abs(travel) + 1e-12)
        nose = complex(x[-1], y[-1]) + ahead * limits.radius
        view_ahead = value_at(seen, nose.real, nose.imag)
        # The tube of a robot at an obstacle overlaps it, whichever way it goes.
        no_nearer = creeps and room.min() >= room_now - _WOBBLE
        leaves_it = no_nearer and room[-1] > room_now
        to_goal = np.hypot(x - goal[0], y - goal[1])
        if not (creeps or promised.all()):
            unseen = view[np.argmin(promised)] < limits.radius
            hit = room.min() < limits.radius
            objections[n] = OBSTACLE if hit else UNSEEN if unseen else UNCALIBRATED
        elif not (np.all(room >= kept_clear + tube) or leaves_it or (no_nearer and stays)):
            objections[n] = OBSTACLE
        elif creeps:
            looking = (ahead * camera.conjugate()).real >= FACING
            escaping = leaves_it and room_now < kept_clear + _LEAVING_ROOM
            objections[n] = SAFE if stays or looking or escaping or view_ahead > 0 else UNSEEN
        elif speed[-1] >= limits.rest_speed:
            objections[n] = NO_STOP
        elif not (np.all(view >= tube) and view_ahead >= tube[-1]):
            objections[n] = UNSEEN
        elif to_goal.min() < min(
            to_goal[-1] - limits.goal_tolerance / 2, 3 * limits.goal_tolerance
        ):
            objections[n] = PAST_GOAL
    return objections
