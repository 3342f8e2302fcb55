"""Terrain lookups along rollouts: each cell is encoded when a rollout first needs it."""

import math
from typing import NamedTuple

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

_WIDEST_GAP = 0.4
"""Metres. Rows of pixels meet distant ground about this far apart, and what is between is seen."""
_SAME_HEADING = math.cos(math.radians(30))
_UNKNOWN_GROUND, _NOVEL_INPUT = int(Status.UNKNOWN_GROUND), int(Status.NOVEL_INPUT)
_OWN_CODE_WEIGHT = 1000.0


class Cells(NamedTuple):
    """What compiled code needs of a `GroundCache`."""

    grid: Grid
    blocked: Bools
    signatures: Floats
    encoded: Floats
    status: ClassCodes
    latents: Floats
    update: int
    status_everywhere: int
    """For a model that reads no ground; else -1."""


class GroundCache:
    """A cache over cells twice the size of the terrain map's.

    A cell is encoded again when its surroundings change, or when it is crossed in another
    direction. Between two updates it keeps the direction of the first rollout that crossed it.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.follows_map = model.settings.terrain.has_camera
        """Whether `grid` is kept up. A model with no camera needs it only to avoid obstacles."""
        self._blocked = obstacle_codes(model.settings.classes)
        self._reads_ground = model.settings.terrain.has_camera
        self._given = self.grid = Grid(np.zeros((0, 0), np.uint8), (0.0, 0.0), 1.0)
        """The coarser map, with its narrow gaps filled. It is a new object whenever it changes."""
        self._updates = 0
        self._allocate(0)

    def _allocate(self, size: int) -> None:
        self.latents = np.zeros((size * size + 1, self.model.latent_units), dtype=np.float32)
        """The latent of each cell, row by row, and last that of the start."""
        self.status = np.zeros((size, size), dtype=np.uint8)
        """0, or the fallback that the ground at each encoded cell calls for."""
        self._encoded = np.zeros((size, size, 4), dtype=np.float32)
        """The signature, cosine and sine that each was encoded with, and the update of its use."""
        self._signatures: Array = np.zeros((size, size), dtype=np.float32)

    def update(self, grid: Grid, pose: Floats) -> None:
        """Follow `grid`, and encode the ground exactly at the `pose` (1 x 3) of the start."""
        self._updates = self._updates % 2**20 + 1  # It is stored in float32.
        self.follow(grid)
        (self.latents[-1],), (self._status_at_start,) = self._describe(grid, pose)
        self.cells = Cells(
            self.grid, self._blocked, self._signatures, self._encoded, self.status, self.latents,
            self._updates, -1 if self._reads_ground else int(self._status_at_start),
        )  # fmt: skip

    def at_start(self, count: int) -> tuple[Floats, Ints, Ints]:
        """As `under`, for `count` states at the start."""
        last = len(self.latents) - 1
        return self.latents, np.full(count, last), np.full(count, self._status_at_start)

    def under(self, states: Floats) -> tuple[Floats, Ints, Ints]:
        """The latents, the row of them under each column of `states`, and its status."""
        rows, status, stale, poses = cells_under(self.cells, states)
        if len(stale):
            self.encode(stale, poses)
            status = cells_under(self.cells, states)[1]
        return self.latents, rows, status

    def encode(self, stale: Ints, poses: Floats) -> None:
        """Encode the cells that `cells_under` has asked for."""
        self.latents[stale], self.status.flat[stale] = self._describe(self.grid, poses)

    def _describe(self, grid: Grid, poses: Floats) -> Ground:
        return self.model.describe(
            crop_footprints(grid, poses, self.model.settings.footprint), poses
        )

    def follow(self, grid: Grid) -> None:
        """Take in a map, if it is new, so that `update` finds it digested."""
        if not self.follows_map or (
            grid[1:] == self._given[1:] and np.array_equal(grid.codes, self._given.codes)
        ):
            return
        self._given, resolution = grid._replace(codes=grid.codes.copy()), 2 * grid.resolution
        codes = _halved(self._given.codes, self._blocked)
        reach, size = math.ceil(_WIDEST_GAP / 2 / resolution - 1e-6), len(codes)
        square = np.ones((2 * reach + 1,) * 2, np.uint8)
        seen: Array = cv2.morphologyEx(codes, cv2.MORPH_CLOSE, square)
        codes = _filled(codes, seen, self._blocked, reach)
        if size != len(self.status):
            self._allocate(size)
        elif grid.origin != self.grid.origin:
            right, up = np.round(np.subtract(grid.origin, self.grid.origin) / resolution)
            latents = self.latents[:-1].reshape(size, size, self.latents.shape[1])
            for layer in (latents, self.status, self._encoded):
                roll(layer, int(right), int(up))
        footprint = self.model.settings.footprint
        window = (round(footprint.cells * footprint.spacing / resolution) | 1,) * 2
        self._signatures = cv2.boxFilter(codes, cv2.CV_32F, window, normalize=False)
        self.grid = Grid(codes, (float(grid.origin[0]), float(grid.origin[1])), float(resolution))


@compiled
def _halved(codes: ClassCodes, blocked: Bools) -> ClassCodes:
    """Of each four cells, an obstacle if there is one, else any that is known."""
    size = len(codes) // 2
    halved = np.empty((size, size), dtype=np.uint8)
    for row in range(size):
        low, high = codes[2 * row], codes[2 * row + 1]
        for column in range(size):
            kept, left = high[2 * column + 1], 2 * column
            for code in (high[left], low[left + 1], low[left]):
                if code != kept and (kept == UNKNOWN or blocked[code]):
                    kept = code
            halved[row, column] = kept
    return halved


@compiled
def _filled(codes: ClassCodes, seen: ClassCodes, blocked: Bools, reach: int) -> ClassCodes:
    """Unknown cells that count as `seen` take the class of the nearest ground within `reach`."""
    filled, size = codes.copy(), len(codes)
    for row in range(size):
        for column in range(size):
            if codes[row, column] != UNKNOWN or not seen[row, column]:
                continue
            nearest = size
            for i in range(max(row - reach, 0), min(row + reach + 1, size)):
                for j in range(max(column - reach, 0), min(column + reach + 1, size)):
                    distance = abs(i - row) + abs(j - column)
                    if distance < nearest and codes[i, j] != UNKNOWN and not blocked[codes[i, j]]:
                        nearest, filled[row, column] = distance, codes[i, j]
    return filled


@compiled
def cells_under(cache: Cells, states: Floats) -> tuple[Ints, Ints, Ints, Floats]:
    """Each state's cell and status; and the cells to encode, now marked as done, with poses."""
    (codes, (x0, y0), resolution), blocked, signatures, encoded, status, _, update, _ = cache
    size, count, waiting = len(codes), states.shape[1], 0
    cells, found = np.zeros(count, dtype=np.int64), np.full(count, _UNKNOWN_GROUND)
    stale, poses = np.empty(count, dtype=np.int64), np.empty((count, 3))
    if cache.status_everywhere >= 0:
        cells[:], found[:], count = len(cache.latents) - 1, cache.status_everywhere, 0
    for n in range(count):
        x, y = (states[0, n] - x0) / resolution, (states[1, n] - y0) / resolution
        if not (0 <= x < size and 0 <= y < size):
            continue
        row, column = np.uint32(y), np.uint32(x)
        code = codes[row, column]
        if code == UNKNOWN or blocked[code]:
            found[n] = _NOVEL_INPUT if code else _UNKNOWN_GROUND
            continue
        cells[n], found[n] = int(y) * size + int(x), status[row, column]
        if encoded[row, column, 3] == update:
            continue
        entry, cos, sin = encoded[row, column], states[2, n], states[3, n]
        signature = np.float32(signatures[row, column] + _OWN_CODE_WEIGHT * code)
        entry[3] = update
        if entry[0] != signature or entry[1] * cos + entry[2] * sin < _SAME_HEADING:
            entry[0], entry[1], entry[2], stale[waiting] = signature, cos, sin, cells[n]
            centre = x0 + (column + 0.5) * resolution, y0 + (row + 0.5) * resolution
            poses[waiting] = centre[0], centre[1], math.atan2(sin, cos)
            waiting += 1
    return cells, found, stale[:waiting], poses[:waiting]
