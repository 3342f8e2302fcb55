"""Questions about single pixels of a depth image, asked from compiled loops."""

from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Array
from ocular_ros.compiled import compiled

NO_RETURN, BLOCKED, CLEAR = 0, 1, 2
"""What `line_of_sight` finds."""


class DepthPixels(NamedTuple):
    """A depth image in place. One array holds only a zero, so that one compilation serves both."""

    integers: Array
    floats: Array
    row_step: int
    column_step: int
    height: int
    width: int
    metres_per_unit: float


@compiled
def depth_tolerance(depth: float) -> float:
    """How far two readings of one surface may differ (m)."""
    return 0.04 + 0.03 * depth


@compiled
def is_surface(image: DepthPixels, row: int, column: int) -> bool:
    """Whether two neighbours agree with a pixel, as they do even on a pole one pixel wide."""
    depth, agreeing = _depth_at(image, row, column), 0
    tolerance = depth_tolerance(depth)
    for down, right in ((0, -1), (0, 1), (-1, 0), (1, 0), (-1, -1), (1, 1), (-1, 1), (1, -1)):
        agreeing += abs(_depth_at(image, row + down, column + right) - depth) < tolerance
        if agreeing == 2:
            return True
    return False


@compiled
def is_flying(image: DepthPixels, row: int, column: int) -> bool:
    """Whether a pixel hangs between the edge of a thing and its background."""
    depth = _depth_at(image, row, column)
    for down, right in ((0, 1), (0, -1), (1, 0), (-1, 0)):
        near = _depth_at(image, row + down, column + right)
        far = _depth_at(image, row - down, column - right)
        if near > 0 and min(depth - near, far - depth) > depth_tolerance(depth):
            # A surface seen at a grazing angle goes on coming nearer; the face of a thing does not.
            second = _depth_at(image, row + 2 * down, column + 2 * right)
            third = _depth_at(image, row + 3 * down, column + 3 * right)
            if not second - third > (depth - near) / 4:
                return True
    return False


@compiled
def line_of_sight(image: DepthPixels, row: int, column: int, depth: float, spread: int) -> int:
    """CLEAR if the pixels within `spread` of this one see well past `depth` (m), and none short."""
    found, beyond = NO_RETURN, depth + 2 * depth_tolerance(depth)
    for down in (0, -spread, spread):
        for right in (0, -spread, spread):
            seen = _depth_at(image, row + down, column + right)
            if 0 < seen <= beyond:
                return BLOCKED
            if seen > beyond and not (down or right):
                found = CLEAR
    return found


@compiled
def _depth_at(image: DepthPixels, row: int, column: int) -> float:
    """Metres; zero off the image. A branch here would make Numba count references at each call."""
    integers, floats, row_step, column_step, height, width, metres_per_unit = image
    inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
    at, is_integer = (row * row_step + column * column_step) * inside, len(integers) > len(floats)
    value = integers[np.uint64(at * is_integer)] + float(floats[np.uint64(at * (1 - is_integer))])
    return value * metres_per_unit if inside else 0.0
