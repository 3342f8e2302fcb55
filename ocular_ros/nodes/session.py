"""Starting ROS, and the loop that every node runs."""

import ctypes
import gc
import importlib
import itertools
import os
import signal
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.signals import SignalHandlerOptions

from ocular_ros.errors import OcularError
from ocular_ros.messages.interface import Topic
from ocular_ros.nodes.dds import profile_environment
from ocular_ros.settings.file import rewrite_for_ros

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_HOUSEKEEPING_SECONDS = 0.1
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


class Runnable(Protocol):
    """What `run_until_stopped` needs of a node."""

    def work(self, timeout: float) -> None:
        """Wait up to `timeout` seconds for something to do, and do it."""

    def keep_house(self) -> None:
        """Do what is due by the steady clock; called ten times a second."""

    def wind_down(self) -> None:
        """Leave the robot safe."""

    def destroy_node(self) -> object:
        """From rclpy."""


@contextmanager
def ros_session(arguments: Sequence[str] = ()) -> Iterator[None]:
    """Initialise rclpy without its signal handlers, which would end a node before it can brake."""
    os.environ.update(profile_environment())
    arguments = list(arguments)
    with TemporaryDirectory() as folder:
        for at in range(1, len(arguments)):
            if arguments[at - 1] == "--params-file":
                rewrite_for_ros(Path(arguments[at]), copy := Path(folder, f"{at}.yaml"))
                arguments[at] = str(copy)
        try:
            rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
        except Exception as error:  # rclpy's own exception types are private.
            raise OcularError(f"ROS cannot start: {error}") from error
    try:
        yield
    finally:
        rclpy.try_shutdown()


def run_until_stopped(node: Runnable) -> None:
    """Run `node` on this thread until SIGINT or SIGTERM.

    Data never passes through rclpy's executor, which costs more for each message than all our
    work on it. The executor serves parameters and lifecycle requests only.
    """
    stops: list[int] = []
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda number, _: stops.append(number))
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    # A full collection of everything that was imported would hold up a command for 100 ms.
    gc.freeze()
    _keep_freed_memory()
    due, rounds = 0.0, itertools.count()
    try:
        while not stops:
            if (now := time.monotonic()) >= due:
                due = now + _HOUSEKEEPING_SECONDS
                # Once a second anyway, for /clock; twice, since that may take the first turn.
                for _ in range(2 * (next(rounds) % 10 == 0 or _has_requests(node))):
                    executor.spin_once(timeout_sec=0)
                node.keep_house()
            node.work(max(due - time.monotonic(), 0))
    finally:
        node.wind_down()
        node.destroy_node()


def _has_requests(node: Any) -> bool:
    services = list(node.services)
    wait_set = rclpy_implementation.WaitSet(0, 0, 0, 0, len(services), 0, node.context.handle)
    for service in services:
        wait_set.add_service(service.handle)
    wait_set.wait(0)
    return bool(wait_set.get_ready_entities("service"))


def _keep_freed_memory() -> None:
    """By default glibc returns each image's buffer to the kernel, and faults the next one in."""
    if tune := getattr(ctypes.CDLL(None), "mallopt", None):
        tune(_M_MMAP_THRESHOLD, 32 << 20)
        tune(_M_TRIM_THRESHOLD, 128 << 20)


def advertise(node: Any, topics: Mapping[str, Topic]) -> dict[str, Any]:
    """A publisher for each of `topics`."""
    return {
        name: node.create_publisher(message_class(typename), name, LATCHED if latched else 10)
        for name, (typename, _, latched) in topics.items()
    }


def message_class(typename: str) -> Any:
    """The rclpy class of a message type, or None where its package is not installed."""
    package, kind, name = typename.split("/")
    try:
        return getattr(importlib.import_module(f"{package}.{kind}"), name)
    except (ImportError, AttributeError):
        return None
