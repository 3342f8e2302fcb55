"""What the benchmarks of nodes share."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rclpy.executors import SingleThreadedExecutor

from benchmarks.common import ROBOT, fitted
from ocular_ros.api import save
from ocular_ros.nodes.scenario import isolate_from_robots
from ocular_ros.nodes.spinning import ros_context
from ocular_ros.settings.file import save_settings


@contextmanager
def isolated_context() -> Iterator[None]:
    """On loopback, in a random domain or, like the tests, in OCULAR_TEST_DOMAIN."""
    isolate_from_robots()
    os.environ["ROS_DOMAIN_ID"] = os.environ.get("OCULAR_TEST_DOMAIN", os.environ["ROS_DOMAIN_ID"])
    with ros_context():
        yield


def arguments_in(folder: Path) -> list[str]:
    """For the nodes of the usual robot, whose files are put in `folder`. The model comes last."""
    save(fitted(), model := folder / "model")
    save_settings(ROBOT.settings, settings := folder / "robot.yaml")
    return ["--params-file", str(settings), "--log-level", "error", "-p", f"model:={model}"]


def await_next(executor: SingleThreadedExecutor, messages: list, seconds: float) -> bool:
    """Spin until `messages` has grown, for at most `seconds`; whether it has."""
    known, deadline = len(messages), time.perf_counter() + seconds
    while True:
        executor.spin_once(timeout_sec=max(deadline - time.perf_counter(), 0))
        if len(messages) > known or time.perf_counter() >= deadline:
            return len(messages) > known
