"""Raw subscriptions that match their publishers, and deliver in order of arrival across topics."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rclpy.node import Node
from rclpy.subscription import Subscription
from rclpy.utilities import get_rmw_implementation_identifier

from ocular_ros.nodes.endpoints import NO_SUBSCRIPTION_EVENTS, message_class
from ocular_ros.nodes.matching import Match, match_publishers
from ocular_ros.nodes.second_context import SecondContext, has_other_type
from ocular_ros.nodes.spinning import create_steady_timer

HAS_MESSAGE_INFO = hasattr(Subscription, "CallbackType")
"""Humble's rclpy gives a callback the message alone."""

_MATCH_SECONDS = 0.1
_REMATCH_SECONDS = 1.0
_NO_BACKLOG_SECONDS = 0.05
"""For so long after the queues were last empty, an urgent message need not wait for them."""


class Received(NamedTuple):
    """One serialised message of the input `name`."""

    name: str
    typename: str
    raw: bytes


@dataclass
class Input:
    """A topic to subscribe to, and what is known of it."""

    topic: str
    typenames: tuple[str, ...]
    depth: int = 10
    takes_latched: bool = False
    is_urgent: bool = False
    """Deliver its messages at once, unless a backlog may be waiting."""
    is_wanted: Callable[[], bool] = lambda: True
    """While this is false there is no subscription."""
    received: int = 0
    received_at: float = field(default_factory=time.monotonic)
    """Steady time (s) of the last message, or of subscribing."""
    publishers: int = 0
    """How many there were at the last look, which is at most a second old."""
    lost: int = 0
    """Messages overwritten or lost. Only a lone publisher's can be counted, and not on Humble."""
    problem: str = ""
    """Why nothing can arrive, if that is known."""


