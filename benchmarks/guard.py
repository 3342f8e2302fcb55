"""The delay that the guard adds to a command over DDS, against an rclpy relay."""

import cmath
import math
import signal
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from geometry_msgs.msg import Twist, Vector3
from nav_msgs.msg import Odometry
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from benchmarks.common import ROBOT, ROOT, compare, verdict
from benchmarks.ros import arguments_in, await_next, isolated_context
from ocular_ros.messages.motion import odometry_from
from ocular_ros.nodes.scenario import node_command, running_nodes

_WARM_COMMANDS = 20
_SPEED = 1.5
_ENDS = (22, 2)
"""Along the road, in metres from the start. There is ice between them."""
_SIMULATOR = ["-p", f"simulator.delay:={ROBOT.physics.delay}", "-p", "simulator.slip:=true"]
_TARGET_SECONDS = 0.005


def run(commands: int = 1000) -> None:
    """Commands at about 20 Hz, at random moments, drive the simulated robot to and fro."""
    relay = [sys.executable, "-m", "benchmarks.plain_nodes", "relay"]
    with TemporaryDirectory() as folder, isolated_context():
        arguments = [*arguments_in(Path(folder)), *_SIMULATOR]
        (ours, speed, resident), (plain, *_) = (
            _drive(each, arguments, commands) for each in (node_command("guard", arguments), relay)
        )
    for share in (50, 99):
        delays = (np.percentile(each, share) for each in (ours, plain))
        compare(f"command in to command out, p{share} of {commands}", *delays)
    met = verdict(np.percentile(ours, 99) <= _TARGET_SECONDS)
    print(f"  at a mean {speed:.1f} m/s; target p99 of {1e3 * _TARGET_SECONDS:g} ms: {met}")
    print(f"  resident: {resident / 1e6:.0f} MB")


def _drive(command: list[str], arguments: list[str], count: int) -> tuple[list[float], float, int]:
    """The delays (s) through the node of `command`, the mean speed (m/s) and its resident bytes."""
    node, executor, rng = Node("driver"), SingleThreadedExecutor(), np.random.default_rng(0)
    executor.add_node(node)
    odometry, answers, delays, speeds, leg = [], [], [], [], 0
    node.create_subscription(Odometry, "odom", odometry.append, 1)
    node.create_subscription(Twist, "cmd_vel", answers.append, 10, raw=True)
    wishes = node.create_publisher(Twist, "cmd_vel_in", 10)
    with running_nodes(arguments, ("simulator", "calibrator")):
        process = psutil.Popen(command, cwd=ROOT)
        try:
            while not (odometry and wishes.get_subscription_count()):
                assert process.poll() is None
                executor.spin_once(timeout_sec=0.1)
            for _ in range(_WARM_COMMANDS + count):
                await_next(executor, [], rng.uniform(0.02, 0.08))
                reading = odometry_from(odometry[-1])
                (x, y, yaw), velocity = reading.planar_pose, complex(*reading.twist[:2])
                leg += abs(_ENDS[leg % 2] - x) < 1
                turn = cmath.phase(complex(_ENDS[leg % 2] - x, -2 * y) * cmath.rect(1, -yaw))
                ahead = _SPEED * max(math.cos(turn), 0.0)
                wish = Twist(linear=Vector3(x=ahead), angular=Vector3(z=min(max(turn, -1.0), 1.0)))
                sent = time.perf_counter()
                wishes.publish(wish)
                await_next(executor, answers, 1)
                delays.append(time.perf_counter() - sent)
                speeds.append(abs(velocity))
            resident = process.memory_info().rss
        finally:
            process.send_signal(signal.SIGINT)
            process.wait(20)
            executor.shutdown()
            node.destroy_node()
    return delays[_WARM_COMMANDS:], float(np.mean(speeds)), resident
