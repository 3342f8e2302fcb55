"""The `ocular_planner` node. It knows the world only through its topics."""

from ocular_ros.errors import OcularError
from ocular_ros.messages import cdr
from ocular_ros.messages.goals import goals_from
from ocular_ros.messages.interface import PLANNER_GOALS, PLANNER_OUTPUTS
from ocular_ros.model.model import Model
from ocular_ros.model.stepping import Heading
from ocular_ros.nodes.driver import DriverNode
from ocular_ros.nodes.goal_frames import GoalFrames
from ocular_ros.nodes.subscriptions import Input, Received
from ocular_ros.planning.pilot import Pilot
from ocular_ros.settings import Settings


class PlannerNode(DriverNode[Pilot]):
    """Plans at each `dt` of odometry time. Without a goal it only stops its own motion."""

    def __init__(self) -> None:
        super().__init__("ocular_planner", PLANNER_OUTPUTS)
        self._goals = GoalFrames(self, self.settings.topics)

    def build(self, model: Model, settings: Settings, heading: Heading | None) -> Pilot:
        """A pilot."""
        return Pilot(model, settings, heading=heading)

    def requests(self, driver: Pilot) -> dict[str, Input]:
        """The goals."""
        return {
            name: Input(name, (each.typename,), takes_latched=True)
            for name, each in PLANNER_GOALS.items()
        }

    def take_requests(self, driver: Pilot, messages: list[Received]) -> None:
        """Keep the newest goals until they can be put into the odometry's frame."""
        for _, typename, raw in messages:
            try:
                self._goals.ask(goals_from(cdr.decode(raw, typename)))
                self.problems.pop("goal", None)
            except OcularError as error:
                self.problems["goal"] = str(error)

    def before_tick(self, driver: Pilot, now: float) -> None:
        """Set the goals, or move them with their frame."""
        if odometry := driver.supervisor.fresh_odometry(now):
            try:
                self._goals.update(driver, self.inputs.frames[0], odometry.position[2], now)
            except OcularError as error:
                self.problems["goal"] = str(error)

    def give_up(self, driver: Pilot, reason: str) -> None:
        """Drop the goals."""
        self._goals.forget()
        driver.set_goals([])
        if reason:
            self.problems["goal"] = reason

    def on_change(self) -> None:
        """Report it at once."""
        self.report()

    def figures(self) -> dict[str, object]:
        """How many goals remain."""
        return {"goals left": len(self.driver.goals) if self.driver else 0}
