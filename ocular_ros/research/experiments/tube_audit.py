"""Closed-loop coverage of the tube, by re-rolling the actions that were executed."""

from collections import deque

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.conformal.ranks import mahalanobis2
from ocular_ros.model.model import Model
from ocular_ros.model.stepping import position_errors
from ocular_ros.planning.rollouts import CalibratedRollouts
from ocular_ros.readings import Odometry
from ocular_ros.terrain.map import Grid


class TubeAuditor:
    """Trails the robot by one tube, and rolls out over the map as it was at each start."""

    def __init__(self, model: Model) -> None:
        self._rollouts = CalibratedRollouts(model)
        self._shapes = self._rollouts.tube_shapes
        self._window: deque[tuple[Odometry, Grid, Floats]] = deque(maxlen=len(self._shapes) + 1)
        self.hits = np.zeros((len(self._shapes), 2), dtype=np.int64)

    def add(self, odometry: Odometry, grid: Grid, command: Floats) -> None:
        """Note the command that is executed from `odometry`."""
        self._window.append((odometry, grid._replace(codes=grid.codes.copy()), command))
        if len(self._window) <= len(self._shapes):
            return
        poses = np.array([each.planar_pose for each, _, _ in self._window])
        actions = np.array([each for _, _, each in self._window])
        start, grid_then, _ = self._window[0]
        self._rollouts.update(grid_then, start)
        stepped = self._rollouts.stepper.actions_of(actions[:-1], poses[:-1])
        states, radius, leaf = self._rollouts.rollout(stepped.T[:, :, None]).only(0)
        error = position_errors(states.T, poses[1:]) / radius[:, None]
        inside = mahalanobis2(error, self._shapes) <= 1
        promised = np.logical_and.accumulate(leaf >= 0)  # The fallback promises nothing.
        self.hits += np.stack([inside & promised, promised], axis=1)
