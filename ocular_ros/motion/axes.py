"""The functions of twist and action that the tree may split on."""

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.motion.presets import Dynamics

_TWIST = ("vx", "vy", "wz")


def motion_axes(dynamics: Dynamics) -> tuple[list[str], Floats]:
    """Names and weights (k x (4 + m)) of the linear functions of the regressors that are features.

    Traction runs out with the change of velocity that is asked for, which no split on velocity or
    action alone can express; so that change is an axis too.
    """
    names = [*_TWIST, *(f"command {field}" for field in dynamics.action)]
    identity = np.eye(len(names), len(names) + 1)
    axes = list(identity)
    for row, name in enumerate(dynamics.state):
        if name in _TWIST and dynamics.gain[row, :3] @ np.ones(3) != 1:
            names.append(f"{name} change")
            axes.append(dynamics.gain[row] - identity[_TWIST.index(name)])
    return names, np.array(axes)
