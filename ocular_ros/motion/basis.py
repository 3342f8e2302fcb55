"""The coordinates in which a network learns how the robot moves."""

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.motion.history import COMMANDS
from ocular_ros.motion.presets import Dynamics

SMALLEST_SPREAD = 0.02
"""Of a twist, an action or a number of the history: less than this is noise."""


def input_basis(inputs: Floats, floors: Floats, dynamics: Dynamics, units: int) -> Floats:
    """Scales the inputs, and takes from each command the part that the twist explains.

    What moves a robot is how far the command is from its speed. An input that never varied gets no
    weight, since nothing would train the weights on it.
    """
    width, count = len(dynamics.action), inputs.shape[1]
    centred, basis = inputs - inputs.mean(axis=0), np.eye(count)
    commands = np.r_[3 : 3 + width, 3 + width + COMMANDS : count - units]
    twist = centred[:, :3]
    scatter = twist.T @ twist + len(twist) * np.diag(floors[:3] ** 2)
    basis[:3, commands] = -np.linalg.solve(scatter, twist.T @ centred[:, commands])
    spread = (centred @ basis).std(axis=0)
    return np.asarray(basis * (spread > 1e-6) / np.maximum(spread, floors))
