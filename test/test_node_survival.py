"""Requests, values and signals that must not end a node, or must end it safely."""

import math
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from lifecycle_msgs.msg import State, Transition
from lifecycle_msgs.srv import ChangeState, GetState

from ocular_ros.messages import cdr
from ocular_ros.messages.gaussians import encode_table
from ocular_ros.nodes.scenario import node_command
from ocular_ros.readings import SECOND
from ocular_ros.settings.reference import setting_fields
from support import scene
from support.drive import ARGUMENTS
from support.ros import Live, node_process, peer_session


def change(peer, **transition):
    return peer.call(
        ChangeState, "/ocular/change_state", transition=Transition(**transition)
    ).success


def test_a_transition_that_is_invalid_in_the_state_is_refused(live):
    ids = {
        1: "configure",
        2: "cleanup",
        3: "activate",
        4: "deactivate",
        0: "create",
        10: "x",
        255: "?",
    }
    for state, valid, onward in (
        (State.PRIMARY_STATE_ACTIVE, {4}, "deactivate"),
        (State.PRIMARY_STATE_INACTIVE, {2, 3}, "cleanup"),
        (State.PRIMARY_STATE_UNCONFIGURED, {1}, "shutdown"),
        (State.PRIMARY_STATE_FINALIZED, set(), None),
    ):
        for number in ids.keys() - valid:
            assert not change(live.peer, id=number)
            assert not change(live.peer, label=ids[number])
        assert live.peer.call(GetState, "/ocular/get_state").current_state.id == state
        assert onward is None or change(live.peer, label=onward)
    assert "set autostart to false" in Path("calibrator.log").read_text()


def test_a_bad_value_of_any_parameter_is_refused_with_its_reason(live):
    peer = live.peer
    for name, value, words in (
        *(
            ("topics.odom", each, "topics.odom")
            for each in ("a b", "", "1a", "a//b", "{x}", "a" * 300)
        ),
        ("model", "~nosuchuser/m", "user who is unknown"),
        ("model", "m" * 5000, "mmm"),
        ("alpha", 5e-324, "alpha"),
    ):
        result = peer.set("ocular", name, value)
        assert (result.successful, words in result.reason) == (False, True), result
        assert "internal error" not in result.reason
    for name in setting_fields():
        for value in ("é !", math.nan, -(2**63), [math.inf], [b"\xff"], None):
            result = peer.set("ocular", name, value)
            takes_any_text = name in ("learning.save_to", "terrain.weights", "odometry.base_frame")
            assert result.successful == (takes_any_text and value == "é !"), (name, value)
            assert "internal error" not in result.reason
    assert peer.set("ocular", "odometry.base_frame", "").successful
    live.connect()
    assert live.play()["status"][-1] == 0


def test_a_stamp_outside_ros_time_is_named_on_every_input(live):
    peer, moment = live.peer, scene.moments()[30]
    peer.offer({"/ocular/candidates": cdr.POINT_CLOUD})
    live.connect()
    live.play()
    for seconds in (2**31 - 1, -1, -(2**31)):
        stamp = seconds * SECOND + SECOND - 1
        peer.send(
            "/ocular/candidates",
            encode_table(stamp, "", ("action_0", "action_1"), moment.action[None]),
        )
        live.play(slice(30, 31), stamp - moment.odometry.stamp, answered=False)
        for name in ("~/candidates", "odom", "depth", "semantic_segmentation"):
            words = f"{name}: the stamp of {seconds} s"
            peer.until(lambda words=words: peer.says("ocular: inputs", words))
    assert live.play()["status"][-1] == 0


def test_two_calibrators_are_named_while_both_are_active(live):
    peer = live.peer
    with node_process(
        "calibrator",
        "--params-file",
        "robot.yaml",
        "-r",
        "__node:=spare",
        "-r",
        "~/gaussians:=/ocular/gaussians",
    ):
        for node in ("ocular", "spare"):
            words = "2 calibrators publish /ocular/gaussians (/ocular, /spare)"
            peer.until(lambda node=node, words=words: peer.says(f"{node}: outputs", words))
        assert change(peer, label="deactivate")
        peer.until(lambda: peer.says("spare: outputs", "the only calibrator"))


def test_an_exception_in_a_callback_is_reported_and_the_node_goes_on(peer):
    sabotaged = """
import sys
from ocular_ros.nodes import main, outputs
publish, calls = outputs.Outputs.publish_grids, iter(range(10**9))
outputs.Outputs.publish_grids = lambda *given: publish(*given) if next(calls) > 2 else 1 / 0
sys.exit(main.calibrator())
"""
    process = subprocess.Popen(
        [sys.executable, "-c", sabotaged, "--ros-args", "--params-file", "robot.yaml"],
        stderr=subprocess.PIPE,
        text=True,
    )
    try:
        live = Live(peer, process)
        live.connect()
        assert live.play()["status"][-1] == 0
        peer.until(lambda: peer.says("ocular: callbacks", "internal error: ZeroDivisionError"))
    finally:
        process.terminate()
        log = process.communicate(timeout=30)[1]
    assert (process.returncode, log.count("Traceback")) == (0, 1)


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGTERM, signal.SIGQUIT])
def test_a_signal_brakes_the_planner_even_when_its_terminal_has_gone(number):
    arguments = list(map(str, ARGUMENTS))
    with (
        peer_session() as peer,
        node_process("simulator", *arguments),
        node_process("calibrator", *arguments),
    ):
        odometry = peer.listen("/odom", cdr.ODOMETRY)
        commands = peer.listen("/cmd_accel", "geometry_msgs/msg/Accel")

        def speed():
            velocity = odometry[-1].twist.twist.linear
            return math.hypot(velocity.x, velocity.y)

        terminal, output = os.openpty()
        planner = subprocess.Popen(
            node_command("planner", arguments),
            stdout=output,
            stderr=output,
            preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
        )
        try:
            peer.until(lambda: commands and odometry and speed() > 1)
            os.close(terminal)
            planner.send_signal(number)
            peer.until(lambda: planner.poll() is not None)
        finally:
            planner.kill()
            os.close(output)
        peer.spin(0.2)
        assert (planner.returncode, commands[-1].linear.x, commands[-1].linear.y) == (0, 0, 0)
        assert speed() < 0.5
