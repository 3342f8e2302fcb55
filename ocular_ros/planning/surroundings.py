"""How far each point is from obstacles, and from ground that the camera has not seen."""

import math

import cv2
import numpy as np

from ocular_ros.arrays import Array, Bools, ClassCodes, Ints
from ocular_ros.compiled import compiled
from ocular_ros.planning.fields import Field, clearance_field
from ocular_ros.terrain.classes import UNKNOWN
from ocular_ros.terrain.map import Grid, roll

PLAIN_GROUND = 1
"""The code of all drivable ground, for a model with no camera."""
_DEEPEST_OBSTACLE = 2.0
"""Metres. A camera sees only the face of a thing, which is taken to be as deep as it is wide, up to
this."""
_IN_VIEW = math.cos(math.radians(45))


class Surroundings:
    """What an obstacle hides counts as part of it, until it has been seen."""

    def __init__(self, blocked: Bools) -> None:
        """`blocked` (256) tells which codes are obstacles."""
        self.blocked = blocked
        self._grid = Grid(np.zeros((0, 0), np.uint8), (0.0, 0.0), 1.0)
        self._hidden: Bools = np.zeros((0, 0), bool)

    def fields(self, grid: Grid, position: complex, camera: complex) -> tuple[Field, Field]:
        """The distances to obstacles and to unseen ground. They change only with a new `grid`.

        The robot is at `position`, and `camera` is the unit vector of its view, both in `odom`.
        """
        if grid is self._grid:
            return self._fields
        if grid.codes.shape != self._hidden.shape:
            self._hidden = np.zeros(grid.codes.shape, bool)
        elif grid.origin != self._grid.origin:
            right, up = np.round(np.subtract(grid.origin, self._grid.origin) / grid.resolution)
            roll(self._hidden, int(right), int(up))
        eye = (position - complex(*grid.origin)) / grid.resolution
        solid = self.blocked[grid.codes]
        joined = cv2.dilate(solid.view(np.uint8), np.ones((3, 3), np.uint8))
        _, things, boxes, _ = cv2.connectedComponentsWithStats(joined)
        widths, deepest = boxes[:, 2:4].max(axis=1), _DEEPEST_OBSTACLE / grid.resolution
        _cast_shadows(grid.codes, solid, things, widths, deepest, eye, camera, self._hidden)
        self._grid = grid
        self._fields: tuple[Field, Field] = (
            clearance_field(solid | self._hidden, grid),
            clearance_field(grid.codes == UNKNOWN, grid),
        )
        return self._fields


@compiled
def _cast_shadows(
    codes: ClassCodes,
    solid: Bools,
    things: Array,
    widths: Ints,
    deepest: float,
    eye: complex,
    camera: complex,
    hidden: Bools,
) -> None:
    """Update `hidden`. `things` numbers the obstacle that each cell is of; lengths are in cells."""
    size, (rows, columns) = len(codes), np.nonzero(solid)
    offsets, nearest = columns + 0.5 + 1j * (rows + 0.5) - eye, np.full(len(widths), np.inf)
    for n in range(len(rows)):
        thing = things[rows[n], columns[n]]
        nearest[thing] = min(nearest[thing], abs(offsets[n]))
    for n in range(len(rows)):
        thing, distance = things[rows[n], columns[n]], abs(offsets[n]) + 1e-9
        if (offsets[n] * camera.conjugate()).real < _IN_VIEW * distance:
            continue
        depth = min(nearest[thing] + widths[thing] - distance, deepest)
        for half_cells in range(1, int(2 * depth)):
            at = eye + offsets[n] * (1 + half_cells / 2 / distance)
            if not (0 <= at.real < size and 0 <= at.imag < size):
                break
            behind = np.uint32(at.imag), np.uint32(at.real)
            if codes[behind] != UNKNOWN and not solid[behind]:
                break
            hidden[behind] = True
    for row in range(size):
        for column in range(size):
            hidden[row, column] &= codes[row, column] == UNKNOWN
