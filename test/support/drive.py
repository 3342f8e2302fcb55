"""A simulated robot under a planner or a guard, each node in a process of its own."""

import copy
import math
from contextlib import contextmanager

import numpy as np

from ocular_ros.messages import cdr
from support.cli import SHIPPED_MODEL, SIMULATOR_SETTINGS
from support.ros import node_process, peer_session

ARGUMENTS = ("--params-file", SIMULATOR_SETTINGS, "-p", "simulator.map:=practice")
ARGUMENTS += ("-p", f"model:={SHIPPED_MODEL}")


class Drive:
    """Simulator, calibrator and a driver, whose odometry passes through here to be spoilt."""

    def __init__(self, peer, calibrator, driver, command_type):
        self.peer, self.calibrator, self.driver = peer, calibrator, driver
        self.odometry = peer.listen("/odom", cdr.ODOMETRY)
        self._commands = peer.listen("/cmd_accel", command_type)
        self.relaying, self._relayed = True, 0
        self.on_odometry = lambda message: None
        self.spoil = lambda message: message
        peer.advertise("/relayed", cdr.ODOMETRY)

    def _relay(self):
        if self.relaying and len(self.odometry) > self._relayed:
            self._relayed = len(self.odometry)
            self.peer.send("/relayed", self.spoil(copy.deepcopy(self.odometry[-1])))
            self.on_odometry(self.odometry[-1])

    def until(self, condition):
        self.peer.until(condition, meanwhile=self._relay)

    def set(self, node, name, value):
        assert self.peer.set(node, name, value, self._relay).successful

    @property
    def speed(self):
        return (
            math.hypot(*(getattr(self.odometry[-1].twist.twist.linear, axis) for axis in "xy"))
            if self.odometry
            else 0
        )

    @property
    def commands(self):
        return np.array(
            [
                (c.linear.x, c.linear.y)
                for c in (getattr(each, "accel", each) for each in self._commands)
            ]
        )


@contextmanager
def driving(
    *arguments,
    name="planner",
    command_type="geometry_msgs/msg/Accel",
    shared_odometry=False,
    simulator=(),
):
    """With `shared_odometry`, the calibrator's passes through the relay too."""
    relayed = ("-r", "odom:=relayed")
    with (
        peer_session() as peer,
        node_process("simulator", *ARGUMENTS, *simulator),
        node_process("calibrator", *ARGUMENTS, *relayed * shared_odometry) as calibrator,
        node_process(name, *ARGUMENTS, *relayed, *arguments) as driver,
    ):
        drive = Drive(peer, calibrator, driver, command_type)
        yield drive
        assert np.abs(drive.commands).max() <= 1.5
        drive.relaying = False
