"""The `ocular_simulator` node, which stands where Isaac Sim would."""

import time
from typing import Any

import numpy as np
from rclpy.node import Node

from ocular_ros.arrays import Floats
from ocular_ros.errors import OcularError
from ocular_ros.messages import cdr
from ocular_ros.messages.motion import action_from
from ocular_ros.nodes.endpoints import LATCHED, message_class, require_message
from ocular_ros.nodes.parameters import Parameters
from ocular_ros.nodes.spinning import Stoppable, create_steady_timer
from ocular_ros.nodes.subscriptions import Input, Received, Subscriptions
from ocular_ros.research.sim.body import LOCKSTEP_PATIENCE
from ocular_ros.research.sim.bridge import latched_messages, step_messages
from ocular_ros.research.sim.maps import world_named
from ocular_ros.research.sim.simulator import Robot, Simulator
from ocular_ros.settings import Settings

_OTHER_GROUPS = tuple(set(Settings.model_fields) - {"simulator", "dynamics"})


class SimulatorNode(Stoppable, Node):  # type: ignore[misc]
    """The robot is parked until its first command, and then holds each one until the next."""

    def __init__(self) -> None:
        super().__init__("ocular_simulator", automatically_declare_parameters_from_overrides=True)
        settings = Parameters(self, _refuse_change, without=_OTHER_GROUPS).settings
        self._settings = settings.simulator
        robot = Robot.on_ice(settings.dynamics.model, self._settings.delay, self._settings.slip)
        self._simulator = Simulator(world_named(self._settings.map), robot, self._settings.seed)
        self._model = robot.physics.model
        self._topic_publishers: dict[str, Any] = {}
        self._publish(latched_messages(self._simulator), LATCHED)
        self._publish(step_messages(self._simulator), 10)
        command = self._model.command_input
        require_message(cdr.INPUT_TYPES[command][0])
        Subscriptions(self, {command: Input(command, cdr.INPUT_TYPES[command])}, self._on_commands)
        self._action: Floats | None = None
        self._answered = False
        self._awaited_since: float | None = None
        self._timer = create_steady_timer(
            self, self._model.dt / self._settings.speed, self._on_timer
        )
        self.get_logger().info(f"simulating {self._settings.map}")

    def _on_commands(self, messages: list[Received]) -> None:
        for _, typename, raw in messages:
            action = action_from(cdr.decode(raw, typename), self._model)
            if np.isfinite(action).all():
                self._action, self._answered = action, True
        if self._answered and self._awaited_since is not None:
            self._timer.reset()
            self._step()

    def _on_timer(self) -> None:
        if self._settings.lockstep and self._action is not None and not self._answered:
            self._awaited_since = self._awaited_since or time.monotonic()
            if time.monotonic() - self._awaited_since < LOCKSTEP_PATIENCE:
                return
        self._step()

    def _step(self) -> None:
        self._answered, self._awaited_since = False, None
        if self._action is None:
            self._simulator.stamp += self._model.step
        else:
            self._simulator.step(self._action)
        self._publish(step_messages(self._simulator), 10)

    def _publish(self, messages: dict[str, Any], qos: Any) -> None:
        for topic, message in messages.items():
            if topic not in self._topic_publishers:
                ros_class = message_class(message.__msgtype__)
                self._topic_publishers[topic] = ros_class and self.create_publisher(
                    ros_class, topic, qos
                )
            if publisher := self._topic_publishers[topic]:
                publisher.publish(cdr.encode(message))


def _refuse_change(_: Settings) -> None:
    raise OcularError("the simulator's settings are fixed while it runs")
