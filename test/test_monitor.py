import numpy as np
import pytest

from ocular_ros.calibrator import Calibrator
from ocular_ros.conformal.monitor import Monitor
from ocular_ros.conformal.ranks import region_radius2
from ocular_ros.research.sim.explorer import explore
from ocular_ros.research.sim.maps import world_named
from ocular_ros.research.sim.physics import ICY, Physics, Surface
from ocular_ros.research.sim.simulator import Robot, Simulator
from ocular_ros.research.sim.world import ASPHALT
from ocular_ros.status import Status

CHANGES = {
    "wet asphalt": {ASPHALT: Surface(traction=0.5, momentum=0.1)},
    "payload": {ASPHALT: Surface(traction=0.6, noise=1.3), 2: Surface(0.35, 0.16, noise=1.3)},
}


def _watch(monitor, variances, rng):
    ratios = variances * rng.chisquare(4, len(variances)) / region_radius2(4, 0.1)
    widenings = []
    for ratio in ratios:
        widenings.append(monitor.widening)
        monitor.observe(ratio)
    return ratios <= widenings, np.array(widenings)


@pytest.mark.parametrize("factor", [1.5, 2, 10])
def test_coverage_returns_within_200_steps_and_the_widening_ends_with_its_cause(factor):
    rng, variances = np.random.default_rng(0), np.repeat([1, factor, 1], [200, 400, 400])
    covered, widening = np.transpose(
        [_watch(Monitor(0.1), variances, rng) for _ in range(60)], (1, 0, 2)
    )
    assert covered[:, 350:400].mean() >= 0.89
    assert covered[:, 400:600].mean() >= 0.9
    assert widening.min() == 1
    assert np.mean(widening[:, 800:] ** 2) < 1.05


def test_volume_stays_within_5_percent_when_nothing_changes():
    _, widening = _watch(Monitor(0.1), np.ones(50_000), np.random.default_rng(1))
    assert np.mean(widening**2) < 1.05


def test_a_new_alpha_does_not_drop_the_widening(shipped):
    calibrator = Calibrator(shipped, Robot.on_ice().settings, lambda _: None)
    _watch(calibrator.monitor, np.full(100, 10.0), np.random.default_rng(2))
    calibrator.use(shipped.at(0.05), monitored=True)
    assert calibrator.monitor.widening > 8


def test_a_disabled_monitor_only_reports():
    monitor = Monitor(0.1, enabled=False)
    _, widening = _watch(monitor, np.full(300, 10.0), np.random.default_rng(2))
    assert widening.max() == 1
    assert monitor.coverage < 0.2


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_that_the_camera_cannot_see_is_caught(shipped, change):
    robot, covered = Robot.on_ice(), []
    for seed in range(5):
        statuses, simulator = [], Simulator(world_named("practice"), robot, seed)
        calibrator = Calibrator(
            shipped, robot.settings, lambda p, to=statuses: to.append(p.gaussians.status[0])
        )
        for step, action in zip(range(800), explore(simulator, seed), strict=False):
            if step == 100:
                assert Status.WIDENED not in statuses
                simulator.robot = Robot(Physics(robot.physics.robot, ICY | CHANGES[change]))
            simulator.observe(calibrator.stream)
            calibrator.stream.add_command(action)
            simulator.step(action)
        assert Status.WIDENED in statuses
        covered.append(calibrator.monitor.coverage)  # Of the last 500 steps.
    assert np.mean(covered) >= 0.89
