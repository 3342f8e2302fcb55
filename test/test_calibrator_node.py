import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.srv import DescribeParameters
from rclpy.qos import qos_profile_sensor_data

from ocular_ros.installed import shipped_model
from ocular_ros.messages import cdr
from ocular_ros.messages.gaussians import columns_of, encode_table, table_from
from ocular_ros.messages.grids import grid_from
from ocular_ros.messages.model import model_from
from ocular_ros.model.folder import save
from ocular_ros.nodes.endpoints import LATCHED
from ocular_ros.nodes.scenario import node_command
from ocular_ros.readings import SECOND
from ocular_ros.status import Status
from support import scene, wire
from support.cli import ROOT
from support.ros import Live, node_process


def test_every_output_tells_the_same_story(live, shipped):
    peer = live.peer
    states = peer.listen("/ocular/next_state", cdr.ODOMETRY)
    terrain, grades = (
        peer.listen(f"/ocular/{name}", cdr.OCCUPANCY_GRID) for name in ("terrain", "uncertainty")
    )
    markers = peer.listen("/ocular/markers", "visualization_msgs/msg/MarkerArray")
    answers = peer.listen("/ocular/candidate_gaussians", cdr.POINT_CLOUD)
    tubes = peer.listen("/ocular/candidate_tubes", cdr.POINT_CLOUD)
    peer.offer({"/ocular/candidates": cdr.POINT_CLOUD})
    live.connect()
    rows, moment = live.play(slice(60)), scene.moments()[59]
    assert (rows["status"][0], rows["status"][-1]) == (Status.UNKNOWN_GROUND, Status.CALIBRATED)
    assert rows["scale"][0] > rows["scale"][-1]
    row = rows[-1:]
    covariance, (x, y, yaw) = columns_of(row, "cov_").reshape(4, 4), moment.odometry.planar_pose
    assert row[["start_x", "start_y", "start_yaw", "alpha"]].tolist() == [(x, y, yaw, 0.1)]
    assert row["radius2"][0] == pytest.approx(7.77944)

    requests = np.array([moment.action, (0, 0), (9, 0)])
    peer.publishers["/ocular/candidates"].publish(
        encode_table(77, "", ("action_0", "action_1"), requests)
    )
    peer.until(lambda: answers and cdr.stamp_of(states[-1]) == moment.odometry.stamp + scene.STEP)
    assert cdr.stamp_of(answers[0]) == 77
    assert table_from(answers[0])[0] == row[0]
    assert table_from(answers[0])["status"].tolist() == [0, 0, Status.NOVEL_INPUT]

    peer.publishers["/ocular/candidates"].publish(
        encode_table(79, "", ("step", "action_0", "action_1"), np.c_[[0, 1, 0], requests])
    )
    peer.until(lambda: tubes)
    assert (cdr.stamp_of(tubes[0]), tubes[0].header.frame_id) == (79, "odom")
    assert table_from(tubes[0])["status"].tolist() == [0, 0, Status.NOVEL_INPUT]
    assert table_from(tubes[0])["x"][0] == pytest.approx(states[-1].pose.pose.position.x)

    state, turn = states[-1], np.array([[np.cos(yaw), -np.sin(yaw)], [np.sin(yaw), np.cos(yaw)]])
    at, mean = state.pose.pose.position, columns_of(row, "mean_")[0]
    np.testing.assert_allclose([at.x, at.y], (x, y) + turn @ mean[:2])
    np.testing.assert_allclose(
        state.pose.covariance.reshape(6, 6)[:2, :2], turn @ covariance[:2, :2] @ turn.T
    )
    np.testing.assert_allclose(state.twist.covariance.reshape(6, 6)[:2, :2], covariance[2:, 2:])
    assert (state.twist.twist.linear.x, state.twist.twist.angular.z) == (
        mean[2],
        moment.odometry.twist[2],
    )
    assert state.pose.covariance[[14, 21, 28, 35]].tolist() == [1e6] * 4
    assert (state.header.frame_id, state.child_frame_id) == ("odom", "base_link")

    grid, graded = grid_from(terrain[-1]), grid_from(grades[-1])
    assert set(np.unique(grid.codes % 64)) == {0, 1, 2, 3}
    assert graded.codes.view(np.int8).min() == -1
    assert 0 < graded.codes.view(np.int8).max() < 99
    outline = np.array([(p.x, p.y) for p in markers[-1].markers[0].points])
    assert np.linalg.norm(outline.mean(axis=0) - (at.x, at.y)) < 0.15

    peer.publishers["/ocular/candidates"].publish(
        encode_table(78, "", ("action_0",), requests[:, :1])
    )
    peer.until(lambda: peer.says("ocular: inputs", "lacks action_1"))
    mapped = " ".join(each.path for each in psutil.Process(live.process.pid).memory_maps())
    assert not any(f"/{name}/" in mapped for name in ("torch", "sklearn", "matplotlib"))


