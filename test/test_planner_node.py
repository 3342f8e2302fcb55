import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from ocular_ros.messages import cdr
from ocular_ros.messages.gaussians import table_from
from ocular_ros.messages.model import encode_model
from ocular_ros.messages.motion import build_path
from ocular_ros.messages.transforms import build_transform
from ocular_ros.model.folder import save
from ocular_ros.nodes.endpoints import LATCHED, message_class
from ocular_ros.status import Fault
from support.cli import SHIPPED_MODEL
from support.drive import driving

STATE = "ocular_planner: state"


def test_ctrl_c_brakes_to_rest_and_ends_on_zero():
    with driving(command_type="geometry_msgs/msg/AccelStamped") as drive:
        plans = drive.peer.listen("/ocular_planner/plan", cdr.PATH)
        tubes = drive.peer.listen("/ocular_planner/tube", "visualization_msgs/msg/MarkerArray")
        drive.until(lambda: drive.speed > 1.2 and plans and tubes)
        assert len(plans[-1].poses) == 30
        assert len(tubes[-1].markers[0].points) == 30 * 48
        drive.driver.send_signal(signal.SIGINT)
        drive.until(lambda: not drive.commands[-1].any())
        assert drive.speed < 0.3
        drive.until(lambda: drive.driver.poll() is not None)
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
        drive.driver.send_signal(signal.SIGINT)
        rows.clear()
        sent = len(drive.commands)
        drive.until(lambda: drive.driver.poll() is not None)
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
        for frame, words in (
            ("map", "its frame 'map' to the odometry's 'odom'"),
            ("odom", "arrived"),
        ):
            assert not len(drive.commands)
            drive.peer.send("/goal_pose", build_path(0, frame, np.array([[1.5, 0.3, 0]])).poses[0])
            drive.until(lambda words=words: drive.peer.says(STATE, words))
        position = drive.odometry[-1].pose.pose.position
        assert (position.x, position.y) == pytest.approx((1.5, 0.3), abs=0.45)


@pytest.mark.skipif(not message_class(cdr.TF), reason="needs tf2_msgs")
def test_a_goal_in_map_is_followed_as_the_localiser_corrects_it():
    shift = [-5.0]

    def localise(_):
        header = cdr.build_header(0, "map")
        drive.peer.send("/tf", build_transform(header, "odom", (shift[0], 7, 0), (0, 0, 0, 1)))

    with driving("-r", "goals:=unused") as drive:
        node = drive.peer.node
        drive.peer.offer({"/goal_pose": cdr.POSE_STAMPED})
        drive.peer.advertise("/tf", cdr.TF)
        drive.on_odometry = localise
        assert not node.count_subscribers("/tf")
        drive.peer.send("/goal_pose", build_path(0, "map", np.array([[3.0, 7.3, 0]])).poses[0])
        drive.until(lambda: drive.speed > 0.5)
        shift[0] = -1.0
        drive.until(lambda: drive.peer.says(STATE, "arrived"))
        position = drive.odometry[-1].pose.pose.position
        assert (position.x, position.y) == pytest.approx((4.0, 0.3), abs=0.45)
        drive.until(lambda: not node.count_subscribers("/tf"))


def test_it_drives_by_the_calibrators_model_through_swaps_and_stops_if_they_differ(shipped):
    wider = [leaf._replace(scores2=1.01 * leaf.scores2) for leaf in shipped.leaves]
    save(other := replace(shipped, leaves=wider), "other")

    def value(key):
        return {each.key: each.value for each in drive.peer.diagnostics[STATE].values}.get(key)

    def rows_are_of(model):
        return rows and table_from(rows[-1])["model_id"][0] == model.fingerprint

    with driving("-r", "ocular/model:=by_hand", "-p", "model:=no_such_folder") as drive:
        peer, rows = drive.peer, drive.peer.listen("/ocular/gaussians", cdr.POINT_CLOUD)
        drive.until(lambda: rows and peer.says(STATE, "for the calibrator's model on /by_hand"))
        peer.offer({"/by_hand": cdr.BYTES}, LATCHED)
        peer.send("/by_hand", message_class(cdr.BYTES)(data=b"nonsense"))
        drive.until(lambda: peer.says(STATE, "the calibrator's model cannot be used"))
        assert not len(drive.commands)
        peer.send("/by_hand", encode_model(shipped))
        drive.until(lambda: drive.speed > 0.5)
        logged = len(Path("planner.log").read_text())

        drive.set("ocular", "model", "other")  # The rows are ahead of the model.
        drive.until(lambda: rows_are_of(other))
        peer.send("/by_hand", encode_model(other))
        drive.until(lambda: value("model_id") == str(other.fingerprint))
        assert "another model" not in Path("planner.log").read_text()[logged:]
        assert (peer.says(STATE, "driving"), value("goals left")) == (True, "2")

        peer.send("/by_hand", encode_model(shipped))  # And now behind it, for good.
        drive.until(lambda: peer.says(STATE, "braking: the calibrator answers with another model"))
        drive.until(lambda: drive.speed < 0.2)
        drive.set("ocular", "model", str(SHIPPED_MODEL))
        drive.until(lambda: peer.says(STATE, "driving") and drive.speed > 0.5)
