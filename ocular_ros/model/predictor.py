"""The one step from a situation and an action to a calibrated Gaussian.

Ticks, candidates, evaluation and every step of every rollout come through `Predictor.step`, so
none can skip a range check, the fallback or the live widening.
"""

import math
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Floats, Ints
from ocular_ros.compiled import compiled
from ocular_ros.conformal.tree import Tree, leaves_of
from ocular_ros.model.novelty import KnownMotion
from ocular_ros.model.regions import ROUNDING, TERRAINS, Regions
from ocular_ros.model.situations import Situations
from ocular_ros.motion.axes import motion_axes
from ocular_ros.motion.network import Correction, MotionNetwork
from ocular_ros.motion.presets import Dynamics
from ocular_ros.status import Status

_WIDENED, _NOVEL_INPUT = int(Status.WIDENED), int(Status.NOVEL_INPUT)
_NO_CORRECTION = Correction(*(np.zeros((0,) * rank, np.float32) for rank in (2, 2, 3)))
_MOST_NOVELTY = 9.0
"""The fallback grows with the distance from known motion, up to three times its radius."""
UNWIDENED = np.ones(2 * TERRAINS)


class Step(NamedTuple):
    """N predictions in the starting body frame, short of their covariances."""

    mean: Floats
    """N x d."""
    leaf: Ints
    """-1 for the fallback."""
    status: Ints
    scale: Floats
    """The calibrated factor on the leaf's shape, or on the network's covariance; unwidened."""
    threshold: Ints
    """Which widening applies: the terrain's code, plus TERRAINS for the fallback."""
    widening: Floats
    correction: Correction
    """Empty without a network."""

    def widened(self, widening: Floats) -> "Step":
        """With a factor (N) on each covariance."""
        status = _widened_status(self.status, widening)
        return Step(self.mean, self.leaf, status, *self[3:5], widening, self.correction)


class Gaussians(NamedTuple):
    """N predictions in the starting body frame.

    The region is every state s with (s - mean)' inv(covariance) (s - mean) <= radius2. A
    sub-block such as x and y takes the same `radius2`.
    """

    mean: Floats
    covariance: Floats
    scale: Floats
    """Volume over the uncalibrated model's, to the power 2 / d: the paper's xi."""
    leaf: Ints
    """-1 for the fallback."""
    status: Ints
    radius2: float
    alpha: float


class Predictor:
    """A model at one alpha. Without `known_motion` and `network` it reads no history."""

    def __init__(
        self,
        dynamics: Dynamics,
        tree: Tree,
        regions: Regions,
        known_motion: KnownMotion | None = None,
        network: MotionNetwork | None = None,
    ) -> None:
        self.dynamics, self.regions = dynamics, regions
        self._tree, self._axes = tree, motion_axes(dynamics)[1]
        self._known_motion, self._network = known_motion, network
        self._log_volume = float(np.linalg.slogdet(dynamics.covariance)[1])
        moving = dynamics.planar_index >= (3 if dynamics.planar_index.max() >= 3 else 0)
        self._velocity_weights = moving / (moving @ np.diag(dynamics.covariance))

    def step(self, situations: Situations, actions: Floats, widening: Floats = UNWIDENED) -> Step:
        """Predict `actions` (m x N, body frame). `widening` is indexed by `Step.threshold`."""
        regressors = situations.regressors(actions)
        leaf = leaves_of(self._tree, self._axes, regressors, situations.latents, situations.ground)
        novelty, correction = np.zeros(len(leaf), np.float32), _NO_CORRECTION
        if self._known_motion:
            inputs = situations.inputs(actions, self._known_motion.latent_units)
            novelty = self._known_motion.novelty(inputs)
            if self._network:
                correction = self._network(inputs)
        if self.dynamics.function:
            departure = self.dynamics.departure(situations.twist.T, actions.T)
            undefined = ~np.isfinite(departure).all(axis=1)
            departure[undefined], novelty[undefined] = 0, np.inf
        regions = self.regions
        mean, status, scale, threshold = _calibrate(
            regions.gain, regions.scale, *regions[4:8],
            regressors, leaf, situations.status, novelty, correction.mean,
        )  # fmt: skip
        if self.dynamics.function:
            mean += departure
        step = Step(mean, leaf, status, scale, threshold, scale, correction)
        return step.widened(widening[threshold])

    def gaussians(self, step: Step) -> Gaussians:
        """A step with its covariances."""
        factor = step.scale * step.widening
        covariance = _covariances(self.regions.shape, step.leaf, factor, step.correction.whitener)
        regions = self.regions
        return Gaussians(
            step.mean, covariance, self.xi(step), *step[1:3], regions.radius2, regions.alpha
        )

    def xi(self, step: Step) -> Floats:
        """Each region's volume over the uncalibrated model's, to the power 2 / d."""
        factor = step.scale * step.widening
        return _xi(factor, step.leaf, step.correction.whitener, self._log_volume)

    def drift(self, step: Step) -> Floats:
        """How fast each step lets the position drift: its unwidened variance, against nominal."""
        regions = self.regions
        return _drift(
            regions.typical_scale, regions.scale, step.leaf, step.scale,
            step.correction.whitener, self._velocity_weights,
        )  # fmt: skip


