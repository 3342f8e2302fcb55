"""Publishes a bag, where `ros2 bag play` is not installed."""

import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path

from rclpy.duration import Duration
from rclpy.node import Node

from ocular_ros.bags.reader import Bag, Message
from ocular_ros.errors import OcularError
from ocular_ros.messages.cdr import LABEL_INFO
from ocular_ros.nodes.endpoints import LATCHED, message_class
from ocular_ros.nodes.second_context import SecondContext, has_other_type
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
    with Bag(path) as bag, ros_context(), ExitStack() as stack:
        nodes, publishers = [Node("ocular_replay")], {}
        for topic, typename in (
            (name, each) for name in bag.topics for each in bag.topics[name].typenames
        ):
            if not (kind := message_class(typename)):
                warn(f"{topic} is skipped: {typename} is not installed")
                continue
            if all(has_other_type(node, topic, kind) for node in nodes):
                stack.callback((second := SecondContext(nodes[0])).destroy)
                nodes.append(second.node)
            node = next(node for node in nodes if not has_other_type(node, topic, kind))
            qos = LATCHED if topic.endswith("/tf_static") or typename == LABEL_INFO else 100
            publishers[topic, typename] = node.create_publisher(kind, topic, qos)
        if not publishers:
            raise OcularError(f"{path} has no message that can be published here")
        _await_subscribers(
            lambda: sum(each.get_subscription_count() for each in publishers.values()), wait
        )
        topics = {topic for topic, _ in publishers}
        total = sum(bag.topics[topic].messages for topic in topics)
        while True:
            began, first = time.monotonic(), None
            for topic, typename, log_time, raw in track(bag.messages(topics), total, "Replaying"):
                first = log_time if first is None else first
                time.sleep(max(began + (log_time - first) / SECOND / rate - time.monotonic(), 0))
                if publisher := publishers.get((topic, typename)):
                    publisher.publish(bytes(raw))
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
