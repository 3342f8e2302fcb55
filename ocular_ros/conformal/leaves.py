"""Local conformal calibration of any residuals: partition them, and rank each leaf's scores."""

from typing import Any, NamedTuple

import numpy as np

from ocular_ros.arrays import Bools, Floats, Ints
from ocular_ros.conformal.leaf_gaussian import LeafFitter, LeafGaussian, with_determinant_of
from ocular_ros.conformal.partition import SPLIT_PENALTY, FittedLeaf, Partitioner, Rows
from ocular_ros.conformal.ranks import conformal_threshold
from ocular_ros.conformal.tree import Tree, find_leaves

_FEWEST_IN_A_BLOCK = 20
"""In fewer, the quantile at the default alpha would be set by a single bump."""


class ScoredLeaf(NamedTuple):
    """A leaf's Gaussian, with the determinant of the given covariance, and its held-out scores."""

    gaussian: LeafGaussian
    scores2: Floats
    """Sorted squared Mahalanobis distances."""
    design_effect: float
    group: int
    typical_scale: float
    """The partition set's covariance over `gaussian`'s."""
    members: Bools
    """Which rows fall in it."""


class Leaves(NamedTuple):
    """A pruned tree, the scikit-learn estimator that it was cut from, and its leaves."""

    tree: Tree
    estimator: Any
    leaves: list[ScoredLeaf]


def calibrate_leaves(
    rows: Rows,
    partition: Bools,
    held_out: Bools,
    covariance: Floats,
    levels: tuple[float, float],
    *,
    corrects: bool = False,
    splits: bool = True,
    split_penalty: float = SPLIT_PENALTY,
    eager: bool = False,
    seed: int = 0,
) -> Leaves:
    """Learn the leaves from the `partition` rows, and score them on the `held_out` rows.

    Args:
        rows: Features, residuals and groups. No leaf mixes groups that the features can part.
        partition: The rows that anything may be learned from.
        held_out: The rows whose residuals are only ranked.
        covariance: d x d: what the residuals were believed to scatter by.
        levels: Alpha and confidence.
        corrects: Whether each leaf fits its own mean and shape, or only its size.
        splits: Whether to grow a tree at all.
        split_penalty: The summed log volume that a split must save.
        eager: As for `smallest_group`.
        seed: Breaks ties between splits.
    """
    learned = Rows._make(column[partition] for column in rows)
    fitter = LeafFitter(learned.regressors, learned.residual, covariance, corrects)
    partitioner = Partitioner(
        learned, rows.features[held_out], fitter, *levels, split_penalty, eager
    )
    estimator, tree, fitted = partitioner.best(seed) if splits else partitioner.single_leaf()
    leaf_of = find_leaves(tree, rows.features.T)
    leaves = [
        _score(leaf, rows, leaf_of == number, held_out, covariance, levels, eager)
        for number, leaf in enumerate(fitted)
    ]
    return Leaves(tree, estimator, leaves)


def _score(
    leaf: FittedLeaf,
    rows: Rows,
    members: Bools,
    held_out: Bools,
    covariance: Floats,
    levels: tuple[float, float],
    eager: bool,
) -> ScoredLeaf:
    shape = with_determinant_of(covariance, leaf.gaussian.covariance)
    gaussian, scored = LeafGaussian(leaf.gaussian.correction, shape), members & held_out
    scores2 = gaussian.scores2(rows.regressors[scored], rows.residual[scored])
    if leaf.is_thin and not eager:
        threshold2 = conformal_threshold(np.sort(scores2), *levels, leaf.design_effect)
        worst2 = _worst_block_quantile(scores2, rows.block[scored], levels[0])
        scores2 = scores2 * max(worst2 / max(threshold2, 1e-300), 1)
    typical = float(leaf.gaussian.covariance[0, 0] / shape[0, 0])
    return ScoredLeaf(gaussian, np.sort(scores2), leaf.design_effect, leaf.group, typical, members)


def _worst_block_quantile(scores2: Floats, block: Ints, alpha: float) -> float:
    """Blocks too few to rank with confidence must each be covered, however they differ."""
    blocks = np.flatnonzero(np.bincount(block) >= _FEWEST_IN_A_BLOCK)
    return max(
        (float(np.quantile(scores2[block == each], 1 - alpha)) for each in blocks), default=0
    )
