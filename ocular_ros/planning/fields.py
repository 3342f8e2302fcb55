"""Distance fields over the terrain map: to the nearest obstacle, and around obstacles to a goal."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from ocular_ros.arrays import Bools, Floats
from ocular_ros.compiled import compiled
from ocular_ros.terrain.map import Grid

_SLOWNESS_IN_OBSTACLES = 200.0
_SWEEPS = 3
_BERTH, _SLOWNESS_AT_THE_EDGE = 0.9, 2.0
"""Within so many metres of an obstacle the way counts for longer: the tube needs room."""


class Field(NamedTuple):
    """Values (m, float32) at the centres of a square grid in `odom`."""

    values: Floats
    x0: float
    y0: float
    resolution: float


def clearance_field(solid: Bools, grid: Grid) -> Field:
    """The distance to the nearest of the `solid` cells of `grid`."""
    free = (~solid).view(np.uint8)
    cells = cv2.distanceTransform(free, cv2.DIST_L2, cv2.DIST_MASK_5)
    # An obstacle may lie anywhere in its cell; and the transform of an empty map is near overflow.
    metres = (np.minimum(cells, 2 * len(free)) - np.float32(0.5)) * np.float32(grid.resolution)
    return Field(metres, *grid.origin, grid.resolution)


def distance_to_go(clearance: Field, goal: tuple[float, float], kept_clear: float) -> Field:
    """The length of the shortest way to `goal` that stays `kept_clear` (m) from obstacles.

    Unseen ground is taken to be free, and beyond the map the way is a straight line.
    """
    size = len(clearance.values) // 2
    resolution = 2 * clearance.resolution
    room = cv2.resize(clearance.values, (size, size), interpolation=cv2.INTER_AREA)
    nearness = (1 - (room - kept_clear) / _BERTH).clip(min=0)
    slowness = 1 + (_SLOWNESS_AT_THE_EDGE - 1) * nearness**2
    slowness[room <= kept_clear] = _SLOWNESS_IN_OBSTACLES
    x, y = (goal[0] - clearance.x0) / resolution - 0.5, (goal[1] - clearance.y0) / resolution - 0.5
    return Field(
        _sweep(slowness, x, y) * np.float32(resolution), clearance.x0, clearance.y0, resolution
    )


@compiled
def values_at(field: Field, x: Floats, y: Floats) -> Floats:
    """Bilinear interpolation at N positions; off the grid, the value at its edge."""
    values, size, count = field.values.ravel(), np.uint32(len(field.values)), len(x)
    last, per_metre = size - 1.001, 1 / field.resolution
    x0, y0 = field.x0 + field.resolution / 2, field.y0 + field.resolution / 2
    corner, shares = np.empty(count, dtype=np.uint32), np.empty((2, count), dtype=np.float32)
    across, up, found = shares[0], shares[1], np.empty(count)
    for n in range(count):  # Apart from the reads below, so that it compiles to vector code.
        column = np.float32(min(max((x[n] - x0) * per_metre, 0.0), last))
        row = np.float32(min(max((y[n] - y0) * per_metre, 0.0), last))
        corner[n] = np.int32(row) * np.int32(size) + np.int32(column)
        across[n], up[n] = column - np.floor(column), row - np.floor(row)
    one = np.uint32(1)
    for n in range(count):
        low, high = corner[n], corner[n] + size
        below = values[low] + across[n] * (values[low + one] - values[low])
        above = values[high] + across[n] * (values[high + one] - values[high])
        found[n] = below + up[n] * (above - below)
    return found


@compiled
def value_at(field: Field, x: float, y: float) -> float:
    """`values_at` one position."""
    return float(values_at(field, np.array([float(x)]), np.array([float(y)]))[0])


@compiled
def _sweep(slowness: Floats, goal_x: float, goal_y: float) -> Floats:
    """The eikonal equation by fast sweeping, in cells; a graph search would favour headings."""
    size = len(slowness)
    time = np.full((size + 2, size + 2), 1e9, dtype=np.float32)
    outside = not (0 <= goal_x <= size - 1 and 0 <= goal_y <= size - 1)
    for row in range(size):
        for column in range(size):
            straight = math.sqrt((column - goal_x) ** 2 + (row - goal_y) ** 2)
            on_edge = row == 0 or column == 0 or row == size - 1 or column == size - 1
            if straight < 1.5 or (outside and on_edge):
                time[row + 1, column + 1] = straight
    for sweep in range(4 * _SWEEPS):
        changed = False
        for i in range(1, size + 1):
            row = size + 1 - i if sweep & 2 else i
            for j in range(1, size + 1):
                column = size + 1 - j if sweep & 1 else j
                a = min(time[row, column - 1], time[row, column + 1])
                b = min(time[row - 1, column], time[row + 1, column])
                step = slowness[row - 1, column - 1]
                if min(a, b) + 0.7 * step >= time[row, column]:
                    continue
                if abs(a - b) >= step:
                    arrival = min(a, b) + step
                else:
                    arrival = (a + b + math.sqrt(2 * step * step - (a - b) ** 2)) / 2
                if arrival < time[row, column] - 0.02:
                    time[row, column], changed = arrival, True
        if not changed:
            break
    return time[1:-1, 1:-1].copy()
