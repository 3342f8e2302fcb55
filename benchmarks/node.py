"""The calibrator's process: CPU against a plain rclpy node, and delay against an echo."""

import pickle
import signal
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import psutil
from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from benchmarks.common import ROOT, compare, drive, fitted, messages_of, with_camera
from benchmarks.ros import arguments_in, await_next, isolated_context
from ocular_ros.messages import cdr
from ocular_ros.nodes.endpoints import message_class
from ocular_ros.nodes.scenario import node_command
from ocular_ros.readings import SECOND

_FRAMES, _LEARNING_FRAMES, _WARM_SECONDS = 170, 400, 2
_CPU_ROUNDS = 3
_BASELINE = [sys.executable, "-m", "benchmarks.plain_nodes"]

Script = list[tuple[int, str, str, bytes]]
"""Each message's time (ns), topic, type and bytes."""


class Measured(NamedTuple):
    """One node over one playback."""

    cpu: float
    """Seconds, of all its threads, for each second of the script."""
    resident: int
    delays: np.ndarray
    speeds: np.ndarray
    """That it predicted."""
    diagnostics: dict[str, str]


def run() -> None:
    """Frames come at 10 Hz and odometry at 50 Hz."""
    with TemporaryDirectory() as folder, isolated_context():
        calibrator, plain = commands_in(Path(folder))
        large = script_of(1280, 720)
        compare_cpu(calibrator, plain, large)
        for size, script in (("160x120", script_of(160, 120)), ("1280x720", large)):
            ours = play(calibrator, busy := with_more_commands(script)).delays
            for baseline in ("echo", "bare"):
                theirs = play([*_BASELINE, baseline], busy).delays
                compare_delays(f"{size}, against {baseline}", ours, theirs, 1 / 1.5)
        busy = with_more_commands(script_of(160, 120, _LEARNING_FRAMES))
        # It starts from no model, so that the worker hardly rests and models are swapped often.
        learning, fixed = (play(each, busy) for each in (calibrator[:-2], calibrator))
        assert int(learning.diagnostics["models taken"]) >= 3
        compare_delays("learning, against not", learning.delays, fixed.delays, 1 / 2)


def commands_in(folder: Path) -> tuple[list[str], list[str]]:
    """The command lines of our node and the plain one, whose files are put in `folder`."""
    (folder / "model.pkl").write_bytes(pickle.dumps(fitted()))
    calibrator = node_command("calibrator", arguments_in(folder))
    return calibrator, [*_BASELINE, "plain", str(folder / "model.pkl")]


def compare_cpu(calibrator: list[str], plain: list[str], script: Script) -> None:
    """With a command for each frame; and then ours alone, three times as fast."""
    nodes = calibrator, plain, [*_BASELINE, "bare"]
    rounds = [[play(each, script) for each in nodes] for _ in range(_CPU_ROUNDS)]
    (ours, theirs, _), cpu = rounds[0], np.median([[m.cpu for m in row] for row in rounds], axis=0)
    # Only roughly: rclpy may hand the plain node a command before the odometry that preceded it.
    assert np.corrcoef(ours.speeds, theirs.speeds)[0, 1] > 0.98
    compare("CPU for each 1280x720 frame", cpu[0] / 10, cpu[1] / 10, 1)
    compare("the same, against a node that only receives", cpu[0] / 10, cpu[2] / 10)
    print(f"  resident: {ours.resident / 1e6:.0f} MB")
    inputs = play(calibrator, script, rate=3).diagnostics
    drops = {name: count for name, count in inputs.items() if name.startswith("dropped")}
    print(f"  at 30 Hz: {inputs['frames mapped']} of {_FRAMES} frames mapped; drops: {drops}")


def compare_delays(name: str, ours: np.ndarray, theirs: np.ndarray, target: float) -> None:
    """Their medians, and their 99th percentiles, which the `target` is for."""
    for share, wanted in ((50, None), (99, target)):
        delays = (np.percentile(each, share) for each in (ours, theirs))
        compare(f"command to Gaussian, p{share}, {name}", *delays, wanted)


def with_more_commands(script: Script) -> Script:
    """Seven commands for each frame, at random moments, so that some have to wait for it."""
    rng, others = np.random.default_rng(0), [each for each in script if each[1] != "cmd_vel"]
    commands = [
        (stamp + int((number + rng.uniform(0, 0.8)) * SECOND / 70), topic, *rest)
        for stamp, topic, *rest in script
        for number in range(7 * (topic == "cmd_vel"))
    ]
    return sorted(others + commands, key=lambda entry: entry[0])


def script_of(width: int, height: int, frames: int = _FRAMES) -> Script:
    """A drive with a camera of that size."""
    messages = messages_of(drive(with_camera(width, height), frames))
    return [(stamp, topic, each.__msgtype__, cdr.encode(each)) for topic, stamp, each in messages]


def play(command: list[str], script: Script, rate: float = 1) -> Measured:
    """Start a node, and publish the script to it."""
    node, process = Node("player"), psutil.Popen(command, cwd=ROOT)
    publishers = {
        topic: node.create_publisher(message_class(typename), topic, 10)
        for topic, typename in {entry[1:3] for entry in script}
    }
    executor, answers, reports = SingleThreadedExecutor(), [], []
    executor.add_node(node)
    node.create_subscription(Odometry, "/ocular/next_state", answers.append, 10, raw=True)
    try:
        while not publishers["cmd_vel"].get_subscription_count():
            assert process.poll() is None
            time.sleep(0.1)
        time.sleep(1)
        began, cpu_before, delays, speeds = time.perf_counter(), None, [], []
        for stamp, topic, _, raw in script:
            time.sleep(max(began + stamp / SECOND / rate - time.perf_counter(), 0))
            if cpu_before is None and stamp >= _WARM_SECONDS * SECOND:
                cpu_before = sum(process.cpu_times()[:2])
            while topic == "cmd_vel" and await_next(executor, answers, 0):
                pass
            sent = time.perf_counter()
            publishers[topic].publish(raw)
            if topic == "cmd_vel" and await_next(executor, answers, 0.3) and cpu_before:
                delays.append(time.perf_counter() - sent)
                speeds.append(cdr.decode(answers[-1], cdr.ODOMETRY).twist.twist.linear.x)
        cpu = (sum(process.cpu_times()[:2]) - cpu_before) / (stamp / SECOND - _WARM_SECONDS)
        resident = process.memory_info().rss
        if node.count_publishers("/diagnostics"):
            node.create_subscription(DiagnosticArray, "/diagnostics", reports.append, 1)
            await_next(executor, reports, 2.5)
    finally:
        process.send_signal(signal.SIGINT)
        process.wait(20)
        executor.shutdown()
        node.destroy_node()
    parts = (part for report in reports for part in report.status)
    said = {pair.key: pair.value for part in parts for pair in part.values}
    return Measured(cpu, resident, np.array(delays), np.array(speeds), said)
