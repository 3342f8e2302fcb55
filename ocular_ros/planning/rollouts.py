"""Batched calibrated rollouts: the one class that a Python planner needs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ocular_ros.arrays import Bools, Floats, Ints
from ocular_ros.compiled import compiled
from ocular_ros.errors import OcularError
from ocular_ros.model.model import Model
from ocular_ros.model.stepping import PLANAR, Heading, advance, states_of
from ocular_ros.model.tracking import Widening
from ocular_ros.planning.ground import GroundCache
from ocular_ros.planning.radii import Radii
from ocular_ros.readings import Odometry
from ocular_ros.terrain.map import Grid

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

    def only(self, number: int) -> "Rollouts":
        """One rollout, without the last axis."""
        return Rollouts(*(part[..., number] for part in vars(self).values()))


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
        self.ground_uncertainty = _worst_scale_ratios(self.answering)
        """For each leaf: the largest xi of any manoeuvre on its ground, over the best ground's."""

    def tube_shapes(self, steps: int) -> Floats:
        """`steps` x 2 x 2, in the predicted body frame: each region over its radius squared."""
        return self.answering.tube.shapes_for(steps)

    def update(
        self,
        grid: Grid,
        odometry: Odometry,
        widening: Widening | float = 1.0,
        route: Floats | None = None,
        history: Floats | None = None,
    ) -> None:
        """Set the start.

        Args:
            grid: The calibrator's map; any, for a model with no camera.
            odometry: Where rollouts start.
            widening: The calibrator's, or one factor for everything.
            route: N x 3, the path last planned; ground is encoded as if driven that way.
            history: `MotionHistory.row()`. Without it the model's `memoryless` one answers.
        """
        if self._has_history != (history is not None):
            self._has_history = history is not None
            self.use(self.model)
        pose, width = np.array([odometry.planar_pose]), self.answering.history_width
        past = np.array([() if history is None else history], dtype=float)
        if width and not (past.shape == (1, width) and np.isfinite(past).all()):
            raise OcularError(f"history must be the {width} finite numbers of MotionHistory.row()")
        self.ground.update(grid, pose if route is None else np.concatenate([pose, route]))
        self.ground.stand_at(grid, pose)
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
        actions, model = np.ascontiguousarray(actions, dtype=float), self.answering
        steps, width, count = actions.shape
        if width != len(model.dynamics.action) or not np.isfinite(actions.sum()):
            raise OcularError("actions must be finite and shaped steps x action fields x rollouts")
        states, taken = np.empty((steps, PLANAR, count)), []
        state, ground = self.start.repeat(count, axis=1), self.ground.at_start(count)
        for number, action in enumerate(actions):
            if brake_from is not None:
                limit = 0.0 if braking_limits is None else braking_limits[number]
                _brake(state, action, brake_from <= number, self._braking_gain, limit)
            state, step = advance(
                model.predictor, state, action, ground, self._widening.step, self._heading
            )
            states[number], ground = state[:PLANAR], self.ground.under(state)
            taken.append(step)
        radius = self._radii.of(taken, self._widening.tube)
        leaf, status = np.array([(step.leaf, step.status) for step in taken]).transpose(1, 0, 2)
        return Rollouts(states, radius, leaf.copy(), status.copy())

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

    def braking_action(self, limit: float) -> Floats:
        """The action that slows the robot down from `start`."""
        action = np.zeros((len(self.model.dynamics.action), 1))
        _brake(self.start, action, np.ones(1, bool), self._braking_gain, limit)
        return action[:, 0]

    @property
    def _braking_gain(self) -> float:
        dynamics = self.model.dynamics
        return _BRAKING_SHARE / dynamics.dt * dynamics.headingless


def _worst_scale_ratios(model: Model) -> Floats:
    if model.affine:
        ratios, terrains = _worst_scale_ratios(model.affine), model.affine.regions.terrain
        return np.array(
            [ratios[terrains == each].max(initial=1.0) for each in model.regions.terrain]
        )
    low, high = model.boxes[:, :, model.boxes.shape[2] - model.latent_units :].transpose(1, 0, 2)
    same_ground = np.all((low[:, None] < high[None]) & (low[None] < high[:, None]), axis=2)
    worst = (same_ground * model.regions.scale[:-1]).max(axis=1)
    return np.asarray(worst / worst.min())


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
