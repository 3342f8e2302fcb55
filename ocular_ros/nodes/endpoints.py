"""Message classes, topic names and publishers."""

import importlib
from collections.abc import Mapping
from functools import cache
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

from ocular_ros.errors import OcularError
from ocular_ros.messages.interface import Topic

try:
    from rclpy.event_handler import PublisherEventCallbacks, SubscriptionEventCallbacks
except ImportError:  # Humble
    from rclpy.qos_event import PublisherEventCallbacks, SubscriptionEventCallbacks

# Each default handler of QoS events slows every wait of the executor. Our subscriptions match their
# publishers, and a subscriber that does not match ours is warned by its own node.
NO_PUBLISHER_EVENTS = PublisherEventCallbacks(use_default_callbacks=False)
NO_SUBSCRIPTION_EVENTS = SubscriptionEventCallbacks(use_default_callbacks=False)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


@cache
def message_class(typename: str) -> Any:
    """The rclpy class of a message type, or None where its package is not installed."""
    package, kind, name = typename.split("/")
    try:
        return getattr(importlib.import_module(f"{package}.{kind}"), name)
    except (ImportError, AttributeError):
        return None


def require_message(typename: str) -> None:
    """Raise an OcularError that names the package to install, unless the type is at hand."""
    if not message_class(typename):
        package = typename.partition("/")[0]
        raise OcularError(
            f"{package} is not installed, so {typename} cannot be read: install "
            f"ros-$ROS_DISTRO-{package.replace('_', '-')} and source its workspace"
        )


def create_publishers(node: Node, topics: Mapping[str, Topic]) -> dict[str, Any]:
    """A publisher for each of `topics`."""
    return {
        name: node.create_publisher(
            message_class(typename),
            name,
            LATCHED if latched else 10,
            event_callbacks=NO_PUBLISHER_EVENTS,
        )
        for name, (typename, _, latched) in topics.items()
    }
