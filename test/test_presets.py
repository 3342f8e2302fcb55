"""Cars and omnidirectional bases, and what `inspect` finds out about a base."""

import itertools
import math
import re
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

from ocular_ros import api
from ocular_ros.bags.extract import extract
from ocular_ros.messages import cdr
from ocular_ros.messages.motion import action_from
from ocular_ros.motion.presets import build_dynamics
from ocular_ros.nodes.endpoints import message_class
from ocular_ros.nodes.scenario import node_command
from ocular_ros.research.sim.body import Body, Robot
from ocular_ros.research.sim.explorer import gather
from ocular_ros.research.sim.world import ICE
from ocular_ros.settings import DynamicsSettings, Settings
from ocular_ros.settings.file import load_settings, save_settings
from support.cli import ocular
from support.driving import blind_bag

CAR = Settings(dynamics={"model": "ackermann"}, terrain={"source": "none"})


def inspected(bag):
    """The settings that it writes, the delay that it prints, and all that it says."""
    out = ocular("inspect", bag, "--force").out
    delay = re.search(r"Command delay: ([\d.]+) s", out)
    return load_settings(Path("settings.yaml")), delay and float(delay[1]), out


@pytest.mark.parametrize(
    ("model", "action", "twist"),
    [
        ("omnidirectional", (1.0, -0.5, 0.3), (1.0, -0.5, 0.3)),
        ("ackermann", (2.0, 0.4), (2.0, 0.0, 2 * math.tan(0.4) / 0.8)),
        ("ackermann", (-1.0, 0.4), (-1.0, 0.0, -math.tan(0.4) / 0.8)),
        ("ackermann", (0.0, 0.4), (0.0, 0.0, 0.0)),
    ],
)
def test_a_held_command_keeps_its_steady_motion(model, action, twist):
    dynamics = build_dynamics(DynamicsSettings(model=model, wheelbase=0.8))
    assert dynamics.state == ("x", "y", "yaw", "vx", "vy", "wz")
    (mean,) = dynamics.mean(np.array([twist]), np.array([action]))
    np.testing.assert_allclose(mean[3:], twist, atol=1e-12)
    np.testing.assert_allclose(mean[:3], 0.1 * np.array(twist), atol=0.011)


def test_an_ackermann_drive_is_read_in_the_order_of_its_definition():
    drive, dynamics = struct.pack("<5f", 0.25, 9, 1.5, 9, 9), build_dynamics(CAR.dynamics)
    header = struct.pack("<iII4s", 1, 2, 4, b"car")
    for typename, body in zip(
        cdr.INPUT_TYPES["ackermann_cmd"], (drive, header + drive), strict=True
    ):
        message = cdr.decode(b"\0\1\0\0" + body, typename)
        assert action_from(message, dynamics).tolist() == [1.5, 0.25]


@pytest.mark.parametrize(
    ("bag", "model"),
    [("plain", "unicycle"), ("omnidirectional",) * 2, ("ackermann_message", "ackermann")],
)
def test_inspect_picks_the_preset_of_a_field_bag(data, bag, model):
    settings, _, out = inspected(data / "field" / f"{bag}.mcap")
    assert (settings.dynamics.model, settings.terrain.source) == (model, "masks")
    assert int(re.search(r"(\d+) usable", out)[1]) > 150
    if model == "ackermann":
        assert settings.topics.ackermann_cmd == "/drive"
        assert settings.dynamics.wheelbase == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("model", "delay"),
    [("double_integrator", 0.0), ("unicycle", 0.6), ("omnidirectional", 0.15), ("ackermann", 0.23)],
)
def test_inspect_finds_a_simulated_robot_and_its_delay(model, delay):
    settings, found, out = inspected(blind_bag("bag", Robot.on_ice(model, delay, slip=True), 800))
    assert (settings.dynamics.model, settings.terrain.source) == (model, "none")
    assert found == pytest.approx(delay, abs=0.035)
    assert ("more than the 0.4 s of commands" in out) == (delay > 0.4)


def test_one_steady_command_shows_no_delay():
    steady = itertools.repeat(np.array([0.5, 0.5]))
    _, found, out = inspected(blind_bag("bag", Robot.on_ice("unicycle", 0.2), 400, actions=steady))
    assert found is None
    assert "does not show it" in out


def test_a_base_that_ignores_sideways_commands_is_no_omnidirectional_one():
    bag = blind_bag(
        "bag",
        Robot.on_ice("omnidirectional"),
        100,
        actions=itertools.repeat(np.array([0.5, 0.5, 0.0])),
        reported=lambda each: api.Odometry.planar(
            each.stamp, (each.stamp / 2e9, 0, 0), (0.5, 0, 0)
        ),
    )
    assert inspected(bag)[0].dynamics.model == "unicycle"


@pytest.mark.parametrize(("speed", "is_fault"), [(0.0, False), (0.5, True)])
def test_a_parked_car_may_steer(speed, is_fault):
    stream = api.Stream(CAR)
    for step in range(100):
        stream.add_odometry(api.Odometry.planar(step * 10**8, (0, 0, 0), (0, 0, 0)))
        stream.add_command(np.array([speed, 0.5]))
    assert bool(stream.faults.active) == is_fault


def test_a_car_need_not_report_its_sideslip():
    def wheels_only(reading):
        return reading._replace(twist=(reading.twist[0], 0.0, reading.twist[2]))

    robot = Robot.on_ice("ackermann", 0.1)
    run, other = (
        extract(
            Path(blind_bag(f"bag{seed}", robot, 2500, seed=seed, reported=wheels_only)), CAR
        ).transitions
        for seed in (0, 1)
    )
    assert not run.status.any()
    assert api.evaluate(api.fit(run, CAR, "ocular-affine"), other).coverage > 0.87


def test_a_node_names_the_missing_package():
    robot = Robot.on_ice("ackermann")
    data = gather(api.world_named("icySide"), robot, 1000, 0)
    api.save(api.fit(data, robot.settings, "split"), "car")
    if not message_class(cdr.ACKERMANN):
        command = node_command("calibrator", ["-p", "model:=car"])
        ended = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
        assert ended.returncode == 1
        assert "ackermann_msgs is not installed" in ended.stderr


def test_simulate_records_a_delayed_car():
    ocular(
        "simulate",
        "--map",
        "practice",
        "--out",
        "bag",
        "--duration",
        30,
        "--robot",
        "ackermann",
        "--delay",
        0.2,
    )
    settings, delay, _ = inspected("bag")
    assert settings.dynamics.model == "ackermann"
    assert settings.dynamics.wheelbase == pytest.approx(0.33, abs=0.06)
    assert delay == pytest.approx(0.2, abs=0.035)
    # Its snow banks are no tilted ground, but a wrong mount still is.
    save_settings(Settings(camera={"xyz": (0, 0, 0.9), "rpy": (0, 0.1, 0)}), Path("wrong.yaml"))
    assert "camera mount" in ocular("inspect", "bag", "--config", "wrong.yaml", expect=1).err


def test_on_ice_a_slipping_robot_is_late_saturates_and_slides():
    body = Body(api.world_named("icySide"), Robot.on_ice("unicycle", 0.2, slip=True), 0)
    body.terrain_beneath = lambda: ICE
    twists = []
    for step in range(35):
        body.step(np.array([3.0, 1.5 * (step >= 25)]))
        twists.append(body.twist)
    vx, vy, _ = np.array(twists).T
    assert abs(vx[1]) < 0.04
    assert vx[11] == pytest.approx(1.2, abs=0.1)  # One second at the grip of ice.
    assert abs(vy[24]) < 0.15 < 0.5 < -vy[-1]
