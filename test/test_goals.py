"""Goals in other frames, from serialised messages."""

import math

import numpy as np
import pytest

from ocular_ros.errors import OcularError
from ocular_ros.messages import cdr
from ocular_ros.messages.goals import GoalTracker, goals_from
from ocular_ros.messages.motion import build_path
from ocular_ros.messages.transforms import Transforms, build_transform


def _wire(message):
    return cdr.decode(cdr.encode(message), message.__msgtype__)


def _goals(frame, *points):
    return goals_from(_wire(build_path(0, frame, np.array([(*each, 0.0) for each in points]))))


def _add(transforms, parent, child, x, y, yaw=0.0):
    turn = (0, 0, math.sin(yaw / 2), math.cos(yaw / 2))
    transforms.add(_wire(build_transform(cdr.build_header(0, parent), child, (x, y, 0), turn)))


def test_goals_move_with_each_correction_of_any_link():
    transforms, goals = Transforms(), _goals("/site", (1, 0), (3, 0))
    _add(transforms, "map", "site", 10, 0)
    assert GoalTracker.of(goals, "odom", transforms) is None
    _add(transforms, "map", "odom", 10, 2, math.pi / 2)
    tracker = GoalTracker.of(goals, "odom", transforms)
    np.testing.assert_allclose(tracker.placed, [(-2, -1), (-2, -3)], atol=1e-12)
    assert (tracker.may_move, tracker.moved(tracker.placed, 0)) == (True, None)
    _add(transforms, "map", "odom", 9, 0)
    np.testing.assert_allclose(moved := tracker.moved(tracker.placed[1:], 0), [(4, 0)], atol=1e-12)
    _add(transforms, "map", "site", 10, 1)
    np.testing.assert_allclose(tracker.moved(moved, 0), [(4, 1)], atol=1e-12)


@pytest.mark.parametrize(
    ("frame", "placed"), [("base_link", (7, 1)), ("odom", (2, 0)), ("", (2, 0))]
)
def test_a_goal_does_not_ride_along_with_the_robot(frame, placed):
    transforms = Transforms()
    _add(transforms, "map", "odom", 3, 3)
    _add(transforms, "odom", "base_link", 5, 1)
    tracker = GoalTracker.of(_goals(frame, (2, 0)), "odom", transforms)
    assert (tracker.placed, tracker.may_move) == ([placed], False)


def test_a_cancel_needs_no_transform():
    assert GoalTracker.of(_goals("map"), "odom", Transforms()).placed == []


def test_mixed_frames_and_positions_that_are_not_finite_are_refused():
    path = build_path(0, "map", np.zeros((2, 3)))
    path.poses[1].header = cdr.build_header(0, "odom")
    with pytest.raises(OcularError, match="differ: map, odom"):
        goals_from(_wire(path))
    with pytest.raises(OcularError, match="not finite"):
        _goals("map", (math.nan, 0))
