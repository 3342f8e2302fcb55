"""The rolling class grid that remembers ground the camera has passed over."""

from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Array, Bools, ClassCodes, Floats, Ints
from ocular_ros.compiled import compiled
from ocular_ros.readings import SECOND, DepthImage, Odometry
from ocular_ros.settings import Settings
from ocular_ros.terrain.appearance import AppearanceMap
from ocular_ros.terrain.camera import PixelSampler
from ocular_ros.terrain.classes import RAISED, UNKNOWN, class_flags, obstacle_codes, speck_codes
from ocular_ros.terrain.mount import rotation_matrix
from ocular_ros.terrain.obstacles import Obstacles

GROUND_BAND = 0.15
"""How far above the robot's own ground a point may lie and vote as ground (m), at zero range."""
GROUND_BAND_PER_METRE = 0.05
"""So ground that rises by 3 degrees against the robot's own still votes."""
_REMEMBERED_VOTES = 3
"""The lead that a cell carries into a new frame: a stray pixel cannot turn it, and a view can."""
_RAISED_OBSTACLE_VOTES = 3
"""A wall shares its cells with the ground at its foot, and must win them."""
_SHARE_OF_A_BLOCKED_VIEW = 0.7
"""A frame so full of raised points shows that the camera works, although it shows no ground."""


def is_raised(heights: Floats, depths: Floats) -> Bools:
    """Whether points at these heights and depths (m) lie above the band that counts as ground."""
    return np.asarray(heights > GROUND_BAND + GROUND_BAND_PER_METRE * depths)


class Grid(NamedTuple):
    """Class codes on an axis-aligned grid in `odom`."""

    codes: ClassCodes
    """Rows along y, columns along x."""
    origin: tuple[float, float]
    """x, y (m) of the outer corner of cell (0, 0)."""
    resolution: float


