import math
import re
from dataclasses import replace

import numpy as np
import pytest

from ocular_ros.api import OcularError, Pilot, Status, default_costs, fit
from ocular_ros.planning.rollouts import CalibratedRollouts
from ocular_ros.readings import Odometry
from ocular_ros.research.experiments.trial import run_trial
from ocular_ros.research.methods import fit_method
from ocular_ros.research.sim.explorer import gather
from ocular_ros.research.sim.heading import face_travel
from ocular_ros.research.sim.maps import world_named
from ocular_ros.research.sim.simulator import Robot
from ocular_ros.research.sim.world import ASPHALT, CLASSES, ICE, SNOW, Road, World
from ocular_ros.settings import ClassSettings
from ocular_ros.terrain.footprint import crop_footprints
from ocular_ros.terrain.map import Grid
from support.cli import ROOT
from support.robots import calibration_of

POINT, UNICYCLE = Robot.on_ice(), Robot.on_ice("unicycle")
PRACTICE = world_named("practice")


@pytest.fixture(scope="module")
def calibration():
    return calibration_of(POINT, 8000)


@pytest.fixture(scope="module")
def robots(shipped):
    return {
        "point": (POINT, shipped),
        "unicycle": (UNICYCLE, fit_method(calibration_of(UNICYCLE), "ocular-affine")),
    }


def _grid(beyond_two_metres=ASPHALT):
    codes = np.full((320, 320), ASPHALT, np.uint8)
    codes[:, 200:] = beyond_two_metres
    return Grid(codes, (-8.0, -8.0), 0.05)


def _moving(speed, x=0.0):
    return Odometry.planar(0, (x, 0.0, 0.0), (speed, 0.0, 0.0))


def _rollout(rollouts, grid, start, action, widening=1.0):
    rollouts.update(grid, start, widening)
    return rollouts.rollout(np.tile(np.array(action, float)[:, None], (25, 1, 1)))


def test_rollouts_look_up_the_ground_at_each_predicted_pose(shipped):
    states, _, leaf = _rollout(CalibratedRollouts(shipped), _grid(ICE), _moving(1.5), (0, 0))
    x, speed = states[:-1, 0, 0], states[:, 4, 0]
    terrain = np.array([shipped.leaves[each].terrain for each in leaf[1:, 0]])
    assert set(terrain[x < 1.4]) == {ASPHALT}
    assert set(terrain[x > 2.6]) == {ICE}
    assert speed[10] == pytest.approx(1.5, abs=0.02)
    assert speed[-1] > 1.7


def test_the_first_step_is_the_published_gaussian(shipped):
    grid, start, action = _grid(ICE), _moving(1.0, x=2.03), np.array([[1.0, -0.5]])
    states, radius, _ = _rollout(CalibratedRollouts(shipped), grid, start, action[0], widening=2.0)
    footprint = crop_footprints(grid, np.array([start.planar_pose]), shipped.settings.footprint)
    exact = shipped.predict([start.twist], action, footprint)
    np.testing.assert_allclose(states[0, :2, 0], exact.mean[0, :2] + (2.03, 0))
    assert radius[0, 0] ** 2 == pytest.approx(
        2 * exact.radius2 * np.linalg.eigvalsh(exact.covariance[0, :2, :2])[-1]
    )


@pytest.mark.parametrize(
    ("scale", "may_shrink", "used"), [(1.9, False, 1.9), (0.5, True, 0.5), (0.5, False, 1.0)]
)
def test_xi_compounds_as_in_the_paper_but_shrinks_only_on_request(
    calibration, scale, may_shrink, used
):
    model = fit_method(calibration, "split")
    (leaf,), dynamics = model.leaves, model.dynamics
    model = replace(
        model, leaves=[leaf._replace(scores2=leaf.scores2 * scale / model.regions.scale[0])]
    )
    radius = _rollout(CalibratedRollouts(model, 8, may_shrink), _grid(), _moving(1), (0, 0)).radius[
        :, 0
    ]
    covariance = np.zeros((4, 4))
    for _ in range(8):
        covariance = used * (dynamics.A @ covariance @ dynamics.A.T + dynamics.Q)
    assert radius[7] ** 2 == pytest.approx(model.regions.radius2 * covariance[0, 0])
    # Older noise is no longer multiplied, but a wrong velocity goes on moving the robot.
    assert 1.5 < radius[24] / radius[12] < 3.5


