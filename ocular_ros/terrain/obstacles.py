"""Obstacles by their shape: what stands above the ground, kept until it is seen to be gone.

The ground is followed outward from the robot along each bearing, and may rise no faster than
`STEEPEST_GROUND`. So a hill is ground however high it gets, and a kerb is not.
"""

import math

import numpy as np

from ocular_ros.arrays import Bools, ClassCodes, Floats, Ints
from ocular_ros.compiled import compiled
from ocular_ros.readings import DepthImage
from ocular_ros.settings import Settings
from ocular_ros.terrain.camera import PixelSampler
from ocular_ros.terrain.classes import class_flags
from ocular_ros.terrain.depth import (
    CLEAR,
    NO_RETURN,
    DepthPixels,
    is_flying,
    is_surface,
    line_of_sight,
)

STEEPEST_GROUND = math.tan(math.radians(20))
"""About the steepest that a wheeled robot climbs; a ramp for wheelchairs has 5 degrees."""
_RING_WIDTH = 0.1
"""Metres. Across one the steepest ground rises by well under a step."""
_STEP_PER_METRE = 0.01
"""Added to `map.step_height` for each metre of depth, since noise grows with it."""
_MOST_SIGHTINGS = 20
"""So an obstacle that has left only sky behind it is gone after as many frames."""
_SIGHT_SPREAD = 0.008
"""The error in the bearing of a remembered point that is allowed for (rad)."""
_NEAREST_RETURN = 1.0
"""A depth camera may be blind to things nearer than this (m)."""


class Obstacles:
    """For each map cell, one raised point that was seen in it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings.map
        self._robot_radius = settings.planner.robot_radius
        self._passable = class_flags(settings.classes, settings.classes.passable)
        self._has_passable = bool(settings.classes.passable)
        size = settings.map.cells
        self.sightings = np.zeros((size, size), dtype=np.uint8)
        """How many frames showed each cell's obstacle; zero where there is none."""
        self.points = np.zeros((size, size, 3), dtype=np.float32)
        """Metres along the axes of `odom`: x and y from the cell's corner, z from zero."""
        self.seen_in_frame = np.zeros((size, size), dtype=np.int32)
        self._scratch = np.zeros(size * size, dtype=np.float32)

    def add_frame(
        self,
        image: DepthImage,
        depths: Floats,
        codes: ClassCodes,
        cells: Ints,
        sampler: PixelSampler,
        to_grid: Floats,
        frame: int,
    ) -> int:
        """Drop what this frame sees through, add what it shows, and count its raised samples.

        Args:
            image: The whole depth image.
            depths: N sampled depths (m).
            codes: Their class codes.
            cells: Their flat cell indices; -1 for a sample to ignore.
            sampler: The camera.
            to_grid: 4 x 4, from the base frame to metres from the grid's corner.
            frame: The frame's number.
        """
        settings, pixels = self._settings, sampler.in_place(image)
        sightings, points = self.sightings.ravel(), self.points.reshape(-1, 3)
        grid = (len(self.sightings), settings.resolution)

        # The robot cannot stand where an obstacle is.
        under_robot = (to_grid[0, 3], to_grid[1, 3], self._robot_radius / 2)
        out_of_view = sightings > 0
        ahead, optical = _ahead(
            np.flatnonzero(out_of_view), sightings, points, grid, to_grid @ sampler.mount,
            settings.range, under_robot,
        )  # fmt: skip
        spread = max(round(_SIGHT_SPREAD * sampler.intrinsics.fx), 1)
        _look_again(
            ahead, optical, sampler.project(optical), pixels, spread, sightings, out_of_view
        )

        raised = _raised(
            depths, cells, sampler.rays, sampler.sectors, sampler.spans, sampler.origin[2],
            sampler.rows, sampler.columns, pixels, settings.step_height,
            sampler.sector_count, int(settings.range * sampler.longest_span / _RING_WIDTH) + 2,
        )  # fmt: skip
        solid = raised[~self._passable[codes[raised]]] if self._has_passable else raised
        _remember(
            solid, depths, cells, sampler.rays, sampler.origin,
            sampler.rows, sampler.columns, pixels, self._robot_radius, to_grid, grid,
            out_of_view, self._scratch, sightings, points, self.seen_in_frame.ravel(), frame,
        )  # fmt: skip
        return len(raised)


