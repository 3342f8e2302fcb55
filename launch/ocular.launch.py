"""Starts the calibrator and, only when asked, a simulator, the guard, the planner and RViz."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from launch import LaunchContext, LaunchDescription
from launch.action import Action
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    OpaqueFunction,
    SetEnvironmentVariable,
)
from launch.events import matches_action
from launch.events.process import ShutdownProcess
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue
from launch_ros.substitutions import ExecutableInPackage

from ocular_ros.installed import share_folder, shipped_model
from ocular_ros.nodes.dds import profile_environment
from ocular_ros.nodes.signals import launcher_environment

SHARE = share_folder()
SWITCH = ["true", "false", "True", "False"]
BRAKES = {"sigterm_timeout": "20"}
"""A node that commands the robot needs time to bring it to rest after Ctrl-C."""
ARGUMENTS = {
    "sim": ("false", "true: the embedded simulator; isaac: Isaac Sim", [*SWITCH, "isaac"]),
    "guard": ("false", "Start the guard, which passes cmd_vel_in on to the robot", SWITCH),
    "planner": ("false", "Start the planner, which commands the robot", SWITCH),
    "rviz": ("false", "Start RViz", SWITCH),
    "model": (
        "",
        "Model folder; if empty, the one in params_file, or with sim the shipped one",
        None,
    ),
    "params_file": (str(SHARE / "config" / "ocular.yaml"), "Settings file", None),
    "map": ("icySide", "The simulator's map", None),
}


def generate_launch_description() -> LaunchDescription:
    """The arguments, then the processes that they select."""
    arguments = [
        DeclareLaunchArgument(name, default_value=default, description=text, choices=choices)
        for name, (default, text, choices) in ARGUMENTS.items()
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=_processes)])


def _processes(context: LaunchContext) -> list[Action]:
    """Whatever can be found wrong is raised here, before any process has started."""
    given = context.launch_configurations
    sim, files = given["sim"].lower(), [Path(given["params_file"]).expanduser()]
    overrides: dict[str, object] = {}
    if sim != "false":
        files.insert(0, SHARE / "config" / "simulator.yaml")
        overrides["use_sim_time"] = True
    model = given["model"]
    if sim != "false" and not (model or _parameters(context, files, "ocular").get("model")):
        model = str(shipped_model())
    if model:
        overrides["model"] = ParameterValue(model, value_type=str)

    def node(name: str, executable: str, extra: dict[str, object], **options: object) -> Node:
        return Node(
            executable=ExecutableInPackage(executable, "ocular_ros").perform(context),
            exec_name=executable,
            name=name,
            namespace="",
            parameters=[_parameters(context, files, name) | extra],
            additional_env=launcher_environment(),
            output="screen",
            **options,
        )

    needed: list[ExecuteProcess] = [node("ocular", "ocular_calibrator", overrides)]
    to_guard: dict[str, object] = {}
    if given["guard"].lower() == "true":
        needed.append(node("ocular_guard", "ocular_guard", overrides, **BRAKES))
        to_guard = _through_guard(_parameters(context, files, "ocular_guard"))
    if given["planner"].lower() == "true":
        needed.append(node("ocular_planner", "ocular_planner", overrides | to_guard, **BRAKES))
    if sim == "true":
        needed.append(node("ocular_simulator", "ocular_simulator", {"simulator.map": given["map"]}))
    if sim == "isaac":
        needed.append(_isaac_sim(given["map"]))
    viewers = [_rviz(context, sim != "false")] if given["rviz"].lower() == "true" else []
    return [
        *(SetEnvironmentVariable(*pair) for pair in profile_environment().items()),
        *viewers,
        *needed,
        OpaqueFunction(function=_stop_together, args=[needed, viewers]),
    ]


def _parameters(context: LaunchContext, files: list[Path], name: str) -> dict[str, object]:
    """A node's settings, read as `ocular --config` reads them, which allows more than ROS does.

    Another process reads them, since `ros2` may run on a Python that lacks our libraries.
    """
    reader = ExecutableInPackage("ocular_parameters", "ocular_ros").perform(context)
    namespace = context.launch_configurations.get("ros_namespace", "")
    node = f"{namespace.rstrip('/')}/{name}"
    result = subprocess.run([reader, node, *files], capture_output=True, text=True, check=False)
    if result.returncode:
        raise RuntimeError(f"params_file: {result.stderr.strip()}")
    return json.loads(result.stdout)


def _through_guard(guard: dict[str, object]) -> dict[str, object]:
    """The topics on which another node commands the robot by way of a guard of these settings."""
    return {
        f"topics.{name}": guard.get(f"topics.{name}_in", f"{name}_in")
        for name in ("cmd_vel", "cmd_accel", "ackermann_cmd")
    }


def _isaac_sim(world: str) -> ExecuteProcess:
    if not (python := shutil.which(os.environ.get("OCULAR_ISAAC_PYTHON", ""))):
        raise RuntimeError(
            "sim:=isaac needs OCULAR_ISAAC_PYTHON, the path of Isaac Sim's python.sh"
        )
    command = [python, str(SHARE / "isaac" / "icy_roads.py"), "--map", world]
    return ExecuteProcess(cmd=command, name="isaac_sim", output="screen")


def _rviz(context: LaunchContext, use_sim_time: bool) -> Node:
    return Node(
        executable=ExecutableInPackage("rviz2", "rviz2").perform(context),
        exec_name="rviz2",
        arguments=["-d", str(SHARE / "config" / "ocular.rviz")],
        parameters=[{"use_sim_time": use_sim_time}],
    )


def _stop_together(
    context: LaunchContext, needed: list[ExecuteProcess], viewers: list[ExecuteProcess]
) -> None:
    """When one process ends or cannot start, stop the rest, unless a viewer was merely closed.

    Processes of a launch file that includes this one go on: the base must hear the braking.
    """

    def on_end(ended: ExecuteProcess) -> None:
        if context.is_shutdown or (ended in viewers and ended.return_code == 0):
            return
        for process in (*needed, *viewers):
            context.emit_event_sync(ShutdownProcess(process_matcher=matches_action(process)))

    # `on_exit` would miss a process that could not be executed at all.
    for process in (*needed, *viewers):
        if future := process.get_asyncio_future():
            future.add_done_callback(lambda _, ended=process: on_end(ended))
