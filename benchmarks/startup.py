"""Launch to first Gaussian, idle CPU, resident memory and `ocular --help`."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import rclpy
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2

from benchmarks.common import ROOT, side_by_side
from benchmarks.ros import isolated_context
from ocular_ros.nodes.scenario import node_command, running_nodes

_ARGUMENTS = ["--params-file", str(ROOT / "config/simulator.yaml"), "--log-level", "error"]
_ARGUMENTS += ["-p", f"model:={ROOT / 'models/icy_roads'}"]


def run() -> None:
    """Each start is of a fresh copy of the package, so that the first is cold."""
    with isolated_context():
        with running_nodes(_ARGUMENTS, ["simulator"]):
            for install in ("writable", "read-only"):
                with TemporaryDirectory() as folder:
                    environment = _install(Path(folder), install)
                    cold, warm = (_first_gaussian(Path(folder), environment) for _ in range(2))
                print(
                    f"  first Gaussian, {install} install: {cold:.1f} s cold, {warm:.1f} s with "
                    "Numba's cache"
                )
        with running_nodes(_ARGUMENTS, ["calibrator"]) as processes:
            time.sleep(8)
            process = psutil.Process(processes["calibrator"].pid)
            print(
                f"  idle: {process.cpu_percent(10):.1f}% of a core, "
                f"{process.memory_info().rss / 1e6:.0f} MB resident"
            )
    (seconds,) = side_by_side(
        lambda: subprocess.run(
            [sys.executable, "-m", "ocular_ros", "--help"], capture_output=True, check=True
        )
    )
    print(f"  ocular --help: {seconds:.2f} s")


def _install(folder: Path, install: str) -> dict[str, str]:
    for part in ("ocular_ros", "config", "models"):
        shutil.copytree(ROOT / part, folder / part, ignore=shutil.ignore_patterns("__pycache__"))
    if install == "read-only":  # A file in the cache folder's place stops even root.
        for package in folder.rglob("__init__.py"):
            package.with_name("__pycache__").touch()
    return {**os.environ, "PYTHONPATH": str(folder), "XDG_CACHE_HOME": str(folder / "cache")}


def _first_gaussian(folder: Path, environment: dict[str, str]) -> float:
    node, answers = Node("stopwatch"), []
    node.create_subscription(PointCloud2, "/ocular/gaussians", answers.append, 1)
    start = time.perf_counter()
    with subprocess.Popen(
        node_command("calibrator", _ARGUMENTS), cwd=folder, env=environment
    ) as process:
        while not answers:
            rclpy.spin_once(node, timeout_sec=0.1)
            assert process.poll() is None
        seconds = time.perf_counter() - start
        process.send_signal(signal.SIGINT)
    node.destroy_node()
    return seconds
