"""Recognises ground that the calibration says nothing about."""

from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Bools, ClassCodes, Ints
from ocular_ros.compiled import compiled
from ocular_ros.status import Status
from ocular_ros.terrain.classes import ITSELF, UNKNOWN

# Shares of a footprint. Each is a judgement between stray pixels and gaps in the map, which must
# not cause the fallback, and ground that a wheel could be on, which must.
_MOST_UNKNOWN = 0.5
"""A forward camera misses the inside of each turn, so some ground is always unknown."""
_MOST_UNSEEN = 0.1
"""Of classes that calibration never met. One that ever filled half as much counts as met."""
_MOST_UNDRIVEN = 1 / 3
"""Of the middle, for classes with no leaf. Walls pass near the robot, but are never under it."""
_UNKNOWN_GROUND, _NOVEL_INPUT = int(Status.UNKNOWN_GROUND), int(Status.NOVEL_INPUT)


class KnownGround(NamedTuple):
    """What calibration has met, for each of the 256 class codes."""

    seen: Bools
    """It has been near the robot."""
    driven: Bools
    """It has been under the robot often enough to have a leaf, or to share one."""
    counts_as: ClassCodes = ITSELF
    """The code whose leaves it shares; UNKNOWN if it only ever came in specks."""

    @classmethod
    def anything(cls, classes: int) -> "KnownGround":
        """Accept every listed class."""
        listed = np.arange(256) <= classes
        return cls(listed, listed)

    @classmethod
    def of(
        cls, footprints: ClassCodes, classes: int, driven: set[int], counts_as: ClassCodes
    ) -> "KnownGround":
        """From the partition set's footprints and the codes of the terrains that have leaves."""
        largest = [(footprints == code).mean(axis=(1, 2)).max() for code in range(1, classes + 1)]
        seen = [code for code, share in enumerate(largest, 1) if share > _MOST_UNSEEN / 2]
        is_seen = np.isin(ITSELF, [UNKNOWN, *seen]) | (counts_as != ITSELF)
        return cls(is_seen, np.isin(counts_as, list(driven)) | (ITSELF == UNKNOWN), counts_as)

    def status(self, footprints: ClassCodes) -> Ints:
        """For each footprint: 0, UNKNOWN_GROUND or NOVEL_INPUT."""
        return _status(footprints, self.seen, self.driven)


@compiled
def _status(footprints: ClassCodes, seen: Bools, driven: Bools) -> Ints:
    """Unseen classes count anywhere; undriven ones in the middle third, under the robot."""
    count, size, _ = footprints.shape
    margin = size // 3
    core = (size - 2 * margin) ** 2
    status = np.zeros(count, dtype=np.int64)
    for n in range(count):
        unknown = unseen = core_unknown = core_undriven = 0
        for code in footprints[n].ravel():
            unknown += int(code == UNKNOWN)
            unseen += int(not seen[code])
        for row in range(margin, size - margin):
            for code in footprints[n, row, margin : size - margin]:
                core_unknown += int(code == UNKNOWN)
                core_undriven += int(not driven[code])
        if unseen > _MOST_UNSEEN * size * size or core_undriven > _MOST_UNDRIVEN * core:
            status[n] = _NOVEL_INPUT
        elif unknown > _MOST_UNKNOWN * size * size or core_unknown > _MOST_UNKNOWN * core:
            status[n] = _UNKNOWN_GROUND
    return status
