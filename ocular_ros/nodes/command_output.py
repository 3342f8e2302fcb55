"""Commands for the base, stamped or plain as its subscription asks."""

from collections.abc import Collection
from typing import Any

from rclpy.duration import Duration
from rclpy.node import Node

from ocular_ros.arrays import Floats
from ocular_ros.messages import cdr
from ocular_ros.messages.motion import build_command
from ocular_ros.motion.presets import Dynamics
from ocular_ros.nodes.endpoints import NO_PUBLISHER_EVENTS, message_class
from ocular_ros.nodes.second_context import SecondContext, has_other_type, second_name

NodeName = tuple[str, str]
"""A namespace and a name."""


class CommandOutput:
    """Call `match` at first, and then now and again: the base may start later.

    Where subscribers disagree both types are published, since the graph does not say which of them
    is the base, and a base that stopped hearing would hold its last command.
    """

    def __init__(self, node: Node, topic: str, dynamics: Dynamics) -> None:
        self._node, self._name, self._dynamics = node, topic, dynamics
        self.topic: str = node.resolve_topic_name(topic)
        self._types = cdr.INPUT_TYPES[dynamics.command_input]
        self._publishers: dict[str, tuple[Node, Any]] = {}
        self._second: SecondContext | None = None

    @property
    def typenames(self) -> list[str]:
        """What is being published."""
        return sorted(self._publishers)

    def match(self, stamped: bool, followers: Collection[NodeName]) -> None:
        """Publish the types that are subscribed to, or else the one that `stamped` chooses.

        The subscriptions of `followers` take whatever is published, so they do not count.
        """
        wanted = {
            each.topic_type
            for each in self._node.get_subscriptions_info_by_topic(self.topic)
            if each.topic_type in self._types and not _is_among(each, followers)
        }
        self._publish_as(wanted or {self._types[stamped]})

    def other_publishers(self) -> list[str]:
        """The names of the other nodes that command the base."""
        own = [(self._node.get_namespace(), self._node.get_name())]
        found = self._node.get_publishers_info_by_topic(self.topic)
        return sorted({each.node_name for each in found if not _is_among(each, own)})

    def send(self, action: Floats, stamp: int, frame: str) -> None:
        """Publish an action (m); a stamped one gets `stamp` (ns) and `frame`."""
        for typename, (_, publisher) in self._publishers.items():
            header = cdr.build_header(stamp, frame) if typename == self._types[True] else None
            publisher.publish(cdr.encode(build_command(action, self._dynamics, header)))

    def flush(self) -> None:
        """Wait, for at most a second, until the last command has been received."""
        for _, publisher in self._publishers.values():
            publisher.wait_for_all_acked(Duration(seconds=1))

    def destroy(self) -> None:
        """Leave the topic."""
        self._publish_as(set())

    def _publish_as(self, typenames: set[str]) -> None:
        for typename in self._publishers.keys() - typenames:
            owner, publisher = self._publishers.pop(typename)
            owner.destroy_publisher(publisher)
            if self._second and owner is self._second.node:
                self._second.destroy()
                self._second = None
        for typename in sorted(typenames - self._publishers.keys()):
            kind, owner, name = message_class(typename), self._node, self._name
            if has_other_type(owner, self.topic, kind):
                self._second = SecondContext(owner, polled=False)
                owner, name = self._second.node, self.topic
            publisher = owner.create_publisher(kind, name, 10, event_callbacks=NO_PUBLISHER_EVENTS)
            self._publishers[typename] = (owner, publisher)


def _is_among(endpoint: Any, nodes: Collection[NodeName]) -> bool:
    return any(
        endpoint.node_namespace == namespace and endpoint.node_name in (name, second_name(name))
        for namespace, name in nodes
    )
