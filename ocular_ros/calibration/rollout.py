"""Steps many planar states through the calibrated dynamics at once.

A state is a column of x, y, cos(yaw), sin(yaw) in `odom`, then vx, vy, wz in the body frame. A
point with no heading of its own is turned to face its direction of travel, as its camera is.
"""

import math
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Floats, Ints
from ocular_ros.calibration.model import Model
from ocular_ros.calibration.tree import Tree, fill_features, find_leaves
from ocular_ros.compiled import compiled

_TURNING_SPEED = 0.3
_PLANAR_ACTION = ("linear.x", "linear.y")


class Stepper(NamedTuple):
    """A model as the arrays that compiled rollouts need. The last leaf is the fallback."""

    tree: Tree
    axes: Floats
    gain: Floats
    """Leaves x 6 x (4 + m), for x, y, yaw, vx, vy, wz."""
    headingless: bool
    """Whether actions are given in `odom`, and the heading follows the velocity."""

    @classmethod
    def of(cls, model: Model) -> "Stepper":
        """Velocities that the model leaves out are held, and poses it leaves out follow them."""
        dynamics, gains = model.dynamics, model.regions.gain
        planar = np.zeros((len(gains), 6, gains.shape[2]))
        planar[:, 3:, :3] = np.eye(3)
        planar[:, dynamics.planar_index] = gains
        headingless = dynamics.velocity_in_start_frame and dynamics.action == _PLANAR_ACTION
        if headingless:
            planar[:, 5] = 0
        for pose in {0, 1, 2} - set(dynamics.planar_index.tolist()):
            planar[:, pose] = dynamics.dt * planar[:, pose + 3]
        return cls(model.tree, model.axes, planar, headingless)

    def actions_of(self, commands: Floats, poses: Floats) -> Floats:
        """Commands (N x m) sent at `poses` (N x 3), as the actions (m x N) that `advance` takes."""
        if not self.headingless:
            return np.ascontiguousarray(commands.T)
        turned = (commands[:, 0] + 1j * commands[:, 1]) * np.exp(1j * poses[:, 2])
        return np.array([turned.real, turned.imag])


def position_errors(states: Floats, poses: Floats) -> Floats:
    """Where `poses` (N x 3) lie in the body frames of `states` (7 x N), as N x 2."""
    east, north = poses[:, :2].T - states[:2]
    return np.stack(
        [states[2] * east + states[3] * north, states[2] * north - states[3] * east], axis=1
    )


def states_of(poses: Floats, twists: Floats) -> Floats:
    """States (7 x N) from poses (N x 3: x, y, yaw) and twists (N x 3)."""
    return np.array([*poses[:, :2].T, np.cos(poses[:, 2]), np.sin(poses[:, 2]), *twists.T])


@compiled
def advance(stepper: Stepper, states: Floats, actions: Floats, places: Floats, rows: Ints) -> Ints:
    """Move `states` (7 x N) one step in place, and return the leaf of each; -1 is the fallback.

    Args:
        stepper: The model.
        states: Where the step starts.
        actions: m x N; in `odom` for a headingless stepper.
        places: Descriptions of places (any number x L).
        rows: The row of `places` under each state, or -1 where the ground calls for the fallback.
    """
    count, width = states.shape[1], len(actions) + 4
    regressors = np.ones((count, width))
    features = np.empty((count, 2 * len(stepper.axes) + places.shape[1]), dtype=np.float32)
    for n in range(count):
        for column in range(3):
            regressors[n, column] = states[4 + column, n]
        if stepper.headingless:
            cos, sin = states[2, n], states[3, n]
            regressors[n, 3] = cos * actions[0, n] + sin * actions[1, n]
            regressors[n, 4] = cos * actions[1, n] - sin * actions[0, n]
        else:
            for column in range(len(actions)):
                regressors[n, 3 + column] = actions[column, n]
        fill_features(features[n], stepper.axes, regressors[n], places[max(rows[n], 0)])
    leaves = find_leaves(stepper.tree, features)
    gain = stepper.gain
    for n in range(count):
        leaf = leaves[n] = leaves[n] if rows[n] >= 0 else -1
        ahead = left = turn = vx = vy = wz = 0.0
        for column in range(width):
            value = regressors[n, column]
            ahead += gain[leaf, 0, column] * value
            left += gain[leaf, 1, column] * value
            turn += gain[leaf, 2, column] * value
            vx += gain[leaf, 3, column] * value
            vy += gain[leaf, 4, column] * value
            wz += gain[leaf, 5, column] * value
        cos, sin = states[2, n], states[3, n]
        states[0, n] += cos * ahead - sin * left
        states[1, n] += sin * ahead + cos * left
        states[4, n], states[5, n], states[6, n] = vx, vy, wz
        speed = math.sqrt(vx * vx + vy * vy)
        if not stepper.headingless:
            turn_cos, turn_sin = math.cos(turn), math.sin(turn)
        elif speed > _TURNING_SPEED:
            turn_cos, turn_sin = vx / speed, vy / speed
            states[4, n], states[5, n] = speed, 0.0
        else:
            turn_cos, turn_sin = 1.0, 0.0
        states[2, n], states[3, n] = (
            cos * turn_cos - sin * turn_sin,
            sin * turn_cos + cos * turn_sin,
        )
    return leaves
