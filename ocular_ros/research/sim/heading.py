"""How rollouts turn the simulated double integrator's base, of which its model says nothing."""

import math

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.compiled import compiled

_TURNING_SPEED = 0.3


@compiled
def face_travel(states: Floats) -> Floats:
    """A `Heading`: above a walking pace, the base and its camera face where the robot goes."""
    turn = np.empty((2, states.shape[1]))
    for n in range(states.shape[1]):
        vx, vy = states[4, n], states[5, n]
        speed = math.sqrt(vx * vx + vy * vy)
        turns = speed > _TURNING_SPEED
        turn[0, n], turn[1, n] = vx / speed if turns else 1.0, vy / speed if turns else 0.0
    return turn
