"""Notices that a terrain no longer behaves as it did, as after rain, and when that began."""

import math
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from ocular_ros.learning.store import Store
from ocular_ros.model.evaluation import Evaluation

_ALLOWED_EXCESS = 0.25
"""Misses this far above alpha are left to tracking, and to refits on all the data."""
_WIDEST_MISS = 3.0
"""A miss counts as 1 and the log of how wide it is, up to this."""
_ALARM, _HIGHEST = 15.0, 40.0
"""A collision reaches the alarm too, but has faded before there are rows enough after it."""
_CERTAIN_ROWS = range(60, 600)
"""Twice the alarm, this late, is no collision. It then stands even if a refit on all the data
hides it, by regions that hold the old ground and the new."""
_EXCESS_AFTER_AN_ALARM = 0.1
_FEWEST_AFTER, _FEWEST_BEFORE, _REMEMBERED = 80, 300, 1200
"""Rows. With fewer before it, it is the young model that is wrong and not the ground."""


@dataclass
class _Terrain:
    total: float = 0.0
    began: int = 0
    rows: int = 0
    """Since it `began`."""
    is_certain: bool = False
    latest: deque[tuple[int, bool]] = field(default_factory=lambda: deque(maxlen=_REMEMBERED))
    """The number of each row, and whether it was missed."""


class Changes:
    """Page's test on each terrain: a cumulative sum of the misses of the unwidened regions."""

    def __init__(self) -> None:
        self._terrains: dict[int, _Terrain] = {}
        self._alpha = 0.0
        self._last_change: int | None = None

    def add(self, result: Evaluation, first: int) -> None:
        """Take in the running model's results on the store's rows from the number `first` on."""
        self._alpha, codes = result.model.settings.alpha, result.transitions.terrain.tolist()
        for row in np.flatnonzero(~result.fell_back).tolist():
            terrain, ratio2 = self._terrains.setdefault(codes[row], _Terrain()), result.ratio2[row]
            if not (terrain.total or terrain.is_certain):
                terrain.began, terrain.rows = first + row, 0
            miss = min(1 + math.log(ratio2), _WIDEST_MISS) if ratio2 > 1 else 0.0
            total = terrain.total + miss - self._alpha - _ALLOWED_EXCESS
            terrain.total = min(max(total, 0), _HIGHEST)
            terrain.rows += 1
            terrain.is_certain |= terrain.total > 2 * _ALARM
            terrain.is_certain &= terrain.rows in _CERTAIN_ROWS
            terrain.latest.append((first + row, bool(miss)))

    def found(self, store: Store) -> dict[int, int]:
        """For each changed terrain with rows enough to learn it anew, the number of the first.

        Weather changes all ground at once. So after one terrain, less evidence serves for others.
        """
        alarms = {
            code: each.began
            for code, each in self._terrains.items()
            if each.total > _ALARM or each.is_certain
        }
        if (since := min(alarms.values(), default=self._last_change)) is not None:
            for code, each in self._terrains.items():
                missed = [miss for number, miss in each.latest if number >= since]
                if missed and sum(missed) > (self._alpha + _EXCESS_AFTER_AN_ALARM) * len(missed):
                    alarms.setdefault(code, since)
        found = {}
        for code, began in alarms.items():
            numbers = store.numbers[(store.rows.terrain == code) & (store.rows.status == 0)]
            after = np.count_nonzero(numbers >= began)
            if after >= _FEWEST_AFTER and len(numbers) - after >= _FEWEST_BEFORE:
                found[code] = began
        return found

    def learned(self, changes: dict[int, int]) -> None:
        """The running model now has these, which `found` gave."""
        for code, began in changes.items():
            self._terrains[code], self._last_change = _Terrain(), began
