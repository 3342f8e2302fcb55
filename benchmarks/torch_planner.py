"""Our planner's dynamics and costs for the last leg of a route, written for `pytorch_mppi`.

It is spared the blindness and straightness costs and the encoding of the ground. Touching is dear
rather than infinite, which it cannot take.
"""

import numpy as np
import torch

from ocular_ros.model.tube import extended
from ocular_ros.motion.axes import motion_axes
from ocular_ros.planning.costs import Scene
from ocular_ros.planning.fields import Field
from ocular_ros.planning.rollouts import CalibratedRollouts
from ocular_ros.settings.planner import PlannerSettings
from ocular_ros.status import Status

_OPEN_LOOP_STEPS, _CREEP_STEPS = 5, 10


class TorchProblem:
    """The state is ours, then: the drift, whether novel or touched, the last action and change."""

    def __init__(
        self,
        rollouts: CalibratedRollouts,
        scene: Scene,
        settings: PlannerSettings,
    ) -> None:
        ground, model = rollouts.ground, rollouts.answering
        regions, steps = model.regions, settings.horizon
        self._scene, self._settings, self._ground = scene, settings, ground
        grid = ground.grid
        centres = (np.indices(grid.codes.shape)[::-1].reshape(2, -1) + 0.5) * grid.resolution
        cells = rollouts.start.repeat(grid.codes.size, axis=1)
        cells[:2] = centres + np.array(grid.origin)[:, None]
        status = torch.tensor(ground.under(cells)[2])
        self._calibrated, self._unknown = status == 0, status == Status.UNKNOWN_GROUND
        start = rollouts.rollout(np.zeros((1, 2, 1))).leaf[0, 0]
        tube = extended(model.tube_thresholds2, steps)[regions.terrain[start]]
        self._gain, self._axes, self._tube, self._latents = map(
            _tensor, (regions.gain, motion_axes(model.dynamics)[1], tube, ground.latents)
        )
        self._typical, self._bounds = _tensor(regions.typical_scale), _tensor(regions.bounds)
        self._offsets, self._enclosed = map(_tensor, regions[6:8])
        boxes = _tensor(model.boxes)
        # With a handful of leaves, testing every box at once beats walking the tree.
        self._used = torch.isfinite(boxes).any(1).any(0).nonzero()[:, 0]
        self._low, self._high = boxes[:, 0, self._used], boxes[:, 1, self._used]
        self.start = torch.tensor([*rollouts.start[:, 0], 0, 0, 0, 0, 0, 0], dtype=torch.float32)

    def dynamics(self, state: torch.Tensor, action: torch.Tensor, step: int) -> torch.Tensor:
        """Advance K states."""
        x, y, cos, sin, vx, vy, wz, scale_sum = state[:, :8].T
        ground, size = self._ground.grid, len(self._ground.status)
        column, row = (
            ((value - origin) / ground.resolution).long().clamp(0, size - 1)
            for value, origin in zip((x, y), ground.origin, strict=True)
        )
        cell = row * size + column
        ax, ay = action.T
        regressors = torch.stack(
            [vx, vy, wz, cos * ax + sin * ay, cos * ay - sin * ax, torch.ones_like(x)], 1
        )
        motion = regressors @ self._axes.T
        features = torch.cat([motion, motion.abs(), self._latents[cell]], 1)[:, None, self._used]
        leaf = ((features > self._low) & (features <= self._high)).all(2).byte().argmax(1)
        low, high = self._bounds[leaf].unbind(1)
        inside = ((regressors[:, :-1] >= low) & (regressors[:, :-1] <= high)).all(1)
        calibrated = self._calibrated[cell] & inside
        leaf = torch.where(calibrated, leaf, len(self._gain) - 1)
        ahead, left, vx, vy = (self._gain[leaf] * regressors[:, None]).sum(2).T
        enclosing = ((self._offsets @ regressors.T).norm(dim=1) + self._enclosed[:, None]).amax(0)
        drift = (
            self._typical[leaf] * torch.where(calibrated, 1, enclosing / self._enclosed.max()) ** 2
        )
        x, y, speed = (
            x + cos * ahead - sin * left,
            y + sin * ahead + cos * left,
            torch.hypot(vx, vy),
        )
        turns = speed > 0.3
        turn_cos, turn_sin = torch.where(turns, vx / speed, 1), torch.where(turns, vy / speed, 0)
        heading = cos * turn_cos - sin * turn_sin, sin * turn_cos + cos * turn_sin
        twist = torch.where(turns, speed, vx), torch.where(turns, 0, vy), 0 * wz
        change = ((action - state[:, 10:12]) ** 2).sum(1)
        touched = torch.maximum(
            state[:, 9],
            (_value_at(self._scene.clearance, x, y) < self._settings.robot_radius).float(),
        )
        return torch.stack(
            [
                x,
                y,
                *heading,
                *twist,
                scale_sum + drift * (step < _OPEN_LOOP_STEPS),
                ~calibrated & ~self._unknown[cell],
                touched,
                ax,
                ay,
                change,
            ],
            1,
        )

    def cost(self, state: torch.Tensor, _: torch.Tensor, step: int) -> torch.Tensor:
        """The running cost of K states."""
        x, y, _, _, vx, vy, _, scale_sum, novel, touched, _, _, change = state.T
        settings, last = self._settings, min(step, _OPEN_LOOP_STEPS - 1)
        radius = (self._tube[last] * scale_sum / (last + 1)).sqrt()
        room = _value_at(self._scene.clearance, x, y) - settings.robot_radius - settings.margin
        creeps = novel * (step < _CREEP_STEPS) > 0
        limit = torch.where(creeps, settings.creep_speed, settings.max_speed)
        progress = _value_at(self._scene.to_goal, x, y)
        return (
            progress
            + settings.collision_weight * ((-room).relu() + 2 * touched)
            + settings.uncertainty_weight * (radius - room.relu()).relu()
            + settings.stopping_weight * (torch.hypot(vx, vy) - limit).relu()
            + settings.smoothness_weight * change
        )


def _tensor(values: np.ndarray) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.float32)


def _value_at(field: Field, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    width = len(field.values) * field.resolution
    where = torch.stack([x - field.x0, y - field.y0], 1) * (2 / width) - 1
    values = torch.from_numpy(field.values)[None, None]
    return torch.nn.functional.grid_sample(
        values, where[None, None], padding_mode="border", align_corners=False
    )[0, 0, 0]
