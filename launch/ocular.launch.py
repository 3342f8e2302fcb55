"""Starts the calibrator and, only when asked, a simulator, the planner and RViz."""

import os
from pathlib import Path

from launch import LaunchContext, LaunchDescription
from launch.action import Action
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    OpaqueFunction,
    SetEnvironmentVariable,
    Shutdown,
)
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from ocular_ros.installed import share_folder
from ocular_ros.nodes.dds import profile_environment

SHARE = share_folder()
SWITCH = ["true", "false", "True", "False"]
ARGUMENTS = {
    "sim": ("false", "true: the embedded simulator; isaac: Isaac Sim", [*SWITCH, "isaac"]),
    "planner": ("false", "Start the planner, which commands the robot", SWITCH),
    "rviz": ("false", "Start RViz", SWITCH),
    "model": ("", "Model folder; if empty, the one in params_file or the shipped one", None),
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
    given = context.launch_configurations
    sim, settings = given["sim"].lower(), Path(given["params_file"]).expanduser()
    # launch_ros would only warn, and the nodes would run on defaults.
    if not settings.is_file():
        raise FileNotFoundError(f"params_file {settings} does not exist")
    parameters: list[object] = [str(settings)]
    if sim != "false":
        parameters.insert(0, str(SHARE / "config" / "simulator.yaml"))
    overrides = {"use_sim_time": True} if sim != "false" else {}
    if given["model"]:
        overrides["model"] = ParameterValue(given["model"], value_type=str)

    def node(name: str, executable: str, extra: dict[str, object], **options: object) -> Node:
        # Overrides go under the node's own name, since that section wins over '/**'.
        values = [*parameters, *([extra] if extra else [])]
        return Node(
            package="ocular_ros",
            executable=executable,
            name=name,
            namespace="",
            parameters=values,
            output="screen",
            **options,
        )

    actions: list[Action] = [
        SetEnvironmentVariable(*pair) for pair in profile_environment().items()
    ]
    actions.append(node("ocular", "ocular_calibrator", overrides))
    if given["planner"].lower() == "true":
        # It needs time to brake to rest after Ctrl-C.
        actions.append(node("ocular_planner", "ocular_planner", overrides, sigterm_timeout="20"))
    if sim == "true":
        actions.append(
            node("ocular_simulator", "ocular_simulator", {"simulator.map": given["map"]})
        )
    if sim == "isaac":
        if not (python := os.environ.get("OCULAR_ISAAC_PYTHON")):
            raise RuntimeError(
                "sim:=isaac needs OCULAR_ISAAC_PYTHON, the path of Isaac Sim's python.sh"
            )
        command = [python, str(SHARE / "isaac" / "icy_roads.py"), "--map", given["map"]]
        actions.append(
            ExecuteProcess(cmd=command, name="isaac_sim", output="screen", on_exit=Shutdown())
        )
    if given["rviz"].lower() == "true":
        config = str(SHARE / "config" / "ocular.rviz")
        actions.append(
            Node(
                package="rviz2",
                executable="rviz2",
                arguments=["-d", config],
                parameters=[{"use_sim_time": sim != "false"}],
            )
        )
    return actions