def test_it_survives_whatever_a_robot_does_and_recovers_alone(live):
    peer = live.peer
    peer.until(lambda: peer.says("ocular: inputs", "/semantic_segmentation"))
    assert "silent: /odom" in Path("calibrator.log").read_text()
    live.connect(qos_profile_sensor_data)
    assert live.play()["status"][-1] == 0

    dead_camera = live.play(slice(30, 45), depth=None)["status"]
    assert (dead_camera[5], dead_camera[-1]) == (0, Status.STALE_IMAGES)
    assert live.play(slice(45, 55))["status"][-1] == 0

    # A looping bag or Isaac 6 turns time back; Isaac 5 lets it run on and teleports the robot.
    for later in (0, 3 * SECOND):
        statuses = live.play(later=later)["status"]
        assert (statuses[0], statuses[-1]) == (Status.UNKNOWN_GROUND, 0)

    def broken(moment):
        return scene.PLAIN["odom"](
            moment._replace(odometry=moment.odometry._replace(twist=(np.nan, 0, 0)))
        )

    live.play(slice(30, 31), 3 * SECOND, answered=False, odom=broken)
    peer.until(lambda: peer.says("ocular: inputs", "not finite"))
    assert not live.gaussians

    def lying(moment):
        image = scene.PLAIN["depth"](moment)
        image.height *= 2
        return image

    live.play(slice(31, 32), 3 * SECOND, depth=lying)
    peer.until(lambda: peer.says("ocular: inputs", "Image.data has"))
    halved = {"depth": lambda m: wire.image(m.header, m.depth[1::2, 1::2], "32FC1")}
    assert live.play(slice(32, 55), 3 * SECOND, **halved)["status"][-1] <= Status.WIDENED


def test_a_backlog_is_dropped_and_counted_and_the_newest_frame_wins(live):
    live.connect(cmd_accel=None)
    live.play(slice(2, 3), answered=False, cmd_accel=None)

    def values():
        report = live.peer.diagnostics.get("ocular: inputs")
        return {each.key: each.value for each in report.values} if report else {}

    live.peer.until(lambda: values().get("frames mapped") == "1")
    live.process.send_signal(signal.SIGSTOP)
    # Under a second's worth: the middleware may resend the images before their odometry.
    live.play(slice(3, 12), answered=False, cmd_accel=None)
    live.process.send_signal(signal.SIGCONT)
    live.peer.until(lambda: any("overtaken" in key for key in values()))
    # That report may date from the middle of the backlog, so wait for one that finds it over.
    live.peer.until(lambda: {v for k, v in values().items() if "rate" in k} == {"0.0"})
    assert 2 <= int(values()["frames mapped"]) < 10
    live.peer.offer({"cmd_accel": "geometry_msgs/msg/Accel"})
    assert live.play(slice(12, 13))["status"][0] != Status.STALE_IMAGES


def test_compressed_topics_and_stamped_commands_are_found(live):
    dialect = {
        "depth": None,
        "cmd_accel": None,
        "depth/compressedDepth": lambda m: wire.compressed_depth(m.header, m.depth, "png"),
        "/cmd_accel": lambda m: cdr.build(
            "geometry_msgs/msg/AccelStamped", m.header, scene.PLAIN["cmd_accel"](m)
        ),
    }
    live.connect(**dialect)
    rows = live.play(**dialect)
    assert rows["status"][-1] == 0
    np.testing.assert_array_equal(columns_of(rows, "action_")[-1], scene.moments()[29].action)


