"""The named maps, and the generator of random ones. Every constant is our own, not the paper's."""

import math
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

import numpy as np

from ocular_ros.errors import OcularError
from ocular_ros.research.sim.world import GRAVEL, ICE, Patch, Point, Road, World

ROADS = ("icySide", "icyMain", "icyMiddle")
CORRIDORS = ("S", "L", "H", "U")
_HALF_WIDTH = 1.6
_NORTH, _EAST = math.pi / 2, 0.0


def _strip(start: Point, end: Point, half_width: float = _HALF_WIDTH) -> Road:
    (x0, x1), (y0, y1) = sorted((start[0], end[0])), sorted((start[1], end[1]))
    return Road(x0 - half_width, y0 - half_width, x1 + half_width, y1 + half_width)


def _corridor(
    name: str, corners: list[Point], ice: list[tuple[Point, Point]], *more: Road
) -> World:
    roads = tuple(_strip(a, b) for a, b in pairwise(corners))
    patches = tuple(Patch(ICE, *each, seed=ord(name) + k) for k, each in enumerate(ice))
    (x, y), (next_x, next_y) = corners[:2]
    start = (x, y, math.atan2(next_y - y, next_x - x))
    return World(name, roads + more, patches, start, tuple(corners[1:]))


_JUNCTION = (_strip((-14, 0), (14, 0)), _strip((0, -15), (0, 0)))
_NAMED = (
    World(
        "icySide",
        _JUNCTION,
        (Patch(ICE, (0, -11.5), (2.6, 6.0), 1), Patch(ICE, (-6, 0.3), (2.5, 2.2), 2)),
        (-13.5, 0, _EAST),
        ((0, 0), (0, -15.4)),
    ),
    World(
        "icyMain",
        _JUNCTION,
        (Patch(ICE, (10, 0), (6.5, 2.6), 3), Patch(ICE, (-4.5, -0.3), (2.5, 2.0), 4)),
        (0, -14.5, _NORTH),
        ((0, 0), (14.4, 0)),
    ),
    World(
        "icyMiddle",
        (_strip((-14, 0), (14, 0), 1.35), _strip((0, -15), (0, 0))),
        (Patch(ICE, (0, -1.5), (5.5, 6.0), 5),),
        (0, -14.5, _NORTH),
        ((0, 0), (-13.5, 0)),
    ),
    _corridor("L", [(0, 0), (14, 0), (14, 12)], [((11, 0), (5, 2.6))]),
    _corridor(
        "U", [(0, 11), (0, 0), (8, 0), (8, 11)], [((0, 2.5), (2.6, 4.5)), ((7.5, 1), (2.5, 3))]
    ),
    _corridor(
        "S",
        [(0, 0), (10, 0), (10, 6), (0, 6), (0, 12), (8, 12)],
        [((8, 0), (4, 2.6)), ((2, 6), (4, 2.6))],
    ),
    _corridor(
        "H",
        [(0, 9), (0, 0), (10, 0), (10, -9)],
        [((0, 2), (2.6, 4)), ((8, 0), (4, 2.6))],
        _strip((0, -9), (0, 0)),
        _strip((10, 0), (10, 9)),
    ),
)


def random_road(seed: int) -> World:
    """A T-junction of random size and width, with ice near the turn and elsewhere."""
    rng = np.random.default_rng([seed, 2027])
    west, east, south = rng.uniform(10, 16, 3).tolist()
    half_width = rng.uniform(1.4, 2.0)
    ends = np.array([(-west, 0), (east, 0), (0, -south)])
    roads = (_strip((-west, 0), (east, 0), half_width), _strip((0, -south), (0, 0), half_width))
    main = int(rng.integers(2))
    first, last = rng.permutation(ends[[main, 2]])
    patches = []
    for arm, farthest in ((first, 0.35), (ends[rng.integers(3)], 0.6)):
        along, across = rng.uniform(2, 5), rng.uniform(1.5, 3)
        x, y = (arm * rng.uniform(0, farthest) + rng.normal(0, 0.4, 2)).tolist()
        radii = (along, across) if arm[0] else (across, along)
        patches.append(Patch(ICE, (x, y), radii, int(rng.integers(2**31))))
    start = (float(first[0]), float(first[1]), math.atan2(-first[1], -first[0]))
    return World(f"random{seed}", roads, tuple(patches), start, ((0, 0), tuple(last.tolist())))


def with_gravel(world: World) -> World:
    """A road with a third terrain at the far end of two of its arms."""
    seed = len(world.name)
    gravel = (
        Patch(GRAVEL, (0, -11.5), (2.4, 3.0), seed),
        Patch(GRAVEL, (11.5, 0), (3.2, 2.4), seed + 1),
    )
    return replace(world, patches=gravel + world.patches)


@lru_cache(maxsize=8)
def world_named(name: str) -> World:
    """A named map, or `random` followed by a number. `practice` is for tuning the planner."""
    if name.startswith("random") and name[6:].isdecimal():
        return random_road(int(name[6:]))
    practice = World(
        "practice",
        (_strip((-12, 0), (12, 0), 1.5), _strip((0, -13), (0, 0), 1.5)),
        (Patch(ICE, (0.3, -2.0), (4.0, 5.0), 11), Patch(ICE, (-11, 0), (4.0, 2.2), 12)),
        (0, -12.5, _NORTH),
        ((0, 0), (-12.3, 0)),
    )
    known = {world.name.lower(): world for world in (*_NAMED, practice)}
    if name.lower() not in known:
        names = ", ".join(world.name for world in known.values())
        raise OcularError(
            f"there is no map {name!r}: choose from {names}, or random0, random1, ..."
        )
    return known[name.lower()]
