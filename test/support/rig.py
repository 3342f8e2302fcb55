import numpy as np

from ocular_ros.readings import SECOND, DepthImage, Intrinsics, MaskImage, Odometry
from ocular_ros.settings import Settings
from ocular_ros.stream import Stream
from ocular_ros.terrain.camera import pixel_rays
from ocular_ros.terrain.mount import mount_matrix

MS = SECOND // 1000
ROAD, ICE, WALL = 1, 2, 3
MOUNT = {"xyz": (0, 0, 0.8), "rpy": (0, 0.45, 0)}


class Rig:
    """A stream, and a robot that drives along x at 1 m/s."""

    def __init__(self, **groups):
        classes = {"names": ["road", "ice", "wall"], "ids": [1, 2, 3], "obstacles": ["wall"]}
        settings = Settings(dynamics={"model": "unicycle"}, classes=classes, camera=MOUNT, **groups)
        self.ticks, self.transitions = [], []
        self.stream = Stream(settings, self.ticks.append, self.transitions.append)

    def drive(self, *milliseconds, shift=0.0, yaw=0.0):
        for now in milliseconds:
            self.stream.add_odometry(
                Odometry.planar(now * MS, (now / 1000 + shift, 0, yaw), (1.0, 0, 0))
            )

    def command(self, speed=1.0):
        self.stream.add_command(np.array([speed, 0.0]))

    def look(self, width=320, height=240, paint=lambda *_: None):
        """Show flat road; `paint(rays, depth, mask)` may change it."""
        camera = Intrinsics(width, height, 0.6 * width, 0.6 * width, width / 2, height / 2)
        rows, columns = np.divmod(np.arange(width * height), width)
        rays = pixel_rays(camera, mount_matrix(**MOUNT), columns, rows)
        depth, mask = (
            (0.8 / np.maximum(-rays[:, 2], 1e-6)).astype("f4"),
            np.full(len(rays), ROAD, "u1"),
        )
        paint(rays, depth, mask)
        self.stream.mapper.set_intrinsics(camera)
        self.stream.add_depth(DepthImage(self.stream.odometry.stamp, depth.reshape(height, width)))
        self.stream.add_mask(MaskImage(self.stream.odometry.stamp, mask.reshape(height, width)))

    def ground(self, x, y=0.0):
        return self.stream.footprint_at(Odometry.planar(0, (x, y, 0), (0, 0, 0)))

    def cells(self, code):
        grid = self.stream.mapper.terrain.grid
        return (np.argwhere(grid.codes == code)[:, ::-1] + 0.5) * grid.resolution + grid.origin
