"""The guard in closed loop with the simulator, and its rule on made-up maps."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ocular_ros.api import CalibratedRollouts, Guard, Odometry, Simulator, world_named
from ocular_ros.calibrator import Calibrator
from ocular_ros.model.grip import grip_limits
from ocular_ros.planning.grading import stopping_distances
from ocular_ros.readings import SECOND
from ocular_ros.research.experiments.charge import charge
from ocular_ros.research.experiments.trial import relay
from ocular_ros.research.methods import fit_method, without_tube
from ocular_ros.research.sim.world import ASPHALT, ICE, SNOW, Patch, Road, World
from ocular_ros.terrain.map import Grid
from support import synthetic
from support.robots import SLIDING, calibration_of

SETTINGS = SLIDING.settings
KEPT_CLEAR = SETTINGS.planner.robot_radius + SETTINGS.planner.margin
WALL_AT = 4.0


@pytest.fixture(scope="module")
def model():
    return fit_method(calibration_of(SLIDING))


def _ground(terrain=ASPHALT, beyond=SNOW):
    codes = np.full((320, 320), terrain, np.uint8)
    codes[:, 240:] = beyond
    return Grid(codes, (-8.0, -8.0), 0.05)


def _judge(model, wish, grid, gap, speed=0.0, yaw=0.0, guard=None, **options):
    """The robot's centre is `gap` before the end of the ground."""
    guard, history = guard or Guard(model, SETTINGS), np.zeros(model.history_width)
    history[8::2] = speed
    start = Odometry.planar(0, (WALL_AT - gap, 0, yaw), (speed, 0, 0))
    return guard.judge(np.array(wish, float), start, grid, history=history, **options)


def _last_gap_that_passes(model, grid, **options):
    gaps = np.arange(6, 0, -0.1)
    states = (_judge(model, (1.4, 0), grid, gap, 1.4, **options).state for gap in gaps)
    return gaps[next(n for n, state in enumerate(states) if state != "passing")]


def test_it_limits_sooner_on_ice_and_with_a_wider_tube(model):
    dry, icy = (_last_gap_that_passes(model, _ground(each)) for each in (ASPHALT, ICE))
    bare = _last_gap_that_passes(without_tube(model), _ground(ICE))
    widened = _last_gap_that_passes(model, _ground(ICE), widening=9.0)
    assert KEPT_CLEAR + 0.5 < dry < bare - 0.2
    assert bare < icy < widened - 0.2


def test_it_slows_before_ice_that_lies_between_it_and_the_wall(model):
    grid = _ground()
    gap = _last_gap_that_passes(model, grid) + 0.15
    grid.codes[:, 240 - round((gap - 0.4) / 0.05) : 240] = ICE
    decision = _judge(model, (1.4, 0), grid, gap, 1.4)
    assert decision.command[0] < 1.3
    assert decision.reason == "it could not stop clear of an obstacle"


def test_it_stops_inside_what_was_seen_but_may_creep_into_view(model):
    unseen = _ground(beyond=0)
    fast, slow = (_judge(model, (1.4, 0), unseen, 0.5, speed) for speed in (1.4, 0.3))
    assert (fast.command[0], fast.state) == (0, "braking")
    assert slow.reason == fast.reason == "it could not stop inside what the camera has seen"
    assert _judge(model, (0.3, 0), unseen, -1, 0.3).state == "passing"
    assert _judge(model, (-0.3, 0), unseen, 0.2, yaw=math.pi).command[0] == 0


@pytest.mark.parametrize("gap", [0.2, 0.35, KEPT_CLEAR])
@pytest.mark.parametrize("seen", [True, False])
def test_it_lets_the_robot_leave_a_wall_but_not_come_nearer(model, gap, seen):
    grid = _ground(ASPHALT * seen)
    assert _judge(model, (1, 0), grid, gap).command[0] <= 0
    assert _judge(model, (-1, 0), grid, gap).command[0] < -0.15
    assert _judge(model, (1, 0), grid, gap, yaw=math.pi).command[0] > 0.15
    assert _judge(model, (0, 0.8), grid, gap).state == "passing"


@pytest.mark.parametrize("bias", [-0.02, 0.02])
def test_a_biased_fallback_does_not_decide_which_way_a_creep_goes(model, bias):
    def biased(leaf):
        gain = leaf.gain.copy()
        gain[[0, 3], -1] += bias
        return leaf._replace(gain=gain)

    plain = model.memoryless
    guard = Guard(replace(plain, leaves=[biased(leaf) for leaf in plain.leaves]), SETTINGS)
    start = Odometry.planar(0, (WALL_AT - 0.35, 0, 0), (0, 0, 0))
    into, out = (guard.judge(np.array([v, 0.0]), start, _ground(0)).command[0] for v in (1, -1))
    assert into <= 0
    assert out < -0.15


