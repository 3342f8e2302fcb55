"""What planner and guard share: the calibrator's model, the base, and stopping."""

import math
import time
from collections.abc import Mapping
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from rclpy.node import Node

from ocular_ros.arrays import Floats
from ocular_ros.errors import OcularError
from ocular_ros.messages import cdr
from ocular_ros.messages.interface import Topic
from ocular_ros.messages.motion import build_path
from ocular_ros.model.model import Model
from ocular_ros.model.stepping import Heading
from ocular_ros.nodes.command_output import CommandOutput
from ocular_ros.nodes.diagnostics import ERROR, OK, WARN, Diagnostics, Report, describe
from ocular_ros.nodes.driver_inputs import DriverInputs
from ocular_ros.nodes.endpoints import create_publishers, require_message
from ocular_ros.nodes.following import ModelLoader
from ocular_ros.nodes.markers import GREEN, ORANGE, tube_markers
from ocular_ros.nodes.parameters import Parameters
from ocular_ros.nodes.spinning import Stoppable, create_steady_timer
from ocular_ros.nodes.subscriptions import Input, Received, Subscriptions
from ocular_ros.planning.driver import Decision, Driver
from ocular_ros.planning.rollouts import LONGEST_STOP
from ocular_ros.research.sim.heading import face_travel
from ocular_ros.settings import Settings

Kind = TypeVar("Kind", bound=Driver)

_OTHER_GROUPS = ("monitor", "camera", "simulator", "autostart")
_MODEL_TOPIC = "ocular/model"
_OTHER_ROBOT = "the calibrator's dynamics or camera have changed"
_POLL_SECONDS = 0.05
_MATCH_SECONDS = 0.25
_STOP_AFTER_EXCEPTION_SECONDS = 1.0


class _Prepared(NamedTuple):
    model: Model
    settings: Settings
    driver: Any


