"""Grows the regression tree, then prunes it to the size that the data supports."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from ocular_ros.arrays import Floats, Ints
from ocular_ros.conformal.leaf_gaussian import LeafFitter, LeafGaussian
from ocular_ros.conformal.ranks import (
    cautious_effect,
    conformal_rank,
    design_effect,
    scores_needed,
    whitened,
)
from ocular_ros.conformal.tree import Tree

# The tree's size and targets affect how tight the regions are, and not their coverage. They are
# judgements, made on simulated robots.
_MOST_LEAVES = 48
"""Before pruning. Each split costs time in every prediction, and each leaf needs its own scores."""
_MOST_ROWS_GROWN_ON = 20_000
"""Of each group. Pruning and the leaves' Gaussians use them all."""
_FOLDS = 3
SPLIT_PENALTY = 10.0
"""About the summed log volume that the best of many useless splits seems to save."""
_GROUP_WEIGHT = 100.0
"""The other targets have a spread of a few units, so parting groups nearly always gains most."""
_SLOPE_WEIGHT = 3.5
"""Of a difference in the mean, against one in the noise. The slopes are products of unit vectors,
and unweighted would be drowned by the logarithms beside them."""
_FEWEST_ROWS, _FEWEST_EAGER_ROWS = 50, 25
"""A leaf fits about six coefficients for each state, and a covariance."""


class Rows(NamedTuple):
    """N residuals, and what is known about each beforehand."""

    features: Floats
    """N x F, float32: what the tree may split on."""
    regressors: Floats
    """N x k, the last of them 1: what a leaf's mean may be linear in."""
    residual: Floats
    block: Ints
    """Rows of one block may be correlated."""
    group: Ints
    """Each group is to be covered by itself."""


class FittedLeaf(NamedTuple):
    """A node of the grown tree, as a leaf."""

    node: int
    gaussian: LeafGaussian
    seen_effect: float
    design_effect: float
    group: int
    is_thin: bool
    """Whether its scores are too correlated to be worth a rank at the confidence asked."""


class Partition(NamedTuple):
    """A pruned tree, and the estimator that it was cut from."""

    estimator: DecisionTreeRegressor
    tree: Tree
    leaves: list[FittedLeaf]


def smallest_leaf(alpha: float, confidence: float) -> int:
    """The fewest partition rows that a leaf's Gaussian is fitted to."""
    return max(2 * scores_needed(alpha / 2, confidence), _FEWEST_ROWS)


def smallest_group(alpha: float, confidence: float, eager: bool) -> tuple[int, int]:
    """The fewest partition rows and held-out scores with which a group gets a leaf.

    That leaves room to halve alpha later, unless it is `eager`.
    """
    if eager:
        return _FEWEST_EAGER_ROWS, scores_needed(alpha, confidence)
    return smallest_leaf(alpha, confidence), scores_needed(alpha / 2, confidence)


