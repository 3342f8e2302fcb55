import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from ocular_ros.api import MotionHistory, Odometry
from support.synthetic import DYNAMICS

MS = 1_000_000


def _at(milliseconds, speed=0.0):
    return Odometry.planar(milliseconds * MS, (0, 0, 0), (speed, 0.0, -speed))


@given(
    st.dictionaries(st.integers(0, 99), st.floats(-3, 3), max_size=40),
    st.sampled_from([0.05, 0.25, math.inf]),
)
def test_each_step_holds_the_mean_of_the_commands_that_were_in_force(commands, timeout):
    history, in_force, sent_at, held = MotionHistory(DYNAMICS, timeout), [], 0, 0.0
    for now in range(100):
        history.add_odometry(_at(10 * now))
        if now in commands:
            history.add_command(np.array([9.0, 9.0]))  # Replaced before any time has passed.
            history.add_command(reused := np.array([commands[now], -commands[now]]))
            reused[:] = 7.0
            sent_at, held = now, commands[now]
        in_force.append(held if now - sent_at < 100 * timeout else 0.0)
    history.add_odometry(_at(1000))
    expected = np.reshape(in_force[::-1][:40], (4, 10)).mean(axis=1)
    np.testing.assert_allclose(history.row()[8:], np.outer(expected, (1, -1)).ravel(), atol=1e-12)


@pytest.mark.parametrize("period", [1, 7, 20, 100, 130])
def test_the_changes_of_twist_are_the_same_at_any_odometry_rate(period):
    history = MotionHistory(DYNAMICS)
    for now in range(0, 1000, period):
        history.add_odometry(_at(now, speed=2 * now / 1000))
    np.testing.assert_allclose(history.row()[2:8], [0.04, 0, -0.04, 0.2, 0, -0.2], atol=1e-9)


def test_the_slope_is_in_the_body_frame():
    history = MotionHistory(DYNAMICS)
    nose_up, left_down = Rotation.from_euler("ZY", (2, -0.1)), Rotation.from_euler("ZX", (2, -0.1))
    for stamp, (turn, slope) in enumerate([(nose_up, (1, 0)), (left_down, (0, -1))]):
        history.add_odometry(Odometry(stamp, (0, 0, 0), tuple(turn.as_quat()), (0, 0, 0)))
        np.testing.assert_allclose(history.row()[:2], math.sin(0.1) * np.array(slope), atol=1e-12)


def test_a_clock_that_turns_back_leaves_nothing_behind():
    history = MotionHistory(DYNAMICS)
    history.add_odometry(_at(5000, speed=1.0))
    history.add_command(np.ones(2))
    history.add_odometry(_at(5100, speed=2.0))
    assert history.row().any()
    history.add_odometry(_at(100))
    assert not history.row().any()
