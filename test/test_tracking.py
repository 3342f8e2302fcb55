import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ocular_ros.api import OcularError, Status, evaluate, widening_from
from ocular_ros.calibrator import Calibrator
from ocular_ros.conformal.ranks import region_radius2
from ocular_ros.conformal.tracking import RATE, TARGET_SHARE, ThresholdTracker
from ocular_ros.messages import cdr
from ocular_ros.messages.gaussians import encode_table, encode_widening
from ocular_ros.model.tracking import Widening
from ocular_ros.research.sim.explorer import explore
from ocular_ros.research.sim.maps import world_named
from ocular_ros.research.sim.physics import ICY, Physics, Surface
from ocular_ros.research.sim.simulator import Robot, Simulator
from ocular_ros.research.sim.world import ASPHALT, ICE
from ocular_ros.stream import Recorder

ROBOT = Robot.on_ice()
WET = Robot(Physics(ROBOT.physics.robot, ICY | {ASPHALT: Surface(0.4, 0.1, noise=1.8)}))


def _track(ratios2, alpha=0.1):
    """Each of `ratios2` is a number, or a function of the widening that it is about to meet."""
    tracker, missed, widenings = ThresholdTracker((1,), alpha), [], []
    for each in ratios2:
        widenings.append(widening := tracker.widening[0])
        ratio2 = (each(widening) if callable(each) else each) / widening
        missed.append(ratio2 > 1)
        tracker.observe(0, ratio2)
    return np.array(missed), np.array(widenings)


def _bound(alpha, largest2, count):
    """A level starts at -1, and never ends more than 0.3 over the log of the largest score."""
    return TARGET_SHARE * alpha + (math.log(max(largest2, 1)) + 1.3) / (RATE * count)


@given(
    st.lists(st.tuples(st.floats(0, 1e6), st.integers(1, 300)), min_size=1, max_size=20),
    st.sampled_from([0.02, 0.1, 0.3]),
)
def test_the_miss_rate_is_bounded_on_any_sequence(stretches, alpha):
    ratios2 = np.repeat(*zip(*stretches, strict=True))
    missed, widening = _track(ratios2, alpha)
    assert missed.mean() <= _bound(alpha, ratios2.max(), len(ratios2))
    assert widening.min() >= 1


def test_the_bound_holds_against_outcomes_that_are_chosen_to_miss():
    missed, _ = _track([lambda widening: min(1.0001 * widening, 1e4)] * 20_000)
    assert 0.085 < missed.mean() <= _bound(0.1, 1e4, 20_000) < 0.1


@pytest.mark.parametrize("factor", [1.5, 10, 100])
def test_coverage_returns_within_100_steps_and_the_widening_ends_with_its_cause(factor):
    rng, variances = np.random.default_rng(0), np.repeat([1, factor, 1], [200, 300, 900])
    sound = rng.chisquare(4, (40, len(variances))) / region_radius2(4, 0.08)
    missed, widening = np.transpose([_track(each) for each in variances * sound], (1, 0, 2))
    assert missed[:, 300:500].mean() <= 0.1
    assert missed[:, 200:500].mean() <= 0.12
    assert np.exp(np.log(widening[:, -400:]).mean()) < 1.1


def _drive(model, seed, steps, wet_from, enabled=True):
    settings = ROBOT.settings
    simulator, recorder, said = (
        Simulator(world_named("practice"), ROBOT, seed),
        Recorder(settings),
        {},
    )
    calibrator = Calibrator(
        model, settings, lambda p: said.update({p.tick.start.stamp: p.gaussians}), recorder.add
    )
    calibrator.use(calibrator.model, enabled)
    for step, action in zip(range(steps), explore(simulator, seed), strict=False):
        simulator.robot = WET if step >= wet_from else ROBOT
        simulator.observe(calibrator.stream)
        calibrator.stream.add_command(action)
        simulator.step(action)
    return calibrator, recorder.result(), said


def test_an_unseen_change_widens_its_own_terrain_and_evaluate_online_gives_the_same(shipped):
    calibrator, data, said = _drive(shipped, 0, 2000, wet_from=100)
    stored, online = evaluate(shipped, data), evaluate(shipped, data, online=True)
    live = [said[stamp] for stamp in data.stamp.tolist()]
    for part in ("covariance", "status"):
        published = np.concatenate([getattr(each, part) for each in live])
        np.testing.assert_allclose(getattr(online.gaussians, part), published, rtol=1e-4)
    on_asphalt = data.footprint[:, 7, 7] == ASPHALT
    assert stored.covered[on_asphalt].mean() < 0.5 < 0.89 < online.covered[on_asphalt].mean()
    assert np.mean(online.gaussians.status[on_asphalt] == Status.WIDENED) > 0.8
    step, tube = calibrator.tracking.widening
    assert step[ICE] < 2.5 < step[ASPHALT]
    assert tube[ASPHALT, [0, 5, 14, -1]].min() > 1.5

    calibrator.use(shipped.at(0.05), tracked=True)
    assert calibrator.tracking.widening.step[ASPHALT] > 2.5


def test_when_it_is_switched_off_it_only_reports(shipped):
    tracking = _drive(shipped, 0, 300, wet_from=0, enabled=False)[0].tracking
    assert max(each.max() for each in tracking.widening) == 1
    assert tracking.coverage < 0.7


def test_the_widening_survives_the_wire():
    widening = Widening(np.ones(512), np.ones((256, 30)))
    for changed in (False, True):
        widening.step[[2, 256]], widening.tube[255, 7] = 1 + changed * np.array([2, 3]), 1 + changed
        read = widening_from(cdr.decode(encode_widening(widening, 0), cdr.POINT_CLOUD))
        for ours, theirs in zip(widening, read, strict=True):
            np.testing.assert_array_equal(ours, theirs)
    names = ("terrain", "gaussian", "fallback", "tube_0")
    for row in ([1, 0.5, 1, 1], [300, 1, 1, 1], [1, np.nan, 1, 1]):
        with pytest.raises(OcularError, match="out of range"):
            widening_from(cdr.decode(encode_table(0, "", names, np.array([row])), cdr.POINT_CLOUD))
