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
from ocular_ros.model.grip import Grip, check_grip
from ocular_ros.model.novelty import ANY_MOTION, KnownMotion, novelty_of
from ocular_ros.model.regions import ROUNDING, TERRAINS, Regions
from ocular_ros.model.situations import Situations, input_columns, regressor_columns
from ocular_ros.motion.axes import motion_axes
from ocular_ros.motion.network import NO_NETWORK, UNPUBLISHED, Correction, MotionNetwork, correct
from ocular_ros.motion.presets import Dynamics
from ocular_ros.status import Status

_WIDENED, _NOVEL_INPUT = int(Status.WIDENED), int(Status.NOVEL_INPUT)
_MOST_NOVELTY = 9.0
"""The fallback grows with the distance from known motion, up to three times its radius."""
_TILE = 256
"""So many columns at a time keep a layer of the network in the processor's first cache."""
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
    slide: Floats
    """N (m/s): the forward speed that the mean sheds beyond the grip that its terrain has shown."""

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
    novelty, correction = _judge_and_correct(tables.known_motion, tables.network, inputs)
    for n in range(len(departure)):
        if not math.isfinite(departure[n].sum()):
            departure[n], novelty[n] = 0, np.inf
    slide = check_grip(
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
        correction.unpublished, correction.root, slide,
    )  # fmt: skip


@compiled
def _judge_and_correct(
    known: KnownMotion, network: MotionNetwork, inputs: Floats
) -> tuple[Floats, Correction]:
    """The novelty and the correction of `inputs` (F x N), worked out tile by tile."""
    (width, count), states = inputs.shape, len(network.root)
    if count <= _TILE:
        return novelty_of(known, inputs), correct(network, inputs)
    novelty, mean = np.empty((1, count), np.float32), np.empty((states, count), np.float32)
    unpublished = np.empty((UNPUBLISHED if states else 0, count), np.float32)
    root = np.empty((states * states, count), np.float32)
    for start in range(0, count, _TILE):
        size = min(_TILE, count - start)
        tile = np.empty((width, size), np.float32)
        for row in range(width):
            for n in range(size):
                tile[row, n] = inputs[row, np.uint64(start + n)]
        part = correct(network, tile)
        _paste(novelty_of(known, tile).reshape(1, size), novelty, start)
        _paste(part.mean, mean, start)
        _paste(part.unpublished, unpublished, start)
        _paste(part.root.reshape(len(root), size), root, start)
    return novelty[0], Correction(mean, unpublished, root.reshape(states, states, count))


@compiled
def _paste(tile: Floats, whole: Floats, start: int) -> None:
    """Numba's assignment to a slice does not compile to vector instructions, and this does."""
    for row in range(len(tile)):
        for n in range(tile.shape[1]):
            whole[row, np.uint64(start + n)] = tile[row, n]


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
    inside = novelty <= 1
    for column in range(width - 1):
        for n in range(count):
            leaf, value = np.uint32(leaves[n]), regressors[column, n]
            inside[n] &= (bounds[leaf, 0, column] <= value) & (value <= bounds[leaf, 1, column])
    gain_of, fallen, falls = np.empty(count, np.uint32), np.empty(count, np.uint32), 0
    for n in range(count):
        leaf = np.uint32(leaves[n])
        if not status[n]:
            threshold[n], status[n] = terrain[leaf], 0 if inside[n] else _NOVEL_INPUT
        gain_of[n], scale[n] = leaf, scales[leaf]
        if status[n]:
            gain_of[n], leaves[n], fallen[falls] = len(gain) - 1, -1, n
            is_far = not given_status[n] and novelty[n] > 1
            scale[n] = min(novelty[n], _MOST_NOVELTY) if is_far else 1.0
            threshold[n] += TERRAINS
            falls += 1
    _enclose(enclosed_offsets, enclosed_axes, regressors, fallen[:falls], scale)
    total = np.empty(count)
    for i in range(states):
        for n in range(count):
            total[n] = correction[i, n] if len(correction) and not status[n] else 0.0
        for column in range(width):
            for n in range(count):
                total[n] += gain[gain_of[n], i, column] * regressors[column, n]
        for n in range(count):
            mean[n, i] = total[n]
    return mean, status, scale, threshold


@compiled
def _enclose(
    offsets: Floats, axes: Floats, regressors: Floats, fallen: Ints, scale: Floats
) -> None:
    """Multiply the `scale` of the `fallen` columns by the least that encloses every leaf's region.

    By the triangle inequality, a region ends within its mean's offset plus its longest axis.
    """
    count, width = len(fallen), len(regressors)
    chosen, farthest = np.empty((width, count)), np.zeros(count)
    for column in range(width):
        for n in range(count):
            chosen[column, n] = regressors[column, fallen[n]]
    component, offset2 = np.zeros(count), np.zeros(count)
    for leaf in range(len(axes) if count else 0):
        for i in range(offsets.shape[1]):
            for column in range(width):
                weight = offsets[leaf, i, column]
                for n in range(count):
                    component[n] += weight * chosen[column, n]
            for n in range(count):
                offset2[n] += component[n] * component[n]
                component[n] = 0.0
        for n in range(count):
            farthest[n] = max(farthest[n], math.sqrt(offset2[n]) + axes[leaf])
            offset2[n] = 0.0
    for n in range(count):
        scale[fallen[n]] *= farthest[n] * farthest[n] * ROUNDING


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
    covariance, entry = np.empty((count, states, states)), np.empty(_TILE)
    for start in range(0, count if len(root) else 0, _TILE):
        size = min(_TILE, count - start)
        for i in range(states):
            for j in range(i + 1):
                entry[:size] = 0.0
                for k in range(j + 1):
                    for n in range(size):
                        at = np.uint64(start + n)
                        entry[n] += np.float64(root[i, k, at]) * root[j, k, at]
                for n in range(size):
                    at = np.uint64(start + n)
                    covariance[at, i, j] = covariance[at, j, i] = factor[at] * entry[n]
    for n in range(count):
        for i in range(states if leaves[n] < 0 or not len(root) else 0):
            for j in range(i + 1):
                covariance[n, i, j] = covariance[n, j, i] = factor[n] * shapes[leaves[n], i, j]
    return covariance


@compiled
def xi_of(step: Step, log_volume: float) -> Floats:
    """`Predictor.xi`."""
    xi, leaves, root, states = step.scale * step.widening, step.leaf, step.root, len(step.root)
    determinant = np.ones(len(xi))
    for i in range(states):
        for n in range(len(xi)):
            determinant[n] *= root[i, i, n]
    for n in range(len(xi) if states else 0):
        if leaves[n] >= 0:
            xi[n] *= math.exp((2 * math.log(determinant[n]) - log_volume) / states)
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
