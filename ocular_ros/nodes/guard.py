"""The `ocular_guard` node, between whatever commands the robot and its base."""

import time

from ocular_ros.errors import OcularError
from ocular_ros.messages import cdr
from ocular_ros.messages.interface import GUARD_OUTPUTS
from ocular_ros.messages.motion import action_from
from ocular_ros.model.model import Model
from ocular_ros.model.stepping import Heading
from ocular_ros.nodes.driver import DriverNode
from ocular_ros.nodes.subscriptions import Input, Received
from ocular_ros.planning.guard import Guard
from ocular_ros.settings import Settings
from ocular_ros.settings.topics import GUARDED

_INTERVENING = ("limiting", "braking")


class GuardNode(DriverNode[Guard]):
    """Answers each command as it arrives, and checks the last one again while none does."""

    def __init__(self) -> None:
        super().__init__("ocular_guard", GUARD_OUTPUTS)
        topics = self.settings.topics
        for command, wish in GUARDED.items():
            source, target = (self.resolve_topic_name(getattr(topics, n)) for n in (wish, command))
            if source == target:
                raise OcularError(
                    f"topics.{wish} and topics.{command} are both {target}, so the guard would "
                    "hear itself and the base would hear the unchecked commands: point your "
                    f"planner at a topic of its own, and name that in topics.{wish}"
                )
        self._said, self._interventions, self._last_intervention = "", 0, "none"
        self.on_change()

    def build(self, model: Model, settings: Settings, heading: Heading | None) -> Guard:
        """A guard."""
        return Guard(model, settings, heading)

    def requests(self, driver: Guard) -> dict[str, Input]:
        """The commands of the model's kind of robot."""
        command = driver.rollouts.model.dynamics.command_input
        topic = getattr(self.settings.topics, GUARDED[command])
        self._wishes = Input(topic, cdr.INPUT_TYPES[command], depth=1, is_urgent=True)
        return {"wish": self._wishes}

    def take_requests(self, driver: Guard, messages: list[Received]) -> None:
        """Answer the newest command. Any before it are already out of date."""
        _, typename, raw = messages[-1]
        try:
            wish = action_from(cdr.decode(raw, typename), driver.rollouts.model.dynamics)
        except OcularError as error:
            self.problems["wish"] = f"{self._wishes.topic}: {error}"
            return
        now = time.monotonic()
        self.execute(driver, driver.command(wish, now), now)
        self.problems.pop("wish", None)

    def on_change(self) -> None:
        """Say it on `~/state`. It can change at each command, too often for the log."""
        if (state := self.state()) != self._said:
            if self.decision.state in _INTERVENING:
                if not self._said.startswith(_INTERVENING):
                    self._interventions += 1
                self._last_intervention = state
            self._said = state
            self.outputs["~/state"].publish(cdr.encode(cdr.build(cdr.STRING, state)))

    def figures(self) -> dict[str, object]:
        """The interventions, of which most are over before the next report."""
        return {"interventions": self._interventions, "last intervention": self._last_intervention}

    def report(self) -> None:
        """Also name whatever keeps commands from the guard."""
        self.on_change()
        self.problems.pop("wiring", None)
        if self.driver and (others := self.base.other_publishers()):
            self.problems["wiring"] = (
                f"the base also hears {', '.join(others)} on {self.base.topic}, unchecked: "
                f"send those commands to {self._wishes.topic}"
            )
        elif self.driver and self._wishes.problem:
            self.problems["wiring"] = f"{self._wishes.topic} is not heard: {self._wishes.problem}"
        super().report()
