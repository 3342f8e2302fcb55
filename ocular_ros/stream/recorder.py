"""Packs the stream's transitions into arrays."""

from array import array

import numpy as np

from ocular_ros.model.transitions import Transitions
from ocular_ros.motion.presets import build_dynamics
from ocular_ros.settings import Settings
from ocular_ros.stream.stream import Transition


class Recorder:
    """Keeps a few hundred bytes for each transition of one run."""

    def __init__(self, settings: Settings) -> None:
        dynamics = build_dynamics(settings.dynamics)
        self._widths = (3, 3, len(dynamics.action), len(dynamics.state))
        self._cells = settings.footprint.cells
        self._numbers, self._stamps, self._statuses = array("d"), array("q"), array("B")
        self._footprints = bytearray()

    def __len__(self) -> int:
        return len(self._stamps)

    def add(self, transition: Transition) -> None:
        """Append one transition."""
        start, action, footprint, status, _ = transition.tick
        self._numbers.extend(
            (*start.planar_pose, *start.twist, *action.tolist(), *transition.outcome.tolist())
        )
        self._stamps.append(start.stamp)
        self._statuses.append(status)
        self._footprints += footprint.tobytes()

    def result(self) -> Transitions:
        """Everything added so far."""
        numbers = np.array(self._numbers).reshape(-1, sum(self._widths))
        pose, twist, action, outcome = np.hsplit(numbers, np.cumsum(self._widths[:-1]))
        return Transitions.from_arrays(
            twist,
            action,
            np.array(self._footprints, dtype=np.uint8).reshape(-1, self._cells, self._cells),
            outcome,
            stamp=np.array(self._stamps),
            pose=pose,
            status=np.array(self._statuses),
        )