class Subscriptions:
    """Calls `callback` with all that has arrived on `inputs`, oldest first.

    The executor takes one message from each subscription in turn, which would reorder a backlog.
    So messages are held until a whole turn brings none, and are then sorted.

    Where the order cannot be known the input listed first goes first: list odometry before the
    commands that start from it.
    """

    def __init__(
        self, node: Node, inputs: Mapping[str, Input], callback: Callable[[list[Received]], object]
    ) -> None:
        self._node, self.inputs, self._callback = node, dict(inputs), callback
        for each in inputs.values():
            each.topic = node.resolve_topic_name(each.topic)
        self._subscriptions: dict[str, dict[Match, Any]] = {name: {} for name in inputs}
        self._sequence_numbers: dict[str, list[int]] = {name: [] for name in inputs}
        self._matched_at = dict.fromkeys(inputs, 0.0)
        self._held: list[tuple[int, Received]] = []
        self._due: list[Callable[[], object]] = []
        self._is_collecting, self._emptied_at = False, 0.0
        self._second: SecondContext | None = None
        # Cyclone DDS does not record when a message arrived.
        is_cyclone = "cyclone" in get_rmw_implementation_identifier()
        self._timestamp = "source_timestamp" if is_cyclone else "received_timestamp"
        self._timers = [create_steady_timer(node, _MATCH_SECONDS, self._match)]
        self._match()

    def create_timer(self, period: float, callback: Callable[[], object]) -> None:
        """A steady timer (s) that runs after any backlog is delivered, so it can judge silence.

        An ordinary one runs first, and would take this node's own delay for a silent input.
        """

        def on_timer() -> None:
            if callback not in self._due:
                self._due.append(callback)
            self._collect()

        self._timers.append(create_steady_timer(self._node, period, on_timer))

    def destroy(self) -> None:
        """Unsubscribe, and call nothing more."""
        for timer in self._timers:
            self._node.destroy_timer(timer)
        self._held.clear()
        self._due.clear()
        for name in self.inputs:
            self._subscribe(name, set())

    def _match(self) -> None:
        now = time.monotonic()
        for name, each in self.inputs.items():
            is_quiet = not each.received or now - each.received_at > _REMATCH_SECONDS
            if not each.is_wanted():
                self._subscribe(name, set())
            elif is_quiet or now - self._matched_at[name] > _REMATCH_SECONDS:
                self._matched_at[name], before = now, each.publishers
                matches, each.publishers, each.problem = match_publishers(
                    self._node, each.topic, each.typenames, each.takes_latched
                )
                self._count_losses(name, max(before, each.publishers))
                if each.publishers or not self._subscriptions[name]:
                    self._subscribe(name, matches)

    def _count_losses(self, name: str, publishers: int) -> None:
        # Each publisher counts for itself, and rclpy does not say whose a message is.
        numbers = self._sequence_numbers[name]
        if numbers and publishers == 1 and all(a < b for a, b in itertools.pairwise(numbers)):
            self.inputs[name].lost += numbers[-1] - numbers[0] + 1 - len(numbers)
            del numbers[:-1]
        else:
            numbers.clear()

    def _subscribe(self, name: str, matches: set[Match]) -> None:
        subscriptions = self._subscriptions[name]
        for match in subscriptions.keys() - matches:
            owner, subscription = subscriptions.pop(match)
            owner.destroy_subscription(subscription)
        for match in sorted(matches - subscriptions.keys()):
            self._sequence_numbers[name].clear()
            subscriptions[match] = self._create(name, match)
        if self._second and not list(self._second.node.subscriptions):
            self._second.destroy()
            self._second = None

    def _create(self, name: str, match: Match) -> tuple[Node, Any]:
        def with_info(raw: bytes, info: Mapping[str, Any]) -> None:
            self._hold(Received(name, match.typename, raw), info)

        kind, owner = message_class(match.typename), self._node
        if has_other_type(owner, match.topic, kind):
            self._second = self._second or SecondContext(owner)
            owner = self._second.node
        callback = with_info if HAS_MESSAGE_INFO else lambda raw: with_info(raw, {})
        qos = match.qos(self.inputs[name].depth)
        return owner, owner.create_subscription(
            kind, match.topic, callback, qos, event_callbacks=NO_SUBSCRIPTION_EVENTS, raw=True
        )

    def _hold(self, message: Received, info: Mapping[str, Any]) -> None:
        source = self.inputs[message.name]
        source.received, source.received_at = source.received + 1, time.monotonic()
        if number := info.get("publication_sequence_number"):
            self._sequence_numbers[message.name].append(number)
        self._held.append((info.get(self._timestamp) or 0, message))
        if source.is_urgent and source.received_at - self._emptied_at < _NO_BACKLOG_SECONDS:
            self._deliver()
        else:
            self._collect()

    def _collect(self) -> None:
        if not self._is_collecting:
            self._is_collecting = True
            self._node.executor.create_task(self._after_turn, -1, 0)

    def _after_turn(self, received_before: int, turns: int) -> None:
        """As a task, this runs once the executor has served all that its last wait found ready."""
        if self._second:
            self._second.poll()
        # No backlog outlasts the deepest queue, so a flood cannot hold the messages for ever.
        deepest = max(each.depth for each in self.inputs.values())
        received = sum(each.received for each in self.inputs.values())
        if received > received_before and turns < deepest:
            self._node.executor.create_task(self._after_turn, received, turns + 1)
            return
        self._is_collecting, self._emptied_at = False, time.monotonic()
        self._deliver()
        while self._due:
            self._due.pop(0)()

    def _deliver(self) -> None:
        held, self._held = self._held, []
        if held:
            self._callback(_in_order_of_arrival(held, list(self.inputs)))


def _in_order_of_arrival(held: list[tuple[int, Received]], names: list[str]) -> list[Received]:
    """Without timestamps, each input's messages are taken to have come evenly spaced."""
    totals = Counter(message.name for _, message in held)
    seen: Counter[str] = Counter()
    keys = []
    for timestamp, message in held:
        seen[message.name] += 1
        share = seen[message.name] / totals[message.name]
        keys.append((timestamp, share, names.index(message.name), message))
    return [message for *_, message in sorted(keys)]
