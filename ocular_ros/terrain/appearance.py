"""Remembers how the ground looked, for `terrain.source: rgb`.

Its cells are twice the terrain map's. They wrap round instead of rolling, and each knows which
place it stands for, so that one thread can add an image while another moves the terrain map.
"""

import math
import threading
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import ClassCodes, Floats, Ints
from ocular_ros.compiled import compiled
from ocular_ros.settings import Settings
from ocular_ros.terrain.classes import UNKNOWN
from ocular_ros.terrain.looks import APPEARANCE, FAR_VIEWS, LATTICE, Looks, codes_of

_MEMORY = 20.0
"""Seconds in which the weight of a view falls to 1/e."""
_LEAST_WEIGHT = 1e-12
_NO_PLACE = 2**62


class GroundPoints(NamedTuple):
    """N points of the ground in one image."""

    cells: Ints
    """N x 2: the row and column of each in `odom`, in this map's cells."""
    depths: Floats
    patches: Ints
    """N: the patch of the image that shows each."""
    time: float
    """Seconds."""


class _Cells(NamedTuple):
    places: Ints
    """size x size x 2: the row and column in `odom` that each stands for."""
    times: Floats
    weights: Floats
    """size x size x views."""
    means: Floats
    """size x size x views x features."""


class AppearanceMap:
    """Each cell averages the features that fell in it, those from nearby most.

    One thread may call `add` and `label` while another reads.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        size, views = settings.map.cells // 2 + 2, 1 + len(FAR_VIEWS)
        self._cells = _Cells(
            np.full((size, size, 2), _NO_PLACE),
            np.zeros((size, size)),
            np.zeros((size, size, views), np.float32),
            np.zeros((size, size, views, APPEARANCE[1]), np.float32),
        )
        self._codes = np.zeros((size, size), np.uint8)
        self._nearest = np.array([0, *FAR_VIEWS]) * settings.map.range
        self._resolution, self._lock = 2 * settings.map.resolution, threading.Lock()
        side = settings.footprint.cells * settings.footprint.spacing
        along = (np.arange(LATTICE) - LATTICE // 2) * side / LATTICE
        self._offsets = np.r_[(along + 1j * along[:, None]).ravel(), [0] * len(FAR_VIEWS)]
        self._views = np.r_[[0] * LATTICE**2, 1:views]

    def blank(self) -> "AppearanceMap":
        """Another like it, which an image that is still being added cannot reach."""
        return AppearanceMap(self._settings)

    def add(self, seen: GroundPoints, features: Floats, looks: Looks | None) -> None:
        """Take in the `features` (patches x FEATURES) of an image, and label what they change."""
        with self._lock:
            changed = _add(self._cells, self._codes, seen, features, self._nearest)
        self._label(changed, looks)

    def label(self, looks: Looks | None) -> None:
        """Label every cell again."""
        places = self._cells.places
        self._label(places[places[:, :, 0] != _NO_PLACE], looks)

    def around(self, pose: tuple[float, float, float], footprint: ClassCodes) -> Floats:
        """The APPEARANCE (float16) at x, y, yaw: the lattice row by row, and the far views.

        Where the terrain map's `footprint` there is unknown, it is unseen or forgotten here too.
        """
        x, y, yaw = pose
        points = (complex(x, y) + self._offsets * np.exp(1j * yaw)) / self._resolution
        places = np.floor([points.imag, points.real]).T.astype(np.int64, order="C")
        with self._lock:
            samples = _samples(self._cells, places, self._views)
        edges = np.arange(LATTICE) * len(footprint) // LATTICE
        known = np.maximum.reduceat(np.maximum.reduceat(footprint, edges), edges, axis=1)
        samples[: LATTICE**2][known.ravel() == UNKNOWN] = 0
        return samples.astype(np.float16)

    def paint(self, codes: ClassCodes, corner: tuple[int, int]) -> None:
        """Give the known cells of a terrain grid their class; `corner` is its column and row."""
        with self._lock:
            _paint(codes, *corner, self._cells.places, self._codes)

    def _label(self, places: Ints, looks: Looks | None) -> None:
        codes = codes_of(looks, _samples(self._cells, places, np.zeros(len(places), np.int64)))
        with self._lock:
            self._codes[tuple(places.T % len(self._codes))] = codes


@compiled
def _add(
    cells: _Cells, codes: ClassCodes, seen: GroundPoints, features: Floats, nearest: Floats
) -> Ints:
    """Returns the places (M x 2) that were seen, and those beside them."""
    places, times, weights, means = cells
    size, count, width = len(times), 0, features.shape[1]
    is_listed, changed = np.zeros((size, size), np.bool_), np.empty((size * size, 2), np.int64)
    is_seen = np.zeros((size, size), np.bool_)
    for n in range(len(seen.depths)):
        row, column, depth = seen.cells[n, 0], seen.cells[n, 1], seen.depths[n]
        own = np.uint32(row % size), np.uint32(column % size)
        for y in range(row - 1, row - 1 if is_seen[own] else row + 2):
            for x in range(column - 1, column + 2):
                i, j = y % size, x % size
                if is_listed[i, j]:
                    continue
                is_listed[i, j], changed[count, 0], changed[count, 1] = True, y, x
                count += 1
                if places[i, j, 0] != y or places[i, j, 1] != x:
                    places[i, j, 0], places[i, j, 1], weights[i, j], codes[i, j] = y, x, 0, UNKNOWN
                fading = max(math.exp(-abs(seen.time - times[i, j]) / _MEMORY), _LEAST_WEIGHT)
                times[i, j] = seen.time
                for view in range(len(nearest)):
                    if weights[i, j, view] > _LEAST_WEIGHT:
                        weights[i, j, view] *= fading
        is_seen[own] = True
        (r, c), patch, weight = own, np.uint32(seen.patches[n]), depth**-4
        for view in range(len(nearest)):
            if depth > nearest[view]:
                weights[r, c, view] += weight
                share = np.float32(weight / weights[r, c, view])
                for k in range(width):
                    means[r, c, view, k] += share * (features[patch, k] - means[r, c, view, k])
                means[r, c, view, width] += share * (1 / depth - means[r, c, view, width])
    return changed[:count]


@compiled
def _samples(cells: _Cells, at: Ints, views: Ints) -> Floats:
    """For each place (N x 2), one view of it and its eight neighbours; zeros if none was seen."""
    places, _, weights, means = cells
    size, found = len(places), np.zeros((len(at), means.shape[3]), np.float32)
    for n in range(len(at)):
        total, view = np.float32(0), np.uint32(views[n])
        for y in range(at[n, 0] - 1, at[n, 0] + 2):
            i = np.uint32(y % size)
            for x in range(at[n, 1] - 1, at[n, 1] + 2):
                j = np.uint32(x % size)
                weight = weights[i, j, view]
                if weight > 0 and places[i, j, 0] == y and places[i, j, 1] == x:
                    total += weight
                    share = weight / total
                    for k in range(found.shape[1]):
                        found[n, k] += share * (means[i, j, view, k] - found[n, k])
    return found


@compiled
def _paint(grid: ClassCodes, left: int, low: int, places: Ints, codes: ClassCodes) -> None:
    size = len(codes)
    xs = (left + np.arange(len(grid))) >> 1
    wrapped = (xs % size).astype(np.uint32)
    for row in range(len(grid)):
        y = (low + row) >> 1
        i = np.uint32(y % size)
        for column in range(len(grid)):
            if grid[row, column] != UNKNOWN:
                j = wrapped[column]
                is_here = places[i, j, 0] == y and places[i, j, 1] == xs[column]
                grid[row, column] = codes[i, j] if is_here else UNKNOWN
