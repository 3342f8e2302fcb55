"""Chooses the types and QoS of the subscriptions that hear every publisher of a topic."""

from typing import NamedTuple

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from ocular_ros.messages.cdr import COMPRESSED_IMAGE, COMPRESSED_SUFFIXES, IMAGE
from ocular_ros.nodes.endpoints import message_class
from ocular_ros.nodes.second_context import has_other_type

_RELIABLE, _LATCHED = ReliabilityPolicy.RELIABLE, DurabilityPolicy.TRANSIENT_LOCAL


class Match(NamedTuple):
    """One subscription."""

    topic: str
    typename: str
    reliable: bool = True
    latched: bool = False

    def qos(self, depth: int) -> QoSProfile:
        """Its profile, keeping the last `depth` messages."""
        return QoSProfile(
            depth=depth,
            reliability=_RELIABLE if self.reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=_LATCHED if self.latched else DurabilityPolicy.VOLATILE,
        )


def match_publishers(
    node: Node, topic: str, typenames: tuple[str, ...], takes_latched: bool
) -> tuple[set[Match], int, str]:
    """The subscriptions to have, the number of publishers that they hear, and why there is none.

    Each type needs its own. So do latched publishers, whose stored messages only a latched
    subscription gets, while it gets nothing from a volatile publisher.
    """
    usable = [name for name in typenames if message_class(name)]
    if not usable:
        return set(), 0, f"{typenames[0].partition('/')[0]} is not installed"
    problem = ""
    for suffix in ("", *COMPRESSED_SUFFIXES) if COMPRESSED_IMAGE in usable else ("",):
        publishers = node.get_publishers_info_by_topic(topic + suffix)
        reliable: dict[tuple[str, bool], list[bool]] = {}
        for each in publishers:
            if each.topic_type in usable:
                qos = each.qos_profile
                kind = (each.topic_type, takes_latched and qos.durability == _LATCHED)
                reliable.setdefault(kind, []).append(qos.reliability == _RELIABLE)
        if reliable:
            matches = {
                Match(topic + suffix, typename, all(offers), latched)
                for (typename, latched), offers in reliable.items()
            }
            return matches, sum(map(len, reliable.values())), ""
        if publishers:
            problem = f"it is published as {publishers[0].topic_type}"
    # With no publisher yet, be ready for the usual one; but a command's type cannot be guessed.
    is_guessable = len(usable) == 1 or (IMAGE in usable and not topic.endswith(COMPRESSED_SUFFIXES))
    if problem or not is_guessable or has_other_type(node, topic, message_class(usable[0])):
        return set(), 0, problem
    return {Match(topic, usable[0])}, 0, ""
