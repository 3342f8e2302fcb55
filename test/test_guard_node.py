"""The guard between a driver and the simulated base, over DDS."""

import math
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from ocular_ros.api import fit
from ocular_ros.messages import cdr
from ocular_ros.messages.interface import MARKERS
from ocular_ros.messages.model import encode_model
from ocular_ros.messages.motion import action_from, build_command
from ocular_ros.nodes.endpoints import LATCHED, message_class
from ocular_ros.nodes.scenario import node_command
from ocular_ros.research.sim.explorer import gather
from ocular_ros.research.sim.maps import world_named
from ocular_ros.research.sim.simulator import Robot
from support.drive import driving
from support.ros import node_process, other_context, peer_session
from support.scene import ROBOT

PLAIN, STAMPED = cdr.INPUT_TYPES["cmd_accel"]
STATE = "ocular_guard: state"


class Joystick:
    """Answers each odometry with `wish`, unless that is None. It holds the middle of the road."""

    def __init__(self, drive, typename):
        self.wish, self.sent, self.states, self.least_room = None, [], [], math.inf
        self._peer, self._is_stamped = drive.peer, typename == STAMPED
        drive.peer.node.create_subscription(
            message_class(cdr.STRING),
            "/ocular_guard/state",
            lambda message: self.states.append(message.data),
            LATCHED,
        )
        drive.peer.offer({"/cmd_accel_in": typename})
        drive.on_odometry = self._answer

    def hears(self, words):
        return bool(self.states) and words in self.states[-1]

    def _answer(self, odometry):
        at, world = odometry.pose.pose.position, world_named("practice")
        x, y, _ = world.from_odom(np.array([at.x, at.y, 0.0]))
        self.least_room = min(self.least_room, world.room_at(x, y))
        if self.wish is not None:
            heading = 2 * odometry.pose.pose.orientation.z
            action = np.array([self.wish, np.clip(-0.5 * at.y - 2 * heading, -0.3, 0.3)])
            header = cdr.build_header(1, "") if self._is_stamped else None
            self._peer.send("/cmd_accel_in", build_command(action, ROBOT.physics.model, header))
            self.sent.append(tuple(action))


def test_a_charge_over_ice_passes_until_the_robot_must_slow_and_it_stops_short_of_the_bank():
    faster = ("-p", "simulator.speed:=2", "-p", "simulator.lockstep:=true")
    with driving(name="guard", command_type=STAMPED, simulator=faster) as drive:
        stick, commands = Joystick(drive, PLAIN), drive.peer.heard["/cmd_accel"]
        stops = drive.peer.listen("/ocular_guard/plan", cdr.PATH)
        tubes = drive.peer.listen("/ocular_guard/tube", MARKERS)
        drive.until(lambda: stick.hears("idle"))
        assert not commands
        stick.wish = 1.0
        drive.until(lambda: drive.speed > 1.2 and stops and tubes and stick.hears("passing"))
        assert set(map(tuple, drive.commands)) & set(stick.sent)
        assert 0 <= cdr.stamp_of(drive.odometry[-1]) - cdr.stamp_of(commands[-1]) <= 0.5e9
        assert len(tubes[-1].markers[0].points) % 48 == 0
        assert stops[-1].poses[-1].pose.position.x > drive.odometry[-1].pose.pose.position.x
        drive.until(lambda: drive.odometry[-1].pose.pose.position.x > 12 and drive.speed < 0.1)
        assert stick.least_room > 0
        assert "limiting: it could not stop clear of an obstacle" in stick.states
        assert all(a != b for a, b in zip(stick.states, stick.states[1:], strict=False))
    assert Path("guard.log").read_text().count("state:") < len(stick.sent) / 4


