"""Goals in any frame, and where they lie in the odometry's as TF is corrected."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.errors import OcularError
from ocular_ros.messages.transforms import Transforms
from ocular_ros.readings import LARGEST_VALUE

Point = tuple[float, float]


class Goals(NamedTuple):
    """Positions (N x 3) in a frame; an empty name means the odometry's."""

    frame: str
    positions: Floats


def goals_from(message: Any) -> Goals:
    """The positions in a PoseStamped or a Path.

    Raises:
        OcularError: One is not finite, or they are in several frames.
    """
    poses = getattr(message, "poses", [message])
    frames = {each.header.frame_id.lstrip("/") for each in (message, *poses)} - {""}
    if len(frames) > 1:
        raise OcularError(f"the goals' header.frame_id differ: {', '.join(sorted(frames)[:5])}")
    points = [each.pose.position for each in poses]
    positions = np.array([(each.x, each.y, each.z) for each in points]).reshape(-1, 3)
    if not np.all(np.abs(positions) < LARGEST_VALUE):
        raise OcularError("a goal's position is not finite")
    # An empty path cancels, which must not wait for a transform.
    return Goals(frames.pop() if frames and poses else "", positions)


class GoalTracker:
    """Goals that have been put into the odometry's frame."""

    def __init__(self, goals: Goals, frame: str, transforms: Transforms, matrix: Floats) -> None:
        self._frames, self._transforms, self._matrix = (frame, goals.frame), transforms, matrix
        self.placed = _transformed(matrix, goals.positions)
        """x, y of each."""
        self.may_move = bool(goals.frame) and not transforms.is_under(goals.frame, frame)
        """False for a frame that hangs from the odometry's, such as the robot's own."""

    @classmethod
    def of(cls, goals: Goals, frame: str, transforms: Transforms) -> "GoalTracker | None":
        """By the newest `transforms`; None while they do not lead to the odometry's `frame`."""
        matrix = transforms.between(frame, goals.frame or frame)
        return None if matrix is None else cls(goals, frame, transforms, matrix)

    def moved(self, points: Sequence[Point], height: float) -> list[Point] | None:
        """Where `points` at `height` (m) now lie, if the transform has changed since last time."""
        matrix = self._transforms.between(*self._frames)
        if matrix is None or np.array_equal(matrix, self._matrix):
            return None
        change, self._matrix = matrix @ np.linalg.inv(self._matrix), matrix
        return _transformed(change, np.array([(x, y, height) for x, y in points]))


def _transformed(matrix: Floats, positions: Floats) -> list[Point]:
    return [(x, y) for x, y in (positions @ matrix[:2, :3].T + matrix[:2, 3]).tolist()]
