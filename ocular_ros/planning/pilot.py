"""Everything the planner node decides, without ROS: goals and plans, under a supervisor."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.errors import OcularError
from ocular_ros.model.model import Model
from ocular_ros.model.stepping import Heading
from ocular_ros.model.tracking import Widening
from ocular_ros.motion.history import history_width
from ocular_ros.planning.braking import Brakes
from ocular_ros.planning.costs import Cost, Scene, default_costs
from ocular_ros.planning.fields import Field, clearance_field, distance_to_go, value_at
from ocular_ros.planning.mppi import Mppi, Plan
from ocular_ros.planning.rollouts import CalibratedRollouts
from ocular_ros.planning.supervisor import Supervisor
from ocular_ros.readings import Odometry
from ocular_ros.settings import Settings
from ocular_ros.terrain.classes import class_flags, obstacle_codes
from ocular_ros.terrain.map import Grid

Point = tuple[float, float]

_ROUTE_TICKS = 5
_STALL_SECONDS = 4.0
_PROGRESS_METRES = 0.15


class Decision(NamedTuple):
    """One command, and why."""

    command: Floats | None
    """m, in the body frame; always finite and within the limits. None: send nothing."""
    state: str
    """`idle`, `driving`, `stalled`, `braking` or `arrived`."""
    reason: str = ""
    plan: Plan | None = None


class Pilot:
    """Give `supervisor` the inputs, and call `tick` whenever it says that one is due."""

    def __init__(
        self,
        model: Model,
        settings: Settings,
        seed: int = 0,
        may_shrink: bool = False,
        costs: Sequence[Cost] | None = None,
        heading: Heading | None = None,
    ) -> None:
        settings = settings.bound_to(model.settings)
        if not settings.terrain.has_camera:
            raise OcularError(
                "the planner sees obstacles only through the camera, and this model was "
                "calibrated without one (terrain.source is none)"
            )
        self._settings = planner = settings.planner
        # A class that was never driven on may well be a wall that nobody listed.
        self._blocked = obstacle_codes(settings.classes) | ~(
            model.known_ground.driven | class_flags(settings.classes, settings.classes.passable)
        )
        model = model.at(settings.alpha, settings.confidence)
        self.rollouts = CalibratedRollouts(model, planner.compounded_steps, may_shrink, heading)
        self._limits = _command_limits(model, settings)
        costs = default_costs(settings) if costs is None else costs
        self.mppi = Mppi(self.rollouts, self._limits, planner, costs, seed)
        self._stall_ticks = round(_STALL_SECONDS / model.dynamics.dt)
        self._route: Floats | None = None
        self._state_at_rest = "idle"
        self.supervisor = Supervisor(Brakes(self.rollouts, self._limits, settings), planner)
        self.set_goals([])

    def use(self, model: Model) -> None:
        """Switch to the same model at another alpha."""
        self.rollouts.use(model)

    def take_over_from(self, other: "Pilot") -> None:
        """Go on with the goals of `other`, and with all that its supervisor knows."""
        self.set_goals(other.goals)
        other.supervisor.brakes, other.supervisor.settings = self.supervisor.brakes, self._settings
        self.supervisor = other.supervisor

    def set_goals(self, goals: Sequence[Point]) -> None:
        """Replace the goals (x, y in `odom`). The robot passes each and stops at the last."""
        if not np.isfinite(goals).all():
            raise OcularError("a goal's position is not finite")
        # A dense path is thinned: only two goals are looked at, and they must be worth a horizon.
        self.goals: list[Point] = []
        for number, goal in enumerate(goals, 1):
            spacing = math.dist(goal, self.goals[-1]) if self.goals else math.inf
            if spacing >= self._settings.subgoal_tolerance or number == len(goals):
                self.goals.append(goal)
        self._state_at_rest = "idle"
        self._begin_leg()
        if self.goals:
            self.supervisor.retry()

    def tick(self, now: float) -> Decision:
        """Drive if the supervisor allows it, and else stop. `now` is on its clock (s)."""
        supervisor = self.supervisor
        if isinstance(inputs := supervisor.check(now), str):
            self.mppi.reset()
            decision = Decision(None, "braking", inputs)
        else:
            decision = self.drive(*inputs)
        if decision.plan and decision.command is not None:
            return decision._replace(command=supervisor.permit(decision.command))
        return decision._replace(command=supervisor.stop(stay=bool(self.goals)))

    def drive(
        self,
        odometry: Odometry,
        grid: Grid,
        widening: Widening | float = 1.0,
        history: Floats | None = None,
    ) -> Decision:
        """Plan from these inputs, as `CalibratedRollouts.update` takes them, unchecked."""
        self.rollouts.update(grid, odometry, widening, self._route, history)
        self._pass_goals(odometry)
        if not self.goals:
            return Decision(self.supervisor.brakes.command(odometry, grid), self._state_at_rest)
        scene = self.scene(grid)
        plan = self.mppi.step(scene)
        command = self.rollouts.to_body(plan.actions[0])
        if not plan.feasible or not np.isfinite(command).all():
            reason = "no rollout is feasible"
            if plan.limiting_cost != "collision":
                reason += f": the {plan.limiting_cost} cost is not finite"
            return Decision(self.supervisor.brakes.command(odometry, grid), "braking", reason)
        self._route = plan.poses
        command = np.clip(command, *self._limits)
        if self._is_stalled(value_at(scene.to_goal, *odometry.position[:2])):
            reason = f"held back by the {plan.limiting_cost} cost"
            return Decision(command, "stalled", reason, plan)
        return Decision(command, "driving", "", plan)

    def _pass_goals(self, odometry: Odometry) -> None:
        settings, here = self._settings, odometry.position[:2]
        while len(self.goals) > 1 and math.dist(here, self.goals[0]) <= settings.subgoal_tolerance:
            del self.goals[0]
            self._begin_leg()
        at_rest = math.hypot(*odometry.twist[:2]) <= settings.rest_speed
        if (
            len(self.goals) == 1
            and at_rest
            and math.dist(here, self.goals[0]) <= settings.goal_tolerance
        ):
            self.goals.clear()
            self._state_at_rest = "arrived"
            self.mppi.reset()

    def _begin_leg(self) -> None:
        self._to_goals: list[Field] = []
        self._ticks = self._best_tick = 0
        self._best_distance = math.inf

    def scene(self, grid: Grid) -> Scene:
        """The distance fields of the present leg."""
        clearance = clearance_field(grid, self._blocked)
        goals, radius = self.goals[:2], self._settings.robot_radius
        if not self._to_goals:
            self._to_goals = [distance_to_go(clearance, goal, radius) for goal in goals]
        elif (turn := self._ticks % _ROUTE_TICKS) < len(goals):  # The way changes slowly.
            self._to_goals[turn] = distance_to_go(clearance, goals[turn], radius)
        self._ticks += 1
        x, y = goals[0]
        return Scene(
            clearance,
            self._to_goals[0],
            self._to_goals[-1],
            (float(x), float(y)),
            len(goals) == 1,
            grid,
        )

    def _is_stalled(self, distance: float) -> bool:
        # A longer way is progress too: it means that a new obstacle has come into view.
        if not -_PROGRESS_METRES < distance - self._best_distance < 10 * _PROGRESS_METRES:
            self._best_distance, self._best_tick = distance, self._ticks
        return self._ticks - self._best_tick > self._stall_ticks


def warm_up(model: Model, settings: Settings, heading: Heading | None = None) -> None:
    """Plan and brake once, so that nothing compiles while a robot waits."""
    pilot = Pilot(model, settings, heading=heading)
    moving = Odometry.planar(0, (0.8, 0.8, 0.0), (1.0, 0.0, 0.0))
    grid = Grid(np.ones((32, 32), np.uint8), (0.0, 0.0), model.settings.map.resolution)
    pilot.set_goals([(1.5, 0.8)])
    pilot.drive(moving, grid, history=np.zeros(history_width(model.dynamics)))
    brakes = pilot.supervisor.brakes
    brakes.advance(moving, None, brakes.command(moving, None), model.dynamics.dt)


def _command_limits(model: Model, settings: Settings) -> Floats:
    """2 x m: the settings' limits, narrowed to the commands that calibration has seen."""
    dynamics, planner = model.dynamics, settings.planner
    if dynamics.command == "accel" and dynamics.headingless:
        limit = np.full(2, planner.max_acceleration)
    elif dynamics.command == "twist" and dynamics.action == ("linear.x", "angular.z"):
        limit = np.array([planner.max_speed, planner.max_turn_rate])
    else:
        raise OcularError(
            "the planner drives a double integrator or a unicycle, and this "
            f"{model.settings.dynamics.model} model is neither"
        )
    bounds = model.regions.bounds[:, :, 3:]
    return np.array(
        [np.clip(bounds[:, 0].min(0), -limit, 0), np.clip(bounds[:, 1].max(0), 0, limit)]
    )
