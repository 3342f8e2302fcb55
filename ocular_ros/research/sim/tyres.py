"""A wheeled base whose tyres saturate, so that it slides. Like `body`, it needs only NumPy."""

import cmath
import math

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.motion.presets import curvature
from ocular_ros.research.sim.physics import Physics, Surface

STEERING_LIMIT = 0.5
"""Radians."""
_SIDESLIP_LAG, _STEERING_LAG = 0.08, 0.12
"""Seconds in which tyres that grip end a slide, and turn a car as its wheels point."""
_LEVER = 0.25
"""Metres: a turn's acceleration saturates at the grip over this."""
_BUMPS = np.array([0.001, 0.001, 0.002, 0.01, 0.01, 0.02])
"""The standard deviation of each planar state over one step."""


def roll(
    physics: Physics,
    surface: Surface,
    twist: tuple[float, float, float],
    actions: Floats,
    rng: np.random.Generator,
) -> Floats:
    """x, y, yaw (starting frame) and the body's twist after a step, in one part for each action."""
    model, lag, seconds = physics.model, physics.robot.lag, physics.model.dt / len(actions)
    turns = curvature(actions[:, -1].clip(-STEERING_LIMIT, STEERING_LIMIT), physics.robot.wheelbase)
    position, yaw, velocity, wz = 0j, 0.0, complex(*twist[:2]), twist[2]
    for action, turn in zip(actions.tolist(), turns.tolist(), strict=True):
        if "linear.y" in model.action:
            push = (complex(*action[:2]) - velocity) / lag
        else:
            push = complex((action[0] - velocity.real) / lag, -velocity.imag / _SIDESLIP_LAG)
        if model.steers:
            spin = (velocity.real * turn - wz) / _STEERING_LAG
        else:
            spin = (action[-1] - wz) / lag
        # Driving and cornering share one circle of friction.
        push += 1j * wz * velocity
        push *= _share(abs(push), surface.grip)
        velocity += seconds * (push + surface.momentum * velocity)
        wz += seconds * spin * _share(abs(spin) * _LEVER, surface.grip)
        position += seconds * velocity * cmath.rect(1, yaw)
        yaw += seconds * wz
        velocity *= cmath.rect(1, -seconds * wz)
    mean = np.array([position.real, position.imag, yaw, velocity.real, velocity.imag, wz])
    return np.asarray(mean + surface.noise * _BUMPS * rng.standard_normal(len(mean)))


def _share(demand: float, grip: float) -> float:
    """How much of an acceleration the ground delivers."""
    used = demand / grip
    return math.tanh(used) / used if used else 1.0