@compiled
def _calibrate(
    gain: Floats,
    scales: Floats,
    terrain: Ints,
    bounds: Floats,
    enclosed_offsets: Floats,
    enclosed_axes: Floats,
    regressors: Floats,
    leaves: Ints,
    given_status: Ints,
    novelty: Floats,
    correction: Floats,
) -> tuple[Floats, Ints, Floats, Ints]:
    """Check each column's range, and take its leaf's Gaussian or the fallback; sets `leaves`."""
    count, states, width = regressors.shape[1], gain.shape[1], len(regressors)
    mean, scale = np.empty((count, states)), np.empty(count)
    status, threshold = given_status.astype(np.int64), np.zeros(count, dtype=np.int64)
    row = np.empty(width)
    for n in range(count):
        leaf = np.uint32(leaves[n])
        inside = novelty[n] <= 1
        for column in range(width - 1):
            value = row[column] = regressors[column, n]
            inside &= (bounds[leaf, 0, column] <= value) & (value <= bounds[leaf, 1, column])
        row[width - 1] = 1.0
        if not status[n]:
            threshold[n], status[n] = terrain[leaf], 0 if inside else _NOVEL_INPUT
        scale[n] = scales[leaf]
        if status[n]:
            leaf, leaves[n] = np.uint32(len(gain) - 1), -1
            threshold[n] += TERRAINS
            scale[n] = _enclosing_scale(enclosed_offsets, enclosed_axes, row)
            if not given_status[n] and novelty[n] > 1:
                scale[n] *= min(novelty[n], _MOST_NOVELTY)
        for i in range(states):
            total = correction[n, i] if len(correction) and not status[n] else 0.0
            for column in range(width):
                total += gain[leaf, i, column] * row[column]
            mean[n, i] = total
    return mean, status, scale, threshold


@compiled
def _enclosing_scale(offsets: Floats, axes: Floats, regressors: Floats) -> float:
    """By the triangle inequality, a region ends within its mean's offset plus its longest axis."""
    farthest = 0.0
    for leaf in range(len(axes)):
        offset2 = 0.0
        for i in range(offsets.shape[1]):
            component = 0.0
            for column in range(len(regressors)):
                component += offsets[leaf, i, column] * regressors[column]
            offset2 += component * component
        farthest = max(farthest, math.sqrt(offset2) + axes[leaf])
    return farthest * farthest * ROUNDING


@compiled
def _widened_status(status: Ints, widening: Floats) -> Ints:
    widened = status.copy()
    for n in range(len(status)):
        if status[n] <= _WIDENED:
            widened[n] = _WIDENED if widening[n] > 1 else 0
    return widened


@compiled
def _invert_lower(whitener: Floats, root: Floats) -> None:
    """Write the inverse of a lower triangular matrix into the lower triangle of `root`."""
    for i in range(len(root)):
        root[i, i] = 1.0 / whitener[i, i]
        for j in range(i):
            total = 0.0
            for k in range(j, i):
                total += whitener[i, k] * root[k, j]
            root[i, j] = -total * root[i, i]


@compiled
def _covariances(shapes: Floats, leaves: Ints, factor: Floats, whitener: Floats) -> Floats:
    count, states = len(leaves), shapes.shape[1]
    covariance, root = np.empty((count, states, states)), np.zeros((states, states))
    for n in range(count):
        learned = len(whitener) > 0 and leaves[n] >= 0
        if learned:
            _invert_lower(whitener[n], root)
        for i in range(states):
            for j in range(i + 1):
                entry = 0.0 if learned else shapes[leaves[n], i, j]
                for k in range((j + 1) * learned):
                    entry += root[i, k] * root[j, k]
                covariance[n, i, j] = covariance[n, j, i] = factor[n] * entry
    return covariance


@compiled
def _xi(factor: Floats, leaves: Ints, whitener: Floats, log_volume: float) -> Floats:
    xi, states = factor.copy(), whitener.shape[1]
    for n in range(len(whitener)):
        if leaves[n] >= 0:
            log_ratio = -log_volume
            for i in range(states):
                log_ratio -= 2 * math.log(np.float64(whitener[n, i, i]))
            xi[n] *= math.exp(log_ratio / states)
    return xi


@compiled
def _drift(
    typical: Floats, scales: Floats, leaves: Ints, scale: Floats, whitener: Floats, weights: Floats
) -> Floats:
    drift, root = np.empty(len(leaves)), np.zeros((len(weights), len(weights)))
    for n in range(len(leaves)):
        drift[n] = typical[leaves[n]] * scale[n] / scales[leaves[n]]
        if len(whitener) and leaves[n] >= 0:
            _invert_lower(whitener[n], root)
            variance = 0.0
            for i in range(len(weights)):
                for k in range(i + 1):
                    variance += weights[i] * root[i, k] * root[i, k]
            drift[n] *= variance
    return drift
