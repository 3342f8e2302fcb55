"""One robot in one world, stepped as fast as it is asked to."""

import cmath
import math
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.readings import SECOND, DepthImage, LabelTable, MaskImage, Odometry
from ocular_ros.settings import CameraSettings, ClassSettings, DynamicsSettings, Settings
from ocular_ros.sim.cameras import FORWARD_CAMERA, CameraRig, Renderer
from ocular_ros.sim.physics import ICY, Physics
from ocular_ros.sim.world import CLASSES, GRAVEL, World
from ocular_ros.stream import Stream

_TURN_RATE = 2.5
_TURN_SHARE = 0.6
_TURNING_SPEED = 0.15
_RESERVED_LABELS = {0: ("BACKGROUND",), 1: ("UNLABELLED",)}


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


class Simulator:
    """Poses are in the world frame. The double integrator's base turns to face where it goes."""

    def __init__(self, world: World, robot: Robot, seed: int) -> None:
        self.world, self.robot = world, robot
        self.stamp = 0
        self._rng = np.random.default_rng([seed, 1])
        self._renderer = Renderer(robot.rig, world)
        ids = 2 + self._rng.permutation(len(CLASSES))
        self._id_of_code = np.array([0, *ids], dtype=np.int32)
        self.labels = _RESERVED_LABELS | {
            int(i): (name,) for i, name in zip(ids, CLASSES, strict=True)
        }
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

    def step(self, action: Floats) -> None:
        """Hold `action` for one `dt`. The terrain under the robot's centre decides the step."""
        physics, (x, y, yaw) = self.robot.physics, self.pose
        terrain = int(self.world.terrain[self.world.cell(x, y)])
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

    def images(self) -> tuple[DepthImage, MaskImage]:
        """What the sensor sees now."""
        depth, mask = self._renderer.render(self.pose, self._id_of_code)
        return DepthImage(self.stamp, depth), MaskImage(self.stamp, mask)

    def observe(self, stream: Stream) -> None:
        """Feed `stream` the present readings directly, without messages."""
        depth, mask = self.images()
        stream.mapper.set_intrinsics(self.robot.rig.intrinsics)
        stream.add_odometry(self.odometry)
        stream.add_labels(LabelTable(self.stamp, self.labels))
        stream.add_depth(depth)
        stream.add_mask(mask)