def test_every_step_of_a_rollout_is_checked_against_the_calibrated_range(shipped):
    rollouts = CalibratedRollouts(shipped)
    usual, fast = (_rollout(rollouts, _grid(), _moving(v, x=-7), (0, 0)) for v in (2.0, 5.0))
    assert (usual.status == Status.CALIBRATED).all()
    assert (fast.status == Status.NOVEL_INPUT).all()
    assert (fast.leaf == -1).all()
    assert (fast.radius > 1.5 * usual.radius).all()
    speeding_up = _rollout(rollouts, _grid(), _moving(2.0, x=-7), (1.2, 0))
    assert speeding_up.status[[0, -1], 0].tolist() == [Status.CALIBRATED, Status.NOVEL_INPUT]

    states = np.array([[0, 0, 1, 0, 2, 0, 0], [0, 0, 1, 0, 5, 0, 0], [50, 0, 1, 0, 2, 0, 0.0]])
    stepped = rollouts.step(states, np.zeros((3, 2)))
    assert stepped.status.tolist() == [0, Status.NOVEL_INPUT, Status.UNKNOWN_GROUND]
    assert stepped.scale[1] > 2 * stepped.scale[0]


def test_the_tube_goes_on_growing_past_the_steps_that_were_calibrated(shipped):
    rollouts = CalibratedRollouts(shipped)
    rollouts.update(_grid(), _moving(1.0, x=-7))
    radius = rollouts.rollout(np.zeros((90, 2, 1))).radius[:, 0]
    # The position of a point whose velocity takes a random walk spreads as time to the power 1.5.
    assert radius[[29, 89]] / radius[14] == pytest.approx(np.array([2, 6]) ** 1.5, rel=0.25)


def test_a_base_turns_in_rollouts_only_if_it_is_told_how(shipped):
    fixed, turning = (
        _rollout(CalibratedRollouts(shipped, heading=each), _grid(), _moving(1.0), (0, 0.4)).states
        for each in (None, face_travel)
    )
    np.testing.assert_array_equal(fixed[:, 3], 0)
    assert turning[-1, 3, 0] == pytest.approx(math.sin(math.pi / 4), abs=0.05)


def test_the_cache_follows_the_map_as_it_changes_and_rolls(shipped):
    rollouts = CalibratedRollouts(shipped)
    _rollout(rollouts, _grid(), _moving(1.5), (0, 0))
    rolled = Grid(np.roll(_grid(ICE).codes, -40, axis=1), (-6.0, -8.0), 0.05)
    cached, fresh = (
        _rollout(each, rolled, _moving(1.5), (0, 0))
        for each in (rollouts, CalibratedRollouts(shipped))
    )
    np.testing.assert_array_equal(cached.leaf, fresh.leaf)


def test_only_calibrated_regions_get_round_the_icy_corner(calibration, shipped):
    models = {
        "nocp": fit_method(calibration, "nocp"),
        "ocular": fit_method(calibration, "ocular"),
        "affine": shipped,
    }
    trials = {  # Tracking would calibrate the uncalibrated model as it drives.
        name: [
            run_trial(PRACTICE, POINT, model, POINT.settings, seed, as_in_paper=name == "nocp")
            for seed in range(3)
        ]
        for name, model in models.items()
    }
    outcomes = {name: [trial.outcome for trial in each] for name, each in trials.items()}
    assert outcomes["ocular"] == outcomes["affine"] == ["success"] * 3
    assert outcomes["nocp"].count("collision") >= 2
    assert max(t.steps for t in trials["affine"]) < 0.85 * min(t.steps for t in trials["ocular"])


def test_the_tube_holds_in_closed_loop(shipped):
    trials = [
        run_trial(
            world_named(f"random{5000 + s}"), POINT, shipped, POINT.settings, s, audit_tube=True
        )
        for s in range(8)
    ]
    held, of, _ = np.sum([trial.tube_hits for trial in trials], axis=0).T
    assert len(of) == len(shipped.tube.shapes)
    # Overlapping windows are worth about one in every `step`.
    assert np.all(held / of >= 0.9 - 3 * np.sqrt(0.09 * np.arange(1, len(of) + 1) / of))


@pytest.mark.parametrize("kind", ["point", "unicycle"])
def test_it_reaches_a_goal_behind_it(robots, kind):
    robot, model = robots[kind]
    world = replace(PRACTICE, start=(0, -8.5, math.pi / 2), goals=((0.3, -13),))
    trial = run_trial(world, robot, model, robot.settings, 0)
    assert (trial.outcome, trial.steps < 200) == ("success", True)


