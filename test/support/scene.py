"""One short drive from asphalt round a bend onto ice, which can be told in any dialect."""

import json
from functools import cache
from typing import NamedTuple

import numpy as np

from ocular_ros.messages import cdr
from ocular_ros.messages.camera import build_camera_info
from ocular_ros.messages.motion import build_command, build_odometry
from ocular_ros.readings import SECOND, Odometry
from ocular_ros.research.sim.maps import world_named
from ocular_ros.research.sim.simulator import Robot, Simulator
from ocular_ros.research.sim.world import CLASSES
from ocular_ros.settings.file import parse_settings
from support import wire

ROBOT = Robot.on_ice()
STEP = SECOND // 10
IDS = np.array([0, 7, 14, 21])
BASE_SETTINGS = {
    "classes.names": ["asphalt", "ice", "snow"],
    "classes.ids": IDS[1:].tolist(),
    "classes.obstacles": ["snow"],
    "camera.xyz": ROBOT.rig.xyz,
    "camera.rpy": (0, ROBOT.rig.pitch, 0),
}


class Moment(NamedTuple):
    number: int
    odometry: Odometry
    depth: np.ndarray
    codes: np.ndarray
    action: np.ndarray

    @property
    def header(self):
        return cdr.build_header(self.odometry.stamp, "camera_optical")


@cache
def moments(steps=70):
    simulator = Simulator(world_named("practice"), ROBOT, seed=0)
    simulator.place((0.3, -10.0, 1.6))
    simulator.stamp = 100 * SECOND
    code_of_id = np.zeros(10, np.uint8)
    for value, (name,) in simulator.labels.items():
        code_of_id[value] = CLASSES.index(name) + 1 if name in CLASSES else 0
    found = []
    for number in range(steps):
        x, _, yaw = simulator.pose
        wanted = complex(-x, 1.0) * np.exp(-1j * yaw) - complex(*simulator.twist[:2])
        action = np.clip([2 * wanted.real, 2 * wanted.imag + 0.4 * (-1) ** number], -1.4, 1.4)
        depth, mask = simulator.images()
        found.append(
            Moment(number, simulator.odometry, depth.pixels, code_of_id[mask.pixels], action)
        )
        simulator.step(action)
    return found


def label_table(moment, entries):
    seconds, nanoseconds = divmod(moment.odometry.stamp, SECOND)
    stamp = {"time_stamp": {"sec": seconds, "nanosec": nanoseconds}}
    return cdr.build(cdr.STRING, json.dumps({str(k): v for k, v in entries.items()} | stamp))


PLAIN = {
    "odom": lambda m: build_odometry(m.odometry, "odom", "base_link"),
    "camera_info": lambda m: build_camera_info(m.header, ROBOT.rig.intrinsics),
    "depth": lambda m: wire.image(m.header, m.depth, "32FC1"),
    "semantic_segmentation": lambda m: wire.image(m.header, IDS[m.codes].astype("u1"), "mono8"),
    "cmd_accel": lambda m: build_command(m.action, ROBOT.physics.model),
}


def messages(**dialect):
    """Topic, log time and message. Each keyword makes a topic's message, or None, of a moment."""
    for moment in moments():
        for order, (topic, make) in enumerate((PLAIN | dialect).items()):
            if make and (message := make(moment)) is not None:
                yield topic, 1_700_000_000 * SECOND + moment.number * STEP + order, message


def settings(changes=None):
    return parse_settings(BASE_SETTINGS | (changes or {}))
