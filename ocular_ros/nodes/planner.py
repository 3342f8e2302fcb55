"""The `ocular_planner` node. It knows the world only through its topics and the model folder."""

import math
import time
from typing import Any

import numpy as np
from rclpy.duration import Duration
from rclpy.node import Node

from ocular_ros.arrays import Floats
from ocular_ros.ellipses import ellipse
from ocular_ros.errors import OcularError
from ocular_ros.installed import model_folder
from ocular_ros.messages import cdr
from ocular_ros.messages.gaussians import gaussian_fields, table_from, widening_from
from ocular_ros.messages.grids import grid_from
from ocular_ros.messages.interface import PLANNER_GOALS, PLANNER_OUTPUTS
from ocular_ros.messages.motion import (
    build_command,
    build_path,
    frames_of,
    goals_from,
    odometry_from,
)
from ocular_ros.model.folder import load
from ocular_ros.nodes.diagnostics import OK, WARN, Diagnostics, Report
from ocular_ros.nodes.endpoints import create_publishers, message_class
from ocular_ros.nodes.markers import GREEN, outline_markers
from ocular_ros.nodes.parameters import Parameters
from ocular_ros.nodes.spinning import Stoppable, create_steady_timer
from ocular_ros.nodes.subscriptions import Input, Received, Subscriptions
from ocular_ros.planning.driver import Decision
from ocular_ros.planning.pilot import Pilot, warm_up
from ocular_ros.planning.rollouts import LONGEST_STOP
from ocular_ros.planning.supervisor import CalibratorState
from ocular_ros.research.sim.heading import face_travel
from ocular_ros.settings import Settings
from ocular_ros.status import Fault, Status

_OTHER_MODEL = "the calibrator runs another model: give both nodes the same `model`"
_OTHER_GROUPS = ("monitor", "camera", "simulator", "autostart", "command_timeout")


