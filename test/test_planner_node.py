import copy
import math
import signal
from contextlib import contextmanager

import numpy as np
import pytest

from ocular_ros.messages import cdr
from ocular_ros.messages.gaussians import table_from
from ocular_ros.messages.motion import build_path
from ocular_ros.nodes.endpoints import message_class
from ocular_ros.status import Fault
from support.cli import SIMULATOR_SETTINGS
from support.ros import node_process, peer_session

ARGUMENTS = ("--params-file", SIMULATOR_SETTINGS, "-p", "simulator.map:=practice")
STATE = "ocular_planner: state"


class Drive:
    """All three nodes. The planner's odometry passes through here, so that it can be spoilt."""

    def __init__(self, peer, calibrator, planner, command_type):
        self.peer, self.calibrator, self.planner = peer, calibrator, planner
        self.odometry = peer.listen("/odom", cdr.ODOMETRY)
        self._commands = peer.listen("/cmd_accel", command_type)
        self.relaying, self._relayed = True, 0
        self.spoil = lambda message: message
        peer.offer({"/relayed": cdr.ODOMETRY})

    def _relay(self):
        if self.relaying and len(self.odometry) > self._relayed:
            self._relayed = len(self.odometry)
            self.peer.send("/relayed", self.spoil(copy.deepcopy(self.odometry[-1])))

    def until(self, condition):
        self.peer.until(condition, meanwhile=self._relay)

    @property
    def speed(self):
        return (
            math.hypot(*(getattr(self.odometry[-1].twist.twist.linear, axis) for axis in "xy"))
            if self.odometry
            else 0
        )

    @property
    def commands(self):
        return np.array(
            [
                (c.linear.x, c.linear.y)
                for c in (getattr(each, "accel", each) for each in self._commands)
            ]
        )


@contextmanager
def driving(*planner_arguments, command_type="geometry_msgs/msg/Accel", shared_odometry=False):
    """With `shared_odometry`, the calibrator's passes through the relay too."""
    relayed = ("-r", "odom:=relayed")
    with (
        peer_session() as peer,
        node_process("simulator", *ARGUMENTS),
        node_process("calibrator", *ARGUMENTS, *relayed * shared_odometry) as calibrator,
        node_process("planner", *ARGUMENTS, *relayed, *planner_arguments) as planner,
    ):
        drive = Drive(peer, calibrator, planner, command_type)
        yield drive
        assert np.abs(drive.commands).max() <= 1.5
        drive.relaying = False


def test_ctrl_c_brakes_to_rest_and_ends_on_zero():
    with driving(
        "-p", "planner.stamped:=true", command_type="geometry_msgs/msg/AccelStamped"
    ) as drive:
        plans = drive.peer.listen("/ocular_planner/plan", cdr.PATH)
        tubes = drive.peer.listen("/ocular_planner/tube", "visualization_msgs/msg/MarkerArray")
        drive.until(lambda: drive.speed > 1.2 and plans and tubes)
        assert len(plans[-1].poses) == 30
        assert len(tubes[-1].markers[0].points) == 30 * 48
        drive.planner.send_signal(signal.SIGINT)
        drive.until(lambda: not drive.commands[-1].any())
        assert drive.speed < 0.3
        drive.until(lambda: drive.planner.poll() is not None)
        drive.peer.spin(0.2)
        assert not drive.commands[-1].any()


def test_it_brakes_while_the_calibrator_is_silent_and_then_drives_on():
    with driving() as drive:
        drive.until(lambda: drive.speed > 1.2)
        drive.calibrator.send_signal(signal.SIGSTOP)
        drive.until(
            lambda: (
                drive.peer.says(STATE, "braking: the calibrator is silent") and drive.speed < 0.2
            )
        )
        drive.calibrator.send_signal(signal.SIGCONT)
        drive.until(lambda: drive.peer.says(STATE, "driving") and drive.speed > 0.8)


def test_it_brakes_by_dead_reckoning_when_odometry_is_silent():
    with driving() as drive:
        drive.until(lambda: drive.speed > 1.2)
        drive.relaying = False
        drive.until(
            lambda: drive.peer.says(STATE, "/relayed is silent") and not drive.commands[-1].any()
        )
        assert drive.speed < 0.75  # Three standard deviations of the noise that it cannot see.


def test_repeated_odometry_stops_the_robot_and_the_calibrator_and_ctrl_c_does_not_wait():
    with driving(shared_odometry=True) as drive:
        rows = drive.peer.listen("/ocular/gaussians", cdr.POINT_CLOUD)
        drive.until(lambda: drive.speed > 1.2 and rows)
        last = drive.odometry[-1]
        drive.spoil = lambda _: last
        drive.until(lambda: drive.peer.says(STATE, "stamp stands still"))
        drive.until(lambda: drive.peer.says("ocular: inputs", "stamp stands still"))
        drive.planner.send_signal(signal.SIGINT)
        rows.clear()
        sent = len(drive.commands)
        drive.until(lambda: drive.planner.poll() is not None)
        drive.peer.spin(0.2)
        assert len(drive.commands) - sent < 30
        assert not drive.commands[-1].any()
        assert not rows


def test_a_flipped_twist_stops_the_robot_and_is_in_the_rows():
    def flipped(message):
        linear = message.twist.twist.linear
        linear.x, linear.y = -linear.x, -linear.y
        return message

    with driving(shared_odometry=True) as drive:
        rows = drive.peer.listen("/ocular/gaussians", cdr.POINT_CLOUD)
        drive.until(lambda: drive.speed > 1.2)
        drive.spoil = flipped
        drive.until(lambda: drive.peer.says(STATE, "braking: wrong twist") and drive.speed < 0.2)
        drive.until(lambda: drive.peer.says("ocular: inputs", "wrong sign"))
        (row,) = table_from(rows[-1])
        assert (row["fault"], row["status"] >= 2) == (Fault.WRONG_TWIST, True)


def test_it_brakes_while_two_calibrators_publish():
    words = "2 calibrators publish on /ocular/gaussians"
    with driving() as drive:
        drive.until(lambda: drive.speed > 1.2)
        second = drive.peer.node.create_publisher(
            message_class(cdr.POINT_CLOUD), "/ocular/gaussians", 10
        )
        drive.until(lambda: drive.peer.says(STATE, f"braking: {words}") and drive.speed < 0.2)
        drive.peer.node.destroy_publisher(second)
        drive.until(lambda: drive.peer.says(STATE, "driving"))


def test_it_commands_nothing_until_it_has_a_goal_in_the_odometry_frame():
    with driving("-r", "goals:=unused") as drive:
        drive.peer.offer({"/goal_pose": cdr.POSE_STAMPED})
        for frame, words in (("map", "must be 'odom'"), ("odom", "arrived")):
            assert not len(drive.commands)
            drive.peer.send("/goal_pose", build_path(0, frame, np.array([[1.5, 0.3, 0]])).poses[0])
            drive.until(lambda words=words: drive.peer.says(STATE, words))
        position = drive.odometry[-1].pose.pose.position
        assert (position.x, position.y) == pytest.approx((1.5, 0.3), abs=0.45)
