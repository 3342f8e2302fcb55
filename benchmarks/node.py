"""The node process at 1280x720: CPU against a plain rclpy node, and delay against an echo."""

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

from benchmarks.bags import robot_messages
from benchmarks.common import ROOT, compare, fitted
from ocular_ros.messages import cdr
from ocular_ros.model.folder import save
from ocular_ros.nodes.endpoints import message_class
from ocular_ros.nodes.scenario import isolate_from_robots, node_command
from ocular_ros.nodes.spinning import ros_context
from ocular_ros.readings import SECOND

_FRAMES = 150
_WARM_FRAMES = 20


class Measured(NamedTuple):
    """One node over one playback."""

    cpu_per_frame: float
    delays: np.ndarray
    last_answer: object
    inputs: dict[str, str]


def run() -> None:
    """Frames at 10 Hz and odometry at 50 Hz; then all of it three times as fast."""
    isolate_from_robots()
    script, busy = _script(1), _script(3)
    with TemporaryDirectory() as folder, ros_context():
        save(fitted("ocular-affine"), model := Path(folder, "model"))
        (pickled := Path(folder, "model.pkl")).write_bytes(pickle.dumps(fitted("ocular-affine")))
        arguments = [
            "--params-file",
            str(ROOT / "config/simulator.yaml"),
            "-p",
            f"model:={model}",
            "--log-level",
            "error",
        ]
        calibrator, baseline = (
            node_command("calibrator", arguments),
            [sys.executable, "-m", "benchmarks.plain_nodes"],
        )
        plain, ours = (
            _play([*baseline, "plain", str(pickled)], script, 1),
            _play(calibrator, script, 1),
        )
        bare, fast = _play([*baseline, "bare"], script, 1), _play(calibrator, script, 3)
        delays = [
            _play(each, busy, 1).delays
            for each in (calibrator, [*baseline, "echo"], [*baseline, "bare"])
        ]
    assert np.isclose(*(each.last_answer.twist.twist.linear.x for each in (ours, plain)))
    compare("CPU for each frame", ours.cpu_per_frame, plain.cpu_per_frame, 5)
    compare("the same, against only receiving", ours.cpu_per_frame, bare.cpu_per_frame)
    for share in (50, 99):
        late, echo, receiving = (np.percentile(each, share) for each in delays)
        compare(f"command to Gaussian, p{share} of {len(delays[0])}", late, echo, 1 / 1.5)
        compare("the same, against an echo that gets frames", late, receiving)
    drops = {name: count for name, count in fast.inputs.items() if name.startswith("dropped")}
    print(
        f"  at 30 Hz: {fast.inputs['frames mapped']} of {_FRAMES} frames mapped; drops: "
        f"{drops or 'none'}"
    )


def _script(commands: int) -> list[tuple[int, str, str, bytes]]:
    """That many commands a frame, at random moments, so that some meet a frame on its way in."""
    rng, script = np.random.default_rng(0), []
    for topic, stamp, message in robot_messages(1280, 720, _FRAMES):
        offsets = (
            (np.arange(commands) + rng.uniform(0, 0.9, commands)) / (10 * commands)
            if topic == "cmd_accel"
            else [0]
        )
        script += [
            (stamp + int(each * SECOND), topic, message.__msgtype__, cdr.encode(message))
            for each in offsets
        ]
    return sorted(script, key=lambda entry: entry[0])


def _play(command: list[str], script: list[tuple[int, str, str, bytes]], rate: float) -> Measured:
    node, process = Node("player"), psutil.Popen(command, cwd=ROOT)
    publishers = {
        topic: node.create_publisher(message_class(typename), topic, 10)
        for topic, typename in {entry[1:3] for entry in script}
    }
    executor, answers, reports = SingleThreadedExecutor(), [], []
    executor.add_node(node)
    node.create_subscription(Odometry, "/ocular/next_state", answers.append, 10, raw=True)
    try:
        while not publishers["cmd_accel"].get_subscription_count():
            time.sleep(0.1)
        time.sleep(1.5)
        began, cpu_before, delays = time.perf_counter(), None, []
        for stamp, topic, _, raw in script:
            time.sleep(max(began + stamp / SECOND / rate - time.perf_counter(), 0))
            if cpu_before is None and stamp >= _WARM_FRAMES * SECOND // 10:
                cpu_before = _cpu_seconds(process)
            if topic != "cmd_accel":
                publishers[topic].publish(raw)
                continue
            while await_next(executor, answers, 0):
                pass
            sent = time.perf_counter()
            publishers[topic].publish(raw)
            if await_next(executor, answers, 0.3) and cpu_before is not None:
                delays.append(time.perf_counter() - sent)
        cpu = (_cpu_seconds(process) - cpu_before) / (_FRAMES - _WARM_FRAMES)
        node.create_subscription(DiagnosticArray, "/diagnostics", reports.append, 1)
        await_next(executor, reports, 2.5)
    finally:
        process.send_signal(signal.SIGINT)
        process.wait(20)
        node.destroy_node()
    inputs = {pair.key: pair.value for report in reports for pair in report.status[0].values}
    return Measured(cpu, np.array(delays), cdr.decode(answers[-1], cdr.ODOMETRY), inputs)


def await_next(executor: SingleThreadedExecutor, messages: list, seconds: float) -> bool:
    """Spin until `messages` has grown, for at most `seconds`; whether it has."""
    known, deadline = len(messages), time.perf_counter() + seconds
    while True:
        executor.spin_once(timeout_sec=max(deadline - time.perf_counter(), 0))
        if len(messages) > known or time.perf_counter() >= deadline:
            return len(messages) > known


def _cpu_seconds(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])
