"""Closed-loop coverage of the tube, by re-rolling the actions that were executed."""

from collections import deque

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.conformal.ranks import mahalanobis2
from ocular_ros.model.model import Model
from ocular_ros.model.stepping import into_odom, position_errors
from ocular_ros.planning.rollouts import CalibratedRollouts
from ocular_ros.readings import Odometry
from ocular_ros.research.sim.heading import face_travel
from ocular_ros.terrain.map import Grid


class TubeAuditor:
    """Trails the robot by one tube, and rolls out over the map as it was at each start."""

    def __init__(self, model: Model) -> None:
        self._rollouts = CalibratedRollouts(model, heading=face_travel)
        self._shapes = model.tube.shapes
        self._window: deque[tuple[Odometry, Grid, Floats, Floats]] = deque(
            maxlen=len(self._shapes) + 1
        )
        self.hits = np.zeros((len(self._shapes), 3), dtype=np.int64)
        """For each step: the tubes that held the robot, those that met no fallback, and all."""

    def add(self, odometry: Odometry, grid: Grid, history: Floats, command: Floats) -> None:
        """Note the command that is executed from `odometry`."""
        self._window.append((odometry, grid._replace(codes=grid.codes.copy()), history, command))
        if len(self._window) <= len(self._shapes):
            return
        poses = np.array([each.planar_pose for each, *_ in self._window])
        actions = np.array([each for *_, each in self._window])
        start, grid_then, history_then, _ = self._window[0]
        self._rollouts.update(grid_then, start, history=history_then)
        headingless = self._rollouts.model.dynamics.headingless
        stepped = into_odom(poses[:-1], actions[:-1]).T if headingless else actions[:-1]
        rolled = self._rollouts.rollout(stepped[:, :, None]).only(0)
        error = position_errors(rolled.states.T.copy(), poses[1:]) / rolled.radius[:, None]
        inside = mahalanobis2(error, self._shapes) <= 1
        promised = np.logical_and.accumulate(rolled.leaf >= 0)  # The fallback promises nothing.
        self.hits += np.stack([inside & promised, promised, np.ones_like(promised)], axis=1)
