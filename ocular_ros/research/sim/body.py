"""The simulated robot and its law of motion.

Isaac Sim's interpreter imports this too, so it may need nothing beyond NumPy and pydantic.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.readings import SECOND, Odometry
from ocular_ros.research.sim.physics import ICY, Physics
from ocular_ros.research.sim.rig import FORWARD_CAMERA, CameraRig
from ocular_ros.research.sim.world import CLASSES, GRAVEL, World
from ocular_ros.settings import CameraSettings, ClassSettings, DynamicsSettings, Settings

_TURN_RATE = 2.5
_TURN_SHARE = 0.6
_TURNING_SPEED = 0.15

LOCKSTEP_PATIENCE = 0.3
"""How long a simulator waits for the command that answers its odometry (s)."""


class Robot(NamedTuple):
    """Physics and a sensor."""

    physics: Physics
    rig: CameraRig = FORWARD_CAMERA

    @classmethod
    def on_ice(cls, model: str = "double_integrator") -> "Robot":
        """The robot of the demo and of the camera suite."""
        return cls(Physics(DynamicsSettings.model_validate({"model": model}), ICY))

    @property
    def settings(self) -> Settings:
        """The settings that describe this robot."""
        names = CLASSES if GRAVEL in self.physics.surfaces else CLASSES[:-1]
        return Settings(
            dynamics=self.physics.robot,
            classes=ClassSettings(names=names, obstacles=("snow",)),
            camera=CameraSettings(xyz=self.rig.xyz, rpy=(0.0, self.rig.pitch, 0.0)),
        )


class Body:
    """Poses are in the world frame. The double integrator's base turns to face where it goes."""

    def __init__(self, world: World, robot: Robot, seed: int) -> None:
        self.world, self.robot = world, robot
        self.stamp = 0
        self._rng = np.random.default_rng([seed, 1])
        self._noise: list[Floats] = []
        self.place(world.start)

    def place(self, pose: tuple[float, float, float]) -> None:
        """Put the robot at rest at `pose`."""
        self.pose = pose
        self.twist = (0.0, 0.0, 0.0)

    @property
    def odometry(self) -> Odometry:
        """The true pose and twist."""
        return Odometry.planar(self.stamp, self.pose, self.twist)

    def terrain_beneath(self) -> int:
        """The class code under the robot's centre."""
        return self.world.outlined_terrain(*self.pose[:2])

    def step(self, action: Floats) -> None:
        """Hold `action` for one `dt`. The terrain under the robot's centre decides the step."""
        physics, (x, y, yaw) = self.robot.physics, self.pose
        terrain = self.terrain_beneath()
        self._noise = self._noise or list(physics.noise(self._rng, 256))
        noise = self._noise.pop() * physics.surface(terrain).noise
        ahead, left, *rest = (physics.mean(terrain, np.array(self.twist), action) + noise).tolist()
        dt = physics.model.dt
        if physics.model.command == "accel":
            velocity = complex(*rest)
            turn = _TURN_SHARE * cmath.phase(velocity) * (abs(velocity) > _TURNING_SPEED)
            turn = min(max(turn, -_TURN_RATE * dt), _TURN_RATE * dt)
            velocity *= cmath.rect(1, -turn)
            self.twist = (velocity.real, velocity.imag, turn / dt)
        else:
            turn, self.twist = rest[0], (rest[1], 0.0, rest[2])
        moved = complex(ahead, left) * cmath.rect(1, yaw)
        self.pose = (x + moved.real, y + moved.imag, math.remainder(yaw + turn, math.tau))
        self.stamp += round(dt * SECOND)
