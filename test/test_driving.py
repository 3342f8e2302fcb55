"""The planner in closed loop on robots that slide, steer, answer late or brake weakly."""

import math
from dataclasses import replace

import numpy as np
import pytest

from ocular_ros.api import Robot, world_named
from ocular_ros.research.experiments.trial import run_trial
from ocular_ros.research.methods import fit_method
from ocular_ros.research.sim.world import Road, World
from support.robots import calibration_of

POINT = Robot.on_ice()
FIELD = World("field", (Road(-6, -8, 20, 8),), (), (0, 0, 0), ((14, 0),))


def _with(settings, **planner):
    return settings.model_copy(update={"planner": settings.planner.model_copy(update=planner)})


@pytest.fixture(scope="module", params=["ackermann", "omnidirectional"])
def delayed(request):
    robot = Robot.on_ice(request.param, delay=0.1)
    return robot, fit_method(calibration_of(robot, 3000), "ocular-affine")


def test_it_drives_each_preset_round_an_icy_corner(delayed):
    robot, model = delayed
    world = replace(world_named("practice"), start=(0, -8, math.pi / 2), goals=((0, 0), (-3, 0)))
    outcomes = [run_trial(world, robot, model, robot.settings, seed).outcome for seed in range(3)]
    assert "collision" not in outcomes
    # A car that slides just past the goal, as about one in ten does, may have no room to come back.
    assert outcomes.count("success") >= 3 - robot.physics.model.steers


def test_it_holds_a_straight_line(delayed):
    robot, model = delayed
    trial = run_trial(FIELD, robot, model, robot.settings, 0)
    assert trial.outcome == "success"
    assert np.abs(trial.transitions.pose[:, 1]).max() < 0.15


def test_it_reaches_a_goal_that_lies_beside_it(delayed):
    robot, model = delayed
    world = replace(FIELD, goals=((3, 0), (3, 0.9)))
    assert run_trial(world, robot, model, robot.settings, 0).outcome == "success"


@pytest.mark.parametrize("horizon", [8, 30])
def test_weak_brakes_and_a_short_horizon_neither_overshoot_nor_collide(shipped, horizon):
    dead_end = replace(FIELD, roads=(Road(-2, -2, 15.2, 2),))
    settings = _with(POINT.settings, max_acceleration=0.5, horizon=horizon)
    trial = run_trial(dead_end, POINT, shipped, settings, 0)
    assert trial.outcome == "success"
    assert trial.transitions.pose[:, 0].max() < 14.6
    assert np.hypot(*trial.transitions.twist[:, :2].T).max() > 1


def test_an_acceleration_keeps_the_speed_limit_and_a_straight_line(shipped):
    trial = run_trial(FIELD, POINT, shipped, _with(POINT.settings, max_speed=1.0), 0)
    speeds = np.hypot(*trial.transitions.twist[:, :2].T)
    assert 0.85 < np.median(speeds) < speeds.max() < 1.2
    assert np.abs(trial.transitions.pose[:, 1]).max() < 0.15
    assert math.isclose(trial.transitions.pose[-1, 0], 14, abs_tol=0.35)
