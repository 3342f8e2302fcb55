"""The simulated robot and its law of motion.

Isaac Sim's interpreter imports this too, so it may need nothing beyond NumPy and pydantic.
"""

import cmath
import math
from collections import deque
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.readings import SECOND, Odometry
from ocular_ros.research.sim.physics import ICY, SLIPPERY, Physics
from ocular_ros.research.sim.rig import FORWARD_CAMERA, CameraRig
from ocular_ros.research.sim.tyres import roll
from ocular_ros.research.sim.world import CLASSES, GRAVEL, World
from ocular_ros.settings import CameraSettings, ClassSettings, DynamicsSettings, Settings

_TURN_RATE = 2.5
_TURN_SHARE = 0.6
_TURNING_SPEED = 0.15
_PARTS_OF_A_STEP = 10

LOCKSTEP_PATIENCE = 0.3
"""How long a simulator waits for the command that answers its odometry (s)."""


class Robot(NamedTuple):
    """Physics and a sensor."""

    physics: Physics
    rig: CameraRig = FORWARD_CAMERA

    @classmethod
    def on_ice(
        cls, model: str = "double_integrator", delay: float = 0.0, slip: bool = False
    ) -> "Robot":
        """By default the robot of the demo and of the camera suite.

        Its commands act after `delay` (s). With `slip` its friction saturates and it slides, as an
        ackermann or omnidirectional robot always does.
        """
        robot = DynamicsSettings.model_validate({"model": model})
        slip = slip or model in ("ackermann", "omnidirectional")
        slides = slip and model != "double_integrator"
        return cls(Physics(robot, SLIPPERY if slip else ICY, delay=delay, slides=slides))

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
        """Put the robot at rest at `pose`, with no command under way."""
        model = self.robot.physics.model
        waiting = round(self.robot.physics.delay / model.dt * _PARTS_OF_A_STEP)
        self._under_way = deque(np.zeros((waiting, len(model.action))))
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
        physics, (x, y, yaw), terrain = self.robot.physics, self.pose, self.terrain_beneath()
        self._under_way.extend([np.array(action, dtype=float)] * _PARTS_OF_A_STEP)
        acting = np.array([self._under_way.popleft() for _ in range(_PARTS_OF_A_STEP)])
        if physics.slides:
            reached = roll(
                physics, physics.surface(terrain), self.twist, acting, self._rng
            ).tolist()
        else:
            reached = self._near_model(terrain, acting.mean(axis=0) if physics.delay else action)
        ahead, left, turn, vx, vy, wz = reached
        moved = complex(ahead, left) * cmath.rect(1, yaw)
        self.pose = (x + moved.real, y + moved.imag, math.remainder(yaw + turn, math.tau))
        self.twist = (vx, vy, wz)
        self.stamp += round(physics.model.dt * SECOND)

    def _near_model(self, terrain: int, action: Floats) -> list[float]:
        """As `roll`, for a robot that departs from its model only as the surface says."""
        physics = self.robot.physics
        self._noise = self._noise or list(physics.noise(self._rng, 256))
        noise = self._noise.pop() * physics.surface(terrain).noise
        ahead, left, *rest = (physics.mean(terrain, np.array(self.twist), action) + noise).tolist()
        dt = physics.model.dt
        if physics.model.command == "accel":
            velocity = complex(*rest)
            turn = _TURN_SHARE * cmath.phase(velocity) * (abs(velocity) > _TURNING_SPEED)
            turn = min(max(turn, -_TURN_RATE * dt), _TURN_RATE * dt)
            velocity *= cmath.rect(1, -turn)
            return [ahead, left, turn, velocity.real, velocity.imag, turn / dt]
        return [ahead, left, rest[0], rest[1], 0.0, rest[2]]
