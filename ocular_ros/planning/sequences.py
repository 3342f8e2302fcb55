"""The tubes of action sequences as rows of numbers, for planners in other languages."""

import itertools

import numpy as np

from ocular_ros.arrays import Floats, Ints
from ocular_ros.calibrator import Calibrator
from ocular_ros.model.stepping import into_odom
from ocular_ros.planning.rollouts import CalibratedRollouts
from ocular_ros.status import Status

TUBE_FIELDS = (
    *("step", "x", "y", "yaw", "vx", "vy", "wz", "major", "minor", "angle", "status"),
    *("alpha", "model_id", "start_time"),
)


class SequenceTubes:
    """Rolls out from what a calibrator knows now: its map, history, widening and faults."""

    def __init__(self, calibrator: Calibrator) -> None:
        self._calibrator = calibrator
        self._rollouts: CalibratedRollouts | None = None

    def rows(self, actions: Floats, step: Ints) -> Floats | None:
        """A row of `TUBE_FIELDS` for each of `actions` (N x m); None without odometry.

        `step` (N) counts up from 0 in each sequence. A headingless model's actions are all in the
        body frame at the start.
        """
        model, stream = self._calibrator.model, self._calibrator.stream
        if (start := stream.odometry) is None:
            return None
        if not len(step):
            return np.zeros((0, len(TUBE_FIELDS)))
        if not self._rollouts or self._rollouts.model is not model:
            self._rollouts = CalibratedRollouts(model)
        rollouts, widening = self._rollouts, self._calibrator.tracking.widening
        rollouts.update(stream.mapper.terrain.grid, start, widening, history=stream.history.row())
        if model.dynamics.headingless:
            actions = into_odom(np.array([start.planar_pose]), actions).T
        sequence = np.cumsum(step == 0) - 1
        padded = np.zeros((step.max() + 1, actions.shape[1], sequence[-1] + 1))
        padded[step, :, sequence] = actions
        found = rollouts.rollout(padded)

        x, y, cos, sin, *twist = found.states[step, :, sequence].T
        shapes = rollouts.tube_shapes(len(padded))
        shapes[0] = np.eye(2)  # The first radius is that of a Gaussian, which has its own shape.
        lengths2, axes = np.linalg.eigh(shapes)
        yaw, major = np.arctan2(sin, cos), found.radius[step, sequence]
        minor = major * np.sqrt(lengths2[:, 0])[step]
        angle = (yaw + np.arctan2(axes[:, 1, 1], axes[:, 0, 1])[step]) % np.pi
        status = _carried(found.status, stream.status_at(start.stamp))[step, sequence]
        shared = model.settings.alpha, model.fingerprint, start.stamp / 1e9
        own = step, x, y, yaw, *twist, major, minor, angle, status
        return np.column_stack((*own, np.broadcast_to(shared, (len(step), len(shared)))))


def _carried(status: Ints, of_inputs: Status) -> Ints:
    """From its first fallback on a rollout promises nothing, so later steps (H x N) say so too."""
    status = status.copy()
    if of_inputs:
        status[0] = of_inputs
    for before, now in itertools.pairwise(status):
        np.copyto(now, before, where=before >= Status.STALE_IMAGES)
    return status