def test_a_robot_halted_beside_a_wall_may_steer_past_it_but_not_into_it(model):
    gap, glancing = KEPT_CLEAR - 0.02, math.pi / 2 - 0.25
    assert _judge(model, (0.3, 0.4), _ground(), gap, yaw=glancing).command[0] > 0.15
    assert _judge(model, (0.3, 0.0), _ground(), gap, yaw=glancing).command[0] < 0.1
    half_the_margin = SETTINGS.planner.robot_radius + SETTINGS.planner.margin / 2
    assert _judge(model, (0.3, 0.4), _ground(), half_the_margin, yaw=glancing).command[0] < 0.1


def test_a_stop_is_what_single_steps_give_over_ground_that_was_never_encoded(model):
    grid, history = _ground(), np.zeros(model.history_width)
    grid.codes[:, 168:176] = ICE
    history[8::2] = 1.4
    together, singly = (CalibratedRollouts(model) for _ in range(2))
    for each in (together, singly):
        each.update(grid, Odometry.planar(0, (0, 0, 0), (1.4, 0, 0)), history=history)
    stop, (steps,) = together.stops(np.array([[1.4], [0.0]]), 2, 1.0, 0.1, 0.5)
    state = singly.start.T
    for number in range(steps):
        state = singly.step(state, np.array([[1.4 * (number < 2), 0.0]])).states
        assert stop.states[number, :, 0] == pytest.approx(state[0, :7], abs=1e-3)
    assert steps > 6
    assert math.hypot(*state[0, 4:6]) < 0.1


def test_a_turn_far_beyond_calibration_is_limited_even_on_the_spot(model):
    decision = _judge(model, (0, 30), _ground(), 3)
    assert (decision.state, 1.5 <= decision.command[1] < 3) == ("limiting", True)


def test_a_robot_that_slides_toward_the_wall_is_held_unless_told_to_stop(model):
    guard = Guard(model, SETTINGS)
    commands = [
        _judge(model, (1, 0), _ground(), gap, guard=guard).command[0] for gap in (0.45, 0.44, 0.38)
    ]
    assert commands[0] == commands[1] == 0 > commands[2]
    assert _judge(model, (1, 1), _ground(), 0.38, guard=guard).command[1] == 1
    assert not _judge(model, (0, 0), _ground(), 0.38, guard=guard).command.any()


def test_what_a_pillar_hides_is_kept_clear_of_until_it_is_seen(model):
    y, x = np.indices((320, 320)) * 0.05 - 8
    codes = np.full((320, 320), ASPHALT, np.uint8)
    codes[(x > 2) & (abs(y) < 0.6) | (np.hypot(x - 2, y) < 0.6)] = 0
    codes[(abs(np.hypot(x - 2, y) - 0.6) < 0.06) & (x < 1.9)] = SNOW
    guard, grid = Guard(model, SETTINGS), Grid(codes, (-8.0, -8.0), 0.05)
    _judge(model, (0, 0), grid, WALL_AT, guard=guard)
    behind_it = Odometry.planar(0, (2.5, 1.0, -math.pi / 2), (0, 0, 0))
    assert guard.judge(np.array([0.4, 0]), behind_it, grid).command[0] < 0.2
    codes[x > 2.0] = ASPHALT
    assert guard.judge(np.array([0.4, 0]), behind_it, grid).state == "passing"


@given(*[st.floats(-limit, limit) for limit in (30, 30, 1.5, 4)], st.floats(0.1, 5))
def test_it_never_asks_for_more_than_was_wished(model, speed, turn, moving, yaw, gap):
    decision = _judge(model, (speed, turn), _ground(ICE), gap, moving, yaw)
    assert min(speed, 0) <= decision.command[0] <= max(speed, 0)
    assert abs(decision.command[1]) <= abs(turn)
    assert (decision.state == "passing") == (tuple(decision.command) == (speed, turn))


def test_a_stop_that_needs_more_grip_than_the_ground_has_shown_is_not_trusted(model):
    limits = model.known_motion.grip_limits
    assert limits[ICE] < limits[ASPHALT] / 2
    as_if_ice = model.known_motion._replace(grip_limits=np.full(256, limits[ICE]))
    mistaken = replace(model, known_motion=as_if_ice)
    assert np.isfinite(stopping_distances(mistaken, ICE, [1.2])).all()
    assert np.isfinite(stopping_distances(model, ASPHALT, [1.2])).all()
    assert np.isinf(stopping_distances(mistaken, ASPHALT, [1.2])).all()
    assert "only creep" in _judge(mistaken, (1.2, 0), _ground(), 6, 1.2).reason