def test_it_stops_for_a_silent_driver_a_bad_command_a_silent_calibrator_and_ctrl_c():
    def charge():
        stick.wish = 1.0
        drive.until(lambda: drive.speed > 0.8)

    with driving(name="guard") as drive:
        stick = Joystick(drive, STAMPED)
        charge()
        stick.wish = None
        drive.until(lambda: stick.hears("idle") and not drive.commands[-1].any())
        assert drive.speed < 0.3
        sent, steps = len(drive.commands), len(drive.odometry)
        drive.until(lambda: len(drive.odometry) > steps + 8)
        assert len(drive.commands) == sent

        charge()
        stick.wish = math.nan
        drive.until(lambda: stick.hears("braking: the command is not") and drive.speed < 0.2)

        charge()
        drive.calibrator.send_signal(signal.SIGSTOP)
        drive.until(lambda: stick.hears("braking: the calibrator is silent") and drive.speed < 0.2)
        drive.calibrator.send_signal(signal.SIGCONT)

        bypass = drive.peer.node.create_publisher(message_class(PLAIN), "/cmd_accel", 1)
        drive.until(lambda: drive.peer.says(STATE, "the base also hears peer on /cmd_accel"))
        drive.peer.node.destroy_publisher(bypass)

        charge()
        drive.driver.send_signal(signal.SIGINT)
        drive.until(lambda: drive.driver.poll() is not None)
        drive.peer.spin(0.2)
        assert (drive.commands[-1].tolist(), drive.speed < 0.4) == ([0, 0], True)
        assert stick.least_room > 0


def test_the_model_chooses_the_topics_and_without_inputs_no_motion_passes(shipped):
    def fitted(kind):
        robot = Robot.on_ice(kind)
        return fit(gather(world_named("icySide"), robot, 1000, 0), robot.settings, "split")

    def check(model, topic):
        plain, stamped = cdr.INPUT_TYPES[topic]
        heard = peer.listen(f"/{topic}", stamped)
        models.publish(encode_model(model))
        peer.offer({f"/{topic}_in": plain})
        wish = build_command(np.ones(2), model.dynamics)
        peer.until(lambda: heard, meanwhile=lambda: peer.send(f"/{topic}_in", wish))
        assert not np.any([action_from(each, model.dynamics) for each in heard])

    with (
        peer_session() as peer,
        other_context("ocular") as calibrator,
        node_process("guard", "-p", "model:=no_such_folder"),
    ):
        peer.until(lambda: peer.says(STATE, "waiting: for the calibrator's model"))
        models = calibrator.create_publisher(message_class(cdr.BYTES), "/ocular/model", LATCHED)
        check(shipped, "cmd_accel")
        check(fitted("unicycle"), "cmd_vel")
        peer.until(lambda: not peer.node.count_publishers("/cmd_accel"))
        rows = calibrator.create_publisher(message_class(cdr.POINT_CLOUD), "/ocular/gaussians", 1)
        peer.until(
            lambda: peer.says(STATE, "braking: nothing publishes on /ocular/widening"),
            meanwhile=lambda: peer.send(
                "/cmd_vel_in", message_class(cdr.INPUT_TYPES["cmd_vel"][0])()
            ),
        )
        calibrator.destroy_publisher(rows)
        assert peer.set("ocular_guard", "planner.robot_radius", 0.6).successful
        assert "are fixed" in peer.set("ocular_guard", "topics.cmd_vel", "other").reason
        if message_class(cdr.ACKERMANN):
            check(fitted("ackermann"), "ackermann_cmd")
        else:
            models.publish(encode_model(fitted("ackermann")))
            peer.until(lambda: peer.says(STATE, "ackermann_msgs is not installed"))


@pytest.mark.parametrize(
    "arguments", [("-p", "topics.cmd_vel_in:=/cmd_vel"), ("-r", "cmd_vel:=cmd_vel_in")]
)
def test_an_input_that_is_also_the_output_is_refused(arguments):
    command = node_command("guard", arguments)
    ended = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert ended.returncode == 1
    assert "topics.cmd_vel_in and topics.cmd_vel are both /cmd_vel" in ended.stderr
