"""Terrain lookups along rollouts: the latent of each nearby cell, encoded as the map changes."""

import cv2
import numpy as np

from ocular_ros.arrays import Array, Bools, ClassCodes, Floats, Ints
from ocular_ros.compiled import compiled
from ocular_ros.model.model import Model, Places
from ocular_ros.terrain.classes import UNKNOWN, obstacle_codes
from ocular_ros.terrain.footprint import crop_footprints
from ocular_ros.terrain.map import Grid, roll

_REFRESHED_EACH_UPDATE = 128
_URGENCY_OF_AGE = 0.1
_CLASS_CHANGED = np.float32(1e9)


class Ground:
    """A cache over a grid of cells twice the size of the terrain map's.

    A cell is encoded at once when its own class changes. Of the others, each update takes those
    whose surroundings changed most, nearest first, so a tick costs the same wherever it is.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self._blocked = obstacle_codes(model.settings.classes)
        self._allocate(0)

    def _allocate(self, size: int) -> None:
        self.origin, self.resolution = (0.0, 0.0), 2 * self.model.settings.map.resolution
        self.places = np.zeros((size * size + 1, self.model.place_units), dtype=np.float32)
        """The description of each cell, row by row; the spare last row is for the caller."""
        self.calibrated = np.zeros((size, size), dtype=bool)
        """Whether the model has a leaf for the ground at each cell."""
        self._encoded_class = np.zeros((size, size), dtype=np.uint8)
        self._encoded_sum = np.zeros((size, size), dtype=np.float32)
        self._age = np.zeros((size, size), dtype=np.float32)

    def update(self, grid: Grid, route: Floats) -> None:
        """Follow `grid`. A cell is encoded facing as the nearest pose of `route` (N x 3) does."""
        codes = np.ascontiguousarray(grid.codes[1::2, 1::2])
        self._follow(grid, len(codes))
        footprint = self.model.settings.footprint
        window = (round(footprint.cells * footprint.spacing / self.resolution) | 1,) * 2
        sums: Array = cv2.boxFilter(codes, cv2.CV_32F, window, normalize=False)
        here = (route[0, :2] - self.origin) / self.resolution
        cells, urgency = _candidates(
            codes, sums, self._blocked, self._encoded_class, self._encoded_sum, self._age,
            self.calibrated, here[0], here[1],
        )  # fmt: skip
        count = np.count_nonzero(urgency == _CLASS_CHANGED) + _REFRESHED_EACH_UPDATE
        if count < len(cells):
            cells = cells[np.argpartition(urgency, -count)[-count:]]
        if not len(cells):
            return
        poses = _facing_route(cells, len(codes), *self.origin, self.resolution, route)
        described = self.describe(grid, poses)
        self.places[cells] = described.description
        self.calibrated.flat[cells] = described.status == 0
        self._encoded_class.flat[cells] = codes.flat[cells]
        self._encoded_sum.flat[cells] = sums.flat[cells]
        self._age.flat[cells] = 0

    def describe(self, grid: Grid, poses: Floats) -> Places:
        """The exact description of the ground at `poses` (N x 3)."""
        return self.model.describe(
            crop_footprints(grid, poses, self.model.settings.footprint), poses
        )

    def _follow(self, grid: Grid, size: int) -> None:
        if size != len(self.calibrated):
            self._allocate(size)
        if grid.origin != self.origin:
            right, up = (
                round((a - b) / self.resolution)
                for a, b in zip(grid.origin, self.origin, strict=True)
            )
            latents = self.places[:-1].reshape(size, size, self.places.shape[1])
            for layer in (
                latents,
                self.calibrated,
                self._encoded_class,
                self._encoded_sum,
                self._age,
            ):
                roll(layer, right, up)
            self.origin = grid.origin


@compiled
def _candidates(
    codes: ClassCodes,
    sums: Floats,
    blocked: Bools,
    encoded_class: ClassCodes,
    encoded_sum: Floats,
    age: Floats,
    calibrated: Bools,
    x: float,
    y: float,
) -> tuple[Ints, Floats]:
    """The flat index and urgency of each drivable cell. The rest are marked as not calibrated."""
    cells, urgency = np.empty(codes.size, np.int64), np.empty(codes.size, np.float32)
    count, size = 0, len(codes)
    for row in range(size):
        for column in range(size):
            code = codes[row, column]
            if code == UNKNOWN or blocked[code]:
                calibrated[row, column], encoded_class[row, column] = False, UNKNOWN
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
