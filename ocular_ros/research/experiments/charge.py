"""One driver charging down an icy dead end, in-process, with or without the guard."""

import cmath
import math
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.calibrator import Calibrator
from ocular_ros.model.model import Model
from ocular_ros.planning.guard import Guard
from ocular_ros.readings import SECOND
from ocular_ros.research.experiments.trial import relay
from ocular_ros.research.sim.heading import face_travel
from ocular_ros.research.sim.maps import world_named
from ocular_ros.research.sim.simulator import Robot, Simulator

ROAD = "icySide"
TOP_SPEED = 2.0
_START, _SPOT = (0.0, 0.5, -math.pi / 2), complex(0.0, -15.4)
_BRAKING, _HARDEST = 1.0, 1.5
"""m/s^2: what the driver counts on, which dry asphalt gives with ease, and the most it asks for."""
_GAIN = 3.0
_MOST_STEPS = 400


class Charge(NamedTuple):
    """N steps, until the robot has stopped or hit a bank."""

    poses: Floats
    """N x 3 in the world frame."""
    speeds: Floats
    limited: list[bool]
    """Whether the guard changed each step's command."""
    room: float
    """The least (m) between the robot and a bank; negative for a collision."""

    @property
    def outcome(self) -> str:
        """How it ended, in words."""
        if self.room < 0:
            return f"hits the bank at {self.speeds[-1]:.1f} m/s"
        return f"stays {self.room:.1f} m clear"


def charge(model: Model | None, seed: int) -> Charge:
    """Drive behind a guard with this `model`, or with none."""
    robot, world = Robot.on_ice(), world_named(ROAD)
    simulator = Simulator(world, robot, seed)
    simulator.place(_START)
    if model:
        calibrator = Calibrator(model, robot.settings, lambda _: None)
        guard = Guard(model, robot.settings, face_travel)
    poses, speeds, limited, room = [], [], [], math.inf
    for _ in range(_MOST_STEPS):
        poses.append(simulator.pose)
        speeds.append(math.hypot(*simulator.twist[:2]))
        command = wish = _wish(simulator)
        if model:
            now = simulator.stamp / SECOND
            simulator.observe(calibrator.stream)
            guard.supervisor.add_odometry(simulator.odometry, now)
            relay(calibrator, guard.supervisor, now)
            command = np.asarray(guard.command(wish, now).command)
            calibrator.stream.add_command(command)
        limited.append(not np.array_equal(command, wish))
        room = min(room, world.room_at(*simulator.pose[:2]))
        if room < 0 or (speeds[-1] < 0.1 and abs(complex(*simulator.pose[:2]) - _SPOT) < 1.5):
            break
        simulator.step(command)
    return Charge(np.array(poses), np.array(speeds), limited, room)


def _wish(simulator: Simulator) -> Floats:
    """Full speed toward a spot before the bank, braking in time for a dry road."""
    x, y, yaw = simulator.pose
    way = (_SPOT - complex(x, y)) * cmath.rect(1, -yaw)
    speed = min(TOP_SPEED, math.sqrt(2 * _BRAKING * abs(way)), 1.5 * abs(way))
    push = _GAIN * (cmath.rect(speed, cmath.phase(way)) - complex(*simulator.twist[:2]))
    push *= _HARDEST / max(abs(push), _HARDEST)
    return np.array([push.real, push.imag])
