"""Entry points of the nodes. They import little at first, so that Ctrl-C is always quiet."""

import importlib
import os
import signal
import sys

from ocular_ros.errors import OcularError


def calibrator() -> int:
    """Run `ocular_calibrator`."""
    return _run("calibrator", "CalibratorNode")


def planner() -> int:
    """Run `ocular_planner`."""
    return _run("planner", "PlannerNode")


def simulator() -> int:
    """Run `ocular_simulator`."""
    return _run("simulator", "SimulatorNode")


def _run(module: str, node_class: str) -> int:
    # Until it runs, a node has commanded nothing and has nothing to wind down.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: os._exit(0))
    # The matrices are tiny, and idle BLAS threads spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        require_ros()
        from ocular_ros.nodes.session import ros_session, run_until_stopped

        with ros_session(sys.argv):
            run_until_stopped(
                getattr(importlib.import_module(f"{__package__}.{module}"), node_class)()
            )
    except OcularError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


def require_ros() -> None:
    """Raise an OcularError unless rclpy can be imported."""
    try:
        importlib.import_module("rclpy")
    except ImportError as error:
        raise OcularError(
            f'this needs ROS 2 ({error}): source a distribution, or pip install "ocular_ros[ros]"'
        ) from error