@compiled
def _ahead(
    cells: Ints,
    sightings: Ints,
    points: Floats,
    grid: tuple[int, float],
    from_optical: Floats,
    farthest: float,
    under_robot: tuple[float, float, float],
) -> tuple[Ints, Floats]:
    """Those `cells` whose points lie ahead of the camera and in range, and the points (M x 3)."""
    (size, resolution), (robot_x, robot_y, radius) = grid, under_robot
    optical, count = np.empty((len(cells), 3)), 0
    to_optical = np.zeros((3, 4))
    for axis in range(3):
        for other in range(3):
            to_optical[axis, other] = from_optical[other, axis]
            to_optical[axis, 3] -= from_optical[other, axis] * from_optical[other, 3]
    for cell in cells:
        x = cell % size * resolution + points[cell, 0]
        y = cell // size * resolution + points[cell, 1]
        for axis in range(3):
            optical[count, axis] = _along(to_optical, axis, x, y, points[cell, 2])
        if (x - robot_x) ** 2 + (y - robot_y) ** 2 < radius**2:
            sightings[cell] = 0
        elif 0.05 < optical[count, 2] < 1.2 * farthest:
            cells[count] = cell
            count += 1
    return cells[:count], optical[:count]


@compiled
def _look_again(
    cells: Ints,
    optical: Floats,
    at: Floats,
    image: DepthPixels,
    spread: int,
    sightings: Ints,
    out_of_view: Bools,
) -> None:
    """Forget the points that are gone, and unset `out_of_view` for those that are on the image.

    A pixel with no return may be sky or a black thing, so it only counts against one sighting.
    """
    for n, cell in enumerate(cells):
        column, row = at[n, 0] + 0.5, at[n, 1] + 0.5
        if spread <= row < image.height - spread and spread <= column < image.width - spread:
            out_of_view[cell] = False
            sight = line_of_sight(image, int(row), int(column), optical[n, 2], spread)
            if sight == CLEAR:
                sightings[cell] = 0
            elif sight == NO_RETURN and optical[n, 2] > _NEAREST_RETURN:
                sightings[cell] -= 1


