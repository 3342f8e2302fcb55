"""Steps many planar states through the calibrated dynamics at once.

A state is a column of x, y, cos(yaw), sin(yaw) in `odom`, then vx, vy, wz in the body frame. A
point with no heading of its own is turned to face its direction of travel, as its camera is.
"""

import math
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Floats, Ints
from ocular_ros.compiled import compiled
from ocular_ros.conformal.tree import Tree, leaves_of
from ocular_ros.model.model import Model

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
    count = states.shape[1]
    regressors = _regressors(states, actions, stepper.headingless)
    leaves = leaves_of(stepper.tree, stepper.axes, regressors, places, rows)
    gain, change = stepper.gain, np.empty((5, count))
    for n in range(count):
        leaves[n] = leaves[n] if rows[n] >= 0 else -1
        leaf = np.uint32(leaves[n] if rows[n] >= 0 else len(gain) - 1)
        ahead = left = turn = vx = vy = wz = 0.0
        for column in range(len(regressors)):
            value = regressors[column, n]
            ahead += gain[leaf, 0, column] * value
            left += gain[leaf, 1, column] * value
            turn += gain[leaf, 2, column] * value
            vx += gain[leaf, 3, column] * value
            vy += gain[leaf, 4, column] * value
            wz += gain[leaf, 5, column] * value
        change[0, n], change[1, n], change[2, n] = ahead, left, turn
        states[4, n], states[5, n], states[6, n] = vx, vy, wz
    _move(states, change, stepper.headingless)
    return leaves


# The two loops below run over whole rows with no branches, so that they compile to vector code.
@compiled
def _regressors(states: Floats, actions: Floats, headingless: bool) -> Floats:
    count = states.shape[1]
    regressors = np.empty((len(actions) + 4, count))
    for row in range(len(regressors) - 1):
        source, target = states[4 + row] if row < 3 else actions[row - 3], regressors[row]
        for n in range(count):
            target[n] = source[n]
    regressors[-1] = 1.0
    if headingless:
        cos, sin, ahead, left = states[2], states[3], regressors[3], regressors[4]
        for n in range(count):
            ahead[n], left[n] = (
                cos[n] * ahead[n] + sin[n] * left[n],
                cos[n] * left[n] - sin[n] * ahead[n],
            )
    return regressors


@compiled
def _move(states: Floats, change: Floats, headingless: bool) -> None:
    x, y, cos, sin, vx, vy = states[0], states[1], states[2], states[3], states[4], states[5]
    ahead, left, turn_cos, turn_sin = change[0], change[1], change[3], change[4]
    count = len(x)
    for n in range(count):
        x[n] += cos[n] * ahead[n] - sin[n] * left[n]
        y[n] += sin[n] * ahead[n] + cos[n] * left[n]
    if headingless:
        for n in range(count):
            speed = math.sqrt(vx[n] * vx[n] + vy[n] * vy[n])
            turns = speed > _TURNING_SPEED
            turn_cos[n], turn_sin[n] = (
                vx[n] / speed if turns else 1.0,
                vy[n] / speed if turns else 0.0,
            )
            vx[n], vy[n] = speed if turns else vx[n], 0.0 if turns else vy[n]
    else:
        for n in range(count):
            turn_cos[n], turn_sin[n] = math.cos(change[2, n]), math.sin(change[2, n])
    for n in range(count):
        cos[n], sin[n] = (
            cos[n] * turn_cos[n] - sin[n] * turn_sin[n],
            sin[n] * turn_cos[n] + cos[n] * turn_sin[n],
        )