class TerrainMap:
    """Each cell holds the class that most of its recent points voted for, and what stands on it.

    With `terrain.source: rgb` the votes only say that there is ground, and `appearance` says which.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings.map
        self.blocked = obstacle_codes(settings.classes)
        self._passable = class_flags(settings.classes, settings.classes.passable)
        self._specks = speck_codes(settings.classes)
        self._obstacles = Obstacles(settings)
        self.finds_obstacles = True
        """Footprints from masks leave them out, so a caller that wants only those may unset it."""
        footprint = settings.footprint
        self._under_robot = int(
            0.75 * footprint.cells * footprint.spacing / settings.map.resolution
        )
        size = (settings.map.cells, settings.map.cells)
        self._codes = np.zeros(size, dtype=np.uint8)
        self._classes = np.zeros(size, dtype=np.uint8)
        self._votes = np.zeros(size, dtype=np.int16)
        self._seen_in_frame = np.zeros(size, dtype=np.int32)
        self._doubted = np.zeros(size, dtype=np.int32)
        """The last frame that showed a doubtful code in each cell; negative if it was believed."""
        self._corner = (0, 0)
        self._frame = 0
        self._sweeps: list[tuple[int, int]] = []
        self._located: Ints = np.zeros(0, dtype=np.int32)
        self.appearance = AppearanceMap(settings) if settings.terrain.source == "rgb" else None

    @property
    def grid(self) -> Grid:
        """The present grid; its array changes in place with later frames."""
        resolution = self._settings.resolution
        origin = (self._corner[0] * resolution, self._corner[1] * resolution)
        return Grid(self._codes, origin, resolution)

    def clear(self) -> None:
        """Forget everything, as when `odom` has jumped."""
        self._codes[:] = self._classes[:] = UNKNOWN
        self._votes[:] = self._doubted[:] = self._obstacles.sightings[:] = 0
        self._sweeps.clear()
        self.appearance = self.appearance and self.appearance.blank()

    def add_frame(
        self,
        image: DepthImage,
        depths: Floats,
        codes: ClassCodes,
        sampler: PixelSampler,
        pose: Odometry,
    ) -> bool:
        """Project one frame. Returns whether it showed a class, or an obstacle that fills the view.

        Args:
            image: The whole depth image.
            depths: The N optical depths (m, float32) that `sampler` read from it.
            codes: Their class codes.
            sampler: The camera.
            pose: The base at the frame's own stamp.
        """
        settings = self._settings
        column, row = (int(value // settings.resolution) for value in pose.position[:2])
        self._follow(column, row)
        self._frame += 1
        self._age(pose.stamp, column - self._corner[0], row - self._corner[1])
        # Relative to the grid's corner, so that float32 is enough however far `odom` has run.
        to_grid = np.eye(4)
        to_grid[:3, :3], to_grid[:3, 3] = rotation_matrix(pose.orientation), pose.position
        to_grid[:3, 3] -= sampler.base_height * to_grid[:3, 2]
        to_grid[:2, 3] -= self.grid.origin
        to_cells = to_grid[:2] / settings.resolution
        to_cells[:, 3] += to_cells[:, :3] @ sampler.origin
        self._located = located = _locate(
            depths,
            sampler.rays,
            to_cells.astype(np.float32),
            np.array([sampler.origin[2], settings.range, sampler.ceiling], dtype=np.float32),
            len(self._codes),
        )
        classes, seen_in_frame = self._classes.ravel(), self._seen_in_frame.ravel()
        voted = _vote(
            located, codes, self.blocked, self._passable, classes, self._votes.ravel(),
            seen_in_frame, self._frame, self.blocked | self._specks, self._doubted.ravel(),
        )  # fmt: skip
        is_blocked = False
        if (self.finds_obstacles or not voted) and (usable := np.count_nonzero(located >= 0)):
            raised = self._obstacles.add_frame(
                image, depths, codes, located >> 1, sampler, to_grid, self._frame
            )
            is_blocked = bool(raised > _SHARE_OF_A_BLOCKED_VIEW * usable)
        self.repaint()
        return bool(voted) or is_blocked

    def repaint(self) -> None:
        """Bring `grid` up to date."""
        self._codes[:] = self._classes
        if self.appearance:
            self.appearance.paint(self._codes, self._corner)
        _mark_raised(self._codes, self._obstacles.sightings, self.blocked)

    def ground_in_last_frame(self) -> tuple[Ints, Ints]:
        """Its samples (M) of open ground, and the row and column of each (M x 2) in `odom`."""
        cells = self._located >> 1
        is_open = self._obstacles.sightings.take(cells) == 0
        samples = np.flatnonzero((self._located >= 0) & (self._located & 1 == 0) & is_open)
        cells, size, (left, low) = cells[samples].astype(np.int64), len(self._codes), self._corner
        rows = cells // size
        return samples, np.column_stack((rows + low, cells - rows * size + left))

    def _follow(self, column: int, row: int) -> None:
        """Roll the grid once the robot nears the edge of the camera's range inside it."""
        size = len(self._codes)
        # An even corner, so that a planner's grid of double-sized cells rolls along with it.
        corner = ((column - size // 2) & ~1, (row - size // 2) & ~1)
        right, up = corner[0] - self._corner[0], corner[1] - self._corner[1]
        if max(abs(right), abs(up)) <= size // 10:
            return
        self._corner = corner
        obstacles = self._obstacles.sightings, self._obstacles.points, self._obstacles.seen_in_frame
        for layer in (self._classes, self._votes, self._seen_in_frame, self._doubted, *obstacles):
            roll(layer, right, up)

    def _age(self, stamp: int, column: int, row: int) -> None:
        """About once a second, forget cells not seen for `max_age`, except under the robot."""
        if self._sweeps and stamp - self._sweeps[-1][0] < SECOND:
            return
        self._sweeps.append((stamp, self._frame))
        margin = self._under_robot
        rows, columns = (slice(max(at - margin, 0), at + margin + 1) for at in (row, column))
        self._seen_in_frame[rows, columns] = self._frame - 1
        oldest_kept = 0
        while stamp - self._sweeps[0][0] > self._settings.max_age * SECOND:
            del self._sweeps[0]
            oldest_kept = self._sweeps[0][1] - 1
        if oldest_kept:
            fresh = self._seen_in_frame >= oldest_kept
            self._classes *= fresh
            self._obstacles.sightings *= fresh | (self._obstacles.seen_in_frame >= oldest_kept)
            self._votes *= fresh


def roll(layer: Array, right: int, up: int) -> None:
    """Move the corner of a square grid by whole cells, in place; new cells are zero."""
    size = len(layer)
    kept = layer[_overlap(up, size), _overlap(right, size)].copy()
    layer[:] = 0
    layer[_overlap(-up, size), _overlap(-right, size)] = kept


def _overlap(shift: int, size: int) -> slice:
    return slice(min(max(shift, 0), size), max(min(size + shift, size), 0))


@compiled
def _has_any(sightings: Ints) -> bool:
    """Of one row of the map. Most have none, and unlike `any` this compiles to vector code."""
    found = np.uint8(0)
    for column in range(len(sightings)):
        found |= sightings[column]
    return bool(found)


@compiled
def _mark_raised(codes: ClassCodes, sightings: Ints, blocked: Bools) -> None:
    for row in range(len(codes)):
        if _has_any(sightings[row]):
            for column in range(len(codes)):
                if sightings[row, column] and not blocked[codes[row, column]]:
                    codes[row, column] += RAISED


@compiled
def _locate(depths: Floats, rays: Floats, to_cells: Floats, limits: Floats, size: int) -> Ints:
    """Twice each point's flat cell index, plus one if it is above the ground; -1 to ignore it.

    It has no branches and no scattered writes, so that it compiles to vector instructions.
    """
    cells = np.empty(len(depths), dtype=np.int32)
    camera_height, farthest, ceiling = limits
    xx, xy, xz, x0 = to_cells[0]
    yx, yy, yz, y0 = to_cells[1]
    forward, left, up = rays[0], rays[1], rays[2]
    edge, width = np.float32(size), np.int32(size)
    for i in range(len(depths)):
        depth = depths[i]
        x = x0 + depth * (xx * forward[i] + xy * left[i] + xz * up[i])
        y = y0 + depth * (yx * forward[i] + yy * left[i] + yz * up[i])
        height = camera_height + depth * up[i]
        raised = height > np.float32(GROUND_BAND) + np.float32(GROUND_BAND_PER_METRE) * depth
        usable = (depth > 0) & (depth <= farthest) & (height <= ceiling)
        usable &= (x >= 0) & (x < edge) & (y >= 0) & (y < edge)
        cells[i] = 2 * (np.int32(y) * width + np.int32(x)) + raised if usable else -1
    return cells


@compiled
def _vote(
    cells: Ints,
    codes: ClassCodes,
    blocked: Bools,
    passable: Bools,
    winner: ClassCodes,
    votes: Ints,
    seen_in_frame: Ints,
    frame: int,
    doubtful: Bools,
    doubted: Ints,
) -> int:
    """Boyer-Moore majority vote in each cell, with a short memory of earlier frames.

    A `doubtful` code would stop the robot, so where it lies flat it must be seen twice.
    """
    used = 0
    for i in range(len(cells)):
        code = codes[i]
        if cells[i] < 0 or code == UNKNOWN:
            continue
        cell, weight = np.uint32(cells[i] >> 1), 1
        if cells[i] & 1 and blocked[code]:
            weight = _RAISED_OBSTACLE_VOTES
        elif cells[i] & 1:
            # The ground is whatever lies below, but tall grass may be all that is seen of it.
            if passable[code] and (winner[cell] == UNKNOWN or winner[cell] == code):
                winner[cell], seen_in_frame[cell] = code, frame
                used += 1
            continue
        elif doubtful[code] and winner[cell] != code:
            since = doubted[cell]
            if since != -frame:
                is_second = seen_in_frame[cell] <= abs(since) < frame and since != 0
                doubted[cell] = -frame if is_second else frame
                if not is_second:
                    used += 1
                    continue
        lead = min(votes[cell], 30_000 if seen_in_frame[cell] == frame else _REMEMBERED_VOTES)
        seen_in_frame[cell] = frame
        lead += weight if winner[cell] == code else -weight
        if lead < 0:
            winner[cell], lead = code, -lead
        votes[cell] = lead
        used += 1
    return used
