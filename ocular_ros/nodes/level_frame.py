"""Tells TF of the level frame that the outputs are in, where the odometry's own is tilted."""

from typing import Any

from rclpy.node import Node

from ocular_ros.messages import cdr
from ocular_ros.messages.base_odometry import BaseOdometry
from ocular_ros.messages.interface import Topic
from ocular_ros.messages.transforms import build_transform
from ocular_ros.nodes.endpoints import create_publishers, message_class


class LevelFrame:
    """It has no publisher unless there is such a frame, and tf2_msgs is installed."""

    def __init__(self, node: Node) -> None:
        self._node, self._sent = node, b""
        self._publishers: dict[str, Any] = {}

    def update(self, base: BaseOdometry, topic: str) -> None:
        """Publish the frame on `topic`, if it is news."""
        if not (base.level and message_class(cdr.TF)):
            return
        x, y, z, w = base.level
        header = cdr.build_header(0, base.given_frames[0])
        raw = cdr.encode(build_transform(header, base.frames[0], (0, 0, 0), (-x, -y, -z, w)))
        if topic not in self._publishers:
            self._publishers |= create_publishers(self._node, {topic: Topic(cdr.TF, "", True)})
            self._sent = b""
        if raw != self._sent:
            self._publishers[topic].publish(raw)
            self._sent = raw
