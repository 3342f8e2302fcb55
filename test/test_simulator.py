import numpy as np
import pytest
from scipy import stats

from ocular_ros.conformal.ranks import mahalanobis2
from ocular_ros.model.evaluation import evaluate
from ocular_ros.research.experiments.coverage import truth_of
from ocular_ros.research.experiments.oracle import oracle_model
from ocular_ros.research.experiments.suites import SUITES
from ocular_ros.research.sim.maps import world_named
from ocular_ros.research.sim.referee import Referee
from ocular_ros.research.sim.simulator import Robot, Simulator
from ocular_ros.research.sim.world import ASPHALT, ICE
from ocular_ros.terrain.camera import pixel_rays

ROBOT = Robot.on_ice()


def test_the_ice_breaks_the_model_as_much_as_the_papers():
    name = "icySide"
    truth, model = truth_of(SUITES["camera"], name, 1500), ROBOT.physics.model
    exact = evaluate(oracle_model(world_named(name), ROBOT), truth.tests).gaussians
    nominal = exact._replace(
        mean=ROBOT.physics.mean(ASPHALT, truth.tests.twist, truth.tests.action)
    )
    coverage, volume, ice = truth.coverage(nominal), truth.volume(nominal), truth.terrain == ICE
    assert coverage[~ice].mean() == pytest.approx(0.9, abs=0.001)
    assert coverage[ice].mean() == pytest.approx(0.567, abs=0.02)
    assert np.median(volume[ice]) == pytest.approx(0.28, abs=0.03)
    # The draws agree with the non-central chi-square law, and with what the simulator did.
    shift2 = mahalanobis2(exact.mean - nominal.mean, model.covariance)
    np.testing.assert_allclose(coverage, stats.ncx2.cdf(nominal.radius2, 4, shift2), atol=0.025)
    happened = mahalanobis2(truth.tests.outcome - exact.mean, model.covariance)
    assert stats.kstest(happened, stats.chi2(4).cdf).pvalue > 0.001


def test_a_coasting_robot_gains_momentum_on_ice_only():
    speeds = [
        ROBOT.physics.mean(code, np.array([1.0, 0, 0]), np.zeros(2))[2] for code in (ASPHALT, ICE)
    ]
    assert speeds[0] == 1 < speeds[1]


def test_the_camera_sees_the_first_surface_along_each_ray():
    simulator = Simulator(world := world_named("icySide"), ROBOT, 0)
    simulator.place(pose := (0.5, -3.0, 1.2))
    depth, mask = (image.pixels.ravel() for image in simulator.images())
    rows, columns = np.divmod(np.flatnonzero(depth < 8), ROBOT.rig.width)
    rays = pixel_rays(ROBOT.rig.intrinsics, ROBOT.rig.mount, columns, rows) * depth[depth < 8, None]
    names = np.array([simulator.labels[value][0] for value in mask[depth < 8]])

    def terrain(share):
        position = complex(*pose[:2]) + share * (rays[:, 0] + 1j * rays[:, 1]) * np.exp(
            1j * pose[2]
        )
        return world.terrain_at(np.c_[position.real, position.imag])

    ground = names != "snow"
    np.testing.assert_allclose(rays[ground, 2], -0.9, atol=1e-5)
    assert np.mean(terrain(1)[ground] == np.where(names[ground] == "ice", ICE, ASPHALT)) > 0.995
    assert np.mean(terrain(1.03)[~ground] == 3) > 0.98
    assert all(np.mean(terrain(share) == 3) < 0.002 for share in (0.3, 0.6, 0.9))


def test_ids_are_shuffled_between_runs():
    assert (
        len(
            {
                tuple(Simulator(world_named("icySide"), ROBOT, seed).labels.items())
                for seed in range(6)
            }
        )
        > 2
    )


@pytest.mark.parametrize(
    ("path", "speed", "outcome"),
    [
        ([(0, 0), (0, -15.4)], 0, "success"),
        ([(0, -15.4)], 0, ""),
        ([(0, 0), (0, -15.4)], 1, ""),
        ([(0, 1.4)], 0, "collision"),
        ([(0, -5)] * 900, 0, "timeout"),
    ],
)
def test_the_referee(path, speed, outcome):
    referee = Referee(world_named("icySide"))
    for position in path:
        referee.judge_step(position, (speed, 0))
    assert referee.outcome == outcome