@pytest.mark.parametrize("kind", ["point", "unicycle"])
@pytest.mark.parametrize("gap", [0.15, 0.4, 0.8])
def test_it_turns_and_looks_rather_than_back_into_an_unseen_wall(robots, kind, gap):
    """The goal lies straight behind, beyond the bank between two roads."""
    robot, model = robots[kind]
    roads = Road(-4, -3, 0, 3), Road(-4, 0.8, 5, 4), Road(1, -3, 5, 3)
    world = World("wall behind", roads, (), (-0.3 - gap, -0.5, math.pi), ((3, -0.5),))
    assert [run_trial(world, robot, model, robot.settings, seed).outcome for seed in (0, 1)] == [
        "success"
    ] * 2


@pytest.mark.parametrize(("camera_yaw", "seen", "reverses"), [(0, 0, 0), (0, 1, 1), (3.1, 0, 1)])
def test_it_reverses_only_over_seen_ground_or_with_a_camera_there(
    robots, camera_yaw, seen, reverses
):
    robot, model = robots["unicycle"]
    camera = robot.settings.camera.model_copy(update={"rpy": (0, 0.6, camera_yaw)})
    pilot = Pilot(model, robot.settings.model_copy(update={"camera": camera}))
    pilot.set_goals([(-1.5, 0)])
    grid = _grid()._replace(codes=_grid().codes * np.uint8(seen))
    speeds = [pilot.drive(_moving(0.0), grid).command[0] for _ in range(10)]
    assert min(speeds) < -0.2 if reverses else min(speeds) > -0.02


@pytest.mark.parametrize("turning_radius", [0, 1.1])
def test_a_base_that_will_not_turn_on_the_spot_still_comes_round(robots, turning_radius):
    """It ignores small turns, as a skid-steer does, or it is a car. The goal is far behind it."""
    robot, model = robots["unicycle"]
    pilot, unseen = Pilot(model, robot.settings), _grid()._replace(codes=0 * _grid().codes)
    pilot.set_goals([(-15, 0)])
    position, yaw, speed, turn = 0j, 0.0, 0.0, 0.0
    for _ in range(130 if turning_radius else 30):
        pose = (position.real, position.imag, yaw)
        speed, turn = pilot.drive(Odometry.planar(0, pose, (speed, 0, turn)), unseen).command
        assert speed > -0.05
        most = abs(speed) / turning_radius if turning_radius else 9 * (abs(turn) > 0.6)
        turn = np.clip(turn, -most, most)
        position, yaw = position + 0.1 * speed * np.exp(1j * yaw), yaw + 0.1 * turn
    assert math.cos(yaw) < -0.5


def test_the_documented_cost_of_ones_own_steers_the_plan(shipped):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)
    (example,) = (each for each in examples if "Pilot(" in each)
    given = {"model": shipped, "settings": POINT.settings, "odometry": _moving(1), "grid": _grid()}
    exec(example, given)
    plain = Pilot(shipped, POINT.settings)
    plain.set_goals([(6.0, 0.0)])
    for _ in range(5):
        ours, usual = (each.drive(_moving(1), _grid()).plan for each in (given["pilot"], plain))
    assert ours.poses[10:, 1].max() < -0.4 < usual.poses[10:, 1].min()


@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan])
def test_it_brakes_and_names_a_cost_that_is_never_finite(shipped, value):
    def keep_out(batch):
        return np.full(batch.actions.shape[2], value)

    pilot = Pilot(shipped, POINT.settings, costs=[*default_costs(POINT.settings), keep_out])
    pilot.set_goals([(6, 0)])
    command, state, reason, _ = pilot.drive(_moving(2.0), _grid())
    assert (state, reason) == ("braking", "no rollout is feasible: the keep_out cost is not finite")
    np.testing.assert_allclose(command, [-1.5, 0])


@pytest.mark.parametrize("widening", [np.inf, np.nan])
def test_it_brakes_when_the_regions_are_unbounded_and_then_drives_on(shipped, widening):
    pilot = Pilot(shipped, POINT.settings)
    pilot.set_goals([(6, 0)])
    states = [pilot.drive(_moving(1.0), _grid(), each).state for each in (widening, 1.0)]
    assert states == ["braking", "driving"]


