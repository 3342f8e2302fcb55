"""Entry points of the nodes. They import little at first, so that Ctrl-C is always quiet."""

import importlib
import os
import sys

from ocular_ros.errors import InstallError, OcularError
from ocular_ros.nodes.signals import on_stop_signals


def calibrator() -> int:
    """Run `ocular_calibrator`."""
    return _run("calibrator", "CalibratorNode")


def planner() -> int:
    """Run `ocular_planner`."""
    return _run("planner", "PlannerNode")


def guard() -> int:
    """Run `ocular_guard`."""
    return _run("guard", "GuardNode")


def simulator() -> int:
    """Run `ocular_simulator`."""
    return _run("simulator", "SimulatorNode")


def _run(module: str, node_class: str) -> int:
    # Until it spins, a node has commanded nothing and can simply exit.
    on_stop_signals(lambda _: os._exit(0))
    # The matrices are tiny, and idle BLAS threads spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        require_ros()
        from ocular_ros.nodes.spinning import ros_context, spin

        with ros_context(sys.argv):
            spin(getattr(importlib.import_module(f"{__package__}.{module}"), node_class)())
    except OcularError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


def require_ros() -> None:
    """Raise an OcularError unless rclpy can be imported."""
    try:
        importlib.import_module("rclpy")
    except ImportError as error:
        raise InstallError(
            f'this needs ROS 2 ({error}): source a distribution, or pip install "ocular_ros[ros]"'
        ) from error
