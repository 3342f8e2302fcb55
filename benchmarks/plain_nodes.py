"""Baseline rclpy nodes: `python -m benchmarks.plain_nodes echo|relay|bare|plain MODEL.pkl`."""

import gc
import json
import pickle
import sys
from pathlib import Path

import numpy as np
import rclpy
from geometry_msgs.msg import Twist
from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import String

from benchmarks.common import with_camera
from benchmarks.plain import PlainPipeline
from ocular_ros.api import odometry_from
from ocular_ros.nodes.spinning import keep_freed_memory
from ocular_ros.research.sim.world import CLASSES


class Echo(Node):
    """Answers each command with an empty Odometry."""

    def __init__(self) -> None:
        super().__init__("baseline")
        self.answers = self.create_publisher(Odometry, "/ocular/next_state", 10)
        self.create_subscription(Twist, "cmd_vel", self.on_command, 10)

    def on_command(self, _: Twist) -> None:
        """Reply."""
        self.answers.publish(Odometry())


class Relay(Node):
    """Passes each command on."""

    def __init__(self) -> None:
        super().__init__("baseline")
        commands = self.create_publisher(Twist, "cmd_vel", 10)
        self.create_subscription(Twist, "cmd_vel_in", lambda each: commands.publish(each), 10)


class Bare(Echo):
    """An echo that also receives every input, and only keeps the latest of each."""

    def __init__(self) -> None:
        super().__init__()
        self.latest: dict[str, object] = {}
        for topic, kind in (
            ("odom", Odometry),
            ("camera_info", CameraInfo),
            ("semantic_labels", String),
            ("depth", Image),
            ("semantic_segmentation", Image),
        ):
            self.create_subscription(kind, topic, self._callback_of(topic), 10)

    def on_input(self, topic: str, message: object) -> None:
        """Keep it."""
        self.latest[topic] = message

    def _callback_of(self, topic: str) -> object:
        return lambda message: self.on_input(topic, message)


class Plain(Bare):
    """The NumPy pipeline behind ordinary subscriptions."""

    def __init__(self, model_file: str) -> None:
        super().__init__()
        model = pickle.loads(Path(model_file).read_bytes())
        self._pipeline = PlainPipeline(model, with_camera(1280, 720).rig)
        self._odometry = None

    def on_input(self, topic: str, message: object) -> None:
        """Project each frame once all its parts are there."""
        latest = self.latest
        latest[topic] = message
        if topic == "odom":
            self._odometry = odometry_from(message)
            self._pipeline.history.add_odometry(self._odometry)
        parts = [latest.get(name) for name in ("odom", "depth", "semantic_segmentation")]
        if all(parts) and parts[0].header.stamp == parts[1].header.stamp == parts[2].header.stamp:
            code_of_id = np.zeros(8, np.uint8)
            for value, entry in json.loads(latest["semantic_labels"].data).items():
                if entry.get("class") in CLASSES:
                    code_of_id[int(value)] = CLASSES.index(entry["class"]) + 1
            depth, ids = np.frombuffer(parts[1].data, "f4"), np.frombuffer(parts[2].data, "i4")
            self._pipeline.project(depth, ids, code_of_id, self._odometry.planar_pose)
            del latest["depth"]

    def on_command(self, command: Twist) -> None:
        """Publish the predicted velocity."""
        answer = Odometry()
        if start := self._odometry:
            action, twist = np.array([command.linear.x, command.angular.z]), answer.twist
            mean, covariance = self._pipeline.predict(start.planar_pose, start.twist, action)
            twist.twist.linear.x, twist.twist.angular.z = mean[3:].tolist()
            twist.covariance[[0, 5, 30, 35]] = covariance[3:, 3:].ravel()
        self.answers.publish(answer)


if __name__ == "__main__":
    rclpy.init()
    nodes = {"echo": Echo, "relay": Relay, "bare": Bare, "plain": Plain}
    node = nodes[sys.argv[1]](*sys.argv[2:])
    gc.freeze()  # Both as ours do.
    keep_freed_memory()
    try:
        rclpy.spin(node)
    except BaseException:
        if rclpy.ok():  # Else it was Ctrl-C, which raises one of several errors.
            raise
