"""The rule that sets the speed: after any command the robot must still be able to stop."""

import cmath
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Floats, Ints
from ocular_ros.compiled import compiled
from ocular_ros.model.model import Model
from ocular_ros.motion.history import COMMANDS, remembered_steps
from ocular_ros.planning.blind import FACING
from ocular_ros.planning.commands import calibrated_range, command_limits, moves
from ocular_ros.planning.fields import Field, value_at, values_at
from ocular_ros.planning.rollouts import CalibratedRollouts, Rollouts
from ocular_ros.planning.surroundings import Surroundings
from ocular_ros.readings import Odometry
from ocular_ros.settings import Settings
from ocular_ros.terrain.classes import class_flags, obstacle_codes
from ocular_ros.terrain.map import Grid

HELD_STEPS = 2
"""A command is judged again after a step, or a little later when its successor is overdue."""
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
_FROM_STOP, _FROM_SIDE = np.linspace(0, 1, 11)[:-1], np.linspace(0, 1, 6)[:-1]
_FROM_LAST = np.array([-0.15, 0.0, 0.08, 0.2, 0.4])
_TURN_SHARES = (0.0, -1.0)
_OVER_A_CREEP = 1.25
"""A base that is told to creep is predicted to go a little faster or slower."""
_LEAVING_ROOM = 0.5
"""Metres beyond the margin, within which the robot is still at an obstacle and may leave it."""
_WOBBLE = 0.03
"""Metres that a base may shift as it turns on the spot, or before it answers a command."""
_TURNING_CREEPS = 3.0
"""A forward camera never sees the inside of a tight turn. Up to so many times the speed of a
creep, the robot's flank may sweep it."""
_LEVER = 0.15
"""Metres for each radian. It is short, so that the robot would rather give up a turn than stop."""
_AS_COMMANDED = 0.003
"""The weight of the commands themselves: on ice, many of them have the same effect."""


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
        # A class that was never driven on may well be a wall that nobody listed. But a robot
        # that is learning must creep onto it, and then trusts depth to find the walls.
        drivable = model.known_ground.driven | class_flags(classes, classes.passable)
        drivable |= model.is_learning
        self._surroundings = Surroundings(obstacle_codes(classes) | ~drivable)
        self._limits = _Limits(
            planner.robot_radius,
            planner.margin,
            planner.creep_speed,
            planner.rest_speed,
            settings.camera.rpy[2] if settings.camera.rpy else 0.0,
            planner.goal_tolerance,
        )
        self._halted_at = (math.nan, math.nan)

    def fields(self, pose: tuple[float, ...] = ()) -> tuple[Field, Field]:
        """The distances to the nearest obstacle, and to the nearest ground that was not seen.

        A new map is taken to have been seen from `pose` (x, y, yaw), or else from the start.
        """
        if not pose:
            x, y, cos, sin = self._rollouts.start[:4, 0].tolist()
            pose = x, y, math.atan2(sin, cos)
        x, y, yaw = pose
        camera = cmath.rect(1, yaw + self._limits.camera_yaw)
        return self._surroundings.fields(self._rollouts.ground.grid, complex(x, y), camera)

    def take_over_from(self, other: "StoppingRule") -> None:
        """Remember what `other` has noticed."""
        other._surroundings.blocked = self._surroundings.blocked
        self._surroundings, self._halted_at = other._surroundings, other._halted_at

    def nearest(
        self, wish: Floats, last: Floats, goal: tuple[float, float] = (math.nan, math.nan)
    ) -> Choice:
        """The `wish` (m), if the robot can stop after it, else the nearest action that allows it.

        `last` is the action in force. With a `goal`, the robot must also not slide past it.
        """
        rollouts, limits = self._rollouts, self._limits
        room_now, least_room = self._room()
        actions = self._candidates(wish, last, has_slid=room_now < least_room)
        stops, steps = rollouts.stops(
            actions,
            HELD_STEPS,
            self._braking_limit,
            limits.rest_speed,
            _OVER_A_CREEP * limits.creep_speed,
        )
        objections = _objections(
            rollouts.start, stops.states, stops.radius, stops.leaf, steps, self._asked(actions),
            *self.fields(), limits, least_room, goal,
        )  # fmt: skip
        distance = self._distances(actions, stops.states)
        distance[0], safe = -1, objections == SAFE
        chosen = int(np.where(safe, distance, np.inf).argmin()) if safe.any() else 2
        # The wish itself may be far out of range; what stands in the way shows in the next best.
        next_best = np.where(distance < distance[chosen], distance, -2).argmax()
        stop = stops.only(chosen, steps[chosen])
        return Choice(actions[:, chosen], stop, int(objections[next_best]), bool(safe.any()))

    def _distances(self, actions: Floats, states: Floats) -> Floats:
        """The squared distance of each of the `_candidates` from the wish.

        For a base that turns, it is mostly in how they move it: a car that is told to turn on
        the spot does nothing, which is far from any wish to drive.
        """
        dynamics = self._rollouts.model.dynamics
        distance = np.square(actions - actions[:, 1:2]).sum(axis=0)
        if dynamics.headingless:
            return np.asarray(distance)
        poses = states[: HELD_STEPS + remembered_steps(dynamics)][-1, :4]
        x, y, cos, sin = np.square((poses - poses[:, 1:2]) / (HELD_STEPS * dynamics.dt))
        return np.asarray(x + y + _LEVER**2 * (cos + sin) + _AS_COMMANDED * distance)

    def _room(self) -> tuple[float, float]:
        """The distance to the nearest obstacle (m), and the least that a creep may leave.

        Inside the margin, that is measured where the robot halted, so that wobbles cannot add up.
        """
        (x, y, _, _, vx, vy), limits = self._rollouts.start[:6, 0].tolist(), self._limits
        clearance, kept_clear = self.fields()[0], limits.radius + limits.margin
        now = value_at(clearance, x, y)
        then = (
            -math.inf if math.isnan(self._halted_at[0]) else value_at(clearance, *self._halted_at)
        )
        if now >= min(then, kept_clear) or math.hypot(vx, vy) > _OVER_A_CREEP * limits.creep_speed:
            self._halted_at, then = (x, y), now
        return now, min(then, kept_clear) - _WOBBLE

    def _asked(self, actions: Floats) -> Floats:
        """The body-frame velocity that each action commands, as a complex number; else NaN."""
        if self._rollouts.model.dynamics.headingless:
            return np.full(actions.shape[1], complex(math.nan))
        return np.asarray(self._velocity @ actions)

    def _candidates(self, wish: Floats, last: Floats, has_slid: bool) -> Floats:
        """m x N: the wish, the same within the calibrated range, braking, and what lies between."""
        brake = self._rollouts.braking_action(self._braking_limit)
        if self._rollouts.model.dynamics.headingless:
            known = wish * min(1, self._range[1].min() / (math.hypot(*wish) + 1e-12))
            actions = _between(known, brake, np.zeros(2), last)
            length = np.linalg.norm(actions, axis=1, keepdims=True) + 1e-12
            actions *= np.minimum(1, max(math.hypot(*known), math.hypot(*brake)) / length)
            return np.vstack([wish, known, actions]).T.copy()
        known, creep = wish.clip(*self._range), self._limits.creep_speed
        turn, travel = known * ~self._moves, known * self._moves
        crept = travel * min(creep / (math.hypot(*travel) + 1e-12), 1)
        box = np.minimum(known, 0), np.maximum(known, 0)
        actions = _between(known, brake, turn, last).clip(*box)
        travels = travel, last.clip(*box) * self._moves, crept, crept / 2
        others = [turn + crept, turn + crept / 2]
        others += [each + share * turn for each in travels for share in _TURN_SHARES]
        if has_slid and wish.any():  # On an icy slope, it takes a command to stand still.
            others += [each * np.eye(len(wish))[0] for each in (creep / 4, -creep / 4)]
        return np.vstack([wish, known, actions, *others]).T.copy()


