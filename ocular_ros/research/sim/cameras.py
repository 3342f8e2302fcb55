"""The simulated sensors. Both give depth and class images, and take the real perception path."""

import math

import numpy as np

from ocular_ros.arrays import Array, ClassCodes, Floats, Ints
from ocular_ros.compiled import compiled
from ocular_ros.research.sim.rig import CONIC_SENSOR, FAR_CLIP, FORWARD_CAMERA, CameraRig
from ocular_ros.research.sim.world import BANK_HEIGHT, RASTER, SNOW, World
from ocular_ros.terrain.camera import pixel_rays

__all__ = ["CONIC_SENSOR", "FORWARD_CAMERA", "CameraRig", "Renderer"]

_VISIBLE_BANK = 0.3


class Renderer:
    """Casts rays. Banks are taller than the forward camera, so the first hides all behind it."""

    def __init__(self, rig: CameraRig, world: World) -> None:
        self._rig, self._world = rig, world
        rows, columns = np.divmod(np.arange(rig.width * rig.height), rig.width)
        rays = pixel_rays(rig.intrinsics, rig.mount, columns, rows)
        self._ground_depth = np.where(
            rays[:, 2] < 0, rig.xyz[2] / np.maximum(-rays[:, 2], 1e-9), np.inf
        )
        self._up = rays[:, 2].copy()
        # Lines of sight start at the camera, or for the top-down sensor at the robot.
        self._eye = 0.0 if rig.cone else rig.xyz[0]
        flat = rays[:, :2] + (rig.cone > 0) * np.outer(1 / self._ground_depth, (rig.xyz[0], 0))
        self._spread = np.linalg.norm(flat, axis=1)
        self._flat = np.ascontiguousarray(flat.T)
        bearing = np.arctan2(flat[:, 1], flat[:, 0])
        widest = rig.cone or np.abs(bearing).max()
        self._bearings = np.linspace(-widest, widest, 3 * rig.width)
        nearest = np.round((bearing + widest) / (self._bearings[1] - self._bearings[0]))
        self._bearing_of = np.where(np.abs(bearing) <= widest, nearest, -1).astype(np.int32)

    def render(self, pose: tuple[float, float, float], id_of_code: Ints) -> tuple[Floats, Ints]:
        """Depth (float32 m; inf where nothing is hit) and mask (int32) from a pose in the world."""
        rig, world, (x, y, yaw) = self._rig, self._world, pose
        x += self._eye * math.cos(yaw) - world.bounds.x0
        y += self._eye * math.sin(yaw) - world.bounds.y0
        depth, mask = _shade(
            world.terrain,
            (x, y, yaw, rig.xyz[2]),
            _distances_to_banks(world.clearance, x, y, self._bearings + yaw),
            self._bearing_of,
            self._flat,
            self._up,
            self._spread,
            self._ground_depth,
            id_of_code,
            rig.cone > 0,
        )
        return depth.reshape(rig.height, rig.width), mask.reshape(rig.height, rig.width)


@compiled
def _distances_to_banks(clearance: Floats, x: float, y: float, bearings: Floats) -> Floats:
    """Sphere tracing: the clearance at a point is a step that cannot pass through a bank."""
    distances = np.zeros(len(bearings))
    cos, sin = np.cos(bearings), np.sin(bearings)
    rows, columns = clearance.shape
    active, count = np.arange(len(bearings)), len(bearings)
    while count:  # All rays advance together, so that their memory reads overlap.
        going = 0
        for ray in active[:count]:
            row = int((y + distances[ray] * sin[ray]) / RASTER)
            column = int((x + distances[ray] * cos[ray]) / RASTER)
            step = clearance[row, column] if 0 <= row < rows and 0 <= column < columns else 0.0
            distances[ray] += step
            active[going] = ray
            going += step > 0 and distances[ray] < FAR_CLIP
        count = going
    return distances


@compiled
def _shade(
    terrain: ClassCodes,
    eye: tuple[float, float, float, float],
    to_bank: Floats,
    bearing_of: Ints,
    flat: Floats,
    up: Floats,
    spread: Floats,
    ground_depth: Floats,
    id_of_code: Ints,
    top_down: bool,
) -> tuple[Array, Array]:
    x, y, yaw, height = eye
    cos, sin = math.cos(yaw), math.sin(yaw)
    rows, columns = terrain.shape
    depth = np.full(len(up), np.inf, dtype=np.float32)
    mask = np.zeros(len(up), dtype=np.int32)
    for pixel in range(len(up)):
        if bearing_of[pixel] < 0:
            continue
        bank, distance = to_bank[bearing_of[pixel]], ground_depth[pixel]
        if distance * spread[pixel] < bank + top_down * _VISIBLE_BANK:
            east, north = (
                cos * flat[0, pixel] - sin * flat[1, pixel],
                sin * flat[0, pixel] + cos * flat[1, pixel],
            )
            row = min(max(int((y + distance * north) / RASTER), 0), rows - 1)
            column = min(max(int((x + distance * east) / RASTER), 0), columns - 1)
            depth[pixel], mask[pixel] = distance, id_of_code[terrain[row, column]]
        elif not top_down and bank < FAR_CLIP:
            distance = bank / spread[pixel]
            if height + distance * up[pixel] <= BANK_HEIGHT:
                depth[pixel], mask[pixel] = distance, id_of_code[SNOW]
    return depth, mask
