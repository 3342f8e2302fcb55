"""Our planner's dynamics and costs for the last leg of a route, written for `pytorch_mppi`.

It is handed the encoded ground and the distance fields, and is spared the blindness and heading
costs. Touching is dear rather than infinite, which it cannot take.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.torch_predictor import TorchPredictor, tensor
from ocular_ros.api import CalibratedRollouts, Status
from ocular_ros.model.tube import extended
from ocular_ros.motion.history import COMMANDS, LATEST_SHARE
from ocular_ros.planning.costs import OFF_THE_LINE, Scene
from ocular_ros.planning.fields import Field
from ocular_ros.settings.planner import PlannerSettings

SPARED = ("blindness", "heading")
TOUCHING = 1e6
_OPEN_LOOP_STEPS, _CREEP_STEPS, _LOOK_AHEAD = 5, 10, 0.3


class TorchProblem:
    """For a unicycle. A state is x, y, yaw, the twist, the drift, whether novel, the history."""

    def __init__(
        self, rollouts: CalibratedRollouts, scene: Scene, settings: PlannerSettings
    ) -> None:
        ground, model = rollouts.ground, rollouts.answering
        self._dt = model.dynamics.dt
        self._scene, self._settings, self._grid = scene, settings, ground.grid
        self._predictor, regions, grid = TorchPredictor(model), model.regions, ground.grid
        cells = rollouts.start.repeat(grid.codes.size, axis=1)
        centres = (np.indices(grid.codes.shape)[::-1].reshape(2, -1) + 0.5) * grid.resolution
        cells[:2] = centres + np.array(grid.origin)[:, None]
        latents, rows, status = ground.under(cells)
        _, (row,), (at_start,) = ground.at_start(1)
        self._latents = tensor(latents[np.append(rows, row)])
        self._status = torch.tensor(np.append(status, at_start))
        first = rollouts.rollout(np.zeros((1, 2, 1))).leaf[0, 0]
        self._tube = tensor(extended(model.tube_thresholds2, 30)[regions.terrain[first]])
        self._typical, self._least = tensor(regions.typical_scale), regions.scale[-1]
        self._weights = tensor(model.predictor.tables.velocity_weights)
        x, y, cos, sin, *rest = rollouts.start[:, 0]
        self.start = tensor([x, y, np.arctan2(sin, cos), *rest[:3], 0, 0, *rest[3:]])

    def dynamics(self, state: Tensor, action: Tensor, step: int) -> Tensor:
        """Advance K states."""
        state, grid, size = state.T.contiguous(), self._grid, len(self._grid.codes)
        (x, y, yaw), twist, history = state[:3], state[3:6], state[8:]
        column, row = (
            ((value - origin) / grid.resolution).long().clamp(0, size - 1)
            for value, origin in zip((x, y), grid.origin, strict=True)
        )
        cell = row * size + column if step else torch.full_like(row, size * size)
        motion, status = torch.cat([twist, action.T]), self._status[cell]
        leaf, mean, unpublished, whitener, slide = self._predictor.step(
            motion, history, self._latents.index_select(0, cell).T, status == 0
        )
        learned, drift = leaf >= 0, state[6]
        if step < _OPEN_LOOP_STEPS:  # Only these steps' regions are scored.
            variance = self._weights @ self._predictor.root(whitener).square().sum(1)
            fallback = self._predictor.fallback_scale(motion) / self._least
            drift = self._typical[leaf] * torch.where(learned, variance, fallback)
        (ahead, left, turn, vx, wz), cos, sin = mean, yaw.cos(), yaw.sin()
        after = torch.stack([vx + slide, twist[1] + unpublished[1] * learned, wz])
        ahead = ahead + slide * self._dt / 2  # Near enough, in a step's small turn.
        change, novel = after - twist, ~learned & (status != Status.UNKNOWN_GROUND)
        pose = x + cos * ahead - sin * left, y + sin * ahead + cos * left, yaw + turn
        latest = torch.where(learned, unpublished[3:], LATEST_SHARE * change)
        past = history[:2], latest, change, action.T, history[COMMANDS:-2]  # The ground is level.
        return torch.cat([torch.stack(pose), after, drift[None], novel[None], *past]).T

    def cost(self, states: Tensor, actions: Tensor) -> Tensor:
        """Of whole rollouts (1 x K x H x ...), which is faster than a cost for each step."""
        scene, settings, soon = self._scene, self._settings, _OPEN_LOOP_STEPS
        x, y, yaw, vx, vy, _, drift, novel = states[0, :, :, :8].permute(2, 0, 1).contiguous()
        cos, sin, east, north = yaw.cos(), yaw.sin(), scene.goal[0] - x, scene.goal[1] - y
        straight = torch.hypot(east, north)
        ahead = (straight / 2).clamp(max=_LOOK_AHEAD)
        way = _value_at(scene.to_goal, x + ahead * cos, y + ahead * sin)
        cost = torch.where(
            straight >= _LOOK_AHEAD + scene.to_goal.resolution, way, straight - ahead
        )

        room = _value_at(scene.clearance, x, y) - settings.robot_radius - settings.margin
        radius = (self._tube[:soon] * drift[:, :soon].cumsum(1) / torch.arange(1, soon + 1)).sqrt()
        radius = radius[:, torch.arange(x.shape[1]).clamp(max=soon - 1)]
        cost += settings.collision_weight * (-room).relu() + TOUCHING * (room < -settings.margin)
        cost += settings.uncertainty_weight * (radius - room.relu()).relu()
        novel[:, _CREEP_STEPS:] = 0
        limit = settings.max_speed + novel * (settings.creep_speed - settings.max_speed)
        cost += settings.stopping_weight * (torch.hypot(vx, vy) - limit).relu()
        line = complex(*scene.goal) - complex(*scene.line_from)
        if abs(line) > 0:
            off = (east - 0.7 * cos) * line.imag - (north - 0.7 * sin) * line.real
            cost += 4 * (off.abs() / abs(line)).clamp(max=OFF_THE_LINE)
        changes = actions[0].diff(dim=1).square().sum((1, 2)) + actions[0, :, 0].square().sum(1)
        return cost.sum(1) + settings.smoothness_weight * changes


def _value_at(field: Field, x: Tensor, y: Tensor) -> Tensor:
    width = len(field.values) * field.resolution
    where = torch.stack([x - field.x0, y - field.y0], -1) * (2 / width) - 1
    values = torch.from_numpy(field.values)[None, None]
    found = functional.grid_sample(values, where[None], padding_mode="border", align_corners=False)
    return found[0, 0]
