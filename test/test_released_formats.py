"""Folders that a release wrote, and the answers that it gave from them."""

from pathlib import Path

import numpy as np
import pytest

from ocular_ros.api import CalibratedRollouts, Odometry, load, save
from ocular_ros.terrain.map import Grid

FORMAT_1 = Path(__file__).parent / "format_1"


@pytest.fixture(params=["as stored", "saved again"])
def opened(request):
    def opened(method):
        model = load(FORMAT_1 / method)
        if request.param == "saved again":
            save(model, "again")
            return load("again")
        return model

    return opened


@pytest.mark.parametrize("method", ["ocular-affine", "ocular", "nocp"])
def test_format_1_gives_the_gaussians_that_it_gave(opened, method):
    model, then = opened(method), np.load(FORMAT_1 / "answers.npz")
    for alpha in (0.1, 0.2):
        now = model.at(alpha).predict(then["twist"], then["action"], then["footprint"])
        for part in ("mean", "covariance", "scale", "leaf", "status"):
            expected = then[f"{method} {alpha} {part}"]
            np.testing.assert_allclose(getattr(now, part), expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(("method", "steps"), [("ocular-affine", 15), ("ocular", 8), ("nocp", 15)])
def test_format_1_gives_the_calibrated_rollouts_that_it_gave(opened, method, steps):
    rollouts, then = CalibratedRollouts(opened(method)), np.load(FORMAT_1 / "answers.npz")
    codes = np.ones((320, 320), np.uint8)
    codes[:, 180:] = 2
    rollouts.update(Grid(codes, (-8.0, -8.0), 0.05), Odometry.planar(0, (0, 0, 0), (1.0, 0, 0)))
    states, radius, leaf = rollouts.rollout(np.tile([[1.2], [0.3]], (steps, 1, 1)))
    assert leaf.min() >= 0
    np.testing.assert_allclose(states, then[f"{method} states"][:steps], atol=1e-9)
    # Without a calibrated tube, the radius stood still after five steps. It now goes on growing.
    same, before = steps if rollouts.model.tube.scores else 5, then[f"{method} radius"][:steps]
    np.testing.assert_allclose(radius[:same], before[:same], rtol=1e-6)
    assert np.all(radius[same:] > before[same:])
