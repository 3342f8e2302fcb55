"""The default method on a simulated robot with command delay and saturating friction."""

import numpy as np
import pytest

from ocular_ros import api
from ocular_ros.conformal.ranks import mahalanobis2
from ocular_ros.model.windows import recorded_windows
from ocular_ros.research.sim.explorer import gather
from ocular_ros.research.sim.world import ASPHALT, ICE

ROBOT = api.Robot.on_ice("unicycle", delay=0.15, slip=True)


@pytest.fixture(scope="module")
def result():
    *runs, unseen = (
        gather(api.world_named(name), ROBOT, 4000, seed)
        for seed, name in enumerate(("icySide", "icyMain", "icyMiddle"))
    )
    return api.evaluate(api.fit(api.Transitions.join(runs), ROBOT.settings), unseen)


def on(result, terrain):
    return api.world_named("icyMiddle").terrain_at(result.transitions.pose) == terrain


def velocity_area(result):
    return np.sqrt(np.linalg.det(result.gaussians.covariance[:, 3:, 3:]))


@pytest.mark.parametrize("terrain", [ASPHALT, ICE])
def test_it_covers_each_terrain_in_half_the_area(result, terrain):
    assert result.model.network
    rows, answered = on(result, terrain), ~result.fell_back
    memoryless = api.evaluate(result.model.memoryless, result.transitions)
    ratio = np.median(velocity_area(result)[rows]) / np.median(velocity_area(memoryless)[rows])
    assert answered[rows].mean() > 0.8
    assert result.covered[rows & answered].mean() >= 0.88
    assert ratio <= 0.5


def test_its_tube_covers_each_step_on_each_terrain(result):
    model, data = result.model, result.transitions
    after = data.successors(model.dynamics.step)
    after[result.fell_back[after]] = -1
    latents, starts = (
        model.describe(data.footprint, data.pose).latents,
        np.flatnonzero(~result.fell_back),
    )
    rolled = list(recorded_windows(model.predictor, data, latents, after, starts, 15))
    for terrain in (ASPHALT, ICE):
        shares = []
        for step, (windows, error) in enumerate(rolled):
            inside = (
                mahalanobis2(error, model.tube.shapes[step])
                <= model.tube_thresholds2[windows.terrain, step]
            )
            shares.append(inside[on(result, terrain)[windows.start]].mean())
        assert min(shares) >= 0.88