def test_a_cost_that_is_not_one_number_a_rollout_is_refused(shipped):
    costs = [lambda batch: batch.rollouts.radius, lambda batch: batch.rollouts.radius[0]]
    pilot = Pilot(shipped, POINT.settings, costs=costs)
    pilot.set_goals([(6, 0)])
    with pytest.raises(OcularError, match="one number for each"):
        pilot.drive(_moving(1.0), _grid())


def test_a_passable_class_is_entered_although_it_has_no_leaf(shipped):
    classes = ClassSettings(names=CLASSES[:3], passable=["snow"])
    pilot = Pilot(shipped, POINT.settings.model_copy(update={"classes": classes}))
    pilot.set_goals([(4, 0)])
    assert pilot.drive(_moving(0.3, x=1.6), _grid(SNOW)).plan.poses[-1, 0] > 2


@pytest.mark.parametrize("kind", ["point", "unicycle"])
def test_it_stays_steady_with_100_ms_of_delay(robots, kind):
    robot, model = robots[kind]
    prompt, late = (run_trial(PRACTICE, robot, model, robot.settings, 1, delay) for delay in (0, 1))
    assert prompt.outcome == late.outcome == "success"
    assert late.steps < 1.25 * prompt.steps
    jitter = [np.abs(np.diff(each.transitions.action, axis=0)).mean() for each in (prompt, late)]
    assert jitter[1] < 1.6 * jitter[0]
    assert np.abs(late.transitions.action).max() <= 2


def test_it_only_creeps_over_unseen_ground(shipped):
    pilot = Pilot(shipped, POINT.settings)
    pilot.set_goals([(6, 0)])
    unseen, speeds = Grid(np.zeros((320, 320), np.uint8), (-8.0, -8.0), 0.05), [0.0]
    for _ in range(30):
        speeds.append(speeds[-1] + 0.1 * pilot.drive(_moving(speeds[-1]), unseen).command[0])
    assert 0.2 < min(speeds[10:]) <= max(speeds) < 0.55


def test_it_brakes_when_no_rollout_is_feasible(shipped):
    pilot = Pilot(shipped, POINT.settings)
    pilot.set_goals([(1.5, 0)])
    command, state, reason, _ = pilot.drive(_moving(2.0, x=1.3), _grid(SNOW))
    assert (state, reason) == ("braking", "no rollout is feasible")
    np.testing.assert_allclose(command, [-1.5, 0])


def test_a_wall_that_was_not_listed_as_an_obstacle_still_is_one(shipped):
    unlisted = POINT.settings.model_copy(update={"classes": ClassSettings(names=CLASSES[:3])})
    pilot = Pilot(replace(shipped, settings=unlisted.for_model_folder()), unlisted)
    pilot.set_goals([(4, 0)])
    assert pilot.drive(_moving(2.0, x=1.3), _grid(SNOW)).reason == "no rollout is feasible"


def test_a_robot_that_is_stuck_at_rest_far_from_its_goal_first_drives_elsewhere(robots):
    robot, model = robots["unicycle"]
    pilot, aims = Pilot(model, robot.settings), []
    pilot.set_goals([goal := (0.0, 7.0)])
    for _ in range(45):
        pilot.drive(_moving(0.0), _grid())
        aims.append(pilot.scene().goal)
    assert aims[10] == goal
    assert pytest.approx((4.5, 0)) in aims
    assert pilot.goals == [goal]


def test_a_stall_names_the_cost_that_causes_it(shipped):
    pilot = Pilot(shipped, POINT.settings)
    pilot.set_goals([(1.9, 0)])
    decisions = [pilot.drive(_moving(0.0, x=1.0), _grid(SNOW)) for _ in range(45)]
    assert decisions[-1].state == "stalled"
    assert "collision cost" in decisions[-1].reason


def test_bad_goals_and_other_robots_are_refused(shipped):
    with pytest.raises(OcularError, match="not finite"):
        Pilot(shipped, POINT.settings).set_goals([(math.nan, 0)])
    data = gather(PRACTICE, POINT, 600, 0)
    linear = {
        "model": "linear",
        "state": ["vx"],
        "action": ["linear.x"],
        "A": [1],
        "B": [1],
        "Q": [1],
    }
    settings = type(POINT.settings)(dynamics=linear, classes=POINT.settings.classes)
    model = fit(
        replace(
            data,
            action=data.action[:, :1],
            outcome=data.outcome[:, 2:3],
            history=data.history[:, :0],
        ),
        settings,
        "split",
    )
    with pytest.raises(OcularError, match="x and y"):
        Pilot(model, settings)
