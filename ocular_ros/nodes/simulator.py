"""The `ocular_simulator` node, which stands where Isaac Sim would."""

import time
from typing import Any

import numpy as np
from rclpy.node import Node

from ocular_ros.arrays import Floats
from ocular_ros.errors import OcularError
from ocular_ros.messages import cdr
from ocular_ros.messages.motion import action_from
from ocular_ros.nodes.inbox import Inbox, Input
from ocular_ros.nodes.parameters import Parameters
from ocular_ros.nodes.session import LATCHED, message_class
from ocular_ros.research.sim.body import LOCKSTEP_PATIENCE
from ocular_ros.research.sim.bridge import latched_messages, step_messages
from ocular_ros.research.sim.maps import world_named
from ocular_ros.research.sim.simulator import Robot, Simulator
from ocular_ros.settings import Settings

_OTHER_GROUPS = tuple(set(Settings.model_fields) - {"simulator", "dynamics"})


class SimulatorNode(Node):  # type: ignore[misc]
    """The robot is parked until its first command, and then holds each one until the next."""

    def __init__(self) -> None:
        super().__init__("ocular_simulator", automatically_declare_parameters_from_overrides=True)
        settings = Parameters(self, _refuse_change, without=_OTHER_GROUPS).settings
        self._settings = settings.simulator
        robot = Robot.on_ice(settings.dynamics.model)
        self._simulator = Simulator(world_named(self._settings.map), robot, self._settings.seed)
        self._model = robot.physics.model
        self._outlets: dict[str, Any] = {}
        self._publish(latched_messages(self._simulator), LATCHED)
        self._publish(step_messages(self._simulator), 10)
        command = self._model.command_input
        self._inbox = Inbox(self, {command: Input(command, cdr.INPUT_TYPES[command])})
        self._action: Floats | None = None
        self._answered = False
        self._due = time.monotonic()
        self.get_logger().info(f"simulating {self._settings.map}")

    def work(self, timeout: float) -> None:
        """Take in commands, and step when a step is due."""
        awaiting = self._settings.lockstep and self._action is not None and not self._answered
        due = self._due + LOCKSTEP_PATIENCE * awaiting
        for _, _, typename, raw in self._inbox.receive(
            min(timeout, max(due - time.monotonic(), 0))
        ):
            action = action_from(cdr.decode(raw, typename), self._model)
            if np.isfinite(action).all():
                self._action, self._answered = action, True
        if (now := time.monotonic()) < due:
            return
        period = self._model.dt / self._settings.speed
        self._due, self._answered = max(self._due + period, now + period / 2), False
        if self._action is None:
            self._simulator.stamp += self._model.step
        else:
            self._simulator.step(self._action)
        self._publish(step_messages(self._simulator), 10)

    def keep_house(self) -> None:
        """Follow whoever publishes commands."""
        self._inbox.connect()

    def wind_down(self) -> None:
        """Stop listening."""
        self._inbox.close()

    def _publish(self, messages: dict[str, Any], qos: Any) -> None:
        for topic, message in messages.items():
            if topic not in self._outlets:
                ros_class = message_class(message.__msgtype__)
                self._outlets[topic] = ros_class and self.create_publisher(ros_class, topic, qos)
            if outlet := self._outlets[topic]:
                outlet.publish(cdr.encode(message))


def _refuse_change(_: Settings) -> None:
    raise OcularError("the simulator's settings are fixed while it runs")