class DriverNode(Stoppable, Node, Generic[Kind]):  # type: ignore[misc]
    """Until the calibrator's model has come, it subscribes to nothing else and commands nothing."""

    base: CommandOutput
    inputs: DriverInputs
    """These two are there once `driver` is."""

    def __init__(self, name: str, outputs: Mapping[str, Topic]) -> None:
        super().__init__(name, automatically_declare_parameters_from_overrides=True)
        self.settings = Parameters(self, self._apply, without=_OTHER_GROUPS).settings
        self.outputs = create_publishers(self, outputs)
        self.driver: Kind | None = None
        self.decision = Decision(None, "idle")
        self.problems: dict[str, str] = {}
        self._diagnostics = Diagnostics(self)
        self._loader = ModelLoader(self._prepare)
        self._other_robot: _Prepared | None = None
        self._refusal = ""
        self._raised_at = self._shown_at = -math.inf
        self._exit_by = math.inf
        self._subscribe({}, _POLL_SECONDS)
        create_steady_timer(self, 1.0, self.report)
        create_steady_timer(self, _MATCH_SECONDS, self._match_base)

    def build(self, model: Model, settings: Settings, heading: Heading | None) -> Kind:
        """A new driver. It is also called from the loading thread."""
        raise NotImplementedError

    def requests(self, driver: Kind) -> dict[str, Input]:
        """The topics on which the robot is asked to move."""
        raise NotImplementedError

    def take_requests(self, driver: Kind, messages: list[Received]) -> None:
        """Act on those that have just arrived, oldest first, after all other inputs."""
        raise NotImplementedError

    def before_tick(self, driver: Kind, now: float) -> None:
        """Bring the driver up to date."""

    def give_up(self, driver: Kind, reason: str) -> None:
        """Forget whatever would move the robot again once it has stopped."""

    def on_change(self) -> None:
        """The decision's state or its reason has changed."""

    def figures(self) -> dict[str, object]:
        """Values for /diagnostics."""
        return {}

    @property
    def is_leaving(self) -> bool:
        """Whether the robot is being stopped for good, so that requests are ignored."""
        return self._exit_by < math.inf or self._other_robot is not None

    def on_stop(self) -> bool:
        """Brake to rest, and end on a zero command: a base may hold the last one for ever."""
        if (driver := self.driver) is None:
            return True
        now = time.monotonic()
        driver.supervisor.objections["stopping"] = "shutting down"
        self._exit_by = min(self._exit_by, now + LONGEST_STOP)
        self.give_up(driver, "")
        if driver.supervisor.engaged:
            if now < self._exit_by:
                return False
            self._send_zero(driver)
        self.base.flush()
        return True

    def on_exception(self, error: Exception) -> None:
        """Make the next ticks brake. This one's command is lost: send zero."""
        words, self._raised_at = self._diagnostics.note_exception(error), time.monotonic()
        if driver := self.driver:
            driver.supervisor.objections["exception"] = words
            self.give_up(driver, words)
            if driver.supervisor.engaged:
                self._send_zero(driver)

    def execute(self, driver: Kind, decision: Decision, now: float) -> None:
        """Send the decision's command, and only then tell of it."""
        # Controllers drop a command whose stamp is old, and take zero to mean now. The odometry's
        # stamp is on the base's own clock, which this node's need not be.
        odometry = driver.supervisor.fresh_odometry(now)
        stamp = odometry.stamp if odometry else 0
        if decision.command is not None:
            self.base.send(decision.command, stamp, self.inputs.frames[1])
        before, self.decision = self.decision, decision
        if (decision.state, decision.reason) != (before.state, before.reason):
            self.on_change()
        if decision.plan and now - self._shown_at >= driver.rollouts.model.dynamics.dt / 2:
            self._shown_at = now
            self._show(driver, decision.plan.poses, decision.plan.rollout.radius, stamp)

    def state(self) -> str:
        """The state, and after a colon any reason for it."""
        state, reason = self.decision.state, self.decision.reason
        if self.driver is None:
            waiting = f"for the calibrator's model on {self._topics['model'].topic}"
            state = "waiting"
            reason = self._refusal or (
                "for the model to load" if self._loader.is_pending else waiting
            )
        return f"{state}: {reason}" if reason else state

    def report(self) -> None:
        """Publish /diagnostics."""
        is_held = self.driver is None or self.decision.state in ("braking", "stalled")
        level = ERROR if self._refusal else WARN if self.problems or is_held else OK
        values = self.figures()
        if self.driver:
            values["model_id"] = self.driver.rollouts.model.fingerprint
            values["publishes"] = f"{' and '.join(self.base.typenames)} on {self.base.topic}"
        state = self.state()
        unsaid = [each for each in (self._refusal, *self.problems.values()) if each not in state]
        message = "; ".join([state, *unsaid])
        self._diagnostics.publish({"state": Report(level, message, values)})

    def _build(self, model: Model, settings: Settings) -> Kind:
        """At the calibrator's alpha and confidence, whatever this node was given."""
        levels = model.settings.model_dump(include={"alpha", "confidence"})
        heading = face_travel if settings.simulator.turning_base else None
        return self.build(model, settings.model_copy(update=levels), heading)

    def _prepare(self, model: Model) -> _Prepared:
        settings = self.settings
        require_message(cdr.INPUT_TYPES[model.dynamics.command_input][0])
        driver = self._build(model, settings)
        self._build(model, settings).warm_up()
        used = driver.rollouts.model
        _ = used.predictor, used.tube_thresholds2, used.fingerprint  # Or a command waits for them.
        return _Prepared(model, settings, driver)

    def _follow_model(self) -> None:
        try:
            if prepared := self._loader.poll():
                self._refusal, self._other_robot = "", None
            if prepared := prepared or self._other_robot:
                self._adopt(prepared)
        except Exception as error:
            self._refusal = f"the calibrator's model cannot be used: {describe(error)}"
            self._other_robot = None
            self.report()

    def _adopt(self, prepared: _Prepared) -> None:
        model, settings, driver = prepared
        old = self.driver
        if settings is not self.settings:
            driver = self._build(model, self.settings)
        if old and _kind(old.rollouts.model) == _kind(model):
            driver.take_over_from(old)
            self.driver = driver
        elif old and old.supervisor.engaged:
            self._other_robot = prepared
            self.give_up(old, _OTHER_ROBOT)
        elif self._exit_by == math.inf:
            self._connect(driver)

    def _connect(self, driver: Kind) -> None:
        """Start afresh, on the topics of this driver's kind of robot."""
        if self.driver:
            self.base.flush()
            self.base.destroy()
        dynamics, topics = driver.rollouts.model.dynamics, self.settings.topics
        self.base = CommandOutput(self, getattr(topics, dynamics.command_input), dynamics)
        self.driver, self._other_robot = driver, None
        self.inputs, self._requests = DriverInputs(driver), self.requests(driver)
        self._match_base()
        self._listener.destroy()
        self._subscribe(self.inputs.topics | self._requests, dynamics.dt / 5)
        self.on_change()

    def _subscribe(self, inputs: dict[str, Input], period: float) -> None:
        model = Input(_MODEL_TOPIC, (cdr.BYTES,), depth=1, takes_latched=True)
        self._topics = {"model": model, **inputs}
        self._listener = Subscriptions(self, self._topics, self._on_messages)
        self._listener.create_timer(period, self._on_timer)

    def _match_base(self) -> None:
        if self.driver:
            found = self.get_publishers_info_by_topic(self._topics["model"].topic)
            calibrators = [(each.node_namespace, each.node_name) for each in found]
            self.base.match(self.settings.planner.stamped, calibrators)

    def _on_timer(self) -> None:
        self._tick_if_due()
        self._follow_model()

    def _on_messages(self, messages: list[Received]) -> None:
        requests = []
        for message in messages:
            if message.name == "model":
                self._loader.offer(message.raw)
            elif message.name in self._requests:
                requests.append(message)
            elif self.driver:
                try:
                    self.inputs.take(self.driver, message, self._loader.is_pending)
                    self.problems.pop(message.name, None)
                except OcularError as error:
                    self.problems[message.name] = f"{message.name}: {error}"
        if self.driver and requests and not self.is_leaving:
            self._object(self.driver, time.monotonic())
            self.take_requests(self.driver, requests)
        self._tick_if_due()

    def _object(self, driver: Kind, now: float) -> None:
        """Tell the supervisor what only a node can know."""
        supervisor, own = driver.supervisor, {"refusal": self._refusal}
        own["robot"] = _OTHER_ROBOT if self._other_robot else ""
        if now - self._raised_at > _STOP_AFTER_EXCEPTION_SECONDS:
            own["exception"] = ""
        reasons = supervisor.objections | self.inputs.objections() | own
        supervisor.objections = {name: reason for name, reason in reasons.items() if reason}
        supervisor.silences = self.inputs.silences()

    def _tick_if_due(self) -> None:
        now = time.monotonic()
        if self.driver and self.driver.supervisor.is_due(now):
            self._object(self.driver, now)
            self.before_tick(self.driver, now)
            self.execute(self.driver, self.driver.tick(now), now)

    def _send_zero(self, driver: Kind) -> None:
        self.base.send(
            np.zeros(len(driver.rollouts.model.dynamics.action)), 0, self.inputs.frames[1]
        )

    def _show(self, driver: Kind, poses: Floats, radii: Floats, stamp: int) -> None:
        path, tube, frame = self.outputs["~/plan"], self.outputs["~/tube"], self.inputs.frames[0]
        if path.get_subscription_count():
            path.publish(cdr.encode(build_path(stamp, frame, poses)))
        if tube.get_subscription_count() and len(poses):
            spreads = radii[:, None, None] ** 2 * driver.rollouts.tube_shapes(len(poses))
            colour = ORANGE if self.decision.reason else GREEN
            tube.publish(tube_markers(stamp, frame, poses, spreads, colour))

    def _apply(self, settings: Settings) -> None:
        """New weights and limits take effect at once; the topics cannot change."""
        if settings.topics != self.settings.topics:
            raise OcularError(f"the topics are fixed while {self.get_name()} runs")
        if self.driver:
            driver = self._build(self.driver.rollouts.model, settings)
            driver.take_over_from(self.driver)
            self.driver = driver
        self.settings = settings
        if self._refusal:
            self._loader.retry()


def _kind(model: Model) -> object:
    """What decides the topics."""
    return model.settings.dynamics, model.settings.terrain.has_camera