def test_parameters_are_described_and_change_while_it_runs(live, shipped):
    peer = live.peer
    live.connect()
    before = live.play()[-1]
    models = peer.listen("/ocular/model", cdr.BYTES, LATCHED)
    peer.until(lambda: models)
    assert model_from(models[0]).fingerprint == before["model_id"] == shipped.fingerprint
    (described,) = peer.call(
        DescribeParameters, "/ocular/describe_parameters", names=["alpha"]
    ).descriptors
    assert "outside the region" in described.description
    assert described.floating_point_range[0].to_value == 1

    assert peer.set("ocular", "alpha", 0.02).successful
    assert "held-out scores" in peer.set("ocular", "alpha", 1e-7).reason
    assert "calibrated with 0.1" in peer.set("ocular", "dynamics.dt", 0.2).reason
    assert "manifest.yaml" in peer.set("ocular", "model", "nowhere").reason
    after = live.play(slice(30, 31))[0]
    assert (after["alpha"], after["status"]) == (0.02, 0)
    assert after["radius2"] * after["scale"] > 1.4 * before["radius2"] * before["scale"]

    wider = [leaf._replace(scores2=4 * leaf.scores2) for leaf in shipped.leaves]
    save(
        type(shipped)(
            **{k: getattr(shipped, k) for k in shipped.__dataclass_fields__} | {"leaves": wider}
        ),
        "wider",
    )
    assert peer.set("ocular", "model", str(Path("wider").resolve())).successful
    swapped = live.play(slice(31, 32))[0]
    assert (swapped["scale"], swapped["status"]) == (pytest.approx(4 * after["scale"]), 0)
    peer.until(lambda: model_from(models[-1]).fingerprint == swapped["model_id"])
    assert model_from(models[-1]).settings.alpha == 0.02


def test_without_autostart_it_follows_the_lifecycle(peer):
    def change(transition):
        return peer.call(
            ChangeState, "/ocular/change_state", transition=Transition(id=transition)
        ).success

    with node_process(
        "calibrator", "--params-file", "robot.yaml", "-p", "autostart:=false", "-p", "model:=later"
    ) as process:
        assert not change(Transition.TRANSITION_CONFIGURE)
        shutil.copytree(shipped_model(), "later")
        assert change(Transition.TRANSITION_CONFIGURE)
        assert peer.node.count_subscribers("/odom") == 0
        assert change(Transition.TRANSITION_ACTIVATE)
        live = Live(peer, process)
        live.connect()
        assert live.play()["status"][-1] == 0
        assert change(Transition.TRANSITION_DEACTIVATE)
        peer.until(lambda: peer.node.count_subscribers("/odom") == 0)
        assert change(Transition.TRANSITION_CLEANUP)


def test_the_subscriber_example_prints_the_region(live):
    example = subprocess.Popen(
        [sys.executable, ROOT / "examples/subscriber.py"], stdout=subprocess.PIPE, text=True
    )
    live.peer.until(lambda: live.peer.node.count_subscribers("/ocular/gaussians") == 2)
    live.connect()
    row = live.play()[-1:]
    live.peer.spin(0.5)
    example.send_signal(signal.SIGINT)
    reach = np.sqrt(
        row["radius2"][0] * np.linalg.eigvalsh(columns_of(row, "cov_").reshape(4, 4)[:2, :2])[-1]
    )
    assert f"calibrated: within {reach:.4f} m" in example.communicate(timeout=20)[0]
    assert example.returncode == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-p", "alhpa:=0.2"], "did you mean alpha"),
        (["--params-file", "absent.yaml"], "absent.yaml"),
        (["-p", "model:=absent"], "manifest.yaml"),
        (["-p", "model:=~nosuchuser/m"], "user who is unknown"),
        (["-p", "topics.depth:=my depth"], "topics.depth is 'my depth'"),
        (["-p", "classes.ids:=[]"], "no empty list"),
        (["--params-file", "mixed.yaml"], "line 2, camera.xyz: ROS takes no list that mixes"),
    ],
)
def test_a_bad_start_is_one_clear_error(arguments, message):
    Path("mixed.yaml").write_text("/**:\n  ros__parameters: {camera.xyz: [0, 0, 0.5]}")
    result = subprocess.run(
        node_command("calibrator", arguments), capture_output=True, text=True, timeout=120
    )
    assert (result.returncode, message in result.stderr, "Traceback" in result.stderr) == (
        1,
        True,
        False,
    )


@pytest.mark.parametrize("name", ["calibrator", "planner", "simulator"])
def test_ctrl_c_during_start_up_is_quiet(name):
    with node_process(name) as process:
        while "numpy" not in Path(f"/proc/{process.pid}/maps").read_text():
            time.sleep(0.01)
    assert process.returncode == 0
