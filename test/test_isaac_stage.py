"""The parts of the Isaac Sim script that run without Isaac Sim. Nothing stands in for it."""

import importlib
import json
import math
import os
import shutil
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from ocular_ros.research.sim.body import LOCKSTEP_PATIENCE, Body, Robot
from ocular_ros.research.sim.bridge import latched_messages, step_messages
from ocular_ros.research.sim.maps import ROADS, with_gravel, world_named
from ocular_ros.research.sim.simulator import Simulator
from ocular_ros.research.sim.world import ASPHALT, BANK_HEIGHT, CLASSES, ICE, RASTER, SNOW
from ocular_ros.terrain.camera import pixel_rays
from ocular_ros.terrain.mount import rotation_matrix

ROOT = Path(__file__).resolve().parents[1]
ROBOT = Robot.on_ice()
WORLDS = [*map(world_named, (*ROADS, "S")), with_gravel(world_named("icyMain"))]
SOURCE, SOURCE_TAG = os.environ.get("OCULAR_ISAAC_SOURCE"), "v6.0.1"

needs_usd = pytest.mark.skipif(not find_spec("pxr"), reason="needs usd-core")
if find_spec("pxr"):
    from pxr import Usd, UsdGeom, UsdPhysics, UsdSemantics, UsdShade


@pytest.fixture
def isaac(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "isaac")
    return importlib.import_module


def built(isaac, world):
    stage = Usd.Stage.CreateInMemory()
    isaac("stage").build_stage(stage, world, ROBOT)
    return stage


def terrain_prims(stage):
    return stage.GetPrimAtPath("/World/terrain").GetChildren()


def label(prim):
    (name,) = UsdSemantics.LabelsAPI(prim, "class").GetLabelsAttr().Get()
    return name


def box_of(prim):
    box = UsdGeom.BBoxCache(0, ["default"]).ComputeWorldBound(prim).ComputeAlignedRange()
    return np.array(box.GetMin()), np.array(box.GetMax())


def cast(stage, origins, rays):
    """Distance along each ray to the first terrain prim that faces it, and that prim's class."""
    nearest, codes = np.full(len(rays), np.inf), np.zeros(len(rays), int)
    rays = np.where(rays == 0, 1e-30, rays)
    for prim in terrain_prims(stage):
        low, high = box_of(prim)
        ends = np.sort([(low - origins) / rays, (high - origins) / rays], axis=0)
        reach = ends[0].max(axis=1)
        hit = (reach > 0) & (reach <= ends[1].min(axis=1))
        if mesh := UsdGeom.Mesh(prim):
            indices = np.reshape(mesh.GetFaceVertexIndicesAttr().Get(), (-1, 3))
            triangles = (np.array(mesh.GetPointsAttr().Get()) @ (1, 1j, 0))[indices]
            spots = (origins + reach[:, None] * rays)[hit] @ (1, 1j, 0)
            sides = np.roll(triangles, -1, axis=1) - triangles
            left_of_side = (sides.conj() * (spots[:, None, None] - triangles)).imag >= 0
            hit[hit] = left_of_side.all(axis=2).any(axis=1)
        hit &= reach < nearest
        nearest[hit], codes[hit] = reach[hit], CLASSES.index(label(prim)) + 1
    return nearest, codes


def points_off_edges(world, count):
    points = np.random.default_rng(0).uniform(world.bounds[:2], world.bounds[2:], (count, 2))
    around = [world.terrain_at(points + 2 * RASTER * (np.array(k) - 1)) for k in np.ndindex(3, 3)]
    return points[np.ptp(around, axis=0) == 0]


@needs_usd
@pytest.mark.parametrize("world", WORLDS, ids=lambda world: world.name)
def test_from_above_the_stage_is_the_raster(isaac, world):
    points = points_off_edges(world, 4000)
    above, down = np.c_[points, np.full(len(points), 5)], np.tile([0, 0, -1.0], (len(points), 1))
    reach, codes = cast(built(isaac, world), above, down)
    assert {ASPHALT, ICE, SNOW} <= set(codes)
    np.testing.assert_array_equal(codes, world.terrain_at(points))
    np.testing.assert_allclose(5 - reach, BANK_HEIGHT * (codes == SNOW), atol=0.005)


