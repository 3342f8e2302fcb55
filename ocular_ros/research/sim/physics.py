"""The true dynamics, which the robot's model matches only on asphalt."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.motion.presets import Dynamics, build_dynamics
from ocular_ros.research.sim.world import ASPHALT, GRAVEL, ICE
from ocular_ros.settings import DynamicsSettings


class Surface(NamedTuple):
    """How a terrain departs from the model."""

    traction: float = 1.0
    """The share of the commanded acceleration that is delivered."""
    momentum: float = 0.0
    """Acceleration gained for each unit of velocity (1/s)."""
    grip: float = math.inf
    """The acceleration at which traction saturates (m/s^2)."""
    noise: float = 1.0
    """A factor on the model's standard deviations."""


ICY = {ICE: Surface(traction=0.567, momentum=0.16)}
"""Fitted so that the uncalibrated model covers about 56.7% on ice, as in the paper."""
ROUGH = {
    ASPHALT: Surface(grip=4.0),
    ICE: Surface(traction=0.9, momentum=0.25, grip=0.9, noise=1.2),
    GRAVEL: Surface(momentum=-0.3, grip=1.6, noise=1.8),
}
SLIPPERY = {ASPHALT: Surface(grip=4.0), ICE: Surface(grip=1.2)}


@dataclass(frozen=True)
class Physics:
    """A robot and the surfaces that it drives on."""

    robot: DynamicsSettings
    surfaces: Mapping[int, Surface]
    tail_degrees: float = math.inf
    """Degrees of freedom of Student's t noise; infinite for Gaussian noise."""
    delay: float = 0.0
    """From a command to the wheels (s), to the nearest tenth of a step."""
    slides: bool = False
    """Whether it moves by `tyres.roll`, in place of `mean` and `noise`."""

    @cached_property
    def model(self) -> Dynamics:
        """What the robot believes."""
        return build_dynamics(self.robot)

    def surface(self, terrain: int) -> Surface:
        """The surface of a class code."""
        return self.surfaces.get(terrain, Surface())

    def mean(self, terrain: int, twist: Floats, action: Floats) -> Floats:
        """The true mean (... x d) of the next state from twists (... x 3) and actions (... x 2)."""
        surface, gain = self.surface(terrain), self.model.gain
        if self.model.command == "accel":
            delivered = _delivered(surface, action) + surface.momentum * twist[..., :2]
        else:
            velocity, lag = twist[..., ::2], self.robot.lag
            gained = surface.momentum * velocity * (1, 0)
            delivered = velocity + lag * (_delivered(surface, (action - velocity) / lag) + gained)
        return np.asarray(twist @ gain[:, :3].T + delivered @ gain[:, 3:5].T)

    def noise(self, rng: np.random.Generator, count: int) -> Floats:
        """Draws (count x d) around the mean, for a surface whose `noise` is 1."""
        draws = rng.standard_normal((count, len(self.model.state))) * np.sqrt(np.diag(self.model.Q))
        if self.tail_degrees < math.inf:
            draws *= np.sqrt((self.tail_degrees - 2) / rng.chisquare(self.tail_degrees, (count, 1)))
        return np.asarray(draws)


def _delivered(surface: Surface, asked: Floats) -> Floats:
    if surface.grip == math.inf:
        return surface.traction * asked
    demand = surface.traction * np.linalg.norm(asked, axis=-1, keepdims=True) / surface.grip + 1e-12
    return np.asarray(surface.traction * asked * np.tanh(demand) / demand)
