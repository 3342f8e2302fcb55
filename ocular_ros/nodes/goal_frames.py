"""Keeps the planner's goals in the odometry's frame. TF is heard only while a goal needs it."""

from rclpy.node import Node

from ocular_ros.errors import OcularError
from ocular_ros.messages import cdr
from ocular_ros.messages.goals import Goals, GoalTracker
from ocular_ros.messages.transforms import Transforms
from ocular_ros.nodes.subscriptions import Input, Received, Subscriptions
from ocular_ros.planning.pilot import Pilot
from ocular_ros.settings.topics import TopicSettings

_PATIENCE = 5.0
"""Seconds that a goal waits for its transform: for discovery, and a localiser's next update."""


class GoalFrames:
    """`now` is a steady clock (s)."""

    def __init__(self, node: Node, topics: TopicSettings) -> None:
        self._node, self._topics = node, topics
        self._asked: Goals | None = None
        self._asked_at = 0.0
        self._followed: GoalTracker | None = None
        self._tf: Subscriptions | None = None
        self._transforms, self._bad_transform = Transforms(), ""

    def ask(self, goals: Goals) -> None:
        """Have `update` give these goals to the pilot, as soon as their frame is known."""
        self._asked, self._asked_at = goals, 0.0

    def forget(self) -> None:
        """Neither set nor move any goal that was asked for so far."""
        self._asked = self._followed = None
        self._unsubscribe()

    def update(self, pilot: Pilot, frame: str, height: float, now: float) -> None:
        """Set or move the pilot's goals. The robot is at `height` (m) in the odometry's `frame`.

        Raises:
            OcularError: The goals that were asked for are refused; the pilot keeps its own.
        """
        if not pilot.goals:
            self._followed = None
        if self._followed and (moved := self._followed.moved(pilot.goals, height)):
            pilot.move_goals(moved)
        if self._asked:
            self._place(pilot, self._asked, frame, now)
        if not (self._asked or self._followed):
            self._unsubscribe()

    def _place(self, pilot: Pilot, goals: Goals, frame: str, now: float) -> None:
        self._asked_at = self._asked_at or now
        if tracker := GoalTracker.of(goals, frame, self._transforms):
            self._asked = None
            pilot.set_goals(tracker.placed)
            self._followed = tracker if tracker.may_move else None
            return
        inputs = self._subscribe().inputs.values()
        if now - self._asked_at > _PATIENCE:
            self._asked = None
            causes = {each.problem for each in inputs} | {self._bad_transform}
            raise OcularError(
                f"the goal is dropped: TF does not relate its frame {goals.frame!r} to the "
                f"odometry's {frame!r}" + "".join(f" ({each})" for each in sorted(causes) if each)
            )

    def _subscribe(self) -> Subscriptions:
        if self._tf is None:
            inputs = {
                "tf_static": Input(self._topics.tf_static, (cdr.TF,), 100, takes_latched=True),
                "tf": Input(self._topics.tf, (cdr.TF,), 100),
            }
            self._tf = Subscriptions(self._node, inputs, self._on_transforms)
        return self._tf

    def _unsubscribe(self) -> None:
        if self._tf:
            self._tf.destroy()
            self._tf, self._transforms, self._bad_transform = None, Transforms(), ""

    def _on_transforms(self, messages: list[Received]) -> None:
        for _, typename, raw in messages:
            try:
                self._transforms.add(cdr.decode(raw, typename))
            except OcularError as error:
                self._bad_transform = str(error)
