"""Publishes a bag, where `ros2 bag play` is not installed."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path

from rclpy.duration import Duration
from rclpy.node import Node

from ocular_ros.bags.reader import Bag, Message
from ocular_ros.errors import OcularError
from ocular_ros.nodes.endpoints import LATCHED, message_class
from ocular_ros.nodes.spinning import ros_context
from ocular_ros.readings import SECOND

_SETTLE_SECONDS = 1.0


def replay(
    path: Path,
    rate: float,
    loop: bool,
    wait: float,
    track: Callable[[Iterable[Message], int, str], Iterable[Message]],
    warn: Callable[[str], object],
) -> None:
    """Publish the bag at `rate` times its speed, after waiting up to `wait` s for subscribers."""
    with Bag(path) as bag, ros_context():
        node = Node("ocular_replay")
        publishers = {}
        for topic, (typename, _) in bag.topics.items():
            if ros_class := message_class(typename):
                qos = LATCHED if topic.endswith("/tf_static") else 100
                publishers[topic] = node.create_publisher(ros_class, topic, qos)
            else:
                warn(f"{topic} is skipped: {typename} is not installed")
        if not publishers:
            raise OcularError(f"{path} has no message that can be published here")
        _await_subscribers(
            lambda: sum(each.get_subscription_count() for each in publishers.values()), wait
        )
        total = sum(bag.topics[topic].messages for topic in publishers)
        while True:
            began, first = time.monotonic(), None
            for topic, _, log_time, raw in track(bag.messages(publishers), total, "Replaying"):
                first = log_time if first is None else first
                time.sleep(max(began + (log_time - first) / SECOND / rate - time.monotonic(), 0))
                publishers[topic].publish(bytes(raw))
            if not loop:
                break
        for publisher in publishers.values():
            publisher.wait_for_all_acked(Duration(seconds=1))


def _await_subscribers(count: Callable[[], int], wait: float) -> None:
    """Until there are some and no more have come for a moment, or until the time is up."""
    deadline, known = time.monotonic() + wait, 0
    while (now := time.monotonic()) < deadline:
        if count() != known:
            known, deadline = count(), now + _SETTLE_SECONDS
        time.sleep(0.02)
