"""Starts the calibrator and, only when asked, a simulator, the guard, the planner and RViz.

It imports nothing of ours, since `ros2` may run on a Python that cannot see the package.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

from launch import LaunchContext, LaunchDescription
from launch.action import Action
from launch.actions import DeclareLaunchArgument, ExecuteProcess, GroupAction, OpaqueFunction
from launch.events import matches_action
from launch.events.process import ShutdownProcess
from launch_ros.actions import Node
from launch_ros.substitutions import ExecutableInPackage

SHARE = Path(__file__).absolute().parents[1]
SWITCH = ["true", "false", "True", "False"]
BRAKES = {"sigterm_timeout": "20"}
"""A node that commands the robot needs time to bring it to rest after Ctrl-C."""
ARGUMENTS = {
    "settings": ("", "Settings file; if empty, params_file", None),
    "model": ("", "Model folder; if empty, the settings', or with sim the shipped one", None),
    "guard": ("false", "Start the guard, which passes cmd_vel_in on to the robot", SWITCH),
    "planner": ("false", "Start the planner, which commands the robot", SWITCH),
    "rviz": ("false", "Start RViz", SWITCH),
    "use_sim_time": ("", "Take the time from /clock; if empty, as the settings say", [*SWITCH, ""]),
    "sim": ("false", "true: the embedded simulator; isaac: Isaac Sim", [*SWITCH, "isaac"]),
    "sim_map": ("", "The simulator's map; if empty, simulator.map of the settings", None),
}


def generate_launch_description() -> LaunchDescription:
    """The arguments and the processes, in a scope, so that no default reaches a later include."""
    arguments = [
        DeclareLaunchArgument(name, default_value=default, description=text, choices=choices)
        for name, (default, text, choices) in ARGUMENTS.items()
    ]
    return LaunchDescription([GroupAction([*arguments, OpaqueFunction(function=_processes)])])


def _processes(context: LaunchContext) -> list[Action]:
    """Whatever can be found wrong is raised here, before any process has started."""
    given = context.launch_configurations
    sim = given["sim"].lower()
    parameters, environment = _read_settings(context, sim != "false")
    overrides: dict[str, object] = {}
    if sim != "false" or given["use_sim_time"]:
        overrides["use_sim_time"] = sim != "false" or given["use_sim_time"].lower() == "true"
    model = given["model"]
    if sim != "false" and not (model or parameters["ocular"].get("model")):
        model = str(SHARE / "models" / "icy_roads")
    if model:
        overrides["model"] = model

    def node(name: str, executable: str, extra: dict[str, object], **options: object) -> Node:
        return Node(
            executable=ExecutableInPackage(executable, "ocular_ros").perform(context),
            exec_name=executable,
            name=name,
            namespace="",
            parameters=[parameters[name] | extra],
            additional_env=environment,
            output="screen",
            **options,
        )

    needed: list[ExecuteProcess] = [node("ocular", "ocular_calibrator", overrides)]
    to_guard: dict[str, object] = {}
    if given["guard"].lower() == "true":
        needed.append(node("ocular_guard", "ocular_guard", overrides, **BRAKES))
        to_guard = _through_guard(parameters["ocular_guard"])
    if given["planner"].lower() == "true":
        needed.append(node("ocular_planner", "ocular_planner", overrides | to_guard, **BRAKES))
    world = _world(given) or parameters["ocular_simulator"].get("simulator.map", "icySide")
    if sim == "true":
        needed.append(node("ocular_simulator", "ocular_simulator", {"simulator.map": world}))
    if sim == "isaac":
        needed.append(_isaac_sim(world, environment))
    sim_time = (parameters["ocular"] | overrides).get("use_sim_time", False)
    viewers = [_rviz(context, sim_time)] if given["rviz"].lower() == "true" else []
    return [*viewers, *needed, OpaqueFunction(function=_stop_together, args=[needed, viewers])]


def _read_settings(context: LaunchContext, simulates: bool) -> tuple[dict, dict[str, str]]:
    """Each node's parameters, read as `ocular --config` reads them; and the nodes' environment."""
    given, config = context.launch_configurations, SHARE / "config"
    # Nav2 has a `params_file` too, so it is not declared here, and `settings` beats it.
    argument = "settings" if given["settings"] else "params_file"
    files = [config / "simulator.yaml"] if simulates else []
    files.append(Path(given.get(argument) or config / "ocular.yaml").expanduser())
    reader = ExecutableInPackage("ocular_parameters", "ocular_ros").perform(context)
    command = [reader, str(os.getpid()), given.get("ros_namespace") or "/", *files]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        message = f"{argument}: {result.stderr.strip()}"
        if argument == "params_file":
            message += ". If params_file is meant for others, give ours as settings:="
        raise RuntimeError(message)
    found = json.loads(result.stdout)
    return found["parameters"], found["environment"]


def _world(given: dict[str, str]) -> str:
    """`map` may name the simulator's too, unless it is Nav2's, which is a YAML file."""
    shared = given.get("map", "")
    return given["sim_map"] or ("" if shared.endswith((".yaml", ".yml")) else shared)


def _through_guard(guard: dict[str, object]) -> dict[str, object]:
    """The topics on which another node commands the robot by way of a guard of these settings."""
    return {
        f"topics.{name}": guard.get(f"topics.{name}_in", f"{name}_in")
        for name in ("cmd_vel", "cmd_accel", "ackermann_cmd")
    }


def _isaac_sim(world: str, environment: dict[str, str]) -> ExecuteProcess:
    if not (python := shutil.which(os.environ.get("OCULAR_ISAAC_PYTHON", ""))):
        raise RuntimeError(
            "sim:=isaac needs OCULAR_ISAAC_PYTHON, the path of Isaac Sim's python.sh"
        )
    command = [python, str(SHARE / "isaac" / "icy_roads.py"), "--map", world]
    return ExecuteProcess(
        cmd=command, name="isaac_sim", additional_env=environment, output="screen"
    )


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