@compiled
def _raised(
    depths: Floats,
    cells: Ints,
    rays: Floats,
    sectors: Ints,
    spans: Floats,
    camera_height: float,
    rows: Ints,
    columns: Ints,
    image: DepthPixels,
    step_height: float,
    sector_count: int,
    rings: int,
) -> Ints:
    """The samples that stand more than a step above the highest that the ground could be there."""
    bins, up = sector_count * rings, rays[2]
    slope, per_metre = np.float32(STEEPEST_GROUND), np.float32(1 / _RING_WIDTH)
    distances, ranks = np.empty_like(depths), np.empty(len(depths), dtype=np.int64)
    bin_of = np.empty(len(depths), dtype=np.uint32)  # A spare last bin takes what is ignored.
    for i in range(len(depths)):
        depth = depths[i] if cells[i] >= 0 else np.float32(0)
        distances[i] = depth * spans[i]
        inside = sectors[i] * np.int32(rings) + np.int32(distances[i] * per_metre)
        bin_of[i] = inside if cells[i] >= 0 else bins
        level = depth * up[i] - slope * distances[i] if cells[i] >= 0 else np.float32(0)
        ranks[i] = np.int64(max(level * np.float32(1e6), np.float32(-2e9))) << 32 | i
    # In each bin, the sample that leaves the ground beyond it the least room to rise. Its level
    # (in micrometres) and its number are one integer, so that the least is found with no branch.
    lowest = np.full(bins + 1, 2**63 - 1)
    for i in range(len(depths)):
        lowest[bin_of[i]] = min(lowest[bin_of[i]], ranks[i])
    ground_distance = np.zeros(bins + 1, dtype=np.float32)
    ground_height = np.full(bins + 1, np.inf, dtype=np.float32)
    for first in range(0, bins, rings):
        last_distance, last_height = 0.0, -camera_height
        for ring in range(first, first + rings):
            i = int(np.int32(lowest[ring]))  # -1 for an empty bin.
            if i >= 0:
                distance, height = distances[i], depths[i] * up[i]
                change = slope * (distance - last_distance)
                # Far below is a hole or a reflection, unless it is the first ground seen.
                sunken = last_distance > 0 and height < last_height - change - step_height
                fits = height <= last_height + change and not sunken
                level_or_rising = height > last_height - step_height / 4
                if fits and (level_or_rising or is_surface(image, rows[i], columns[i])):
                    last_distance, last_height = distance, height
            ground_distance[ring], ground_height[ring] = last_distance, last_height + step_height
    raised, count = np.empty(len(depths), np.uint32), 0
    for i in range(len(depths)):
        at = bin_of[i]
        highest = ground_height[at] + slope * abs(distances[i] - ground_distance[at])
        raised[np.uint32(count)] = i
        count += depths[i] * (up[i] - np.float32(_STEP_PER_METRE)) > highest
    return raised[:count]


@compiled
def _remember(
    raised: Ints,
    depths: Floats,
    cells: Ints,
    rays: Floats,
    camera: Floats,
    rows: Ints,
    columns: Ints,
    image: DepthPixels,
    robot_radius: float,
    to_grid: Floats,
    grid: tuple[int, float],
    out_of_view: Bools,
    least_off: Floats,
    sightings: Ints,
    points: Floats,
    seen_in_frame: Ints,
    frame: int,
) -> None:
    """Keep each cell's point nearest half the camera's height: it has ground behind it to see.

    A point that is out of view stays, or a passer-by would erase the overhang above them.
    """
    (size, resolution), up = grid, rays[2]
    off_middle, cell_of = np.empty(len(raised), np.float32), np.empty(len(raised), np.uint32)
    middle = np.float32(-camera[2] / 2)
    for n in range(len(raised)):
        i = raised[n]
        off_middle[n], cell_of[n] = abs(depths[i] * up[i] - middle), cells[i]
        least_off[cell_of[n]] = np.inf
    for n in range(len(raised)):
        least_off[cell_of[n]] = min(least_off[cell_of[n]], off_middle[n])
    for n in range(len(raised)):
        i, cell = raised[n], cell_of[n]
        if off_middle[n] > least_off[cell] or seen_in_frame[cell] == frame:
            continue
        x, y = camera[0] + depths[i] * rays[0, i], camera[1] + depths[i] * rays[1, i]
        if x * x + y * y <= robot_radius**2:
            continue  # The robot's own body.
        if not is_surface(image, rows[i], columns[i]) or is_flying(image, rows[i], columns[i]):
            least_off[cell] = np.inf  # Any other will do.
            continue
        seen_in_frame[cell], sightings[cell] = frame, min(sightings[cell] + 1, _MOST_SIGHTINGS)
        if not out_of_view[cell]:
            z, corner = camera[2] + depths[i] * up[i], (cell % size, cell // size, 0)
            for axis in range(3):
                points[cell, axis] = _along(to_grid, axis, x, y, z) - corner[axis] * resolution


@compiled
def _along(transform: Floats, axis: int, x: float, y: float, z: float) -> float:
    turned = transform[axis, 0] * x + transform[axis, 1] * y + transform[axis, 2] * z
    return float(turned + transform[axis, 3])
