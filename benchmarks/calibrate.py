"""`ocular calibrate` on the nine rover bags of OCULAR_TEST_DATA, and on ten times as much."""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from ocular_ros.bags.reader import Bag
from ocular_ros.bags.writer import write_bag
from ocular_ros.messages import cdr
from support.cli import ROVER_SETTINGS

_COPIES = 10


def run() -> None:
    """Wall time, and the peak memory of the command and its workers together."""
    if "OCULAR_TEST_DATA" not in os.environ:
        print("  skipped: OCULAR_TEST_DATA is not set")
        return
    bags = sorted(Path(os.environ["OCULAR_TEST_DATA"]).glob("rover/yard_[abc]_?"))
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "rover.yaml").write_text(ROVER_SETTINGS)
        _calibrate("nine bags (target: under 60 s)", bags, folder)
        for bag in bags:
            write_bag(folder / bag.name, _repeated(bag))
        _calibrate(
            f"nine bags, each {_COPIES} times as long", [folder / bag.name for bag in bags], folder
        )


def _repeated(path: Path) -> object:
    with Bag(path) as bag:
        for copy in range(_COPIES):
            for topic, typename, log_time, raw in bag.messages(bag.topics):
                yield topic, log_time + copy * 10**12, cdr.decode(raw, typename)


def _calibrate(name: str, bags: list[Path], folder: Path) -> None:
    options = ["--config", folder / "rover.yaml", "--out", folder / "model", "--force"]
    start, peak = time.perf_counter(), 0
    with psutil.Popen(
        [sys.executable, "-m", "ocular_ros", "calibrate", *bags, *options],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as process:
        while process.poll() is None:
            family = psutil.process_iter(["ppid", "memory_info"])
            peak = max(
                peak,
                sum(
                    each.info["memory_info"].rss
                    for each in family
                    if process.pid in (each.pid, each.info["ppid"])
                ),
            )
            time.sleep(0.2)
    assert process.returncode == 0
    print(f"  {name}: {time.perf_counter() - start:.1f} s, {peak / 1e6:.0f} MB")
