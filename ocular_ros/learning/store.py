"""A running robot's transitions: bounded, and balanced over terrains and manoeuvres."""

import math
from dataclasses import replace

import numpy as np

from ocular_ros.arrays import Floats, Ints
from ocular_ros.model.known_ground import KnownGround
from ocular_ros.model.transitions import OUTDATED, Transitions
from ocular_ros.motion.presets import Dynamics
from ocular_ros.readings import SECOND
from ocular_ros.settings.classes import MAX_CLASSES

_STRETCH = 100
"""Rows leave in unbroken stretches of this many, since a tube is calibrated on rollouts."""
_NEWEST_SHARE, _SHARE_FREED = 0.1, 0.05
_STILL = 0.05
_REST_KEPT = 2 * SECOND
_SPEED_BAND, _SPEED_BANDS = 0.5, 32
_STEADY_SPEED, _STEADY_ACCELERATION, _STRAIGHT = 0.3, 0.5, 0.3


class Store:
    """When it is full, the commonest terrain gives up its most ordinary driving."""

    def __init__(self, rows: Transitions, dynamics: Dynamics, capacity: int) -> None:
        """Start from `rows`, which may be none."""
        self._dynamics, self.capacity = dynamics, capacity
        self.rows = rows[(rows.status == 0) | (rows.status == OUTDATED)]
        """Oldest first. It is replaced and never changed, so another thread may read it."""
        self.numbers: Ints = np.arange(len(self.rows))
        """Each row's place among all that were ever added."""
        self.added = len(self.rows)
        self._run = int(rows.run.max(initial=-1)) + 1
        self._kept_at = self._moved_at = -math.inf
        self._make_room()

    def add(self, rows: Transitions) -> Transitions:
        """Keep, and return, the rows of the present run that there is something to learn from."""
        useful = rows.status == 0
        if rows.footprint.size:
            useful &= KnownGround.anything(MAX_CLASSES).status(rows.footprint) == 0
        moves = np.abs(np.c_[rows.twist, rows.action]).max(axis=1) > _STILL
        for row, stamp in enumerate(rows.stamp.tolist()):
            self._moved_at = stamp if moves[row] else self._moved_at
            # A parked robot would fill the store, and so would commands faster than steps.
            useful[row] &= 0 <= stamp - self._moved_at <= _REST_KEPT
            useful[row] &= not 0 <= stamp - self._kept_at < 0.9 * self._dynamics.step
            self._kept_at = stamp if useful[row] else self._kept_at
        rows = replace(rows, run=np.full(len(rows), self._run))[useful]
        if len(rows):
            self.rows = Transitions.concatenate([self.rows, rows])
            self.numbers = np.append(self.numbers, self.added + np.arange(len(rows)))
            self.added += len(rows)
            self._make_room()
        return rows

    def since(self, number: int) -> Transitions:
        """The rows that were added from `number` on."""
        return self.rows[int(np.searchsorted(self.numbers, number)) :]

    def outdating(self, changes: dict[int, int]) -> Transitions:
        """The rows, marked OUTDATED if before the number at which their terrain changed."""
        status, terrain = self.rows.status.copy(), self.rows.terrain
        for code, number in changes.items():
            status[(terrain == code) & (self.numbers < number)] = OUTDATED
        return replace(self.rows, status=status)

    def _make_room(self) -> None:
        if len(self.rows) <= self.capacity:
            return
        # What is outdated counts as one more terrain, and is the first to go.
        terrain = np.where(self.rows.status == OUTDATED, 0, self.rows.terrain + 1)
        kind = np.unique(
            manoeuvres(self.rows.twist, self.rows.action, self._dynamics) * 257 + terrain,
            return_inverse=True,
        )[1]
        stretch = np.unique(self.numbers // _STRETCH, return_inverse=True)[1]
        kept = np.ones(len(terrain), dtype=bool)
        old = self.numbers < self.added - _NEWEST_SHARE * self.capacity
        while np.count_nonzero(kept) > (1 - _SHARE_FREED) * self.capacity:
            counts = np.bincount(terrain[kept & old])
            crowded = kept & old & (terrain == (0 if counts[0] else counts.argmax()))
            rarity = 1 / np.maximum(np.bincount(kind, kept), 1)[kind]
            sizes = np.bincount(stretch, crowded)
            worth = np.where(sizes > 0, np.bincount(stretch, rarity * crowded), np.inf)
            kept &= ~(crowded & (stretch == np.argmin(worth / np.maximum(sizes, 1))))
        self.rows, self.numbers = self.rows[kept], self.numbers[kept]


def pushes(twist: Floats, action: Floats, dynamics: Dynamics) -> Floats:
    """For each row: 1 if the action asks for more forward speed, -1 if for less, else 0."""
    push = action[:, 0] / _STEADY_ACCELERATION
    if dynamics.command != "accel":
        push = (action[:, 0] - twist[:, 0]) / _STEADY_SPEED
    return np.asarray(np.trunc(push).clip(-1, 1))


def manoeuvres(twist: Floats, action: Floats, dynamics: Dynamics) -> Ints:
    """For each row, a number for its band of speed, and whether it speeds up, slows and turns."""
    band = np.round(twist[:, 0] / _SPEED_BAND).clip(-_SPEED_BANDS, _SPEED_BANDS) + _SPEED_BANDS
    turn = np.trunc(twist[:, 2] / _STRAIGHT).clip(-1, 1)
    return np.asarray(9 * band + 3 * (pushes(twist, action, dynamics) + 1) + turn + 1, np.int64)
