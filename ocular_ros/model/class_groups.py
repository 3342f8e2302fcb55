"""What to do with a mask's classes that cannot have a leaf of their own.

A general network has ids that flicker on one terrain, rare ones that drive as another does, and
specks. A class that is often alone under the robot is left as it is: the user asked for its leaf.
Importing this needs PyTorch.
"""

import numpy as np

from ocular_ros.arrays import Bools, ClassCodes
from ocular_ros.model.driving_groups import Driving, Evidence, is_worth_a_group
from ocular_ros.terrain.classes import ITSELF, UNKNOWN

# Judgements, made on simulated masks. A class that is neither shared nor ignored just falls back.
_ALONE = 0.85
"""A class stands alone under the robot where it fills this share of the footprint."""
_SPECK = 0.35
"""One that nine times in ten fills less, although it is in the middle, comes only in specks."""
_ONE_TERRAIN = 0.8
"""Specks that lie within one terrain this often are its flicker, and share its leaves."""
_FEWEST_ROWS = 5


def group_classes(footprints: ClassCodes, driving: Driving, least: int, seed: int) -> ClassCodes:
    """For each of the 256 codes, the code that it counts as; UNKNOWN for specks.

    Args:
        footprints: N x cells x cells, with a known class in the middle.
        driving: The same rows.
        least: The rows that a leaf needs.
        seed: Seeds the network.
    """
    counts_as, middle = ITSELF.copy(), footprints.shape[1] // 2
    codes, kind = np.unique(footprints[:, middle, middle], return_inverse=True)
    shares = np.array([(footprints == code).sum(axis=(1, 2)) for code in codes], float).T
    shares /= shares.sum(axis=1, keepdims=True)
    own, sizes = shares[np.arange(len(kind)), kind], np.bincount(kind)
    stands_alone = np.bincount(kind, own > _ALONE) >= least
    if len(codes) == 1 or np.all(stands_alone | (sizes < _FEWEST_ROWS)):
        return counts_as
    evidence = Evidence(driving, kind, seed)
    leader = evidence.leaders(len(codes), stands_alone)
    leader = np.where(evidence.tested(leader) & ~stands_alone, leader, np.arange(len(codes)))
    leader = np.argmax((leader[:, None] == leader) * (sizes + len(kind) * stands_alone), axis=1)
    counts_as[codes] = codes[leader]
    in_group = shares @ (leader[:, None] == np.arange(len(codes)))
    for each in np.flatnonzero(~stands_alone & (sizes >= _FEWEST_ROWS)):
        rows: Bools = kind == each
        if np.quantile(own[rows], 0.9) > _SPECK:
            continue
        around = in_group[rows].argmax(axis=1)
        scores = evidence.scores[rows]
        gain = np.sum(scores[:, each] - scores[np.arange(len(around)), around])
        flickers = leader[each] != each and np.mean(around == leader[each]) > _ONE_TERRAIN
        if not (flickers or each in np.delete(leader, each) or is_worth_a_group(gain, sizes[each])):
            counts_as[codes[each]] = UNKNOWN
    return counts_as
