"""The `ocular_planner` node. It knows the world only through its topics and the model folder."""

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
from ocular_ros.messages.gaussians import table_from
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
from ocular_ros.planning.pilot import Decision, Pilot, warm_up
from ocular_ros.readings import SECOND, Odometry
from ocular_ros.settings import Settings
from ocular_ros.status import Status
from ocular_ros.stream.odometry import Break, OdometryHistory
from ocular_ros.terrain.map import Grid

_LONGEST_STOP_SECONDS = 15.0
_OTHER_GROUPS = ("monitor", "camera", "simulator", "autostart", "command_timeout")


class PlannerNode(Stoppable, Node):  # type: ignore[misc]
    """Plans at each `dt` of odometry time, and commands nothing until it has had a goal."""

    def __init__(self) -> None:
        super().__init__("ocular_planner", automatically_declare_parameters_from_overrides=True)
        self._settings = settings = Parameters(self, self._apply, without=_OTHER_GROUPS).settings
        model = load(model_folder(settings.model))
        warm_up(model, settings)
        self._pilot, self._dynamics = Pilot(model, settings), model.dynamics
        self._step = model.dynamics.step
        command = model.dynamics.command_input
        command_class = message_class(cdr.INPUT_TYPES[command][settings.planner.stamped])
        self._commands = self.create_publisher(command_class, getattr(settings.topics, command), 10)
        publishers = create_publishers(self, PLANNER_OUTPUTS)
        self._plans, self._tubes = publishers["~/plan"], publishers["~/tube"]
        self._diagnostics = Diagnostics(self)
        self._history = OdometryHistory(self._step)
        self._odometry: Odometry | None = None
        self._grid: Grid | None = None
        self._live: Any = None
        self._frames = ("odom", "base_link")
        self._waiting_goal: Any = None
        self._problems: dict[str, str] = {}
        self._decision = Decision(np.zeros(2), "idle", "waiting for a goal")
        self._engaged = False
        self._stopping, self._stop_by = "", 0.0
        self._ticked_at, self._ticked_stamp = 0.0, -SECOND
        inputs = {
            **{
                name: Input(name, (each.typename,), takes_latched=True)
                for name, each in PLANNER_GOALS.items()
            },
            "gaussians": Input("ocular/gaussians", (cdr.POINT_CLOUD,)),
            "terrain": Input("ocular/terrain", (cdr.OCCUPANCY_GRID,), depth=1),
            "odom": Input(settings.topics.odom, (cdr.ODOMETRY,), depth=100),
        }
        self._inputs = inputs
        subscriptions = Subscriptions(self, inputs, self._on_messages)
        subscriptions.create_timer(model.dynamics.dt / 5, self._tick_if_due)
        create_steady_timer(self, 1.0, self._report)

    def on_stop(self) -> bool:
        """Brake to rest, and end on a zero command: a base may hold the last one for ever."""
        if not self._engaged:
            return True
        if not self._stopping:
            self._stopping = "shutting down"
            self._stop_by = time.monotonic() + _LONGEST_STOP_SECONDS
        if self._decision.command.any() and time.monotonic() < self._stop_by:
            return False
        self._send(np.zeros(2))
        self._commands.wait_for_all_acked(Duration(seconds=1))
        return True

    def on_exception(self, error: Exception) -> None:
        """Drop the goals, so that the next ticks brake. This one's command is lost: send zero."""
        self._problems["goal"] = self._diagnostics.note_exception(error)
        self._pilot.set_goals([])
        if self._engaged and self._decision.command.any():
            self._send(np.zeros(2))

    def _on_messages(self, messages: list[Received]) -> None:
        for name, typename, raw in messages:
            try:
                self._take(name, typename, raw)
                self._problems.pop(name, None)
            except OcularError as error:
                self._problems[name] = f"{name}: {error}"
        self._tick_if_due()

    def _tick_if_due(self) -> None:
        """Tick if odometry has advanced a step or has gone silent."""
        odometry = None if self._is_silent("odom") else self._odometry
        if odometry and abs(odometry.stamp - self._ticked_stamp) >= 0.95 * self._step:
            self._ticked_stamp = odometry.stamp
            self._tick(odometry)
        elif not odometry and time.monotonic() - self._ticked_at >= 0.9 * self._dynamics.dt:
            self._tick(None)

    def _take(self, name: str, typename: str, raw: bytes) -> None:
        message = cdr.decode(raw, typename)
        if name == "odom":
            self._frames = frames_of(message)
            self._take_odometry(odometry_from(message))
        elif name == "terrain":
            self._grid = grid_from(message)
        elif name == "gaussians":
            self._take_calibration(table_from(message))
        else:
            self._waiting_goal = message

    def _take_odometry(self, reading: Odometry) -> None:
        if not reading.is_finite:
            self._odometry = None
        elif not self._history.is_repeat(reading):
            self._odometry = reading
            if self._history.add(reading) in (Break.CLOCK_JUMP, Break.TELEPORT):
                self._grid = None

    def _take_calibration(self, table: Any) -> None:
        self._live, model = None, self._pilot.rollouts.model
        if (
            len(table) != 1
            or "model_id" not in table.dtype.names
            or table["model_id"][0] != model.fingerprint
        ):
            raise OcularError("the calibrator runs another model: give both nodes the same `model`")
        levels = float(table["alpha"][0]), float(table["confidence"][0])
        if levels != (model.settings.alpha, model.settings.confidence):
            self._pilot.use(model.at(*levels))
        self._live = table[0]

    def _is_silent(self, name: str) -> bool:
        timeout = max(self._settings.planner.input_timeout, 3 * self._dynamics.dt)
        return time.monotonic() - self._inputs[name].received_at > timeout

    def _reason_to_brake(self, odometry: Odometry | None) -> str:
        if self._stopping:
            return self._stopping
        if odometry is None:
            return f"{self._inputs['odom'].topic} is silent or not finite"
        for name, value in (("gaussians", self._live), ("terrain", self._grid)):
            if value is None or self._is_silent(name):
                return (
                    self._problems.get(name)
                    or f"the calibrator is silent on {self._inputs[name].topic}"
                )
        return (
            "the calibrator's images are stale"
            if self._live["status"] == Status.STALE_IMAGES
            else ""
        )

    def _tick(self, odometry: Odometry | None) -> None:
        elapsed, self._ticked_at = time.monotonic() - self._ticked_at, time.monotonic()
        before, steps = self._decision, min(round(elapsed / self._dynamics.dt), 100)
        if odometry and self._waiting_goal:
            self._accept_goal()
        if (reason := self._reason_to_brake(odometry)) or not (odometry and self._grid):
            self._decision = self._pilot.brake(reason, odometry, self._grid, steps)
        else:
            self._decision = self._pilot.drive(odometry, self._grid, float(self._live["widening"]))
        self._engaged |= self._decision.plan is not None
        # One zero is enough; more would fight whoever else commands the base.
        if self._engaged and (self._decision.command.any() or before.command.any()):
            self._send(self._decision.command)
        self._show_plan()
        if self._decision[1:3] != before[1:3]:
            self._report()

    def _accept_goal(self) -> None:
        message, self._waiting_goal = self._waiting_goal, None
        try:
            self._pilot.set_goals(goals_from(message, self._frames[0]))
            self._problems.pop("goal", None)
        except OcularError as error:
            self._problems["goal"] = str(error)

    def _send(self, command: Floats) -> None:
        # Controllers drop a command whose stamp is old, and take zero to mean now.
        stamp = self._odometry.stamp if self._odometry and not self._is_silent("odom") else 0
        header = (
            cdr.build_header(stamp, self._frames[1]) if self._settings.planner.stamped else None
        )
        self._commands.publish(cdr.encode(build_command(command, self._dynamics, header)))

    def _show_plan(self) -> None:
        if (plan := self._decision.plan) is None:
            return
        poses, stamp, frame = plan.poses, self._ticked_stamp, self._frames[0]
        if self._plans.get_subscription_count():
            self._plans.publish(cdr.encode(build_path(stamp, frame, poses)))
        if self._tubes.get_subscription_count():
            steps = zip(poses, plan.rollout.radius, self._pilot.rollouts.tube_shapes, strict=False)
            outlines = [
                ellipse(pose, np.zeros(2), radius**2 * shape) for pose, radius, shape in steps
            ]
            self._tubes.publish(outline_markers(stamp, frame, {"tube": (outlines, GREEN)}))

    def _report(self) -> None:
        _, state, reason, _ = self._decision
        problems = [each for each in self._problems.values() if each != reason]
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
        pilot = Pilot(model, settings)
        pilot.take_over_from(self._pilot)
        self._pilot, self._settings, self._live = pilot, settings, None
