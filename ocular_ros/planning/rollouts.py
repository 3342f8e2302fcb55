"""Batched calibrated rollouts: the one class that a Python planner needs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ocular_ros.arrays import Floats, Ints
from ocular_ros.errors import OcularError
from ocular_ros.model.model import Model
from ocular_ros.model.stepping import Heading, Kinematics, advance, into_odom, states_of
from ocular_ros.model.tracking import Widening
from ocular_ros.motion.history import remembered_steps
from ocular_ros.planning.ground import GroundCache
from ocular_ros.planning.radii import Radii
from ocular_ros.planning.unrolling import (
    NO_ENDING,
    Braking,
    Course,
    Ending,
    brake,
    brake_as_due,
    record,
    run_on,
)
from ocular_ros.readings import Odometry
from ocular_ros.terrain.map import Grid

LONGEST_STOP = 15.0
"""Seconds. A robot that still moves after braking for so long cannot stop by itself."""
_SCOUTED_STEPS = 6
_BRAKING_SHARE = 0.5
"""Of the speed, shed in one step when braking gently; more would ring with a delayed command."""


@dataclass(frozen=True)
class Rollouts:
    """N rollouts of H steps. Step h is the state after action h. It unpacks as its first three."""

    states: Floats
    """H x 7 x N: x, y, cos(yaw), sin(yaw) in `odom`, then vx, vy, wz in the body frame."""
    radius: Floats
    """H x N (m): the longest half-axis of the calibrated region around each position."""
    leaf: Ints
    """H x N; -1 where the step is the fallback."""
    status: Ints
    """H x N. From a step of 2 or more on, a rollout promises nothing."""

    def __iter__(self) -> Iterator[Floats | Ints]:
        return iter((self.states, self.radius, self.leaf))

    def only(self, number: int, steps: int | None = None) -> "Rollouts":
        """One rollout, or its first `steps`, without the last axis."""
        return Rollouts(*(part[:steps, ..., number] for part in vars(self).values()))


@dataclass(frozen=True)
class Stepped:
    """N states, one step on. It unpacks as its first two."""

    states: Floats
    scale: Floats
    """N: the xi of each step."""
    status: Ints

    def __iter__(self) -> Iterator[Floats]:
        return iter((self.states, self.scale))


class CalibratedRollouts:
    """Call `update` with the newest map and odometry, then `rollout` or `step` any number of times.

    A double integrator's actions are in `odom`, since its base may turn; `to_body` converts the
    one to execute.
    """

    def __init__(
        self,
        model: Model,
        compounded_steps: int = 5,
        may_shrink: bool = False,
        heading: Heading | None = None,
    ) -> None:
        """`Radii` explains the first two options; `heading` is how a headingless base turns."""
        self.ground = GroundCache(model)
        self._compounding, self._heading = (compounded_steps, may_shrink), heading
        self._has_history = False
        self.use(model)

    def use(self, model: Model) -> None:
        """Switch to the same model at another alpha."""
        if model.dynamics.state[:2] != ("x", "y"):
            raise OcularError("rollouts need a model whose state starts with x and y")
        self.model = model
        self.answering = model if self._has_history else model.memoryless
        """The model whose leaves the rollouts name."""
        self._radii = Radii(self.answering, *self._compounding)

    def tube_shapes(self, steps: int) -> Floats:
        """`steps` x 2 x 2, in the predicted body frame: each region over its radius squared."""
        return self.answering.tube.shapes_for(steps)

    def update(
        self,
        grid: Grid,
        odometry: Odometry,
        widening: Widening | float = 1.0,
        history: Floats | None = None,
    ) -> None:
        """Set the start.

        Args:
            grid: The calibrator's map; any, for a model with no camera.
            odometry: Where rollouts start.
            widening: The calibrator's, or one factor for everything.
            history: `MotionHistory.row()`. Without it the model's `memoryless` one answers.
        """
        if self._has_history != (history is not None):
            self._has_history = history is not None
            self.use(self.model)
        pose, width = np.array([odometry.planar_pose]), self.answering.history_width
        past = np.array([() if history is None else history], dtype=float)
        if width and not (past.shape == (1, width) and np.isfinite(past).all()):
            raise OcularError(f"history must be the {width} finite numbers of MotionHistory.row()")
        self.ground.update(grid, pose)
        self._widening = widening if isinstance(widening, Widening) else Widening.uniform(widening)
        self.start = states_of(pose, np.array([odometry.twist]), past[:, :width])
        """The state as a column: 7 numbers, as in `Rollouts`, and then any history."""

    def rollout(
        self, actions: Floats, brake_from: Ints | None = None, braking_limits: Floats | None = None
    ) -> Rollouts:
        """Roll out `actions` (H x m x N, float64), looking up the terrain at each predicted pose.

        From step `brake_from[n]` on (at least 1), rollout n brakes within each step's
        `braking_limits`, and its actions are overwritten.
        """
        actions = np.ascontiguousarray(actions, dtype=float)
        is_shaped = actions.shape[1:-1] == (len(self.model.dynamics.action),) and len(actions)
        if not (is_shaped and np.isfinite(actions.sum())):
            raise OcularError("actions must be finite and shaped steps x action fields x rollouts")
        braking = Braking(
            np.asarray([] if brake_from is None else brake_from, dtype=np.int64),
            self._braking_gain,
            np.zeros(len(actions)) if braking_limits is None else np.asarray(braking_limits, float),
        )
        if len(braking.start) not in (0, actions.shape[2]) or len(braking.limits) < len(actions):
            raise OcularError("braking needs a start for each rollout, and a limit for each step")
        return self._roll(actions, braking, NO_ENDING, 0)[0]

    def stops(
        self, actions: Floats, held: int, braking_limit: float, rest_speed: float, creep: float
    ) -> tuple[Rollouts, Ints]:
        """Hold each of the `actions` (m x N) for `held` steps, and then brake.

        Returns:
            The rollouts, and how many steps of each count. With no command in flight, a stop ends
            under `rest_speed`, or at a `creep` (m/s) that is not slowing. It also ends where it
            meets the fallback at more than a creep.
        """
        dynamics, count = self.model.dynamics, actions.shape[1]
        longest = math.ceil(LONGEST_STOP / dynamics.dt)
        shortest = held + (remembered_steps(dynamics) if self.answering.history_width else 1)
        sequences = np.zeros((longest, *actions.shape))
        sequences[:held] = actions
        braking = Braking(
            np.full(count, held), self._braking_gain, np.full(longest, float(braking_limit))
        )
        ending = Ending(shortest, float(rest_speed), float(creep))
        return self._roll(sequences, braking, ending, _SCOUTED_STEPS)

    def _roll(
        self, actions: Floats, braking: Braking, ending: Ending, scouted: int
    ) -> tuple[Rollouts, Ints]:
        model, ground, widening = self.answering, self.ground, self._widening.step
        course = Course.of(actions, braking, ending, bool(model.tube_thresholds2.size))
        count, dynamics, tables = actions.shape[2], model.dynamics, model.predictor.tables
        needs_python = dynamics.function or (self._heading and dynamics.headingless)
        states, taken = self.start.repeat(count, axis=1), 0
        while not taken or taken < course.steps.max(initial=0):
            if taken and not needs_python:
                fixed = tables, Kinematics.of(dynamics), ground.cells, widening
                taken, states, stale, poses = run_on(course, *fixed, states, taken, scouted)
                if len(stale):
                    ground.encode(stale, poses)
                continue
            under = ground.under(states) if taken else ground.at_start(count)
            brake_as_due(course, taken, states)
            states, step = advance(
                model.predictor, states, actions[taken], under, widening, self._heading
            )
            if not taken:
                first = step
            taken += 1
            record(course, taken, states, step, tables.log_volume)
        leaf, status = course.leaf[:taken], course.status[:taken]
        radius = self._radii.of(first, course.spread[:taken], leaf, self._widening.tube)
        return Rollouts(course.states[:taken], radius, leaf, status), course.steps

    def step(self, states: Floats, actions: Floats) -> Stepped:
        """One step of N states (rows, each as long as `start`) under actions (N x m)."""
        model, length = self.answering, len(self.start)
        if (states.shape, actions.shape[1:]) != (
            (len(actions), length),
            model.dynamics.B.shape[1:],
        ):
            raise OcularError(f"step takes N x {length} states and N x m actions")
        columns, actions = (np.array(each.T, dtype=float, order="C") for each in (states, actions))
        ground, predictor = self.ground.under(columns), model.predictor
        after, step = advance(
            predictor, columns, actions, ground, self._widening.step, self._heading
        )
        return Stepped(after.T, predictor.xi(step), step.status)

    def to_body(self, action: Floats) -> Floats:
        """An action (m, or m x N) of the first step, as the command to send."""
        if not self.model.dynamics.headingless:
            return action
        cos, sin = self.start[2:4, 0]
        return np.array([cos * action[0] + sin * action[1], cos * action[1] - sin * action[0]])

    def from_body(self, command: Floats) -> Floats:
        """The inverse of `to_body`, for one command (m)."""
        if not self.model.dynamics.headingless:
            return command
        yaw = math.atan2(self.start[3, 0], self.start[2, 0])
        return into_odom(np.array([[0, 0, yaw]]), command[None])[:, 0]

    def braking_action(self, limit: float, state: Floats | None = None) -> Floats:
        """The action that slows the robot down from `start`, or from another `state` (7 x 1)."""
        action = np.zeros((len(self.model.dynamics.action), 1))
        state = self.start if state is None else state
        brake(state, action, 0, self._braking_gain, float(limit))
        return action[:, 0]

    @property
    def _braking_gain(self) -> float:
        dynamics = self.model.dynamics
        return _BRAKING_SHARE / dynamics.dt * dynamics.headingless
