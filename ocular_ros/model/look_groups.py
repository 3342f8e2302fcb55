"""Groups the ground that was driven on, first by how it looks and then by how it drives.

Many small clusters, the kinds, form families of one look. Light and shadow make families as readily
as terrain does, so those that drive alike are joined; and a kind that drives unlike its family
leaves it. A family stays apart until there is driving enough to tell: to part one terrain in two
costs data, but to join two costs coverage. Importing this needs PyTorch.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.cluster.vq import vq
from scipy.spatial.distance import cdist

from ocular_ros.arrays import Bools, Floats, Ints
from ocular_ros.model.driving_groups import FEWEST_ROWS, Driving, Evidence, is_worth_a_group
from ocular_ros.model.novelty import cluster

# Like those of `fit_looks`, these were set on simulated ground.
_MOST_KINDS, _ROWS_A_KIND, _MOST_GROUPS = 24, 30, 8
"""A few kinds for each terrain in each light, with about the rows that `Evidence` needs of one."""
_FAMILY_WIDTH = 3.0
"""The mean distance between two families, as a multiple of that from a row to its kind."""
_ROWS_TO_JOIN = 400
"""Of the partition set: 80 s of driving at 10 Hz. With less, ice may pass for asphalt."""
_SOLID = 0.6
"""With less of its own family around it, a family is only the blur between two others."""


class Groups(NamedTuple):
    """For N rows and G groups."""

    group: Ints
    """N: from 0, or -1 for ground of which there was too little."""
    is_blur: Bools
    """N: whether it lies between two looks, so that only the motion can tell its group."""
    scores: Floats
    """N x G, as in `Evidence`."""


def group_looks(
    under: Floats, around: Floats, driving: Driving, unlike: Callable[[Bools], Bools], seed: int
) -> Groups:
    """Group N rows.

    Args:
        under: N x F, the scaled appearance under the robot.
        around: N x k x F, the same just beside that.
        driving: The same rows.
        unlike: Given some of them, says of each whether it would be unfamiliar after those alone.
        seed: Seeds the clusters and the network.
    """
    count = int(np.clip(len(under) // _ROWS_A_KIND, 2, _MOST_KINDS))
    centres, kind = cluster(under, count, seed)
    used, kind = np.unique(kind, return_inverse=True)
    centres, sizes = centres[used], np.bincount(kind)
    spread = float(np.sqrt(((under - centres[kind]) ** 2).sum(axis=1).mean())) + 1e-6
    family = _families(centres, spread)
    evidence, own = Evidence(driving, kind, seed), family[kind]
    leader = evidence.leaders(_MOST_GROUPS)

    beside = family[vq(around.reshape(-1, under.shape[1]), centres)[0]].reshape(len(kind), -1)
    rows = np.bincount(own)
    is_solid = np.bincount(own, np.mean(beside == own[:, None], axis=1)) >= _SOLID * rows
    is_blur = ~is_solid & (rows < len(kind) / 4)
    joins = (rows >= _ROWS_TO_JOIN) & (np.bincount(own, evidence.tested(leader)[kind]) > rows / 2)
    if joins.any():  # What would have passed for those had it never been driven on.
        joins |= np.bincount(own, unlike(joins[own])) < rows / 2

    # One kind's evidence is noisy, so it goes with the kinds that look like it unless it is sure.
    leaders, explained = np.unique(leader), evidence.explained
    alike = np.exp(-cdist(centres, centres) / spread) * (family[:, None] == family)
    shared, kinds = leaders[(alike @ explained[:, leaders]).argmax(axis=1)], np.arange(len(sizes))
    gain = explained[kinds, leader] - explained[kinds, shared]
    # A group is named by the kind that stands for it, and one that is apart by K more than that.
    largest = ((family[:, None] == family) * sizes).argmax(axis=1)
    name = np.where(is_worth_a_group(gain, sizes), leader, shared)
    name = np.where((joins | is_blur)[family], name, len(sizes) + largest)
    names, group = np.unique(name[kind], return_inverse=True)
    counts = np.bincount(group)
    kept = np.argsort(-counts, kind="stable")[: max(np.sum(counts >= FEWEST_ROWS), 1)]
    number = np.full(len(names), -1)
    number[kept] = np.arange(len(kept))
    return Groups(number[group], is_blur[own], evidence.scores[:, names[kept] % len(sizes)])


def _families(centres: Floats, spread: float) -> Ints:
    if len(centres) == 1:
        return np.zeros(1, dtype=np.int64)
    return np.asarray(fcluster(linkage(centres, "average"), _FAMILY_WIDTH * spread, "distance") - 1)