class PlannerNode(Stoppable, Node):  # type: ignore[misc]
    """Plans at each `dt` of odometry time. Without a goal it only stops its own motion."""

    def __init__(self) -> None:
        super().__init__("ocular_planner", automatically_declare_parameters_from_overrides=True)
        self._settings = settings = Parameters(self, self._apply, without=_OTHER_GROUPS).settings
        model = load(model_folder(settings.model))
        self._heading = face_travel if settings.simulator.turning_base else None
        warm_up(model, settings, self._heading)
        self._pilot, self._dynamics = Pilot(model, settings, heading=self._heading), model.dynamics
        command = model.dynamics.command_input
        command_class = message_class(cdr.INPUT_TYPES[command][settings.planner.stamped])
        self._commands = self.create_publisher(command_class, getattr(settings.topics, command), 10)
        publishers = create_publishers(self, PLANNER_OUTPUTS)
        self._plans, self._tubes = publishers["~/plan"], publishers["~/tube"]
        self._diagnostics = Diagnostics(self)
        self._frames = ("odom", "base_link")
        self._waiting_goal: Any = None
        self._problems: dict[str, str] = {}
        self._decision = Decision(None, "idle", "waiting for a goal")
        self._exit_by = math.inf
        inputs = {
            **{
                name: Input(name, (each.typename,), takes_latched=True)
                for name, each in PLANNER_GOALS.items()
            },
            "gaussians": Input("ocular/gaussians", (cdr.POINT_CLOUD,)),
            "widening": Input("ocular/widening", (cdr.POINT_CLOUD,), depth=1),
            "terrain": Input("ocular/terrain", (cdr.OCCUPANCY_GRID,), depth=1),
            "odom": Input(settings.topics.odom, (cdr.ODOMETRY,), depth=100),
        }
        self._inputs = inputs
        subscriptions = Subscriptions(self, inputs, self._on_messages)
        subscriptions.create_timer(model.dynamics.dt / 5, self._tick_if_due)
        self._pilot.supervisor.topics = {name: each.topic for name, each in inputs.items()}
        create_steady_timer(self, 1.0, self._report)

    def on_stop(self) -> bool:
        """Brake to rest, and end on a zero command: a base may hold the last one for ever."""
        supervisor, now = self._pilot.supervisor, time.monotonic()
        supervisor.objections["stopping"] = "shutting down"
        self._waiting_goal, self._exit_by = None, min(self._exit_by, now + LONGEST_STOP)
        self._pilot.set_goals([])
        if supervisor.engaged:
            if now < self._exit_by:
                return False
            self._send(np.zeros(2))
        self._commands.wait_for_all_acked(Duration(seconds=1))
        return True

    def on_exception(self, error: Exception) -> None:
        """Drop the goals, so that the next ticks brake. This one's command is lost: send zero."""
        self._problems["goal"] = self._diagnostics.note_exception(error)
        self._pilot.set_goals([])
        if self._pilot.supervisor.engaged:
            self._send(np.zeros(2))

    def _on_messages(self, messages: list[Received]) -> None:
        for name, typename, raw in messages:
            try:
                self._take(name, typename, raw)
                self._problems.pop(name, None)
            except OcularError as error:
                self._problems[name] = f"{name}: {error}"
        self._tick_if_due()

    def _take(self, name: str, typename: str, raw: bytes) -> None:
        message, supervisor = cdr.decode(raw, typename), self._pilot.supervisor
        if name == "odom":
            self._frames = frames_of(message)
            supervisor.add_odometry(odometry_from(message), time.monotonic())
        elif name == "terrain":
            supervisor.add_grid(grid_from(message), time.monotonic())
        elif name == "widening":
            supervisor.widening = widening_from(message)
        elif name == "gaussians":
            self._take_row(cdr.stamp_of(message), table_from(message))
        else:
            self._waiting_goal = message

    def _take_row(self, stamp: int, table: Any) -> None:
        model, supervisor = self._pilot.rollouts.model, self._pilot.supervisor
        supervisor.objections["model"] = _OTHER_MODEL
        if (
            len(table) != 1
            or table.dtype.names != gaussian_fields(model)
            or table["model_id"][0] != model.fingerprint
        ):
            return
        row = table[0]
        levels = float(row["alpha"]), float(row["confidence"])
        if levels != (model.settings.alpha, model.settings.confidence):
            self._pilot.use(model.at(*levels))
        status, fault = Status(int(row["status"])), Fault(int(row["fault"]))
        state = CalibratorState(stamp, status, fault)
        supervisor.add_calibrator_state(state, time.monotonic())
        del supervisor.objections["model"]

    def _tick_if_due(self) -> None:
        supervisor, now, before = self._pilot.supervisor, time.monotonic(), self._decision
        if not supervisor.is_due(now):
            return
        odometry, rows = supervisor.fresh_odometry(now), self._inputs["gaussians"]
        if odometry and self._waiting_goal:
            self._accept_goal()
        supervisor.objections.pop("calibrators", None)
        if (count := rows.publishers) > 1:
            supervisor.objections["calibrators"] = f"{count} calibrators publish on {rows.topic}"
        self._decision = self._pilot.tick(now)
        # Controllers drop a command whose stamp is old, and take zero to mean now.
        stamp = odometry.stamp if odometry else 0
        if self._decision.command is not None:
            self._send(self._decision.command, stamp)
        self._show_plan(stamp)
        if self._decision[1:3] != before[1:3]:
            self._report()

    def _accept_goal(self) -> None:
        message, self._waiting_goal = self._waiting_goal, None
        try:
            self._pilot.set_goals(goals_from(message, self._frames[0]))
            self._problems.pop("goal", None)
        except OcularError as error:
            self._problems["goal"] = str(error)

    def _send(self, command: Floats, stamp: int = 0) -> None:
        header = (
            cdr.build_header(stamp, self._frames[1]) if self._settings.planner.stamped else None
        )
        self._commands.publish(cdr.encode(build_command(command, self._dynamics, header)))

    def _show_plan(self, stamp: int) -> None:
        if (plan := self._decision.plan) is None:
            return
        poses, frame = plan.poses, self._frames[0]
        if self._plans.get_subscription_count():
            self._plans.publish(cdr.encode(build_path(stamp, frame, poses)))
        if self._tubes.get_subscription_count():
            shapes = self._pilot.rollouts.tube_shapes(len(poses))
            steps = zip(poses, plan.rollout.radius, shapes, strict=True)
            outlines = [
                ellipse(pose, np.zeros(2), radius**2 * shape) for pose, radius, shape in steps
            ]
            self._tubes.publish(outline_markers(stamp, frame, {"tube": (outlines, GREEN)}))

    def _report(self) -> None:
        _, state, reason, _ = self._decision
        problems = list(self._problems.values())
        level = WARN if problems or state in ("braking", "stalled") else OK
        message = "; ".join([f"{state}: {reason}" if reason else state, *problems])
        self._diagnostics.publish(
            {"state": Report(level, message, {"goals left": len(self._pilot.goals)})}
        )

    def _apply(self, settings: Settings) -> None:
        """A new model or new weights take effect at once; what shapes the topics cannot."""
        model = load(model_folder(settings.model))
        wiring = [(each.topics, each.planner.stamped) for each in (settings, self._settings)]
        if (
            wiring[0] != wiring[1]
            or model.settings.dynamics != self._pilot.rollouts.model.settings.dynamics
        ):
            raise OcularError(
                "topics, planner.stamped and the dynamics are fixed while the planner runs"
            )
        pilot = Pilot(model, settings, heading=self._heading)
        pilot.take_over_from(self._pilot)
        if model.fingerprint != self._pilot.rollouts.model.fingerprint:
            pilot.supervisor.objections["model"] = _OTHER_MODEL  # Until a row shows otherwise.
        self._pilot, self._settings = pilot, settings
