"""`terrain.source: none`, from bags to a live node, on a car and on an omnidirectional base."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from ocular_ros import api
from ocular_ros.bags.extract import extract
from ocular_ros.messages import cdr
from ocular_ros.messages.gaussians import columns_of, table_from
from ocular_ros.messages.motion import build_command, build_odometry, odometry_from
from ocular_ros.planning.depth_map import DepthMap
from ocular_ros.planning.supervisor import CalibratorState
from ocular_ros.research.sim.body import Body, Robot
from ocular_ros.research.sim.bridge import latched_messages, step_messages
from ocular_ros.research.sim.explorer import explore
from ocular_ros.settings import Settings
from ocular_ros.status import Fault, Status
from ocular_ros.terrain.map import Grid
from support.cli import SIMULATOR_SETTINGS, ocular
from support.driving import blind_bag
from support.ros import node_process, peer_session

ROBOT = Robot.on_ice("omnidirectional", 0.15)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """`model`, calibrated as the manual says, and the bag `unseen`."""
    folder = tmp_path_factory.mktemp("no_camera")
    bags = [blind_bag(folder / name, ROBOT, 2500, name, 1) for name in ("icySide", "icyMain")]
    # With no camera, coverage holds only over a like mix of terrains.
    blind_bag(folder / "unseen", ROBOT, 3000, "icySide", 2)
    ocular("inspect", bags[0], "--out", settings := folder / "settings.yaml")
    ocular("calibrate", *bags, "--config", settings, "--out", folder / "model")
    return folder


def test_the_default_method_covers_another_run(folder):
    assert not list((folder / "model").glob("*.onnx"))
    assert api.load(folder / "model").network
    out = ocular(
        "evaluate", folder / "unseen", "--model", folder / "model", "--predictions", "p.npz"
    ).out
    assert "No terrain or bag is clearly below it" in out
    assert np.mean(np.load("p.npz")["status"] == 0) > 0.95
    model = api.load(folder / "model")
    data = extract(folder / "unseen", model.settings).transitions
    assert 0.88 < api.evaluate(model, data).coverage < 0.96
    assert model.tube_thresholds2.shape[1] >= 15


def test_arrays_need_no_footprints(folder, shipped):
    model = api.load(folder / "model")
    run = extract(folder / "unseen", model.settings).transitions
    data = api.Transitions.from_arrays(run.twist, run.action, None, run.outcome)
    refitted = api.fit(data, model.settings, "ocular-affine")
    usual, wild = refitted.predict([[0.5, 0, 0]] * 2, [[0.5, 0, 0], [9, 0, 0]]).status
    assert (usual, wild) == (api.Status.CALIBRATED, api.Status.NOVEL_INPUT)
    painted = replace(data, footprint=np.full((len(data), 15, 15), 7, np.uint8))
    assert api.evaluate(refitted, painted).coverage == api.evaluate(refitted, data).coverage
    with pytest.raises(api.OcularError, match="footprints are needed"):
        shipped.predict([[0, 0, 0]], [[0, 0]])


def test_what_needs_a_camera_is_refused(folder, shipped):
    model = api.load(folder / "model")
    for stored, source in ((model, "masks"), (shipped, "none")):
        with pytest.raises(api.OcularError, match=f"terrain.source is '{source}' but the model"):
            Settings(terrain={"source": source}).bound_to(stored.settings)
    asked = ocular("inspect", folder / "unseen", "--config", SIMULATOR_SETTINGS, expect=1)
    assert "set terrain.source to none" in asked.err


def test_the_guard_finds_a_wall_by_depth_alone_and_moves_nothing_without_it(folder):
    model, world = api.load(folder / "model"), api.world_named("icySide")
    simulator = api.Simulator(replace(world, start=(0, -7, -math.pi / 2)), ROBOT, 0)
    guard = api.Guard(model, Settings(planner={"robot_radius": 0.3}))
    depth, supervisor, rooms, speeds = DepthMap(guard.settings), guard.supervisor, [], []
    for step in range(160):
        now, sent = step / 10, latched_messages(simulator) | step_messages(simulator)
        supervisor.add_odometry(odometry_from(sent["odom"]), now)
        supervisor.add_calibrator_state(CalibratorState(step, Status.CALIBRATED, Fault.NONE), now)
        for topic in ("/tf_static", "camera_info", *["depth"] * (step >= 10), "odom"):
            if grid := depth.push(
                topic.strip("/"), sent[topic].__msgtype__, cdr.encode(sent[topic])
            ):
                guard.add_grid(grid, now)
        decision = guard.command(np.array([1.2, 0, 0]), now)
        simulator.step(decision.command)
        rooms.append(world.room_at(*simulator.pose[:2]))
        speeds.append(decision.command[0])
    assert max(speeds[:10]) == 0 < 0.6 < max(speeds)
    assert 0 < min(rooms) < 0.8
    assert decision.reason == "it could not stop clear of an obstacle", depth.problem


def test_the_guard_leaves_room_to_stop_on_the_worst_ground_that_was_met(folder):
    model = api.load(folder / "model")
    weakest = model.known_motion.weakest_braking
    assert 0.1 < weakest < 1.5
    codes, history = np.ones((320, 320), np.uint8), np.zeros(model.history_width)
    codes[:, 240:], history[8::3] = 100, 1.2

    def state(model, gap):
        start = api.Odometry.planar(0, (4 - gap, 0, 0), (1.2, 0, 0))
        guard, grid = api.Guard(model, Settings()), Grid(codes, (-8.0, -8.0), 0.05)
        return guard.judge(np.array([1.2, 0, 0]), start, grid, history=history).state

    slide = 1.2**2 / (2 * weakest)
    slippery = replace(model, known_motion=model.known_motion._replace(weakest_braking=weakest / 3))
    assert state(model, slide + 2) == "passing" != state(slippery, slide + 2)


def test_a_node_needs_only_odometry_and_commands(folder):
    body, dynamics = Body(api.world_named("icyMiddle"), ROBOT, 3), ROBOT.physics.model
    actions, rows, covered = explore(body, 3), [], []
    with peer_session() as peer, node_process("calibrator", "-p", f"model:={folder / 'model'}"):
        heard = peer.listen("/ocular/gaussians", cdr.POINT_CLOUD)
        grids = peer.listen("/ocular/uncertainty", cdr.OCCUPANCY_GRID)
        peer.offer({"odom": cdr.ODOMETRY, "cmd_vel": cdr.INPUT_TYPES["cmd_vel"][0]})
        peer.until(lambda: peer.node.count_publishers("/ocular/gaussians"))
        peer.spin(0.5)
        while len(rows) < 80 or not peer.says("ocular: inputs", "all arriving"):
            assert len(rows) < 600, peer.diagnostics["ocular: inputs"].message
            start, action = body.odometry, next(actions)
            peer.send("odom", build_odometry(start, "odom", "base_link"))
            peer.spin(0.02)
            peer.send("cmd_vel", build_command(action, dynamics))
            body.step(action)
            peer.until(lambda: heard and cdr.stamp_of(heard[-1]) == body.stamp, 10)
            rows.append(row := table_from(heard[-1]))
            error = (
                dynamics.outcome(start.planar_pose, body.pose, body.twist)
                - columns_of(row, "mean_")[0]
            )
            score2 = error @ np.linalg.solve(columns_of(row, "cov_").reshape(6, 6), error)
            covered.append(score2 <= row["radius2"][0])
        subscribed = dict(peer.node.get_subscriber_names_and_types_by_node("ocular", "/"))
    assert set(subscribed) - {"/parameter_events"} == {"/odom", "/cmd_vel", "/ocular/candidates"}
    assert not grids
    status = np.concatenate(rows)["status"]
    assert np.mean(status < api.Status.STALE_IMAGES) > 0.9
    assert api.Status.CALIBRATED in status
    assert np.mean(covered) > 0.75


def test_calibration_corrects_a_cars_wrong_wheelbase():
    settings = Settings(
        dynamics={"model": "ackermann", "wheelbase": 1.0}, terrain={"source": "none"}
    )
    robot = Robot.on_ice("ackermann", 0.1)
    *runs, unseen = (
        extract(Path(blind_bag(name, robot, 2500, name, seed)), settings).transitions
        for seed, name in enumerate(("icySide", "icyMain", "icyMiddle"))
    )
    result = api.evaluate(api.fit(api.Transitions.join(runs), settings), unseen)
    assert result.coverage > 0.88
    assert result.fell_back.mean() < 0.05
    nominal = result.model.dynamics.mean(unseen.twist, unseen.action)
    before, after = (
        np.median(abs(unseen.outcome - each)[:, 5]) for each in (nominal, result.gaussians.mean)
    )
    assert after < before / 4
