"""The one step from a situation and an action to a calibrated Gaussian.

Ticks, candidates, evaluation and every step of every rollout come through `predict`, so
none can skip a range check, the fallback or the live widening.
"""

import math
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Floats, Ints
from ocular_ros.compiled import compiled
from ocular_ros.conformal.tree import Tree, leaves_of
from ocular_ros.model.grip import Grip, note_grip
from ocular_ros.model.novelty import ANY_MOTION, KnownMotion, novelty_of
from ocular_ros.model.regions import ROUNDING, TERRAINS, Regions
from ocular_ros.model.situations import Situations, input_columns, regressor_columns
from ocular_ros.motion.axes import motion_axes
from ocular_ros.motion.network import NO_NETWORK, MotionNetwork, correct
from ocular_ros.motion.presets import Dynamics
from ocular_ros.status import Status

_WIDENED, _NOVEL_INPUT = int(Status.WIDENED), int(Status.NOVEL_INPUT)
_MOST_NOVELTY = 9.0
"""The fallback grows with the distance from known motion, up to three times its radius."""
_NO_DEPARTURE = np.zeros((0, 0))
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
    drift: Floats
    """How fast the position drifts: the unwidened variance, against the nominal model's."""
    unpublished: Floats
    root: Floats
    """As in `Correction`; they have no rows without a network."""

    def widened(self, widening: Floats) -> "Step":
        """With a factor (N) on each covariance."""
        return self._replace(status=_widened_status(self.status, widening), widening=widening)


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


class Tables(NamedTuple):
    """All that compiled code needs of a model."""

    tree: Tree
    axes: Floats
    regions: Regions
    known_motion: KnownMotion
    grip: Grip
    network: MotionNetwork
    velocity_weights: Floats
    """d: they turn variances into a drift."""
    log_volume: float
    """The log determinant of the uncalibrated covariance."""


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
        moving = dynamics.planar_index >= (3 if dynamics.planar_index.max() >= 3 else 0)
        self.tables = Tables(
            tree,
            motion_axes(dynamics)[1],
            regions,
            known_motion or ANY_MOTION,
            Grip.of((known_motion or ANY_MOTION).grip_limits, dynamics),
            network or NO_NETWORK,
            moving / (moving @ np.diag(dynamics.covariance)),
            float(np.linalg.slogdet(dynamics.covariance)[1]),
        )

    def step(self, situations: Situations, actions: Floats, widening: Floats = UNWIDENED) -> Step:
        """Predict `actions` (m x N, body frame). `widening` is indexed by `Step.threshold`."""
        departure = self.departure(situations.twist, actions)
        return predict(self.tables, situations, actions, widening, departure)

    def departure(self, twist: Floats, actions: Floats) -> Floats:
        """N x d: what a nominal model that is not linear adds. No rows for one that is."""
        if not self.dynamics.function:
            return _NO_DEPARTURE
        return np.ascontiguousarray(self.dynamics.departure(twist.T, actions.T))

    def gaussians(self, step: Step) -> Gaussians:
        """A step with its covariances."""
        regions = self.regions
        covariance = _covariances(regions.shape, step.leaf, step.scale * step.widening, step.root)
        return Gaussians(
            step.mean, covariance, self.xi(step), *step[1:3], regions.radius2, regions.alpha
        )

    def xi(self, step: Step) -> Floats:
        """Each region's volume over the uncalibrated model's, to the power 2 / d."""
        return xi_of(step, self.tables.log_volume)


@compiled
def predict(
    tables: Tables, situations: Situations, actions: Floats, widening: Floats, departure: Floats
) -> Step:
    """`Predictor.step`, given its `departure`."""
    regressors, regions = regressor_columns(situations, actions), tables.regions
    leaf = leaves_of(tables.tree, tables.axes, regressors, situations.latents, situations.ground)
    inputs = input_columns(situations, actions, tables.known_motion.latent_units)
    novelty, correction = novelty_of(tables.known_motion, inputs), correct(tables.network, inputs)
    for n in range(len(departure)):
        if not math.isfinite(departure[n].sum()):
            departure[n], novelty[n] = 0, np.inf
    note_grip(
        tables.grip,
        regions,
        leaf,
        regressors,
        situations.history,
        correction.mean,
        departure,
        novelty,
    )
    mean, status, scale, threshold = _calibrate(
        regions, regressors, leaf, situations.status, novelty, correction.mean
    )
    for n in range(len(departure)):
        for i in range(mean.shape[1]):
            mean[n, i] += departure[n, i]
    factor = np.empty(len(leaf))
    for n in range(len(leaf)):
        factor[n] = widening[threshold[n]]
    drift = _drift(regions, leaf, scale, correction.root, tables.velocity_weights)
    return Step(
        mean, leaf, _widened_status(status, factor), scale, threshold, factor, drift,
        correction.unpublished, correction.root,
    )  # fmt: skip


@compiled
def _calibrate(
    regions: Regions,
    regressors: Floats,
    leaves: Ints,
    given_status: Ints,
    novelty: Floats,
    correction: Floats,
) -> tuple[Floats, Ints, Floats, Ints]:
    """Check each column's range, and take its leaf's Gaussian or the fallback; sets `leaves`."""
    gain, _, scales, _, terrain, bounds, enclosed_offsets, enclosed_axes, _, _ = regions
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
            total = correction[i, n] if len(correction) and not status[n] else 0.0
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
def _covariances(shapes: Floats, leaves: Ints, factor: Floats, root: Floats) -> Floats:
    count, states = len(leaves), shapes.shape[1]
    covariance = np.empty((count, states, states))
    for n in range(count):
        learned = len(root) > 0 and leaves[n] >= 0
        for i in range(states):
            for j in range(i + 1):
                entry = 0.0 if learned else shapes[leaves[n], i, j]
                for k in range((j + 1) * learned):
                    entry += np.float64(root[i, k, n]) * root[j, k, n]
                covariance[n, i, j] = covariance[n, j, i] = factor[n] * entry
    return covariance


@compiled
def xi_of(step: Step, log_volume: float) -> Floats:
    """`Predictor.xi`."""
    xi, leaves, root, states = step.scale * step.widening, step.leaf, step.root, len(step.root)
    for n in range(len(xi) if states else 0):
        if leaves[n] >= 0:
            log_ratio = -log_volume
            for i in range(states):
                log_ratio += 2 * math.log(np.float64(root[i, i, n]))
            xi[n] *= math.exp(log_ratio / states)
    return xi


@compiled
def _drift(regions: Regions, leaves: Ints, scale: Floats, root: Floats, weights: Floats) -> Floats:
    drift, typical, scales = np.zeros(len(leaves)), regions.typical_scale, regions.scale
    for i in range(len(root)):
        for k in range(i + 1 if weights[i] else 0):
            weight, entry = weights[i], root[i, k]
            for n in range(len(leaves)):
                drift[n] += weight * entry[n] * entry[n]
    for n in range(len(leaves)):
        variance = drift[n] if len(root) and leaves[n] >= 0 else 1.0
        drift[n] = variance * typical[leaves[n]] * scale[n] / scales[leaves[n]]
    return drift
