"""`ocular calibrate` on one core, against reading the same bags and training a small network."""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.common import (
    CALIBRATION_MAPS,
    ROBOT,
    ROOT,
    compare,
    drive,
    messages_of,
    verdict,
    with_camera,
)
from ocular_ros.bags.writer import write_bag
from ocular_ros.settings.file import save_settings

_BAGS, _STEPS, _COPIES = 6, 1500, 10


def run() -> None:
    """Fifteen minutes of driving at 96x72, and then the same ten times over."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        save_settings(ROBOT.settings, settings := folder / "robot.yaml")
        bags = [folder / f"run_{number}" for number in range(_BAGS)]
        for number, bag in enumerate(bags):
            steps = drive(with_camera(96, 72), _STEPS, CALIBRATION_MAPS[number % 2], number)
            write_bag(bag, messages_of(steps))
        seconds, memory = calibrate(bags, settings, folder)
        baseline, _ = on_one_core("-m", "benchmarks.plain_training", *bags)
        compare("15 minutes of bags", seconds, baseline, 1)
        longer, larger = calibrate([repeated(bag, folder) for bag in bags], settings, folder)
    for name, ratio, target in (("time", longer / seconds, 3), ("memory", larger / memory, 2)):
        met = verdict(ratio <= target)
        print(f"  {_COPIES} times the data: {ratio:.1f} times the {name}; target {target}: {met}")
    print(f"  that is {longer:.0f} s and {larger / 1e6:.0f} MB, from {memory / 1e6:.0f} MB")


def repeated(bag: Path, folder: Path) -> Path:
    """A bag in `folder`, whose every part is the one file of `bag`."""
    (longer := folder / f"{bag.name}_longer").mkdir()
    (file,) = bag.glob("*.mcap")
    for copy in range(_COPIES):
        (longer / f"part_{copy}.mcap").symlink_to(file)
    return longer


def calibrate(bags: list[Path], settings: Path, folder: Path) -> tuple[float, int]:
    """As `on_one_core`; the model is put in `folder`."""
    options = "--config", settings, "--out", folder / "model", "--force"
    return on_one_core("-m", "ocular_ros", "calibrate", *bags, *options)


def on_one_core(*arguments: object) -> tuple[float, int]:
    """The seconds and the peak resident bytes of a Python process."""
    start, peak = time.perf_counter(), 0
    with psutil.Popen([sys.executable, *arguments], cwd=ROOT, stdout=subprocess.DEVNULL) as process:
        process.cpu_affinity(process.cpu_affinity()[-1:])
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.05)
    assert process.returncode == 0
    return time.perf_counter() - start, peak
