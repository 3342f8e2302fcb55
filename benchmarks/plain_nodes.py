"""Baseline rclpy nodes: `python -m benchmarks.plain_nodes echo|relay|bare|plain MODEL.pkl`."""

import contextlib
import json
import pickle
import sys
from pathlib import Path

import numpy as np
import rclpy
from geometry_msgs.msg import Accel
from nav_msgs.msg import Odometry
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import String

from benchmarks.common import ROBOT
from benchmarks.plain import PlainPipeline
from ocular_ros.research.sim.world import CLASSES


class Echo(Node):
    """Answers each command with an empty Odometry."""

    def __init__(self) -> None:
        super().__init__("baseline")
        self.answers = self.create_publisher(Odometry, "/ocular/next_state", 10)
        self.create_subscription(Accel, "cmd_accel", self.on_command, 10)

    def on_command(self, _: Accel) -> None:
        """Reply."""
        self.answers.publish(Odometry())


class Relay(Node):
    """Passes each command on."""

    def __init__(self) -> None:
        super().__init__("baseline")
        commands = self.create_publisher(Accel, "cmd_accel", 10)
        self.create_subscription(Accel, "cmd_accel_in", lambda each: commands.publish(each), 10)


class Bare(Echo):
    """An echo that also receives every input, and only keeps the latest of each."""

    def __init__(self) -> None:
        super().__init__()
        self._latest: dict[str, object] = {}
        for topic, kind in (
            ("odom", Odometry),
            ("depth", Image),
            ("semantic_labels", String),
            ("camera_info", CameraInfo),
        ):
            self.create_subscription(
                kind, topic, lambda message, topic=topic: self._latest.update({topic: message}), 10
            )
        self.create_subscription(Image, "semantic_segmentation", self.on_mask, 10)

    def on_mask(self, mask: Image) -> None:
        """Drop it."""


class Plain(Bare):
    """The NumPy pipeline behind ordinary subscriptions."""

    def __init__(self, model_file: str) -> None:
        super().__init__()
        model = pickle.loads(Path(model_file).read_bytes())
        self._pipeline = PlainPipeline(model, ROBOT.rig._replace(width=1280, height=720))

    def on_mask(self, mask: Image) -> None:
        """Project it with the latest depth."""
        if len(self._latest) == 4:
            code_of_id = np.zeros(8, np.uint8)
            for value, entry in json.loads(self._latest["semantic_labels"].data).items():
                if entry.get("class") in CLASSES:
                    code_of_id[int(value)] = CLASSES.index(entry["class"]) + 1
            depth, pose = (
                np.frombuffer(self._latest["depth"].data, "f4"),
                self._state()[0],
            )
            self._pipeline.project(depth, np.frombuffer(mask.data, "i4"), code_of_id, pose)

    def _state(self) -> tuple[tuple, tuple]:
        pose, twist = self._latest["odom"].pose.pose, self._latest["odom"].twist.twist
        yaw = 2 * np.arctan2(pose.orientation.z, pose.orientation.w)
        return (pose.position.x, pose.position.y, yaw), (
            twist.linear.x,
            twist.linear.y,
            twist.angular.z,
        )

    def on_command(self, command: Accel) -> None:
        """Publish the predicted velocity."""
        if "odom" in self._latest:
            answer = Odometry()
            mean, covariance = self._pipeline.predict(
                *self._state(), np.array([command.linear.x, command.linear.y])
            )
            answer.twist.twist.linear.x, answer.twist.covariance[0] = mean[2], covariance[2, 2]
            self.answers.publish(answer)


if __name__ == "__main__":
    rclpy.init()
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        nodes = {"echo": Echo, "relay": Relay, "bare": Bare, "plain": Plain}
        rclpy.spin(nodes[sys.argv[1]](*sys.argv[2:]))