@pytest.mark.parametrize("world", WORLDS, ids=lambda world: world.name)
def test_the_outlines_are_the_raster(world):
    points = points_off_edges(world, 2000)
    assert [world.outlined_terrain(*at) for at in points] == world.terrain_at(points).tolist()


@needs_usd
@pytest.mark.parametrize("pose", [(0.3, -9.5, 1.4), (-2.0, 0.4, -0.7)])
def test_the_usd_camera_sees_what_the_embedded_one_does(isaac, pose):
    world, rig = world_named("icySide"), ROBOT.rig
    stage, simulator = built(isaac, world), Simulator(world, ROBOT, 0)
    isaac("stage").place_base(stage, pose)
    simulator.place(pose)
    camera = UsdGeom.Camera(stage.GetPrimAtPath(isaac("stage").CAMERA)).GetCamera()
    rows, columns = np.mgrid[0 : rig.height : 3, 0 : rig.width : 3].reshape(2, -1)
    right = (columns / rig.width - 0.5) * camera.horizontalAperture / camera.focalLength
    up = (0.5 - rows / rig.height) * camera.verticalAperture / camera.focalLength
    transform = np.array(camera.transform)
    rays = np.c_[right, up, -np.ones(len(up))] @ transform[:3, :3]
    reach, codes = cast(stage, transform[3, :3], rays)

    depth, mask = (image.pixels[rows, columns] for image in simulator.images())
    names = np.array(["BACKGROUND", *CLASSES])[codes]
    assert {"asphalt", "ice", "snow"} <= set(names)
    assert np.mean(names == [simulator.labels[each][0] for each in mask]) > 0.99
    assert np.mean(np.isclose(reach, depth, rtol=0.03)) > 0.98
    assert camera.clippingRange.min < reach.min() < 1.0
    assert camera.clippingRange.max > reach[np.isfinite(reach)].max()


@needs_usd
def test_the_robot_starts_at_the_start_and_cannot_see_itself(isaac):
    world, rig = world_named("icyMain"), ROBOT.rig
    stage = built(isaac, world)
    assert (UsdGeom.GetStageUpAxis(stage), UsdGeom.GetStageMetersPerUnit(stage)) == ("Z", 1)
    low, high = box_of(stage.GetPrimAtPath(isaac("stage").BASE + "/marker"))
    np.testing.assert_allclose((low + high)[:2] / 2, world.start[:2], atol=1e-6)
    (lowest,) = pixel_rays(rig.intrinsics, rig.mount, np.array([80]), np.array([rig.height]))
    assert high[0] - world.start[0] < lowest[0] * (high[2] - rig.xyz[2]) / lowest[2]


@needs_usd
def test_a_wheel_would_slip_on_the_ice(isaac):
    stage, friction = built(isaac, WORLDS[-1]), {}
    for prim in terrain_prims(stage):
        assert prim.HasAPI(UsdPhysics.CollisionAPI)
        material = UsdShade.MaterialBindingAPI(prim).ComputeBoundMaterial("physics")[0].GetPrim()
        assert "PhysxMaterialAPI" in material.GetPrimTypeInfo().GetAppliedAPISchemas()
        assert material.GetAttribute("physxMaterial:frictionCombineMode").Get() == "min"
        friction[label(prim)] = UsdPhysics.MaterialAPI(material).GetDynamicFrictionAttr().Get()
    assert sorted(friction, key=friction.get) == ["ice", "snow", "gravel", "asphalt"]


@needs_usd
def test_the_graph_has_the_embedded_simulators_topics_and_frames(isaac):
    simulator = Simulator(world_named("icySide"), ROBOT, 0)
    messages = latched_messages(simulator) | step_messages(simulator)
    values = isaac("bridge_graph").fixed_values(ROBOT.rig)
    topics = [value for name, value in values.items() if name.lower().endswith("topicname")]
    assert sorted([*topics, "goals"]) == sorted(topic.lstrip("/") for topic in messages)
    for node, topic in (("tf", "/tf"), ("mount", "/tf_static")):
        (link,) = messages[topic].transforms
        assert values[f"{node}.inputs:parentFrameId"] == link.header.frame_id
        assert values[f"{node}.inputs:childFrameId"] == link.child_frame_id
    assert values["depth.inputs:frameId"] == messages["depth"].header.frame_id
    rotation, mount = rotation_matrix(values["mount.inputs:rotation"]), ROBOT.rig.mount
    np.testing.assert_allclose(rotation, mount[:3, :3], atol=1e-9)
    np.testing.assert_allclose(values["mount.inputs:translation"], mount[:3, 3])


