"""The calibrated Gaussian of each leaf at one alpha, and the fallback that encloses them all."""

import math
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Floats, Ints
from ocular_ros.compiled import compiled
from ocular_ros.conformal.ranks import conformal_threshold, region_radius2, scores_needed
from ocular_ros.errors import OcularError
from ocular_ros.readings import Odometry
from ocular_ros.status import Fault, Status

EDGE = 255
"""Stands for the terrain of a leaf where the robot straddles two."""

_WIDENED, _FIRST_FALLBACK = int(Status.WIDENED), int(Status.STALE_IMAGES)
_NOVEL_INPUT = int(Status.NOVEL_INPUT)
_SMALLEST_SCALE = 1e-18
# A score that ties with the threshold must stay inside when a subscriber computes it again.
_ROUNDING = 1 + 1e-9


class Leaf(NamedTuple):
    """What calibration learned in one cell of the partition."""

    gain: Floats
    """d x (4 + m): the mean is gain @ (vx, vy, wz, action, 1)."""
    shape: Floats
    """d x d, with the determinant of the uncalibrated covariance."""
    scores2: Floats
    """Sorted squared Mahalanobis distances of the held-out outcomes under `shape`."""
    design_effect: float
    bounds: Floats
    """2 x (3 + m): the lowest and highest twist and action that the leaf answers for."""
    terrain: int
    """The code of its class, EDGE, or 0 if the method cannot tell."""
    typical_scale: float
    """About xi, but from the partition set and for no particular alpha."""


class Regions(NamedTuple):
    """Row k is leaf k, and the last row of `gain` and `shape` is the fallback's."""

    gain: Floats
    shape: Floats
    scale: Floats
    """Xi: the covariance is scale x shape."""
    bounds: Floats
    fallback_whitener: Floats
    reach: Floats
    """The longest axis of each leaf's region, in units of the unscaled fallback's."""
    radius2: float
    alpha: float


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


class Prediction(NamedTuple):
    """The Gaussians of N actions (N x m) from one start."""

    start: Odometry
    actions: Floats
    gaussians: Gaussians
    widening: float
    fault: Fault = Fault.NONE


def calibrated_scales(leaves: list[Leaf], alpha: float, confidence: float) -> Floats:
    """Xi = threshold squared over the chi-square quantile, for each leaf.

    Raises:
        OcularError: A leaf has too few held-out scores for `alpha`.
    """
    thresholds2 = [
        conformal_threshold(leaf.scores2, alpha, confidence, leaf.design_effect) for leaf in leaves
    ]
    if math.inf in thresholds2:
        leaf = min(leaves, key=lambda each: len(each.scores2) / each.design_effect)
        raise OcularError(
            f"alpha = {alpha} at confidence {confidence} needs "
            f"{scores_needed(alpha, confidence, leaf.design_effect)} held-out scores in a leaf "
            f"that has {len(leaf.scores2)}: raise alpha, or calibrate again with this alpha"
        )
    scales = np.array(thresholds2) * _ROUNDING / region_radius2(len(leaves[0].shape), alpha)
    return np.asarray(np.maximum(scales, _SMALLEST_SCALE))


def build_regions(leaves: list[Leaf], scales: Floats, alpha: float) -> Regions:
    """Stack the leaves, and shape the fallback after their sizes and their disagreement."""
    gains, shapes = (
        np.array([leaf.gain for leaf in leaves]),
        np.array([leaf.shape for leaf in leaves]),
    )
    bounds = np.array([leaf.bounds for leaf in leaves])
    radius2 = region_radius2(shapes.shape[1], alpha)
    covariances = scales[:, None, None] * shapes
    centre = gains.mean(axis=0)
    low, high = bounds[:, 0].min(axis=0), bounds[:, 1].max(axis=0)
    middle = np.append((low + high) / 2, 1)
    moments = np.outer(middle, middle) + np.diag(np.append((high - low) ** 2 / 12, 0))
    offsets = gains - centre
    shape = (covariances + offsets @ moments @ offsets.transpose(0, 2, 1) / radius2).mean(axis=0)
    shape = with_determinant_of(shapes[0], shape)
    whitener = np.linalg.inv(np.linalg.cholesky(shape))
    reach = np.sqrt(np.linalg.eigvalsh(whitener @ covariances @ whitener.T)[:, -1])
    return Regions(
        np.concatenate([gains, centre[None]]),
        np.concatenate([shapes, shape[None]]),
        scales,
        bounds,
        np.ascontiguousarray(whitener @ offsets / math.sqrt(radius2)),
        reach,
        radius2,
        alpha,
    )


def with_determinant_of(reference: Floats, covariance: Floats) -> Floats:
    """`covariance`, symmetrised and scaled to the volume of `reference`."""
    excess = np.linalg.slogdet(covariance)[1] - np.linalg.slogdet(reference)[1]
    return np.asarray((covariance + covariance.T) / 2 * math.exp(-excess / len(reference)))


def answer(
    regions: Regions, regressors: Floats, leaves: Ints, status: Ints, widening: float
) -> Gaussians:
    """The Gaussians of rows whose leaves are known; `leaves` and `status` are updated in place."""
    mean, covariance, scale = _answer(*regions[:6], regressors, leaves, status, widening)
    return Gaussians(mean, covariance, scale, leaves, status, regions.radius2, regions.alpha)


@compiled
def _answer(
    gain: Floats,
    shape: Floats,
    scales: Floats,
    bounds: Floats,
    fallback_whitener: Floats,
    reach: Floats,
    regressors: Floats,
    leaves: Ints,
    status: Ints,
    widening: float,
) -> tuple[Floats, Floats, Floats]:
    count, states = len(regressors), shape.shape[1]
    mean, covariance = np.zeros((count, states)), np.empty((count, states, states))
    scale = np.empty(count)
    for n in range(count):
        leaf, row = leaves[n], regressors[n]
        for column in range(bounds.shape[2]):
            if (
                status[n] == 0
                and not bounds[leaf, 0, column] <= row[column] <= bounds[leaf, 1, column]
            ):
                status[n] = _NOVEL_INPUT
        if status[n] >= _FIRST_FALLBACK:
            leaf = leaves[n] = -1
            scale[n] = widening * _enclosing_scale(fallback_whitener, reach, row)
        else:
            scale[n] = widening * scales[leaf]
            status[n] = _WIDENED if widening > 1 else 0
        for i in range(states):
            for column in range(len(row)):
                mean[n, i] += gain[leaf, i, column] * row[column]
            for j in range(states):
                covariance[n, i, j] = scale[n] * shape[leaf, i, j]
    return mean, covariance, scale


@compiled
def _enclosing_scale(whitener: Floats, reach: Floats, regressors: Floats) -> float:
    """By the triangle inequality, a leaf's region ends within its mean's offset plus its reach."""
    farthest = 0.0
    for leaf in range(len(reach)):
        offset2 = 0.0
        for i in range(whitener.shape[1]):
            component = 0.0
            for column in range(len(regressors)):
                component += whitener[leaf, i, column] * regressors[column]
            offset2 += component * component
        farthest = max(farthest, math.sqrt(offset2) + reach[leaf])
    return farthest * farthest * _ROUNDING
