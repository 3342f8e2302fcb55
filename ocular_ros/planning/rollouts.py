"""Batched calibrated rollouts: the one class that a Python planner needs."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ocular_ros.arrays import Bools, Floats, Ints
from ocular_ros.compiled import compiled
from ocular_ros.errors import OcularError
from ocular_ros.model.model import Model
from ocular_ros.model.stepping import PLANAR, Heading, advance, into_odom, states_of
from ocular_ros.model.tracking import Widening
from ocular_ros.motion.history import remembered_steps
from ocular_ros.planning.ground import GroundCache
from ocular_ros.planning.radii import Radii
from ocular_ros.readings import Odometry
from ocular_ros.terrain.map import Grid

LONGEST_STOP = 15.0
"""Seconds. A robot that still moves after braking for so long cannot stop by itself."""
_STILL_SLOWING = 0.99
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
        if actions.shape[1] != len(self.model.dynamics.action) or not np.isfinite(actions.sum()):
            raise OcularError("actions must be finite and shaped steps x action fields x rollouts")
        return self._roll(actions, brake_from, braking_limits, lambda *_: False)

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
        sequences, steps = np.zeros((longest, *actions.shape)), np.full(count, longest)
        sequences[:held], speeds = actions, np.full(count, np.inf)

        def are_over(taken: int, states: Floats, leaves: Ints) -> bool:
            return _note_ends(steps, speeds, taken, shortest, states, leaves, rest_speed, creep)

        brake_from = np.full(count, held) if dynamics.headingless else None
        return self._roll(sequences, brake_from, np.full(longest, braking_limit), are_over), steps

    def _roll(
        self,
        actions: Floats,
        brake_from: Ints | None,
        braking_limits: Floats | None,
        are_over: Callable[[int, Floats, Ints], bool],
    ) -> Rollouts:
        (steps, _, count), predictor = actions.shape, self.answering.predictor
        states, taken = np.empty((steps, PLANAR, count)), []
        leaf, status = np.empty((2, steps, count), dtype=np.int64)
        state = self.start.repeat(count, axis=1)
        for number, action in enumerate(actions):
            if brake_from is not None:
                limit = 0.0 if braking_limits is None else braking_limits[number]
                _brake(state, action, brake_from <= number, self._braking_gain, limit)
            ground = self.ground.under(state) if number else self.ground.at_start(count)
            state, step = advance(
                predictor, state, action, ground, self._widening.step, self._heading
            )
            states[number], leaf[number], status[number] = state[:PLANAR], step.leaf, step.status
            taken.append(step)
            if are_over(number + 1, state, step.leaf):
                break
        radius, done = self._radii.of(taken, self._widening.tube), slice(len(taken))
        return Rollouts(states[done], radius, leaf[done], status[done])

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
        _brake(state, action, np.ones(1, bool), self._braking_gain, limit)
        return action[:, 0]

    @property
    def _braking_gain(self) -> float:
        dynamics = self.model.dynamics
        return _BRAKING_SHARE / dynamics.dt * dynamics.headingless


@compiled
def _note_ends(
    steps: Ints,
    speeds: Floats,
    taken: int,
    shortest: int,
    states: Floats,
    leaves: Ints,
    rest_speed: float,
    creep: float,
) -> bool:
    """Update the `speeds`, and the `steps` of stops that end here. Returns whether all have."""
    for n in range(len(steps)):
        speed = math.sqrt(states[4, n] ** 2 + states[5, n] ** 2)
        settled = speed < rest_speed or _STILL_SLOWING * speeds[n] < speed <= creep
        if (settled and taken >= shortest) or (leaves[n] < 0 and not speed <= creep):
            steps[n] = min(steps[n], taken)
        speeds[n] = speed
    return bool(steps.max() <= taken)


@compiled
def _brake(states: Floats, actions: Floats, braking: Bools, gain: float, limit: float) -> None:
    """Accelerate against the velocity, or with no `gain` command a velocity of zero."""
    for n in np.nonzero(braking)[0]:
        if not gain:
            actions[:, n] = 0.0
            continue
        cos, sin, vx, vy = states[2, n], states[3, n], states[4, n], states[5, n]
        pull = min(gain, limit / (math.sqrt(vx * vx + vy * vy) + 1e-12))
        actions[0, n], actions[1, n] = -pull * (cos * vx - sin * vy), -pull * (sin * vx + cos * vy)
