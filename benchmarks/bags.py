"""Bag to transitions, against reading the same messages with rosbags and doing nothing."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from rosbags.highlevel import AnyReader

from benchmarks.common import ROBOT, compare, drive, side_by_side
from ocular_ros.bags.extract import extract
from ocular_ros.bags.writer import write_bag
from ocular_ros.messages.motion import build_command, build_odometry
from ocular_ros.readings import SECOND
from ocular_ros.research.sim.bridge import step_messages

_STEPS = 300


def robot_messages(width: int, height: int, steps: int) -> Iterator[tuple[str, int, object]]:
    """Isaac Sim's images and commands at 10 Hz, with odometry at 50 Hz: topic, time, message."""
    for simulator, action in drive(width, height, steps):
        messages = step_messages(simulator) | {
            "cmd_accel": build_command(action, ROBOT.physics.model)
        }
        for order, (topic, message) in enumerate(messages.items()):
            if not topic.startswith("/"):
                yield topic, simulator.stamp + order, message
        odometry = simulator.odometry.planar(
            0, simulator.world.to_odom(*simulator.pose), simulator.twist
        )
        for between in range(1, 5):
            stamp = simulator.stamp + between * SECOND // 50
            yield "odom", stamp, build_odometry(odometry._replace(stamp=stamp), "odom", "base_link")


def run() -> None:
    """Each storage format; the times are for one frame."""
    for width, height, storage, compress in (
        (160, 120, "mcap", False),
        (640, 480, "mcap", False),
        (640, 480, "mcap", True),
        (640, 480, "sqlite3", False),
    ):
        with TemporaryDirectory() as folder:
            write_bag(
                bag := Path(folder, "bag"), robot_messages(width, height, _STEPS), storage, compress
            )
            assert len(extract(bag, ROBOT.settings).transitions) >= _STEPS - 3
            ours, baseline = side_by_side(
                lambda bag=bag: extract(bag, ROBOT.settings), lambda bag=bag: _read(bag), rounds=5
            )
        name = f"{width}x{height} {storage}{', zstd' * compress}"
        compare(name, ours / _STEPS, baseline / _STEPS, 1 / 1.5 if width == 640 else None)


def _read(bag: Path) -> None:
    with AnyReader([bag]) as reader:
        for connection, _, raw in reader.messages():
            reader.deserialize(raw, connection.msgtype)