def _between(wish: Floats, brake: Floats, side: Floats, last: Floats) -> Floats:
    """Actions (N x m) on the lines from three others to the `wish`; `brake` is the first."""
    lines = (brake, _FROM_STOP), (side, _FROM_SIDE), (last, _FROM_LAST)
    return np.vstack([start + np.outer(shares, wish - start) for start, shares in lines])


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
        reach = 4 + 3 * speed * speed  # Room to stop at 0.2 m/s².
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
    least_room: float,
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
        is_clear = np.all(room >= kept_clear + TUBE_FACTOR * tube)
        # The tube of a robot at an obstacle overlaps it, whichever way it goes.
        no_nearer = creeps and room.min() >= max(least_room, room_now - _WOBBLE)
        leaves_it = creeps and not stays and room.min() >= room_now - _WOBBLE
        leaves_it &= room[-1] > room_now + (0 if no_nearer else _WOBBLE / 10)
        flank = limits.radius * (speed.max() > _TURNING_CREEPS * limits.creep_speed)
        to_goal = np.hypot(x - goal[0], y - goal[1])
        if not (creeps or promised.all()):
            unseen = view[np.argmin(promised)] < limits.radius
            hit = room.min() < limits.radius
            objections[n] = OBSTACLE if hit else UNSEEN if unseen else UNCALIBRATED
        elif not (is_clear or leaves_it or (no_nearer and stays)):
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
    return objections
