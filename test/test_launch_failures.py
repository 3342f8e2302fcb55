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
def launched(*arguments):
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
        launch = subprocess.Popen(
            ["ros2", "launch", "ocular_ros", "ocular.launch.py", *arguments], stdout=log, stderr=log
        )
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
    with peer_session() as peer, launched(*DRIVING, "guard:=true", "params_file:=robot.yaml"):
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
