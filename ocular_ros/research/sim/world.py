"""Maps: straight roads between snow banks, with irregular patches of other terrain."""

import cmath
import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import ClassCodes, Floats

CLASSES = ("asphalt", "ice", "snow", "gravel")
ASPHALT, ICE, SNOW, GRAVEL = 1, 2, 3, 4
BANK_HEIGHT = 1.2
ROBOT_RADIUS = 0.3
RASTER = 0.02
"""Metres; no multiple of the terrain map's cells, so that the two never line up."""

_BORDER = 1.0
_PATCH_CORNERS = 96

Point = tuple[float, float]


class Road(NamedTuple):
    """An axis-aligned rectangle of asphalt (m)."""

    x0: float
    y0: float
    x1: float
    y1: float

    def contains(self, x: float, y: float) -> bool:
        """Whether a position is on the road."""
        return self.x0 <= x < self.x1 and self.y0 <= y < self.y1


class Patch(NamedTuple):
    """An irregular ellipse of one terrain, which the snow banks cover where it leaves the road."""

    terrain: int
    centre: Point
    radii: Point
    seed: int

    def outline(self) -> Floats:
        """Its corners (N x 2; m), anticlockwise."""
        rng = np.random.default_rng(self.seed)
        angle = np.linspace(0, math.tau, _PATCH_CORNERS, endpoint=False)
        waves = [0.2 / k * np.sin(k * angle + rng.uniform(0, math.tau)) for k in range(2, 9)]
        radius = 1 + np.sum(waves, axis=0)
        circle = np.stack([np.cos(angle), np.sin(angle)], axis=1)
        return np.asarray(self.centre + radius[:, None] * circle * self.radii)

    def contains(self, x: float, y: float) -> bool:
        """Whether the outline winds around a position."""
        corners = (self.outline() - (x, y)) @ (1, 1j)
        return bool(np.angle(np.roll(corners, -1) * corners.conj()).sum() > math.pi)


@dataclass(frozen=True)
class World:
    """A map and the task on it: start at rest and pass each subgoal in turn."""

    name: str
    roads: tuple[Road, ...]
    patches: tuple[Patch, ...]
    start: tuple[float, float, float]
    goals: tuple[Point, ...]

    @cached_property
    def bounds(self) -> Road:
        """The rectangle that the rasters cover."""
        corners = np.array(self.roads)
        return Road(
            *(corners[:, :2].min(0) - _BORDER).tolist(), *(corners[:, 2:].max(0) + _BORDER).tolist()
        )

    @cached_property
    def terrain(self) -> ClassCodes:
        """The class of each raster cell; rows along y."""
        import cv2  # Isaac Sim's interpreter reads the maps, and never their rasters.

        x0, y0, x1, y1 = self.bounds
        ground = np.full((round((y1 - y0) / RASTER), round((x1 - x0) / RASTER)), ASPHALT, np.uint8)
        for patch in self.patches:
            corners = np.round((patch.outline() - (x0, y0)) / RASTER - 0.5).astype(np.int32)
            cv2.fillPoly(ground, [corners], (patch.terrain,))
        terrain = np.full_like(ground, SNOW)
        for road in self.roads:
            left, low, right, high = np.round((np.array(road) - (x0, y0, x0, y0)) / RASTER).astype(
                int
            )
            terrain[low:high, left:right] = ground[low:high, left:right]
        return terrain

    @cached_property
    def clearance(self) -> Floats:
        """The distance (m) from each raster cell to the nearest snow bank."""
        import cv2

        road = (self.terrain != SNOW).astype(np.uint8)
        cells = cv2.distanceTransform(road, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        return np.asarray(np.maximum(cells - 0.5, 0) * RASTER, dtype=np.float32)

    def outlined_terrain(self, x: float, y: float) -> int:
        """The class at a position, from the shapes that `terrain` rasterises."""
        if not any(road.contains(x, y) for road in self.roads):
            return SNOW
        topmost_first = reversed(self.patches)
        return next((patch.terrain for patch in topmost_first if patch.contains(x, y)), ASPHALT)

    def cell(self, x: float, y: float) -> tuple[int, int]:
        """Row and column of the raster cell at a position, or of the nearest on its edge."""
        rows, columns = self.terrain.shape
        row, column = int((y - self.bounds.y0) / RASTER), int((x - self.bounds.x0) / RASTER)
        return min(max(row, 0), rows - 1), min(max(column, 0), columns - 1)

    def room_at(self, x: float, y: float) -> float:
        """The gap (m) between a robot here and the nearest bank; negative in a collision."""
        return float(self.clearance[self.cell(x, y)]) - ROBOT_RADIUS

    def from_odom(self, poses: Floats) -> Floats:
        """Poses (... x 3) in an `odom` that began at the start, moved into the world frame."""
        x, y, yaw = self.start
        position = complex(x, y) + (poses[..., 0] + 1j * poses[..., 1]) * np.exp(1j * yaw)
        return np.stack([position.real, position.imag, poses[..., 2] + yaw], axis=-1)

    def to_odom(self, x: float, y: float, yaw: float = 0.0) -> tuple[float, float, float]:
        """The inverse of `from_odom`, for one pose."""
        position = complex(x - self.start[0], y - self.start[1]) * cmath.rect(1, -self.start[2])
        return position.real, position.imag, yaw - self.start[2]

    def terrain_at(self, positions: Floats) -> ClassCodes:
        """The true class under each of N positions (N x 2 or more)."""
        cells = ((positions[:, 1::-1] - self.bounds[1::-1]) / RASTER).astype(int)
        rows, columns = np.clip(cells, 0, np.subtract(self.terrain.shape, 1)).T
        return np.asarray(self.terrain[rows, columns])
