"""Footprints: crops of the terrain map in the body frame."""

import math

import numpy as np

from ocular_ros.arrays import ClassCodes, Floats
from ocular_ros.compiled import compiled
from ocular_ros.settings import FootprintSettings
from ocular_ros.terrain.classes import FOREIGN, RAISED
from ocular_ros.terrain.map import Grid


def crop_footprints(grid: Grid, poses: Floats, geometry: FootprintSettings) -> ClassCodes:
    """The class codes around each pose (N x 3: x, y, yaw in `odom`), as N x cells x cells.

    The robot is at the centre. Columns run forward and rows run to its left; ground off the grid
    is unknown. What stands on the ground is left out, unless its class is an obstacle.
    """
    step = geometry.spacing / grid.resolution
    return _crop(grid.codes, *grid.origin, grid.resolution, poses, geometry.cells, step)


@compiled
def _crop(
    codes: ClassCodes,
    x0: float,
    y0: float,
    resolution: float,
    poses: Floats,
    size: int,
    step: float,
) -> ClassCodes:
    footprints = np.zeros((len(poses), size, size), dtype=np.uint8)
    rows, columns = codes.shape
    centre = (size - 1) / 2
    for n in range(len(poses)):
        cos, sin = step * math.cos(poses[n, 2]), step * math.sin(poses[n, 2])
        for left in range(size):
            x = (poses[n, 0] - x0) / resolution - centre * cos - (left - centre) * sin
            y = (poses[n, 1] - y0) / resolution - centre * sin + (left - centre) * cos
            for ahead in range(size):
                if 0 <= x < columns and 0 <= y < rows:
                    code = codes[np.uint32(y), np.uint32(x)]
                    footprints[n, left, ahead] = code - RAISED * (RAISED <= code < FOREIGN)
                x += cos
                y += sin
    return footprints
