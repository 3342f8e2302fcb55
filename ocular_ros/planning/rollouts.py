"""Batched calibrated rollouts: the one class that a Python planner needs."""

import math
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Bools, Floats, Ints
from ocular_ros.compiled import compiled
from ocular_ros.errors import OcularError
from ocular_ros.model.model import Model
from ocular_ros.model.stepping import Stepper, advance, states_of
from ocular_ros.model.tube import tube_thresholds2
from ocular_ros.planning.ground import Ground
from ocular_ros.readings import Odometry
from ocular_ros.terrain.map import Grid

_BRAKING_SHARE = 0.5
"""Of the speed, shed in one step when braking gently; more would ring with a delayed command."""


class Rollouts(NamedTuple):
    """N rollouts of H steps. Step h is the state after action h."""

    states: Floats
    """H x 7 x N: x, y, cos(yaw), sin(yaw) in `odom`, then vx, vy, wz in the body frame."""
    radius: Floats
    """H x N (m): the longest half-axis of the calibrated region around each position."""
    leaf: Ints
    """H x N; -1 where the step is the fallback."""

    def only(self, number: int) -> "Rollouts":
        """One rollout, without the last axis."""
        return Rollouts(self.states[..., number], self.radius[:, number], self.leaf[:, number])


class CalibratedRollouts:
    """Call `update` with the newest map and odometry, then `rollout` or `step` any number of times.

    A double integrator's actions are in `odom`, since its base may turn; `to_body` converts the
    one to execute. A model with a calibrated tube uses it, and any other compounds xi as the paper
    does. Past the steps that either covers, the radius keeps its last value.
    """

    def __init__(self, model: Model, compounded_steps: int = 5, may_shrink: bool = False) -> None:
        """With `may_shrink`, a xi under 1 shrinks later steps, as in the paper."""
        self.ground = Ground(model)
        self._compounded_steps, self._may_shrink = compounded_steps, may_shrink
        self.use(model)

    def use(self, model: Model) -> None:
        """Switch to the same model at another alpha."""
        dynamics, regions = model.dynamics, model.regions
        if dynamics.state[:2] != ("x", "y"):
            raise OcularError("rollouts need a model whose state starts with x and y")
        self.model, self.stepper = model, Stepper.of(model)
        self.tube = tube_thresholds2(model)
        self.scales = np.append(regions.scale, regions.reach.max() ** 2)
        """Each leaf's xi, and last the fallback's at rest."""
        self.ground_uncertainty = self._worst_scale_ratios()
        """For each leaf: the largest xi of any manoeuvre on its ground, over the best ground's."""
        typical = np.array([leaf.typical_scale for leaf in model.leaves])
        self.typical_scales = np.append(typical, self.scales[-1] * np.max(typical / regions.scale))
        self._longest2 = regions.radius2 * np.linalg.eigvalsh(regions.shape[:, :2, :2])[:, -1]
        # What one step's noise adds to the squared radius, some number of steps later.
        powers = np.array(
            [np.linalg.matrix_power(dynamics.A, k) for k in range(self._compounded_steps)]
        )
        spread = powers @ dynamics.covariance @ powers.transpose(0, 2, 1)
        self._growth = regions.radius2 * np.linalg.eigvalsh(spread[:, :2, :2])[:, -1]

    def _worst_scale_ratios(self) -> Floats:
        low, high = self.model.boxes[:, :, 2 * len(self.model.axes) :].transpose(1, 0, 2)
        same_ground = np.all((low[:, None] < high[None]) & (low[None] < high[:, None]), axis=2)
        worst = (same_ground * self.scales[:-1]).max(axis=1)
        return np.asarray(worst / worst.min())

    @property
    def tube_shapes(self) -> Floats:
        """K x 2 x 2, in the predicted body frame: step k's region over its radius squared."""
        shapes = [step.shape for step in self.model.tube[: len(self.tube)]]
        return np.array(shapes or [np.eye(2)] * self._compounded_steps)

    def update(
        self, grid: Grid, odometry: Odometry, widening: float = 1.0, route: Floats | None = None
    ) -> None:
        """Take in the calibrator's map and widening. `route` (N x 3) is the path last planned."""
        pose = np.array([odometry.planar_pose])
        self.ground.update(grid, pose if route is None else np.concatenate([pose, route]))
        self._here = self.ground.describe(grid, pose)
        self.ground.places[-1] = self._here.description[0]
        self._widening = widening
        self.start = states_of(pose, np.array([odometry.twist]))

    def rollout(
        self, actions: Floats, brake_from: Ints | None = None, braking_limits: Floats | None = None
    ) -> Rollouts:
        """Roll out `actions` (H x m x N, float64), looking up the terrain at each predicted pose.

        From step `brake_from[n]` on (at least 1), rollout n brakes within each step's
        `braking_limits`, and its actions are overwritten.
        """
        actions = np.ascontiguousarray(actions, dtype=float)
        steps, width, count = actions.shape
        if width != len(self.model.dynamics.action) or not np.isfinite(actions.sum()):
            raise OcularError("actions must be finite and shaped steps x action fields x rollouts")
        # The first step is the very Gaussian that the calibrator would publish for that action.
        motion = np.ones((count, width + 4))
        motion[:, :3], motion[:, 3:-1] = self.start[4:, 0], self.to_body(actions[0]).T
        first = self.model.predict_at(self._here, motion, widening=self._widening)
        ground = self.ground
        states, leaf = _roll_out(
            self.stepper,
            self.start.repeat(count, axis=1),
            actions,
            np.where(first.leaf < 0, -1, len(ground.places) - 1),
            ground.places,
            ground.calibrated,
            (*ground.origin, ground.resolution),
            np.full(count, steps) if brake_from is None else brake_from,
            _BRAKING_SHARE / self.model.dynamics.dt,
            np.zeros(steps) if braking_limits is None else braking_limits,
        )
        if len(self.tube):
            radius = _tube_radii(leaf, self.typical_scales, self.tube * self._widening)
        else:
            scales = self.scales * self._widening
            floor = 0.0 if self._may_shrink else 1.0
            radius = _compounded_radii(leaf, np.maximum(scales, floor), self._growth)
        radius[0] = np.sqrt(first.scale * self._longest2[first.leaf])
        return Rollouts(states, radius, leaf)

    def step(self, states: Floats, actions: Floats) -> tuple[Floats, Floats]:
        """One step of N states (N x 7, as in `Rollouts`) under actions (N x m).

        Returns the next states and the xi (N) of each step.
        """
        if states.shape != (len(actions), 7) or actions.shape[1:] != (
            len(self.model.dynamics.action),
        ):
            raise OcularError("step takes N x 7 states and N x m actions")
        ground, columns = self.ground, np.array(states.T, dtype=float, order="C")
        rows = _rows_under(columns, ground.calibrated, (*ground.origin, ground.resolution))
        actions = np.ascontiguousarray(actions.T, dtype=float)
        leaf = advance(self.stepper, columns, actions, ground.places, rows)
        return columns.T, self.scales[leaf] * self._widening

    def to_body(self, action: Floats) -> Floats:
        """An action (m, or m x N) of the first step, as the command to send."""
        if not self.stepper.headingless:
            return action
        cos, sin = self.start[2:4, 0]
        return np.array([cos * action[0] + sin * action[1], cos * action[1] - sin * action[0]])

    def braking_action(self, limit: float) -> Floats:
        """The action that slows the robot down from `start`."""
        action = np.zeros((len(self.model.dynamics.action), 1))
        if self.stepper.headingless:
            _brake(
                self.start, action, np.ones(1, bool), _BRAKING_SHARE / self.model.dynamics.dt, limit
            )
        return action[:, 0]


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


