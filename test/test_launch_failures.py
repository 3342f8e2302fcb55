"""Whatever goes wrong in a launch, no node is left running."""

import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from rcl_interfaces.srv import GetParameters

from support.ros import PATIENCE, needs_launch, peer_session

pytestmark = needs_launch
DRIVING = ("sim:=true", "planner:=true")


@contextmanager
def launched(*arguments, file=("ocular_ros", "ocular.launch.py")):
    """`ros2 launch`, and a function that lists the processes that it has started and that live."""

    def living():
        found = {}
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.cwd() == str(Path.cwd()) and "--ros-args" in (
                    words := process.cmdline()
                ):
                    found[Path(words[1]).name] = process
        return found

    with Path("launch.log").open("w") as log:
        launch = subprocess.Popen(["ros2", "launch", *file, *arguments], stdout=log, stderr=log)
    try:
        yield launch, living
    finally:
        for process in (launch, *living().values()):
            process.kill()
        launch.wait()
        print(Path("launch.log").read_text())


def install_rviz(monkeypatch, script):
    """Put this script before any real RViz."""
    marker = Path("prefix/share/ament_index/resource_index/packages/rviz2")
    program = Path("prefix/lib/rviz2/rviz2")
    for file in (marker, program):
        file.parent.mkdir(parents=True)
        file.touch(0o755)
    program.write_text(script)
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(Path("prefix").resolve()), prepend=":")
    return program


def test_without_rviz_nothing_starts(monkeypatch):
    install_rviz(monkeypatch, "").unlink()
    with launched(*DRIVING, "rviz:=true") as (launch, living):
        assert launch.wait(PATIENCE) == 1
        assert not living()
    assert "rviz2" in Path("launch.log").read_text()


@pytest.mark.parametrize("script", ["#!/no/such/shell\n", "#!/bin/sh\nsleep 1; exit 1\n"])
def test_a_process_that_cannot_start_or_fails_stops_the_rest(monkeypatch, script):
    install_rviz(monkeypatch, script)
    with launched(*DRIVING, "rviz:=true") as (launch, living):
        launch.wait(PATIENCE)
        assert not living()
    assert "] error: " not in Path("launch.log").read_text()


@pytest.mark.parametrize("victim", ["ocular_calibrator", "launch"])
def test_a_killed_process_stops_the_rest_but_a_closed_rviz_does_not(monkeypatch, victim):
    install_rviz(monkeypatch, "#!/bin/sh\n")
    with peer_session() as peer, launched(*DRIVING, "rviz:=true") as (launch, living):
        commands = peer.listen("/cmd_accel", "geometry_msgs/msg/Accel")
        peer.until(lambda: len(commands) > 10)
        (living() | {"launch": launch})[victim].kill()
        peer.until(lambda: not living())
        peer.spin(0.3)
        assert (commands[-1].linear.x, commands[-1].linear.y) == (0, 0)
        launch.wait(PATIENCE)


def test_beside_the_guard_the_planner_drives_through_it():
    Path("robot.yaml").write_text("ocular_guard:\n  ros__parameters: {topics.cmd_accel_in: wish}\n")
    with peer_session() as peer, launched(*DRIVING, "guard:=true", "settings:=robot.yaml"):
        peer.until(lambda: peer.says("ocular_planner: state", "arrived"), 300)
        writers = [
            [each.node_name for each in peer.node.get_publishers_info_by_topic(topic)]
            for topic in ("/wish", "/cmd_accel")
        ]
    assert writers == [["ocular_planner"], ["ocular_guard"]]


def test_settings_are_read_as_the_command_line_reads_them():
    Path("robot.yaml").write_text(
        "/**:\n  ros__parameters:\n    monitor:\n    alpha: 0.3\n    classes: {ids: []}\n"
        "    camera: {xyz: [0.25, 0, 1], rpy: [0, 0.5, 0]}\n"
        "ocular:\n  ros__parameters: {alpha: 2e-1}\n"
    )
    with peer_session() as peer, launched("params_file:=robot.yaml"):
        peer.until(lambda: "ocular: coverage" in peer.diagnostics)
        names = ["alpha", "camera.xyz"]
        alpha, xyz = peer.call(GetParameters, "/ocular/get_parameters", names=names).values
    assert (alpha.double_value, list(xyz.double_array_value)) == (0.2, [0.25, 0, 1])


def test_a_bad_setting_is_named_before_anything_starts():
    Path("robot.yaml").write_text("/**:\n  ros__parameters: {alhpa: 0.2}\n")
    with launched(*DRIVING, "params_file:=robot.yaml") as (launch, _):
        assert launch.wait(PATIENCE) == 1
    log = Path("launch.log").read_text()
    assert ("did you mean alpha" in log, "process started" in log) == (True, False)


NAV2 = "amcl:\n  ros__parameters: {alpha1: 0.2}\n"
INCLUDING = """
from ament_index_python.packages import get_package_share_path
from launch import LaunchDescription
from launch.actions import IncludeLaunchDescription, OpaqueFunction
from launch.launch_description_sources import PythonLaunchDescriptionSource


def note(context):
    with open("after.txt", "w") as file:
        print(*context.launch_configurations, *context.environment, file=file)


def generate_launch_description():
    ours = get_package_share_path("ocular_ros") / "launch" / "ocular.launch.py"
    include = IncludeLaunchDescription(PythonLaunchDescriptionSource(str(ours)))
    return LaunchDescription([include, OpaqueFunction(function=note)])
"""


def _parameter(peer, node, name):
    peer.until(
        lambda: node in peer.node.get_node_names() and "ocular: coverage" in peer.diagnostics
    )
    return peer.call(GetParameters, f"/{node}/get_parameters", names=[name]).values[0]


def test_nav2s_file_is_refused():
    Path("nav2.yaml").write_text(NAV2)
    with launched("params_file:=nav2.yaml") as (launch, _):
        assert launch.wait(PATIENCE) == 1
    log = Path("launch.log").read_text()
    assert ("give ours as settings:=" in log, "process started" in log) == (True, False)


def test_beside_nav2s_arguments_ours_hold_and_nothing_leaks(monkeypatch):
    for name in ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"):
        monkeypatch.delenv(name, raising=False)
    Path("nav2.yaml").write_text(NAV2)
    Path("robot.yaml").write_text("/**:\n  ros__parameters: {simulator.map: practice}\n")
    Path("both.launch.py").write_text(INCLUDING)
    given = ("params_file:=nav2.yaml", "map:=depot.yaml", "settings:=robot.yaml", "sim:=true")
    with launched(*given, file=["./both.launch.py"]), peer_session() as peer:
        assert _parameter(peer, "ocular_simulator", "simulator.map").string_value == "practice"
    after = Path("after.txt").read_text()
    assert not {"model", "planner", "rviz", "use_sim_time"} & set(after.split())
    assert "PROFILES_FILE" not in after


def test_use_sim_time_reaches_the_nodes():
    with peer_session() as peer, launched("use_sim_time:=true", "guard:=true"):
        for node in ("ocular", "ocular_guard"):
            assert _parameter(peer, node, "use_sim_time").bool_value
