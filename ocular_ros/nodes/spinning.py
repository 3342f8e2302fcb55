"""Starting rclpy, and spinning a node until a signal has stopped it safely."""

import gc
import itertools
import os
import re
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import rclpy
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from ocular_ros.errors import OcularError
from ocular_ros.nodes.dds import profile_environment
from ocular_ros.nodes.signals import launcher_has_gone, on_stop_signals
from ocular_ros.settings.ros_parameters import check_readable_by_ros

_STOP_CHECK_SECONDS = 0.5
_THREAD_SWITCH_SECONDS = 1e-4
"""By default a thread that loads a model would keep a command waiting for 5 ms at a time."""


class Stoppable:
    """What `spin` asks of a node. The defaults suit one that commands nothing."""

    def on_stop(self) -> bool:
        """Called between callbacks after a stop signal, until it returns True: safe to exit."""
        return True

    def on_exception(self, error: Exception) -> None:
        """Called when a callback has raised. Spinning goes on unless this raises too."""
        raise error


@contextmanager
def ros_context(arguments: Sequence[str] = ()) -> Iterator[None]:
    """Initialise rclpy without its signal handlers, which would end a node before it can brake."""
    os.environ.update(profile_environment())
    for option, value in itertools.pairwise(arguments):
        if option == "--params-file":
            check_readable_by_ros(Path(value))
        elif option in ("-p", "--param") and re.search(r":=\s*\[\s*\]\s*$", value):
            raise OcularError(f"{value}: ROS takes no empty list, so leave it out")
    try:
        rclpy.init(args=list(arguments), signal_handler_options=SignalHandlerOptions.NO)
    except Exception as error:  # rclpy's own exception types are private.
        raise OcularError(f"ROS cannot start: {error}") from error
    try:
        yield
    finally:
        rclpy.try_shutdown()


def create_steady_timer(node: Node, period: float, callback: Callable[[], object]) -> Any:
    """A timer (s) that keeps running under `use_sim_time`, even when /clock has stopped."""
    return node.create_timer(period, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))


def keep_freed_memory() -> None:
    """Stop glibc from handing each image's memory back to the kernel, and faulting it in again.

    It keeps twice the largest block that has been freed, if that was under 32 MB: see mallopt(3).
    """
    bytes(30 << 20)


def spin(node: Any) -> None:
    """Spin a `Stoppable` node until a signal, or the end of its launcher, has stopped it."""
    signals: list[int] = []
    on_stop_signals(signals.append)

    def watch_launcher() -> None:
        if not signals and launcher_has_gone():
            signals.append(signal.SIGHUP)

    # This also ends the executor's wait, during which Python handles no signal.
    create_steady_timer(node, _STOP_CHECK_SECONDS, watch_launcher)
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    # A full collection of everything that was imported would hold up a command for 100 ms.
    gc.freeze()
    keep_freed_memory()
    sys.setswitchinterval(_THREAD_SWITCH_SECONDS)
    try:
        while not (signals and node.on_stop()):
            try:
                executor.spin_once()
            except Exception as error:
                node.on_exception(error)
    finally:
        node.destroy_node()