@needs_usd
@pytest.mark.skipif(not SOURCE, reason="set OCULAR_ISAAC_SOURCE to a clone of isaac-sim/IsaacSim")
def test_the_graph_agrees_with_isaac_sims_node_definitions(isaac):
    def git(*arguments):
        return subprocess.check_output(["git", "-C", SOURCE, *arguments], text=True)

    graph, ports = isaac("bridge_graph"), {}
    files = git("ls-tree", "-r", "--name-only", SOURCE_TAG, "source/extensions").splitlines()
    # The two triggers belong to Kit, whose source is not public.
    ours = {node: kind for node, kind in graph.NODES.items() if kind.startswith("isaacsim.")}
    for node, kind in ours.items():
        (file,) = (each for each in files if each.endswith(f"/Ogn{kind.split('.')[-1]}.ogn"))
        ((name, definition),) = json.loads(git("show", f"{SOURCE_TAG}:{file}")).items()
        assert kind in (name, f"{file.split('/')[2]}.{name}")
        for side in ("inputs", "outputs"):
            ports |= {f"{node}.{side}:{k}": v for k, v in definition.get(side, {}).items()}
    for source, target in graph.CONNECTIONS:
        kind = ports[source]["type"] if source.split(".")[0] in ours else "execution"
        assert ports[target]["type"] == kind
    assert ports[graph.CAMERA_INPUT]["type"] == "target"
    odometry = isaac("drive").Drive(WORLDS[0], ROBOT, 0).odometry
    values = graph.fixed_values(ROBOT.rig) | graph.step_values(odometry)
    del values["step.state:enableImpulse"]
    kinds = {"string": str, "token": str, "bool": bool, "uint": int}
    for name, value in values.items():
        if isinstance(value, list):
            assert ports[name]["type"] == {3: "vectord[3]", 4: "quatd[4]"}[len(value)]
        else:
            assert type(value) is kinds[ports[name]["type"]]
        allowed = ports[name].get("metadata", {}).get("allowedTokens")
        assert not allowed or value in allowed


def frames_of_a_step(drive):
    poses = [drive.advance()]
    while not drive.between_steps:
        poses.append(drive.advance())
    return np.array(poses)


def test_the_robot_is_parked_until_a_finite_command_and_after_a_restart(isaac):
    world = world_named("icySide")
    drive = isaac("drive").Drive(world, ROBOT, 0)
    for _ in range(2):
        drive.command(np.array([math.nan, 0]))
        assert (frames_of_a_step(drive) == world.start).all()
        assert (drive.odometry.planar_pose, drive.awaits_command) == ((0, 0, 0), False)
        drive.command(np.array([1.0, 0]))
        assert (frames_of_a_step(drive)[:, :2] != world.start[:2]).all()
        assert drive.awaits_command
        drive.restart()


def test_a_held_command_moves_the_robot_by_the_embedded_law_and_evenly_within_a_step(isaac):
    # Just short of the ice, and facing where yaw wraps.
    world, action = replace(world_named("icyMiddle"), start=(6.5, 0, math.pi)), np.array([1.0, 0])
    drive, body = isaac("drive").Drive(world, ROBOT, 4), Body(world, ROBOT, 4)
    drive.command(action)
    crossed = set()
    for _ in range(30):
        start = body.pose
        crossed.add(body.terrain_beneath())
        body.step(action)
        poses = frames_of_a_step(drive)
        assert len(poses) * isaac("drive").FRAME_SECONDS == pytest.approx(ROBOT.physics.model.dt)
        moves = np.diff([start, *poses], axis=0)
        np.testing.assert_allclose(moves - moves[0], 0, atol=1e-9)
        assert abs(moves[0, 2]) < 0.05
        x, y, yaw = world.from_odom(np.array(drive.odometry.planar_pose))
        for pose in (poses[-1], body.pose):
            errors = x - pose[0], y - pose[1], math.remainder(yaw - pose[2], math.tau)
            np.testing.assert_allclose(errors, 0, atol=1e-9)
        assert drive.odometry.twist == body.twist
    assert {ASPHALT, ICE} <= crossed