@dataclass(frozen=True)
class Partitioner:
    """Learns from the partition set. Of the held-out set it sees features only, never outcomes."""

    rows: Rows
    held_out_features: Floats
    fitter: LeafFitter
    alpha: float
    confidence: float
    split_penalty: float = SPLIT_PENALTY
    eager: bool = False

    def best(self, seed: int) -> Partition:
        """Grow a tree on each candidate target, prune each, and keep the one of least volume."""
        candidates = [self._prune(self._grow(each, seed)) for each in self._targets()]
        return min(candidates, key=lambda candidate: candidate[0])[1]

    def single_leaf(self) -> Partition:
        """The partition that does not split."""
        root = DecisionTreeRegressor().fit(self.rows.features[:1], [0.0])
        return self._prune(root)[1]

    def _targets(self) -> Iterator[Floats]:
        rows, overall = self.rows, self.fitter.overall
        error = whitened(rows.residual - rows.regressors @ overall.correction.T, overall.covariance)
        score = np.linalg.norm(error, axis=1, keepdims=True)
        if not self.fitter.corrects:
            yield np.minimum(score, np.quantile(score, 0.99)) / (score.mean() + 1e-12)
            return
        # The small constants keep errors near zero from ruling the logarithms.
        yield np.log(score**2 + 1e-3)
        # The mean of error x regressor is the slope that the overall fit misses, so this tree
        # also splits where the mean differs, not only where the noise does.
        varying = rows.regressors[:, :-1]
        spread = np.cov(varying.T) + 1e-9 * np.eye(varying.shape[1])
        standard = np.c_[whitened(varying - varying.mean(axis=0), spread), np.ones(len(error))]
        slopes = _unit(error)[:, :, None] * _unit(standard)[:, None]
        yield np.c_[_SLOPE_WEIGHT * slopes.reshape(len(error), -1), np.log(error**2 + 0.05)]

    def _grow(self, targets: Floats, seed: int) -> DecisionTreeRegressor:
        # Groups are parted first. Coverage is promised leaf by leaf, and a leaf that held two
        # groups could spend all its misses on the rarer one.
        group = self.rows.group
        targets = np.c_[targets, _GROUP_WEIGHT * (group[:, None] == np.unique(group))]
        every = np.zeros(len(targets), dtype=bool)
        for code in np.unique(group):
            members = np.flatnonzero(group == code)
            every[members[:: math.ceil(len(members) / _MOST_ROWS_GROWN_ON)]] = True
        tree = DecisionTreeRegressor(
            max_leaf_nodes=_MOST_LEAVES,
            min_samples_leaf=smallest_group(self.alpha, self.confidence, self.eager)[0],
            random_state=seed,
        )
        return tree.fit(self.rows.features[every], targets[every])

    def _prune(self, estimator: DecisionTreeRegressor) -> tuple[float, Partition]:
        """Keep a split only if it lowers the cross-validated log volume, margin included."""
        nodes = estimator.tree_.__getstate__()["nodes"]

        def visit(
            node: int, rows: Ints, held_out: Ints, parent_effect: float | None
        ) -> tuple[float, list[FittedLeaf]]:
            cost, leaf = self._as_leaf(node, rows, len(held_out), parent_effect)
            left, right, feature, threshold = nodes[node].tolist()[:4]
            if left < 0 or cost == math.inf:
                return cost, [leaf]
            above = self.rows.features[rows, feature].astype(float) > threshold
            held_above = self.held_out_features[held_out, feature].astype(float) > threshold
            sides = (
                visit(left, rows[~above], held_out[~held_above], leaf.seen_effect),
                visit(right, rows[above], held_out[held_above], leaf.seen_effect),
            )
            split_cost = sides[0][0] + sides[1][0]
            below = sides[0][1] + sides[1][1]
            parts_groups = len({each.group for each in below}) > 1
            is_tighter = split_cost < cost and not any(each.is_thin for each in below)
            if is_tighter or (parts_groups and split_cost < math.inf):
                return split_cost, below
            return cost, [leaf]

        everything = np.arange(len(self.rows.features)), np.arange(len(self.held_out_features))
        cost, leaves = visit(0, *everything, None)
        leaf_of_node = np.full(len(nodes), -1)
        leaf_of_node[[leaf.node for leaf in leaves]] = np.arange(len(leaves))
        return cost, Partition(estimator, Tree.from_nodes(nodes, leaf_of_node), leaves)

    def _as_leaf(
        self, node: int, rows: Ints, held_out: int, parent_effect: float | None
    ) -> tuple[float, FittedLeaf]:
        regressors, residual = self.rows.regressors[rows], self.rows.residual[rows]
        gaussian = self.fitter.fit(regressors, residual)
        blocks, block = np.unique(self.rows.block[rows], return_inverse=True)
        # Scored out of fold: a fit bends towards its own blocks, and hides how they cluster.
        log_volumes = gaussian.log_volumes(regressors, residual)
        for fold in range(_FOLDS) if len(blocks) >= _FOLDS else ():
            out = block % _FOLDS == fold
            fitted = self.fitter.fit(regressors[~out], residual[~out])
            log_volumes[out] = fitted.log_volumes(regressors[out], residual[out])
        missed = log_volumes > np.quantile(log_volumes, 1 - self.alpha)
        seen_effect = design_effect(missed, block, parent_effect)
        effect = (
            seen_effect
            if self.eager
            else cautious_effect(seen_effect, len(blocks), self.confidence)
        )
        group = int(np.bincount(self.rows.group[rows]).argmax())
        ample_rows, needed = smallest_group(self.alpha, self.confidence, eager=False)
        is_thin = held_out < needed * effect or len(rows) < ample_rows
        if held_out < needed:
            _, needed = smallest_group(self.alpha, self.confidence, self.eager)
        # At worst the threshold is the largest score. `calibrate_leaves` widens a thin leaf.
        effect = max(min(effect, held_out / (needed + 1e-6)), 1.0)
        leaf = FittedLeaf(node, gaussian, seen_effect, effect, group, is_thin)
        if len(blocks) < _FOLDS or held_out < needed:
            return math.inf, leaf
        # The mean beyond the threshold is steadier than the threshold, and also counts by how much
        # the misses miss. A smaller leaf must take a higher rank to be confident, and pays for it.
        rank = conformal_rank(held_out, self.alpha, self.confidence, effect) or held_out
        beyond = np.sort(log_volumes)[len(rows) * rank // (held_out + 1) :]
        return len(rows) * float(beyond.mean()) + self.split_penalty, leaf


def _unit(rows: Floats) -> Floats:
    return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12))
