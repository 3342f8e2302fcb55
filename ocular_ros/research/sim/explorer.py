"""Drives about at random, to gather calibration data at every speed and acceleration."""

import cmath
import math
from collections.abc import Iterator

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.model.transitions import Transitions
from ocular_ros.research.sim.simulator import Robot, Simulator
from ocular_ros.research.sim.tyres import STEERING_LIMIT
from ocular_ros.research.sim.world import ROBOT_RADIUS, World
from ocular_ros.stream import Recorder, Stream

_TOP_SPEED = 2.4
_LARGEST_ACTION = 1.5
_BRAKING = 0.45
"""m/s^2 towards a waypoint: gentle enough that the robot seldom slides into a bank."""
_WAYPOINT_STEPS = 120
_FARTHEST_WAYPOINT = 9.0


def explore(simulator: Simulator, seed: int) -> Iterator[Floats]:
    """Yield an action for each step, for ever. A robot that runs into a bank is put elsewhere."""
    rng = np.random.default_rng([seed, 2])
    wobble = 0j
    while True:
        waypoint = _visible_waypoint(simulator, rng)
        for step in range(_WAYPOINT_STEPS):
            if step % 30 == 0:
                cruise, vigour = rng.uniform(0.2, _TOP_SPEED), 1.6 if rng.random() < 0.85 else 0.3
            wobble = cmath.rect(vigour, cmath.phase(wobble) + rng.normal(0, 1.2))
            x, y, yaw = simulator.pose
            offset = (waypoint - complex(x, y)) * cmath.rect(1, -yaw)
            if abs(offset) < 0.6:
                break
            wanted = offset / abs(offset) * min(cruise, math.sqrt(2 * _BRAKING * abs(offset)))
            yield _action_for(simulator, wanted, wobble)
            if simulator.world.room_at(*simulator.pose[:2]) < -ROBOT_RADIUS / 2:
                while abs((spot := _free_point(simulator.world, rng)) - complex(x, y)) < 3:
                    pass  # Far enough to be recognised as a teleport.
                simulator.place((spot.real, spot.imag, rng.uniform(-math.pi, math.pi)))
                break


def gather(world: World, robot: Robot, steps: int, seed: int) -> Transitions:
    """The transitions of `steps` steps of exploring, through the same stream as a bag's."""
    simulator, recorder = Simulator(world, robot, seed), Recorder(robot.settings)
    stream = Stream(robot.settings, on_transition=recorder.add)
    actions = explore(simulator, seed)
    for _ in range(steps + 1):
        action = next(actions)
        simulator.observe(stream)
        stream.add_command(action)
        simulator.step(action)
    return recorder.result()


def _action_for(simulator: Simulator, wanted: complex, wobble: complex) -> Floats:
    """Toward the `wanted` velocity (body frame), disturbed by `wobble`."""
    model, bearing = simulator.robot.physics.model, cmath.phase(wanted)
    if model.command == "accel":
        push = 2.0 * (wanted - complex(*simulator.twist[:2])) + wobble
        return np.clip([push.real, push.imag], -_LARGEST_ACTION, _LARGEST_ACTION)
    if model.steers:
        asked = [abs(wanted) + wobble.real / 2, 0.6 * bearing + wobble.imag / 5]
        return np.clip(asked, (-0.5, -STEERING_LIMIT), (_TOP_SPEED, STEERING_LIMIT))
    asked = [wanted.real + wobble.real / 2, 1.5 * bearing + wobble.imag]
    action = np.clip(asked, (-0.5, -_LARGEST_ACTION), (_TOP_SPEED, _LARGEST_ACTION))
    if "linear.y" in model.action:
        sideways = wanted.imag + (wobble**2).imag / 4
        return np.insert(action, 1, np.clip(sideways, -_LARGEST_ACTION, _LARGEST_ACTION))
    return action


def _free_point(world: World, rng: np.random.Generator) -> complex:
    while True:
        x, y = rng.uniform(world.bounds[:2], world.bounds[2:]).tolist()
        if world.room_at(x, y) > 0.6:
            return complex(x, y)


def _visible_waypoint(simulator: Simulator, rng: np.random.Generator) -> complex:
    world, here = simulator.world, complex(*simulator.pose[:2])
    least = min(world.room_at(here.real, here.imag) - 0.05, 0.3)
    while True:
        waypoint = _free_point(world, rng)
        line = np.linspace(here, waypoint, 40).tolist()
        clear = all(world.room_at(at.real, at.imag) >= least for at in line)
        if clear and 1 < abs(waypoint - here) < _FARTHEST_WAYPOINT:
            return waypoint
