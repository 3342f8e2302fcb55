"""What the planner and the guard share: one model's rollouts, stopping rule and supervisor."""

from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.model.model import Model
from ocular_ros.model.stepping import Heading
from ocular_ros.motion.history import history_width
from ocular_ros.planning.braking import Brakes
from ocular_ros.planning.commands import command_limits
from ocular_ros.planning.rollouts import CalibratedRollouts, Rollouts
from ocular_ros.planning.stopping import StoppingRule
from ocular_ros.planning.supervisor import Supervisor
from ocular_ros.readings import Odometry
from ocular_ros.settings import Settings
from ocular_ros.terrain.map import Grid


class Plan(NamedTuple):
    """The chosen rollout."""

    actions: Floats
    """H x m; for the guard, the one action that comes before the stop."""
    rollout: Rollouts
    feasible: bool
    """False if every rollout is forbidden; the plan must then not be followed."""
    limiting_cost: str = ""
    """The cost that weighs most against the rollouts that get farthest, or that forbids most."""

    @property
    def poses(self) -> Floats:
        """H x 3: x, y, yaw in `odom`."""
        x, y, cos, sin = self.rollout.states.T[:4]
        return np.stack([x, y, np.arctan2(sin, cos)], axis=1)


class Decision(NamedTuple):
    """One command, and why."""

    command: Floats | None
    """m, in the body frame; always finite. None: send nothing."""
    state: str
    """`idle` or `braking`; the planner's `driving`, `stalled` or `arrived`; the guard's `passing`
    or `limiting`."""
    reason: str = ""
    plan: Plan | None = None


class Driver:
    """Give `supervisor` the inputs, and call `tick` whenever it says that one is due."""

    def __init__(
        self, model: Model, settings: Settings, heading: Heading | None, may_shrink: bool = False
    ) -> None:
        self.settings = settings = settings.bound_to(model.settings)
        model, planner = model.at(settings.alpha, settings.confidence), settings.planner
        self.rollouts = CalibratedRollouts(model, planner.compounded_steps, may_shrink, heading)
        self.rollouts.ground.follows_map = True
        self.limits = command_limits(model, settings)
        self.rule = StoppingRule(self.rollouts, settings)
        self.supervisor = Supervisor(Brakes(model, self.limits, settings, heading), planner)

    def use(self, model: Model) -> None:
        """Switch to the same model at another alpha."""
        self.rollouts.use(model)

    def take_over_from(self, other: "Driver") -> None:
        """Go on with all that the supervisor of `other` knows."""
        other.supervisor.brakes = self.supervisor.brakes
        other.supervisor.settings = self.settings.planner
        self.supervisor = other.supervisor
        self.rule.take_over_from(other.rule)

    def add_grid(self, grid: Grid, now: float) -> None:
        """Take in the calibrator's map."""
        self.supervisor.add_grid(grid, now)

    def tick(self, now: float) -> Decision:
        """Drive if the supervisor allows it, and else stop. `now` is on its clock (s)."""
        raise NotImplementedError

    def warm_up(self) -> None:
        """Drive and brake once, so that nothing compiles while a robot waits. Then discard it."""
        model, brakes = self.rollouts.model, self.supervisor.brakes
        moving = Odometry.planar(0, (0.8, 0.8, 0.0), (1.0, 0.0, 0.0))
        grid = Grid(np.ones((32, 32), np.uint8), (0.0, 0.0), model.settings.map.resolution)
        self._rehearse(moving, grid, np.zeros(history_width(model.dynamics)))
        brakes.advance(moving, None, brakes.command(moving), model.dynamics.dt)

    def _rehearse(self, odometry: Odometry, grid: Grid, history: Floats) -> None:
        raise NotImplementedError