@compiled
def _rows_under(states: Floats, calibrated: Bools, frame: tuple[float, float, float]) -> Ints:
    x0, y0, resolution = frame
    size = len(calibrated)
    rows = np.full(states.shape[1], -1)
    for n in range(len(rows)):
        x, y = (states[0, n] - x0) / resolution, (states[1, n] - y0) / resolution
        if 0 <= x < size and 0 <= y < size and calibrated[np.uint32(y), np.uint32(x)]:
            rows[n] = int(y) * size + int(x)
    return rows


@compiled
def _roll_out(
    stepper: Stepper,
    state: Floats,
    actions: Floats,
    rows: Ints,
    places: Floats,
    calibrated: Bools,
    frame: tuple[float, float, float],
    brake_from: Ints,
    braking_gain: float,
    braking_limits: Floats,
) -> tuple[Floats, Ints]:
    steps, _, count = actions.shape
    states, leaves = np.empty((steps, 7, count)), np.empty((steps, count), dtype=np.int64)
    for step in range(steps):
        action = actions[step]
        gain = braking_gain if stepper.headingless else 0.0
        _brake(state, action, brake_from <= step, gain, braking_limits[step])
        for n, leaf in enumerate(advance(stepper, state, action, places, rows)):
            leaves[step, n] = leaf
        kept, now = states[step].ravel(), state.ravel()
        for i in range(len(now)):  # Numba's own array copy is several times slower.
            kept[i] = now[i]
        rows = _rows_under(state, calibrated, frame)
    return states, leaves


@compiled
def _tube_radii(leaves: Ints, typical_scales: Floats, thresholds2: Floats) -> Floats:
    steps, count = leaves.shape
    radius, scale_sum = np.empty((steps, count)), np.zeros(count)
    for step in range(steps):
        threshold2 = thresholds2[min(step, len(thresholds2) - 1)] / (step + 1)
        for n in range(count):
            scale_sum[n] += typical_scales[leaves[step, n]]
            radius[step, n] = math.sqrt(threshold2 * scale_sum[n])
    return radius


@compiled
def _compounded_radii(leaves: Ints, scales: Floats, growth: Floats) -> Floats:
    """Sigma <- xi (A Sigma A' + Q), unrolled: each step's noise carries the product of later xi.

    A fallback step adds its own wide noise but multiplies nothing, or no robot could start.
    """
    steps, count = leaves.shape
    radius, weight = np.empty((steps, count)), np.empty(len(growth))
    for n in range(count):
        for step in range(min(steps, len(growth))):
            leaf = leaves[step, n]
            weight[step] = scales[leaf]
            radius2 = weight[step] * growth[0]
            for earlier in range(step):
                weight[earlier] *= scales[leaf] if leaf >= 0 else 1.0
                radius2 += weight[earlier] * growth[step - earlier]
            radius[step, n] = math.sqrt(radius2)
    for step in range(len(growth), steps):
        radius[step] = radius[step - 1]
    return radius
