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

    That lasts for `compounded_steps`, after which the radius keeps its value. Only with
    `may_shrink` does a xi under 1 shrink later steps.
    """

    def __init__(self, model: Model, compounded_steps: int, may_shrink: bool) -> None:
        self._model, self._least_scale = model, 0.0 if may_shrink else 1.0
        dynamics = model.dynamics
        # What one step's noise adds to the squared radius, some number of steps later.
        powers = np.array([np.linalg.matrix_power(dynamics.A, k) for k in range(compounded_steps)])
        spread = powers @ dynamics.covariance @ powers.transpose(0, 2, 1)
        self._growth = model.regions.radius2 * _longest2(spread)

    def of(self, steps: list[Step], tube_widening: Floats) -> Floats:
        """The longest half-axes (H x N, m) of N rollouts; `tube_widening` is `Widening.tube`."""
        model, first = self._model, steps[0]
        if model.tube_thresholds2.size:
            drift = np.array([step.drift for step in steps])
            thresholds2 = extended(model.tube_thresholds2, len(steps))
            radius = _tube_radii(drift, first.threshold % TERRAINS, thresholds2, tube_widening)
        else:
            compounded = steps[: len(self._growth)]
            scales = np.array([model.predictor.xi(step) for step in compounded])
            is_fallback = np.array([step.leaf < 0 for step in compounded])
            scales = np.maximum(scales, self._least_scale)
            radius = _compounded_radii(scales, is_fallback, self._growth, len(steps))
        # The first step is the very Gaussian that the calibrator would publish for that action.
        gaussians = model.predictor.gaussians(first)
        radius[0] = np.sqrt(gaussians.radius2 * _longest2(gaussians.covariance))
        return radius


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
def _compounded_radii(scales: Floats, is_fallback: Bools, growth: Floats, steps: int) -> Floats:
    """Sigma <- xi (A Sigma A' + Q), unrolled: each step's noise carries the product of later xi.

    A fallback step adds its own wide noise but multiplies nothing, or no robot could start.
    """
    compounded, count = scales.shape
    radius, weight = np.empty((steps, count)), np.empty(compounded)
    for n in range(count):
        for step in range(compounded):
            weight[step] = scales[step, n]
            radius2 = weight[step] * growth[0]
            for earlier in range(step):
                weight[earlier] *= 1.0 if is_fallback[step, n] else scales[step, n]
                radius2 += weight[earlier] * growth[step - earlier]
            radius[step, n] = math.sqrt(radius2)
    for step in range(compounded, steps):
        radius[step] = radius[step - 1]
    return radius
