"""The simulator, calibrator and planner as three processes, watched from a fourth."""

import os
import random
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from ocular_ros.errors import OcularError
from ocular_ros.messages import cdr
from ocular_ros.messages.gaussians import table_from
from ocular_ros.messages.motion import odometry_from
from ocular_ros.nodes.signals import launcher_environment
from ocular_ros.nodes.spinning import ros_context
from ocular_ros.nodes.subscriptions import Input, Received, Subscriptions
from ocular_ros.research.sim.observed import ObservedRun

_EXIT_SECONDS = 25


def isolate_from_robots() -> None:
    """Keep this process and its children on loopback, in a domain that is not the user's."""
    domains = set(range(20, 100)) - {int(os.environ.get("ROS_DOMAIN_ID") or 0)}
    os.environ["ROS_DOMAIN_ID"] = str(random.SystemRandom().choice(sorted(domains)))
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER"):
        os.environ.pop(name, None)


def node_command(name: str, arguments: Sequence[str] = ()) -> list[str]:
    """The command line of a node, which works in every kind of install."""
    return [sys.executable, "-m", "ocular_ros.nodes", name, "--ros-args", *arguments]


def _start(name: str, arguments: Sequence[str]) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(node_command(name, arguments), env=os.environ | launcher_environment())


@contextmanager
def running_nodes(
    arguments: Sequence[str], names: Sequence[str]
) -> Iterator[dict[str, "subprocess.Popen[bytes]"]]:
    """Start nodes, and stop them with SIGINT, last first, so that the planner can still brake."""
    processes = {}
    try:
        for name in names:
            processes[name] = _start(name, arguments)
        yield processes
    finally:
        for process in reversed(processes.values()):
            process.send_signal(signal.SIGINT)
            try:
                process.wait(_EXIT_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


def watch(
    run: ObservedRun,
    seconds: float,
    has_failed: Callable[[], object] = lambda: None,
    when_listening: Callable[[], object] | None = None,
) -> None:
    """Follow the topics until the referee has an outcome; call back once both have been heard.

    Raises:
        OcularError: `has_failed` gave a reason, or `seconds` have passed.
    """

    def observe(messages: list[Received]) -> None:
        for name, typename, raw in messages:
            message = cdr.decode(raw, typename)
            if name == "odom":
                run.add_odometry(odometry_from(message))
            else:
                run.add_gaussian(cdr.stamp_of(message), table_from(message))

    with ros_context():
        node, executor = Node("ocular_observer"), SingleThreadedExecutor()
        executor.add_node(node)
        inputs = {
            "gaussians": Input("ocular/gaussians", (cdr.POINT_CLOUD,), depth=100),
            "odom": Input("odom", (cdr.ODOMETRY,), depth=100),
        }
        Subscriptions(node, inputs, observe)
        deadline = time.monotonic() + seconds
        while not run.referee.outcome:
            if reason := has_failed() or (
                time.monotonic() > deadline and f"{seconds:.0f} s have passed"
            ):
                raise OcularError(f"the run did not finish: {reason}")
            executor.spin_once()
            if when_listening and all(each.received for each in inputs.values()):
                when_listening()
                when_listening = None
        node.destroy_node()


def run_scenario(
    run: ObservedRun, arguments: Sequence[str], seconds: float = 300
) -> dict[str, int]:
    """Start the three nodes with ROS `arguments`, watch to the end, and return their exit codes."""
    with running_nodes(arguments, ("simulator", "calibrator")) as processes:

        def exited() -> str:
            names = (name for name, each in processes.items() if each.poll() is not None)
            return ", ".join(f"the {name} has exited" for name in names)

        def start_planner() -> None:
            """Only now, or the robot could set off before anyone is counting."""
            processes["planner"] = _start("planner", arguments)

        watch(run, seconds, exited, start_planner)
    return {name: process.returncode for name, process in processes.items()}
