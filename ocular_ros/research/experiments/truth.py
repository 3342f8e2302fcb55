"""Coverage and volume against the true dynamics, by drawing from them."""

from collections.abc import Iterator

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.model.predictor import Gaussians
from ocular_ros.model.transitions import Transitions
from ocular_ros.motion.presets import regressors
from ocular_ros.research.sim.physics import Physics
from ocular_ros.research.sim.world import World

DRAWS = 10_000
_BANK = 1_000_000


class Truth:
    """The true distribution of the outcome of each of N test transitions."""

    def __init__(self, physics: Physics, world: World, tests: Transitions, alpha: float) -> None:
        self.tests = tests
        self.terrain = world.terrain_at(tests.pose)
        self._mean = np.empty_like(tests.outcome)
        self._noise = np.empty(len(tests))
        for code in np.unique(self.terrain).tolist():
            rows = self.terrain == code
            self._mean[rows] = physics.mean(code, tests.twist[rows], tests.action[rows])
            self._noise[rows] = physics.surface(code).noise
        rng = np.random.default_rng(0)
        # Each transition reads its own stretch of one long bank, so sampling errors average out.
        self._bank = np.ascontiguousarray(physics.noise(rng, _BANK).T)
        self._starts = rng.integers(_BANK - DRAWS, size=len(tests))
        model = physics.model
        mean = regressors(tests.twist, tests.action) @ model.gain.T
        covariance = np.broadcast_to(model.covariance, (len(tests), *model.covariance.shape))
        self._oracle_radius2 = np.array(
            [np.quantile(scores2, 1 - alpha) for scores2 in self._scores2(mean, covariance)]
        )

    def coverage(self, gaussians: Gaussians) -> Floats:
        """The share of the draws that each region holds."""
        each = self._scores2(gaussians.mean, gaussians.covariance)
        return (
            np.array([np.count_nonzero(scores2 <= gaussians.radius2) for scores2 in each]) / DRAWS
        )

    def volume(self, gaussians: Gaussians) -> Floats:
        """Each region's volume over the oracle's: the model's Gaussian, scaled just enough."""
        ratio2 = gaussians.scale * gaussians.radius2 / self._oracle_radius2
        return np.asarray(ratio2 ** (gaussians.mean.shape[1] / 2))

    def _scores2(self, mean: Floats, covariance: Floats) -> Iterator[Floats]:
        whiteners = np.linalg.inv(np.linalg.cholesky(covariance))
        offsets = np.einsum("nij,nj->ni", whiteners, self._mean - mean)
        for whitener, noise, offset, start in zip(
            whiteners, self._noise, offsets, self._starts, strict=True
        ):
            white = (whitener * noise) @ self._bank[:, start : start + DRAWS]
            white += offset[:, None]
            yield np.einsum("in,in->n", white, white)
