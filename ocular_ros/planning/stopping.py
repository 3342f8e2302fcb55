"""The rule that sets the speed: after any command the robot must still be able to stop."""

import cmath
import math
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.model.novelty import ANY_MOTION
from ocular_ros.motion.history import remembered_steps
from ocular_ros.planning.alternatives import BRAKE, IN_RANGE, WISH, Alternatives
from ocular_ros.planning.commands import command_limits
from ocular_ros.planning.fields import Field, value_at
from ocular_ros.planning.objections import (
    OBSTACLE,
    OVER_A_CREEP,
    SAFE,
    UNCALIBRATED,
    WOBBLE,
    Limits,
    objections_to,
)
from ocular_ros.planning.rollouts import CalibratedRollouts, Rollouts
from ocular_ros.planning.surroundings import PLAIN_GROUND, Surroundings
from ocular_ros.settings import Settings
from ocular_ros.terrain.classes import class_flags, obstacle_codes

HELD_STEPS = 2
"""A command is judged again after a step, or a little later when its successor is overdue."""


class Choice(NamedTuple):
    """A command after which the robot can stop; or, if there is none, the one that brakes."""

    action: Floats
    """m, as rollouts take it."""
    stop: Rollouts
    """One rollout: that action, and then braking to rest."""
    objection: int
    """Why the wish was not granted: an index into `REASONS`."""
    is_safe: bool


class StoppingRule:
    """Judges commands from the start that `rollouts` was last updated to."""

    def __init__(self, rollouts: CalibratedRollouts, settings: Settings) -> None:
        model, planner, classes = rollouts.model, settings.planner, settings.classes
        self._rollouts, self._alternatives = rollouts, Alternatives(model, planner)
        self._braking_limit = command_limits(model, settings)[1].min()
        # A class that was never driven on may well be a wall that nobody listed. But a robot
        # that is learning must creep onto it, and then trusts depth to find the walls.
        drivable = model.open_ground | class_flags(classes, classes.passable)
        drivable |= model.is_learning
        has_camera = settings.terrain.has_camera
        drivable[PLAIN_GROUND] |= not has_camera
        self._surroundings = Surroundings(obstacle_codes(classes) | ~drivable)
        self._limits = Limits(
            planner.robot_radius,
            planner.margin,
            planner.creep_speed,
            planner.rest_speed,
            settings.camera.rpy[2] if settings.camera.rpy else 0.0,
            planner.goal_tolerance,
            HELD_STEPS * model.dynamics.dt,
            math.inf if has_camera else (model.known_motion or ANY_MOTION).weakest_braking,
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
        dynamics, alternatives = rollouts.model.dynamics, self._alternatives
        brake = rollouts.braking_action(self._braking_limit)
        has_slid = room_now < least_room
        actions = alternatives.to(wish, brake, last, has_slid)
        asked = alternatives.velocities(actions)
        stops, steps = rollouts.stops(
            actions,
            HELD_STEPS,
            self._braking_limit,
            limits.rest_speed,
            OVER_A_CREEP * limits.creep_speed,
        )
        objections = objections_to(
            rollouts.start, stops.states, stops.radius, stops.leaf, steps,
            asked, *self.fields(), limits, least_room, goal,
        )  # fmt: skip
        if objections[WISH] == SAFE and (actions[:, WISH] != actions[:, IN_RANGE]).any():
            objections[WISH] = UNCALIBRATED
        if has_slid and np.any((objections == SAFE) & (np.abs(asked) > WOBBLE)):
            objections[np.abs(asked) <= WOBBLE] = OBSTACLE  # It can back off, so it must.
        answered = stops.states[: HELD_STEPS + remembered_steps(dynamics)][-1]
        distance = alternatives.distances(actions, answered, HELD_STEPS * dynamics.dt)
        distance[WISH], safe = -1, objections == SAFE
        chosen = int(np.where(safe, distance, np.inf).argmin()) if safe.any() else BRAKE
        # The wish itself may be far out of range; what stands in the way shows in the next best.
        next_best = np.where(distance < distance[chosen], distance, -2).argmax()
        stop = stops.only(chosen, steps[chosen])
        return Choice(actions[:, chosen], stop, int(objections[next_best]), bool(safe.any()))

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
        if now >= min(then, kept_clear) or math.hypot(vx, vy) > OVER_A_CREEP * limits.creep_speed:
            self._halted_at, then = (x, y), now
        return now, min(then, kept_clear) - WOBBLE
