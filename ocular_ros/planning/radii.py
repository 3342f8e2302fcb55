"""The size of the region around each position of a rollout."""

import math

import numpy as np

from ocular_ros.arrays import Bools, Floats, Ints
from ocular_ros.compiled import compiled
from ocular_ros.model.model import Model
from ocular_ros.model.predictor import Step
from ocular_ros.model.regions import TERRAINS
from ocular_ros.model.tube import extended


class Radii:
    """A model with a calibrated tube uses it. Any other compounds xi as the paper does.

    A step's noise carries its own xi and those of the next steps, `compounded_steps` in all. Only
    with `may_shrink` does a xi under 1 shrink the radius.
    """

    def __init__(self, model: Model, compounded_steps: int, may_shrink: bool) -> None:
        self._model, self._compounded_steps = model, compounded_steps
        self._least_scale = 0.0 if may_shrink else 1.0
        self._thresholds2 = model.tube_thresholds2
        self._growth: Floats = np.zeros(0)

    def of(self, first: Step, spread: Floats, leaves: Ints, tube_widening: Floats) -> Floats:
        """The longest half-axes (H x N, m) of N rollouts, from their first step and `Course`.

        `tube_widening` is `Widening.tube`.
        """
        model, steps = self._model, len(spread)
        if model.tube_thresholds2.size:
            if steps > self._thresholds2.shape[1]:
                self._thresholds2 = extended(model.tube_thresholds2, 2 * steps)
            terrain = first.threshold % TERRAINS
            radius = _tube_radii(spread, terrain, self._thresholds2, tube_widening)
        else:
            if steps > len(self._growth):
                self._growth = _growth(model, 2 * steps)
            scales = np.maximum(spread, self._least_scale)
            radius = _compounded_radii(scales, leaves < 0, self._growth, self._compounded_steps)
        # The first step is the very Gaussian that the calibrator would publish for that action.
        gaussians = model.predictor.gaussians(first)
        radius[0] = np.sqrt(gaussians.radius2 * _longest2(gaussians.covariance))
        return radius


def _growth(model: Model, steps: int) -> Floats:
    """What one step's noise adds to the squared radius, 0 to `steps` - 1 steps later."""
    dynamics = model.dynamics
    powers = np.array([np.linalg.matrix_power(dynamics.A, k) for k in range(steps)])
    spread = powers @ dynamics.covariance @ powers.transpose(0, 2, 1)
    return model.regions.radius2 * _longest2(spread)


def _longest2(covariance: Floats) -> Floats:
    """The larger eigenvalue of the position block of each of N covariances."""
    xx, xy, yy = covariance[:, 0, 0], covariance[:, 0, 1], covariance[:, 1, 1]
    with np.errstate(invalid="ignore"):  # An unbounded region forbids its rollout either way.
        return np.asarray((xx + yy) / 2 + np.hypot((xx - yy) / 2, xy))


@compiled
def _tube_radii(drift: Floats, terrain: Ints, thresholds2: Floats, widening: Floats) -> Floats:
    steps, count = drift.shape
    radius, total = np.empty((steps, count)), np.zeros(count)
    for step in range(steps):
        tracked = min(step, widening.shape[1] - 1)
        for n in range(count):
            total[n] += drift[step, n]
            threshold2 = thresholds2[terrain[n], step] * widening[terrain[n], tracked]
            radius[step, n] = math.sqrt(threshold2 * total[n] / (step + 1))
    return radius


@compiled
def _compounded_radii(scales: Floats, is_fallback: Bools, growth: Floats, span: int) -> Floats:
    """Sigma <- xi (A Sigma A' + Q), unrolled: each step's noise carries the product of later xi.

    A fallback step adds its own wide noise but multiplies nothing, or no robot could start.
    """
    steps, count = scales.shape
    radius2, weight = np.zeros((steps, count)), scales.copy()
    for step in range(steps):
        for earlier in range(step + 1):
            if 0 < step - earlier < span:
                for n in range(count):
                    weight[earlier, n] *= 1.0 if is_fallback[step, n] else scales[step, n]
            added = growth[step - earlier]
            for n in range(count):
                radius2[step, n] += weight[earlier, n] * added
    return np.sqrt(radius2)
