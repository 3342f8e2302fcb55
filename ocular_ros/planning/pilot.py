"""Everything the planner node decides, without ROS: goals and plans, under a supervisor."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.errors import OcularError
from ocular_ros.model.model import Model
from ocular_ros.model.stepping import Heading
from ocular_ros.model.tracking import Widening
from ocular_ros.planning.costs import OFF_THE_LINE, Cost, Scene, default_costs
from ocular_ros.planning.driver import Decision, Driver
from ocular_ros.planning.fields import Field, distance_to_go, value_at, values_at
from ocular_ros.planning.mppi import Mppi
from ocular_ros.planning.objections import REASONS
from ocular_ros.readings import Odometry
from ocular_ros.settings import Settings
from ocular_ros.terrain.map import Grid

Point = tuple[float, float]

_NOWHERE = (math.nan, math.nan)
_ROOM_BESIDE_A_LINE = 0.5
"""Metres beyond the margin, for the tube. A line with less would be driven at a crawl."""
_ROUTE_TICKS = 5
_PROGRESS_METRES, _STALL_SECONDS = 0.15, 4.0
"""A robot that gains less in so long is stalled. That is far under a creep, and allows a turn."""
_GO_ROUND_METRES, _GO_ROUND_SECONDS, _MOST_GO_ROUNDS = 4.5, 2.0, 2
"""A car cannot reach a goal that lies beside it. After so long, it drives off and comes again."""


@dataclass
class _Leg:
    """The way to the present goal."""

    to_goals: list[Field] = field(default_factory=list)
    line_from: Point = _NOWHERE
    ticks: int = 0
    best_tick: int = 0
    best_distance: float = math.inf


@dataclass
class _Journey:
    """How far the robot has come with its goals."""

    goals: list[Point] = field(default_factory=list)
    detour: list[Point] = field(default_factory=list)
    go_rounds: int = 0
    state_at_rest: str = "idle"


class Pilot(Driver):
    """MPPI chooses the way, and the stopping rule the speed."""

    def __init__(
        self,
        model: Model,
        settings: Settings,
        seed: int = 0,
        may_shrink: bool = False,
        costs: Sequence[Cost] | None = None,
        heading: Heading | None = None,
    ) -> None:
        super().__init__(model, settings, heading, may_shrink)
        self._settings = self.settings.planner
        costs = default_costs(self.settings) if costs is None else costs
        self.mppi = Mppi(self.rollouts, self.limits, self._settings, costs, seed)
        self._journey, self._leg = _Journey(), _Leg()

    @property
    def goals(self) -> list[Point]:
        """Those that remain, in `odom`."""
        return self._journey.goals

    def take_over_from(self, other: Driver) -> None:
        """Go on with the goals and the plan of `other` too."""
        if isinstance(other, Pilot):
            # Not `set_goals`: a model may be swapped often, and no swap is a fresh start.
            self._journey, self._leg = other._journey, replace(other._leg, to_goals=[])
            self.mppi.take_over_from(other.mppi)
        super().take_over_from(other)

    def move_goals(self, goals: Sequence[Point]) -> None:
        """Put the remaining goals elsewhere, as when their frame has moved against `odom`."""
        if len(goals) != len(self.goals) or not np.isfinite(goals).all():
            raise OcularError(f"the {len(self.goals)} goals that remain need finite positions")
        self._journey.goals = list(goals)

    def set_goals(self, goals: Sequence[Point]) -> None:
        """Replace the goals (x, y in `odom`). The robot passes each and stops at the last."""
        if not np.isfinite(goals).all():
            raise OcularError("a goal's position is not finite")
        # A dense path is thinned: only two goals are looked at, and they must be worth a horizon.
        self._journey, self._leg = _Journey(), _Leg()
        for number, goal in enumerate(goals, 1):
            spacing = math.dist(goal, self.goals[-1]) if self.goals else math.inf
            if spacing >= self._settings.subgoal_tolerance or number == len(goals):
                self.goals.append(goal)
        if self.goals:
            self.supervisor.retry()

    def tick(self, now: float) -> Decision:
        """Drive if the supervisor allows it, and else stop. `now` is on its clock (s)."""
        supervisor = self.supervisor
        if isinstance(inputs := supervisor.check(now), str):
            self.mppi.reset()
            self.mppi.seconds_not_turning = 0.0  # It may be the fault that held the base still.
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
        rollouts, brakes = self.rollouts, self.supervisor.brakes
        rollouts.update(grid, odometry, widening, history)
        self._pass_goals(odometry)
        if not self.goals:
            return Decision(brakes.command(odometry), self._journey.state_at_rest)
        scene = self.scene()
        plan = self.mppi.step(scene)
        if not plan.feasible or not np.isfinite(plan.actions[0]).all():
            reason = "no rollout is feasible"
            if plan.limiting_cost != "collision":
                reason += f": the {plan.limiting_cost} cost is not finite"
            return Decision(brakes.command(odometry), "braking", reason)
        goal = scene.goal if scene.is_last_leg else _NOWHERE
        choice = self.rule.nearest(plan.actions[0], rollouts.from_body(self.supervisor.held), goal)
        self.mppi.note_executed(choice.action)
        command = np.clip(rollouts.to_body(choice.action), *self.limits)
        waited = self._seconds_without_progress(value_at(scene.to_goal, *odometry.position[:2]))
        if waited > _GO_ROUND_SECONDS:
            self._go_round(scene, odometry, is_stalled=waited > _STALL_SECONDS)
        if waited > _STALL_SECONDS:
            reason = REASONS[choice.objection] or f"held back by the {plan.limiting_cost} cost"
            return Decision(command, "stalled", reason, plan)
        return Decision(command, "driving", "", plan)

    def _pass_goals(self, odometry: Odometry) -> None:
        settings, here = self._settings, odometry.position[:2]
        journey = self._journey
        if journey.detour and math.dist(here, journey.detour[0]) <= settings.subgoal_tolerance:
            journey.detour, self._leg = [], _Leg()
        while len(self.goals) > 1 and math.dist(here, self.goals[0]) <= settings.subgoal_tolerance:
            del self.goals[0]
            journey.detour, journey.go_rounds, self._leg = [], 0, _Leg()
        at_rest = math.hypot(*odometry.twist[:2]) <= settings.rest_speed
        if (
            len(self.goals) == 1
            and at_rest
            and math.dist(here, self.goals[0]) <= settings.goal_tolerance
        ):
            self.goals.clear()
            journey.state_at_rest = "arrived"
            self.mppi.reset()

    def scene(self) -> Scene:
        """The distance fields of the present leg."""
        clearance, grid = self.rule.fields()[0], self.rollouts.ground.grid
        goals = (self._journey.detour + self.goals)[:2]
        radius = self._settings.robot_radius + self._settings.margin
        if not self._leg.to_goals:
            self._leg.to_goals = [distance_to_go(clearance, goal, radius) for goal in goals]
        elif (turn := self._leg.ticks % _ROUTE_TICKS) < len(goals):  # The way changes slowly.
            self._leg.to_goals[turn] = distance_to_go(clearance, goals[turn], radius)
        self._leg.ticks += 1
        goal = float(goals[0][0]), float(goals[0][1])
        self._hold_line(complex(*goal), clearance, radius)
        to_goal, to_next_goal = self._leg.to_goals[0], self._leg.to_goals[-1]
        return Scene(
            clearance, to_goal, to_next_goal, goal, len(goals) == 1, self._leg.line_from, grid
        )

    def _hold_line(self, goal: complex, clearance: Field, kept_clear: float) -> None:
        """Keep the line to the goal while it is open and the robot is near it."""
        here, anchor = complex(*self.rollouts.start[:2, 0]), complex(*self._leg.line_from)
        ahead = np.linspace(here, goal, 4 * len(clearance.values))
        room = values_at(clearance, ahead.real.copy(), ahead.imag.copy())
        wanted = min(kept_clear + _ROOM_BESIDE_A_LINE, room[0] - 0.05, room[-1] - 0.05)
        off = ((here - anchor) * (goal - anchor).conjugate()).imag
        if room.min() < max(wanted, kept_clear):
            self._leg.line_from = _NOWHERE
        elif not abs(off) < OFF_THE_LINE * abs(goal - anchor):
            self._leg.line_from = here.real, here.imag

    def _go_round(self, scene: Scene, odometry: Odometry, is_stalled: bool) -> None:
        """If nothing but the heading is in the way of the goal, head for open ground.

        If the goal is far, the robot must be at rest, since turning round is no progress either.
        """
        x, y, yaw = odometry.planar_pose
        is_near = math.dist((x, y), scene.goal) < _GO_ROUND_METRES / 2
        is_stuck = is_stalled and math.hypot(*odometry.twist) < self._settings.rest_speed
        steers = not self.rollouts.model.dynamics.headingless
        if self._journey.detour:
            self._journey.detour = []
        elif steers and (is_near or is_stuck) and math.isfinite(scene.line_from[0]):
            if self._journey.go_rounds == _MOST_GO_ROUNDS:
                return
            turns = np.linspace(-math.pi, math.pi, 17)
            spots = complex(x, y) + _GO_ROUND_METRES * np.exp(1j * (yaw + turns))
            room = values_at(scene.clearance, spots.real.copy(), spots.imag.copy())
            best = spots[np.argmax(room.clip(max=_GO_ROUND_METRES) - np.abs(turns))]
            self._journey.detour = [(best.real, best.imag)]
            self._journey.go_rounds += 1
        else:
            return
        self._leg = _Leg()

    def _seconds_without_progress(self, distance: float) -> float:
        # A longer way is progress too: it means that a new obstacle has come into view.
        if not -_PROGRESS_METRES < distance - self._leg.best_distance < 10 * _PROGRESS_METRES:
            self._leg.best_distance, self._leg.best_tick = distance, self._leg.ticks
        return (self._leg.ticks - self._leg.best_tick) * self.rollouts.model.dynamics.dt

    def _rehearse(self, odometry: Odometry, grid: Grid, history: Floats) -> None:
        self.set_goals([(1.5, 0.8)])
        self.drive(odometry, grid, history=history)
