"""Subscriptions that adapt to their publishers, drained as serialised bytes in order of arrival."""

import time
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rclpy.callback_groups import CallbackGroup
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from ocular_ros.messages.cdr import COMPRESSED_IMAGE, COMPRESSED_SUFFIXES, IMAGE
from ocular_ros.nodes.session import message_class

_RECHECK_SECONDS = 1.0


class Letter(NamedTuple):
    """One message."""

    arrival: int
    name: str
    typename: str
    raw: bytes


class _Link(NamedTuple):
    topic: str
    typename: str
    reliable: bool
    latched: bool


@dataclass
class Input:
    """A topic to listen to."""

    topic: str
    typenames: tuple[str, ...]
    depth: int = 10
    takes_latched: bool = False
    link: _Link | None = None
    subscription: Any = None
    heard_at: float = field(default_factory=time.monotonic)
    checked_at: float = 0.0
    sequence: int | None = None
    problem: str = ""


class _NeverExecuted(CallbackGroup):  # type: ignore[misc]
    def can_execute(self, _: object) -> bool:
        return False

    def beginning_execution(self, _: object) -> bool:
        return False

    def ending_execution(self, _: object) -> None:
        pass


class Inbox:
    """Inputs are taken in the order given, so list a command before the odometry it starts from."""

    def __init__(self, node: Node, inputs: dict[str, Input]) -> None:
        self._node, self.inputs = node, inputs
        self._group = _NeverExecuted()
        self.lost: Counter[str] = Counter()
        """Messages that the middleware overwrote or lost, where it can tell."""
        for each in inputs.values():
            each.topic = node.resolve_topic_name(each.topic)
        self._wait_set = rclpy_implementation.WaitSet(
            max(len(inputs), 1), 0, 0, 0, 0, 0, node.context.handle
        )
        self.connect()

    def connect(self) -> None:
        """Match the type and QoS of each quiet input to its publishers. Call it often."""
        now = time.monotonic()
        for each in self.inputs.values():
            quiet = now - each.heard_at > _RECHECK_SECONDS or each.sequence is None
            if (quiet or now - each.checked_at > _RECHECK_SECONDS) and (
                link := self._best_link(each)
            ):
                each.checked_at = now
                if link != each.link:
                    self._subscribe(each, link)

    def receive(self, timeout: float, unhurried: Collection[str] = ()) -> list[Letter]:
        """Wait up to `timeout` seconds for a message, then take all that have come.

        Messages of the `unhurried` inputs do not end the wait: waking up costs more than they do.
        """
        live = [(name, each) for name, each in self.inputs.items() if each.subscription]
        waking = [name for name, _ in live if name not in unhurried]
        self._wait_set.clear_entities()
        for name in waking:
            self._wait_set.add_subscription(self.inputs[name].subscription.handle)
        if waking:
            self._wait_set.wait(int(timeout * 1e9))
        else:
            time.sleep(timeout)
        idle = {
            name
            for index, name in enumerate(waking)
            if not self._wait_set.is_ready("subscription", index)
        }
        letters: list[Letter] = []
        now = time.time_ns()
        for position, (name, each) in enumerate(live):
            # Once a command is in hand, odometry that came since the wait ended counts too.
            if name not in idle or (letters and name == "odom"):
                for raw, arrival in self._drain(name, each):
                    # Cyclone DDS gives zero or the time of taking; then the last input goes first.
                    arrival = arrival if 0 < arrival < now else now + len(live) - position
                    letters.append(
                        Letter(arrival, name, each.link.typename if each.link else "", raw)
                    )
        letters.sort(key=lambda letter: letter.arrival)
        return letters

    def close(self) -> None:
        """Unsubscribe from everything."""
        for each in self.inputs.values():
            if each.subscription:
                self._node.destroy_subscription(each.subscription)
        self.inputs = {}

    def _drain(self, name: str, source: Input) -> Iterator[tuple[bytes, int]]:
        subscription = source.subscription
        for _ in range(source.depth):
            if not (taken := subscription.handle.take_message(subscription.msg_type, True)):
                return
            raw, info = taken
            yield raw, info["received_timestamp"]
            sequence = info.get("publication_sequence_number") or 0
            if source.sequence and sequence > source.sequence + 1:
                self.lost[name] += sequence - source.sequence - 1
            source.sequence, source.heard_at = sequence, time.monotonic()

    def _best_link(self, source: Input) -> _Link | None:
        usable = [name for name in source.typenames if message_class(name)]
        source.problem = (
            "" if usable else f"{source.typenames[0].partition('/')[0]} is not installed"
        )
        for suffix in ("", *COMPRESSED_SUFFIXES) if COMPRESSED_IMAGE in usable else ("",):
            publishers = self._node.get_publishers_info_by_topic(source.topic + suffix)
            if fitting := [each for each in publishers if each.topic_type in usable]:
                offers = [each.qos_profile for each in fitting]
                latched = all(qos.durability == DurabilityPolicy.TRANSIENT_LOCAL for qos in offers)
                reliable = all(qos.reliability == ReliabilityPolicy.RELIABLE for qos in offers)
                typename = min(each.topic_type for each in fitting)
                return _Link(
                    source.topic + suffix, typename, reliable, latched and source.takes_latched
                )
            if publishers and usable:
                source.problem = f"it is published as {publishers[0].topic_type}"
        # With no publisher yet, be ready for the usual one; but a command's type cannot be guessed.
        guessable = len(usable) == 1 or (
            IMAGE in usable and not source.topic.endswith(COMPRESSED_SUFFIXES)
        )
        return source.link or (_Link(source.topic, usable[0], True, False) if guessable else None)

    def _subscribe(self, source: Input, link: _Link) -> None:
        if source.subscription:
            self._node.destroy_subscription(source.subscription)
        qos = QoSProfile(
            depth=source.depth,
            reliability=ReliabilityPolicy.RELIABLE
            if link.reliable
            else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL
            if link.latched
            else DurabilityPolicy.VOLATILE,
        )
        source.link, source.sequence = link, None
        source.subscription = self._node.create_subscription(
            message_class(link.typename),
            link.topic,
            lambda _: None,
            qos,
            callback_group=self._group,
            raw=True,
        )