def test_no_stop_brakes_harder_than_the_ground_has_shown(model):
    limits = model.known_motion.grip_limits
    assert limits[ICE] == pytest.approx(0.12, abs=0.04)  # Its grip is 1.2 m/s².
    weaker = replace(model, known_motion=model.known_motion._replace(grip_limits=0.75 * limits))
    rollouts, history = CalibratedRollouts(weaker), np.zeros(model.history_width)
    history[8::2] = 1.2
    rollouts.update(_ground(ICE), Odometry.planar(0, (0, 0, 0), (1.2, 0, 0)), history=history)
    stop = rollouts.rollout(np.zeros((12, 2, 1))).only(0)
    assert stop.leaf.min() >= 0
    assert -np.diff(stop.states[:, 4]).min() == pytest.approx(0.75 * limits[ICE], abs=0.003)


def test_a_spin_is_not_taken_for_grip():
    """Without friction, a body that turns under its velocity loses forward speed too."""
    data, dt = synthetic.transitions(200, 0), 0.1
    turned = (1.0 + 1.5j) * np.exp(2j * dt)
    data = replace(data, outcome=np.full((200, 5), turned.real), history=np.zeros((200, 2)))
    data.twist[:] = 1.0, 1.5, -2.0
    limits = grip_limits(data, data.terrain, SLIDING.physics.model)
    assert 1 - turned.real > 0.3
    assert limits.max() < 0.025


def test_stopping_distances_are_those_of_the_simulated_robot(model):
    for terrain, patches in ((ASPHALT, ()), (ICE, (Patch(ICE, (0, 0), (30, 30), 1),))):
        world = World("flat", (Road(-9, -9, 9, 9),), patches, (-8, 0, 0), ())
        body = Simulator(world, SLIDING, 0)
        for _ in range(40):
            body.step(np.array([1.2, 0]))
        before, speed = body.pose[:2], body.twist[0]
        while body.twist[0] > 0.1:
            body.step(np.zeros(2))
        (promised,) = stopping_distances(model, terrain, [speed])
        assert 0 < promised - math.dist(before, body.pose[:2]) < 0.35


class Loop:
    """A robot with delay, before an icy dead end. Its base holds the last command for ever."""

    world = replace(world_named("icySide"), start=(0, -7, -math.pi / 2))

    def __init__(self, model):
        self.simulator = Simulator(self.world, SLIDING, 0)
        self.calibrator = Calibrator(model, SETTINGS, lambda _: None)
        self.guard, self.held, self.room = Guard(model, SETTINGS), np.zeros(2), math.inf
        self.spoil = lambda reading: reading

    def run(self, wish, seconds):
        simulator, guard, decisions = self.simulator, self.guard, []
        for _ in range(round(10 * seconds)):
            now = simulator.stamp / SECOND
            simulator.observe(self.calibrator.stream)
            guard.supervisor.add_odometry(self.spoil(simulator.odometry), now)
            relay(self.calibrator, guard.supervisor, now)
            decision = guard.tick(now) if wish is None else guard.command(np.array(wish), now)
            if decision.command is not None:
                self.held = decision.command
                self.calibrator.stream.add_command(self.held)
            simulator.step(self.held)
            self.room = min(self.room, self.world.room_at(*simulator.pose[:2]))
            decisions.append(decision)
        return decisions


def test_a_charge_ends_near_the_wall_and_the_robot_can_back_out(model):
    loop = Loop(model)
    decisions = loop.run((1.5, 0.0), 14)
    assert sum(each.state == "passing" for each in decisions) > 30
    assert 0 < loop.room < 0.4
    loop.run((-0.4, 0.0), 4)
    assert loop.world.room_at(*loop.simulator.pose[:2]) > loop.room + 0.5


def test_when_commands_cease_it_stops_the_robot_and_falls_silent(model):
    loop = Loop(model)
    loop.run((1.0, 0.0), 4)
    sent = [each.command for each in loop.run(None, 1.5)]
    assert sent[0].tolist() == [1, 0]
    assert not loop.held.any()
    assert all(each is None for each in sent[7:])


@pytest.mark.parametrize("wish", [(math.nan, 0.0), (0.0, math.inf), (1e300, 0.0)])
def test_a_command_that_is_not_finite_stops_the_robot(model, wish):
    loop = Loop(model)
    loop.run((0.4, 0.0), 1)
    (decision,) = loop.run(wish, 0.1)
    assert (decision.command.tolist(), decision.reason) == ([0, 0], "the command is not finite")
    assert loop.run((0.4, 0.0), 0.1)[0].state == "passing"


def test_a_fault_holds_until_the_driver_lets_go_and_tries_again(model):
    loop = Loop(model)
    loop.run((1.0, 0.0), 4)
    loop.spoil = lambda reading: reading._replace(twist=(0.0, 0.0, 0.0))
    assert "wrong twist" in loop.run((1.0, 0.0), 3)[-1].reason
    loop.spoil = lambda reading: reading
    assert not any(each.command.any() for each in loop.run((1.0, 0.0), 2))
    loop.run((0.0, 0.0), 0.2)
    assert loop.run((0.4, 0.0), 3)[-1].state == "passing"


def test_an_acceleration_is_guarded_too(shipped):
    assert charge(None, 6).room < 0 < charge(shipped, 6).room < 1
