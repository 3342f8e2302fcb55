"""Everything the guard node decides, without ROS: which of another driver's commands may pass."""

import math

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.model.model import Model
from ocular_ros.model.stepping import Heading
from ocular_ros.model.tracking import Widening
from ocular_ros.planning.driver import Decision, Driver, Plan
from ocular_ros.planning.objections import REASONS
from ocular_ros.readings import LARGEST_VALUE, Odometry
from ocular_ros.settings import Settings
from ocular_ros.terrain.map import Grid

_PATIENCE = 0.4
"""Of a step. A command that comes a little late is not preceded by a check of the older one."""


class Guard(Driver):
    """Call `command` for each wish. A tick judges the wish that is held, from the newer state."""

    def __init__(self, model: Model, settings: Settings, heading: Heading | None = None) -> None:
        super().__init__(model, settings, heading)
        self._wish: Floats | None = None
        self._wished_at = -math.inf

    def take_over_from(self, other: Driver) -> None:
        """Go on with the wish of `other` too."""
        super().take_over_from(other)
        if isinstance(other, Guard):
            self._wish, self._wished_at = other._wish, other._wished_at

    def add_grid(self, grid: Grid, now: float) -> None:
        """Take in the map and digest it at once, so that no command has to wait for that."""
        super().add_grid(grid, now)
        if self._wish is not None and (odometry := self.supervisor.fresh_odometry(now)):
            self.rollouts.ground.follow(grid)
            self.rule.fields(odometry.planar_pose)

    def command(self, wish: Floats, now: float) -> Decision:
        """Answer a wish (m, body frame, any values) that arrives at `now`."""
        if wish.any() and (self._wish is None or not self._wish.any()):
            self.supervisor.retry()  # As a new goal does for the planner.
        self._wish, self._wished_at = wish, now
        decision = self.tick(now)
        self.supervisor.postpone(_PATIENCE)
        if decision.command is None:  # A base must hear a driver that says stop.
            return decision._replace(command=np.zeros(len(wish)))
        return decision

    def tick(self, now: float) -> Decision:
        """Pass or limit the wish if the supervisor allows motion, and else stop."""
        supervisor, inputs = self.supervisor, self.supervisor.check(now)
        if now - self._wished_at > self.settings.command_timeout:
            self._wish = None
        if (wish := self._wish) is None:
            command = supervisor.stop()
            if command is None:
                return Decision(None, "idle", "no command is coming")
            return Decision(command, "braking", "no command is coming")
        if not np.abs(wish).max() < LARGEST_VALUE:
            inputs = "the command is not finite"
        if isinstance(inputs, str):
            return Decision(supervisor.stop(stay=True), "braking", inputs)
        decision = self.judge(wish, *inputs)
        assert decision.command is not None
        return decision._replace(command=supervisor.permit(decision.command))

    def judge(
        self,
        wish: Floats,
        odometry: Odometry,
        grid: Grid,
        widening: Widening | float = 1.0,
        history: Floats | None = None,
    ) -> Decision:
        """Answer a wish from these inputs, as `CalibratedRollouts.update` takes them, unchecked."""
        rollouts = self.rollouts
        rollouts.update(grid, odometry, widening, history)
        wished, last = (rollouts.from_body(each) for each in (wish, self.supervisor.held))
        action, stop, objection, is_safe = self.rule.nearest(wished, last)
        plan = Plan(action[None], stop, is_safe)
        if np.array_equal(action, wished):
            return Decision(wish, "passing", "", plan)
        state = "limiting" if is_safe else "braking"
        return Decision(rollouts.to_body(action), state, REASONS[objection], plan)

    def _rehearse(self, odometry: Odometry, grid: Grid, history: Floats) -> None:
        self.judge(self.limits[1], odometry, grid, history=history)
