"""Faults in closed loop: simulator, calibrator and planner, on a base that holds its command."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest

from ocular_ros.api import Pilot, fit
from ocular_ros.calibrator import Calibrator
from ocular_ros.readings import SECOND, LabelTable
from ocular_ros.research.experiments.trial import relay
from ocular_ros.research.sim.explorer import gather
from ocular_ros.research.sim.heading import face_travel
from ocular_ros.research.sim.maps import world_named
from ocular_ros.research.sim.physics import ICY, Surface
from ocular_ros.research.sim.simulator import Robot, Simulator
from ocular_ros.research.sim.world import ASPHALT, ICE

WORLD = replace(world_named("practice"), goals=((0, 0),))
ROBOTS = {"point": Robot.on_ice(), "unicycle": Robot.on_ice("unicycle")}


class Step(NamedTuple):
    sent: object
    state: str
    reason: str
    speed: float
    statuses: list


@pytest.fixture(scope="module")
def models(shipped):
    robot = ROBOTS["unicycle"]
    return {
        "point": shipped,
        "unicycle": fit(gather(WORLD, robot, 4000, 0), robot.settings, "ocular-affine"),
    }


class Loop:
    """`faults` maps `odometry`, `depth` or `mask` to a function of (true, last sound) reading."""

    def __init__(self, kind, model, seed=0, noise=1.0):
        surfaces = {ASPHALT: Surface(noise=noise), ICE: ICY[ICE]._replace(noise=noise)}
        robot = Robot(replace(ROBOTS[kind].physics, surfaces=surfaces))
        self.simulator, self._rows = Simulator(WORLD, robot, seed), []
        self.calibrator = Calibrator(model, robot.settings, self._rows.append)
        self.calibrator.stream.mapper.set_intrinsics(robot.rig.intrinsics)
        self.pilot = Pilot(model, robot.settings, seed, heading=face_travel)
        self.pilot.set_goals(WORLD.goals)
        self.faults, self._sound = {}, {}
        self.held, self.other_driver, self.emergency_stop = np.zeros(2), None, False
        self.room = math.inf

    def step(self):
        simulator, stream, supervisor = (
            self.simulator,
            self.calibrator.stream,
            self.pilot.supervisor,
        )
        now = simulator.stamp / SECOND
        true = dict(zip(("depth", "mask"), simulator.images(), strict=True))
        true["odometry"] = simulator.odometry
        self._sound |= {name: each for name, each in true.items() if name not in self.faults}
        told = true | {name: f(true[name], self._sound[name]) for name, f in self.faults.items()}
        self._rows.clear()
        stream.add_odometry(told["odometry"])
        stream.add_labels(LabelTable(simulator.stamp, simulator.labels))
        stream.add_depth(told["depth"])
        stream.add_mask(told["mask"])
        supervisor.add_odometry(told["odometry"], now)
        relay(self.calibrator, supervisor, now)
        sent, state, reason = None, "", ""
        if supervisor.is_due(now):
            sent, state, reason, _ = self.pilot.tick(now)
        for command in (self.other_driver, sent):
            if command is not None:
                stream.add_command(command)
                self.held = command if np.isfinite(command).all() else self.held
        if self.emergency_stop:
            simulator.stamp += simulator.robot.physics.model.step
        else:
            simulator.step(self.held)
        self.room = min(self.room, WORLD.room_at(*simulator.pose[:2]))
        statuses = [int(each.gaussians.status[0]) for each in self._rows]
        return Step(sent, state, reason, math.hypot(*simulator.twist[:2]), statuses)

    def run(self, seconds):
        return [self.step() for _ in range(round(10 * seconds))]

    def speed_up(self):
        assert any(self.step().speed > 1.2 for _ in range(60))
        return self


def _twist_times(*factors):
    return lambda true, _: true._replace(twist=tuple(np.multiply(true.twist, factors).tolist()))


def _frozen(true, sound):
    return sound._replace(stamp=true.stamp)


FAULTS = {
    "odometry repeats": ({"odometry": lambda _, sound: sound}, "stamp stands still"),
    "odometry is not finite": ({"odometry": _twist_times(np.nan, 1, 1)}, "not finite"),
    "odometry freezes": ({"odometry": _frozen}, "frozen odometry"),
    "odometry freezes as if at rest": (
        {"odometry": lambda true, sound: _frozen(true, sound)._replace(twist=(0.0, 0.0, 0.0))},
        "no value in Odometry changes",
    ),
    "twist is zero": ({"odometry": _twist_times(0, 0, 0)}, "is zero in linear.x"),
    "twist flips": ({"odometry": _twist_times(-1, -1, -1)}, "wrong sign in linear.x"),
    "camera freezes": ({"depth": _frozen, "mask": _frozen}, "frozen camera"),
    "depth freezes": ({"depth": _frozen}, "frozen camera"),
    "mask freezes": ({"mask": _frozen}, "frozen camera"),
}
# The point's velocity takes a random step of 0.04 m/s at each tick, which blind braking cannot see.
AT_REST = {"point": 0.6, "unicycle": 0.25}
both_robots = pytest.mark.parametrize("kind", ROBOTS)


def _assert_stops(steps, words, kind):
    """`steps` begin with the fault."""
    first = next(number for number, step in enumerate(steps) if step.state == "braking")
    assert first <= 14
    assert {step.state for step in steps[first:]} == {"braking"}
    assert words in steps[first + 2].reason
    assert all(status >= 2 for step in steps[first + 1 :] for status in step.statuses)
    assert steps[first + 20].speed < AT_REST[kind]
    return first


@both_robots
@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_stops_the_robot_and_standing_still_does_not_clear_it(models, kind, name):
    loop = Loop(kind, models[kind]).speed_up()
    loop.faults, words = FAULTS[name]
    steps = loop.run(4)
    _assert_stops(steps, words, kind)
    assert loop.room > 0
    assert {step.state for step in loop.run(8)} == {"braking"}
    assert np.abs(loop.held).max() < (1e-9 if kind == "unicycle" or "odometry" in name else 1)


@both_robots
@pytest.mark.parametrize(
    "name", ["odometry freezes", "twist is zero", "twist flips", "mask freezes"]
)
def test_a_new_goal_only_creeps_while_the_input_is_broken_and_arrives_once_it_is_sound(
    models, kind, name
):
    loop = Loop(kind, models[kind], noise=0.25).speed_up()
    loop.faults, words = FAULTS[name]
    loop.run(3)
    loop.pilot.set_goals([(0, -7)])
    # Frozen odometry shows that it is sound again without any driving.
    assert any(loop.step().state == "driving" for _ in range(10)) == (name != "odometry freezes")
    steps = loop.run(3.5)
    _assert_stops(steps, words, kind)
    assert max(step.speed for step in steps) < 0.75
    loop.faults = {}
    loop.pilot.set_goals([(0, -6)])
    assert any(loop.step().state == "arrived" for _ in range(200))
    assert loop.room > 0


@pytest.mark.parametrize("seconds", [0, 4], ids=["on asphalt", "on ice"])
@pytest.mark.parametrize("name", [name for name in FAULTS if "odometry" in FAULTS[name][0]])
def test_an_acceleration_brakes_to_rest_without_trusting_the_twist(shipped, name, seconds):
    """With no noise in the motion, all that is left is the error of the braking itself."""
    loop = Loop("point", shipped, noise=0).speed_up()
    assert loop.run(seconds + 0.1)[-1].speed > 1.2
    assert loop.simulator.terrain_beneath() == (ICE if seconds else ASPHALT)
    loop.faults = FAULTS[name][0]
    assert loop.run(4)[-1].speed < 0.15
    assert loop.room > 0


@pytest.mark.parametrize("factor", [0, -1])
def test_a_wrong_turn_rate_stops_the_unicycle_in_a_bend(models, factor):
    loop = Loop("unicycle", models["unicycle"])
    loop.run(0.5)
    loop.pilot.set_goals([(0.6, -13.5)])
    assert any(loop.step() and abs(loop.simulator.twist[2]) > 0.4 for _ in range(40))
    loop.faults = {"odometry": _twist_times(1, 1, factor)}
    _assert_stops(loop.run(4), "in angular.z", "unicycle")


@both_robots
def test_an_emergency_stop_is_named_and_takes_a_new_goal_to_undo(models, kind):
    loop = Loop(kind, models[kind])
    loop.emergency_stop = True
    _assert_stops(loop.run(6), "do not move the robot", kind)
    assert not loop.held.any()
    loop.emergency_stop = False
    loop.pilot.set_goals([(0, -10)])
    assert any(loop.step().state == "arrived" for _ in range(200))


@both_robots
def test_commands_that_are_not_finite_are_a_fault(models, kind):
    loop = Loop(kind, models[kind]).speed_up()
    loop.pilot.set_goals([])
    loop.run(3)
    loop.other_driver = np.array([np.nan, 0])
    steps = loop.run(1)
    assert steps[-1].reason == "the calibrator reports bad command"
    assert {status for step in steps[1:] for status in step.statuses} == {4}


@both_robots
@pytest.mark.parametrize("ending", ["arrives", "is cancelled", "is cancelled during a fault"])
def test_with_no_goal_it_stops_its_own_motion_and_then_leaves_the_base_alone(models, kind, ending):
    loop = Loop(kind, models[kind]).speed_up()
    loop.faults = FAULTS["camera freezes"][0] if "fault" in ending else {}
    loop.pilot.set_goals([(0, -8)] if ending == "arrives" else [])
    for _ in range(200):
        step = loop.step()
        if not loop.pilot.supervisor.engaged:
            break
    assert (step.speed < 0.2 or kind == "unicycle", loop.held.any()) == (True, False)
    loop.other_driver = np.array([0.6, 0])
    steps = loop.run(1.5)
    assert steps[-1].speed > 0.4
    assert all(step.sent is None for step in steps)


@both_robots
def test_a_sound_run_never_brakes_for_a_fault(models, kind):
    loop = Loop(kind, models[kind])
    steps = [loop.step()]
    while steps[-1].state != "arrived":
        assert len(steps) < 300
        steps.append(loop.step())
    assert {step.reason for step in steps if step.state == "braking"} <= {"no rollout is feasible"}