@pytest.mark.skipif(not find_spec("rclpy"), reason="needs rclpy")
def test_goals_are_latched_and_a_step_waits_for_its_command(isaac, monkeypatch):
    import rclpy
    from geometry_msgs.msg import Accel
    from nav_msgs.msg import Path as PathMessage
    from rclpy.executors import SingleThreadedExecutor

    from ocular_ros.messages.goals import goals_from
    from ocular_ros.nodes.endpoints import LATCHED

    monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
    monkeypatch.setenv("ROS_DOMAIN_ID", "17")
    world, paths, context = world_named("icySide"), [], rclpy.Context()
    drive = isaac("drive").Drive(world, ROBOT, 0)
    with closing(isaac("ros_link").RosLink(world, drive)) as link, context:
        node = rclpy.create_node("driver", context=context)
        executor = SingleThreadedExecutor(context=context)
        executor.add_node(node)
        node.create_subscription(PathMessage, "goals", paths.append, LATCHED)
        publisher, command = node.create_publisher(Accel, "cmd_accel", 1), Accel()
        command.linear.x = 5.0
        deadline = time.monotonic() + 20
        while not (paths and drive.awaits_command) and time.monotonic() < deadline:
            publisher.publish(command)
            executor.spin_once(timeout_sec=0.05)
            link.take_command()
            frames_of_a_step(drive)
        assert drive.odometry.twist[0] > 0.3
        embedded = latched_messages(Simulator(world, ROBOT, 0))["goals"]
        np.testing.assert_equal(goals_from(paths[0]), goals_from(embedded))

        link.take_command()
        frames_of_a_step(drive)
        began = time.monotonic()
        link.take_command()
        assert time.monotonic() - began >= LOCKSTEP_PATIENCE
        publisher.publish(command)
        link.take_command()
        assert not drive.awaits_command
        node.destroy_node()


def run_python(*arguments, cwd):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=60)


@needs_usd
@pytest.mark.parametrize(
    ("scripts", "packages"),
    [
        ("isaac", "."),
        ("share/ocular_ros/isaac", "lib/python3.10/site-packages"),
        ("share/ocular_ros/isaac", "local/lib/python3.10/dist-packages"),
    ],
)
def test_the_script_takes_only_our_light_modules_from_its_install(tmp_path, scripts, packages):
    skip = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "isaac", tmp_path / scripts, ignore=skip)
    shutil.copytree(ROOT / "ocular_ros", tmp_path / packages / "ocular_ros", ignore=skip)
    (tmp_path / packages / "numpy.py").write_text("raise SystemExit('built for another Python')")
    probe = (
        "import sys, locate; locate.import_ocular_ros();"
        "import bridge_graph, drive, stage, ocular_ros.research.sim.maps as maps;"
        "robot = drive.Drive(maps.world_named('icySide'), drive.Robot.on_ice(), 0);"
        "robot.command(drive.np.ones(2)); robot.advance(); print(maps.__file__, *sys.modules)"
    )
    result = run_python("-c", probe, cwd=tmp_path / scripts)
    assert result.returncode == 0, result.stderr
    file, *modules = result.stdout.split()
    assert Path(file).is_relative_to(tmp_path / packages)
    assert not {"numba", "cv2", "rosbags", "scipy", "onnxruntime", "ruamel"} & set(modules)


@needs_usd
def test_export_writes_a_stage_that_opens(tmp_path):
    script = ROOT / "isaac" / "icy_roads.py"
    result = run_python(script, "--map", "icyMain", "--export", "road.usda", cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    stage = Usd.Stage.Open(str(tmp_path / "road.usda"))
    assert set(map(label, terrain_prims(stage))) == {"asphalt", "ice", "snow"}


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["--map", "icyMoon"], "choose from icySide"),
        pytest.param(["--export", Path(__file__) / "road.usda"], "cannot write", marks=needs_usd),
        pytest.param(
            [],
            "No module named 'isaacsim'",
            marks=pytest.mark.skipif(bool(find_spec("isaacsim")), reason="would start Isaac Sim"),
        ),
    ],
)
def test_mistakes_are_explained_without_a_traceback(tmp_path, arguments, hint):
    result = run_python(ROOT / "isaac" / "icy_roads.py", *arguments, cwd=tmp_path)
    assert result.returncode != 0
    assert hint in result.stderr
    assert "Traceback" not in result.stderr
