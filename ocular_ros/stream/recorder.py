"""Packs the stream's transitions into arrays."""

import math
from array import array

import numpy as np

from ocular_ros.model.transitions import Transitions
from ocular_ros.motion.history import history_width
from ocular_ros.motion.presets import build_dynamics
from ocular_ros.readings import SECOND
from ocular_ros.settings import Settings
from ocular_ros.status import Fault
from ocular_ros.stream.stream import Transition
from ocular_ros.terrain.looks import APPEARANCE

_FOUND_LATE = Fault.FROZEN_ODOMETRY | Fault.WRONG_TWIST | Fault.NO_RESPONSE | Fault.FROZEN_CAMERA
_TIME_TO_FIND = SECOND * 3 // 2
"""Most such faults are found within this."""


class Recorder:
    """Keeps a few hundred bytes for each transition of one run, or 2 kB with its appearance."""

    def __init__(self, settings: Settings) -> None:
        dynamics = build_dynamics(settings.dynamics)
        self._widths = (3, 3, len(dynamics.action), len(dynamics.state), history_width(dynamics))
        self._cells = settings.footprint.cells * settings.terrain.has_camera
        self._numbers, self._stamps, self._statuses = array("d"), array("q"), array("B")
        self._appearance = APPEARANCE if settings.terrain.source == "rgb" else (0, 0)
        self._footprints, self._appearances = bytearray(), bytearray()
        self._unnoticed: set[int] = set()
        """The rows that were answered as sound although a fault may have begun."""
        self._fault = Fault.NONE

    def __len__(self) -> int:
        return len(self._stamps) - len(self._unnoticed)

    def add(self, transition: Transition) -> None:
        """Append one transition. One that shows a new fault takes back those just before it."""
        start, history, action, footprint, status, _, fault, appearance = transition.tick
        self._numbers.extend(
            (*start.planar_pose, *start.twist, *action.tolist(), *transition.outcome.tolist())
        )
        self._numbers.frombytes(history.tobytes())
        self._stamps.append(start.stamp)
        self._statuses.append(status)
        self._footprints += footprint.tobytes()
        self._appearances += appearance.tobytes()
        if fault:
            begun = fault & _FOUND_LATE != fault & self._fault & _FOUND_LATE
            self._take_back(start.stamp, _TIME_TO_FIND if begun else 0)
        self._fault = fault

    def _take_back(self, now: int, span: int) -> None:
        for row in reversed(range(len(self._stamps))):
            if not 0 <= now - self._stamps[row] <= span:
                return
            if not self._statuses[row]:
                self._unnoticed.add(row)

    def result(self) -> Transitions:
        """Everything added so far."""
        return self._first(len(self._stamps))

    def take_settled(self) -> Transitions:
        """Remove and return the rows that are too old for a fault to take them back."""
        count = len(stamps := self._stamps)
        while count and 0 <= stamps[-1] - stamps[count - 1] <= _TIME_TO_FIND:
            count -= 1
        taken = self._first(count)
        del self._numbers[: count * sum(self._widths)], stamps[:count], self._statuses[:count]
        del (
            self._footprints[: count * self._cells**2],
            self._appearances[: 2 * count * math.prod(self._appearance)],
        )
        self._unnoticed = {row - count for row in self._unnoticed if row >= count}
        return taken

    def _first(self, count: int) -> Transitions:
        numbers = np.array(self._numbers).reshape(-1, sum(self._widths))
        pose, twist, action, outcome, history = np.hsplit(numbers, np.cumsum(self._widths[:-1]))
        added = Transitions.from_arrays(
            twist,
            action,
            np.array(self._footprints, dtype=np.uint8).reshape(len(pose), self._cells, self._cells),
            outcome,
            stamp=np.array(self._stamps),
            pose=pose,
            status=np.array(self._statuses),
            history=history,
            appearance=np.frombuffer(bytes(self._appearances), np.float16).reshape(
                len(pose), *self._appearance
            ),
        )
        if not self._unnoticed:
            return added[:count]
        return added[np.setdiff1d(np.arange(count), list(self._unnoticed))]
