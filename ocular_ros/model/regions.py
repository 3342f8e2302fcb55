"""The calibrated Gaussian of each leaf at one alpha, and the fallback that encloses them all."""

import math
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Floats, Ints
from ocular_ros.conformal.leaf_gaussian import with_determinant_of
from ocular_ros.conformal.ranks import (
    conformal_threshold,
    region_radius2,
    scores_needed,
    whitener_of,
)
from ocular_ros.errors import OcularError

EDGE = 255
"""Stands for the terrain of a leaf where the robot straddles two."""
TERRAINS = 256
ROUNDING = 1 + 1e-9
"""A score that ties with the threshold must stay inside when a subscriber computes it again."""
_SMALLEST_SCALE = 1e-18


class Leaf(NamedTuple):
    """What calibration learned in one cell of the partition."""

    gain: Floats
    """d x (4 + m): the mean is gain @ (vx, vy, wz, action, 1), before any network's correction."""
    shape: Floats
    """d x d, with the determinant of the uncalibrated covariance; under a network, the identity."""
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
    """Row k is leaf k. The last row of the first four is the fallback's."""

    gain: Floats
    shape: Floats
    scale: Floats
    """Xi: the covariance is scale x shape. The fallback's is its least."""
    typical_scale: Floats
    terrain: Ints
    bounds: Floats
    enclosed_offsets: Floats
    """For each region that the fallback encloses: the gain to its mean, from the fallback's."""
    enclosed_axes: Floats
    """And its longest half-axis. Both are in units of the unscaled fallback's region."""
    radius2: float
    alpha: float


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
    scales = np.array(thresholds2) * ROUNDING / region_radius2(len(leaves[0].shape), alpha)
    return np.asarray(np.maximum(scales, _SMALLEST_SCALE))


def build_regions(leaves: list[Leaf], scales: Floats, alpha: float) -> Regions:
    """Stack the leaves, and shape the fallback after their sizes and their disagreement."""
    gains, shapes, bounds, terrain, typical = (
        np.array([getattr(leaf, name) for leaf in leaves])
        for name in ("gain", "shape", "bounds", "terrain", "typical_scale")
    )
    radius2 = region_radius2(shapes.shape[1], alpha)
    covariances = scales[:, None, None] * shapes
    centre = gains.mean(axis=0)
    low, high = bounds[:, 0].min(axis=0), bounds[:, 1].max(axis=0)
    middle = np.append((low + high) / 2, 1)
    # The second moments of regressors that are spread evenly over the calibrated range.
    moments = np.outer(middle, middle) + np.diag(np.append((high - low) ** 2 / 12, 0))
    offsets = gains - centre
    shape = (covariances + offsets @ moments @ offsets.transpose(0, 2, 1) / radius2).mean(axis=0)
    shape = with_determinant_of(shapes[0], shape)
    whitener = whitener_of(shape).T
    axes = np.sqrt(np.linalg.eigvalsh(whitener @ covariances @ whitener.T)[:, -1])
    least = axes.max() ** 2
    return Regions(
        np.concatenate([gains, centre[None]]),
        np.concatenate([shapes, shape[None]]),
        np.append(scales, least),
        np.append(typical, least * np.max(typical / scales)),
        terrain.astype(np.int64),
        bounds,
        np.ascontiguousarray(whitener @ offsets / math.sqrt(radius2)),
        axes,
        radius2,
        alpha,
    )


def with_fallback_of(other: Regions, regions: Regions) -> Regions:
    """A network's leaves say nothing where it cannot be trusted, so it borrows a fallback."""
    gain, shape, scale, typical = (
        np.concatenate([ours[:-1], theirs[-1:]])
        for ours, theirs in zip(regions[:4], other[:4], strict=True)
    )
    return Regions(gain, shape, scale, typical, regions.terrain, regions.bounds, *other[6:])
