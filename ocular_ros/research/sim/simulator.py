"""One robot in one world, stepped as fast as it is asked to."""

import numpy as np

from ocular_ros.readings import DepthImage, LabelTable, MaskImage
from ocular_ros.research.sim.body import Body, Robot
from ocular_ros.research.sim.cameras import Renderer
from ocular_ros.research.sim.world import CLASSES, World
from ocular_ros.stream import Stream

__all__ = ["Robot", "Simulator"]

_RESERVED_LABELS = {0: ("BACKGROUND",), 1: ("UNLABELLED",)}


class Simulator(Body):
    """A body with its sensor."""

    def __init__(self, world: World, robot: Robot, seed: int) -> None:
        super().__init__(world, robot, seed)
        self._renderer = Renderer(robot.rig, world)
        ids = 2 + self._rng.permutation(len(CLASSES))
        self._id_of_code = np.array([0, *ids], dtype=np.int32)
        self.labels = _RESERVED_LABELS | {
            int(i): (name,) for i, name in zip(ids, CLASSES, strict=True)
        }

    def terrain_beneath(self) -> int:
        """Read from the raster, which is faster than the outlines and is what the sensor shows."""
        return int(self.world.terrain[self.world.cell(*self.pose[:2])])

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
