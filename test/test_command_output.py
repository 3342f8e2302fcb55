"""The type of the command follows the base's subscription, over real DDS."""

import time

import numpy as np
import pytest
import rclpy
from rclpy.executors import SingleThreadedExecutor

from ocular_ros.messages import cdr
from ocular_ros.messages.motion import action_from
from ocular_ros.nodes.command_output import CommandOutput
from ocular_ros.nodes.endpoints import message_class
from ocular_ros.nodes.spinning import ros_context
from ocular_ros.research.sim.simulator import Robot
from support.ros import PATIENCE, other_context

PLAIN, STAMPED = cdr.INPUT_TYPES["cmd_vel"]
UNICYCLE = Robot.on_ice("unicycle").physics.model


@pytest.fixture
def output():
    with ros_context():
        node = rclpy.create_node("driver")
        yield (each := CommandOutput(node, "cmd_vel", UNICYCLE))
        each.destroy()
        node.destroy_node()


def _until(output, stamped, condition):
    deadline = time.monotonic() + PATIENCE
    while True:
        output.match(stamped, [("/", "ocular")])
        if condition():
            return
        assert time.monotonic() < deadline, output.typenames
        time.sleep(0.01)


def _hear(output, node, typename, stamped):
    heard, executor = [], SingleThreadedExecutor(context=node.context)
    executor.add_node(node)
    node.create_subscription(message_class(typename), "cmd_vel", heard.append, 1)

    def has_heard():
        output.send(np.array([0.5, -0.25]), 7, "base")
        executor.spin_once(0.01)
        return heard

    _until(output, stamped, has_heard)
    assert action_from(heard[0], UNICYCLE).tolist() == [0.5, -0.25]
    return heard[0]


@pytest.mark.parametrize(
    ("stamped", "first", "other"), [(False, PLAIN, STAMPED), (True, STAMPED, PLAIN)]
)
def test_a_base_that_comes_later_overrules_the_setting_and_our_calibrator(
    output, stamped, first, other
):
    with other_context("ocular") as calibrator:
        _hear(output, calibrator, first, stamped)
        with other_context("base") as base:
            _hear(output, base, other, stamped)
            _until(output, stamped, lambda: output.typenames == [other])
        _until(output, stamped, lambda: output.typenames == [first])


def test_a_second_subscriber_of_the_other_type_does_not_deafen_the_base(output):
    with other_context("base") as base:
        header = _hear(output, base, STAMPED, False).header
        assert (header.stamp.nanosec, header.frame_id) == (7, "base")
        with other_context("logger") as logger:
            _hear(output, logger, PLAIN, False)
            assert output.typenames == [PLAIN, STAMPED]
            _until(output, False, lambda: not output.other_publishers())
        _until(output, False, lambda: output.typenames == [STAMPED])
