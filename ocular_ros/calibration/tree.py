"""The fitted tree as flat arrays, and the features that it splits on."""

from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Array, Floats, Ints
from ocular_ros.compiled import compiled
from ocular_ros.dynamics import Dynamics

_TWIST = ("vx", "vy", "wz")


class Tree(NamedTuple):
    """Node arrays of a scikit-learn tree, cut off where `leaf` is not negative."""

    feature: Ints
    threshold: Floats
    children: Ints
    """Nodes x 2: where to go if the feature is at most the threshold, and otherwise."""
    leaf: Ints

    @classmethod
    def from_nodes(cls, nodes: Array, leaf: Ints) -> "Tree":
        """From scikit-learn's structured node array and the leaf number of each node, or -1."""
        return cls(
            nodes["feature"].astype(np.int64),
            nodes["threshold"].astype(np.float64),
            np.stack([nodes["left_child"], nodes["right_child"]], axis=1).astype(np.int64),
            leaf.astype(np.int64),
        )

    def boxes(self, features: int) -> Floats:
        """Leaves x 2 x features: the lower and upper limits of each leaf's cell."""
        boxes = np.empty((self.leaf.max() + 1, 2, features))
        waiting = [(0, np.full((2, features), [[-np.inf], [np.inf]]))]
        while waiting:
            node, box = waiting.pop()
            if self.leaf[node] >= 0:
                boxes[self.leaf[node]] = box
                continue
            for side, child in enumerate(self.children[node]):
                narrowed = box.copy()
                narrowed[1 - side, self.feature[node]] = self.threshold[node]
                waiting.append((child, narrowed))
        return boxes


def motion_axes(dynamics: Dynamics) -> tuple[list[str], Floats]:
    """Names and weights (k x (4 + m)) of the linear functions of the regressors that are features.

    Traction runs out with the change of velocity that is asked for, which no split on velocity or
    action alone can express; so that change is an axis too.
    """
    names = [*_TWIST, *(f"command {field}" for field in dynamics.action)]
    identity = np.eye(len(names), len(names) + 1)
    axes = list(identity)
    for row, name in enumerate(dynamics.state):
        if name in _TWIST and dynamics.gain[row, :3] @ np.ones(3) != 1:
            names.append(f"{name} change")
            axes.append(dynamics.gain[row] - identity[_TWIST.index(name)])
    return names, np.array(axes)


@compiled
def fill_features(features: Floats, axes: Floats, regressors: Floats, place: Floats) -> None:
    """Write one row of features: the motion axes, their magnitudes, then the place's description."""
    count = len(axes)
    for axis in range(count):
        value = 0.0
        for column in range(len(regressors)):
            value += axes[axis, column] * regressors[column]
        features[axis] = value
        features[count + axis] = abs(value)
    for unit in range(len(place)):
        features[2 * count + unit] = place[unit]


@compiled
def build_features(axes: Floats, regressors: Floats, places: Floats) -> Floats:
    """The tree's features (N x F), in float32 as scikit-learn compares them."""
    features = np.empty((len(regressors), 2 * len(axes) + places.shape[1]), dtype=np.float32)
    for row in range(len(regressors)):
        fill_features(features[row], axes, regressors[row], places[row])
    return features


@compiled
def find_leaves(tree: Tree, features: Floats) -> Ints:
    """The leaf (N) of each row of float32 features."""
    feature, threshold, children, leaf = tree
    leaves = np.empty(len(features), dtype=np.int64)
    for row in range(len(features)):
        node = 0
        while leaf[node] < 0:
            node = children[node, int(features[row, feature[node]] > threshold[node])]
        leaves[row] = leaf[node]
    return leaves
