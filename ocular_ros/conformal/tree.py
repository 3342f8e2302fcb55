"""The fitted tree as flat arrays, and the features that it splits on."""

from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Array, Floats, Ints
from ocular_ros.compiled import compiled


class Tree(NamedTuple):
    """The splits of a pruned scikit-learn tree, parents before children."""

    feature: Ints
    threshold: Floats
    """In float32, rounded down, which compares with float32 features as the float64 would."""
    nodes: Ints
    """Splits x 3: its node, then the next if the feature is at most the threshold, and if not."""
    leaf: Ints
    """The leaf number of each node of the unpruned tree, or -1."""

    @classmethod
    def from_nodes(cls, nodes: Array, leaf: Ints) -> "Tree":
        """From scikit-learn's structured node array, cut off where `leaf` is not negative.

        Raises:
            ValueError: The arrays are not such a tree.
        """
        splits: list[tuple[int, int, int]] = []
        waiting = [0]
        while waiting:
            if leaf[node := waiting.pop()] < 0:
                children = int(nodes["left_child"][node]), int(nodes["right_child"][node])
                if min(children) <= node or len(splits) >= len(nodes):
                    raise ValueError("a branch of its tree loops or ends in no leaf")
                splits.append((node, *children))
                waiting += children
        table = np.array(splits, dtype=np.int32).reshape(-1, 3)
        exact = nodes["threshold"][table[:, 0]]
        nearest = exact.astype(np.float32)
        threshold = np.where(nearest > exact, np.nextafter(nearest, np.float32(-np.inf)), nearest)
        return cls(
            nodes["feature"][table[:, 0]].astype(np.int64), threshold, table, leaf.astype(np.int64)
        )

    def boxes(self, features: int) -> Floats:
        """Leaves x 2 x features: the lower and upper limits of each leaf's cell."""
        box_of = {0: np.full((2, features), [[-np.inf], [np.inf]])}
        for feature, threshold, (node, *children) in zip(*self[:3], strict=True):
            for side, child in enumerate(children):
                box_of[child] = box_of[node].copy()
                box_of[child][1 - side, feature] = threshold
            del box_of[node]
        return np.array([box_of[node] for node in sorted(box_of, key=lambda node: self.leaf[node])])


def build_features(axes: Floats, regressors: Floats, latents: Floats) -> Floats:
    """The tree's features (N x F): the regressors along `axes`, their magnitudes, the latent.

    They are float32, as scikit-learn compares them, and each column is contiguous.
    """
    every = np.arange(2 * len(axes) + latents.shape[1])
    columns = np.ascontiguousarray(regressors.T)
    return feature_rows(every, axes, columns, latents, np.arange(len(latents))).T


@compiled
def feature_rows(
    wanted: Ints, axes: Floats, regressors: Floats, latents: Floats, rows: Ints
) -> Floats:
    """F x N features, of which only the `wanted` are filled in.

    `regressors` is k x N, and `rows` picks a row of `latents` for each of the N.
    """
    count = regressors.shape[1]
    features = np.empty((2 * len(axes) + latents.shape[1], count), dtype=np.float32)
    total = np.empty(count)
    for feature in wanted:
        values = features[feature]
        unit = feature - 2 * len(axes)
        if unit >= 0:
            for n in range(count):
                values[n] = latents[np.uint32(max(rows[n], 0)), np.uint32(unit)]
            continue
        total[:] = 0.0
        for column, weight in enumerate(axes[feature % len(axes)]):
            if weight:
                term = regressors[column]
                for n in range(count):
                    total[n] += weight * term[n]
        for n in range(count):
            values[n] = abs(total[n]) if feature >= len(axes) else total[n]
    return features


@compiled
def find_leaves(tree: Tree, features: Floats) -> Ints:
    """The leaf (N) of each column of F x N features.

    Each split is applied to all columns at once. That is more work than walking down the tree,
    but it has no branch to mispredict and compiles to vector instructions.
    """
    count = features.shape[1]
    at = np.zeros(count, dtype=np.int32)
    for split in range(len(tree.nodes)):
        values, threshold = features[tree.feature[split]], tree.threshold[split]
        node, low, high = tree.nodes[split]
        for n in range(count):
            child = high if values[n] > threshold else low
            at[n] = child if at[n] == node else at[n]
    leaves = np.empty(count, dtype=np.int64)
    for n in range(count):
        leaves[n] = tree.leaf[np.uint32(at[n])]
    return leaves


@compiled
def leaves_of(tree: Tree, axes: Floats, regressors: Floats, latents: Floats, rows: Ints) -> Ints:
    """The leaf of each column of `regressors`, computing only the features that the tree uses."""
    used = np.zeros(2 * len(axes) + latents.shape[1], dtype=np.bool_)
    for feature in tree.feature:
        used[feature] = True
    return find_leaves(tree, feature_rows(np.nonzero(used)[0], axes, regressors, latents, rows))
