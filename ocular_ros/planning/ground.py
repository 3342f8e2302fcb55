"""Terrain lookups along rollouts: the latent of each nearby cell, encoded as the map changes."""

import cv2
import numpy as np

from ocular_ros.arrays import Array, Bools, ClassCodes, Floats, Ints
from ocular_ros.compiled import compiled
from ocular_ros.model.model import Model
from ocular_ros.model.situations import Ground
from ocular_ros.status import Status
from ocular_ros.terrain.classes import UNKNOWN, obstacle_codes
from ocular_ros.terrain.footprint import crop_footprints
from ocular_ros.terrain.map import Grid, roll

_REFRESHED_EACH_UPDATE = 128
_URGENCY_OF_AGE = 0.1
_UNKNOWN_GROUND, _NOVEL_INPUT = int(Status.UNKNOWN_GROUND), int(Status.NOVEL_INPUT)
_CLASS_CHANGED = np.float32(1e9)


class GroundCache:
    """A cache over a grid of cells twice the size of the terrain map's.

    A cell is encoded at once when its own class changes. Of the others, each update takes those
    whose surroundings changed most, nearest first, so a tick costs the same wherever it is.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self._blocked = obstacle_codes(model.settings.classes)
        self._has_camera = model.settings.terrain.has_camera
        self._allocate(0)

    def _allocate(self, size: int) -> None:
        self.origin, self.resolution = (0.0, 0.0), 2 * self.model.settings.map.resolution
        self.latents = np.zeros((size * size + 1, self.model.latent_units), dtype=np.float32)
        """The latent of each cell, row by row, and last that of the start."""
        self.status = np.full((size, size), _UNKNOWN_GROUND, dtype=np.uint8)
        """0, or the fallback that the ground at each cell calls for."""
        self._encoded_class = np.zeros((size, size), dtype=np.uint8)
        self._encoded_sum = np.zeros((size, size), dtype=np.float32)
        self._age = np.zeros((size, size), dtype=np.float32)

    def update(self, grid: Grid, route: Floats) -> None:
        """Follow `grid`. A cell is encoded facing as the nearest pose of `route` (N x 3) does."""
        if not self._has_camera:
            return
        codes = np.ascontiguousarray(grid.codes[1::2, 1::2])
        self._follow(grid, len(codes))
        footprint = self.model.settings.footprint
        window = (round(footprint.cells * footprint.spacing / self.resolution) | 1,) * 2
        sums: Array = cv2.boxFilter(codes, cv2.CV_32F, window, normalize=False)
        here = (route[0, :2] - self.origin) / self.resolution
        cells, urgency = _candidates(
            codes, sums, self._blocked, self._encoded_class, self._encoded_sum, self._age,
            self.status, here[0], here[1],
        )  # fmt: skip
        count = np.count_nonzero(urgency == _CLASS_CHANGED) + _REFRESHED_EACH_UPDATE
        if count < len(cells):
            cells = cells[np.argpartition(urgency, -count)[-count:]]
        if not len(cells):
            return
        poses = _facing_route(cells, len(codes), *self.origin, self.resolution, route)
        described = self._describe(grid, poses)
        self.latents[cells] = described.latents
        self.status.flat[cells] = described.status
        self._encoded_class.flat[cells] = codes.flat[cells]
        self._encoded_sum.flat[cells] = sums.flat[cells]
        self._age.flat[cells] = 0

    def stand_at(self, grid: Grid, pose: Floats) -> None:
        """Encode the ground exactly at the `pose` (1 x 3) that rollouts start from."""
        (self.latents[-1],), (self._status_at_start,) = self._describe(grid, pose)

    def at_start(self, count: int) -> tuple[Floats, Ints, Ints]:
        """As `under`, for `count` states at the start."""
        last = len(self.latents) - 1
        return self.latents, np.full(count, last), np.full(count, self._status_at_start)

    def under(self, states: Floats) -> tuple[Floats, Ints, Ints]:
        """The latents, the row of them under each column of `states`, and its status."""
        if not self._has_camera:
            return self.at_start(states.shape[1])
        return self.latents, *_cells_under(states, self.status, *self.origin, self.resolution)

    def _describe(self, grid: Grid, poses: Floats) -> Ground:
        return self.model.describe(
            crop_footprints(grid, poses, self.model.settings.footprint), poses
        )

    def _follow(self, grid: Grid, size: int) -> None:
        if size != len(self.status):
            self._allocate(size)
        if grid.origin != self.origin:
            right, up = (
                round((a - b) / self.resolution)
                for a, b in zip(grid.origin, self.origin, strict=True)
            )
            latents = self.latents[:-1].reshape(size, size, self.latents.shape[1])
            for layer in (
                latents,
                self.status,
                self._encoded_class,
                self._encoded_sum,
                self._age,
            ):
                roll(layer, right, up)
            self.origin = grid.origin


@compiled
def _cells_under(
    states: Floats, status: ClassCodes, x0: float, y0: float, resolution: float
) -> tuple[Ints, Ints]:
    size, count = len(status), states.shape[1]
    cells, found = np.zeros(count, dtype=np.int64), np.full(count, _UNKNOWN_GROUND)
    for n in range(count):
        x, y = (states[0, n] - x0) / resolution, (states[1, n] - y0) / resolution
        if 0 <= x < size and 0 <= y < size:
            cells[n], found[n] = int(y) * size + int(x), status[np.uint32(y), np.uint32(x)]
    return cells, found


@compiled
def _candidates(
    codes: ClassCodes,
    sums: Floats,
    blocked: Bools,
    encoded_class: ClassCodes,
    encoded_sum: Floats,
    age: Floats,
    status: ClassCodes,
    x: float,
    y: float,
) -> tuple[Ints, Floats]:
    """The flat index and urgency of each drivable cell. The rest are marked for the fallback."""
    cells, urgency = np.empty(codes.size, np.int64), np.empty(codes.size, np.float32)
    count, size = 0, len(codes)
    for row in range(size):
        for column in range(size):
            code = codes[row, column]
            if code == UNKNOWN or blocked[code]:
                status[row, column] = _NOVEL_INPUT if code else _UNKNOWN_GROUND
                encoded_class[row, column] = UNKNOWN
                continue
            age[row, column] += _URGENCY_OF_AGE
            change = abs(sums[row, column] - encoded_sum[row, column]) + age[row, column]
            nearness = 1 / (10 + abs(column - x) + abs(row - y))
            cells[count] = row * size + column
            urgency[count] = (
                _CLASS_CHANGED if code != encoded_class[row, column] else change * nearness
            )
            count += 1
    return cells[:count], urgency[:count]


@compiled
def _facing_route(
    cells: Ints, size: int, x0: float, y0: float, resolution: float, route: Floats
) -> Floats:
    poses = np.empty((len(cells), 3))
    for n in range(len(cells)):
        x, y = x0 + (cells[n] % size + 0.5) * resolution, y0 + (cells[n] // size + 0.5) * resolution
        nearest, yaw = np.inf, 0.0
        for pose in route:
            distance2 = (pose[0] - x) ** 2 + (pose[1] - y) ** 2
            if distance2 < nearest:
                nearest, yaw = distance2, pose[2]
        poses[n] = x, y, yaw
    return poses
